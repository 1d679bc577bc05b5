"""Figures of samples."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from rankmap._data.samples import Samples
from rankmap.plot._cases import checked_count, first_predictions, mode_rows
from rankmap.plot._pairs import as_map, read
from rankmap.plot._sheet import Sheet
from rankmap.plot._style import BLUE
from rankmap.plot._view import Group, Row, as_lines, axis_names, grouped, is_image

if TYPE_CHECKING:
    from matplotlib.figure import Figure

ORDER = ("truth", "input", "output", "error")


def gallery(
    rows: Mapping[str, Any],
    count: int = 8,
    *,
    titles: Sequence[str] = (),
    signed: Collection[str] = ("error",),
) -> Figure:
    """Draw the first samples of each array, under its label.

    Arrays of one shape and a similar range share the first one's scale.

    Parameters
    ----------
    rows : mapping of str to array
        Such as ``{"truth": a, "observed": b, "restored": c}``, with samples along the first axis.
    count : int, default 8
    titles : sequence of str, optional
        A title for each sample.
    signed : collection of str, default ("error",)
        The labels whose scale is centred on zero.
    """
    if not isinstance(rows, Mapping) or not rows:
        raise TypeError('rows must map labels to arrays, as in {"truth": a, "restored": b}.')
    sides = {label: Samples.of(values, label, scalars=True) for label, values in rows.items()}
    count = min(checked_count(count), *map(len, sides.values()))
    shown = []
    for label, samples in sides.items():
        names = axis_names(samples.space)
        values = read(samples, 0, max(count, 256 if names else 1))
        shown.append(Row(label, values[:count], names, label in signed, values, samples.space.grid))
    if all(samples.size == 1 for samples in sides.values()):  # Single numbers make one line.
        shown = [Row(row.label, row.values.reshape(1, -1), signed=row.signed) for row in shown]
    return Sheet(grouped(shown), list(rows), titles).figure


def predictions(model: Any, X: Any, y: Any = None, *, count: int = 8) -> Figure:
    """Draw the truth, the input, the output and its error, for the first ``count`` samples."""
    cases, outputs, _ = first_predictions(model, X, y, count)
    return Sheet(cases.groups(outputs), ORDER, ()).figure


def modes(model: Any, *, count: int = 8) -> Figure:
    """Draw the leading encoder and decoder modes, or an operator's singular vectors.

    Each is scaled to a largest magnitude of one.
    """
    rows = mode_rows(as_map(model), checked_count(count))
    titles = [f"mode {index + 1}" for index in range(len(rows[0].values))]
    return Sheet([Group([row]) for row in rows], [row.label for row in rows], titles).figure


def error_bars(model: Any, X: Any, y: Any = None, *, count: int = 4) -> Figure:
    """Draw the error to expect beside the error made.

    Lines get a band of two deviations either way. Pictures get the deviation of each pixel.
    """
    cases, outputs, deviations = first_predictions(model, X, y, count)
    truth, *_, output, error = cases.rows(outputs)
    if is_image(outputs.shape[1:]):
        sizes = Row("size of error", abs(error.values), grid=truth.grid)
        bars = Row("2 deviations", 2 * deviations, grid=truth.grid)
        groups = [*grouped([truth, output], alike=["output"])]
        groups += grouped([sizes, bars], alike=[bars.label])
        groups[-1].colours, groups[-1].low = "magma", 0.0
        return Sheet(groups, [*ORDER, bars.label, sizes.label], ()).figure

    groups = grouped([truth, output, error], alike=["output"])
    sheet = Sheet(groups, ORDER, ())
    units = 1 if groups[0].spread is None else groups[0].spread
    for group, label, centres in (groups[0], "output", outputs), (groups[1], "error", 0 * outputs):
        for ax, centre, deviation in zip(sheet.panels[label], centres, deviations, strict=True):
            widths = 2 * as_lines(deviation / units)
            if np.iscomplexobj(outputs):  # The two parts share the variance.
                widths = np.vstack([widths, widths]) / np.sqrt(2)
            for line, width in zip(group.shown(centre), widths, strict=True):
                x = group.positions(len(line))
                if group.column_names or len(line) == 1:
                    ax.vlines(x, line - width, line + width, color=BLUE, alpha=0.25, lw=6)
                else:
                    ax.fill_between(x, line - width, line + width, color=BLUE, alpha=0.2, lw=0)
    sheet.figure.suptitle("Shaded: two standard deviations either way", fontsize=10)
    return sheet.figure
