"""Held-out errors, error bars and novelty."""

import numpy as np
import pytest
from reference import (
    FROM_PAIRS,
    FROM_SAMPLES,
    Affine,
    Problem,
    affine_and_linear,
    assert_close,
    every_kind,
    mean_squared,
    normal,
    real_and_complex,
    tall_and_wide,
)
from sklearn.metrics import r2_score

import rankmap
from rankmap._maps.evaluation import evaluate_each


@every_kind
@tall_and_wide
@real_and_complex
def test_one_pass_gives_the_error_at_every_rank(kind, size, complex_):
    problem = Problem.make(kind, size, complex_=complex_)
    queries, answers = problem.queries, problem.answers
    result = problem.fit_plainly(rank=5).evaluate(queries, answers)
    errors = [mean_squared(problem.textbook(rank)(queries) - answers) for rank in range(6)]
    assert_close(result.errors, errors)
    assert result.error == result.errors[5]
    assert result.mean_error == pytest.approx(mean_squared(answers - problem.joint().target_mean))
    assert result.variance == pytest.approx(answers.var(axis=0).sum())
    assert result.energy == pytest.approx(mean_squared(answers))
    assert (result.count, result.size) == answers.shape
    if queries.shape == answers.shape:
        assert result.unchanged_error == pytest.approx(mean_squared(queries - answers))
    else:
        assert result.unchanged_error is None


@pytest.mark.parametrize("kind", FROM_SAMPLES)
@affine_and_linear
def test_clean_samples_are_scored_with_the_noise_averaged_out(kind, affine):
    problem = Problem.make(kind)
    model, held_out = problem.rows(slice(30)).fit(rank=3, affine=affine), problem.rows(np.s_[30:])
    joint = held_out.joint()
    error = joint.risk(Affine(model.coef_, model.intercept_))
    assert model.evaluate(held_out.X).error == pytest.approx(error)
    assert model.score(held_out.X) == pytest.approx(1 - error / joint.targets.trace())


def test_the_unchanged_baseline_counts_the_noise(rng):
    samples = normal(rng, 30, 8)
    result = rankmap.Denoiser(noise=0.5).fit(samples).evaluate(samples)
    assert result.unchanged_error == pytest.approx(8 * 0.25)


@every_kind
def test_score_is_variance_weighted_r2(kind, rng):
    problem, weights = Problem.make(kind), rng.uniform(0, 2, 7) * (np.arange(7) != 2)
    model = problem.fit(rank=2)
    predictions = model.predict(problem.queries)
    for each in (None, weights):
        expected = r2_score(
            problem.answers, predictions, sample_weight=each, multioutput="variance_weighted"
        )
        assert model.score(problem.queries, problem.answers, each) == pytest.approx(expected)


def test_score_on_one_number_per_sample_is_plain_r2(rng):
    inputs = normal(rng, 5000, 4)
    targets = inputs.sum(axis=1) + normal(rng, 5000) + 1e6
    model = rankmap.ReducedRankRegression().fit(inputs[:50], targets[:50])
    assert model.score(inputs, targets) == pytest.approx(r2_score(targets, model.predict(inputs)))


def test_smallest_rank_within_a_share_of_the_best(rng):
    samples = normal(rng, 4000, 6) * [10, 5, 3, 0.01, 0.01, 0.01]
    result = rankmap.Denoiser(noise=1).fit(samples[:2000]).evaluate(samples[2000:])
    assert result.smallest_rank() == 3
    assert result.smallest_rank(within=5) == 2


@pytest.mark.parametrize("kind", FROM_PAIRS)
def test_a_fit_from_pairs_cannot_be_scored_without_targets(kind):
    problem = Problem.make(kind)
    with pytest.raises(ValueError, match="needs the targets"):
        problem.fit().evaluate(problem.X)


@every_kind
@pytest.mark.parametrize("rank", [2, 5])
def test_with_many_samples_error_bars_are_each_outputs_error(kind, rank):
    problem = Problem.make(kind, (4000, 8, 6))
    expected = np.sqrt(problem.joint().error_moment(problem.textbook(rank)).diagonal())
    for model in (problem.fit_plainly(rank=rank), problem.fit_plainly().with_rank(rank)):
        predictions, bars = model.predict(problem.queries, return_std=True)
        assert_close(predictions, model.predict(problem.queries), 0)
        assert_close(bars, np.tile(expected, (7, 1)), 0.03)


@every_kind
@pytest.mark.parametrize("count", [15, 26, 32, 200])
@pytest.mark.parametrize("rank", [4, None])
def test_with_few_samples_error_bars_match_new_data(kind, count, rank):
    ratios, covered = [], []
    for seed in range(4):
        problem = Problem.make(kind, (count + 300, 30, 24), seed=seed)
        model, held_out = problem.rows(slice(count)).fit(rank=rank), problem.rows(np.s_[count:])
        error = model.evaluate(*held_out.data).error
        promised = np.sum(model.map_.std**2)
        rounding = 1e-6 * model.risk_curve_[0]
        inputs, targets = (
            held_out.data if held_out.y is not None else model.map_.simulate(held_out.X, seed=0)
        )
        outputs, bars = model.predict(inputs, return_std=True)
        covered.append(np.mean((outputs - targets) ** 2 <= 1.96**2 * bars**2 + rounding))
        ratios.append(np.sqrt((promised + rounding) / (error + rounding)))
    assert np.mean(ratios) == pytest.approx(1, abs=0.25)
    assert np.mean(covered) >= 0.88


@every_kind
@pytest.mark.parametrize("count", [25, 400])
def test_novelty_is_about_one_for_new_inputs_of_the_same_kind(kind, count, rng):
    problem = Problem.make(kind, (count, 30, 24))
    model = problem.fit(rank=3)
    typical = model.novelty(problem.queries)
    assert typical.shape == (7,)
    assert 0.5 < np.median(typical) < 2.5
    strange = problem.queries + 5 * problem.queries.std() * normal(rng, *problem.queries.shape)
    assert model.novelty(strange).min() > 2 * typical.max()


def test_novelty_sees_both_a_new_direction_and_too_much_of_an_old_one(rng):
    modes = normal(rng, 3, 200)
    samples = normal(rng, 550, 3) @ modes + 0.01 * normal(rng, 550, 200)
    model = rankmap.Autoencoder(rank=3).fit(samples[:500])
    usual = model.novelty(samples[500:]).max()
    assert model.novelty(samples[500:] + 0.1 * normal(rng, 50, 200)).min() > 10 * usual
    assert model.novelty(30 * modes).min() > 3 * usual


def test_novelty_of_a_table_ignores_its_units(rng):
    table, units = normal(rng, 210, 5) @ normal(rng, 5, 5), np.geomspace(1e-3, 1e3, 5)
    plain = rankmap.Autoencoder(rank=2).fit(table[:200]).novelty(table[200:])
    scaled = rankmap.Autoencoder(rank=2).fit(table[:200] * units).novelty(table[200:] * units)
    assert_close(scaled, plain, 1e-6)


def test_novelty_flags_a_change_in_a_column_that_never_varied(rng):
    table = np.column_stack([normal(rng, 200, 4), np.ones(200)])
    model = rankmap.Autoencoder(rank=2).fit(table)
    assert model.novelty([[0, 0, 0, 0, 2]])[0] > model.novelty(table).max()


def test_gaps_in_the_targets_count_for_nothing_at_any_rank(rng):
    X = normal(rng, 40, 6)
    y = X @ normal(rng, 6, 5) + normal(rng, 40, 5)
    model, weights = rankmap.ReducedRankRegression(rank=3).fit(X, y).map_, rng.uniform(1, 2, 40)
    y[rng.random(y.shape) < 0.2] = np.nan
    sums = model._evaluator.sums(X, y, model.predict(X), weights)
    result = model._evaluator.evaluation(sums)

    def error(outputs):
        return (
            5 * weights @ np.nansum((outputs - y) ** 2, axis=1) / (weights @ np.isfinite(y)).sum()
        )

    assert_close(result.errors[1:], [error(model.with_rank(r).predict(X)) for r in (1, 2, 3)])
    assert result.error == pytest.approx(error(model.predict(X)))
    assert result.variance == pytest.approx(
        error(np.ma.average(np.ma.masked_invalid(y), 0, weights).data)
    )


def test_the_gap_that_is_named_is_in_a_sample_that_counts(rng):
    samples, weights = normal(rng, 20, 4), np.arange(20) != 3
    model = rankmap.Autoencoder(rank=2).fit(samples)
    samples[[3, 9], 2] = np.nan
    with pytest.raises(ValueError, match="sample 9, entry 2"):
        model.evaluate(samples, sample_weight=weights)
    with pytest.raises(ValueError, match="sample 9, entry 2"):
        model.fit(samples, sample_weight=weights)


def test_samples_of_any_sizes_are_evaluated_pixel_by_pixel(rng):
    targets = [rng.integers(0, 256, (*shape, 3), np.uint8) for shape in [(5, 7), (9, 4)]]
    inputs, outputs = ([each + rng.normal(0, s, each.shape) for each in targets] for s in (9, 3))
    result = evaluate_each(zip(inputs, outputs, targets, strict=True), [100, 110, 120])
    given, made, wanted = (
        np.vstack([x.reshape(-1, 3) for x in s]) for s in (inputs, outputs, targets)
    )
    assert (result.count, result.size) == (2, pytest.approx(wanted.size / 2))
    assert result.error == pytest.approx(((made - wanted) ** 2).sum() / 2)
    assert result.unchanged_error == pytest.approx(((given - wanted) ** 2).sum() / 2)
    assert result.r2 == pytest.approx(r2_score(wanted, made, multioutput="variance_weighted"))
    with pytest.raises(ValueError, match="no ranks"):
        result.smallest_rank()
    assert evaluate_each([(inputs[0][::2], outputs[0], targets[0])], 0).unchanged_error is None
