"""Literal tables, which a plan carries as data."""

import gridfuse
import numpy as np
import pytest

VALUES = (np.arange(60) * 37 % 101).tolist()
TEXT = f"""
TABLE = array({VALUES}, i16).reshape(6, 10)
ROWS = array({np.reshape(VALUES, (6, 10)).tolist()})

def returned(i, n):
    return ROWS, ROWS.T, ROWS

def gathered(i, n):
    return TABLE[i, i], ROWS[i] + TABLE[i]

def assigned_into(i, n):
    table = array({VALUES})
    table[i] += n
    return table

def carried(i, n):
    table = array({VALUES})
    for _ in range(n):
        table = roll(table, 1) + table
    return table

def updated_in_a_loop(i, n):
    table = array({VALUES})
    for k in range(1, 10 * n + 1):
        table[k] += table[k - 1]
    return table

def chosen(i, n):
    return ROWS if i[0] > n else ROWS[::-1]

def tested(i, n):
    for k in range(n):
        if ROWS[k, 1] > 20:
            i = i[::-1] + 1
    return i

def written_to_an_argument(i, n):
    i[:] = array([9, 8, 7])
    return i
"""
NAMES = [line[4:].split("(")[0] for line in TEXT.splitlines() if line.startswith("def ")]


@pytest.mark.parametrize("name", NAMES)
def test_a_table_is_right_and_stays_as_written(name, device):
    in_numpy = {"array": np.array, "roll": np.roll, "i16": np.int16}
    exec(TEXT, in_numpy)
    function = gridfuse.compile(TEXT, device=device)[name]
    for n in 3, 0, 2:
        np.testing.assert_equal(
            function(np.array([1, 5, 0]), n), in_numpy[name](np.array([1, 5, 0]), n)
        )


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int32", "float16", "float32", "float64"])
def test_a_long_table_needs_no_kernel(dtype, device):
    values = np.arange(3001) * 7 % 250
    text = f"def f(i): return array({values.tolist()}, {dtype})[i]"
    launches = gridfuse.stats()["launches"]
    index = np.array([0, 1, 1500, 3000])
    got = gridfuse.compile(text, device=device).f(index)
    np.testing.assert_array_equal(got, values.astype(dtype)[index], strict=True)
    assert gridfuse.stats()["launches"] - launches <= 1
