import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rankmap import tomography
from rankmap.operators import Radon
from rankmap.tomography import SingularSystem, match_eigenspaces


def inner_products(functions, weights):
    return np.einsum("iab,jab,ab->ij", functions, functions, weights, optimize=True)


@given(degree=st.integers(0, 16))
def test_orthonormal_on_the_smallest_exact_grids(degree):
    system = SingularSystem(degree)
    disk = tomography.disk_grid(degree // 2 + 1, 2 * degree + 1)
    lines = tomography.chebyshev_grid(degree + 1, degree + 2)
    for functions, weights in [
        (system.image_functions(disk.x, disk.y), disk.weights),
        (system.data_functions(lines.angles, lines.detectors), lines.weights),
    ]:
        identity = np.eye((degree + 1) * (degree + 2) // 2)
        np.testing.assert_allclose(inner_products(functions, weights), identity, atol=1e-12)


@given(angle=st.floats(-7, 7), offset=st.floats(-0.999, 0.999))
def test_line_integrals_of_u_are_gamma_v(angle, offset):
    system, half = SingularSystem(12), np.sqrt(1 - offset**2)
    nodes, weights = np.polynomial.legendre.leggauss(7)
    points = (offset + 1j * half * nodes) * np.exp(1j * angle)
    integrals = system.image_functions(points.real, points.imag) @ weights * half
    expected = system.values * system.data_functions([angle], [offset]).ravel()
    np.testing.assert_allclose(integrals, expected, atol=1e-12)


def test_plain_grids_are_nearly_orthonormal_and_share_the_projectors_geometry():
    system = SingularSystem(4)
    pixels, lines = tomography.pixel_grid((128, 128)), tomography.uniform_grid(12, 100)
    u = system.image_functions(pixels.x, pixels.y)
    v = system.data_functions(lines.angles, lines.detectors)
    np.testing.assert_allclose(inner_products(u, pixels.weights), np.eye(15), atol=0.02)
    np.testing.assert_allclose(inner_products(v, lines.weights), np.eye(15), atol=0.01)
    projected = Radon((128, 128), lines.angles, lines.detectors).apply(u)
    expected = system.values[:, None, None] * v
    assert np.linalg.norm(projected - expected) < 0.03 * np.linalg.norm(expected)


def test_functions_vanish_off_the_disk():
    system = SingularSystem(3)
    assert not system.image_functions([0.8, 1e200], [0.8, 0]).any()
    assert not system.data_functions([0.3], [-1.2, 1.0]).any()


def test_the_papers_subset():
    paper, whole = SingularSystem(12, "paper"), SingularSystem(12)
    assert len(np.unique(paper.values)) == 13
    assert paper.l[paper.k == 7].tolist() == [1, 3, 5, 7]
    np.testing.assert_array_equal(
        paper.image_functions(0.3, 0.4)[paper.index(6, 4)],
        whole.image_functions(0.3, 0.4)[whole.index(6, 4)],
    )
    with pytest.raises(ValueError, match=r"k \+ l even"):
        paper.index(1, 0)


def test_matching_recovers_combinations_of_skewed_functions(rng):
    functions, weights = rng.standard_normal((5, 4, 6)), rng.random((4, 6))
    coefficients = np.array([[0, 2, 0, -1j, 0], [3, 0, 0, 0, 0], [0, 0, 1, 0, 1]])
    vectors = np.tensordot(coefficients, functions, axes=1)
    matches = match_eigenspaces(vectors, functions, [7, 2, 4, 2, 4], weights)
    assert matches.eigenspaces.tolist() == [2, 7, 4]
    np.testing.assert_allclose(matches.coefficients, coefficients, atol=1e-12)
    np.testing.assert_allclose(matches.approximations, vectors, atol=1e-12)
    assert matches.errors.max() < 1e-12


def test_matching_measures_in_the_weighted_norm():
    matches = match_eigenspaces([[3, 2]], np.eye(2), [0, 1], weights=[1, 4])
    assert matches.eigenspaces.tolist() == [1]
    assert matches.errors == pytest.approx([3 / 5])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: SingularSystem(-1), "degree"),
        (lambda: SingularSystem(2, "some"), "subset"),
        (lambda: tomography.disk_grid(0, 4), "radii"),
        (lambda: tomography.pixel_grid(8), "height, width"),
        (lambda: match_eigenspaces(np.eye(2), np.eye(3), [0, 1, 2]), "same points"),
        (lambda: match_eigenspaces(np.eye(2), np.eye(2), [0]), "labels"),
        (lambda: match_eigenspaces(np.eye(2), np.eye(2), [0, 1], [1, -1]), "negative"),
        (lambda: match_eigenspaces([[1, 0], [0, 0]], np.eye(2), [0, 1]), "vector 1 is zero"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(ValueError, match=message):
        call()
