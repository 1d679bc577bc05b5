"""Charts of one pair of axes."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from rankmap._data.arrays import Array
from rankmap._data.left_out import marked
from rankmap._maps.evaluation import Evaluation
from rankmap._maps.ranks import rank_for_share
from rankmap._models import LowRankMap
from rankmap.plot._pairs import as_map, pairs_of, trimmed
from rankmap.plot._style import (
    BLUE,
    GREEN,
    GREY,
    INK,
    ORANGE,
    RED,
    logarithmic,
    tidied,
    whole_numbers,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_POINTS = 2000


def _marker(count: int) -> dict[str, Any]:
    return {"marker": "o" if count <= 60 else "", "markersize": 3.5}


def _rms(model: LowRankMap, errors: Any) -> Array:
    """Return the error of one value, from the squared error of a whole sample."""
    space, weights = model._metadata.outputs, model._metadata.data_weights
    size = np.nansum(marked(np.ones(space.size) if weights is None else weights, space.left_out))
    return np.sqrt(np.maximum(errors, 0) / size)


def fit_heights(ax: Axes, values: Array, rounding: float = 1e-12) -> None:
    """Choose the vertical scale. Values below ``rounding`` times the top run off its bottom."""
    top = values.max(initial=0.0)
    real = values[values > rounding * top]
    logarithmic(ax, "y", real.min(initial=top), top)
    if ax.get_yscale() == "linear":
        ax.set_ylim(0, 1.06 * top or 1.0)
    else:
        margin = (top / real.min()) ** 0.05
        ax.set_ylim(real.min() / margin, top * margin)


def spectrum(model: Any, *, bounds: Any = None, exact: Any = None, ax: Axes | None = None) -> Axes:
    """Draw the singular values.

    Parameters
    ----------
    model : fitted estimator or map
    bounds : Residuals or array, optional
        An operator's ``residuals(...)``, or a distance for each value, drawn as a band.
    exact : array, optional
        Known singular values to draw beside them.
    ax : Axes, optional
    """
    values = as_map(model).singular_values
    widths = None if bounds is None else np.asarray(getattr(bounds, "bounds", bounds), float)
    if widths is not None and widths.shape != values.shape:
        raise ValueError(
            f"bounds has shape {widths.shape}, but the model has {len(values)} singular values. "
            "Pass the residuals of this model."
        )
    ax, index = tidied(ax, "index", "singular value"), np.arange(1, len(values) + 1)
    ax.plot(index, values, color=BLUE, label="learned", zorder=3, **_marker(len(values)))
    heights = [values]
    if widths is not None:
        label = "bounds" if getattr(bounds, "proven", True) else "estimated bounds"
        low, high = np.maximum(values - widths, 0), values + widths
        edges = np.append(index - 0.5, len(values) + 0.5)
        ax.stairs(high, edges, baseline=low, fill=True, color=BLUE, alpha=0.2, label=label)
        heights.append(high)
    if exact is not None:
        heights.append(known := np.asarray(exact, float)[: len(values)])
        ax.plot(index[: len(known)], known, color=INK, drawstyle="steps-mid", lw=1, label="exact")
    whole_numbers(ax.xaxis)
    fit_heights(ax, np.concatenate(heights))
    if len(heights) > 1:
        ax.legend(frameon=False, loc="upper right")
    return ax


def _fit_ranks(ax: Axes, curve: Array) -> None:
    """Stretch the low ranks if most of the fall in error would be squeezed against the axis."""
    last = len(curve) - 1
    if 10 * rank_for_share(curve, 0.8) >= last or last < 30:
        whole_numbers(ax.xaxis)
        return
    ax.set_xscale("symlog", linthresh=1, linscale=0.3)
    steps = (1, 2, 5) if last < 2000 else (1, 3)
    ticks = [0, *(step * 10**power for power in range(9) for step in steps)]
    ticks = [tick for tick in ticks if tick <= last]
    ax.set_xticks(ticks, map(str, ticks))
    ax.set_xlim(-0.2, 1.1 * last)


def draw_errors(ax: Axes | None, curves: dict[str, Array], levels: dict[str, float]) -> Axes:
    """Draw RMS errors at rank 0, 1, 2, …, and other methods' as level lines."""
    ax = tidied(ax, "rank", "RMS error")
    for label, curve in curves.items():
        style = {"color": BLUE, "zorder": 3} if label == "held out" else {"color": GREY}
        ax.plot(curve, label=label, **style, **_marker(len(curve)))
    for (label, level), colour in zip(levels.items(), (GREEN, ORANGE, RED, INK), strict=False):
        ax.axhline(level, color=colour, linestyle="--", linewidth=1.2, label=label)
    _fit_ranks(ax, max(curves.values(), key=len))
    # The training error goes on falling past the map's rank, and must not flatten the rest.
    shared = [curve[: min(map(len, curves.values()))] for curve in curves.values()]
    fit_heights(ax, np.concatenate([*shared, list(levels.values())]), rounding=1e-10)
    return ax


def mark_rank(ax: Axes, rank: int, curve: Array, label: str) -> None:
    bottom = ax.get_ylim()[0]
    height, shape = (curve[rank], "o") if curve[rank] >= bottom else (bottom, "v")
    ax.plot(rank, height, shape, c=INK, mfc="w", mew=1.5, zorder=4, clip_on=False, label=label)
    ax.legend(frameon=False, loc="best")


def training_curve(model: LowRankMap) -> Array:
    return _rms(model, model.risk_curve)


def error_curve(model: Any, X: Any = None, y: Any = None, *, ax: Axes | None = None) -> Axes:
    """Draw the training risk against rank and, given samples, the held-out error.

    Both appear as the RMS error of one value, in the units of the data.

    Parameters
    ----------
    model : fitted estimator or map
    X, y : arrays, optional
        Held-out samples, as for ``evaluate``. ``X`` may also be what that returned.
    ax : Axes, optional
    """
    model = as_map(model)
    curves, levels = {"training": training_curve(model)}, {}
    if X is None:
        ax = draw_errors(ax, curves, {})
        rank = min(model.rank, len(curves["training"]) - 1)
        mark_rank(ax, rank, curves["training"], f"rank {model.rank}, as fitted")
        return ax
    evaluation = X if isinstance(X, Evaluation) else model.evaluate(X, y)
    curves["held out"] = _rms(model, evaluation.errors)
    if evaluation.unchanged_error and keeps_its_space(model):
        levels["input unchanged"] = float(_rms(model, evaluation.unchanged_error))
    if evaluation.error < 0.99 * evaluation.errors[-1]:
        levels["with the rest passed through"] = float(_rms(model, evaluation.error))
    ax, rank = draw_errors(ax, curves, levels), evaluation.smallest_rank()
    mark_rank(ax, rank, curves["held out"], f"rank {rank}, within 1% of the best")
    return ax


def keeps_its_space(model: LowRankMap) -> bool:
    """Say whether returning the input is a method to compare with."""
    if model.kind == "autoencoder" or model.input_shape != model.output_shape:
        return False
    names = model.input_names, model.output_names
    return None in names or names[0] == names[1]


def ridge_curve(model: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the estimated test error of each ridge that ``alpha="auto"`` tried."""
    model = as_map(model)
    if "alphas" not in model.search:
        raise ValueError('this model searched for no ridge. Fit it from pairs with alpha="auto".')
    alphas, errors = model.search["alphas"], _rms(model, model.search["alpha_errors"])
    ax, chosen = tidied(ax, "alpha", "estimated RMS error"), model.chosen["alpha"]
    ax.plot(alphas[alphas > 0], errors[alphas > 0], color=BLUE)
    # Zero has no place on a log scale, and stands at its left end.
    place = max(chosen, alphas[alphas > 0].min())
    ax.axvline(place, color=INK, linestyle="--", linewidth=1, label=f"chosen: {chosen:.3g}")
    logarithmic(ax, "x", alphas[alphas > 0].min(), alphas.max())
    fit_heights(ax, errors[np.isfinite(errors)])
    ax.legend(frameon=False, loc="best")
    return ax


def draw_parity(ax: Axes | None, targets: Array, outputs: Array) -> Axes:
    ax = tidied(ax, "truth", "output")
    points = np.stack([targets.ravel(), outputs.ravel()])
    points = points[:, np.isfinite(points).all(axis=0)]
    points = np.hstack([points.real, points.imag]) if np.iscomplexobj(points) else points
    points = np.random.default_rng(0).choice(
        points, min(points.shape[1], _MOST_POINTS), replace=False, axis=1
    )
    ax.plot(*points, ".", color=BLUE, alpha=0.5, markeredgewidth=0)
    ax.plot(*[[points.min(), points.max()]] * 2, color=INK, linewidth=0.8)
    return ax


def parity(model: Any, X: Any, y: Any = None, *, ax: Axes | None = None) -> Axes:
    """Draw outputs against targets: up to 2000 values, from the first samples."""
    pairs = pairs_of(model, X, y)
    inputs, targets = next(pairs.blocks(_MOST_POINTS))
    return draw_parity(ax, targets, trimmed(pairs.model.predict(inputs), targets.shape[1:]))
