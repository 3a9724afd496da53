"""Random mixtures of borders, positions, strides, loops and reductions, on random chunks."""

import os
import random

import dask
import dask.array as da
import gridfuse
import numpy as np
import pytest

# Each gives a grid of x's shape from the grids {a} and {b}; {p}, {q} and {r} are small numbers.
EXPRESSIONS = [
    "{a} - 2 * {b}",
    "roll({a}, {p} - {q}, {axis}) + {b}",
    "roll({a} + {b}, k, {axis})",
    "roll({a}, 33 + {p}, {axis}) - {b}",
    "flip({a}, {axis}) + {b}",
    "pad({a}, ({p}, {q}), mode='{mode}')[{p} + {q} :, : w]",
    "(pad({a}, {r}, mode='{mode}') * 3 + pad({b}, {r}))[: h, 2 * {r} :]",
    "roll(pad({a} * 3, {r}, mode='{mode}') + 1, {p}, {axis})[{r} : -{r}, {r} : -{r}]",
    "pad(roll({a}[{r} :, : -{r}] + 1, -{p}, {axis}), ((0, {r}), ({r}, 0)), mode='{mode}')",
    "pad({a}, k, mode='{mode}')[2 * k :, 1 : w + 1]",
    "repeat({a}[::2] + 1, 2, axis=0)[:h] + {b}",
    "concatenate([{a}[:, {r} :], {b}[:, : {r}]], axis=1)",
    "[{a}[i, j] + i - 2 * j + (i < {p}) + (j == w - {r}) + (i > k) for i, j in grid(h, w)]",
    "[{a}[i - {r}, j] if i >= {r} else {b}[i, j] for i, j in grid(h, w)]",
    "[sum({a}[clip(i + d - {p}, 0, h - 1), j] for d in range(5)) for i, j in grid(h, w)]",
    "{a} - {b}.sum(axis={axis}, keepdims=True)",
    "{a} + ({b}[1:] * {a}[:-1]).sum() + {b}[{p}] - {b}[h // 2, -{r}]",
]
ASSIGNMENTS = [
    "{a}[{r} : -{r}, 1:] = {b}[2 * {r} :, :-1] + 1",
    "{a}[{p}] = {b}[-{r}] * 2",
    "{a}[:, -{r} :] = {a}[:, 3 : 3 + {r}]",
    "{a}[k, w // 2] += {b}[k, w // 2 + {p}]",
    "{a}[{p} :: {r}] += 1",
]


def statement(rng):
    a, b, target = (rng.choice("uv") for _ in range(3))
    template = rng.choice([f"{target} = {each}" for each in EXPRESSIONS] + ASSIGNMENTS)
    mode = rng.choice(["constant", "edge", "wrap", "reflect", "symmetric"])
    p, q, r, axis = rng.randrange(4), rng.randrange(4), rng.randrange(1, 4), rng.randrange(2)
    return template.format(**locals())


def program(rng):
    lines = ["h, w = x.shape", "u, v = copy(x), x * x + 1"]
    for _ in range(rng.randrange(1, 4)):
        if rng.random() < 0.4:
            lines.append(f"for t in range({rng.choice([1, 3, 7])}):")
            lines += [f"    {statement(rng)}" for _ in range(rng.randrange(1, 4))]
            lines.append("    u, v = v + t, copy(u)")
        else:
            lines += [statement(rng), "u, v = copy(u), copy(v)"]
    return "\n    ".join(["def f(x, k):", *lines, "return u, v"])


def chunks(rng, size):
    cuts = sorted(rng.sample(range(1, size), rng.randrange(4)))
    return tuple(np.diff([0, *cuts, size]).tolist())


@pytest.mark.parametrize("seed", range(int(os.environ.get("GRIDFUSE_TEST_STENCILS", 20))))
def test_random_stencils(seed):
    rng = random.Random(seed)
    text, k = program(rng), rng.randrange(1, 7)
    shape = rng.sample([rng.randrange(8, 16), rng.randrange(40, 160)], 2)
    # Integers wrap, so every order of additions gives the same bits.
    x = np.random.default_rng(seed).integers(-99, 99, shape)
    f = gridfuse.compile(text).f
    lazy = f(da.from_array(x, [chunks(rng, size) for size in shape]), k)
    np.testing.assert_array_equal(dask.compute(*lazy, scheduler="synchronous"), f(x, k), text)
