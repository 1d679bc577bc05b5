"""Noise on observations: white, of one level per entry, correlated, or from counting photons."""

from __future__ import annotations

import math
from dataclasses import dataclass
from numbers import Real

import numpy as np

from rankmap._data.arrays import Array, adjoint, column_squares, squares
from rankmap._maps.filters import Filter

_PROBES = 64


def white_probes(count: int, size: int, seed: int = 0) -> Array:
    """Return random signs in columns of norm one, the same at every call (Hutchinson's probes)."""
    return np.random.default_rng(seed).choice([-1.0, 1.0], (count, size)) / math.sqrt(count)


@dataclass(frozen=True)
class PoissonNoise:
    """Photon noise, as a value for ``noise``. Its variance is ``gain × signal + sigma²``.

    Parameters
    ----------
    gain : float
        What one count adds to an observation: 1 for raw counts.
    sigma : float, default 0.0
        The standard deviation of the read noise, which does not depend on the signal.
    """

    gain: float
    sigma: float = 0.0

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            is_number = isinstance(value, Real) and not isinstance(value, bool)
            if not (is_number and 0 <= float(value) < math.inf):
                raise ValueError(f"{name} is {value!r}, but must be a finite number, zero or more.")
            object.__setattr__(self, name, float(value))


@dataclass(frozen=True, eq=False)
class Noise:
    """``ε = mean + deviation * w + v @ root``, with w and v standard white noise.

    With a ``gain``, photon noise of variance ``gain × signal`` is added to that.
    """

    deviation: Array
    """One standard deviation, or one per entry."""
    root: Array | None = None
    mean: Array | None = None
    gain: Array | None = None

    @classmethod
    def poisson(cls, noise: PoissonNoise) -> Noise:
        return cls(np.array(noise.sigma), gain=np.array(noise.gain))

    def at(self, signal: Array) -> Noise:
        """Return additive noise with the variance that this has on a noise-free ``signal``."""
        if self.gain is None:
            return self
        if np.iscomplexobj(signal):
            raise ValueError("photon noise needs real observations. Give noise as a number.")
        variance = self.deviation**2 + self.gain * np.maximum(signal, 0)
        return Noise(np.sqrt(variance), self.root, self.mean)

    def in_parts(self) -> Noise:
        """Return circular complex noise as real noise on real and imaginary parts by turns."""
        deviation = self.deviation.repeat(2) if self.deviation.ndim else self.deviation
        root = (
            None if self.root is None else np.vstack([self.root + 0j, 1j * self.root]).view(float)
        )
        return Noise(deviation / math.sqrt(2), None if root is None else root / math.sqrt(2))

    def variance_through(self, encoder: Array) -> Array:
        """Return the variance of each entry of ``ε @ encoder``, for additive noise."""
        variance = np.broadcast_to(self.deviation**2, len(encoder)) @ squares(encoder)
        return variance if self.root is None else variance + column_squares(self.root @ encoder)

    def probes(self, size: int) -> Array:
        """Return rows that have the additive noise's variances, and nearly its covariance."""
        rows = self.deviation * white_probes(_PROBES, size)
        if self.root is not None:
            rows = rows + white_probes(_PROBES, len(self.root), seed=1) @ self.root
        return rows

    def error_through(self, first: Array, second: Array, added: Filter) -> float:
        """Return the variance of ``ε @ first @ second + added(ε)``, summed over its entries."""
        variance = np.broadcast_to(self.deviation**2, len(first))
        weighted = adjoint(first) * variance
        total = np.vdot(weighted @ first, second @ adjoint(second)).real
        total += 2 * np.vdot(added(weighted), second).real
        if added.operator is None:
            total += added.variance_through(variance).sum()
        else:  # The exact trace would take one back-projection for each entry.
            total += squares(added(Noise(self.deviation).probes(len(first)))).sum()
        if self.root is not None:
            total += squares(self.root @ first @ second + added(self.root)).sum()
        return float(total)

    def variances(self, size: int) -> Array:
        """Return the variance of each entry, for additive noise."""
        return (
            np.zeros(size)
            + self.deviation**2
            + (0 if self.root is None else column_squares(self.root))
        )

    def draw(self, rng: np.random.Generator, signal: Array) -> Array:
        """Return noise, less its mean, for each row of the noise-free ``signal``."""

        def white(width: int) -> Array:
            if np.iscomplexobj(signal):
                return rng.standard_normal((len(signal), 2 * width)).view(complex) / math.sqrt(2)
            return rng.standard_normal((len(signal), width))

        noise = self.deviation * white(signal.shape[1])
        if self.root is not None:
            noise = noise + white(len(self.root)) @ self.root
        if self.gain:
            counts = np.maximum(signal, 0) / self.gain
            noise += self.gain * (rng.poisson(counts) - counts)
        return noise
