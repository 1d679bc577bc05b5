"""``rankmap report``."""

from __future__ import annotations

from contextlib import nullcontext
from pathlib import Path
from typing import Any

from rankmap._cli.cautions import warn_of_units
from rankmap._cli.files import load_model, require_apart
from rankmap._cli.local_apply import open_inputs
from rankmap._cli.naming import naming
from rankmap._cli.options import Reading
from rankmap._cli.sources import for_model, open_samples
from rankmap._data.shapes import same_space
from rankmap._io.dataset import Dataset, pair
from rankmap._io.images import open_images
from rankmap._io.read import locate
from rankmap._models import LearnedOperator, LowRankMap
from rankmap._models.local_model import LocalModel
from rankmap._report.page import require_page, row_labels, write_report


def report_on(
    model_file: Path,
    test: str,
    targets: str | None,
    output: Path,
    compare: str | None,
    reading: Reading,
) -> None:
    require_apart([output], [model_file, test, targets, compare])
    require_page(output)
    model = load_model(model_file)
    if is_whole := isinstance(model, LowRankMap):
        sides = _open_sides(model, test, targets, reading)
        rival = None if compare is None else _open_rival(model, compare, reading)
    else:
        sides = _open_any_size(model, test, targets, reading)
        rival = None if compare is None else _open_outputs(model, compare, reading)
    if len(sides) == 1 and not model.can_simulate:
        raise ValueError(
            f"{model_file} cannot make observations from clean samples, so the report needs "
            f"pairs. Name the targets after {test}."
        )

    def values(data: Dataset) -> Any:
        return data.samples() if is_whole else data.values

    named = next((side for side in sides if side.sample_names), sides[0])
    files = {"Model": str(model_file), "Test data": test, "Targets": targets, "Compared": compare}
    with nullcontext() if is_whole else naming(sides[0], sides[-1]):
        verdict = write_report(
            output,
            model,
            *map(values, sides),
            compare=None if rival is None else values(pair(named, rival)[1]),
            sources={label: name_only(source) for label, source in files.items() if source},
            labels=named.sample_names or row_labels(named.field),
        )
    print(verdict, f"Wrote {output}.", sep="\n")


def name_only(source: str) -> str:
    """Return a source without the folders that lead to it, which are private to this machine."""
    key = locate(source)[1]
    suffix = "" if key is None else f":{key}"
    return Path(source.removesuffix(suffix)).absolute().name + suffix


def _open_sides(
    model: LowRankMap, test: str, targets: str | None, reading: Reading
) -> tuple[Dataset, ...]:
    """Open inputs and their targets, or clean samples alone."""
    metadata, data = model._metadata, open_samples(test, reading)
    if targets is None and not _holds_both_sides(model, data):
        if model.can_simulate:
            warn_of_units(
                model, data := for_model(metadata, metadata.samples, data, reading), to_observe=True
            )
        return (data,)
    answers = data if targets is None else open_samples(targets, reading)
    inputs = for_model(metadata, metadata.inputs, data, reading)
    sides = pair(inputs, for_model(metadata, metadata.outputs, answers, reading))
    warn_of_units(model, sides[0])
    return sides


def _open_any_size(
    model: LocalModel, test: str, targets: str | None, reading: Reading
) -> tuple[Dataset, ...]:
    if targets is None:
        return (_open_outputs(model, test, reading),)
    return pair(open_inputs(model, test, reading), _open_outputs(model, targets, reading))


def _open_outputs(model: LocalModel, source: str, reading: Reading) -> Dataset:
    axes = model.axes + bool(model.channels)
    return open_images(source, axes=axes, samples_last=reading.samples_last)


def _holds_both_sides(model: LowRankMap, table: Dataset) -> bool:
    metadata = model._metadata
    inputs, outputs = (set(side.columns or ()) for side in (metadata.inputs, metadata.outputs))
    are_apart = bool(inputs and outputs) and inputs.isdisjoint(outputs)
    return are_apart and inputs | outputs <= {*(table.columns or ()), *table.labels}


def _open_rival(model: LowRankMap, source: str, reading: Reading) -> Dataset:
    """Open another method's outputs. Those of an operator's rival may be images, as solve's are."""
    data, metadata = open_samples(source, reading), model._metadata
    shape = tuple(data.values.shape[1:])
    solves = isinstance(model, LearnedOperator) and not same_space(shape, metadata.outputs.shape)
    if solves and same_space(shape, metadata.inputs.shape):
        return for_model(metadata, metadata.inputs, data, reading)
    return for_model(metadata, metadata.outputs, data, reading)
