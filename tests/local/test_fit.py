"""What a fit achieves, on samples that it has not seen."""

import numpy as np
import pytest
import xarray as xr
from scipy import ndimage
from sklearn.base import clone
from threadpoolctl import threadpool_limits

import rankmap
from rankmap import LocalMap
from rankmap.operators import Convolution, Downsample, Fourier, GaussianBlur, Mask, Radon

QUICK = {"patch": 5, "experts": 12, "stages": 1}
HALF = np.random.default_rng(0).random((48, 48)) < 0.5


def rms(outputs, targets):
    return np.sqrt(np.mean((np.asarray(outputs) - targets) ** 2))


def test_a_cascade_beats_the_best_gaussian_filter_and_reports_its_error(denoiser, phantoms):
    noisy, clean = denoiser.simulate(phantoms, seed=0)
    error = rms(denoiser.predict(noisy), clean)
    filtered = (ndimage.gaussian_filter(noisy, (0, width, width)) for width in (1, 1.3, 1.6, 2))
    assert error < 0.9 * min(rms(each, clean) for each in filtered)
    assert denoiser.summary()["expected_rms_error"] == pytest.approx(error, rel=0.15)
    evaluation = denoiser.evaluate(noisy, clean)
    assert np.sqrt(evaluation.error / evaluation.size) == pytest.approx(error)


@pytest.mark.parametrize(
    "operator",
    [
        GaussianBlur(sigma=1.0),
        Convolution(kernel=np.eye(3), mode="constant"),
        Downsample(factor=2),
        Downsample(factor=(3, 1), method="first") @ GaussianBlur(),
        Radon((48, 48), 16),
        Mask((48, 48), HALF),
        Fourier((48, 48), HALF | (np.hypot(*np.meshgrid(*[np.fft.fftfreq(48)] * 2)) < 0.1)),
    ],
    ids=lambda operator: type(operator).__name__,
)
def test_any_operator_is_undone_better_than_by_its_baseline(phantoms, operator, tmp_path):
    LocalMap(operator, 0.1, **QUICK).fit(phantoms[:12]).save(tmp_path / "map")
    model = rankmap.load(tmp_path / "map")
    observed, clean = model.simulate(phantoms[30:], seed=0)
    assert rms(observed - operator.apply(clean), 0).real < 0.11
    plain = rms(model.baseline(observed), clean)
    assert rms(model.predict(observed), clean) < 0.97 * plain < 0.5 * clean.std()


def test_pairs_may_have_noisy_targets_other_units_and_mixed_sizes(phantoms, rng):
    def noisy(images):
        return [image + rng.normal(0, 1, image.shape) for image in images]

    clean = [image[: 30 + index % 3 * 9] for index, image in enumerate(phantoms[:30])]
    model = LocalMap(**QUICK).fit([1e4 + 50 * image for image in noisy(clean)], noisy(clean))
    restored = model.predict(1e4 + 50 * np.array(noisy(phantoms[30:])))
    assert rms(restored, phantoms[30:]) < 0.45


@pytest.mark.parametrize(
    "operator",
    [GaussianBlur(), Mask((48, 48), HALF), Fourier((48, 48), HALF)],
    ids=lambda operator: type(operator).__name__,
)
def test_pairs_with_an_operator_may_have_other_units(phantoms, rng, operator):
    observed = operator.apply(phantoms[:8])
    observed += rng.normal(0, 0.1, observed.shape)
    usual, other = (
        rms(
            LocalMap(operator, **QUICK).fit(seen[:6], phantoms[:6]).predict(seen[6:]), phantoms[6:8]
        )
        for seen in (observed, 100 + 10 * observed)
    )
    assert other == pytest.approx(usual, rel=0.03)


def test_a_blur_of_integers_allows_for_their_rounding(phantoms):
    clean, blur = (phantoms * 255 / phantoms.max()).astype(np.uint8), GaussianBlur(sigma=1.5)
    stored = blur.apply(clean[30:]).round().astype(np.uint8)
    restored = LocalMap(blur, **QUICK).fit(clean[:6]).predict(stored)
    assert rms(restored, clean[30:]) < 0.7 * rms(1.0 * stored, clean[30:])


def test_lists_of_fields_are_paired_by_label_and_keep_their_labels(phantoms, rng):
    places = {"y": np.arange(48), "x": np.arange(48) / 2}
    noisy, clean = (
        [xr.DataArray(image, places) for image in side]
        for side in (phantoms[:4] + rng.normal(size=(4, 48, 48)), phantoms[:4])
    )
    turned = LocalMap(**QUICK).fit(noisy, [field[::-1].T for field in clean])
    plain = LocalMap(**QUICK).fit(np.array(noisy), phantoms[:4])
    (restored,) = turned.predict(noisy[:1])
    xr.testing.assert_equal(restored, noisy[0].copy(data=plain.predict(np.array(noisy[:1]))[0]))


def test_pairs_with_smaller_inputs_give_an_enlargement(phantoms):
    small = phantoms.reshape(-1, 24, 2, 24, 2).mean(axis=(2, 4))
    model = LocalMap(**QUICK).fit(small[:30], phantoms[:30, :47])
    cubic = ndimage.zoom(small[30:], (1, 2, 2), grid_mode=True, mode="reflect")
    assert rms(model.predict(small[30:]), phantoms[30:]) < 0.95 * rms(cubic, phantoms[30:])


def test_a_volume_map_beats_a_map_for_slices(rng):
    volumes = 1.0 * (ndimage.gaussian_filter(rng.normal(size=(2, 32, 32, 32)), (0, 3, 3, 3)) > 0)
    settings = {"noise": 0.5, "patch": 4, "experts": 4, "stages": 1}
    whole, sliced = LocalMap(**settings).fit(volumes[:1]), LocalMap(**settings).fit(volumes[0])
    noisy = volumes[1] + rng.normal(0, 0.5, volumes[1].shape)
    assert rms(whole.predict([noisy])[0], volumes[1]) < 0.92 * rms(
        sliced.predict(noisy), volumes[1]
    )


def test_channels_help_one_another(phantoms, rng):
    colour = phantoms[..., None] * [1.0, 0.9, 1.1]
    noisy = colour[30:] + rng.normal(size=colour[30:].shape)
    model = LocalMap(noise=1.0, **QUICK).fit(colour[:8])
    joint = model.predict(noisy)
    with pytest.warns(rankmap.UnlikeInputWarning, match="times the noise"):
        model.predict(noisy[..., [0, 0, 0]])
    grey = LocalMap(noise=1.0, **QUICK).fit(phantoms[:8]).predict(noisy[..., 0])
    assert rms(joint[..., 0], phantoms[30:]) < 0.85 * rms(grey, phantoms[30:])


def test_signals_get_a_cascade_by_default(rng):
    steps = np.cumsum(rng.normal(size=(4, 2000)) * (rng.random((4, 2000)) < 0.02), axis=1)
    model = LocalMap(noise=0.5).fit(steps[:3]).map_
    noisy, clean = model.simulate(steps[3:], seed=0)
    assert rms(model.predict(noisy), clean) < 0.95 * rms(model.baseline(noisy), clean)


def test_one_small_image_gives_a_single_linear_map(phantoms):
    model = LocalMap(noise=1.0).fit(phantoms[:1])
    assert model.map_.summary()["experts"] == [1]
    assert model.score(phantoms[30:]) > 0.85


def test_pairs_that_cannot_be_improved_are_left_alone(rng):
    images = rng.random((3, 30, 30))
    model = LocalMap().fit(images, images)
    assert model.map_.summary()["stages"] == 0
    np.testing.assert_allclose(model.predict(images), images, atol=1e-6)


@pytest.mark.parametrize("shape", [(1, 1, 1), (1, 3, 7), (2, 20, 20), (1, 2)])
def test_constant_and_tiny_samples_are_no_trouble(shape):
    model = LocalMap(noise=0.1).fit(np.full(shape, 7, np.uint8))
    np.testing.assert_allclose(model.predict([np.full(shape[1:], 7.0)])[0], 7, atol=0.1)


@pytest.mark.parametrize(("scale", "offset"), [(1e-30, 0), (1e25, 0), (1e-6, 1e3)])
def test_units_do_not_matter(phantoms, rng, scale, offset):
    noisy, settings = phantoms[30:] + rng.normal(size=(10, 48, 48)), QUICK | {"experts": 1}
    usual = LocalMap(noise=1.0, **settings).fit(phantoms[:4]).predict(noisy)
    model = LocalMap(noise=scale, **settings).fit(offset + scale * phantoms[:4])
    restored = (model.predict(offset + scale * noisy) - offset) / scale
    np.testing.assert_allclose(restored, usual, atol=1e-3)


def test_the_seed_alone_settles_the_model(phantoms):
    estimator, results = LocalMap(noise=1.0, **QUICK | {"stages": 2}), []
    for threads, seed in (1, 5), (2, 5), (1, 6):
        with threadpool_limits(threads):
            model = clone(estimator).set_params(random_state=seed).fit(phantoms[:4])
        results.append(
            model.predict(phantoms[30:32] + np.random.default_rng(0).normal(size=(48, 48)))
        )
    np.testing.assert_array_equal(results[0], results[1])
    assert not np.array_equal(results[0], results[2])


def test_bars_cover_95_percent_in_flat_parts_and_at_edges(denoiser):
    fresh = rankmap.tomography.random_phantoms(40, (48, 48), seed=2, disk=False)
    noisy, clean = denoiser.simulate(fresh, seed=0)
    restored, bars = denoiser.predict(noisy, return_std=True)
    slopes = ndimage.gaussian_gradient_magnitude(clean, 1, axes=(1, 2))
    flat, steep = slopes <= np.quantile(slopes, 0.3), slopes >= np.quantile(slopes, 0.7)
    for where in flat, steep:
        assert 0.92 < (abs(restored - clean) < 1.96 * bars)[where].mean() < 0.98
    assert bars[steep].mean() > 1.3 * bars[flat].mean()


def test_bars_follow_the_intensity_under_photon_noise(rng):
    levels = np.geomspace(10, 1000, 30)[:, None, None] * np.ones((32, 32))
    model = LocalMap(noise=rankmap.PoissonNoise(gain=2), **QUICK).fit(levels).map_
    noisy, clean = model.simulate(levels[[2, -3]].repeat(2, axis=1), seed=0)
    restored, bars = model.predict(noisy, return_std=True)
    np.testing.assert_allclose(noisy.var(axis=(1, 2)), 2 * clean[:, 0, 0], rtol=0.15)
    np.testing.assert_allclose(
        bars.mean(axis=(1, 2)), (restored - clean).std(axis=(1, 2)), rtol=0.35
    )
    assert bars[1].mean() > 4 * bars[0].mean()


@pytest.mark.parametrize(
    ("arguments", "settings", "message"),
    [
        (lambda x: [x], {}, "nothing to undo"),
        (lambda x: [x], {"noise": -1}, "noise is -1"),
        (lambda x: [x], {"noise": 1, "patch": (4, 4, 4)}, "patch has 3 lengths"),
        (lambda x: [x], {"noise": 1, "experts": 0}, "experts is 0"),
        (lambda x: [x], {"noise": 1, "patch": 3, "rank": 10}, "rank is 10"),
        (lambda x: [x], {"operator": np.flip}, "no adjoint"),
        (lambda x: [[]], {"noise": 1}, "no samples"),
        (lambda x: [x[0, 0]], {"noise": 1}, r"\[signal\]"),
        (lambda x: [x.T], {"noise": 1}, r"like one image.*\[image\]"),
        (lambda x: [x * 1e-200], {"noise": 1e-200}, "too small to square"),
        (lambda x: [x * 1j], {"noise": 1}, "restores real values"),
        (lambda x: [[x[0], x[:3].T]], {"noise": 1}, "not the axes or the channels"),
        (lambda x: [[x[0], x[1, :40]]], {"operator": Radon((48, 48), 4)}, "only 48×48"),
        (lambda x: [[x[0], x[1] * np.nan]], {"noise": 1}, "sample 1 of X holds nan"),
        (lambda x: [x, x], {"noise": 1}, "Leave out noise"),
        (lambda x: [x, x[:2]], {}, "3 samples, but y has 2"),
        (lambda x: [x[:, :32], x], {}, "pair 0 does not match"),
        (lambda x: [x, x[..., None] * [1, 1, 1]], {}, "same axes and channels"),
    ],
)
def test_bad_input_is_refused_by_name(phantoms, arguments, settings, message):
    with pytest.raises((ValueError, TypeError), match=message):
        LocalMap(**settings).fit(*arguments(phantoms[:3]))
