"""Regions of a TIFF series, for which only the tiles or strips that they touch are decoded."""

from __future__ import annotations

import math
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from rankmap._data.arrays import Shape
from rankmap._io.formats import raw
from rankmap._io.lazy import LARGE_BYTES, LazyArray, Region, extent, on_disk


def open_series(path: Path, series: Any) -> LazyArray | None:
    """Return a series as it is stored, or None if it can only be read whole."""
    page = series.keyframe
    if series.is_multifile or series.transform is not None:
        return None
    if series.dataoffset is not None:
        dtype = series.dtype.newbyteorder(series.parent.byteorder)
        return raw.open_array(path, series.dataoffset, series.shape, dtype)
    is_regular = series.shape[-page.ndim :] == page.shape and series.size == len(series) * page.size
    is_in_pieces = math.prod(page.chunks) * series.dtype.itemsize <= LARGE_BYTES
    if not (is_regular and is_in_pieces and page.index == 0 and page.imagedepth == 1):
        return None
    # Walking the chain of pages again for each region would cost more than the region.
    places = np.array([(each.dataoffsets, each.databytecounts) for each in series])
    return on_disk(path, partial(_fetch, path, places, series.shape), series.shape, series.dtype)


def _fetch(path: Path, places: np.ndarray, shape: Shape, region: Region) -> np.ndarray:
    with tifffile.TiffFile(path) as file:
        page = file.pages.first
        pages = np.arange(len(places)).reshape(shape[: -page.ndim])[region[: -page.ndim]]
        spans = dict(zip(page.axes, region[-page.ndim :], strict=True))
        block = np.empty((pages.size, *extent(region[-page.ndim :])), page.dtype)
        for image, number in zip(block, pages.flat, strict=True):
            offsets, sizes = places[number].tolist()
            planes = _decoded(page, offsets, sizes, spans["Y"], spans["X"])
            # Channels lie in planes, or side by side.
            channels = planes[spans["S"]] if page.axes[0] == "S" else planes[..., spans.get("S", 0)]
            image[...] = channels.reshape(image.shape)
    return block.reshape(extent(region))


def _decoded(
    page: Any, offsets: list[int], sizes: list[int], rows: slice, columns: slice
) -> np.ndarray:
    """Return a box of the page whose tiles lie at ``offsets``: planes, rows, columns, channels."""
    planes, _, length, breadth, channels = page.shaped
    height, width = page.tile or (page.rowsperstrip, breadth)
    grid = np.arange(len(offsets)).reshape(planes, -(-length // height), -(-breadth // width))
    down, across = rows.start // height, columns.start // width
    tiles = grid[:, down : -(-rows.stop // height), across : -(-columns.stop // width)]
    shape = (planes, tiles.shape[1] * height, tiles.shape[2] * width, channels)
    canvas, top, left = np.full(shape, page.nodata, page.dtype), down * height, across * width
    file, decode = page.parent.filehandle, partial(page.decode, jpegtables=page.jpegtables)
    for index in tiles.ravel().tolist():
        if offsets[index] and sizes[index]:  # GDAL leaves out the tiles that hold no data.
            file.seek(offsets[index])
            tile, (plane, _, y, x, _), _ = decode(file.read(sizes[index]), index)
            canvas[plane, y - top :, x - left :][: tile.shape[1], : tile.shape[2]] = tile[0]
    return canvas[:, rows.start - top : rows.stop - top, columns.start - left : columns.stop - left]
