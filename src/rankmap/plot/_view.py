"""How samples of any shape become pictures or lines, and which of them share a scale."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from rankmap._data.arrays import Array, Shape
from rankmap._data.grids import Grid
from rankmap._data.space import Names, Space

_MOST_CHANNELS = 4
MOST_COLUMNS = 30
"""A table with more columns than this is read as a signal."""


def is_image(shape: Shape) -> bool:
    """Say whether samples are drawn as pictures. A few long channels are lines.

    >>> is_image((28, 28)), is_image((500, 3)), is_image((784,))
    (True, False, False)
    """
    sides = sorted(side for side in shape if side > 1)
    return len(sides) > 2 or (len(sides) == 2 and (sides[0] > _MOST_CHANNELS or sides[1] <= 16))


def is_signal(space: Space) -> bool:
    """Say whether a sample's values lie along an axis, as in a spectrum, and not in a few columns.

    >>> is_signal(Space((500, 3))), is_signal(Space((2,), ("900", "910"))), is_signal(Space((5,)))
    (True, True, False)
    """
    is_long = max(space.shape, default=1) > MOST_COLUMNS
    return not is_image(space.shape) and (is_long or abscissae(space.names) is not None)


def as_picture(sample: Array) -> Array:
    """Return a real array of shape (h, w) or (h, w, 3). A volume gives its middle slice."""
    picture = np.squeeze(abs(sample) if np.iscomplexobj(sample) else sample)
    while picture.ndim > 2:
        if picture.ndim == 3 and picture.shape[-1] in (3, 4):
            return picture[..., :3]
        if picture.ndim == 3 and len(picture) == 3:
            return np.moveaxis(picture, 0, -1)
        long = [axis for axis, side in enumerate(picture.shape) if side > _MOST_CHANNELS]
        axes = long if len(long) > 2 else range(picture.ndim)
        axis = min(axes, key=picture.shape.__getitem__)
        picture = picture.take(picture.shape[axis] // 2, axis)
    return np.atleast_2d(picture)


def north_up(sample: Array, grid: Grid | None) -> Array:
    """Return a field with its latitude next to last, running from the top of a picture down."""
    for axis, dim in enumerate(grid.sizes if grid else ()):
        assert grid is not None
        marks = grid.coords.get(dim)
        is_named = dim.lower() in ("lat", "latitude")
        if marks and (is_named or marks.attrs.get("units") == "degrees_north") and sample.ndim > 1:
            sample = np.flip(sample, axis) if marks.values[0] < marks.values[-1] else sample
            return np.moveaxis(sample, axis, -2)
    return sample


def as_lines(sample: Array) -> Array:
    """Return one real row per channel, followed by the imaginary parts if there are any."""
    lines = np.atleast_2d(np.squeeze(sample))
    lines = lines.T if len(lines) > lines.shape[1] else lines
    return np.vstack([lines.real, lines.imag]) if np.iscomplexobj(lines) else lines


def abscissae(names: Names) -> Array | None:
    """Return column names that are ordered numbers, such as wavelengths, as numbers."""
    try:
        numbers = np.array([float(name) for name in names or ()])
    except ValueError:
        return None
    if len(numbers) < 2 or not np.isfinite(numbers).all():
        return None
    return numbers if abs(np.sign(np.diff(numbers)).sum()) == len(numbers) - 1 else None


def axis_names(space: Space) -> Names:
    """Return a table's column names, or the coordinates of a field with one dimension."""
    if space.grid is None or len(space.shape) != 1:
        return space.names
    marks = space.grid.coords.get(next(iter(space.grid.sizes)))
    return None if marks is None else tuple(map(str, marks.values))


def shortened(text: str, most: int) -> str:
    """Return the text, less its middle if it is long: names tend to differ at their ends."""
    return text if len(text) <= most else f"{text[: most // 2 - 1]}…{text[-(most // 2) :]}"


class Row(NamedTuple):
    """Samples under one label."""

    label: str
    values: Array
    names: Names = None
    signed: bool = False
    """Whether zero is the centre of the scale, as for errors and modes."""
    population: Array | None = None
    """More samples of the kind, which show the spread of a table's columns."""
    grid: Grid | None = None

    @classmethod
    def of(cls, label: str, values: Array, space: Space, **options: Any) -> Row:
        return cls(label, values, space.names, grid=space.grid, **options)

    @property
    def space(self) -> Space:
        return Space(self.values.shape[1:], self.names)


@dataclass(eq=False)
class Group:
    """Rows on one scale: pictures with the same colours, or lines in the same panel."""

    rows: list[Row]
    centre: Array | float = 0.0
    spread: Array | None = None
    """Each column's unit, for a table whose columns differ widely in size."""

    def __post_init__(self) -> None:
        first = self.rows[0]
        self.space, self.signed = first.space, first.signed
        self.is_image = is_image(self.space.shape)
        self.low, self.high = self._range(first.values)
        self.colours = "gray"
        if self.signed:
            self.high = max(-self.low, self.high) or 1.0
            magnitudes = np.iscomplexobj(first.values)
            self.low, self.colours = (0.0, "Reds") if magnitudes else (-self.high, "RdBu_r")
        elif self.low == self.high:
            margin = abs(self.low) or 1.0
            self.low, self.high = self.low - margin, self.high + margin

    def widen(self, high: float) -> None:
        """Make a scale about zero reach at least this far."""
        self.high = max(self.high, high)
        self.low = self.low and -self.high

    def allow_for_lower_ranks(self, truth: Group) -> None:
        """Widen a scale that pictures of errors keep at every rank, if it is that of rounding."""
        if self.is_image:
            self.widen((truth.high - truth.low) / 20)

    def add(self, row: Row) -> None:
        self.rows.append(row)
        if self.signed:
            self.widen(max(map(abs, self._range(row.values))))

    @property
    def is_colour(self) -> bool:
        return self.is_image and self.shown(self.rows[0].values[0]).ndim == 3

    def _range(self, samples: Array) -> tuple[float, float]:
        shown = np.array([self.shown(sample) for sample in samples])
        shown = shown[np.isfinite(shown)]
        return (float(shown.min()), float(shown.max())) if shown.size else (0.0, 0.0)

    def shown(self, sample: Array) -> Array:
        """Return the picture or the lines of one sample."""
        if self.spread is not None:
            sample = (sample - self.centre) / self.spread
        return (
            as_picture(north_up(sample, self.rows[0].grid)) if self.is_image else as_lines(sample)
        )

    def shares(self, picture: Array) -> Array:
        """Return each value's place on the scale, from 0 to 1."""
        return np.clip((picture - self.low) / (self.high - self.low), 0, 1)

    def suits(self, row: Row) -> bool:
        """Say whether the row looks like the same quantity, in the same units."""
        names = {self.space.names, row.names} - {None}
        if row.signed != self.signed or row.space.shape != self.space.shape or len(names) > 1:
            return False
        (low, high), width = self._range(row.values), self.high - self.low
        if self.signed:
            return self.high / 4 < max(-low, high) < 4 * self.high
        return width / 4 < high - low < 4 * width and self.low <= (low + high) / 2 <= self.high

    @property
    def column_names(self) -> Names:
        """The names to write along the axis, unless they are numbers."""
        return self.space.names if abscissae(self.space.names) is None else None

    def positions(self, count: int) -> Array:
        numbers = abscissae(self.space.names)
        return np.arange(count) if numbers is None else numbers


def table_units(row: Row) -> tuple[Array | float, Array | None]:
    """Return the columns' means and deviations, if one scale would flatten some of them."""
    if len(row.names or ()) < 2 or row.population is None or abscissae(row.names) is not None:
        return 0.0, None
    known = np.ma.masked_invalid(row.population)
    centre, spread = known.mean(axis=0).filled(0), known.std(axis=0).filled(0)
    if not (spread > 0).any() or np.ma.ptp(abs(known)) < 30 * spread[spread > 0].min():
        return 0.0, None
    return centre, np.where(spread > 0, spread, math.inf)


def grouped(rows: Iterable[Row], *, alike: Iterable[str] = ()) -> list[Group]:
    """Sort rows into groups. Those named in ``alike`` join the first row, whatever their values."""
    groups: list[Group] = []
    for row in rows:
        homes = groups[:1] if row.label in alike else [g for g in groups if g.suits(row)]
        if homes:
            homes[0].add(row)
        elif row.signed:  # An error takes the units of the samples that it is the error of.
            spreads = [group.spread for group in groups if group.space == row.space]
            groups.append(Group([row], spread=spreads[0] if spreads else None))
        else:
            groups.append(Group([row], *table_units(row)))
    return groups
