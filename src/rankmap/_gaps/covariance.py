"""Gaussian models from moments, regularised for filling gaps in new samples."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
import scipy

from rankmap._data.arrays import Array, Shape, adjoint, column_squares, squares
from rankmap._gaps.gaussian import Dense, LowRank
from rankmap._linalg import lapack
from rankmap._maps.filters import cosine_transform
from rankmap._maps.inversion import inverse_scales

ALWAYS_DENSE = 1024
"""Samples of up to this many values get a full covariance, however few they are."""
_MOST_FACTORS, _MOST_MODELLED = 128, 512
"""The rank of a wide model: from samples, and from a map's own rows, which hold its prior."""
_FLOOR = 1e-10
"""The least variance in any direction, in units of the entries' own."""
_STEPS_PER_DECADE = 4
_RIDGES = np.geomspace(1e-9, 1e4, 13 * _STEPS_PER_DECADE + 1)
_LEAST_SMOOTH, _PLENTY = 32, 20
"""Cosine modes are tried from this many entries, and up to this many samples for each."""
_IMAGE_LIKE = 0.6
"""In images, the smooth prior alone leaves less than this share of a pixel's variance."""
_HOLE_SLACK, _HOLE_STEPS = 1.5, 6
"""For the sake of holes, a single pixel's squared error may grow so much, in so many ridges."""
_LEAST_LEFT, _HOPELESS = 0.05, 1.5
"""An entry with less freedom left than the first gets the second as its error."""


def exact(mean: Array, covariance: Array) -> Dense:
    """Return the model with this very covariance, unless it is singular."""
    scales = np.sqrt(covariance.diagonal().real)
    units = inverse_scales(scales)
    correlation = covariance * np.outer(units, units) + np.diag(scales == 0)
    if (whitening := lapack.whitening(correlation, _FLOOR)) is None:
        whitening = lapack.whitening(correlation + _FLOOR * np.eye(len(mean)))
    if whitening is None:
        raise ValueError("the statistics hold a covariance that is not positive semidefinite.")
    return Dense(mean, scales, adjoint(whitening) @ whitening)


class Evidence(NamedTuple):
    """The moments of samples whose gaps, if any, are filled."""

    mean: Array
    filled: Array
    """The filled samples' covariance."""
    lost: Array
    """The mean covariance of the errors in their gaps."""
    worth: float
    """How many independent samples they are worth."""
    shares: Array
    """The share of them in which each entry is known."""

    @property
    def covariance(self) -> Array:
        return self.filled + self.lost

    def of_first(self, size: int) -> Evidence:
        filled, lost = self.filled[:size, :size], self.lost[:size, :size]
        return Evidence(self.mean[:size], filled, lost, self.worth, self.shares[:size])


class Shrunk(NamedTuple):
    model: Dense
    errors: Array
    """The squared error to expect of each varying entry from all others, over its variance."""
    step: int | None = None
    """Which of the ridges was chosen."""
    is_smooth: bool = False


def shrunk(evidence: Evidence, grid: Shape | None, earlier: int | None = None) -> Shrunk:
    """Mix the covariance with a prior, at the weight that best predicts entries from the others.

    The prior has independent entries or, if that does better, independent cosine modes on the
    ``grid``. The ``earlier`` step stays unless another is clearly better, so that rounds settle.
    """
    covariance, size = evidence.covariance, len(evidence.mean)
    scales = np.sqrt(np.abs(covariance.diagonal()))
    used = np.flatnonzero(scales)
    if not len(used):
        return Shrunk(Dense(evidence.mean, scales, np.eye(size)), np.ones(1))
    block = np.ix_(used, used) if len(used) < size else np.s_[:, :]
    units = np.outer(1 / scales[used], 1 / scales[used])
    correlation, filled = covariance[block] * units, evidence.filled[block] * units

    def trial(values: Array, vectors: Array) -> _Trial:
        return _cross_validated(values, vectors, filled, evidence.worth, evidence.shares[used])

    best = plain = trial(*lapack.eigh(correlation))
    # Filled values follow the known ones, so cross-validation alone drifts to no ridge at all.
    unseen = np.mean(np.abs(evidence.lost.diagonal()[used]) / scales[used] ** 2)
    step = max(plain.best_step, int(_RIDGES[:-1].searchsorted(unseen * len(used) / evidence.worth)))
    if grid and size >= _LEAST_SMOOTH and evidence.worth < _PLENTY * size:
        rows = adjoint(plain.vectors * np.sqrt(plain.values)) * scales[used]
        whitening = lapack.whitening(_smooth_prior(rows, used, grid) * units)
        assert whitening is not None
        values, vectors = lapack.eigh(whitening @ correlation @ whitening.T)
        smooth = trial(values, whitening.T @ vectors)
        # Gaps in images come as holes, which need more of the prior than single pixels do.
        slack = _HOLE_SLACK if len(grid) > 1 and smooth.scores[-1] < _IMAGE_LIKE else 1.0
        if (least := smooth.scores.min()) < slack * plain.scores.min():
            is_near = smooth.scores[: smooth.best_step + _HOLE_STEPS + 1] <= slack * least
            best, step = smooth, int(np.flatnonzero(is_near)[-1])
    if earlier is not None and math.isclose(best.scores[earlier], best.scores[step], rel_tol=0.005):
        step = earlier

    def matrix(values: Array) -> Array:
        whole, root = np.eye(size, dtype=covariance.dtype), best.vectors * np.sqrt(values)
        whole[block] = root @ adjoint(root)
        return whole

    ridge, inflation = _RIDGES[step], np.ones(size)
    inverses, inflation[used] = (1 + ridge) / (best.values + ridge), best.left[:, step] ** -2
    # A ridge far below every eigenvalue leaves the samples' covariance as it is.
    sandwich = matrix(best.values * inverses**2) if ridge > best.values[-1] / 100 else None
    model = Dense(evidence.mean, scales, matrix(inverses), inflation, sandwich)
    return Shrunk(model, best.errors[:, step], step, best is not plain)


class _Trial(NamedTuple):
    """The precision ``V (values + ridge)⁻¹ Vᴴ``, and how each entry fares at each ridge."""

    values: Array
    vectors: Array
    errors: Array
    left: Array
    """The share of its known values that the degrees of freedom leave."""
    scores: Array

    @property
    def best_step(self) -> int:
        return len(self.scores) - 1 - int(self.scores[::-1].argmin())  # The larger wins a tie.


def _cross_validated(
    values: Array, vectors: Array, filled: Array, count: float, shares: Array
) -> _Trial:
    """Score, by generalised cross-validation, the regression of each entry on all the others.

    That of entry j leaves the variance ``(P S P)_jj / P_jj²``. Only known values leave a
    residual, and only they pay for the degrees of freedom.
    """
    values, loadings = np.maximum(values, _FLOOR), squares(vectors)
    seen = np.abs(np.einsum("ij,ij->j", vectors.conj(), filled @ vectors))[:, None]
    inverses = 1 / (values[:, None] + _RIDGES)
    diagonal, residual = loadings @ inverses, loadings @ (seen * inverses**2)
    freedom = 1 + (seen * inverses).sum(axis=0) - residual / diagonal
    shares = np.maximum(shares, _FLOOR)[:, None]
    left = np.maximum(1 - freedom / (count * shares), _LEAST_LEFT)
    # An entry that is too seldom known to be predicted must not set the others' ridge.
    errors = np.minimum(residual / (shares * (diagonal * left) ** 2), _HOPELESS)
    errors[left == _LEAST_LEFT] = _HOPELESS
    return _Trial(values, vectors, errors, left, errors.mean(axis=0))


def _smooth_prior(rows: Array, used: Array, grid: Shape) -> Array:
    """Return the covariance of the ``used`` entries, were the rows' cosine modes independent."""
    size = math.prod(grid)

    def modes(entries: Array) -> Array:
        whole = np.zeros((len(entries), size), entries.dtype)
        whole[:, used] = entries
        return cosine_transform(whole, grid)

    power = column_squares(modes(rows)) * (size / len(used))
    root = modes(np.eye(len(used))) * np.sqrt(power + _FLOOR * power.max())
    return root @ root.T


def factored(mean: Array, rows: Array, count: float, noise: Array | float = 0.0) -> LowRank:
    """Return a factor model of samples with covariance ``rowsᴴ rows + diag(noise)``.

    The rows come from ``count`` independent samples. Infinity says that they are a model already.
    """
    own = column_squares(rows)
    scales = np.sqrt(own + noise)
    units, varies = inverse_scales(scales), own > 0
    rows, own, residual = rows * units, own * units**2, np.ones(len(mean))
    factors, freedom = rows[:0], round(min(count - 1, len(rows)))
    for _ in range(2 if freedom > 1 and varies.any() else 0):
        # Entries with a small residual say the most about the factors.
        whitened = rows / np.sqrt(residual)
        power, left = lapack.eigh(whitened @ adjoint(whitened))
        power = np.maximum(power[:freedom], 1e-14 * power[0])
        if math.isinf(count):
            rank = min(int(np.sum(power > 1)), _MOST_MODELLED)  # The rest are lost in the noise.
            factors = adjoint(left[:, :rank]) @ rows
            residual = 1 - column_squares(factors)
        else:
            # Noise would spread the eigenvalues by less than this above their lowest third.
            spread = (1 + math.sqrt(freedom / varies.sum())) ** 3
            rank = min(int(np.sum(power > spread * power[2 * freedom // 3])), _MOST_FACTORS)
            factors = adjoint(left[:, :rank]) @ rows
            outside = np.maximum(own - column_squares(factors), _FLOOR)[varies]
            outside = _steadied(outside, scales[varies] ** 2, freedom - rank)
            # New samples leave more than these did, as in generalised cross-validation.
            residual[varies] = outside / (1 - (rank + 1) / count) ** 2
            factors *= np.sqrt(1 - power[rank:].mean() / power[:rank])[:, None]
        residual = np.clip(residual, _FLOOR, 1.0)
    return LowRank(
        mean, scales, factors, residual, None if math.isinf(count) else np.array([count], float)
    )


def _steadied(shares: Array, variances: Array, freedom: int) -> Array:
    """Pull the entries' residual shares together, as far as chance explains their differences.

    They are compared as shares or in the data's own units, whichever makes them more alike.
    """
    units = min(variances, np.ones(len(shares)), key=lambda units: np.log(shares * units).var())
    logs, chance = np.log(shares * units), scipy.special.polygamma(1, freedom / 2)
    pulled = np.exp((logs - logs.mean()) * (1 - chance / max(logs.var(), chance))) / units
    return pulled * (shares.sum() / pulled.sum())
