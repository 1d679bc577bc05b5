"""Ranks, weights, and the relations between a fitted estimator's methods."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference import (
    FROM_PAIRS,
    KINDS,
    Problem,
    affine_and_linear,
    assert_close,
    assert_same_model,
    every_kind,
    low_rank_part,
    normal,
    real_and_complex,
    tall_and_wide,
)
from sklearn.base import clone

import rankmap


@every_kind
@tall_and_wide
@real_and_complex
def test_every_way_to_apply_the_map_agrees(kind, size, complex_):
    problem = Problem.make(kind, size, complex_=complex_)
    for rank in (1, None):
        model, queries = problem.fit(rank=rank), problem.queries
        predictions = model.predict(queries)
        assert_close(queries @ model.coef_.T + model.intercept_, predictions)
        decoded = model.inverse_transform(model.transform(queries))
        assert_close(decoded, low_rank_part(model).predict(queries))
        assert_close(model.map_.predict(queries[:1]), predictions[:1])
        assert model.transform(queries).shape == (7, model.rank_)
        assert model.n_features_in_ == queries.shape[1]


@every_kind
def test_fit_transform_is_fit_then_transform(kind, rng):
    problem, weights = Problem.make(kind, (30, 6, 6)), rng.uniform(1, 2, 30)
    codes = problem.estimator(rank=3).fit_transform(*problem.data, sample_weight=weights)
    assert_close(codes, problem.fit(weights, rank=3).transform(problem.X))


def test_fit_transform_refuses_samples_that_are_not_like_observations():
    problem = Problem.make("inverse")
    with pytest.raises(ValueError, match=r"samples of 8 .* observations of 6"):
        problem.estimator().fit_transform(problem.X)


@every_kind
@pytest.mark.parametrize("rank", [np.int64(2), np.uint8(2)], ids=repr)
def test_a_numpy_integer_is_a_rank(kind, rank):
    problem = Problem.make(kind)
    assert problem.fit(rank=rank).rank_ == problem.fit().with_rank(rank).rank_ == 2


@every_kind
@pytest.mark.parametrize("rank", [2.0, 1.0, 0, 0.0, -1, True, 9, np.nan, "2", [2]], ids=repr)
def test_an_impossible_rank_gets_the_allowed_values(kind, rank):
    problem = Problem.make(kind)
    limit = 8 if kind in ("autoencoder", "denoiser") else 6
    message = f"integer from 1 to {limit}, a fraction"
    with pytest.raises(ValueError, match=message):
        problem.fit(rank=rank)
    with pytest.raises(ValueError, match=message):
        problem.fit().with_rank(rank)


@every_kind
def test_only_fits_from_pairs_can_choose_their_rank(kind):
    problem = Problem.make(kind)
    if kind in FROM_PAIRS:
        model = problem.fit(rank="auto")
        assert model.rank_ == model.search_["rank_errors"].argmin()
    else:
        with pytest.raises(ValueError, match="rank is 'auto'"):
            problem.fit(rank="auto")


@every_kind
def test_a_rank_beyond_the_data_is_lowered_with_a_warning(kind):
    problem, supported = Problem.make(kind, "wide"), 9 if kind == "operator" else 8
    with pytest.warns(UserWarning, match=f"only rank {supported}") as caught:
        model = problem.fit_plainly(rank=12)
    assert [warning.filename.endswith("reference.py") for warning in caught] == [True]
    assert (model.rank, model.rank_) == (12, supported)
    assert_close(model.coef_, problem.textbook().matrix)


@every_kind
@pytest.mark.parametrize("share", [0.01, 0.6, np.float32(0.9), 0.999999])
def test_a_fraction_is_a_share_of_the_attainable_drop(kind, share):
    problem = Problem.make(kind)
    risks = np.array([problem.joint().risk(problem.textbook(rank)) for rank in range(9)])
    expected = np.argmax(risks[0] - risks >= share * (risks[0] - risks.min()))
    assert problem.fit_plainly(rank=share).rank_ == expected
    assert problem.fit_plainly().with_rank(share).rank_ == expected


@every_kind
@tall_and_wide
@affine_and_linear
def test_with_rank_equals_a_fit_at_that_rank(kind, size, affine):
    problem, settings = Problem.make(kind, size), {"affine": affine, "alpha": 0.7}
    whole = problem.fit(rank=5, **settings)
    lower, expected = whole.with_rank(4).with_rank(2), problem.fit(rank=2, **settings)
    assert_same_model(lower, expected, problem.queries)
    assert_close(lower.transform(problem.queries), expected.transform(problem.queries))
    assert lower.risk_ == pytest.approx(expected.risk_)
    assert (whole.rank, whole.rank_, clone(lower).rank) == (5, 5, 2)
    with pytest.raises(ValueError, match="from 1 to 2"):
        lower.with_rank(3)


@every_kind
@tall_and_wide
def test_a_weight_counts_a_sample_that_many_times(kind, size, rng):
    problem = Problem.make(kind, size)
    weights = np.r_[0, 3, rng.integers(0, 4, len(problem.X) - 2)]
    repeated = problem.rows(np.repeat(np.arange(len(weights)), weights))
    assert_same_model(problem.fit(weights), repeated.fit(), problem.queries)


@given(st.sampled_from(KINDS), st.floats(1e-3, 1e3), st.integers(0, 99))
def test_with_nothing_automatic_only_the_ratios_of_weights_count(kind, factor, seed):
    problem, weights = Problem.make(kind), np.random.default_rng(seed).random(60)
    scaled = problem.fit_plainly(sample_weight=factor * weights, rank=3, alpha=factor)
    assert_close(scaled.coef_, problem.fit_plainly(sample_weight=weights, rank=3, alpha=1).coef_)


@every_kind
def test_a_sample_with_no_weight_may_be_an_outlier(kind):
    problem = Problem.make(kind)
    spoiled = problem.converted(lambda values: np.vstack([1e200 * values[:1], values]))
    assert_same_model(spoiled.fit(np.r_[0, np.ones(60)]), problem.fit(), problem.queries)


@pytest.mark.parametrize("kind", KINDS[1:])
@pytest.mark.parametrize("total", [1, 0.2])
def test_automatic_settings_refuse_weights_that_are_not_frequencies(kind, total):
    with pytest.raises(ValueError, match="frequencies"):
        Problem.make(kind).fit(np.full(60, total / 60))


@every_kind
@tall_and_wide
def test_later_changes_to_the_callers_arrays_leave_the_model(kind, size):
    problem = Problem.make(kind, size)
    noise, weights = np.full(problem.queries.shape[1], 0.3), np.ones(len(problem.X))
    expected = Problem.make(kind, size).fit(noise=noise.copy())
    fitted, streamed = problem.fit(weights, noise=noise), problem.stream([], noise=noise)
    for values in (*problem.data, problem.operator, noise, weights):
        values *= 7
    for model in (fitted, streamed):
        assert_same_model(model, expected, problem.queries)
        held_out = Problem.make(kind, size).data
        assert model.score(*held_out) == pytest.approx(expected.score(*held_out))


@every_kind
def test_changes_to_what_a_model_returns_leave_the_model(kind):
    problem = Problem.make(kind)
    model = problem.fit(rank=3)
    results = [model.coef_, model.intercept_, model.singular_values_, model.risk_curve_]
    results += [*model.predict(problem.queries, return_std=True), model.moments_.mean]
    results += [model.moments_.covariance, model.map_.encoder, model.map_.decoder, model.map_.std]
    for values in results:
        if values.flags.writeable:
            values += 1
    assert_same_model(model, problem.fit(rank=3), problem.queries)


@every_kind
@pytest.mark.parametrize("shape", [(12,), (3, 4), (2, 2, 3)], ids=str)
def test_outputs_have_the_shape_of_their_space(kind, shape):
    flat = Problem.make(kind, (30, 12, 12))
    model = flat.converted(lambda values: values.reshape(30, *shape)).fit_plainly(rank=3)
    expected = flat.textbook(3)(flat.queries).reshape(7, *shape)
    for queries in (flat.queries, flat.queries.reshape(7, *shape)):
        predictions, bars = model.predict(queries, return_std=True)
        assert_close(predictions, expected)
        assert bars.shape == model.inverse_transform(model.transform(queries)).shape == (7, *shape)
    assert model.coef_.shape == (12, 12)


@pytest.mark.parametrize("kind", FROM_PAIRS)
@pytest.mark.parametrize("shape", [(), (1,)], ids=str)
def test_one_target_per_sample_keeps_its_shape(kind, shape):
    problem = Problem.make(kind, (30, 4, 1))
    model = replace(problem, y=problem.y.reshape(30, *shape)).fit()
    predictions, bars = model.predict(problem.queries, return_std=True)
    assert predictions.shape == bars.shape == (7, *shape)
    assert_close(problem.queries @ model.coef_.T + model.intercept_, predictions)


def test_an_operator_that_changes_the_shape(rng):
    images, shrink = normal(rng, 40, 4, 6, 3), rankmap.operators.Downsample((4, 6, 3), 2)
    small = shrink.apply(images)
    assert_close(rankmap.ForwardMap(operator=shrink).fit(images).predict(images), small)
    inverse = rankmap.InverseMap(operator=shrink, noise=0).fit(images)
    assert inverse.predict(small).shape == images.shape
    assert_close(shrink.apply(inverse.predict(small)), small)
