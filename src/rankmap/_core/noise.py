"""Additive noise on observations: white, of one level per entry, or correlated."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from rankmap._core.arrays import Array, column_squares, squares


@dataclass(frozen=True, eq=False)
class Noise:
    """``ε = mean + deviation * w + v @ root``, with w and v standard white noise."""

    deviation: Array
    """One standard deviation, or one per entry."""
    root: Array | None = None
    mean: Array | None = None

    def variance_through(self, encoder: Array) -> Array:
        """Return the variance of each entry of ``ε @ encoder``."""
        variance = np.broadcast_to(self.deviation**2, len(encoder)) @ squares(encoder)
        return variance if self.root is None else variance + column_squares(self.root @ encoder)

    def total_variance(self, size: int) -> float:
        total = np.broadcast_to(self.deviation**2, size).sum()
        return float(total if self.root is None else total + column_squares(self.root).sum())

    def draw(self, rng: np.random.Generator, count: int, size: int, *, complex_: bool) -> Array:
        """Return rows of noise, less its mean."""

        def white(width: int) -> Array:
            if complex_:
                return rng.standard_normal((count, 2 * width)).view(complex) / math.sqrt(2)
            return rng.standard_normal((count, width))

        noise = self.deviation * white(size)
        if self.root is not None:
            noise = noise + white(len(self.root)) @ self.root
        return noise
