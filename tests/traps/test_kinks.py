"""Gradients where the derivative is infinite, undefined or easy to get wrong."""

import gridfuse
import numpy as np
import pytest
from numpy import inf, nan

# The loss, x, and the gradient.
CASES = [
    ("sum(where(x > 0, sqrt(x), 3 * x))", [-1, 0, 4], [3, 3, 0.25]),
    ("sum(where(x > 0, exp(log(x)[::-1])[::-1], 0))", [-1, 0, 2], [0, 0, 1]),
    ("sum(where(x[:, None] > 0, sqrt(x)[:, None] * ones(2), 0))", [-1, 0, 4], [0, 0, 0.5]),
    ("sum(where(x[1:] > 0, sqrt(x)[1:], 0))", [-1, 0, 4], [0, 0, 0.25]),
    ("sum(where(x[[0, 2, 1, 2]] > 0, sqrt(x)[[0, 2, 1, 2]], 0))", [-1, 0, 4], [0, 0, 0.5]),
    ("sum(where(x[0] != 0, x / x[0], 0))", [0, 1, 2], [0, 0, 0]),
    ("sqrt(sum(where(x > 5, x, 0)))", [0, 1], [0, 0]),
    ("sqrt(sum(x[:1] * 1)) + sum(x[1:])", [0, 1], [inf, 1]),
    ("sum(x[:-1] * log(x - 1)[::-1][:-1])", [2, 2, 2], [0, 2, 2]),
    ("sum(log(x)[x > 0])", [-1, 0, 2], [0, 0, 0.5]),
    ("sum(sqrt(x[i]) for i in range(len(x)) if x[i] > 0)", [-1, 0, 4], [0, 0, 0.25]),
    ("nanmean(sqrt(x))", [-1, nan, 4, 1], [0, 0, 0.125, 0.25]),
    ("sum(abs(x))", [-2, 0, 3], [-1, 0, 1]),
    ("sum(relu(x))", [-2, 0, 3], [0, 0, 1]),
    ("sum(clip(x, 0, 1))", [-1, 0, 1, 2], [0, 1, 1, 0]),
    ("sum(maximum(x, 1))", [0, 1, 2], [0, 0.5, 1]),
    ("sum(minimum(x, x))", [0, 1], [1, 1]),
    ("hypot(x[0], x[1]) ** 2", [0, 0], [0, 0]),
    ("atan2(x[0], x[1])", [0, 0], [0, 0]),
    ("atan2(x[0], x[1])", [1e-25, 1e-25], [5e24, -5e24]),
    ("sum(expm1(x))", [-20], [np.exp(-20)]),
    ("sum(x.astype(f64) * (1e60 + arange(2).astype(f64))) * 1e-60", [1, 2], [1, 1]),
    ("linalg.norm(x)", [0, 0], [0, 0]),
    ("std(x)", [3, 3], [0, 0]),
    ("x[0] ** x[1]", [0, 2], [0, 0]),
    ("sum(x ** 0)", [0, 2], [0, 0]),
    ("sum(abs((1j * x) ** 0))", [0, 2], [0, 0]),
    ("sum(x ** (0 * stop_gradient(x)))", [0, 2], [0, 0]),
    ("max(x)", [1, 3, 3], [0, 0.5, 0.5]),
    ("min(x)", [1, 3, 3], [1, 0, 0]),
    ("sum(max_pool1d(x[None], 3))", [1, 3, 3], [0, 1, 0]),
    ("prod(x)", [0, 2, 3], [6, 0, 0]),
    ("prod(x)", [0, 0, 3], [0, 0, 0]),
    ("sum(pad(x, 5, mode='reflect'))", [1, 2, 3], [3, 7, 3]),
    ("sum(x[array([0, 0, 2])])", [1, 2, 3], [2, 0, 1]),
    ("sum(x * stop_gradient(x))", [1, 2], [1, 2]),
    ("sum(floor(x) + x)", [0.5, 2], [1, 1]),
    ("mean(x[1:] ** 2)", [3], [0]),
]


@pytest.mark.parametrize(("loss", "x", "expected"), CASES, ids=[case[0] for case in CASES])
def test_gradient(device, loss, x, expected):
    f = gridfuse.compile(f"def f(x):\n    return grad({loss}, x)", device=device).f
    np.testing.assert_allclose(f(np.float32(x)), np.float32(expected), rtol=1e-6, strict=True)


def test_gradients_by_constant_grids(device):
    lines = [f"x = array({x}, f32); all += [grad({loss}, x)]" for loss, x, _ in CASES]
    text = "def f(narrow):\n all = []\n " + "\n ".join(lines) + "\n return all"
    gradients = gridfuse.compile(text, device=device).f(np.float32([]))
    for got, (loss, _, expected) in zip(gradients, CASES, strict=True):
        np.testing.assert_allclose(got, np.float32(expected), 1e-6, err_msg=loss, strict=True)


def test_equal_grids_have_gradients_of_their_own(device):
    text = "def f(x):\n    a = 2 * x\n    b = 2 * x\n    return grad(sum(a * b), a)"
    assert gridfuse.compile(text, device=device).f(np.float32([1, 3])).tolist() == [2, 6]


def test_a_gathers_gradient_reports_a_bad_index(device):
    f = gridfuse.compile("def f(x, i):\n    return grad(sum(x[i]), x)", device=device).f
    assert f(np.ones(3), np.array([0, 0, -1])).tolist() == [2, 0, 1]
    with pytest.raises(gridfuse.CallError, match="index 3 is out of range"):
        f(np.ones(3), np.array([0, 3, 1]))


def test_half_floats_are_summed_in_single_precision(device):
    f = gridfuse.compile("def f(x, y):\n    return grad(sum(x * y), x)", device=device).f
    gradient = f(np.float16(1)[None], np.ones(5000, np.float16))
    np.testing.assert_array_equal(gradient, np.float16([5000]), strict=True)


def test_a_zero_cotangent_keeps_its_own_derivative(device):
    text = """
def f(x, w):
    slope = grad(sum(where(x[:, None] > 0, exp(x)[:, None] * w, 0)), x)
    return grad(sum(slope), w)
"""
    x = np.array([-1.0, 1.0])
    np.testing.assert_allclose(gridfuse.compile(text, device=device).f(x, np.zeros(2)), [np.e] * 2)


def test_a_gradient_in_a_loop_passes_through_earlier_iterations(device):
    text = """
def f(x, n: int):
    u = x
    for _ in range(n):
        u = u + grad(sum(u * x), x)
    return u
"""
    # u is x, 3x, 9x.
    assert gridfuse.compile(text, device=device).f(np.ones(1), 2).tolist() == [9]
