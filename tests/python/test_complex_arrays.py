"""Complex arrays and numbers from each array library, in files and in packages."""

from pathlib import Path

import gridfuse
import jax.numpy as jnp
import nibabel
import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal

TEXT = "def turn(z: c64[H, W], by: complex):\n    return z.T * by\n"
Z = (np.arange(6).reshape(2, 3) * (1 - 2j)).astype(np.complex64)
TURN, TAPS = complex(-0.0, 1), np.array([1j, complex(np.inf, -2)])


@pytest.mark.parametrize("library", [np.asarray, torch.from_numpy, jnp.asarray])
@pytest.mark.parametrize("by", [2j, np.complex64(2j)])
def test_results_are_of_the_same_library(library, by):
    z = library(Z)
    turned = gridfuse.compile(TEXT).turn(z, by)
    assert type(turned) is type(z)
    assert_array_equal(np.asarray(turned), Z.T * 2j, strict=True)


def test_strides_that_are_not_whole_elements(device):
    z = np.arange(10, dtype=np.float32).reshape(2, 5)[:, 1:].view(np.complex64)
    expected = z * 1j
    gridfuse.compile("def f(z):\n    z *= 1j", device=device).f(z)
    assert_array_equal(z, expected)


def test_a_strided_output(device):
    out = np.zeros((3, 4), np.complex64)
    gridfuse.compile(TEXT, device=device).turn(Z, 1j, out=out[:, ::-2])
    assert_array_equal(out[:, ::-2], Z.T * 1j)
    assert not out[:, ::2].any()


def test_assigning_an_element_copies_nothing():
    gridfuse.compile("def f(z, n):\n    for i in range(n):\n        z[i, 0] *= 1j").f(Z.copy(), 2)
    assert gridfuse.stats()["scratch_bytes"] == 0


def test_constants_are_captured_exactly():
    turn, taps = gridfuse.jit(lambda: (TURN, TAPS))()
    assert (turn.tobytes(), taps.tobytes()) == (np.array(TURN).tobytes(), TAPS.tobytes())


def test_autograd_follows_pytorchs_convention():
    function = gridfuse.compile("def f(z, x): return sqrt(z) @ exp(1j * x), abs(z)").f
    torch.manual_seed(0)
    z = torch.randn(2, 3, dtype=torch.complex128, requires_grad=True)
    x = torch.randn(3, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(function, (z, x), check_undefined_grad=False)
    assert torch.autograd.gradgradcheck(function, (z, x), check_undefined_grad=False)

    # The seed arrives with its conjugate bit set.
    ours = torch.autograd.grad(function(z, x)[0].conj().imag.sum(), z)
    theirs = torch.autograd.grad((z.sqrt() @ (1j * x).exp()).conj().imag.sum(), z)
    torch.testing.assert_close(ours, theirs)


def test_a_package_takes_any_strides_and_numbers(cli):
    cli("compile", "f.expr", "--emit=package", "--device=cpu", "-o", "f.gfp", program=TEXT)
    compiles = gridfuse.stats()["compiles"]
    turn = gridfuse.load("f.gfp").turn
    for z in (Z, Z.T, Z[::-1, ::2]):
        assert_array_equal(turn(by=1 + 2j, z=z), z.T * (1 + 2j), strict=True)
    assert gridfuse.stats()["compiles"] == compiles


def test_nifti_files_and_pictures(cli):
    nibabel.Nifti1Image(Z, np.eye(4)).to_filename("z.nii")
    words = ["run", "f.expr", "--device=cpu", "z=z.nii", "by=2j"]
    cli(*words, "-o", "out.nii.gz", "--plot", "complex.png", program=TEXT)
    assert_array_equal(np.asarray(nibabel.load("out.nii.gz").dataobj), Z.T * 2j, strict=True)
    assert "PNG holds no complex numbers" in cli(*words, "-o", "out.png", status=1).stderr
    cli(*words, "--plot", "real.png", program="def f(z, by): return abs(c128(z.T * by))")
    assert Path("complex.png").read_bytes() == Path("real.png").read_bytes()
