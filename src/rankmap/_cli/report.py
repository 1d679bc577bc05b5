"""``rankmap report``."""

from __future__ import annotations

from pathlib import Path

from rankmap._cli.files import load_model, require_apart
from rankmap._cli.sources import as_samples, in_space, open_for
from rankmap._core.samples import same_space
from rankmap._io.dataset import Dataset, pair
from rankmap._io.read import open_data
from rankmap._models import LearnedOperator, LowRankMap
from rankmap._report import write_report


def report_on(
    model_file: Path,
    test: str,
    targets: str | None,
    output: Path,
    compare: str | None,
    samples_last: bool,
) -> None:
    require_apart([output], [model_file, test, targets, compare])
    if output.suffix.lower() not in (".html", ".htm") or output.is_dir():
        raise ValueError(f"cannot write {output}: the report is one page. Name an .html file.")
    model = load_model(model_file)
    origin = model._origin
    if targets is None and not origin.can_simulate:
        raise ValueError(
            f"{model_file} cannot make observations from clean samples, so the report needs "
            f"pairs. Name the targets after {test}."
        )
    space = origin.samples if targets is None else origin.inputs
    sides: tuple[Dataset, ...] = (open_for(space, test, samples_last, origin.samples.names),)
    if targets is not None:
        sides = pair(sides[0], open_for(origin.outputs, targets, samples_last))
    named = next((side for side in sides if side.sample_names), sides[0])
    rival = None
    if compare is not None:
        rival = as_samples(pair(named, _open_rival(model, compare, samples_last))[1])
    files = {"Model": str(model_file), "Test data": test, "Targets": targets, "Compared": compare}
    verdict = write_report(
        output,
        model,
        *map(as_samples, sides),
        compare=rival,
        sources={label: name for label, name in files.items() if name},
        labels=named.sample_names,
    )
    print(*verdict.lines, f"Wrote {output}.", sep="\n")


def _open_rival(model: LowRankMap, source: str, samples_last: bool) -> Dataset:
    """Open another method's outputs. Those of an operator's rival may be images, as solve's are."""
    data, origin = open_data(source, samples_last=samples_last), model._origin
    shape = tuple(data.values.shape[1:])
    solves = isinstance(model, LearnedOperator) and not same_space(shape, origin.outputs.shape)
    if solves and same_space(shape, origin.inputs.shape):
        return in_space(origin.inputs, data)
    return in_space(origin.outputs, data)
