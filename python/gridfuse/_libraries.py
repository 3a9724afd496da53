"""How each array library lends its arrays, and takes results."""

from __future__ import annotations

import functools
import os
import sys
from typing import TYPE_CHECKING, Any

from . import _native
from ._arrays import TYPE_NAMES, View, arrays_in, replace_arrays, short_type_name
from ._call import Call
from ._errors import CallError

if TYPE_CHECKING:
    from concurrent.futures import Executor

# From DLPack.
_CPU, _CUDA = 1, 2
_LEGACY_DEFAULT_STREAM, _NO_STREAM = 1, -1


class Library:
    """NumPy, whose arrays may also be mixed with those of any other library."""

    stream = 0

    def plain(self, array: Any) -> object:
        """The array as the extension can take it."""
        from . import _numpy

        return _numpy.plain(array)

    def outline(self, call: Call) -> Call:
        """A call on plain arrays as `Call.shapes` can take it."""
        return call

    def detached(self, call: Call, runs: bool) -> Call:
        """The call for `explain`, or for `bench`, which `runs` it."""
        return call

    def run(self, call: Call) -> Any:
        return call.invoke("run")


class _DLPack(Library):
    """Any library of the array API standard. Its GPU work is ordered by DLPack's handshake."""

    def __init__(self, example: Any) -> None:
        self.example = example

    def plain(self, array: Any) -> object:
        return super().plain(array) if is_numpy(array) else self.view(array)

    def view(self, array: Any) -> View:
        try:
            on_gpu = array.__dlpack_device__()[0] == _CUDA
            stream = _LEGACY_DEFAULT_STREAM if on_gpu else None
            try:
                capsule = array.__dlpack__(stream=stream, max_version=(1, 0))
            except TypeError:  # the standard's way to find a producer of DLPack 0
                capsule = array.__dlpack__(stream=stream)
        except (BufferError, RuntimeError, TypeError) as error:
            raise CallError(f"a {type(array).__name__} cannot be shared: {error}") from error
        if view := _native.view_of(capsule):
            return view
        raise CallError(f"arrays of type {array.dtype} on {array.device} are not supported")

    def run(self, call: Call) -> Any:
        shapes, written = call.shapes()
        wanted = arrays_in(shapes)
        self.check(call, wanted, written)
        given = call.given_results(len(wanted))
        out = [self.empty(like) if array is None else array for like, array in zip(wanted, given)]
        call._replace(out=out).invoke("run")
        results = [self.adopt(made) if array is None else array for made, array in zip(out, given)]
        self.launched(call, out, results)
        return replace_arrays(shapes, results)

    def check(self, call: Call, results: list[View], written: tuple[bool, ...]) -> None:
        """Refuses a call that this library cannot represent."""
        if any(_native.is_read_only(view.owner) for view in _targets(call, written)):
            raise CallError("a read-only array cannot be written")

    def empty(self, like: View) -> View:
        view = _native.view_of(_native.allocate(like))
        assert view is not None
        return view

    def adopt(self, result: View) -> object:
        return self.example.__array_namespace__().from_dlpack(_Exported(result))

    def launched(self, call: Call, out: list[View], results: list[Any]) -> None:
        """The library does not know that queued kernels use its memory, so it must stay lent."""
        views = [array for array in (*call.arrays(), *out) if isinstance(array, View)]
        for gpu in {view.gpu for view in views if view.gpu is not None}:
            _waiter(os.getpid()).submit(_hold_until_done, gpu, (call, out, results))


def _targets(call: Call, written: tuple[bool, ...]) -> list[View]:
    """The library's own arrays that a call writes."""
    assigned = [array for array, flag in zip(call.arrays(), written) if flag]
    return [array for array in (*assigned, *arrays_in(call.out)) if isinstance(array, View)]


@functools.cache
def _waiter(process: int) -> Executor:
    from concurrent.futures import ThreadPoolExecutor  # slow to import

    return ThreadPoolExecutor(1, "gridfuse")


def _hold_until_done(gpu: int, held: object) -> None:
    _native.wait_for_default_stream(gpu)


class _Exported:
    """A result that was computed on CUDA's default stream, for a library's `from_dlpack`."""

    def __init__(self, view: View) -> None:
        self._view = view

    def __dlpack_device__(self) -> tuple[int, int]:
        return (_CPU, 0) if self._view.gpu is None else (_CUDA, self._view.gpu)

    def __dlpack__(
        self, *, stream: int | None = None, max_version: tuple[int, int] | None = None, **_: object
    ) -> object:
        ordered = (_LEGACY_DEFAULT_STREAM, _NO_STREAM)
        if self._view.gpu is not None and stream is not None and stream not in ordered:
            _native.follow_default_stream(self._view.gpu, stream)
        if max_version is not None and max_version[0] >= 1:
            return _native.with_version(self._view.owner)
        return self._view.owner


class _Jax(_DLPack):
    def view(self, array: Any) -> View:
        if isinstance(array, sys.modules["jax"].core.Tracer):
            raise CallError(
                "a JAX tracer has no data: call gridfuse outside jax.jit, jax.grad and jax.vmap"
            )
        return super().view(array)

    def check(self, call: Call, results: list[View], written: tuple[bool, ...]) -> None:
        if _targets(call, written):
            raise CallError("a JAX array cannot be written: work on a copy, and return that")
        jax = sys.modules["jax"]
        for name in (TYPE_NAMES[result.type] for result in results):
            if (narrow := jax.dtypes.canonicalize_dtype(jax.numpy.dtype(name)).name) != name:
                raise CallError(
                    f"JAX would narrow a result from {name} to {narrow}: "
                    "convert it with astype, or set jax_enable_x64"
                )

    def empty(self, like: View) -> View:
        """JAX frees GPU memory while its kernels still use it, so only its own pool is safe."""
        if like.gpu is None:
            return super().empty(like)
        jax = sys.modules["jax"]
        with jax.ensure_compile_time_eval():
            made = jax.numpy.empty(like.shape, TYPE_NAMES[like.type], device=self.example.device)
        return self.view(made)

    def adopt(self, result: View) -> object:
        return sys.modules["jax"].dlpack.from_dlpack(_Exported(result))


class _CuPy(_DLPack):
    """Calls run on CuPy's current stream, and results come from its pool."""

    def __init__(self, example: Any) -> None:
        super().__init__(example)
        self._cupy = sys.modules["cupy"]
        with example.device:
            self.stream = self._cupy.cuda.get_current_stream().ptr

    def view(self, array: Any) -> View:
        if any(n > 1 and step % array.itemsize for n, step in zip(array.shape, array.strides)):
            raise CallError("an array's strides are not whole elements: pass a.copy()")
        strides = tuple(stride // array.itemsize for stride in array.strides)
        kind = short_type_name(array.dtype.name)
        return View(array.data.ptr, kind, array.shape, strides, array.device.id, array)

    def empty(self, like: View) -> View:
        order = sorted(range(len(like.shape)), key=lambda axis: -like.strides[axis])
        with self._cupy.cuda.Device(like.gpu):
            dense = self._cupy.empty([like.shape[axis] for axis in order], TYPE_NAMES[like.type])
        return self.view(dense.transpose([order.index(axis) for axis in range(len(order))]))

    def adopt(self, result: View) -> object:
        return result.owner

    def launched(self, call: Call, out: list[View], results: list[Any]) -> None:
        """CuPy reuses memory in the order of its stream."""


def is_instance(value: object, module: str, name: str) -> bool:
    imported = sys.modules.get(module)
    return imported is not None and isinstance(value, getattr(imported, name))


def is_numpy(value: object) -> bool:
    return is_instance(value, "numpy", "ndarray") or is_instance(value, "numpy", "generic")


def _library_name(array: object) -> str:
    kinds = {"torch": "Tensor", "jax": "Array", "cupy": "ndarray", "dask.array": "Array"}
    for module, name in kinds.items():
        if is_instance(array, module, name):
            return module
    if hasattr(array, "__dlpack__") and hasattr(array, "__array_namespace__"):
        return type(array).__module__.partition(".")[0]
    raise CallError(
        f"an argument of type {type(array).__name__} is not supported: "
        "pass arrays, numbers, strings, None, and tuples and lists of them"
    )


@functools.cache
def _torch() -> Library:
    from ._torch import Torch

    return Torch()


def library_for(arrays: list[Any]) -> Library:
    """The library that the results of a call on `arrays` belong to."""
    examples = {_library_name(array): array for array in arrays if not is_numpy(array)}
    if not examples:
        return Library()
    if len(examples) > 1:
        raise CallError(f"one call cannot mix arrays of {' and '.join(sorted(examples))}")
    name, example = examples.popitem()
    if name == "torch":
        return _torch()
    if name == "dask.array":
        from ._dask import Dask

        return Dask()
    return {"jax": _Jax, "cupy": _CuPy}.get(name, _DLPack)(example)
