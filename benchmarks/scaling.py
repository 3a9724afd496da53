#!/usr/bin/env python3
"""Shows whether compile time, run time and memory grow in step with the program and the data.

Each kind of program is compiled at two lengths, in a process of its own with no cache, and the
shorter is run on two amounts of data. A growth of 1 is linear. Times are processor times, so that a
busy machine changes them little.

PYTHONPATH=build/python python3 benchmarks/scaling.py [--device cuda] [--only KIND ...]
"""

import argparse
import multiprocessing
import os
import resource
import tempfile
import time
from collections.abc import Callable
from functools import partial

import gridfuse
import numpy as np

FACTOR = 10
SIDE = 100

# Line `k` of `def f(u, w, n)`, where `u` and `w` are square grids and `n` is an integer.
KINDS: dict[str, Callable[[int], str]] = {
    "arithmetic": lambda k: f"u = u * w + {k}",
    "maths": lambda k: f"u = sin(u) + w * {k}",
    "variables": lambda k: f"v{k} = u * {k} + {f'v{k - 1}' if k else 'w'}; last = v{k}",
    "numbers": lambda k: f"n = (n * 3 + {k}) % 1000; u = u + n",
    "guards": lambda k: f"u = u + (n * {k + 2} + len(w[{k % 50} + n :]))",
    "reductions": lambda k: f"u = u - mean(u) * {1 / (k + 1)}",
    "rows": lambda k: f"u = u / (sum(u, axis={k % 2}, keepdims=True) + {k})",
    "smoothing": lambda k: "p = pad(u, 1); u = (p[:-2, 1:-1] + p[2:, 1:-1] + p[1:-1, 2:]) / 3",
    "rolls": lambda k: f"u = (u + roll(u, 1, {k % 2})) / 2",
    "assignments": lambda k: f"u[{k % 50}] = u[{k * 7 % 50}] + 1",
    "elements": lambda k: f"u[{k % 50}, {k // 50 % 50}] = w[{k * 7 % 50}, {k % 47}] * {k}",
    "reshapes": lambda k: "u = u.T.reshape(u.shape) + 1",
    "views": lambda k: "u = u[::-1].T" if k % 2 else "u = u[None][0]",
    "slices": lambda k: "u = pad(u[1:], ((0, 1), (0, 0))) + w",
    "joins": lambda k: f"u = concatenate([u[1:], w[:1] * {k}])",
    "calls": lambda k: f"def g{k}(x): return x * w + {k}\n    u = g{k}(u)",
    "masks": lambda k: f"u[u > {k}] = {k}",
    "elifs": lambda k: f"{'el' if k else ''}if n == {k}: u = u + {k}",
    "asserts": lambda k: f"assert u[0, 0] > -{k + 1}; u = u + w",
    "results": lambda k: f"t {'+' if k else ''}= [sum(u * {k})]",
    "stacks": lambda k: f"t {'+' if k else ''}= [w * {k}]",
    "long_joins": lambda k: f"t {'+' if k else ''}= [w * {k}]",
    "gathers": lambda k: "u = w[(u * 9).astype(i32) % 9, 0] + u / 2",
    "products": lambda k: "u = tanh(u[:, :16] @ w[:16])",
    "ifs": lambda k: f"if n > {k}: u = u * w + {k}",
    "data_ifs": lambda k: f"if u[0, 0] > {k}: u = u + w",
    "choices": lambda k: f"u = w * {k} if n == {k} else u",
    "restarts": lambda k: f"u = u * w + {k} if n != {k} else w",
    "exits": lambda k: f"if n == {k + 9}: return u + {k}",
    "loops": lambda k: f"for _ in range(n): u = u * w + {k}",
    "table": lambda k: f"t {'+' if k else ''}= {list(range(10 * k, 10 * k + 10))}",
    "deep_gradient": lambda k: "u = tanh(u + roll(u, 1, 0) * w)",
    "gradient": lambda k: f"u = u * w + {1 / (k + 1)}",
}
ENDINGS = {
    "variables": "last",
    "table": "array(t)[(u * 9).astype(i32)]",
    "gradient": "grad(sum(u), w)",
    "deep_gradient": "grad(sum(u), w)",
    "results": "t",
    "stacks": "stack(t)",
    "long_joins": "concatenate(t)",
}


def source(kind: str, lines: int) -> str:
    body = ["u = copy(u)", *map(KINDS[kind], range(lines)), f"return {ENDINGS.get(kind, 'u')}"]
    return "def f(u, w, n):\n" + "".join(f"    {line}\n" for line in body)


def seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def peak_mebibytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def arguments(side: int) -> tuple[np.ndarray, np.ndarray, int]:
    u, w = np.random.default_rng(0).random((2, side, side), np.float32)
    return u, w, 3


def measure(kind: str, lines: int, device: str, runs: bool) -> list[float]:
    """Seconds and MiB to compile; if it `runs`, the growth of run time and of scratch memory."""
    with tempfile.TemporaryDirectory() as os.environ["GRIDFUSE_CACHE_DIR"]:
        small, large = arguments(SIDE), arguments(round(SIDE * FACTOR**0.5))
        gridfuse.compile("def f(u): return u + 1", device=device).f(small[0])
        before, start = peak_mebibytes(), time.process_time()
        function = gridfuse.compile(source(kind, lines), device=device).f
        function(*small)
        figures = [time.process_time() - start, max(peak_mebibytes() - before, 1)]
        if runs:
            costs = [
                (
                    min(seconds(partial(function, *given)) for _ in range(3)),
                    max(gridfuse.stats()["scratch_bytes"], 1),
                )
                for given in (small, large)
            ]
            figures += [more / less / FACTOR for less, more in zip(*costs, strict=True)]
        return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--lines", type=int, default=300, help="of the shorter program")
    parser.add_argument("--only", nargs="+", choices=KINDS, default=list(KINDS))
    options = parser.parse_args()
    # Spinning workers would count as run time.
    os.environ["GRIDFUSE_THREADS"] = "1"
    short, long = options.lines, options.lines * FACTOR
    print(
        f"| Kind | {short} lines, s | {long} lines, s | Growth | {long} lines, MiB | Growth "
        "| Run time's growth | Scratch's growth |"
    )
    print("|---" + "|--:" * 7 + "|")
    with multiprocessing.Pool(1, maxtasksperchild=1) as pool:
        for kind in options.only:
            first, memory, run, scratch = pool.apply(measure, (kind, short, options.device, True))
            second, more = pool.apply(measure, (kind, long, options.device, False))
            print(
                f"| {kind} | {first:.2f} | {second:.2f} | {second / first / FACTOR:.1f} "
                f"| {more:.0f} | {more / memory / FACTOR:.1f} | {run:.1f} | {scratch:.1f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
