"""A large autoencoder of low rank knows its errors without its whole spectrum."""

import numpy as np
import pytest
from reference import assert_close, normal, peak_bytes

import rankmap
from rankmap._fit.problems import autoencoder

RANK = 12


@pytest.fixture(autouse=True)
def _small_counts_as_large(monkeypatch):
    monkeypatch.setattr(autoencoder, "_LARGE", 200)


@pytest.fixture(params=[(300, 400, False), (400, 300, True), (900, 250, False)])
def split(request, rng):
    """Return training and test samples, whose columns differ in scale."""
    count, size, complex_ = request.param
    codes = normal(rng, count + 500, 30, complex_=complex_) / np.arange(1, 31)
    samples = codes @ normal(rng, 30, size) + 0.1 * normal(rng, count + 500, size)
    return np.split(samples * np.geomspace(1, 10, size), [count])


def test_saving_needs_no_whole_spectrum_and_changes_nothing(split, tmp_path):
    train, test = split
    model = rankmap.Autoencoder(rank=RANK).fit(train).map_
    model.save(tmp_path / "model.safetensors")
    model.summary(), model.with_rank(0.5).std
    assert "spectrum" not in vars(model._solution.diagnostics.posed.least_squares)

    saved = rankmap.load(tmp_path / "model.safetensors")
    for rank in (None, 5, 0.5):
        ours, theirs = model.with_rank(rank), saved.with_rank(rank)
        assert ours.summary() == theirs.summary()
        np.testing.assert_array_equal(*(m.predict(test, return_std=True) for m in (ours, theirs)))
        np.testing.assert_array_equal(ours.novelty(test), theirs.novelty(test))
    np.testing.assert_array_equal(saved.risk_curve, model.risk_curve[: RANK + 1])
    with pytest.raises(ValueError, match="needs a higher rank"):
        saved.with_rank(0.999)


def test_it_is_saved_in_the_memory_that_was_checked_for(split, tmp_path):
    train, model = split[0], rankmap.Autoencoder(rank=RANK)
    side, copies = min(train.shape), autoencoder.AutoencoderProblem.copies_at(RANK, 200)
    values = side * (copies.inputs * train.shape[1] + copies.squares * side)
    used = peak_bytes(lambda: model.fit(train).save(tmp_path / "model.safetensors"))
    assert used < train.itemsize * values + 3 * train.nbytes * (len(train) > side)


def test_its_curve_and_shares_are_those_of_the_svd(split):
    train = split[0]
    power = np.linalg.svd(train - train.mean(axis=0), compute_uv=False) ** 2 / len(train)
    model = rankmap.Autoencoder(rank=RANK).fit(train)
    assert_close(model.risk_curve_[:240], power.sum() - np.append(0, power.cumsum())[:240])
    wanted = 1 + np.searchsorted(power.cumsum(), 0.8 * power.sum())
    assert model.with_rank(0.8).rank_ == rankmap.Autoencoder(rank=0.8).fit(train).rank_ == wanted


def test_its_error_bars_and_novelty_are_calibrated(split):
    train, test = split
    model = rankmap.Autoencoder(rank=RANK).fit(train)
    outputs, bars = model.predict(test, return_std=True)
    by_column = np.sqrt(np.mean(np.abs((outputs - test) / bars) ** 2, axis=0))
    assert 0.9 < np.median(by_column) < 1.1
    assert by_column.max() < 1.5
    assert 0.7 < np.median(model.novelty(test)) < 1.4
    assert np.median(model.novelty(test[:, ::-1])) > 10
