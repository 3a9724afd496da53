"""Running totals and differences against NumPy."""

import numpy as np
import pytest
from tables import cases, check_gradients, check_refusal, check_values, normal, refusals, run

INPUTS = {
    "v": normal(6),
    "a": normal(3, 4),
    "cube": normal(3, 5, 4),
    "holed": np.array([2, 0, 3, -1.5]),
    "stations": np.array([0, 0.5, 0.7, 1.5, 3]),
    "pixels": np.array([[250, 3, 200], [100, 255, 7]], np.uint8),
    "flags": normal(2, 5) > 0,
    "a32": normal(3, 4).astype(np.float32),
    "step": 0.25,
}

DIFFERENTIABLE = {
    "cumulative": """
        cumsum(a)
        cumsum(cube, axis=1)
        a.cumsum(-1)
        cumprod(a, axis=0)
        cumprod(holed)
        cumulative_sum(a, axis=1, include_initial=True)
        cumulative_prod(v, include_initial=True)
    """,
    "diff": """
        diff(a)
        diff(cube, 2, axis=1)
        diff(a, 0)
        diff(a, axis=0, prepend=0, append=a[:2])
        trapezoid(cube, stations, axis=1)
        trapezoid(a, dx=step)
    """,
    "gradient": """
        gradient(v)
        gradient(v[:2], step)
        gradient(a, step, axis=0, edge_order=2)
        gradient(cube, stations, axis=1)
        gradient(cube, stations, axis=-2, edge_order=2)
    """,
}

TYPES_AND_EDGES = """
    cumsum(pixels, axis=1)
    cumsum(pixels, dtype=u8)
    cumsum(flags, axis=1)
    cumsum(a32, axis=0)
    cumprod(a32, dtype=f64)
    cumsum(a[:0], axis=0)
    1 / cumsum(-0.0 * holed[:1])
    diff(pixels)
    diff(flags)
    diff(v[:1], 2)
    gradient(a32, step)
    gradient(pixels)
    gradient(cube, 2, stations, axis=(0, 1))
"""


@cases(DIFFERENTIABLE | {"types_and_edges": TYPES_AND_EDGES})
def test_values(device, table):
    check_values(device, table, INPUTS)


@cases(DIFFERENTIABLE)
def test_gradients(device, table):
    check_gradients(device, table, INPUTS)


@pytest.mark.parametrize("length", [1, 8, 9, 257, 8200, 2**19 + 11])
def test_long_axes(cuda, length):
    """A GPU scans runs of runs, whose joins must not make a total fall, or move after a zero."""
    rng = np.random.default_rng(length)
    terms = rng.random(length, np.float32) * (rng.random(length) < 0.5)
    totals = run(cuda, ["cumsum(terms)"], {"terms": terms})[0]
    np.testing.assert_allclose(totals, np.cumsum(terms, dtype=float), rtol=1e-4)
    assert (np.diff(totals) >= 0).all() and (np.diff(totals)[terms[1:] == 0] == 0).all()


def test_runs_along_any_axis(device):
    inputs = {"a": normal(300, 2), "steps": (9 * normal(2, 70)).astype(np.int16)}
    table = (
        "cumsum(a, 0)\ncumsum(steps, 1)\nminimum.accumulate(steps, 1)\nmaximum.accumulate(a > 2)"
    )
    check_values(device, table, inputs)
    check_gradients(device, "cumprod(1 + 0.01 * a, 0)", inputs)


@refusals("""
    cumsum(a, axis=2) -> axis
    cumulative_sum(a) -> needs an axis
    diff(a, -1) -> must not be negative
    gradient(v[:1]) -> more than edge_order
    gradient(v, edge_order=3) -> 1 or 2
    gradient(cube, 1, 2) -> a spacing for each axis
    gradient(v, stations) -> one position for each element
""")
def test_refusals(device, line, message):
    check_refusal(device, line, message, INPUTS)
