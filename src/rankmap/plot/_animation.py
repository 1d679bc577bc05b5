"""The output as the rank grows."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from rankmap._data.arrays import squares
from rankmap.plot._cases import Cases, predict_at, spread_ranks
from rankmap.plot._galleries import ORDER
from rankmap.plot._pairs import Pairs, as_map
from rankmap.plot._sheet import Sheet

if TYPE_CHECKING:
    from matplotlib.animation import FuncAnimation


def animation(
    model: Any, X: Any, y: Any = None, *, ranks: Iterable[int] | None = None, count: int = 4
) -> FuncAnimation:
    """Animate `predictions` over rank.

    Keep the result with ``.save("ranks.gif", writer="pillow")``, or show it in a notebook with
    ``IPython.display.HTML(result.to_jshtml())``.

    Parameters
    ----------
    model : fitted estimator or map
    X, y : arrays
    ranks : iterable of int, optional
        The rank of each frame. By default there are up to 24, from 0 to the model's.
    count : int, default 4
    """
    from matplotlib.animation import FuncAnimation

    model = as_map(model)
    frames = spread_ranks(model.rank, 24) if ranks is None else list(ranks)
    if not frames or not all(rank in range(model.rank + 1) for rank in frames):
        raise ValueError(f"ranks is {frames}, but must hold integers from 0 to {model.rank}.")
    cases = Cases.first(Pairs.of(model, X, y), count)
    # The middle frame sets the scale of the errors: the last one's may be mere rounding.
    middle = int(sorted(frames)[len(frames) // 2])
    groups = cases.groups(predict_at(model, cases.input_values, middle))
    groups[-1].allow_for_lower_ranks(groups[0])
    sheet = Sheet(groups, ORDER, ())
    title = sheet.figure.suptitle("rank")
    # Laying out once is faster, and keeps the panels still.
    sheet.figure.draw_without_rendering()
    sheet.figure.set_layout_engine("none")

    def draw(rank: int) -> list[Any]:
        *_, output, error = cases.rows(predict_at(model, cases.input_values, int(rank)))
        sheet.update(output)
        sheet.update(error)
        title.set_text(f"rank {rank}: RMS error {np.sqrt(np.nanmean(squares(error.values))):.3g}")
        return []

    return FuncAnimation(sheet.figure, draw, frames, interval=300)
