"""Arithmetic that fast-math, a hidden FMA, C's rules or a narrow sum would get wrong.

Each program runs on arguments, and again on constant grids, which take the constant folder's path.
"""

import gridfuse
import numpy as np
import pytest
from numpy import float16 as f16
from numpy import float32 as f32
from numpy import float64 as f64
from numpy import inf, nan, pi
from numpy import int32 as i32
from numpy import int64 as i64
from numpy import uint8 as u8

LOWEST = -(2**31)
RANDOM = np.random.default_rng(0)
SPREAD = f32(np.exp(RANDOM.uniform(-100, 80, (2, 300))))
DISTINCT = np.linspace(-40, 60, 1001, dtype=f32)

# The body, the arguments `a` and `b`, and the exact result.
EXACT = {
    "nanmean skips NaN": ("nanmean(a)", [f32([1, nan, 3])], f32(2)),
    "NaN passes through inverses": ("sin(atan(a))", [f32([nan])], f32([nan])),
    "maximum keeps NaN": ("maximum(a, b)", [f32([nan, 1]), f32([1, nan])], f32([nan, nan])),
    "max keeps NaN": ("max(a)", [f32([1, nan])], f32(nan)),
    "argmax takes the first NaN": ("argmax(a)", [f32([1, nan, nan])], i64(1)),
    "a product is not fused into one use": (
        "p = a * b; return exp(p - max(p))",
        [f32([1.1e9] * 5)] * 2,
        f32([1] * 5),
    ),
    "equal products cancel": ("sqrt(a * a - b * b)", [f32([0.1])] * 2, f32([0])),
    "equal means cancel": (
        "m = mean(a); return sqrt(mean(a * a) - m * m)",
        [f32([0.3] * 4)],
        f32(0),
    ),
    "a value has the same bits twice": (
        "y = sin(a) * 3; return sum(y == min(y)) >= 1",
        [DISTINCT],
        np.True_,
    ),
    "adding 0 loses the sign of zero": ("1 / (a + 0)", [f32([-0.0])], f32([inf])),
    "atan2 sees the sign of zero": ("atan2(a, b)", [f32([0.0]), f32([-0.0])], f32([pi])),
    "dividing by zero keeps the sign": ("-3 / a", [f32([0.0, -0.0])], f32([-inf, inf])),
    "a negative base has whole powers": ("a**b", [f32([-2]), f32([3])], f32([-8])),
    "sqrt is rounded correctly": ("sqrt(a)", [SPREAD[0]], np.sqrt(SPREAD[0])),
    "division is rounded correctly": (
        "a / b",
        [SPREAD[0], DISTINCT[:300]],
        SPREAD[0] / DISTINCT[:300],
    ),
    "integers divide downwards": (
        "stack([a // b, a % b])",
        [i32([-7]), i32([2])],
        i32([[-4], [1]]),
    ),
    "the least integer over -1 wraps": ("a // b", [i32([LOWEST]), i32([-1])], i32([LOWEST])),
    "a long shift leaves nothing": (
        "stack([a << 40, a << b])",
        [i32([5]), i32([40])],
        i32([[0], [0]]),
    ),
    "floats divide from the remainder": ("a // b", [f64([2]), f64([0.2])], f64([9])),
    "a remainder is exact": ("a % b", [f64([2.0**70, 4]), f64([7, inf])], f64([2, 4])),
    "idle lanes divide by nothing": (
        "a // b",
        [i32(range(0, 170, 10)), i32(range(1, 18))],
        i32(range(0, 170, 10)) // i32(range(1, 18)),
    ),
    "halves are summed in f32": ("mean(a)", [f16([30000] * 1000)], f16(30000)),
    "bytes are summed in u64": ("sum(a)", [u8([255] * 300)], np.uint64(76500)),
    "bytes wrap": ("a + a", [u8([200])], u8([144])),
    "a number is compared as the grid's type": ("a == 0.1", [f16([0.1])], np.array([True])),
}
CLOSE = {
    "integers avoid f32": (
        "a - mean(a)",
        [i64([1700000000, 1700000001, 1700000030]), f32([0])],
        f64([-31, -28, 59]) / 3,
    ),
    "a variance does not cancel": ("var(a)", [f32([10000, 10001, 10002])], f32(2 / 3)),
}


def run(body, arguments, device, folded):
    names = "ab"[: len(arguments)]
    body = body if "return" in body else f"return {body}"
    if folded:
        grids = [
            f"{n} = array({a.tolist()}, {a.dtype})" for n, a in zip(names, arguments, strict=True)
        ]
        body = "; ".join([*grids, body])
    return gridfuse.compile(f"def f({', '.join(names)}): {body}", device=device).f(*arguments)


@pytest.mark.parametrize("folded", [False, True], ids=["arguments", "constants"])
@pytest.mark.parametrize("name", EXACT | CLOSE)
def test_arithmetic(name, folded, device):
    body, arguments, expected = (EXACT | CLOSE)[name]
    got = run(body, arguments, device, folded)
    if name in EXACT:
        np.testing.assert_array_equal(got, np.asarray(expected), strict=True)
    else:
        np.testing.assert_allclose(got, np.asarray(expected), rtol=1e-7, strict=True)


@pytest.mark.parametrize("size", ["n", "90"])
def test_a_size_is_worked_out_in_f64(size, device):
    function = gridfuse.compile(f"def f(x, n): return zeros(int({size} * 0.7))", device=device).f
    assert function(f32([0]), 90).shape == (62,)


def test_adding_into_bools_never_wraps(device):
    text = "def f(i):\n    seen = zeros(3, bool)\n    add.at(seen, i, i >= 0)\n    return seen"
    seen = gridfuse.compile(text, device=device).f(np.array([0] * 256 + [2] * 2))
    assert seen.view("u1").tolist() == [1, 0, 1]
