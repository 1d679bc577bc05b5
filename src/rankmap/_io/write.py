"""Writing samples in the format that the output's name asks for."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from rankmap._data.arrays import Shape
from rankmap._io import formats
from rankmap._io.atomic import destination, replacing
from rankmap._io.dataset import Dataset
from rankmap._io.errors import Refusal, needing_libraries
from rankmap._io.formats import folder
from rankmap._io.formats.pixels import image_shape
from rankmap._io.guard import first_input
from rankmap._io.output import Output

_IMAGES = ("folder", "picture", "tiff")


def write_data(
    path: str | os.PathLike[str],
    blocks: Iterable[Any],
    *,
    shape: Sequence[int],
    dtype: Any,
    columns: Sequence[str] | None = None,
    like: Dataset | None = None,
    samples_last: bool = False,
    field: Any = None,
) -> None:
    """Write blocks of samples to ``path``, completely or not at all.

    Parameters
    ----------
    path : str or path
        Its suffix picks the format. With no suffix, or a final slash, it is a folder of images.
    blocks : iterable of arrays
        Runs of consecutive samples, flat or shaped. None is asked for until the output is known
        to be possible.
    shape, dtype
        Those of the whole, samples first. PNG, JPEG and folders keep the bit depth of ``like``.
    columns : sequence of str, optional
        The names of a sample's entries, for tables.
    like : Dataset, optional
        The input, whose row labels and file names go to the output. It is never overwritten.
    samples_last : bool, default False
        Whether to store samples along the last axis. Images are not affected.
    field : xarray.DataArray, optional
        The dimensions, coordinates and attributes of one sample, for NetCDF. By default they are
        those of ``like``, if its samples have the same shape.
    """
    names = None if columns is None else tuple(map(str, columns))
    shape = tuple(map(int, shape))
    write_output(path, Output(blocks, shape, np.dtype(dtype), names, like, samples_last, field))


def write_output(path: str | os.PathLike[str], output: Output) -> None:
    target, kind = Path(path).expanduser(), formats.kind_to_write(path)
    with _naming(target):
        _require_fitting(kind, output)
        _spare_inputs(target, kind, output)
        if output.is_lone and kind not in _IMAGES:
            output = _without_samples(output)
        writer = formats.module_for(kind, target)
        if kind in ("folder", "zarr"):
            writer.write(target, output)  # Folders have their own rules for what to replace.
        else:
            with replacing(target) as scratch:
                writer.write(scratch, output)


def require_format(path: str | os.PathLike[str], shape: Shape) -> None:
    """Refuse an output's name if it gives no format that can hold data of ``shape``."""
    if formats.kind_to_write(path) in _IMAGES:
        with _naming(Path(path)):
            image_shape(shape[1:])


@contextmanager
def _naming(target: Path) -> Iterator[None]:
    try:
        with needing_libraries(f"writing {target}"):
            yield
    except Refusal as error:
        raise ValueError(f"cannot write {target}: {error}") from None


def _require_fitting(kind: str, output: Output) -> None:
    if output.columns is not None and len(output.columns) != math.prod(output.shape[1:]):
        raise Refusal(f"{len(output.columns)} column names do not fit the shape {output.shape}.")
    if (like := output.like) is not None and len(like) != output.shape[0]:
        raise Refusal(f"it has {output.shape[0]} samples, but {like.source} has {len(like)}.")
    shapes = set(output.shapes or [output.shape[1:]])
    if len(shapes) > 1 and kind != "folder":
        raise Refusal("the results differ in size, so they need a file each. Name a folder.")
    for shape in shapes if kind in _IMAGES else ():
        image_shape(shape)


def _spare_inputs(target: Path, kind: str, output: Output) -> None:
    files = []
    if kind == "folder" and target.is_dir():
        files = [target / name for name in folder.file_names(output)]
    if (like := output.like) is not None and like.path is not None:
        inputs = [like.path / name for name in like.files] if like.files else [like.path]
        if (taken := first_input([target, *files], inputs)) is not None:
            raise Refusal(f"that would overwrite the input {taken}. Choose another name.")
    for file in files:
        destination(file)


def _without_samples(output: Output) -> Output:
    """Return the one sample of an output, as an array of its own."""
    like = output.like and replace(output.like, files=None)
    strips = chain.from_iterable(output.source)
    return replace(output, source=strips, shape=output.shape[1:], shapes=None, like=like)
