"""A stream of batches gives the model of one fit."""

import warnings
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference import (
    FROM_PAIRS,
    KINDS,
    Problem,
    assert_close,
    assert_same_model,
    every_kind,
    normal,
    real_and_complex,
    tall_and_wide,
)

import rankmap


@every_kind
@tall_and_wide
@real_and_complex
def test_one_row_at_a_time(kind, size, complex_):
    problem, rank = Problem.make(kind, size, complex_=complex_), 0.9
    rank = "auto" if kind in FROM_PAIRS else rank
    model, expected = problem.stream(range(1, len(problem.X)), rank=rank), problem.fit(rank=rank)
    assert_same_model(model, expected, problem.queries)
    assert_close(model.transform(problem.queries), expected.transform(problem.queries))
    assert_close(model.novelty(problem.queries), expected.novelty(problem.queries), 1e-6)


@pytest.mark.parametrize("kind", KINDS)
@given(data=st.data(), count=st.integers(4, 24), affine=st.booleans())
def test_any_split_in_any_order(kind, data, count, affine):
    problem = Problem.make(kind, (count, 10, 7), seed=count)
    order = data.draw(st.permutations(range(count)))
    edges = sorted(data.draw(st.sets(st.integers(1, count - 1), max_size=4)))
    model = problem.rows(order).stream(edges, affine=affine)
    assert_same_model(model, problem.fit(affine=affine), problem.queries)


@every_kind
def test_batches_may_differ_in_type_weight_and_form(kind, rng):
    problem = Problem.make(kind).converted(lambda values: np.round(9 * values + 100).clip(0, 255))
    weights = np.r_[np.ones(20), np.zeros(5), rng.uniform(0, 3, 15), np.ones(20)]
    model = problem.estimator().fit(*(v.astype(np.uint8) for v in problem.rows(slice(20)).data))
    for part in (np.s_[20:25], np.s_[25:40]):
        single = problem.rows(part).converted(np.float32)
        model.partial_fit(*single.data, sample_weight=weights[part])
    assert_same_model(model, problem.rows(slice(40)).fit(weights[:40]), problem.queries)
    model.partial_fit(rankmap.Moments.from_samples(*problem.rows(np.s_[40:]).data))
    moments = rankmap.Moments.from_samples(*problem.data, sample_weight=weights)
    assert_same_model(model, problem.estimator().fit(moments), problem.queries)


@every_kind
@tall_and_wide
def test_real_and_complex_batches_mix(kind, size):
    problem = Problem.make(kind, size, complex_=True)
    real = problem.converted(np.real).rows(np.s_[::2])
    joined = [np.vstack(sides) for sides in zip(real.data, problem.data, strict=True)]
    for first, second in [(real, problem), (problem, real)]:
        model = problem.estimator().partial_fit(*first.data).partial_fit(*second.data)
        assert_same_model(model, problem.estimator().fit(*joined), problem.queries)


@every_kind
def test_results_follow_the_stream(kind):
    problem = Problem.make(kind)
    model = problem.rows(slice(20)).stream([])
    early, lower = model.map_, model.with_rank(2)
    model.partial_fit(*problem.rows(np.s_[20:]).data)
    assert_same_model(model, problem.fit(), problem.queries)
    assert_close(early.coef, problem.rows(slice(20)).fit().coef_)
    assert lower.moments_.count == 20


def test_a_stream_with_estimated_noise(rng):
    noisy = normal(rng, 200, 3) @ normal(rng, 3, 30) + 0.2 * normal(rng, 200, 30)
    problem = replace(Problem.make("denoiser"), X=noisy, noise="auto")
    assert_same_model(problem.stream([1, 17, 100]), problem.fit(), noisy[:5])


def test_batches_are_solved_once_and_only_when_asked():
    problem, calls = Problem.make("forward"), []

    def operator(sample):
        calls.append(None)
        return problem.operator @ sample

    model = problem.rows(slice(10)).stream([], operator=operator, rank=3)
    checked = len(calls)
    for start in range(10, 60, 10):
        model.partial_fit(problem.X[start : start + 10])
    assert len(calls) == checked, "the operator ran again for each batch"
    model.predict(problem.queries)
    solved = len(calls)
    assert solved > checked
    model.predict(problem.queries)
    assert len(calls) == solved


@every_kind
def test_early_batches_are_not_warned_about(kind):
    problem = Problem.make(kind)
    with warnings.catch_warnings(action="error"):
        assert problem.stream([1, 2, 3], rank=5).rank_ == 5


@every_kind
@tall_and_wide
def test_a_refused_batch_leaves_the_statistics(kind, size):
    problem = Problem.make(kind, size)
    model, rest = problem.rows(slice(4)).stream([2]), problem.rows(np.s_[4:])
    spoiled = rest.converted(np.copy)
    spoiled.data[-1][-1, -1] = np.nan
    for bad, weights, message in [
        (spoiled, None, "NaN"),
        (rest.converted(lambda values: values[:, 1:]), None, "features"),
        (rest.converted(lambda values: values * 1e200), None, "overflow"),
        (rest, -np.ones(len(rest.X)), "sample_weight"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.partial_fit(*bad.data, sample_weight=weights)
    assert_same_model(model.partial_fit(*rest.data), problem.fit(), problem.queries)


def test_a_stream_cannot_be_split_into_folds():
    with pytest.raises(ValueError, match="cv"):
        Problem.make("regression").stream([10], cv=3)


def test_samples_are_not_added_to_exact_moments(rng):
    model = rankmap.Autoencoder().fit(rankmap.Moments(np.zeros(3), np.eye(3)))
    with pytest.raises(ValueError, match="exact moments"):
        model.partial_fit(rng.standard_normal((10, 3)))
