"""An affine map, applied in the precision and on the device of its inputs."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from rankmap._data import arrays
from rankmap._data.arrays import AnyArray, Array, Shape
from rankmap._data.mapping import map_samples, require_finite, result_type
from rankmap._data.samples import Samples
from rankmap._maps.filters import Filter


class _Plan(NamedTuple):
    dtype: Any
    shift: AnyArray | None
    matrices: list[AnyArray]
    bias: AnyArray

    def run(self, rows: AnyArray, out: Array | None) -> AnyArray:
        first, *others = self.matrices
        # NaN and infinity spread to every code, so checking those checks the inputs for less.
        codes = rows @ first if others or out is None else np.matmul(rows, first, out)
        require_finite(codes if codes.shape[1] else rows)
        if others:
            codes = codes @ others[0] if out is None else np.matmul(codes, others[0], out)
        codes += self.bias
        return codes


@dataclass(eq=False)
class Chain:
    """The affine map ``x ↦ (x - origin) @ matrices[0] @ … + end``, with one or two matrices.

    A ``filter`` of ``x - origin`` is added to that, and with ``is_real`` the real part is taken.
    """

    origin: Array
    matrices: list[Array]
    end: Array
    filter: Filter | None = None
    is_real: bool = False

    def __post_init__(self) -> None:
        # Two thin products are the cheaper at low rank, and one dense product at high rank.
        size = len(self.origin) * len(self.end)
        if len(self.matrices) > 1 and sum(matrix.size for matrix in self.matrices) >= size:
            self.matrices = [self.matrices[0] @ self.matrices[1]]
        self._is_complex = any(map(arrays.is_complex, (self.origin, self.end, *self.matrices)))
        self._plans: dict[Any, _Plan] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Chain, (self.origin, self.matrices, self.end, self.filter, self.is_real)

    def _plan(self, rows: AnyArray) -> _Plan:
        """Return the map in the type, and on the device, of ``rows``."""
        key = rows.dtype if type(rows) is np.ndarray else (arrays.place(rows), str(rows.dtype))
        if key not in self._plans:
            complex_, shift = self._is_complex or arrays.is_complex(rows), None
            if arrays.is_on_device(rows):  # A GPU may round float32 products to fewer bits.
                dtype = arrays.widest_float(rows, complex_=complex_)
                is_single = not arrays.has_double(rows)
            else:
                dtype, is_single = result_type(rows, complex_), arrays.is_single(rows)
            if is_single:  # An offset would swamp the few digits there are.
                shift = self.origin.astype(arrays.float_type(np, complex_=complex_, single=True))
            moved = -self.origin if shift is None else shift - self.origin
            for matrix in self.matrices:
                moved = moved @ matrix
            *matrices, bias = (
                arrays.beside(part, rows, dtype) for part in (*self.matrices, moved + self.end)
            )
            shift = None if shift is None else arrays.beside(shift, rows)
            self._plans[key] = _Plan(dtype, shift, matrices, bias)
        return self._plans[key]

    def on_rows(self, rows: AnyArray, out: Array | None = None) -> AnyArray:
        plan = self._plan(rows)
        if rows.dtype != plan.dtype:
            rows = arrays.namespace(rows).astype(rows, plan.dtype)
        result = plan.run(
            rows if plan.shift is None else rows - plan.shift, None if self.is_real else out
        )
        if self.filter is not None:
            result += self.filter(rows - arrays.beside(self.origin, rows, plan.dtype))
        return arrays.namespace(result).real(result) if self.is_real else result

    def _on_sparse_rows(self, rows: AnyArray, _out: Array | None) -> Array:
        require_finite(rows.data)
        return self._plan(np.empty(0)).run(rows, None)

    def __call__(self, samples: Samples, shape: Shape, task: str) -> AnyArray:
        sparse = samples.is_mostly_zero and self.filter is None and not self.is_real
        widest = len(self.end) if sparse else max(len(self.origin), len(self.end))
        height = max(2**17 // widest, min(2 * self.matrices[-1].shape[0], 1024), 64)
        function = self._on_sparse_rows if sparse else self.on_rows
        dtype = result_type(samples.values, self._is_complex, real=self.is_real)
        return map_samples(function, samples, shape, dtype, task=task, height=height, sparse=sparse)
