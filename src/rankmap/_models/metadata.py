"""The problem that a map was fitted for."""

from __future__ import annotations

import json
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from rankmap._data.arrays import Array
from rankmap._data.left_out import marked
from rankmap._data.space import Space
from rankmap._fit.problems import PROBLEMS
from rankmap._gaps.filling import Filling
from rankmap._maps.noise import Noise

if TYPE_CHECKING:
    from rankmap.operators import Operator

Kind: TypeAlias = str
"""A key of `PROBLEMS`."""
OperatorRecord: TypeAlias = tuple[dict[str, Any], dict[str, Array]]

PAIRED = tuple(kind for kind, problem in PROBLEMS.items() if problem.is_paired)


@dataclass(frozen=True, eq=False)
class FitMetadata:
    kind: Kind
    inputs: Space
    outputs: Space
    count: float
    target_mean: Array
    parameters: dict[str, Any]
    """The settings as they were given, in a form that JSON can hold."""
    noise: Noise | None = None
    given_operator: Operator | OperatorRecord | None = None
    image_weights: Array | None = None
    data_weights: Array | None = None
    arguments: tuple[str, ...] = ()
    """Which of "groups", "moments" and "sample_weight" the fit was given. See `with_rank` too."""
    filling: Filling | None = None

    @property
    def _observed(self) -> str | None:
        return PROBLEMS[self.kind].observed

    @property
    def keeps_space(self) -> bool:
        """Whether an output is another version of the input."""
        return self.kind not in PAIRED and not self._observed

    @cached_property
    def operator(self) -> Operator | None:
        if not isinstance(self.given_operator, tuple):
            return self.given_operator
        from rankmap.operators import restore  # Only now, since this imports SciPy.

        return restore(*self.given_operator)

    @property
    def samples(self) -> Space:
        """The space of the samples that the fit took as ``X``."""
        return self.outputs if self._observed == "inputs" else self.inputs

    @property
    def can_simulate(self) -> bool:
        return self.kind not in PAIRED and not (self._observed and self.given_operator is None)

    def with_rank(self, rank: object) -> FitMetadata:
        """Record a lower rank. The fit's own joins the arguments, so that it can be repeated."""
        arguments = self.arguments
        if not any(each.startswith("rank=") for each in arguments):
            arguments += (f"rank={json.dumps(self.parameters['rank'])}",)
        return replace(self, parameters=self.parameters | {"rank": rank}, arguments=arguments)

    def require_simulation(self) -> None:
        if not self.can_simulate:
            reason = (
                "was fitted from pairs"
                if self.kind in PAIRED
                else "was fitted with an operator that its file could not record"
            )
            raise ValueError(f"this map {reason}, so it needs the targets as well as the inputs.")

    def clean_pairs(self, rows: Array) -> tuple[Array, Array]:
        """Return the mean input, and the target, that go with each clean sample."""
        seen = rows if self.operator is None else self.operator.apply(rows).reshape(len(rows), -1)
        if self._observed == "outputs":
            return rows, seen
        return (
            seen if self.noise is None or self.noise.mean is None else seen + self.noise.mean,
            rows,
        )

    def noisy_pairs(self, rows: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        inputs, targets = self.clean_pairs(rows)
        if self.noise is not None:
            inputs = inputs + self.noise.draw(rng, inputs)
        return inputs, targets

    def with_gaps(self, inputs: Array, targets: Array, gaps: Array) -> tuple[Array, Array]:
        """Return pairs with NaN where they are left out, or their clean samples had ``gaps``."""
        inputs = inputs if self._observed == "inputs" else np.where(gaps, np.nan, inputs)
        targets = targets if self._observed == "outputs" else np.where(gaps, np.nan, targets)
        return marked(inputs, self.inputs.left_out), marked(targets, self.outputs.left_out)
