"""What the array formats share: keys, checks on headers, and the axis of the samples."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from itertools import accumulate
from typing import Any

import numpy as np

from rankmap._data.memory import format_bytes
from rankmap._data.shapes import describe
from rankmap._io.dataset import Dataset
from rankmap._io.errors import Refusal
from rankmap._io.lazy import SparseRows, require_room

MATLAB_CLASSES = {"double": "float64", "single": "float32", "logical": "bool"} | {
    f"{sign}int{bits}": f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)
}
# Up to this size an array may be mostly unwritten; beyond it, no compression is this good.
_SMALL = 2**30
_BEST_COMPRESSION = 10_000


def choose(shapes: Mapping[str, tuple[int, ...]], key: str | None, what: str = "array") -> str:
    """Return ``key`` if it is among ``shapes``, or the only one there if none was given."""
    if key is None and len(shapes) == 1:
        return next(iter(shapes))
    if key is not None and (name := key.lstrip("/")) in shapes:
        return name
    if not shapes:
        raise Refusal(f"it holds no {what} of numbers.")
    listing = ", ".join(f"{name} ({describe(shape)})" for name, shape in shapes.items())
    fault = f"several {what}s" if key is None else f"no {what} of numbers named {key!r}"
    raise Refusal(f"it holds {fault}. Name one of these as FILE:KEY: {listing}.")


def forbid_key(key: str | None) -> None:
    if key is not None:
        raise Refusal(f"this format holds one array and has no keys. Drop ':{key}'.")


def require_numbers(dtype: np.dtype[Any]) -> None:
    if dtype.hasobject:
        raise Refusal(
            "it holds Python objects, which are never unpickled, as they can run code. "
            "Save it as one array of numbers."
        )
    if dtype.kind not in "biufc":
        raise Refusal(f"it holds {dtype} values, not numbers. Save it as one array of numbers.")


def require_stored(
    shape: tuple[int, ...], dtype: np.dtype[Any], sizes: Iterable[int], *, packed: bool = False
) -> None:
    """Refuse a header that declares more than the stored pieces, of ``sizes`` bytes, can hold."""
    declared = math.prod(shape) * dtype.itemsize
    if packed and declared <= _SMALL:
        return
    least, held = declared // _BEST_COMPRESSION if packed else declared, 0
    for held in accumulate(sizes):
        if held >= least:
            return
    raise Refusal(
        f"its header declares {describe(shape)} values ({format_bytes(declared)}), but it holds "
        f"{format_bytes(held)}. It is incomplete or damaged: save or copy it again."
    )


def dense(array: np.ndarray, samples_last: bool) -> Dataset:
    """Return an array in memory as samples."""
    array = array.astype(array.dtype.newbyteorder("="), copy=False)
    return Dataset(np.moveaxis(array, -1, 0) if samples_last and array.ndim else array)


def sparse(matrix: Any, samples_last: bool) -> Dataset:
    """Return a sparse matrix as CSR, having checked the indices that compiled code will trust."""
    from scipy.sparse import csr_array

    require_room((max(matrix.shape),), np.int64)
    if hasattr(matrix, "check_format"):
        matrix.check_format(full_check=True)
    return Dataset(SparseRows.of(csr_array(matrix.T if samples_last else matrix)))
