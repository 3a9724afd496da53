"""Each schedule, tuned and random, at small and awkward sizes, against the interpreter."""

import json
import re

import gridfuse
import numpy as np
import pytest

from tests.differential.case import fenced

PROGRAMS = """
def pointwise(a, b):
    return a * b + 1, where(a > b, a, b)

def two_sinks(a, b):
    loss = mean((a - b) ** 2)
    return loss, grad(loss, a)

def rows(a):
    shifted = exp(a - max(a, axis=1, keepdims=True))
    return shifted / sum(shifted, axis=1, keepdims=True)

def reductions(a):
    return sum(a), sum(a, axis=0), min(a, axis=1), argmax(a, axis=0)

def product(a, b):
    return a @ b.T, a.T @ b

def batched(a, b, bias):
    return maximum(a @ b + bias, 0)

def pairs(a, b):
    gaps = abs(a[:, None] - b[None] + 1)
    return sum(gaps, axis=-1), min(gaps, axis=-1), (a + 1j * a[::-1]) @ b.T

def wide_filter(x, w):
    return conv2d(x, w, padding=1)

def halves(a, b, image):
    return a * b + 1, image[..., 0] ^ image[..., 2], image + 1

def channels_last(image):
    for _ in range(2):
        p = pad(image, ((1, 1), (1, 1), (0, 0)))
        image = 0.25 * around(p)
    return image

def box(u, steps):
    for _ in range(steps):
        p = pad(u, 1, mode="edge")
        u = 0.5 * (p[:-2, :-2, 2:] - p[2:, 2:, :-2] + p[2:, :-2, 1:-1])
    return u

def tall(u):
    return u[:-4] + u[1:-3] + u[2:-2] + u[3:-1] + pad(u, ((0, 1), (0, 0)))[5:]

def filtered(x, w):
    loss = sum(conv2d(x, w, padding=1) ** 2)
    return grad(loss, (x, w))

def network(x, w):
    return conv2d(maximum(conv2d(x, w, padding=1), 0), permute_dims(w, (1, 0, 2, 3)), padding=1)

def resampled(x, w):
    loss = sum(conv2d(x, w, stride=2, padding=1) ** 2)
    return grad(loss, x), repeat(x, 3, axis=-1)[..., 1:]

def wide(x, w):
    return maximum(conv2d(x, w, padding=1), 0), conv2d(x, w, stride=2, padding=1)

def wide_gradient(x, w):
    return grad(sum(conv2d(x, w, stride=2, padding=1) ** 2), (x, w))

def wide_transpose(x, w):
    return conv_transpose2d(x, w, stride=2), conv_transpose1d(x[..., 0], w[..., 0], stride=3)

def accumulated(a, b, c):
    c = copy(c)
    c[1:] += a[1:] @ b
    return c

def counted(labels, a):
    totals, peaks = ones((3, 4), f32), zeros(12, i64)
    add.at(totals, (labels % 3, labels // 3), a)
    add.at(totals, (0, labels % 4), 1)
    maximum.at(peaks, labels, (9 * a).astype(i64))
    return totals, peaks, bincount(ravel(labels), minlength=12)

def filtered_terms(a):
    v, (h, w) = ravel(a), a.shape
    below = [sum(a[i, j] for j in range(w) if i - 3 < j <= 2 * i) for i in grid(h)]
    return correlate(v, a[0], "full"), convolve(v, a[0], "same"), below, sum(tril(a.T, 2), axis=0)

def joined(a, b):
    return concatenate([a, 2 * b, a[:, 1:]], 1), concatenate([ravel(a), ravel(b.T), a[0]])

def rearranged(a):
    return tile(a, (2, 3)), ravel(a.T), ravel(moveaxis(stack([a, -a]), 0, 1))

def around(p):
    return p[:-2, 1:-1] + p[2:, 1:-1] + p[1:-1, :-2] + p[1:-1, 2:]

def chain(a):
    first = around(pad(sin(a), 1))
    return first, around(around(pad(first * first, 2)) ** 2)

def fixed_edges(a, steps):
    u = copy(a)
    for _ in range(steps):
        u[1:-1, 1:-1] = 0.25 * around(u)
        u[0] = 1
    return u

def copied_edges(a, steps):
    u = copy(a)
    for _ in range(steps):
        u[1:-1, 1:-1] = 0.25 * around(u)
        u[0], u[-1, 1:-1] = u[1], u[-3, 1:-1]
        u[:, 0] = u[:, 1]
        u[:, -1] = u[:, -2]
    return u

def clamped(u, steps):
    for _ in range(steps):
        u = 0.25 * around(pad(u, 1, mode="edge"))
    return u

def wrapped(u, v, steps):
    for k in range(steps):
        u, v = 0.25 * around(pad(v, 1, mode="wrap")), u + 0.1 * k * roll(v, 2, 0)
    return u, v

def volume(u, steps):
    for _ in range(steps):
        p = pad(u, 1)
        u = 0.3 * (p[2:, 1:-1, 1:-1] + p[1:-1, :-2, 1:-1] + p[1:-1, 1:-1, 2:])
    return u

def line(u, steps):
    for _ in range(steps):
        p = pad(u, 1)
        u = 0.3 * (p[2:] + p[:-2] + u)
    return u

def sampled(features, places):
    values = grid_sample(features, places)
    return values, grad(sum(values**2), (features, places))

def descent(a, b, steps):
    w = zeros(2)
    for _ in range(steps):
        w = w - 0.1 * grad(mean((w[0] * sin(a) + w[1] - b) ** 2), w)
    return w

def settle(a, v):
    change, left = 1.0, 7
    while change > 0.01 and left > 0:
        left = left - 1
        u = tanh(a @ v)
        after = 0.01 * (a.T @ u) + 0.5 * v + mean(u)
        change, v = max(abs(after - v)), after
    return v

def recurrence(a):
    out = copy(a)
    for i in range(1, len(a)):
        out[i] = out[i] + 0.5 * out[i - 1]
    return out, cumsum(a, axis=1)

def sweep(a):
    u = copy(a)
    for i in range(1, u.shape[0]):
        for j in range(1, u.shape[1]):
            if u[i, j] > 0:
                u[i, j] = 0.5 * (u[i - 1, j] + u[i, j - 1])
    return u
"""


def cases(h, w):
    """Each program's arguments, and a pattern that its tuned schedule matches."""
    rng = np.random.default_rng(h * w)

    def grid(*shape):
        return rng.standard_normal(shape, dtype=np.float32)

    half = grid(h, w).astype(np.float16)
    return {
        "pointwise": ((grid(h, w), grid(w, h).T), "tile"),
        "two_sinks": ((grid(2, w, h).swapaxes(1, 2), grid(2, h, w)), "tile, split"),
        "rows": ((grid(h, w),), "row kept"),
        "reductions": ((grid(h, w),), "split"),
        "product": ((grid(h, w), grid(h, w)), "register tile"),
        "batched": ((grid(2, w, h).astype(np.float64), grid(2, h, w), grid(w)), "register tile"),
        "pairs": ((grid(w, h), grid(h + 9, h)), ""),
        "wide_filter": ((grid(1, 4, h, 5), grid(w, 4, 3, 3)), "register tile"),
        "halves": ((half, half[::-1], rng.integers(0, 256, (h, w, 3), dtype=np.uint8)), ""),
        "channels_last": ((grid(h, w, 3),), ""),
        "box": ((grid(3, w, h), 5), "walk"),
        "tall": ((grid(h + 4, w),), ""),
        "filtered": ((grid(2, 2, h, w), grid(6, 2, 3, 3)), "register tile"),
        "network": ((grid(1, 3, h, w), grid(5, 3, 3, 3)), ""),
        "resampled": ((grid(1, 2, h, w), grid(6, 2, 3, 3)), "register tile"),
        "wide": ((grid(1, 4, min(h, 5), w), grid(40, 4, 3, 3)), ""),
        "wide_gradient": ((grid(1, 2, min(h, 6), w % 9), grid(32, 2, 3, 3)), ""),
        "wide_transpose": ((grid(1, 8, min(h, 2), w % 9), grid(8, 32, 3, 3)), ""),
        "accumulated": ((grid(h + 15, 33), grid(33, w), grid(h + 15, w)), "register tile"),
        "counted": ((rng.integers(0, 12, (h, w)), grid(h, w)), "private bins"),
        "filtered_terms": ((grid(min(h, 9), w),), ""),
        "joined": ((grid(h, w), grid(h, w // 2)), ""),
        "rearranged": ((grid(h, w),), ""),
        "chain": ((grid(h, w),), "walk"),
        "fixed_edges": ((grid(h + 2, w + 2), 11), "walk"),
        "copied_edges": ((grid(h + 2, w + 2), 9), "walk"),
        "clamped": ((grid(h, w).astype(np.float64), 9), "walk"),
        "wrapped": ((grid(h, w), grid(h, w), 7), "walk"),
        "volume": ((grid(5, h, w), 6), "walk"),
        "line": ((grid(h * w), 10), "walk"),
        "sampled": ((grid(1, h, 4, 5), grid(1, h, w, 2)), ""),
        "descent": ((grid(h, w), grid(w, h).T, 5), "split|resident"),
        "settle": ((0.1 * grid(h, w), grid(w)), "split|resident"),
        "recurrence": ((grid(h, w),), "loop in each lane"),
        "sweep": ((grid(h, w),), "loop in one thread"),
    }


def leaves(value):
    return [leaf for item in value for leaf in leaves(item)] if type(value) is tuple else [value]


def assert_agrees(function, name, sizes=((19, 67), (36, 16), (3, 2), (1, 1))):
    reference = gridfuse.compile(PROGRAMS, device="interpreter")[name]
    for h, w in sizes:
        arguments = cases(h, w)[name][0]
        expected = leaves(reference(*arguments))
        for got, want in zip(leaves(function(*arguments)), expected, strict=True):
            np.testing.assert_allclose(
                got, want, rtol=0, atol=1e-5 * (1 + float(np.abs(want).max()))
            )


@pytest.fixture
def compiled(backend):
    return lambda name: gridfuse.compile(PROGRAMS, device=backend)[name]


@pytest.mark.parametrize("name", cases(1, 1))
@pytest.mark.parametrize("seed", range(4))
def test_agrees_with_the_interpreter(compiled, monkeypatch, name, seed):
    monkeypatch.setenv("GRIDFUSE_SCHEDULE_SEED", str(seed))
    assert_agrees(compiled(name), name)


@pytest.mark.parametrize("name", [name for name, case in cases(1, 1).items() if case[1] == "walk"])
def test_a_walk_has_tiles_away_from_the_borders(compiled, name):
    assert_agrees(compiled(name), name, [(70, 130) if name in ("volume", "box") else (60, 380)])


def test_a_long_product_of_few_results_is_shared_out(compiled):
    assert_agrees(compiled("product"), "product", [(33, 600)])


@pytest.mark.parametrize("name", [name for name, case in cases(1, 1).items() if case[1]])
def test_takes_its_schedule(compiled, name):
    arguments, word = cases(40, 50)[name]
    kernels = json.loads(compiled(name).explain_as("json", *arguments))["kernels"]
    assert any(re.search(word, kernel["schedule"]) for kernel in kernels), kernels


@pytest.mark.parametrize("arch", ["x86-64", "x86-64-v3"])
@pytest.mark.parametrize("name", cases(1, 1))
def test_narrower_vectors(monkeypatch, name, arch):
    monkeypatch.setenv("GRIDFUSE_HOST_ARCH", arch)
    function = gridfuse.compile(PROGRAMS, device="cpu")[name]
    assert json.loads(function.explain_as("json", *cases(3, 3)[name][0]))["arch"] == arch
    assert_agrees(function, name)


@pytest.mark.parametrize("divisor", [3, 9, 255, 65535, 6, -9, 0.1])
def test_division_by_a_constant_gives_numpys_bits(backend, divisor):
    rng = np.random.default_rng(0)
    bits = np.concatenate([rng.integers(0, 1 << 32, 3000), rng.integers(0, 1 << 26, 3000)])
    x = np.append(bits.astype(np.uint32).view(np.float32), np.float32([0, -0.0, np.inf, -np.inf]))
    x = x[~np.isnan(x)]
    got = gridfuse.compile(f"def f(x):\n    return x / {divisor}", device=backend).f(x)
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(got.view(np.uint32), (x / divisor).view(np.uint32))


@pytest.mark.parametrize("dtype", [np.int64, np.uint64])
def test_long_integers_divide_exactly(backend, dtype):
    rng = np.random.default_rng(0)
    a, b = rng.integers(0, 1 << 64, (2, 4096), np.uint64).astype(dtype)
    a, b = a >> np.arange(4096, dtype=dtype) // 64, b >> np.arange(4096, dtype=dtype) % 64 | 1
    a[::2] -= a[::2] % b[::2] + 1  # just short of a whole quotient
    got = gridfuse.compile(
        "def f(a, b):\n    return a // b, a % b, a // 3, a % 1001", device=backend
    )
    np.testing.assert_array_equal(got.f(a, b), (a // b, a % b, a // 3, a % 1001))


def test_variants_for_thin_axes_change_no_bit():
    text = """
def f(image, mix):
    rows = sqrt(image[:-2] + image[1:-1] * image[2:])
    edges = rows[1:, 2:] - rows[:-1, :-2] + rows[1:, 1:-1]
    return edges * mix[0], ravel(moveaxis(image, 2, 0)), image[:, :, 0] @ mix
"""
    rng = np.random.default_rng(0)
    calls = [(rng.random((9, 40, n), np.float32), rng.random((40, n), np.float32)) for n in (3, 20)]
    thin, wide = (gridfuse.compile(text + f"# {k}", device="cpu").f for k in range(2))
    assert "thin axis" in thin.explain(*calls[0])
    assert "thin axis" not in wide.explain(*calls[1])
    for arguments in calls:
        for got, want in zip(thin(*arguments), wide(*arguments), strict=True):
            np.testing.assert_array_equal(got, want)


@pytest.mark.parametrize("shape", [(2, 8, 9, 11), (1, 4, 2, 3), (3, 12, 1, 70)])
def test_a_reshape_whose_rows_end_inside_vectors(backend, shape):
    text = """
def f(x, gain):
    groups = x.reshape(len(x), 4, -1)
    return (groups - groups.max(2, keepdims=True)).reshape(x.shape) * gain[:, None, None]
"""
    x, gain = np.random.default_rng(0).random(shape, np.float32), np.float32(range(shape[1]))
    scope = {}
    exec(text, scope)
    got = gridfuse.compile(text, device=backend).f(x, gain)
    np.testing.assert_array_equal(got, scope["f"](x, gain))


def test_a_loop_too_large_to_stay_resident_still_keeps_its_rows(cuda):
    text = """
def f(x, steps):
    for _ in range(steps):
        x = x - mean(x, axis=1, keepdims=True) + 1
    return x
"""
    function = gridfuse.compile(text, device=cuda).f
    for rows, schedule in (9, "resident"), (4000, "row kept"):
        report = function.explain_as("json", np.zeros((rows, 100), np.float32), 9)
        assert schedule in json.loads(report)["kernels"][0]["schedule"]


def test_a_resident_loop_of_many_transpositions_fits_in_shared_memory(cuda):
    text = "def f(a, b, steps):\n    for _ in range(steps):\n"
    text += "        a = a.T + b - max(a)\n" * 16 + "    return a"
    a, b = np.random.default_rng(0).random((2, 20, 20))
    got, want = (gridfuse.compile(text, device=on).f(a, b, 2) for on in (cuda, "interpreter"))
    np.testing.assert_array_equal(got, want)


@pytest.mark.parametrize("seed", range(8))
def test_a_row_that_is_added_to_beside_one_that_is_set_keeps_its_values(monkeypatch, seed):
    monkeypatch.setenv("GRIDFUSE_SCHEDULE_SEED", str(seed))
    text = """
def f(a, b):
    u = copy(a)
    u[0] = 3 * b
    add.at(u, (1, arange(len(b))), b)
    return u
"""
    result = gridfuse.compile(text, device="cpu").f(np.ones((3, 64)), np.full(64, 2.0))
    np.testing.assert_array_equal(result.T, np.tile([6, 3, 1], (64, 1)))


@pytest.mark.parametrize("seed", range(4))
def test_each_batch_of_a_scatter_along_channels_is_added_once(monkeypatch, seed):
    monkeypatch.setenv("GRIDFUSE_SCHEDULE_SEED", str(seed))
    text = """
def f(places: f32[600], values: f32[B, 600, C]):
    totals = zeros((B, 4, C), f32)
    add.at(totals, (slice(None), (2 + sin(places) + cos(places)).astype(i64)), values)
    return totals
"""
    given = np.zeros(600, np.float32), np.ones((3, 600, 20), np.float32)
    np.testing.assert_array_equal(gridfuse.compile(text, device="cpu").f(*given)[:, 3], 600)


def test_two_tallies_of_one_size_keep_their_own_bins(device):
    text = """
def f(x, start):
    u, v = copy(start), copy(start)
    add.at(u, x % 5, 1)
    add.at(v, x % 7, 1)
    return u + 0, v + 0
"""
    x = np.arange(20_000)
    want = [np.bincount(x % k, minlength=8) for k in (5, 7)]
    np.testing.assert_array_equal(
        gridfuse.compile(text, device=device).f(x, np.zeros(8, int)), want
    )


def test_a_widely_dilated_filter_needs_no_padded_copy():
    text = "def f(x, w):\n    return conv2d(x, w, padding=10**6, dilation=10**6)\n"
    given = np.ones((1, 8, 5, 5), np.float32), np.ones((64, 8, 3, 3), np.float32)
    np.testing.assert_array_equal(gridfuse.compile(text, device="cpu").f(*given), 8)


def test_scatters_whose_rows_cross_do_not_race():
    text = """
def f(totals, index):
    rows = arange(len(totals))[:, None]
    add.at(totals, (rows, index), 1)
    add.at(totals, (len(totals) - 1 - rows, index), 1)
"""
    function = gridfuse.compile(text, device="cpu").f
    totals, index = np.zeros((2, 8), int), np.arange(2_000_000).reshape(2, -1) % 8
    for _ in range(15):
        function(totals, index)
    np.testing.assert_array_equal(totals, 15 * 250_000)


def test_a_streamed_row_reads_nothing_before_a_padded_grid():
    text = "def f(a):\n    y = pad(a, ((1, 1), (0, 0))) * 2\n    return y, y.sum(1)\n"
    a = fenced(3601 * 3601, np.dtype("float32")).reshape(3601, 3601)
    np.testing.assert_array_equal(gridfuse.compile(text, device="cpu").f(a)[1][1:-1], 7202)


def test_unused_bins_leave_subnormals_alone(device):
    function = gridfuse.compile("def f(a, i):\n    add.at(a, i, 1)\n", device=device).f
    a = np.full(3, 1e-39, np.float32)
    function(a, np.zeros(20_000, int))
    np.testing.assert_array_equal(a, np.float32([20_000, 1e-39, 1e-39]))


def test_a_loop_of_many_sums_is_not_resident(cuda):
    text = """
def f(x, n):
    s = 0.0
    for i in range(n):
        x = x + x.T
        s = s + sum([abs(x - k * s).sum() for k in list(range(70))]) * 1e-9
    return s
"""
    assert "resident" not in gridfuse.compile(text, device=cuda).f.explain(np.ones((9, 9)), 9)


@pytest.mark.parametrize("seed", range(16))
def test_rows_that_a_reduction_picks_may_be_streamed(monkeypatch, seed):
    monkeypatch.setenv("GRIDFUSE_SCHEDULE_SEED", str(seed or ""))
    text = """
def f(a, b):
    picks = sum(b > 0, axis=1) % a.shape[1]
    c = copy(a)
    c[arange(len(a)), picks] = b
    return c, a[arange(len(a)), picks] * 2
"""
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(5, 3, 40)), rng.normal(size=(5, 40))
    got, want = (gridfuse.compile(text, device=on).f(a, b) for on in ("cpu", "interpreter"))
    for pair in zip(got, want, strict=True):
        np.testing.assert_array_equal(*pair)
