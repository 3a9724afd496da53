"""Runs programs/*.expr, whose functions carry their expectations in the comments above them.

# call: f(x)            agrees with CPython and NumPy: values, types and changed arguments
# call: f(x) -> value   gives this value
# fails: f(x) -> text   is an error that has this text
# versions: n           those calls compile this many versions
"""

import __future__

import ast
import math
import re
from pathlib import Path

import gridfuse
import numpy as np
import pytest

FOLDER = Path(__file__).parent / "programs"
CASE = re.compile(r"((?:^# \w+: .*\n)+)def (\w+)", re.MULTILINE)
TYPES = {
    f"{kind}{bits}": np.dtype(f"{kind}{bits // 8}").type
    for kind in "iuf"
    for bits in (8, 16, 32, 64)
    if (kind, bits) != ("f", 8)
} | {"c64": np.complex64, "c128": np.complex128}


def ramp(*shape, dtype=np.float64):
    """Distinct values of both signs, in no order."""
    size = math.prod(shape)
    values = np.random.default_rng(size).permutation(size) - size // 3
    scale = {"f": 0.25, "c": 0.25 + 0.5j - 0.75j * (values % 3)}.get(np.dtype(dtype).kind, 1)
    return (values * scale).astype(dtype).reshape(shape)


def grid(*sizes):
    ranges = [size if isinstance(size, range) else range(size) for size in sizes]
    points = np.ndindex(*map(len, ranges))
    indexes = [tuple(r[i] for r, i in zip(ranges, point, strict=True)) for point in points]
    return [index[0] for index in indexes] if len(sizes) == 1 else indexes


def tabulated(elements, *sizes):
    elements = np.array(elements)
    shape = [len(size) if isinstance(size, range) else size for size in sizes]
    return elements.reshape(*shape, *elements.shape[1:])


class ToPython(ast.NodeTransformer):
    """Makes a comprehension over grid() an array."""

    def visit_ListComp(self, node):
        self.generic_visit(node)
        source = node.generators[0].iter
        if isinstance(source, ast.Call) and getattr(source.func, "id", "") == "grid":
            return ast.Call(ast.Name("tabulated", ast.Load()), [node, *source.args], [])
        return node


def numpy_names():
    python_keeps = {"sum", "min", "max", "any", "all", "abs", "round", "pow", "bool"}
    names = {name: getattr(np, name) for name in np.__all__ if name not in python_keeps}
    return names | TYPES | {"np": np, "grid": grid, "tabulated": tabulated, "ramp": ramp}


def in_python(path):
    names = numpy_names()
    tree = ast.fix_missing_locations(ToPython().visit(ast.parse(path.read_text())))
    exec(compile(tree, path.name, "exec", __future__.annotations.compiler_flag), names)
    return names


def run(call, name, function):
    """The result, and the arguments as the call leaves them."""
    with np.errstate(all="ignore"):
        return eval(call, numpy_names() | {name: lambda *a, **k: (function(*a, **k), a)})


def assert_same(got, wanted, typed):
    if isinstance(got, tuple | list):
        assert len(got) == len(wanted)
        assert not typed or type(got) is type(wanted)
        for pair in zip(got, wanted, strict=True):
            assert_same(*pair, typed)
    elif wanted is None or isinstance(wanted, str):
        assert got == wanted
    else:
        got = np.asarray(got)
        if typed or isinstance(wanted, np.ndarray | np.generic):
            assert got.dtype == np.asarray(wanted).dtype
        if got.dtype.kind == "c":
            got, wanted = (np.stack([np.real(z), np.imag(z)]) for z in (got, wanted))
        wanted = np.asarray(wanted, got.dtype if got.dtype.kind == "f" else None)
        assert got.shape == wanted.shape
        if got.dtype.kind != "f":
            np.testing.assert_array_equal(got, wanted)
            return
        finite = np.abs(wanted[np.isfinite(wanted)])
        error = 8 * np.finfo(got.dtype).eps
        np.testing.assert_allclose(got, wanted, rtol=error, atol=error * finite.max(initial=0))
        zeros = (wanted == 0) & (got == 0)
        np.testing.assert_array_equal(np.signbit(got[zeros]), np.signbit(wanted[zeros]))


def cases():
    for path in sorted(FOLDER.glob("*.expr")):
        for comments, name in CASE.findall(path.read_text()):
            lines = [line[2:].split(": ", 1) for line in comments.splitlines()]
            yield pytest.param(path, name, lines, id=f"{path.stem}.{name}")


@pytest.mark.parametrize(("path", "name", "lines"), list(cases()))
def test_program(path, name, lines, device):
    compiles = gridfuse.stats()["compiles"]
    function = gridfuse.load(path, device=device)[name]
    for directive, text in lines:
        print(directive, text)
        call, _, expected = text.partition(" -> ")
        if directive == "versions":
            versions = gridfuse.stats()["compiles"] - compiles
            assert versions == (0 if device == "interpreter" else int(text))
        elif directive == "fails":
            with pytest.raises(gridfuse.Error, match=re.escape(expected)) as caught:
                run(call, name, function)
            assert re.match(rf".*{path.name}:\d+:\d+: error: ", str(caught.value))
        elif expected:
            assert_same(run(call, name, function)[0], eval(expected, numpy_names()), typed=False)
        else:
            assert directive == "call"
            wanted = run(call, name, in_python(path)[name])
            assert_same(run(call, name, function), wanted, typed=True)
