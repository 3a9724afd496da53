"""Other processes, other machines and signals.

Their like are tested beside what they concern: streams in tests/python/test_gpu_arrays.py and
test_torch.py; `fork` and other copies of LLVM in tests/python/test_processes.py; captured
constants in tests/python/test_jit.py; full and read-only caches and changed imports in
tests/jit/cache_test.cpp; a driver without a GPU in tests/jit/test_libraries.py.
"""

import os
import re
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import gridfuse
import numpy as np
import pytest

PROGRAM = "def f(n): return sum(arange(n) ** 2)"
LOOPS = """
def spin(x, steps):
    for _ in range(steps):
        x = (x + roll(x, 1)) / 2
    return x

def spin_scalar(x, steps):
    s = x[0]
    for _ in range(steps):
        s = (s * s + 1) / 2
    return s * x

def spin_each(x, steps):
    while steps > 0:
        x, steps = sqrt(x), steps - 1
    return x

def spin_inside(x, steps):
    x = copy(x)
    for i in range(len(x)):
        left = steps
        while left > 0:
            x[i], left = sqrt(x[i]), left - 1
    return x

def count_inside(x, steps):
    x = copy(x)
    for i in range(len(x)):
        for _ in range(steps):
            x[i] = sqrt(x[i])
    return x
"""


def with_own_cache(**more):
    return os.environ | {"GRIDFUSE_CACHE_DIR": "cache"} | more


def entries():
    return sorted(Path("cache").rglob("*.plan"))


@pytest.mark.parametrize("device", ["cpu", "cuda"], indirect=True)
def test_eight_processes_fill_one_cache_and_survive_its_truncation(cli, device):
    Path("f.expr").write_text(PROGRAM)

    def run(_):
        return cli("run", "f.expr", "n=4", "--device", device, env=with_own_cache()).stdout

    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(run, range(8))) == {"14\n"}
        (entry,) = entries()
        os.truncate(entry, entry.stat().st_size // 2)
        assert set(pool.map(run, range(8))) == {"14\n"}


def test_another_library_or_processor_gets_code_of_its_own(cli, build_folder, tmp_path):
    library = build_folder / "lib" / "libgridfuse.so"
    notes = subprocess.run(
        ["readelf", "-n", library], capture_output=True, text=True, check=True
    ).stdout
    identity = bytes.fromhex(re.search("Build ID: (.*)", notes)[1])
    (tmp_path / "other.so").write_bytes(library.read_bytes().replace(identity, identity[::-1]))
    changes = [{}, {}, {"LD_PRELOAD": str(tmp_path / "other.so")}, {"GRIDFUSE_HOST_ARCH": "x86-64"}]
    counts = []
    for change in changes:
        done = cli(
            "run", "f.expr", "n=4", "--device", "cpu", program=PROGRAM, env=with_own_cache(**change)
        )
        assert done.stdout == "14\n"
        counts.append(len(entries()))
    assert counts == [1, 1, 2, 3]


@pytest.mark.parametrize("arch", ["sm_75", "sm_86", "sm_90"])
def test_a_driver_older_than_the_toolkit_can_read_the_code(cli, arch):
    program = "def f(x: f32[N]): return sum(sin(x).astype(bf16))"
    code = cli("compile", "f.expr", "--emit", "ptx", "--arch", arch, program=program).stdout
    # That of CUDA 12.1, the oldest driver that gridfuse takes.
    assert max(map(float, re.findall(r"\.version (.*)", code))) <= 8.1


def test_without_a_driver_auto_uses_the_cpu(cli, tmp_path):
    (tmp_path / "libcuda.so.1").write_text("not a library")
    environment = os.environ | {"LD_LIBRARY_PATH": str(tmp_path)}
    assert cli("run", "f.expr", "n=4", program=PROGRAM, env=environment).stdout == "14\n"
    assert (
        "driver"
        in cli("run", "f.expr", "n=4", "--device", "cuda", status=1, env=environment).stderr
    )


@pytest.mark.parametrize("device", ["cpu", "cuda"], indirect=True)
def test_a_result_too_large_for_memory_spoils_no_later_call(device):
    function = gridfuse.compile("def f(n): return ones((n, n)) + arange(n)", device=device).f
    for size in 2**23, 2**31, 2**55:
        with pytest.raises(gridfuse.OutOfMemoryError):
            function(size)
        assert function(2).tolist() == [[1, 2], [1, 2]]


@pytest.mark.parametrize("device", ["cpu", "cuda"], indirect=True)
@pytest.mark.parametrize("name", re.findall(r"def (\w+)", LOOPS))
def test_ctrl_c_stops_a_loop_and_the_next_call_works(name, device):
    spin, x = gridfuse.compile(LOOPS, device=device)[name], np.ones(2)
    spin(x, 1)
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.1)
            spin(x, 10**15)
    finally:
        signal.signal(signal.SIGALRM, previous)
    assert spin(x, 3).tolist() == [1, 1]


def test_a_package_cannot_pass_for_source(cli):
    cli(
        "compile",
        "f.expr",
        "n=4",
        "--emit",
        "package",
        "--device",
        "cpu",
        "-o",
        "f.gfp",
        program=PROGRAM,
    )
    Path("f.gfp").rename("g.expr")
    assert "holds machine code" in cli("run", "g.expr", "n=4", status=1).stderr


@pytest.mark.parametrize("output", ["old.npy", "old.npz"])
def test_an_output_that_does_not_reach_the_disk_replaces_nothing(cli, tmp_path, output):
    failing = "#include <errno.h>\nint fsync(int file) { errno = EIO; return -1; }"
    words = "cc", "-shared", "-fPIC", "-xc", "-", "-o", "failing.so"
    subprocess.run(words, input=failing, text=True, check=True)
    Path(output).write_text("precious")
    environment = os.environ | {"LD_PRELOAD": str(tmp_path / "failing.so")}
    done = cli("run", "f.expr", "n=4", "-o", output, program=PROGRAM, status=1, env=environment)
    assert "Input/output error" in done.stderr
    assert Path(output).read_text() == "precious"
    assert not list(tmp_path.glob(".gridfuse*"))
