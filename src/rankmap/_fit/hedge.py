"""Moving a map toward its input, where the samples are too few to vouch for what it discards.

Held-out samples show the gain G of a map A over returning the input. They cannot show the harm H
that A does to a kind of sample that none of them was. The error of ``trust A + (1 - trust) I`` is
about ``(1 - trust)² G + trust² H`` above A's held-out error, which is least at ``G / (G + H)``.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from rankmap._data.arrays import Array, squares
from rankmap._fit.least_squares import Rows
from rankmap._fit.passthrough import ALIKE
from rankmap._fit.unseen import ENOUGH, HANDFUL, is_table, unseen_variance
from rankmap._maps.filters import Filter
from rankmap._maps.inversion import inverse_scales
from rankmap._maps.noise import random_signs
from rankmap._maps.solution import Amended, Solution, Unfactored
from rankmap._moments.kept import PLENTIFUL
from rankmap._moments.statistics import Statistics

_CLEAR_GAIN = 4.0
"""A table's column that the map predicts this many times better than its input is left alone."""
_TOLERANCE = 0.05
"""The map is left as it is unless it may be worse than its input by this share."""
_EXACT_TRACE, _PROBES = 256, 8


def hedged(
    solution: Solution,
    statistics: Statistics,
    input_errors: Callable[[Rows], Array],
    observe: Callable[[Array], Array],
) -> Solution:
    """Return the map, mixed with the identity if it may well be the worse of the two.

    ``input_errors`` gives the identity's squared error in each entry, from the centred rows.
    """
    count, space = statistics.independent_count, statistics.spaces[-1]
    if count >= max(PLENTIFUL * space.size, ENOUGH):
        return solution
    unseen, varies = unseen_variance(statistics), statistics.target_variances > 0
    if count >= ENOUGH and not unseen.any():
        return solution
    plain = input_errors(Rows.of(statistics.scatter))
    sizes = statistics.target_variances + squares(statistics.mean[-space.size :])
    if plain.sum() >= ALIKE * sizes.sum():
        return solution
    if statistics.count <= 1 or (count <= 2 and varies.any()):
        # With one held out, the other shows nothing of how samples vary.
        return _mixed(solution, 0.0, space.present, plain)
    harm = _harm(solution, unseen, observe)
    return _weighed(solution, statistics, plain, harm, varies | (unseen > 0))


def _weighed(
    solution: Solution, statistics: Statistics, plain: Array, harm: Array, is_open: Array
) -> Solution:
    """Weigh the gain over the identity's errors against the harm, in the entries that may vary."""
    count, diagnostics = statistics.independent_count, solution.diagnostics
    # A handful of samples can show a gain by chance. So can more pairs, whose noise is unknown.
    is_lucky = count <= HANDFUL or len(statistics.spaces) > 1
    chance = is_lucky * (3 / count + 5 / math.sqrt(max(is_open.sum(), 1))) / count
    weights = is_open * (inverse_scales(plain) if is_table(statistics) else 1.0)
    if chance <= _TOLERANCE and harm @ weights <= (_TOLERANCE - chance) * (plain @ weights):
        return solution  # That spares working out the held-out error.

    pattern = diagnostics.error_pattern
    own = pattern * diagnostics.expected_error / (pattern.sum() or 1.0)
    if is_table(statistics) and count > min(len(own) + 1, 2 * HANDFUL):
        is_open = is_open & (_CLEAR_GAIN * (own + harm) > plain)
    total, gain, risk = (float(each @ (weights * is_open)) for each in (plain, plain - own, harm))
    if (risk := max(risk, 0.0) + chance * total) <= gain + _TOLERANCE * total:
        return solution
    trust = max(gain, 0.0) / (max(gain, 0.0) + risk or 1.0)
    if solution.filter and solution.filter.operator:  # No one filter is both that and the identity.
        return solution if gain > risk else _mixed(solution, 0.0, np.ones(len(plain)), plain)
    return _mixed(solution, trust, is_open, own + (1 - trust) * is_open * (plain - own))


def _harm(solution: Solution, unseen: Array, observe: Callable[[Array], Array]) -> Array:
    """Return each entry's ``unseen`` variance that reaches the input and is then discarded."""
    size = len(unseen)
    if size <= _EXACT_TRACE:
        probes = np.diag(np.sqrt(unseen))
    else:
        probes = random_signs(_PROBES, size) * np.sqrt(unseen / _PROBES)
    seen = observe(probes)
    return (probes * (seen - solution.whole(seen))).real.sum(axis=0)


def _mixed(solution: Solution, trust: float, is_open: Array, errors: Array) -> Solution:
    (first, *others), added = solution.matrix.product, solution.filter
    gains, by_mode, _ = added if added and not added.operator else Filter(np.zeros(len(errors)))
    share = (1 - trust) * (by_mode or is_open)
    product = [first, (1 - share) * (others[0] if others else np.eye(first.shape[1]))]
    passed = Filter((1 - share) * gains + share, by_mode)
    shift = share * (solution.input_mean - solution.output_mean)
    whole, offset_error = solution.diagnostics, float(squares(shift).sum())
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
