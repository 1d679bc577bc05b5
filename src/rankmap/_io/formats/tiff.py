"""TIFF images and stacks."""

from __future__ import annotations

import math
from collections.abc import Iterable
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from rankmap._data.arrays import Shape
from rankmap._data.shapes import describe
from rankmap._io.dataset import Dataset
from rankmap._io.errors import Refusal
from rankmap._io.formats import pixels, tiff_tiles
from rankmap._io.formats.arrays import forbid_key, require_stored
from rankmap._io.formats.packing import missing_at
from rankmap._io.formats.tiff_colours import Coding, has_palette, looked_up
from rankmap._io.lazy import Fetch, LazyArray, Region, require_room
from rankmap._io.output import Output

_LARGEST_CLASSIC = 2**32 - 2**28
_STRIP_BYTES = 2**18
_CUT_SHORT = "it is incomplete: some of its pages are missing. Save or copy it again."


def read(path: Path, key: str | None, samples_last: bool) -> Dataset:
    forbid_key(key)
    with tifffile.TiffFile(path) as file:
        images, axes = _images(path, file)
    if axes.startswith("Y") and isinstance(images, LazyArray):
        images = LazyArray((1, *images.shape), images.dtype, partial(_stacked, images.fetch))
    elif axes.startswith("Y"):
        images = images[None]
    if len(images) == 1:
        return Dataset(images, files=(path.name,), path=path.parent)
    return Dataset(images)


def _stacked(fetch: Fetch, region: Region) -> np.ndarray:
    return fetch(region[1:])[None]


def load(path: Path) -> Any:
    """Return all that a file holds as one image or volume, with any channels last."""
    with tifffile.TiffFile(path) as file:
        if file.is_ome and file.series[0].is_multifile:  # The other files are other samples.
            with tifffile.TiffFile(path, is_ome=False, is_mmstack=False) as alone:
                images, axes = _images(path, alone)
        else:
            images, axes = _images(path, file)
    if "C" in axes and "S" not in axes:
        images = _moved_last(images, axes.index("C"))
    return images


def survey(path: Path) -> tuple[Shape, np.dtype[Any]]:
    image = load(path)
    return image.shape, image.dtype


def linked_files(path: Path) -> set[Path]:
    """Return the files over which an OME series is spread."""
    with tifffile.TiffFile(path) as file:
        spread = [series for series in file.series if series.is_multifile] if file.is_ome else []
        return {Path(page.parent.filehandle.path) for page in chain(*spread) if page is not None}


def _moved_last(images: Any, axis: int) -> Any:
    return images.transpose([*range(axis), *range(axis + 1, images.ndim), axis])


def _images(path: Path, file: Any) -> tuple[Any, str]:
    """Return the images in a file, on disk where they can be, and the letters of their axes."""
    # A stack that was written page by page is one series per page.
    full_size = [series for series in file.series if not series.keyframe.is_reduced]
    _require_whole(file, full_size)
    masks = [series for series in full_size if _is_mask(series.keyframe)]
    parts = [series for series in full_size if not _is_mask(series.keyframe)]
    for series in parts:
        if series.keyframe.compression not in tifffile.TIFF.DECOMPRESSORS:
            import imagecodecs  # noqa: F401  (tifffile's own error gives no install command)
    if len(parts) == 1 and not masks:
        return _open_series(path, parts[0])
    require_room((sum(series.size for series in parts),), parts[0].dtype)
    images, axes = _joined(file, [_open_series(path, series, lazy=False) for series in parts])
    if masks:
        valid = np.concatenate([series.asarray().ravel() for series in masks]) != 0
        if valid.size != math.prod(shape := images.shape[: axes.index("X") + 1]):
            raise Refusal("its masks do not match its images. Save it without them.")
        hidden = ~valid.reshape(shape + (1,) * (images.ndim - len(shape)))
        turned = any(series.keyframe.tags.valueof("Orientation", 1) != 1 for series in parts)
        if turned and hidden.any():
            raise Refusal("it is both masked and turned. Save it upright.")
        images = missing_at(hidden, images) if hidden.any() else images
    return images, axes


def _is_mask(page: Any) -> bool:
    return page.is_mask or page.photometric == tifffile.PHOTOMETRIC.MASK


def _joined(file: Any, parts: list[tuple[np.ndarray, str]]) -> tuple[np.ndarray, str]:
    """Stack several series. Each of OME's is one sample; any other is a run of pages."""
    is_sample = [file.is_ome or axes.startswith("Y") for _, axes in parts]
    stacks = [
        images[None] if one else images for (images, _), one in zip(parts, is_sample, strict=True)
    ]
    if len(kinds := {f"{describe(stack.shape[1:])} {stack.dtype}" for stack in stacks}) > 1:
        raise Refusal(f"its pages differ in size ({', '.join(sorted(kinds))}). Save them alike.")
    # Series gather the pages of one kind, which loses their order if there are two kinds.
    if len(parts) > 1 and not file.is_shaped and not all(is_sample):
        raise Refusal("its pages differ in size or encoding. Save them all alike.")
    return (
        parts[0] if len(parts) == 1 else (np.concatenate(stacks), "I" * is_sample[0] + parts[0][1])
    )


def _open_series(path: Path, series: Any, *, lazy: bool = True) -> tuple[Any, str]:
    page, axes = series.keyframe, series.axes
    coding, orientation = Coding.of(page), page.tags.valueof("Orientation", 1)
    lazy = lazy and orientation == 1 and not has_palette(page)
    images: Any = tiff_tiles.open_series(path, series) if lazy else None
    if images is None:
        require_room(series.shape, series.dtype)
        images = series.asarray()
    if "S" in axes:
        images, axes = _moved_last(images, axes.index("S")), axes.replace("S", "") + "S"
    if isinstance(images, LazyArray):
        return coding.undo_lazily(path, images), axes
    images = looked_up(series, images) if has_palette(page) else coding.undo(images)
    return pixels.upright(images, orientation, axes.index("Y")), axes


def _require_whole(file: Any, all_series: list[Any]) -> None:
    """Refuse a file with parts missing, for which tifffile would give fewer pages, or zeros."""
    file.filehandle.seek(file.pages.next_page_offset)
    link = file.filehandle.read(file.tiff.offsetsize)
    if any(link) or len(link) < file.tiff.offsetsize or not all_series:
        raise Refusal(_CUT_SHORT)
    page, held = all_series[0].keyframe, sum(series.size for series in all_series)
    if held < _declared_pages(file, all_series[0]) * page.size:
        raise Refusal(_CUT_SHORT)
    for series in all_series:
        if not series.is_multifile:
            packed = series.keyframe.compression != 1 or series.keyframe.bitspersample % 8 != 0
            packed |= 0 in series.keyframe.databytecounts
            require_stored(series.shape, series.dtype, [file.filehandle.size], packed=packed)
        if series.dataoffset is None and not _has_every_page(series):
            raise Refusal(_CUT_SHORT)


def _declared_pages(file: Any, series: Any) -> int:
    """Return the pages that a description counts, where tifffile has given it up as wrong."""
    if file.is_imagej and series.kind != "imagej":
        return file.imagej_metadata.get("images", 1)
    if text := series.keyframe.shaped_description:
        shape = tuple(tifffile.tifffile.shaped_description_metadata(text)["shape"])
        if shape[-series.keyframe.ndim :] == series.keyframe.shape:  # Else left by an edit.
            return math.prod(shape) // series.keyframe.size
    return 1


def _has_every_page(series: Any) -> bool:
    return len(series) * series.keyframe.size >= series.size and all(
        page is not None
        and max(np.add(page.dataoffsets, page.databytecounts)) <= page.parent.filehandle.size
        for page in series
    )


def save(path: Path, shape: Shape, dtype: np.dtype[Any], strips: Iterable[np.ndarray]) -> None:
    _save(path, shape, dtype, strips, pixels.channels(shape))


def write(path: Path, output: Output) -> None:
    shape = pixels.image_shape(output.shape[1:])
    stack = shape if output.is_lone else (output.shape[0], *shape)
    strips = (strip for _, image in output.images() for strip in image)
    _save(path, stack, output.dtype, strips, pixels.channels(shape))


def _save(
    path: Path, shape: Shape, dtype: np.dtype[Any], strips: Iterable[np.ndarray], channels: int
) -> None:
    *pages, _, width = shape[:-1] if channels > 1 else shape
    tifffile.imwrite(
        path,
        (strip.tobytes() for strip in strips),
        shape=shape,
        dtype=dtype,
        photometric="rgb" if channels == 3 else "minisblack",
        planarconfig="contig" if channels > 1 else None,
        rowsperstrip=max(1, _STRIP_BYTES // (width * channels * dtype.itemsize)),
        bigtiff=math.prod(shape) * dtype.itemsize + 256 * math.prod(pages) > _LARGEST_CLASSIC,
    )
