"""A whole local map: units, a first estimate, and stages."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from math import lcm
from typing import NamedTuple, TypeAlias

import numpy as np

from rankmap._data.arrays import Array, Shape
from rankmap._local.bars import Calibration
from rankmap._local.deconvolution import Deconvolution
from rankmap._local.estimates import FirstEstimate, Interpolation
from rankmap._local.stage import Stage

Slices: TypeAlias = tuple[slice, ...]


class Units(NamedTuple):
    """A value v is worked on as ``(v − offset) / scale``, with an offset for each channel."""

    offset: Array
    scale: Array

    def to_working(self, values: Array) -> Array:
        # Subtracting in the values' own precision keeps small changes on a large offset.
        precise = np.result_type(values.dtype, np.float32)
        shifted = np.subtract(values, self.offset, dtype=precise, casting="same_kind")
        shifted /= self.scale.astype(shifted.real.dtype)
        return shifted.astype(np.complex64 if precise.kind == "c" else np.float32, copy=False)

    def to_given(self, values: Array, dtype: np.dtype) -> Array:
        result = values * self.scale.astype(dtype)
        result += self.offset.astype(dtype)
        return result


def side_inputs(
    start: FirstEstimate, observed: Array, first: Array, estimate: Array
) -> list[Array]:
    """Return what a stage sees beside the estimate, as differences from it."""
    return [first - estimate] * (estimate is not first) + start.data_step(observed, estimate)


@dataclass(frozen=True, eq=False)
class Cascade:
    inputs: Units
    outputs: Units
    start: FirstEstimate
    stages: tuple[Stage, ...]
    deviations: Array = field(default_factory=lambda: np.ones((1, 1), np.float32))
    """The RMS error at each place of each of the last stage's experts."""
    calibration: Calibration = field(default_factory=Calibration)

    def refine(
        self, observed: Array, with_spread: bool = False, keeps: Slices = ()
    ) -> tuple[Array, Array, Array | None]:
        """Return the first estimate, the last one, and the average of its experts' deviations.

        Of a tile they are only the part ``keeps``, and its halo is shed stage by stage.
        """
        first = estimate = self.start(observed)
        spread = np.full_like(first, self.deviations.mean()) if with_spread else None
        for turn, stage in enumerate(self.stages):
            if keeps and turn:
                needed, keeps = self._needed(turn, keeps, estimate.shape[1:-1])
                # An observation of another size has no data step, and is not used again.
                observed, first, estimate = (a[:, *needed] for a in (observed, first, estimate))
            others = side_inputs(self.start, observed, first, estimate)
            is_last = with_spread and stage is self.stages[-1]
            estimate, spread = stage(estimate, others, self.deviations if is_last else None)
        if not keeps:
            return first, estimate, spread
        return first[:, *keeps], estimate[:, *keeps], None if spread is None else spread[:, *keeps]

    def __call__(
        self, observed: Array, dtype: np.dtype, with_bars: bool, keeps: Slices = ()
    ) -> list[Array]:
        """Return the restored batch and, if asked, its error bars, from working units."""
        _, estimate, spread = self.refine(observed, with_bars, keeps)
        results = [self.outputs.to_given(estimate, dtype)]
        if spread is not None:
            results.append(self.calibration(spread, estimate) * self.outputs.scale.astype(dtype))
        return results

    def _margins(self, turn: int) -> Iterator[tuple[int, int]]:
        """Yield for each axis the grids' common period, and the halo before a stage, in outputs."""
        assert isinstance(self.start, Interpolation | Deconvolution)
        later, factors = self.stages[turn:], self.start.factors
        reaches = np.subtract(self.start.reach(len(later)), self.start.reach(0) if turn else 0)
        for axis, reach in enumerate(reaches.tolist()):
            period = lcm(factors[axis], *(s.zoom[axis] * s.grid.stride[axis] for s in self.stages))
            reach += sum(stage.reach(axis) for stage in later)
            yield period, -(-reach // period) * period

    def _needed(self, turn: int, keeps: Slices, lengths: Shape) -> tuple[Slices, Slices]:
        """Return the part of a tile that a stage needs, and where ``keeps`` lies in that."""
        needed, inside = [], []
        for (_, halo), kept, length in zip(self._margins(turn), keeps, lengths, strict=True):
            low, high = kept.start - halo, kept.stop + halo
            if self.start.periodic and (low < 0 or high > length):
                low, high = 0, length
            needed.append(slice(low := max(low, 0), high))
            inside.append(slice(kept.start - low, kept.stop - low))
        return tuple(needed), tuple(inside)

    @property
    def tiling(self) -> Tiling | None:
        """How a sample may be cut into tiles, or None if every value depends on all of it."""
        if not isinstance(self.start, Interpolation | Deconvolution):
            return None
        periods, halos = (np.transpose(list(self._margins(0))) // self.start.factors).tolist()
        return Tiling(self.start.factors, tuple(periods), tuple(halos), self.start.periodic)


class Tiling(NamedTuple):
    """Lengths along each axis, in observed values."""

    factors: Shape
    """Outputs for each observed value."""
    periods: Shape
    """A shift by a multiple of this moves every stage's grid onto itself."""
    halos: Shape
    """No output depends on an observed value that is further away."""
    periodic: bool
