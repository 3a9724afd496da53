"""Long programs stay right, and their code grows in step with them.

benchmarks/scaling.py times them.
"""

import gridfuse
import numpy as np
import pytest

# Line `k` of `def f(u, n)`, and how many lines there are.
KINDS = {
    "reductions": (lambda k: f"u = u - max(u) // {k + 2}", 30),
    "reshapes": (lambda k: "u = u.T.reshape(u.shape) + 1", 24),
    "joins": (lambda k: f"u = concatenate([u[1:], u[:1] * 0 + {k}])", 40),
    "repeats": (lambda k: f"u = roll(u, 1) + sum(u % {7 if k % 4 else k + 2})", 12),
    "picks": (lambda k: "u = (u + 1, -u, u % 7, u * 2, u - 5)[u[1, 0] % 5 - 2]", 4),
    "choices": (lambda k: f"u = first + {k} if n == {k} else u" if k else "first = u + n", 135),
    "exits": (lambda k: f"if n == {k}: return u + {k}", 21),
    "elifs": (lambda k: f"{'el' * (k > 0)}if n {'==' if k % 5 else '* 2 =='} {k}: u = u + {k}", 40),
    "elifs that are known": (
        lambda k: f"{'el' * (k > 0)}if {k == 25 if k % 2 else f'n == {k}'}: u = u + {k}",
        50,
    ),
    "elifs that leave": (
        lambda k: f"{'el' * (k > 0)}if n == {k}: {'return -u' if k % 3 else f'u = u * {k}'}",
        40,
    ),
}


def source(kind, lines):
    return (
        "def f(u, n):\n"
        + "".join(f"    {KINDS[kind][0](k)}\n" for k in range(lines))
        + "    return u"
    )


@pytest.mark.parametrize("kind", KINDS)
def test_a_long_program_agrees_with_numpy(kind, device):
    text = source(kind, KINDS[kind][1])
    in_numpy = {"max": np.max, "sum": np.sum, "roll": np.roll, "concatenate": np.concatenate}
    exec(text, in_numpy)
    function = gridfuse.compile(text, device=device).f
    u = np.arange(45 * 2).reshape(45, 2) * 1001
    for n in [0, 1, 3, 10, 12, 20, 24, 26, 39, 99] if "n" in KINDS[kind][0](0).split() else [0]:
        np.testing.assert_array_equal(function(u, n), in_numpy["f"](u, n))


@pytest.mark.parametrize("kind", ["reductions", "reshapes", "joins"])
def test_the_code_grows_as_the_program_does(cli, kind):
    short, long = (
        len(
            cli(
                "compile",
                "f.expr",
                "u=i64[300,200]",
                "n=0",
                "--device",
                "cpu",
                program=source(kind, lines),
            ).stdout
        )
        for lines in (40, 160)
    )
    assert long < 5 * short
