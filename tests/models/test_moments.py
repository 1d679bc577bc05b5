"""Statistics that merge, travel as files, and stand in for the samples."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference import (
    FROM_SAMPLES,
    Joint,
    Problem,
    affine_and_linear,
    assert_close,
    assert_same_model,
    every_kind,
    low_rank_part,
    normal,
    real_and_complex,
    tall_and_wide,
    with_spectrum,
)
from safetensors.numpy import load_file

import rankmap
from rankmap import Moments


def assert_same_map(model, problem, **settings):
    """Moments hold no rows on which to check an automatic setting, so give the fit their choice."""
    chosen = {name: value for name, value in model.map_.chosen.items() if name != "passthrough"}
    expected = problem.fit(**settings | chosen)
    assert_close(low_rank_part(model).predict(problem.queries), expected.predict(problem.queries))
    assert_close(model.risk_curve_, expected.risk_curve_)
    whole = problem.estimator(**settings).fit(Moments.from_samples(*problem.data))
    assert_same_model(model, whole, problem.queries)


@given(st.lists(st.integers(1, 9), min_size=3, max_size=3), st.integers(1, 12), st.booleans())
def test_sums_in_any_grouping_equal_the_moments_of_all_the_samples(counts, width, complex_):
    rng = np.random.default_rng(counts)
    X, y = (normal(rng, sum(counts), size, complex_=complex_) + 5 for size in (width, 3))
    weights = rng.integers(1, 4, len(X))
    a, b, c = (
        Moments.from_samples(X[rows], y[rows], sample_weight=weights[rows])
        for rows in np.split(np.arange(len(X)), np.cumsum(counts)[:-1])
    )
    expected = Joint.of_pairs(np.repeat(X, weights, axis=0), np.repeat(y, weights, axis=0))
    for total in ((a + b) + c, a + (b + c), sum([c, a, b])):
        assert total.count == weights.sum()
        assert_close(total.mean, expected.input_mean)
        assert_close(total.target_mean, expected.target_mean)
        assert_close(total.covariance, expected.inputs)
        assert_close(total.cross_covariance, expected.cross)


@every_kind
@tall_and_wide
@real_and_complex
def test_merged_files_give_the_model_of_one_fit(kind, size, complex_, tmp_path):
    problem = Problem.make(kind, size, complex_=complex_)
    for site, rows in enumerate(np.split(np.arange(len(problem.X)), [1, 5])):
        Moments.from_samples(*problem.rows(rows).data).save(tmp_path / f"{site}.safetensors")
    merged = sum(map(Moments.load, sorted(tmp_path.iterdir())))
    assert_same_map(problem.estimator().fit(merged), problem)


@every_kind
def test_an_estimators_moments_fit_other_settings(kind, tmp_path):
    problem, settings = Problem.make(kind), {"rank": 2, "noise": 0.9, "affine": False}
    problem.fit(rank=3).moments_.save(tmp_path / "moments.safetensors")
    model = problem.estimator(**settings).fit(Moments.load(tmp_path / "moments.safetensors"))
    assert_same_map(model, problem, **settings)


def test_a_full_rank_regressions_moments_serve_a_choice_with_a_rank():
    # They lack the targets' own moments, which only refine the choice of the ridge.
    problem = Problem.make("regression")
    moments = problem.fit().moments_
    exact = problem.estimator(rank=2, alpha=1.0).fit(moments)
    assert_same_model(exact, problem.fit(rank=2, alpha=1.0), problem.queries)
    chosen, direct = problem.estimator(rank=2).fit(moments), problem.fit(rank=2)
    assert chosen.evaluate(*problem.data).error < 1.01 * direct.evaluate(*problem.data).error


def test_files_keep_shapes_names_and_small_singular_values(rng, tmp_path):
    values, path = np.geomspace(1, 1e-10, 6), tmp_path / "moments.safetensors"
    table = pd.DataFrame(with_spectrum(rng, 100, 6, values), columns=list("abcdéf"))
    Moments.from_samples(table).save(path)
    model = rankmap.Autoencoder().fit(Moments.load(path))
    np.testing.assert_allclose(model.singular_values_ * 10, values, rtol=1e-4)
    assert list(model.feature_names_in_) == list("abcdéf")

    Moments.from_samples(normal(rng, 9, 2, 3), normal(rng, 9)).save(path)
    moments = Moments.load(path)
    assert (moments.count, moments.shape, moments.target_shape) == (9, (2, 3), ())
    assert repr(moments) == "<Moments of 9 samples of shape (2, 3) paired with ()>"


def test_tables_are_merged_by_the_names_of_their_columns(rng):
    table = pd.DataFrame(rng.normal(size=(20, 3)), columns=["a", "b", "c"])
    first = Moments.from_samples(table[:10])
    named, unnamed = Moments.from_samples(table[:4]), Moments.from_samples(table.values[4:10])
    for part in first, named + unnamed, unnamed + named:
        merged = part + Moments.from_samples(table.iloc[10:, ::-1])
        assert_close(merged.covariance, np.cov(table.T, ddof=0))
    for other in table[["a", "b"]], table.assign(d=1.0), table.rename(columns={"a": "d"}):
        with pytest.raises(ValueError, match="column"):
            first + Moments.from_samples(other)


@pytest.mark.parametrize("kind", FROM_SAMPLES)
@tall_and_wide
@affine_and_linear
@real_and_complex
def test_a_known_mean_and_covariance_stand_in_for_samples(kind, size, affine, complex_):
    problem = Problem.make(kind, size, complex_=complex_)
    joint = Joint.of_pairs(problem.X, problem.X)
    model = problem.estimator(rank=3, affine=affine).fit(Moments(joint.input_mean, joint.inputs))
    expected = problem.textbook(3, affine)
    assert_close(model.predict(problem.queries), expected(problem.queries))
    assert_close(model.map_.std**2, problem.joint().error_moment(expected).diagonal().real, 1e-5)


def test_known_moments_with_a_count_merge_like_samples(rng, tmp_path):
    samples = normal(rng, 30, 4) * [1e6, 1, 1e-6, 0]
    known = Moments(samples[:10].mean(axis=0), np.cov(samples[:10].T, ddof=0), count=10)
    total = known + Moments.from_samples(samples[10:])
    np.testing.assert_allclose(total.covariance, np.cov(samples.T, ddof=0), rtol=1e-9)

    Moments(np.zeros(2), np.eye(2)).save(tmp_path / "exact.safetensors")
    assert Moments.load(tmp_path / "exact.safetensors").count == np.inf


@pytest.mark.parametrize("kind", ["autoencoder", "regression", "operator"])
def test_no_sample_can_be_read_off_what_leaves_the_process(kind, tmp_path):
    problem = Problem.make(kind, (40, 100, 100))
    centred = problem.X - problem.X.mean(axis=0)
    directions = centred / np.linalg.norm(centred, axis=1, keepdims=True)
    model = problem.stream([1, 2, 20])
    found = []
    for moments in (Moments.from_samples(*problem.data), model.moments_):
        moments.save(tmp_path / "moments.safetensors")
        found += load_file(tmp_path / "moments.safetensors").values()
    pickle.dumps(model, protocol=5, buffer_callback=lambda part: found.append(part.raw()))
    matrices = [np.frombuffer(part) for part in found if memoryview(part).nbytes % (8 * 100) == 0]
    rows = np.concatenate(matrices).reshape(-1, 100)
    rows = rows[np.linalg.norm(rows, axis=1) > 0]
    assert len(rows) > 100
    assert (np.abs(rows @ directions.T).T / np.linalg.norm(rows, axis=1)).max() < 0.9


ONE, PAIRS = Moments.from_samples(np.eye(3)), Moments.from_samples(np.eye(3), np.eye(3))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Moments(np.zeros(3), np.eye(2)), r"shape \(3, 3\)"),
        (lambda: Moments(np.zeros(2), [[1, 2], [2, 1]]), "positive semidefinite"),
        (lambda: Moments(np.zeros(2), [[1, 0], [0, -1]]), "positive semidefinite"),
        (lambda: Moments(np.zeros(2), [[1, 0.5], [0, 1]]), "symmetric"),
        (lambda: Moments([np.nan, 0], np.eye(2)), "NaN"),
        (lambda: Moments(np.zeros(2), np.eye(2), count=0), "count is 0"),
        (lambda: ONE + Moments(np.zeros(3), np.eye(3)), "exact moments cannot be merged"),
        (lambda: ONE + Moments.from_samples(np.eye(4)), "3 values .* 4"),
        (lambda: ONE + PAIRS, "pairs"),
        (lambda: PAIRS + ONE, "pairs"),
        (lambda: rankmap.ReducedRankRegression().fit(ONE), "moments of pairs"),
        (lambda: rankmap.Autoencoder().fit(PAIRS), "moments of clean samples"),
        (lambda: rankmap.Autoencoder().fit(ONE, sample_weight=[1, 1, 1]), "Pass them alone"),
        (lambda: rankmap.ReducedRankRegression(cv=2).fit(PAIRS), "cv needs"),
        (lambda: rankmap.Denoiser(noise=PAIRS).fit(ONE), "noise alone"),
    ],
)
def test_bad_moments(call, message):
    with pytest.raises(ValueError, match=message):
        call()
