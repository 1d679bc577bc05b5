"""Training data, and gathering its statistics: on threads, on a device or on a cluster."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from rankmap._cli.cautions import warn_of_stacking
from rankmap._cli.device import mover
from rankmap._cli.options import Gathering
from rankmap._cli.sources import (
    as_samples,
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
        sides: tuple[Dataset, ...] = (first,)
        read = sides
        if targets is not None and first.columns and not exists(targets):
            sides = split_off(first, targets)
        elif targets is not None:
            read = sides = pair(first, open_samples(targets, reading))
        warn_of_stacking(sides)
        source = reading.sample_weight
        weights = None if source is None else one_per_sample(source, first)
        return cls(sides, read, weights, reading)

    def fit(self, kind: Kind, **parameters: Any) -> fitting.Fit:
        if self.reading.device is not None:
            return self._fit_on_device(kind, parameters)
        parameters["sample_weight"] = self.weights
        if self.reading.scheduler is None:
            return fitting.fit(kind, *map(as_samples, self.sides), **parameters)

        from rankmap._cli.scheduler import on_cluster

        with on_cluster(self.reading.scheduler, self.sides) as arrays:
            return fitting.fit(kind, *map(as_samples, self.sides, arrays), **parameters)

    def _fit_on_device(self, kind: Kind, parameters: dict[str, Any]) -> fitting.Fit:
        """Stream the samples through the device, which may be smaller than they are."""
        move, count = mover(self.reading.device), len(self.sides[0])
        blocks = list(spans(count, sum(map(width_of, self.sides)), _DEVICE_VALUES))
        if parameters.get("cv") is not None:  # Folds need every sample at once.
            blocks = [slice(0, count)]
        fit = None
        with reporter.get()("Fit", count) as advance:
            for span in blocks:
                sides = (as_samples(s, move(s.values[span]), span.start) for s in self.sides)
                weights = None if self.weights is None else self.weights[span]
                fit = fitting.fit(kind, *sides, sample_weight=weights, previous=fit, **parameters)
                advance(span.stop - span.start)
        assert fit is not None
        return fit
