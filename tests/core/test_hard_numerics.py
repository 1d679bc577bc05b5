"""Data on which the obvious formulas lose their accuracy without saying so."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.linalg
from reference import (
    Problem,
    affine_and_linear,
    assert_close,
    every_kind,
    mean_squared,
    normal,
    tall_and_wide,
    with_spectrum,
)
from sklearn.linear_model import Ridge

import rankmap


def at_once(model, *data):
    return model.fit(*data)


def in_batches(model, *data):
    for index in np.split(np.arange(len(data[0])), [1, 4, *range(20, len(data[0]), 97)]):
        model.partial_fit(*(values[index] for values in data))
    return model


def from_merged_moments(model, *data):
    parts = np.array_split(np.arange(len(data[0])), 7)
    return model.fit(sum(rankmap.Moments.from_samples(*(v[i] for v in data)) for i in parts))


every_route = pytest.mark.parametrize("route", [at_once, in_batches, from_merged_moments])


@every_route
@pytest.mark.parametrize(("dtype", "offset"), [(np.float32, 1e4), (np.float64, 1e8)])
def test_a_large_offset_leaves_the_variances(route, dtype, offset, rng):
    samples = (normal(rng, 2000, 3) * [3, 2, 1] + offset).astype(dtype)
    centred = samples.astype(float) - offset
    expected = np.linalg.svd(centred - centred.mean(axis=0), compute_uv=False) ** 2 / 2000
    variances = route(rankmap.Autoencoder(), samples).singular_values_ ** 2
    np.testing.assert_allclose(variances, expected, rtol=1e-5)
    np.testing.assert_allclose(variances, [9, 4, 1], rtol=0.1)


@every_route
def test_a_large_offset_leaves_the_slopes(route, rng):
    inputs, slopes = normal(rng, 500, 3), normal(rng, 2, 3)
    model = route(rankmap.ReducedRankRegression(), inputs + 1e8, inputs @ slopes.T - 1e8)
    assert_close(model.coef_, slopes, 1e-7)


def test_first_rows_far_from_the_rest_cost_no_digits(rng):
    samples, weights = normal(rng, 3000, 3), np.ones(3000)
    samples[:100], weights[:100] = samples[:100] + 1e7, 1e-16
    expected = np.linalg.eigvalsh(np.cov(samples.T, aweights=weights, ddof=0))[::-1]
    model = rankmap.Autoencoder().fit(samples, sample_weight=weights)
    assert_close(model.singular_values_**2, expected)


def test_single_precision_predictions_survive_an_offset(rng):
    samples = (normal(rng, 500, 6) * np.arange(1, 7) + 1e4).astype(np.float32)
    model = rankmap.Autoencoder(rank=3).fit(samples)
    assert_close(model.transform(samples), model.transform(samples.astype(float)), 1e-5)


@every_route
@pytest.mark.parametrize("shape", [(500, 10), (40, 300), (500, 30)], ids=str)
def test_singular_values_over_eleven_decades(route, shape, rng):
    values = 10 ** -np.arange(0, 12, 1.2)
    model = route(rankmap.Autoencoder(), with_spectrum(rng, *shape, values))
    np.testing.assert_allclose(model.singular_values_ * np.sqrt(shape[0]), values, rtol=1e-4)
    assert (model.risk_curve_ >= 0).all()
    tails = np.cumsum(values[::-1] ** 2)[::-1] / shape[0]
    np.testing.assert_allclose(model.risk_curve_[:10], tails, rtol=1e-3)


@every_route
@pytest.mark.parametrize("estimator", ["ReducedRankRegression", "OperatorSVD"])
@pytest.mark.parametrize("shape", [(300, 20), (60, 200)], ids=str)
def test_defaults_reach_the_accuracy_of_simulation_snapshots(route, estimator, shape, rng):
    count, width = shape
    snapshots = with_spectrum(rng, count + 20, width, np.geomspace(1, 1e-10, 20))
    following = snapshots @ normal(rng, width, width)
    model = route(getattr(rankmap, estimator)(), snapshots[:count], following[:count])
    assert_close(model.predict(snapshots[count:]), following[count:], 1e-10)


@every_route
@pytest.mark.parametrize("estimator", ["ReducedRankRegression", "OperatorSVD"])
@pytest.mark.parametrize("units", [[1e4, 1e-3], [1e9, 1e-9]], ids=str)
def test_a_small_feature_is_not_a_zero_feature(route, estimator, units, rng):
    latent = normal(rng, 200, 2)
    model = route(getattr(rankmap, estimator)(), latent * units, latent.sum(axis=1))
    assert model.score(latent * units, latent.sum(axis=1)) > 0.999999


def test_rank_is_cut_by_risk_and_not_by_the_coefficients(rng):
    inputs = normal(rng, 500, 2) * [100, 1]
    model = rankmap.ReducedRankRegression(rank=1).fit(inputs, inputs * [1, 2])
    assert model.risk_ == pytest.approx(4, rel=0.15)
    assert mean_squared(model.predict(inputs) - inputs * [1, 2]) == pytest.approx(model.risk_)


@every_route
@pytest.mark.parametrize("width", [0.1, 0.2, 0.5])
def test_overlapping_images_give_orthonormal_vectors_and_lower_bounds(route, width, rng):
    centres = np.linspace(0.3, 0.7, 20)[:, None]
    bumps = np.exp(-(((np.linspace(0, 1, 100) - centres) / width) ** 2))
    operator = normal(rng, 120, 100)
    model = route(rankmap.OperatorSVD(), bumps, bumps @ operator.T)
    assert_close(model.image_vectors_ @ model.image_vectors_.T, np.eye(model.rank_), 1e-12)
    assert (model.singular_values_ <= scipy.linalg.svdvals(operator)[: model.rank_]).all()
    assert_close(model.predict(bumps), bumps @ operator.T)


@every_kind
@tall_and_wide
@pytest.mark.parametrize("constant", [0.0, 0.1, 1e6])
def test_a_constant_column_changes_nothing(kind, size, constant):
    if kind == "operator" and constant:
        constant = 0.0  # With no offset in the map, only a zero column is idle.
    problem = Problem.make(kind, size)
    padded = replace(
        problem,
        X=np.insert(problem.X, 2, constant, axis=1),
        operator=np.insert(problem.operator, 2, 0, axis=1),
    )
    queries = problem.queries if kind == "inverse" else np.insert(problem.queries, 2, constant, 1)
    model, expected = padded.fit(), problem.fit()
    predictions, bars = model.predict(queries, return_std=True)
    if kind in ("autoencoder", "denoiser", "inverse"):
        np.testing.assert_allclose(predictions[:, 2], constant, atol=1e-12)
        predictions = np.delete(predictions, 2, axis=1)
    assert_close(predictions, expected.predict(problem.queries))
    assert_close(model.risk_curve_, expected.risk_curve_)
    assert np.isfinite(bars).all()
    assert np.isfinite(model.novelty(queries)).all()


def test_a_pixel_that_is_always_zero_stays_zero_under_the_prior(rng):
    images = rng.random((12, 5, 6)).cumsum(axis=1)
    images[:, 0, 0] = images[3] = 0
    model = rankmap.Denoiser(noise=0.1, shrinkage=0.5).fit(images)
    restored = model.predict(rng.random((4, 5, 6)))
    assert np.isfinite(restored).all()
    assert np.abs(restored[:, 0, 0]).max() < 1e-12


@every_kind
@pytest.mark.parametrize("count", [1, 2, 30])
@pytest.mark.parametrize("level", [0.0, 3.0])
def test_samples_that_never_vary_give_finite_results(kind, count, level):
    problem = Problem.make(kind).rows(slice(count)).converted(lambda v: np.full_like(v, level))
    model = problem.fit()
    assert model.rank_ == (kind == "operator" and level > 0)
    results = [*model.predict(problem.queries, return_std=True), model.novelty(problem.queries)]
    results += [model.risk_curve_, model.coef_, model.score(problem.queries, problem.answers)]
    assert all(np.isfinite(result).all() for result in results)
    decoded = model.inverse_transform(model.transform(problem.queries))
    knows_nothing = kind == "denoiser" and count == 1 and level > problem.noise
    assert_close(model.predict(problem.queries), problem.queries if knows_nothing else decoded)
    if kind == "operator":
        assert np.isfinite(model.solve(problem.answers)).all()


@every_kind
@tall_and_wide
@pytest.mark.parametrize("scale", [1e-15, 1e15, 1e-60, 1e60])
def test_no_threshold_is_absolute(kind, size, scale):
    problem = Problem.make(kind, size)
    expected = problem.fit()
    model = problem.converted(lambda values: values * scale).fit(noise=problem.noise * scale)
    assert model.rank_ == expected.rank_
    assert_close(model.coef_, expected.coef_)
    assert_close(model.risk_curve_, expected.risk_curve_ * scale**2)
    assert_close(model.novelty(problem.queries * scale), expected.novelty(problem.queries), 1e-6)
    if kind == "operator":
        assert_close(model.solve(problem.answers * scale), expected.solve(problem.answers) * scale)


@every_route
@pytest.mark.parametrize("width", [8, 200])
def test_zero_and_repeated_images_add_no_rank(route, width, rng):
    five = normal(rng, 5, width)
    images = rng.permutation(np.vstack([five, np.zeros((10, width)), five, 3 * five, five[:2]]))
    operator = normal(rng, 12, width)
    learned = route(rankmap.OperatorSVD(), images, images @ operator.T)
    assert_close(learned.coef_, operator @ np.linalg.pinv(five) @ five)
    assert learned.rank_ == 5
    assert route(rankmap.Autoencoder(), images).rank_ == 5
    assert route(rankmap.ReducedRankRegression(), images, images @ operator.T).rank_ == 5


@pytest.mark.parametrize("size", [28, 150])
@affine_and_linear
def test_tied_eigenvalues_give_all_the_components(size, affine):
    centring = np.eye(size) - 1 / size
    for data in (rankmap.Moments(np.zeros(size), centring), centring * np.sqrt(size)):
        model = rankmap.Autoencoder(rank=3, affine=affine).fit(data)
        assert_close(model.singular_values_, np.ones(3))
        assert model.risk_ == pytest.approx(size - 4)


def test_a_partial_eigensolver_that_returns_too_few_is_not_believed(monkeypatch, rng):
    samples, eigh = normal(rng, 400, 120), scipy.linalg.eigh

    def finds_none(matrix, **options):
        values, vectors = eigh(matrix, **options)
        return (values[:0], vectors[:, :0]) if "subset_by_index" in options else (values, vectors)

    monkeypatch.setattr(scipy.linalg, "eigh", finds_none)
    expected = np.linalg.svd(samples - samples.mean(axis=0), compute_uv=False)[:3] / 20
    assert_close(rankmap.Autoencoder(rank=3).fit(samples).singular_values_, expected)


def test_the_slower_drivers_take_over_when_divide_and_conquer_fails(monkeypatch, rng):
    values = np.geomspace(1, 1e-10, 10)
    samples, failures = with_spectrum(rng, 100, 10, values), []

    def fail(*_, **__):
        failures.append(True)
        raise np.linalg.LinAlgError("did not converge")

    monkeypatch.setattr(np.linalg, "svd", fail)
    monkeypatch.setattr(np.linalg, "eigh", fail)
    np.testing.assert_allclose(
        rankmap.Autoencoder().fit(samples).singular_values_ * 10, values, 1e-4
    )
    assert failures


@pytest.mark.parametrize("count", [39, 40, 41, 42])
@pytest.mark.parametrize("seed", range(3))
def test_as_many_noisy_pairs_as_inputs(count, seed):
    rng = np.random.default_rng(seed)
    inputs = normal(rng, count + 2000, 40)
    targets = inputs @ normal(rng, 40, 10) / np.sqrt(40) + 0.5 * normal(rng, len(inputs), 10)

    def error(model):
        model.fit(inputs[:count], targets[:count])
        return mean_squared(model.predict(inputs[count:]) - targets[count:])

    best = min(error(Ridge(alpha)) for alpha in np.geomspace(1, 100, 9))
    assert error(rankmap.ReducedRankRegression()) < 1.15 * best


@pytest.mark.parametrize("kind", ["forward", "inverse"])
def test_bytes_are_converted_before_an_operator_sees_them(kind, rng):
    images = rng.integers(0, 256, (50, 6), np.uint8)
    differences = np.diff(np.eye(6, dtype=int), axis=0)
    problem = replace(Problem.make(kind), X=images, operator=differences)
    model, expected = problem.fit_plainly(operator=np.diff), problem.textbook()
    assert_close(model.coef_, expected.matrix)
    assert_close(model.evaluate(images).errors, model.risk_curve_)
    inputs, targets = model.map_.simulate(images, seed=0)
    assert np.abs((targets if kind == "forward" else inputs) - images @ differences.T).max() < 2


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_sums_of_bytes_are_exact_at_their_extremes(dtype, rng):
    limits = np.iinfo(dtype)
    samples = rng.choice([limits.min, limits.max], (20_000, 4), p=[0.999, 0.001]).astype(dtype)
    expected = np.cov(samples.astype(float).T, ddof=0)
    assert_close(rankmap.Moments.from_samples(samples).covariance, expected, 1e-13)


@every_kind
def test_a_complex_side_or_query_keeps_its_imaginary_part(kind):
    real, complex_ = Problem.make(kind), Problem.make(kind, complex_=True)
    mixtures = [real, replace(real, operator=complex_.operator), replace(real, y=complex_.y)]
    for problem in [*mixtures, replace(real, X=complex_.X)]:
        if kind == "inverse" and np.iscomplexobj(problem.operator):
            continue  # Its unknowns are real, and so are its outputs.
        model, expected = problem.fit_plainly(rank=3), problem.textbook(3)
        for queries in (real.queries, complex_.queries):
            assert_close(model.predict(queries), expected(queries))
            error = mean_squared(expected(queries) - real.answers)
            assert model.evaluate(queries, real.answers).error == pytest.approx(error)


@pytest.mark.parametrize("affine", [True, False])
@pytest.mark.parametrize("rank", [None, 25])
def test_many_smooth_snapshots_give_their_map_to_rounding(affine, rank, rng):
    places = np.linspace(0, 1, 120)
    centres, widths = rng.random((700, 1)), rng.uniform(0.15, 0.3, (700, 1))
    states = np.exp(-(((places - centres) / widths) ** 2))
    later = np.roll(states, 5, axis=1)
    model = rankmap.ReducedRankRegression(alpha=0, rank=rank, affine=affine)
    model.fit(states[:600], later[:600])
    assert_close(model.predict(states[600:]), later[600:], 1e-10 if rank is None else 1e-7)


@pytest.mark.parametrize("outputs", [4, 500])
@pytest.mark.parametrize(("dtype", "offset"), [(np.float32, 0), (float, 1e8)])
def test_wide_full_rank_maps_predict_as_well_as_least_squares(outputs, dtype, offset, rng):
    causes = normal(rng, 80, 3)
    X = (causes @ normal(rng, 3, 1000) + 2e-3 * normal(rng, 80, 1000) + offset).astype(dtype)
    y = causes @ normal(rng, 3, outputs)
    model = rankmap.ReducedRankRegression(alpha=0).fit(X[:30], y[:30])
    centred = X - X[:30].mean(axis=0, dtype=float)
    matrix = np.linalg.lstsq(centred[:30], y[:30] - y[:30].mean(axis=0), rcond=1e-6)[0]
    assert_close(model.predict(X[30:]), centred[30:] @ matrix + y[:30].mean(axis=0), 3e-6)


@pytest.mark.parametrize("scale", [1e-12, 1e-15, 1e-18])
@pytest.mark.parametrize("seed", range(6))
def test_a_target_in_tiny_units_survives_the_factors(scale, seed):
    rng = np.random.default_rng(seed)
    X = normal(rng, 200, 10)
    y = (X @ normal(rng, 10, 6) + 0.1 * normal(rng, 200, 6)) * [1, 1, 1, 1, 1, scale]
    model = rankmap.ReducedRankRegression(alpha=0, rank=6, affine=False).fit(X, y)
    assert_close(model.predict(X)[:, -1], X @ np.linalg.lstsq(X, y[:, -1])[0])
