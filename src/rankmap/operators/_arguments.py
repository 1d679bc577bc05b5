"""Checks on the arguments that several operators share."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from rankmap._data.arrays import unmasked

Shape = tuple[int, ...]

MOST_CHANNELS = 4


def as_count(value: Any, name: str) -> int:
    """Return ``value`` as a positive Python integer."""
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < 1:
        raise ValueError(f"{name} must be a positive integer, not {value!r}.")
    return int(value)


def as_shape(shape: int | Sequence[int]) -> Shape:
    """Return the shape of one sample as a tuple. A single length stands for a 1-D signal."""
    lengths = list(shape) if np.iterable(shape) else [shape]
    return tuple(as_count(length, f"each length in the shape {shape!r}") for length in lengths)


def as_numbers(values: Any, name: str) -> np.ndarray:
    """Return ``values`` as an array of finite floats, without a copy where it is one already."""
    array = np.asarray(unmasked(values))
    if array.dtype.kind not in "biufc":
        raise TypeError(f"{name} must hold numbers, not values of type {array.dtype}.")
    array = array.astype(working_dtype(array.dtype), copy=False)
    if not (finite := np.isfinite(array)).all():
        where = tuple(np.argwhere(~finite)[0].tolist())
        raise ValueError(f"{name} holds {array[where]} at {where}. Every entry must be finite.")
    return array


def as_positions(values: Any, name: str) -> np.ndarray:
    """Return ``values`` as a new array of finite, real float64."""
    array = as_numbers(values, name)
    if array.dtype.kind == "c":
        raise ValueError(f"{name} must be real, not complex.")
    return array.astype(np.float64)


def as_keep(values: Any, shape: Shape) -> np.ndarray:
    """Return a new boolean array that covers the leading axes of ``shape``."""
    keep = np.asarray(values)
    if keep.ndim == 0 or keep.shape != shape[: keep.ndim]:
        raise ValueError(
            f"keep has shape {keep.shape}, but it must cover the leading axes of samples "
            f"of shape {shape}."
        )
    if not np.isin(keep, (0, 1)).all():
        raise ValueError("keep must hold only True and False, or 1 and 0. Try `keep > 0`.")
    return keep.astype(bool)


def working_dtype(dtype: np.dtype) -> np.dtype:
    """Return the type to compute in: single precision stays single, and the rest is double."""
    if dtype.kind == "c":
        return np.dtype(np.complex64 if dtype.itemsize <= 8 else np.complex128)
    return np.dtype(np.float32 if dtype.kind == "f" and dtype.itemsize <= 4 else np.float64)


def in_precision_of(weights: Any, batch: np.ndarray) -> Any:
    """Return dense or sparse ``weights``, still real or complex, as precise as ``batch``."""
    floor = np.complex64 if weights.dtype.kind == "c" else np.float32
    return weights.astype(np.promote_types(batch.real.dtype, floor), copy=False)


def spatial_axes(shape: Shape, channels: bool | None = None) -> int:
    """Return how many axes of a sample are not the channel axis, which is the last.

    Unless ``channels`` says, the last of three or more axes holds channels if it is short.
    """
    if channels is None:
        channels = len(shape) >= 3 and shape[-1] <= MOST_CHANNELS
    if len(shape) <= channels:
        raise ValueError("this operator needs samples with at least one axis, not single numbers.")
    return len(shape) - channels


def per_axis(value: Any, shape: Shape, name: str, channels: bool | None = None) -> tuple[Any, ...]:
    """Return one setting for each leading axis. A single one goes to all but the channel axis."""
    if not isinstance(value, tuple):
        return (value,) * spatial_axes(shape, channels)
    if not 1 <= len(value) <= len(shape):
        raise ValueError(
            f"{name} has {len(value)} entries, but samples of shape {shape} have "
            f"{len(shape)} axes. Give one number, or one for each leading axis."
        )
    return value


def one_or_more(value: Any, check: Callable[[Any], Any]) -> Any:
    """Return a checked setting, or a tuple of them."""
    is_single = not np.iterable(value) or isinstance(value, str)
    return check(value) if is_single else tuple(map(check, value))


def as_recorded(given: Any, settings: tuple[Any, ...], shape: Shape) -> Any:
    """Return a setting as given, unless a model file would read that as other than ``settings``."""
    return given if settings == per_axis(given, shape, "") and len(shape) <= 3 else settings
