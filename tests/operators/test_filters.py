"""Blur, convolution, downsampling and masks against other implementations."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes
from scipy import ndimage
from skimage.measure import block_reduce

from rankmap.operators import Convolution, Downsample, GaussianBlur, Mask

MODES = ["mirror", "reflect", "nearest", "wrap", "constant"]


@settings(max_examples=150)
@given(
    shape=array_shapes(max_dims=3, max_side=40),
    taps=array_shapes(max_dims=3, max_side=6),
    mode=st.sampled_from(MODES),
    separable=st.booleans(),
)
def test_convolution_equals_ndimage(shape, taps, mode, separable):
    rng = np.random.default_rng(0)
    taps = taps[: len(shape)]
    kernel = rng.standard_normal(taps)
    if separable:
        kernel = np.prod(np.meshgrid(*map(rng.standard_normal, taps), indexing="ij"), axis=0)
    x, y = rng.standard_normal((2, *shape))
    operator = Convolution(shape, kernel, mode)
    expected = ndimage.convolve(x, kernel.reshape(taps + (1,) * (x.ndim - len(taps))), mode=mode)
    np.testing.assert_allclose(operator.apply(x), expected, atol=1e-12)
    assert np.vdot(x, operator.apply_adjoint(y)) == pytest.approx(np.vdot(expected, y), abs=1e-9)


@pytest.mark.parametrize(
    ("shape", "taps"),
    [((20_000,), 5), ((20_000,), 101), ((9000, 3), 4), ((9000, 5), 3), ((3,), 20)],
)
def test_long_signals_and_kernels(shape, taps, rng):
    kernel, (x, y) = rng.standard_normal(taps), rng.standard_normal((2, 2, *shape))
    operator = Convolution(shape, kernel)
    expected = ndimage.convolve1d(x, kernel, axis=1, mode="mirror")
    np.testing.assert_allclose(operator.apply(x), expected, atol=1e-12)
    assert np.vdot(x, operator.apply_adjoint(y)) == pytest.approx(np.vdot(expected, y))


def test_kernel_of_zeros():
    assert not Convolution((4, 4), np.zeros((3, 3))).apply(np.ones((4, 4))).any()


@pytest.mark.parametrize(
    ("shape", "sigma", "size", "per_axis"),
    [
        ((28, 28), 1.0, 5, (1, 1)),
        ((70, 45), 2.3, None, (2.3, 2.3)),
        ((40, 35, 3), 1.0, 5, (1, 1, 0)),
        ((6, 7, 8), 1.0, 3, (1, 1, 1)),
        ((6, 7, 8), (1.0, 2.0), None, (1, 2, 0)),
        ((6, 7), (0, 1.5), 5, (0, 1.5)),
        ((100,), 3.0, None, (3,)),
    ],
)
def test_blur_equals_ndimage(shape, sigma, size, per_axis, rng):
    x = rng.random(shape)
    expected = ndimage.gaussian_filter(x, per_axis, mode="mirror", radius=size and size // 2)
    np.testing.assert_allclose(GaussianBlur(shape, sigma, size).apply(x), expected, atol=1e-14)


def test_large_blur_needs_little_memory(rng):
    image = rng.random((1024, 1024))
    tracemalloc.start()
    GaussianBlur(image.shape, 2.0).apply(image)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 5 * image.nbytes


@given(shape=array_shapes(min_dims=2, max_dims=2, max_side=80), factor=st.integers(1, 9))
def test_downsample_equals_block_means_and_slices(shape, factor):
    x = np.random.default_rng(0).random((*shape, 3))
    means = block_reduce(x, (factor, factor, 1), np.nanmean, cval=np.nan)
    np.testing.assert_allclose(Downsample(x.shape, factor).apply(x), means, atol=1e-14)
    first = Downsample(x.shape, factor, "first").apply(x)
    np.testing.assert_array_equal(first, x[::factor, ::factor])


def test_mask_hides_pixels_whatever_they_hold(rng):
    keep, x = rng.random((5, 4)) < 0.5, rng.random((5, 4, 3))
    expected = x * keep[..., None]
    x[~keep] = np.nan
    np.testing.assert_array_equal(Mask(x.shape, keep).apply(x), expected)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: GaussianBlur((0, 4)), "positive integer"),
        (lambda: GaussianBlur((4.0, 4)), "positive integer"),
        (lambda: GaussianBlur(()), "at least one axis"),
        (lambda: Downsample(()), "at least one axis"),
        (lambda: GaussianBlur((4, 4), -1), "sigma"),
        (lambda: GaussianBlur((4, 4), np.nan), "sigma"),
        (lambda: GaussianBlur((4, 4), (1, 1, 1)), "sigma has 3 entries"),
        (lambda: GaussianBlur((4, 4), 1, 4), "odd"),
        (lambda: GaussianBlur((4, 4), mode="edge"), "mode must be one of mirror"),
        (lambda: Convolution(4, np.ones((2, 2))), "cannot act"),
        (lambda: Convolution(4, [1, np.inf]), r"inf at \(1,\)"),
        (lambda: Downsample((4, 4), 1.5), "factor"),
        (lambda: Downsample((4, 4), 2, "max"), "method"),
        (lambda: Mask((4, 3), np.ones((3, 4))), "leading axes"),
        (lambda: Mask(2, [0, 255]), "keep > 0"),
    ],
)
def test_bad_arguments(build, message):
    with pytest.raises(ValueError, match=message):
        build()


@pytest.mark.parametrize(
    "build",
    [
        lambda: GaussianBlur((4, 4), 1e7),
        lambda: GaussianBlur((10**7, 10**7)),
        lambda: Downsample(10**13),
    ],
)
def test_impossible_sizes_are_refused(build):
    with pytest.raises(MemoryError, match="is free"):
        build()
