"""The objects that users hold, and the fits that make them. None needs scikit-learn."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

from rankmap._data.arrays import Array
from rankmap._io import container
from rankmap._models.learned_operator import LearnedOperator, as_model
from rankmap._models.low_rank_map import LowRankMap
from rankmap._models.model_file import parse_model

if TYPE_CHECKING:
    from rankmap._models.local_model import LocalModel

__all__ = ["LearnedOperator", "LowRankMap", "load"]


def load(path: str | os.PathLike[str]) -> LowRankMap | LocalModel:
    """Return the saved `LowRankMap` or `LocalModel`, or for an operator the `LearnedOperator`."""
    return model_in(path, *container.read(path))


def model_in(
    path: str | os.PathLike[str], header: dict[str, Any], arrays: dict[str, Array]
) -> LowRankMap | LocalModel:
    """Return the map in a file that has been read."""
    if header.get("kind") == "local":
        from rankmap._models.local_file import parse_local  # Other models open without it.

        return parse_local(path, header, arrays)
    return as_model(*parse_model(path, header, arrays))
