from dataclasses import replace

import numpy as np
import pytest

from . import compare
from .case import Argument, Case, Statement
from .generate import generate
from .shrink import shrink

# Numbers of programs, by how fast each device compiles and runs them.
PROGRAMS = {"interpreter": 300, "cpu": 120, "cuda": 60}
SLICES = 4

# Shrunk failures: statements that make y from x, the shape of x, and the schedule's seed.
FOUND = {
    "a short flip is no halo": ("y = flip(x[arange(34) * 7 % 9] > 0)", (9,), 392355),
    "a short range has a filter": ("y = sum(x[k] for k in range(3) if x[k] > 0)", (3,), 0),
}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("first", range(SLICES))
def test_random_programs_agree(device, first):
    for seed in range(first, PROGRAMS[device], SLICES):
        failure = compare.disagreement(generate(seed), device)
        assert failure is None, f"python -m tests.differential --programs 1 --seed {seed}"


@pytest.mark.parametrize("name", FOUND)
def test_a_fault_that_was_found_stays_fixed(device, name):
    text, shape, schedule_seed = FOUND[name]
    x = Argument("x", np.random.default_rng(0).normal(size=shape))
    case = Case((x,), (Statement("y", text),), ("y",), schedule_seed=schedule_seed)
    assert compare.disagreement(case, device) is None


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("gradients", [False, True])
def test_a_planted_fault_is_found_and_shrunk(monkeypatch, gradients):
    run_on = compare.run_on
    monkeypatch.setattr(
        compare,
        "run_on",
        lambda device, text, *rest: run_on(device, text.replace("tanh(", "arctan("), *rest),
    )

    def fails(case):
        return compare.disagreement(case, "interpreter") is not None

    cases = (case for case in map(generate, range(200)) if bool(case.by) == gradients)
    case = next(case for case in cases if len(case.statements) > 4 and fails(case))
    (statement,) = shrink(replace(case, schedule_seed=0), fails).statements
    assert "tanh(" in statement.text


def test_a_layout_keeps_the_values():
    for seed in range(50):
        for argument in generate(seed).arguments:
            np.testing.assert_array_equal(argument.fresh(), argument.value)
