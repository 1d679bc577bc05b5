"""Corrections of generalised cross-validation, from leaving out each of some kept rows.

The generalised estimate gives every sample the mean leverage. Where a few samples have far more,
as in a table with outliers, it can take a fit that leans on them for a good one.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rankmap._data.arrays import Array, adjoint, squares
from rankmap._fit.gcv import GCV
from rankmap._fit.least_squares import times

_LEAST_ROWS, _VALUES = 256, 2**15
_STRIDE = 3
"""The correction is smooth in the ridge, so most ridges' is interpolated."""
_EXTRAPOLATION = 0.3
"""Where a few samples have great leverage, some new ones will have more than any that was seen.
This is the power of the leverages' unevenness by which the error then grows, on real tables."""


@dataclass(frozen=True, eq=False)
class LeaveOneOut:
    gcv: GCV
    index: slice
    """Which of the kept rows are left out."""

    @classmethod
    def of_some(cls, gcv: GCV) -> LeaveOneOut:
        return cls(gcv, slice(max(_LEAST_ROWS, _VALUES // len(gcv.statistics.mean))))

    def _centred(self, columns: Array | slice) -> Array:
        statistics = self.gcv.statistics
        assert statistics.kept is not None
        rows = statistics.kept.rows(self.index, columns)
        rows -= self.gcv.affine * statistics.mean[columns]
        return rows

    @property
    def _weights(self) -> Array:
        assert self.gcv.statistics.kept is not None
        return self.gcv.statistics.kept.weights[self.index]

    @cached_property
    def _along(self) -> Array:
        """The inputs along the axes, in units of the singular values."""
        spectrum = self.gcv.spectrum
        axes = spectrum.svd.right
        inputs = self._centred(slice(self.gcv.statistics.inputs))
        along = times(inputs, spectrum.problem.input_scales) @ adjoint(axes.rows)
        return (along if axes.mix is None else along @ adjoint(axes.mix)) / spectrum.svd.values

    @property
    def _has_freedom(self) -> bool:
        return self.gcv.statistics.distinct > self._along.shape[1] + self.gcv.affine

    def _complements(self, discarded: Array) -> Array:
        """Return one minus each sample's leverage, for each row of ``discarded``."""
        leverages = self._weights[:, None] * squares(self._along)
        offset = self.gcv.affine * self._weights / self.gcv.statistics.count
        rest = np.maximum(1 - offset - leverages.sum(axis=1), 0)
        return self._has_freedom * rest + discarded @ leverages.T + np.finfo(float).eps

    def with_uneven_weights(self, ridge: float) -> tuple[float, float]:
        """Return how many times too low the generalised estimate is, and a new sample's leverage.

        A heavy sample pulls the fit to itself, and its small residual then counts the most.
        """
        statistics, weights = self.gcv.statistics, self._weights
        left = self._complements(self.gcv.spectrum.filters(ridge)[1])
        # In effect, the sum of squared residuals gives each sample's error this share.
        shares = weights @ left**2
        leverage = (1 - left) @ left / shares * statistics.count / statistics.independent_count
        return max(left.mean() ** 2 * weights.sum() / shares, 1.0), float(leverage)

    def corrections(self, ridges: Array) -> Array:
        """Return what to add to the generalised log error, for ridges that start with zero."""
        spectrum, columns = self.gcv.spectrum, self.gcv.spectrum.problem.some_targets()
        if not len(columns) or len(ridges) < 2:
            return np.zeros(len(ridges))
        targets = self._centred(self.gcv.statistics.inputs + columns)
        tried = np.arange(1, len(ridges), _STRIDE)
        discarded, coordinates = (
            spectrum.filters(ridges[tried])[1],
            spectrum.coordinates[:, columns].T,
        )
        # By ridge, target and sample.
        misses = (discarded[:, None] * coordinates).reshape(-1, len(spectrum.svd.values))
        misses = (misses @ self._along.T).reshape(len(tried), len(columns), -1)
        if self._has_freedom:
            misses += targets.T - coordinates @ self._along.T
        misses, left = np.abs(misses), self._complements(discarded)[:, :, None]
        shares = (self._weights / self._weights.sum())[:, None]
        absolute = misses @ (shares / left)
        misses *= misses
        # One wild sample can decide a mean square, so the mean absolute error has half the say.
        exact = absolute * np.sqrt(misses @ (shares / left**2))
        generalised = misses @ shares / left.mean(axis=1, keepdims=True) ** 2
        ratios = np.divide(exact, generalised, out=np.ones_like(exact), where=exact > 0)
        unevenness = left.mean(axis=(1, 2)) * (1 / left).mean(axis=(1, 2))
        found = np.log(ratios).mean(axis=(1, 2)) + _EXTRAPOLATION * np.log(unevenness)
        return np.interp(np.arange(len(ridges)), tried, found)
