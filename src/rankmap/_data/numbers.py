"""From whatever holds numbers to an array, or to an object that yields arrays when sliced."""

from __future__ import annotations

import threading
from typing import Any

import numpy as np

from rankmap._data import arrays
from rankmap._data.arrays import Array


class _NetCDFVariable:
    """A variable of netCDF4, which masks and unpacks as it reads, whatever type it declares."""

    _lock = threading.Lock()  # The C library is not safe for threads, even across files.

    def __init__(self, variable: Any) -> None:
        self._variable, self.shape, self.ndim = variable, variable.shape, variable.ndim
        with self._lock:
            unpacked = variable[:1].dtype
        self.dtype = np.dtype(float) if unpacked.kind in "iu" else unpacked.newbyteorder("=")

    def __getitem__(self, index: Any) -> Array:
        with self._lock:
            block = self._variable[index]
        return np.asarray(arrays.unmasked(block), self.dtype)


def numeric(values: Any, label: str) -> Any:
    """Return ``values`` as numbers, with NaN for those that are masked, or refuse them."""
    if (type(values) is np.ndarray and values.dtype.kind in "biufc") or arrays.is_on_device(values):
        return values
    if arrays.is_sparse(values):
        return values.tocsr()
    if hasattr(type(values), "set_auto_maskandscale"):
        values = _NetCDFVariable(values)
    elif hasattr(type(values), "to_dask_array"):
        values = values.to_dask_array()
    elif isinstance(values, list | tuple) and any(map(arrays.is_masked, values)):
        values = [arrays.unmasked(sample) for sample in values]
    values = arrays.unmasked(values)
    is_lazy = isinstance(getattr(values, "dtype", None), np.dtype) and not hasattr(values, "iloc")
    if not is_lazy or values.dtype.kind == "O" or isinstance(values, np.matrix):
        try:
            values = np.asarray(values)
        except ValueError:
            raise ValueError(
                f"{label} holds samples of unequal shapes. Crop or pad them or, for images of "
                "any size, use rankmap.LocalMap."
            ) from None
    if values.dtype.kind == "O":
        try:
            return values.astype(float)
        except (TypeError, ValueError) as error:
            message = f"{label} must hold only numbers ({error}). Drop or convert the rest."
            raise type(error)(message) from None
    if values.dtype.kind not in "biufc":
        raise ValueError(f"{label} must hold numbers, not {values.dtype}. Convert it first.")
    return values
