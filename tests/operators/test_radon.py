import numpy as np
import pytest
from skimage import transform

from rankmap.operators import Radon, describe, restore
from rankmap.tomography import draw_ellipses, ellipse_sinograms, pixel_grid, random_ellipses


def relative_error(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize("shape", [(64, 64), (65, 65), (64, 51), (50, 65)])
def test_centred_disk_gives_its_chords_at_every_angle(shape):
    radon = Radon(shape, np.linspace(0, 2 * np.pi, 25), np.linspace(-0.55, 0.55, 23))
    disk = draw_ellipses([[1, 0.7, 0.7, 0, 0, 0]], shape, oversample=8)
    chords = 2 * np.sqrt(0.7**2 - radon.detectors**2)
    errors_in_pixels = abs(radon.apply(disk) - chords) * max(shape) / 2
    assert errors_in_pixels.max() < 0.5
    assert errors_in_pixels.mean() < 0.1


def test_agrees_with_scikit_image_on_a_smooth_phantom():
    size = 65  # scikit-image turns about a pixel's centre, so only odd sizes share its geometry.
    x, y, _ = pixel_grid((size, size))
    bumps = [(0.3, 0.1, 0.15), (-0.2, 0.35, 0.12), (0.0, -0.3, 0.18)]
    image = sum(np.exp(-((x - a) ** 2 + (y - b) ** 2) / (2 * w**2)) for a, b, w in bumps)
    image *= np.hypot(x, y) < 0.95
    radon = Radon(image.shape, 30, detectors=x[0])
    expected = transform.radon(image, np.degrees(radon.angles)).T * 2 / size
    assert relative_error(radon.apply(image), expected) < 1e-3


def test_error_falls_as_the_grid_is_refined():
    ellipses, errors = random_ellipses(3, seed=0), []
    for size in (16, 33, 64, 129):
        radon = Radon((size, size), 18, 41)
        exact = ellipse_sinograms(ellipses, radon.angles, radon.detectors, disk=True)
        images = draw_ellipses(ellipses, (size, size), disk=True, oversample=4)
        errors.append(relative_error(radon.apply(images), exact))
    assert np.all(np.divide(errors[1:], errors[:-1]) < 0.65)
    assert errors[-1] < 0.01


def test_default_detectors_see_the_corners():
    image = np.zeros((32, 32))
    image[:3, :3] = 1
    radon = Radon(image.shape)
    assert radon.output_shape == (32, 45)
    masses = radon.apply(image).sum(axis=1) * np.diff(radon.detectors).mean()
    np.testing.assert_allclose(masses, 9 * (2 / 32) ** 2, rtol=0.1)


def test_channels_are_not_mixed(rng):
    images = rng.random((2, 6, 7, 3))
    expected = np.stack([Radon((6, 7), 4, 9).apply(images[..., c]) for c in range(3)], axis=-1)
    np.testing.assert_allclose(Radon((6, 7, 3), 4, 9).apply(images), expected)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        (((8,),), ValueError, r"\(h, w\)"),
        (((8, 8), 0), ValueError, "number of angles"),
        (((8, 8), 4, 2.5), ValueError, "number of detectors"),
        (((8, 8), []), ValueError, "at least one position"),
        (((8, 8), [0, np.nan]), ValueError, "finite"),
        (((8, 8), [1j]), ValueError, "real"),
        (((8, 8), 10**7, 10**7), MemoryError, "fewer angles"),
    ],
)
def test_bad_arguments(arguments, error, message):
    with pytest.raises(error, match=message):
        Radon(*arguments)


@pytest.mark.parametrize(
    "angles",
    [range(0, 180, 10), np.linspace(0, 180, 7, endpoint=False), np.linspace(-60, 60, 50), [12.5]],
)
def test_degrees_are_not_taken_for_radians(angles):
    with pytest.raises(ValueError, match="degrees=True"):
        Radon((6, 6), angles)
    radon, expected = Radon((6, 6), angles, degrees=True), Radon((6, 6), np.deg2rad(angles))
    assert (radon.matrix != expected.matrix).nnz == 0


def test_radians_may_go_round_many_times():
    golden = np.arange(50) * np.pi * (np.sqrt(5) - 1) / 2
    np.testing.assert_array_equal(Radon((6, 6), golden).angles, golden)
    whole = Radon((6, 6), [0, 10], degrees=False)
    assert restore(*describe(whole)).angles.tolist() == [0, 10]
