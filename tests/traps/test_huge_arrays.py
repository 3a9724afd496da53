"""Sizes past 32-bit indexes and past a GPU's limits on a grid of blocks.

They need about 5 GB, and run only with `-m huge`. The stand-in driver would take hours over them.
"""

import gridfuse
import numpy as np
import pytest

pytestmark = pytest.mark.huge

TEXT = """
def summary(x):
    return sum(x), argmax(x), x[-1], sum(x[::-1][:9])

def increment(x):
    x += 1

def transposed(x):
    return x.T + 1, sum(x, axis=0, dtype=i32), max(x, axis=1)

def gathered(x, index):
    return x[index]

def counted(n):
    return sum(i % 3 for i in range(n))

def mixed(a, b):
    return a + b.T

def rows(a):
    return a - max(a, axis=1, keepdims=True), max(a, axis=0)

def smoothed(a):
    for _ in range(2):
        p = pad(a, 1)
        a = p[:-2, 1:-1] + p[2:, 1:-1] + p[1:-1, :-2] + p[1:-1, 2:]
    return a
"""
PAST = 2**31 + 77


@pytest.fixture
def program(real_device):
    return gridfuse.compile(TEXT, device=real_device)


def test_over_2_to_the_31_elements(program):
    x = np.zeros(PAST, np.uint8)
    x[[5, 2**31 + 3, -1]] = 1, 9, 2
    assert program.summary(x) == (12, 2**31 + 3, 2, 2)
    assert program.gathered(x, np.array([2**31 + 3, -1, 5 - PAST])).tolist() == [9, 2, 1]
    program.increment(x)
    assert x[[0, 5, 2**31 - 1, 2**31, 2**31 + 3, -1]].tolist() == [1, 2, 1, 1, 10, 3]
    assert program.summary(x)[0] == PAST + 12


def test_over_2_to_the_31_elements_in_two_axes(program):
    x = np.zeros((32771, 65539), np.uint8)
    x[-1, -2], x[-2, 7] = 4, 6
    turned, columns, rows = program.transposed(x)
    assert (turned[-2, -1], turned[7, -2], turned[-1, -1], turned.min()) == (5, 7, 1, 1)
    assert (columns[-2], columns[7], columns.sum(), *rows[-3:]) == (4, 6, 10, 0, 6, 4)


def test_over_2_to_the_31_bytes(program):
    x = np.zeros(2**29 + 77, np.float32)
    x[[5, 2**29 + 3, -1]] = 1, 9, 2
    assert program.summary(x) == (12, 2**29 + 3, 2, 2)


def test_over_2_to_the_31_terms(program):
    assert program.counted(3 * 2**30) == 3 * 2**30


@pytest.mark.parametrize(
    "shape", [(3, 2**16 * 300), (2**16 * 300, 3), (33, 2**16 * 33), (2**16 * 33, 33)]
)
def test_over_65535_tiles_along_an_axis(program, shape):
    in_numpy = {name: getattr(np, name) for name in ("pad", "max")}
    exec(TEXT, in_numpy)
    a = np.random.default_rng(0).integers(0, 9, shape, np.uint8)
    b = np.ascontiguousarray(a[::-1].T)
    assert np.array_equal(program.mixed(a, b), a + a[::-1])
    assert np.array_equal(program.smoothed(a), in_numpy["smoothed"](a))
    for got, expected in zip(program.rows(a), in_numpy["rows"](a), strict=True):
        assert np.array_equal(got, expected)
