"""Programs, arguments and results, with NumPy."""

import enum
import gc
import json
import pickle
import sys
import weakref

import gridfuse
import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

TEXT = '''
def double(x):
    """Twice x."""
    return x + x

def affine(x, scale=2, shift=0.5):
    return x * scale + shift

def pair(x):
    return x + 1, x.sum()

def nest(parts, mode, unused=None):
    (a, b), [c] = parts
    return [a + b, (c * 2 if mode == "twice" else c, None)]

def count(n):
    return arange(n)

def increment(x, by):
    x += by

def fill(x, out):
    out[...] = x

def cast(x, dtype):
    return x.astype(dtype)

def half(x):
    return x.astype(bf16)
'''
TYPES = ["?", "i1", "i2", "i4", "i8", "q", "u1", "u2", "u4", "u8", "Q", "f2", "f4", "f8"]
X = np.arange(12, dtype=np.float32).reshape(3, 4)


@pytest.fixture
def program(device):
    return gridfuse.compile(TEXT, device=device)


@pytest.fixture(scope="module")
def host():
    return gridfuse.compile(TEXT)


def same(actual, expected):
    assert type(actual) is np.ndarray
    assert_array_equal(actual, expected, strict=True)


def unaligned(array):
    copy = np.zeros(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    copy[...] = array
    assert not copy.flags.aligned
    return copy


def swapped(array):
    return array.astype(array.dtype.newbyteorder())


def field(array):
    records = np.zeros(array.shape, [("flag", "u1"), ("value", array.dtype)])
    records["value"] = array
    return records["value"]


@pytest.mark.parametrize("dtype", [*TYPES, ml_dtypes.bfloat16])
def test_every_type(program, dtype):
    x = np.arange(5).astype(dtype)
    same(program.double(x), x + x)


@pytest.mark.parametrize(
    "x",
    [X.T, X[::-1, ::-1], X[:, 1::2], np.broadcast_to(X[0], (5, 4)), X[:0], X[1, 1, ...], X[None]],
    ids=["transposed", "reversed", "strided", "broadcast", "empty", "rank 0", "size 1"],
)
def test_any_strides(program, x):
    same(program.double(x), np.asarray(x + x))


def test_numbers_and_keywords(program):
    same(program.affine(X), X * 2 + 0.5)
    same(program.affine(X, 3, shift=1.5), X * 3 + 1.5)
    same(program.affine(shift=True, x=X), X * 2 + True)
    same(program.affine(X, enum.IntEnum("Scale", "ONE TWO").TWO), X * 2 + 0.5)


def test_numpy_scalars_keep_their_type(program):
    same(program.affine(X, np.float64(0.1)), X * np.float64(0.1) + 0.5)
    same(program.double(np.int8(3)), np.array(6, np.int8))


def test_a_numpy_scalar_is_a_number_where_it_must_be(device):
    text = (
        "def f(x, n, wide, rate: float): return x[:, None] * zeros(n) + rate, x.astype(i8) * wide"
    )
    f = gridfuse.compile(text, device=device).f
    for n in (np.int64(3), np.int64(5), np.uint8(2)):
        narrow, wide = f(X[0], n, np.int32(100), rate=np.float64(2))
        same(narrow, np.full((4, n), 2, np.float32))
        same(wide, np.arange(4, dtype=np.int32) * 100)
    same(gridfuse.compile(TEXT, device=device).count(np.int64(3)), np.arange(3))


def test_an_annotated_numpy_scalar_is_a_number():
    f = gridfuse.compile("def f(x, rate: float): return x * rate + zeros(4)").f
    for x in (X, swapped(X)):
        same(f(x, np.float64(2)), 2 * X)
        same(f(rate=np.int8(2), x=x), 2 * X)


def test_nested_arguments_and_results(program):
    result = program.nest(((X, 1), [X.T]), "twice")
    assert type(result) is list and type(result[1]) is tuple and result[1][1] is None
    same(result[0], X + 1)
    same(result[1][0], X.T * 2)


def test_a_type_as_an_argument(host):
    same(host.cast(X, np.int16), X.astype(np.int16))
    same(host.cast(X, np.dtype("f8")), X.astype(np.float64))


def test_many_arguments(program):
    add = gridfuse.compile("def add(arrays): return sum(arrays)").add
    same(add([X] * 100), X * 100)


@pytest.mark.parametrize("shape", [(3, 4), (300, 400)], ids=["small", "large"])
def test_results_are_ordinary_arrays_that_outlive_their_program(device, shape):
    x = np.ones(shape, np.float32).T
    result = gridfuse.compile(TEXT, device=device).double(x)
    gc.collect()
    result += 1
    same(result, x * 3)
    assert result.flags.aligned and result.flags.forc


def test_out(program):
    out = np.zeros((4, 6), np.float32)[:, ::2].T
    assert program.double(X, out=out) is out
    same(out, X + X)
    first, total = program.pair(X, out=(out, None))
    assert first is out and total == X.sum()


def test_out_may_overlap_an_argument(program):
    x = np.arange(9.0)
    program.double(x[:-1], out=x[1:])
    same(x[1:], 2 * np.arange(8.0))


@pytest.mark.parametrize(
    "out",
    [X[:2].copy(), X.astype("f8"), (X.copy(), X.copy()), 3, np.broadcast_to(X, X.shape)],
    ids=["shape", "type", "count", "number", "read-only"],
)
def test_wrong_out(host, out):
    with pytest.raises(gridfuse.CallError):
        host.double(X, out=out)


def test_a_scalar_cannot_be_out(host):
    with pytest.raises(gridfuse.CallError, match="out must be an array"):
        host.double(np.float32(1), out=np.float32(0))


def test_a_parameter_named_out_is_an_argument(program):
    target = np.zeros_like(X)
    assert program.fill(X, out=target) is None
    same(target, X)


@pytest.mark.parametrize("odd", [swapped, unaligned, field])
def test_odd_arrays_are_read_and_written(host, odd):
    x = odd(X)
    same(host.double(x), X + X)
    host.increment(x, 1)
    assert_array_equal(x, X + 1)
    assert host.double(X, out=x) is x
    assert_array_equal(x, X + X)
    with pytest.raises(gridfuse.CallError, match="overlaps"):
        host.increment(x, x)
    x.flags.writeable = False
    with pytest.raises(gridfuse.CallError, match="read-only"):
        host.increment(x, 1)


def test_a_mapped_file_is_written(host, tmp_path):
    mapped = np.memmap(tmp_path / "data", np.float32, "w+", shape=3)
    host.increment(mapped, 2)
    mapped.flush()
    same(np.fromfile(tmp_path / "data", np.float32), np.full(3, 2, np.float32))


class Quantity(np.ndarray):
    def __array_ufunc__(self, *args, **kwargs):
        return NotImplemented


def containing_itself():
    items = []
    items.append(items)
    return items


REFUSED = {
    "mask": lambda: np.ma.masked_less(X, 3),
    "matrix": lambda: X.view(np.matrix),
    "Quantity": lambda: X.view(Quantity),
    "object": lambda: X.astype(object),
    "datetime64": lambda: np.zeros(2, "M8[s]"),
    "float128": lambda: np.longdouble(1),
    "dict": lambda: {},
    "64 bits": lambda: 2**63,
    "nested": containing_itself,
    "rank": lambda: np.zeros((1,) * 33),
}


@pytest.mark.parametrize("words", REFUSED)
def test_refused_arguments(host, words):
    with pytest.raises(gridfuse.CallError, match=words):
        host.double(REFUSED[words]())


def test_errors_have_a_kind_and_a_place(tmp_path):
    with pytest.raises(gridfuse.CompileError, match=r"wrong\.expr:1:\d+: error"):
        gridfuse.compile("def f(: pass", name="wrong.expr")
    with pytest.raises(gridfuse.CallError, match=r"<text>:2:\d+: error.*broadcast"):
        gridfuse.compile("def f(a, b):\n    return a + b").f(np.ones(2), np.ones(3))
    with pytest.raises(gridfuse.Error, match="absent"):
        gridfuse.load(tmp_path / "absent.expr")
    with pytest.raises(gridfuse.Error, match="abacus"):
        gridfuse.compile(TEXT, device="abacus").double(X)


def test_a_result_too_large_for_memory(host):
    with pytest.raises(gridfuse.OutOfMemoryError):
        host.count(2**55)
    same(host.count(2), np.arange(2))


def test_a_program_lists_its_functions(host):
    assert "double" in dir(host) and host["double"] is host.double
    assert host.double.__name__ == "double" and host.double.__doc__ == "Twice x."
    assert isinstance(host.double, gridfuse.Function)
    assert repr(host.affine) == "<gridfuse function affine(x, scale, shift)>"
    assert not hasattr(host, "doubel")
    with pytest.raises(gridfuse.Error, match="doubel"):
        host.doubel(X)


def test_a_loaded_function_pickles_with_its_text(tmp_path):
    (tmp_path / "parts.expr").write_text("def square(x): return x * x")
    (tmp_path / "main.expr").write_text("from parts import square\ndef f(x): return square(x) + 1")
    saved = pickle.dumps(gridfuse.load(tmp_path / "main.expr").f)
    (tmp_path / "main.expr").unlink()
    same(pickle.loads(saved)(X), X * X + 1)


def test_explain_and_bench(host):
    assert len(json.loads(host.affine.explain_as("json", X))["kernels"]) == 1
    assert "affine" in host.affine.explain(X, scale=3)
    x = X.copy()
    assert "increment" in host.increment.bench(x, 1)
    assert json.loads(host.increment.bench_as("json", x, 1))
    same(x, X)


def test_calls_keep_no_references(host):
    x, out = X.copy(), X.copy()
    gc.collect()
    before = [sys.getrefcount(value) for value in (x, out, x.dtype)]
    for _ in range(50):
        host.nest(((x, 1), [x]), "twice")
        host.double(x, out=out)
        host.double(swapped(x))
        with pytest.raises(gridfuse.CallError):
            host.affine(x, x[0, :2])
    gc.collect()
    assert [sys.getrefcount(value) for value in (x, out, x.dtype)] == before


def test_a_program_is_collected():
    program = gridfuse.compile(TEXT)
    function = weakref.ref(program.double)
    del program
    gc.collect()
    assert function() is None


def test_a_warm_call_enters_no_python_frame(host):
    function, events = host.affine, []
    function(X, 2, shift=0.25)
    sys.setprofile(lambda frame, event, argument: events.append(event))
    function(X, 2, shift=0.25)
    sys.setprofile(None)
    assert "call" not in events


LAYOUTS = {
    "dense": lambda h, w: np.ones((h, w), np.float32),
    "transposed": lambda h, w: np.ones((w, h), np.float32).T,
    "reversed": lambda h, w: np.ones((h, w), np.float32)[::-1, ::-1],
    "broadcast": lambda h, w: np.broadcast_to(np.ones(w, np.float32), (h, w)),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("device", ["cpu", "cuda"], indirect=True)
def test_new_sizes_compile_nothing(device, layout):
    f = gridfuse.compile("def f(a, b, k): return sum((a - k * b) ** 2, axis=1)", device=device).f
    f(LAYOUTS[layout](3, 5), np.ones((3, 5), np.float32), 0)
    before = gridfuse.stats()
    for k in range(100):
        h, w = 1 + k % 37, 1 + 3 * k
        result = f(LAYOUTS[layout](h, w), np.ones((h, w), np.float32), k)
        same(result, np.full(h, w * (1 - k) ** 2, np.float32))
    after = gridfuse.stats()
    assert after["compiles"] == before["compiles"]
    assert after["launches"] == before["launches"] + 100


def test_what_a_numpy_scalar_is_does_not_depend_on_earlier_calls():
    text = "def f(x, k, mode):\n    return x.sum(k) if mode == 'sum' else x * k\n"
    function, x = gridfuse.compile(text).f, np.uint8([200])
    with pytest.raises(gridfuse.Error):
        function(x, np.int64(5), "sum")
    assert function(x, np.int64(0), "sum") == 200
    assert function(x, np.int64(2), "times") == 400


def test_a_starred_argument_takes_no_later_annotation():
    function = gridfuse.compile("def f(*xs, n: int = 1):\n    return xs[0] * xs[1] * n\n").f
    for dtype in "u1", ">u2":
        assert function(np.array([200], dtype), np.int64(400)) == 80_000


def test_a_byte_swapped_out_may_not_overlap():
    function, out = gridfuse.compile("def f(x):\n    return x, -x\n").f, np.zeros(4, ">f8")
    with pytest.raises(gridfuse.CallError, match="overlaps"):
        function(np.ones(4), out=(out, out))
