"""Finding replicates: samples that lie far closer to one another than to any of the rest."""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from rankmap._data.arrays import Array, adjoint, column_squares
from rankmap._moments.hashes import exact_hashes
from rankmap._moments.kept import KeptRows

_COLUMNS, _PROBES, _BLOCK = 256, 64, 512
_NEAR, _LOOSE = 0.1, 0.4
"""How far apart replicates may be, as a share of the typical distance between samples. Beyond the
first, only small groups count: large ones are classes, to which new samples belong as well."""
_SMALL_GROUP = 8
_GAP = 2.1
"""Few pairs may lie between the replicates' distance and this multiple of it. On a line or a
lattice, as many pairs lie within twice any distance as within the distance itself."""
_STRAYS = 0.2
_SAME = 1e-6
"""A distance that rounding cannot tell from zero."""
_LEAST_PAIRS = 8
"""Each counts in both orders."""
_LEAST_GROUPS, _LEAST_SMALL_GROUPS = 8, 4
_FEW_LEVELS, _MANY_LEVELS = 5, 15
_MANY_INPUTS = 15
_CHANCE_TWINS = 0.1
"""Rows repeat by chance if independent columns would give each row this many twins."""
_LARGE_GROUP, _AS_CLOSE = 32, 4.0
"""Larger groups are classes, unless their targets are about as alike as their inputs."""
_FEW_PER_INPUT = 3
"""With more independent samples for each input than this, a twin helps a fit little."""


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


def _reach(rows: Array, are_scarce: bool) -> float | None:
    """Return a distance in the gap between replicates and other samples, if there is a gap."""
    squares = _squared_distances(rows[:_PROBES], rows)
    np.fill_diagonal(squares, np.inf)
    limit = _NEAR
    if are_scarce:
        count = min(_SMALL_GROUP * len(squares), squares.size - 1)
        beyond = np.partition(squares, count, axis=None)[count]
        limit = float(np.clip(np.sqrt(max(beyond, 0)) / _GAP, _NEAR, _LOOSE))
    near = np.sqrt(np.maximum(np.sort(squares[squares < (_GAP * limit) ** 2]), _SAME**2))
    within = np.searchsorted(near, near, side="right")
    strays = (np.searchsorted(near, _GAP * near) - within + 1) / within
    is_gap = (strays <= _STRAYS) & (within >= _LEAST_PAIRS) & (near <= limit)
    if is_gap.any():
        return float(near[np.where(is_gap, strays, np.inf).argmin()]) * _GAP**0.5
    # Among few samples, even one close pair lets a fit pass for exact.
    close = np.count_nonzero(near <= _NEAR / _GAP)
    is_lone = are_scarce and close > 0 and (near[close:] > _NEAR * _GAP).all()
    return _NEAR if is_lone else None


def _levels(rows: Array) -> float:
    """Return how many values a typical column takes, of those that vary."""
    levels = 1 + np.count_nonzero(np.diff(np.sort(rows.real, axis=0), axis=0) > _SAME**2, axis=0)
    return float(np.median(levels[levels > 1])) if levels.max() > 1 else 1.0


def chance_weight(kept: KeptRows, inputs: int, distinct: float) -> float | None:
    """Return the weight of one sample, if rows repeat by chance, and were not copied."""
    weights = kept.weights
    if not np.ptp(weights) or (weights % 1).any() or weights.max() > 2**53:
        return None
    unit, twins = float(np.gcd.reduce(weights.astype(int))), float(len(kept))
    if not kept.rows(np.flatnonzero(weights > unit), slice(inputs)).any():
        # Only rows with no input repeat, as where an instrument stood idle. Among few others,
        # they would pass for proof that all samples lie in the span of those.
        return unit if distinct > inputs else None
    for column in kept.rows().T:
        shares = np.bincount(np.unique(column, return_inverse=True)[1], weights) / weights.sum()
        twins *= shares @ shares
        if twins < _CHANCE_TWINS or len(shares) > len(kept) / 2:
            return None
    return unit


def _within(rows: Array, groups: Array) -> float:
    """Return the squared distances of standardised rows from the first of their groups."""
    first = np.unique(groups, return_index=True)[1]
    return float(column_squares(rows - rows[first[groups]]).sum())


def _by_distance(rows: Array, are_scarce: bool) -> Array | None:
    """Return groups that a gap in the distances sets apart."""
    # A designed experiment repeats a few levels of its factors, and so will new samples.
    if (reach := _reach(rows, are_scarce)) is None or _levels(rows) <= _FEW_LEVELS:
        return None
    blocks = np.split(rows, range(_BLOCK, len(rows), _BLOCK))
    leaders = np.concatenate([(_squared_distances(b, rows) <= reach**2).argmax(1) for b in blocks])
    while (leaders[leaders] != leaders).any():
        leaders = leaders[leaders]
    groups = np.unique(leaders, return_inverse=True)[1]
    sizes = np.bincount(groups)
    least = _LEAST_SMALL_GROUPS if are_scarce and sizes.max() <= _SMALL_GROUP else _LEAST_GROUPS
    return groups if len(sizes) >= least and sizes.max() <= len(groups) / 2 else None


def _by_target(rows: Array, targets: Array, inputs: int) -> Array | None:
    """Return groups that share their targets, as the scans of an item share its one assay."""
    _, first, groups = np.unique(exact_hashes([targets]), return_index=True, return_inverse=True)
    if not _MANY_LEVELS <= len(first) <= min(_FEW_PER_INPUT * inputs, len(rows) - _LEAST_PAIRS):
        return None
    if _levels(_standardised(targets[first])) < _MANY_LEVELS:
        return None
    # Rounding ties targets too, but then tied samples are no closer than those of the next value.
    order = np.lexsort([groups, targets[:, 0].real])
    steps, is_tied = column_squares(np.diff(rows[order], axis=0).T), np.diff(groups[order]) == 0
    return groups if _GAP * np.median(steps[is_tied]) < np.median(steps[~is_tied]) else None


def replicate_groups(kept: KeptRows, inputs: int, targets: int, share: float) -> Array:
    """Return a group's number for each kept row, which are a ``share`` of all rows."""
    alone = np.arange(len(kept))
    if len(kept) <= _LEAST_GROUPS:
        return alone
    columns = _some_columns(inputs) if inputs > _COLUMNS else slice(inputs)
    rows = _standardised(kept.rows(columns=columns))
    # In a few dimensions, samples lie close together by chance.
    are_scarce = inputs >= _MANY_INPUTS and len(kept) <= _FEW_PER_INPUT * _SMALL_GROUP * inputs
    close, tied = _by_distance(rows, are_scarce), None
    if targets and (are_scarce or close is not None):
        values = kept.rows(columns=inputs + _some_columns(targets))
        tied = _by_target(rows, values, inputs) if are_scarce else None
        if close is not None and len(kept) / share > _LARGE_GROUP * (close.max() + 1):
            is_class = _within(_standardised(values), close) > _AS_CLOSE * _within(rows, close)
            close = None if is_class else close
    return min((groups for groups in (alone, close, tied) if groups is not None), key=np.max)
