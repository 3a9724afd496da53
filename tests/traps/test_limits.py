"""Each limit is exact, and a program past it is refused briefly and within 4 GiB."""

import re
import resource

import pytest


def nested_ifs(n):
    return "".join(" " * k + "if a:\n" for k in range(1, n)) + " " * n + "return a"


# The largest count that is allowed, and the body of `def f(a)` for a count.
LIMITS = {
    "16 MiB of source": (16 << 20, lambda n: " return a\n".ljust(n - len("def f(a):\n"), "#")),
    "200 nested brackets": (200, lambda n: " return " + "(" * n + "a" + ")" * n),
    "200 nested brackets or unary": (200, lambda n: " return " + "-" * n + "a"),
    "100 indents": (100, nested_ifs),
    "10,000 terms": (10_000, lambda n: " return " + " + ".join(["1.0"] * n)),
    "1,000 nested calls": (
        1000,
        lambda n: f" def g(n): return g(n - 1) if n > 1 else 0\n return g({n - 1})",
    ),
    "1,000,000 tuple items": (1_000_000, lambda n: f" return len((0,) * {n})"),
    "4,096 arguments": (4096, lambda n: f" return (lambda *x: 0)(*[0] * {n})"),
    "rank 32": (32, lambda n: f" return zeros((1,) * {n}).ndim"),
}
DOUBLING = "".join(f" def g{k + 1}(x): return g{k}(x) + g{k}(x + 1)\n" for k in range(60))
RUNAWAYS = {
    "brackets": ("200 nested", lambda: " return " + "[" * 5_000_000),
    "signs": ("200 nested", lambda: " return " + "not " * 2_000_000 + "a"),
    "a list in itself": ("200 nested", lambda: " x = []\n x.append(x)\n return x"),
    "subscripts": ("10,000 terms", lambda: " return a" + "[0]" * 20_000),
    "attributes": ("10,000 terms", lambda: " return a" + ".T" * 20_000),
    "lambdas": ("10,000 terms", lambda: " return " + "lambda x, y: " * 20_000 + "0"),
    "conditionals": ("10,000 terms", lambda: " return " + "a if a else " * 20_000 + "0"),
    "recursion": ("1,000 nested calls", lambda: " return f(a + 1)"),
    "appending": ("1,000,000 graph nodes", lambda: " x = []\n for k in range(10**9): x.append(k)"),
    "calls that double": (
        "1,000,000 graph nodes",
        lambda: f" def g0(x): return x\n{DOUBLING} return g60(zeros(3))",
    ),
    "operators": ("1,000,000 graph nodes", lambda: (" a = " + "a+" * 5000 + "a\n") * 1500),
    "calls": ("1,000,000 graph nodes", lambda: " a=f(a)\n" * 2_000_000),
    "statements": ("1,000,000 graph nodes", lambda: " a\n" * 5_000_000),
    "a recursion that halves for ever": (
        "1,000 nested calls",
        lambda: " def g(x): return x if x[0] < 0 else x + g(x[::2])[0]\n return g(arange(a))",
    ),
    "gradients of gradients": (
        "1,000,000 graph nodes added by gradients",
        lambda: " g = x = ones(3) * a\n" + " g = grad(sum(tanh(g * x)), x)\n" * 40 + " return g",
    ),
    "a tuple that doubles": (
        "1,000,000 tuple items",
        lambda: " x = ()\n for k in range(99): x = x + x + (1,)",
    ),
    "a string that doubles": (
        "2,000,000 bytes in a computed string",
        lambda: " s = 'ab'\n" + " s = f'{s}{s}'\n" * 60,
    ),
    "many long strings": (
        "1,000,000 tuple items",
        lambda: " s = 'a' * 900_000\n return len([s + str(k) for k in range(100_000)])",
    ),
    "tuples that share items": (
        "1,000,000 graph nodes",
        lambda: " t, u = (1,), (1,)\n" + " t, u = (t, t), (u, u)\n" * 60 + " return t == u",
    ),
    "a long list": ("1,000,000 tuple items", lambda: " return [" + "0," * 8_000_000 + "]"),
    "many lists": ("1,000,000 tuple items", lambda: (" x = [" + "0," * 900_000 + "]\n") * 9),
    "a range as a list": (
        "1,000,000 (tuple items|graph nodes)",
        lambda: " return list(range(10**12))",
    ),
    "written arguments": ("4,096 arguments", lambda: " return f(" + "a," * 5000 + ")"),
    "new axes": ("rank 32", lambda: " x = zeros(1)\n for k in (0,) * 99: x = x[None]\n return x"),
}


def cap_memory():
    resource.setrlimit(resource.RLIMIT_AS, (4 << 30, 4 << 30))


def run(cli, body, status):
    words = "run", "f.expr", "a=1", "--device", "cpu"
    return cli(*words, program="def f(a):\n" + body, status=status, preexec_fn=cap_memory).stderr


def assert_refused(cli, body, limit):
    message = run(cli, body, status=1)
    assert re.match(f"f.expr(:[0-9]+:[0-9]+)?: error: past the limit of {limit}", message)
    assert len(message) < 600 and message.count("\n") <= 4


@pytest.mark.parametrize("limit", LIMITS)
def test_a_limit_is_exact(cli, limit):
    most, body = LIMITS[limit]
    run(cli, body(most), status=0)
    assert_refused(cli, body(most + 1), limit)


@pytest.mark.parametrize("name", RUNAWAYS)
def test_a_runaway_program_is_refused(cli, name):
    limit, body = RUNAWAYS[name]
    assert_refused(cli, body(), limit)
