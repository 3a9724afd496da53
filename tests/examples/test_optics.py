"""examples/optics.expr, against NumPy's FFT of a padded pupil."""

from pathlib import Path

import gridfuse
import numpy as np

OPTICS = Path(__file__).parents[2] / "examples" / "optics.expr"
ERRORS = np.array([0.05, 0.04, 0.06, -0.03], np.float32)


def psf_by_fft(w, n, pixels, view):
    x = (np.arange(n) + 0.5) * 2 / n - 1
    r, t = np.hypot(x, x[:, None]), np.arctan2(x[:, None], x)
    modes = [2 * r**2 - 1, r**2 * np.cos(2 * t), (3 * r**3 - 2 * r) * np.cos(t)]
    error = np.tensordot(w, [*modes, 6 * r**4 - 6 * r**2 + 1], 1)
    field = np.exp(2j * np.pi * error) * ((r >= 0.3) & (r <= 1))
    # With an odd number of pixels, the middle one is on the axis, as the FFT's first is.
    padded = round(n * pixels / view)
    image = np.abs(np.fft.fft2(field, (padded, padded)) / (n * n * np.pi / 4)) ** 2
    return np.roll(image, (pixels // 2,) * 2, (0, 1))[:pixels, :pixels]


def test_the_point_spread_function(device):
    psf = gridfuse.load(OPTICS, device=device).psf(ERRORS, 22, 15, 5.0)
    np.testing.assert_allclose(psf, psf_by_fft(ERRORS, 22, 15, 5.0), atol=2e-6)


def test_the_errors_are_found_from_one_image():
    seen = psf_by_fft(ERRORS, 32, 25, 6.25).astype(np.float32)
    found = gridfuse.load(OPTICS).retrieve(seen, np.full(4, 0.02, np.float32), 32, 6.25, 2000)
    np.testing.assert_allclose(found, ERRORS, atol=1e-3)
