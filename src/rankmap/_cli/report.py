"""``rankmap report``."""

from __future__ import annotations

from pathlib import Path

from rankmap._cli.cautions import warn_of_units
from rankmap._cli.files import load_model, require_apart
from rankmap._cli.options import Reading
from rankmap._cli.sources import in_space, open_samples
from rankmap._data.samples import same_space
from rankmap._io.dataset import Dataset, pair
from rankmap._models import LearnedOperator, LowRankMap
from rankmap._report import write_report


def report_on(
    model_file: Path,
    test: str,
    targets: str | None,
    output: Path,
    compare: str | None,
    reading: Reading,
) -> None:
    require_apart([output], [model_file, test, targets, compare])
    if output.suffix.lower() not in (".html", ".htm") or output.is_dir():
        raise ValueError(f"cannot write {output}: the report is one page. Name an .html file.")
    model = load_model(model_file)
    metadata = model._metadata
    data = open_samples(test, reading)
    answers = None if targets is None else open_samples(targets, reading)
    if answers is None and _holds_both_sides(model, data):
        answers = data
    if answers is None and not metadata.can_simulate:
        raise ValueError(
            f"{model_file} cannot make observations from clean samples, so the report needs "
            f"pairs. Name the targets after {test}."
        )
    space = metadata.samples if answers is None else metadata.inputs
    sides: tuple[Dataset, ...] = (in_space(space, data, reading, metadata.samples),)
    if answers is not None:
        sides = pair(sides[0], in_space(metadata.outputs, answers, reading))
    warn_of_units(model, sides[0], to_observe=answers is None)
    named = next((side for side in sides if side.sample_names), sides[0])
    rival = None
    if compare is not None:
        rival = pair(named, _open_rival(model, compare, reading))[1].samples()
    files = {"Model": str(model_file), "Test data": test, "Targets": targets, "Compared": compare}
    verdict = write_report(
        output,
        model,
        *map(Dataset.samples, sides),
        compare=rival,
        sources={label: name for label, name in files.items() if name},
        labels=named.sample_names,
    )
    print(*verdict.lines, f"Wrote {output}.", sep="\n")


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
        return in_space(metadata.inputs, data, reading)
    return in_space(metadata.outputs, data, reading)
