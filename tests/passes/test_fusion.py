"""What is fused, stored and copied, by the counters and by `explain`."""

import json
import re
from pathlib import Path

import gridfuse
import numpy as np
import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"
rng = np.random.default_rng(0)


def normal(*shape):
    return rng.standard_normal(shape, dtype=np.float32)


def example(file, name, device):
    return gridfuse.load(EXAMPLES / f"{file}.expr", device=device)[name]


def explained(function, *arguments):
    return json.loads(function.explain_as("json", *arguments))


def scratch_of(function, *arguments):
    function(*arguments)
    return gridfuse.stats()["scratch_bytes"]


LAYOUTS = {
    "dense": normal,
    "transposed": lambda *shape: normal(*shape[::-1]).T,
    "reversed": lambda *shape: np.flip(normal(*shape)),
    "broadcast": lambda *shape: np.broadcast_to(normal(*shape)[:1], shape),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    ("file", "name", "shapes"),
    [
        ("zernike", "zernike", [(4,), 20]),
        ("training", "adam", [(9, 35)] * 5),
        ("training", "norm_gelu", [(9, 35), (35,)]),
        ("training", "mse", [(2, 3, 9, 35)] * 2),
    ],
)
def test_one_kernel_and_nothing_stored(backend, file, name, shapes, layout):
    function = example(file, name, backend)
    # The first argument alone in this layout, then all of them.
    for others in dict.fromkeys(["dense", layout]):
        makers = [LAYOUTS[layout]] + [LAYOUTS[others]] * (len(shapes) - 1)
        arguments = [s if type(s) is int else make(*s) for make, s in zip(makers, shapes)]
        report = explained(function, *arguments)
        assert (len(report["kernels"]), report["stored"]) == (1, [])
        launches = gridfuse.stats()["launches"]
        function(*arguments)
        assert gridfuse.stats()["launches"] == launches + 1


def test_triplane_stores_none_of_its_views(backend):
    function = example("triplane", "triplane", backend)
    planes = [normal(1, 16, 6, 7) for _ in range(3)]
    # At most each plane with its channels last, however many batches and points read it.
    assert scratch_of(function, normal(5, 60, 3), *planes) <= 3 * planes[0].nbytes + 1024
    assert scratch_of(function, normal(5, 60, 3), *[p[:, :3] for p in planes]) == 0


def test_harris_and_mse_need_no_full_size_scratch(backend):
    a = normal(130, 150)
    assert scratch_of(example("images", "harris", backend), a) == 0
    assert scratch_of(example("training", "mse", backend), a, normal(150, 130).T) < a.nbytes / 16


@pytest.mark.parametrize(("name", "shape"), [("heat2d", (520, 528)), ("heat3d", (64, 64, 80))])
def test_a_time_loop_needs_one_extra_copy(backend, name, shape):
    u = normal(*shape)
    # Too large for a GPU to keep resident, and so too large to simulate for long.
    for steps in [1] if backend == "cuda" else [0, 1, 8, 11]:
        assert scratch_of(example("heat", name, backend), u, steps) <= u.nbytes


ROWS = """
def recurrence(a):
    for i in range(1, len(a)):
        a[i] += a[i - 1]

def mirrored(a):
    for i in range(len(a)):
        a[i] = a[i, ::-1] - mean(a[i - 1])

def pivoted(a):
    for k in range(len(a)):
        p = k + argmax(a[k:, 0])
        a[[k, p]] = a[[p, k]]

def guarded(a):
    i = 0
    while i < len(a):
        if sum(a[i]) < 0:
            a[i] = -a[i]
        i += 1

def remembered(a, steps):
    u, change = copy(a), zeros_like(a)
    for i in range(steps):
        before = copy(u)
        u[i] = 1
        change += before * u.T
    return u, change

def gives_up(a):
    for i in range(len(a)):
        if a[i, 0] > 1:
            return a, i
        a[i] -= mean(a[i - 1])
    return a, -1
"""


@pytest.mark.parametrize("name", ["recurrence", "mirrored", "pivoted", "guarded"])
def test_a_loop_that_changes_a_row_copies_no_grid(backend, name):
    function, a = gridfuse.compile(ROWS, device=backend)[name], normal(32, 64)
    assert not any("copied" in note for note in explained(function, a)["notes"])
    assert scratch_of(function, a) <= 4 * a[0].nbytes


def test_a_loop_that_may_return_its_grid_does_not_copy_it(backend):
    function, a = gridfuse.compile(ROWS, device=backend).gives_up, np.ones((9, 64), np.float32)
    assert not any("copied" in note for note in explained(function, a)["notes"])
    a[5, 0] = 2
    result, row = function(a)
    assert (row, result[:, 1].tolist()) == (5, [0, 1, 0, 1, 0, 1, 1, 1, 1])


def test_explain_reports_no_copy_in_a_resident_loop(backend):
    report = explained(example("zernike", "zernike_fit", backend), normal(16, 16), 5)
    assert report["notes"] == []


def test_explain_reports_a_copy_left_in_a_loop(backend):
    report = explained(gridfuse.compile(ROWS, device=backend).remembered, normal(8, 8), 3)
    assert any(re.match(r"line 26: u\S* is copied in every iteration", n) for n in report["notes"])


@pytest.mark.parametrize(
    ("value", "shapes"),
    [
        ("x[:-2, 1:-1] * x[2:, 1:-1] - x[1:-1, ::-1][:, 2:] * w[0]", "f32[H,W] f32[K]"),
        ("roll(x, 1, 0) * pad(x, 1, mode='edge')[2:, :-2] * w[0]", "f32[H,W] f32[K]"),
        ("conv2d(x, w, padding=1)", "f32[B,3,H,W] f32[4,3,3,3]"),
        ("conv2d(x, w, stride=2, dilation=(1, 2), groups=2)", "f32[B,4,H,W] f32[4,2,3,3]"),
        ("conv_transpose1d(x, w, stride=3)", "f32[B,2,W] f32[2,2,5]"),
        ("avg_pool3d(conv3d(x, w), 2)", "f32[B,2,D,H,W] f32[2,2,3,3,3]"),
    ],
)
def test_the_gradient_of_a_stencil_has_no_atomic_sums(cli, value, shapes):
    x, w = shapes.split()
    program = f"def f(x: {x}, w: {w}):\n    return grad(sum(({value}) ** 2), (x, w))\n"
    ptx = cli("compile", "f.expr", "--arch", "sm_90", "--emit", "ptx", program=program).stdout
    assert ".entry" in ptx
    # A split reduction counts its finished blocks, with integers.
    assert not re.findall(r"\b(?:atom|red)\.\S*(?:f32|cas)", ptx)


def test_written_out_steps_take_linear_work(backend):
    def launches_and_scratch(steps):
        step = "    x = 0.25 * (roll(x, 1) + roll(x, -1)) + 0.5 * x\n"
        function = gridfuse.compile(f"def f(x):\n{step * steps}    return x", device=backend).f
        want = x = normal(64)
        for _ in range(steps):
            want = 0.25 * (np.roll(want, 1) + np.roll(want, -1)) + 0.5 * want
        np.testing.assert_array_equal(function(x), want)
        return len(explained(function, x)["kernels"]), gridfuse.stats()["scratch_bytes"]

    kernels, scratch = launches_and_scratch(64)
    assert kernels <= 64 and scratch <= 2 * 64 * 4


@pytest.mark.parametrize(
    "use", ["costly[:, None] * y", "[sum(costly[i + k] for k in range(40)) for i in grid(N - 39)]"]
)
def test_a_costly_grid_that_is_read_often_is_computed_once(backend, use):
    text = f"def f(x: f32[N], y):\n    costly = exp(sin(x)) ** cos(x)\n    return {use}"
    report = explained(gridfuse.compile(text, device=backend).f, normal(99), normal(50))
    is_walk = any("walk" in kernel["schedule"] for kernel in report["kernels"])
    assert is_walk or [stored["name"] for stored in report["stored"]] == ["costly"]


@pytest.mark.parametrize(
    ("a", "b", "advice"),
    [
        (normal(20, 30), normal(20, 30)[::-1, ::-1], None),
        (normal(30, 20).T, normal(30, 20).T, None),
        (normal(20, 40)[:, :30], np.broadcast_to(normal(30), (20, 30)), None),
        (np.ones((20, 30)), np.ones((20, 30)), None),
        (normal(20, 30), normal(30, 20).T, r"[ab] is used along axis \d, .* through a tile"),
        (normal(20, 30), normal(20, 60)[:, ::2], "b has gaps"),
        (normal(20, 30), np.ones(30), "b is f64"),
        (np.ones(30, np.int32), normal(20, 30), "a is i32"),
    ],
)
def test_explain_names_the_argument_that_costs_extra(backend, a, b, advice):
    function = gridfuse.compile("def f(a, b): return a * b, sum(a - b)", device=backend).f
    notes = explained(function, a, b)["notes"]
    assert len(notes) == bool(advice), notes
    assert all(re.match(f"argument {advice}", note) for note in notes), notes


@pytest.mark.parametrize("count", [2, 4, 9])
def test_rows_that_collide_need_no_full_size_scratch(backend, count):
    text = f"def f(a, rows: i64[{count}], b): a[rows, ::-1] = b"
    a, rows, b = normal(6, 200), np.resize([1, 1, -1, 5, 0], count), normal(count, 200)
    expected = a.copy()
    expected[rows, ::-1] = b
    assert scratch_of(gridfuse.compile(text, device=backend).f, a, rows, b) < a[0].nbytes
    np.testing.assert_array_equal(a, expected)


@pytest.mark.parametrize("count", [0, 1])
def test_an_update_that_may_be_empty_is_not_read_as_done(device, count):
    text = """
def f(a, b, count):
    u, v = cos(a)[None], sin(a)[None]
    u[1:] = 0
    v[:count] = 0
    return sum(b, axis=-1) + u[0] + v[0]
"""
    a, b = np.arange(6.0).reshape(2, 3), np.ones((2, 3, 5))
    expected = 5 + np.cos(a) + (0 if count else np.sin(a))
    np.testing.assert_allclose(gridfuse.compile(text, device=device).f(a, b, count), expected)


@pytest.mark.parametrize(("points", "copies"), [(1000, 1), (4000, 3)])
def test_large_copies_live_one_at_a_time(points, copies):
    f = gridfuse.compile(
        "def f(a, b, c, i): return a[:, i] + b[:, i // 2] + c[:, -i]", device="cpu"
    ).f
    a, b, c, i = *(normal(16, 2000) for _ in range(3)), rng.integers(0, 2000, points)
    np.testing.assert_array_equal(f(a, b, c, i), a[:, i] + b[:, i // 2] + c[:, -i])
    assert gridfuse.stats()["scratch_bytes"] // a.nbytes == copies
