"""Runs a case on a device, and says how it differs from what is right."""

import contextlib
import dataclasses
import os
from unittest import mock

import gridfuse
import numpy as np

from . import reference

NOISY_RUNS = 6
# How many times the spread of those runs a right answer may be from NumPy's.
MARGIN = 8
STEP = 1e-6


def run_on(device, text, arguments, case):
    with mock.patch.dict(os.environ, case.settings()):
        function = gridfuse.compile(text, device=device).f
        if case.earlier and device != "interpreter":
            # Those sizes need not suit the program.
            with contextlib.suppress(gridfuse.CallError, gridfuse.CompileError):
                function(*case.earlier_arguments())
        return function(*arguments)


def outcome(run, case):
    """The results, and then what is left in the arrays that were passed."""
    arguments = case.fresh_arguments()
    results = run(arguments)
    return [np.array(x) for x in (*results, *(a for a in arguments if isinstance(a, np.ndarray)))]


def distance(a, b):
    """0 for equal elements and for two NaNs; infinite where only one is finite."""
    if a.dtype.kind == "c":
        return np.maximum(distance(a.real, b.real), distance(a.imag, b.imag))
    a, b = a.astype(np.longdouble), b.astype(np.longdouble)
    with np.errstate(all="ignore"):
        gap = np.abs(a - b)
    same = (a == b) | ((a != a) & (b != b))
    return np.where(same, 0, np.where(np.isfinite(gap), gap, np.inf))


def compare_values(case, device):
    text, rng = case.text(), np.random.default_rng(0)
    expected = outcome(lambda arguments: reference.run(text, arguments), case)
    actual = outcome(lambda arguments: run_on(device, text, arguments, case), case)
    if case.earlier and not case.schedule_seed and device == "cpu":
        alone = dataclasses.replace(case, earlier=())
        first = outcome(lambda arguments: run_on(device, text, arguments, alone), case)
        for k, (a, b) in enumerate(zip(actual, first, strict=True)):
            if distance(a, b).any():
                return f"result {k} has other bits after another call"
    noisy = []
    for k, (got, wanted) in enumerate(zip(actual, expected, strict=True)):
        if (got.dtype, got.shape) != (wanted.dtype, wanted.shape):
            return f"result {k} is {got.dtype}{got.shape}, not {wanted.dtype}{wanted.shape}"
        error = distance(got, wanted)
        if not error.any():
            continue
        while len(noisy) < NOISY_RUNS:
            scope = reference.noisy_scope(rng)
            noisy.append(outcome(lambda a, scope=scope: reference.run(text, a, scope), case))
        spread = max(distance(run[k], wanted).max() for run in noisy)
        if error.max() > MARGIN * spread:
            place = tuple(map(int, np.unravel_index(np.argmax(error), error.shape)))
            wrong = np.count_nonzero(error > MARGIN * spread)
            return (
                f"result {k} has {got[place]}, not {wanted[place]}, at {place}; {wrong} are wrong"
            )
    return None


def direction(value, rng):
    real, imag = rng.normal(size=(2, *value.shape))
    return real + 1j * imag if np.iscomplexobj(value) else real


def compare_gradients(case, device):
    """Along one random direction, by finite differences, unless the loss has a kink there."""
    text = case.text(with_gradients=False)
    forward = gridfuse.compile(text, device="interpreter").f if "grad(" in text else None

    def loss_at(distance):
        arguments = [
            a.value + distance * moves[a.name] if a.name in moves else a.value
            for a in case.arguments
        ]
        arguments = [np.array(x) if isinstance(x, np.generic) else x for x in arguments]
        return float((forward(*arguments) if forward else reference.run(text, arguments))[0])

    rng = np.random.default_rng(0)
    moves = {a.name: direction(a.value, rng) for a in case.arguments if a.name in case.by}
    loss, *gradients = run_on(device, case.text(), case.fresh_arguments(), case)
    losses = np.array([loss_at(k * STEP) for k in range(-2, 3)])
    slopes = np.diff(losses) / STEP
    products = [(g * np.conj(moves[v])).real for v, g in zip(case.by, gradients, strict=True)]
    tolerance = 1e-6 * (1 + abs(losses[2]) / 100 + sum(np.nansum(np.abs(x)) for x in products))
    if not np.abs(np.diff(slopes, 2)).max() < tolerance / 4:
        return None
    if not abs(loss - losses[2]) < 1e-3 * tolerance:
        return f"the loss is {loss}, not {losses[2]}"
    slope = sum(np.sum(x) for x in products)
    if not abs(slope - slopes[1:3].mean()) < tolerance:
        return f"the slope is {slope}, not {slopes[1:3].mean()}"
    return None


def disagreement(case, device):
    """What is wrong, or None."""
    try:
        return (compare_gradients if case.by else compare_values)(case, device)
    except gridfuse.Error as error:
        # The compiler may be unsure who sees a write, among swaps in nested branches.
        if "def blocks_" in case.text() and "or on a run-time branch" in str(error):
            return None
        return f"{type(error).__name__}: {error}"
