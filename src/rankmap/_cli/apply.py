"""``rankmap apply`` and ``rankmap solve``: from file to file, a block at a time."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from rankmap._cli.device import mover
from rankmap._cli.files import load_model, require_apart
from rankmap._cli.sources import as_samples, open_for, spans, width_of
from rankmap._core.arrays import Array, to_numpy
from rankmap._core.samples import Names, Samples
from rankmap._core.threads import reporter
from rankmap._io.ahead import map_ahead
from rankmap._io.dataset import Dataset
from rankmap._io.errors import describe
from rankmap._io.write import require_format, write_data
from rankmap._models import LearnedOperator, LowRankMap

_BLOCK_VALUES = 2**21
_PROBED_SAMPLES = 32
_OTHER_UNITS = 50  # Well below the factor 255 between the two usual scales of an image.


def apply_model(
    model_file: Path,
    source: str,
    output: str,
    rank: Any,
    std: str | None,
    novelty: str | None,
    samples_last: bool,
    device: str | None,
) -> None:
    _check_outputs([output, std, novelty], [model_file, source])
    model, move = load_model(model_file).with_rank(rank), mover(device)
    data = open_for(model._origin.inputs, source, samples_last, model._origin.samples.names)
    _warn_of_units(model, data)
    keeps_columns = model.kind in ("autoencoder", "denoiser")
    columns = model.output_names or (data.columns if keeps_columns else None)
    _write_mapped(output, model.predict, data, columns, "Apply", move)
    if std is not None:
        bars = model.std
        _write_mapped(std, lambda x: np.broadcast_to(bars, (len(x), *bars.shape)), data, columns)
    if novelty is not None:
        _write_mapped(novelty, model.novelty, data, ("novelty",), "Novelty", move)


def solve_model(
    model_file: Path,
    source: str,
    output: str,
    noise: Any,
    rank: Any,
    outside_span: str | None,
    samples_last: bool,
) -> None:
    _check_outputs([output, outside_span], [model_file, source])
    model = load_model(model_file)
    if not isinstance(model, LearnedOperator):
        raise ValueError(
            f"solve needs a model from 'rankmap fit operator', but {model_file} is from "
            f"'rankmap fit {model.kind}'. Run it with 'rankmap apply'."
        )
    data = open_for(model._origin.outputs, source, samples_last)
    solve = partial(model.solve, noise=noise, rank=rank)
    _write_mapped(output, solve, data, model.input_names, "Solve")
    if outside_span is not None:
        _write_mapped(outside_span, model.outside_span, data, ("outside_span",), "Project")


def _check_outputs(outputs: list[str | None], inputs: list[Any]) -> None:
    require_apart(outputs, inputs)
    for name in outputs:
        if name is not None:
            require_format(name)


def _warn_of_units(model: LowRankMap, data: Dataset) -> None:
    """Catch images of 0 to 255 given to a model of 0 to 1, and the reverse."""
    head = as_samples(data, data.values[:_PROBED_SAMPLES])
    too_large = np.median(model.novelty(head)) > _OTHER_UNITS**2
    largest, usual = (np.abs(x).max() for x in (head.values, model._solution.input_mean))
    if too_large or 0 < largest < usual / _OTHER_UNITS:
        warnings.warn(
            f"{data.source} starts with samples far from those of the fit (largest value "
            f"{largest:.3g}). Values are taken as they are, so check that the units agree.",
            stacklevel=1,
        )


def _write_mapped(
    output: str,
    function: Callable[[Samples], Any],
    data: Dataset,
    columns: Names,
    task: str = "Write",
    move: Callable[[Array], Any] = np.asarray,
) -> None:
    """Write ``function`` of every sample. Reading, arithmetic and writing overlap."""

    def read(span: slice) -> Samples:
        return as_samples(data, move(data.values[span]), span.start)

    def counted(blocks: Iterator[Array]) -> Iterator[Array]:
        for block in blocks:
            yield block
            advance(len(block))

    with reporter.get()(task, len(data)) as advance:
        first = to_numpy(function(read(slice(0, 1))))
        shape = (len(data), *first.shape[1:])
        width = max(width_of(data), math.prod(shape[1:]))
        with (
            closing(map_ahead(read, spans(len(data), width, _BLOCK_VALUES))) as inputs,
            closing(map_ahead(lambda block: to_numpy(function(block)), inputs)) as results,
        ):
            write_data(
                output,
                counted(results),
                shape=shape,
                dtype=first.dtype,
                columns=columns,
                like=data,
                samples_last=data.samples_last,
            )
    print(f"Wrote {output}: {describe(shape)} values.")
