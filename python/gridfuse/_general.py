"""The general path of a call, for arguments that the extension cannot take as they are."""

from __future__ import annotations

import sys
from typing import Any

from ._arrays import arrays_in, is_array, map_leaves, replace_arrays, short_type_name
from ._call import Call
from ._libraries import Library, is_instance, is_numpy, library_for


def run(call: Call) -> Any:
    originals, converted, library = _convert(call)
    if converted is originals:
        return library.run(converted)
    copies = []
    if "numpy" in sys.modules:
        from . import _numpy

        copies = _numpy.written_copies(originals, converted, library.outline)
    results = library.run(converted)
    for original, copy in copies:
        original[...] = copy
    out = {id(new): old for new, old in zip(arrays_in(converted.out), arrays_in(originals.out))}
    return map_leaves(lambda result: out.get(id(result), result), results) if out else results


def described(call: Call, runs: bool = False) -> Call:
    """The call as `explain` and `bench` need it: plain, and outside autograd."""
    _, converted, library = _convert(call)
    return library.detached(converted, runs)


def _convert(call: Call) -> tuple[Call, Call, Library]:
    """The call with plain numbers, the same with plain arrays too, and their library."""
    call = Call(call.function, map_leaves(_plain_leaf, call.values), call.keywords, call.out)
    arrays = arrays_in((call.values, call.out))
    library = library_for(arrays)

    def with_plain_arrays(call: Call, arrays: list[Any]) -> Call:
        plain = [library.plain(array) for array in arrays]
        if all(new is old for new, old in zip(plain, arrays)):
            return call
        values, out = replace_arrays((call.values, call.out), plain)
        return Call(call.function, values, call.keywords, out, library.stream)

    if any(map(is_numpy, arrays)):
        from . import _scalars

        call = _scalars.settle(call, lambda: library.outline(with_plain_arrays(call, arrays)))
        arrays = arrays_in((call.values, call.out))
    return call, with_plain_arrays(call, arrays), library


def _plain_leaf(leaf: Any) -> object:
    """Turns subclasses of Python's numbers and strings, and element types, into plain values."""
    if not is_array(leaf):
        return leaf
    if isinstance(leaf, str):
        return str.__str__(leaf)
    kinds: tuple[type[Any], ...] = (int, float, complex)
    for kind in kinds:
        if isinstance(leaf, kind) and not is_numpy(leaf):
            return kind(leaf)
    numpy = sys.modules.get("numpy")
    if numpy and isinstance(leaf, (numpy.dtype, type)):
        name = numpy.dtype(leaf).name
    elif is_instance(leaf, "torch", "dtype"):
        name = str(leaf).removeprefix("torch.")
    else:
        return leaf
    short_type_name(name)
    return name
