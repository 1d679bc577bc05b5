"""The numbers of a report, against direct computation."""

import re

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy.stats import ttest_rel
from skimage.metrics import peak_signal_noise_ratio

import rankmap
from rankmap import plot
from rankmap._report import verdict, write_report
from rankmap._report.trial import run_trials
from rankmap.operators import Fourier, GaussianBlur, Radon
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
    assert_allclose(trial.column_deviations, truth.std(axis=0).ravel())

    evaluation = deblur.evaluate(observed, truth)
    assert_allclose(trial.rms_by_rank**2 * 36, evaluation.errors)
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


def test_a_map_of_pure_noise_is_seldom_called_useful():
    findings = []
    for seed in range(100):
        X, y = (np.random.default_rng([seed, side]).standard_normal((36, 5)) for side in (0, 1))
        model = rankmap.ReducedRankRegression(alpha=20).fit(X[6:], y[6:, 0])
        findings += judge(model, X[:6], y[:6, 0])[1]
    lucky = [each for each in findings if each.score.rms < 0.99 * each.baselines[0].rms]
    assert len(lucky) > 10
    assert sum("below" in each.headline for each in findings) <= 3
    assert {each.headline for each in lucky if not each.is_useful} == {
        "These 6 samples cannot tell the map from the training mean."
    }


@pytest.mark.parametrize("count", [2, 3, 6, 12, 200])
def test_the_headline_follows_scipys_paired_test(count, rng):
    X, y = rng.standard_normal((2, 210, 8))
    model = rankmap.ReducedRankRegression(alpha=0).fit(X[-10:], y[-10:, :2])
    X, y, mean = X[:count], y[:count, :2], y[-10:, :2].mean(axis=0)
    (finding,) = judge(model, X, y)[1]
    ours, theirs = (((each - y) ** 2).sum(axis=1) for each in (model.predict(X), mean))
    assert ("is worse than" in finding.headline) == (ttest_rel(ours, theirs).pvalue < 0.05)
    ratio = np.sqrt(ours.sum() / theirs.sum())
    assert (f"{ratio:.3g} times" if ratio > 2 else f"{ratio - 1:.0%} above") in finding.headline


def test_the_printed_verdict_says_when_error_bars_are_too_narrow(deblur, images, rng):
    observed, truth = deblur.map_.simulate(images[200:400], seed=1)
    (fair,) = judge(deblur, observed, truth)[1]
    assert f"cover {100 * fair.coverage:.3g}% of the values" in fair.lines[-1]
    assert "narrow" not in fair.lines[-1]
    (noisier,) = judge(deblur, observed + rng.normal(0, 2, observed.shape), truth)[1]
    assert "too narrow" in noisier.lines[-1]


@pytest.mark.parametrize("form", ["array", "wavelengths", "text", "field"])
def test_a_spectrums_worst_bands_are_named(form, rng, tmp_path):
    noise = np.full(300, 0.1)
    noise[40:60], noise[200:205] = 0.6, 1.5
    X = rng.standard_normal((900, 3))
    y = X @ rng.standard_normal((3, 300)) + noise * rng.standard_normal((900, 300))
    wavelengths, bands = 1100 + 2 * np.arange(300), "at 1500 to 1508 .*, 1180 to 1218 "
    y, bands = {
        "array": (y, "at positions 200 to 204 .*, 40 to 59 "),
        "wavelengths": (pd.DataFrame(y, columns=wavelengths), bands),
        "text": (pd.DataFrame(y, columns=wavelengths).add_suffix("nm"), "at 1500nm to 1508nm "),
        "field": (xr.DataArray(y, {"nm": wavelengths}, ["item", "nm"]), bands),
    }[form]
    model = rankmap.ReducedRankRegression().fit(X[:500], y[:500])
    assert re.search(bands, str(write_report(tmp_path / "page.html", model, X[500:], y[500:])))
    assert 'alt="Error along the signal"' in (tmp_path / "page.html").read_text("utf-8")


def trusted(matrix, train, test, tmp_path, noise=0.0):
    """Return how many singular values the verdict trusts, the verdict, and each value's error."""
    rng = np.random.default_rng(1)
    data = [rng.normal(each.reshape(len(each), -1) @ matrix.T, noise) for each in (train, test)]
    model = rankmap.OperatorSVD().fit(train, data[0])
    text = str(write_report(tmp_path / "page.html", model, test, data[1]))
    count = re.search(r"Trust (?:none|all (\d+)|the first (\d+))", text)
    exact = np.linalg.svd(matrix, compute_uv=False)[: model.rank_]
    return int(count[1] or count[2] or 0), text, model.singular_values_ / exact - 1


def test_singular_values_that_are_all_too_low_are_not_trusted(tmp_path):
    images = rankmap.tomography.random_phantoms(110, (12, 12), seed=3)
    count, text, errors = trusted(
        Radon((12, 12)).matrix.toarray(), images[:90], images[90:], tmp_path
    )
    assert errors.max() < -0.02
    assert count == 0
    assert "err low" in text


def test_the_singular_values_that_are_trusted_are_right(rng, tmp_path):
    matrix = rng.standard_normal((15, 20)) * 0.7 ** np.arange(20)
    train, test = rng.standard_normal((2, 200, 20))
    count, text, errors = trusted(matrix, train, test, tmp_path, noise=0.05)
    assert 2 <= count < 15
    assert abs(errors[:count]).max() < 0.05 < errors[-1]
    assert "the smallest err high" in text
    assert trusted(matrix, train, test, tmp_path)[0] == 15


def test_a_pass_through_counts_in_the_maps_error_and_in_no_rank(rng, tmp_path):
    X = rng.standard_normal((30, 20, 20))
    y = X + 0.1 * rng.standard_normal(X.shape)
    model = rankmap.ReducedRankRegression().fit(X[:20], y[:20])
    X, y = X[20:], y[20:]
    (trial,), (finding,) = judge(model, X, y)
    part = rms(model.inverse_transform(model.transform(X)) - y)
    assert finding.score.rms == pytest.approx(rms(model.predict(X) - y))
    assert finding.score.rms < part / 2
    assert trial.low_rank_rms[-1] == pytest.approx(part)
    assert f"its RMS error is {part:.4g}." in finding.remarks[0]
    write_report(tmp_path / "page.html", model, X, y)
    assert f'"rms-shown">{finding.score.rms:.4g}<' in (tmp_path / "page.html").read_text("utf-8")
    levels = {line.get_label(): line.get_ydata()[0] for line in plot.error_curve(model, X, y).lines}
    assert levels["with the rest passed through"] == pytest.approx(finding.score.rms)


@pytest.mark.parametrize("problem", ["complex observations", "photons"])
def test_other_kinds_of_observation(problem, images):
    images = 30 + images[:1200]
    if problem == "photons":
        model = rankmap.Denoiser(noise=rankmap.PoissonNoise(0.2), rank=8).fit(images[:200])
    else:
        fourier = Fourier((6, 6), np.arange(36).reshape(6, 6) % 5 < 2)
        model = rankmap.InverseMap(operator=fourier, noise=0.5).fit(images[:200])
    (trial,), (finding,) = judge(model, images)
    observed, truth = model.map_.simulate(images, seed=1)
    (again,), _ = judge(model, observed, truth)
    for rank in (2, model.rank_):
        errors = model.with_rank(rank).predict(observed) - truth
        assert again.rms_by_rank[rank] == pytest.approx(rms(errors))
    # The exact average over the noise agrees with one draw of it.
    assert_allclose(np.sqrt(model.evaluate(images).errors / 36), trial.rms_by_rank, rtol=0.02)
    assert 0.92 < finding.coverage < 0.98
