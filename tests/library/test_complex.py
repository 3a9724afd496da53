"""The library on complex values, against NumPy and PyTorch."""

import itertools
import json

import gridfuse
import numpy as np
import pytest
from tables import cases, check_gradients, check_refusal, check_values, normal, refusals, run

INVERSES = ["arcsin", "arccos", "arctan", "arcsinh", "arccosh", "arctanh"]
FUNCTIONS = ["sqrt", "exp", "log", "sin", "cos", "tan", "sinh", "cosh", "tanh", *INVERSES]


def complex_normal(*shape):
    real, imag = normal(2, *shape)
    return real + 1j * imag


INPUTS = {
    "z": complex_normal(3, 4),
    "w": complex_normal(4),
    "m": complex_normal(4, 5),
    "x": normal(3, 4),
    # On the axes and the diagonals, where the formulas change from one case to another.
    "seams": np.array([0.5, 0.5 + 0.5j, 0.5j, 0.25 - 0.25j, 0.6 + 0.8j]),
    "whole": np.array([2, -3, 0, 1], np.complex128),
    "z64": complex_normal(3, 4).astype(np.complex64),
    "x32": normal(4).astype(np.float32),
    "bytes": np.array([3, 0, 1, 2], np.uint8),
    "ints": np.array([3, -2, 0, 1]),
    "image": complex_normal(1, 2, 5, 4),
    "taps": complex_normal(3, 2, 2, 3),
    "odd": np.array([1 + 2j, complex(1, np.nan), complex(np.inf, -1), 0, complex(np.nan, 3), 1]),
    "c": 0.5 - 2j,
}

DIFFERENTIABLE = {
    "operators": """
        z + w
        x - z
        z * w * c
        z / w
        x / z
        1 / seams
        -z * 1j
        z**2
        z**-3
        z**0.5
        z**w
        w**whole
        2**z
        w**ints
    """,
    "exponentials": "\n".join(
        f"{name}(append(w, seams))"
        for name in ["sqrt", "exp", "exp2", "expm1", "log", "log2", "log10", "log1p"]
    ),
    "trigonometry": "\n".join(f"{name}(append(w, seams))" for name in FUNCTIONS[3:-2] + ["atanh"]),
    "parts": """
        abs(z)
        angle(z)
        z.real * z.imag
        z.conj().T
        sign(z)
        arccosh(z)
        sinc(w)
        square(z) + reciprocal(z)
        where(x > 0, z, w)
        where(x > 0, x, 1j)
        polyval(w, z)
        x.astype(c128) * z
        exp(1j * x)
    """,
    "reductions": """
        z.sum(0)
        z.mean()
        z[x > 0].mean()
        z.prod(1)
        prod(z)
        z.var(0)
        std(z, ddof=1)
        linalg.norm(z)
        linalg.norm(z, 1, axis=0)
        z.max(0)
        np.min(z)
        average(z, 1, w)
        cumsum(z, 1)
        cumprod(w)
        diff(z)
        gradient(w)
        trace(m)
    """,
    "products": """
        z @ m
        x @ m
        z @ x.T
        z.conj().T @ z
        z @ w
        vdot(w, m[:, 0])
        vecdot(z, w)
        outer(w, w)
        einsum("ij,jk,ik->k", z, m, m[1:])
        cross(z[:, :3], w[1:])
        cov(z)
        corrcoef(z)
        convolve(w, m[0])
        correlate(m[0], w, "full")
        conv2d(image, taps, padding=1)
        linear(z, m.T, m[0])
    """,
    "shapes": """
        z[::-1, 1:3].reshape(-1)
        z[[2, 0, 2]]
        w[ints]
        stack([z, x])
        concatenate([w, x[0]])
        pad(z, 1, constant_values=c)
        pad(w, 2, "reflect")
        roll(z, 1, 1)
        tril(m)
        diag(w)
        array([w[0], 2, c])
        linspace(w[0], w[1], 4)
        interp(x, arange(-2.0, 2), w)
    """,
}

TABLES = {
    "types": """
        z64 * 2.5
        z64 * x32
        z64 * x
        z64 + ints
        z64 + bytes
        x32 * 1j
        ints * 1j
        x32.astype(f16) * c
        z64 * z
        abs(z64)
        z64.mean(), z64.var(), z64.prod(), linalg.norm(z64)
        z.astype(c64), z.astype(f32), odd.astype(bool), x.astype(complex), x.astype("c8")
        zeros(2, c64), ones_like(z64), full(2, c), eye(2, dtype=c64), array([1, 2.5j])
        finfo(c64).eps == finfo(f32).eps
        mgrid[0:1:5j], mgrid[0:2, -1:1:3j]
        logspace(0, 1j, 3), float_power(z64, 2)
    """,
    "tests": """
        z == z[0], z != c, z < w, z >= w, odd <= 1, odd > odd[::-1]
        isnan(odd), isinf(odd), isfinite(odd), iscomplex(odd), isreal(odd)
        iscomplexobj(z), isrealobj(x), iscomplexobj(c)
        isclose(z, z + 1e-9), allclose(z, w), logical_not(odd), odd.any(), count_nonzero(odd)
        maximum(z, w), minimum(odd, 1 + 1j), clip(z, -1, 1j), z.argmax(), argmin(z, 0)
        odd.max().real, odd.min().real, argmax(odd), nansum(odd[:2]), nanmean(odd[3:])
        np.round(z, 1), rint(3 * z), nan_to_num(odd).imag, sign(odd[2:4])
    """,
    "exact powers": "1j ** arange(-4, 5) == array([1, 1j, -1, -1j] * 2 + [1])",
}


@cases(DIFFERENTIABLE | TABLES)
def test_values(device, table):
    check_values(device, table, INPUTS)


@cases(DIFFERENTIABLE)
def test_gradients(device, table):
    check_gradients(device, table, INPUTS)


def pairs_of(parts, dtype):
    return np.array([complex(*pair) for pair in itertools.product(parts, repeat=2)], dtype)


def check_parts(device, lines, inputs, ulps):
    """Each part is near NumPy's, for the size of the whole, and a zero has its sign."""
    for line, actual in zip(lines, run(device, lines, inputs), strict=True):
        with np.errstate(all="ignore"):
            expected = eval(line, vars(np) | inputs)
        info = np.finfo(expected.dtype)
        finite = [np.nan_to_num(part(expected), posinf=0, neginf=0) for part in (np.real, np.imag)]
        allowed = ulps * (info.eps * np.abs(finite).max(0) + info.smallest_subnormal)
        for ours, theirs in ((actual.real, expected.real), (actual.imag, expected.imag)):
            with np.errstate(all="ignore"):
                agree = (ours == theirs) | (abs(ours - theirs) <= allowed)
            agree &= (ours != 0) | (theirs != 0) | (np.signbit(ours) == np.signbit(theirs))
            wrong = ~(agree | np.isnan(ours) & np.isnan(theirs))
            assert not wrong.any(), (line, inputs["z"][wrong], actual[wrong], expected[wrong])


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_branch_cuts_and_signed_zeros(device, dtype):
    z = pairs_of([0.0, -0.0, 0.5, -0.5, 1, -1, 3, -3], dtype)
    lines = [f"{name}(z)" for name in FUNCTIONS] + ["angle(z)", "-1 * z", "1 / z", "z / z[::-1]"]
    check_parts(device, lines, {"z": z}, 8)


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_the_ends_of_the_range(device, dtype):
    info = np.finfo(dtype)
    sizes = [0.0, float(info.tiny) / 64, float(info.tiny) ** 0.75, 1.5, float(info.max) ** 0.75]
    z = pairs_of([*sizes, float(info.max) / 2, -float(info.max) / 2], dtype)
    lines = [f"{name}(z)" for name in ["abs", "sqrt", "log", *INVERSES]] + ["z / (z + 1)"]
    check_parts(device, lines, {"z": z}, 8)


def test_infinities(device):
    z = pairs_of([0.0, -0.0, 2, -2, np.inf, -np.inf], np.complex128)
    check_parts(device, ["abs(z)", "sqrt(z)", "log(z)", "z / 0"], {"z": z}, 4)
    lines = [f"{name}(z)" for name in ["exp", "sinh", "cosh", "tanh", *INVERSES]]
    check_parts(device, lines, {"z": z[np.isfinite(z.imag)]}, 8)


def test_small_parts_keep_their_digits(device):
    z = np.array([1 + 1e-10j, 0.6 + 0.8001j, 709.9 + 0.8j])
    logs, powers, tiny = run(device, ["log(z)", "exp(z)", "log1p(z[0] - 1)"], {"z": z})
    np.testing.assert_allclose(logs.real, np.log(z).real, rtol=1e-12)
    np.testing.assert_allclose(powers, np.exp(z), rtol=1e-15)
    np.testing.assert_allclose(tiny.real, 5e-21, rtol=1e-15)


@pytest.mark.parametrize(
    "line", ["z @ m", "x @ m", "z * w + 1", "exp(1j * x)", "z.sum(0)", "conv2d(image, taps[:2])"]
)
@pytest.mark.parametrize("where", ["cpu", "cuda"])
def test_both_parts_share_one_kernel(line, where, request):
    device = request.getfixturevalue("cuda") if where == "cuda" else where
    names = ["z", "m", "w", "x", "image", "taps"]
    function = gridfuse.compile(f"def f({', '.join(names)}): return {line}", device=device).f
    report = json.loads(function.explain_as("json", *[INPUTS[name] for name in names]))
    assert all("in_panels" in stored["name"] for stored in report["stored"])
    assert len(report["kernels"]) == 1 + len(report["stored"])


def test_a_product_keeps_an_infinite_part():
    function = gridfuse.compile("def f(a, b): return a @ b").f
    assert function(np.array([complex(np.inf, 0)]), np.array([1 + 1j])) == complex(np.inf, np.inf)


@refusals("""
    z % 2 -> '%' is not defined for c128
    z64 // z64 -> '//' is not defined for c64
    ~z -> '~' is not defined for c128
    c < 1 -> '<' is not defined for c128
    floor(z) -> 'floor' is not defined for c128
    atan2(z, x) -> 'atan2' is not defined for c128
    relu(z) -> not defined for complex values
    nextafter(z64, 1) -> not defined for complex values
    maximum.at(z.copy(), 0, 1) -> not defined for complex values
    float(c) -> a complex number cannot be converted to f64
    full(2, c, f32) -> a complex number cannot be converted to f32
    x[c] -> an index must be an integer, not a complex number
    x[w] -> a grid of c128 cannot be an index
    c / 0 -> division by zero
    grad(z.sum(), z) -> make it real, with abs() or .real
""")
def test_refusals(line, message):
    check_refusal("interpreter", line, message, INPUTS)
