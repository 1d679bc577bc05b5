"""From data and settings to a map. The estimators and the command line are fronts on this."""

from __future__ import annotations

import math
import warnings
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from numbers import Integral
from typing import Any, cast

import numpy as np

from rankmap._data.samples import Batch, GapError, Samples
from rankmap._fit.diagnostics import Diagnostics
from rankmap._fit.problems import PROBLEMS
from rankmap._gaps.covariance import Evidence
from rankmap._gaps.filling import Filler, Filling
from rankmap._gaps.fitted import model_of_observations, model_of_samples, with_lost_variance
from rankmap._gaps.left_out import leaving_out
from rankmap._gaps.training import complete
from rankmap._maps.noise import Noise
from rankmap._maps.solution import Solution
from rankmap._models.caller import outside_package
from rankmap._models.learned_operator import as_model
from rankmap._models.low_rank_map import LowRankMap
from rankmap._models.metadata import PAIRED, FitMetadata, Kind
from rankmap._models.moments import Moments
from rankmap._models.settings import Settings
from rankmap._moments.folds import Splits, gather_folds
from rankmap._moments.gather import require_room
from rankmap._moments.gathered import Gathered
from rankmap._moments.statistics import POPULATION, Statistics, common_spaces

_NO_STREAM = (
    "Gaps cannot be filled batch by batch, since each sample changes how the others are filled. "
    'Give all the samples to one fit, with missing="fill": it reads them in blocks.'
)


@dataclass(frozen=True, eq=False)
class Fit:
    """Statistics and settings, and the map that they give when it is first asked for."""

    settings: Settings
    gathered: Gathered
    arguments: frozenset[str]
    """Which of "groups", "moments" and "sample_weight" any call was given."""
    filled: int = 0
    """How many missing values were filled."""
    evidence: Evidence | None = None

    @cached_property
    def map(self) -> LowRankMap:
        problem, statistics = self.settings.problem, self.gathered.forward
        if not statistics.count:
            raise ValueError("every sample_weight is zero. Give some sample a weight.")
        statistics.require_normal_scale()
        solution = problem.solve(self.gathered)
        result = as_model(solution, self._metadata(solution))
        if isinstance(problem.rank, int) and result.rank < problem.rank:
            message = f"the data supports only rank {result.rank}, not {problem.rank}."
            warnings.warn(
                f"{message} The map has rank {result.rank}.", stacklevel=outside_package()
            )
        return result

    def _metadata(self, solution: Solution) -> FitMetadata:
        settings, statistics = self.settings, self.gathered.forward
        problem, mean = settings.problem, statistics.mean[-statistics.spaces[-1].size :]
        estimated = solution.chosen.get("noise")
        return FitMetadata(
            problem.kind,
            settings.inputs,
            settings.outputs,
            statistics.count if statistics.count < POPULATION else math.inf,
            problem.observe(mean[None])[0] if problem.observed == "outputs" else mean,
            settings.parameters,
            problem.noise if estimated is None else Noise(np.array(estimated)),
            problem.operator,
            problem.image_weights,
            problem.data_weights,
            tuple(sorted(self.arguments)),
            self._filling(solution) if settings.fills else None,
        )

    def _filling(self, solution: Solution) -> Filling:
        statistics, problem = self.gathered.forward, self.settings.problem
        own = partial(model_of_samples, statistics, self.evidence)
        samples = Filler(own, statistics.spaces[0].left_out)
        if "noise" not in problem.defaults:
            return Filling(samples, None, self.filled)
        observed = partial(model_of_observations, cast(Diagnostics, solution.diagnostics).posed)
        inputs = Filler(observed, self.settings.inputs.left_out, solution.is_real)
        return Filling(inputs, samples if problem.observed else None, self.filled)

    @property
    def moments(self) -> Moments:
        return Moments._of(self.gathered.directions)

    def __getstate__(self) -> dict[str, Any]:
        # A copy that leaves the process must not carry the samples, or the folds made of them.
        # So the map that depends on those is worked out first, if there are samples enough.
        solved = {}
        if self.gathered.folds or self.gathered.forward.kept:
            with suppress(ValueError):
                solved["map"] = self.map
        return vars(self) | solved | {"gathered": Gathered.of_directions(self.moments._scrambled())}


def fit(
    kind: Kind,
    X: Any,
    y: Any = None,
    *,
    sample_weight: Any = None,
    groups: Any = None,
    previous: Fit | None = None,
    is_batch: bool = False,
    **parameters: Any,
) -> Fit:
    """Check the settings, and add the samples, or their `Moments`, to ``previous``.

    ``is_batch`` says that more may follow.
    """
    if previous and previous.filled:
        raise ValueError(f"this model has filled gaps, so it takes no more samples. {_NO_STREAM}")
    earlier = previous.gathered if previous else None
    given = {
        "groups": groups,
        "sample_weight": sample_weight,
        "moments": isinstance(X, Moments) or None,
    }
    arguments = frozenset(name for name, value in given.items() if value is not None)
    arguments |= previous.arguments if previous else set()
    cv = parameters.get("cv")
    if cv is not None and (previous or isinstance(X, Moments)):
        raise ValueError("cv needs all the samples in one call of fit. Leave cv out, or pass them.")
    if earlier and earlier.forward.count >= POPULATION:
        raise ValueError("samples cannot be added to exact moments. Build those with a count.")
    if groups is not None and not hasattr(cv, "split"):
        raise ValueError("groups needs a splitter that uses them, such as cv=GroupKFold().")
    if isinstance(X, Moments):
        if y is not None or sample_weight is not None:
            raise ValueError("Moments already hold the targets and the weights. Pass them alone.")
        _require_suitable(kind, X)
        gathered = Gathered.of_directions((previous.moments + X if previous else X)._directions)
        return Fit(Settings.checked(kind, gathered.forward.spaces, parameters), gathered, arguments)

    batch = _batch(kind, X, y, sample_weight, earlier.forward if earlier else None)

    def fit_to(batch: Batch) -> Fit:
        spaces = common_spaces(earlier.forward.spaces, batch.spaces) if earlier else batch.spaces
        if previous and previous.settings.came_from(spaces, parameters):
            settings = previous.settings  # Checking an operator again may mean a simulation.
        else:
            settings = Settings.checked(kind, spaces, parameters)
        if cv is None:
            problem = settings.problem
            lazily = problem.is_direct and not settings.fills
            gathered = Gathered.of(batch, problem.backward(spaces), earlier, lazily)
            return Fit(settings, gathered, arguments)
        statistics, folds = gather_folds(batch, _splits(cv, batch, groups))
        count = None if groups is None else len(np.unique(np.asarray(groups)))
        return Fit(settings, Gathered(statistics, folds=folds, groups=count), arguments)

    seen = math.ceil(earlier.forward.samples) if earlier else 0
    if seen <= batch.inputs:  # Beyond that, a stream's statistics grow no more.
        size = min(seen + len(batch), batch.inputs)
        copies = PROBLEMS[kind].copies_at(parameters.get("rank"), size)
        require_room(batch, seen + len(batch), copies)  # Before the first sample is read.
    try:
        return fit_to(leaving_out(batch))
    except GapError as error:
        if is_batch or previous:
            raise GapError(f"{str(error).split('. Remove ')[0]}. {_NO_STREAM}") from None
        if parameters.get("missing") != "fill":
            raise
    batch, cells, evidence, lacks_variance = complete(batch)
    filled = fit_to(batch)
    if evidence and lacks_variance:
        filled = replace(filled, gathered=with_lost_variance(filled.gathered, evidence))
    return replace(filled, filled=cells, evidence=evidence)


def _batch(kind: Kind, X: Any, y: Any, weights: Any, earlier: Statistics | None) -> Batch:
    if kind in PAIRED and y is None:
        raise ValueError(f"this {kind} fit requires y to be passed, but the target y is None.")
    sides = []
    for index, (label, values) in enumerate([("X", X), ("y", y)][: 1 + (kind in PAIRED)]):
        space = earlier.spaces[index] if earlier else None
        samples = Samples.of(values, label, space=space, learn=True, scalars=label == "y")
        shape = space.with_levels_of(samples.space).shape if space else samples.shape
        sides.append(samples.expect(shape, "rankmap"))
    return Batch.of(sides[0], sides[1] if kind in PAIRED else None, weights)


def _require_suitable(kind: Kind, moments: Moments) -> None:
    if (kind in PAIRED) != (moments.target_shape is not None):
        needed = "pairs, from_samples(X, y)" if kind in PAIRED else "clean samples, from_samples(X)"
        raise ValueError(f"this {kind} fit needs the moments of {needed}, but got {moments!r}.")
    sides = [len(each.spaces) for each in moments._directions]
    if PROBLEMS[kind].needs_both_directions and sides != [2, 2]:
        raise ValueError(
            "these moments came from a regression, which does not gather the targets' own. "
            "Gather them with Moments.from_samples(X, y)."
        )


def _splits(cv: Any, batch: Batch, groups: Any) -> Splits:
    rows = np.arange(len(batch))
    if isinstance(cv, Integral) and 2 <= int(cv) <= len(rows):
        return [(np.delete(rows, test), test) for test in np.array_split(rows, int(cv))]
    if isinstance(cv, str) or not (hasattr(cv, "split") or hasattr(cv, "__iter__")):
        raise ValueError(
            f"cv is {cv!r}, but must be a number of folds from 2 to n_samples={len(rows)}, "
            "a scikit-learn splitter, or None."
        )
    # Splitters look only at the number of samples, and stratified ones at the targets.
    labels, groups = batch.sides[1].as_classes(), batch.in_order(groups, "groups")
    splits = list(cv.split(rows[:, None], labels, groups) if hasattr(cv, "split") else cv)
    try:
        return [(rows[train], rows[test]) for train, test in splits]
    except (TypeError, ValueError, IndexError) as error:
        raise ValueError(
            f"cv must give pairs of training and test indices below {len(rows)} ({error})."
        ) from None
