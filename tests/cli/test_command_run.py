import os
import pty
import select
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image

PROGRAM = """
def first(x):
    return x + 1

def mse(pred, target):
    loss = mean((pred - target) ** 2)
    return loss, grad(loss, pred)
"""
MSE = ["run", "f.expr", "pred=[1.0,2]", "target=[0.0,0]"]
ENDLESS = """
def f(steps):
    u = zeros((64, 64))
    for _ in range(steps):
        u = sin(roll(u, 1) + u.T) + u.mean()
    return u
"""


def test_results_agree_with_numpy(cli, device):
    pred, target = np.random.default_rng(0).random((2, 30, 17), "f4")
    np.savez("in.npz", pred=pred, target=np.asfortranarray(target))
    words = ["-o", "loss.npy", "pred=in.npz:pred", "-o", "gradient.npy", "target=in.npz:target"]
    done = cli("run", "f.expr", "--device", device, *words, program=PROGRAM)
    assert done.stdout == done.stderr == ""
    assert_allclose(np.load("loss.npy"), np.mean((pred - target) ** 2), rtol=1e-5, strict=True)
    assert_allclose(np.load("gradient.npy"), 2 * (pred - target) / pred.size, rtol=1e-5)


def test_the_entry_is_the_last_function_unless_named(cli):
    assert cli(*MSE, program=PROGRAM).stdout == "2.5\n[1. 2.]\n"
    assert cli("run", "f.expr", "--entry", "first", "x=[1,2]").stdout == "[2 3]\n"


def test_source_as_other_editors_save_it(cli):
    text = "\ufeffdef φ(θ):\r\n\treturn 2 * θ\r\n"
    assert cli("run", "f.expr", "--entry=φ", "θ=[1,2]", program=text).stdout == "[2 4]\n"


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ([], "a command is needed"),
        (["walk"], "walk"),
        (["run"], "FILE"),
        ([*MSE, "--fast"], "--fast"),
        ([*MSE, "stray"], "'stray' is not NAME=VALUE"),
        ([*MSE, "pred=1"], "given twice"),
        ([*MSE, "--device", "tpu"], "'tpu' is not"),
        ([*MSE, "-o", "out.txt"], "must end in"),
        ([*MSE, "-o", "out.npy"], "2 results"),
        ([*MSE, "-o", "out.npy", "-o", "./out.npy"], "written twice"),
        ([*MSE, "-o", "out.npz", "--like", "pred"], "NIfTI"),
        ([*MSE, "--plot", "out.jpg"], ".png"),
        ([*MSE, "--plot", "out.png", "--plot-result", "2"], "no result 2"),
        (["compile", "f.expr", "--emit", "sass"], "sass"),
        (["explain", "f.expr", "--arch", "hopper"], "'hopper' is not"),
        (["compile", "f.expr", "-o", "f.expr"], "the program itself"),
        (["bench", "f.expr", "pred=f32[N]", "target=f32[N]"], "every size"),
    ],
)
def test_a_wrong_command_line_is_status_2(cli, words, cause):
    done = cli(*words, program=PROGRAM, status=2)
    assert cause in done.stderr and not done.stdout
    assert os.listdir() == ["f.expr"]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["run", "missing.expr"], "missing.expr"),
        (["run", "f.expr", "--entry", "frist"], "frist"),
        (["run", "f.expr", "pred=1"], "target"),
        ([*MSE, "rate=1"], "rate"),
        ([*MSE, "--device", "cuda:99"], "error: "),
        (["run", "f.expr", "pred=[1.0,2]", "target=[1,2,3]"], "f.expr:6:"),
        (["run", "f.expr", "pred=f.expr", "target=1"], "f.expr: error: the name must end in"),
    ],
)
def test_an_error_in_the_program_or_its_data_is_status_1(cli, words, cause):
    done = cli(*words, program=PROGRAM, status=1)
    assert cause in done.stderr and done.stderr.count("error: ") == 1 and not done.stdout


def test_an_error_shows_its_line(cli):
    done = cli("run", "f.expr", "x=1", program="def f(x):\n    return sqr(x)\n", status=1)
    heading, line, caret = done.stderr.splitlines()[:3]
    assert heading.startswith("f.expr:2:12: error: ")
    assert line.index("sqr") == caret.index("^")


def test_no_output_is_replaced_unless_all_can_be(cli):
    Path("loss.npy").write_text("kept")
    cli(*MSE, "-o", "loss.npy", "-o", "gradient.png", program=PROGRAM, status=1)
    assert Path("loss.npy").read_text() == "kept"
    assert sorted(os.listdir()) == ["f.expr", "loss.npy"]


def test_a_full_standard_output_is_an_error(cli):
    with open("/dev/full", "w") as full:
        streams = {"capture_output": False, "stdout": full, "stderr": subprocess.PIPE}
        assert "standard output" in cli(*MSE, program=PROGRAM, status=1, **streams).stderr


@pytest.mark.parametrize("command", [[], ["run"], ["compile"], ["explain"], ["bench"]])
def test_help_has_examples(cli, command):
    assert "Examples:\n  gridfuse " + "".join(command) in cli(*command, "--help").stdout


def test_a_terminal_shows_progress_and_ctrl_c_stops_the_loop(build_folder, tmp_path):
    (tmp_path / "f.expr").write_text(ENDLESS)
    screen, terminal = pty.openpty()
    words = ["run", "f.expr", "steps=1000000000", "--device=cpu", "-o", "out.npy"]
    process = subprocess.Popen(
        [build_folder / "bin" / "gridfuse", *words],
        cwd=tmp_path,
        stderr=terminal,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )

    def wait_for(text):
        shown = b""
        while text not in shown:
            assert select.select([screen], [], [], 60)[0], shown
            shown += os.read(screen, 1000)

    try:
        wait_for(b"/1000000000")
        process.send_signal(signal.SIGINT)
        wait_for(b"interrupted")
        assert process.wait(60) == -signal.SIGINT
    finally:
        process.kill()
        os.close(screen)
        os.close(terminal)
    assert os.listdir(tmp_path) == ["f.expr"]


class TestPlot:
    LEAST, MOST, NOT_FINITE = (68, 1, 84), (253, 231, 37), (200, 200, 200)

    @pytest.fixture
    def draw(self, cli):
        def run(array):
            np.save("x.npy", array)
            words = ["run", "f.expr", "--device=interpreter", "x=x.npy", "--plot", "out.png"]
            cli(*words, program="def f(x):\n    return x.size, x\n")
            return Image.open("out.png")

        return run

    @staticmethod
    def count(picture, colour):
        return np.all(np.array(picture) == colour, axis=-1).sum()

    def test_a_map_keeps_rows_and_columns(self, draw):
        picture = draw([[-1e308, 1e308], [np.nan, -1e308]])
        corners = [picture.getpixel(point) for point in ((99, 99), (399, 99), (99, 399))]
        assert corners == [self.LEAST, self.MOST, self.NOT_FINITE]

    def test_a_volume_shows_three_slices_through_its_middle(self, draw):
        volume = np.zeros((1, 1, 5, 5, 5))
        volume[..., 2, 2, 2] = 1
        assert self.count(draw(volume), self.MOST) // 64**2 == 3

    def test_an_image_keeps_its_colours(self, draw):
        assert draw(np.tile([255, 0, 99], (8, 8, 1))).getpixel((99, 99)) == (255, 0, 99)

    def test_a_curve_loses_no_spike(self, draw):
        flat, spike = np.arange(50_000) / 50_000, np.arange(50_000) / 50_000
        spike[123] = 1
        assert (np.array(draw(flat)) != np.array(draw(spike))).any(axis=-1).sum() > 300

    @pytest.mark.parametrize("array", [np.zeros((3, 3)), [np.nan] * 3, np.ones((2, 9000), bool)])
    def test_odd_grids_get_a_picture_of_a_fair_size(self, draw, array):
        assert all(100 < side < 2000 for side in draw(array).size)


@pytest.mark.parametrize(
    ("result", "output", "message"),
    [
        ("x", "a.png", "PNG holds [H, W]"),
        ("1j * outer(x, x)", "a.png", "PNG holds no complex numbers"),
        ("x[0]", "a.nii.gz", "NIfTI holds 1 to 7 axes"),
    ],
)
def test_a_shape_that_the_format_lacks_is_refused_before_the_run(cli, result, output, message):
    program = f"def f(x):\n    assert x[0] > 9, 'it ran'\n    return {result}"
    done = cli("run", "f.expr", "x=[1.0,2]", "-o", output, program=program, status=1)
    assert f"{output}: error: {message}" in done.stderr
