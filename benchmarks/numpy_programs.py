#!/usr/bin/env python3
"""Times the plain NumPy programs of tests/programs, unchanged, under gridfuse and under CPython.

PYTHONPATH=build/python python3 benchmarks/numpy_programs.py [--device cuda] [--only TEXT ...]
"""

import argparse
import copy
import runpy
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gridfuse
import numpy as np

FOLDER = Path(__file__).parents[1] / "tests" / "programs"
rng = np.random.default_rng(0)
integers = rng.integers


def uniform(*shape: int) -> np.ndarray:
    return rng.random(shape)


def normal(*shape: int) -> np.ndarray:
    return rng.standard_normal(shape)


def zeros(*shape: int) -> np.ndarray:
    return np.zeros(shape)


def weights(*shapes: tuple[int, int]) -> list[np.ndarray]:
    return [(normal(*shape) / 8).astype(np.float32) for shape in shapes]


# Sizes at which NumPy takes milliseconds. These programs work on whole arrays.
ARRAY_PROGRAMS: dict[str, Callable[[], tuple[Any, ...]]] = {
    "attention.block": lambda: (
        *weights((128, 128), (128, 384), (128, 128), (128, 512), (512, 128)),
        4,
    ),
    "cavity_flow.cavity_flow": lambda: (*zeros(3, 128, 128), 20, 1e-4, 1.0, 0.1),
    "clustering.kmeans": lambda: (normal(5000, 2), 8, 10),
    "clustering.mixture": lambda: (normal(5000, 3), 5, 5),
    "eigenvalues.lanczos": lambda: (np.cov(normal(500, 600)), uniform(500), 30),
    "eigenvalues.power_iteration": lambda: (uniform(700, 700),),
    "fdtd.fdtd": lambda: (30, *uniform(3, 300, 300), uniform(30)),
    "gauss_seidel.red_black": lambda: (zeros(400, 400), uniform(400, 400), 10),
    "gray_scott.gray_scott": lambda: (256, 30, 0.04, 0.06),
    "hidden_markov.viterbi": lambda: (
        integers(0, 5, 1000),
        uniform(32),
        uniform(32, 32),
        uniform(32, 5),
    ),
    "image_processing.edges": lambda: (uniform(400, 400), 1.0),
    "image_processing.equalise": lambda: (integers(0, 255, (1000, 1000), np.uint8),),
    "image_processing.rotate": lambda: (uniform(400, 400, 3), 25.0),
    "integers.sieve": lambda: (1_000_000,),
    "kalman.track": lambda: (normal(500), 1.0, 0.01, 1.0),
    "lattice_boltzmann.flow": lambda: (200, 60, 5),
    "life.life": lambda: ((uniform(400, 400) < 0.4).astype(np.uint8), 10),
    "lu.solve": lambda: (normal(300, 300), normal(300)),
    "mandelbrot.with_masks": lambda: (200, 200, 25),
    "multigrid.solve": lambda: (uniform(257, 257), 3),
    "nbody.nbody": lambda: (*normal(2, 200, 3), uniform(200, 1), 0.1, 0.01),
    "options.american_put": lambda: (100.0, 105.0, 0.05, 0.2, 1.0, 1000),
    "options.asian_call": lambda: (100.0, 95.0, 0.05, 0.2, 1.0, normal(5000, 100)),
    "particle_in_cell.plasma": lambda: (10 * uniform(50000), normal(50000), 128, 10.0, 0.1, 5),
    "perceptron.train": lambda: (
        uniform(1024, 64),
        integers(0, 10, 1024),
        normal(64, 64) / 8,
        normal(64, 10) / 8,
        2,
        64,
    ),
    "qr.gram_schmidt": lambda: (normal(300, 80),),
    "qr.householder": lambda: (normal(200, 150),),
    "roots.kepler": lambda: (6 * uniform(50000), 0.6),
    "shock_tube.sod": lambda: (1000, 0.03),
    "shortest_paths.dijkstra": lambda: (uniform(600, 600), 3),
    "shortest_paths.floyd_warshall": lambda: (integers(1, 30, (200, 200)),),
    "signals.features": lambda: (normal(8000), 50),
    "sparse.pagerank": lambda: (*integers(0, 5000, (2, 50000)), 5000),
    "tridiagonal.adi": lambda: (uniform(200, 200), 0.4, 3),
    "wave.wave": lambda: (1 + uniform(256, 256) / 5, 50, 0.3),
}

# These loop over elements, which CPython does so slowly that they would flatter the mean.
SCALAR_PROGRAMS: dict[str, Callable[[], tuple[Any, ...]]] = {
    "alignment.dtw": lambda: (uniform(90, 3), uniform(120, 3)),
    "alignment.levenshtein": lambda: (integers(0, 4, 110), integers(0, 4, 140)),
    "cholesky.cholesky": lambda: (np.cov(normal(100, 300)),),
    "finite_elements.stiffness": lambda: (uniform(300, 2), np.arange(298)[:, None] + [0, 1, 2]),
    "gauss_seidel.sor": lambda: (zeros(20, 20), uniform(20, 20), 0.1, 1.5, 1e-4),
    "integers.collatz": lambda: (1000,),
    "integers.insertion_sort": lambda: (integers(0, 50, 400),),
    "ising.metropolis": lambda: (
        rng.choice([-1, 1], (32, 32)),
        0.4,
        integers(0, 32, (5000, 2)),
        uniform(5000),
    ),
    "knapsack.knapsack": lambda: (integers(1, 90, 100), uniform(100), 1000),
    "lennard_jones.forces": lambda: (8 * uniform(80, 3), 8.0, 2.5),
    "lorenz.lorenz": lambda: (np.ones(3), 5.0, 1000),
    "mandelbrot.with_loops": lambda: (50, 50, 25),
    "roots.dottie": lambda: (1e-12,),
    "roots.gauss_legendre": lambda: (50,),
    "signals.iir": lambda: (np.array([0.2, 0.3, 0.2]), np.array([1, -0.5, 0.2]), normal(3000)),
    "sparse.csr_matvec": lambda: (
        np.arange(0, 20001, 10),
        integers(0, 600, 20000),
        uniform(20000),
        uniform(600),
    ),
    "tridiagonal.thomas": lambda: (uniform(9000), 3 + uniform(9000), *uniform(2, 9000)),
}


def milliseconds(function: Callable[..., Any], arguments: tuple[Any, ...], calls: int) -> float:
    """The best of some calls, each on its own copy, since programs assign into their arguments."""
    times = []
    for _ in range(calls):
        given = copy.deepcopy(arguments)
        start = time.perf_counter()
        function(*given)
        times.append(time.perf_counter() - start)
    return 1e3 * min(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--only", nargs="+", default=[""], metavar="TEXT")
    options = parser.parse_args()
    np.seterr(all="ignore")

    for kind, programs in ("array", ARRAY_PROGRAMS), ("scalar", SCALAR_PROGRAMS):
        calls = {}
        for name, make in programs.items():
            if any(text in name for text in options.only):
                file, _, entry = name.partition(".")
                calls[name] = (FOLDER / f"{file}.expr", entry, make())
        # One system at a time, since each leaves its threads spinning for a while.
        ours = {}
        for name, (path, entry, arguments) in calls.items():
            function = gridfuse.load(path, device=options.device)[entry]
            ours[name] = [milliseconds(function, arguments, count) for count in (1, 5)]
        rows = []
        for name, (path, entry, arguments) in calls.items():
            theirs = milliseconds(runpy.run_path(str(path))[entry], arguments, 3)
            rows.append((theirs / ours[name][1], *ours[name], theirs, name))
        if not rows:
            continue
        print(f"{'ratio':>8}{'first':>9}{'warm':>9}{'numpy':>9}  (milliseconds)")
        for row in sorted(rows):
            print("{:8.2f}{:9.0f}{:9.2f}{:9.2f}  {}".format(*row))
        mean = statistics.geometric_mean(row[0] for row in rows)
        print(f"{kind} programs: geometric mean {mean:.2f}x NumPy\n")


if __name__ == "__main__":
    main()
