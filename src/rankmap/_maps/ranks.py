"""What a rank may be, and the arithmetic of curves over rank."""

from __future__ import annotations

from numbers import Integral, Real
from typing import Literal, TypeAlias

import numpy as np

from rankmap._data.arrays import Array, adjoint, column_squares

Rank: TypeAlias = int | float | Literal["auto"] | None


def checked_rank(rank: object, limit: int, *, auto: bool = False) -> Rank:
    """Return ``rank`` as a plain Python value, or refuse it."""
    if rank is None:
        return None
    if auto and isinstance(rank, str) and rank == "auto":
        return "auto"
    if isinstance(rank, Integral):
        if not isinstance(rank, bool) and 1 <= int(rank) <= limit:
            return int(rank)
    elif isinstance(rank, Real) and 0 < float(rank) < 1:
        return float(rank)
    raise ValueError(
        f"rank is {rank!r}, but must be an integer from 1 to {limit}, a fraction between 0 and 1"
        + (', "auto"' if auto else "")
        + ", or None for no constraint."
    )


def tail_sums(drops: Array) -> Array:
    """Return ``sum(drops[r:])`` for r = 0, 1, …, len(drops).

    >>> tail_sums(np.array([4.0, 2.0, 1.0]))
    array([7., 3., 1., 0.])
    """
    # Summing the tail keeps small risks accurate; subtracting from the total cancels.
    return np.append(np.cumsum(drops[::-1])[::-1], 0.0)


def head_sums(terms: Array) -> Array:
    """Return ``sum(terms[:r])`` for r = 0, 1, …, len(terms)."""
    return np.append(0.0, np.cumsum(terms))


def at_rank(curve: Array, rank: int | None) -> float:
    """Return a curve's value at ``rank``, or its last."""
    return float(curve[-1 if rank is None else min(rank, len(curve) - 1)])


def first_minimum(errors: Array, within: float = 1e-9) -> int:
    """Return the first index whose error is within this fraction of the least."""
    return int(np.argmax(errors <= (1 + within) * errors.min()))


def lowest_good_rank(errors: Array) -> int | None:
    """Return the lowest rank above zero with the least of these errors, if there is one."""
    return 1 + first_minimum(errors[1:]) if len(errors) > 1 else None


def rank_for_share(risk_curve: Array, share: float) -> int:
    """Return the lowest rank that gains ``share`` of the attainable drop in risk."""
    excess = risk_curve - risk_curve.min()
    return int(np.argmax(excess <= (1 - share) * excess[0]))


def errors_by_rank(codes: Array, targets: Array, decoder: Array) -> Array:
    """Return ``‖codes[:, :r] @ decoder[:r] - targets‖²`` for every r.

    The decoder's rows are orthonormal, so each component's error stands alone.
    """
    ideal = targets @ adjoint(decoder)
    complete = len(decoder) == targets.shape[1]
    outside = 0.0 if complete else column_squares(targets - ideal @ decoder).sum()
    return outside + head_sums(column_squares(codes - ideal)) + tail_sums(column_squares(ideal))
