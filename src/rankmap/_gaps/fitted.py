"""What filling adds to a fit: the variance that filled values lack, and models of the inputs."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from rankmap._data.arrays import Array, adjoint, as_parts, column_squares
from rankmap._fit.posed import Posed
from rankmap._gaps import covariance
from rankmap._gaps.covariance import ALWAYS_DENSE, Evidence
from rankmap._gaps.gaussian import Gaussian
from rankmap._gaps.smooth import smoothed
from rankmap._linalg import lapack
from rankmap._maps.inversion import inverse_scales
from rankmap._moments import scatter
from rankmap._moments.folds import Fold
from rankmap._moments.gathered import Gathered
from rankmap._moments.statistics import POPULATION, Statistics

_FEW_GAPS = 0.05


def with_lost_variance(gathered: Gathered, evidence: Evidence) -> Gathered:
    """Add the mean covariance of the errors in the gaps, once for each sample.

    Filled values follow the model exactly. Without this they would pass for evidence that the
    map has no error, and needs no ridge.
    """
    root = _square_root(evidence.lost)

    def added(statistics: Statistics, rows: Array = root) -> Statistics:
        rows = math.sqrt(statistics.count) * rows[:, : len(statistics.mean)]
        parts = [statistics.scatter, scatter.SquareRoot.of(rows, statistics.inputs)]
        return replace(statistics, scatter=scatter.add(parts))

    forward, backward = added(gathered.forward), gathered.backward()
    # Kept rows lack this variance, so errors that are measured on them would be too small.
    if evidence.shares.min() < 1 - _FEW_GAPS:
        forward = forward.without_rows()
    return Gathered(
        forward,
        backward and added(backward, np.roll(root, -gathered.forward.inputs, axis=1)),
        folds=tuple(Fold(added(train), added(test)) for train, test in gathered.folds),
        groups=gathered.groups,
    )


def _square_root(matrix: Array) -> Array:
    scales = np.sqrt(np.abs(matrix.diagonal()))
    values, vectors = lapack.eigh(matrix * np.outer(inverse_scales(scales), inverse_scales(scales)))
    used = values > len(values) * np.finfo(float).eps
    return adjoint(vectors[:, used] * np.sqrt(values[used])) * scales


def model_of_samples(statistics: Statistics, evidence: Evidence | None) -> Gaussian:
    """Return a model of the statistics' inputs. ``evidence`` tells how they were filled."""
    size, count, worth = statistics.inputs, statistics.count, statistics.independent_count
    mean, own = statistics.mean[:size], statistics.scatter.without_targets()
    if evidence is None and size > max(ALWAYS_DENSE, worth):
        rows = own.root().rows / math.sqrt(count)
        return smoothed(covariance.factored(mean, rows, worth), rows, statistics.spaces[0].shape)
    if evidence is None:
        filled = own.gram().products / count
        if count >= POPULATION:
            return covariance.exact(mean, filled)
        evidence = Evidence(mean, filled, np.zeros((size, size)), worth, np.ones(size))
    return covariance.shrunk(evidence.of_first(size), statistics.spaces[0].shape).model


def model_of_observations(posed: Posed) -> Gaussian:
    """Return the very model, with its prior and its noise, for which a map is the best."""
    problem, count = posed.least_squares, posed.statistics.count
    units = 1.0 if problem.input_scales is None else 1 / problem.input_scales
    rows = problem.rows.inputs * (units / math.sqrt(count))
    noise = np.broadcast_to(posed.ridge / count * units**2, rows.shape[1])
    mean = as_parts(posed.input_mean) if posed.is_real else posed.input_mean
    if rows.shape[1] <= max(ALWAYS_DENSE, len(rows)):
        return covariance.exact(mean, adjoint(rows) @ rows + np.diag(noise))
    varies = column_squares(rows) > 0
    noise = noise + varies * posed.omitted / count / max(varies.sum(), 1)
    return covariance.factored(mean, rows, math.inf, noise)
