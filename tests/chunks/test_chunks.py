"""Calls on Dask arrays give what calls on whole arrays give."""

from pathlib import Path

import dask
import dask.array as da
import gridfuse
import numpy as np
import pytest
from gridfuse._arrays import leaves

PROGRAM = gridfuse.load(Path(__file__).with_name("programs.expr"))
NAMES = sorted(set(dir(PROGRAM)) - {"around"})


@pytest.fixture(autouse=True)
def one_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


def small_integers(*shape, seed=0):
    """Sums of them are exact in any order."""
    return np.random.default_rng(seed).integers(-9, 10, shape).astype("f4")


def assert_same(chunked, whole):
    assert type(chunked) is (da.Array if isinstance(whole, np.ndarray) else type(whole))
    for lazy, got, expected in zip(
        leaves(chunked), dask.compute(*leaves(chunked)), leaves(whole), strict=True
    ):
        assert (lazy.shape, lazy.dtype) == (expected.shape, expected.dtype)
        if expected.ndim == 0:
            np.testing.assert_allclose(got, expected, rtol=1e-6, strict=True)
        else:
            np.testing.assert_array_equal(got, expected, strict=True)


@pytest.mark.parametrize("name", NAMES)
def test_same_as_on_whole_arrays(name):
    x, y = small_integers(131, 103), small_integers(131, 103, seed=1)
    whole = PROGRAM[name](x, y)
    for x_chunks, y_chunks in [(44, 35), (50, 60)], [((1, 2, 70, 0, 57, 1), (100, 3)), (66, 52)]:
        assert_same(PROGRAM[name](da.from_array(x, x_chunks), da.from_array(y, y_chunks)), whole)


TEXT = """
def smooth(u, steps):
    for _ in range(steps):
        p = pad(u, 1, mode="edge")
        u = (p[:-2, 1:-1] + p[2:, 1:-1] + p[1:-1, :-2] + p[1:-1, 2:]) / 4
    return u

def mixed(x, pair, scale=1.0, mode="edge", nothing=None):
    weights, rows = pair
    return {}

def look_up(x, index):
    y = x + 1
    return y[index]

def warp(x, index):
    return grid_sample(x[None, None], stack([x, x], axis=-1)[None], padding_mode="border")

def scatter(x, index):
    y = copy(x)
    y[index] = x
    return y

def running(x, index):
    return cumsum(x, axis=0)

def converge(x, index):
    while x.max() > 1:
        x = x / 2
    return x

def overwrite(x, index):
    x += 1

def positive(x):
    assert x.min() > 0, "not positive"
    return x + 1

def only_checks(x):
    assert x.min() > 0

def coded(x, table):
    return table[x]

def row_sums(x):
    return cumsum(x, axis=1)

def double(x):
    return x + x, x.sum(axis=0)
""".format("[pad(x, 1, mode=mode)[2:, 2:] * weights + rows[:, None] * scale, nothing], scale")
OTHERS = gridfuse.compile(TEXT, name="others.expr")


def line_of(fragment):
    return TEXT[: TEXT.index(fragment)].count("\n") + 1


def stage_tasks(array):
    return sum("-stage-" in key[0] for key in dict(array.dask))


def test_a_long_loop_exchanges_halos_every_few_steps(device):
    smooth = gridfuse.compile(TEXT, device=device).smooth
    x = small_integers(70, 4)
    chunked = smooth(da.from_array(x, (35, 4)), 21)
    assert stage_tasks(chunked) == 2 * 3
    assert_same(chunked, smooth(x, 21))


def test_no_size_or_position_causes_a_compile():
    OTHERS.smooth(da.ones((90, 80), chunks=45), 9).compute()
    before = gridfuse.stats()["compiles"]
    for shape, chunks, steps in ((200, 310), (64, 77), 30), ((75, 61), (11, 60), 4):
        OTHERS.smooth(da.ones(shape, chunks=chunks), steps).compute()
    assert gridfuse.stats()["compiles"] == before


def test_a_chunk_needs_only_its_neighbours():
    read = []
    source = da.ones((1200, 1200), chunks=100, dtype="f4").map_blocks(
        lambda block, block_id=None: read.append(block_id) or block, meta=np.empty((0, 0), "f4")
    )
    result = OTHERS.smooth(source, 1)
    assert not read
    assert result.chunks == source.chunks
    result.blocks[7, 9].compute()
    assert sorted(read) == [(i, j) for i in (6, 7, 8) for j in (8, 9, 10)]


def test_numpy_arrays_numbers_and_nests_beside_dask_arrays():
    x, weights, rows = small_integers(80, 70), small_integers(80, 70, seed=1), small_integers(80)
    options = {"scale": np.float32(3), "mode": "wrap"}
    (expected, _), _ = OTHERS.mixed(x, (weights, rows), **options)
    [got, nothing], scale = OTHERS.mixed(da.from_array(x, 30), (weights, rows), **options)
    weights[...] = 0
    assert nothing is None and scale.compute() == 3
    assert_same(got, expected)


def test_results_feed_other_calls_and_dask_itself():
    x = small_integers(90, 50)
    once = OTHERS.smooth(da.from_array(x, 30).T, 2)
    twice = OTHERS.smooth(once + 1, 3).persist()
    assert_same(twice, OTHERS.smooth(OTHERS.smooth(x.T, 2) + 1, 3))
    assert once.name != OTHERS.smooth(da.from_array(x, 30).T, 3).name


def test_a_jit_function_takes_dask_arrays_and_keeps_its_lines():
    @gridfuse.jit
    def shifted(x, index):
        return np.roll(x, 1) + x[index]

    x = small_integers(99)
    assert_same(shifted(da.from_array(x, 40), 3), shifted(x, 3))
    line = shifted.__wrapped__.__code__.co_firstlineno + 2
    with pytest.raises(gridfuse.CompileError, match=f"test_chunks.py:{line}:"):
        shifted(da.from_array(x, 40), np.arange(99))


@pytest.mark.parametrize("dtype", ["?", "u1", "i8", "f2", "f8", "c8"])
@pytest.mark.parametrize("shape", [(7, 5), (0, 5), (7, 0), (1, 2)])
def test_types_and_tiny_shapes(dtype, shape):
    x = abs(small_integers(*shape)).astype(dtype)
    assert_same(OTHERS.double(da.from_array(x, 1 if x.size < 5 else 3)), OTHERS.double(x))


def test_complex_arrays_and_numbers():
    x, rows = small_integers(50, 40) + 1j * small_integers(50, 40, seed=1), small_integers(50)
    [got, _], _ = OTHERS.mixed(da.from_array(x.T, 16).T, (x, rows), 2 - 3j)
    assert_same(got, OTHERS.mixed(x, (x, rows), 2 - 3j)[0][0])


def test_thousands_of_chunks():
    twice, total = OTHERS.double(da.ones(10_000, chunks=2))
    assert twice.numblocks == (5000,) and total.shape == ()
    assert twice.blocks[4321].compute().tolist() == [2, 2]


def test_a_changed_table_in_an_import_is_not_stale(tmp_path):
    (tmp_path / "main.expr").write_text("from table import TABLE\ndef f(x): return TABLE[x]")
    for last in 1, 2:
        (tmp_path / "table.expr").write_text(f"TABLE = array({[*range(99), last]})")
        look_up = gridfuse.load(tmp_path / "main.expr").f
        assert look_up(da.full(4, 99, chunks=2)).compute().tolist() == [last] * 4


def test_a_scan_along_an_axis_in_one_chunk_is_one_round():
    x = small_integers(60, 200)
    chunked = OTHERS.row_sums(da.from_array(x, (20, 200)))
    assert stage_tasks(chunked) <= 2 * 3
    assert_same(chunked, np.cumsum(x, axis=1))


@pytest.mark.parametrize(
    ("name", "fragment", "reason"),
    [
        ("look_up", "return y[index]", "may be anywhere"),
        ("warp", "grid_sample", "may be anywhere"),
        ("scatter", "y[index] = x", "may write anywhere"),
        ("running", "cumsum(x, axis=0)", "steps along a chunked axis"),
        ("converge", "while", "depends on data"),
        ("overwrite", "x += 1", "assigns into the argument 'x'"),
    ],
)
def test_what_cannot_be_split_is_refused_at_its_line(name, fragment, reason):
    with pytest.raises(gridfuse.CompileError, match=f"others.expr:{line_of(fragment)}:.*{reason}"):
        OTHERS[name](da.ones((64, 64), chunks=32), np.arange(64))


def test_errors_in_the_data_come_from_compute():
    x = np.ones((8, 8), "i4")
    x[6, 6] = -70
    with pytest.raises(gridfuse.CallError, match="not positive"):
        OTHERS.positive(da.from_array(x, 4)).blocks[0, 0].compute()
    with pytest.raises(gridfuse.CallError, match=f"others.expr:{line_of('table[x]')}:.*-70"):
        OTHERS.coded(da.from_array(x, 4), np.ones(5)).compute()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (np.float32, r"a chunk is float32\[40, 40\], but its Dask array declares float64"),
        (lambda chunk: chunk[1:], r"is float64\[39, 40\], but .* float64\[40, 40\]"),
        (np.ma.masked_invalid, "would lose its mask"),
    ],
)
def test_chunks_that_are_not_as_declared(change, message):
    x = da.ones((80, 40), chunks=40).map_blocks(change, meta=np.empty((0, 0)))
    for result in OTHERS.smooth(x, 1), OTHERS.double(x)[0]:
        with pytest.raises(gridfuse.CallError, match=message):
            result.compute()


def test_wrong_arguments_are_refused_at_the_call():
    x = da.ones((8, 8), chunks=4)
    for call, message in [
        (lambda: PROGRAM.pointwise(x, x[1:]), "do not broadcast"),
        (lambda: OTHERS.double(x[x[:, 0] > 0]), "known sizes"),
        (lambda: OTHERS.double(da.ma.masked_equal(x, 1)), "not MaskedArray"),
        (lambda: OTHERS.double(x.astype("M8[s]")), "not supported"),
        (lambda: OTHERS.row_sums(x, out=np.ones((8, 8))), "takes no out"),
        (lambda: OTHERS.double.bench(x), "pass one chunk"),
        (lambda: OTHERS.only_checks(x), "returns no array"),
    ]:
        with pytest.raises(gridfuse.CallError, match=message):
            call()


@pytest.mark.parametrize("chunks", [40, (40, 80)])
def test_a_diagonal_is_written_only_where_it_is(chunks):
    text = "def f(a: f32[N, N]):\n    b = copy(a)\n    fill_diagonal(b, 99)\n    return b\n"
    function, x = gridfuse.compile(text).f, small_integers(80, 80)
    assert_same(function(da.from_array(x, chunks)), function(x))


@pytest.mark.parametrize("element", ["a[(i + b) // 1000 - b // 1000]", "a[(i + b) % len(a)]"])
def test_integers_that_no_float_holds_pick_the_right_chunks(element):
    function = gridfuse.compile(f"def f(a, b): return [{element} for i in grid(len(a))]").f
    x, nanoseconds = np.arange(1.0, 201), 1_700_000_000_123_456_900
    assert_same(function(da.from_array(x, 37), nanoseconds), function(x, nanoseconds))


def test_complex_chunks_in_either_byte_order():
    function, z = gridfuse.compile("def f(z): return z + 1").f, np.arange(200) * (1 + 2j)
    order = np.arange(200)[::-1] * 7 % 200
    swapped = da.from_array(z.astype(">c16"), 37)
    assert_same(function(swapped), z + 1)
    assert_same(function(swapped[order]), z[order] + 1)
