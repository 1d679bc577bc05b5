"""Finding replicates: samples that lie far closer to one another than to any of the rest."""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from rankmap._data.arrays import Array, adjoint, column_squares
from rankmap._moments.kept import KeptRows

_COLUMNS, _PROBES, _BLOCK = 256, 64, 512
_NEAR = 0.1
"""Replicates are at most this far apart, as a share of the typical distance between samples."""
_GAP = 2.1
"""Few pairs may lie between the replicates' distance and this multiple of it. On a line or a
lattice, as many pairs lie within twice any distance as within the distance itself."""
_STRAYS = 0.2
_SAME = 1e-6
"""A distance that rounding cannot tell from zero."""
_LEAST_PAIRS = _LEAST_GROUPS = 8
_FEW_LEVELS = 5


@lru_cache(maxsize=4)
def _some_columns(size: int) -> Array:
    return np.sort(np.random.default_rng(0).permutation(size)[:_COLUMNS])


def _standardised(rows: Array) -> Array:
    """Return the rows in coordinates where two samples are typically a distance of one apart."""
    rows = rows - rows[0]
    rows -= rows.mean(axis=0)
    spread = column_squares(rows) / len(rows)
    scales = np.divide(0.5, spread * np.count_nonzero(spread), where=spread > 0, out=0 * spread)
    return rows * np.sqrt(scales)


def _squared_distances(some: Array, rows: Array) -> Array:
    squares = (-2 * some @ adjoint(rows)).real
    squares += column_squares(rows.T)
    squares += column_squares(some.T)[:, None]
    return squares


def _reach(rows: Array) -> float | None:
    """Return a distance in the gap between replicates and other samples, if there is a gap."""
    squares = _squared_distances(rows[:_PROBES], rows)
    np.fill_diagonal(squares, np.inf)
    near = squares[squares < (_GAP * _NEAR) ** 2]
    if len(near) < _LEAST_PAIRS:
        return None
    near = np.sqrt(np.maximum(np.sort(near), _SAME**2))
    within = np.searchsorted(near, near, side="right")
    strays = (np.searchsorted(near, _GAP * near) - within + 1) / within
    strays[(within < _LEAST_PAIRS) | (near > _NEAR)] = np.inf
    best = int(strays.argmin())
    return float(near[best]) * _GAP**0.5 if strays[best] <= _STRAYS else None


def replicate_groups(kept: KeptRows, inputs: int) -> Array:
    """Return a group's number for each kept row. Most groups usually have one member."""
    alone = np.arange(len(kept))
    if len(kept) <= _LEAST_GROUPS:
        return alone
    values = kept.rows(columns=_some_columns(inputs) if inputs > _COLUMNS else slice(inputs))
    rows = _standardised(values)
    if (reach := _reach(rows)) is None:
        return alone
    # A designed experiment repeats a few levels of its factors, and so will new samples.
    levels = 1 + np.count_nonzero(np.diff(np.sort(rows.real, axis=0), axis=0) > _SAME**2, axis=0)
    if np.median(levels[levels > 1]) <= _FEW_LEVELS if levels.max() > 1 else True:
        return alone
    blocks = np.split(rows, range(_BLOCK, len(rows), _BLOCK))
    leaders = np.concatenate([(_squared_distances(b, rows) <= reach**2).argmax(1) for b in blocks])
    while (leaders[leaders] != leaders).any():
        leaders = leaders[leaders]
    groups = np.unique(leaders, return_inverse=True)[1]
    sizes = np.bincount(groups)
    return groups if len(sizes) >= _LEAST_GROUPS and sizes.max() <= len(groups) / 2 else alone
