import numpy as np
import pytest
from numpy.testing import assert_array_equal


@pytest.fixture
def passing(cli):
    """Gives `value` to a function that returns its one parameter."""

    def run(parameter, value, status=0):
        words = ["run", "f.expr", "--device=interpreter", "-o", "out.npy", f"x={value}"]
        done = cli(*words, program=f"def f({parameter}):\n    return x\n", status=status)
        return done.stderr if status else np.load("out.npy")

    return run


@pytest.mark.parametrize(
    "text",
    [
        *("3", "-0.0", "1e-3", "True", "1_000", "0x1F", "-9223372036854775808", ".5", "+2."),
        *("[1, 2]", "[1,0,0,0.5]", "[[1,2],[3,4],]", "[True,False]", "[True,2]", "[]", "[[],[]]"),
        *(
            "[18446744073709551615]",
            "[(1,2),(3,4)]",
            "2j",
            "-2J",
            "1e-3-1e+3j",
            "(1 + .5j)",
            "[1,2j]",
        ),
    ],
)
def test_literals_are_what_numpy_makes_of_them(passing, text):
    expected, actual = np.array(eval(text)), passing("x", text)
    assert_array_equal(actual, expected, strict=True)
    assert actual.tobytes() == expected.tobytes()


@pytest.mark.parametrize(
    ("parameter", "text", "expected"),
    [
        ("x: f32[2]", "[1,0.1]", np.array([1, 0.1], "f4")),
        ("x: f32[2]", "1,2", np.array([1, 2], "f4")),
        ("x: f16[N]", "[nan,-inf,1e-30]", np.array([np.nan, -np.inf, 0], "f2")),
        ("x: u8[N]", "[255.0,True]", np.array([255, 1], "u1")),
        ("x: i64[N]", "[1.0,9007199254740993]", np.array([1, 9007199254740993])),
        ("x: f32[1, 1, N]", "[1,2]", np.array([[[1, 2]]], "f4")),
        ("x: int", "1e3", np.array(1000)),
        ("x: float", "2", np.array(2.0)),
        ("x: complex", "2", np.array(2 + 0j)),
        ("x: c64[N]", "[1,0.1j]", np.array([1, 0.1j], "c8")),
        ("x: f32[N]", "[1+0j]", np.array([1], "f4")),
    ],
)
def test_conversion_to_the_annotation(passing, parameter, text, expected):
    assert_array_equal(passing(parameter, text), expected, strict=True)


@pytest.mark.parametrize(
    ("parameter", "text", "cause"),
    [
        ("x: int", "2.5", "i64 cannot hold the value 2.5"),
        ("x: int", "nan", "i64 cannot hold the value nan"),
        ("x", "9223372036854775808", "i64 cannot hold"),
        ("x: u8[N]", "[256]", "u8 cannot hold the value 256"),
        ("x: u64[N]", "[-1]", "u64 cannot hold the value -1"),
        ("x: bool[N]", "[2]", "bool cannot hold the value 2"),
        ("x: f32[N]", "[1e300]", "f32 cannot hold the value 1e+300"),
        ("x: f32[N]", "[16777217]", "f32 cannot hold the value 16777217"),
        ("x", "[[1,2],[3]]", "differ in length"),
        ("x: float", "1-2j", "f64 cannot hold the value 1-2j"),
        ("x", "[1,[2]]", "differ in length"),
    ],
)
def test_any_other_change_of_value_is_an_error(passing, parameter, text, cause):
    error = passing(parameter, text, status=1)
    assert cause in error and f"x={text}" in error


def test_files_are_converted_too(passing):
    array = np.asfortranarray([[0.1, 2], [3, 4]])
    np.save("x.npy", array)
    assert_array_equal(passing("x: f32[1, H, W]", "x.npy"), array[None].astype("f4"), strict=True)
    assert "i32 cannot hold the value 0.1" in passing("x: i32[H, W]", "x.npy", status=1)
    assert "error: " in passing("x: f32[B, H, W]", "x.npy", status=1)
    np.save("z.npy", array * 1j)
    assert_array_equal(passing("x: c64[H, W]", "z.npy"), array.astype("f4") * 1j, strict=True)
    assert_array_equal(passing("x: c128[H, W]", "x.npy"), array + 0j, strict=True)
    np.save("x.npy", np.int16(7))
    assert_array_equal(passing("x: int", "x.npy"), np.array(7), strict=True)


@pytest.mark.parametrize(
    "text",
    ["", "false", "[1,2", "1 2", "'a", "--1", "1+2", "1j+1", "{}", "f32[2]", "9" * 30, "[" * 999],
)
def test_malformed_values(passing, text):
    assert passing("x", text, status=2).startswith("error: in x=")


def test_strings_tuples_none_and_defaults(cli):
    program = """
def f(pair, mode, limit, scale=2, shift=0):
    a, width = pair
    assert limit is None
    return pad(a, width, mode=mode) * scale + shift
"""
    words = ["shift=1", "limit=None", "mode='edge'", "pair=([1,2],1)"]
    done = cli("run", "f.expr", "--device=interpreter", *words, program=program)
    assert done.stdout == "[3 3 5 5]\n"
