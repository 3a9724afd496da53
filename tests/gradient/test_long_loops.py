"""Time loops with tapes: their checkpoints, their walks and their updates in place."""

import json
from pathlib import Path

import gridfuse
import numpy as np
import pytest

WAVES = Path(__file__).parents[2] / "benchmarks" / "checkpoints"
TEXT = """
from waves import {0}

def f(c, seen, steps):
    loss = {0}(c, seen, steps)
    return loss, grad(loss, c)
"""
RECORDING = """
from waves import laplacian

def record(u, steps):
    frames = zeros((steps, *u.shape), u.dtype)
    for t in range(steps):
        u = u + laplacian(pad(u, 1)) / 8
        frames[steps - 1 - t] = u
    return frames

def echo(u, steps):
    frames = zeros((steps, *u.shape), u.dtype)
    for t in range(steps):
        u = u + laplacian(pad(frames[t // 2], 1)) / 8
        frames[t] = u
    return frames
"""


def inversion(name, device, comment=""):
    return gridfuse.compile(TEXT.format(name) + comment, device=device, folder=WAVES).f


def medium(*shape):
    noise = np.random.default_rng(0).random((2, *shape))
    return 0.4 + 0.2 * noise[0], noise[1]


def assert_slope(f, c, seen, steps):
    direction = np.random.default_rng(1).normal(size=c.shape)
    above, below = (f(c + step * direction, seen, steps)[0] for step in (1e-6, -1e-6))
    assert np.sum(f(c, seen, steps)[1] * direction) == pytest.approx((above - below) / 2e-6, 1e-5)


@pytest.mark.parametrize("name", ["survey", "in_place", "final_state"])
def test_checkpoints_change_no_bit_of_a_gradient(name):
    plain, segmented = inversion(name, "cpu"), inversion(name, "cpu", "# not in the same cache")
    arguments = medium(9, 40)
    # The version for a tape of 30 GB then serves every call.
    segmented._bind((*arguments, 10**7), {}).shapes()
    for steps in 0, 1, 10, 150:
        expected = plain(*arguments, steps)[1]
        whole_tape = gridfuse.stats()["scratch_bytes"]
        np.testing.assert_array_equal(segmented(*arguments, steps)[1], expected)
    assert gridfuse.stats()["scratch_bytes"] < 0.7 * whole_tape
    assert_slope(segmented, *arguments, 150)


@pytest.mark.parametrize("name", ["survey", "final_state"])
def test_each_run_of_a_checkpointed_loop_is_one_walk(name):
    report = inversion(name, "cpu").explain_as("json", *medium(9, 40), 10**7)
    schedules = [kernel["schedule"] for kernel in json.loads(report)["kernels"]]
    # Forward, again with a tape, and backward.
    assert sum(schedule.startswith(("walk of 8", "walk of 9")) for schedule in schedules) == 3


def test_a_while_loop_over_large_grids_has_checkpoints():
    c, seen = medium(60, 70)
    np.testing.assert_array_equal(
        inversion("until", "cpu")(c, seen, 900)[1], inversion("final_state", "cpu")(c, seen, 900)[1]
    )
    until = inversion("until", "cpu")
    until(c, seen, 900)
    assert gridfuse.stats()["scratch_bytes"] < 150 * c.nbytes
    assert_slope(until, c, seen, 7)


@pytest.mark.parametrize("seed", [0, 3])
@pytest.mark.parametrize("name", ["survey", "in_place", "final_state"])
@pytest.mark.parametrize("device", ["cpu", "cuda"], indirect=True)
def test_under_random_schedules(name, device, seed, monkeypatch):
    arguments = *medium(7, 37), 11
    expected = inversion(name, "interpreter")(*arguments)[1]
    monkeypatch.setenv("GRIDFUSE_SCHEDULE_SEED", str(seed))
    np.testing.assert_array_equal(inversion(name, device)(*arguments)[1], expected)


@pytest.mark.parametrize("device", ["cpu", "cuda"], indirect=True)
def test_a_loop_that_only_records_takes_several_steps_in_a_pass(device, monkeypatch):
    u = medium(20, 37)[0].astype("f4")
    reference = gridfuse.compile(RECORDING, device="interpreter", folder=WAVES)
    for seed in 3, 2, 1, 0:
        monkeypatch.setenv("GRIDFUSE_SCHEDULE_SEED", str(seed))
        program = gridfuse.compile(RECORDING, device=device, folder=WAVES)
        for name in "record", "echo":
            np.testing.assert_array_equal(program[name](u, 19), reference[name](u, 19))
    kernels = json.loads(program.record.explain_as("json", u, 19))["kernels"]
    assert any(kernel["schedule"].startswith("walk") for kernel in kernels)
