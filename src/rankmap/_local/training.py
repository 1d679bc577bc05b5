"""Adding stage after stage, for as long as each gains on held-out pieces."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from math import ceil, prod
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from rankmap._data.arrays import Array
from rankmap._data.threads import Advance, reporter
from rankmap._local.bars import Calibration
from rankmap._local.cascade import Cascade, side_inputs
from rankmap._local.fitting import Batch, Design, Fitted, StageFitter, decibels, mean_squared_error
from rankmap._local.pieces import TRAINING_VALUES
from rankmap._local.workers import in_parallel

LEAST_GAIN = 0.025
"""In decibels, for a stage to stay."""
DESIGN_GAINS = {0: LEAST_GAIN, -1: 0.1, 1: 0.2}
"""What another design must gain in the first stage, with the same, a smaller or a larger patch.

Later stages widen the view, and undo most of a patch's lead.
"""
MOST_STAGES = 8
COARSE_TURN = 1
"""This stage works at half the resolution if that gains. It sees further, at a lower cost."""
_FULL_DEPTH = 3
"""Behind more stages than this, less data is drawn, so that time grows with the stages alone."""
PILOT_VALUES = 2**20
"""Designs are compared on about this many training values."""
CALIBRATION_VALUES = 6 * 2**20

Pair: TypeAlias = tuple[Array, Array]
"""A batch of observations and their targets, in working units."""


@dataclass(frozen=True, eq=False)
class TrainingSet:
    draws: Callable[[], Sequence[Callable[[], Pair]]]
    """Returns a maker of each training batch. Simulated ones get fresh noise at every call.

    A stage that saw the noise that earlier stages were fitted on would learn their overfitting.
    """
    samples: int
    """The number of pieces in one round of draws."""
    distinct_values: int
    held_out: Sequence[Pair]
    noisy_targets: bool

    def some(self, values: int = PILOT_VALUES) -> list[Pair]:
        """Return training batches with about this many values, the largest samples first."""
        pairs = []
        for draw in self.draws():
            pairs.append(draw())
            if (values := values - pairs[-1][1].size) <= 0:
                break
        return sorted(pairs, key=lambda pair: -min(pair[1].shape[1:-1]))


class Settings(NamedTuple):
    """None leaves a number to the data, and the rank full."""

    designs: Sequence[Design]
    """The usual best comes first."""
    experts: int | None
    stages: int | None
    rank: int | None


class Trained(NamedTuple):
    cascade: Cascade
    errors: list[float]
    """The held-out mean squared error of the first estimate and after each stage."""
    shrinkages: list[float]


def _training_batches(data: TrainingSet, cascade: Cascade, advance: Advance) -> list[Batch]:
    def advanced(draw: Callable[[], Pair]) -> Batch:
        observed, target = draw()
        first, estimate, _ = cascade.refine(observed)
        advance(len(target))
        return Batch(estimate, side_inputs(cascade.start, observed, first, estimate), target)

    draws, depth = data.draws(), max(len(cascade.stages), _FULL_DEPTH)
    affordable = TRAINING_VALUES * _FULL_DEPTH / depth / data.distinct_values
    return in_parallel(advanced, draws[: ceil(affordable * len(draws))])


def _leading(batches: list[Batch], values: int) -> list[Batch]:
    return batches[: 1 + np.searchsorted(np.cumsum([b.target.size for b in batches]), values)]


def _best_design(fitter: StageFitter, designs: Sequence[Design]) -> Design:
    """Return the design whose first stage does best on part of the data."""
    best = designs[0]
    changes: list[dict[str, Any]] = [{"patch": d.patch, "stride": d.stride} for d in designs[1:]]
    if fitter.experts != 1:
        changes = [{"by_brightness": True}, {"components": best.components // 2}, *changes]
    training, held_out = _leading(fitter.training, PILOT_VALUES), fitter.held_out
    pilot = replace(fitter, training=training, held_out=_leading(held_out, PILOT_VALUES // 4))

    @cache
    def error(design: Design) -> float:
        return pilot.fit(design, 0, (1,) * len(design.patch), search=False).error

    for change in changes:
        other = best._replace(**change)
        growth = np.sign(prod(other.patch) - prod(best.patch))
        needed = 0 if other.components < best.components else DESIGN_GAINS[growth]
        if other != best and decibels(error(best), error(other)) > needed:
            best = other
    return best


def _next_stage(
    fitter: StageFitter, design: Design, turn: int, error: float, coarse: bool
) -> Fitted:
    """Return a stage at half the resolution if that is allowed and gains, or else a full one."""
    lengths = np.max([batch.target.shape[1:-1] for batch in fitter.training], axis=0)
    has_room = np.less_equal(design.patch, lengths // 3) & np.greater(design.patch, 1)
    zoom = tuple((1 + has_room).tolist())
    if coarse and max(zoom) > 1:
        fitted = fitter.fit(design, turn, zoom)
        if decibels(error, fitted.error) >= LEAST_GAIN:
            return fitted
    return fitter.fit(design, turn, (1,) * len(zoom))


def _calibrated(cascade: Cascade, data: TrainingSet, by_brightness: bool) -> Cascade:
    def measured(pair: Pair) -> tuple[Array, Array, Array]:
        _, estimate, spread = cascade.refine(pair[0], with_spread=True)
        assert spread is not None
        return spread, estimate, pair[1]

    # Errors differ so much between images that the held-out ones are too few. Under fresh noise,
    # a large training set is as good as held out.
    is_large = not data.noisy_targets and data.distinct_values >= CALIBRATION_VALUES
    pairs = [*data.held_out, *(data.some(CALIBRATION_VALUES) if is_large else ())]
    calibration = Calibration.fit(in_parallel(measured, pairs), by_brightness, data.distinct_values)
    return replace(cascade, calibration=calibration)


def train(
    cascade: Cascade, data: TrainingSet, settings: Settings, rng: np.random.Generator
) -> Trained:
    """Return ``cascade``, which has no stages, with those that are asked for or worth having."""
    observed, targets = zip(*data.held_out, strict=True)
    estimates = firsts = list(map(cascade.start, observed))
    errors, shrinkages, design = [mean_squared_error(firsts, targets)], [], None
    cascade = replace(cascade, deviations=np.full((1, 1), errors[0] ** 0.5, np.float32))
    count = MOST_STAGES if settings.stages is None else settings.stages
    for turn in range(count):
        others = map(partial(side_inputs, cascade.start), observed, firsts, estimates)
        held_out = list(map(Batch, estimates, others, targets))
        with reporter.get()(f"Stage {turn + 1}", data.samples) as advance:
            fitter = StageFitter(
                _training_batches(data, cascade, advance),
                held_out,
                data.distinct_values,
                settings.experts,
                settings.rank,
                rng,
            )
            design = design or _best_design(fitter, settings.designs)
            fitted = _next_stage(fitter, design, turn, errors[-1], turn == COARSE_TURN < count - 1)
        variances = fitter.variances(fitted)
        del fitter
        # Noise on the targets hides a gain. It is most of the quietest expert's error.
        has_floor = data.noisy_targets and len(variances) > 1
        floor = 0.9 * float(variances.mean(axis=1).min()) if has_floor else 0.0
        gain = decibels(errors[-1] - floor, fitted.error - floor)
        if settings.stages is None and gain < LEAST_GAIN:
            break
        stages = *cascade.stages, fitted.stage
        cascade = replace(cascade, stages=stages, deviations=np.sqrt(variances))
        estimates = fitted.estimates
        errors.append(fitted.error)
        shrinkages.append(fitted.shrinkage)
        if settings.stages is None and turn == 0 and len(variances) == 1:
            break  # The data supports no more than a single linear map.
    by_brightness = (design or settings.designs[0]).by_brightness
    return Trained(_calibrated(cascade, data, by_brightness), errors, shrinkages)
