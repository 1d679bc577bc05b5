"""Fitting a local map."""

from __future__ import annotations

from dataclasses import replace
from math import prod
from numbers import Integral
from typing import Any

import numpy as np

from rankmap._data.arrays import Shape
from rankmap._data.labelled import turned_like
from rankmap._data.memory import require_memory
from rankmap._local.cascade import Cascade
from rankmap._local.deconvolution import Deconvolution
from rankmap._local.fitting import Design, mean_squared_error
from rankmap._local.likeness import Likeness
from rankmap._local.starts import error_of, fit_start, plain_baseline
from rankmap._local.training import Settings, train
from rankmap._models.local_data import Pieces
from rankmap._models.local_model import LocalModel, Record
from rankmap._models.local_problem import LocalProblem
from rankmap._models.local_samples import Collection
from rankmap._models.settings import as_json, is_auto

# By the number of axes: a patch's length and its stride, with the usual best first.
_GREY = {1: [(32, 2), (16, 1), (64, 4)], 2: [(7, 2), (5, 2), (10, 2)], 3: [(5, 2), (4, 2)]}
_COLOUR = {1: [(16, 2), (32, 2)], 2: [(6, 2), (4, 1)], 3: [(4, 2)]}
_LARGEST_PATCH = 256
"""In values, for a patch that is chosen automatically."""
_MOST_EXPERTS = 4096


def fit_local(
    X: Any,
    y: Any = None,
    *,
    operator: Any = None,
    noise: Any = None,
    patch: Any = "auto",
    experts: Any = "auto",
    stages: Any = "auto",
    rank: Any = None,
    channels: bool | None = None,
    random_state: Any = 0,
) -> LocalModel:
    """Return the local map for clean samples X, or from observations X to targets y.

    `rankmap.LocalMap` documents the parameters.
    """
    observed = None if y is None else Collection.of(X, "X")
    targets = Collection.of(X, "X") if y is None else Collection.of(turned_like(y, X), "y")
    problem = LocalProblem.of(observed, targets, operator, noise, channels)
    designs = _designs(problem, targets, patch)
    counts = _count("experts", experts, 1, _MOST_EXPERTS), _count("stages", stages, 0, 64)
    outputs = min(prod(design.patch) for design in designs) * max(problem.channels, 1)
    lower_rank = _count("rank", rank, 1, outputs, default=None)
    require_memory(
        200 * (counts[0] or 1) * outputs**2,
        "the experts' moments",
        "Use a smaller patch or fewer experts.",
    )

    rng = _generator(random_state)
    pieces = Pieces.read(problem, observed, targets, rng)
    if observed is None and noise is None:
        pieces = pieces.with_rounding()
    units = pieces.units(rng)
    data = pieces.training_set(*units, rng)
    some = data.some()
    start = fit_start(problem.operator, problem.factors, some)
    cascade = Cascade(*units, start, ())
    result = train(cascade, data, Settings(designs, *counts, lower_rank), rng)

    baseline = plain_baseline(start, some)
    seen, wanted = zip(*data.held_out, strict=True)
    unchanged = result.errors[0]
    if seen[0].shape == wanted[0].shape and np.isrealobj(seen[0]):
        given = (units[1].to_working(units[0].to_given(each, np.dtype(float))) for each in seen)
        unchanged = mean_squared_error(given, wanted)
    variance = float(units[1].scale[0] ** 2)
    record = Record(
        parameters={
            "operator": as_json(operator),
            "noise": _as_numbers(noise),
            "patch": _as_numbers(patch),
            "experts": as_json(experts),
            "stages": as_json(stages),
            "rank": as_json(rank),
            "channels": as_json(channels),
            "random_state": int(random_state) if isinstance(random_state, Integral) else None,
        },
        samples=len(targets),
        values=pieces.values,
        peak=pieces.peak(),
        target_mean=pieces.training[0].target.mean(tuple(range(problem.axes + 1)), float).tolist(),
        input_error=variance * unchanged,
        baseline_error=variance * error_of(baseline, data.held_out),
        errors=[variance * error for error in result.errors],
        shrinkages=result.shrinkages,
    )
    likeness = Likeness.of([*seen, *(pair[0] for pair in some)], problem.is_noisy)
    return LocalModel(pieces.problem, result.cascade, baseline, likeness, record)


def fit_baseline(observed: Any, clean: Any, operator: Any = None) -> LocalModel:
    """Return a model with no stages, for its `baseline`: what one would do with no map at all."""
    model = fit_local(observed, clean, operator=operator, stages=0)
    if not isinstance(start := model._baseline, Deconvolution):
        return model
    # It stands beside a whole-image map, which also takes the blur's border rule as given.
    return replace(model, _baseline=replace(start, lags=start.lags[:0]))


def _generator(random_state: Any) -> np.random.Generator:
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31)
    try:
        return np.random.default_rng(random_state)
    except (TypeError, ValueError):
        raise ValueError(
            f"random_state is {random_state!r}, but must be an integer of zero or more, a NumPy "
            "generator or None."
        ) from None


def _as_numbers(value: Any) -> Any:
    """Return a setting as JSON can hold it, and in full if it is one for each axis or channel."""
    return np.asarray(value).tolist() if np.ndim(value) else as_json(value)


def _count(name: str, value: Any, least: int, most: int, default: Any = "auto") -> int | None:
    """Return a whole number, or None for the default."""
    if value is default or (isinstance(value, str) and value == default):
        return None
    if isinstance(value, Integral) and not isinstance(value, bool) and least <= int(value) <= most:
        return int(value)
    raise ValueError(
        f"{name} is {value!r}, but must be an integer from {least} to {most}, or {default!r}."
    )


def _designs(problem: LocalProblem, targets: Collection, patch: Any) -> list[Design]:
    """Return the patches to try."""
    axes, channels = problem.axes, max(problem.channels, 1)
    longest = np.max([shape[:axes] for shape in set(targets.shapes)], axis=0).tolist()

    def design(lengths: Shape, stride: int) -> Design:
        # With a stride that is the factor, every patch meets the observed values alike.
        steps = (k if 1 < k <= 4 else stride for k in problem.factors)
        strides = (min(step, max(1, n // 2)) for step, n in zip(steps, lengths, strict=True))
        return Design(lengths, tuple(strides), bool(problem.noise and problem.noise.gain))

    if not is_auto(patch):
        given = list(patch) if isinstance(patch, list | tuple) else [patch] * axes
        if len(given) != axes:
            raise ValueError(f"patch has {len(given)} lengths, but the samples have {axes} axes.")
        lengths = tuple(_count("patch", n, 1, 1024) or 0 for n in given)
        if not all(lengths):
            raise ValueError(f"patch is {patch!r}, but its lengths must be integers.")
        return [design(lengths, 2)]
    designs = []
    for length, stride in (_GREY if channels == 1 else _COLOUR).get(axes, [(3, 1)]):
        while length > 2 and channels * prod(min(length, n) for n in longest) > _LARGEST_PATCH:
            length -= 1
        designs.append(design(tuple(min(length, n) for n in longest), stride))
    return list(dict.fromkeys(designs))
