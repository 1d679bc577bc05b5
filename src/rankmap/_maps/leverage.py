"""How much wider than usual the error bars are for an input."""

from __future__ import annotations

from typing import NamedTuple

from rankmap._data import arrays
from rankmap._data.arrays import AnyArray, Array
from rankmap._maps.novelty import squared_distances


class Leverage(NamedTuple):
    """A quadratic form in the input, which multiplies the variance of every output's error."""

    scales: Array
    axes: Array
    weights: Array
    """Of the squared coordinate along each axis, of the squared distance from them, and of one."""

    def factor(self, centred: AnyArray, *, real: bool = False) -> AnyArray:
        along, away = squared_distances(centred, self.scales, self.axes, real=real)
        weights = arrays.beside(self.weights[:-2], along)
        return along @ weights + away * float(self.weights[-2]) + float(self.weights[-1])
