"""Reductions against NumPy, and softmax and logsumexp against PyTorch."""

import itertools

import gridfuse
import numpy as np
import pytest
from tables import cases, check_gradients, check_refusal, check_values, normal, refusals

INPUTS = {
    "v": normal(5),
    "a": normal(3, 4),
    "cube": normal(2, 3, 4),
    "gaps": np.array([[1, np.nan, 3], [np.nan, np.nan, np.nan], [2, 2, -1]]),
    "large": np.array([[1000, 999, -np.inf], [-1000, -1001, -1002]]),
}


def over_axes(*names):
    options = ["", ", axis=1", ", axis=(0, -1), keepdims=True"]
    return "".join(f"{name}(cube{option})\n" for name in names for option in options)


DIFFERENTIABLE = {
    "totals": over_axes("sum", "prod", "mean"),
    "spreads": over_axes("var", "std") + "a.var(0, ddof=1)\nstd(a, correction=1)",
    "extremes": over_axes("min", "max") + "a.max(1)\nnp.min(a, 0)",
    "skipping_nan": """
        nansum(gaps, axis=0)
        nanmean(gaps)
        nanstd(gaps)
        nanmax(gaps, axis=0)
        nanmin(gaps, axis=0)
        nanmean(gaps, 0, keepdims=True)
    """,
    "others": """
        average(a, axis=1, weights=v[:4] ** 2)
        ptp(a, axis=0)
        trace(cube, 1, 1, 2)
        sum(a, axis=0, where=a > 0, initial=2)
        max(a, axis=1, where=a < 0, initial=-9)
    """,
    "norms": """
        linalg.norm(cube)
        linalg.norm(a, axis=0, keepdims=True)
        linalg.norm(v, 1)
        linalg.norm(a, inf, axis=1)
        linalg.norm(v, ord=3)
        linalg.norm(a, "fro")
        linalg.norm(a, 1)
        linalg.norm(a, inf)
    """,
    "exponentials": """
        softmax(cube, axis=1)
        softmax(large, -1)
        log_softmax(a, axis=0)
        logsumexp(cube, axis=(0, 2))
        logsumexp(large, 1, keepdims=True)
    """,
    "methods_of_operators": """
        add.reduce(a)
        subtract.reduce(a, axis=1)
        maximum.accumulate(a, axis=1)
        maximum.reduce(a, axis=1)
        multiply.reduce(a, axis=None)
        add.outer(v, a)
        subtract.outer(v, v)
    """,
}

OTHERS = {
    "positions": """
        argmax(cube)
        unravel_index(argmin(cube), cube.shape)
        argmin(cube, axis=1)
        cube.argmax(-1, keepdims=True)
        argmax(gaps, axis=1)
        argmin(gaps, axis=0)
        argmin(a > 0, axis=1)
    """,
    "logic": """
        any(cube > 2)
        all(cube > -1, axis=(0, 1))
        (a > 0).any(0, keepdims=True)
        all(gaps, axis=1)
        count_nonzero(a > 0, axis=0)
        (allclose(a, a + 1e-9), array_equal(a, a.T), array_equal(a, a))
    """,
    "edges": """
        sum(a[:0], axis=0)
        prod(a[:0])
        mean(a[:0], axis=0)
        all(a[:0])
        max(a[:0], axis=1)
        sum(a, axis=())
        max(gaps, axis=0)
        nanmean(gaps, axis=1)
        var(v[:1], ddof=1)
        logsumexp(large[:1, 2:], 1)
        sum(a, dtype=f32)
        linalg.norm(v, 0)
    """,
}


@cases(DIFFERENTIABLE | OTHERS)
def test_values(device, table):
    check_values(device, table, INPUTS)


@cases(DIFFERENTIABLE)
def test_gradients(device, table):
    check_gradients(device, table, INPUTS)


@pytest.mark.parametrize("dtype", ["?", "u1", "i2", "u8", "f2", "f4"])
def test_types(device, dtype):
    names = "sum prod mean var min argmax any nansum nanmean linalg.norm"
    table = "\n".join(f"{name}(a, axis=0)" for name in names.split())
    check_values(device, table, {"a": abs(4 * normal(4, 3)).astype(dtype)})


def extremes_of(dtype):
    if dtype.kind == "f":
        tiny = np.finfo(dtype).smallest_subnormal
        return [0.0, -0.0, tiny, -tiny, 1, -1, np.inf, -np.inf, np.nan, -np.nan]
    return [0, 1] if dtype.kind == "b" else [0, 1, np.iinfo(dtype).min, np.iinfo(dtype).max]


@pytest.mark.parametrize("dtype", ["?", "u1", "i1", "u4", "i4", "f2", "f4", "f8"])
def test_the_first_of_equal_extremes_wins(device, dtype):
    triples = np.array(list(itertools.product(extremes_of(np.dtype(dtype)), repeat=3)), dtype)
    check_values(device, "argmax(a, axis=1)\nargmin(a, axis=1)", {"a": triples})


def test_a_changing_length_has_an_extreme(device):
    text = "def f(v):\n    total = 0\n    for k in range(len(v)):\n"
    text += "        total += argmax(v[: k + 1])\n    return total"
    assert gridfuse.compile(text, device=device).f(np.float32([1, 3, 2, 4])) == 0 + 1 + 1 + 3


@pytest.mark.parametrize("place", [0, 300, 39_999])
def test_one_element_anywhere_decides(device, place):
    table = "any(m), all(~m), any(m.reshape(4, -1), axis=1), any(m[1:]), all(m), any(m & ~m)"
    check_values(device, table, {"m": np.arange(40_000) == place})


@refusals("""
    sum(a, axis=2) -> axis
    sum(a, axis=(0, 0)) -> axis
    max(a[:0], axis=0) -> no elements
    argmin(a[:0]) -> no elements
    max(a, 0) -> maximum(
    average(a, weights=0 * a) -> sum to zero
""")
def test_refusals(device, line, message):
    check_refusal(device, line, message, INPUTS)
