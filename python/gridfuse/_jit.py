"""The `jit` decorator."""

from __future__ import annotations

import functools
import re
import sys
from collections.abc import Callable
from types import FunctionType
from typing import TYPE_CHECKING, Any, overload

from . import _native
from ._call import Call
from ._errors import CompileError
from ._function import Function
from ._program import from_text

if TYPE_CHECKING:
    from ._capture import Origin

_REMEMBERED_VERSIONS = 8


class _JitFunction(Function):
    """Forwards to the program that the Python function and its globals now amount to."""

    def __init__(self, function: FunctionType, device: str | None) -> None:
        from ._source import source_of  # `import gridfuse` need not pay for `ast`

        functools.update_wrapper(self, function)
        self._python_function = function
        self._source = source_of(function)
        self._device = device
        self._versions: dict[object, Function] = {}
        self._parameters = function.__code__.co_varnames[: function.__code__.co_argcount]
        self._register()

    def _bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call:
        return self._up_to_date()._bind(args, kwargs)

    def _up_to_date(self) -> Function:
        if not self._is_current():
            self._refresh()
        return self._current

    def _refresh(self) -> None:
        from ._capture import capture

        found = capture(self._python_function, self._source)
        key = (found.text, *found.origins.values())
        current = self._versions.pop(key, None)
        if current is None:
            relocate = functools.partial(_relocate, found.file, found.origins)
            current = from_text(found.text, found.file, None, self._device, relocate)[found.entry]
            current._newest = self._up_to_date
        self._versions = dict([*self._versions.items(), (key, current)][-_REMEMBERED_VERSIONS:])
        self._current, self._program = current, current._program
        conditions = found.conditions
        self._install(
            current._handle,
            tuple(found.bindings),
            (lambda: all(holds() for holds in conditions)) if conditions else None,
        )

    def __reduce__(self) -> str | tuple[Any, ...]:
        name = self._python_function.__qualname__
        module = self.__module__
        if module != "__main__" and getattr(sys.modules.get(module), name, None) is self:
            return name  # as pickle does for a function
        # Another process can import neither a script's functions nor local ones.
        return self._up_to_date().__reduce__()

    def __copy__(self) -> Function:
        return self

    def __deepcopy__(self, memo: object) -> Function:
        """As for a Python function. A pickled copy would stop following the globals."""
        return self


_FastJitFunction = _native.with_fast_calls(_JitFunction)


def _make(function: Callable[..., Any], device: str | None) -> Function:
    if not isinstance(function, FunctionType):
        raise CompileError(f"jit takes a Python function, not a {type(function).__name__}")
    if function.__code__.co_varnames[:1] == ("self",):
        raise CompileError(
            f"{function.__qualname__} is a method: jit takes plain or static functions"
        )
    return _FastJitFunction(function, device)


def _relocate(file: str, origins: dict[int, Origin], message: str) -> str:
    """Puts the user's own files, lines and columns in place of the generated program's."""

    def place(match: re.Match[str]) -> str:
        origin = origins.get(int(match[1]))
        return (
            f"{origin.file}:{origin.line}:{int(match[2]) + origin.indent}" if origin else match[0]
        )

    return re.sub(rf"{re.escape(file)}:(\d+):(\d+)", place, message)


@overload
def jit(function: Callable[..., Any], /, *, device: str | None = None) -> Function: ...
@overload
def jit(*, device: str | None = None) -> Callable[[Callable[..., Any]], Function]: ...
def jit(
    function: Callable[..., Any] | None = None, /, *, device: str | None = None
) -> Function | Callable[[Callable[..., Any]], Function]:
    """Compiles a Python function from its source; Python never runs its body.

    The helpers, constants and small arrays that it names are compiled with it, and again whenever
    one of them changes. A name that Python does not know, such as `grad` or `grid`, is the
    language's. `device` is as for `load`.
    """
    return functools.partial(_make, device=device) if function is None else _make(function, device)
