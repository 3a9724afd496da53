"""A NumPy scalar is a grid of rank 0, or a number where it is annotated or used as one."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy

from ._arrays import leaves, map_leaves
from ._call import Call
from ._errors import CompileError


def _is_scalar(value: object) -> bool:
    return isinstance(value, numpy.integer | numpy.inexact | numpy.bool_)


def settle(call: Call, outline: Callable[[], Call]) -> Call:
    """Makes numbers of the scalars that must be. `outline` gives the call for `Call.shapes`."""
    call = _annotated_as_numbers(call)
    items = leaves(call.values)
    key = (call.keywords, *map(_form, items))
    known = call.function._used_as_numbers
    if key not in known:
        scalars = frozenset(place for place, item in enumerate(items) if _is_scalar(item))
        found = _fewest_numbers(_annotated_as_numbers(outline()), scalars) if scalars else scalars
        if found is None:  # these values are wrong, and the next may be right
            return call
        known[key] = found
    return _with_numbers(call, known[key])


def _form(leaf: object) -> object:
    """What may decide which code a call reaches."""
    if isinstance(leaf, str | bool):
        return leaf
    return type(leaf), getattr(leaf, "dtype", None), getattr(leaf, "ndim", None)


def _annotated_as_numbers(call: Call) -> Call:
    function = call.function
    positional = iter(function._positional)
    names = [keyword or next(positional, None) for keyword in call.keywords]
    values = [
        value.item() if name in function._number_parameters and _is_scalar(value) else value
        for name, value in zip(names, call.values)
    ]
    return call._replace(values=tuple(values))


def _fewest_numbers(call: Call, scalars: frozenset[int]) -> frozenset[int] | None:
    """Of the leaves at `scalars`, those that must be numbers for it to compile, if it can."""

    def compiles(places: frozenset[int]) -> bool:
        try:
            _with_numbers(call, places).shapes()
        except CompileError:
            return False
        return True

    if compiles(frozenset()):
        return frozenset()
    if not compiles(scalars):
        return None
    for place in sorted(scalars):
        if compiles(scalars - {place}):
            scalars -= {place}
    return scalars


def _with_numbers(call: Call, places: frozenset[int]) -> Call:
    count = itertools.count()

    def convert(leaf: Any) -> object:
        return leaf.item() if next(count) in places else leaf

    return call._replace(values=map_leaves(convert, call.values)) if places else call
