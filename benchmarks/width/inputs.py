"""The arrays that cases.txt names, at each size."""

from collections.abc import Callable
from functools import cache

import numpy as np

# The rows of `a`. The other arrays have about as many elements.
SIZES = {"tiny": 8, "middling": 250, "large": 2000, "huge": 6000}
# How far apart elements are along the last axis.
LAYOUTS = {"dense": 1, "strided": 2}
TYPES = {"f32": np.float32, "f64": np.float64}


def recipes(size: str, float_type: str) -> dict[str, Callable[[], np.ndarray]]:
    rows = SIZES[size]
    columns = rows + rows // 20
    count = rows * columns
    rng = np.random.default_rng(rows)

    def floats(*shape: int, low: float = 0.1, high: float = 0.9) -> Callable[[], np.ndarray]:
        def make() -> np.ndarray:
            return low + (high - low) * rng.random(shape, TYPES[float_type])

        return make

    def integers(low: int, high: int, dtype: type, *shape: int) -> Callable[[], np.ndarray]:
        return lambda: rng.integers(low, high, shape, dtype)

    def side(others: int, axes: int) -> int:
        return max(4, round((count / others) ** (1 / axes)))

    image, volume, square = side(32, 2), side(16, 3), max(8, rows // 2)
    return {
        "a": floats(rows, columns),
        "b": floats(rows, columns),
        "across": lambda: floats(columns, rows)().T,
        "v": floats(count),
        "w": floats(count),
        "row": floats(columns),
        "column": floats(rows, 1),
        "edges": lambda: np.linspace(0, 1, columns, dtype=TYPES[float_type]),
        "thin": floats(count // 3, 3),
        "flat": floats(3, count // 3),
        "cube": floats(*[side(1, 3)] * 3),
        "square_a": floats(square, square),
        "square_b": floats(square, square),
        "batch": floats(max(1, count // 1024), 16, 16),
        "mask": lambda: rng.random((rows, columns)) < 0.5,
        "pixels": integers(0, 256, np.uint8, rows, columns),
        "shorts": integers(-99, 99, np.int16, rows, columns),
        "words": integers(1, 9999, np.int32, rows, columns),
        "halves": lambda: rng.random((rows, columns)).astype(np.float16),
        "labels": integers(0, 10, np.int64, count),
        "picks": integers(0, count, np.int64, count),
        "order": lambda: rng.permutation(count),
        "rows": integers(0, rows, np.int64, rows),
        "places": integers(0, columns, np.int64, rows, columns),
        "sound": floats(2, 8, side(32, 1)),
        "taps": floats(8, 8, 5),
        "images": floats(2, 8, image + 1, image + 2),
        "filters": floats(8, 8, 3, 3),
        "features": floats(4, 64, side(1280, 2), side(1280, 2)),
        "wide_filters": floats(64, 64, 3, 3),
        "volumes": floats(1, 4, volume, volume, volume),
        "cubic_filters": floats(4, 4, 3, 3, 3),
        "positions": floats(2, image, image, 2, low=-1.1, high=1.1),
        "positions_3d": floats(1, volume, volume, volume, 3, low=-1.1, high=1.1),
    }


NAMES = tuple(recipes("tiny", "f32"))


@cache
def values(name: str, size: str, float_type: str) -> np.ndarray:
    """Each array is the same whichever others were made before it."""
    array = recipes(size, float_type)[name]()
    # Two arrays of one shape would otherwise be equal.
    return np.roll(array, NAMES.index(name)) if name in ("b", "w", "square_b") else array


def spread(array: np.ndarray, layout: str) -> np.ndarray:
    """The memory of `array` in that layout: every so many elements of the last axis are its own."""
    return array if layout == "dense" else np.repeat(array, LAYOUTS[layout], -1)
