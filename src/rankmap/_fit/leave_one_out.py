"""The exact leave-one-out error of a regression, on some of the kept rows.

Generalised cross-validation gives every sample the mean leverage. Where a few samples have far
more, as in a table with outliers, it can take a fit that leans on them for a good one.
"""

from __future__ import annotations

import numpy as np

from rankmap._data.arrays import Array, adjoint, squares
from rankmap._fit.least_squares import Spectrum
from rankmap._maps.filters import Filter
from rankmap._moments.statistics import Statistics

_ROWS, _TARGETS = 256, 16
_STRIDE = 4
"""The error is smooth in the ridge, so most ridges' is interpolated."""


def log_errors(
    spectrum: Spectrum,
    statistics: Statistics,
    ridges: Array,
    affine: bool,
    passthrough: Filter | None,
) -> Array | None:
    """Return the mean over targets of the log error, for ridges of which the first is zero."""
    kept, svd, size = statistics.kept, spectrum.svd, statistics.inputs
    varying = np.flatnonzero(spectrum.target_squares)
    if not kept or not len(varying) or len(ridges) < 2:
        return None
    columns = varying[np.linspace(0, len(varying) - 1, min(len(varying), _TARGETS)).astype(int)]
    mean, weights = affine * statistics.mean, kept.weights[:_ROWS]
    inputs = kept.rows(slice(_ROWS), slice(size))
    inputs -= mean[:size]
    targets = kept.rows(slice(_ROWS), size + columns) - mean[size + columns]
    if passthrough is not None:
        targets = targets - passthrough(inputs)[:, columns]
    if spectrum.problem.input_scales is not None:
        inputs *= spectrum.problem.input_scales
    along = inputs @ adjoint(svd.right.rows)
    along = (along if svd.right.mix is None else along @ adjoint(svd.right.mix)) / svd.values

    coordinates, leverages = spectrum.coordinates[:, columns], weights[:, None] * squares(along)
    # What least squares leaves of the residuals and of one minus the leverages.
    has_freedom = statistics.distinct > len(svd.values) + affine
    residuals = has_freedom * (targets - along @ coordinates)
    rest = has_freedom * np.maximum(1 - affine * weights / statistics.count - leverages.sum(1), 0)

    tried = np.unique(np.append(np.arange(1, len(ridges), _STRIDE), len(ridges) - 1))
    discarded = spectrum.filters(ridges[tried])[1]
    residuals = residuals + along @ (discarded[:, :, None] * coordinates)
    shares = weights / (rest + discarded @ leverages.T + np.finfo(float).eps) ** 2
    errors = (shares[:, None] @ squares(residuals))[:, 0] / weights.sum()
    logs = np.log(np.maximum(errors, np.finfo(float).tiny)).mean(axis=1)
    return np.interp(np.arange(len(ridges)), tried, logs)
