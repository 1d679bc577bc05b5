"""What a model is asked to do, and what one would do without it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from rankmap._data.arrays import Array, adjoint
from rankmap._data.samples import Samples
from rankmap._data.shapes import same_space
from rankmap._data.space import Space
from rankmap._maps.evaluation import Evaluator, Ranks
from rankmap._models import LearnedOperator, LowRankMap
from rankmap._models.local_fit import fit_baseline
from rankmap._models.protocol import AnySizeModel
from rankmap.plot._cases import predict_at
from rankmap.plot._curves import keeps_its_space
from rankmap.plot._pairs import AnySizePairs, Pairs, Reader, spaces_of
from rankmap.plot._view import is_image, is_signal

if TYPE_CHECKING:
    from rankmap.operators import Operator

Method: TypeAlias = Callable[[Array], Array]

UNCHANGED = "the input unchanged"
TUNING_SAMPLES = 128
_CHEAP_OPERATORS = ("Convolution", "Downsample", "Fourier", "GaussianBlur", "Mask", "Radon")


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
    evaluator: Evaluator = field(repr=False)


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
        usual=_baseline_of(model),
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
    if model.kind not in ("autoencoder", "forward"):
        sides = head[::-1] if tasks[0].is_reversed else head
        usual = _usual(tasks[0], *sides, model.operator if operator is None else operator)
        tasks[0] = replace(tasks[0], usual=usual)
    if compare is not None:
        # They stand beside what `predict` returns, unless only `solve` has their shape.
        at = -1
        if len(tasks) > 1:
            shape = Samples.of(compare, "compare", scalars=True).shape
            at = 0 if [same_space(shape, each.targets.shape) for each in tasks] == [1, 0] else -1
        rival = pairs.reader(compare, "compare", like_inputs=tasks[at].is_reversed)
        tasks[at] = replace(tasks[at], rival=rival)
    return tasks


def _predicting(pairs: Pairs) -> RankedTask:
    model, (inputs, outputs) = pairs.model, spaces_of(pairs.model)
    evaluator = replace(model._evaluator, comparable=False)
    are_made = pairs.is_simulated and model.kind == "forward"
    return RankedTask(
        name="predict",
        run=partial(model.predict, return_std=True),
        trivial=_trivial(model, "the training mean", evaluator.training_mean, outputs),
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
    vectors, weights = (
        np.nan_to_num(model.image_vectors.reshape(model.rank, size)),
        model._metadata.image_weights,
    )
    duals = adjoint(vectors if weights is None else vectors * weights)
    # A lower rank keeps part of the solution, so the codes come from the outputs.
    ranks = Ranks(
        lambda solved: np.nan_to_num(solved.reshape(-1, size)) @ duals, vectors, np.zeros(size)
    )
    mean = _entry_means(images).ravel()

    def solve_at(data: Array, rank: int) -> Array:
        if not rank:
            return np.zeros((len(data), *model.input_shape))
        return model.solve(data, rank=None if rank == model.rank else rank)

    return RankedTask(
        name="solve",
        run=lambda data: (model.solve(data), None),
        trivial=_trivial(model, "the test samples' own mean", mean, inputs),
        usual={},
        peak=_byte_peak(pairs.batch.sides[0].values),
        weights=weights,
        is_reversed=True,
        inputs=outputs,
        targets=inputs,
        rank=model.rank,
        run_at=solve_at,
        evaluator=Evaluator(mean, False, ranks, weights),
    )


def _trivial(model: LowRankMap, name: str, mean: Array, space: Space) -> dict[str, Method]:
    def constant(inputs: Array) -> Array:
        return np.broadcast_to(mean.reshape(space.shape), (len(inputs), *space.shape))

    unchanged = partial(_filled, fill=mean.reshape(space.shape))
    return ({UNCHANGED: unchanged} if keeps_its_space(model) else {}) | {name: constant}


def _filled(samples: Array, fill: Array) -> Array:
    return np.where(np.isnan(samples), fill, samples) if np.isnan(samples.sum()) else samples


def _entry_means(samples: Array) -> Array:
    """Return the mean of each entry, and that of all values for an entry that has none."""
    means = np.ma.masked_invalid(samples).mean(axis=0)
    return np.ma.filled(means, np.ma.filled(np.ma.mean(means), 0))


def _usual(
    task: RankedTask, inputs: Array, targets: Array, operator: Operator | None
) -> dict[str, Method]:
    """Return the usual way to restore such images or signals, tuned on these, if there is one."""
    if not (is_image(task.targets.shape) or is_signal(task.targets)):
        return {}
    # An operator that is a matrix or code has only a slow inverse, so the pairs are tried first.
    is_known = str(operator).startswith(_CHEAP_OPERATORS)
    inputs, targets = inputs[:TUNING_SAMPLES], targets[:TUNING_SAMPLES]
    fill = _entry_means(inputs)
    sides = _filled(inputs, fill), _filled(targets, _entry_means(targets))
    for known in [operator, None] if is_known else dict.fromkeys([None, operator]):
        try:
            plain = fit_baseline(*sides, known)
        except (TypeError, ValueError):  # No plain method leads from such inputs to such targets.
            continue
        ((name, method),) = _baseline_of(plain).items()
        return {name: lambda inputs: method(_filled(inputs, fill))}
    return {}


def _baseline_of(model: AnySizeModel) -> dict[str, Method]:
    name = model.baseline_name
    return {name if name.endswith("tion") else f"the {name}": model.baseline}


def _byte_peak(values: Any) -> float | None:
    return 255.0 if str(getattr(values, "dtype", "")).endswith("uint8") else None
