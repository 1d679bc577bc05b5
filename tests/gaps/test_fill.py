"""``missing="fill"``, against dense conditioning and against other ways to fill."""

import pickle

import dask.array
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from reference import assert_close, conditioned, normal
from scipy.ndimage import gaussian_filter, zoom
from sklearn.datasets import load_wine

import rankmap
from rankmap._gaps import census, training

KINDS = ["autoencoder", "denoiser", "inverse", "regression"]
OPERATOR = np.random.default_rng(5).standard_normal((12, 12))


def gappy(rng, values, share=0.15):
    return np.where(rng.random(values.shape) < share, np.nan, values)


def factors(rng, count, size, rank=3, noise=0.3):
    return normal(rng, count, rank) @ normal(rng, rank, size) + noise * normal(rng, count, size) + 2


def estimator(kind, **settings):
    return {
        "autoencoder": rankmap.Autoencoder(rank=3),
        "denoiser": rankmap.Denoiser(noise=0.2),
        "inverse": rankmap.InverseMap(operator=OPERATOR, noise=0.2),
        "regression": rankmap.ReducedRankRegression(),
    }[kind].set_params(**{"missing": "fill"} | settings)


def pairs(rng, count):
    both = factors(rng, count, 14)
    return both[:, :12], both[:, 12:]


def rms(errors):
    return np.sqrt(np.mean(np.abs(errors) ** 2))


@pytest.mark.parametrize("complex_", [False, True])
def test_known_moments_give_dense_conditioning(complex_, rng):
    root, mean = normal(rng, 15, 12, complex_=complex_), normal(rng, 12, complex_=complex_)
    covariance, rows = root.conj().T @ root, gappy(rng, normal(rng, 40, 12, complex_=complex_), 0.4)
    rows[0] = np.nan
    model = rankmap.Autoencoder(missing="fill").fit(rankmap.Moments(mean, covariance.conj()))
    filled, bars = model.impute(rows, return_std=True)
    wanted, errors = conditioned(rows, mean, covariance)
    assert_close(filled, wanted, 1e-10)
    assert_close(bars**2, errors.diagonal(0, 1, 2).real, 1e-10)
    assert np.array_equal(filled[~np.isnan(rows)], rows[~np.isnan(rows)])


@pytest.mark.parametrize("kind", ["denoiser", "inverse"])
@pytest.mark.parametrize("noise", ["white", "per entry", "correlated"])
def test_known_moments_give_the_posterior_of_the_signal(kind, noise, rng):
    root, mean, shared = normal(rng, 15, 12), normal(rng, 12), normal(rng, 20, 12) / 9
    levels, offset = rng.uniform(0.1, 1, 12), normal(rng, 12) * (noise == "correlated")
    given, spread = {
        "white": (0.5, np.eye(12) / 4),
        "per entry": (levels, np.diag(levels**2)),
        "correlated": (rankmap.Moments(offset, shared.T @ shared), shared.T @ shared),
    }[noise]
    both = np.hstack([OPERATOR.T if kind == "inverse" else np.eye(12), np.eye(12)])
    joint = both.T @ root.T @ root @ both
    joint[:12, :12] += spread
    observed = gappy(rng, normal(rng, 30, 12), 0.3)
    observed[0] = np.nan
    rows = np.hstack([observed, np.full((30, 12), np.nan)])
    wanted, errors = conditioned(rows, mean @ both + np.r_[offset, np.zeros(12)], joint)

    model = estimator(kind, noise=given).fit(rankmap.Moments(mean, root.T @ root))
    restored, bars = model.predict(observed, return_std=True)
    assert_close(restored, wanted[:, 12:], 1e-9)
    assert_close(bars**2, errors.diagonal(0, 1, 2)[:, 12:], 1e-9)


def test_a_failed_sensor_needs_no_refit(rng):
    clean, observed, works = factors(rng, 30, 12), normal(rng, 5, 12), np.arange(12) != 4
    model = estimator("inverse", shrinkage=0.3).fit(clean)
    refit = rankmap.InverseMap(operator=OPERATOR[works], noise=0.2, shrinkage=0.3).fit(clean)
    assert_close(
        model.predict(np.where(works, observed, np.nan)), refit.predict(observed[:, works])
    )


@pytest.mark.parametrize("kind", KINDS)
def test_without_gaps_nothing_changes(kind, rng):
    X, y = pairs(rng, 60)
    model, default = estimator(kind).fit(X, y), estimator(kind, missing="refuse").fit(X, y)
    for each in zip(model.predict(X, True), default.predict(X, True), strict=True):
        assert np.array_equal(*each)
    assert model.score(X, y if kind == "regression" else None) == pytest.approx(
        default.score(X, y if kind == "regression" else None)
    )
    assert np.array_equal(model.impute(X), X)
    assert model.impute(X) is not X


@pytest.mark.parametrize("kind", KINDS)
def test_saved_and_pickled_models_fill_gaps(kind, rng, tmp_path):
    X, y = pairs(rng, 80)
    X, y = gappy(rng, X), gappy(rng, y, 0.05)
    X[:, 3] = np.nan
    model = estimator(kind).fit(X, y)
    model.save(tmp_path / "model")
    loaded = rankmap.load(tmp_path / "model")
    cells = np.isnan(X).sum() - len(X) + (kind == "regression") * np.isnan(y).sum()
    assert (loaded.summary()["filled"], loaded.summary()["left_out"]) == (cells, 1)
    for copy in (loaded, pickle.loads(pickle.dumps(model)), loaded.with_rank(None)):
        for method in ("predict", "impute"):
            found, wanted = (getattr(m, method)(X, return_std=True) for m in (copy, model))
            np.testing.assert_allclose(found, wanted, atol=1e-10)
        assert_close(copy.transform(X), model.transform(X))
        targets = y if kind == "regression" else None
        assert copy.evaluate(X, targets).error == pytest.approx(model.evaluate(X, targets).error)


@pytest.mark.parametrize("kind", KINDS)
def test_refusals(kind, rng):
    X, y = pairs(rng, 40)
    holes, infinite = gappy(rng, X), gappy(rng, X)
    infinite[7, 5] = np.inf
    default, model = estimator(kind, missing="refuse").fit(X, y), estimator(kind).fit(X, y)
    for call in (default.predict, default.impute, lambda X: default.fit(X, y)):
        with pytest.raises(ValueError, match='missing="fill"'):
            call(holes)
    for call in (model.predict, model.impute, model.transform, lambda X: model.fit(X, y)):
        with pytest.raises(ValueError, match="infinity at sample 7, entry 5"):
            call(infinite)
    for stream in (estimator(kind), model):
        with pytest.raises(ValueError, match="cannot be filled batch by batch"):
            stream.partial_fit(holes, y)
    with pytest.raises(ValueError, match="takes no more samples"):
        estimator(kind).fit(holes, y).partial_fit(X, y)
    with pytest.raises(ValueError, match="every value of X is NaN"):
        estimator(kind).fit(X * np.nan, y)
    with pytest.raises(ValueError, match='must be "refuse" or "fill"'):
        estimator(kind, missing=True).fit(X, y)


def test_the_fit_is_the_maximum_of_the_likelihood(rng):
    # Where only the last entry has gaps, the likelihood factors, and least squares maximises it.
    X = normal(rng, 4000, 3) @ normal(rng, 3, 3)
    X[X[:, 0] + normal(rng, 4000) > 0.5, 2] = np.nan
    design, known = np.c_[X[:, :2], np.ones(4000)], ~np.isnan(X[:, 2])
    weights, (residual,), *_ = np.linalg.lstsq(design[known], X[known, 2])
    expected = np.c_[X[:, :2], design @ weights]
    covariance = np.cov(expected.T, bias=True) + np.diag([0, 0, residual / known.sum()])
    moments = rankmap.Autoencoder(missing="fill").fit(X).moments_
    assert_close(moments.covariance, covariance, 0.01)
    assert np.abs(moments.mean - expected.mean(axis=0)).max() < 0.01


def test_an_exact_relation_is_found_through_the_gaps(rng):
    X, matrix = normal(rng, 400, 6), normal(rng, 6, 2)
    model = estimator("regression").fit(gappy(rng, X, 0.1), gappy(rng, X @ matrix, 0.1))
    assert_close(model.coef_.T, matrix, 1e-3)


def test_units_and_weights(rng):
    X, units = gappy(rng, factors(rng, 90, 8)), 10.0 ** rng.integers(-60, 60, 8)
    model = rankmap.Autoencoder(missing="fill")
    filled = model.fit(X).impute(X)
    assert_close(model.fit(X * units).impute(X * units) / units, filled, 1e-8)
    spoilt = np.vstack([np.full((2, 8), 1e9), X])
    assert_close(
        model.fit(spoilt, sample_weight=np.r_[0, 0, np.full(90, 2)]).impute(X), filled, 1e-8
    )


@pytest.mark.parametrize("wrap", [np.asarray, lambda X: dask.array.from_array(X, (700, -1))])
def test_tall_data_in_blocks(wrap, rng, monkeypatch):
    X, y = pairs(rng, 3000)
    X, y = gappy(rng, X), gappy(rng, y)
    X[:, 1], X[:, 2] = np.nan, np.where(np.arange(3000) % 500 == 7, 1, 0)
    whole = estimator("regression", alpha=1).fit(X, y)
    monkeypatch.setattr(training, "_SUBSET_VALUES", 2**12)
    monkeypatch.setattr(census, "BLOCK_VALUES", 2**13)
    model = estimator("regression", alpha=1).fit(wrap(X), wrap(y))
    for found, wanted in zip(model.predict(wrap(X), True), whole.predict(X, True), strict=True):
        assert_close(np.asarray(found), wanted, 0.01)


@pytest.mark.parametrize("kind", ["autoencoder", "denoiser"])
def test_wide_data(kind, rng):
    clean = factors(rng, 70, 1200, noise=0.1)
    X = gappy(rng, clean)
    model = estimator(kind, **{"noise": 0.1} if kind == "denoiser" else {"rank": 3}).fit(X[:50])
    filled, bars = model.impute(X, return_std=True)
    errors = (filled - clean)[np.isnan(X)]
    assert rms(errors) < 0.115
    assert np.mean(np.abs(errors) < 1.96 * bars[np.isnan(X)]) > 0.92
    if kind == "autoencoder":
        assert model.risk_ == pytest.approx(estimator(kind).fit(clean[:50]).risk_, rel=0.05)


@pytest.mark.parametrize(("count", "size"), [(60, 25), (30, 40), (400, 10)])
def test_filled_values_make_neither_ridge_nor_bars_overconfident(count, size):
    covered, ratios = [], []
    for seed in range(6):
        rng = np.random.default_rng(seed)
        X = factors(rng, count + 200, size, noise=1)
        y = X @ normal(rng, size, 2) / np.sqrt(size) + normal(rng, len(X), 2)
        model = estimator("regression").fit(
            gappy(rng, X[:count], 0.25), gappy(rng, y[:count], 0.25)
        )
        whole = estimator("regression").fit(X[:count], y[:count])
        X, y = X[count:], y[count:]
        ratios.append(rms(model.predict(X) - y) / rms(whole.predict(X) - y))
        for inputs in (X, gappy(rng, X, 0.4)):
            outputs, bars = model.predict(inputs, return_std=True)
            covered.append(np.mean(np.abs(outputs - y) < 1.96 * bars))
    assert 0.91 < np.mean(covered[::2]) < 0.985
    assert 0.91 < np.mean(covered[1::2]) < 0.985
    assert np.mean(ratios) < 1.2


def test_evaluation_counts_known_values_only(rng):
    X, y = pairs(rng, 100)
    X, y = gappy(rng, X), gappy(rng, y)
    for model, targets in [(estimator("regression"), y), (estimator("autoencoder"), None)]:
        misses = model.fit(X, y).predict(X) - (X if targets is None else y)
        found = model.evaluate(X, targets)
        assert found.error / found.size == pytest.approx(np.nanmean(misses**2))


def test_a_table_with_categories(rng):
    wine = load_wine(as_frame=True)
    table = wine.data.assign(kind=pd.Categorical(wine.target_names[wine.target]))
    holes = table.mask(rng.random(table.shape) < 0.15)
    filled = rankmap.Autoencoder(missing="fill").fit(holes).impute(holes)
    assert list(filled.columns) == list(table.columns)
    assert filled.where(holes.notna()).equals(holes)
    assert (filled.kind == table.kind)[holes.kind.isna()].mean() > 0.85


def test_tensors_and_single_precision(rng, torch):
    X = gappy(rng, factors(rng, 60, 12))
    model = estimator("denoiser").fit(torch.tensor(X))
    for given in (X.astype(np.float32), torch.tensor(X, dtype=torch.float32)):
        for method in (model.predict, model.impute):
            for found, wanted in zip(method(given, True), method(X, True), strict=True):
                assert found.dtype == given.dtype
                assert_close(np.asarray(found), wanted, 1e-4)


def test_xrays_with_a_hole_each(xrays, rng):
    from skimage.restoration import inpaint_biharmonic

    train, test = xrays[0], xrays[1][:40]
    holes = np.zeros(test.shape, bool)
    for hole, (top, left) in zip(holes, rng.integers(21, size=(40, 2)), strict=True):
        hole[top : top + 8, left : left + 8] = True
    model = rankmap.Autoencoder(rank=1, missing="fill").fit(train)
    filled, bars = model.impute(np.where(holes, np.nan, test), return_std=True)
    smooth = np.array([*map(inpaint_biharmonic, test, holes)])
    assert rms((filled - test)[holes]) < 0.7 * rms((smooth - test)[holes])
    assert 0.9 < np.mean((np.abs(filled - test) < 1.96 * bars)[holes]) < 0.99


def test_lost_frequencies_of_a_real_signal(rng, tmp_path):
    clean, fourier = factors(rng, 50, 12), np.fft.fft(np.eye(12))[:9]
    observed, works = clean[:4] @ fourier.T + normal(rng, 4, 9, complex_=True), np.arange(9) % 4 > 0
    moments = rankmap.Moments(clean.mean(axis=0), np.cov(clean.T))
    estimator("inverse", operator=fourier).fit(moments).save(tmp_path / "model")
    model, holed = rankmap.load(tmp_path / "model"), np.where(works, observed, np.nan)
    refit = rankmap.InverseMap(operator=fourier[works], noise=0.2).fit(moments)
    restored, bars = model.predict(holed, return_std=True)
    assert_close(restored, refit.predict(observed[:, works]))
    assert_close(bars, refit.predict(observed[:, works], return_std=True)[1])
    assert np.array_equal(model.impute(holed, return_std=True)[1] > 0, np.isnan(holed))


def test_impute_keeps_the_types_of_categories_and_counts_their_cells_once(rng):
    levels = pd.CategoricalDtype(pd.array([9, 3, 5], "Int64"), ordered=True)
    table = pd.DataFrame(normal(rng, 60, 2), columns=["a", "b"], index=rng.permutation(60))
    table["grade"] = pd.Series(rng.choice([3, 5, 9], 60), table.index).astype(levels)
    table["sex"] = pd.Categorical(rng.choice(["f", "m"], 60))
    holes = table.mask(rng.random(table.shape) < 0.15)
    model = rankmap.Autoencoder(missing="fill").fit(holes)
    assert model.map_.summary()["filled"] == holes.isna().sum().sum()
    for given in (holes, holes.astype({"sex": object}), holes.astype({"sex": "string"})):
        filled = model.impute(given)
        assert filled.dtypes.equals(given.dtypes)
        assert filled.notna().all(axis=None)
        assert filled.where(given.notna()).equals(given)


@pytest.mark.parametrize("lazy", [False, True])
def test_impute_returns_a_field_as_it_was_given(lazy, rng):
    values = gappy(rng, factors(rng, 50, 20)).reshape(50, 4, 5)
    field = xr.DataArray(values, {"time": range(50), "y": range(4), "x": range(5)}, name="sst")
    model = rankmap.Autoencoder(missing="fill").fit(field[:, :3])
    given = field.sortby("y", ascending=False).expand_dims("depth").transpose("x", "depth", ...)
    given = given.chunk(time=20) if lazy else given
    filled, bars = model.impute(given.to_dataset(), return_std=True)
    wanted = model.impute(values[:, :3], return_std=True)
    for found, inside, outside in zip(
        (filled, bars), wanted, (values, values * np.nan), strict=True
    ):
        assert found.sst.dims == given.dims
        assert found.sst.y.equals(given.y)
        whole = found.sst.squeeze("depth").sortby("y").transpose(*field.dims)
        np.testing.assert_allclose(whole, np.hstack([inside, outside[:, 3:]]), atol=1e-12)


@pytest.mark.parametrize(("share", "cloud"), [(0.6, 0), (0.16, 4)])
def test_bars_cover_in_the_wide_training_samples_themselves(share, cloud, xrays, rng, tmp_path):
    clean = zoom(xrays[0][:50].astype(float), (1, 1.2, 1.2), order=1)
    cover = gaussian_filter(rng.normal(size=clean.shape), (0, cloud, cloud))
    gaps = cover > np.quantile(cover, 1 - share)
    X = np.where(gaps, np.nan, clean)
    estimator("autoencoder").fit(X).save(tmp_path / "model")
    filled, bars = rankmap.load(tmp_path / "model").impute(X, return_std=True)
    assert 0.88 < np.mean(np.abs(filled - clean)[gaps] < 1.96 * bars[gaps]) < 0.99


def test_dead_pixels_in_wide_images_are_filled_from_their_neighbours(xrays, rng, tmp_path):
    from skimage.restoration import inpaint_biharmonic

    clean = zoom(xrays[0][:50].astype(float), (1, 1.2, 1.2), order=1)
    X = gappy(rng, clean, 0.1)
    X[:, :4, :6] = np.nan
    estimator("autoencoder").fit(X[:40]).save(tmp_path / "model")
    filled, bars = rankmap.load(tmp_path / "model").impute(X, return_std=True)
    for part in (np.s_[:10], np.s_[40:]):  # Training samples, and new ones.
        gaps = np.isnan(X[part]) & ~np.isnan(filled[part])
        errors = (filled - clean)[part][gaps]
        smooth = np.array([*map(inpaint_biharmonic, clean[part], gaps)])
        assert rms(errors) < 2 * rms((smooth - clean[part])[gaps])
        assert np.mean(np.abs(errors) < 1.96 * bars[part][gaps]) > 0.9
