"""``rankmap apply`` with a local map: small samples in batches, and large ones in strips."""

from __future__ import annotations

import math
import tempfile
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import IO, Any, TypeAlias

import numpy as np

from rankmap._cli.naming import Names, naming
from rankmap._cli.options import Reading
from rankmap._data.arrays import Array, Shape
from rankmap._data.threads import reporter
from rankmap._io import formats
from rankmap._io.ahead import map_ahead
from rankmap._io.dataset import Dataset
from rankmap._io.images import as_float_tiffs, open_images, write_images
from rankmap._models.local_apply import result_type
from rankmap._models.local_model import LocalModel

Strips: TypeAlias = Iterable[Sequence[Array]]
"""One sample's result from top to bottom. Each strip is its values and, if asked for, its bars."""

_BATCH_VALUES = 2**22
_LEAST_PEAK = 16
"""Targets with a narrower range, such as 0 to 1, would be lost as whole numbers."""


def open_inputs(model: LocalModel, source: str, reading: Reading) -> Dataset:
    open_ = partial(open_images, source, samples_last=reading.samples_last)
    if model.operator is not None and model.operator.has_shape:
        return open_(axes=len(model.operator.output_shape))
    data = open_(axes=model.axes + bool(model.channels))
    shape = data.values.shapes[0]
    # A colour image would pass for a stack of grey images, or a volume, that is 3 pixels wide.
    is_thin = len(shape) == model.axes > 1 and shape[-1] in (3, 4)
    if is_thin and not model.channels and model.parameters["channels"] is None:
        raise ValueError(
            f"{source} has {shape[-1]} channels, but the model was fitted without any. Convert it "
            "to grey, or fit a map on colour images."
        )
    return data


def apply_local(
    model: LocalModel, source: str, output: str, std: str | None, reading: Reading
) -> None:
    data = open_inputs(model, source, reading)
    with naming(data, data) as names, ExitStack() as stack:
        shapes = []
        for names.first, shape in enumerate(data.values.shapes):
            shapes.append(model.output_shape(shape))
        dtype = result_type(data.values.dtype)

        def write(path: str, results: Iterable[Any]) -> None:
            write_images(path, results, shapes=shapes, dtype=dtype, like=_like(model, data, path))

        results = stack.enter_context(closing(_restored(model, names, shapes, std is not None)))
        if std is None:
            write(output, ((values for (values,) in strips) for strips in results))
        else:
            # The bars wait on disk, so that each sample is restored only once.
            spool = stack.enter_context(tempfile.TemporaryFile(dir=Path(std).expanduser().parent))

            def bars() -> Iterator[Iterator[Array]]:
                # This runs once both outputs are known to be possible.
                write(output, (_spooled(strips, spool) for strips in results))
                spool.seek(0)
                yield from (_unspooled(spool, shape[0]) for shape in shapes)

            write(std, bars())
    for name in filter(None, (output, std)):
        print(f"Wrote {name}: {len(data):,} sample{'s' * (len(data) != 1)}.")


def _like(model: LocalModel, data: Dataset, path: str) -> Dataset:
    """Return what an output takes after: the input, unless its type cannot hold the targets."""
    given = data.values.dtype
    fits = given.kind not in "iu" or _LEAST_PEAK <= model.peak <= 2 * np.iinfo(given).max
    return data if fits or formats.kind_to_write(path) != "folder" else as_float_tiffs(data)


def _restored(
    model: LocalModel, names: Names, shapes: list[Shape], with_bars: bool
) -> Generator[Strips]:
    def read(batch: range) -> tuple[int, list[Any]]:
        return batch.start, list(names.inputs.values[batch.start : batch.stop])

    def in_strips(sample: Any, shape: Shape) -> Strips:
        for strip in _joined(model.tiles(sample, return_std=with_bars), shape):
            yield strip
            advance(len(strip[0]) / shape[0])

    advance: Callable[[Any], None]
    with (
        reporter.get()("Apply", len(shapes)) as advance,
        closing(map_ahead(read, _batches(shapes))) as batches,
    ):
        for names.first, samples in batches:
            if math.prod(shapes[names.first]) > _BATCH_VALUES:
                yield in_strips(samples[0], shapes[names.first])
                continue
            results = model.predict(samples, return_std=with_bars)
            yield from (
                [parts] for parts in zip(*(results if with_bars else [results]), strict=True)
            )
            advance(len(samples))


def _batches(shapes: list[Shape]) -> Iterator[range]:
    """Yield runs of samples that fit in a batch. A larger sample is alone in its run."""
    first, size = 0, 0
    for index, shape in enumerate(shapes):
        size += math.prod(shape)
        if size > _BATCH_VALUES and index > first:
            yield range(first, index)
            first, size = index, math.prod(shape)
    yield range(first, len(shapes))


def _joined(tiles: Iterator[tuple[Any, ...]], shape: Shape) -> Strips:
    """Join each row of tiles."""
    for rows, row in groupby(tiles, lambda tile: tile[0][0]):
        strip: list[Array] = []
        for where, *parts in row:
            parts = [part for part in parts if part is not None]
            strip = strip or [
                np.empty((rows.stop - rows.start, *shape[1:]), p.dtype) for p in parts
            ]
            for whole, part in zip(strip, parts, strict=True):
                whole[:, *where[1:]] = part
        yield strip


def _spooled(strips: Strips, spool: IO[bytes]) -> Iterator[Array]:
    for values, bars in strips:
        np.save(spool, bars)
        yield values


def _unspooled(spool: IO[bytes], height: int) -> Iterator[Array]:
    while height:
        strip = np.load(spool)
        height -= len(strip)
        yield strip
