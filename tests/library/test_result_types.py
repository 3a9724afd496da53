"""Functions whose result has another type than their operands, on every kind of operand."""

import ml_dtypes
import numpy as np
import pytest
from tables import check_refusal, check_values, normal, refusals, run

TABLE = """
    square(a), reciprocal(a + True), conj(a), a.conj(), round(a), sinc(a)
    a[1].item(), polyval(a[:3], 200), polyval(a, 2.5), polyval([], a)
    np.abs(a, dtype=f64), equal(a, a[::-1], dtype=bool), less(a, 2, dtype=bool)
    np.sum(a, initial=1.5), prod(a[1:3], initial=1.5), nanvar(a, ddof=7) > 0
    divide.reduce(a + True), logical_xor.accumulate(a), logical_xor.reduce(a.reshape(2, 3), None)
    average(a, weights=ones(6, f32)), take(a, 1)
    a + finfo(float).tiny > 0, a * finfo(f32).eps, a.astype("<c16")
"""


@pytest.mark.parametrize("dtype", ["?", "i1", "u1", "i4", "f2", "f4", "c8"])
def test_types_and_values(dtype):
    a = np.array([0, 3, 5, 1, 7, 2]) * (1 + 1j if dtype == "c8" else 1)
    check_values("interpreter", TABLE, {"a": a.astype(dtype)})


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_half_floats_are_rounded_once(dtype):
    lines = [
        "average(x, 1, y)",
        "average(100 * ones((400, 8), x.dtype), weights=ones((400, 8), x.dtype))",
        "polyval(y[:4], x)",
        "trapezoid(x, dx=0.3)",
        "diff(x, 3)",
        "linspace(x, y, 7)",
        "np.sum(x, 1, initial=0.3)",
    ]
    half = {"x": normal(5, 8).astype(dtype), "y": (1 + abs(normal(8))).astype(dtype)}
    wide = run("interpreter", lines, {name: a.astype("f4") for name, a in half.items()})
    for line, got, wanted in zip(lines, run("interpreter", lines, half), wide, strict=True):
        np.testing.assert_array_equal(got, wanted.astype(dtype), line, strict=True)


def test_a_histogram_of_f32_has_numpys_edges():
    table = "histogram(a, 7)[1] == edges, histogram(a, 7)[0]"
    a = normal(50).astype("f4")
    check_values("interpreter", table, {"a": a, "edges": np.histogram(a, 7)[1]})


@refusals("""
    add(x, x, dtype=i32) -> dtype=i32 cannot take an operand of f64
    sqrt(x * 1j, dtype=f64) -> dtype=f64 cannot take an operand of c128
    less(x, x, dtype=f64) -> the dtype of a comparison can only be bool
    deg2rad(x * 1j) -> not defined for complex values
    pad(x, array([1, 2])) -> as numbers or tuples, not as a grid
""")
def test_refusals(line, message):
    check_refusal("interpreter", line, message, {"x": normal(3)})
