"""The charts, as SVG."""

from __future__ import annotations

import io
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import matplotlib
import matplotlib.style
from matplotlib.figure import Figure

from rankmap._models import LearnedOperator, LowRankMap
from rankmap._report.tiles import data_uri
from rankmap._report.trial import Trial
from rankmap._report.verdict import TITLES, Finding
from rankmap.plot import _curves as curves
from rankmap.plot._cases import Pairs

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# The fixed salt makes the same report the same file.
_STYLE = {"svg.fonttype": "none", "svg.hashsalt": "rankmap", "font.size": 9.5}


class Chart(NamedTuple):
    title: str
    caption: str
    source: str


def _chart(title: str, caption: str, draw: Callable[..., object]) -> Chart:
    with matplotlib.style.context(["default", _STYLE]):
        figure, buffer = Figure((5.4, 3.3)), io.BytesIO()
        # Fixed margins, since a layout engine draws everything twice more.
        draw(ax=figure.add_axes((0.14, 0.14, 0.82, 0.8)))
        figure.savefig(buffer, format="svg", metadata=dict.fromkeys(["Date", "Creator"]))
    return Chart(title, caption, data_uri("image/svg+xml", buffer.getvalue()))


def _draw_errors(model: LowRankMap, trial: Trial, finding: Finding, ax: Axes) -> None:
    shown = {} if trial.task.is_reversed else {"training": curves.training_curve(model)}
    shown["held out"] = trial.rms_by_rank
    others = [*finding.baselines[:-1], *filter(None, [finding.other])]
    curves.draw_errors(ax, shown, {each.method.removeprefix("the "): each.rms for each in others})
    rank = finding.smallest_rank
    curves.mark_rank(ax, rank, shown["held out"], f"rank {rank}, within 1% of the best")


def _operator_spectrum(model: LearnedOperator, pairs: Pairs) -> Chart:
    caption = (
        "The fit used a ridge against noise, so each value is an estimate of the operator's own."
        if model.chosen["alpha"]
        else "If the training pairs are clean, each value is a lower bound on the operator's own."
    )
    try:
        bounds = model.residuals(*pairs.batch.sides)
    except ValueError as error:  # The samples are already checked, so they cannot probe the fit.
        bounds, caption = None, f"{caption} There are no bounds, because {error}"
    else:
        caption += (
            " The band estimates how far away the operator has a singular value. Test images "
            "probe only the directions that they cover, and noise in their data widens it."
        )
    return _chart("Spectrum", caption, partial(curves.spectrum, model, bounds=bounds))


def charts(pairs: Pairs, trials: list[Trial], findings: list[Finding]) -> Iterator[Chart]:
    model = pairs.model
    if isinstance(model, LearnedOperator) and model.rank:
        yield _operator_spectrum(model, pairs)
    for trial, finding in zip(trials, findings, strict=True):
        yield _chart(
            TITLES[finding.task] if len(trials) > 1 else "Error against rank",
            "The error when only the leading image vectors are kept."
            if trial.task.is_reversed
            else "If the held-out error is well above the training one, more samples would help.",
            partial(_draw_errors, model, trial, finding),
        )
    if len(trials) == 1 and model.rank > 1:
        caption = "How much of the output each mode carries."
        yield _chart("Spectrum", caption, partial(curves.spectrum, model))
    if "alphas" in model.search:
        caption = "The test error that the fit estimated for each ridge, from the training samples."
        yield _chart("Choice of ridge", caption, partial(curves.ridge_curve, model))
    if (head := trials[0].head).targets[0].size == 1:
        caption = f"The first {len(head.targets):,} test samples."
        draw = partial(curves.draw_parity, targets=head.targets, outputs=head.outputs)
        yield _chart("Output against truth", caption, draw)
