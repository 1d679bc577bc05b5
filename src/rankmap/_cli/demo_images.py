"""Small images of one size for the demos, with values from 0 to 1."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from rankmap._data.arrays import Array
from rankmap._data.memory import require_memory
from rankmap._data.shapes import describe
from rankmap._io.read import read
from rankmap.tomography import random_phantoms


class Images(NamedTuple):
    train: Array
    test: Array
    source: str


def phantoms() -> Images:
    images = random_phantoms(3200, (32, 32), seed=0)
    train, test = np.split(images / images.max(), [-200])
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
