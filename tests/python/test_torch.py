"""PyTorch: tensors, autograd and torch.compile."""

from pathlib import Path

import gridfuse
import ml_dtypes
import numpy as np
import pytest
import torch
from torch.autograd import forward_ad, gradcheck, gradgradcheck
from torch.nn.functional import grid_sample
from torch.testing import assert_close

EXAMPLES = Path(__file__).parents[2] / "examples"
TEXT = """
def double(x):
    return x + x

def increment(x, by):
    x += by

def layer(x, weights, gain=1.0):
    w, b = weights
    y = gain * tanh(x[:, 1:] * x[:, :-1] * w + b)
    return y, [sum(y * y), argmax(y)]

def staged(x):
    return (x / sum(x))[::-1]
"""
needs_gpu = pytest.mark.skipif(not Path("/dev/nvidiactl").exists(), reason="needs a real GPU")


@pytest.fixture(scope="module")
def program():
    return gridfuse.compile(TEXT)


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=needs_gpu)])
def place(request):
    torch.manual_seed(0)
    return request.param


def layer(x, weights, gain=1.0):
    y = gain * torch.tanh(x[:, 1:] * x[:, :-1] * weights[0] + weights[1])
    return y, [(y * y).sum(), y.argmax()]


def layer_inputs(place):
    shapes = [(3, 5), (4,), ()]
    return [torch.randn(s, dtype=torch.float64, device=place, requires_grad=True) for s in shapes]


@pytest.mark.parametrize(
    "dtype", ["bool", "uint8", "int8", "int16", "int32", "int64", "half", "bfloat16", "double"]
)
def test_every_type(program, place, dtype):
    x = torch.arange(5, device=place).to(getattr(torch, dtype))
    assert_close(program.double(x), x + x, rtol=0, atol=0)


@pytest.mark.parametrize("shape", [(0, 3), (3, 4), (300, 400)], ids=["empty", "small", "large"])
def test_any_strides(program, place, shape):
    x = torch.randn(shape, device=place)
    for view in (x, x.T, x[:, 1::2], x[None].expand(2, *shape), x.sum()):
        assert_close(program.double(view), view + view, rtol=0, atol=0)


def test_host_tensors_on_each_device(device):
    x = torch.randn(3, 4)
    assert_close(gridfuse.compile(TEXT, device=device).double(x), x + x)


def test_numpy_arguments_may_join_tensors(program):
    x, w = torch.ones(2, 3, dtype=torch.float64, requires_grad=True), np.ones(2)
    loss = program.layer(x, (w, np.float64(0)))[1][0]
    w[:] = 0  # after the call, so of no account
    expected = layer(x, (1, 0))[1][0]
    assert_close(torch.autograd.grad(loss, x), torch.autograd.grad(expected, x))


def test_numpy_scalars_may_join_tensors_anywhere(program, place):
    x = torch.zeros(3, device=place)
    program.increment(x, np.float32(2))
    assert x.tolist() == [2, 2, 2]


def test_writes_bump_the_version(program, place):
    x, by, out = (
        torch.ones(3, device=place),
        torch.ones(3, device=place),
        torch.ones(3, device=place),
    )
    loss = (torch.ones_like(x, requires_grad=True) * x).sum()
    program.increment(x, by)
    assert program.double(by, out=out) is out
    assert (x._version, by._version, out._version) == (1, 0, 1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_an_optimiser_step_under_no_grad(program):
    weight = torch.nn.Parameter(torch.ones(3))
    with pytest.raises(gridfuse.CallError, match="assigns into an argument"):
        program.increment(weight, 1)
    with pytest.raises(gridfuse.CallError, match="out="):
        program.double(weight, out=torch.empty(3))
    with torch.no_grad():
        program.increment(weight, 1)
    with torch.inference_mode():
        program.increment(program.double(weight), 1)
    assert weight.tolist() == [2, 2, 2]


class Labelled(torch.Tensor):
    pass


def test_a_plain_subclass(program):
    x = torch.ones(3, requires_grad=True)
    program.double(x.as_subclass(Labelled)).sum().backward()
    assert x.grad.tolist() == [2, 2, 2]


REFUSED = {
    "negative bit": lambda: torch.ones(3, dtype=torch.complex64).conj().imag,
    "conjugate bit": lambda: torch.ones(3, dtype=torch.complex64).conj(),
    "dense": lambda: torch.eye(3).to_sparse(),
    "meta": lambda: torch.ones(3, device="meta"),
    "float8": lambda: torch.ones(3).to(torch.float8_e5m2),
    "memory": lambda: torch._efficientzerotensor(3),
}


@pytest.mark.parametrize("words", REFUSED)
def test_refused_tensors(program, words):
    with pytest.raises(gridfuse.CallError, match=words):
        program.double(REFUSED[words]())


@pytest.mark.filterwarnings("ignore")
def test_transforms_that_would_miss_a_call(program):
    x = torch.ones(2, 3)
    with pytest.raises(gridfuse.CallError, match="vmap"):
        torch.vmap(lambda row: program.double(row))(x)
    with forward_ad.dual_level(), pytest.raises(gridfuse.CallError, match="forward-mode"):
        program.double(forward_ad.make_dual(x, x))
    if hasattr(torch.jit, "trace"):
        with pytest.raises(gridfuse.CallError, match="jit.trace"):
            torch.jit.trace(lambda x: program.double(x), x)


def test_first_and_second_derivatives(program, place):
    def call(x, w, b):
        y, [loss, index] = program.layer(x, weights=(w, b), gain=0.5)
        assert not index.requires_grad
        return y, loss

    assert gradcheck(call, layer_inputs(place))
    assert gradgradcheck(call, layer_inputs(place))


def test_an_argument_that_does_not_matter_gets_zeros():
    x, y = torch.ones(3, requires_grad=True), torch.ones(2, requires_grad=True)
    gridfuse.jit(lambda x, y: 3 * x)(x, y).sum().backward()
    assert x.grad.tolist() == [3, 3, 3] and y.grad.tolist() == [0, 0]


def test_the_backward_pass_is_of_the_function_as_it_was():
    gain = 2
    f = gridfuse.jit(lambda x: gain * x)
    x = torch.ones(1, requires_grad=True)
    first = f(x)
    gain = 10
    (first + f(x)).backward()
    assert x.grad.item() == 12


@pytest.mark.parametrize("backend", ["eager", "aot_eager"])
def test_torch_compile_makes_one_graph(program, place, backend):
    def step(function, x, w, b):
        y, [loss, _] = function(x.sin(), (w, b), gain=0.5)
        return y.cos().sum() + loss

    compiled = torch.compile(lambda *a: step(program.layer, *a), backend=backend, fullgraph=True)
    torch.compiler.reset()
    x, w, b = layer_inputs(place)
    for inputs in ((x, w, b), (x.repeat(2, 1), w, b)):
        actual, expected = compiled(*inputs), step(layer, *inputs)
        assert_close(actual, expected)
        assert_close(torch.autograd.grad(actual, inputs), torch.autograd.grad(expected, inputs))


def test_torch_compile_sees_writes_of_functions_never_called_before():
    program = gridfuse.compile(TEXT)
    triple = gridfuse.jit(lambda x: 3 * x)

    @torch.compile(backend="aot_eager", fullgraph=True)
    def step(x):
        before = x * 1
        program.increment(x, 1)
        return triple(before) + x

    x = torch.ones(3)
    assert step(x).tolist() == [5, 5, 5] and x.tolist() == [2, 2, 2]


def test_torch_compile_never_keeps_a_stale_constant():
    gain = 2
    f = gridfuse.jit(lambda x: gain * x)
    compiled = torch.compile(lambda x: f(x).sum(), backend="aot_eager", fullgraph=True)
    x = torch.ones(1, requires_grad=True)
    assert compiled(x).item() == 2
    gain = 5
    assert compiled(x).item() == 5 and torch.autograd.grad(compiled(x), x)[0].item() == 5


def triplane(points, *planes):
    def features(plane, a, b):
        where_to = points[:, None][..., [b, a]]
        return grid_sample(plane, where_to, align_corners=True)[:, :, 0].transpose(1, 2)

    return sum(features(p, *axes) for p, axes in zip(planes, ((1, 2), (0, 2), (0, 1))))


def train(sample, place):
    torch.manual_seed(0)
    planes = [torch.nn.Parameter(0.1 * torch.randn(1, 4, 8, 8).to(place)) for _ in range(3)]
    head = torch.nn.Linear(4, 1).to(place)
    optimiser = torch.optim.Adam([*planes, *head.parameters()], lr=0.03)
    losses = []
    for _ in range(60):
        points = (2 * torch.rand(1, 256, 3) - 1).to(place)
        loss = (head(sample(points, *planes)) - points.norm(dim=-1, keepdim=True)).square().mean()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        losses.append(loss.item())
    return losses


def test_a_triplane_layer_trains_as_pytorchs_does(place):
    losses = train(gridfuse.load(EXAMPLES / "triplane.expr").triplane, place)
    assert losses[-1] < losses[0] / 100
    np.testing.assert_allclose(losses, train(triplane, place), rtol=1e-3)


@needs_gpu
def test_work_is_ordered_on_the_current_stream(program):
    x = torch.zeros(1 << 20, device="cuda")
    program.double(x)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(100_000_000)
        x += 1
        assert program.double(x).min().item() == 2


@needs_gpu
def test_a_call_with_scratch_is_captured_in_a_cuda_graph(program):
    x = torch.rand(1 << 20, device="cuda")
    program.staged(x)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = program.staged(x)
    x.uniform_()
    graph.replay()
    assert_close(result, (x / x.sum()).flip(0))


def test_a_type_as_an_argument():
    convert = gridfuse.compile("def convert(x, kind): return x.astype(kind)").convert
    assert convert(torch.ones(2), torch.bfloat16).dtype == torch.bfloat16
    with pytest.raises(gridfuse.CallError, match="float8_e5m2 are not supported"):
        convert(torch.ones(2), torch.float8_e5m2)


def test_numpys_bfloat16_beside_a_gradient():
    x, weights = torch.ones(2, requires_grad=True), np.array([2, 3], ml_dtypes.bfloat16)
    gridfuse.compile("def f(x, weights): return x @ weights").f(x, weights).backward()
    assert x.grad.tolist() == [2, 3]


def test_a_graphs_backward_pass_has_the_globals_of_its_forward_pass():
    rate = 2.0
    scaled = gridfuse.jit(lambda x: rate * x * x)
    x = torch.ones(3, requires_grad=True)
    loss = torch.compile(lambda x: scaled(x).sum(), backend="aot_eager")(x)
    rate = 3.0
    loss.backward()
    assert x.grad.tolist() == [4, 4, 4]
