"""Recovering images from data with a learned operator, whatever the noise on each query."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from rankmap._data.arrays import Array, adjoint, column_squares, squares

# Twice the gain in log-likelihood that counts as evidence of noise: four standard deviations.
_SIGNIFICANT = 16.0


def inverse_scales(scales: Array) -> Array:
    """Return ``1 / scales``, with zero for entries that have no weight."""
    return np.divide(1, scales, out=np.zeros_like(scales), where=scales > 0)


def outside_share(rows: Array, basis: Array) -> Array:
    """Return the fraction of each row's norm that the orthonormal ``basis`` misses."""
    missed = column_squares((rows - rows @ adjoint(basis) @ basis).T)
    return np.sqrt(missed * inverse_scales(column_squares(rows.T)))


class Inversion(NamedTuple):
    """The SVD of the training data, and the images that go with each of its axes."""

    data_axes: Array
    values: Array
    images: Array
    image_span: Array
    ridges: Array
    """The least ridge for a noisy query, that for a clean one, and the number of pairs."""

    def astype(self, dtype: type) -> Inversion:
        """Return the two large matrices in the queries' precision."""
        return self._replace(
            data_axes=np.asarray(self.data_axes, dtype), images=np.asarray(self.images, dtype)
        )

    def solve(self, data: Array, variance: float | None) -> Array:
        """Return the ridge regression's images. A noise variance of None is estimated."""
        coefficients = data @ adjoint(self.data_axes)
        for_noisy, for_clean, count = self.ridges
        if variance is None:
            ridges = self._likeliest_ridges(data, coefficients)
        else:
            ridges = np.full(1, count * variance)
        ridges = np.where(ridges > 0, np.maximum(ridges, for_noisy), for_clean)
        coefficients *= self.values / (self.values**2 + ridges[:, None])
        return coefficients @ self.images

    def _likeliest_ridges(self, data: Array, coefficients: Array) -> Array:
        """Return each query's ridge, ``n τ²``, by maximum likelihood.

        A query has variance ``a (values² + ridge)`` along the axes and ``a ridge`` outside them.
        Fitting the amplitude a as well keeps a bright clean query from passing for a noisy one.
        """
        if not len(self.values):
            return np.zeros(1)
        size, spare = data.shape[1], data.shape[1] - len(self.values)
        power, rounding = self.values**2, float(np.finfo(data.dtype).eps)
        energy = squares(coefficients.astype(np.result_type(data, float), copy=False))
        total = column_squares(data.T).astype(float)
        outside = (total - energy.sum(axis=1)) * bool(spare)
        # Where that difference has cancelled, measure what is left directly.
        if spare and (unsure := outside < 1e3 * rounding * total).any():
            outside[unsure] = column_squares(
                (data[unsure] - coefficients[unsure] @ self.data_axes).T
            )
        inside = outside <= max(1e-16, (30 * rounding) ** 2) * total

        decades = np.arange(np.floor(np.log10(power[-1] / power[0])) - 12, 2, 1 / 8)
        ridges = np.append(0.0, power[0] * 10.0**decades)
        variances = power + ridges[:, None]
        misfit, volume = energy @ (1 / variances).T, np.log(variances).sum(axis=1)
        if spare:
            misfit[:, 1:] += outside[:, None] / ridges[1:]
            volume[1:] += spare * np.log(ridges[1:])
        deviance = size * np.log(np.maximum(misfit, np.finfo(float).tiny)) + volume
        best = 1 + deviance[:, 1:].argmin(axis=1)
        # Noise would have left the data's span. Where there is no leaving it, ask for evidence.
        clean = inside if spare else deviance[:, 0] < deviance.min(axis=1) + _SIGNIFICANT
        return np.where(clean, 0.0, ridges[best])
