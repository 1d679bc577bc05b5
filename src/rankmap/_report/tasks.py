"""What a model is asked to do: predict, and for an operator also solve."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from rankmap._data.arrays import Array
from rankmap._data.samples import Space
from rankmap._models import LearnedOperator, LowRankMap
from rankmap.plot._cases import predict_at
from rankmap.plot._curves import keeps_its_space


@dataclass(frozen=True, eq=False)
class Task:
    """A map whose output at rank r is ``offset`` plus its part along ``vectors[:r]``."""

    name: str
    inputs: Space
    targets: Space
    run: Callable[[Array], Array]
    run_at: Callable[[Array, int], Array]
    vectors: Array
    """Flat rows, orthonormal under ``weights``."""
    offset: Array | float
    weights: Array | None
    training_mean: Array | None
    keeps_its_space: bool
    std: Array | None = None
    is_reversed: bool = False
    """Whether it maps the model's targets back to its inputs."""


def tasks_of(model: LowRankMap) -> list[Task]:
    """Return the model's tasks, the one that users care most about first."""
    metadata, same = model._metadata, keeps_its_space(model)
    predicting = Task(
        "predict",
        metadata.inputs,
        metadata.outputs,
        model.predict,
        partial(predict_at, model),
        model.decoder,
        model._solution.output_mean,
        metadata.data_weights,
        metadata.target_mean,
        same,
        model.std.ravel(),
    )
    if not isinstance(model, LearnedOperator):
        return [predicting]

    def solve_at(data: Array, rank: int) -> Array:
        if not rank:
            return np.zeros((len(data), *model.input_shape))
        return model.solve(data, rank=None if rank == model.rank else rank)

    solving = Task(
        "solve",
        metadata.outputs,
        metadata.inputs,
        model.solve,
        solve_at,
        model.image_vectors.reshape(model.rank, metadata.inputs.size),
        0.0,
        metadata.image_weights,
        None,
        same,
        is_reversed=True,
    )
    return [solving, predicting]
