"""The exact leave-one-out error of a regression, on some of the kept rows.

Generalised cross-validation gives every sample the mean leverage. Where a few samples have far
more, as in a table with outliers, it can take a fit that leans on them for a good one.
"""

from __future__ import annotations

import numpy as np

from rankmap._data.arrays import Array, adjoint, squares
from rankmap._fit.gcv import varying_targets
from rankmap._fit.least_squares import Spectrum, times
from rankmap._maps.filters import Filter
from rankmap._moments.statistics import Statistics

_ROWS, _TARGETS = 256, 16
_STRIDE = 4
"""The error is smooth in the ridge, so most ridges' is interpolated."""


def _along(spectrum: Spectrum, inputs: Array) -> Array:
    """Return centred inputs along the axes, in units of the singular values."""
    svd = spectrum.svd
    along = times(inputs, spectrum.problem.input_scales) @ adjoint(svd.right.rows)
    return (along if svd.right.mix is None else along @ adjoint(svd.right.mix)) / svd.values


def _complements(
    along: Array, weights: Array, discarded: Array, statistics: Statistics, affine: bool
) -> Array:
    """Return one minus each sample's leverage, for each row of ``discarded``."""
    leverages = weights[:, None] * squares(along)
    rest = np.maximum(1 - affine * weights / statistics.count - leverages.sum(axis=1), 0)
    has_freedom = statistics.distinct > along.shape[1] + affine
    return has_freedom * rest + discarded @ leverages.T + np.finfo(float).eps


def with_uneven_weights(
    spectrum: Spectrum, statistics: Statistics, ridge: float, affine: bool
) -> tuple[float, float] | None:
    """Return how many times too low the generalised estimate is, and a new sample's leverage.

    A heavy sample pulls the fit to itself, and its small residual then counts the most.
    """
    kept, size = statistics.kept, statistics.inputs
    if not kept or not np.ptp(kept.weights):
        return None
    along = _along(spectrum, kept.rows(columns=slice(size)) - affine * statistics.mean[:size])
    left = _complements(along, kept.weights, spectrum.filters(ridge)[1], statistics, affine)
    # In effect, the sum of squared residuals gives each sample's error this share.
    shares = kept.weights * left**2
    leverage = (1 - left) @ left / shares.sum() * statistics.count / statistics.independent_count
    return max(left.mean() ** 2 * kept.weights.sum() / shares.sum(), 1.0), float(leverage)


def log_errors(
    spectrum: Spectrum,
    statistics: Statistics,
    ridges: Array,
    affine: bool,
    passthrough: Filter | None,
) -> Array | None:
    """Return the mean over targets of the log error, for ridges of which the first is zero."""
    kept, svd, size = statistics.kept, spectrum.svd, statistics.inputs
    varying = np.flatnonzero(varying_targets(spectrum))
    if not kept or not len(varying) or len(ridges) < 2:
        return None
    columns = varying[np.linspace(0, len(varying) - 1, min(len(varying), _TARGETS)).astype(int)]
    mean, weights = affine * statistics.mean, kept.weights[:_ROWS]
    inputs = kept.rows(slice(_ROWS), slice(size))
    inputs -= mean[:size]
    targets = kept.rows(slice(_ROWS), size + columns) - mean[size + columns]
    if passthrough is not None:
        targets = targets - passthrough(inputs)[:, columns]
    along, coordinates = _along(spectrum, inputs), spectrum.coordinates[:, columns]
    has_freedom = statistics.distinct > len(svd.values) + affine
    residuals = has_freedom * (targets - along @ coordinates)  # Those of least squares.

    tried = np.unique(np.append(np.arange(1, len(ridges), _STRIDE), len(ridges) - 1))
    discarded = spectrum.filters(ridges[tried])[1]
    residuals = residuals + along @ (discarded[:, :, None] * coordinates)
    shares = weights / _complements(along, weights, discarded, statistics, affine) ** 2
    errors = (shares[:, None] @ squares(residuals))[:, 0] / weights.sum()
    logs = np.log(np.maximum(errors, np.finfo(float).tiny)).mean(axis=1)
    return np.interp(np.arange(len(ridges)), tried, logs)
