"""Crops at full resolution, each under a slider between before and after."""

from __future__ import annotations

from typing import NamedTuple, TypeAlias

import numpy as np

from rankmap._data.arrays import Array
from rankmap._report import tiles
from rankmap._report.baselines import UNCHANGED
from rankmap._report.trial import MAP, AnySizeTrial, Case
from rankmap._report.verdict import decibels, psnr
from rankmap.plot._style import BLUE, GREY, INK, RED
from rankmap.plot._view import Group, Row

Tile: TypeAlias = tiles.Picture | tiles.Lines


class Panel(NamedTuple):
    label: str
    caption: str
    tile: Tile


class Crop(NamedTuple):
    number: int
    place: str
    after: Panel
    befores: list[Panel]
    """What the slider can show beside the output. It starts with the first."""
    errors: list[Panel]
    is_image: bool


def crop(trial: AnySizeTrial, case: Case) -> Crop:
    truth = Group([Row("truth", case.targets[None])])
    truth.is_image = trial.task.axes > 1
    lines = [truth.shown(each) for each in (case.targets, *case.outputs.values())]
    limits = min(map(np.min, lines)), max(map(np.max, lines))

    def tile(values: Array, colour: str) -> Tile:
        if truth.is_image:
            return tiles.picture(truth, values, whole=True)
        return tiles.lines(truth, [values, case.targets], [colour, INK], limits)

    def panel(method: str) -> Panel:
        ratio = float(psnr(trial.errors(method)[case.number], trial.task.peak or 1.0))
        scores = f"{decibels(ratio)}, SSIM {trial.similarities[method][case.number]:.3f}"
        label = {MAP: "output", UNCHANGED: "input"}.get(method, method.removeprefix("the "))
        return Panel(label, scores, tile(case.outputs[method], BLUE if method == MAP else GREY))

    methods = sorted(case.outputs.keys() - {MAP}, key=[UNCHANGED, *case.outputs].index)
    befores = [*map(panel, methods), Panel("truth", "", tile(case.targets, INK))]
    return Crop(case.number, case.place, panel(MAP), befores, _errors(case, truth), truth.is_image)


def _errors(case: Case, truth: Group) -> list[Panel]:
    """Return the size of the error and two error bars, on one scale."""
    sizes = {"size of error": abs(case.outputs[MAP] - case.targets)}
    sizes |= {} if case.bars is None else {"two error bars": 2 * case.bars}
    if truth.is_image and case.targets.ndim > 2:
        sizes = {label: np.sqrt(np.mean(each**2, axis=-1)) for label, each in sizes.items()}
    top = max(float(np.quantile(each, 0.999)) for each in sizes.values()) or 1.0
    group = Group([Row("", next(iter(sizes.values()))[None])])
    group.is_image, group.colours, group.low, group.high = truth.is_image, "magma", 0.0, top
    if not truth.is_image:
        limits = 0.0, max(float(each.max()) for each in sizes.values())
        tile = tiles.lines(group, list(sizes.values()), [RED, BLUE][: len(sizes)], limits)
        return [Panel("size of error", "in red, and two error bars in blue", tile)]
    caption = f"black 0, yellow {top:.3g}"
    return [
        Panel(label, caption, tiles.picture(group, each, whole=True))
        for label, each in sizes.items()
    ]
