"""Applying a local map to inputs of any size and form."""

import tracemalloc
import warnings
from dataclasses import replace

import dask.array as da
import numpy as np
import pytest
from scipy import ndimage

import rankmap
from rankmap._local import crops, stage, tiles
from rankmap.operators import Convolution, Downsample


@pytest.fixture
def small_tiles(monkeypatch):
    def shrink():
        monkeypatch.setattr(tiles, "WORKING_VALUES", 2**13)
        monkeypatch.setattr(stage, "BAND_VALUES", 2**15)

    return shrink


def assert_same(first, second):
    # Rounding differs with the shape of a product, and can tip a tie between two experts.
    assert np.mean(abs(np.asarray(first) - second) > 1e-4) < 1e-3


@pytest.mark.parametrize(
    "operator",
    [
        None,
        Downsample(factor=(2, 3)),
        *(Convolution(None, [[0.7, 0], [0, 0.3]], mode) for mode in ("wrap", "mirror")),
    ],
    ids=["noise", "downsample", "wrap", "mirror"],
)
def test_tiles_give_the_untiled_result(denoiser, phantoms, large, small_tiles, operator):
    estimator = rankmap.LocalMap(operator, 0.3, patch=4, experts=8, stages=2)
    model = denoiser if operator is None else estimator.fit(phantoms[:6]).map_
    observed, _ = model.simulate([large], seed=0)
    whole = model.predict(observed, return_std=True)
    small_tiles()
    assert len(list(model.tiles(observed[0]))) >= 4
    assert_same(model.predict(observed, return_std=True), whole)
    lazy = model.predict(da.from_array(observed[0][None], chunks=64), return_std=True)
    assert_same(da.compute(*lazy), whole)


@pytest.mark.parametrize(
    ("kernel", "mode"),
    [
        (np.outer(*[[1, 4, 6, 4, 1]] * 2) / 256, "mirror"),
        (np.eye(5) / 5, "mirror"),
        (np.ones((1, 4)) / 4, "constant"),
    ],
    ids=["symmetric", "motion", "zeros"],
)
def test_a_crop_of_a_larger_blurred_scene_does_not_ring(
    rng, small_tiles, monkeypatch, tmp_path, kernel, mode
):
    scenes = ndimage.gaussian_filter(rng.normal(0, 100, (4, 150, 140)), (0, 2, 2))
    rankmap.LocalMap(Convolution(None, kernel, mode), 0.1, stages=0).fit(scenes[1:]).map_.save(
        tmp_path / "map"
    )
    model, truth = rankmap.load(tmp_path / "map"), scenes[0, 5:-5, 5:-5]
    blurred = (
        ndimage.convolve(scenes[0], kernel)[5:-5, 5:-5],
        ndimage.convolve(truth, kernel, mode=mode),
    )
    observed = blurred + rng.normal(0, 0.1, truth.shape)
    start = replace(model._cascade.start, lags=np.zeros(0))
    trusting = replace(model, _cascade=replace(model._cascade, start=start)).predict(observed)
    ringing, least = np.mean((trusting - truth) ** 2, axis=(1, 2))
    assert ringing > 2 * least

    for values in crops.WINDOW_VALUES, 2**8:  # Whole, and then in windows.
        monkeypatch.setattr(crops, "WINDOW_VALUES", values)
        restored = model.predict(observed)
        assert np.mean((restored[0] - truth) ** 2) - least < 0.15 * (ringing - least)
        np.testing.assert_array_equal(restored[1], trusting[1])
    small_tiles()
    assert len(list(model.tiles(observed[0]))) >= 2
    assert_same(model.predict(observed), restored)
    assert_same(model.predict(da.from_array(observed, chunks=64)).compute(), restored)


def test_every_form_of_input_is_answered_in_kind(denoiser, phantoms, tmp_path):
    noisy, _ = denoiser.simulate(phantoms[30:34], seed=0)
    restored = denoiser.predict(noisy)
    assert restored.dtype == np.float64
    assert denoiser.predict(noisy.astype(np.float32)).dtype == np.float32
    assert_same(denoiser.predict(noisy[..., None]), restored[..., None])
    assert_same(denoiser.predict(np.asfortranarray(noisy)), restored)

    mixed = denoiser.predict([noisy[0], noisy[1, :1, :3], noisy[2].tolist()])
    assert [each.shape for each in mixed] == [(48, 48), (1, 3), (48, 48)]
    assert_same(mixed[::2], restored[::2])
    assert_same(denoiser.predict(np.array([noisy[0], noisy[1, :9]], object))[0], restored[0])


def test_a_tensor_gives_a_tensor(denoiser, phantoms, torch):
    noisy, _ = denoiser.simulate(phantoms[30:32], seed=0)
    assert_same(denoiser.predict(torch.asarray(noisy)).numpy(), denoiser.predict(noisy))


def test_a_dask_array_is_not_read_until_it_is_computed(denoiser, phantoms):
    noisy, reads = denoiser.simulate(phantoms[30:35], seed=0)[0], []

    def read(block):
        reads.append(block.shape)
        return block

    lazy = denoiser.predict(
        da.from_array(noisy, chunks=(2, 30, 48)).map_blocks(read, meta=noisy[:0])
    )
    assert not reads
    assert_same(lazy.compute(), denoiser.predict(noisy))


def test_predict_into_rounds_for_integers_and_never_overwrites_its_source(denoiser, large):
    (noisy,), _ = denoiser.simulate([large], seed=0)
    out, bars = np.empty(large.shape, np.uint8), np.empty(large.shape)
    denoiser.predict_into(noisy, out, bars)
    (restored,), (wanted_bars,) = denoiser.predict([noisy], return_std=True)
    np.testing.assert_array_equal(out, restored.round().clip(0))
    np.testing.assert_array_equal(bars, wanted_bars)
    with pytest.raises(ValueError, match="is the source"):
        denoiser.predict_into(noisy, noisy[:])


@pytest.mark.parametrize("dtype", [np.int32, np.int64, np.uint64])
def test_predict_into_clips_to_wide_integers_without_wrapping_around(rng, dtype):
    huge = (1e20 * rng.choice([-1, 1], (2, 20, 20))).astype(np.float32)
    out, limits = np.empty((20, 20), dtype), np.iinfo(dtype)
    rankmap.LocalMap(stages=0).fit(huge, huge).map_.predict_into(huge[0], out)
    np.testing.assert_allclose(out, np.where(huge[0] > 0, float(limits.max), limits.min))


def test_predict_into_refuses_to_store_nan_as_an_integer(denoiser):
    overflowing = np.full((20, 20), 1e300)
    with np.errstate(all="ignore"), pytest.raises(ValueError, match="NaN has no place"):
        denoiser.predict_into(overflowing, np.empty((20, 20), np.uint8))


def test_memory_does_not_grow_with_the_image(denoiser, large, small_tiles):
    small_tiles()
    peaks = []
    for image in large, np.tile(large, (2, 2)):
        (noisy,), _ = denoiser.simulate([image], seed=0)
        out = np.empty_like(noisy)
        tracemalloc.start()
        denoiser.predict_into(noisy, out)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.5 * peaks[0]


def test_tiles_that_cannot_fit_in_memory_are_refused_before_any_is_read(rng):
    wide = Convolution(kernel=np.ones((1, 1, 1)))
    model = rankmap.LocalMap(wide, 0.1, stages=0).fit(rng.random((2, 8, 8, 8))).map_
    start = replace(model._cascade.start, wiener=np.broadcast_to(0.0, (2001,) * 3))
    model = replace(model, _cascade=replace(model._cascade, start=start))
    with pytest.raises(MemoryError, match="a smaller kernel or fewer stages"):
        next(model.tiles(np.broadcast_to(0.0, (9000,) * 3)))


@pytest.mark.parametrize(
    ("scale", "sigma", "message"),
    [
        (1, 2, "about (1.9|2|2.1) times the noise"),
        (1, 0.5, r"about 0\.[45]\d? times"),
        (255, 255, "far outside the range"),
    ],
)
def test_an_unlike_input_is_noticed(denoiser, large, rng, scale, sigma, message):
    like, unlike = large + rng.normal(size=large.shape), rng.normal(scale * large, sigma)
    with pytest.warns(rankmap.UnlikeInputWarning, match=f"sample 1 has .*{message}") as caught:
        denoiser.predict([like, unlike])
    assert caught[0].filename == __file__


def test_texture_in_pairs_with_no_noise_is_not_taken_for_noise(rng):
    patchy = rng.normal(size=(4, 80, 80)) * np.kron(10 ** rng.random((4, 4, 4)), np.ones((20, 20)))
    model = rankmap.LocalMap(stages=0).fit(patchy[:, ::2, ::2], patchy)
    with warnings.catch_warnings(action="error"):
        model.predict([rng.normal(0, contrast, (90, 90)) for contrast in (1, 10)])


def test_clipping_and_padding_are_not_taken_for_less_noise(denoiser, large, rng):
    noisy = large + rng.normal(size=large.shape)
    for image in noisy.clip(0), np.pad(noisy, 100):
        assert (
            denoiser._likeness.difference(
                denoiser._cascade.inputs.to_working(image[None, ..., None])
            )
            is None
        )


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        (np.zeros((20, 20)), r"\[image\]"),
        (np.zeros((20, 20, 3)), r"\[image\]"),
        ([np.zeros((20, 20, 3))], "takes images with one channel"),
        ([np.zeros((0, 5))], "is empty"),
        (np.pad([[[np.inf]]], ((1, 0), (2, 0), (9, 0))), r"sample 1 of X holds inf at \(2, 9\)"),
        ([np.ma.masked_equal(np.eye(9), 1)], "holds nan"),
        ([np.full((9, 9), "a")], "must hold numbers"),
    ],
)
def test_bad_input_is_refused_by_name(denoiser, inputs, message):
    with pytest.raises((ValueError, TypeError), match=message):
        denoiser.predict(inputs)
