"""``rankmap apply`` and ``rankmap solve``: from file to file, a block at a time."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

from rankmap._cli.cautions import warn_of_units
from rankmap._cli.device import mover
from rankmap._cli.files import load_model, require_apart
from rankmap._cli.impute import completed_table
from rankmap._cli.options import Reading
from rankmap._cli.sources import for_model, open_samples, spans, width_of
from rankmap._data.arrays import Array, Shape, to_numpy
from rankmap._data.samples import Samples
from rankmap._data.shapes import describe
from rankmap._data.space import Space
from rankmap._data.threads import reporter
from rankmap._io.ahead import map_ahead
from rankmap._io.dataset import Dataset
from rankmap._io.write import require_format, write_data
from rankmap._models import LearnedOperator, LowRankMap

_BLOCK_VALUES = 2**21


def apply_model(
    model_file: Path,
    source: str,
    output: str,
    rank: Any,
    std: str | None,
    novelty: str | None,
    reading: Reading,
    device: str | None,
    *,
    impute: bool,
) -> None:
    require_apart([output, std, novelty], [model_file, source])
    model = load_model(model_file)
    if not isinstance(model, LowRankMap):
        from rankmap._cli.local_apply import apply_local

        given = {"rank": rank, "novelty": novelty, "device": device, "impute": impute or None}
        if name := next((name for name, value in given.items() if value is not None), None):
            raise ValueError(f"{model_file} is a local map, which has no --{name}. Leave it out.")
        apply_local(model, source, output, std, reading)
        return
    model, move = model.with_rank(rank), None if device is None else mover(device)
    metadata, table = model._metadata, open_samples(source, reading)
    data = for_model(metadata, metadata.inputs, table, reading)
    space, step = (metadata.inputs, model.impute) if impute else (metadata.outputs, model.predict)
    if (impute or metadata.keeps_space) and not space.is_labelled:
        space = space._replace(names=data.columns)
    _require_formats(data, (output, space.shape), (std, space.shape), (novelty, ()))
    warn_of_units(model, data)
    if impute and metadata.inputs.names and table.columns:
        table = completed_table(table, space, model.impute(data.samples()))
        _write_mapped(output, lambda block: block.values, table, table.space, "Write")
    else:
        _write_mapped(output, step, data, space, "Apply", move)
    if std is not None:
        _write_mapped(std, lambda x: step(x, return_std=True)[1], data, space, "Error bars", move)
    if novelty is not None:
        _write_mapped(novelty, model.novelty, data, Space((), ("novelty",)), "Novelty", move)


def solve_model(
    model_file: Path,
    source: str,
    output: str,
    noise: Any,
    rank: Any,
    outside_span: str | None,
    reading: Reading,
) -> None:
    require_apart([output, outside_span], [model_file, source])
    model = load_model(model_file)
    if not isinstance(model, LearnedOperator):
        raise ValueError(
            f"solve needs a model from 'rankmap fit operator', but {model_file} is from "
            f"'rankmap fit {model.kind}'. Run it with 'rankmap apply'."
        )
    metadata = model._metadata
    data = for_model(metadata, metadata.outputs, open_samples(source, reading), reading)
    _require_formats(data, (output, model.input_shape), (outside_span, ()))
    solve = partial(model.solve, noise=noise, rank=rank)
    _write_mapped(output, solve, data, metadata.inputs, "Solve")
    if outside_span is not None:
        _write_mapped(
            outside_span, model.outside_span, data, Space((), ("outside_span",)), "Project"
        )


def _require_formats(data: Dataset, *outputs: tuple[str | None, Shape]) -> None:
    """Check every output's name against the shape of its samples, before any is written."""
    for name, shape in outputs:
        if name is not None:
            require_format(name, (len(data), *shape))


def _write_mapped(
    output: str,
    function: Callable[[Samples], Any],
    data: Dataset,
    space: Space,
    task: str,
    move: Callable[[Array], Any] | None = None,
) -> None:
    """Write ``function`` of every sample. Reading, arithmetic and writing overlap."""
    rows = data.values if move else data.samples().values  # A sparse file stays sparse.

    def read(span: slice) -> Samples:
        return data.samples(move(rows[span]) if move else rows[span], span.start)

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
                columns=space.names,
                field=space.field(),
                like=data,
                samples_last=data.samples_last,
            )
    print(f"Wrote {output}: {describe(shape)} values.")
