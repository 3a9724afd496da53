"""Each program's arguments, with every size moved by `k`."""

from collections.abc import Callable
from typing import Any

import numpy as np

Cases = dict[str, Callable[[], list[Any]]]
rng = np.random.default_rng(0)


def f32(*shape: int) -> np.ndarray:
    return rng.random(shape, dtype=np.float32)


def f64(*shape: int) -> np.ndarray:
    return rng.random(shape)


def programs(k: int) -> Cases:
    n, m = 2000 + k, 3000 - k
    return {
        "planck": lambda: [0.5 + f32(m), 3000 + 3000 * f32(n, 1)],
        "to_grey": lambda: [rng.integers(0, 256, (n, m, 3), dtype=np.uint8)],
        "gated": lambda: [f64(n, 1000), f64(n, 2000)[:, ::2], f64(1000)],
        "symmetrise": lambda: [f32(2048 + k, 2048 + k)],
        "trace_of_product": lambda: [f64(n, 1500), f64(1500, n)],
        "channels_first": lambda: [f32(8, 128 + k, 160, 48), f32(48, 128 + k, 160)],
        "soft_rows": lambda: [f32(8000, 700 + k)],
        "root_mean_square": lambda: [f64(4, 600, 1024 + k), f64(1024 + k)],
        "rescale_rows": lambda: [f32(50000, 100 + k)],
        "moments": lambda: [f32(n, m)],
        "column_means": lambda: [f32(40000 + k, 200)],
        "weighted_error": lambda: [f64(n, 1000)[::-1], f64(n, 1000), f64(1000)],
        "wide_filter": lambda: [f32(2, 4, 300 + k, 400), f32(16, 4, 5, 5) - 0.5],
        "filter_gradient": lambda: [f32(4, 6, 200 + k, 200), f32(12, 6, 3, 3) - 0.5],
        "sound_filter": lambda: [f64(4, 5, 50000 + k), f64(10, 5, 7)],
        "unsharp": lambda: [f32(n, m)],
        "phase_field": lambda: [f64(n, 1500)],
        "opening": lambda: [f32(n, m)],
        "reaction": lambda: [f32(1500 + k, 1500), 0.3 * f32(1500 + k, 1500), 21],
        "wave": lambda: [f32(n, m), 23],
        "relax": lambda: [f64(n, 1500), f64(n, 1500), 30],
        "fit_curve": lambda: [f32(10000 + k), f32(10000 + k), 500],
        "power_iteration": lambda: [f32(300 + k, 300 + k), f32(300 + k), 500],
        "pendulums": lambda: [f32(4000 + k), 500],
        "warp_features": lambda: [f32(2, 16, 120 + k, 160), 2.2 * f32(2, 200, 200, 2) - 1.1],
        "volume_features": lambda: [f32(1, 24, 40, 40 + k, 40), 2 * f32(1, 30, 40, 50, 3) - 1],
        "embedding_gradient": lambda: [f32(48, 9000), rng.integers(0, 9000, 60000), f32(48, 60000)],
    }


def everyday(k: int) -> Cases:
    h, w, side, points = 1024 + 16 * k, 1536 - 16 * k, 128 + k, 200000 + k
    return {
        "pyramid": lambda: [f32(h, w, 3)],
        "colour_loss": lambda: [f32(h, w, 3), f32(h, w, 3)],
        "colour_matrix": lambda: [f32(h, w, 3), f32(3, 3)],
        "colour_blur": lambda: [f32(h, w, 3)],
        "standardise": lambda: [f32(3, h, w)],
        "batch_norm": lambda: [f32(8, side, 96, 48), f32(48)],
        "patches": lambda: [f32(h, w, 3), f32(192, 96)],
        "bilateral": lambda: [f32(h, w)],
        "total_variation": lambda: [f32(h, w), f32(h, w)],
        "similarity": lambda: [f32(h, w), f32(h, w)],
        "erode": lambda: [f32(side, 256, 250) < 0.99],
        "dice": lambda: [f32(5, side, 96, 100), rng.integers(0, 5, (side, 96, 100), np.int32)],
        "projections": lambda: [f32(side, 200, 210)],
        "jacobian": lambda: [f32(side, 100, 110, 3)],
        "back_project": lambda: [
            1 + f32(90, 400) / 100,  # JAX rounds a few positions to the next cell
            3 * f32(90),
            np.linspace(-1, 1, 2 * side, dtype="f"),
        ],
        "skin": lambda: [f32(points // 4, 4), f32(points // 4, 24), f32(24, 3, 4)],
        "covariances": lambda: [f32(points, 3, 3), f32(points, 3)],
        "nearest": lambda: [f32(3000 + k, 3), f32(2500, 3)],
        "gravity": lambda: [f32(2000 + k, 3), f32(2000 + k)],
        "encode": lambda: [f32(points, 3)],
        "siren": lambda: [f32(points // 4, 3), f32(3, 64), f32(64, 64) / 8, f32(64, 3)],
        "hash_grid": lambda: [f32(points, 3), f32(65536, 2)],
        "render_loss": lambda: [f32(8192 + k, 96) / 20, f32(8192 + k, 96, 3), f32(8192 + k, 3)],
        "attention": lambda: [f32(8, 400 + k, 64), f32(8, 400 + k, 64), f32(8, 400 + k, 64)],
        "centroids": lambda: [f32(h, w)],
        "refract": lambda: [f32(4 * points, 3), f32(4 * points, 3)],
        "spots": lambda: [f32(2 * side), f32(50, 2), 0.01 + f32(50)],
        "fringes": lambda: [f32(5, h, w), 6 * f32(5)],
        "life": lambda: [(f32(h, w) < 0.3).astype(np.uint8), 20],
        "small_heat": lambda: [f32(side, 100), 200],
        "shallow_water": lambda: [1 + f32(h, w), f32(h, w), f32(h, w), 10],
        "advect": lambda: [f32(h, w), f32(2, h, w)],
        "lattice": lambda: [1 + f32(9, 4 * side, 500), 10],
        "conjugate_gradients": lambda: [f64(4 * side, 500), 20],
        "wave_loss": lambda: [f32(4 * side, 500), f32(4 * side, 500)],
    }


SUITES = {"programs": programs, "everyday": everyday}
