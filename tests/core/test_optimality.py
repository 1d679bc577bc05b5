"""Each map is the best of its rank, by routes that share nothing with the solver."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.optimize
from hypothesis import given
from hypothesis import strategies as st
from reference import (
    FROM_SAMPLES,
    KINDS,
    Affine,
    Problem,
    affine_and_linear,
    assert_close,
    every_kind,
    mean_squared,
    normal,
    orthonormal,
    real_and_complex,
    tall_and_wide,
)
from sklearn.decomposition import PCA, TruncatedSVD
from sklearn.linear_model import LinearRegression, Ridge

import rankmap

seeds = st.integers(0, 2**16)
sizes = st.tuples(st.integers(4, 24), st.integers(2, 12), st.integers(2, 12))


@every_kind
@tall_and_wide
@affine_and_linear
@real_and_complex
def test_maps_equal_the_dense_formulas(kind, size, affine, complex_):
    problem = Problem.make(kind, size, complex_=complex_)
    for rank in (1, 3, None):
        model, expected = (
            problem.fit_plainly(rank=rank, affine=affine),
            problem.textbook(rank, affine),
        )
        assert_close(model.coef_, expected.matrix)
        assert_close(model.predict(problem.queries), expected(problem.queries))
        assert model.rank_ == np.linalg.matrix_rank(expected.matrix, rtol=1e-9)

    curve = [problem.joint().risk(problem.textbook(r, affine)) for r in range(model.rank_ + 1)]
    assert_close(model.risk_curve_, curve)
    assert model.risk_ == model.risk_curve_[-1]


@given(st.sampled_from(KINDS), sizes, st.booleans(), st.booleans(), st.integers(1, 2), seeds)
def test_maps_of_any_size_equal_the_dense_formulas(kind, size, affine, complex_, rank, seed):
    problem = Problem.make(kind, size, complex_=complex_, seed=seed)
    model, expected = problem.fit_plainly(rank=rank, affine=affine), problem.textbook(rank, affine)
    assert_close(model.predict(problem.queries), expected(problem.queries), 1e-7)
    assert_close(
        model.risk_curve_[[0, rank]], [model.risk_curve_[0], problem.joint().risk(expected)]
    )


def least_risk(joint, rank, affine):
    """Minimise the risk over an encoder, a decoder and an offset, by quasi-Newton steps."""
    outputs, inputs = joint.cross.shape
    raw = joint.uncentred()

    def risk_and_gradient(vector):
        encoder, decoder, offset = np.split(vector, [rank * inputs, rank * (inputs + outputs)])
        encoder, decoder = encoder.reshape(rank, inputs), decoder.reshape(outputs, rank)
        mapping = Affine(decoder @ encoder, affine * offset)
        slope = mapping.matrix @ raw.inputs - raw.cross + np.outer(mapping.offset, joint.input_mean)
        bias = mapping(joint.input_mean[None])[0] - joint.target_mean
        parts = decoder.T @ slope, slope @ encoder.T, affine * bias
        return joint.risk(mapping), 2 * np.concatenate([part.ravel() for part in parts])

    start = 0.1 * normal(np.random.default_rng(1), rank * (inputs + outputs) + outputs)
    return scipy.optimize.minimize(risk_and_gradient, start, jac=True, tol=1e-9).fun


@pytest.mark.parametrize("kind", [*FROM_SAMPLES, "regression"])
@pytest.mark.parametrize("size", [(30, 5, 4), (5, 7, 6)], ids=["tall", "singular"])
@affine_and_linear
def test_risk_equals_a_numerical_optimisers(kind, size, affine):
    problem = Problem.make(kind, size)
    model = problem.fit_plainly(rank=2, affine=affine, alpha=0)
    assert model.risk_ == pytest.approx(least_risk(problem.joint(), 2, affine), rel=1e-7)


@pytest.mark.parametrize("noise_rank", [2, 4], ids=["singular", "correlated"])
@affine_and_linear
def test_risk_under_coloured_noise_equals_a_numerical_optimisers(noise_rank, affine, rng):
    problem = Problem.make("inverse", (30, 5, 4))
    root, mean = normal(rng, 4, noise_rank), normal(rng, 4)
    model = problem.fit_plainly(rank=2, affine=affine, noise=rankmap.Moments(mean, root @ root.T))
    joint = problem.joint(root @ root.T, mean)
    assert model.risk_ == pytest.approx(least_risk(joint, 2, affine), rel=1e-7)


@pytest.mark.parametrize("kind", ["denoiser", "inverse"])
@tall_and_wide
@affine_and_linear
def test_risk_curve_agrees_with_simulated_noise(kind, size, affine, rng):
    problem = Problem.make(kind, size)
    model = problem.fit_plainly(affine=affine)
    truth = np.tile(problem.X, (12_000 // len(problem.X), 1))
    observed = truth @ problem.operator.T if kind == "inverse" else truth
    observed = observed + problem.noise * normal(rng, *observed.shape)
    ranks = range(1, model.rank_ + 1)
    errors = [mean_squared(model.with_rank(rank).predict(observed) - truth) for rank in ranks]
    np.testing.assert_allclose(model.risk_curve_[1:], errors, rtol=0.02)


@pytest.mark.parametrize("shape", [(300, 12), (12, 300), (130, 130), (600, 140)], ids=str)
def test_autoencoder_agrees_with_pca(shape, rng):
    samples = normal(rng, *shape) * np.linspace(1, 3, shape[1]) + 5
    queries = normal(rng, 4, shape[1])
    model, peer = rankmap.Autoencoder(rank=5).fit(samples), PCA(5, svd_solver="full").fit(samples)
    assert_close(model.predict(queries), peer.inverse_transform(peer.transform(queries)))
    assert_close(np.abs(model.transform(queries)), np.abs(peer.transform(queries)))
    assert_close(model.singular_values_, peer.singular_values_ / np.sqrt(len(samples)))
    shares = -np.diff(model.risk_curve_) / model.risk_curve_[0]
    assert_close(shares[:5], peer.explained_variance_ratio_)


def test_linear_autoencoder_agrees_with_truncated_svd(rng):
    samples = normal(rng, 40, 9) + 2
    peer = TruncatedSVD(3, algorithm="arpack", random_state=0).fit(samples)
    model = rankmap.Autoencoder(rank=3, affine=False).fit(samples)
    assert_close(model.predict(samples), peer.inverse_transform(peer.transform(samples)))
    assert not model.intercept_.any()


@tall_and_wide
@affine_and_linear
@pytest.mark.parametrize("alpha", [0, 1e-3, 50.0])
@pytest.mark.parametrize("targets", [np.s_[:, :], np.s_[:, 0]], ids=["several", "one"])
def test_full_rank_regression_agrees_with_ridge(size, affine, alpha, targets, rng):
    problem = Problem.make("regression", size)
    problem, weights = replace(problem, y=problem.y[targets]), rng.uniform(0.5, 3, len(problem.X))
    peer = Ridge(alpha, solver="svd") if alpha else LinearRegression()
    peer.set_params(fit_intercept=affine).fit(*problem.data, sample_weight=weights)
    model = problem.fit(weights, alpha=alpha, affine=affine)
    assert_close(model.coef_, peer.coef_)
    assert_close(model.predict(problem.queries), peer.predict(problem.queries))
    assert_close(model.intercept_, peer.intercept_ + np.zeros(problem.y.shape[1:]))
    assert model.alpha_ == alpha


@given(sizes, st.booleans(), seeds)
def test_regression_follows_rotations_and_shifts_of_both_spaces(size, complex_, seed):
    problem = Problem.make("regression", size, complex_=complex_, seed=seed)
    rng = np.random.default_rng(seed)
    into, out_of = (orthonormal(rng, width, width, complex_) for width in size[1:])
    moved = replace(problem, X=problem.X @ into + 3, y=problem.y @ out_of - 5)
    expected = problem.fit(rank=2, alpha=0.5).predict(problem.queries) @ out_of - 5
    assert_close(moved.fit(rank=2, alpha=0.5).predict(problem.queries @ into + 3), expected, 1e-7)


@given(st.sampled_from(KINDS[:5]), sizes, st.booleans(), seeds)
def test_default_fits_have_orthonormal_decoders_and_falling_risk(kind, size, complex_, seed):
    model = Problem.make(kind, size, complex_=complex_, seed=seed).fit()
    decoder, curve = model.map_.decoder, model.risk_curve_
    assert_close(decoder @ decoder.conj().T, np.eye(model.rank_))
    assert curve[-1] >= 0
    is_pulled_to_a_filter = kind == "regression" and "passthrough" in model.map_.chosen
    assert (np.diff(curve) <= 0).all() or is_pulled_to_a_filter  # The next test has that case.
    assert (np.diff(model.singular_values_) <= 0).all()


@pytest.mark.parametrize("seed", [0, 3, 5])
def test_risk_is_the_training_error_where_a_filter_makes_it_rise(seed):
    problem = Problem.make("regression", (4, 2, 2), seed=seed)
    model = problem.fit()
    errors = [model.map_.with_rank(rank).predict(problem.X) - problem.y for rank in (1, 2)]
    risks = np.square(errors).sum(axis=2).mean(axis=1)
    assert risks[1] > risks[0]
    assert_close(model.risk_curve_[1:], risks)


@tall_and_wide
@affine_and_linear
def test_special_cases_coincide(size, affine):
    problem = Problem.make("autoencoder", size)
    identity, shared = np.eye(problem.X.shape[1]), {"rank": 3, "affine": affine, "shrinkage": 0}
    expected = problem.fit(**shared).predict(problem.queries)
    for kind in ("denoiser", "forward", "inverse"):
        model = replace(problem, kind=kind, operator=identity, noise=0).fit(**shared)
        assert_close(model.predict(problem.queries), expected)
    onto_itself = replace(problem, kind="regression", y=problem.X).fit(alpha=0, **shared)
    assert_close(onto_itself.predict(problem.queries), expected)
