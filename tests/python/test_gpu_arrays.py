"""The paths for arrays on a GPU, with libraries that need no GPU themselves."""

import subprocess
import sys
from pathlib import Path

import gridfuse
import numpy as np
import pytest
from fake_gpu_arrays import Gpu, Standard, cupy_module, jax_module
from numpy.testing import assert_array_equal

TEXT = """
def update(x, by):
    x += by
    return 2 * x

def spread(x):
    return x[::-1] - sum(x)
"""
X = np.arange(24, dtype=np.float32).reshape(2, 3, 4)


@pytest.fixture
def gpu(cuda):
    gpu = Gpu()
    yield gpu
    gpu.close()


def test_a_standard_library_gets_dlpacks_handshake(gpu):
    x = Standard(gpu, gpu.array(X))
    assert_array_equal(gridfuse.compile(TEXT).update(x, np.float32(1)), 2 * (X + 1))
    assert_array_equal(x.array, X + 1)
    assert set(x.streams) == {1}


def test_cupy_allocates_its_own_results(gpu, monkeypatch):
    cupy = cupy_module(gpu)
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    update = gridfuse.compile(TEXT).update
    x = cupy.ndarray(gpu.array(X).transpose(1, 2, 0)[::-1])
    result, out = update(x, 1), cupy.empty(x.shape, x.dtype)
    assert update(x, 1, out=out) is out
    gpu.wait()
    assert_array_equal(result.array, 2 * (X + 1).transpose(1, 2, 0)[::-1])
    assert_array_equal(out.array, result.array + 2)
    with pytest.raises(gridfuse.CallError, match="different devices"):
        update(x, np.ones(2, np.float32))


@pytest.mark.parametrize("start", [0, 1, 4, 8])
@pytest.mark.parametrize("length", [64, 60, 63])
def test_wide_accesses_allow_any_address_and_row(gpu, monkeypatch, start, length):
    cupy = cupy_module(gpu)
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    whole = np.arange(5 * 72, dtype=np.int16).reshape(5, 72)
    x = cupy.ndarray(gpu.array(whole)[:, start : start + length])
    update = gridfuse.compile("def f(x):\n    return 3 * x").f
    assert "wide accesses" in update.explain(x)
    result = update(x)
    gpu.wait()
    assert_array_equal(result.array, 3 * whole[:, start : start + length])


def test_a_call_like_the_last_but_for_its_address_is_right(gpu, monkeypatch):
    cupy = cupy_module(gpu)
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    whole, triple = (
        gpu.array(np.arange(72, dtype=np.int16)),
        gridfuse.compile("def f(x): return 3 * x").f,
    )
    for start in 0, 1, 8:
        result = triple(cupy.ndarray(whole[start : start + 64]))
        gpu.wait()
        assert_array_equal(result.array, 3 * whole[start : start + 64])


def test_jax_allocates_its_own_results(gpu, monkeypatch):
    jax = jax_module(gpu)
    monkeypatch.setitem(sys.modules, "jax", jax)
    address = gridfuse.compile(TEXT).spread(jax.Array(gpu, gpu.array(X)))
    gpu.wait()
    assert jax.lent == [address]
    result = np.ndarray(X.shape, X.dtype, gpu.memory, address - gpu.memory.ctypes.data)
    assert_array_equal(result, X[::-1] - X.sum())


def test_a_gpu_without_memory_pools(cuda, monkeypatch):
    monkeypatch.setenv("GRIDFUSE_STAND_IN_POOLS", "0")
    code = """
import gridfuse, numpy, sys
assert (gridfuse.compile(sys.argv[1], device="cuda").spread(numpy.ones(50000)) == -49999).all()
"""
    subprocess.run([sys.executable, "-c", code, TEXT], check=True)


TORCH = """
import gridfuse, numpy as np, sys, torch
from fake_gpu_arrays import Gpu, move_torch_to

gpu = Gpu()
allocated = move_torch_to(gpu, torch)
result = gridfuse.compile(sys.argv[1]).spread(torch.from_numpy(gpu.array(np.ones(50000))))
gpu.wait()
assert (result == 1 - 50000).all()
assert len(allocated) > 1 and gridfuse.stats()["scratch_bytes"] > 0
assert [tensor() is result for tensor in allocated if tensor() is not None] == [True]
"""


def test_pytorch_allocates_results_and_scratch(cuda):
    subprocess.run([sys.executable, "-c", TORCH, TEXT], cwd=Path(__file__).parent, check=True)
