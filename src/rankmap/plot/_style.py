"""Colours and axes that all figures share."""

from __future__ import annotations

from typing import TYPE_CHECKING

from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis
    from matplotlib.figure import Figure

INK, BLUE, ORANGE, GREEN, GREY, RED = (
    "#1f2933",
    "#1769aa",
    "#d9730d",
    "#16876a",
    "#8f9aa6",
    "#b93a32",
)
MISSING = "#b5a37a"
"""Shows through a picture where it has no value. No colour map has it."""
COLOURS = {INK: "ink", BLUE: "blue", ORANGE: "orange", GREEN: "green", GREY: "grey", RED: "red"}
_ROLES = {"truth": INK, "input": GREY, "observed": GREY, "output": BLUE, "error": RED}


def line_colours(labels: list[str]) -> list[str]:
    """Return each label's colour: that of its role, or else the next one free."""
    taken = [_ROLES.get(label) for label in labels]
    free = [colour for colour in (BLUE, ORANGE, GREEN, RED, GREY, INK) if colour not in taken]
    return [role or (free.pop(0) if free else f"C{at}") for at, role in enumerate(taken)]


def new_figure(width: float, height: float, layout: str = "constrained") -> Figure:
    import matplotlib.pyplot as plt  # Only now: a report brings its own axes, and needs no backend.

    return plt.figure(figsize=(width, height), layout=layout)


def tidied(ax: Axes | None, xlabel: str = "", ylabel: str = "") -> Axes:
    """Return the axes, or new ones, with a light frame."""
    ax = ax or new_figure(6, 3.8).add_subplot()
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(color="#e6e9ed", linewidth=0.7)
    ax.set(xlabel=xlabel, ylabel=ylabel, axisbelow=True)
    return ax


def whole_numbers(axis: Axis) -> None:
    axis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))


def logarithmic(ax: Axes, which: str, low: float, high: float) -> None:
    """Put an axis on a log scale, if its values span enough to need one."""
    if low > 0 and high > 20 * low:
        ax.set(**{f"{which}scale": "log"})
        axis = getattr(ax, f"{which}axis")
        axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 500 * low else (1,), numticks=8))
        # Plain labels spare the report Matplotlib's slow typesetting of formulas.
        axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        axis.set_minor_formatter(NullFormatter())
        ax.tick_params(axis=which, which="minor", length=0)  # type: ignore[arg-type]
