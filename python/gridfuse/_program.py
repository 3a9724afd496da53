"""Programs, from files and from text."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

from . import _errors, _native
from ._function import CompiledFunction, Function

Path = str | os.PathLike[str]


class Program:
    """The functions of one file, as attributes: `program.name`, or `program["name"]`."""

    __module__ = "gridfuse"

    def __init__(
        self,
        native: _native.Program,
        name: str,
        folder: str | None,
        device: str | None,
        relocate: Callable[[str], str] = str,
    ) -> None:
        self.__native = native
        self.__origin = (name, folder, device)
        self._relocate = relocate
        # All at once, because torch.compile cannot trace a first look-up.
        self.__functions = {each: self.__find(each) for each in _native.function_names(native)}
        self.__dict__ = self.__functions | self.__dict__

    def __find(self, name: str) -> Function:
        return CompiledFunction(self, _native.find(self.__native, name))

    def __getitem__(self, name: str) -> Function:
        # The library words the error for an unknown name.
        return self.__functions[name] if name in self.__functions else self.__find(name)

    def __getattr__(self, name: str) -> Function:
        try:
            return self[name]
        except _errors.Error as error:
            raise _errors.UnknownFunctionError(error) from None

    def __dir__(self) -> list[str]:
        return list(self.__functions)

    def __repr__(self) -> str:
        return f"<gridfuse program {self.__origin[0]}: {', '.join(self.__functions)}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return from_text, (_native.source(self.__native), *self.__origin, self._relocate)

    __iter__ = None  # or `__getitem__` would be tried with integers


def from_text(
    text: str,
    name: str,
    folder: str | None,
    device: str | None,
    relocate: Callable[[str], str] = str,
) -> Program:
    """`relocate` rewrites the places in error messages."""
    encoded_folder = None if folder is None else os.fsencode(folder)
    try:
        native = _native.load_text(text, os.fsencode(name), encoded_folder, device)
    except _errors.Error as error:
        raise type(error)(relocate(str(error))) from None
    return Program(native, name, folder, device, relocate)


def load(path: Path, *, device: str | None = None) -> Program:
    """Reads a `.expr` file or a package. Each function is compiled when it is first called.

    Without a `device`, a call runs where its arrays are. With `"cuda"`, `"cuda:N"` or `"auto"`,
    host arrays are copied to the GPU and results back. `"cpu"` and `"interpreter"` use no GPU.
    """
    name = os.fsdecode(path)
    native = _native.load(os.fsencode(name), device)
    return Program(native, name, os.path.dirname(os.path.abspath(name)), device)


def compile(
    text: str, *, device: str | None = None, name: str = "<text>", folder: Path | None = None
) -> Program:
    """`load` for text. Errors call it `name`, and it can import only from `folder`."""
    return from_text(text, name, None if folder is None else os.path.abspath(folder), device)
