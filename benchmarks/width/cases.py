"""Reads cases.txt, and crosses its lines with modes, sizes, types and layouts."""

import ast
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import inputs
import numpy as np

FOLDER = Path(__file__).parent
FEATURES = (FOLDER / "features.expr").read_text()
MODES = ("forward", "gradient")


@cache
def names_in(expression: str) -> frozenset[str]:
    nodes = ast.walk(ast.parse(expression))
    return frozenset(node.id for node in nodes if isinstance(node, ast.Name))


@dataclass(frozen=True)
class Line:
    group: str
    text: str
    in_pytorch: str | None
    differentiable: bool

    @property
    def arrays(self) -> list[str]:
        return [name for name in inputs.NAMES if name in names_in(self.text)]

    @property
    def variables(self) -> list[str]:
        """The arrays whose type is the float type being timed."""
        return [x for x in self.arrays if inputs.values(x, "tiny", "f32").dtype == np.float32]


@dataclass(frozen=True)
class Case:
    line: Line
    mode: str
    size: str
    float_type: str
    layout: str

    def __str__(self) -> str:
        return f"{self.mode:9}{self.size:9}{self.float_type} {self.layout:8}{self.line.text}"

    @property
    def source(self) -> str:
        """A gradient is that of the result weighted by a last argument."""
        parameters, result = self.line.arrays, self.line.text
        if self.mode == "gradient":
            parameters = [*parameters, "seed"]
            result = f"grad(sum(({result}) * seed), [{', '.join(self.line.variables)}])"
        return f"{FEATURES}\n\ndef timed({', '.join(parameters)}):\n    return {result}\n"


def read_lines() -> list[Line]:
    lines, group = [], ""
    for text in (FOLDER / "cases.txt").read_text().splitlines():
        if text.startswith("["):
            group = text.strip("[]")
        elif text and not text.startswith("#"):
            ours, _, theirs = text.removesuffix(" !").partition(" | ")
            in_pytorch = None if theirs == "-" else theirs or ours
            lines.append(Line(group, ours, in_pytorch, not text.endswith("!")))
    return lines
