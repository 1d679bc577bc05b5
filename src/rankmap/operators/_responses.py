"""Any operator in a form that has an adjoint, and that a model file can hold."""

from __future__ import annotations

import numpy as np
from scipy import sparse

from rankmap._data.memory import require_memory
from rankmap._data.shapes import format_size
from rankmap.operators._base import Operator, Reshaped
from rankmap.operators._matrix import Matrix

_MOST_ENTRIES = 2**32
_BLOCK_VALUES = 2**20
_SPARSE = 0.25
_ROUNDING = 1e-13
"""A convolution by FFT leaves about this share of its peak where it should leave zeros."""
_CURE = (
    "Build the operator from rankmap.operators, or give it as a sparse matrix. "
    "Or give an integer rank, for a map of the coarse structure alone."
)


def as_matrix(operator: Operator) -> Operator:
    """Return an operator that holds code as its matrix, from its response to each entry."""
    outputs, inputs = operator.shape
    task = (
        f"the matrix of an operator from {format_size(operator.input_shape)} "
        f"to {format_size(operator.output_shape)} values"
    )
    if outputs * inputs > _MOST_ENTRIES:
        raise ValueError(
            f"to restore fine detail, the map needs {task}, which has over 2³² entries. {_CURE}"
        )

    def responses(start: int, stop: int) -> np.ndarray:
        impulses = np.eye(min(stop, inputs) - start, inputs, start)
        found = operator.apply(impulses).reshape(len(impulses), outputs)
        sizes = np.abs(found)
        found[sizes < _ROUNDING * sizes.max(axis=1, keepdims=True)] = 0
        return found

    some = np.vstack([responses(at, at + 1) for at in range(0, inputs, inputs // 31 + 1)])
    density = np.count_nonzero(some) / some.size
    is_sparse, height = density < _SPARSE, max(1, _BLOCK_VALUES // max(operator.shape))
    entry_bytes = density * (some.itemsize + 4) if is_sparse else some.itemsize
    require_memory(int(3 * outputs * inputs * entry_bytes), task, _CURE)
    blocks = (responses(start, start + height) for start in range(0, inputs, height))
    rows = sparse.vstack(list(map(sparse.csr_array, blocks))) if is_sparse else np.vstack([*blocks])
    return Reshaped(Matrix(rows.T), operator.input_shape, operator.output_shape)
