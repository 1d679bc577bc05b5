"""First estimates, and the data steps that bring the operator in between stages."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from rankmap._data.arrays import Array, Shape
from rankmap._local.spectra import conjugate_gradients

if TYPE_CHECKING:
    from rankmap.operators import Operator

GRADIENT_STEPS = 20
"""Of conjugate gradients, for the first estimate."""


@lru_cache(maxsize=6)
def _built(operator: Operator, shape: Shape) -> Operator:
    return operator.for_shape(shape, channels=True)


def observe(operator: Operator | None, batch: Array) -> Array:
    """Return ``F x``. The output of an operator with a fixed shape counts as one channel."""
    if operator is None:
        return batch
    if operator.has_shape:
        return operator.apply(batch.reshape(-1, *operator.input_shape))[..., None]
    return _built(operator, batch.shape[1:]).apply(batch)


class FirstEstimate:
    """A linear map from a batch of observations to a rough batch of what was observed."""

    kind: ClassVar[str]
    """As a model file has it."""
    name: ClassVar[str]
    periodic = False
    """Whether values at one border depend on those at the opposite one."""

    def __call__(self, observed: Array) -> Array:
        raise NotImplementedError

    def data_step(self, observed: Array, estimate: Array) -> list[Array]:
        """Return the change that the observations ask of an estimate, if the operator is known."""
        return []


@dataclass(frozen=True, eq=False)
class Interpolation(FirstEstimate):
    """Cubic interpolation by whole factors. With factors of 1, this is the observation."""

    kind, name = "interpolation", "cubic interpolation"
    factors: Shape
    centred: bool = True
    """Whether an observed value lies at the centre of its block, and not at its first place."""

    def __call__(self, observed: Array) -> Array:
        for axis, factor in enumerate(self.factors, 1):
            if factor > 1:
                observed = self._enlarge(observed, axis, factor)
        return observed

    def _enlarge(self, batch: Array, axis: int, factor: int) -> Array:
        length, before = batch.shape[axis], (slice(None),) * axis
        padded = batch.take(np.pad(np.arange(length), 3, "symmetric"), axis)
        result = np.empty((*batch.shape[:axis], length * factor, *batch.shape[axis + 1 :]), "f")
        for phase in range(factor):
            place = (phase - self.centred * (factor - 1) / 2) / factor
            weights = ((tap, _keys(tap - 3 - place)) for tap in range(7))
            result[*before, phase::factor] = sum(
                weight * padded[*before, tap : tap + length] for tap, weight in weights if weight
            )
        return result

    def reach(self, stages: int) -> Shape:
        """Return how far, in outputs, this and its data steps look along each axis."""
        return tuple(3 * factor * (factor > 1) for factor in self.factors)


def _keys(distance: float) -> float:
    """Return the weight of Keys' cubic convolution kernel of fourth order."""
    t = abs(distance)
    if t < 1:
        return (t - 1) * (4 * t * t - 3 * t - 3) / 3
    if t < 2:
        return (t - 1) * (t - 2) * (15 - 7 * t) / 12
    return (t - 2) * max(3 - t, 0) ** 2 / 12


@dataclass(frozen=True, eq=False)
class WholeSample(FirstEstimate):
    """An inverse of an operator with a fixed shape. Its data step is that of ``y − F x``."""

    operator: Operator
    shape: Shape
    """Of one estimate, with its axis of channels."""

    def _back(self, observed: Array) -> Array:
        back = self.operator.apply_adjoint(observed[..., 0])
        return back.real.reshape(-1, *self.shape).astype(np.float32, copy=False)

    def data_step(self, observed: Array, estimate: Array) -> list[Array]:
        return [self(observed - observe(self.operator, estimate))]


@dataclass(frozen=True, eq=False)
class BackProjection(WholeSample):
    """Filtered back-projection."""

    kind, name = "back-projection", "filtered back-projection"
    gains: Array
    """The filter along the detectors, at the frequencies of a real FFT."""

    def __call__(self, observed: Array) -> Array:
        length = 2 * (len(self.gains) - 1)
        gains = self.gains.astype(np.float32).reshape(-1, *[1] * (observed.ndim - 3))
        filtered = np.fft.irfft(np.fft.rfft(observed, length, axis=2) * gains, length, axis=2)
        return self._back(filtered[:, :, : observed.shape[2]])


@dataclass(frozen=True, eq=False)
class RegularisedInverse(WholeSample):
    """Conjugate gradients on ``‖F x − y‖² + smoothness ‖∇x‖²``, for each sample."""

    kind, name = "regularised-inverse", "regularised inverse"
    smoothness: float

    def _normal(self, batch: Array) -> Array:
        result = self._back(observe(self.operator, batch))
        for axis in range(1, batch.ndim - 1):
            slopes, before = self.smoothness * np.diff(batch, axis=axis), (slice(None),) * axis
            result[*before, :-1] -= slopes
            result[*before, 1:] += slopes
        return result

    def __call__(self, observed: Array) -> Array:
        return conjugate_gradients(self._normal, self._back(observed), GRADIENT_STEPS)
