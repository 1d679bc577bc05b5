"""TIFF images and stacks."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from tifffile import EXTRASAMPLE, PHOTOMETRIC

from rankmap._io.dataset import Dataset
from rankmap._io.errors import Refusal, describe
from rankmap._io.formats import pixels
from rankmap._io.formats.arrays import forbid_key, require_stored
from rankmap._io.lazy import require_room
from rankmap._io.output import Output

_LARGEST_CLASSIC = 2**32 - 2**28


def read(path: Path, key: str | None, samples_last: bool) -> Dataset:
    forbid_key(key)
    images = load(path)
    if len(images) == 1:
        return Dataset(images, files=(path.name,), path=path.parent)
    return Dataset(images)


def load(path: Path) -> np.ndarray:
    """Return the images in a file, as a stack."""
    with tifffile.TiffFile(path) as file:
        # A stack that was written page by page is one series per page.
        parts = [series for series in file.series if not series.keyframe.is_reduced]
        _require_whole(file)
        for series in parts:
            packed = series.keyframe.compression != 1 or series.keyframe.bitspersample % 8 != 0
            if not series.is_multifile:
                require_stored(series.shape, series.dtype, [path.stat().st_size], packed=packed)
        require_room((sum(math.prod(series.shape) for series in parts),), parts[0].dtype)
        stacks = [_decode(series, file.is_imagej) for series in parts]
        # Series gather the pages of one kind, which loses their order if there are two kinds.
        if len(parts) > 1 and not file.is_shaped and len(parts) != len(file.pages):
            raise Refusal("its pages differ in size or encoding. Save them all alike.")
    if len(kinds := {f"{describe(stack.shape[1:])} {stack.dtype}" for stack in stacks}) > 1:
        raise Refusal(f"its pages differ in size ({', '.join(sorted(kinds))}). Save them alike.")
    return stacks[0] if len(stacks) == 1 else np.concatenate(stacks)


def _require_whole(file: Any) -> None:
    """Refuse a stack that was cut short, of which tifffile would give the first pages."""
    file.filehandle.seek(file.pages.next_page_offset)
    if any(file.filehandle.read(file.tiff.offsetsize)):
        raise Refusal("its last pages are missing. Save or copy it again.")


def _decode(series: Any, is_imagej: bool) -> np.ndarray:
    page, axes = series.keyframe, series.axes
    if page.compression not in tifffile.TIFF.DECOMPRESSORS:
        import imagecodecs  # noqa: F401  (tifffile's own error gives no install command)
    images = series.asarray()
    if "S" in axes:
        images = np.moveaxis(images, axes.index("S"), -1)
        axes = axes.replace("S", "") + "S"
    if axes.startswith("Y"):
        images, axes = images[None], "I" + axes
    if page.photometric == PHOTOMETRIC.PALETTE and not is_imagej:  # ImageJ's only tints the view.
        colours = page.colormap.T >> (8 if page.colormap.max() > 255 else 0)
        images = pixels.grey_if_colourless(colours.astype(np.uint8)[images.astype(np.intp)])
    elif images.dtype == bool:
        images = images * np.uint8(255)
    if page.photometric == PHOTOMETRIC.MINISWHITE and images.dtype.kind == "u":
        images = (255 if page.bitspersample == 1 else 2**page.bitspersample - 1) - images
    if page.extrasamples in ((EXTRASAMPLE.ASSOCALPHA,), (EXTRASAMPLE.UNASSALPHA,)):
        images = pixels.without_alpha(images)
    return pixels.upright(images, page.tags.valueof("Orientation", 1), axes.index("Y"))


def save(path: Path, image: np.ndarray) -> None:
    tifffile.imwrite(path, image, photometric="rgb" if image.ndim == 3 else "minisblack")


def write(path: Path, output: Output) -> None:
    shape = pixels.image_shape(output.shape)
    images = (image.reshape(shape) for _, block in output.blocks() for image in block)
    tifffile.imwrite(
        path,
        images,
        shape=(output.shape[0], *shape),
        dtype=output.dtype,
        photometric="rgb" if len(shape) == 3 else "minisblack",
        bigtiff=output.nbytes + 256 * output.shape[0] > _LARGEST_CLASSIC,
    )
    next(images, None)  # Runs the check that no samples are left over.
