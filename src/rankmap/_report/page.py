"""Putting the page together."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import jinja2
import numpy as np

import rankmap
from rankmap._data.threads import serial_blas
from rankmap._io.atomic import replacing
from rankmap._models import LearnedOperator
from rankmap._models.summary import as_rows
from rankmap._report import tiles, verdict
from rankmap._report.charts import charts
from rankmap._report.gallery import gallery, modes
from rankmap._report.recipe import recipe
from rankmap._report.trial import Trial, run_trials
from rankmap._report.verdict import Verdict
from rankmap.plot._cases import SEED, Pairs, as_map
from rankmap.plot._view import abscissae, is_image, shortened

_MOST_COLUMNS = 30


class Column(NamedTuple):
    name: str
    rms: float
    deviation: float

    @property
    def share(self) -> float | None:
        return self.rms / self.deviation if self.deviation else None


def write_report(
    path: str | os.PathLike[str],
    model: Any,
    X: Any,
    y: Any = None,
    *,
    compare: Any = None,
    sources: Mapping[str, object] | None = None,
    labels: Sequence[object] | None = None,
) -> Verdict:
    """Test a model, write the page, and return what it opens with.

    Parameters
    ----------
    path : path
    model : fitted estimator or map
    X, y : arrays
        Inputs and targets, which are read in blocks. Without ``y``, ``X`` holds clean samples,
        and their observations are simulated with a fixed seed.
    compare : array, optional
        Another method's predictions for the same samples.
    sources : mapping, optional
        File names to show, under their labels.
    labels : sequence, optional
        A name for each sample, in place of its number.
    """
    model = as_map(model)
    pairs = Pairs.of(model, X, y)
    if labels is not None and len(labels) != len(pairs):
        raise ValueError(f"there are {len(labels)} labels for {len(pairs)} samples. Give one each.")
    with replacing(path) as scratch:
        trials = run_trials(pairs, compare)
        findings = [verdict.find(trial, is_bytes=_is_bytes(pairs, trial)) for trial in trials]
        result = Verdict(findings, _notes(pairs, trials))
        with serial_blas():  # Waking BLAS's threads costs more than these small products.
            cases = gallery(trials[0], findings[0].smallest_rank)
        across = is_image(trials[0].task.targets.shape)
        page = (
            _environment()
            .get_template("report.html")
            .render(
                model=model,
                version=rankmap.__version__,
                verdict=result,
                titles=verdict.TITLES,
                trials=trials,
                sources=sources or {},
                charts=list(charts(pairs, trials, findings)),
                gallery=cases,
                across=across,
                case_names=[
                    f"sample {number}" if labels is None else shortened(str(labels[number]), 60)
                    for number in cases.numbers
                ],
                columns=_columns(trials[0]),
                modes=list(modes(model, trials[-1], 8 if across else 4)),
                facts=as_rows(model.summary()),
                recipe=recipe(model),
            )
        )
        # A file name that is not valid Unicode must not cost the whole report.
        scratch.write_text(page, encoding="utf-8", errors="replace")
    return result


def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("rankmap._report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "number": _number,
        "grouped": "{:,}".format,
        "percent": verdict.percent,
        "decibels": verdict.decibels,
        "gradient": tiles.gradient,
    }
    return environment


def _number(value: float, digits: int = 4) -> str:
    """Round to significant digits, with no exponent below a million.

    >>> _number(1151.2, 3), _number(0.123456), _number(2e7)
    ('1150', '0.1235', '2e+07')
    """
    return f"{float(f'{value:.{digits}g}'):g}"


def _is_bytes(pairs: Pairs, trial: Trial) -> bool:
    if pairs.is_simulated and pairs.model.kind == "forward":
        return False
    return str(pairs.batch.sides[0 if trial.task.is_reversed else -1].values.dtype).endswith(
        "uint8"
    )


def _notes(pairs: Pairs, trials: list[Trial]) -> list[str]:
    """Return what a reader must know to trust the numbers."""
    model, notes = pairs.model, []
    if pairs.is_simulated and model._metadata.noise is not None:
        means = "noise" if model.operator is None else "operator and noise"
        notes.append(
            "The test samples were taken as clean. Their observations were simulated with the "
            f"fit's {means}, from seed {SEED}."
        )
        if trials[0].rival is not None:
            notes.append(
                "The comparison is fair only if the other method faced the same operator and level "
                "of noise. To be sure of that, give its observations and their targets."
            )
    if isinstance(model, LearnedOperator) and model.rank:
        head = trials[0].head
        outside = np.median(model.outside_span(images=head.targets))
        notes.append(
            f"The training images' span misses {outside:.1%} of a typical test image's norm."
        )
    return notes


def _columns(trial: Trial) -> list[Column]:
    """Return a table's worst columns, which an error summed over different units would hide."""
    names = trial.task.targets.names
    if names is None or abscissae(names) is not None:
        return []
    columns = map(Column, names, trial.column_rms, trial.column_deviations)
    return sorted(columns, key=lambda column: -(column.share or 0))[:_MOST_COLUMNS]
