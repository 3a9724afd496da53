"""Strides, overlap and sizes that array compilers have got wrong, against NumPy.

Wild coordinates for `grid_sample` are in tests/library/test_sampling.py. Written-out steps and
costly grids that are read often are in tests/passes/test_fusion.py.
"""

import gridfuse
import numpy as np
import pytest

PROGRAMS = """
def mixed(a):
    return a * 2 + a[::-1], sum(a), sum(a, axis=0), max(a, axis=1), a @ a.T, cumsum(a, axis=1)

def add_reversed(x):
    x += x[::-1]

def transpose_over(x):
    x[:] = x.T

def shift_right(x):
    x[1:] = x[:-1]

def shift_left(x):
    x[:, :-1] = x[:, 1:]

def less_first_row(x):
    x -= x[0]

def add(a, b):
    return a + b

def totals(a):
    return sum(a), mean(a), sum(a, axis=0), mean(a, axis=0), sum(a, axis=1)

def largest(a):
    return max(a, axis=0)

def slices(x):
    return x[2:100], x[-100:], x[3:1], x[100::-2]

def weigh(parts):
    return sum([k * part for k, part in enumerate(parts)])
"""


@pytest.fixture
def program(device):
    return gridfuse.compile(PROGRAMS, device=device)


def counting(*shape):
    return (np.arange(np.prod(shape), dtype=np.float32) * 7 % 23).reshape(shape)


def read_only(a):
    a.flags.writeable = False
    return a


VIEWS = {
    "negative": counting(19, 37)[::-1, ::-1],
    "zero": np.broadcast_to(counting(37), (19, 37)),
    "zero inside": np.broadcast_to(counting(19, 1), (19, 37)),
    "gaps": counting(40, 120)[1::2, ::3],
    "overlapping": np.lib.stride_tricks.sliding_window_view(counting(55), 37),
    "meaningless": np.lib.stride_tricks.as_strided(counting(37), (1, 37), (4 << 40, 4)),
    "unaligned": counting(1 + 16 * 64)[1:].reshape(16, 64),
    "read-only": read_only(counting(19, 37)),
}


@pytest.mark.parametrize("name", VIEWS)
def test_a_view_gives_what_its_dense_copy_gives(program, name):
    a = VIEWS[name]
    expected = a * 2 + a[::-1], a.sum(), a.sum(0), a.max(1), a @ a.T, a.cumsum(1)
    for got, want in zip(program.mixed(a), expected, strict=True):
        np.testing.assert_array_equal(got, want, strict=True)


@pytest.mark.parametrize(
    "name", ["add_reversed", "transpose_over", "shift_right", "shift_left", "less_first_row"]
)
def test_an_assignment_reads_everything_first(program, name):
    in_numpy = {}
    exec(PROGRAMS, in_numpy)
    for size in 1, 2, 67:
        got, want = counting(size, size), counting(size, size)
        program[name](got)
        in_numpy[name](want)
        np.testing.assert_array_equal(got, want)


@pytest.mark.parametrize("shift", [-1, 1])
def test_out_may_be_a_shifted_argument(program, shift):
    memory = counting(1002)
    x, out = memory[1:-1], memory[1 + shift :][:1000]
    expected = x + x
    program.add(x, x, out=out)
    np.testing.assert_array_equal(out, expected)


def test_an_empty_axis(program):
    empty = counting(0, 3)
    expected = 0, np.nan, [0] * 3, [np.nan] * 3, []
    for got, want in zip(program.totals(empty), expected, strict=True):
        np.testing.assert_array_equal(got, np.float32(want), strict=True)
    with pytest.raises(gridfuse.Error, match="empty|zero|no elements"):
        program.largest(empty)
    launches = gridfuse.stats()["launches"]
    assert program.largest(empty.T).shape == (0,)
    assert program.add(empty, empty).shape == (0, 3)
    assert gridfuse.stats()["launches"] == launches


def test_sizes_that_are_equal_then_broadcast_then_differ(program):
    a = counting(5, 5)
    for b in a, counting(5, 1), a:
        np.testing.assert_array_equal(program.add(a, b), a + b)
    with pytest.raises(gridfuse.Error, match="sizes 5 and 4 do not broadcast"):
        program.add(a, counting(5, 4))


def test_slices_are_clamped(program):
    for size in 200, 5, 2, 0, 101:
        x = counting(size)
        expected = x[2:100], x[-100:], x[3:1], x[100::-2]
        for got, want in zip(program.slices(x), expected, strict=True):
            np.testing.assert_array_equal(got, want, strict=True)


def test_600_array_arguments(program):
    parts = [counting(3, 5) + k for k in range(600)]
    expected = sum(k * part for k, part in enumerate(parts))
    np.testing.assert_array_equal(program.weigh(parts), expected)


def test_a_long_sum_along_an_outer_axis_does_not_stall(real_device):
    ones = np.ones((2**25, 2), np.float32)
    function = gridfuse.compile("def f(x): return mean(x, axis=0)", device=real_device).f
    assert function(ones).tolist() == [1, 1]


def test_bits_do_not_depend_on_the_layout_that_was_compiled_first(device):
    text = "def f(a):\n    return sum(a, axis=1)\n"
    columns = np.asfortranarray(np.random.default_rng(0).normal(size=(5, 3000)), np.float32)
    alone, second = (gridfuse.compile(text + end, device=device).f for end in ("", "# apart\n"))
    second(columns)
    for row in np.ascontiguousarray(columns):
        assert second(row[None]) == alone(row[None])
