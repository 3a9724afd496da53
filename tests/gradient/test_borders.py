"""The gradient of a border that wraps, reflects or clamps."""

import gridfuse
import numpy as np
import pytest

TEXT = "def f(a, seed, k): return grad(sum(pad(a, {}, mode='{}') * seed), a)"


def gathered(shape, widths, mode, seed):
    sources = np.pad(np.arange(np.prod(shape)).reshape(shape), widths, mode)
    return np.bincount(sources.ravel(), seed.ravel()).reshape(shape)


@pytest.mark.parametrize("widths", ["((3, 2), (1, 3))", "k"])
@pytest.mark.parametrize("mode", ["wrap", "reflect"])
def test_a_padding_of_any_width(device, mode, widths):
    f = gridfuse.compile(TEXT.format(widths, mode), device=device).f
    random = np.random.default_rng(0)
    for shape in (9, 37), (3, 3), (2, 20), (20, 2):
        a, numbers = np.zeros(shape), eval(widths, {"k": 3})
        seed = random.integers(99, size=np.pad(a, numbers).shape).astype(float)
        np.testing.assert_array_equal(f(a, seed, 3), gathered(shape, numbers, mode, seed))


@pytest.mark.parametrize("width", ["2", "k"])
@pytest.mark.parametrize("mode", ["wrap", "reflect", "symmetric"])
def test_a_padding_takes_no_sum(mode, width, tmp_path, monkeypatch):
    monkeypatch.setenv("GRIDFUSE_DUMP_DIR", str(tmp_path))
    f = gridfuse.compile(TEXT.format(width, mode), device="cpu").f
    f(np.zeros((30, 40)), np.zeros((34, 44)), 2)
    backward = next(tmp_path.glob("*-gradients.txt")).read_text()
    # Only a grid that is shorter than its wrapped borders leaves anything to scatter.
    assert width == "k" or backward.count(".add(") == (mode == "wrap")
    assert "sum(" not in backward
