"""Filling the gaps in what a fitted map is given."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from rankmap._data import arrays
from rankmap._data.arrays import AnyArray, Array, Shape
from rankmap._data.left_out import LeftOut, marked
from rankmap._data.mapping import RowFunction, map_samples, require_finite, result_type
from rankmap._data.samples import Samples
from rankmap._gaps.census import BLOCK_VALUES
from rankmap._gaps.gaussian import Gaussian


@dataclass(frozen=True, eq=False)
class Filler:
    """A Gaussian model of one space. It is made when the first gap needs it."""

    source: Gaussian | Callable[[], Gaussian]
    left_out: LeftOut | None
    in_parts: bool = False
    """Whether the model is of real and imaginary parts, as for a real-linear map."""

    @cached_property
    def model(self) -> Gaussian:
        return self.source if isinstance(self.source, Gaussian) else self.source()

    def __reduce__(self) -> tuple[Any, ...]:
        return Filler, (self.model, self.left_out, self.in_parts)  # Less the training statistics.

    def reading(self, samples: Samples) -> Samples:
        """Return the samples, filled as they are read."""
        if arrays.is_sparse(samples.values) and not np.isnan(samples.values.data).any():
            return samples
        return replace(samples, prepare=self.filled)

    def filled(self, rows: AnyArray) -> AnyArray:
        """Return flat rows with no NaN, in their own library, unless infinity must be refused."""
        xp = arrays.namespace(rows)
        rows = rows if self.left_out is None else self.left_out.cleared(rows)
        if not xp.any(gaps := xp.isnan(rows)) or xp.any(xp.isinf(rows)):
            return rows
        filled = self._joined(self.model.filled(*self._split(arrays.to_numpy(rows))))
        dtype = result_type(rows, arrays.is_complex(filled))
        return xp.where(gaps, arrays.beside(filled, rows, dtype), xp.astype(rows, dtype))

    def _split(self, rows: Array) -> tuple[Array, Array]:
        """Return rows as the model takes them, and their gaps."""
        if not self.in_parts:
            return rows, np.isnan(rows)
        return np.ascontiguousarray(rows, complex).view(float), np.isnan(rows).repeat(2, axis=1)

    def _joined(self, rows: Array) -> Array:
        return np.ascontiguousarray(rows).view(complex) if self.in_parts else rows

    def imputed(self, samples: Samples) -> AnyArray:
        """Return the samples with their gaps filled. Entries that are left out stay as they are."""

        def on_rows(rows: AnyArray, _out: Array | None) -> AnyArray:
            filled, xp = self.filled(rows), arrays.namespace(rows)
            require_finite(filled)
            if self.left_out is None:
                return xp.asarray(filled, copy=True) if filled is rows and xp is np else filled
            return xp.where(arrays.beside(self.left_out.mask, rows), rows, filled)

        dtype = result_type(samples.values, self.in_parts or arrays.is_complex(self.model.mean))
        return _mapped(on_rows, samples, samples.shape, dtype)

    def variances(
        self, samples: Samples, shape: Shape, linear: Callable[[Array], Array] | None = None
    ) -> AnyArray:
        """Return the squared errors that filling leaves in the samples, or in a map of them."""
        size = math.prod(shape)

        def of_gaps(rows: Array, gaps: Array) -> Array:
            model = self.model
            if linear is None:  # Those of real and imaginary parts add up.
                variances = model.variances(gaps).reshape(len(rows), size, -1).sum(axis=2)
            else:
                variances = model.variances_through(gaps, lambda x: linear(self._joined(x)), size)
            return variances * model.surprise(rows, gaps)

        def on_rows(given: AnyArray, _out: Array | None) -> AnyArray:
            cleared = given if self.left_out is None else self.left_out.cleared(given)
            rows, gaps = self._split(arrays.to_numpy(cleared))
            variances = of_gaps(rows, gaps) if gaps.any() else np.zeros((len(rows), size))
            return arrays.beside(variances if linear else marked(variances, self.left_out), given)

        return _mapped(on_rows, samples, shape, result_type(samples.values, real=True))


def _mapped(function: RowFunction, samples: Samples, shape: Shape, dtype: Any) -> AnyArray:
    height = max(BLOCK_VALUES // max(samples.size, math.prod(shape)), 32)
    unfilled = replace(samples, prepare=None)
    return map_samples(function, unfilled, shape, dtype, task="Fill gaps", height=height)


class Filling(NamedTuple):
    """All that a map keeps for filling gaps."""

    inputs: Filler
    clean: Filler | None
    """For clean samples, where an operator makes the inputs from them."""
    cells: int
    """How many values of the training samples were filled."""

    @property
    def samples(self) -> Filler:
        return self.clean or self.inputs
