"""The error to expect of each output, for each input."""

from __future__ import annotations

from dataclasses import dataclass

from rankmap._data import arrays
from rankmap._data.arrays import AnyArray, Array, Shape
from rankmap._data.mapping import map_samples, result_type
from rankmap._data.samples import Samples
from rankmap._maps.leverage import Leverage
from rankmap._maps.novelty import centred_rows

_DARKEST = 0.1
"""However few photons an input has, this share of the usual variance is left."""


@dataclass(frozen=True, eq=False)
class ErrorBars:
    variance: Array
    """Of each output's error, for a typical input."""
    mean: Array
    leverage: Leverage | None
    is_real: bool
    photons: tuple[Array, Array] | None
    """The mean observation, and what each entry above it adds to each output's variance."""

    def _on_rows(self, rows: AnyArray, _out: Array | None) -> AnyArray:
        xp, axes = (
            arrays.namespace(rows),
            self.mean if self.leverage is None else self.leverage.axes,
        )
        centred = centred_rows(rows, self.mean, axes)
        if self.leverage is None:
            factors = xp.ones_like(xp.real(centred[:, 0]))
        else:
            factors = self.leverage.factor(centred, real=self.is_real)
        variance = factors[:, None] * arrays.beside(self.variance, factors)
        if self.photons is not None:
            usual, through = (arrays.beside(part, centred) for part in self.photons)
            brighter = xp.astype(centred + arrays.beside(self.mean, centred) - usual, through.dtype)
            variance = xp.maximum(variance + brighter @ through, _DARKEST * variance)
        return xp.sqrt(variance)

    def __call__(self, samples: Samples, shape: Shape) -> AnyArray:
        dtype = result_type(samples.values, real=True)
        return map_samples(self._on_rows, samples, shape, dtype, task="Error bars", height=256)
