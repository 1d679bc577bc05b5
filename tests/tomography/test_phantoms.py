import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage.data import shepp_logan_phantom

from rankmap import tomography


def value_at(ellipses, x, y, disk):
    """Test each point against each ellipse's equation."""
    total = 0
    for intensity, a, b, x0, y0, tilt in ellipses:
        z = (x - x0 + 1j * (y - y0)) * np.exp(-1j * tilt)
        total = total + intensity * (np.hypot(z.real / a, z.imag / b) <= 1)
    return total * (np.hypot(x, y) <= (1 if disk else np.inf))


@given(st.integers(0, 999), st.integers(1, 90), st.integers(1, 90), st.booleans())
def test_drawing_equals_the_ellipses_equations(seed, height, width, disk):
    x, y, _ = tomography.pixel_grid((height, width))
    expected = [value_at(one, x, y, disk) for one in tomography.random_ellipses(20, seed=seed)]
    images = tomography.random_phantoms(20, (height, width), disk=disk, seed=seed)
    # With no absolute tolerance, the background must be exactly zero.
    np.testing.assert_allclose(images, expected, rtol=1e-12)


def test_oversampling_gets_the_area_right():
    image = tomography.draw_ellipses([[2, 0.7, 0.3, 0.1, -0.2, 1.0]], (16, 16), oversample=32)
    assert image.mean() * 4 == pytest.approx(2 * np.pi * 0.7 * 0.3, rel=1e-3)


@pytest.mark.parametrize("disk", [False, True])
def test_sinograms_equal_sums_along_the_lines(disk):
    ellipses = tomography.random_ellipses(2, seed=3)
    angles, offsets = np.array([0, 0.7, 2.0, 5.0]), np.array([-1.05, -0.6, 0.1, 0.9])
    t, step = np.linspace(-2, 2, 8001, retstep=True)
    points = np.multiply.outer(np.exp(1j * angles), offsets[:, None] + 1j * t)
    sums = [value_at(one, points.real, points.imag, disk).sum(axis=-1) * step for one in ellipses]
    exact = tomography.ellipse_sinograms(ellipses, angles, offsets, disk=disk)
    np.testing.assert_allclose(exact, sums, atol=4e-3)


def test_random_ellipses_fill_the_papers_ranges():
    ellipses = tomography.random_ellipses(2000, seed=0).reshape(-1, 6)
    lowest, highest = [0.01, 0.1, 0.1, -0.6, -0.6, -0.7854], [2, 0.7, 0.7, 0.6, 0.6, 2.3387]
    np.testing.assert_allclose([ellipses.min(0), ellipses.max(0)], [lowest, highest], atol=2e-3)


def test_shepp_logan_agrees_with_scikit_image():
    expected = shepp_logan_phantom()
    image = tomography.shepp_logan(expected.shape)
    assert (image.min(), image.max()) == (0, 1)
    assert np.mean(abs(image - expected) > 0.01) < 0.01  # Only edge pixels differ.


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: tomography.draw_ellipses(np.ones((2, 5)), (4, 4)), ValueError, "six numbers"),
        (lambda: tomography.draw_ellipses(np.zeros((2, 6)), (4, 4)), ValueError, "positive"),
        (lambda: tomography.ellipse_sinograms(np.ones((2, 6)), 4, 8), ValueError, "not counts"),
        (lambda: tomography.random_phantoms(0, (4, 4)), ValueError, "count"),
        (lambda: tomography.random_phantoms(9, (10**6, 10**6)), MemoryError, "smaller images"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call()
