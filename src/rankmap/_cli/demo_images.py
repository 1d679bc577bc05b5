"""The demos' training and test images, with values from 0 to 1."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rankmap._data.arrays import Array
from rankmap._data.memory import require_memory
from rankmap._data.shapes import describe
from rankmap._io.read import read
from rankmap.tomography import random_phantoms

_SIDE = 28
_ACROSS = 5
_TEST_COLUMNS = (9 * _SIDE, (9 + _ACROSS) * _SIDE)
_LUMA = np.array([0.299, 0.587, 0.114])


class Images(NamedTuple):
    train: Array
    test: Array
    source: str
    across: int = 1
    """The test images, row by row, make up square pictures of this many a side."""

    def joined(self, patches: Array) -> Array:
        """Put the test images, or results from them, back together."""
        height, width, *colours = patches.shape[1:]
        grids = patches.reshape(-1, self.across, self.across, *patches.shape[1:])
        return grids.swapaxes(2, 3).reshape(-1, self.across * height, self.across * width, *colours)


def photographs() -> Images:
    from sklearn.datasets import load_sample_images

    greys = [photo @ _LUMA / 255 for photo in load_sample_images().images]
    return Images(*split_into_patches(greys), "patches of two photographs", _ACROSS)


def split_into_patches(photos: list[Array]) -> tuple[Array, Array]:
    """Return training patches from the sides of each photo, and test patches from its middle."""
    train, test = [], []
    for photo in photos:
        left, middle, right = np.hsplit(photo, _TEST_COLUMNS)
        train += [_patches(left, _SIDE // 4), _patches(right, _SIDE // 4)]
        test.append(_patches(middle, _SIDE))
    return np.concatenate(train), np.concatenate(test)


def _patches(image: Array, step: int) -> Array:
    return sliding_window_view(image, (_SIDE, _SIDE))[::step, ::step].reshape(-1, _SIDE, _SIDE)


def phantoms() -> Images:
    images = random_phantoms(900, (32, 32), seed=0)
    train, test = np.split(images / images.max(), [700])
    return Images(train, test, "random ellipse phantoms")


def from_file(source: str) -> Images:
    """Read the arrays ``train_images`` and ``test_images``."""
    train, test = (np.asarray(read(f"{source}:{part}_images")) for part in ("train", "test"))
    is_image = train.ndim == 3 or train.shape[3:] in ((1,), (3,))
    if not is_image or train.shape[1:] != test.shape[1:] or np.iscomplexobj(train):
        raise ValueError(
            f"{source} holds {describe(train.shape)} and {describe(test.shape)} values, but the "
            "demo needs real grey or colour images of one size. For other data, use 'rankmap fit'."
        )
    require_memory(8 * (train.size + 4 * test.size), "the demo", "Use 'rankmap fit' instead.")
    top = 255.0 if train.dtype == np.uint8 else float(np.abs(train).max()) or 1.0
    return Images(train / top, test / top, source)
