"""From whatever the user passes to numbers, and to the labels that came with them."""

from __future__ import annotations

import threading
from typing import Any

import numpy as np

from rankmap._data import arrays, fields, frames
from rankmap._data.arrays import Array
from rankmap._data.grids import Grid
from rankmap._data.space import Space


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


def matched(
    values: Any, label: str, space: Space | None, observed: Space | None, *, learn: bool
) -> tuple[Any, Space | None, Any]:
    """Return the array in ``values``, the labels of its entries, and what labels its rows."""
    if fields.is_field(values):
        space = space or Space(())
        field = fields.samples_first(values, space, observed, label)
        alignment = fields.alignment(field, space, observed, label)
        field = alignment(field) if alignment else field
        grid = space.grid if alignment and space.grid else Grid.of(field)
        return fields.values_of(field), Space((), grid=grid), field
    origin = frames.category_as_frame(values)
    if not frames.is_frame(origin):
        return values, None, values if hasattr(type(values), "loc") else None
    return *frames.read(frames.opened(origin), label, space, observed, learn=learn), origin


def numeric(values: Any, label: str) -> Any:
    """Return an array of numbers, or an object that yields them when sliced. Masked is NaN."""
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
