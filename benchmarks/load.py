"""Whether memory stays flat over a million calls at changing sizes, and 10,000 programs.

PYTHONPATH=build/python python benchmarks/load.py [--device cuda]
"""

import argparse
import ctypes
import os
import random
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import gridfuse
import numpy as np

TEXT = """
def f(x, steps):
    y = x - mean(x)
    for _ in range(steps):
        y = roll(y, 1) + {0}
    return y, sum(y)
"""
CHECKPOINTS = 5
# After the first checkpoint, which takes in pools and caches that fill once.
MOST_GROWTH_MIB = 16


def host_mib() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") / 2**20


def gpu_mib() -> float:
    """Of every process on the first GPU."""
    cuda, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
    free, total = ctypes.c_size_t(), ctypes.c_size_t()
    if (
        cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
        or cuda.cuCtxSetCurrent(context)
        or cuda.cuMemGetInfo_v2(ctypes.byref(free), ctypes.byref(total))
    ):
        sys.exit("cannot ask the driver how much memory is free")
    return (total.value - free.value) / 2**20


def stays_flat(title: str, count: int, step: Callable[[int], object], device: str) -> bool:
    meters = {"host": host_mib} | ({"GPU": gpu_mib} if device == "cuda" else {})
    readings: dict[str, list[float]] = {name: [] for name in meters}
    for checkpoint in range(CHECKPOINTS):
        for k in range(count * checkpoint // CHECKPOINTS, count * (checkpoint + 1) // CHECKPOINTS):
            step(k)
        for name, meter in meters.items():
            readings[name].append(meter())
    for name, values in readings.items():
        print(f"{count:,} {title}: {name} MiB", *(f"{value:.1f}" for value in values), flush=True)
    return all(values[-1] - values[0] < MOST_GROWTH_MIB for values in readings.values())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu", choices=("cpu", "cuda"))
    parser.add_argument("--calls", type=int, default=1_000_000)
    parser.add_argument("--programs", type=int, default=10_000)
    parser.add_argument("--reuse", type=int, default=10, help="loads of each program that compiles")
    options = parser.parse_args()
    ones, sizes = np.ones(1 << 20, np.float32), random.Random(0)

    def call(_: int) -> object:
        return function(ones[: int(2 ** (20 * sizes.random() ** 4))], 2)

    def load(k: int) -> object:
        return gridfuse.compile(TEXT.format(k // options.reuse), device=options.device).f(
            ones[:9], 2
        )

    with tempfile.TemporaryDirectory() as cache:
        os.environ["GRIDFUSE_CACHE_DIR"] = cache
        function = gridfuse.compile(TEXT.format(1), device=options.device).f
        flat = [
            stays_flat("calls", options.calls, call, options.device),
            stays_flat("programs", options.programs, load, options.device),
        ]
    return int(not all(flat))


if __name__ == "__main__":
    sys.exit(main())
