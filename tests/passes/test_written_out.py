"""Stacks, short loops, thin axes and blocks: their kernels, and their values."""

import json
import re

import gridfuse
import numpy as np
import pytest

rng = np.random.default_rng(0)


def schedules(function, *arguments):
    return [k["schedule"] for k in json.loads(function.explain_as("json", *arguments))["kernels"]]


def checked(text, device, *arguments):
    """The compiled function, which must agree with NumPy."""
    names = dict(vars(np))
    exec(text, names)
    function = gridfuse.compile(text, device=device).f
    np.testing.assert_array_equal(function(*arguments), names["f"](*arguments))
    return function


def whole_numbers(*shape, dtype=np.float32):
    return rng.integers(-9, 9, shape).astype(dtype)


@pytest.fixture
def dumps(tmp_path, monkeypatch):
    monkeypatch.setenv("GRIDFUSE_DUMP_DIR", str(tmp_path))
    return lambda stage: max(tmp_path.glob(f"*-{stage}.txt")).read_text()


@pytest.mark.parametrize("dtype", [np.int8, np.float32, np.float64])
@pytest.mark.parametrize(("count", "axis"), [(9, 0), (5, -1), (9, -1), (16, -1), (37, -1)])
def test_a_stack_computes_one_part_at_each_place(backend, dumps, count, axis, dtype):
    text = f"def f(x): return stack([x * k - x * x for k in range({count})], axis={axis}) * 3"
    for length in 200, 3:
        checked(text, backend, whole_numbers(length, dtype=dtype))
    assert "where" not in dumps("fused")


def test_the_gradient_of_a_stack_takes_no_sum(backend, dumps):
    text = "def f(x, w): return grad(sum(stack([x * k for k in range(11)], -1) * w), x)"
    x, w = whole_numbers(50), whole_numbers(50, 11)
    got = gridfuse.compile(text, device=backend).f(x, w)
    np.testing.assert_array_equal(got, w @ np.arange(11))
    assert "+=" not in dumps("fused")


def test_loops_over_a_window_are_one_kernel(backend):
    text = """
def f(image, w):
    p, total = pad(image, 2), zeros_like(image)
    for i in range(5):
        for j in range(5):
            total += w[i, j] * p[i : i + image.shape[0], j : j + image.shape[1]]
    return total
"""
    arguments = whole_numbers(20, 45), whole_numbers(5, 5)
    assert len(schedules(checked(text, backend, *arguments), *arguments)) == 1


def test_a_short_loop_of_time_steps_stays_a_loop(dumps):
    text = """
def f(u):
    for _ in range(20):
        u = maximum(roll(u, 1), u - 1)
    return u
"""
    checked(text, "cpu", whole_numbers(70))
    assert "in range(" in dumps("gradients")


def test_a_gradient_by_one_of_two_equal_results_of_a_short_loop(device):
    text = """
def f(x):
    a, b = x + 0, x + 0
    for _ in range(6):
        a = b = a + b
    return grad(sum(3 * a + 5 * b), x)
"""
    np.testing.assert_array_equal(gridfuse.compile(text, device=device).f(np.ones(4)), [512] * 4)


@pytest.mark.parametrize("arch", ["", "x86-64"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_thin_sums_have_the_bits_of_the_general_kernels(arch, dtype, monkeypatch):
    monkeypatch.setenv("GRIDFUSE_HOST_ARCH", arch)
    text = """
def f(p, m):
    unit = p / sqrt(sum(p * p, axis=-1, keepdims=True))
    return unit, p @ m, p[:, :, None] * p[:, None], (1e-30 * p) @ (-1e-300 * 1e270 * m)
"""
    calls = [(rng.random((70, n), dtype), rng.random((n, n), dtype)) for n in (3, 20, 4)]
    thin, wide = (gridfuse.compile(text + f"# {k}", device="cpu").f for k in range(2))
    assert sum("thin axis" in schedule for schedule in schedules(thin, *calls[0])) >= 3
    thin(*calls[0]), wide(*calls[1])
    for arguments in calls:
        for got, want in zip(thin(*arguments), wide(*arguments), strict=True):
            assert got.tobytes() == want.tobytes()


def test_blocks_of_an_image_need_no_division(backend, dumps):
    text = """
def f(a):
    h, w, c = a.shape
    return max(a.reshape(h // 2, 2, w // 3, 3, c), axis=(1, 3))
"""
    function = checked(text, backend, whole_numbers(8, 51, 5))
    assert "%" not in dumps("fused")
    with pytest.raises(gridfuse.Error, match="cannot reshape"):
        function(whole_numbers(9, 51, 5))
    assert function(whole_numbers(9, 0, 5)).shape == (4, 0, 5)


def test_a_product_stores_patches_but_not_a_plain_reshape():
    a, w = whole_numbers(16, 24), whole_numbers(8, 8)
    for view, stored in ("a", False), ("a.T", True):
        function = checked(f"def f(a, w): return {view}.reshape(-1, 8) @ w", "cpu", a, w)
        assert ("where each element is" in function.explain(a, w)) == stored


def test_the_plain_path_of_a_walk_does_not_depend_on_its_rings(dumps):
    text = """
def f(u, n):
    for _ in range(n):
        u = maximum(roll(u, 1, 0), roll(u, -1, 0)) - roll(u, 1, 1)
    return u
"""
    checked(text, "cpu", whole_numbers(30, 70), 9)
    assert not re.search(r"from['\d]* // \d", dumps("kernels"))


def test_long_columns_are_not_kept():
    text = "def f(x): return x - max(x, axis=0)"
    for rows, kernels in (100, 1), (5000, 2):
        x = whole_numbers(rows, 20)
        assert len(schedules(checked(text, "cpu", x), x)) == kernels


@pytest.mark.parametrize("dtype", [np.bool_, np.int8, np.uint16, np.float16])
@pytest.mark.parametrize("start", range(4))
def test_a_gather_of_narrow_elements_from_any_address(dtype, start):
    table = whole_numbers(50, dtype=dtype)[start:]
    for view in table, table[::-1]:
        checked("def f(t, i): return t[i]", "cpu", view, rng.integers(-40, 40, 100, np.int32))
        checked("def f(t, i): return t[i]", "cpu", view[:2], rng.integers(0, 2, 100, np.int32))


@pytest.mark.parametrize("seed", range(1, 9))
def test_lanes_along_a_short_axis_stop_at_its_end(backend, seed, monkeypatch):
    monkeypatch.setenv("GRIDFUSE_SCHEDULE_SEED", str(seed))
    text = "def f(a: 'f32[N, 11]'): return max(pad(a, ((1, 1), (0, 0))), axis=1)"
    checked(text, backend, whole_numbers(3, 11))


def test_large_bounds_on_two_sizes_prove_nothing_false(backend):
    text = """
def f(a):
    assert 0 < a.shape[0] <= 2**32 and 0 < a.shape[1] <= 2**32
    return ravel(a) + argmax(a, axis=0)[0] + argmax(a, axis=1)[0]
"""
    checked(text, backend, whole_numbers(4, 3, dtype=np.float64).astype(np.int32).T)


def test_a_reshape_that_rounds_one_size_up(device):
    text = "def f(a): return a.reshape(-(-a.shape[0] // 3) * 3, a.shape[1] // 2 * 2) + 1"
    checked(text, device, whole_numbers(2, 3))


def test_a_factor_of_one_changes_no_bit_of_a_thin_sum():
    text = "def f(a): return sum(a * a * (arange(a.shape[1]) > 0), axis=1)"
    thin, wide = (gridfuse.compile(text + f"# {k}", device="cpu").f for k in range(2))
    wide(rng.random((100, 40), np.float32))
    a = rng.random((100, 3), np.float32)
    np.testing.assert_array_equal(thin(a), wide(a))


def test_a_source_of_bools_in_a_time_loop(backend):
    text = """
def f(u, n, p):
    for t in range(n):
        u = roll(u, 1, 0) | roll(u, 1, 1)
        add.at(u, (p, p), True)
    return u
"""
    checked(text, backend, np.zeros((40, 50), bool), 9, 3)


@pytest.mark.parametrize("comparison", ["<=", "<", ">", ">=", "=="])
@pytest.mark.parametrize(
    "body",
    [
        "return where(arange(len(a)) {} k, a * 2, a + 5)",
        "return where(arange(len(a))[::-1, None] {} k, a, 0).sum(axis=0)",
        "x = a[0]\n for t in range(len(a)):\n  x = x + 1 if t {} k else x - a[t]\n return x",
    ],
)
def test_a_limit_at_the_end_of_the_integers(backend, body, comparison):
    for k in 2**63 - 1, -(2**63), 17, -1:
        checked("def f(a, k):\n " + body.format(comparison), backend, whole_numbers(40), k)


@pytest.mark.parametrize("arch", ["", "x86-64-v3"])
def test_masks_that_are_partly_constant(arch, monkeypatch):
    monkeypatch.setenv("GRIDFUSE_HOST_ARCH", arch)
    text = """
def f(a: 'f64[4, 6, 2]', b: 'f64[2, 4, 2]'):
    return cos(a) * cos(a + 1) + pad(b, ((2, 0), (2, 0), (0, 0))) + pad(b, ((0, 2), (2, 0), (0, 0)))
"""
    a, b = np.zeros((4, 6, 2)), rng.random((5, 4, 2))[3:]
    names = dict(vars(np))
    exec(text, names)
    np.testing.assert_allclose(gridfuse.compile(text, device="cpu").f(a, b), names["f"](a, b))


def test_what_only_a_gradient_needs_is_not_computed(backend, dumps):
    text = "def f(a, index, values):\n    maximum.at(a, index, values)\n    return a"
    checked(text, backend, whole_numbers(9), np.arange(99) % 9, whole_numbers(99))
    assert "+=" not in dumps("fused")
