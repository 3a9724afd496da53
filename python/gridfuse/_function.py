"""A function of a program."""

from __future__ import annotations

import itertools
import sys
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal

from . import _errors, _general, _native
from ._call import Call

if TYPE_CHECKING:
    from ._program import Program

FUNCTIONS: weakref.WeakValueDictionary[str, Function] = weakref.WeakValueDictionary()
"""By a key that a graph of torch.compile can hold as a constant."""

_numbers = itertools.count()


class Report(str):
    """Text that an interactive prompt shows as it is."""

    def __repr__(self) -> str:
        return self.rstrip("\n")


class Function(_native.Callable):
    """A compiled function, from a `Program` or from `jit`.

    Call it with arrays, numbers, strings, None, and tuples and lists of them. Results belong to the
    arguments' library and device; `out=` supplies them, unless the function has such a parameter.
    """

    __module__ = "gridfuse"
    __name__: str

    def __init__(self, program: Program, handle: _native.Handle) -> None:
        self._program = program
        self._handle = handle
        self._backward_passes: dict[tuple[int, ...], Function] = {}
        self._used_as_numbers: dict[object, frozenset[int]] = {}
        self.__name__, self.__doc__, parameters = _native.describe(handle)
        self._parameters = tuple(name for name, _, _ in parameters)
        self._positional = [
            name for name, *_ in itertools.takewhile(lambda p: not p[2], parameters)
        ]
        self._number_parameters = {name for name, is_number, _ in parameters if is_number}
        # For graphs that outlive a version of a `jit` function: what now takes this one's place.
        self._newest: Callable[[], Function] = lambda: self
        self._last_in_graph: Function | None = None
        self._register()
        self._install(handle)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        # Plain arrays and numbers never get here: see `with_fast_calls`.
        torch = sys.modules.get("torch")
        if torch is not None and torch.compiler.is_dynamo_compiling():
            from . import _torch_compile

            return _torch_compile.call_in_graph(self._key, args, kwargs)
        return _general.run(self._bind(args, kwargs))

    def explain(self, /, *args: Any, **kwargs: Any) -> Report:
        """Which lines fuse into which kernels for these arguments, and what is stored and why.

        Nothing runs, and a parameter that is annotated needs no argument.
        """
        return Report(self.explain_as("text", *args, **kwargs))

    def explain_as(
        self, format: Literal["text", "json", "dot"], /, *args: Any, **kwargs: Any
    ) -> str:
        """`explain`, as text, as JSON or for Graphviz."""
        return str(_general.described(self._bind(args, kwargs)).invoke("explain", format))

    def bench(self, /, *args: Any, **kwargs: Any) -> Report:
        """The time to compile, of a first call and of a warm one, by kernel and by source line.

        The function runs many times, and leaves the arguments as they are.
        """
        return Report(self.bench_as("text", *args, **kwargs))

    def bench_as(
        self, format: Literal["text", "json", "trace"], /, *args: Any, **kwargs: Any
    ) -> str:
        """`bench`, as text, as JSON or as a timeline for Perfetto."""
        formats = ("text", "json", "trace")
        if format not in formats:
            raise _errors.CallError(f"the format must be text, json or trace, not {format!r}")
        reports = _general.described(self._bind(args, kwargs), runs=True).invoke("bench")
        return str(reports[formats.index(format)])

    def __repr__(self) -> str:
        return f"<gridfuse function {self.__name__}({', '.join(self._parameters)})>"

    def __reduce__(self) -> str | tuple[Any, ...]:
        return type(self._program).__getitem__, (self._program, self.__name__)

    def _register(self) -> None:
        self._key = f"{self.__name__}#{next(_numbers)}"
        FUNCTIONS[self._key] = self

    def _bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call:
        kwargs = dict(kwargs)
        out = None if "out" in self._parameters else kwargs.pop("out", None)
        return Call(self, (*args, *kwargs.values()), (*(None for _ in args), *kwargs), out)

    def _backward(self, arrays: tuple[int, ...]) -> Function:
        """The gradients by some of the array arguments, given a last argument of seeds."""
        if arrays not in self._backward_passes:
            backward = CompiledFunction(self._program, _native.backward(self._handle, arrays))
            backward._newest = lambda: (self._last_in_graph or self)._backward(arrays)
            self._backward_passes[arrays] = backward
        return self._backward_passes[arrays]

    def _stage(self, name: str) -> Function:
        """What the tasks of one stage of a call on chunks run."""
        return CompiledFunction(self._program, _native.stage(self._handle, name))

    def _error(self, status: int, message: str) -> BaseException:
        return _errors.from_status(status, self._program._relocate(message))


CompiledFunction = _native.with_fast_calls(Function)
