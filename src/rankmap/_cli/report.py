"""``rankmap report``."""

from __future__ import annotations

from pathlib import Path

from rankmap._cli.files import load_model, require_apart
from rankmap._cli.sources import as_samples, open_for
from rankmap._io.dataset import pair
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
    inputs = open_for(space, test, samples_last, origin.samples.names)
    truths, rival = (
        name and as_samples(pair(inputs, open_for(origin.outputs, name, samples_last))[1])
        for name in (targets, compare)
    )
    names = {"Model": str(model_file), "Test data": test, "Targets": targets, "Compared": compare}
    sources = {label: name for label, name in names.items() if name}
    verdict = write_report(
        output, model, as_samples(inputs), truths, compare=rival, sources=sources
    )
    print(*verdict.lines, f"Wrote {output}.", sep="\n")
