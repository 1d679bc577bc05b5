"""Strips of tiles: the cases at each stop of the rank slider, and the modes."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from rankmap._models import LowRankMap
from rankmap._report import tiles
from rankmap._report.trial import MAP, RankedTrial
from rankmap.plot._cases import Cases, mode_rows, spread_ranks
from rankmap.plot._style import line_colours
from rankmap.plot._view import Group, Row, as_lines, grouped, shortened, table_units

_LIVE = ("output", "error")
_MOST_STOPS = 32
_MOST_NAMES = 12
_BUDGET = 5_000_000
"""Stops are added to the slider until their tiles fill this many characters."""


class Strip(NamedTuple):
    """A tile for each case, between a heading and a scale."""

    group: Group
    legend: dict[str, str]
    """The colour of each label."""
    tiles: list[tiles.Picture] | list[tiles.Lines]
    ticks: list[tuple[float, str]]

    @property
    def size(self) -> int:
        return sum(tile.size for tile in self.tiles)


class Stop(NamedTuple):
    rank: int
    rms: float
    """Over all test samples."""
    strips: list[Strip]
    case_rms: list[float]


class Gallery(NamedTuple):
    numbers: list[int]
    typical: int
    """How many cases come before the worst ones."""
    fixed: list[Strip]
    stops: list[Stop]


def _ticks(group: Group) -> list[tuple[float, str]]:
    count = as_lines(group.rows[0].values[0]).shape[1]
    if count == 1:
        return []
    places, names = tiles.places(group, count), group.column_names
    if names:
        step = -(-count // _MOST_NAMES)
        return [(float(places[at]), shortened(names[at], 18)) for at in range(0, count, step)]
    chosen = np.unique(np.linspace(0, count - 1, 5).round().astype(int))
    return [(float(places[at]), f"{group.positions(count)[at]:g}") for at in chosen]


def _strips(group: Group, rows: list[Row]) -> Iterator[Strip]:
    """Yield a strip for each row of pictures, or one for all the rows of lines."""
    if group.is_image:
        for row in rows:
            pictures = [tiles.picture(group, sample) for sample in row.values]
            yield Strip(group, {row.label: ""}, pictures, [])
        return
    labels = [row.label for row in rows]
    colours = line_colours(labels)
    cases = zip(*(row.values for row in rows), strict=True)
    drawn = [tiles.lines(group, list(samples), colours) for samples in cases]
    yield Strip(group, dict(zip(labels, colours, strict=True)), drawn, _ticks(group))


def _coarse_to_fine(ranks: list[int]) -> list[int]:
    """Order ranks so that any leading part of them is evenly spread.

    >>> _coarse_to_fine([0, 1, 2, 3, 4])
    [0, 4, 2, 1, 3]
    """
    order = sorted(range(len(ranks)), key=lambda at: -(at & -at) if at else -len(ranks))
    return [ranks[at] for at in order]


def gallery(trial: RankedTrial, smallest_rank: int) -> Gallery:
    task, (shown, typical), head = trial.task, trial.cases, trial.head
    inputs, targets = np.stack([c.inputs for c in shown]), np.stack([c.targets for c in shown])
    outputs = {method: np.stack([c.outputs[method] for c in shown]) for method in trial.squares}
    cases = Cases.of(
        Row.of("input", inputs, task.inputs, population=head.inputs),
        Row.of("truth", targets, task.targets, population=head.targets),
    )
    others = [
        Row.of(method.removeprefix("the "), values, task.targets)
        for method, values in outputs.items()
        if method != MAP and method not in task.trivial
    ]
    labels = [row.label for row in others]
    order = ["input", "truth", *labels, *_LIVE]
    groups = grouped(cases.rows(outputs[MAP]) + others, alike=["output", *labels])
    groups[-1].allow_for_lower_ranks(groups[0])
    groups.sort(key=lambda group: order.index(group.rows[0].label))

    def chosen(live: dict[str, Row]) -> list[Strip]:
        """Return the strips that change with the rank, or given no rows, the others."""
        found: list[Strip] = []
        for group in groups:
            members = sorted(group.rows, key=lambda row: order.index(row.label))
            for part in [[row] for row in members] if group.is_image else [members]:
                if any(row.label in _LIVE for row in part) == bool(live):
                    found += _strips(group, [live.get(row.label, row) for row in part])
        return found

    rank, stops, spent = task.rank, [], 0
    wanted = [rank, smallest_rank, *_coarse_to_fine(spread_ranks(rank, _MOST_STOPS))]
    for each in dict.fromkeys(wanted):
        *_, output, misses = cases.rows(task.run_at(inputs, each))
        live = chosen({"output": output, "error": misses})
        case_rms = trial.rms_of(misses.values).tolist()
        stops.append(Stop(each, trial.rms_by_rank[each], live, case_rms))
        if (spent := spent + sum(strip.size for strip in live)) > _BUDGET:
            break
    stops.sort(key=lambda stop: stop.rank)
    return Gallery([case.number for case in shown], typical, chosen({}), stops)


def modes(model: LowRankMap, predicting: RankedTrial, count: int) -> Iterator[Strip]:
    if not model.rank:
        return
    populations = predicting.head.inputs, predicting.head.targets
    for row, population in zip(mode_rows(model, count), populations, strict=True):
        spread = table_units(row._replace(population=population))[1]
        if spread is not None:
            # A weight counts for as much as its column varies, so the encoder takes the inverse.
            if row.label == "encoder":
                spread = np.where(np.isinf(spread), np.inf, 1 / spread)
            peaks = np.nanmax(abs(row.values / spread), axis=1, keepdims=True)
            row = row._replace(values=row.values / np.where(peaks > 0, peaks, 1))
        yield from _strips(Group([row], spread=spread), [row])
