"""The objects that users hold, and the fits that make them. None needs scikit-learn."""

from __future__ import annotations

import os

from rankmap._models.learned_operator import LearnedOperator
from rankmap._models.low_rank_map import LowRankMap
from rankmap._models.model_file import read_model

__all__ = ["LearnedOperator", "LowRankMap", "load"]


def load(path: str | os.PathLike[str]) -> LowRankMap:
    """Return the saved `LowRankMap`, or for an operator the `LearnedOperator`."""
    solution, origin, inversion = read_model(path)
    if inversion is None:
        return LowRankMap(solution, origin)
    return LearnedOperator(solution, origin, inversion)
