"""How unlike the training inputs a sample is."""

from __future__ import annotations

from typing import NamedTuple

from rankmap._data import arrays
from rankmap._data.arrays import AnyArray, Array, adjoint, column_squares

COMPONENTS = 64


class Novelty(NamedTuple):
    """The leading principal axes of the scaled inputs, and the variance that they leave."""

    scales: Array
    axes: Array
    variances: Array
    """Along each axis, and last in total outside them."""

    def score(self, centred: AnyArray) -> AnyArray:
        """Return the larger of the squared distances along the axes and away from them.

        Each is divided by its expected value, so that typical inputs score about one.
        """
        xp = arrays.namespace(centred)
        scaled = centred * arrays.beside(self.scales, centred)
        axes = arrays.beside(self.axes, centred, scaled.dtype)
        along = scaled @ adjoint(axes)
        away = column_squares((scaled - along @ axes).T) / float(self.variances[-1])
        shares = 1 / (self.variances[:-1] * max(len(self.axes), 1))
        return xp.maximum(arrays.squares(along) @ arrays.beside(shares, centred), away)
