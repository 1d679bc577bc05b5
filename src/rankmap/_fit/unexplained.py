"""Passing on the part of an input that the samples and the prior's strongest modes leave."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from rankmap._data.arrays import Array, Shape, adjoint, column_squares, squares
from rankmap._fit.least_squares import times
from rankmap._fit.left_out import PosedSignal
from rankmap._fit.passthrough import LEAST_GAIN, best_filter
from rankmap._maps.filters import Filter
from rankmap._maps.inversion import inverse_scales
from rankmap._maps.noise import Noise

if TYPE_CHECKING:
    from rankmap.operators import Operator


def held_out_rests(posed: PosedSignal) -> tuple[Array, Array]:
    """Return what the rows leave of each held-out input, with no noise on it, and of its target."""
    problem = posed.least_squares
    rest = problem.in_units(posed.left_out(posed.ridge, problem.rows.inputs)[0])
    return rest, posed.left_out(posed.ridge)[0]


def _noise_rests(posed: PosedSignal, noise: Noise) -> tuple[Array, Array]:
    """Return the same for probes of the noise, whose target is zero."""
    problem, spectrum = posed.least_squares, posed.least_squares.spectrum
    probes = (noise.in_parts() if posed.is_real else noise).probes(problem.rows.inputs.shape[1])
    along = times(probes, problem.input_scales) @ adjoint(spectrum.axes)
    explained = (along * spectrum.filters(posed.ridge)[0]) @ spectrum.axes
    return probes - problem.in_units(explained), -along @ spectrum.weights(posed.ridge)


def _errors_by_entry(inputs: Array, targets: Array) -> Array:
    """Return the errors of a gain for each entry, with each row left out of its own gain."""
    power, cross = squares(inputs), (inputs.conj() * targets).real
    gains = (cross.sum(axis=0) - cross) * inverse_scales(np.maximum(power.sum(axis=0) - power, 0))
    return column_squares(targets - gains * inputs)


def _confirmed_filter(
    inputs: Array, targets: Array, shape: Shape, count: float
) -> tuple[Filter, Array]:
    """Return the best filter and its errors. One loud sample can flatter a gain for each entry."""
    best, _ = best_filter(inputs, targets, shape, count)
    if best.by_mode or not np.ptp(best.gains):
        return best, column_squares(targets - best(inputs))
    pooled, _ = best_filter(inputs, targets, shape, count, by_entry=False)
    options = (
        (best, _errors_by_entry(inputs, targets)),
        (pooled, column_squares(targets - pooled(inputs))),
    )
    return min(options, key=lambda option: option[1].sum())


def with_filter(posed: PosedSignal, noise: Noise, operator: Operator | None = None) -> PosedSignal:
    """Add the best filter of the rest, or of its back-projection, if held-out samples gain."""
    sides = zip(held_out_rests(posed), _noise_rests(posed, noise), strict=True)
    (rest, noise_rest), (missed, noise_missed) = sides
    shape, count = posed.statistics.spaces[0].shape, posed.statistics.independent_count
    count, before = min(count, len(rest)), column_squares(missed) + column_squares(noise_missed)
    rest, missed = np.vstack([rest, noise_rest]), np.vstack([missed, noise_missed])
    if operator is not None:
        rest = posed.through(Filter(np.ones(()), operator=operator), rest)
    passed, after = _confirmed_filter(rest, missed, shape, count)
    if after.sum() >= (1 - LEAST_GAIN) * before.sum():
        return posed
    return posed.passing(passed._replace(operator=operator), after)


def with_wiener_filter(
    posed: PosedSignal,
    inputs: Array,
    targets: Array,
    variance: Array | float,
    *,
    is_noise_shared: bool = False,
) -> PosedSignal:
    """With no samples to hold out, let the rows' best filter stand for the omitted modes."""
    if not posed.omitted:
        return posed
    statistics = posed.statistics
    shape, samples = statistics.spaces[0].shape, statistics.independent_count
    noise = statistics.count * (1 - 1 / samples) * variance
    # The gains are fitted to whole samples. By entry, they would not suit what cosine modes leave.
    passed, share = best_filter(
        inputs,
        targets,
        shape,
        samples,
        noise=noise,
        is_noise_shared=is_noise_shared,
        by_entry=len(shape) == 1,
    )
    signal = np.mean(column_squares(targets) - is_noise_shared * noise) / statistics.count
    if share >= 1 - LEAST_GAIN:
        return posed
    return posed.passing(passed, np.full(targets.shape[1], max(share * signal, 0.0)))
