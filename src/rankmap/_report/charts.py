"""The charts, as SVG."""

from __future__ import annotations

import io
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import matplotlib
import matplotlib.style
import numpy as np
from matplotlib.figure import Figure

from rankmap._models import LowRankMap
from rankmap._report.bands import Profile
from rankmap._report.tiles import data_uri
from rankmap._report.trial import MAP, AnySizeTrial, RankedTrial
from rankmap._report.trust import Trust
from rankmap._report.verdict import TITLES, Finding, psnr
from rankmap.plot import _curves as curves
from rankmap.plot._style import BLUE, GREY, RED, line_colours, tidied, whole_numbers

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# The fixed salt makes the same report the same file.
_STYLE = {"svg.fonttype": "none", "svg.hashsalt": "rankmap", "font.size": 9.5}
_MOST_POINTS = 1000


class Chart(NamedTuple):
    title: str
    caption: str
    source: str


def _chart(title: str, caption: str, draw: Callable[..., object]) -> Chart:
    with matplotlib.style.context(["default", _STYLE]):
        figure, buffer = Figure((4.8, 3.0)), io.BytesIO()
        # Fixed margins, since a layout engine draws everything twice more.
        draw(ax=figure.add_axes((0.16, 0.16, 0.78, 0.78)))
        metadata = dict.fromkeys(["Date", "Creator"])
        figure.savefig(buffer, format="svg", metadata=metadata, transparent=True)
    return Chart(title, caption, data_uri("image/svg+xml", buffer.getvalue()))


def _draw_errors(model: LowRankMap, trial: RankedTrial, finding: Finding, ax: Axes) -> None:
    shown = {} if trial.task.is_reversed else {"training": curves.training_curve(model)}
    shown["held out"] = trial.rms_by_rank
    others = [*finding.baselines[:-1], *filter(None, [finding.other])]
    curves.draw_errors(ax, shown, {each.method.removeprefix("the "): each.rms for each in others})
    rank = finding.smallest_rank or 0
    curves.mark_rank(ax, rank, shown["held out"], f"rank {rank}, within 1% of the best")


def operator_spectrum(model: LowRankMap, trust: Trust) -> Chart:
    caption = (
        "There are no bounds, because the test images lie in the span of the training images."
        if trust.bounds is None
        else "The band estimates how far away the operator has a singular value. Test images probe "
        "only the directions that they cover, and noise in their data widens it."
    )
    return _chart("Spectrum", caption, partial(curves.spectrum, model, bounds=trust.bounds))


def _draw_profile(profile: Profile, ax: Axes) -> None:
    # The largest of each stretch, so that the peaks of a long signal survive.
    x, starts = (
        profile.positions,
        np.arange(0, len(profile.rms), -(-len(profile.rms) // _MOST_POINTS)),
    )
    rms, spread = (np.fmax.reduceat(each, starts) for each in (profile.rms, profile.deviations))
    tidied(ax, "position", "RMS")
    ax.plot(x[starts], rms, color=BLUE, linewidth=1.2, label="error", zorder=3)
    ax.plot(x[starts], spread, color=GREY, linewidth=1, label="spread of the truth")
    for band in profile.bands:
        ax.axvspan(x[band.first], x[band.last], color=RED, alpha=0.2, linewidth=2)
    curves.fit_heights(ax, np.nan_to_num(np.append(rms, spread)), rounding=1e-6)
    ax.legend(frameon=False, loc="best")


def profile_chart(profile: Profile) -> Chart:
    caption = f"{profile.sentence} Those bands are shaded."
    return _chart("Error along the signal", caption, partial(_draw_profile, profile))


def _draw_samples(trial: AnySizeTrial, ax: Axes) -> None:
    order = np.argsort(-trial.errors(MAP), kind="stable")
    places = np.unique(np.linspace(0, trial.count - 1, _MOST_POINTS // 5).round().astype(int))
    labels = ["output" if method == MAP else method for method in trial.squares]
    tidied(ax, "samples, from the worst to the best", "PSNR (dB)")
    for method, colour in zip(trial.squares, line_colours(labels), strict=True):
        ratios = psnr(trial.errors(method)[order[places]], trial.task.peak or 1.0)
        ax.plot(places + 1, ratios, ".-", lw=0.6, color=colour, label=method.removeprefix("the "))
    whole_numbers(ax.xaxis)
    ax.legend(frameon=False, loc="best")


def samples_chart(trial: AnySizeTrial) -> Chart:
    caption = "The map wins on a sample if its dot is the highest. Up to 200 samples are shown."
    return _chart("PSNR of each sample", caption, partial(_draw_samples, trial))


def rank_charts(
    model: LowRankMap, trials: list[RankedTrial], findings: list[Finding]
) -> Iterator[Chart]:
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
        draw = partial(curves.draw_parity, targets=head.targets, outputs=head.outputs[MAP])
        yield _chart("Output against truth", caption, draw)
