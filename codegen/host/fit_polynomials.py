"""Prints the coefficients that inline_maths.cpp and logarithms.cpp use. Needs NumPy."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Function = Callable[[Array], Array]


def minimax(x: Array, target: Array, scale: Array, powers: range) -> list[float]:
    """The f32 coefficients of those powers of x with the least `max(abs(error / scale))`."""
    if not powers:
        return []
    basis = np.stack([x**power / scale for power in powers], axis=1)
    weights = np.ones_like(x)
    for _ in range(300):  # Lawson's iteration
        root = np.sqrt(weights)
        fitted = np.linalg.lstsq(basis * root[:, None], target / scale * root, rcond=None)[0]
        weights *= np.abs(basis @ fitted - target / scale) + 1e-30
        weights /= weights.sum()
    # Fitting the rest again lets them make up for the rounding of the first.
    first = float(np.float32(fitted[0]))
    return [first, *minimax(x, target - first * x ** powers[0], scale, powers[1:])]


def fit(
    exact: Function, known: Function | None, low: float, high: float, powers: range
) -> list[float]:
    """Fits `exact - known` between `low` and `high`, for the least error relative to `exact`."""
    x = (low + high) / 2 + (high - low) / 2 * np.cos(np.linspace(1e-3, np.pi - 1e-3, 2000))
    return minimax(x, exact(x) - (known(x) if known else 0), exact(x), powers)


def show(name: str, coefficients: list[float]) -> None:
    print(f"{name} = {{{', '.join(f'{np.float32(c)!s}F' for c in coefficients)}}}")


def erf_piece(piece: int, width: float = 17 / 64) -> list[float]:
    def exact(distance: Array) -> Array:
        return np.array([math.erf(piece * width + d) for d in distance])

    if piece == 0:
        return [0.0, *fit(exact, None, 0, width / 2, range(1, 6))]
    return fit(exact, None, -width / 2, width / 2, range(6))


def main() -> None:
    half_ln2 = math.log(2) / 2 + 1e-4
    show("kExp", fit(np.exp, np.ones_like, -half_ln2, half_ln2, range(1, 6)))
    show("kExpm1", fit(np.expm1, np.copy, -half_ln2, half_ln2, range(2, 7)))
    show("kLog", fit(np.log1p, np.copy, -0.25, 0.5, range(2, 10)))
    show("kSin", fit(np.sin, np.copy, 0, math.pi / 2 + 0.01, range(3, 11, 2)))
    show("kAtan", fit(np.arctan, np.copy, 0, 1, range(3, 19, 2)))
    show("kAsin", fit(np.arcsin, np.copy, 0, 0.5, range(3, 13, 2)))
    show("kTan", fit(np.tan, np.copy, 0, math.pi / 4 + 0.01, range(3, 15, 2)))
    pieces = [erf_piece(piece) for piece in range(16)]
    for power in range(6):
        show(f"kErf[{power}]", [piece[power] for piece in pieces])


if __name__ == "__main__":
    main()
