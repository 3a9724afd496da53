"""Narrow weights are converted inside the kernel that reads them."""

import json
from pathlib import Path

import gridfuse
import numpy as np
import pytest
import torch
import torch.nn.functional as F

EXAMPLE = Path(__file__).parents[2] / "examples" / "quantised.expr"
WEIGHTS = {
    "i8": (torch.int8, "w * scale"),
    "u8": (torch.uint8, "(w.astype(f32) - 3) * scale"),
    "f16": (torch.float16, "w"),
    "bf16": (torch.bfloat16, "w"),
}
# What is computed from the weights, and the shapes of x and of the weights.
USES = {
    "matrix": ("x @ {}", (35, 40), (40, 72)),
    "few rows": ("x @ {}", (3, 40), (40, 72)),
    "one row": ("x @ {}", (1, 40), (40, 150)),
    "layer": ("linear(x, {})", (2, 72), (9, 72)),
    "vector": ("{} @ x", (72,), (9, 72)),
    "ragged vector": ("{} @ x", (21,), (9, 21)),
    "filter": ("conv2d(x, {}, padding=1)", (1, 4, 6, 7), (5, 4, 3, 3)),
}


def operands(dtype, of_x, of_weights):
    torch.manual_seed(0)
    scale = torch.rand(of_weights[0], *[1] * (len(of_weights) - 1))
    return torch.randn(of_x), (10 * torch.rand(of_weights)).to(dtype), scale


def stored_by(function, *arguments):
    return [one["type"] for one in json.loads(function.explain_as("json", *arguments))["stored"]]


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("weights", WEIGHTS)
def test_no_converted_copy_is_stored(backend, weights, use):
    (dtype, decoded), (form, *shapes) = WEIGHTS[weights], USES[use]
    line = form.format(f"({decoded})")
    x, w, scale = operands(dtype, *shapes)
    function = gridfuse.compile(f"def f(x, w, scale): return {line}", device=backend).f
    assert not [kind for kind in stored_by(function, x, w, scale) if kind.startswith("f32")]

    names = {"x": x, "w": w.float(), "scale": scale, "linear": F.linear, "conv2d": F.conv2d}
    expected = eval(line.replace(".astype(f32)", ""), names)
    torch.testing.assert_close(function(x, w, scale), expected, rtol=1e-5, atol=1e-4)


def test_a_loop_converts_them_at_each_step(backend):
    text = """
def f(x, w, scale, steps):
    for _ in range(steps):
        x = tanh((w * scale) @ x)
    return x
"""
    function = gridfuse.compile(text, device=backend).f
    stored = stored_by(function, *operands(torch.int8, (40,), (40, 40)), 3)
    assert not [kind for kind in stored if "," in kind]


@pytest.mark.parametrize("line", ["w @ x", "x @ w.T.copy()", "x[:16] @ w"])
def test_the_bits_do_not_depend_on_the_address(backend, line):
    function = gridfuse.compile(f"def f(x, w): return {line}", device=backend).f
    x, w, _ = operands(torch.float16, (128,), (16, 128))
    shifted = torch.cat([w[0, :1], w.ravel()])[1:].view(w.shape)
    assert torch.equal(function(x, w), function(x, shifted))


def test_the_quantised_network_is_near_the_full_one(device):
    program, rng = gridfuse.load(EXAMPLE, device=device), np.random.default_rng(0)
    x, *weights = rng.standard_normal((3, 24, 24), np.float32) / 5
    weights[1][0] = 0
    layers = [(program.quantise(weight), weight[1]) for weight in weights]
    for ((levels, scale), _), weight in zip(layers, weights, strict=True):
        assert levels.dtype == np.int8
        assert (abs(levels * scale - weight) <= 0.501 * scale).all()

    hidden = F.gelu(torch.from_numpy(x @ weights[0].T + weights[0][1])).numpy()
    expected = hidden @ weights[1].T + weights[1][1]
    np.testing.assert_allclose(program.network(x, layers), expected, atol=0.01)
