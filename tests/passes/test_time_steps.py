"""Time loops with sources and probes take several steps in a pass."""

import json

import gridfuse
import numpy as np
import pytest

TEXT = """
def f(u, signal, y, x):
    u, trace = copy(u), zeros((len(signal), u.shape[-1] + 1))
    for t in range(len(signal)):
        u = {}
        {}
    return u, trace
"""
WRAPPED = "(roll(u, 1, -1) + roll(u, -1, -2) + u) / 3"
PADDED = "(pad(u, 1)[2:, 1:-1] + pad(u, 1)[1:-1, :-2] + u) / 3"
# The stencil, and what else a step does.
STEPS = {
    "a point and a row": (WRAPPED, "u[y, x] += signal[t]; trace[t, 1:] = u[y + 1]"),
    "a column and a point": (WRAPPED, "u[1:-1, x] = signal[t]; trace[t, 0] = u[y, x + 1]"),
    "a moving source": (PADDED, "u[y, t + x] = u[y, t + x + 1] * 2 - signal[t]"),
    "a difference": (PADDED, "trace[-1 - t, 2:] = u[9, 1:] - u[10, :-1]"),
    "channels": (WRAPPED, "u[..., y, x] -= signal[t]; trace[t, :-1] = u[1, y]"),
}


def walks(function, *arguments):
    kernels = json.loads(function.explain_as("json", *arguments))["kernels"]
    return sum(kernel["schedule"].startswith("walk") for kernel in kernels)


@pytest.mark.parametrize("name", STEPS)
def test_sources_and_probes(name, monkeypatch):
    text, shape = TEXT.format(*STEPS[name]), (21, 70)
    in_numpy = dict(vars(np))
    exec(text, in_numpy)
    if name == "channels":
        text, shape = text.replace("f(u,", "f(u: f64[2, H, W],"), (2, 9, 40)
    random = np.random.default_rng(0)
    arguments = random.random(shape), random.random(19), 5, 17
    for seed in 2, 1, 0:
        monkeypatch.setenv("GRIDFUSE_SCHEDULE_SEED", str(seed))
        f = gridfuse.compile(text, device="cpu").f
        for got, wanted in zip(f(*arguments), in_numpy["f"](*arguments), strict=True):
            np.testing.assert_array_equal(got, wanted)
    assert walks(f, *arguments) == 1


def test_a_recurrence_over_rows_stays_one():
    text = """
def f(u):
    u = copy(u)
    for i in range(1, len(u)):
        u[i] = u[i - 1] / 2 + u[i]
    return u
"""
    assert walks(gridfuse.compile(text, device="cpu").f, np.ones((40, 50))) == 0
