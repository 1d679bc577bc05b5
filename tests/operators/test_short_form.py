import numpy as np
import pytest
from scipy import ndimage

from rankmap.operators import (
    Convolution,
    Downsample,
    GaussianBlur,
    Radon,
    is_short_form,
    parse_operator,
)

SHAPE = (8, 6)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("blur:sigma=1,size=5", GaussianBlur(SHAPE, 1, 5)),
        (" Blur: Sigma = 0.5/2, mode=wrap, ", GaussianBlur(SHAPE, (0.5, 2), mode="wrap")),
        ("downsample", Downsample(SHAPE, 2)),
        ("radon:angles=36,detectors=90", Radon(SHAPE, 36, 90)),
        ("radon:angles=0/1.5", Radon(SHAPE, [0, 1.5])),
        ("radon:angles=0/90,degrees=yes", Radon(SHAPE, [0, np.pi / 2])),
        ("convolution:kernel=1/3,normalize=yes", Convolution(SHAPE, [[0.25, 0.75]])),
        ("convolution:kernel=1/0/-1", Convolution(SHAPE, [[1, 0, -1]])),
        ("blur@downsample:factor=2", GaussianBlur((4, 3)) @ Downsample(SHAPE, 2)),
    ],
)
def test_short_forms(text, expected, rng):
    x = rng.random(SHAPE)
    assert is_short_form(text)
    np.testing.assert_array_equal(parse_operator(text, SHAPE).apply(x), expected.apply(x))


@pytest.mark.parametrize("stored", [(3, 5), (1, 3, 5), (1, 3, 5, 1), (1, 3, 5, 3)])
@pytest.mark.parametrize(
    ("shape", "axes"), [((8, 6), (3, 5)), ((8, 6, 3), (3, 5, 1)), ((7, 8, 6), (1, 3, 5))]
)
def test_a_kernel_from_a_file_sums_to_one_and_takes_the_images_axes(stored, shape, axes, rng):
    counts, x = rng.integers(0, 256, (3, 5), np.uint8), rng.random(shape)
    saved = counts[None, ..., None] if len(stored) == 4 else counts
    files = {"Lab, 2/PSF@2x.tif": np.broadcast_to(saved, stored)}
    text = "convolution:kernel=Lab, 2/PSF@2x.tif,mode=wrap"
    expected = ndimage.convolve(x, counts.reshape(axes).astype(float), mode="wrap")
    for more, scale in ("", counts.sum()), (",normalise=no", 1):
        operator = parse_operator(text + more, shape, read=files.get)
        np.testing.assert_allclose(operator.apply(x), expected / scale)


@pytest.mark.parametrize(
    ("text", "values", "message"),
    [
        ("convolution:kernel=f", np.array([[1, 0, -1]]), "normalise=no"),
        ("convolution:kernel=f", np.arange(27).reshape(1, 3, 3, 3), "in grey"),
        ("convolution:kernel=f", np.ones((5, 5, 5)), "have 2 axes"),
        ("mask:keep=f", np.ones((1, 6, 8)), r"shape \(6, 8\)"),
        ("mask:keep=f", np.arange(48).reshape(8, 6), "must be white"),
        ("mask:keep=f", np.zeros((8, 6)), "must be white"),
        ("fourier:keep=f", np.pad(np.ones((2, 2)), ((3, 3), (2, 2))), "centred=yes"),
    ],
)
def test_files_that_would_be_misread_are_refused(text, values, message):
    with pytest.raises(ValueError, match=message):
        parse_operator(text, (*SHAPE, 3), read=lambda _: values)


def test_masks_from_a_compressed_picture(rng):
    keep = rng.random(SHAPE) > 0.5
    picture = abs(255 * keep - rng.integers(0, 9, SHAPE))[None]
    for text, shape, expected in [
        ("mask:keep=f", (*SHAPE, 3), keep),
        ("mask:keep=f", (5, *SHAPE), [keep] * 5),
        ("fourier:keep=f,centred=no", SHAPE, keep),
        ("fourier:keep=f,centered=yes", SHAPE, np.fft.ifftshift(keep)),
    ]:
        assert np.array_equal(parse_operator(text, shape, read=lambda _: picture).keep, expected)


def test_random_frequencies_are_mostly_low():
    keep = parse_operator("fourier:keep=0.25", (32, 32)).keep
    assert keep.sum() == 256
    assert keep[:3, :3].all()
    assert keep[12:20, 12:20].mean() < 0.15


def test_random_mask_keeps_its_share_and_follows_its_seed():
    first, again, other = (
        parse_operator(f"mask:keep=0.25,seed={seed}", (*SHAPE, 3)).keep for seed in (1, 1, 2)
    )
    assert (first.shape, first.sum()) == (SHAPE, 12)
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


@pytest.mark.parametrize(
    "text", ["blur.npy", "radon.npz:matrix", r"C:\a=b\f.npy", "mask/f.npy", ""]
)
def test_files_are_not_short_forms(text):
    assert not is_short_form(text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("blurr:sigma=1", "Choose from blur"),
        ("blur:width=5", "sigma, size, mode"),
        ("blur:1", "key=value"),
        ("blur:sigma=1,5", "key=value"),
        ("blur:sigma=1,sigma=2", "at most once"),
        ("blur:sigma=wide", "sigma must be"),
        ("blur:mode=a/b", "mode must be"),
        ("blur@", "no operator ''"),
        ("mask:keep=50", "share of pixels"),
        ("mask:seed=-1", "seed"),
        ("radon:degrees=maybe", "yes or no"),
        ("mask:keep=holes.png", "read=rankmap.read"),
        ("convolution", "needs its weights"),
    ],
)
def test_mistakes_are_explained(text, message):
    assert is_short_form(text)
    with pytest.raises(ValueError, match=message):
        parse_operator(text, SHAPE)
