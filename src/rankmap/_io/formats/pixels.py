"""What the image formats share: an image is height × width, or height × width × colours."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

from rankmap._io.errors import Refusal, describe
from rankmap._io.output import Output, cast

_MOST_LOSS, _NOTABLE_LOSS = 0.3, 0.05


def upright(images: np.ndarray, orientation: int, rows: int = 0) -> np.ndarray:
    """Turn images as an EXIF or TIFF orientation says; ``rows`` is the axis of their rows."""
    if orientation in (5, 6, 7, 8):
        images = images.swapaxes(rows, rows + 1)
    if orientation in (3, 4, 7, 8):
        images = np.flip(images, rows)
    return np.flip(images, rows + 1) if orientation in (2, 3, 6, 7) else images


def without_alpha(images: np.ndarray) -> np.ndarray:
    """Drop the last channel, provided that it hides nothing."""
    opaque = np.iinfo(images.dtype).max if images.dtype.kind in "iu" else 1
    if (images[..., -1] != opaque).any():
        raise Refusal(
            "it has transparent pixels, whose values depend on the background. "
            "Flatten it onto one, and save it without transparency."
        )
    return images[..., 0] if images.shape[-1] == 2 else images[..., :-1]


def grey_if_colourless(images: np.ndarray) -> np.ndarray:
    """Return one channel of palette images that use no colour."""
    return images[..., 0] if (images == images[..., :1]).all() else images


def image_shape(whole: tuple[int, ...]) -> tuple[int, ...]:
    """Return the shape of one image of a stack, or refuse samples that are not images."""
    shape = whole[1:]
    if len(shape) < 2 or shape[2:] not in ((), (1,), (3,)):
        raise Refusal(
            f"its samples ({describe(shape)}) are not grey or RGB images. Write .npy, .h5 or .csv."
        )
    return shape[:2] if shape[2:] == (1,) else shape


def bit_depth(output: Output) -> np.dtype[Any]:
    """Return the dtype for image files: that of the input if it is one of images."""
    if output.like is not None:
        dtype = output.like.values.dtype
        if output.like.files is not None or dtype in (np.uint8, np.uint16):
            return dtype
    return output.dtype


def at_bit_depth(output: Output) -> Iterator[tuple[slice, np.ndarray]]:
    """Yield blocks rounded and clipped to `bit_depth`, and refuse if that destroys the images."""
    dtype, lost, total, low, high = bit_depth(output), 0.0, 0.0, np.inf, -np.inf
    for span, block in output.blocks():
        stored = cast(block, dtype)
        if dtype.kind in "iu" and block.dtype != dtype:
            reach = 2.0 * np.iinfo(dtype).max  # A few wild pixels do not spoil an image.
            wanted = block.astype(float).clip(-reach, reach)
            lost += np.square(wanted - stored).sum()
            total += np.square(wanted).sum()
            low, high = min(low, block.min()), max(high, block.max())
        yield span, stored
    if lost > _MOST_LOSS**2 * total:
        raise Refusal(
            f"its values, from {low:.3g} to {high:.3g}, would not survive as {dtype} images like "
            "the input's. Write a .tif stack or .npy, which keep them as they are."
        )
    if lost > _NOTABLE_LOSS**2 * total:
        warnings.warn(
            f"rounding and clipping to {dtype} changed the images by {(lost / total) ** 0.5:.0%}, "
            f"as their values run from {low:.3g} to {high:.3g}. A .tif stack or .npy keeps them.",
            stacklevel=1,
        )
