"""NumPy's odd arrays: subclasses, and those that are byte-swapped or unaligned."""

import functools
from collections.abc import Callable
from typing import Any

import numpy

from ._arrays import arrays_in, short_type_name
from ._call import Call
from ._errors import CallError


def _needs_copy(value: object) -> bool:
    if not isinstance(value, numpy.ndarray):
        return False
    # A complex array counts as aligned if its parts are.
    uneven = value.dtype.kind == "c" and any(
        n > 1 and step % value.itemsize for n, step in zip(value.shape, value.strides)
    )
    return uneven or not (value.dtype.isnative and value.flags.aligned)


@functools.lru_cache(maxsize=64)  # NumPy spends microseconds on a type's name
def _check_type(dtype: Any) -> None:
    short_type_name(dtype.name)


def plain(array: Any) -> Any:
    """An array or scalar that the extension can read: a view if possible, else a copy."""
    kind = type(array)
    if isinstance(array, numpy.ndarray) and kind is not numpy.ndarray:
        if isinstance(array, numpy.ma.MaskedArray):
            raise CallError(
                "a masked array would lose its mask: pass a.filled(), or a.data and a.mask"
            )
        own_arithmetic = kind.__array_ufunc__ is not numpy.ndarray.__array_ufunc__
        if own_arithmetic or isinstance(array, numpy.matrix):
            raise CallError(f"a {kind.__name__} would lose its meaning: pass numpy.asarray(a)")
        array = numpy.asarray(array)
    _check_type(array.dtype)
    if not _needs_copy(array):
        return array
    copy = array.astype(array.dtype.newbyteorder("="))
    copy.flags.writeable = array.flags.writeable
    return copy


def written_copies(
    originals: Call, converted: Call, outline: Callable[[Call], Call]
) -> list[tuple[Any, Any]]:
    """Each array that the call writes but that had to be copied, with its copy."""
    arrays = originals.arrays()
    written = []
    if any(map(_needs_copy, arrays)):
        flags = outline(converted).shapes()[1]
        written = [(old, new) for old, new, flag in zip(arrays, converted.arrays(), flags) if flag]
        # The library would see this for itself, but not through a copy.
        if any(_overlaps(original, arrays) for original, _ in written):
            raise CallError("an argument that is assigned into overlaps another, or itself")
    out = arrays_in(originals.out)
    if any(_needs_copy(array) and _overlaps(array, out) for array in out):
        raise CallError("an array of `out` overlaps another, or itself")
    written += zip(out, arrays_in(converted.out))
    return [(original, copy) for original, copy in written if _needs_copy(original)]


def _overlaps(array: Any, arrays: list[Any]) -> bool:
    """Whether `array`, which is one of `arrays`, shares memory with another or with itself."""
    if not isinstance(array, numpy.ndarray):
        return False
    sharing = sum(
        isinstance(other, numpy.ndarray) and numpy.shares_memory(array, other) for other in arrays
    )
    reach = array.itemsize
    for step, n in sorted((abs(step), n) for step, n in zip(array.strides, array.shape) if n > 1):
        if step < reach:
            return array.size > 0
        reach += step * (n - 1)
    return sharing > 1


def bfloat16() -> Any:
    """The type of a `bf16` array, which NumPy lacks by itself."""
    try:
        import ml_dtypes
    except ImportError:
        raise CallError("a NumPy result of type bf16 needs the package ml_dtypes") from None
    return numpy.dtype(ml_dtypes.bfloat16)
