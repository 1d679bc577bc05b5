"""The fast routes run when they should, and nothing depends on what is read first."""

import numpy as np
import pytest
from reference import Problem, assert_close, every_kind, normal, tall_and_wide, with_spectrum
from sklearn.base import clone

import rankmap
from rankmap._fit.factorise import ridge_regression
from rankmap._moments.scatter import gram_of


@pytest.mark.parametrize(
    ("shape", "settings", "route"),
    [
        ((200, 20), {"alpha": 1.0}, "CHOLESKY"),
        ((200, 20), {"alpha": 0, "rank": 2}, "CHOLESKY"),
        ((20, 200), {"alpha": 1.0}, "KERNEL"),
        ((20, 200), {"alpha": 1.0, "rank": 2}, "SPECTRUM"),
        ((200, 20), {}, "SPECTRUM"),
        ((200, 20), {"alpha": 1.0, "rank": 0.9}, "SPECTRUM"),
    ],
)
def test_a_regression_takes_the_cheapest_route(shape, settings, route, rng):
    X, y = normal(rng, *shape), normal(rng, shape[0], 4)
    assert rankmap.ReducedRankRegression(**settings).fit(X, y).map_._solution.route == route


def test_a_ridge_can_make_ill_conditioned_inputs_fit_for_cholesky(rng):
    X, y = with_spectrum(rng, 100, 10, np.geomspace(1, 1e-10, 10)), normal(rng, 100, 3)
    routes = [rankmap.ReducedRankRegression(alpha=a).fit(X, y).map_._solution.route for a in (0, 1)]
    assert routes == ["SPECTRUM", "CHOLESKY"]


@pytest.mark.parametrize(
    ("kind", "route"),
    [
        ("autoencoder", "PRINCIPAL_AXES"),
        ("denoiser", "PRINCIPAL_AXES"),
        ("forward", "CHOLESKY"),
        ("inverse", "CHOLESKY"),
        ("operator", "OPERATOR"),
    ],
)
def test_the_other_kinds_take_theirs(kind, route):
    assert Problem.make(kind).fit(rank=3).map_._solution.route == route


@every_kind
@tall_and_wide
@pytest.mark.parametrize("rank", [None, 3, 0.9])
@pytest.mark.parametrize("automatic", [True, False])
def test_results_are_bit_identical_whatever_is_read_first(kind, size, rank, automatic, rng):
    problem = Problem.make(kind, size)
    readings = [
        lambda model: model.predict(problem.queries),
        lambda model: model.predict(problem.queries, return_std=True)[1],
        lambda model: model.novelty(problem.queries),
        lambda model: model.transform(problem.queries),
        lambda model: model.with_rank(1).risk_,
        lambda model: model.risk_curve_,
        lambda model: model.risk_,
        lambda model: model.coef_,
    ]
    fit = problem.fit if automatic else problem.fit_plainly
    expected, model = [read(fit(rank=rank)) for read in readings], fit(rank=rank)
    for index in rng.permutation(len(readings)):
        np.testing.assert_array_equal(readings[index](model), expected[index])


@pytest.mark.parametrize("rank", [None, 2])
def test_a_regression_from_given_moments(rank, rng):
    X, y = normal(rng, 50, 6), normal(rng, 50, 4)
    augmented = np.vstack([X, np.sqrt(3) * np.eye(6)])
    matrix = np.linalg.lstsq(augmented, np.vstack([y, np.zeros((6, 4))]))[0]
    axes = np.linalg.svd(augmented @ matrix)[2][:rank]
    assert_close(ridge_regression(gram_of(X, y), 3.0, rank), matrix @ axes.T @ axes)


@pytest.mark.parametrize("estimator", [rankmap.ReducedRankRegression, rankmap.OperatorSVD])
@pytest.mark.parametrize(("alpha", "scale"), [(0, 1e100), (1e-6, 1.0), (1.0, 1.0)])
def test_the_risk_of_a_wide_fit_is_that_of_its_predictions(estimator, alpha, scale, rng):
    X, y = scale * normal(rng, 20, 200), normal(rng, 20, 3)
    model = estimator(alpha=alpha).fit(X, y)
    expected = np.sum((model.predict(X) - y) ** 2) / len(X)
    assert model.risk_ == pytest.approx(expected, rel=1e-5, abs=1e-26)
    assert "risk_by_rank" not in vars(model.map_._solution.diagnostics.posed)


@pytest.mark.parametrize("affine", [True, False])
@pytest.mark.parametrize("weighted", [True, False])
def test_nearly_square_samples_stay_as_rows_and_give_what_a_stream_gives(affine, weighted, rng):
    X, y, weights = normal(rng, 50, 30), normal(rng, 50, 4), 1 + weighted * rng.random(50)
    for model in (
        rankmap.ReducedRankRegression(alpha=0.5, affine=affine),
        rankmap.Autoencoder(rank=3, affine=affine),
    ):
        stream = clone(model).partial_fit(X[:9], y[:9], weights[:9])
        stream.partial_fit(X[9:], y[9:], weights[9:])
        model.fit(X, y, sample_weight=weights)
        assert model._fit.gathered.forward.scatter.height == 49
        assert model._fit.gathered.directions[0].scatter.height == 30
        assert_close(*(each.predict(X + 1, return_std=True) for each in (model, stream)))
        assert_close(*(each.partial_fit(X + 1, y).coef_ for each in (model, stream)))
