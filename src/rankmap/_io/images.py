"""Images and volumes of any size, and of mixed sizes: opened one by one, and written in strips."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from rankmap._data.arrays import Shape
from rankmap._io import formats
from rankmap._io.dataset import Dataset
from rankmap._io.errors import reading
from rankmap._io.lazy import LazySamples, sample_of
from rankmap._io.output import Output
from rankmap._io.read import Source, listing_of, open_data
from rankmap._io.write import write_output

_STRIP_VALUES = 2**20


def open_images(source: Source, *, axes: int | None = None, samples_last: bool = False) -> Dataset:
    """Open any data as `LazySamples`.

    ``axes`` is the number of axes of one sample, channels included. An array or a TIFF stack with
    just that many is one sample.
    """
    name = os.fspath(source)
    if (listing := listing_of(name)) is not None:
        return replace(listing.of_any_shapes(), source=name)
    data = open_data(name, samples_last=samples_last)
    values, count = data.values, len(data)
    if data.files is not None:
        return _lone(data, sample_of(values, 0))
    if values.ndim != axes:
        shapes = (values.shape[1:],) * count
        samples = LazySamples(shapes, values.dtype, partial(sample_of, values), range(count))
        return replace(data, values=samples)
    if (path := data.path) is not None and formats.kind_of(path) == "tiff":
        with reading(name):
            volume = formats.module_named("tiff").load(path)
        return _lone(replace(data, files=(path.name,), path=path.parent), volume)
    data = open_data(name) if samples_last else data
    return _lone(replace(data, columns=None, labels={}), data.values)


def _lone(data: Dataset, sample: Any) -> Dataset:
    values = LazySamples((sample.shape,), sample.dtype, [sample].__getitem__, [0], lone=True)
    return replace(data, values=values, samples_last=False)


def as_float_tiffs(data: Dataset) -> Dataset:
    """Return images as if their files held floats, so that a folder written like them does."""
    if data.files is None:
        return data
    names = tuple(f"{name.rpartition('.')[0]}.tif" for name in data.files)
    if len(set(names)) < len(names):
        names = tuple(f"{name}.tif" for name in data.files)
    return replace(data, values=replace(data.values, dtype=np.dtype(np.float32)), files=names)


def write_images(
    path: str | os.PathLike[str],
    results: Iterable[Any],
    *,
    shapes: Sequence[Shape],
    dtype: Any,
    like: Dataset,
) -> None:
    """Write one result for each sample of ``like``, which `open_images` gave.

    A result is an array, or an iterable of strips: consecutive runs along its first axis. None is
    asked for until the output is known to be possible. See `write_data` for ``path``.
    """
    samples: LazySamples = like.values
    shapes = [tuple(map(int, shape)) for shape in shapes]
    images = map(_strips, results)
    if samples.grey and formats.kind_to_write(path) == "folder":
        was_grey = [place in samples.grey for place in samples.places]
        to_grey = [grey and shape[-1] == 3 for grey, shape in zip(was_grey, shapes, strict=True)]
        shapes = [
            shape[:-1] if grey else shape for grey, shape in zip(to_grey, shapes, strict=True)
        ]
        images = map(_grey_again, to_grey, images)
    shape = (len(shapes), *shapes[0]) if len(set(shapes)) == 1 else (len(shapes),)
    names = like.columns if shapes[0] == samples.shapes[0] else None
    output = Output(images, shape, np.dtype(dtype), names, like, like.samples_last, shapes=shapes)
    write_output(path, output)


def _strips(result: Any) -> Iterator[np.ndarray]:
    """Yield a result in strips so small that converting them takes little memory."""
    for part in [result] if hasattr(result, "shape") else result:
        height = max(1, _STRIP_VALUES // int(np.prod(part.shape[1:])))
        for start in range(0, len(part), height):
            yield part[start : start + height]


def _grey_again(was_grey: bool, strips: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
    return (strip.mean(axis=-1) for strip in strips) if was_grey else strips
