"""The cheap kinds of arithmetic give what double precision gives, or give way to it."""

import sys

import numpy as np
import pytest
import scipy.sparse
from reference import assert_close, normal, peak_bytes

import rankmap
from rankmap._moments import integers

MANY = 40_000


def spectrum(samples):
    centred = samples.astype(float) - samples.mean(axis=0, dtype=float)
    return np.linalg.svd(centred, compute_uv=False) / np.sqrt(len(samples))


@pytest.mark.parametrize("smallest", [0.3, 1e-2, 1e-3, 1e-5])
@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1, 10), (1e-21, 0), (1e-30, 0), (1e25, 0)])
def test_many_float32_samples_keep_their_smallest_directions(smallest, scale, offset, rng):
    turn = np.linalg.qr(normal(rng, 12, 12))[0]
    samples = normal(rng, MANY, 12) * np.geomspace(1, smallest, 12) @ turn
    samples = ((samples + offset) * scale).astype(np.float32)
    found = rankmap.Autoencoder().fit(samples).singular_values_
    np.testing.assert_allclose(found, spectrum(samples), rtol=1e-4)
    np.testing.assert_allclose(found[0], spectrum(samples)[0], rtol=1e-6)


@pytest.mark.parametrize("noise", [0, 1e-3, 0.3])
def test_many_float32_pairs_keep_their_small_residuals(noise, rng):
    inputs = normal(rng, MANY, 6).astype(np.float32)
    inputs[:, 2] = 0.1
    targets = (inputs @ normal(rng, 6, 3) + noise * normal(rng, MANY, 3)).astype(np.float32)
    model = rankmap.ReducedRankRegression(alpha=0).fit(inputs, targets)
    centred = [side - side.mean(axis=0, dtype=float) for side in (inputs, targets)]
    matrix = np.linalg.lstsq(*centred, rcond=1e-8)[0]
    assert_close(model.coef_.T, matrix, 1e-6 if noise > 0.1 else 1e-12)
    risk = np.sum((centred[0] @ matrix - centred[1]) ** 2) / MANY
    assert model.risk_ == pytest.approx(risk, rel=1e-4, abs=1e-12)


def test_nan_among_many_float32_samples_is_named(rng):
    samples = normal(rng, MANY, 3).astype(np.float32)
    samples[31_000, 2] = np.nan
    with pytest.raises(ValueError, match="NaN at sample 31000, entry 2"):
        rankmap.Autoencoder().fit(samples)


@pytest.fixture(params=["with numkong", "without it"])
def either_way(request, monkeypatch):
    if request.param == "without it":
        monkeypatch.setitem(sys.modules, "numkong", None)
        assert not integers.are_fast()
    else:  # Whether or not it is the faster on this processor.
        pytest.importorskip("numkong")
        monkeypatch.setattr(integers, "are_fast", lambda: True)


@pytest.mark.usefixtures("either_way")
@pytest.mark.parametrize("kinds", [("u1",), ("i1",), ("?",), ("u1", "i1"), ("?", "u1")])
@pytest.mark.parametrize(
    ("count", "size", "order"), [(20_001, 37, "C"), (131, 70, "F"), (9, 1, "C")]
)
def test_the_products_of_bytes_are_exact(kinds, count, size, order, rng):
    sides = [rng.integers(0, 2 if kind == "?" else 256, (count, size), "u1") for kind in kinds]
    sides[0][5:, 0] = 0  # The largest products, once 128 is taken away.
    sides[0][0, 0] = 1
    sides = [
        np.asarray(side.view(kind), order=order) for side, kind in zip(sides, kinds, strict=True)
    ]
    model = rankmap.ReducedRankRegression() if sides[1:] else rankmap.Autoencoder()
    statistics = model.fit(*sides)._fit.gathered.forward
    whole = np.hstack(sides, dtype=np.int64)
    exact = (count * whole.T @ whole - np.outer(whole.sum(0), whole.sum(0))) / count
    gram = statistics.scatter
    np.testing.assert_allclose(gram.products, exact[:size], rtol=1e-14, atol=1e-10)
    np.testing.assert_allclose(gram.target_squares, exact.diagonal()[size:], rtol=1e-14)
    np.testing.assert_allclose(statistics.mean, whole.mean(axis=0), rtol=0, atol=1e-13)


def mostly_zero(rng, count, size, dtype):
    values = normal(rng, count, size, complex_=dtype is complex) * 40
    return (values * (rng.random((count, size)) < 0.02)).astype(dtype)


@pytest.mark.parametrize("form", [scipy.sparse.csr_array, scipy.sparse.csc_matrix])
@pytest.mark.parametrize("dtype", [float, complex, np.int8, bool])
@pytest.mark.parametrize("offset_column", [False, True])
def test_very_sparse_samples_give_the_dense_result(form, dtype, offset_column, rng):
    dense = mostly_zero(rng, 3000, 80, dtype)
    if offset_column:
        dense[:, 0] = 100 + 1e-4 * normal(rng, 3000)
    targets = dense @ normal(rng, 80, 3) + normal(rng, 3000, 3) + 1e6
    for model, y in [
        (rankmap.ReducedRankRegression(), targets),
        (rankmap.Denoiser(noise=1.0, rank=5), None),
    ]:
        expected = model.fit(dense, y).predict(dense, return_std=True)
        assert_close(model.fit(form(dense), y).predict(form(dense), return_std=True), expected)


@pytest.mark.parametrize("dtype", [float, complex, np.uint8, bool])
@pytest.mark.parametrize("weights", [None, np.arange(40.0)])
def test_wide_sparse_samples_give_the_dense_result(dtype, weights, rng):
    dense = np.abs(mostly_zero(rng, 40, 900, float)).astype(dtype)
    targets, sparse = normal(rng, 40, 3), scipy.sparse.csr_array(dense)
    for model in (rankmap.ReducedRankRegression(), rankmap.Autoencoder(rank=5)):
        expected = model.fit(dense, targets, weights).predict(dense, return_std=True)
        assert_close(model.fit(sparse, targets, weights).predict(sparse, True), expected)


def test_wide_sparse_samples_are_made_dense_only_once(rng):
    sparse = scipy.sparse.csr_array(mostly_zero(rng, 100, 20_000, float))
    assert peak_bytes(lambda: rankmap.Autoencoder(rank=3).fit(sparse)) < 1.4 * 8 * 100 * 20_000


def test_nan_among_very_sparse_samples_is_named(rng):
    dense = mostly_zero(rng, 500, 80, float)
    model = rankmap.Autoencoder(rank=3).fit(dense)
    dense[400, 7] = np.nan
    for call in (model.predict, model.fit):
        with pytest.raises(ValueError, match="NaN at sample 400, entry 7"):
            call(scipy.sparse.csr_array(dense))
