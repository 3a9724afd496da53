#!/usr/bin/env python3
"""Times a file of programs beside JAX, and checks that both agree.

PYTHONPATH=build/python python3 benchmarks/schedules/run.py [everyday] [--shift 3] [--only NAME ...]
"""

import argparse
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import gridfuse
import jax
import jax.numpy as jnp
import numpy as np
from cases import SUITES
from jax.scipy.ndimage import map_coordinates


def convolve(x: jax.Array, w: jax.Array, padding: int) -> jax.Array:
    axes = x.ndim - 2
    return jax.lax.conv(x, w, (1,) * axes, [(padding, padding)] * axes, precision="highest")


def sample(features: jax.Array, positions: jax.Array, align_corners: bool) -> jax.Array:
    assert align_corners

    def one(image: jax.Array, at: jax.Array) -> jax.Array:
        places = [(at[..., -1 - d] + 1) * (n - 1) / 2 for d, n in enumerate(image.shape)]
        return map_coordinates(image, places, order=1)

    return jax.vmap(jax.vmap(one, (0, None)))(features, positions)


def in_jax(path: Path) -> dict[str, Any]:
    names = vars(jnp) | {"conv1d": convolve, "conv2d": convolve, "grid_sample": sample}
    names["repeated"] = lambda step, state, n: jax.lax.fori_loop(0, n, lambda _, s: step(s), state)
    names["gradient_of"] = lambda loss, x: jax.grad(loss)(x)
    exec(path.read_text().replace("from control import", "#"), names)  # noqa: S102
    return names


def seconds(call: Callable[[], object], wait: Callable[[object], object]) -> float:
    def batch(calls: int) -> float:
        start = time.perf_counter()
        for _ in range(calls):
            result = call()
        wait(result)
        return (time.perf_counter() - start) / calls

    time.sleep(0.1)  # the other system's threads stop spinning
    calls = max(1, int(0.03 / min(batch(1), batch(1))))
    return statistics.median(batch(calls) for _ in range(5))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", nargs="?", choices=SUITES, default="programs")
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--shift", type=int, default=0, help="move every size by this much")
    parser.add_argument("--only", nargs="+", metavar="NAME")
    options = parser.parse_args()
    jax.config.update("jax_enable_x64", True)
    device = jax.devices(options.device)[0]
    path = Path(__file__).with_name(f"{options.suite}.expr")
    ours, theirs = gridfuse.load(path), in_jax(path)
    cases = SUITES[options.suite](options.shift)

    ratios = {}
    for name in options.only or cases:
        given = cases[name]()
        placed = [jax.device_put(a, device) if isinstance(a, np.ndarray) else a for a in given]
        mine = partial(ours[name], *(given if options.device == "cpu" else placed))
        peer = partial(jax.jit(theirs[name]), *placed)
        for got, want in zip(jax.tree.leaves(mine()), jax.tree.leaves(peer()), strict=True):
            error = np.linalg.norm(np.ravel(got - want)) / np.linalg.norm(np.ravel(want))
            if not error < 1e-4:
                sys.exit(f"{name} differs from JAX's result by {error:.0e}")
        times = [seconds(call, jax.block_until_ready) for call in (mine, peer)]
        ratios[name] = times[1] / times[0]
        print(
            f"{name:20}{times[0] * 1e6:10.0f} us   jax{times[1] * 1e6:10.0f} us{ratios[name]:8.2f}x"
        )
    worst = min(ratios, key=ratios.__getitem__)
    mean = statistics.geometric_mean(ratios.values())
    print(f"geometric mean {mean:.2f}x JAX; worst {worst} {ratios[worst]:.2f}x")
    return 0


if __name__ == "__main__":
    sys.exit(main())
