"""Every operator on every pair of types and Python numbers, against NumPy."""

import itertools

import gridfuse
import numpy as np
import pytest

TYPES = ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8", "c16"]
GRIDS = [np.array([1, 2, 3]).astype(dtype) for dtype in TYPES]
# Not 2: NumPy squares a bool array in int8, and takes its other powers in int64.
NUMBERS = [True, 3, 1.5, 2 - 1j]
OPERATIONS = [
    *(f"a {sign} b" for sign in ("+", "-", "*", "/", "//", "%", "**", "&", "<<", "<", "==")),
    "np.maximum(a, b)",
    "np.arctan2(a, b)",
    "np.where(wide > 0, a, b)",
]


@pytest.mark.parametrize("operation", OPERATIONS)
def test_types_and_values_are_numpys(operation):
    # With an f64 grid among its arguments, an entry picks float types just as NumPy does.
    wide = np.array([1.0, -1.0, 1.0])
    text = f"def f(a, b, wide): return {operation}"
    function = gridfuse.compile(text, device="interpreter").f
    for a, b in itertools.chain(
        itertools.product(GRIDS, GRIDS + NUMBERS), itertools.product(NUMBERS, GRIDS)
    ):
        try:
            wanted = eval(operation, {"np": np, "a": a, "b": b, "wide": wide})
        except TypeError:
            with pytest.raises(gridfuse.CompileError):
                function(a, b, wide)
            continue
        got = function(a, b, wide)
        assert got.dtype == wanted.dtype, (a, b)
        error = 4 * np.finfo(got.dtype).eps if got.dtype.kind in "fc" else 0
        np.testing.assert_allclose(got, wanted, rtol=error, err_msg=repr((a, b)))
