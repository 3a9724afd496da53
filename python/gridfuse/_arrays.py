"""Arrays described by their address, and nests of tuples and lists."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from ._errors import CallError

TYPE_NAMES = {
    "bool": "bool",
    **{f"i{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"u{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
    **{f"f{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"c{bits}": f"complex{bits}" for bits in (64, 128)},
    "bf16": "bfloat16",
}
"""What array libraries call each of the language's types."""

_SHORT_NAMES = {name: short for short, name in TYPE_NAMES.items()}
_NOT_ARRAYS = {type(None), bool, int, float, complex, str}


class View(NamedTuple):
    """An array for the extension to read or write, valid while `owner` lives."""

    address: int
    type: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    """In elements."""
    gpu: int | None
    owner: object


def short_type_name(name: str) -> str:
    """The language's name for a library's type, as `f32` is for `float32`."""
    if name not in _SHORT_NAMES:
        raise CallError(f"arrays of type {name} are not supported")
    return _SHORT_NAMES[name]


def _is_nest(value: object) -> bool:
    return isinstance(value, (tuple, list)) and type(value) is not View


def leaves(nest: Any) -> list[Any]:
    """What is inside the tuples and lists, depth first."""
    found: list[Any] = []
    for item in nest if _is_nest(nest) else (nest,):
        if _is_nest(item):
            found += leaves(item)
        else:
            found.append(item)
    return found


def map_leaves(function: Callable[[Any], object], nest: Any) -> Any:
    """The same tuples and lists around `function(leaf)`."""
    if not _is_nest(nest):
        return function(nest)
    items = [map_leaves(function, item) if _is_nest(item) else function(item) for item in nest]
    return items if isinstance(nest, list) else tuple(items)


def is_array(leaf: object) -> bool:
    """Whether a leaf that has been made plain is an array."""
    return type(leaf) not in _NOT_ARRAYS


def arrays_in(nest: Any) -> list[Any]:
    return [leaf for leaf in leaves(nest) if is_array(leaf)]


def replace_arrays(nest: Any, arrays: Iterable[object]) -> Any:
    """The nest with `arrays` in place of its own, in order."""
    remaining = iter(arrays)
    return map_leaves(lambda leaf: next(remaining) if is_array(leaf) else leaf, nest)
