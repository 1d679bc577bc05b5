"""Operators that are made with no shape."""

import json
import pickle

import numpy as np
import pytest
from scipy import ndimage
from sklearn.base import clone

import rankmap
from rankmap.operators import Convolution, Downsample, GaussianBlur, Mask, describe, restore

KERNEL = np.random.default_rng(2).random((3, 4))
ANY_SIZE = {
    "blur": GaussianBlur(sigma=1.0, size=5),
    "convolution": Convolution(kernel=KERNEL, mode="wrap"),
    "downsample": Downsample(factor=2),
    "camera": Downsample(factor=(2, 3)) @ GaussianBlur(sigma=0.8),
    "adjoint": Downsample(factor=2).H,
}


@pytest.fixture(params=ANY_SIZE)
def operator(request):
    return ANY_SIZE[request.param]


@pytest.mark.parametrize(
    ("shape", "sigmas"),
    [
        ((40,), [1.5]),
        ((9, 40), [1.5] * 2),
        ((9, 8, 3), [1.5, 1.5, 0]),
        ((9, 8, 7), [1.5] * 3),
        ((7, 8, 9, 2), [1.5, 1.5, 1.5, 0]),
    ],
)
def test_blur_takes_the_shape_that_it_meets(shape, sigmas, rng):
    batch = rng.random((2, *shape))
    expected = ndimage.gaussian_filter(batch, [0, *sigmas], mode="mirror")
    np.testing.assert_allclose(GaussianBlur(sigma=1.5).apply(list(batch)), expected, atol=1e-14)


@pytest.mark.parametrize(
    ("shape", "channels", "shrunk"),
    [
        ((8, 6, 4), False, (4, 3, 2)),
        ((8, 6, 9), True, (4, 3, 9)),
        ((8, 6, 4, 2), None, (4, 3, 2, 2)),
    ],
)
def test_channels_are_as_told_and_stay_so_in_a_file(shape, channels, shrunk):
    built = Downsample(factor=2).for_shape(shape, channels)
    assert built.output_shape == restore(*describe(built)).output_shape == shrunk


def test_one_factor_in_a_file_goes_to_all_of_four_axes():
    spec = {"kind": "downsample", "shape": [8, 6, 4, 2], "factor": 2, "method": "mean"}
    assert restore(spec, {}).output_shape == (4, 3, 2, 1)


def test_list_of_mixed_sizes(rng):
    images = [rng.random(shape, np.float32) for shape in [(9, 7), (5, 40), (9, 7)]]
    for image, result in zip(images, Convolution(KERNEL).apply(images), strict=True):
        expected = ndimage.convolve(image, KERNEL, mode="mirror")
        np.testing.assert_allclose(result, expected, rtol=1e-5, strict=True)


def test_adjoint_is_exact(operator, rng):
    x = rng.standard_normal((2, 8, 12, 3))
    y = operator.apply(x)
    assert np.vdot(x, operator.apply_adjoint(y)) == pytest.approx(np.vdot(y, y))


def test_still_fits_any_size_after_use_and_storage(operator, rng):
    operator.apply(rng.random((1, 6, 6)))
    spec, arrays = describe(operator)
    x = rng.random((2, 9, 7))
    for twin in (
        restore(json.loads(json.dumps(spec)), arrays),
        pickle.loads(pickle.dumps(operator)),
    ):
        assert not twin.has_shape
        np.testing.assert_array_equal(twin.apply(x), operator.apply(x))


def test_composes_with_an_operator_that_has_a_shape(rng):
    x = rng.random((2, 9, 7))
    blur, mask = GaussianBlur(sigma=1), Mask((9, 7), rng.random((9, 7)) > 0.5)
    np.testing.assert_allclose((blur @ mask).apply(x), blur.apply(mask.apply(x)))
    np.testing.assert_allclose((mask @ blur).apply(x), mask.apply(blur.apply(x)))


def test_estimators_give_it_the_samples_shape(rng, tmp_path):
    images = rng.random((60, 6, 8))
    free, built = (
        clone(rankmap.InverseMap(operator=Downsample(shape, 2), noise=0.1)).fit(images)
        for shape in (None, (6, 8))
    )
    free.save(tmp_path / "model")
    observed = rng.random((2, 3, 4))
    restored = rankmap.load(tmp_path / "model").predict(observed)
    np.testing.assert_allclose(restored, built.predict(observed))


@pytest.mark.parametrize("shape", [(9, 7), (9, 7, 3)])
def test_one_image_is_not_taken_for_rows_of_signals(shape):
    with pytest.raises(ValueError, match=r"Pass \[image\]"):
        GaussianBlur(sigma=1).apply(np.ones(shape))


def test_slips_are_explained():
    with pytest.raises(AttributeError, match="for_shape"):
        GaussianBlur(sigma=1) @ np.ones(4)
    with pytest.raises(ValueError, match=r"sigma=1\.5"):
        GaussianBlur(1.5)
    with pytest.raises(ValueError, match="leave out its first argument"):
        rankmap.ForwardMap(operator=Downsample(2)).fit(np.ones((3, 4, 4)))
    with pytest.raises(ValueError, match="from 1 to 2 axes"):
        Convolution(kernel=np.ones((1, 5, 5))).for_shape((9, 9, 3))
