"""The report and the plots of data as it comes: gaps, land, categories and labelled fields."""

import base64
import io
import re

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from matplotlib.colors import to_hex
from PIL import Image

import rankmap
from rankmap import plot
from rankmap._report.trial import run_trials
from rankmap.plot._pairs import Pairs
from rankmap.plot._style import MISSING


def rms(errors):
    return np.sqrt(np.nanmean(np.square(errors)))


def holed(values, rng, share=0.15):
    return np.where(rng.random(values.shape) < share, np.nan, values)


@pytest.fixture
def page(tmp_path):
    return tmp_path / "report.html"


@pytest.fixture
def sea(rng):
    """Fields whose latitude rises, with land in the north-west."""
    values = 15 + rng.standard_normal((50, 8, 12)).cumsum(axis=1).cumsum(axis=2)
    values[:, 6:, :3] = np.nan
    coords = {"time": pd.date_range("2001-01-01", periods=50), "lat": np.linspace(-35, 35, 8)}
    return xr.DataArray(values, coords, ["time", "lat", "lon"])


@pytest.mark.parametrize("outputs", [(), (5,), (40,), (6, 6)])
def test_gaps_in_inputs_and_targets_count_for_nothing(outputs, page, rng):
    X = rng.standard_normal((150, 3)) @ rng.standard_normal((3, 7))
    y = np.tensordot(X, rng.standard_normal((7, *outputs)), 1)
    X, y = holed(rng.normal(X, 0.1), rng), holed(rng.normal(y, 0.3), rng)
    model = rankmap.ReducedRankRegression(missing="fill").fit(X[:100], y[:100])
    X, y = X[100:], y[100:]
    X[1], y[0] = np.nan, np.nan
    verdict = rankmap.report(model, X, y, path=page, compare=y + 2)

    (finding,), (made, bars) = verdict.findings, model.predict(X, return_std=True)
    assert finding.score[1:3] == pytest.approx((rms(made - y), rms(made - y) / rms(y)))
    assert finding.other.rms == pytest.approx(2)
    assert finding.coverage == pytest.approx(np.mean((abs(made - y) <= 2 * bars)[~np.isnan(y)]))
    (trial,) = run_trials(Pairs.of(model.map_, X, y))
    assert trial.low_rank_rms[1] == pytest.approx(rms(model.with_rank(1).predict(X) - y))
    missing = float(re.search(r"(\S+)% of all", str(verdict))[1])
    assert missing == pytest.approx(100 * np.isnan(y).mean(), abs=0.06)
    assert not re.search(r"\bnan\b", re.sub('base64,[^"]*', "", page.read_text("utf-8")))
    for draw in (plot.predictions, plot.error_bars, plot.parity, plot.error_curve):
        draw(model, X, y)


def test_a_gap_is_refused_where_the_model_or_the_truth_has_none(page, sea):
    model = rankmap.Denoiser(noise=1).fit(sea)
    spoilt = sea.copy()
    spoilt[3, 0, 0] = np.nan
    with pytest.raises(ValueError, match=r'X holds NaN at sample 3.*missing="fill"'):
        rankmap.report(model, spoilt, path=page)
    with pytest.raises(ValueError, match="compare holds NaN at sample 3"):
        rankmap.report(model, sea, path=page, compare=spoilt)


def test_land_is_left_out_and_north_is_up(page, sea):
    model = rankmap.Autoencoder(rank=4).fit(sea[:40])
    (finding,) = rankmap.report(model, sea[40:], path=page).findings
    assert finding.score.rms == pytest.approx(rms(model.predict(sea[40:]) - sea[40:]))
    assert finding.baselines[0].rms == pytest.approx(rms(sea[40:] - sea[:40].mean("time")))
    text = page.read_text("utf-8")
    assert "2001-02-19" in text
    land = np.isnan(sea.values[0, ::-1])
    for label in ("truth", "output", "error", "decoder"):
        source = re.search(f'base64,([^"]*)" alt="{label}"', text)[1]
        shown = np.array(Image.open(io.BytesIO(base64.b64decode(source))))
        assert {to_hex(colour / 255) for colour in shown[land]} == {MISSING}

    for figure in (plot.modes(model, count=1), plot.predictions(model, sea, count=1)):
        for ax in figure.axes:
            np.testing.assert_array_equal(ax.images[0].get_array().mask, land)
    held_out = plot.error_curve(model, sea[40:]).lines[1].get_ydata()
    assert held_out[-1] == pytest.approx(finding.score.rms)


def test_a_denoiser_of_fields_with_land_stands_beside_a_wiener_filter(page, sea, rng):
    noisy = sea + rng.normal(size=sea.shape)
    (finding,) = rankmap.report(rankmap.Denoiser(noise=1).fit(sea), noisy, sea, path=page).findings
    wiener, unchanged, _ = finding.baselines
    assert wiener.rms < unchanged.rms == pytest.approx(rms(noisy - sea))


def test_an_operator_on_fields_with_land(page, sea):
    data = sea.fillna(0).cumsum("lon").values.reshape(50, -1)
    model = rankmap.OperatorSVD().fit(sea[:40], data[:40])
    solving, _ = rankmap.report(model, sea[40:], data[40:], path=page).findings
    assert solving.score.rms == pytest.approx(rms(model.solve(data[40:]) - sea[40:].values))
    assert "nan" not in str(solving.lines)
