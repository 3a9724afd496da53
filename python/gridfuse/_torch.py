"""PyTorch's tensors on the general path: what cannot be shared, and autograd."""

from collections.abc import Sequence
from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensor
from torch._subclasses.functional_tensor import FunctionalTensor
from torch.autograd import forward_ad

from ._arrays import View, arrays_in, replace_arrays, short_type_name
from ._call import Call
from ._errors import CallError
from ._libraries import Library

_CAN_TRACE = hasattr(torch.jit, "trace")


class Torch(Library):
    def plain(self, array: Any) -> object:
        if not isinstance(array, torch.Tensor):
            return super().plain(array)
        if problem := _problem_with(array):
            raise CallError(problem)
        short_type_name(_type_name(array))
        if is_traced(array) or type(array) in (torch.Tensor, torch.nn.Parameter):
            return array
        return array.as_subclass(torch.Tensor)

    def outline(self, call: Call) -> Call:
        return outline(call)

    def detached(self, call: Call, runs: bool) -> Call:
        return call.with_arrays([a.detach() if _is_tensor(a) else a for a in call.arrays()])

    def run(self, call: Call) -> Any:
        return _run(call)


def is_traced(array: object) -> bool:
    """Whether this stands for a tensor while torch.compile or torch.export builds a graph."""
    return isinstance(array, (FakeTensor, FunctionalTensor))


def outline(call: Call) -> Call:
    """The call with views for its tensors, which may have no memory or may need gradients."""
    return call.with_arrays([_view(a) if _is_tensor(a) else a for a in call.arrays()])


def empty_on_gpu(shape: tuple[int, ...], strides: tuple[int, ...], dtype: Any, gpu: int) -> Any:
    return torch.empty_strided(shape, strides, dtype=dtype, device=torch.device("cuda", gpu))


def _is_tensor(array: object) -> bool:
    return isinstance(array, torch.Tensor)


def _type_name(tensor: Any) -> str:
    return str(tensor.dtype).removeprefix("torch.")


def _view(tensor: Any) -> View:
    shape, strides = tuple(map(int, tensor.shape)), tuple(map(int, tensor.stride()))
    gpu = tensor.device.index if tensor.is_cuda else None
    return View(0, short_type_name(_type_name(tensor)), shape, strides, gpu, None)


def _problem_with(tensor: Any) -> str | None:
    if tensor.is_conj():
        return "a tensor has its conjugate bit set: pass t.resolve_conj()"
    if tensor.is_neg():
        return "a tensor has its negative bit set: pass t.resolve_neg()"
    if tensor.layout != torch.strided or tensor.is_nested:
        return "only dense tensors are supported"
    if not (tensor.is_cpu or tensor.is_cuda):
        return f"tensors on the device {tensor.device} are not supported"
    if torch._C._functorch.is_functorch_wrapped_tensor(tensor):
        return "torch.func's transforms, such as vmap, cannot see into a gridfuse call"
    if forward_ad._current_level >= 0:
        return "forward-mode autograd cannot see into a gridfuse call"
    if _CAN_TRACE and torch.jit.is_tracing():
        return "torch.jit.trace cannot record a gridfuse call: use torch.compile"
    kind = type(tensor)
    if kind.__torch_dispatch__ is not torch.Tensor.__torch_dispatch__ and not is_traced(tensor):
        return f"a {kind.__name__} would lose its meaning: pass a plain tensor"
    return None


def _needs_gradient(array: Any) -> bool:
    return _is_tensor(array) and bool(array.requires_grad)


def _tensor_copy(array: Any) -> Any:
    """Nothing would notice a NumPy array changing before the backward pass."""
    copy = array[...].copy()
    if copy.dtype.name == "bfloat16":
        return torch.from_numpy(copy.view("int16")).view(torch.bfloat16)
    return torch.from_numpy(copy)


def _run(call: Call) -> Any:
    arrays = call.arrays()
    out = [] if call.out is None else arrays_in(call.out)
    if not (torch.is_grad_enabled() and any(map(_needs_gradient, arrays + out))):
        return _execute(call, arrays)
    if out:
        raise CallError("out= cannot be used with tensors that require a gradient")
    tensors = [a if _is_tensor(a) else _tensor_copy(a) for a in arrays]
    nest: list[Any] = []
    results = _Differentiable.apply((call, nest), *tensors)
    return replace_arrays(nest[0], results)


def _execute(call: Call, arrays: Sequence[Any]) -> Any:
    if any(map(is_traced, arrays)):
        from ._torch_compile import record

        return record(call)
    return call.invoke("run")


class _Differentiable(torch.autograd.Function):  # type: ignore[misc]
    """Saves only the arguments. The backward pass is a call too, so it can be differentiated."""

    @staticmethod
    def forward(context: Any, task: tuple[Call, list[Any]], *tensors: Any) -> tuple[Any, ...]:
        """Gives the results flat, as autograd needs them, and appends their nesting to the list."""
        call, nest = task[0].with_arrays(tensors), task[1]
        shapes, written = (outline(call) if any(map(is_traced, tensors)) else call).shapes()
        if any(written):
            raise CallError(
                f"{call.function.__name__} assigns into an argument, which autograd cannot follow: "
                "work on a copy, or call it under torch.no_grad()"
            )
        nest.append(shapes)
        results = tuple(arrays_in(_execute(call, tensors)))
        context.call = call.with_arrays([...] * len(tensors))
        context.save_for_backward(*tensors)
        context.set_materialize_grads(False)
        exact = [r for r in results if not (r.is_floating_point() or r.is_complex())]
        context.mark_non_differentiable(*exact)
        return results

    @staticmethod
    def backward(context: Any, *seeds: Any) -> tuple[Any, ...]:
        call = context.call.with_arrays(context.saved_tensors)
        needed = context.needs_input_grad[1:]
        seeds = tuple(
            None if s is None or s._is_zerotensor() else s.resolve_neg().resolve_conj()
            for s in seeds
        )
        if all(seed is None for seed in seeds):
            return (None,) * (1 + len(needed))
        function = call.function._backward(tuple(i for i, flag in enumerate(needed) if flag))
        gradients = iter(_run(Call(function, (*call.values, seeds), (*call.keywords, None))))
        return None, *(next(gradients) if flag else None for flag in needed)
