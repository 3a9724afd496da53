"""`@gridfuse.jit`: what it captures, when it recompiles, and where its errors point."""

import copy
import functools
import importlib.util
import linecache
import math
import os
import pickle
import re
import sys
import types

import gridfuse
import ml_dtypes
import numpy as np
import pytest
from numpy import sin as sine
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

X = np.linspace(0, 1, 7)
RATE = 0.5


def scaled(x, by=2 * RATE):
    return RATE * by * x


@gridfuse.jit
def energy(u: np.ndarray) -> np.ndarray:
    """Of a string."""
    return np.sum(scaled(u[1:] - u[:-1]) ** 2)


def agrees(function, *args):
    assert_allclose(function(*args), function.__wrapped__(*args), rtol=1e-14)


def import_file(path, text):
    path.write_text(text)
    specification = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(specification)
    specification.loader.exec_module(module)
    return module


def test_it_looks_like_the_function():
    agrees(energy, X)
    assert (energy.__name__, energy.__doc__) == ("energy", "Of a string.")
    assert pickle.loads(pickle.dumps(energy)) is energy


def test_device(device):
    agrees(gridfuse.jit(device=device)(scaled), X)


def test_library_names_however_they_were_imported():
    norm, real = np.linalg.norm, np.float32

    @gridfuse.jit
    def f(x):
        windows = sliding_window_view(sine(x), 3)
        return norm(windows) * math.pi + len(x) + abs(x).astype(real)

    agrees(f, X)


def test_the_languages_own_names():
    @gridfuse.jit
    def f(x):
        return grad(sum(x[i] ** 2 for i in gridfuse.grid(len(x))), x)  # noqa: F821

    assert_array_equal(f(X), 2 * X)


def test_annotations_name_sizes():
    N = "a global that is no size"  # noqa: F841

    @gridfuse.jit
    def f(x: "f64[N]", n: int):  # noqa: F821
        return x * N + n

    assert_array_equal(f(X, 1), X * 7 + 1)
    with pytest.raises(gridfuse.CallError):
        f(X.astype(np.float32), 1)


CONSTANTS = [
    -3,
    1e-300,
    -math.inf,
    True,
    np.float32(0.1),
    np.uint8(200),
    X[::-1],
    np.eye(7, dtype="i1"),
]


@pytest.mark.parametrize("constant", CONSTANTS, ids=range(len(CONSTANTS)))
def test_constants_keep_their_type_and_value(constant):
    f = gridfuse.jit(lambda x: x * constant**2)
    x = X.astype(np.float32) + 1
    assert_array_equal(f(x), x * constant**2, strict=True)


def test_captured_text_stays_text():
    mode = "a'\"\\\n{b}"
    assert gridfuse.jit(lambda given: 1 if given == mode else 0)(mode) == 1


def test_a_changed_global_is_seen_through_a_helper(monkeypatch):
    before = energy(X)
    monkeypatch.setitem(globals(), "RATE", 1.0)
    assert_allclose(energy(X), 4 * before)
    monkeypatch.setitem(globals(), "scaled", lambda x: 0 * x)
    assert energy(X) == 0
    monkeypatch.undo()
    compiles = gridfuse.stats()["compiles"]
    assert energy(X) == before and gridfuse.stats()["compiles"] == compiles


def test_a_new_global_hides_the_library(monkeypatch):
    f = gridfuse.jit(lambda x: abs(x))
    assert_array_equal(f(-X), X)
    monkeypatch.setitem(globals(), "abs", np.negative)
    assert_array_equal(f(X), -X)


def test_closures_attributes_lists_and_arrays_are_never_stale():
    shift, settings, weights, kernel = 1, types.SimpleNamespace(gain=2), [1, [2]], np.ones(7)

    @gridfuse.jit
    def f(x):
        return (x + shift) * settings.gain + weights[1][0] * kernel

    agrees(f, X)
    shift = 5
    agrees(f, X)
    settings.gain = 3
    agrees(f, X)
    weights[1][0] = 9
    agrees(f, X)
    kernel[3] = -4
    agrees(f, X)


def test_helpers_from_other_files_keep_their_own_globals(tmp_path):
    other = import_file(
        tmp_path / "other.py", "RATE = 10\nsum = 3\ndef scaled(x):\n    return RATE * x + sum\n"
    )

    @gridfuse.jit
    def f(x):
        return other.scaled(x) + scaled(x) + sum((RATE, 1)) + other.RATE

    agrees(f, X)
    other.RATE = 11
    agrees(f, X)


def test_closures_of_one_definition_and_jit_helpers():
    def adder(n):
        def add(x):
            return x + n

        return add

    one, two = adder(1), gridfuse.jit(adder(2))
    agrees(gridfuse.jit(lambda x: one(x) * two(x)), X)


def test_defaults_that_are_types_and_functions(tmp_path):
    other = import_file(tmp_path / "other.py", "def square(x):\n    return x * x\n")

    @gridfuse.jit
    def f(x, then=other.square, *, dtype=np.float32, first=special.erf):
        return then(first(x)).astype(dtype)

    agrees(f, X)
    agrees(gridfuse.jit(other.square), X)


def test_a_method_is_refused():
    with pytest.raises(gridfuse.CompileError, match="is a method"):
        gridfuse.jit(lambda self, x: x)


def test_a_captured_array_cannot_be_written():
    state = np.zeros(7)

    @gridfuse.jit
    def f(x):
        state[:] = x

    with pytest.raises(gridfuse.CompileError, match="cannot be assigned into"):
        f(X)


def test_recursion():
    @gridfuse.jit
    def power(x, n):
        return x if n == 1 else x * power(x, n - 1)

    assert_allclose(power(X, 3), X**3)


def test_lambdas_on_one_line():
    first, second = gridfuse.jit(lambda x: x + 1), gridfuse.jit(lambda x, k=RATE: x * k)
    agrees(first, X)
    agrees(second, X)


def test_local_names_hide_globals():
    @gridfuse.jit
    def f(x):
        os = [types * x for types in (1, 2)]
        return os[1] + (lambda re: re + RATE)(x)

    agrees(f, X)


def test_a_notebook_cell(monkeypatch):
    cell = "@gridfuse.jit\ndef f(x):\n    return x + 1\n"
    monkeypatch.setitem(linecache.cache, "<cell>", (0, None, cell.splitlines(True), "<cell>"))
    names = {"gridfuse": gridfuse}
    exec(compile(cell, "<cell>", "exec"), names)
    agrees(names["f"], X)
    with pytest.raises(gridfuse.CompileError, match="source of f is not available"):
        exec(compile(cell, "<nowhere>", "exec"), names)


def test_errors_point_into_the_users_files(tmp_path):
    other = import_file(tmp_path / "other.py", "\n\ndef broken(x):\n    return x + missing\n")

    @gridfuse.jit
    def f(x):
        return x + absent  # noqa: F821

    line = f.__wrapped__.__code__.co_firstlineno + 2
    with pytest.raises(gridfuse.CompileError, match=re.escape(f"{__file__}:{line}:20: error")):
        f(X)
    with pytest.raises(gridfuse.CompileError, match=r"other\.py:4:16: error"):
        gridfuse.jit(lambda x: other.broken(x))(X)
    with pytest.raises(gridfuse.CompileError, match=r"test_jit\.py:\d+:36: error"):
        gridfuse.jit(lambda x: x + absent)(X)  # noqa: F821


@pytest.mark.parametrize("value", [np.zeros(2000), {"a": 1}, np.ma.zeros(3), os.getpid])
def test_what_cannot_be_captured(value):
    with pytest.raises(gridfuse.CompileError, match=r"test_jit\.py:\d+:\d+: .*capture 'value'"):
        gridfuse.jit(lambda x: x + value)(X)


def test_a_file_edited_after_its_import(tmp_path):
    path = tmp_path / "edited.py"
    module = import_file(path, "def f(x):\n    return x + 1\n")
    early = gridfuse.jit(module.f)
    path.write_text("def f(x):\n    return x + 100\n")
    agrees(early, X)
    with pytest.raises(gridfuse.CompileError, match="has changed"):
        gridfuse.jit(module.f)


@pytest.mark.parametrize("function", [np.polynomial.polynomial.polyval, np.emath.power, np.ma.dot])
def test_a_function_that_only_shares_a_name_with_numpys(function):
    with pytest.raises(gridfuse.CompileError, match=r"numpy\.\w+.* is not in the language"):
        gridfuse.jit(lambda x: function(x, x))(X)


def test_captured_bfloat16():
    weights = X.astype(ml_dtypes.bfloat16)
    first, kind = weights[1], ml_dtypes.bfloat16
    agrees(gridfuse.jit(lambda x: x * weights + x.astype(kind) * first), X)


def test_new_keyword_defaults():
    @gridfuse.jit
    def f(x, *, by=1):
        return x * by

    agrees(f, X)
    f.__wrapped__.__kwdefaults__ = {"by": 2}
    agrees(f, X)


def test_a_size_is_not_a_helpers_global():
    @gridfuse.jit
    def f(x: "float64[RATE]"):  # noqa: F821
        return scaled(x) + RATE

    assert_allclose(f(X), scaled(X) + len(X))


def test_a_function_that_cannot_be_imported_pickles_with_its_text(monkeypatch):
    rate = 2
    f = gridfuse.jit(lambda x: rate * x)
    f.__module__, f.__wrapped__.__qualname__ = "__main__", "from_a_script"
    monkeypatch.setattr(sys.modules["__main__"], "from_a_script", f, raising=False)
    pickled = pickle.dumps(f)
    monkeypatch.undo()
    rate = 3
    assert_array_equal(pickle.loads(pickled)(X), 2 * X)
    assert copy.copy(f) is copy.deepcopy(f) is f


def test_an_assignment_to_a_python_object_is_refused():
    state = types.SimpleNamespace(k=1.0)

    def f(x):
        state.k = 5.0
        return x

    with pytest.raises(gridfuse.CompileError, match="cannot assign to a Python object"):
        gridfuse.jit(f)(X)


def test_a_wrapper_is_not_taken_for_what_it_wraps():
    @functools.wraps(np.linalg.norm)
    def norm(x):
        return np.linalg.norm(x) + 1

    @functools.wraps(math.sqrt)
    def root(x):
        return math.sqrt(x) + 1

    def f(x):
        return norm(x) + root(4.0)

    assert_allclose(gridfuse.jit(f)(X), f(X))


def test_a_keyword_default_that_changes_is_seen_with_its_sign():
    def f(x, *, sign=1.0):
        return np.copysign(x, sign)

    compiled = gridfuse.jit(f)
    assert_array_equal(compiled(X), X)
    f.__kwdefaults__["sign"] = -np.nan
    assert_array_equal(compiled(X), -X)
