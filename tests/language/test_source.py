"""Source text: encodings, syntax errors, imports and limits."""

import re

import gridfuse
import numpy as np
import pytest

PLAIN = "def f(a):\n    b = (a +\n  1)  # note\n\n    if True:\n        return b * \\\n 2\n"


def load(tmp_path, text, name="main.expr"):
    (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return gridfuse.load(tmp_path / name, device="interpreter")


def run(text, *arguments):
    return gridfuse.compile(text, device="interpreter", name="p.expr").f(*arguments)


@pytest.mark.parametrize(
    "text",
    [
        PLAIN,
        PLAIN.replace("\n", "\r\n"),
        PLAIN.replace("\n", "\r"),
        "\ufeff" + PLAIN,
        PLAIN.replace("    ", "\t"),
        PLAIN.rstrip(),
        re.sub(r"\bb\b", "φ_角度", PLAIN),
        "def f(a):\n  \u00b5 = a + 1; return \u03bc * 2\n",
        'def f(a):\n  """Says \\"\n\'this\'."""\n  return (a + len("\\x41" r"\\n") - 2) * 2\n',
    ],
)
def test_spellings_of_one_program_agree(tmp_path, text):
    assert load(tmp_path, text).f(np.arange(3)).tolist() == [2, 4, 6]


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("def f(a)\n  return a", "1:9: error: unexpected end of line"),
        ("def f(a):\nreturn a", "2:1: error: expected an indented block"),
        ("def f(a):\n    b = a\n  return b", "3:3: error: this indent matches no outer block"),
        ("def f(a):\n\tb = a\n        return b", "3:9: error: this indent mixes tabs and spaces"),
        ("def f(a):\n  return (a + 1", "2:10: error: '(' is never closed"),
        ("def f(a):\n  return (a + 1]", "2:16: error: unexpected ']'; expected ')'"),
        ("def f(a):\n  return a +", "2:13: error: unexpected end of line"),
        ("def f(a):\n  return 'a", "2:10: error: this string is never closed"),
        ("def f(α):\n  return α − 1", "2:12: error: invalid character U+2212"),  # noqa: RUF001
        ("def f(a):\n  return {1: a}", "2:10: error: '{' is not in the language"),
        ("class A:\n  pass", "1:1: error: 'class' is not in the language"),
        ("def f(a):\n  a + 1 = 2", "2:3: error: cannot assign to this"),
        ("def f(a):\n  break", "2:3: error: 'break' outside a loop"),
        ("def f(a, a):\n  pass", "1:10: error: two parameters are named 'a'"),
        ("def f(a, **k):\n  pass", "1:10: error: '**' needs dicts"),
        ("def f(a):\n  return 012", "2:10: error: a malformed number"),
        ("def f(a):\n  return 1" + "0" * 20, "2:10: error: this integer overflows 64 bits"),
        (b"def f(a):\n  return '\xe9'", "2:11: error: the file is not UTF-8"),
        ("import scipy", "1:8: error: cannot import 'scipy'"),
    ],
)
def test_a_syntax_error_has_its_place(tmp_path, text, error):
    with pytest.raises(gridfuse.CompileError, match=re.escape("main.expr:" + error)):
        load(tmp_path, text)


def test_an_error_shows_the_line_and_the_sizes():
    text = "def f(u: f64[H, W]):\n    return 1 + (u[:, 1:-1] + u)\n"
    with pytest.raises(gridfuse.CallError) as caught:
        run(text, np.zeros((2, 5)))
    assert str(caught.value) == (
        "p.expr:2:17: error: sizes 3 and 5 do not broadcast along axis 1\n"
        "    return 1 + (u[:, 1:-1] + u)\n"
        "                ^~~~~~~~~~~~~~\n"
        "note: the operands are f64[H, W - 2] and f64[H, W], with H = 2, W = 5"
    )


def test_an_error_in_the_library_points_at_the_call():
    with pytest.raises(gridfuse.CompileError, match=r"p\.expr:2:14: error: axis 2 is out of range"):
        run("def f(a):\n  return 1 + a.std(axis=2)", np.zeros(3))


def test_a_returned_selection_is_refused_where_it_is_made():
    program = gridfuse.compile("def f(x):\n    kept = x[x > 0]\n    return 2 * kept\n")
    with pytest.raises(gridfuse.CompileError, match=":2:12: error: a masked selection"):
        program.f(np.ones(3))


def test_imports(tmp_path):
    (tmp_path / "other.expr").write_text("K = 3\ndef sum(a): return a * K\ndef g(a): return a + 1")
    text = "from other import sum\nimport other as o\nfrom other import *\n"
    program = load(tmp_path, text + "def f(a): return sum(a) + o.K + g(a)")
    assert program.f(np.arange(2)).tolist() == [4, 8]


def test_files_that_import_each_other_are_refused(tmp_path):
    (tmp_path / "other.expr").write_text("from main import f")
    with pytest.raises(gridfuse.CompileError, match="import each other"):
        load(tmp_path, "from other import g\ndef f(): pass")
