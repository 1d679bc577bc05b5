"""Putting the page together."""

from __future__ import annotations

import os
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import jinja2
import numpy as np

import rankmap
from rankmap._data.blas import serial_blas
from rankmap._data.indexes import labels_of, row_index
from rankmap._io.atomic import replacing
from rankmap._local.likeness import UnlikeInputWarning
from rankmap._models import LearnedOperator
from rankmap._models.summary import as_rows
from rankmap._report import charts, tiles, verdict
from rankmap._report.bands import profile
from rankmap._report.baselines import TUNING_SAMPLES, UNCHANGED
from rankmap._report.crops import crop
from rankmap._report.gallery import gallery, modes
from rankmap._report.recipe import KINDS, recipe
from rankmap._report.trial import AnySizeTrial, RankedTrial, Trial, run_trials
from rankmap._report.trust import trust
from rankmap._report.verdict import Verdict
from rankmap.plot._pairs import SEED, AnySizePairs, Pairs, pairs_of
from rankmap.plot._style import COLOURS
from rankmap.plot._view import MOST_COLUMNS, abscissae, is_image, is_signal, shortened

if TYPE_CHECKING:
    from rankmap.operators import Operator


class Column(NamedTuple):
    name: str
    rms: float
    deviation: float

    @property
    def share(self) -> float | None:
        return self.rms / self.deviation if self.deviation else None


def report(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    path: str | os.PathLike[str] = "report.html",
    compare: Any = None,
    labels: Sequence[object] | None = None,
) -> Verdict:
    """Judge a model on held-out samples, write one HTML page, and return its verdict.

    Parameters
    ----------
    model : fitted estimator, or a map from `rankmap.load`
    X, y : arrays or data frames, or for a local map also lists of samples
        Inputs and targets, which are read in blocks. Without ``y``, ``X`` holds clean samples,
        and their observations are simulated with a fixed seed.
    path : path, default "report.html"
    compare : array, optional
        Another method's predictions for the same samples.
    labels : sequence, optional
        A name for each sample, in place of its label in a frame or a field, or else its number.
    """
    return write_report(path, model, X, y, compare=compare, labels=labels)


def write_report(
    path: str | os.PathLike[str],
    model: Any,
    X: Any,
    y: Any = None,
    *,
    compare: Any = None,
    labels: Sequence[object] | None = None,
    sources: Mapping[str, object] | None = None,
    operator: Operator | None = None,
) -> Verdict:
    """Do what `report` does, and show the names of ``sources`` under their labels.

    ``operator`` is the one that made the pairs, for the baseline of a map that does not know it.
    """
    require_page(path)
    pairs = pairs_of(model, X, y)
    names = row_labels(X) if labels is None else list(labels)
    if names is not None and len(names) != len(pairs):
        raise ValueError(f"there are {len(names)} labels for {len(pairs)} samples. Give one each.")

    def name_of(number: int) -> str:
        return f"sample {number}" if names is None else shortened(_last_part(names[number]), 60)

    with replacing(path) as scratch:
        if isinstance(pairs, Pairs):
            template, content = "ranked.html", _ranked(pairs, run_trials(pairs, compare, operator))
        else:
            template, content = "crops.html", _any_size(pairs, compare)
        page = (
            _environment()
            .get_template(template)
            .render(
                content,
                model=pairs.model,
                name=KINDS[pairs.model.kind][1],
                version=rankmap.__version__,
                titles=verdict.TITLES,
                sources=sources or {},
                name_of=name_of,
                recipe=recipe(pairs.model),
            )
        )
        # A file name that is not valid Unicode must not cost the whole report.
        scratch.write_text(page, encoding="utf-8", errors="replace")
    return content["verdict"]


def require_page(path: str | os.PathLike[str]) -> None:
    if Path(path).suffix.lower() not in (".html", ".htm") or Path(path).is_dir():
        raise ValueError(f"cannot write {path}: the report is one page. Name an .html file.")


def row_labels(X: Any) -> Sequence[object] | None:
    """Return the label of each sample of a frame or a field, if they have any."""
    if (index := row_index(X)) is None:
        return None
    return list(map(", ".join, zip(*labels_of(index).values(), strict=True)))


def _last_part(label: object) -> str:
    """Return a label as text, less its folders if it is a path on this machine."""
    return Path(str(label)).name if Path(str(label)).is_absolute() else str(label)


def _ranked(pairs: Pairs, trials: list[RankedTrial]) -> dict[str, Any]:
    """Return the content of the page of one matrix."""
    model, first = pairs.model, trials[0]
    notes, remarks, leading = [*_notes(pairs, first), *_about_baselines(first)], [], []
    if isinstance(model, LearnedOperator) and model.rank:
        trusted = trust(model, pairs, first)
        leading.append(charts.operator_spectrum(model, trusted))
        outside = np.median(model.outside_span(images=first.head.targets))
        remarks += [
            trusted.sentence,
            f"The training images' span misses {outside:.1%} of a typical test image's norm.",
        ]
    if (errors := profile(first)) is not None:
        leading.append(charts.profile_chart(errors))
        remarks.append(errors.sentence)
    findings = [verdict.find(first, remarks), *map(verdict.find, trials[1:])]
    with serial_blas():  # Waking BLAS's threads costs more than these small products.
        cases = gallery(first, findings[0].smallest_rank or 0)
    across = is_image(first.task.targets.shape)
    return {
        "verdict": Verdict(findings, notes),
        "trials": trials,
        "charts": [*leading, *charts.rank_charts(model, trials, findings)],
        "gallery": cases,
        "across": across,
        "has_gaps": np.isnan(first.head.inputs).any() or np.isnan(first.head.targets).any(),
        "columns": _columns(first),
        "modes": list(modes(model, trials[-1], 8 if across else 4)),
        "facts": as_rows(model.summary()),
    }


def _any_size(pairs: AnySizePairs, compare: Any) -> dict[str, Any]:
    """Return the content of the page of a model that takes samples of any size."""
    # What the model says of unusual inputs belongs in the verdict, and once is enough.
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UnlikeInputWarning)
        trial: AnySizeTrial = run_trials(pairs, compare)[0]
    for each in caught:
        if each.category is not UnlikeInputWarning:
            warnings.warn(each.message, stacklevel=1)
    cautions = [str(each.message) for each in caught if each.category is UnlikeInputWarning]
    # The model numbers the samples within a block.
    remarks = [re.sub(r"^sample \d+", "At least one test input", text) for text in cautions[:1]]
    (cases, typical), model = trial.cases, pairs.model
    return {
        "verdict": Verdict([verdict.find(trial, remarks)], _notes(pairs, trial)),
        "trials": [trial],
        "charts": [charts.samples_chart(trial)] if trial.count > 1 else [],
        "crops": [crop(trial, case) for case in cases],
        "typical": typical,
        "facts": model.rows(),
    }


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
        "themed": lambda colour: f"var(--{COLOURS[colour]})",
    }
    return environment


def _number(value: float, digits: int = 4) -> str:
    """Round to significant digits, with no exponent below a million.

    >>> _number(1151.2, 3), _number(0.123456), _number(2e7)
    ('1150', '0.1235', '2e+07')
    """
    return "–" if np.isnan(value) else f"{float(f'{value:.{digits}g}'):g}"


def _notes(pairs: Pairs | AnySizePairs, trial: Trial[Any]) -> list[str]:
    """Return what a reader must know of simulated observations."""
    if not pairs.is_simulated or not pairs.model.parameters.get("noise"):
        return []
    means = "noise" if pairs.model.operator is None else "operator and noise"
    notes = [
        "The test samples were taken as clean. Their observations were simulated with the "
        f"fit's {means}, from seed {SEED}."
    ]
    if trial.task.rival is not None:
        notes.append(
            "The comparison is fair only if the other method faced the same operator and level "
            "of noise. To be sure of that, give its observations and their targets."
        )
    return notes


def _about_baselines(trial: RankedTrial) -> Iterator[str]:
    task, head = trial.task, trial.head
    if task.usual:
        tuned = verdict.counted(min(len(head.targets), TUNING_SAMPLES), "test sample")
        (name,) = task.usual
        yield f"The first {tuned} served to tune {name}, which favours it a little."
    if (task.usual or UNCHANGED in task.trivial) and np.isnan(head.inputs).any():
        yield "The baselines fill each gap in an input with the mean."
    if missing := 1 - trial.sums.known.mean() / trial.count:
        yield f"Missing targets, {verdict.percent(missing)} of all, are left out of every score."


def _columns(trial: RankedTrial) -> list[Column]:
    """Return a table's worst columns, which an error summed over different units would hide."""
    space = trial.task.targets
    if space.names is None and (len(space.shape) != 1 or space.size == 1 or is_signal(space)):
        return []
    if abscissae(space.names) is not None:
        return []
    names = space.names or map(str, range(space.size))
    columns = compress(
        map(Column, names, trial.column_rms, trial.column_deviations), trial.sums.known
    )
    return sorted(columns, key=lambda column: -(column.share or 0))[:MOST_COLUMNS]
