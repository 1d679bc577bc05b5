"""Packed and missing values, as the CF conventions declare them in NetCDF, HDF5 and Zarr."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from rankmap._io.lazy import Fetch, LazyArray, Region

_SCALING = ("scale_factor", "add_offset", "_Unsigned")
_FILLS = ("_FillValue", "missing_value")
ATTRIBUTES = (*_SCALING, *_FILLS, "valid_min", "valid_max", "valid_range")
"""Those that describe how values are stored, and are untrue once they have been unpacked."""


def unpacked(stored: LazyArray, attributes: Mapping[str, Any]) -> LazyArray:
    """Return the values that an array stands for, with NaN where they are missing."""
    coding = {
        name: _plain(attributes[name]) for name in ATTRIBUTES if attributes.get(name) is not None
    }
    # NaN needs no masking, and is the fill value of most floating-point arrays.
    coding = {name: value for name, value in coding.items() if not np.all(value != value)}
    if not coding or stored.dtype.kind not in "iuf":
        return stored
    dtype = _unpack(stored[:0], coding).dtype
    return LazyArray(stored.shape, dtype, partial(_fetch, stored.fetch, coding))


def _plain(value: Any) -> Any:
    """Return an attribute as text, a number or several, however its library gives it."""
    value = np.squeeze(value)[()]
    text = value.decode() if isinstance(value, bytes) else value
    if not isinstance(text, str):
        return value
    try:
        return float(text)
    except ValueError:  # A remark such as "none" declares nothing.
        return text.lower() if text.lower() in ("true", "false") else np.nan


def _fetch(fetch: Fetch, coding: dict[str, Any], region: Region) -> np.ndarray:
    return _unpack(fetch(region), coding)


def _unpack(stored: np.ndarray, coding: dict[str, Any]) -> np.ndarray:
    values = _scaled(stored, {name: coding[name] for name in _SCALING if name in coding})
    if coding.keys() <= set(_SCALING):
        return values
    # xarray warns of two fill values, and leaves the valid range to NetCDF's own library.
    fills = [fill for name in _FILLS for fill in np.ravel(coding.get(name, []))]
    missing = np.zeros(stored.shape, bool)
    for fill in fills:
        missing |= stored == (stored.dtype.type(fill) if stored.dtype.kind == "f" else fill)
    limits = coding.get("valid_range", (coding.get("valid_min"), coding.get("valid_max")))
    for limit, is_beyond in zip(limits, (np.less, np.greater), strict=True):
        if limit is not None:
            numbers, limit = _in_one_unit(stored, values, limit, coding)
            rounding = 1e-6 * (numbers.dtype.kind == "f")  # Either may be in single precision.
            missing |= is_beyond(numbers, limit) & ~np.isclose(numbers, limit, rounding, 0)
    return missing_at(missing, values)


def _scaled(stored: np.ndarray, scaling: dict[str, Any]) -> np.ndarray:
    if not scaling:
        return stored
    import xarray as xr

    if stored.dtype.kind == "f":
        scaling.pop("_Unsigned", None)
    for name in scaling.keys() - {"_Unsigned"}:  # A whole factor would keep the narrow type.
        scaling[name] = scaling[name] * 1.0
    packed = xr.Dataset({"values": ("entry", stored.ravel(), scaling)})
    return xr.decode_cf(packed)["values"].to_numpy().reshape(stored.shape)


def _in_one_unit(stored: np.ndarray, values: np.ndarray, limit: Any, coding: Any) -> Any:
    """Return the numbers that a limit is meant for, and the limit."""
    if stored.dtype.kind != "f" and np.asarray(limit).dtype.kind == "f":
        return values, limit  # The convention asks for packed limits, and some files ignore it.
    if coding.get("_Unsigned") == "true" and stored.dtype.kind == "i":
        unsigned = f"u{stored.itemsize}"
        return stored.astype(unsigned), np.asarray(limit).astype(unsigned)
    return stored, limit


def missing_at(mask: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return the values as floats that hold them exactly, with NaN where ``mask`` is true."""
    return np.where(mask, np.nan, values.astype(np.result_type(values, np.float32), copy=False))
