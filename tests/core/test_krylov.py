import numpy as np
import pytest
from reference import assert_close, normal, real_and_complex

import rankmap
from rankmap._linalg import lapack
from rankmap._linalg.krylov import leading_eigenpairs

SIZE = 1000
SPECTRA = {
    "slow decay": 1 / np.arange(1, SIZE + 1),
    "fast decay": 0.1 ** np.arange(SIZE).clip(max=100),
    "ties": np.repeat(0.5 ** np.arange(SIZE // 5), 5),
    "rank 3": np.append([3.0, 2.0, 1.0], np.zeros(SIZE - 3)),
    "tiny": 1e-100 / np.arange(1, SIZE + 1),
}


def with_eigenvalues(values, rng, complex_=False):
    """Return a dense matrix, and its eigenvectors: those of one Householder reflection."""
    mirror = normal(rng, SIZE, 1, complex_=complex_)
    mirror *= np.sqrt(2) / np.linalg.norm(mirror)
    half = np.diag(values) - mirror * (mirror.conj().T * values)
    return half - (half @ mirror) * mirror.conj().T, np.eye(SIZE) - mirror * mirror.conj().T


@real_and_complex
@pytest.mark.parametrize("name", SPECTRA)
def test_leading_eigenpairs_have_full_accuracy(name, complex_, rng):
    spectrum = SPECTRA[name]
    matrix, exact = with_eigenvalues(spectrum, rng, complex_)
    values, vectors = leading_eigenpairs(matrix, 10)
    np.testing.assert_allclose(values, spectrum[:10], rtol=0, atol=1e-13 * spectrum[0])
    assert_close(vectors.conj().T @ vectors, np.eye(10), 1e-12)
    best = exact[:, :10] * spectrum[:10] @ exact[:, :10].conj().T
    assert_close(vectors * values @ vectors.conj().T, best, 1e-11)


@pytest.mark.parametrize("spectrum", [np.linspace(2, 1, SIZE), np.zeros(SIZE)])
def test_a_flat_spectrum_is_left_to_lapack(spectrum, rng):
    assert leading_eigenpairs(with_eigenvalues(spectrum, rng)[0], 10) is None


def test_a_large_fit_of_low_rank_equals_the_planted_components(rng):
    codes = np.linalg.qr(normal(rng, 3500, 40))[0] * 0.8 ** np.arange(40)
    axes = np.linalg.qr(normal(rng, 3600, 40))[0].T
    model = rankmap.Autoencoder(rank=8, affine=False).fit(codes @ axes)
    assert_close(model.predict(axes), axes * (np.arange(40) < 8)[:, None], 1e-11)


def test_a_value_that_is_repeated_more_often_than_a_block_is_wide_is_not_missed(rng):
    spectrum = np.append(np.ones(12), 0.5 ** np.arange(1, SIZE - 11).clip(max=100))
    values, _ = lapack.eigh(with_eigenvalues(spectrum, rng)[0], 14)
    np.testing.assert_allclose(values, spectrum[:14], atol=1e-13)


@real_and_complex
def test_a_root_gives_the_eigenpairs_of_its_square(complex_, rng):
    rows = normal(rng, SIZE, 60, complex_=complex_) / np.arange(1, 61)
    values, vectors = leading_eigenpairs(rows, 6, is_root=True)
    left, exact, _ = np.linalg.svd(rows, full_matrices=False)
    np.testing.assert_allclose(values, exact[:6] ** 2, rtol=1e-12)
    assert_close(np.abs(left[:, :6].conj().T @ vectors), np.eye(6), 1e-11)
