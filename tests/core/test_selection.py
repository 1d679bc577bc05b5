"""The automatic ridge and rank, against refits."""

import numpy as np
import pytest
from reference import (
    Problem,
    affine_and_linear,
    assert_close,
    mean_squared,
    normal,
    real_and_complex,
    ridge_map,
    tall_and_wide,
)
from sklearn.linear_model import Ridge
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    LeaveOneOut,
    RepeatedKFold,
    ShuffleSplit,
    TimeSeriesSplit,
)

import rankmap

SPLITTERS = {
    "folds": 3,
    "shuffled": KFold(3, shuffle=True, random_state=0),
    "groups": GroupKFold(3),
    "time series": TimeSeriesSplit(2, gap=1),
    "overlapping": ShuffleSplit(3, test_size=0.3, train_size=0.5, random_state=0),
    "repeated": RepeatedKFold(n_splits=2, n_repeats=2, random_state=0),
}


def refit_error(problem, splits, alpha, rank=None, affine=True):
    errors = []
    for train, test in splits:
        fitted = ridge_map(problem.X[train], problem.y[train], alpha, rank, affine)
        errors.append(fitted(problem.X[test]) - problem.y[test])
    return mean_squared(np.vstack(errors))


def low_rank_pairs(rng, count, inputs=20, targets=15, rank=3, noise=1.0):
    X = normal(rng, count, inputs)
    clean = X @ normal(rng, inputs, rank) @ normal(rng, rank, targets) / np.sqrt(inputs)
    return X, clean + noise * normal(rng, count, targets)


@pytest.mark.parametrize("name", SPLITTERS)
@tall_and_wide
@affine_and_linear
def test_cv_curves_equal_refitting_on_each_fold(name, size, affine):
    problem, cv = Problem.make("regression", size, complex_=name == "shuffled"), SPLITTERS[name]
    groups = np.arange(len(problem.X)) % 4 if name == "groups" else None
    splits = list((KFold(cv) if name == "folds" else cv).split(problem.X.real, groups=groups))

    model = problem.estimator(cv=cv, affine=affine, scale=False).fit(*problem.data, groups=groups)
    alphas, errors = model.search_["alphas"], model.search_["alpha_errors"]
    expected = [refit_error(problem, splits, alpha, None, affine) for alpha in alphas[::7]]
    np.testing.assert_allclose(errors[::7], expected, rtol=1e-6)
    assert model.alpha_ == alphas[errors.argmin()]
    assert_close(model.coef_, ridge_map(*problem.data, model.alpha_, None, affine).matrix)

    model.set_params(rank="auto", alpha=2.0).fit(*problem.data, groups=groups)
    errors = model.search_["rank_errors"]
    expected = [refit_error(problem, splits, 2.0, rank, affine) for rank in range(len(errors))]
    np.testing.assert_allclose(errors, expected, rtol=1e-8)
    assert model.rank_ == 1 + np.argmin(expected[1:])


@pytest.mark.parametrize("seed", range(3))
def test_cv_comes_near_the_best_of_a_joint_grid(seed):
    X, y = low_rank_pairs(np.random.default_rng(seed), 45)
    problem, splits = Problem("regression", X, y, None, X, y), list(KFold(3).split(X))
    model = problem.fit(rank="auto", cv=3, scale=False)
    grid = [(alpha, rank) for alpha in np.geomspace(0.1, 100, 13) for rank in range(1, 7)]
    best = min(refit_error(problem, splits, *point) for point in grid)
    assert refit_error(problem, splits, model.alpha_, model.rank_) < 1.02 * best


def test_cv_takes_a_list_of_splits_and_weights_the_held_out_samples(rng):
    problem, weights = Problem.make("regression"), rng.integers(0, 4, 60)
    splits = list(KFold(3).split(problem.X))
    search = problem.fit(weights, cv=splits, scale=False).search_
    repeated = [[np.repeat(rows, weights[rows]) for rows in split] for split in splits]
    expected = [refit_error(problem, repeated, alpha) for alpha in search["alphas"][::7]]
    np.testing.assert_allclose(search["alpha_errors"][::7], expected, rtol=1e-8)


def test_leave_one_out_equals_scikit_learns_refits():
    problem = Problem.make("regression", (12, 4, 3))
    model = problem.fit(cv=LeaveOneOut(), scale=False)
    errors = [
        Ridge(model.alpha_).fit(*problem.rows(train).data).predict(problem.X[test])
        - problem.y[test]
        for train, test in LeaveOneOut().split(problem.X)
    ]
    assert model.search_["alpha_errors"].min() == pytest.approx(mean_squared(np.vstack(errors)))


def test_groups_keep_near_twins_from_vouching_for_each_other(rng):
    X, y = low_rank_pairs(rng, 1030, inputs=30, noise=2)
    groups = np.tile(np.arange(30), 5)
    twins = X[groups] + 1e-3 * normal(rng, 150, 30), y[groups]
    fooled = rankmap.ReducedRankRegression(cv=5).fit(*twins)
    model = rankmap.ReducedRankRegression(cv=GroupKFold(5)).fit(*twins, groups=groups)
    assert model.evaluate(X[30:], y[30:]).error < 0.5 * fooled.evaluate(X[30:], y[30:]).error


@tall_and_wide
@affine_and_linear
@real_and_complex
def test_the_default_curve_is_least_at_the_ridge_and_is_there_generalised_cross_validation(
    size, affine, complex_
):
    problem = Problem.make("regression", size, complex_=complex_)
    model, count = problem.fit(affine=affine, scale=False), len(problem.X)
    centred = problem.X - affine * problem.X.mean(axis=0)
    kernel = centred @ centred.conj().T

    def criterion(alpha):
        hat = kernel @ np.linalg.inv(kernel + alpha * np.eye(count)) + affine / count
        return mean_squared(problem.y - hat @ problem.y) / (1 - hat.trace().real / count) ** 2

    alphas, errors = model.search_["alphas"], model.search_["alpha_errors"]
    assert alphas[0] == 0
    assert errors[alphas == model.alpha_] == pytest.approx(errors.min())
    assert errors.min() == pytest.approx(criterion(model.alpha_ or 1e-4 * alphas[1]), rel=1e-5)


@tall_and_wide
@affine_and_linear
@pytest.mark.parametrize("scale", [False, True])
def test_the_default_ridge_minimises_both_criteria_for_each_target(size, affine, scale):
    problem = Problem.make("regression", size)
    X, y = problem.X * np.geomspace(1, 3, problem.X.shape[1]), problem.y.copy()
    y[:, 0] *= 1e6  # No target's unit matters.
    moments = rankmap.Moments.from_samples(X, y)
    model, count = rankmap.ReducedRankRegression(affine=affine, scale=scale).fit(moments), len(X)
    X, y = X - affine * X.mean(axis=0), y - affine * y.mean(axis=0)
    X = X / np.sqrt(np.mean(X**2, axis=0)) if scale else X

    def criterion(alpha):
        covariance = np.eye(count) + X @ X.T / alpha
        residuals = np.linalg.solve(covariance, y)
        complement = np.linalg.inv(covariance) - affine / count
        freedom = np.trace(complement)
        volume = np.linalg.slogdet(covariance)[1] / (count - affine)
        left_out = np.log(np.sum(residuals**2, axis=0) / freedom**2)
        left_out += 5 * np.sum(complement**2) / freedom**2  # For what may be luck.
        return np.mean(left_out + np.log(np.sum(y * residuals, axis=0)) + volume)

    alphas = model.search_["alphas"][1:]
    assert criterion(max(model.alpha_, alphas[0])) == pytest.approx(min(map(criterion, alphas)))
    assert model.scale_ is scale


@pytest.mark.parametrize("cv", [None, 5])
@pytest.mark.parametrize("count", [60, 400])
def test_automatic_rank_finds_a_planted_one(cv, count, rng):
    X, y = low_rank_pairs(rng, count + 3000, noise=0.5)
    model = rankmap.ReducedRankRegression(rank="auto", cv=cv).fit(X[:count], y[:count])
    assert model.rank_ == 3
    held_out = model.evaluate(X[count:], y[count:]).error
    assert model.search_["rank_errors"][3] == pytest.approx(held_out, rel=0.15)
    again = rankmap.ReducedRankRegression(rank=3, alpha=model.alpha_, scale=model.scale_)
    again.fit(X[:count], y[:count])
    assert_close(model.coef_, again.coef_)


@pytest.mark.parametrize("cv", [None, 4])
def test_clean_pairs_get_no_ridge_and_their_exact_rank(cv, rng):
    X, y = low_rank_pairs(rng, 100, noise=0)
    model = rankmap.ReducedRankRegression(rank="auto", cv=cv).fit(X[:60], y[:60])
    assert (model.alpha_, model.rank_) == (0, 3)
    assert_close(model.predict(X[60:]), y[60:], 1e-12)


@pytest.mark.parametrize("count", [1, 6])
def test_a_flat_or_undefined_criterion_gives_no_ridge(count, rng):
    images, data = np.eye(6)[:count], normal(rng, count, 4)
    for model in (rankmap.ReducedRankRegression(affine=False), rankmap.OperatorSVD()):
        assert model.fit(images, data).alpha_ == 0
        assert_close(model.predict(images), data)


def test_unrelated_targets_get_a_ridge_that_silences_the_inputs(rng):
    model = rankmap.ReducedRankRegression().fit(normal(rng, 50, 20), normal(rng, 50, 30))
    assert model.score(normal(rng, 1000, 20), normal(rng, 1000, 30)) > -0.05


def test_repeating_every_pair_is_no_evidence_against_noise(rng):
    X, y = low_rank_pairs(rng, 1020)
    once = rankmap.ReducedRankRegression().fit(X[:20], y[:20])
    thrice = rankmap.ReducedRankRegression().fit(np.tile(X[:20], (3, 1)), np.tile(y[:20], (3, 1)))
    assert thrice.evaluate(X[20:], y[20:]).error < 1.05 * once.evaluate(X[20:], y[20:]).error
