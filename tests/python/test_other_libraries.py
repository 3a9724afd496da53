"""JAX, CuPy, and any other library that speaks DLPack."""

import gridfuse
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal

TEXT = """
def turn(x, y=0):
    return x.T + y, [x.max()]

def increment(x):
    x += 1

def position(x):
    return argmax(x)
"""
X = np.arange(24, dtype=np.float32).reshape(2, 3, 4)


@pytest.fixture(scope="module")
def program():
    return gridfuse.compile(TEXT)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "int32", "uint8"])
def test_jax_arrays_give_jax_arrays(program, dtype):
    x = jnp.asarray(X, dtype)
    turned, [top] = program.turn(x, y=x.T)
    assert isinstance(turned, jax.Array) and isinstance(top, jax.Array)
    assert turned.dtype == x.dtype and top.shape == ()
    assert_array_equal(jax.jit(lambda a: a + 1)(turned), 2 * x.T + 1)
    assert top == 23


def test_an_empty_jax_array():
    assert gridfuse.jit(lambda x: x + 1)(jnp.zeros((0, 3))).shape == (0, 3)


def test_what_jax_would_lose(program):
    x = jnp.asarray(X)
    with pytest.raises(gridfuse.CallError, match="cannot be written"):
        program.increment(x)
    with pytest.raises(gridfuse.CallError, match="cannot be written"):
        program.turn(X, out=(x.T, None))
    with pytest.raises(gridfuse.CallError, match="tracer"):
        jax.jit(lambda a: program.turn(a))(x)
    with pytest.raises(gridfuse.CallError, match="narrow a result from int64 to int32"):
        program.position(x)
    assert_array_equal(x, X)
    with jax.enable_x64():
        assert program.position(x).dtype == np.int64


def test_libraries_do_not_mix(program):
    with pytest.raises(gridfuse.CallError, match="jax and torch"):
        program.turn(jnp.ones(3), torch.ones(3))


class Standard:
    """The least that the array API standard asks of an array."""

    def __init__(self, array):
        self.array = array
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__

    def __array_namespace__(self):
        return Standard

    @staticmethod
    def from_dlpack(source):
        return Standard(np.from_dlpack(source))


def test_any_library_of_the_standard(program):
    x = X.copy()
    program.increment(Standard(x[::-1]))
    turned, _ = program.turn(Standard(x))
    assert_array_equal(turned.array, X.T + 1)
    assert turned.array.flags.writeable


def test_a_read_only_array_of_such_a_library_is_read_and_never_written(program):
    x = X.copy()
    x.flags.writeable = False
    assert_array_equal(program.turn(Standard(x))[0].array, X.T)
    with pytest.raises(gridfuse.CallError, match="read-only"):
        program.increment(Standard(x))


def test_cupy_arrays_on_their_current_stream(program):
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.Stream(non_blocking=True):
        x = cupy.asarray(X)[::-1]
        program.increment(x)
        turned, _ = program.turn(x)
        assert_array_equal(turned.get(), X[::-1].T + 1)
