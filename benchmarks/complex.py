#!/usr/bin/env python3
"""Times complex programs beside NumPy and PyTorch, which run the same text.

PYTHONPATH=build/python python3 benchmarks/complex.py [--device cuda] [--type c128] [--only NAME]
"""

import argparse
import functools
from collections.abc import Callable
from types import ModuleType
from typing import Any

import gridfuse
import numpy as np
import torch
from quantised import seconds

# The side of the square arguments on a CPU, and what is computed from them. Only `x` is real.
PROGRAMS = {
    "multiply": (2048, "a * b"),
    "multiply, cached": (128, "a * b"),
    "divide": (1024, "a / b"),
    "intensity": (2048, "abs(a) ** 2"),
    "phase screen": (1024, "a * exp(2j * x)"),
    "square root": (512, "sqrt(a)"),
    "logarithm": (512, "log(a)"),
    "inner product": (2048, "(conj(a) * b).sum()"),
    "transposed sum": (2048, "a + conj(b).T"),
    "stencil": (2048, "a[1:-1, 1:-1] + 0.1j * (a[2:, 1:-1] + a[:-2, 1:-1] + a[1:-1, 2:])"),
    "matrix-vector": (2048, "a @ b[0]"),
    "matrix product": (512, "a @ b"),
    "transform": (256, "abs(a @ (b * exp(1j * x)) @ a.T) ** 2"),
}


def written_in(library: ModuleType, line: str, arrays: list[Any]) -> Callable[[], Any]:
    return functools.partial(eval(f"lambda a, b, x: {line}", dict(vars(library))), *arrays)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--type", choices=("c64", "c128"), default="c64")
    parser.add_argument("--only", nargs="+", choices=PROGRAMS)
    options = parser.parse_args()
    dtype = torch.complex64 if options.type == "c64" else torch.complex128
    print(f"{'':18}{'side':>6}{'ms':>9}{'NumPy':>9}{'PyTorch':>9}")
    for name in options.only or PROGRAMS:
        side, line = PROGRAMS[name]
        side *= 4 if options.device == "cuda" else 1
        a, b = torch.randn(2, side, side, dtype=dtype, device=options.device)
        tensors = [a, b, a.real.clone()]
        function = gridfuse.compile(f"def f(a, b, x): return {line}").f
        expected = written_in(torch, line, tensors)()
        assert (function(*tensors) - expected).norm() < 1e-3 * expected.norm(), name
        ours = seconds(functools.partial(function, *tensors))
        numpy = "-"
        if options.device == "cpu":
            numpy = f"{seconds(written_in(np, line, [t.numpy() for t in tensors])) / ours:.2f}x"
        pytorch = seconds(written_in(torch, line, tensors)) / ours
        print(f"{name:18}{side:6}{ours * 1e3:9.3f}{numpy:>9}{pytorch:8.2f}x", flush=True)


if __name__ == "__main__":
    main()
