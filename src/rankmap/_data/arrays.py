"""The calls that differ between array libraries.

Samples are summarised and mapped where they live. Statistics and models, which are small, are
NumPy arrays.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any, TypeAlias

import array_api_compat
import numpy as np

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
AnyArray: TypeAlias = Any
"""An array of NumPy, torch, CuPy or another library that follows the array API."""
Shape: TypeAlias = tuple[int, ...]


def is_dask(values: object) -> bool:
    return not isinstance(values, np.ndarray) and array_api_compat.is_dask_array(values)


def is_on_device(values: object) -> bool:
    """Say whether another array library than NumPy does this array's arithmetic."""
    if isinstance(values, (np.ndarray, np.generic)) or is_sparse(values):
        return False
    return array_api_compat.is_array_api_obj(values) and not is_dask(values)


def is_sparse(values: object) -> bool:
    sparse = None if type(values) is np.ndarray else sys.modules.get("scipy.sparse")
    return sparse is not None and sparse.issparse(values)


def dense(values: AnyArray) -> AnyArray:
    return values.toarray() if is_sparse(values) else values


def is_masked(values: object) -> bool:
    masked = None if type(values) is np.ndarray else sys.modules.get("numpy.ma")
    return masked is not None and isinstance(values, masked.MaskedArray)


def unmasked(values: AnyArray) -> AnyArray:
    """Return a masked array with NaN for what it masks, and anything else as it is."""
    if not is_masked(values):
        return values
    if not np.ma.is_masked(values):
        return values.data
    return values.astype(values.dtype if values.dtype.kind in "fc" else float).filled(np.nan)


def namespace(values: AnyArray) -> Any:
    return array_api_compat.array_namespace(values) if is_on_device(values) else np


def is_complex(values: AnyArray) -> bool:
    if isinstance(values.dtype, np.dtype):
        return values.dtype.kind == "c"
    return bool(namespace(values).isdtype(values.dtype, "complex floating"))


def is_single(values: AnyArray) -> bool:
    if isinstance(values.dtype, np.dtype):
        return values.dtype.char in "fF"
    xp = namespace(values)
    return values.dtype in (xp.float32, xp.complex64)


def float_type(xp: Any, *, complex_: bool, single: bool = False) -> Any:
    if single:
        return xp.complex64 if complex_ else xp.float32
    return xp.complex128 if complex_ else xp.float64


def has_double(values: AnyArray) -> bool:
    """Say whether the array's device has double precision. Apple's GPUs have none."""
    if not is_on_device(values):
        return True
    xp = namespace(values)
    try:
        probe = xp.empty(0, dtype=xp.float64, device=array_api_compat.device(values))
    except (TypeError, ValueError, RuntimeError):  # By library.
        return False
    return bool(probe.dtype == xp.float64)


def widest_float(values: AnyArray, *, complex_: bool = False) -> Any:
    """Return the most precise type that the array's device has."""
    return float_type(namespace(values), complex_=complex_, single=not has_double(values))


def untracked(values: AnyArray) -> AnyArray:
    """Return the array without a record for automatic differentiation."""
    return values.detach() if array_api_compat.is_torch_array(values) else values


def to_numpy(values: AnyArray) -> Array:
    if not is_on_device(values):
        return np.asarray(unmasked(values))
    if array_api_compat.is_torch_array(values):
        is_unknown = values.is_floating_point() and values.element_size() < 4  # Such as bfloat16.
        return (values.float() if is_unknown else values).numpy(force=True)
    if array_api_compat.is_cupy_array(values):
        return values.get()
    return np.from_dlpack(values, device="cpu").copy()  # Before NumPy 2.2, it is read-only.


def beside(values: Array, other: AnyArray, dtype: Any = None) -> AnyArray:
    """Return ``values`` in the library, and on the device, of ``other``."""
    if not is_on_device(other):
        return np.asarray(values, dtype)
    # A fresh copy, because torch takes neither read-only memory nor negative strides.
    values = np.array(values)
    if values.dtype.char in "dD" and not has_double(other):
        values = values.astype(float_type(np, complex_=is_complex(values), single=True))
    # A tensor that is made in torch's inference mode could never again be part of a gradient.
    is_torch = array_api_compat.is_torch_array(other)
    with sys.modules["torch"].inference_mode(False) if is_torch else nullcontext():
        return namespace(other).asarray(values, dtype=dtype, device=array_api_compat.device(other))


def on_host(
    linear: Callable[[Array], Array], transposed: Callable[[Array], Array], rows: AnyArray
) -> AnyArray:
    """Apply a ``linear`` map of NumPy rows to rows of any library. Gradients take its adjoint."""
    if not array_api_compat.is_torch_array(rows):
        return beside(linear(to_numpy(rows)), rows)

    class Step(sys.modules["torch"].autograd.Function):  # type: ignore[misc]
        @staticmethod
        def forward(given: Any) -> Any:
            return beside(linear(to_numpy(given)), given)

        @staticmethod
        def setup_context(*_: Any) -> None:
            """A linear map's gradient needs nothing saved."""

        @staticmethod
        def vmap(_info: Any, axes: tuple[int], given: Any) -> tuple[Any, int]:
            given = given.movedim(axes[0], 0)
            return Step.apply(given.flatten(0, 1)).unflatten(0, given.shape[:2]), 0

        @staticmethod
        def backward(_context: Any, gradient: Any) -> Any:
            found = on_host(transposed, linear, gradient)
            return found if is_complex(rows) else found.real

    return Step.apply(rows)


def place(values: AnyArray) -> str:
    """Return a key that names the array's library and device."""
    if not is_on_device(values):
        return "numpy"
    return f"{namespace(values).__name__} {array_api_compat.device(values)}"


def adjoint(matrix: AnyArray) -> AnyArray:
    """Return the conjugate transpose: a view where the matrix is real, so BLAS sees symmetry."""
    return namespace(matrix).conj(matrix).T if is_complex(matrix) else matrix.T


def as_parts(rows: Array) -> Array:
    """Return complex rows as real ones, with each entry's real and imaginary part in turn."""
    return np.ascontiguousarray(rows, complex).view(float)


def squares(values: AnyArray) -> AnyArray:
    return namespace(values).abs(values) ** 2 if is_complex(values) else values * values


def weighted_squares(weights: Array, rows: Array) -> Array:
    """Return ``weights @ squares(rows)``, with no copy of the rows."""
    if is_complex(rows):
        return weighted_squares(weights, rows.real) + weighted_squares(weights, rows.imag)
    return np.einsum("i,ij,ij->j", weights, rows, rows)


def column_squares(rows: AnyArray) -> AnyArray:
    """Return the squared norm of each column."""
    if not isinstance(rows, np.ndarray):
        return namespace(rows).sum(squares(rows), axis=0)
    if is_complex(rows):
        return column_squares(rows.real) + column_squares(rows.imag)
    return np.einsum("ij,ij->j", rows, rows)


def shifted(parts: Sequence[AnyArray], shift: Array, out: Array | None = None) -> AnyArray:
    """Return the parts side by side, minus ``shift``, in the type of ``shift``."""
    if is_on_device(parts[0]):
        xp, origin = namespace(parts[0]), beside(shift, parts[0])
        return xp.concat([xp.astype(part, origin.dtype) for part in parts], axis=1) - origin
    rows = np.empty((parts[0].shape[0], len(shift)), shift.dtype) if out is None else out
    start = 0
    for part in parts:
        columns = slice(start, start := start + part.shape[1])
        if is_sparse(part):
            rows[:, columns], filled = -shift[columns], part.tocoo()
            np.add.at(rows[:, columns], (filled.row, filled.col), filled.data)
        else:
            np.subtract(part, shift[columns], out=rows[:, columns], casting="same_kind")
    return rows
