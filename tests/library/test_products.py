"""Products against NumPy, and linear against PyTorch."""

import gridfuse
import numpy as np
from tables import cases, check_gradients, check_refusal, check_values, normal, refusals

INPUTS = {
    "v": normal(4),
    "u": normal(3),
    "long": normal(7),
    "a": normal(3, 4),
    "b": normal(4, 5),
    "square": normal(4, 4),
    "batch": normal(2, 1, 3, 4),
    "other": normal(3, 4, 2),
    "points": normal(5, 3),
    "small": (60 * normal(3, 4)).astype(np.int8),
    "ints": (1e5 * normal(4, 5)).astype(np.int32),
    "flags": normal(4, 4) > 0.5,
    "a32": normal(3, 4).astype(np.float32),
    "halves": np.full((2, 3000), 0.5, np.float16),
    "repeats": np.array([1, 2, 1, 3, 2]),
}

DIFFERENTIABLE = {
    "matmul": """
        a @ b
        a @ v
        u @ a
        v @ v
        batch @ other
        matmul(v, other)
        linear(batch, a, u)
        linear(a, v)
    """,
    "dot": """
        dot(a, b)
        a.dot(v)
        dot(batch, other)
        dot(2, a)
        inner(a, square)
        vdot(a, a[::-1])
        vecdot(a, v)
        outer(a, u)
        kron(a, u)
        tensordot(a, other)
        tensordot(other, a, ([1, 0], [1, 0]))
    """,
    "einsum": """
        einsum("ij,jk", a, b)
        einsum("ba", a)
        einsum("ii", square)
        einsum("ii->i", square)
        einsum("...ij, ...jk -> ...ki", batch, other)
        einsum("i...,i->...", other, u)
        einsum("ij,ij->j", a, a[:1])
        einsum("i,j,k->kij", u, v, u)
        einsum("ij,jk,kl->li", a, square, b)
        einsum("ij,jk,kl->li", a, square, b, optimize=True)
    """,
    "cross": """
        cross(points, u)
        cross(a, a[::-1] + 1, axis=0)
        cross(points, other[..., 0, :].T[:1].T, axisb=0, axisc=0)
    """,
    "cov": """
        cov(b)
        cov(v, a, bias=True)
        cov(long)
        cov(points, rowvar=False, ddof=2)
        cov(b, fweights=repeats, aweights=1 + long[:5] ** 2)
        corrcoef(points.T)[0, 1:]
    """,
    "convolve": """
        convolve(long, v)
        convolve(long, v, "same")
        convolve(v, long, "same")
        convolve(u, long, "valid")
        correlate(long, v)
        correlate(long, v, "same")
        correlate(v, long, "same")
        correlate(v, long, "full")
    """,
}

TYPES_AND_EDGES = """
    small @ small.T
    small @ ints
    flags @ flags
    a32 @ a32.T
    a32 @ ints
    halves @ halves.T
    einsum("ij->j", small)
    outer(small, repeats)
    cross(small.T, small.T[::-1])
    cov(a32)
    cov(ints)
    a[:, :0] @ b[:0]
    a[:0] @ b
    dot([1, 2, 3], u)
"""


@cases(DIFFERENTIABLE | {"types_and_edges": TYPES_AND_EDGES})
def test_values(device, table):
    check_values(device, table, INPUTS)


@cases(DIFFERENTIABLE)
def test_gradients(device, table):
    check_gradients(device, table, INPUTS)


def test_convolve_sums_over_the_shorter_operand():
    # Summed over the longer one, its four trillion terms would not finish.
    check_values("cpu", "convolve(u, long)", {"u": normal(2), "long": normal(2_000_000)})


@refusals("""
    a @ a -> inner sizes differ
    a[:, :1] @ b -> inner sizes differ
    a @ 2 -> does not take scalars
    dot(a, u) -> summed axes differ
    einsum("ij,jk", a) -> one term for each operand
    einsum("ijk", a) -> do not match the number of axes
    einsum("i1", a) -> subscripts are letters
    einsum("ij->ii", a) -> is repeated
    einsum("ij->k", a) -> in no operand
    einsum("ii", a) -> diagonal
    einsum("ij,jk", a, a) -> broadcast
    cross(v, v) -> vectors of 3
    cov(other) -> one or two axes
    convolve(v, v, "circular") -> mode must be
""")
def test_refusals(device, line, message):
    check_refusal(device, line, message, INPUTS)


def test_cross_of_plane_vectors_which_later_numpys_refuse(device):
    function = gridfuse.compile("def f(a, b):\n    return cross(a, b)", device=device).f
    result = function(np.array([[1.0, 2], [3, 4]]), np.array([5.0, 7]))
    np.testing.assert_array_equal(result, [-3, 1])
