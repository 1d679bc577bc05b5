"""A dense or sparse matrix as an operator."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse

from rankmap.operators._arguments import as_numbers, in_precision_of, working_dtype
from rankmap.operators._base import Operator


class Matrix(Operator):
    """The product of an (outputs, inputs) matrix with each flattened sample."""

    def __init__(self, matrix: Any) -> None:
        if np.ndim(matrix) != 2 or 0 in np.shape(matrix):
            raise ValueError(
                f"an operator's matrix needs the shape (outputs, inputs), not {np.shape(matrix)}."
            )
        is_sparse = sparse.issparse(matrix)
        # A copy, so that a model does not change when its caller reuses the array.
        self.matrix = (_as_sparse(matrix) if is_sparse else as_numbers(matrix, "operator")).copy()
        outputs, inputs = self.matrix.shape
        super().__init__(inputs, outputs, self.matrix.dtype)

    def _forward(self, batch: np.ndarray) -> np.ndarray:
        return _times(self.matrix, batch)

    def _backward(self, batch: np.ndarray) -> np.ndarray:
        return _times(self.matrix.T, batch.conj()).conj()

    def _block_rows(self) -> int:
        # A sparse product reads the block at random, so that should stay in cache. A dense one
        # reads the whole matrix for each block.
        return 32 if sparse.issparse(self.matrix) else 2048

    def _parameters(self) -> dict[str, Any]:
        return {"matrix": self.matrix}


def _times(matrix: Any, rows: np.ndarray) -> np.ndarray:
    matrix = in_precision_of(matrix, rows)
    return (matrix @ rows.T).T if sparse.issparse(matrix) else rows @ matrix.T


def _as_sparse(matrix: Any) -> sparse.csr_array:
    matrix = sparse.csr_array(matrix, dtype=working_dtype(matrix.dtype))
    if not np.isfinite(matrix.data).all():
        entries = matrix.tocoo()
        first = np.isfinite(entries.data).argmin()
        where = (int(entries.row[first]), int(entries.col[first]))
        raise ValueError(
            f"operator holds {entries.data[first]} at {where}. Every entry must be finite."
        )
    return matrix
