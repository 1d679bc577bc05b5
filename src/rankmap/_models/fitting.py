"""From data and settings to a map. The estimators and the command line are fronts on this."""

from __future__ import annotations

import functools
import math
import sys
import warnings
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

from rankmap._data.samples import Batch, Samples
from rankmap._fit import problems
from rankmap._fit.folds import Splits, gather_folds
from rankmap._fit.operator_svd import learn_operator
from rankmap._fit.selection import Criterion
from rankmap._maps.noise import Noise
from rankmap._maps.solution import Solution
from rankmap._models.learned_operator import LearnedOperator
from rankmap._models.low_rank_map import LowRankMap
from rankmap._models.metadata import PAIRED, FitMetadata, Kind
from rankmap._models.moments import Moments, scrambled
from rankmap._models.settings import Settings
from rankmap._moments.gather import gather, gather_backward, require_room, turned
from rankmap._moments.statistics import POPULATION, Statistics, common_spaces


@dataclass(frozen=True, eq=False)
class Fit:
    """Statistics and settings, and the map that they give when it is first asked for."""

    settings: Settings
    gathered: tuple[Statistics, ...]
    criterion: Criterion | None = None
    is_turnable: bool = False
    """Whether backward statistics are to be made from the forward ones when they are needed."""

    @property
    def directions(self) -> tuple[Statistics, ...]:
        if not self.is_turnable:
            return self.gathered
        return self.gathered[0], turned(self.gathered[0], paired=self.settings.kind == "operator")

    @cached_property
    def map(self) -> LowRankMap:
        settings, statistics = self.settings, self.gathered[0]
        if not statistics.count:
            raise ValueError("every sample_weight is zero. Give some sample a weight.")
        statistics.require_normal_scale()
        result: LowRankMap
        if settings.kind == "operator":
            weights = settings.image_weights, settings.data_weights
            unsolved = replace(self)  # A copy, so that the map and this fit form no cycle.
            solution, inverter = learn_operator(
                statistics, lambda: unsolved.directions[1], settings.rank, settings.alpha, *weights
            )
            result = LearnedOperator(solution, self._metadata(solution), inverter)
        else:
            solution = self._solve()
            result = LowRankMap(solution, self._metadata(solution))
        if isinstance(settings.rank, int) and result.rank < settings.rank:
            message = f"the data supports only rank {result.rank}, not {settings.rank}."
            warnings.warn(
                f"{message} The map has rank {result.rank}.", stacklevel=_outside_package()
            )
        return result

    def _solve(self) -> Solution:
        settings, statistics = self.settings, self.gathered[0]
        rank, affine, shrinkage = settings.rank, settings.affine, settings.shrinkage
        if settings.kind == "autoencoder":
            return problems.autoencode(statistics, rank, affine)
        if settings.kind == "regression":
            others = self.directions[1:] if settings.needs_target_moments else ()
            targets = others[0].without_targets() if others else None
            return problems.regress(
                statistics, rank, settings.alpha, affine, self.criterion, targets
            )
        if settings.kind == "forward":
            return problems.imitate(statistics, settings.forward, rank, affine, shrinkage)
        forward = None if settings.operator is None else settings.forward
        return problems.recover(statistics, forward, settings.noise, rank, affine, shrinkage)

    def _metadata(self, solution: Solution) -> FitMetadata:
        settings, statistics = self.settings, self.gathered[0]
        target_mean = statistics.mean[-statistics.spaces[-1].size :]
        estimated = solution.chosen.get("noise")
        return FitMetadata(
            settings.kind,
            settings.inputs,
            settings.outputs,
            statistics.count if statistics.count < POPULATION else math.inf,
            settings.forward(target_mean[None])[0] if settings.kind == "forward" else target_mean,
            settings.parameters,
            settings.noise if estimated is None else Noise(np.array(estimated)),
            settings.operator,
            settings.image_weights,
            settings.data_weights,
        )

    @property
    def moments(self) -> Moments:
        return Moments._of(tuple(map(scrambled, self.directions)))

    def __getstate__(self) -> dict[str, Any]:
        # A copy that leaves the process must not carry the samples, or the folds made of them.
        solved = {"map": self.map} if self.criterion else {}
        hidden = {"gathered": self.moments._directions, "criterion": None, "is_turnable": False}
        return vars(self) | solved | hidden


def _outside_package() -> int:
    """Return the ``stacklevel`` at which a warning names the user's own line."""
    level, frame = 1, sys._getframe(1)
    inside = (str(Path(__file__).parents[1]), functools.__file__)
    while frame.f_back is not None and frame.f_code.co_filename.startswith(inside):
        level, frame = level + 1, frame.f_back
    return level


def fit(
    kind: Kind,
    X: Any,
    y: Any = None,
    *,
    sample_weight: Any = None,
    groups: Any = None,
    previous: Fit | None = None,
    **parameters: Any,
) -> Fit:
    """Check the settings, and add the samples, or their `Moments`, to ``previous``."""
    earlier = previous.directions if previous else (None, None)
    cv = parameters.get("cv")
    if cv is not None and (previous or isinstance(X, Moments)):
        raise ValueError("cv needs all the samples in one call of fit. Leave cv out, or pass them.")
    if previous and previous.gathered[0].count >= POPULATION:
        raise ValueError("samples cannot be added to exact moments. Build those with a count.")
    if groups is not None and not hasattr(cv, "split"):
        raise ValueError("groups needs a splitter that uses them, such as cv=GroupKFold().")
    if isinstance(X, Moments):
        if y is not None or sample_weight is not None:
            raise ValueError("Moments already hold the targets and the weights. Pass them alone.")
        directions = _directions_for(kind, X)
        if previous:
            directions = (Moments._of(previous.directions) + Moments._of(directions))._directions
        return Fit(Settings.checked(kind, directions[0].spaces, parameters), directions)

    batch = _batch(kind, X, y, sample_weight, earlier[0])
    spaces = common_spaces(earlier[0].spaces, batch.spaces) if earlier[0] else batch.spaces
    if previous and previous.settings.came_from(spaces, parameters):
        settings = previous.settings  # Checking an operator again may mean running a simulation.
    else:
        settings = Settings.checked(kind, spaces, parameters)
    splits = None if cv is None else _splits(cv, batch, y, groups)
    if splits is not None and (settings.alpha is None or settings.rank == "auto"):
        statistics, criterion = gather_folds(batch, splits, settings.affine)
        return Fit(settings, (statistics,), criterion)
    if kind == "operator":  # It keeps both directions, and both sets of singular vectors.
        require_room(batch, len(batch), copies=2)
    forward, paired = gather(batch, earlier[0]), kind == "operator"
    if len(earlier) < 2 or not (paired or settings.needs_target_moments):
        return Fit(settings, (forward,))
    before = earlier[1] if paired or earlier[1] is None else earlier[1].without_targets()
    if (backward := gather_backward(batch, before, paired=paired)) is None:
        return Fit(settings, (forward,), is_turnable=True)
    return Fit(settings, (forward, backward))


def _batch(kind: Kind, X: Any, y: Any, weights: Any, earlier: Statistics | None) -> Batch:
    if kind in PAIRED and y is None:
        raise ValueError(f"this {kind} fit requires y to be passed, but the target y is None.")
    sides = []
    for index, (label, values) in enumerate([("X", X), ("y", y)][: 1 + (kind in PAIRED)]):
        space = earlier.spaces[index] if earlier else None
        samples = Samples.of(values, label, names=space and space.names, scalars=label == "y")
        sides.append(samples if space is None else samples.expect(space.shape, "rankmap"))
    return Batch.of(sides[0], sides[1] if kind in PAIRED else None, weights)


def _directions_for(kind: Kind, moments: Moments) -> tuple[Statistics, ...]:
    if (kind in PAIRED) != (moments.target_shape is not None):
        needed = "pairs, from_samples(X, y)" if kind in PAIRED else "clean samples, from_samples(X)"
        raise ValueError(f"this {kind} fit needs the moments of {needed}, but got {moments!r}.")
    if kind == "operator" and [len(each.spaces) for each in moments._directions] != [2, 2]:
        raise ValueError("a regression's moments lack the targets' own. Use Moments.from_samples.")
    return moments._directions


def _splits(cv: Any, batch: Batch, y: Any, groups: Any) -> Splits:
    rows = np.arange(len(batch))
    if isinstance(cv, Integral) and 2 <= int(cv) <= len(rows):
        return [(np.delete(rows, test), test) for test in np.array_split(rows, int(cv))]
    if isinstance(cv, str) or not (hasattr(cv, "split") or hasattr(cv, "__iter__")):
        raise ValueError(
            f"cv is {cv!r}, but must be a number of folds from 2 to n_samples={len(rows)}, "
            "a scikit-learn splitter, or None."
        )
    # Splitters look only at the number of samples, and stratified ones at the targets.
    labels = y if len(batch.sides[1].shape) == 0 else None
    splits = cv.split(rows[:, None], labels, groups) if hasattr(cv, "split") else cv
    splits = list(splits)
    try:
        return [(rows[train], rows[test]) for train, test in splits]
    except (TypeError, ValueError, IndexError) as error:
        raise ValueError(
            f"cv must give pairs of training and test indices below {len(rows)} ({error})."
        ) from None
