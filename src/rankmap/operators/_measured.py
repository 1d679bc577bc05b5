"""Point-spread functions and masks, from the arrays that files hold."""

from __future__ import annotations

import numpy as np

from rankmap.operators._arguments import MOST_CHANNELS, Shape, as_numbers

# Compression and smoothing leave some grey at a mask's edges. More than this share is no mask.
_MOST_GREY = 0.1


def as_kernel(values: np.ndarray, axes: int, *, normalise: bool) -> np.ndarray:
    """Return a point-spread function with ``axes`` axes, scaled to sum to 1 if asked."""
    kernel = _with_axes(as_numbers(values, "the kernel"), axes, "the kernel")
    if not normalise:
        return kernel
    total = kernel.sum(dtype=np.result_type(kernel, np.float64))
    if abs(total) <= 1e-3 * np.abs(kernel).sum():
        raise ValueError(
            "the kernel sums to about 0, so it cannot be scaled to sum to 1. "
            "To use it as it is, add ,normalise=no."
        )
    return kernel / total


def as_mask(values: np.ndarray, pixels: Shape) -> np.ndarray:
    """Return True where a black-and-white picture is white. One picture serves every slice."""
    levels = _with_axes(np.abs(as_numbers(values, "the mask")), len(pixels), "the mask")
    picture = levels.shape[next((i for i, n in enumerate(levels.shape) if n > 1), -1) :]
    if picture != pixels[-len(picture) :]:
        raise ValueError(f"the mask has shape {picture}, but the samples have {pixels} pixels.")
    if not (white := levels.max()) or np.mean(abs(levels / white - 0.5) < 0.25) > _MOST_GREY:
        raise ValueError("a mask must be white (or 1) where a value is kept, and elsewhere 0.")
    return np.broadcast_to(levels > white / 2, pixels)


def _with_axes(values: np.ndarray, axes: int, name: str) -> np.ndarray:
    """Drop the axes that a file adds, or add leading ones: a picture acts within each slice."""
    given = values.shape
    while values.ndim > 1 and len(values) == 1:
        values = values[0]
    may_be_colour = values.ndim > min(axes, 2) and values.shape[-1] <= MOST_CHANNELS
    if may_be_colour and (values == values[..., :1]).all():
        values = values[..., 0]
    if values.ndim > axes:
        raise ValueError(
            f"{name} has shape {given}, but the samples have {axes} axes besides any channels. "
            "Save it in grey, with no more axes than that."
        )
    return values.reshape((1,) * (axes - values.ndim) + values.shape)
