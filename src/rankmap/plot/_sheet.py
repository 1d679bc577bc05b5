"""A figure of panels: one for each sample of each row."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.lines import Line2D

from rankmap._data.arrays import Array
from rankmap.plot._style import MISSING, line_colours, new_figure, tidied, whole_numbers
from rankmap.plot._view import Group, Row, shortened

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.image import AxesImage

_MOST_NAMES = 24


class Sheet:
    """Pictures run across the page, a row for each label. Lines run down it, and overlap.

    Attributes
    ----------
    figure : Figure
    panels : dict of str to list of Axes
        The axes of each sample of each label.
    """

    def __init__(self, groups: list[Group], order: Sequence[str], titles: Sequence[str]) -> None:
        self._groups = {row.label: group for group in groups for row in group.rows}
        self._artists: dict[str, list[AxesImage | list[Line2D]]] = {}
        self.panels: dict[str, list[Axes]] = {}
        strips = [
            (group, rows)
            for group in groups
            for rows in ([[row] for row in group.rows] if group.is_image else [group.rows])
        ]
        strips.sort(key=lambda strip: order.index(strip[1][0].label))
        count, across = len(groups[0].rows[0].values), any(group.is_image for group in groups)
        if across:
            only = all(group.is_image for group in groups)
            size = (1.3 if only else 2.0) * count + 0.9, 1.35 * len(strips) + 0.3 * bool(titles)
            self.figure = new_figure(*size, "compressed" if only else "constrained")
            grid = self.figure.subplots(len(strips), count, squeeze=False)
        else:
            named = any(group.column_names for group in groups)
            self.figure = new_figure(1.5 + 3.8 * len(strips), 1.2 * count + 1.0 + 0.6 * named)
            grid = self.figure.subplots(count, len(strips), squeeze=False, sharex="col").T

        for (group, rows), panels in zip(strips, grid, strict=True):
            self.panels |= {row.label: list(panels) for row in rows}
            if group.is_image:
                self._draw_pictures(group, rows[0], list(panels))
            else:
                self._draw_lines(group, list(panels), across)
        for ax, title in zip(grid[0], titles, strict=False):
            (ax.set_title if across else ax.set_ylabel)(title, fontsize=9, parse_math=False)

    def _draw_pictures(self, group: Group, row: Row, panels: list[Axes]) -> None:
        images = []
        for ax, sample in zip(panels, row.values, strict=True):
            picture = _coloured(group, sample)
            sides = picture.shape[:2]
            aspect = "equal" if max(sides) <= 3 * min(sides) else "auto"
            scale = {"cmap": group.colours, "vmin": group.low, "vmax": group.high}
            images.append(ax.imshow(picture, aspect=aspect, **scale))  # type: ignore[arg-type]
            ax.set(xticks=[], yticks=[], facecolor=MISSING)
            ax.spines[:].set_color("#d5dae0")
        panels[0].set_ylabel(row.label, parse_math=False)
        if picture.ndim == 2:
            bar = self.figure.colorbar(images[-1], cax=panels[-1].inset_axes((1.06, 0, 0.06, 1)))
            bar.ax.tick_params(labelsize=7, length=2)
            bar.ax.yaxis.get_offset_text().set_fontsize(7)
        self._artists[row.label] = list(images)

    def _draw_lines(self, group: Group, panels: list[Axes], across: bool) -> None:
        labels = [row.label for row in group.rows]
        colours = line_colours(labels)
        for row, colour in zip(group.rows, colours, strict=True):
            self._artists[row.label] = [
                _plot(ax, group, sample, colour, behind=row.label in ("input", "observed"))
                for ax, sample in zip(panels, row.values, strict=True)
            ]
        names = group.column_names
        for ax in panels:
            tidied(ax).tick_params(labelsize=7 if across else 8)
            if group.signed:
                ax.axhline(0, color="black", linewidth=0.5)
            if names:
                ticks = range(0, len(names), -(-len(names) // (_MOST_NAMES // (1 + 2 * across))))
                texts = [shortened(names[tick], 16) for tick in ticks]
                ax.set_xticks(ticks, texts, rotation=45, ha="right", parse_math=False)
            elif group.space.names is None:
                whole_numbers(ax.xaxis)
        if across:
            panels[0].set_ylabel(", ".join(labels), parse_math=False)
            return
        notes = ["standardised"] * (group.spread is not None)
        notes += ["imaginary part dotted"] * np.iscomplexobj(group.rows[0].values)
        legend = panels[0].legend(
            [Line2D([], [], color=colour) for colour in colours],
            labels,
            title=", ".join(notes) or None,
            title_fontsize=8,
            loc="lower center",
            bbox_to_anchor=(0.5, 1),
            ncols=min(len(labels), 4),
            frameon=False,
        )
        for text in legend.get_texts():
            text.set_parse_math(False)

    def update(self, row: Row) -> None:
        """Show other values under a label."""
        group = self._groups[row.label]
        cells = zip(self.panels[row.label], self._artists[row.label], row.values, strict=True)
        for ax, artist, sample in cells:
            if isinstance(artist, list):
                for line, values in zip(artist, group.shown(sample), strict=False):
                    line.set_ydata(values)
                ax.relim()
                ax.autoscale_view()
            else:
                artist.set_data(_coloured(group, sample))


def _coloured(group: Group, sample: Array) -> Array:
    picture = group.shown(sample)
    return picture if picture.ndim == 2 else group.shares(picture)


def _plot(ax: Axes, group: Group, sample: Array, colour: str, behind: bool) -> list[Line2D]:
    lines = group.shown(sample)
    points = lines.shape[1]
    drawn = ax.plot(
        group.positions(points),
        lines.T,
        color=colour,
        linewidth=0.8 if behind else 1.2,
        marker="o" if points <= _MOST_NAMES else "",
        markersize=3,
        zorder=1.8 if behind else 2,
    )
    if np.iscomplexobj(sample):
        for line in drawn[len(drawn) // 2 :]:
            line.set_linestyle(":")
    return drawn
