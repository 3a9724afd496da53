"""Writes a Python function, with the helpers and constants that it uses, as one program."""

from __future__ import annotations

import ast
import copy
import functools
import itertools
import math
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any, NamedTuple

from ._arrays import TYPE_NAMES
from ._function import Function
from ._source import Node, Source, free_references, parameters, source_of, span

MAX_CAPTURED_ELEMENTS = 1024
"""A captured array becomes text, and every call compares its contents."""

_NUMPY, _MATH = "_gridfuse_numpy", "_gridfuse_math"
_ANNOTATION = re.compile(r"""["']?(?:int|float|bool|complex|(?:bool|[a-z]+\d+)\[(.*)\])["']?""")
_ABSENT = object()


class Origin(NamedTuple):
    """Where a line of the program came from, and how much indentation it lost."""

    file: str
    line: int
    indent: int


@dataclass
class Capture:
    """A program, and all that must stay as it is for the program to be the function."""

    text: str = ""
    file: str = ""
    entry: str = ""
    origins: dict[int, Origin] = field(default_factory=dict)
    bindings: list[tuple[object, str, object]] = field(default_factory=list)
    """A dictionary and key, or an object and attribute, and the value that was found there."""
    conditions: list[Callable[[], bool]] = field(default_factory=list)
    """Whether each list or array still has the contents that were found."""


class _InexpressibleError(Exception):
    """A value that the language has no way to write."""


@dataclass
class _Helper:
    source: Source
    name: str
    has_helper_as_default: bool = False
    edits: list[tuple[tuple[int, int], tuple[int, int], str]] = field(default_factory=list)


def capture(function: FunctionType, source: Source) -> Capture:
    """The program for `function`. Functions from its own file keep their line numbers."""
    # A name that one function leaves to the library may be a global of another. Which names those
    # are is known only at the end, so the second pass is the one that avoids them.
    first = _Writer(function, source, reserved=set())
    clashes = first.library_names & first.names.keys()
    writer = _Writer(function, source, first.library_names) if clashes else first
    return writer.finish()


class _Writer:
    def __init__(self, function: FunctionType, source: Source, reserved: set[str]) -> None:
        self.library_names: set[str] = set()
        self.names: dict[str, str] = {}
        self._reserved = reserved
        self._local_names: set[str] = set()
        self._helpers: dict[FunctionType, _Helper] = {}
        self._in_order: list[_Helper] = []  # each after the helpers that are its defaults
        self._helper_uses = 0
        self._declarations: list[str] = []
        self._result = Capture()
        self._result.entry = self._helper(function, source)

    def finish(self) -> Capture:
        file = self._result.file = next(iter(self._helpers.values())).source.file
        lines = {1: f"import numpy as {_NUMPY}; import math as {_MATH}"}

        def moves(helper: _Helper) -> bool:
            return helper.source.file != file or helper.has_helper_as_default

        for helper in sorted(self._in_order, key=moves):
            text, indent = _render(helper)
            first = own = helper.source.node.lineno
            if moves(helper) or any(first + i in lines for i in range(len(text))):
                first = max(lines) + 1
            for i, line in enumerate(text):
                lines[first + i] = line
                self._result.origins[first + i] = Origin(helper.source.file, own + i, indent)
        body = [lines.get(number, "") for number in range(1, max(lines) + 1)]
        self._result.text = "\n".join([*body, *self._declarations, ""])
        return self._result

    def _claim(self, wanted: str, meaning: str, in_use: bool = False) -> tuple[str, bool]:
        """A top-level name for `meaning`, and whether it is new.

        `in_use` says that the function already calls it `wanted`, so no local name hides it.
        """
        for number in itertools.count(1):
            name = wanted if number == 1 else f"{wanted}_{number}"
            hidden = name in self._local_names and not (in_use and number == 1)
            if not hidden and name not in self._reserved:
                new = name not in self.names
                if self.names.setdefault(name, meaning) == meaning:
                    return name, new
        raise AssertionError

    def _declare(self, wanted: str, expression: str, in_use: bool = False) -> str:
        if expression == wanted and (in_use or wanted not in self._local_names):
            return wanted
        name, new = self._claim(wanted, expression, in_use)
        if new:
            module = {_NUMPY: "numpy", _MATH: "math"}.get(expression)
            line = f"import {module} as {name}" if module else f"{name} = {expression}"
            self._declarations.append(line)
        return name

    def _helper(self, function: FunctionType, source: Source | None = None) -> str:
        self._helper_uses += 1
        if function in self._helpers:
            return self._helpers[function].name
        if source is None or source.code is not function.__code__:
            source = source_of(function)
        node = source.node
        wanted = node.name if isinstance(node, ast.FunctionDef) else "anonymous"
        name, _ = self._claim(wanted, f"def {len(self._helpers)}", in_use=True)
        helper = self._helpers[function] = _Helper(source, name)
        self._local_names |= {part.arg for part in ast.walk(node) if isinstance(part, ast.arg)}
        self._local_names |= {part.id for part in ast.walk(node) if isinstance(part, ast.Name)}
        self._attribute(function, "__code__")  # a notebook's autoreload replaces it
        uses = self._helper_uses
        sizes = self._rewrite_signature(function, helper)
        helper.has_helper_as_default = self._helper_uses > uses
        self._in_order.append(helper)
        for chain in free_references(node):
            self._rewrite_reference(function, helper, chain, sizes)
        return name

    def _rewrite_signature(self, function: FunctionType, helper: _Helper) -> set[str]:
        """Drops foreign annotations and evaluates defaults. Returns the names of sizes."""
        node = helper.source.node
        sizes: set[str] = set()
        for parameter in parameters(node):
            if parameter.annotation is None:
                continue
            if match := _ANNOTATION.fullmatch(ast.unparse(parameter.annotation)):
                sizes.update(re.findall(r"[^\W\d]\w*", match[1] or ""))
            else:
                helper.edits.append((*span(parameter), parameter.arg))
        defaults = [*node.args.defaults, *filter(None, node.args.kw_defaults)]
        values = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
        if values:
            self._attribute(function, "__defaults__")
            self._attribute(function, "__kwdefaults__")
        keywords = function.__kwdefaults__ or {}
        self._result.bindings += [(keywords, name, value) for name, value in keywords.items()]
        for default, value in zip(defaults, values, strict=True):
            text = self._expression_at(helper.source, default, value)
            if text != ast.unparse(default):
                helper.edits.append((*span(default), text))
        self.library_names |= sizes  # a helper's global of that name would fix the size
        return sizes

    def _rewrite_reference(
        self, function: FunctionType, helper: _Helper, chain: list[ast.expr], sizes: set[str]
    ) -> None:
        name = ast.unparse(chain[0])
        value = _ABSENT if name in sizes else self._look_up(function, name)
        if value is _ABSENT:
            self.library_names.add(name)
            return
        # `settings.rate` is a constant even though `settings` cannot be one.
        used = 0
        while used + 1 < len(chain) and _is_namespace(value):
            used += 1
            attribute = ast.unparse(chain[used]).rpartition(".")[2]
            if not hasattr(value, attribute):
                raise helper.source.error(
                    chain[used], f"'{ast.unparse(chain[used])}' is not defined"
                )
            value = self._attribute(value, attribute)
        if isinstance(getattr(chain[used], "ctx", None), ast.Store):
            raise helper.source.error(
                chain[used], "cannot assign to a Python object: return the value"
            )
        wanted = ast.unparse(chain[used]).replace(".", "_")
        expression = self._expression_at(helper.source, chain[used], value)
        declared = self._declare(wanted, expression, in_use=used == 0)
        if used or declared != name:
            helper.edits.append((*span(chain[used]), declared))

    def _look_up(self, function: FunctionType, name: str) -> object:
        cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
        if name in cells:
            return self._attribute(cells[name], "cell_contents")
        namespace = function.__globals__
        if name not in namespace:
            self._result.bindings.append((namespace, name, NotImplemented))
            return _ABSENT
        self._result.bindings.append((namespace, name, namespace[name]))
        return namespace[name]

    def _attribute(self, owner: object, name: str) -> object:
        value = getattr(owner, name)
        if getattr(owner, name) is value:
            self._result.bindings.append((owner, name, value))
        else:  # a property, which makes a new object each time
            self._result.conditions.append(lambda: _same(getattr(owner, name), value))
        return value

    def _expression_at(self, source: Source, node: Node, value: object) -> str:
        try:
            return self._expression(value)
        except _InexpressibleError as error:
            raise source.error(node, f"cannot capture '{ast.unparse(node)}': {error}") from None

    def _expression(self, value: Any) -> str:
        """`value` in the language."""
        numpy = sys.modules.get("numpy")
        if numpy and type(value) is numpy.ndarray:
            return self._array(value)
        if numpy and isinstance(value, numpy.generic) and value.dtype.name in TYPE_NAMES.values():
            return f"{_NUMPY}.{value.dtype.name}({self._expression(value.item())})"
        if numpy and isinstance(value, numpy.dtype):
            return f"{_NUMPY}.{value.name}"
        if isinstance(value, float) and not math.isfinite(value):
            return f"{'-' * (math.copysign(1, value) < 0)}{_MATH}.{abs(float(value))}"
        if isinstance(value, complex):
            parts = ", ".join(self._expression(float(part)) for part in (value.real, value.imag))
            return f"{_NUMPY}.complex({parts})"
        if value is None or value is ...:
            return "None" if value is None else "..."
        for kind in (bool, int, float, str):
            if isinstance(value, kind):
                return kind.__repr__(value)  # not a subclass's, such as an enumeration's
        if isinstance(value, tuple):
            return f"({''.join(f'{self._expression(item)}, ' for item in value).rstrip()})"
        if isinstance(value, list):
            items = copy.copy(value)
            self._result.conditions.append(lambda: _same(value, items))
            return f"[{', '.join(map(self._expression, value))}]"
        if isinstance(value, slice | range):
            self.library_names.add(type(value).__name__)
            return type(value).__name__ + self._expression((value.start, value.stop, value.step))
        if name := _library_name(value):
            self.library_names.add(name)
            return name
        if callable(value) and _module_of(value).startswith("numpy.") and _is_at_home(value):
            raise _InexpressibleError(f"{_module_of(value)} is not in the language")
        if isinstance(value, FunctionType):
            return self._helper(value)
        if isinstance(value, Function):
            if "_python_function" in vars(value):
                return self._helper(vars(value)["_python_function"], vars(value)["_source"])
            raise _InexpressibleError("it belongs to another program. Call it outside this one")
        raise _InexpressibleError(
            f"it is a {type(value).__name__}. Pass arrays as arguments, "
            "and call only NumPy, math and Python functions"
        )

    def _array(self, array: Any) -> str:
        if array.size > MAX_CAPTURED_ELEMENTS or array.dtype.name not in TYPE_NAMES.values():
            raise _InexpressibleError(
                f"only arrays of up to {MAX_CAPTURED_ELEMENTS} numbers can be constants. "
                "Pass it as an argument"
            )
        found = (array.shape, array.dtype, array.tobytes())
        self._result.conditions.append(lambda: (array.shape, array.dtype, array.tobytes()) == found)
        items = self._expression(tuple(array.ravel().tolist()))
        return f"{_NUMPY}.array({items}, dtype={_NUMPY}.{array.dtype.name}).reshape({array.shape})"


def _same(now: Any, before: Any) -> bool:
    if isinstance(now, list | tuple) and type(now) is type(before):
        return len(now) == len(before) and all(map(_same, now, before))
    return now is before or (
        isinstance(now, int | float | complex | str) and repr(now) == repr(before)
    )


def _is_namespace(value: object) -> bool:
    """Whether Python looks up this value's attributes, since the language cannot."""
    if isinstance(value, tuple):
        return hasattr(value, "_fields")
    plain = isinstance(value, int | float | complex | str | list)
    return not (plain or type(value).__module__ == "numpy" or _library_name(value))


def _library_name(value: object) -> str | None:
    """The language's name for one of Python's, NumPy's or gridfuse's modules or functions."""
    if isinstance(value, ModuleType):
        modules = {"numpy": _NUMPY, "gridfuse": _NUMPY, "math": _MATH}
        return (
            f"{_NUMPY}.linalg" if value.__name__ == "numpy.linalg" else modules.get(value.__name__)
        )
    name = getattr(value, "__name__", None)
    if not callable(value) or not isinstance(name, str):
        return None
    module = _module_of(value)
    if module == "builtins" and isinstance(value, type | BuiltinFunctionType):
        return name
    if value is getattr(sys.modules.get("scipy.special"), "erf", None):
        return f"{_NUMPY}.erf"
    if module == "math" and _is_at_home(value):
        return f"{_MATH}.{name}"
    if module.startswith(("numpy.linalg", "numpy.fft", "numpy.random")) and _is_at_home(value):
        return f"{_NUMPY}.{module.split('.')[1]}.{name}"
    # By identity, since `numpy.polynomial`, `numpy.ma` and others give these names new meanings.
    homes = ("numpy", "numpy.lib.stride_tricks", "ml_dtypes")
    if any(getattr(sys.modules.get(home), name, None) is value for home in homes):
        return f"{_NUMPY}.{name}"
    return None


def _is_at_home(value: object) -> bool:
    """`functools.wraps` gives a function of the user's another one's module and name."""
    if not isinstance(value, FunctionType | functools.partial):
        return True
    return (
        getattr(sys.modules.get(_module_of(value)), getattr(value, "__name__", ""), None) is value
    )


def _module_of(value: object) -> str:
    return getattr(value, "__module__", None) or ""


def _render(helper: _Helper) -> tuple[list[str], int]:
    """A function's lines, edited and without decorators, and how far left they have moved."""
    node = helper.source.node
    (first, indent), (last, _) = span(node)
    lines = [line.rstrip("\n").encode() for line in helper.source.lines[first - 1 : last]]
    if isinstance(node, ast.Lambda):
        lines[-1] = lines[-1][: node.end_col_offset]
    for (line, column), (end_line, end_column), text in sorted(helper.edits, reverse=True):
        top, bottom = line - first, end_line - first
        joined = lines[top][:column] + text.encode() + lines[bottom][end_column:]
        lines[top : bottom + 1] = [joined] + [b""] * (bottom - top)
    margin = lines[0][:indent]
    text_lines = [line.removeprefix(margin).decode() for line in lines]
    if isinstance(node, ast.Lambda):
        edited = ast.parse("(" + "\n".join(text_lines) + ")", mode="eval").body
        assert isinstance(edited, ast.Lambda)
        head = f"def {helper.name}({ast.unparse(edited.args)}): return "
        return [head + ast.unparse(edited.body)], node.body.col_offset - len(head)
    text_lines[0] = re.sub(r"^def\s+\w+", f"def {helper.name}", text_lines[0])
    return text_lines, indent
