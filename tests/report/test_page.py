"""Writing the page, for every kind of data."""

import subprocess
import sys
from importlib import import_module

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import rankmap
from rankmap._io.lazy import LazyArray
from rankmap._report import tiles, write_report
from rankmap._report.trial import MAP, OTHER, run_trials
from rankmap.plot._pairs import Pairs


@pytest.fixture
def page(tmp_path):
    return tmp_path / "report.html"


@pytest.fixture
def pairs(rng):
    X = rng.standard_normal((40, 5))
    return X, X[:, :3] + 0.1 * rng.standard_normal((40, 3))


@pytest.mark.parametrize(
    ("inputs", "targets", "unit", "count"),
    [
        ((5, 5), (), 1, 9),
        ((7,), (5, 5, 3), 1e-15, 1),
        ((20, 2), (3, 6), 1e15j, 2),
        ((5, 5), (5, 5), 1e100, 5),
    ],
)
def test_any_shapes_and_units(inputs, targets, unit, count, page, rng):
    X, y = (unit * rng.standard_normal((30, *shape)) for shape in (inputs, targets))
    model = rankmap.ReducedRankRegression(alpha=0).fit(X, y)
    (finding,) = write_report(page, model, X[:count], y[:count]).findings
    expected = np.sqrt(np.mean(abs(model.predict(X[:count]) - y[:count]) ** 2))
    assert finding.score.rms == pytest.approx(expected, rel=1e-9, abs=1e-12 * abs(unit))
    assert page.read_text("utf-8").count("<template") == model.rank_ + 1


def test_blank_data(page):
    blank = np.zeros((5, 6, 6))
    lines = write_report(page, rankmap.Autoencoder().fit(blank), blank).lines
    assert lines[:2] == [
        "The map does no better than the training mean.",
        "Test error on 5 samples: RMS 0.",
    ]


def test_an_operator_that_its_test_images_cannot_probe(page, pairs):
    X, y = (side[:3] for side in pairs)
    verdict = write_report(page, rankmap.OperatorSVD(alpha=0).fit(X, y), X, y)
    assert "There are no bounds" in page.read_text("utf-8")
    assert verdict.lines[:2] == [
        "Solving for images from data:",
        "  The map is exact, to rounding.",
    ]


def test_columns_are_matched_by_name(page, pairs):
    X, y = (pd.DataFrame(side).add_prefix(name) for side, name in zip(pairs, "xy", strict=True))
    model = rankmap.ReducedRankRegression(alpha=0).fit(X, y)
    X, y, same = (table.iloc[:, ::-1] for table in (X, y, model.predict(X)))
    (finding,) = write_report(page, model, X, y, compare=same).findings
    assert finding.score.rms < 0.11
    assert "matches" in finding.comparison.sentence


def test_ten_thousand_images_are_read_once_in_blocks(fashion, page):
    spans = []

    def fetch(region):
        spans.append(len(fashion[region]))
        return fashion[region]

    model = rankmap.Denoiser(noise=25, rank=40, shrinkage=0).fit(fashion[:300])
    verdict = write_report(page, model, LazyArray(fashion.shape, fashion.dtype, fetch))
    assert verdict.findings[0].peak == 255
    assert (sum(spans), max(spans)) == (10_000, 1024)
    assert page.stat().st_size < 10e6


@pytest.mark.parametrize("shape", [(170, 170), (165, 165, 3), (5000, 4)])
def test_large_samples_of_pure_noise_fit_in_ten_megabytes(shape, page, rng):
    X = rng.random((48, *shape), np.float32)
    model = rankmap.Autoencoder(rank=39).fit(X[:40])
    write_report(page, model, X[:8], X[40:], compare=X[8:16])
    assert page.stat().st_size < 10e6
    assert page.read_text("utf-8").count("<template") >= 6


def test_a_long_line_keeps_its_peaks():
    line = np.zeros(100_001)
    line[[12_345, 100_000]] = 1, -1
    kept = tiles._extremes(line)
    assert {12_345, 100_000} <= set(kept)
    assert len(kept) <= 400


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda X, y: {"y": None}, "needs the targets"),
        (lambda X, y: {"y": y[:9]}, "X has 40 samples, but y has 9"),
        (lambda X, y: {"compare": y[:9]}, "X has 40 samples, but compare has 9"),
        (lambda X, y: {"compare": X}, "compare has 5 features"),
        (lambda X, y: {"compare": np.where(y == y[7, 1], np.nan, y)}, "NaN at sample 7, entry 1"),
        (lambda X, y: {"X": np.where(X[9, 2] == X, np.inf, X)}, "infinity at sample 9, entry 2"),
        (lambda X, y: {"labels": ["one"]}, "1 labels for 40 samples"),
    ],
)
def test_a_refusal_spares_the_earlier_page(spoil, message, page, pairs):
    page.write_text("earlier")
    model = rankmap.ReducedRankRegression().fit(*pairs)
    with pytest.raises(ValueError, match=message):
        write_report(page, model, **dict(zip("Xy", pairs, strict=True)) | spoil(*pairs))
    assert [file.read_text() for file in page.parent.iterdir()] == ["earlier"]


def test_a_saved_map_gives_the_same_page_with_no_heavy_imports(page, pairs, tmp_path):
    rankmap.Denoiser(noise=0.5).fit(pairs[0]).save(tmp_path / "model.safetensors")
    np.save(tmp_path / "test.npy", pairs[0])
    script = """
import sys, numpy, rankmap
from rankmap._report import write_report
write_report("other.html", rankmap.load("model.safetensors"), numpy.load("test.npy", "r"))
assert not {"sklearn", "pandas", "torch", "matplotlib.pyplot"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    write_report(page, rankmap.load(tmp_path / "model.safetensors"), pairs[0])
    assert page.read_bytes() == (tmp_path / "other.html").read_bytes()


@pytest.mark.parametrize("count", [1, 3])
def test_threads_keep_the_blocks_in_order(rng, monkeypatch, count):
    monkeypatch.setattr("rankmap._data.threads.thread_count", lambda: count)
    x = rng.normal(size=(5500, 3))
    y = x @ rng.normal(size=(3, 2)) + rng.normal(size=(5500, 2))
    model = rankmap.ReducedRankRegression().fit(x, y).map_
    [trial] = run_trials(Pairs.of(model, x, y), compare=2 * y)
    assert_allclose(trial.errors(MAP), np.mean((model.predict(x) - y) ** 2, axis=1))
    assert_allclose(trial.errors(OTHER), np.mean(y**2, axis=1))
    assert_allclose(trial.rms_by_rank[1] ** 2, np.mean((model.with_rank(1).predict(x) - y) ** 2))


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_python_users_get_the_report_of_an_estimator_and_its_frames(library, page, pairs):
    frame = import_module(library).DataFrame
    X, y = (frame(dict(zip("abcde", side.T, strict=False))) for side in pairs)
    model = rankmap.ReducedRankRegression(alpha=0).fit(X, y)
    if library == "pandas":
        X.index = y.index = [f"lot {row}" for row in range(40)]
        y = y[::-1]
    verdict = rankmap.report(model, X, y, path=page)
    assert verdict.findings[0].score.rms < 0.11
    assert str(verdict).startswith("The map's RMS error is")
    assert ("lot 39" in page.read_text("utf-8")) == (library == "pandas")


def test_only_a_page_can_be_replaced(pairs, tmp_path):
    model = rankmap.ReducedRankRegression().fit(*pairs)
    model.save(tmp_path / "model.safetensors")
    with pytest.raises(ValueError, match=r"Name an \.html file"):
        rankmap.report(model, *pairs, path=tmp_path / "model.safetensors")
    assert rankmap.load(tmp_path / "model.safetensors").rank == 3
