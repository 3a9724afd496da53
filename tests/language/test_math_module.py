"""Python's `math` raises where NumPy's functions give NaN or infinity."""

import itertools
import math

import gridfuse
import numpy as np
import pytest
from numpy import inf, nan

EDGES = [0.0, -0.0, 0.5, 1.0, -1.0, 2.0, -2.5, 709.0, 711.0, -711.0, 1024.0, inf, -inf, nan]
UNARY = ["acos", "acosh", "asin", "atanh", "cos", "cosh", "exp", "exp2", "expm1"]
UNARY += ["log", "log10", "log1p", "log2", "sin", "sinh", "sqrt", "tan"]
ERRORS = {
    ValueError: "math domain error",
    OverflowError: "math range error",
    ZeroDivisionError: "division by zero",
}


def assert_as_in_python(function, name, values):
    try:
        expected = getattr(math, name)(*values)
    except tuple(ERRORS) as error:
        with pytest.raises(gridfuse.CallError, match=f":3:.*{ERRORS[type(error)]}"):
            function(*values)
    else:
        np.testing.assert_allclose(function(*values), expected, rtol=1e-14, err_msg=str(values))


@pytest.mark.parametrize(
    ("name", "arity"), [*((name, 1) for name in UNARY), ("pow", 2), ("fmod", 2), ("log", 2)]
)
def test_errors_are_pythons(name, arity, device):
    of_elements = f"import math\ndef f(x):\n return [math.{name}(*x[i]) for i in grid(len(x))]"
    of_numbers = f"import math\ndef f(*x):\n return math.{name}(*x)"
    elementwise = gridfuse.compile(of_elements, device=device).f
    direct = gridfuse.compile(of_numbers, device=device).f
    for values in itertools.product(EDGES if arity == 1 else EDGES[::2] + [1.0], repeat=arity):
        assert_as_in_python(lambda *x: elementwise(np.array([x]))[0], name, values)
        if device == "cpu":
            assert_as_in_python(direct, name, values)


def test_an_arm_that_is_not_taken_raises_nothing(device):
    text = "import math\ndef f(x): return [math.sqrt(x[i]) if x[i] > 0 else 0 for i in grid(2)]"
    assert gridfuse.compile(text, device=device).f(np.array([-1.0, 4.0])).tolist() == [0, 2]


def test_a_function_of_a_counter_needs_no_check(cli):
    program = """
import math
def f(u: f32[N], steps: int, dt: float):
    for t in range(steps):
        pulse = math.exp(-((t * dt - 3) ** 2) / 2) * math.sin(2 * math.pi * t * dt)
        u = u + pulse * math.sqrt(t) / math.log(t + 2.5)
    return u
"""
    graph = cli("compile", "f.expr", "steps=5", "dt=0.1", "--emit", "ir", program=program).stdout
    assert "sin(" in graph
    assert "math" not in "".join(line for line in graph.splitlines() if "check(" in line)
