"""From the numbers that a TIFF page stores to the values of its image."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from rankmap._io.errors import Refusal
from rankmap._io.formats import pixels
from rankmap._io.formats.packing import missing_at
from rankmap._io.lazy import Fetch, LazyArray, Region, on_disk

_AS_STORED = {"MINISBLACK", "MINISWHITE", "RGB", "PALETTE", "CFA", "LINEAR_RAW"}
_GDAL_NODATA = 42113


@dataclass(frozen=True)
class Coding:
    """What is to be undone in each pixel."""

    is_bilevel: bool = False
    black: int | None = None
    """The stored value of black, if that of white is zero."""
    has_alpha: bool = False
    no_data: Any = None

    @classmethod
    def of(cls, page: Any) -> Coding:
        colours = PHOTOMETRIC(page.tags.valueof("PhotometricInterpretation", 1)).name
        is_jpeg = page.compression == COMPRESSION.JPEG and page.planarconfig == 1
        if colours not in _AS_STORED and not (colours == "YCBCR" and is_jpeg):  # Decoded to RGB.
            name = {"SEPARATED": "CMYK", "YCBCR": "YCbCr"}.get(colours, colours)
            raise Refusal(f"its colours are stored as {name}. Convert it to RGB or grey.")
        is_bilevel = page.dtype.kind == "b"
        # ImageJ marks an inverted display table in this way, and leaves the values as they are.
        is_inverted = colours == "MINISWHITE" and page.dtype.kind in "bu"
        black = 255 if is_bilevel else 2**page.bitspersample - 1
        return cls(
            is_bilevel,
            black if is_inverted and not page.parent.is_imagej else None,
            page.extrasamples in ((EXTRASAMPLE.ASSOCALPHA,), (EXTRASAMPLE.UNASSALPHA,)),
            _no_data(page),
        )

    def undo(self, images: np.ndarray) -> np.ndarray:
        """Return the values of images whose channels, if they have any, come last."""
        if self.is_bilevel:
            images = images * np.uint8(255)
        if self.has_alpha:
            images = pixels.without_alpha(images)
        values = images if self.black is None else self.black - images
        return values if self.no_data is None else missing_at(images == self.no_data, values)

    def undo_lazily(self, path: Any, stored: LazyArray) -> LazyArray:
        if self == Coding():
            return stored
        none = self.undo(stored[:0])
        shape = (len(stored), *none.shape[1:])
        return on_disk(path, partial(self._fetch, stored.fetch, stored.shape), shape, none.dtype)

    def _fetch(self, fetch: Fetch, shape: tuple[int, ...], region: Region) -> np.ndarray:
        if not self.has_alpha:
            return self.undo(fetch(region))
        box, channels = region[: len(shape) - 1], region[len(shape) - 1 :]
        values = self.undo(fetch((*box, slice(0, shape[-1]))))
        return values[..., channels[0]] if channels else values


def _no_data(page: Any) -> Any:
    if (text := page.tags.valueof(_GDAL_NODATA)) is None:
        return None
    value = float(text.replace(",", "."))
    if page.dtype.kind != "f":
        return value
    largest = np.finfo(page.dtype).max
    # The usual choice is the largest float, written with too few digits to give it back.
    is_largest = 0.99999 < abs(value) / float(largest) < 1.00001
    return np.copysign(largest, np.sign(value)) if is_largest else page.dtype.type(value)


def has_palette(page: Any) -> bool:
    # ImageJ's palette only tints the view.
    return page.photometric == PHOTOMETRIC.PALETTE and not page.parent.is_imagej


def looked_up(series: Any, indices: np.ndarray) -> np.ndarray:
    """Return the colours of a series whose every page may have a palette of its own."""
    images = np.empty((*indices.shape, 3), np.uint8)
    pages = (part.reshape(len(series), -1) for part in (indices, images))
    for page, numbers, image in zip(series, *pages, strict=True):
        palette = page.aspage().colormap.T
        image[:] = (palette >> (8 if palette.max() > 255 else 0))[numbers.astype(np.intp)].ravel()
    images = pixels.grey_if_colourless(images)
    if (no_data := _no_data(series.keyframe)) is None:
        return images
    return missing_at((indices == no_data)[..., *[None] * (images.ndim - indices.ndim)], images)
