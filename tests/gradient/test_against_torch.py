"""The same text runs in gridfuse and in PyTorch, and is differentiated twice."""

import textwrap

import gridfuse
import numpy as np
import pytest
import torch

# Each takes x and y, of one shape and between 0.1 and 0.9, and a number n. It assigns `out`.
PROGRAMS = {
    "exponentials": "out = exp(x) + exp2(y) * expm1(x) + log(x) * log2(y) - log10(x) * log1p(y)",
    "circular": "out = sin(x) * cos(y) + tan(x) + asin(x) * acos(y) + atan(x) * atan2(x, -y)",
    "hyperbolic": "out = sinh(x) * cosh(y) + tanh(x) + asinh(x) * acosh(1 + y) + atanh(x)",
    "powers": "out = sqrt(x) / y + x**y + x**5 + 2**y + hypot(x, y) + erf(x) + x ** (-1.5)",
    "signs": "out = abs(x - 0.5) * copysign(x, y - 0.5) + (3 * x) % y",
    "extremes": "out = maximum(x, y) * minimum(x, 2 * y) + x.max() * y.min()",
    "broadcast": "out = (x - x.mean(1)[:, None]) / y.sum(0) * x[0, 1] + y[2] * x.prod(0)",
    "stencil": "out = x[1:, :-1] * y[:-1, 1:] - x[:-1, 1:] ** 2 + x[1:, ::2].sum()",
    "reshape": "out = x.reshape(-1)[1:] * y.T.reshape(-1)[:-1]",
    "products": "out = tanh(x @ y.T) @ x",
    "gather": "out = x[[3, 0, 0, 1]] * y[:, [4, 4, 0, 1, 2]]",
    "assignment": """
        out = x * 1
        out[1:, ::2] = y[:-1, ::2] * x[1:, ::2]
        out[0] += y[1]
        out[[0, 2]] = sin(x[:2])
    """,
    "time loop": """
        out, before = x * 1, y * 1
        for t in range(n):
            after = out * 1
            after[1:-1] = 0.4 * (out[2:] + out[:-2]) * y[1:-1] - before[1:-1] / (t + 1)
            out, before = after, sin(out)
    """,
    "rows": """
        out = x * 1
        for i in range(1, len(x)):
            out[i] = x[i] - y[i] / (out[i - 1] + 2)
    """,
    "record": """
        out, state = x * y, x[0] * 1
        for t in range(n):
            state = sin(state) * y[t]
            out[n - t, 1:] = state[:-1]
    """,
    "table": """
        out = x * 1
        for i in range(1, x.shape[0]):
            for j in range(i, x.shape[1]):
                out[i, j] = y[i, j] + log(exp(out[i - 1, j] * 1) + exp(out[i, j - 1] * 1))
    """,
    "while": """
        out = x + 3
        while out.sum() > 30:
            out = sqrt(out) + 0.2 * y
    """,
    "break": """
        out = x * 1
        for t in range(50):
            if out.sum() > 40:
                break
            if t % 2 == 0:
                continue
            out = out + y * tanh(out)
    """,
    "branch": """
        if x.sum() > y.sum():
            out = x * y
        else:
            out = sqrt(x - 0.05) / y
        if n > 2:
            out = out * out[0]
    """,
    "descent": """
        out = x * y
        for _ in range(n):
            out = out - 0.1 * grad((sin(out[1:] - out[:-1]) * y[1:]).sum(), out)
    """,
}

TEMPLATE = """
def f(x, y, n: int):
{}
    loss = sin(out).sum()
    dx, dy = grad(loss, (x, y))
    return (loss, dx, dy, *grad((dx * dy).sum(), (x, y)))
"""


def torch_grad(loss, by):
    gradients = torch.autograd.grad(loss, by, create_graph=True, materialize_grads=True)
    return gradients if isinstance(by, tuple) else gradients[0]


@pytest.mark.parametrize("name", PROGRAMS)
def test_first_and_second_derivatives(device, name):
    text = TEMPLATE.format(textwrap.indent(textwrap.dedent(PROGRAMS[name]).strip(), "    "))
    x, y = np.random.default_rng(0).uniform(0.1, 0.9, (2, 4, 5))
    scope = {key: value for key, value in vars(torch).items() if key not in ("int", "range")}
    scope["grad"] = torch_grad
    exec(text, scope)
    expected = scope["f"](*(torch.tensor(a, requires_grad=True) for a in (x, y)), 3)
    for got, wanted in zip(gridfuse.compile(text, device=device).f(x, y, 3), expected, strict=True):
        np.testing.assert_allclose(got, wanted.detach(), rtol=1e-9, atol=1e-11)
