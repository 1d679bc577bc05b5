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

from rankmap._data.arrays import Array, column_squares, squares
from rankmap._fit.least_squares import Rows
from rankmap._fit.prior import MOST_MODES, Basis
from rankmap._maps.filters import Filter
from rankmap._maps.solution import Amended, Solution, Unfactored
from rankmap._moments.kept import PLENTIFUL
from rankmap._moments.statistics import Statistics

_SURPRISE, _HALVING = 0.1, 2.0
"""n alike samples leave unseen ``_SURPRISE / (2^((n - 1) / _HALVING) - 1)`` of their variance."""
_MOST_UNEVEN = 16.0
_TOO_FEW, _TOO_FEW_LARGE, _ENOUGH = 4, 2, 64
"""So few may all be of one kind by chance, such as sky. A large sample holds several kinds."""
_TOLERANCE = 0.05
"""The map is left as it is unless it may be worse than its input by this share."""
_EXACT_TRACE, _PROBES = 256, 8


def rare_variance(statistics: Statistics) -> float:
    """Return how much the targets that were constant so far will vary, in all.

    What entries did in only a sample or two is what others will do in the next (Good–Turing).
    """
    kept, variances = statistics.kept, statistics.target_variances
    if variances.all() or not kept or len(kept) < 3:
        return 0.0
    samples = kept.rows(columns=slice(-len(variances), None))
    changes = np.minimum(*((samples != each).sum(axis=0) for each in samples[:2]))
    # A change that was slight by chance says little of the size of the next.
    least = variances.mean() / (4 * len(samples))
    return float(np.maximum(variances, least) @ np.select([changes == 1, changes == 2], [1, 0.25]))


def _unevenness(statistics: Statistics, varying: Array) -> float:
    """Return how many times more detail the roughest sample has than a typical one."""
    if not statistics.kept:
        return 1.0
    columns = len(statistics.mean) - statistics.spaces[-1].size + varying
    samples = statistics.kept.rows(columns=columns) - statistics.mean[columns]
    detail = column_squares(np.diff(samples).T)
    return float(np.clip(detail.max() / (np.median(detail) or 1.0), 1.0, _MOST_UNEVEN))


def _unseen_variance(statistics: Statistics) -> Array:
    """Return the variance to allow for in each target, beyond what the samples have shown."""
    variances, spare = statistics.target_variances, statistics.independent_count - 1
    varying = np.flatnonzero(variances)
    unseen = (variances == 0) * rare_variance(statistics) / max(len(variances) - len(varying), 1)
    if spare < _ENOUGH and len(varying):
        basis = Basis.of(Rows.of(statistics.scatter).targets, None, varying, len(varying))
        if not (basis.is_confined(spare)):
            share = _SURPRISE * _unevenness(statistics, varying) / (2 ** (spare / _HALVING) - 1)
            unseen[varying] += share * variances[varying].mean()
    return unseen


def hedged(
    solution: Solution,
    statistics: Statistics,
    input_errors: Callable[[Rows], Array | None],
    observe: Callable[[Array], Array],
) -> Solution:
    """Return the map, mixed with the identity if it may well be the worse of the two.

    ``input_errors`` gives the identity's squared error in each entry, from the centred rows, or
    None if the targets are unlike the inputs.
    """
    count, diagnostics = statistics.independent_count, solution.diagnostics
    if count >= max(PLENTIFUL * statistics.inputs, _ENOUGH):
        return solution
    too_few = _TOO_FEW_LARGE if statistics.inputs > MOST_MODES else _TOO_FEW
    is_blind = statistics.count <= 1 or (count <= too_few and statistics.target_variances.any())
    unseen = np.ones(statistics.inputs) if is_blind else _unseen_variance(statistics)
    if left_out := statistics.spaces[-1].left_out:
        unseen[left_out.mask] = 0.0
    if not unseen.any() or (plain := input_errors(Rows.of(statistics.scatter))) is None:
        return solution
    is_open = unseen > 0  # The other entries have shown that they stay constant.
    if is_blind:
        return _mixed(solution, 0.0, is_open, plain)
    total = plain[is_open].sum()
    harm = _harm(solution, unseen, observe)
    if len(statistics.spaces) > 1:  # Pairs can show a gain by chance, as their noise is unknown.
        harm += total * (3 / count + 5 / math.sqrt(np.count_nonzero(is_open))) / count
    if harm <= _TOLERANCE * total:
        return solution
    pattern = diagnostics.error_pattern
    own = pattern * diagnostics.expected_error / (pattern.sum() or 1.0)
    gain = total - own[is_open].sum()
    if harm <= gain + _TOLERANCE * total:
        return solution
    trust = max(gain, 0.0) / (max(gain, 0.0) + harm)
    return _mixed(solution, trust, is_open, own + (1 - trust) * is_open * (plain - own))


def _harm(solution: Solution, unseen: Array, observe: Callable[[Array], Array]) -> float:
    """Return the ``unseen`` variance that reaches the input, and that the map then discards."""
    size = len(unseen)
    if size <= _EXACT_TRACE:
        probes = np.diag(np.sqrt(unseen))
    else:  # Hutchinson's estimate of that trace.
        signs = np.random.default_rng(0).choice([-1, 1], (_PROBES, size))
        probes = signs * np.sqrt(unseen / _PROBES)
    seen = observe(probes)
    return max(float(np.vdot(probes, seen - solution.whole(seen)).real), 0.0)


def _mixed(solution: Solution, trust: float, is_open: Array, errors: Array) -> Solution:
    first, *others = solution.matrix.product
    product = [first, trust * (others[0] if others else np.eye(first.shape[1]))]
    gains, by_mode = solution.filter or Filter(np.zeros(len(errors)))
    share = (1 - trust) * (by_mode or is_open)
    passed = Filter(trust * gains + share, by_mode)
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
