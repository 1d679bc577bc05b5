import numpy as np
import pytest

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
        ("convolution:kernel=1/0/-1", Convolution(SHAPE, [[1, 0, -1]])),
        ("blur@downsample:factor=2", GaussianBlur((4, 3)) @ Downsample(SHAPE, 2)),
    ],
)
def test_short_forms(text, expected, rng):
    x = rng.random(SHAPE)
    assert is_short_form(text)
    np.testing.assert_array_equal(parse_operator(text, SHAPE).apply(x), expected.apply(x))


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
        ("convolution", "needs its weights"),
    ],
)
def test_mistakes_are_explained(text, message):
    assert is_short_form(text)
    with pytest.raises(ValueError, match=message):
        parse_operator(text, SHAPE)
