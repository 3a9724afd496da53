"""Dask's arrays. The compiler plans a call as tasks, and this writes them into a Dask graph."""

from __future__ import annotations

import bisect
import functools
import itertools
import json
import operator
import pickle
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import dask.array
import numpy
from dask.base import tokenize
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import List, Task, TaskRef

from . import _numpy
from ._arrays import TYPE_NAMES, View, arrays_in, is_array, leaves, short_type_name
from ._call import Call
from ._errors import CallError
from ._function import Function
from ._libraries import Library, is_numpy

_COMBINE = {"+": numpy.add, "*": numpy.multiply, "minimum": numpy.minimum, "maximum": numpy.maximum}
_FAN_IN = 8


class Dask(Library):
    def plain(self, array: Any) -> object:
        if is_numpy(array):
            return super().plain(array)
        if type(meta := array._meta) is not numpy.ndarray:
            raise CallError(
                f"a Dask array's chunks must be NumPy's arrays, not {type(meta).__name__}"
            )
        if numpy.isnan(array.size):
            raise CallError(
                "a Dask array's chunks must have known sizes: call compute_chunk_sizes()"
            )
        return array

    def outline(self, call: Call) -> Call:
        return call.with_arrays([a if is_numpy(a) else _outline(a) for a in call.arrays()])

    def detached(self, call: Call, runs: bool) -> Call:
        if runs:
            raise CallError("bench cannot time Dask arrays: pass one chunk, as a NumPy array")
        return self.outline(call)

    def run(self, call: Call) -> Any:
        if call.out is not None:
            raise CallError("a call on Dask arrays takes no out: use dask.array.store")
        # A copy, since the tasks run later.
        arrays = [
            dask.array.from_array(numpy.array(array), chunks=-1) if is_numpy(array) else array
            for array in call.arrays()
        ]
        outlines = call.with_arrays([_outline(array) for array in arrays])
        chunks = [[list(map(int, lengths)) for lengths in array.chunks] for array in arrays]
        text = outlines.invoke("partition", json.dumps(chunks))
        return _GraphWriter(call.with_arrays(arrays), text).results()


def _outline(array: Any) -> View:
    shape = tuple(map(int, array.shape))
    strides = tuple(int(numpy.prod(shape[axis + 1 :])) for axis in range(len(shape)))
    return View(0, short_type_name(array.dtype.name), shape, strides, None, None)


def _real_leaves(values: Any) -> Iterator[Any]:
    for leaf in leaves(values):
        if type(leaf) is complex:
            yield from (leaf.real, leaf.imag)
        elif not isinstance(leaf, str | None):
            yield leaf


def _as_real(array: Any) -> Any:
    """Stages take and give complex arrays with a last axis for their two parts."""
    if array.dtype.kind != "c":
        return array
    dtype = array.dtype.newbyteorder("=")
    return array.map_blocks(
        _pairs_in,
        dtype,
        new_axis=array.ndim,
        chunks=(*array.chunks, (2,)),
        meta=numpy.empty((0,) * (array.ndim + 1), numpy.finfo(dtype).dtype),
    )


def _pairs_in(chunk: Any, dtype: Any) -> Any:
    native = _as_declared(numpy.shape(chunk), dtype, chunk)
    return native[..., None].view(native.real.dtype)


def _as_complex(pairs: Any) -> Any:
    return pairs.view(numpy.result_type(pairs.dtype, 1j))[..., 0]


class _Chunked(NamedTuple):
    """A Dask array without its graph."""

    name: str
    chunks: Any
    dtype: Any


class _GraphWriter:
    def __init__(self, call: Call, text: str) -> None:
        self._plan = json.loads(text)
        self._function = pickle.dumps(call.function)
        self._inputs: list[Any] = []
        self._arrays: dict[int, _Chunked] = {}
        self._constants: list[object] = []
        for number, value in enumerate(_real_leaves(call.values)):
            self._constants += map(int, value.shape) if is_array(value) else [value]
            if is_array(value):
                self._inputs.append(array := _as_real(value))
                self._arrays[number] = _Chunked(array.name, array.chunks, array.dtype)
        token = tokenize(self._function, text, self._constants, [a.name for a in self._inputs])
        self._prefix, self._token = call.function.__name__, token
        self._numbers = itertools.count()
        self._tasks: dict[Any, Task] = {}

    def results(self) -> Any:
        self._add_steps(self._plan["steps"], (), 1)
        layer = self._name("tasks")
        graph = HighLevelGraph.from_collections(layer, self._tasks, self._inputs)
        checks = [TaskRef((self._arrays[number].name,)) for number in self._plan["checks"]]

        def result(tree: Any) -> object:
            if tree is None:
                return None
            if "array" in tree:
                array = self._finish(self._arrays[tree["array"]], graph, layer, checks)
                return _as_complex(array) if tree["complex"] else array
            items = [result(item) for item in tree.get("list", tree.get("tuple"))]
            return items if "list" in tree else tuple(items)

        results = result(self._plan["results"])
        if checks and not arrays_in(results):
            raise CallError(
                f"{self._prefix} returns no array, so no `compute` would run its checks: return one"
            )
        return results

    def _finish(self, array: _Chunked, graph: Any, layer: str, checks: list[Any]) -> Any:
        """Dask wants a layer of an array's name. Its chunks wait for the program's assertions."""
        name = self._name("result")
        keys = itertools.product(*(range(len(lengths)) for lengths in array.chunks))
        tasks = [Task((name, *at), _checked, TaskRef((array.name, *at)), *checks) for at in keys]
        layers = {**graph.layers, name: {task.key: task for task in tasks}}
        needs = {layer, *(source.name for source in self._inputs)}
        whole = HighLevelGraph(layers, {**graph.dependencies, name: needs})
        meta = numpy.empty((0,) * len(array.chunks), array.dtype)
        return dask.array.Array(whole, name, array.chunks, meta=meta)

    def _name(self, kind: str) -> str:
        return f"{self._prefix}-{kind}-{self._token}{next(self._numbers):x}"

    def _add(self, key: Any, function: Any, *arguments: object) -> TaskRef:
        self._tasks[key] = Task(key, function, *arguments)
        return TaskRef(key)

    def _add_steps(self, steps: list[Any], counters: tuple[int, ...], count: int) -> None:
        for step in steps:
            if "body" not in step:
                self._add_stage(step, (*self._constants, *counters, count))
                continue
            state = [self._arrays[number] for number in step["initial"]]
            for first in range(0, step["count"], step["stride"]):
                self._arrays.update(zip(step["carried"], state))
                taken = min(step["stride"], step["count"] - first)
                self._add_steps(step["body"], (*counters, first), taken)
                state = [self._arrays[number] for number in step["next"]]
            self._arrays.update(zip(step["results"], state))

    def _add_stage(self, stage: Any, numbers: tuple[object, ...]) -> None:
        name, halo = self._name("stage"), self._name("halo")
        inputs = [self._arrays[number] for number in stage["inputs"]]
        starts = [[[0, *itertools.accumulate(axis)] for axis in each.chunks] for each in inputs]
        made: list[dict[Any, list[TaskRef]]] = [defaultdict(list) for _ in stage["outputs"]]
        for index, task in enumerate(stage["tasks"]):
            windows = [self._window(halo, *each) for each in zip(inputs, starts, task["reads"])]
            kept = [tuple(slice(*side) for side in write["kept"]) for write in task["writes"]]
            run = functools.partial(
                _run, self._function, stage["name"], (*numbers, *task["numbers"]), kept
            )
            done = self._add((name, index), run, *windows)
            for chunks, write in zip(made, task["writes"]):
                chunks[tuple(write["chunk"])].append(done)
        for position, (output, chunks) in enumerate(zip(stage["outputs"], made)):
            self._add_output(position, output, chunks)

    def _add_output(self, position: int, output: Any, made: dict[Any, list[TaskRef]]) -> None:
        name, partial = self._name("chunk"), self._name("partial")
        combine = _COMBINE.get(output["combine"])
        for chunk, tasks in made.items():
            parts = [
                self._add((partial, len(self._tasks)), operator.getitem, task, position)
                for task in (tasks if combine else ())
            ]
            while len(parts) > _FAN_IN:
                parts = [
                    self._add(
                        (partial, len(self._tasks)), _combined, combine, *parts[k : k + _FAN_IN]
                    )
                    for k in range(0, len(parts), _FAN_IN)
                ]
            if combine:
                self._add((name, *chunk), _combined, combine, *parts)
            else:
                self._add((name, *chunk), operator.getitem, tasks[0], position)
        kind = _numpy.bfloat16() if output["type"] == "bf16" else TYPE_NAMES[output["type"]]
        self._arrays[output["array"]] = _Chunked(name, tuple(map(tuple, output["chunks"])), kind)

    def _window(self, name: str, array: _Chunked, starts: Any, pieces: Any) -> object:
        """Blocks for `numpy.block`. A halo is cut in a task of its own, so that only it travels."""
        axes = [list(_overlaps(*axis)) for axis in zip(starts, pieces)]

        def blocks(chosen: tuple[tuple[int, int, int], ...]) -> object:
            if len(chosen) < len(axes):
                return List(*(blocks((*chosen, each)) for each in axes[len(chosen)]))
            chunk = TaskRef((array.name, *(index for index, _, _ in chosen)))
            shape = tuple(lengths[index] for (index, _, _), lengths in zip(chosen, array.chunks))
            sides = tuple(slice(start, stop) for _, start, stop in chosen)
            if shape == tuple(side.stop - side.start for side in sides):
                return Task(None, functools.partial(_as_declared, shape, array.dtype), chunk)
            cut = functools.partial(_cut, shape, array.dtype, sides)
            return self._add((name, len(self._tasks)), cut, chunk)

        return blocks(())


def _overlaps(starts: list[int], pieces: list[list[int]]) -> Iterator[tuple[int, int, int]]:
    """Each chunk that the pieces touch, with their start and stop in it."""
    for start, stop in pieces:
        first = min(bisect.bisect_right(starts, start), len(starts) - 1) - 1
        for chunk in range(first, max(bisect.bisect_left(starts, stop), first + 1)):
            low, high = starts[chunk], starts[chunk + 1]
            yield chunk, max(start, low) - low, min(stop, high) - low


# The rest runs on the workers.


@functools.lru_cache(maxsize=256)
def _stage(function: bytes, name: str) -> Function:
    whole: Function = pickle.loads(function)
    return whole._stage(name)


def _run(function: bytes, name: str, numbers: Any, kept: Any, *windows: Any) -> list[Any]:
    arrays = [numpy.asarray(_joined(blocks), order="C") for blocks in windows]
    results = _stage(function, name)(*numbers, *arrays)
    return [result[(*sides, ...)] for result, sides in zip(results, kept)]


def _joined(blocks: Any) -> Any:
    only = leaves(blocks)
    return only[0] if len(only) == 1 else numpy.block(blocks)


def _as_declared(shape: tuple[int, ...], dtype: Any, chunk: Any) -> Any:
    """Dask takes an array's word for its chunks, and the plan was made from that."""
    array = _numpy.plain(numpy.asanyarray(chunk))
    if array.shape != shape or not numpy.can_cast(array.dtype, dtype, "equiv"):
        raise CallError(
            f"a chunk is {array.dtype}{list(array.shape)}, but its Dask array declares "
            f"{numpy.dtype(dtype)}{list(shape)}: give map_blocks the right dtype and chunks"
        )
    return array


def _cut(shape: tuple[int, ...], dtype: Any, sides: tuple[slice, ...], chunk: Any) -> Any:
    """A copy, so that the chunk can be freed."""
    return _as_declared(shape, dtype, chunk)[sides].copy()


def _combined(combine: Any, *parts: Any) -> Any:
    with numpy.errstate(all="ignore"):
        return numpy.asarray(functools.reduce(combine, parts))


def _checked(chunk: Any, *checks: object) -> Any:
    return chunk
