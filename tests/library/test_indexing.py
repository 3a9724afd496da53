"""Gathers, scatters, searches and counts against NumPy."""

import gridfuse
import numpy as np
from tables import NUMPY, cases, check_gradients, check_refusal, check_values, normal, refusals

INPUTS = {
    "a": normal(3, 4),
    "v": normal(9),
    "picks": np.array([[2, -1], [0, 2], [-3, 1]]),
    "far": np.array([-7, 0, 3, 11], np.int32),
    "labels": np.array([3, 0, 3, 1, 5, 3, 0, 1, 1]),
    "ordered": np.array([-np.inf, -1, 0, 0, 0, 2.5, np.inf, np.nan, np.nan]),
    "keys": np.array([[np.nan, 0, -np.inf], [np.inf, 1, -2]]),
    "order": np.argsort(normal(9)),
    "many": normal(20, 25),
    "tenths": np.arange(-2, 13) / 10,
    "tenths32": (np.arange(-2, 13) / 10).astype(np.float32),
    "pixels": (40 * normal(16, 16) + 128).clip(0, 255).astype(np.uint8),
    "six": 6,
}

DIFFERENTIABLE = {
    "take": """
        take(a, picks)
        a.take(picks, axis=1)
        take(a, [2, 0, 2], axis=-2)
        take(a, 1, axis=1)
        take(a, far, axis=1, mode="wrap")
        take(a, far, axis=0, mode="clip")
        take_along_axis(a, picks, axis=1)
        take_along_axis(a, picks[:1], axis=-1)
        take_along_axis(a, picks[:, :1], axis=0)
        take_along_axis(a, labels, axis=None)
    """,
    "weighted_counts": """
        bincount(labels, v, minlength=8)
        histogram(labels, 3, (0, 4), weights=v)[0]
    """,
}

OTHERS = {
    "searchsorted": """
        searchsorted(ordered, keys)
        searchsorted(ordered, keys, side="right")
        searchsorted(ordered[:8], keys, side="right")
        searchsorted(ordered[:0], keys)
        searchsorted(ordered, 0.5)
        searchsorted(v, a, sorter=order)
        searchsorted([1, 3, 5], labels)
        digitize(labels, [0, 1, 4])
        digitize(labels, far[::-1], right=True)
    """,
    "counts": """
        bincount(labels, minlength=six)
        bincount(pixels.ravel(), minlength=256)
        bincount(v > 0, minlength=2)
        histogram(many)
        histogram(many[:0])
        histogram(many, six, (-1, 2), density=True)
        histogram(many, [-1, 0, 0.25, 3], weights=many)
        histogram(tenths, 10, (0, 1))
        histogram(tenths32, 10, (0, 1))
        histogram(pixels, 256, (0, 256))
        histogram(labels[:1], 3)
        histogram(keys, 2, (-2, 1))
    """,
}

SCATTERS = """
def scatters(a, picks, labels, v):
    last, added, rows, along = zeros(6), ones(6), a.copy(), a.copy()
    last[labels] = v
    add.at(added, labels, v)
    add.at(rows, (picks[:, 0], slice(1, None)), 2)
    put_along_axis(along, picks, v[:2], axis=1)
    return last, added, rows, along
"""


@cases(DIFFERENTIABLE | OTHERS)
def test_values(device, table):
    check_values(device, table, INPUTS)


@cases(DIFFERENTIABLE)
def test_gradients(device, table):
    check_gradients(device, table, INPUTS)


def test_scatters(device):
    arguments = [INPUTS[name] for name in ("a", "picks", "labels", "v")]
    scope = dict(NUMPY)
    exec(SCATTERS, scope)
    results = gridfuse.compile(SCATTERS, device=device).scatters(*arguments)
    for actual, expected in zip(results, scope["scatters"](*arguments), strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-14, strict=True)


@refusals("""
    take(v, far) -> out of range
    take(v, v) -> must be integers
    take(v, far, mode="edge") -> mode must be
    take_along_axis(a, far, 1) -> as many axes
    searchsorted(a, v) -> one axis
    searchsorted(v, v, side="middle") -> side must be
    bincount(labels) -> minlength
    bincount(labels, minlength=5) -> out of range
    bincount(labels - 1, minlength=six) -> no negative values
    histogram(v, "auto") -> give bins as a count
    histogram(keys) -> must be finite
    histogram(v, [1, 0]) -> must rise
    histogram(v, weights=a[0]) -> one weight for each value
""")
def test_refusals(device, line, message):
    check_refusal(device, line, message, INPUTS)
