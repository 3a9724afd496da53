#!/usr/bin/env python3
"""Times the gradient of a long wave simulation against the simulation, and gives its memory.

PYTHONPATH=build/python python3 benchmarks/checkpoints/run.py [--device cuda] [--only NAME ...]
"""

import argparse
import time
from pathlib import Path

import gridfuse
import numpy as np

NAMES = ("survey", "in_place", "final_state", "until")
INVERSION = """
from waves import {0}

def forward(c, seen, steps):
    return {0}(c, seen, steps)

def gradient(c, seen, steps):
    return grad({0}(c, seen, steps), c)
"""


def seconds(function: gridfuse.Function, *arguments: object) -> float:
    """Results come back to the host, so a GPU has finished too."""
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--only", nargs="+", choices=NAMES, default=NAMES)
    parser.add_argument("--size", type=int, default=1024)
    parser.add_argument("--steps", type=int, default=4000)
    parser.add_argument("--rounds", type=int, default=3, help="the best counts; the first compiles")
    options = parser.parse_args()
    noise = np.random.default_rng(0).random((2, options.size, options.size), np.float32)
    arguments = 0.4 + 0.2 * noise[0], noise[1], options.steps
    for name in options.only:
        program = gridfuse.compile(
            INVERSION.format(name), device=options.device, folder=Path(__file__).parent
        )
        rounds = [
            (seconds(program.forward, *arguments), seconds(program.gradient, *arguments))
            for _ in range(options.rounds)
        ]
        forward, gradient = map(min, zip(*rounds))
        print(
            f"{name:12} forward {forward:.3f} s, gradient {gradient:.3f} s: "
            f"{gradient / forward:.1f}x, in {gridfuse.stats()['scratch_bytes'] / 2**30:.2f} GiB",
            flush=True,
        )


if __name__ == "__main__":
    main()
