"""Both Gaussian models against conditioning on a dense covariance, one sample at a time."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference import assert_close, conditioned, normal

from rankmap._gaps.covariance import exact
from rankmap._gaps.gaussian import LowRank
from rankmap._gaps.patterns import grouped
from rankmap._gaps.smooth import Smooth


@given(
    seed=st.integers(0, 10**6),
    size=st.integers(1, 40),
    share=st.floats(0, 1),
    complex_=st.booleans(),
    low_rank=st.booleans(),
)
def test_values_and_errors(seed, size, share, complex_, low_rank):
    rng = np.random.default_rng(seed)
    mean, scales = normal(rng, size, complex_=complex_), 10 ** rng.uniform(-1, 1, size)
    factors, residual = normal(rng, 3, size, complex_=complex_), rng.uniform(0.1, 1, size)
    covariance = (factors.conj().T @ factors + np.diag(residual)) * np.outer(scales, scales)
    model = LowRank(mean, scales, factors, residual) if low_rank else exact(mean, covariance)
    rows, matrix = normal(rng, 30, size, complex_=complex_), normal(rng, size, 2, complex_=complex_)
    gaps = rng.random(rows.shape) < share
    gaps[0], gaps[1], gaps[20:] = True, False, gaps[2]
    rows[gaps] = np.nan

    filled, errors = conditioned(rows, mean, covariance)
    assert_close(model.filled(rows, gaps), filled, 1e-10)
    assert np.array_equal(model.filled(rows, gaps)[~gaps], rows[~gaps])
    assert_close(model.variances(gaps), errors.diagonal(0, 1, 2).real, 1e-10)
    through = model.variances_through(gaps, lambda errors: errors @ matrix, 2)
    assert_close(through, (matrix.conj().T @ errors @ matrix).diagonal(0, 1, 2).real, 1e-10)


def test_many_gaps_in_a_wide_sample_keep_their_variances(rng):
    factors, residual = normal(rng, 4, 600), rng.uniform(0.5, 1, 600)
    model = LowRank(np.zeros(600), np.ones(600), factors, residual)
    rows = np.where(rng.random((2, 600)) < [[0.4], [0.9]], np.nan, 1.0)
    _, errors = conditioned(rows, 0.0, factors.T @ factors + np.diag(residual))
    assert_close(model.variances(np.isnan(rows)), errors.diagonal(0, 1, 2), 1e-10)
    matrix = normal(rng, 600, 50)
    through = model.variances_through(np.isnan(rows), lambda errors: errors @ matrix, 50)
    ratios = through / (matrix.T @ errors @ matrix).diagonal(0, 1, 2)
    assert ratios.mean() == pytest.approx(1, abs=0.05)


@given(seed=st.integers(0, 10**6), patterns=st.integers(1, 300), size=st.integers(1, 70))
def test_groups_hold_every_gap_once(seed, patterns, size):
    rng = np.random.default_rng(seed)
    gaps = (rng.random((patterns, size)) < rng.random())[rng.integers(patterns, size=300)]
    counts = np.zeros(gaps.shape, int)
    for group in grouped(gaps, lambda count: count**2):
        np.add.at(counts, group.cells, 1)
    assert np.array_equal(counts, gaps)


@pytest.mark.parametrize("grid", [(40,), (5, 8), (4, 5, 2)])
@pytest.mark.parametrize("complex_", [False, True])
def test_coupled_neighbours(grid, complex_, rng):
    places = np.indices(grid).reshape(len(grid), -1)
    links = np.abs(places[:, :, None] - places[:, None]).sum(axis=0) == 1
    laplacian = np.diag(links.sum(axis=1)) - links
    coupling = 0.1 * np.eye(40) + 0.5 * laplacian + 2 * laplacian @ laplacian
    mean, scales, spread = normal(rng, 40), rng.uniform(0.5, 2, 40), rng.uniform(0.3, 1, 40)
    factors, stiffness = normal(rng, 3, 40), np.array([0.1, 0.5, 2])
    covariance = factors.T @ factors + np.linalg.inv(coupling) * np.outer(spread, spread)
    model = Smooth(mean, scales, factors, spread**2, stiffness=stiffness, grid=np.array(grid))
    rows, matrix = normal(rng, 9, 40, complex_=complex_), normal(rng, 40, 2)
    gaps = rng.random(rows.shape) < 0.4
    gaps[0], gaps[1], gaps[6:] = True, False, gaps[2]
    rows[gaps] = np.nan

    filled, errors = conditioned(rows, mean, covariance * np.outer(scales, scales))
    assert_close(model.filled(rows, gaps), filled, 1e-10)
    through = model.variances_through(gaps, lambda errors: errors @ matrix, 2)
    assert_close(through, (matrix.T @ errors @ matrix).diagonal(0, 1, 2).real, 1e-10)
