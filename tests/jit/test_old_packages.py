"""Packages that earlier releases wrote."""

from pathlib import Path

import gridfuse
import numpy as np

# From 0.1.0: `smooth(x: f32[3])` multiplies by [1, 2, 1], which it imports from another file.
FORMAT_1 = Path(__file__).parent / "packages" / "format1.gfp"


def test_format_1_runs(device):
    smooth = gridfuse.load(FORMAT_1, device=device).smooth
    assert smooth(np.float32([3, 4, 5])).tolist() == [3, 8, 5]


def test_compile_brings_format_1_up_to_date(cli):
    cli("compile", FORMAT_1, "--emit", "package", "--device", "cpu", "-o", "new.gfp")
    assert Path("new.gfp").read_bytes()[16] > FORMAT_1.read_bytes()[16] == 1
    assert cli("run", "new.gfp", "x=[3,4,5]", "--device", "cpu").stdout == "[3. 8. 5.]\n"
