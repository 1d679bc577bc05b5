"""Moving a map toward its input, where the samples are too few to vouch for what it discards.

Held-out samples show the gain G of a map A over returning the input. They cannot show the harm H
that A does to a kind of sample that none of them was. The error of ``trust A + (1 - trust) I`` is
about ``(1 - trust)² G + trust² H`` above A's held-out error, which is least at ``G / (G + H)``.
The numerator counts only as much of G as luck cannot explain.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rankmap._data.arrays import Array, squares
from rankmap._fit.passthrough import ALIKE
from rankmap._fit.unseen import ENOUGH, HANDFUL, Rare, is_table, unseen_variance
from rankmap._linalg.tolerances import FEW_DIGITS
from rankmap._maps.filters import Filter
from rankmap._maps.inversion import inverse_scales
from rankmap._maps.noise import white_probes
from rankmap._maps.solution import Amended, Solution, Unfactored
from rankmap._moments.kept import PLENTIFUL
from rankmap._moments.statistics import Statistics

_CLEAR_GAIN = 4.0
_UNLIKE = 10.0
"""A constant target is not its input, if that misses it by this many times the usual error."""
_TRUSTED = 0.8
"""From this trust on, mixing would save under 4% of the gain."""
_LUCK = {False: 2.0, True: 16.0}
"""By chance, n samples of p values show too low a log error by ``(1 + _LUCK / √p) / n``. Pairs
have more luck, since their noise is unknown and more settings are chosen."""
_BY_CHANCE = 12
"""In this many samples, an entry that often takes one value may well seem constant."""
_SLIGHT = 0.02
"""A map that changes its input by less than this share of its error can do little harm."""
_EXACT_TRACE, _PROBES = 256, 8


class Fallback(NamedTuple):
    """Returning the input, plus an offset."""

    errors: Array
    """Each output's squared error."""
    offset: Array | float = 0.0


def hedged(
    solution: Solution,
    statistics: Statistics,
    fallback: Callable[[], Fallback],
    observe: Callable[[Array], Array],
) -> Solution:
    """Return the map, mixed with the ``fallback`` if it may well be the worse of the two."""
    count, space = statistics.independent_count, statistics.spaces[-1]
    if count >= max(PLENTIFUL * space.size, ENOUGH):
        return solution
    rare, variances = Rare.of(statistics), statistics.target_variances
    if count >= ENOUGH and not rare.variance:
        return solution
    plain, offset = fallback()
    # Where the means differ, the inputs must at least tell more of the targets than their mean.
    sizes = variances if np.any(offset) else variances + squares(statistics.mean[-space.size :])
    is_unlike = plain.sum() >= ALIKE * sizes.sum()
    # A handful of dark images is mostly noise, and so only seems unlike its inputs.
    if is_unlike and (is_table(statistics) or not 2 < count <= HANDFUL):
        return solution
    is_hidden = ~space.present | (observe(np.ones((1, space.size)))[0] == 0)  # As by a mask.
    if statistics.count <= 1 or (count <= 2 and variances.any()):
        # With one held out, the other shows nothing of how samples vary.
        return _mixed(solution, statistics, 1.0 * is_hidden, plain, offset)
    if solution.diagnostics.expected_error <= FEW_DIGITS * plain.sum():
        return solution  # No luck makes a fit exact.
    # One filter cannot be both by mode and by entry, or both a back-projection and not.
    added = solution.filter
    by_entry = not (added and (added.by_mode or added.operator))
    is_rare = rare.mask & (plain <= _UNLIKE * np.median(plain))
    trust, usual = np.ones(space.size), 1.0
    if count < ENOUGH:
        harm = _harm(solution, unseen_variance(statistics), observe)
        change = abs(plain.sum() - solution.diagnostics.risk) + abs(harm.sum())
        if count <= HANDFUL or change > _SLIGHT * plain.sum():
            is_open = space.present & ~rare.mask & ~(is_hidden & by_entry)
            usual, is_open = _trust(statistics, plain, _errors(solution), harm, is_open)
            trust[is_open | (is_rare & (count <= _BY_CHANCE))] = usual
    if rare.variance and is_rare.any():
        harm = _harm(solution, is_rare * rare.variance / is_rare.sum(), observe)
        if (risk := harm.sum()) > FEW_DIGITS * rare.variance:
            gain = plain[is_rare].sum()
            trust[is_rare] = np.minimum(trust[is_rare], gain / (gain + risk))
    if added and not by_entry:
        trust[:] = round(usual) if added.operator else usual
    trust[trust > _TRUSTED] = 1.0
    return solution if trust.min() == 1 else _mixed(solution, statistics, trust, plain, offset)


def _errors(solution: Solution) -> Array:
    """Return each output's held-out squared error."""
    pattern = solution.diagnostics.error_pattern
    return pattern / (pattern.sum() or 1.0) * solution.diagnostics.expected_error


def _trust(
    statistics: Statistics, plain: Array, own: Array, harm: Array, is_open: Array
) -> tuple[float, Array]:
    """Weigh the gain over the identity against the harm. Return that, and the entries it is for."""
    count, pairs = statistics.independent_count, len(statistics.spaces) > 1

    def luck(size: float) -> float:
        return math.exp((1 + _LUCK[pairs] / math.sqrt(size)) / count)

    if is_table(statistics):  # A column that the map clearly predicts is left alone.
        is_open = is_open & (luck(1) ** 2 * own + _CLEAR_GAIN * harm > plain)

    def weighed(weights: Array) -> float:
        total, error, risk = (float(each @ weights) for each in (plain, own, harm))
        if not total:
            return float(not own[is_open].any())
        size = 1 / squares(plain * weights / total).sum()  # How many entries count, in effect.
        sure_gain = total - error * luck(size)
        return sure_gain / (total - error + max(risk, 0.0)) if sure_gain > 0 else 0.0

    # Flat samples may be spectra, in one unit, or a table's columns, each in its own.
    units = [1.0, inverse_scales(plain)] if is_table(statistics) else [1.0]
    return max(weighed(is_open * each) for each in units), is_open


def _harm(solution: Solution, unseen: Array, observe: Callable[[Array], Array]) -> Array:
    """Return each entry's ``unseen`` variance that reaches the input and is then discarded."""
    if not unseen.any():
        return unseen
    size = len(unseen)
    is_exact = size <= _EXACT_TRACE
    probes = np.eye(size) if is_exact else white_probes(_PROBES, size)
    seen = observe(probes := probes * np.sqrt(unseen))
    harm = (probes * (seen - solution.whole(seen))).real.sum(axis=0)
    return np.maximum(harm, 0) if is_exact else harm


def _mixed(
    solution: Solution, statistics: Statistics, trust: Array, plain: Array, offset: Array | float
) -> Solution:
    (first, *others), added = solution.matrix.product, solution.filter
    gains, by_mode, _ = added if added and not added.operator else Filter(np.zeros(len(trust)))
    share, own = 1 - trust, _errors(solution) if trust.any() else plain
    errors = own + share * (plain - own)
    product = [first, trust * (others[0] if others else np.eye(first.shape[1]))]
    passed = Filter((trust * gains.ravel() + share).reshape(gains.shape), by_mode)
    shift = share * (solution.input_mean + offset - solution.output_mean)
    whole, off_centre = solution.diagnostics, solution.output_mean - statistics.mean[-len(trust) :]
    offset_error = float(np.vdot(shift, shift + 2 * off_centre).real)
    diagnostics = Amended(
        whole,
        expected_error=lambda: float(errors.sum()),
        error_pattern=lambda: errors,
        # The low-rank part shares the mixed offset.
        risk=lambda: whole.risk + offset_error,
        risk_curve=lambda: whole.risk_curve + offset_error,
        known_risks=lambda: whole.known_risks + offset_error,
        expected_curve=lambda: whole.expected_curve + offset_error,
    )
    return replace(
        solution,
        matrix=Unfactored(product, lambda: solution.factors, passed),
        output_mean=solution.output_mean + shift,
        diagnostics=diagnostics,
        chosen=solution.chosen | {"passthrough": float(np.mean(passed.gains))},
    )
