"""A map that was fitted with ``missing="fill"``."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from rankmap._data import arrays
from rankmap._data.arrays import AnyArray
from rankmap._data.completion import completed, in_layout_of
from rankmap._data.labelled import labelled
from rankmap._data.samples import Samples
from rankmap._data.space import Space
from rankmap._gaps.filling import Filling
from rankmap._maps.apply import Chain
from rankmap._models.low_rank_map import LowRankMap


class FillingMap(LowRankMap):
    """It maps an input's expected value, given the entries that are known."""

    @property
    def _filling(self) -> Filling:
        assert self._metadata.filling is not None
        return self._metadata.filling

    def _prepared(self, samples: Samples, space: Space) -> Samples:
        if samples.label == "y":  # Missing targets are not filled: they count for nothing.
            return replace(samples, prepare=_without_gaps)
        is_input = space is self._metadata.inputs
        return (self._filling.inputs if is_input else self._filling.samples).reading(samples)

    def _with_gap_errors(self, bars: AnyArray, samples: Samples) -> AnyArray:
        linear = self._linear_part.on_rows
        added = self._filling.inputs.variances(samples, self.output_shape, linear)
        return arrays.namespace(bars).sqrt(bars**2 + added)

    @cached_property
    def _linear_part(self) -> Chain:
        chain = self._chain
        return replace(chain, origin=0 * chain.origin, end=np.zeros(len(chain.end)), _plans={})

    def impute(self, X: Any, *, return_std: bool = False) -> Any:
        samples, filler = self._samples(X, self._metadata.inputs), self._filling.inputs
        as_given = partial(
            in_layout_of, X, space=self._metadata.inputs, observed=self._metadata.samples
        )
        filled = as_given(completed(filler.imputed(samples), samples))
        if not return_std:
            return filled
        bars = filler.variances(samples, samples.shape) ** 0.5
        return filled, as_given(labelled(bars, samples, samples.space), rest=np.nan)


def _without_gaps(rows: AnyArray) -> AnyArray:
    xp = arrays.namespace(rows)
    return xp.where(xp.isnan(rows), xp.zeros_like(rows), rows)
