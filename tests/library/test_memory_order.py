"""A write through `ravel` reaches a function's result only if NumPy makes that row-major."""

import gridfuse
import numpy as np
import pytest

ROWS = np.arange(1.0, 13).reshape(3, 4)
CUBE = np.arange(24.0).reshape(2, 3, 4)
# `a` is column-major, and the others are row-major.
IN_OTHER_ORDERS = """
    concatenate((a, a))
    stack((a, a), -1)
    column_stack((a, a))
    pad(a, 1)
    pad(a, 1, mode="edge")
    cumsum(a, 0)
    cumulative_sum(a, axis=0, include_initial=True)
    gradient(a)[0]
    linspace(a, a, 3)
    einsum("ij,ij->ij", a, a)
    einsum("ij,ij->ji", b, b)
    vecdot(c.T, c.T)
    cross(b, b, axis=0)
    array(broadcast_to(b[0], (3, 4)))
    concatenate([broadcast_to(b[0], (3, 4))] * 2)
    nextafter(a, 9)
"""
ROW_MAJOR = """
    concatenate((b, b))
    stack((b, b), -1)
    pad(b, 1)
    pad(b, 1, mode="edge")
    roll(b, 1, 0) + tile(b[0], (3, 1))
    column_stack((b[0], b[1]))
    b + broadcast_to(b[0], b.shape)
    cumsum(b, 0)
    einsum("ij,kj->ik", b, b)
    a @ b.T
    cross(b[:, :3], b[:, 1:])
"""


def both_ways(expression):
    text = f"def f(a, b, c):\n    x = {expression}\n    x.ravel()[1] = -99\n    return x\n"
    arguments = np.asfortranarray(ROWS), ROWS, CUBE
    names = {name: getattr(np, name) for name in np.__all__ if name in vars(np)}
    exec(text, names)
    return names["f"](*arguments), lambda: gridfuse.compile(text, device="interpreter").f(
        *arguments
    )


@pytest.mark.parametrize("expression", IN_OTHER_ORDERS.strip().splitlines())
def test_a_write_that_numpy_would_lose_is_refused(expression):
    wanted, run = both_ways(expression)
    assert -99 not in wanted
    with pytest.raises(gridfuse.CompileError, match="depends on strides"):
        run()


@pytest.mark.parametrize("expression", ROW_MAJOR.strip().splitlines())
def test_a_write_reaches_a_row_major_result(expression):
    wanted, run = both_ways(expression)
    assert -99 in wanted
    np.testing.assert_allclose(run(), wanted)
