"""All that a fit keeps of its samples."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from rankmap._data.samples import Batch
from rankmap._moments.folds import Fold
from rankmap._moments.gather import gather
from rankmap._moments.scatter import SquareRoot
from rankmap._moments.statistics import Statistics

Backward: TypeAlias = Literal["pairs", "targets"] | None
"""Statistics whose inputs are the targets: paired with the inputs, alone, or none."""


@dataclass(frozen=True, eq=False)
class Gathered:
    forward: Statistics
    stored_backward: Statistics | None = None
    swappable: Backward = None
    """What can be made from the forward statistics, while they still hold every row."""
    folds: tuple[Fold, ...] = ()
    groups: int | None = None
    """How many groups those folds keep whole."""

    @classmethod
    def of(
        cls,
        batch: Batch,
        wanted: Backward,
        previous: Gathered | None = None,
        lazily: bool = False,
    ) -> Gathered:
        """Return the statistics of ``batch``, pooled with the ``previous`` ones."""
        forward = gather(batch, previous.forward if previous else None, keep=True, lazily=lazily)
        before = previous.backward(wanted) if previous and wanted else None
        if wanted is None or (previous and not before):
            return cls(forward)
        if previous is None and len(batch) <= min(side.size for side in batch.sides):
            return cls(forward, swappable=wanted)
        sides = batch.sides[::-1][: 2 if wanted == "pairs" else 1]
        return cls(forward, gather(Batch(sides, batch.weights), before))

    @classmethod
    def of_directions(cls, directions: tuple[Statistics, ...]) -> Gathered:
        return cls(directions[0], directions[1] if directions[1:] else None)

    def backward(self, wanted: Backward = "pairs") -> Statistics | None:
        """Return the statistics whose inputs are the targets, with no more than is wanted."""
        found = self.stored_backward
        if self.swappable:
            forward, size = self.forward, self.forward.inputs
            rows, mean = forward.scatter.root().rows, np.roll(forward.mean, -size)
            is_paired = wanted == self.swappable == "pairs"
            rows = np.roll(rows, -size, axis=1) if is_paired else rows[:, size:]
            spaces = forward.spaces[::-1][: 1 + is_paired]
            root = SquareRoot.of(rows, spaces[0].size)
            return Statistics(spaces, forward.count, mean[: rows.shape[1]], root, forward.samples)
        return found.without_targets() if found and wanted == "targets" else found

    @property
    def directions(self) -> tuple[Statistics, ...]:
        forward, backward = self.forward.compact(), self.backward()
        return (forward,) if backward is None else (forward, backward)
