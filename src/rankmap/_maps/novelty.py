"""How unlike the training inputs a sample is."""

from __future__ import annotations

from typing import NamedTuple

from rankmap._data import arrays
from rankmap._data.arrays import AnyArray, Array, adjoint, column_squares
from rankmap._data.mapping import require_finite

COMPONENTS = 64


def centred_rows(rows: AnyArray, mean: Array, axes: Array) -> AnyArray:
    """Return finite rows less the mean, as complex numbers if they or the axes are."""
    complex_ = arrays.is_complex(rows) or arrays.is_complex(axes)
    centred = arrays.shifted([rows], mean.astype(complex) if complex_ else mean)
    require_finite(centred)
    return centred


def squared_distances(
    centred: AnyArray, scales: Array, axes: Array, *, real: bool
) -> tuple[AnyArray, AnyArray]:
    """Return the scaled rows' squared coordinates along ``axes``, and squared distance from them.

    With ``real``, complex axes are orthonormal over the reals, and coordinates are real.
    """
    xp = arrays.namespace(centred)
    scaled = centred * arrays.beside(scales, centred)
    axes = arrays.beside(axes, centred, scaled.dtype)
    along = scaled @ adjoint(axes)
    along = xp.astype(xp.real(along), along.dtype) if real else along
    return arrays.squares(along), column_squares((scaled - along @ axes).T)


class Novelty(NamedTuple):
    """The leading principal axes of the scaled inputs, and the variance that they leave."""

    scales: Array
    axes: Array
    variances: Array
    """Along each axis, and last in total outside them."""

    def score(self, centred: AnyArray, *, real: bool = False) -> AnyArray:
        """Return the larger of the squared distances along the axes and away from them.

        Each is divided by its expected value, so that typical inputs score about one.
        """
        along, away = squared_distances(centred, self.scales, self.axes, real=real)
        shares = arrays.beside(1 / (self.variances[:-1] * max(len(self.axes), 1)), along)
        return arrays.namespace(centred).maximum(along @ shares, away / float(self.variances[-1]))
