"""Bad input gets an error that names the cause, and leaves the estimator as it was."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from reference import FROM_PAIRS, Problem, assert_close, every_kind, normal, tall_and_wide
from scipy import sparse
from sklearn.model_selection import GroupKFold

import rankmap


@pytest.mark.parametrize(
    ("kind", "parameters", "message"),
    [
        ("denoiser", {"noise": None}, "noise must be given"),
        ("inverse", {"noise": None}, "noise must be given"),
        ("inverse", {"noise": "auto"}, "noise must be given"),
        ("denoiser", {"noise": -0.1}, r"noise .* negative.* -0\.1"),
        ("denoiser", {"noise": np.nan}, "noise must be finite"),
        ("denoiser", {"noise": [1, 1, -1, 1, 1, 1, 1, 1]}, "noise .* negative"),
        ("denoiser", {"noise": "0.1"}, "noise is '0.1'"),
        ("denoiser", {"noise": True}, "noise is True"),
        ("denoiser", {"noise": 1j}, "noise .* real"),
        ("denoiser", {"noise": np.eye(8)}, r"Moments\(mean, covariance\)"),
        ("inverse", {"noise": np.ones(8)}, r"noise has shape \(8,\).*\(6,\)"),
        ("inverse", {"noise": rankmap.Moments(np.zeros(8), np.eye(8))}, "observations have 6"),
        ("inverse", {"operator": None}, "operator must be given"),
        ("forward", {"operator": np.ones((8, 6))}, "operator takes 6 values .* have 8"),
        ("forward", {"operator": np.full((6, 8), np.inf)}, "operator holds inf"),
        ("forward", {"operator": np.abs}, "linear"),
        ("inverse", {"operator": lambda sample: sample + 1}, "linear"),
        ("denoiser", {"shrinkage": 1.5}, "shrinkage is 1.5.* from 0 to 1"),
        ("forward", {"shrinkage": None}, "shrinkage is None"),
        ("autoencoder", {"affine": "no"}, "affine is 'no'"),
        ("regression", {"alpha": -1}, "alpha is -1"),
        ("regression", {"alpha": np.inf}, "alpha is inf"),
        ("operator", {"alpha": [1, 2]}, r"alpha is \[1, 2\]"),
        ("regression", {"cv": 1}, "cv is 1.* from 2"),
        ("regression", {"cv": 61}, "cv is 61"),
        ("regression", {"cv": "loo"}, "cv is 'loo'"),
        ("regression", {"cv": []}, "cv holds no samples out"),
        ("regression", {"cv": [1, 2, 3]}, "cv"),
        ("regression", {"cv": [([0, 1, 2], [60])]}, "cv"),
        ("regression", {"cv": GroupKFold(2)}, "groups"),
        ("operator", {"image_weights": np.ones(6)}, r"image_weights has shape \(6,\)"),
        ("operator", {"data_weights": -1}, "data_weights .* negative"),
        ("operator", {"data_weights": np.zeros(6)}, "data_weights is zero everywhere"),
    ],
)
def test_bad_parameters(kind, parameters, message):
    with pytest.raises(ValueError, match=message):
        Problem.make(kind).fit(**parameters)


def test_groups_are_never_silently_ignored():
    problem = Problem.make("regression")
    for cv in (None, 3):
        with pytest.raises(ValueError, match="groups needs a splitter"):
            problem.estimator(cv=cv).fit(*problem.data, groups=np.arange(60) % 3)


@every_kind
@tall_and_wide
@pytest.mark.parametrize(("value", "name"), [(np.nan, "NaN"), (-np.inf, "infinity")])
def test_the_first_value_that_is_not_finite_is_named(kind, size, value, name):
    problem, spoiled = Problem.make(kind, size), Problem.make(kind, size)
    model, message = problem.fit(rank=2), f"X holds {name} at sample 4, entry 3"
    for values in (spoiled.X, spoiled.queries):
        values[4, [3, 5]] = values[6, 0] = value
    with pytest.raises(ValueError, match=message):
        model.fit(*spoiled.data)
    with pytest.raises(ValueError, match=message):
        model.evaluate(*spoiled.data)
    for method in (model.predict, model.transform, model.novelty):
        with pytest.raises(ValueError, match=message):
            method(spoiled.queries)
    assert_close(model.coef_, problem.fit(rank=2).coef_)


def test_the_first_nan_is_found_among_many_blocks_and_in_either_side(rng):
    X, y = normal(rng, 40_000, 2, 3), normal(rng, 40_000)
    model = rankmap.ReducedRankRegression().fit(X[:50], y[:50])
    X[[17_001, 39_000], 1, 2] = np.nan
    for call in (model.predict, rankmap.Autoencoder().fit):
        with pytest.raises(ValueError, match=r"sample 17001, entry \(1, 2\)"):
            call(X)
    y[12] = np.inf
    with pytest.raises(ValueError, match="y holds infinity at sample 12"):
        model.fit(X[:10_000], y[:10_000])


def test_nan_is_refused_in_an_input_that_the_map_ignores(rng):
    samples = normal(rng, 30, 12) * (np.arange(12) > 0)
    with pytest.raises(ValueError, match="NaN at sample 0, entry 0"):
        rankmap.Autoencoder(rank=2).fit(samples).predict([[np.nan, *range(11)]])


@pytest.mark.parametrize(
    ("samples", "message"),
    [
        (np.ones(5), r"shape \(5,\).*X\[None\]"),
        (3.0, "first axis"),
        (np.ones((0, 4)), "0 sample"),
        (np.ones((4, 0)), "0 feature"),
        (np.full((3, 2), "a"), "must hold numbers"),
        (np.zeros((3, 2), "datetime64[D]"), "must hold numbers"),
        ([np.ones((2, 2)), np.ones((3, 3))], "X .*shape"),
        ([[1, None], [2, 3]], "NaN at sample 0, entry 1"),
        (np.ma.masked_equal([[1, 2], [-9, 3]], -9), "sample 1, entry 0"),
        (sparse.csr_array([[0, 1], [np.nan, 0]]), "NaN at sample 1, entry 0"),
        (pd.DataFrame({"a": [1, 2], "b": [3, np.nan]}), "sample 1, entry 'b'"),
        (pd.DataFrame({"a": [1, 2], "b": pd.array([3, None], "Int64")}), "sample 1, entry 'b'"),
        (pd.DataFrame({"mass": [1, 2], "batch": ["A", "B"]}), "batch"),
        (np.array([[1e200, 0], [0, 1e200], [1, 1]]), "overflow"),
    ],
)
def test_bad_samples(samples, message):
    with pytest.raises(ValueError, match=message):
        rankmap.Autoencoder().fit(samples)


def test_samples_whose_squares_underflow_are_fitted_or_refused(rng):
    try:
        outcome = rankmap.Autoencoder().fit(1e-170 * normal(rng, 20, 3)).rank_
    except ValueError as error:
        outcome = "Scale" in str(error) and 3
    assert outcome == 3


@pytest.mark.parametrize("kind", FROM_PAIRS)
def test_bad_targets(kind):
    problem = Problem.make(kind)
    with pytest.raises(ValueError, match="requires y"):
        problem.estimator().fit(problem.X)
    with pytest.raises(ValueError, match="X has 60 samples, but y has 59"):
        replace(problem, y=problem.y[1:]).fit()
    with pytest.raises(ValueError, match=r"y has 5 .* 6"):
        problem.fit().score(problem.X, problem.y[:, 1:])


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        (np.ones(59), r"shape \(59,\), but there are 60"),
        (np.ones((60, 1)), r"shape \(60, 1\)"),
        (np.r_[np.ones(59), -1], "-1.0 at sample 59"),
        (np.r_[np.nan, np.ones(59)], "nan at sample 0"),
        (np.zeros(60), "every sample_weight is zero"),
        (np.full(60, 1j), "real"),
    ],
)
@pytest.mark.parametrize("kind", ["denoiser", "operator"])
def test_bad_weights(kind, weights, message):
    with pytest.raises(ValueError, match=message):
        Problem.make(kind).fit(weights)


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        ((2, 4, 3), r"12 \(4×3\) .* 12 \(3×4\)"),
        ((2, 13), r"13 .* 12 \(3×4\)"),
        ((3, 4), r"one sample, pass X\[None\]"),
    ],
)
def test_queries_of_the_wrong_shape(shape, message, rng):
    model = rankmap.Autoencoder(rank=2).fit(normal(rng, 20, 3, 4))
    with pytest.raises(ValueError, match=message):
        model.predict(np.ones(shape))


def test_codes_of_the_wrong_size():
    with pytest.raises(ValueError, match=r"codes has 3 .* 2"):
        Problem.make("autoencoder").fit(rank=2).inverse_transform(np.ones((1, 3)))


def test_a_result_that_overflows_single_precision_is_not_returned_as_infinity():
    model = rankmap.ReducedRankRegression().fit([[0], [1], [2]], [0, 1e10, 2e10])
    with pytest.raises(ValueError, match="overflows"):
        model.predict(np.float32([[1e30]]))
