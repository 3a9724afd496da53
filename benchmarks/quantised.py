#!/usr/bin/env python3
"""Times examples/quantised.expr with its weights in each type, beside PyTorch in f32.

PYTHONPATH=build/python python3 benchmarks/quantised.py [--device cuda] [--batch 1 4 64]
"""

import argparse
import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gridfuse
import torch
import torch.nn.functional as F
from torch.utils.benchmark import Timer

PROGRAM = gridfuse.load(Path(__file__).parent.parent / "examples" / "quantised.expr")
STORAGE = {
    "f32": lambda weight: weight,
    "f16": torch.Tensor.half,
    "bf16": torch.Tensor.bfloat16,
    "i8": PROGRAM.quantise,
}


def in_pytorch(x: torch.Tensor, layers: list[Any]) -> torch.Tensor:
    for weight, bias in layers[:-1]:
        x = F.gelu(F.linear(x, weight, bias))
    return F.linear(x, *layers[-1])


def seconds(call: Callable[[], object]) -> float:
    timer = Timer("call()", globals={"call": call}, num_threads=torch.get_num_threads())
    return float(timer.blocked_autorange().median)


def bytes_in(nest: Any) -> int:
    return sum(map(bytes_in, nest)) if isinstance(nest, tuple | list) else nest.nbytes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--batch", type=int, nargs="+", default=[1, 4, 64])
    parser.add_argument("--width", type=int, help="default: 4096 on a CPU, 8192 on a GPU")
    options = parser.parse_args()
    width = options.width or (8192 if options.device == "cuda" else 4096)
    normal = functools.partial(torch.randn, device=options.device)
    torch.manual_seed(0)
    layers = [(normal(width, width) / width**0.5, normal(width)) for _ in range(4)]

    print("batch  weights   weights, MB  scratch, MB      ms  speed-up     error")
    for batch in options.batch:
        x = normal(batch, width)
        expected = in_pytorch(x, layers)
        baseline = seconds(functools.partial(in_pytorch, x, layers))
        print(f"{batch:5}  PyTorch {bytes_in(layers) / 1e6:13.0f} {'':12} {baseline * 1e3:7.3f}")
        for name, store in STORAGE.items():
            stored = [(store(weight), bias) for weight, bias in layers]
            call = functools.partial(PROGRAM.network, x, stored)
            error = (call() - expected).norm() / expected.norm()
            scratch = gridfuse.stats()["scratch_bytes"]
            taken = seconds(call)
            print(
                f"{batch:5}  {name:7} {bytes_in(stored) / 1e6:13.0f} {scratch / 1e6:12.2f}",
                f"{taken * 1e3:7.3f} {baseline / taken:8.2f}x {error:9.1e}",
            )


if __name__ == "__main__":
    main()
