"""Turns a case into a call of gridfuse, NumPy or PyTorch, and times calls."""

import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any

import gridfuse
import inputs
import numpy as np
import torch
from cases import FEATURES, Case, names_in

Call = Callable[[], Any]
COMMANDS = Path(gridfuse.__file__).parents[2] / "bin"

torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False


def with_features(names: dict[str, Any]) -> dict[str, Any]:
    exec(FEATURES, names)
    return names


NUMPY = with_features(
    {name: getattr(np, name) for name in np.__all__}
    | {"sliding_window_view": np.lib.stride_tricks.sliding_window_view}
)


@cache
def pytorch_names(device: str) -> dict[str, Any]:
    makers = {x: partial(getattr(torch, x), device=device) for x in ("arange", "linspace", "eye")}
    names = vars(torch.nn.functional) | vars(torch) | makers | {"copy": torch.clone}
    return with_features(names | {"__builtins__": __builtins__, "range": range})


def leaves(value: Any) -> list[Any]:
    return list(value) if isinstance(value, (tuple, list)) else [value]


@lru_cache(maxsize=32)
def placed(name: str, size: str, float_type: str, layout: str, device: str | None) -> Any:
    """A tensor on the device, or with none a NumPy array."""
    memory = inputs.spread(inputs.values(name, size, float_type), layout)
    memory = memory if device is None else torch.from_numpy(memory).to(device)
    return memory[..., :: inputs.LAYOUTS[layout]]


def arguments(case: Case, device: str | None) -> list[Any]:
    return [placed(x, case.size, case.float_type, case.layout, device) for x in case.line.arrays]


def function_of(case: Case, text: str, names: dict[str, Any]) -> Callable[..., Any]:
    return eval(f"lambda {', '.join(case.line.arrays)}: {text}", names)


def seed_for(result: Any) -> Any:
    """Weights that differ between elements, and are the same on every device."""
    count = torch.arange(result.numel(), device=result.device)
    return (1 + count % 7).to(result.dtype).reshape(result.shape)


def copying_views(call: Call, is_view: Callable[[Any], bool], copy: Callable[[Any], Any]) -> Call:
    """gridfuse's results are fresh arrays, so a peer's must be too."""
    if not any(map(is_view, leaves(call()))):
        return call
    return lambda: [copy(leaf) for leaf in leaves(call())]


def in_numpy(case: Case, device: str) -> Call | None:
    known = NUMPY.keys() | {*case.line.arrays, "len"}
    if device != "cpu" or case.mode == "gradient" or not names_in(case.line.text) <= known:
        return None
    given = arguments(case, None)
    call = partial(function_of(case, case.line.text, NUMPY), *given)
    return copying_views(call, lambda x: any(np.may_share_memory(x, y) for y in given), np.copy)


def in_pytorch(case: Case, device: str) -> Call | None:
    if case.line.in_pytorch is None:
        return None
    given = [x.detach() for x in arguments(case, device)]
    call = forward = partial(function_of(case, case.line.in_pytorch, pytorch_names(device)), *given)
    if case.mode == "gradient":
        wanted = [given[case.line.arrays.index(x)].requires_grad_() for x in case.line.variables]
        seed = seed_for(forward())
        given = [*given, seed]

        def call() -> Any:
            return torch.autograd.grad(forward(), wanted, seed)

    memory = {x.untyped_storage().data_ptr() for x in given}

    def is_view(x: Any) -> bool:
        return torch.is_tensor(x) and (x.untyped_storage().data_ptr() in memory or 0 in x.stride())

    return copying_views(call, is_view, torch.clone)


def our_arguments(case: Case, device: str) -> list[Any]:
    """NumPy arrays on the CPU, and tensors on a GPU."""
    given = arguments(case, None if device == "cpu" else device)
    if case.mode == "forward":
        return given
    forward = function_of(case, case.line.in_pytorch, pytorch_names(device))
    seed = seed_for(forward(*arguments(case, device)))
    return [*given, seed.numpy() if device == "cpu" else seed]


@lru_cache(maxsize=1024)
def compiled(source: str) -> gridfuse.Function:
    return gridfuse.compile(source).timed


def in_gridfuse(case: Case, device: str) -> Call:
    return partial(compiled(case.source), *our_arguments(case, device))


def seconds(call: Call, device: str, budget: float) -> float:
    """The best of three rounds of back-to-back calls, which together last about `budget`."""

    def round_of(calls: int) -> float:
        start = time.perf_counter()
        for _ in range(calls):
            call()
        if device != "cpu":
            torch.cuda.synchronize()
        return (time.perf_counter() - start) / calls

    first = round_of(1)
    once = round_of(1)
    if min(first, once) > 2 * budget:
        return min(first, once)
    return min(round_of(max(1, int(budget / 3 / once))) for _ in range(3))


@contextmanager
def as_files(case: Case) -> Iterator[tuple[Path, dict[str, Path]]]:
    """The program, and the memory of each argument."""
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "case.expr")
        program.write_text(case.source)
        files = {}
        for name, array in zip([*case.line.arrays, "seed"], our_arguments(case, "cpu")):
            files[name] = Path(folder, f"{name}.npy")
            np.save(files[name], array if name == "seed" else inputs.spread(array, case.layout))
        yield program, files


def seconds_from_c(case: Case, device: str, budget: float) -> float:
    with as_files(case) as (program, files):
        command = [COMMANDS / "benchmark_case", program, device, str(budget)]
        for name, file in files.items():
            command += [file, str(1 if name == "seed" else inputs.LAYOUTS[case.layout])]
        return float(subprocess.check_output(command))


def seconds_from_command(case: Case, device: str, budget: float) -> float | None:
    """A whole process, which reads and writes files. A file has no strides."""
    if case.layout != "dense":
        return None
    with as_files(case) as (program, files):
        command = [COMMANDS / "gridfuse", "run", program, "--device", device]
        command += [
            *(f"{x}={file}" for x, file in files.items()),
            "-o",
            program.with_suffix(".npz"),
        ]
        return seconds(partial(subprocess.check_output, command), "cpu", budget)


def seconds_in(
    system: Callable[[Case, str], Call | None], case: Case, device: str, budget: float
) -> float | None:
    call = system(case, device)
    return None if call is None else seconds(call, device, budget)


TIMERS: dict[str, Callable[[Case, str, float], float | None]] = {
    "python": partial(seconds_in, in_gridfuse),
    "c": seconds_from_c,
    "command": seconds_from_command,
    "numpy": partial(seconds_in, in_numpy),
    "pytorch": partial(seconds_in, in_pytorch),
}
