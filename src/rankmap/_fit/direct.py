"""A regression from given moments, with no checks and no diagnostics."""

from __future__ import annotations

from rankmap._data.arrays import Array
from rankmap._fit.solver import Regression
from rankmap._moments.scatter import Gram


def ridge_regression(gram: Gram, ridge: float, rank: int | None = None) -> Array:
    """Return the matrix A of at most ``rank`` that minimises ``‖Z A - T‖² + ridge ‖A‖²``."""
    regression = Regression(gram, ridge)
    if rank is None and (dense := regression.full_rank(ridge)) is not None:
        return dense
    encoder, decoder, _ = regression.solve(ridge, rank)
    return encoder @ decoder
