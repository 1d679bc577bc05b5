"""Choosing the prior's weight by the error on held-out samples.

The likelihood takes the samples to be Gaussian and weighs all directions alike, while the error
depends on those above the noise. So the likeliest weight is only where the search starts.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache

import numpy as np

from rankmap._data.arrays import Array, adjoint, column_squares
from rankmap._fit.left_out import PosedSignal
from rankmap._linalg import lapack
from rankmap._linalg.tolerances import FEW_DIGITS

_TRIAL_MODES = 512
"""Wide samples are tried with only the strongest modes. The others change every error alike."""
_STEP, _MOST_STEPS = 3.0, 8
_TIE = 1e-4


def _compressed(rows: Array) -> Array:
    """Return rows with the same inner products, and no more columns than rows."""
    if rows.shape[1] <= len(rows):
        return rows
    values, vectors = lapack.eigh(rows @ adjoint(rows))
    return vectors * np.sqrt(np.maximum(values, 0))


def walk(start: float, is_better: Callable[[float, float], bool], step: float, most: int) -> float:
    """Divide, or else multiply, the odds ``t / (1 - t)`` by ``step``, while the error falls."""
    best = start
    for factor in (1 / step, step):
        for _ in range(most):
            if not is_better(weight := best * factor / (1 + best * (factor - 1)), best):
                break
            best = weight
        if best != start:
            break
    return best


def cross_validated_shrinkage(posed: PosedSignal) -> float:
    """Return the weight with the least held-out error, near the one that ``posed`` has."""
    held, start = posed.held_out, posed.shrinkage
    if held is None:
        return start
    inputs, targets, _ = posed.least_squares.rows
    is_symmetric, is_wide = inputs is targets, len(inputs) < inputs.shape[1]
    first, last = posed.sample_rows.stop, len(inputs) - posed.noise_rows
    stop = min(last, first + max(_TRIAL_MODES, first)) if is_wide else last
    used = slice(stop) if not posed.noise_rows else np.r_[:stop, last : len(inputs)]
    inputs = _compressed(inputs[used])
    targets = inputs if is_symmetric else _compressed(targets[used])

    def sums(part: slice | Array, weight: float = 1.0) -> Array:
        own = adjoint(inputs[part]) @ inputs[part]
        cross = own if is_symmetric else adjoint(inputs[part]) @ targets[part]
        return np.hstack([own, cross]) / weight

    size = inputs.shape[1]
    noise, mean = inputs[stop:], slice(posed.sample_rows.start)
    samples, modes = sums(posed.sample_rows, 1 - start), sums(slice(first, stop), start)
    fixed = sums(np.r_[mean, stop : len(inputs)]) if len(noise) or mean.stop else 0.0
    questions, answers = posed.queries(inputs), posed.queries(targets)
    spread = (samples + modes + fixed).diagonal().real
    floor = FEW_DIGITS * (np.full(size, spread.max()) if is_wide else spread + (spread == 0))

    @cache
    def errors(weight: float) -> Array:
        """Return each held-out sample's share of the error."""
        moments = (1 - weight) * samples + weight * modes + fixed
        if (upper := lapack.cholesky(moments[:, :size], np.maximum(posed.ridge, floor))) is None:
            return np.full(len(answers), math.inf)
        cross = lapack.solve_upper(upper, moments[:, size:], transposed=True)
        whitened = adjoint(lapack.solve_upper(upper, adjoint(questions), transposed=True))
        complements = [posed.complement(whitened, index, weight) for index in held.groups]
        missed = column_squares(held.corrected(answers - whitened @ cross, complements).T)
        matrix = lapack.solve_upper(upper, cross)
        through = posed.ridge * column_squares(matrix) + column_squares(noise @ matrix)
        through += column_squares(targets[mean] - inputs[mean] @ matrix)
        return missed + through.sum() / posed.statistics.count / len(missed)

    exact = FEW_DIGITS * column_squares(answers).sum() / len(answers)

    def is_better(weight: float, than: float) -> bool:
        if not math.isfinite(errors(weight).sum() + errors(than).sum()):
            return False
        gains = errors(than) - errors(weight)
        # The prior has seen the held-out samples, which flatters it where one of them is far
        # louder than the rest. So a higher weight must gain more than its standard error.
        doubt = math.hypot(*(gains - gains.mean())) if weight > than else 0.0
        return bool(gains.sum() > _TIE * errors(than).sum() + exact + doubt)

    best = walk(start, is_better, _STEP, _MOST_STEPS)
    return 0.0 if is_better(0.0, best) else best
