"""Operators that act along one axis at a time, as products with banded matrices."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

import numpy as np
from scipy import sparse

from rankmap.operators._arguments import MOST_CHANNELS, Shape, in_precision_of
from rankmap.operators._base import Operator

# Dense tiles along the band run at the speed of BLAS, which repays the zeros that they multiply.
_TILE_ROWS = 32
# On a longer axis the loop over tiles costs more than one sparse product.
_MOST_TILES = 256


class Separable(Operator):
    """One sparse matrix for each leading axis of a sample. Any further axes are not mixed."""

    def __init__(self, shape: Shape, matrices: Sequence[sparse.csr_array]) -> None:
        lengths = tuple(matrix.shape[0] for matrix in matrices)
        dtype = np.result_type(np.float64, *(matrix.dtype for matrix in matrices))
        super().__init__(shape, lengths + shape[len(matrices) :], dtype)
        self._steps: list[_AxisProduct] = []
        self._adjoint_steps: list[_AxisProduct] = []
        for axis, matrix in enumerate(matrices):
            after = prod(shape[axis + 1 :])
            self._steps.append(_AxisProduct(matrix, after))
            self._adjoint_steps.insert(0, _AxisProduct(matrix.conj().T.tocsr(), after))

    def _forward(self, batch: np.ndarray) -> np.ndarray:
        for step in self._steps:
            batch = step(batch)
        return batch.reshape(-1, *self.output_shape)

    def _backward(self, batch: np.ndarray) -> np.ndarray:
        for step in self._adjoint_steps:
            batch = step(batch)
        return batch.reshape(-1, *self.input_shape)


class _AxisProduct:
    """The product with a banded matrix along an axis whose entries lie ``stride`` values apart."""

    def __init__(self, matrix: sparse.csr_array, stride: int) -> None:
        if 1 < stride <= MOST_CHANNELS:
            # One wide product over interleaved channels beats a tiny product for each line.
            matrix, stride = sparse.csr_array(sparse.kron(matrix, sparse.eye_array(stride))), 1
        self.matrix, self.stride = matrix, stride
        starts = range(0, matrix.shape[0], _TILE_ROWS)
        self.tiles = [_tile(matrix, start) for start in starts if len(starts) <= _MOST_TILES]

    def __call__(self, batch: np.ndarray) -> np.ndarray:
        outputs, inputs = self.matrix.shape
        lines = batch.reshape(-1, inputs, self.stride)
        if not self.tiles:
            product = in_precision_of(self.matrix, batch) @ lines.swapaxes(0, 1).reshape(inputs, -1)
            return product.reshape(outputs, -1, self.stride).swapaxes(0, 1)

        dtype = np.promote_types(batch.dtype, in_precision_of(self.tiles[0][2], batch).dtype)
        result = np.empty((len(lines), outputs, self.stride), dtype)
        for rows, columns, tile in self.tiles:
            tile = tile.astype(dtype, copy=False)
            if self.stride == 1:
                np.matmul(lines[:, columns, 0], tile.T, out=result[:, rows, 0])
            else:
                np.matmul(tile, lines[:, columns], out=result[:, rows])
        return result


def _tile(matrix: sparse.csr_array, start: int) -> tuple[slice, slice | np.ndarray, np.ndarray]:
    """Return some rows of ``matrix``, the columns that they use, and their dense block."""
    # Read off the index arrays: slicing a sparse matrix costs more than applying it to an image.
    ends = matrix.indptr[start : start + _TILE_ROWS + 1]
    entries = slice(ends[0], ends[-1])
    used, columns = np.unique(matrix.indices[entries], return_inverse=True)
    block = np.zeros((len(ends) - 1, len(used)), matrix.dtype, order="F")
    block[np.arange(len(block)).repeat(np.diff(ends)), columns] = matrix.data[entries]
    is_run = used.size > 0 and used[-1] - used[0] < used.size
    return slice(start, start + _TILE_ROWS), slice(used[0], used[-1] + 1) if is_run else used, block
