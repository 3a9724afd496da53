"""A call as one operator in the graphs of torch.compile. Imported only while it traces."""

from typing import Any

import torch

from . import _general, _torch
from ._arrays import TYPE_NAMES, arrays_in, map_leaves, replace_arrays
from ._call import Call
from ._function import FUNCTIONS

_RECORDED: dict[str, tuple[Call, tuple[bool, ...]]] = {}
"""For each operator in a graph, its call without arrays, and which of them it writes."""


def _call(key: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    args, values = map_leaves(_concrete, (args, tuple(kwargs.values())))
    return _general.run(FUNCTIONS[key]._bind(args, dict(zip(kwargs, values))))


call_in_graph = torch.compiler.allow_in_graph(_call)


def _concrete(leaf: object) -> object:
    """Asking for a symbolic number's value makes the graph hold for that value alone."""
    kinds = {torch.SymInt: int, torch.SymFloat: float, torch.SymBool: bool}
    return kinds[type(leaf)](leaf) if type(leaf) in kinds else leaf


def record(call: Call) -> Any:
    """Adds `call` to the graph that is being traced."""
    results, written = _torch.outline(call).shapes()
    wanted = arrays_in(results)
    given = call.given_results(len(wanted))
    # The graph owns the results, so that the operator has no shapes or strides to promise.
    out = [
        torch.empty_strided(
            like.shape,
            like.strides,
            dtype=getattr(torch, TYPE_NAMES[like.type]),
            device="cpu" if like.gpu is None else f"cuda:{like.gpu}",
        )
        if tensor is None
        else tensor
        for like, tensor in zip(wanted, given)
    ]
    arrays = call.arrays()
    outline = call.with_arrays([...] * len(arrays))._replace(out=None)
    key = repr((call.function._key, outline.values, outline.keywords, written))
    _RECORDED[key] = (outline, written)
    read = [array for array, flag in zip(arrays, written) if not flag]
    _operator(key, read, [array for array, flag in zip(arrays, written) if flag] + out)
    return replace_arrays(results, out)


def _run_recorded(key: str, read: list[Any], written: list[Any]) -> None:
    call, flags = _RECORDED[key]
    remaining_read, remaining_written = iter(read), iter(written)
    arrays = [next(remaining_written if flag else remaining_read) for flag in flags]
    # A backward pass follows the version that ran, even if a global has changed since.
    call.function._last_in_graph = call.function._newest()
    call = call._replace(function=call.function._last_in_graph, out=list(remaining_written))
    call.with_arrays(arrays).invoke("run")


_operator = torch.library.custom_op(
    "gridfuse::call",
    _run_recorded,
    mutates_args=["written"],
    schema="(str key, Tensor[] read, Tensor(a!)[] written) -> ()",
    # A call may wait for the GPU, which a captured graph cannot do.
    tags=[torch.Tag.cudagraph_unsafe],
)
