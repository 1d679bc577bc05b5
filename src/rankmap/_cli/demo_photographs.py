"""The default demo: a local map restores parts of two photographs that its fit never saw."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from rankmap._data.arrays import Array

# In scikit-learn's two photographs: the top of the pagoda, and the top of the flower.
_HELD_OUT = np.s_[20:220, 60:360], np.s_[40:240, 160:460]
_LEAST_SIDE = 100
_GAP, _HEADING = 4, 30


def photographs() -> tuple[list[Array], list[Array]]:
    """Return the parts to train on, and the parts to test on."""
    from sklearn.datasets import load_sample_images

    return split(load_sample_images().images)


def split(photos: Sequence[Array]) -> tuple[list[Array], list[Array]]:
    train, test = [], []
    for photo, (rows, columns) in zip(photos, _HELD_OUT, strict=True):
        test.append(photo[rows, columns])
        top, below = np.vsplit(photo, [rows.stop])
        train += [below, top[:, : columns.start], top[:, columns.stop :]]
    return [part for part in train if min(part.shape[:2]) >= _LEAST_SIDE], test


def psnr(results: Sequence[Array], truths: Sequence[Array]) -> float:
    """Return the mean over images, each clipped to 8 bits."""
    errors = [np.mean((x.clip(0, 255) - y) ** 2) for x, y in zip(results, truths, strict=True)]
    return float(np.mean(10 * np.log10(255**2 / np.array(errors))))


def draw(columns: Mapping[str, Sequence[Array]], path: Path) -> None:
    """Write the images under their headings, pixel for pixel."""
    first = next(iter(columns.values()))
    height, width = (length + _GAP for length in first[0].shape[:2])
    size = len(columns) * width - _GAP, _HEADING + len(first) * height - _GAP
    sheet, font = Image.new("RGB", size, "white"), ImageFont.load_default(17)
    for column, (heading, images) in enumerate(columns.items()):
        left = column * width
        ImageDraw.Draw(sheet).text((left + 4, 4), heading, "black", font)
        for row, image in enumerate(images):
            pixels = image.round().clip(0, 255).astype(np.uint8)
            sheet.paste(Image.fromarray(pixels), (left, _HEADING + row * height))
    sheet.save(path)
