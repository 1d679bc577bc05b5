"""What the image formats share: images and volumes, with any channels along their last axis."""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from rankmap._data.arrays import Shape
from rankmap._data.shapes import describe
from rankmap._io.errors import Refusal
from rankmap._io.output import Output, cast

SIDEWAYS = (5, 6, 7, 8)
"""The orientations that swap rows and columns."""
_MOST_LOSS, _NOTABLE_LOSS = 0.3, 0.05
_MOST_CHANNELS = 4


def upright(images: np.ndarray, orientation: int, rows: int = 0) -> np.ndarray:
    """Turn images as an EXIF or TIFF orientation says; ``rows`` is the axis of their rows."""
    if orientation in SIDEWAYS:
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


def channels(shape: Shape) -> int:
    """Return the number of channels of an image or a volume.

    >>> channels((60, 80, 3)), channels((3, 60, 80))
    (3, 1)
    """
    return shape[-1] if len(shape) > 2 and shape[-1] <= _MOST_CHANNELS else 1


def is_picture(shape: Shape) -> bool:
    return len(shape) >= 2 and shape[2:] in ((), (1,), (3,))


def image_shape(shape: Shape) -> Shape:
    """Return the shape in which a sample is stored, or refuse one that is not an image."""
    if len(shape) < 2:
        raise Refusal(
            f"its samples ({describe(shape)}) are not grey or RGB images. Write .npy, .h5 or .csv."
        )
    return shape[:-1] if len(shape) > 2 and shape[-1] == 1 else shape


def bit_depth(output: Output) -> np.dtype[Any]:
    """Return the dtype for image files: that of the input if it is one of images."""
    if output.like is not None:
        dtype = output.like.values.dtype
        if output.like.files is not None or dtype in (np.uint8, np.uint16):
            return dtype
    return output.dtype


@dataclass
class Rounding:
    """Rounds and clips images to a bit depth, and keeps count of what that loses."""

    dtype: np.dtype[Any]
    lost: float = 0.0
    total: float = 0.0
    low: float = np.inf
    high: float = -np.inf

    def __call__(self, values: np.ndarray) -> np.ndarray:
        stored = cast(values, self.dtype)
        if self.dtype.kind in "iu" and values.dtype != self.dtype:
            reach = 2.0 * np.iinfo(self.dtype).max  # A few wild pixels do not spoil an image.
            wanted = values.astype(float).clip(-reach, reach)
            self.total += float(np.vdot(wanted, wanted))
            wanted -= stored
            self.lost += float(np.vdot(wanted, wanted))
            self.low, self.high = min(self.low, values.min()), max(self.high, values.max())
        return stored

    def require_faithful(self) -> None:
        """Refuse if rounding has destroyed the images, and warn if it has changed them."""
        span = f"from {self.low:.3g} to {self.high:.3g}"
        if self.lost > _MOST_LOSS**2 * self.total:
            raise Refusal(
                f"its values, {span}, would not survive as {self.dtype} images like the input's. "
                "Write a .tif stack or .npy, which keep them as they are."
            )
        if self.lost > _NOTABLE_LOSS**2 * self.total:
            warnings.warn(
                f"rounding and clipping to {self.dtype} changed the images by "
                f"{(self.lost / self.total) ** 0.5:.0%}, as their values run {span}. "
                "A .tif stack or .npy keeps them.",
                stacklevel=1,
            )
