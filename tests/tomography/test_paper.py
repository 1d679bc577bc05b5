"""The experiments of Aspri, Frischauf and Scherzer, and their repeat with noise."""

import numpy as np
import pytest

import rankmap
from rankmap import tomography
from rankmap.operators import Radon

DISK = tomography.disk_grid(50, 50)
LINES = tomography.chebyshev_grid(50, 50)
TEST_TERMS = {(5, 1): 0.1134, (3, 1): 0.3984, (0, 0): 0.8840, (6, 4): 0.1803}


def learn(system, mixing):
    """Fit on combinations of the singular functions and of their sinograms."""
    images = np.tensordot(mixing, system.image_functions(DISK.x, DISK.y), axes=1)
    v = system.data_functions(LINES.angles, LINES.detectors)
    model = rankmap.OperatorSVD(alpha=0, image_weights=DISK.weights, data_weights=LINES.weights)
    return model.fit(images, np.tensordot(mixing * system.values, v, axes=1))


def error_of_decoding(subset, bend):
    """Decode the line integrals of a weighted sum of ``bend(u)``, and measure the error."""
    system, terms = tomography.SingularSystem(12, subset), tomography.SingularSystem(6, "paper")
    chosen = [terms.index(*indices) for indices in TEST_TERMS]
    peaks = terms.image_functions(DISK.x, DISK.y)[chosen].max(axis=(1, 2))

    def truth(x, y):
        parts = zip(TEST_TERMS.values(), terms.image_functions(x, y)[chosen], peaks, strict=True)
        return sum(weight * bend(u, peak) for weight, u, peak in parts)

    nodes, weights = np.polynomial.legendre.leggauss(16)
    s = LINES.detectors[:, None]
    half = np.sqrt(1 - s**2)
    points = np.multiply.outer(np.exp(1j * LINES.angles), s + 1j * half * nodes)
    sinogram = (truth(points.real, points.imag) * half) @ weights

    image = truth(DISK.x, DISK.y)
    error = learn(system, np.eye(len(system))).solve(sinogram[None], noise=0)[0] - image
    return np.sqrt(np.sum(DISK.weights * error**2) / np.sum(DISK.weights * image**2))


@pytest.mark.parametrize("mixed", [False, True])
@pytest.mark.parametrize(("subset", "count"), [("paper", 49), ("all", 91)])
def test_example_4_6_puts_every_vector_in_its_eigenspace(subset, count, mixed, rng):
    system = tomography.SingularSystem(12, subset)
    model = learn(system, rng.standard_normal((count, count)) if mixed else np.eye(count))
    np.testing.assert_allclose(model.singular_values_, system.values, rtol=0, atol=1e-10)
    for vectors, functions, weights in [
        (model.image_vectors_, system.image_functions(DISK.x, DISK.y), DISK.weights),
        (model.data_vectors_, system.data_functions(LINES.angles, LINES.detectors), LINES.weights),
    ]:
        matches = tomography.match_eigenspaces(vectors, functions, system.k, weights)
        np.testing.assert_array_equal(matches.eigenspaces, system.k)
        assert matches.errors.max() < 1e-9
        np.testing.assert_allclose(np.linalg.norm(matches.coefficients, axis=1), 1)


@pytest.mark.parametrize("subset", ["paper", "all"])
def test_1_is_exact(subset):
    assert error_of_decoding(subset, lambda u, peak: u) < 1e-10


@pytest.mark.parametrize(("subset", "limit"), [("paper", 0.02), ("all", 0.001)])
def test_2_is_close(subset, limit):
    assert error_of_decoding(subset, lambda u, peak: 0.1 * u**2 + np.exp(u / peak)) < limit


@pytest.fixture(scope="module")
def scanner():
    """A projector, and its largest singular value on the disk, where the phantoms lie."""
    lines, pixels = tomography.uniform_grid(24, 34), tomography.pixel_grid((24, 24))
    radon = Radon((24, 24), lines.angles, lines.detectors)
    on_disk = radon.matrix.toarray()[:, np.hypot(pixels.x, pixels.y).ravel() <= 1]
    return radon, np.linalg.norm(on_disk, 2)


@pytest.mark.parametrize("training_noise", [0, 0.01])
@pytest.mark.parametrize(("pairs", "limit"), [(200, 0.2), (448, 0.13), (816, 0.13), (2000, 0.13)])
def test_defaults_withstand_noise(scanner, pairs, limit, training_noise, rng):
    radon, largest = scanner

    def measure(images, share):
        data = radon.apply(images)
        return data + share * np.sqrt(np.mean(data**2)) * rng.standard_normal(data.shape)

    training = tomography.random_phantoms(pairs, (24, 24), seed=1)
    truth = tomography.random_phantoms(100, (24, 24), seed=2)
    model = rankmap.OperatorSVD().fit(training, measure(training, training_noise))
    errors = np.linalg.norm(model.solve(measure(truth, 0.01)) - truth, axis=(1, 2))
    assert np.mean(errors / np.linalg.norm(truth, axis=(1, 2))) <= limit
    assert model.singular_values_[0] == pytest.approx(largest, rel=0.02)
