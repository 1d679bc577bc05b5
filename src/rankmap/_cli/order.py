"""Where flat lists of values meet images: row by row, as in NumPy, or by columns, as in MATLAB."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any

import numpy as np

from rankmap._cli.options import Order
from rankmap._data.arrays import Array, Shape
from rankmap._data.shapes import describe
from rankmap._io import formats


def is_matlab(path: Path | None) -> bool:
    return path is not None and formats.kind_of(path) == "matlab"


def is_image(shape: Shape) -> bool:
    return sum(length > 1 for length in shape) > 1


def by_columns(order: Order, given: Shape, wanted: Shape, *, from_matlab: bool) -> bool:
    """Say whether values of one shape, to be taken in the other, are listed column by column."""
    if is_image(given) == is_image(wanted) or math.prod(given) != math.prod(wanted):
        return False
    if order is None and from_matlab:
        raise ValueError(
            f"with data from MATLAB, a flat list of {math.prod(given)} values could run through a "
            f"{describe(given if is_image(given) else wanted)} image in two ways. Add "
            "--flat-order columns if it is as in x(:), or --flat-order rows if as in NumPy."
        )
    return order == "columns"


def reshaped_by_columns(samples: Any, shape: Shape) -> Array:
    """Return the samples in another shape, as MATLAB's ``reshape`` would give each."""
    return np.asarray(samples).reshape((len(samples), *shape), order="F")


def matrix_by_rows(matrix: Any, shape: Shape) -> Any:
    """Return the matrix that does to row-by-row images what ``matrix`` does to ``x(:)``."""
    places = np.arange(math.prod(shape)).reshape(shape, order="F").ravel()
    # Only a square matrix gives images back.
    return (matrix[places] if matrix.shape[0] == len(places) else matrix)[:, places]
