"""The numbers of a report, against direct computation."""

import numpy as np
import pytest
from skimage.metrics import peak_signal_noise_ratio

import rankmap
from rankmap._report import verdict
from rankmap._report.recipe import recipe
from rankmap._report.trial import run_trials
from rankmap.operators import Downsample, GaussianBlur
from rankmap.plot._pairs import SEED, Pairs


def rms(values):
    return np.sqrt(np.mean(abs(values) ** 2))


def judge(model, X, y=None, compare=None):
    trials = run_trials(Pairs.of(model.map_, X, y), compare)
    return trials, [verdict.find(trial) for trial in trials]


@pytest.fixture(scope="module")
def images():
    """Enough for several blocks."""
    return 5 + np.random.default_rng(0).standard_normal((2500, 6, 6)).cumsum(axis=1).cumsum(axis=2)


@pytest.fixture(scope="module")
def deblur(images):
    return rankmap.InverseMap(operator=GaussianBlur((6, 6)), noise=0.5).fit(images[:200])


def test_scores_and_baselines(deblur, images):
    observed, truth = deblur.map_.simulate(images, seed=SEED)
    restored = deblur.predict(observed)
    (trial,), (finding,) = judge(deblur, images)

    psnr = peak_signal_noise_ratio(truth, restored, data_range=np.ptp(truth))
    error = rms(restored - truth)
    assert finding.score[1:4] == pytest.approx((error, error / rms(truth), psnr))
    trivial = [rms(observed - truth), rms(images[:200].mean(axis=0) - truth)]
    assert [score.rms for score in finding.baselines[-2:]] == pytest.approx(trivial)
    assert trial.coverage == np.mean(abs(restored - truth) <= 2 * deblur.predict(observed, True)[1])
    np.testing.assert_allclose(trial.column_deviations, truth.std(axis=0).ravel())

    evaluation = deblur.evaluate(observed, truth)
    np.testing.assert_allclose(trial.rms_by_rank**2 * 36, evaluation.errors)
    assert finding.smallest_rank == evaluation.smallest_rank() < deblur.rank_


def test_the_worst_cases_come_from_every_block(deblur, images):
    observed, truth = deblur.map_.simulate(images, seed=1)
    for place, damage in {2400: 90, 3: 80, 1500: 70, 0: 60, 700: 50}.items():
        observed[place] += damage
    (trial,), _ = judge(deblur, observed, truth)
    cases, typical = trial.cases
    numbers = [case.number for case in cases]
    assert (numbers, typical) == ([833, 1666, 2499, 2400, 3, 1500, 0], 3)
    np.testing.assert_array_equal([case.inputs for case in cases], observed[numbers])


def test_a_useless_map_is_called_useless(deblur, images):
    _, (finding,) = judge(deblur, images, images)
    assert finding.headline.startswith("The map is worse than the")


def test_an_autoencoder_is_not_measured_against_its_own_input(images):
    _, (finding,) = judge(rankmap.Autoencoder().fit(images), images)
    assert [score.method for score in finding.baselines[-2:]] == ["the training mean"]
    assert finding.headline == "The map is exact, to rounding."


def test_rounding_that_an_inverse_magnifies_still_counts_as_exact(rng):
    X = rng.standard_normal((30, 4))
    model = rankmap.OperatorSVD(alpha=0).fit(X, 2 * X)
    _, (solving, _) = judge(model, X + 1e-11 * rng.standard_normal(X.shape), 2 * X)
    assert solving.headline == "The map is exact, to rounding."
    assert solving.remarks[0].endswith("is 4, the map's own.")


@pytest.mark.parametrize(
    ("factor", "outcome", "words"),
    [
        (0.5, "better", "beats the linear optimum of rank 36: its RMS error is 50% below"),
        (1.2, "worse", "does not beat the linear optimum of rank 36: its RMS error is 20% above"),
        (1.0, "undecided", "matches"),
        (0.0, "better", "far below"),
    ],
)
def test_comparison(factor, outcome, words, deblur, images):
    observed, truth = deblur.map_.simulate(images[:300], seed=1)
    other = truth + factor * (deblur.predict(observed) - truth)
    _, (finding,) = judge(deblur, observed, truth, other.reshape(300, -1))
    assert finding.comparison.outcome == outcome
    assert words in finding.comparison.sentence


def test_another_draw_of_the_noise_is_no_advantage(deblur, images):
    """An equal method, on observations of its own, is seldom declared better or worse."""
    truth = images[:40]
    rivals = (deblur.predict(deblur.map_.simulate(truth, seed=seed)[0]) for seed in range(1, 41))
    outcomes = [judge(deblur, truth, None, rival)[1][0].comparison.outcome for rival in rivals]
    assert outcomes.count("undecided") >= 34


def test_an_operator_is_judged_both_ways_in_its_own_norms(rng):
    X = rng.standard_normal((60, 12)) + 1j * rng.standard_normal((60, 12))
    y = X @ rng.standard_normal((12, 15))
    on_images, on_data = rng.uniform(0.5, 2, 12), rng.uniform(0.5, 2, 15)
    model = rankmap.OperatorSVD(image_weights=on_images, data_weights=on_data).fit(X[:8], y[:8])
    (solving, predicting), findings = judge(model, X, y, compare=X)

    def weighted(errors, weights):
        return np.sqrt(np.average(np.mean(abs(errors) ** 2, axis=0), weights=weights))

    for rank in (3, 8):
        assert solving.rms_by_rank[rank] == pytest.approx(
            weighted(model.solve(y, rank=rank) - X, on_images)
        )
        assert predicting.rms_by_rank[rank] == pytest.approx(
            weighted(model.with_rank(rank).predict(X) - y, on_data)
        )
    assert findings[0].baselines[-1].rms == pytest.approx(weighted(X - X.mean(axis=0), on_images))
    assert [finding.other is None for finding in findings] == [False, True]


def test_the_recipe_repeats_the_fit(images):
    camera = Downsample((6, 6), 2) @ GaussianBlur((6, 6), sigma=0.7)
    model = rankmap.InverseMap(operator=camera, noise=0.3, rank=0.9, affine=False).fit(images)
    names = {"X": images}
    exec(recipe(model.map_), names)
    np.testing.assert_allclose(names["model"].coef_, model.coef_)
