"""Training data, and gathering its statistics: on threads, on a device or on a cluster."""

from __future__ import annotations

import shlex
from dataclasses import dataclass
from typing import Any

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
from rankmap._data.threads import reporter
from rankmap._io.dataset import Dataset, pair
from rankmap._io.read import exists
from rankmap._models import fitting
from rankmap._models.metadata import Kind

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
        if self.reading.device is not None:
            return self._fit_on_device(kind, parameters)
        parameters["sample_weight"] = self.weights
        if self.reading.scheduler is None:
            return fitting.fit(kind, *map(Dataset.samples, self.sides), **parameters)

        from rankmap._cli.scheduler import on_cluster

        def work(arrays: list[Any]) -> fitting.Fit:
            return fitting.fit(kind, *map(Dataset.samples, self.sides, arrays), **parameters)

        return on_cluster(self.reading.scheduler, self.sides, work)

    def _fit_on_device(self, kind: Kind, parameters: dict[str, Any]) -> fitting.Fit:
        """Stream the samples through the device, which may be smaller than they are."""
        move, count = mover(self.reading.device), len(self.sides[0])
        blocks = list(spans(count, sum(map(width_of, self.sides)), _DEVICE_VALUES))
        if parameters.get("cv") is not None:  # Folds need every sample at once.
            blocks = [slice(0, count)]
        fit = None
        with reporter.get()("Fit", count) as advance:
            for span in blocks:
                sides = (s.samples(move(s.values[span]), span.start) for s in self.sides)
                weights = None if self.weights is None else self.weights[span]
                fit = fitting.fit(kind, *sides, sample_weight=weights, previous=fit, **parameters)
                advance(span.stop - span.start)
        assert fit is not None
        return fit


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
