"""The smooth prior, ``(1 - t) S_sample + t S_smooth``, as extra rows of a square root.

``S_smooth`` is diagonal in the cosine basis of the sample's shape or, for features with no order,
in the features themselves. It has the samples' own variance in each mode.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.fft
from scipy.special import gammaln

from rankmap._core import linalg
from rankmap._core.arrays import Array, Shape, column_squares
from rankmap._core.memory import require_memory
from rankmap._core.threads import thread_count

PLENTIFUL = 50
"""With this many samples per dimension, no prior can lower the error by more than about 2%."""

_MOST_MODES = 3072
_MODE_BYTES = 2**30
_STRENGTHS = 10.0 ** np.arange(-8, 7, 1 / 8)


class Mixture(NamedTuple):
    rows: Array
    """The weighted samples, followed by the weighted modes."""
    weight: float
    omitted: float
    """The prior's sum of squares in the modes that the budget left out."""


def mode_budget(size: int, rank: int | None) -> int:
    """Return how many modes the prior may add to samples of ``size`` values."""
    wanted = _MOST_MODES if rank is None else min(_MOST_MODES, max(1024, 4 * rank))
    return min(wanted, _MODE_BYTES // (8 * size))


@dataclass(frozen=True, eq=False)
class _Basis:
    shape: Shape | None
    """The grid of the cosine transform, or None for the features themselves."""
    features: Array
    """The features that the grid holds."""
    coefficients: Array
    power: Array

    @classmethod
    def of(cls, rows: Array, shape: Shape | None, features: Array) -> _Basis:
        coefficients = rows if len(features) == rows.shape[1] else rows[:, features]
        if shape is not None:
            coefficients = scipy.fft.dctn(
                coefficients.reshape(len(rows), *shape),
                axes=range(1, len(shape) + 1),
                norm="ortho",
                workers=thread_count() if coefficients.size > 2**18 else 1,
            ).reshape(len(rows), -1)
        power = column_squares(coefficients)
        if shape is not None:
            power[power < 1e-28 * power.max()] = 0.0
        return cls(shape, features, coefficients, power)

    def evidence(self, count: float, dimension: int) -> tuple[float, float]:
        """Return the greatest log marginal likelihood, and the weight t that attains it.

        The covariance has an inverse-Wishart prior with mean ``S_smooth`` and ``ν + p + 1``
        degrees of freedom, which gives ``t = ν / (ν + n)``.
        """
        used = self.power > 0
        size = min(dimension, int(used.sum()))
        whitened = self.coefficients[:, used] / np.sqrt(self.power[used])
        spectrum = count * linalg.eigenvalues(whitened)[:size]
        spectrum[spectrum < 1e-13 * spectrum[0]] = 0.0
        strengths = _STRENGTHS
        # The ratio of multivariate gamma functions is symmetric in p and n: take the fewer terms.
        terms, step = (round(count), size) if count < size and count % 1 == 0 else (size, count)
        halves = (strengths[:, None] + 2 + np.arange(terms)) / 2
        likelihood = (
            (gammaln(halves + step / 2) - gammaln(halves)).sum(axis=1)
            - count * size / 2 * np.log(strengths)
            - (strengths + size + 1 + count) / 2 * np.log1p(spectrum / strengths[:, None]).sum(1)
            - count / 2 * np.log(self.power[used]).sum()
        )
        best = int(likelihood.argmax())
        weight = strengths[best] / (strengths[best] + count) if best else 0.0
        return (float(likelihood[best]) if used.sum() >= dimension else math.inf), float(weight)

    def write_modes(self, modes: Array, scales: Array, out: Array) -> None:
        if self.shape is None:
            out[np.arange(len(modes)), self.features[modes]] = scales
            return
        columns = slice(None) if len(self.features) == out.shape[1] else self.features
        frequencies = np.unravel_index(modes, self.shape)
        for start in range(0, len(modes), 256):
            part = slice(start, start + 256)
            waves = scales[part, None]
            for length, frequency in zip(self.shape, frequencies, strict=True):
                factor = _cosines(length, frequency[part])
                waves = (waves[:, :, None] * factor[:, None, :]).reshape(len(factor), -1)
            out[part, columns] = waves


def _cosines(length: int, frequencies: Array) -> Array:
    """Return rows of the orthonormal DCT-II matrix."""
    impulses = np.zeros((len(frequencies), length))
    impulses[np.arange(len(frequencies)), frequencies] = 1.0
    return scipy.fft.idct(impulses, norm="ortho")


def with_prior(
    rows: Array, shape: Shape, count: float, weight: float | None, rank: int | None
) -> Mixture:
    """Mix the prior into centred rows. A weight of None is chosen by marginal likelihood."""
    size = rows.shape[1]
    if weight == 0 or (weight is None and count >= PLENTIFUL * size):
        return Mixture(rows, 0.0, 0.0)
    varies = column_squares(rows) > 0
    varying = np.flatnonzero(varies)
    if not len(varying):
        return Mixture(rows, weight or 0.0, 0.0)

    if len(shape) > 1:
        bases = [_Basis.of(rows, shape, np.arange(size))]
    else:  # A signal or a table: the likelihood tells which.
        bases = [_Basis.of(rows, grid, varying) for grid in (None, (len(varying),))]
    basis = bases[0]
    if weight is None or len(bases) > 1:
        evidence = [basis.evidence(max(count - 1, 1.0), len(varying)) for basis in bases]
        best = max(range(len(bases)), key=lambda index: evidence[index][0])
        basis, weight = bases[best], evidence[best][1] if weight is None else weight
    if not weight:
        return Mixture(rows, 0.0, 0.0)

    # Where the samples already fill a square, one more square costs little.
    budget = size if len(rows) >= len(varying) else mode_budget(size, rank)
    order = np.argsort(-basis.power, kind="stable")[: np.count_nonzero(basis.power)]
    modes, omitted = order[:budget], order[budget:]
    height = len(rows) + len(modes)
    require_memory(
        rows.itemsize * height * (4 * size + 8 * min(height, size)),
        f"a fit with {len(modes)} modes of the smooth prior",
        "Ask for a lower rank, or set shrinkage=0.",
    )
    mixed = np.zeros((height, size), rows.dtype)
    np.multiply(rows, math.sqrt(1 - weight), out=mixed[: len(rows)])
    basis.write_modes(modes, np.sqrt(weight * basis.power[modes]), mixed[len(rows) :])
    mixed[:, ~varies] = 0.0  # A constant feature stays constant.
    return Mixture(mixed, weight, float(weight * basis.power[omitted].sum()))
