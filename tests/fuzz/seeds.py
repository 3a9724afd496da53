"""Writes what the fuzzers start from: a folder of inputs for each, and the language's words.

python -m tests.fuzz.seeds FOLDER
"""

import io
import keyword
import re
import subprocess
import sys
from pathlib import Path

import numpy as np

from ..conftest import BUILD, ROOT

PACKAGED = [
    "def f(x: f32[N], k: int = 2): return k * x",
    "def f(x: u8[H, 3], i: i64[N]):\n    'Picks.'\n    return x[i], [sum(x)]",
]


def sources():
    """Short ones, since a sanitized compiler takes seconds over a long one."""
    for path in sorted((ROOT / "tests" / "language" / "programs").glob("*.expr")):
        for part in re.sub(r"(?m)^#.*\n", "", path.read_text()).split("\n\n"):
            if "def " in part and len(part) < 300:
                yield part.encode()


def arrays():
    shapes = [(), (0, 2), (3,), (2, 1, 3)]
    for k, code in enumerate(["?", "i1", ">u2", "<i8", "f2", ">f4", "f8", "c8", "i1,f4"]):
        file = io.BytesIO()
        array = np.ones(shapes[k % 4], code, order="CF"[k % 2])
        np.lib.format.write_array(file, array, version=(1 + k % 3, 0))
        yield file.getvalue()


def packages(folder):
    for text in PACKAGED:
        (folder / "seed.expr").write_text(text)
        command = ["compile", "seed.expr", "--device", "cpu", "--emit", "package", "-o", "seed.gfp"]
        subprocess.run([BUILD / "bin" / "gridfuse", *command], cwd=folder, check=True)
        yield (folder / "seed.gfp").read_bytes()


def words():
    prelude = "".join(path.read_text() for path in (ROOT / "frontend" / "prelude").glob("*.expr"))
    names = re.findall(r"^def ([a-z]\w*)", prelude, re.MULTILINE)
    return [*keyword.kwlist, *(f"{name}(" for name in names), "grad(", "grid(", "axis=", "2**63"]


def main(folder):
    for name, inputs in {"source": sources(), "npy": arrays(), "package": packages(folder)}.items():
        (folder / name).mkdir(parents=True, exist_ok=True)
        for k, contents in enumerate(inputs):
            (folder / name / f"seed-{k}").write_bytes(contents)
    (folder / "words").write_text("".join(f'"{word}"\n' for word in words()))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
