"""What a model is asked to do: predict, and for an operator also solve."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from rankmap._data.arrays import Array, adjoint
from rankmap._data.samples import Samples
from rankmap._data.shapes import same_space
from rankmap._data.space import Space
from rankmap._maps.evaluation import Evaluator, Ranks
from rankmap._models import LearnedOperator
from rankmap._report import baselines
from rankmap._report.baselines import UNCHANGED, Method
from rankmap.plot._cases import predict_at
from rankmap.plot._curves import keeps_its_space
from rankmap.plot._pairs import AnySizePairs, Pairs, Reader, spaces_of
from rankmap.plot._view import is_image, is_signal

if TYPE_CHECKING:
    from rankmap.operators import Operator


@dataclass(frozen=True, eq=False, kw_only=True)
class Task:
    name: str
    run: Callable[[Array], tuple[Array, Array | None]]
    """Returns the outputs, and their error bars if there are any."""
    trivial: Mapping[str, Method]
    usual: Mapping[str, Method]
    """What one would do anyway, such as a Wiener filter."""
    rival: Reader | None = None
    """Another method's outputs."""
    peak: float | None = None
    """Of PSNR, if it does not depend on the test samples."""
    weights: Array | None = None
    """Of each value, in the norm that errors are measured in."""
    is_reversed: bool = False
    """Whether it maps the model's targets back to its inputs."""


@dataclass(frozen=True, eq=False, kw_only=True)
class RankedTask(Task):
    """The task of one matrix, which can also run at lower ranks."""

    inputs: Space
    targets: Space
    rank: int
    run_at: Callable[[Array, int], Array]
    evaluator: Evaluator


@dataclass(frozen=True, eq=False, kw_only=True)
class AnySizeTask(Task):
    axes: int
    """Of one sample, less its channels."""


def any_size_task(pairs: AnySizePairs, head: tuple[Array, Array], compare: Any) -> AnySizeTask:
    """Return a model's task. ``head`` is the first block of inputs and targets."""
    model, (inputs, targets) = pairs.model, head
    return AnySizeTask(
        name="predict",
        run=partial(model.predict, return_std=True),
        trivial={UNCHANGED: np.asarray} if inputs.shape == targets.shape else {},
        usual={baselines.name_of(model): model.baseline},
        rival=None if compare is None else pairs.reader(compare, "compare"),
        peak=_byte_peak(pairs.sides[-1].sample(0)) or model.peak,
        axes=model.axes,
    )


def ranked_tasks(
    pairs: Pairs, head: tuple[Array, Array], compare: Any, operator: Operator | None
) -> list[RankedTask]:
    """Return a map's tasks, the one that users care most about first."""
    model = pairs.model
    tasks = [_predicting(pairs)]
    if isinstance(model, LearnedOperator):
        tasks.insert(0, _solving(model, pairs, head[0]))
    operator = model.operator if operator is None else operator
    # With no operator to go by, both sides must be images or signals.
    spaces = [tasks[0].targets, *[tasks[0].inputs] * (operator is None)]
    restores = model.kind not in ("autoencoder", "forward")
    if restores and all(is_image(space.shape) or is_signal(space) for space in spaces):
        sides = head[::-1] if tasks[0].is_reversed else head
        tasks[0] = replace(tasks[0], usual=baselines.usual(*sides, operator))
    if compare is not None:
        at = _rivalled(tasks, compare)
        rival = pairs.reader(compare, "compare", like_inputs=tasks[at].is_reversed)
        tasks[at] = replace(tasks[at], rival=rival)
    return tasks


def _rivalled(tasks: list[RankedTask], compare: Any) -> int:
    """Return which task another method's outputs are for: the last, unless only the first fits."""
    if len(tasks) == 1:
        return 0
    shape = Samples.of(compare, "compare", scalars=True).shape
    solves, predicts = (same_space(shape, task.targets.shape) for task in tasks)
    return 0 if solves and not predicts else 1


def _predicting(pairs: Pairs) -> RankedTask:
    model, (inputs, outputs) = pairs.model, spaces_of(pairs.model)
    evaluator = replace(model._evaluator, comparable=False)
    mean = evaluator.training_mean.reshape(outputs.shape)
    are_made = pairs.is_simulated and model.kind == "forward"
    return RankedTask(
        name="predict",
        run=partial(model.predict, return_std=True),
        trivial=baselines.trivial(
            "the training mean", mean, keeps_its_space=keeps_its_space(model)
        ),
        usual={},
        peak=None if are_made else _byte_peak(pairs.batch.sides[-1].values),
        weights=evaluator.weights,
        inputs=inputs,
        targets=outputs,
        rank=model.rank,
        run_at=partial(predict_at, model),
        evaluator=evaluator,
    )


def _solving(model: LearnedOperator, pairs: Pairs, images: Array) -> RankedTask:
    (inputs, outputs), size = spaces_of(model), images[0].size
    vectors = np.nan_to_num(np.asarray(model.image_vectors)).reshape(model.rank, size)
    weights = model._metadata.image_weights
    duals = adjoint(vectors if weights is None else vectors * weights)
    # A lower rank keeps part of the solution, so the codes come from the outputs.
    ranks = Ranks(
        lambda solved: np.nan_to_num(solved.reshape(-1, size)) @ duals, vectors, np.zeros(size)
    )
    mean = baselines.entry_means(images)

    def solve_at(data: Array, rank: int) -> Array:
        if not rank:
            return np.zeros((len(data), *model.input_shape))
        return model.solve(data, rank=None if rank == model.rank else rank)

    return RankedTask(
        name="solve",
        run=lambda data: (model.solve(data), None),
        trivial=baselines.trivial(
            "the test samples' own mean", mean, keeps_its_space=keeps_its_space(model)
        ),
        usual={},
        peak=_byte_peak(pairs.batch.sides[0].values),
        weights=weights,
        is_reversed=True,
        inputs=outputs,
        targets=inputs,
        rank=model.rank,
        run_at=solve_at,
        evaluator=Evaluator(mean.ravel(), False, ranks, weights),
    )


def _byte_peak(values: Any) -> float | None:
    return 255.0 if str(getattr(values, "dtype", "")).endswith("uint8") else None
