"""Default settings on data that is not a set of independent samples in one unit."""

import pickle

import numpy as np
import pytest
import scipy.io
import skimage.data
import statsmodels.api
from reference import assert_close, low_rank_part, normal
from sklearn.datasets import load_breast_cancer, load_digits, load_iris
from sklearn.feature_extraction.image import extract_patches_2d
from sklearn.linear_model import Ridge, RidgeCV
from sklearn.model_selection import GroupKFold, TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import rankmap
from rankmap import Denoiser, InverseMap, PoissonNoise, ReducedRankRegression


def rms(errors):
    return np.sqrt(np.mean(np.abs(errors) ** 2))


def coverage(model, inputs, targets, where=...):
    outputs, bars = model.predict(inputs, return_std=True)
    return np.mean((np.abs(outputs - targets) <= 1.96 * bars)[where])


@pytest.fixture(scope="module")
def tablets(tablet_file):
    spectra = scipy.io.loadmat(tablet_file)
    return [np.vstack([spectra[f"Xcal{n}"], spectra[f"Xtest{n}"]]) for n in (2, 1)]


def test_series_in_mixed_units():
    series = statsmodels.api.datasets.macrodata.load_pandas().data.to_numpy()[:, 2:13]
    model = ReducedRankRegression().fit(series[:150], series[1:151])
    errors = (model.predict(series[150:-1]) - series[151:]) / np.diff(series, axis=0).std(axis=0)
    assert rms(errors) <= 2.6


@pytest.mark.parametrize("shape", [(80, 6), (12, 30)], ids=str)
def test_scaling_is_a_standard_scaler_before_the_ridge(shape, rng):
    X, y = normal(rng, *shape) * np.geomspace(1e-3, 1e4, shape[1]) + 5, normal(rng, shape[0], 3)
    model = ReducedRankRegression(alpha=4.0, scale=True).fit(X, y)
    assert_close(
        model.predict(2 * X), make_pipeline(StandardScaler(), Ridge(4.0)).fit(X, y).predict(2 * X)
    )
    assert_close(X @ model.coef_.T + model.intercept_, model.predict(X))
    assert model.scale_
    assert not ReducedRankRegression(alpha=4.0).fit(X, y).scale_


def test_scaling_is_chosen_where_units_differ_and_not_where_they_tell(rng, tmp_path):
    causes, units = normal(rng, 60, 20), np.geomspace(1, 1e-3, 20)
    noise = normal(rng, 60, 4)
    mixed = ReducedRankRegression().fit(causes * units, causes @ normal(rng, 20, 4) / 3 + noise)
    telling = ReducedRankRegression().fit(
        causes * units, causes * units @ normal(rng, 20, 4) + noise
    )
    assert (mixed.scale_, telling.scale_) == (True, False)
    mixed.save(tmp_path / "model.safetensors")
    assert rankmap.load(tmp_path / "model.safetensors").chosen["scale"] is True


@pytest.mark.parametrize("count", [23, 55])
def test_no_draw_of_few_spectra_goes_far_wrong(tablets, count):
    X, y, ratios, covered = tablets[0], tablets[1][:, 7::40], [], []
    for seed in range(500, 512):
        train, test = np.split(np.random.default_rng(seed).permutation(len(X)), [count])
        model = ReducedRankRegression().fit(X[train], y[train])
        peer = RidgeCV(np.logspace(-6, 3, 28)).fit(X[train], y[train])
        ratios.append(rms(model.predict(X[test]) - y[test]) / rms(peer.predict(X[test]) - y[test]))
        covered.append(coverage(model, X[test], y[test]))
    assert max(ratios) < 1.4
    assert np.mean(ratios) < 1.05
    assert np.mean(covered) >= 0.9


@pytest.mark.parametrize(("count", "size"), [(47, 45), (300, 290), (40, 8)])
@pytest.mark.parametrize("times", [2, 700])
def test_weights_and_repeats_are_no_new_evidence(count, size, times, rng):
    X = normal(rng, count, size)
    y = X @ normal(rng, size, 3) / np.sqrt(size) + 0.5 * normal(rng, count, 3)
    expected = ReducedRankRegression().fit(X, y).predict(2 * X, return_std=True)
    models = [ReducedRankRegression().fit(X, y, sample_weight=np.full(count, times))]
    if times * X.size < 2e6:
        models.append(ReducedRankRegression().fit(X.repeat(times, 0), y.repeat(times, 0)))
    for model in models:
        assert_close(model.predict(2 * X, return_std=True), np.array(expected), 1e-6)


def scanned(rng, X, y, scans, jitter):
    groups = np.arange(len(X)).repeat(scans)
    inputs, targets = (
        v[groups] + jitter * v.std(0) * normal(rng, *v[groups].shape) for v in (X, y)
    )
    return inputs, targets, groups


@pytest.mark.parametrize("seed", range(3))
def test_bars_come_from_the_folds_that_chose_the_ridge(seed):
    rng = np.random.default_rng(70 + seed)
    X = normal(rng, 2045, 35)
    y = X @ normal(rng, 35, 4) / 6 + 0.5 * normal(rng, len(X), 4)
    inputs, targets, groups = scanned(rng, X[:45], y[:45], 4, 0.01)
    model = ReducedRankRegression(cv=GroupKFold(5)).fit(inputs, targets, groups=groups)
    assert coverage(model, X[45:], y[45:]) >= 0.88
    expected = np.sqrt(model.search_["alpha_errors"].min() / 4)
    assert model.map_.summary()["expected_rms_error"] == pytest.approx(expected)


def test_bars_respect_time_order(rng):
    X = normal(rng, 200, 3)
    y = X @ [1, 2, 3] + normal(rng, 200) + np.linspace(0, 2, 200) ** 4
    drifting, plain = (
        ReducedRankRegression(alpha=1.0, cv=cv).fit(X, y) for cv in (TimeSeriesSplit(4), None)
    )
    errors = [
        Ridge(1.0).fit(X[train], y[train]).predict(X[test]) - y[test]
        for train, test in TimeSeriesSplit(4).split(X)
    ]
    assert drifting.map_.std == pytest.approx(rms(errors))
    assert drifting.map_.std > 1.1 * plain.map_.std


@pytest.mark.parametrize(
    ("items", "scans", "jitter"), [(50, 3, 0.01), (70, 2, 1e-4), (30, 90, 0.02)]
)
def test_replicates_count_once_with_no_groups_given(tablets, items, scans, jitter):
    rng = np.random.default_rng(items)
    X, y = tablets[0][:, ::3], tablets[1][:, 7::40]
    train, test = np.split(rng.permutation(len(X)), [items])
    inputs, targets, groups = scanned(rng, X[train], y[train], scans, jitter)
    model = ReducedRankRegression().fit(inputs, targets)
    grouped = ReducedRankRegression(cv=GroupKFold(5)).fit(inputs, targets, groups=groups)
    assert rms(model.predict(X[test]) - y[test]) < 1.15 * rms(grouped.predict(X[test]) - y[test])
    assert coverage(model, X[test], y[test]) >= 0.85


@pytest.mark.parametrize(("items", "scans"), [(35, 900), (400, 70)])
@pytest.mark.parametrize("is_shuffled", [False, True])
def test_replicates_count_once_however_many_the_rows(items, scans, is_shuffled, rng):
    X = normal(rng, items + 1000, 70)
    y = X @ normal(rng, 70, 3) / 8 + 0.5 * normal(rng, len(X), 3)
    order = rng.permutation(items * scans) if is_shuffled else slice(None)
    inputs = (X[:items].repeat(scans, axis=0) + 0.01 * normal(rng, items * scans, 70))[order]
    targets, test = y[:items].repeat(scans, axis=0)[order], (X[items:], y[items:])
    model, stream = ReducedRankRegression().fit(inputs, targets), ReducedRankRegression()
    once = ReducedRankRegression().fit(X[:items], y[:items])
    assert rms(model.predict(test[0]) - test[1]) < 1.1 * rms(once.predict(test[0]) - test[1])
    assert coverage(model, *test) >= 0.9
    for rows in np.array_split(np.arange(len(inputs)), 7):
        stream.partial_fit(inputs[rows], targets[rows])
    assert_close(stream.predict(test[0], True), np.array(model.predict(test[0], True)), 1e-7)


@pytest.mark.parametrize("count", [400, 25_000])
def test_rows_that_repeat_by_chance_are_independent(count, rng):
    X = rng.integers(0, 2, (count, 3)).astype(float)
    y = (X @ [1.0, -0.7, 0.4] + 0.7 * normal(rng, count) > 0.3).astype(float)
    model, plain = ReducedRankRegression().fit(X, y), Ridge(0.0).fit(X, y)
    assert model.coef_ == pytest.approx(plain.coef_, abs=0.02)
    assert model.map_.std == pytest.approx(rms(plain.predict(X) - y), rel=0.02)
    rows, weights = np.unique(np.c_[X, y], axis=0, return_counts=True)
    counted = ReducedRankRegression().fit(rows[:, :3], rows[:, 3], sample_weight=3 * weights)
    assert_close(counted.predict(X, True), np.array(model.predict(X, True)))


@pytest.mark.parametrize("kind", ["flags", "category", "idle"])
def test_sparse_rows_that_repeat_by_chance_are_independent(kind, rng):
    X = {
        "flags": lambda: 1.0 * (rng.random((9000, 60)) < 0.015),
        "category": lambda: np.eye(7)[rng.integers(7, size=9000)],
        "idle": lambda: normal(rng, 9000, 12) * (rng.random((9000, 1)) < 0.4),
    }[kind]()
    y = X @ normal(rng, X.shape[1]) * 2 + normal(rng, 9000)
    y = y * X.any(axis=1) if kind == "idle" else 1.0 * (y > 0.5)
    model, peer = (each.fit(X[:6000], y[:6000]) for each in (ReducedRankRegression(), RidgeCV()))
    error = rms(model.predict(X[6000:]) - y[6000:])
    assert error < 1.01 * rms(peer.predict(X[6000:]) - y[6000:])
    assert model.map_.std == pytest.approx(error, rel=0.06)


@pytest.mark.parametrize(("count", "clusters"), [(240, 12), (2500, 9), (24_000, 14)])
def test_bars_hold_within_tight_clusters(count, clusters, rng):
    total = count + 2000
    X = normal(rng, clusters, 16)[rng.integers(clusters, size=total)] + 0.03 * normal(
        rng, total, 16
    )
    y = X @ normal(rng, 16, 2) / 4 + normal(rng, total, 2)
    assert coverage(ReducedRankRegression().fit(X[:count], y[:count]), X[count:], y[count:]) > 0.92


def test_a_stream_deals_replicates_of_discrete_targets_into_the_same_folds(rng):
    X = normal(rng, 60, 25)
    inputs, y = scanned(rng, X, X, 3, 0.01)[0], 1.0 * (X[:, 0] + normal(rng, 60) > 0).repeat(3)
    stream = ReducedRankRegression()
    for rows in np.array_split(rng.permutation(180), 4):
        stream.partial_fit(inputs[rows], y[rows])
    assert_close(
        stream.predict(X, True), np.array(ReducedRankRegression().fit(inputs, y).predict(X, True))
    )


@pytest.mark.parametrize("count", [9, 25])
def test_a_column_that_resembles_its_input_does_not_cost_the_others(count, rng):
    X = normal(rng, count + 200, 3) * [1e4, 1, 1]
    y = np.c_[X[:, 0] + 2e3 * normal(rng, len(X)), 3 * X[:, 2] + 20, -2 * X[:, 1]]
    y += 0.05 * normal(rng, *y.shape)
    model = ReducedRankRegression().fit(X[:count], y[:count])
    assert rms((model.predict(X[count:]) - y[count:])[:, 1:]) < 0.12


def test_four_clean_points_give_their_affine_map():
    corners, matrix = np.array([[0, 0], [80, 0], [0, 60], [80, 60.0]]), [[0.9, 0.2], [-0.2, 0.9]]
    model = ReducedRankRegression().fit(corners, corners @ matrix + [15, -5])
    assert_close(model.predict(3 * corners), 3 * corners @ matrix + [15, -5])


def test_a_handful_of_samples_still_removes_loud_noise(xrays, rng):
    model, test = Denoiser(noise=0.35).fit(xrays[0][700:704]), xrays[1][:100]
    assert rms(model.predict(rng.normal(test, 0.35)) - test) < 0.11


def test_bars_of_an_exact_target_cover_its_rounding(rng):
    X = rng.integers(0, 50, (300, 4)) + 1e3
    y = np.c_[X[:, 0] - X[:, 1] - 6, X[:, 2] + normal(rng, 300)]
    model = ReducedRankRegression().fit(X[:60], y[:60])
    assert coverage(model, X[60:], y[60:], (..., 0)) == 1
    assert model.map_.std[0] < 1e-9


def test_one_wild_sample_does_not_choose_the_ridge():
    table = statsmodels.api.datasets.star98.load_pandas().data.to_numpy()
    X, y, ratios = table[:, 2:], table[:, :2], []
    for seed in range(5000, 5015):
        train, test = np.split(np.random.default_rng(seed).permutation(len(X)), [180])
        peer = make_pipeline(StandardScaler(), RidgeCV(np.logspace(-4, 6, 41)))
        fits = (each.fit(X[train], y[train]) for each in (ReducedRankRegression(), peer))
        ours, theirs = (rms(each.predict(X[test]) - y[test]) for each in fits)
        ratios.append(ours / theirs)
    assert np.mean(ratios) < 1.05


def test_no_targets_unit_chooses_the_ridge_for_replicates(rng):
    X = normal(rng, 45, 20)
    y = X @ normal(rng, 20, 2) * [1, 0.05] + normal(rng, 45, 2) * [0.1, 1]
    inputs, targets, _ = scanned(rng, X, y, 3, 0.01)
    one, other = (ReducedRankRegression().fit(inputs, targets * s) for s in ([1e3, 1], [1, 1e3]))
    assert one.alpha_ == pytest.approx(other.alpha_)


@pytest.mark.parametrize("scans", [70, 460])
def test_many_frames_of_few_images_keep_their_prior(xrays, scans, rng):
    train, test = xrays[0][500:545, 4:22, 4:22], xrays[1][:100, 4:22, 4:22]
    frames = train.repeat(scans, axis=0) + 1e-3 * normal(rng, 45 * scans, 18, 18)
    once, model = (Denoiser(noise=0.05).fit(images) for images in (train, frames))
    assert model.evaluate(test).error < 1.1 * once.evaluate(test).error
    assert coverage(model, *model.map_.simulate(test, seed=0)) >= 0.9


def test_replicated_images_keep_their_prior(xrays, rng):
    train, test = xrays[0][300:340], xrays[1][:100]
    again = train.repeat(4, axis=0) + 1e-3 * normal(rng, 160, 28, 28)
    once, model = (Denoiser(noise=0.05).fit(images) for images in (train, again))
    assert model.evaluate(test).error < 1.05 * once.evaluate(test).error
    assert coverage(model, *model.map_.simulate(test, seed=0)) >= 0.9


@pytest.mark.parametrize("kind", ["line", "clusters", "factorial"])
def test_close_samples_are_not_always_replicates(kind, rng):
    X = {
        "line": np.linspace(0, 1, 200)[:, None],
        "clusters": rng.uniform(-10, 10, (10, 5)).repeat(20, axis=0) + normal(rng, 200, 5),
        "factorial": np.eye(10).repeat(20, axis=0),
    }[kind]
    y = X @ normal(rng, X.shape[1]) + 0.01 * normal(rng, 200)
    assert ReducedRankRegression().fit(X, y).map_.std == pytest.approx(0.01, rel=0.15)


@pytest.mark.parametrize("shape", [(40, 5), (15, 40)], ids=str)
def test_bars_grow_with_leverage(shape, rng):
    X, y, far = normal(rng, *shape), normal(rng, shape[0], 2), 6 * normal(rng, 9, shape[1])
    bars = ReducedRankRegression(alpha=2.0).fit(X, y).predict(far, return_std=True)[1]
    centred, far = X - X.mean(axis=0), far - X.mean(axis=0)
    inverse = np.linalg.inv(centred.T @ centred + 2 * np.eye(shape[1]))
    shares = bars**2 / (1 + 1 / len(X) + np.sum(far @ inverse * far, axis=1))[:, None]
    assert_close(shares, np.tile(shares[0], (9, 1)))


def crops(photographs, side, count, seed):
    greys = [photo.mean(axis=-1) if photo.ndim == 3 else 1.0 * photo for photo in photographs]
    options = {"max_patches": count // len(greys), "random_state": seed}
    return np.concatenate([extract_patches_2d(grey, (side, side), **options) for grey in greys])


@pytest.fixture(scope="module")
def photographs():
    data = skimage.data
    train, test = [data.camera(), data.coins(), data.chelsea()], [data.astronaut(), data.coffee()]
    return crops(train, 72, 36, 1), crops(test, 72, 20, 2)


@pytest.mark.parametrize("noise", [1.5, 4, 30])
@pytest.mark.parametrize("kind", ["denoiser", "auto", "moments", "blur", "pairs"])
def test_a_wide_map_is_no_worse_than_its_input(photographs, kind, noise, rng):
    train, test = photographs
    blur = rankmap.operators.GaussianBlur(sigma=0.6, size=3)
    seen, observed = (
        rng.normal(blur.apply(x) if kind == "blur" else x, noise) for x in photographs
    )
    model = {
        "denoiser": lambda: Denoiser(noise=noise).fit(train),
        "auto": lambda: Denoiser(noise="auto").fit(seen),
        "moments": lambda: Denoiser(noise=noise).fit(rankmap.Moments.from_samples(train)),
        "blur": lambda: InverseMap(operator=blur, noise=noise).fit(train),
        "pairs": lambda: ReducedRankRegression().fit(seen, train),
    }[kind]()
    assert rms(model.predict(observed) - test) <= 1.002 * rms(observed - test)
    assert coverage(model, observed, test) > 0.88


@pytest.mark.parametrize("count", [30, 70, 200])
def test_a_table_mapped_to_itself_is_no_worse_than_its_input(count, rng):
    clean = normal(rng, count + 500, 60) * np.geomspace(1, 30, 60)
    noisy = clean + 0.1 * normal(rng, *clean.shape)
    model = ReducedRankRegression().fit(noisy[:count], clean[:count])
    assert rms(model.predict(noisy[count:]) - clean[count:]) < 0.1 * 1.015
    trained = low_rank_part(model).evaluate(noisy[:count], clean[:count])
    assert trained.error == pytest.approx(model.risk_)


@pytest.mark.parametrize("kind", ["denoiser", "pairs"])
def test_what_is_passed_through_is_part_of_the_map(kind, rng, tmp_path, torch):
    clean = normal(rng, 25, 52, 52).cumsum(axis=1).cumsum(axis=2)
    noisy = clean + normal(rng, *clean.shape)
    model = Denoiser(noise=1) if kind == "denoiser" else ReducedRankRegression()
    model.fit(*((clean[:20],) if kind == "denoiser" else (noisy[:20], clean[:20])))
    assert model.map_.chosen["passthrough"] > 0
    new, outputs = noisy[20:], model.predict(noisy[20:])
    assert_close(new.reshape(5, -1) @ model.coef_.T + model.intercept_, outputs.reshape(5, -1))
    assert_close(model.predict(torch.tensor(new)).numpy(), outputs)
    assert_close(model.to_torch(torch.float64)(torch.tensor(new)).detach().numpy(), outputs)
    assert model.evaluate(new, clean[20:]).error == pytest.approx(
        np.sum((outputs - clean[20:]) ** 2) / 5
    )
    if kind == "denoiser":
        bias = np.sum((model.predict(clean[20:]) - clean[20:]) ** 2) / 5
        assert model.evaluate(clean[20:]).error == pytest.approx(bias + np.sum(model.coef_**2))

    low_rank = model.inverse_transform(model.transform(new))
    assert_close(model.with_rank(model.rank_).predict(new), low_rank)
    assert rms(outputs - clean[20:]) < rms(low_rank - clean[20:])
    model.save(tmp_path / "model.safetensors")
    for copy in rankmap.load(tmp_path / "model.safetensors"), pickle.loads(pickle.dumps(model)):
        assert_close(copy.predict(new, return_std=True), np.array(model.predict(new, True)), 1e-12)


def heavy_tailed(seed, count=36):
    rng, total = np.random.default_rng(seed), count + 1500
    images = normal(rng, total, 18) @ normal(rng, 18, 225) + 0.1 * normal(rng, total, 225)
    return np.split((images * np.exp(0.8 * normal(rng, total, 1))).reshape(-1, 15, 15), [count])


def test_the_prior_does_no_harm_under_heavy_tails():
    ratios = []
    for seed in range(900, 925):
        train, test = heavy_tailed(seed)
        default, plain = (Denoiser(noise=0.05 * train.std(), shrinkage=t) for t in ("auto", 0))
        ratios.append(
            default.fit(train).evaluate(test).error / plain.fit(train).evaluate(test).error
        )
    assert np.mean(ratios) < 1
    assert max(ratios) < 1.1


@pytest.mark.parametrize(("scale", "offset"), [(1, 1e4), (1e100, 0), (1e-100, 0), (1e-100, 1e4)])
def test_neither_a_background_nor_a_unit_changes_the_fit(scale, offset, rng):
    train, background = heavy_tailed(3)[0], offset * normal(rng, 15, 15)
    expected, model = Denoiser(noise=0.3).fit(train), Denoiser(noise=0.3 * scale)
    assert model.fit((train + background) * scale).shrinkage_ == pytest.approx(expected.shrinkage_)
    assert_close(model.coef_, expected.coef_, 1e-7)


@pytest.mark.parametrize("noise", [0.02, np.linspace(0.01, 0.1, 13)], ids=["white", "by entry"])
@pytest.mark.parametrize("rank", [None, 6])
def test_real_unknowns_get_the_best_real_linear_map(noise, rank, rng, tmp_path, torch):
    signals = normal(rng, 400, 24).cumsum(axis=1)
    model = InverseMap(operator=np.fft.rfft, noise=noise, shrinkage=0, rank=rank).fit(signals)
    matrix = np.fft.rfft(np.eye(24))
    parts = InverseMap(
        operator=np.hstack([matrix.real, matrix.imag]).T,
        noise=np.tile(noise * np.ones(13), 2) / np.sqrt(2),
        shrinkage=0,
        rank=rank,
    ).fit(signals)
    observed, clean = model.map_.simulate(normal(rng, 300, 24).cumsum(axis=1), seed=1)
    outputs = model.predict(observed)
    assert outputs.dtype == float
    assert_close(outputs, parts.predict(np.hstack([observed.real, observed.imag])))
    assert_close(model.inverse_transform(model.transform(observed)), outputs)
    assert_close((observed @ model.coef_.T + model.intercept_).real, outputs)
    assert_close(model.to_torch(torch.float64)(torch.tensor(observed)).detach().numpy(), outputs)
    assert model.evaluate(clean).error == pytest.approx(parts.evaluate(clean).error)
    assert 0.92 < coverage(model, observed, clean) < 0.98
    assert 0.7 < np.median(model.novelty(observed)) < 1.6
    if rank is None:
        assert rms(outputs - clean) <= 1.01 * rms(np.fft.irfft(observed) - clean)
    model.save(tmp_path / "model.safetensors")
    assert_close(rankmap.load(tmp_path / "model.safetensors").predict(observed), outputs)


def test_no_mode_is_dropped_where_no_filter_can_replace_it(rng):
    signals = normal(rng, 40, 2700)
    model = InverseMap(operator=np.fft.rfft, noise=1.0).fit(signals[:30])
    observed, clean = model.map_.simulate(signals[30:], seed=0)
    assert rms(model.predict(observed) - clean) < 1.01 * rms(np.fft.irfft(observed) - clean)


@pytest.mark.parametrize("noise", [PoissonNoise(1), PoissonNoise(2, sigma=3)], ids=str)
@pytest.mark.parametrize("blurred", [False, True])
def test_bars_follow_photon_noise_in_dark_and_bright_parts(fashion, noise, blurred, tmp_path):
    train, test = fashion[2000:5000, ::2, ::2], fashion[:300, ::2, ::2]
    blur = rankmap.operators.GaussianBlur(sigma=0.5, size=3)
    model = InverseMap(operator=blur, noise=noise) if blurred else Denoiser(noise=noise)
    observed, clean = model.fit(train).map_.simulate(test, seed=4)
    signal = blur.apply(clean) if blurred else clean
    variance = noise.gain * signal.mean() + noise.sigma**2
    assert np.mean((observed - signal) ** 2) == pytest.approx(variance, rel=0.03)
    model.save(tmp_path / "model.safetensors")
    for each in model, rankmap.load(tmp_path / "model.safetensors"):
        assert coverage(each, observed, clean, clean < 20) >= 0.9
        assert 0.9 <= coverage(each, observed, clean, clean > 180) < 0.99
    assert model.evaluate(test).error == pytest.approx(
        model.evaluate(observed, clean).error, rel=0.05
    )


@pytest.mark.parametrize("kind", ["regression", "denoiser"])
def test_a_stream_keeps_the_rows_that_one_fit_keeps(kind, rng):
    X = normal(rng, 3000, 80).cumsum(axis=1) * rng.lognormal(0, 0.7, (3000, 1))
    data = (X, X[:, ::9] + 20 * normal(rng, 3000, 9)) if kind == "regression" else (X,)
    whole, stream = (ReducedRankRegression() if data[1:] else Denoiser(noise=1) for _ in range(2))
    for rows in np.split(rng.permutation(3000), [1, 40, 700, 2900]):
        stream.partial_fit(*(side[rows] for side in data))
    assert_close(stream.predict(X, return_std=True), np.array(whole.fit(*data).predict(X, True)))


def test_a_pickled_stream_has_its_map_and_goes_on_from_its_moments():
    train, test = heavy_tailed(5)
    stream = Denoiser(noise=0.3).partial_fit(train)
    packed = pickle.dumps(stream)
    assert all(sample.ravel()[:4].tobytes() not in packed for sample in train)
    copy = pickle.loads(packed)
    assert_close(copy.predict(test), Denoiser(noise=0.3).fit(train).predict(test), 0)
    moments = rankmap.Moments.from_samples(np.vstack([train, test[:9]]))
    assert_close(copy.partial_fit(test[:9]).coef_, Denoiser(noise=0.3).fit(moments).coef_)


@pytest.mark.parametrize("count", [31, 32, 33])
def test_a_residual_that_is_small_by_luck_does_not_remove_the_ridge(count):
    for seed in range(40):
        rng = np.random.default_rng([count, seed])
        X, matrix = normal(rng, count + 200, 30), normal(rng, 30) / np.sqrt(30)
        y = X @ matrix + 0.6 * normal(rng, len(X))
        models = ReducedRankRegression(), ReducedRankRegression(alpha=0.6**2 * 30)
        found, best = (
            rms(m.fit(X[:count], y[:count]).predict(X[count:]) - y[count:]) for m in models
        )
        assert found < 2 * best


@pytest.mark.parametrize("shape", [(150, 25), (35, 80)], ids=str)
@pytest.mark.parametrize("kind", ["lognormal", "one heavy"])
def test_bars_allow_for_uneven_weights(shape, kind, rng):
    (count, size), ratios = shape, []
    for _ in range(8):
        X = normal(rng, count + 300, size)
        y = X @ normal(rng, size, 4) / np.sqrt(size) + 0.5 * normal(rng, len(X), 4)
        weights = rng.lognormal(0, 1.5, count) if kind == "lognormal" else [700] + [1] * (count - 1)
        model = ReducedRankRegression().fit(X[:count], y[:count], sample_weight=weights)
        outputs, bars = model.predict(X[count:], return_std=True)
        ratios.append(rms(bars) / rms(outputs - y[count:]))
    assert 0.92 < np.mean(ratios) < 1.25


def test_inputs_in_tiny_units_do_not_make_repeats_of_equal_targets(rng):
    X, y = normal(rng, 50, 70), rng.integers(0, 3, 50)
    usual, tiny = (
        ReducedRankRegression().fit(X * s, y).predict(2 * X * s, True) for s in (1, 1e-30)
    )
    assert_close(tiny, np.array(usual), 1e-6)


@pytest.mark.parametrize(
    ("scans", "jitter"),
    [([4] * 30, 0.25), ([6] * 5, 0.01), ([2] * 2 + [1] * 35, 0.01)],
    ids=["loose", "few items", "few twins"],
)
def test_replicates_of_other_forms_count_once(scans, jitter, rng):
    X = normal(rng, len(scans), 90).repeat(scans, axis=0) + jitter * normal(rng, sum(scans), 90)
    y = normal(rng, len(scans), 6).repeat(scans, axis=0) + 1e-3 * normal(rng, sum(scans), 6)
    assert coverage(ReducedRankRegression().fit(X, y), *np.hsplit(normal(rng, 500, 96), [90])) > 0.9


def test_scans_that_share_an_assay_are_replicates(tablets, rng):
    X, y = tablets[0], tablets[1][:, 11::90]
    train, test = np.split(rng.permutation(len(X)), [70])
    scans = X[train].repeat(3, axis=0) * (1 + 0.005 * normal(rng, 210, 1))
    scans += 1e-4 * normal(rng, *scans.shape)
    model = ReducedRankRegression().fit(scans, y[train].repeat(3, axis=0))
    once = ReducedRankRegression().fit(X[train], y[train])
    assert rms(model.predict(X[test]) - y[test]) < 1.15 * rms(once.predict(X[test]) - y[test])
    assert coverage(model, X[test], y[test]) >= 0.88


@pytest.mark.parametrize("kind", ["no offset", "uneven noise", "three pairs"])
def test_other_wide_maps_are_no_worse_than_their_input(photographs, kind, rng):
    train, test = photographs
    noise = rng.uniform(0.5, 8, (72, 72)) if kind == "uneven noise" else 4
    if kind == "three pairs":
        model = ReducedRankRegression().fit(rng.normal(train[::12], noise), train[::12])
    else:
        model = Denoiser(noise=noise, affine=kind != "no offset").fit(train)
    observed = rng.normal(test, noise)
    assert rms(model.predict(observed) - test) <= 1.002 * rms(observed - test)
    assert coverage(model, observed, test) > 0.88


def few_sample_fit(kind, train, noise, rng):
    """Return a fitted model, and the way from clean samples to its inputs."""
    blur = rankmap.operators.GaussianBlur(sigma=0.6, size=3)

    def observed(clean):
        return rng.normal(blur.apply(clean) if kind == "blur" else clean, noise)

    if kind == "pairs":
        return ReducedRankRegression().fit(observed(train), train), observed
    model = InverseMap(operator=blur, noise=noise) if kind == "blur" else Denoiser(noise=noise)
    return model.fit(train), observed


@pytest.mark.parametrize("count", [1, 3, 5, 8, 14])
@pytest.mark.parametrize("kind", ["denoiser", "blur", "pairs"])
@pytest.mark.parametrize("images", ["patches", "digits"])
def test_a_handful_of_samples_gives_a_map_no_worse_than_its_input(images, kind, count, rng):
    if images == "patches":
        samples, noise = crops([skimage.data.coins(), skimage.data.astronaut()], 11, 600, 5), 3
    else:
        samples, noise = load_digits().images[1000:], 0.1
    ratios, covered = [], []
    for _ in range(5):
        train, test = np.split(rng.permutation(samples)[: count + 150], [count])
        model, observed = few_sample_fit(kind, train, noise, rng)
        inputs = observed(test)
        ratios.append(rms(model.predict(inputs) - test) / rms(inputs - test))
        covered.append(coverage(model, inputs, test))
    assert np.mean(ratios) < 1.02
    assert np.mean(covered) > 0.88


@pytest.mark.parametrize("kind", ["denoiser", "blur", "pairs"])
@pytest.mark.parametrize("count", [2, 6])
def test_a_map_that_leans_toward_its_input_is_still_one_map(kind, count, rng, tmp_path):
    detail = normal(rng, count + 20, 9, 9)
    detail[1:count] /= 10
    train, test = np.split(100 + 60 * normal(rng, count + 20, 1, 1) + detail, [count])
    model, observed = few_sample_fit(kind, train, 2, rng)
    assert 0.5 < model.map_.chosen["passthrough"] <= 1
    inputs = observed(test)
    outputs = model.predict(inputs)
    assert_close(inputs.reshape(20, -1) @ model.coef_.T + model.intercept_, outputs.reshape(20, -1))
    assert model.evaluate(inputs, test).error == pytest.approx(np.sum((outputs - test) ** 2) / 20)
    model.save(tmp_path / "model.safetensors")
    for copy in rankmap.load(tmp_path / "model.safetensors"), pickle.loads(pickle.dumps(model)):
        assert_close(copy.predict(inputs, return_std=True), np.array(model.predict(inputs, True)))


def test_few_samples_that_show_their_whole_span_keep_their_gain(rng):
    clean = normal(rng, 108, 2) @ normal(rng, 2, 90)
    model = Denoiser(noise=0.1).fit(clean[:8])
    assert rms(model.predict(rng.normal(clean[8:], 0.1)) - clean[8:]) < 0.02


def test_targets_that_were_constant_do_not_choose_the_ridge(rng):
    clean = normal(rng, 400, 40)
    clean[:60, :4] = 0.0
    noisy = clean + np.where(np.arange(40) < 4, 1e-3, 0.1) * normal(rng, 400, 40)
    model = ReducedRankRegression().fit(noisy[:60], clean[:60])
    assert rms((model.predict(noisy[60:]) - clean[60:])[:, 4:]) < 0.1 * 1.05


def test_flat_regions_show_the_noise_however_many_the_samples(rng):
    patches = extract_patches_2d(
        1.0 * skimage.data.camera(), (8, 8), max_patches=21_000, random_state=0
    )
    patches *= rng.choice([0, 1], (len(patches), 1, 1))
    noisy, stream = rng.normal(patches, 2), Denoiser(noise="auto")
    for batch in np.array_split(noisy[::-1], 3):
        stream.partial_fit(batch)
    assert Denoiser(noise="auto").fit(noisy).noise_ == pytest.approx(stream.noise_)
    assert stream.noise_ == pytest.approx(2, rel=0.2)


@pytest.mark.parametrize("kind", ["even weights", "uneven weights", "frames"])
def test_neither_weights_nor_replicates_hide_the_noise(photographs, kind, rng):
    train, test = (images[:, :20, :20] for images in photographs)
    weights = {"even weights": np.full(36, 5), "uneven weights": rng.lognormal(0, 1, 36)}.get(kind)
    noisy = rng.normal(train.repeat(4 if kind == "frames" else 1, axis=0), 2)
    model, observed = Denoiser(noise="auto").fit(noisy, sample_weight=weights), rng.normal(test, 2)
    assert model.noise_ == pytest.approx(2, rel=0.25)
    assert rms(model.predict(observed) - test) < 1.03 * rms(observed - test)


def test_pixels_that_were_dark_so_far_may_light_up(rng):
    train, test = np.split(load_digits().images[900:], [30])
    assert rms(Denoiser(noise=0.05).fit(train).predict(rng.normal(test, 0.05)) - test) < 0.051


@pytest.mark.parametrize("noise", [0.01, "auto"])
def test_a_dark_surround_does_not_spoil_a_wide_denoiser(noise, rng):
    phantoms = rankmap.tomography.random_phantoms(90, (54, 54), seed=8)
    noisy = rng.normal(phantoms, 0.01)
    model = Denoiser(noise=noise).fit((noisy if noise == "auto" else phantoms)[:70])
    assert rms(model.predict(noisy[70:]) - phantoms[70:]) < 0.01 * 1.02


def test_black_samples_do_not_pass_for_proof_of_low_rank(rng):
    train, test = np.split(crops([skimage.data.coins()], 9, 209, 6), [9])
    train[:4] = 0.0
    observed = rng.normal(test, 2)
    assert rms(Denoiser(noise=2).fit(train).predict(observed) - test) < 1.01 * rms(observed - test)


@pytest.mark.parametrize("count", [17, 45, 120])
@pytest.mark.parametrize("kind", ["denoiser", "pairs"])
def test_entries_that_are_nearly_always_dark_may_light_up(fashion, kind, count, rng):
    samples, ratios = 1.0 * fashion[6000:, 1::3, ::3].reshape(4000, -1), []
    for _ in range(5):
        train, test = np.split(rng.permutation(samples)[: count + 600], [count])
        model, observed = few_sample_fit(kind, train, 2, rng)
        inputs = observed(test)
        ratios.append(rms(model.predict(inputs) - test) / rms(inputs - test))
    assert np.mean(ratios) < 1.005


@pytest.mark.parametrize("count", [4, 5, 7, 12])
def test_a_lucky_fit_of_few_pairs_does_not_replace_the_input(count, rng):
    table, ratios = load_breast_cancer().data, []
    for _ in range(12):
        train, test = np.split(rng.permutation(table), [count])
        model, observed = few_sample_fit("pairs", train, 0.05, rng)
        inputs = observed(test)
        ratios.append(rms(model.predict(inputs) - test) / rms(inputs - test))
    assert max(ratios) < 1.01


def test_a_few_small_eigenvalues_are_no_floor_of_noise(rng):
    for _ in range(30):
        noisy = rng.normal(rng.permutation(load_iris().data)[:17], 0.02)
        assert Denoiser(noise="auto").fit(noisy).noise_ < 0.03


@pytest.mark.parametrize("is_stream", [False, True])
def test_an_autoencoders_bars_see_replicates_among_very_many_rows(is_stream, rng):
    items = normal(rng, 2030, 60) * np.geomspace(1, 0.2, 60)
    scans = items[:30].repeat(800, axis=0) + 1e-3 * normal(rng, 24_000, 60)
    model = rankmap.Autoencoder(rank=12)
    for batch in np.split(rng.permutation(scans), 4 if is_stream else 1):
        model.partial_fit(batch)
    assert coverage(model, items[30:], items[30:]) > 0.9


@pytest.mark.parametrize(("items", "scans"), [(24, 1), (24, 6), (55, 1), (55, 4), (150, 1)])
@pytest.mark.parametrize("rank", [4, 11, 18])
def test_an_autoencoder_expects_the_error_of_new_samples(items, scans, rank, rng):
    samples = normal(rng, items + 1000, 50).cumsum(axis=1)
    train = samples[:items].repeat(scans, axis=0) + 1e-3 * normal(rng, items * scans, 50)
    model, test = rankmap.Autoencoder(rank=rank).fit(train), samples[items:]
    assert rms(model.map_.std) == pytest.approx(rms(model.predict(test) - test), rel=0.2)


@pytest.mark.parametrize("count", [3, 4, 5])
def test_a_few_pairs_do_not_give_back_an_unrelated_input(count, rng):
    flowers, errors = load_iris().data, []
    for _ in range(15):
        train, test = np.split(rng.permutation(flowers), [count])
        model = ReducedRankRegression().fit(train[:, :2], train[:, 2:])
        errors.append(rms(model.predict(test[:, :2]) - test[:, 2:]))
    assert np.median(errors) < 1.1 * rms(flowers[:, 2:] - flowers[:, 2:].mean(axis=0))


@pytest.mark.parametrize("count", [4, 7])
def test_a_few_standards_carry_spectra_to_another_instrument(tablets, count, rng):
    for _ in range(6):
        standards = rng.permutation(400)[:count]
        model = ReducedRankRegression().fit(*(side[standards] for side in tablets))
        assert rms(model.predict(tablets[0]) - tablets[1]) < 0.6 * rms(tablets[0] - tablets[1])


@pytest.mark.parametrize("count", [2, 3])
def test_a_few_samples_fill_what_a_mask_hides(xrays, count, rng):
    mask = rankmap.operators.Mask((28, 28), rng.random((28, 28)) < 0.85)
    model = InverseMap(operator=mask, noise=0.01).fit(xrays[0][900 : 900 + count])
    observed, clean = model.map_.simulate(xrays[1][:60], seed=0)
    filled = np.where(mask.keep, observed, xrays[0][900 : 900 + count].mean(axis=0))
    assert rms(model.predict(observed) - clean) < rms(filled - clean)


@pytest.mark.parametrize("count", [4, 9, 70])
@pytest.mark.parametrize("gain", [0.5, 40])
def test_a_change_of_units_is_learned_exactly(xrays, gain, count):
    train, test = xrays[0][1200 : 1200 + count], xrays[1][:20]
    assert_close(ReducedRankRegression().fit(train, gain * train).predict(test), gain * test, 1e-6)


def test_dark_pixels_keep_the_gain_of_the_others():
    train, test = np.split(load_digits().images[300:400], [14])
    model = ReducedRankRegression(affine=False).fit(train, 1.4 * train)
    assert_close(model.predict(test), 1.4 * test, 1e-6)


def test_a_constant_target_does_not_copy_its_input(rng):
    X = normal(rng, 40, 5)
    y = np.where(np.arange(5) == 2, 7.0, X)
    assert_close(ReducedRankRegression().fit(X[:9], y[:9]).predict(X[9:]), y[9:], 1e-6)


@pytest.mark.parametrize("count", [7, 15])
def test_a_true_border_stays_dark_under_a_blur(xrays, count):
    framed = xrays[0][1500:1560] * (np.arange(28) > 2)
    blur = rankmap.operators.GaussianBlur((28, 28), sigma=1)
    model = InverseMap(operator=blur, noise=0.01).fit(framed[:count])
    assert not model.predict(model.map_.simulate(framed[30:], seed=0)[0])[..., :3].any()
