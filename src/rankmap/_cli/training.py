"""Training data, and gathering its statistics: on threads, on a device or on a cluster."""

from __future__ import annotations

import shlex
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from rankmap._cli.cautions import warn_of_stacking
from rankmap._cli.device import mover
from rankmap._cli.info import listed, print_reading
from rankmap._cli.options import Gathering
from rankmap._cli.sources import (
    column_names,
    one_per_sample,
    open_samples,
    spans,
    split_off,
    width_of,
)
from rankmap._data.arrays import Array
from rankmap._data.fields import require_time_first
from rankmap._data.samples import Samples
from rankmap._data.threads import reporter
from rankmap._io.dataset import Dataset, pair
from rankmap._io.read import exists
from rankmap._models import fitting
from rankmap._models.metadata import Kind
from rankmap._models.moments import Moments

T = TypeVar("T")

_DEVICE_VALUES = 2**25
_MOST_LEVELS = 30


@dataclass(frozen=True, eq=False)
class Training:
    sides: tuple[Dataset, ...]
    """The inputs, and the targets if there are any."""
    read: tuple[Dataset, ...]
    """Each file as it was read, before any columns were split off."""
    weights: Array | None
    reading: Gathering

    @classmethod
    def open(cls, inputs: str, targets: str | None, reading: Gathering) -> Training:
        if reading.scheduler is not None and reading.device is not None:
            raise ValueError("--scheduler and --device each say where to compute. Give only one.")
        first = open_samples(inputs, reading)
        if len(first.values.shape) == 1:
            raise ValueError(
                f"{inputs} is one list of {len(first)} numbers, which could be one sample or many. "
                "Save it with two axes: samples, then their values."
            )
        read: tuple[Dataset, ...] = (first,)
        if targets is not None and (exists(targets) or not first.columns):
            read = pair(first, open_samples(targets, reading))
        sides = _with_categories(read, reading.categories)
        if targets is not None and len(sides) == 1:
            sides = split_off(sides[0], targets)
        for side in sides:
            if side.field is not None:
                require_time_first(side.field, side.source, "add --samples-last if time is last")
        warn_of_stacking(sides)
        source = reading.sample_weight
        weights = None if source is None else one_per_sample(source, first)
        return cls(sides, read, weights, reading)

    def print_reading(self, groups: str | None = None) -> None:
        """Say what was read, and point out labels that look like categories."""
        categories = [name for side in self.sides for name, _ in side.categories]
        print_reading(self.read, categories)
        few = [
            name
            for name, cells in self.sides[0].labels.items()
            if name not in ("", groups, *categories)
            and 2 <= len(set(cells)) <= min(_MOST_LEVELS, len(cells) / 3)
        ]
        if few:
            print(
                f"Set aside as labels, though with only a few levels: {listed(few)}. To use them "
                f"in the fit, add --categories {shlex.quote(','.join(categories + few))}"
            )

    def fit(self, kind: Kind, **parameters: Any) -> fitting.Fit:
        def add(*sides: Samples, weights: Array | None, earlier: Any) -> fitting.Fit:
            return fitting.fit(kind, *sides, sample_weight=weights, previous=earlier, **parameters)

        # Folds and gaps need every sample at once.
        is_whole = parameters.get("cv") is not None or parameters.get("missing") == "fill"
        return self._gather(add, at_once=is_whole)

    def moments(self) -> Moments:
        def add(*sides: Samples, weights: Array | None, earlier: Any) -> Moments:
            moments = Moments.from_samples(*sides, sample_weight=weights)
            return moments if earlier is None else earlier + moments

        return self._gather(add)

    def _gather(self, add: Callable[..., T], *, at_once: bool = False) -> T:
        """Run ``add`` on all the samples, or on a device on each block and the earlier result."""

        def whole(*arrays: list[Any]) -> T:
            samples = map(Dataset.samples, self.sides, *arrays)
            return add(*samples, weights=self.weights, earlier=None)

        if self.reading.scheduler is not None:
            from rankmap._cli.scheduler import on_cluster

            return on_cluster(self.reading.scheduler, self.sides, whole)
        if self.reading.device is None:
            return whole()

        move, count = mover(self.reading.device), len(self.sides[0])
        blocks = spans(count, sum(map(width_of, self.sides)), _DEVICE_VALUES)
        result: Any = None
        with reporter.get()("Fit", count) as advance:
            for span in [slice(0, count)] if at_once else blocks:
                sides = (s.samples(move(s.values[span]), span.start) for s in self.sides)
                weights = None if self.weights is None else self.weights[span]
                result = add(*sides, weights=weights, earlier=result)
                advance(span.stop - span.start)
        return result


def _with_categories(tables: tuple[Dataset, ...], text: str | None) -> tuple[Dataset, ...]:
    """Encode each listed column in the first table that has it."""
    if text is None:
        return tables
    offered = [{*(table.columns or ()), *table.labels} for table in tables]
    names = column_names(text, set().union(*offered))
    # A name that no table has goes to the first, which refuses it.
    owner = {name: int(name in offered[-1] - offered[0]) for name in names}
    return tuple(
        table.with_categories([name for name in names if owner[name] == side])
        for side, table in enumerate(tables)
    )
