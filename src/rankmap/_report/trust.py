"""How far the test pairs confirm a learned operator's singular values."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from rankmap._models import LearnedOperator
from rankmap._models.learned_operator import Residuals
from rankmap._report.trial import RankedTrial
from rankmap._report.verdict import counted
from rankmap.plot._pairs import Pairs

_TOLERANCE = 0.05
_CLEAN = 1e-10
"""Clean pairs, even in single precision, leave less than this share of their energy unfitted."""
_BLANK = 1e-10
"""An entry of every image vector below this share of their largest is rounding."""


class Trust(NamedTuple):
    bounds: Residuals | None
    sentence: str


def trust(model: LearnedOperator, pairs: Pairs, solving: RankedTrial) -> Trust:
    """Count the leading values whose estimated residual is within the tolerance of them."""
    values, bounds, confirmed = model.singular_values, None, 0
    reason = f"the test pairs confirm {{}} to within {_TOLERANCE:.0%}"
    try:
        bounds = model.residuals(*pairs.batch.sides)
    except ValueError:  # The samples are already checked, so they cannot probe the fit.
        reason = "test images that lie in the span of the training images cannot confirm them"
    else:
        if blank := _blank_entries(model, solving):
            # The residuals take what no image probes to be like the rest, and then flatter.
            reason = f"they cannot be confirmed, since every image is zero at {blank:,} pixels"
        else:
            confirmed = int(np.append(bounds.residuals <= _TOLERANCE * values, False).argmin())

    total = counted(len(values), "singular value")
    if confirmed == len(values):
        return Trust(bounds, f"Trust all {total}: {reason.format('them')}.")
    if confirmed:
        found = f"Trust the first {confirmed} of the {total}: {reason.format('those')}."
    else:
        found = f"Trust none of the {total} as the operator's own: {reason.format('none')}."
    if model.chosen["alpha"] or model.risk_curve[-1] > _CLEAN * model.risk_curve[0]:
        way = (
            "The pairs are noisy, so the values err low where the training images vary little, "
            "and the smallest err high, being mostly noise."
        )
    else:
        way = "From clean pairs the values err low, never high, and the later ones most."
    return Trust(bounds, f"{found} {way}")


def _blank_entries(model: LearnedOperator, solving: RankedTrial) -> int:
    reach = np.nan_to_num(np.abs(np.asarray(model.image_vectors))).max(axis=0).ravel()
    blank = (reach <= _BLANK * reach.max()) & (solving.sums.energy == 0) & (solving.sums.known > 0)
    weights = solving.task.weights
    return int(np.count_nonzero(blank if weights is None else blank & (weights > 0)))
