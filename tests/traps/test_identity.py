"""`grad` is by the value that a variable holds, which a branch may have left as an older one."""

import gridfuse
import numpy as np
import pytest
import torch

TEXT = """
def scalar_set_with_the_loss(x, n):
    if n > 1:
        a = x[0] * 2
        loss = a * a
    else:
        a = x[1] * 3
        loss = a * a * a
    return grad(loss + a, a)

def scalar_picked_by_data(x, n):
    a, b = x[0] * n, x[1] * 1
    loss = a * a * b
    larger = a if a > b else b
    return grad(loss + larger, larger)

def left_alone(x, n):
    loss = sum(x**2)
    if n > 1:
        x = x * 2
    return grad(loss + sum(x), x)

def left_alone_twice(x, n):
    loss = sum(x**2)
    if n > 0:
        x = x * 2
    loss = loss + sum(x**3)
    if n > 1:
        x = x * x
    return grad(loss + sum(x), x)

def swapped(x, n):
    a, b = x * 2, x * 3
    loss = sum(a * a * b)
    for k in 0, 1:
        if n > k:
            a, b = b, a
    return grad(loss + sum(a), a)

def not_assigned_into(x, n):
    y = x * 1
    loss = sum(y + y)
    if n > 1:
        y[0] = 7
    return grad(loss + sum(y), y) * (n < 2)

def loop_that_may_not_run(x, n):
    u = x
    for _ in range(n):
        u = u * 2
    return grad(sum(u * x), u)

def while_that_may_not_run(x, n):
    u = x
    while u[0] < n:
        u = u * 2
    return grad(sum(u * x), u)

def in_a_loop(x, n):
    for k in range(n):
        loss = sum(x**2)
        if k % 2 == 1:
            x = x * 3
        x = x - 0.125 * grad(loss + sum(x), x)
    return x
"""
NAMES = [line[4:].split("(")[0] for line in TEXT.splitlines() if line.startswith("def ")]


@pytest.mark.parametrize("name", NAMES)
def test_against_torch(name, device):
    in_torch = {"grad": lambda loss, x: torch.autograd.grad(loss, x)[0]}
    exec(TEXT, in_torch)
    function = gridfuse.compile(TEXT, device=device)[name]
    x = np.array([1.5, 2.0])
    for n in range(4):
        expected = in_torch[name](torch.tensor(x, requires_grad=True), n)
        np.testing.assert_array_equal(function(x, n), expected.detach())


def test_a_loss_from_before_a_loop_is_no_loss_of_its_result():
    text = "def f(x, n):\n loss = sum(x)\n for _ in range(n): x = x * 2\n return grad(loss, x)"
    with pytest.raises(gridfuse.CompileError, match="does not depend"):
        gridfuse.compile(text).f(np.ones(2), 2)
