"""Which IR nodes and schedule decisions a program reaches, read from its dumps and `explain`."""

import functools
import json
import os
import re
import tempfile
from pathlib import Path
from unittest import mock

import gridfuse

from ..conftest import ROOT

GRAPH_NODES = {
    "map": r"= \[(?!(sum|prod|min|max)\().* for i0",
    "table": r"= array\(",
    "loop": r"in range\(",
    "while loop": r"in count\(|: break",
    "branch": r"^ *else:",
    "gradient": r"= vjp\(",
    **{f"reduce {name}": rf"= \[?{name}\(" for name in ("sum", "prod", "min", "max")},
    **{f"scatter {name}": rf"\]\.{name}\(" for name in ("set", "set_last", "add", "max")},
}
KERNEL_STATEMENTS = {
    "loop": r"in range\(",
    "break": r": break",
    "else": r"^ *else:",
    "add to memory": r" \+= ",
    "max to memory": r" max= ",
    "streaming store": r" stream= ",
    "tile": r"= tile\(",
    **{
        name: rf"\b{name}\("
        for name in ("combine", "sync", "sync_groups", "arrive", "prefetch", "transpose", "fail")
    },
}
# The rest of the operations are written as calls or between their operands.
OPERATIONS = {
    "Const": r"\b\d",
    "Axis": r"\bi0\b",
    "Symbol": r"^def .*\w: \w",
    "Lane": r"\blane\b",
    "Read": r"\w\[i0",
    "Load": r"^@kernel[\s\S]*= \w+\[",
    "Cast": r"\b([iuf]\d+|bf16|bool)\(",
    "Bitcast": r"\.view\(",
    "Neg": r"-[a-z(]",
    "Not": r"~",
}


@functools.cache
def operations():
    patterns = {}
    for name, spelling in re.findall(r'X\((\w+), "(.+?)"', (ROOT / "ir" / "op.hpp").read_text()):
        patterns[name] = rf"\b{spelling}\(" if spelling[0].isalpha() else re.escape(f" {spelling} ")
    return patterns | OPERATIONS


def patterns():
    """By heading: the stages to look in, and what to look for."""
    return {
        "graph nodes": (("ir", "gradients", "time-steps"), GRAPH_NODES),
        "operations": (("ir", "gradients", "kernels"), operations()),
        "kernel statements": (("kernels",), KERNEL_STATEMENTS),
    }


def survey(case, device):
    """A set of (heading, name)."""
    with tempfile.TemporaryDirectory() as folder:
        with mock.patch.dict(os.environ, case.settings(), GRIDFUSE_DUMP_DIR=folder):
            function = gridfuse.compile(case.text(), device=device).f
            try:
                report = json.loads(function.explain_as("json", *case.fresh_arguments()))
            except gridfuse.CompileError:  # the comparison has judged that already
                return set()
        dumps = {path.stem.split("-", 2)[2]: path.read_text() for path in Path(folder).iterdir()}
    found = {
        (heading, name)
        for heading, (stages, wanted) in patterns().items()
        for name, pattern in wanted.items()
        if any(re.search(pattern, dumps[stage], re.MULTILINE | re.ASCII) for stage in stages)
    }
    for kernel in report["kernels"]:
        for schedule in kernel["schedule"].split("; at other sizes, "):
            found.add((f"schedules on {device}", re.sub(r"\d+", "N", schedule)))
    for stored in report["stored"]:
        found.add(("reasons to store a grid", re.sub(r"\S*\d\S*", "N", stored["reason"])))
    return found


def summary(counts):
    """`counts` has the number of programs for each (heading, name)."""
    lines = []
    for heading in sorted({heading for heading, _ in counts}):
        reached = {name: n for (under, name), n in counts.most_common() if under == heading}
        lines.append(f"{heading}: " + "; ".join(f"{name} ({n})" for name, n in reached.items()))
        _, known = patterns().get(heading, ((), ()))
        if missed := [name for name in known if name not in reached]:
            lines.append("    not reached: " + ", ".join(missed))
    return "\n".join(lines)
