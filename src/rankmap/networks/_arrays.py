"""Checks and small steps that work on the arrays of any library."""

from __future__ import annotations

from math import inf
from numbers import Real
from typing import Any

import numpy as np
from array_api_compat import array_namespace, is_array_api_obj

Array = Any


def as_floats(**named: Array) -> tuple[Any, list[Array]]:
    """Return the arrays' library, and the arrays in one floating-point type."""
    arrays = [each if is_array_api_obj(each) else np.asarray(each) for each in named.values()]
    xp = array_namespace(*arrays)
    for index, (name, array) in enumerate(zip(named, arrays, strict=True)):
        if xp.isdtype(array.dtype, ("bool", "integral")):
            arrays[index] = xp.astype(array, xp.float64)
        elif not (xp.isdtype(array.dtype, "numeric") and xp.all(xp.isfinite(array))):
            raise ValueError(f"{name} must hold only finite numbers.")
    dtype = xp.result_type(xp.float32, *arrays)
    return xp, [xp.astype(array, dtype, copy=False) for array in arrays]


def squared_norm(xp: Any, x: Array, weights: Array | int = 1) -> Array:
    """Return ``‖x‖²`` along the last axis. Unlike the norm, it is differentiable at zero."""
    return xp.sum(weights * xp.real(x * xp.conj(x)), axis=-1)


def largest(xp: Any, x: Array) -> Array:
    """Return the largest magnitude, or 1 if there are only zeros, as a scale to divide by."""
    peak = xp.max(xp.abs(x))
    return peak if peak > 0 else peak + 1


def as_epsilon(epsilon: Any) -> float:
    if not (isinstance(epsilon, Real) and 0 <= float(epsilon) < inf):
        raise ValueError(f"epsilon must be a finite number, 0 or more, not {epsilon!r}.")
    return float(epsilon)


def as_count(count: Any, name: str) -> int:
    if isinstance(count, bool) or not isinstance(count, int | np.integer) or count < 1:
        raise ValueError(f"{name} must be a positive integer, not {count!r}.")
    return int(count)
