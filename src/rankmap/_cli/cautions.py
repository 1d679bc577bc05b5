"""Warnings about data that can be used as it is given, but was probably meant otherwise."""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from rankmap._cli.order import is_image, is_matlab
from rankmap._data.shapes import describe
from rankmap._io.dataset import Dataset
from rankmap._models import LowRankMap

_PROBED_SAMPLES = 32
_OTHER_UNITS = 50  # Well below the factor 255 between the two usual scales of an image.
_ROUNDING_NOISE = 1 / math.sqrt(12)


def warn_of_units(model: LowRankMap, data: Dataset, *, to_observe: bool = False) -> None:
    """Catch images of 0 to 255 given to a model of 0 to 1, and the reverse.

    ``to_observe`` says that ``data`` holds clean samples, from which the inputs are simulated.
    """
    head = data.values[:_PROBED_SAMPLES]
    samples = data.samples(head)
    inputs = model.simulate(samples, seed=0)[0] if to_observe else samples
    too_large = np.median(model.novelty(inputs)) > _OTHER_UNITS**2
    is_target = to_observe and model.kind == "inverse"
    mean = model._metadata.target_mean if is_target else model._solution.input_mean
    largest, usual = (np.abs(np.nan_to_num(each)).max() for each in (head, mean))
    if too_large or 0 < largest < usual / _OTHER_UNITS:
        warnings.warn(
            f"{data.source} starts with samples far from those of the fit (largest value "
            f"{largest:.3g}). Values are taken as they are, so check that the units agree.",
            stacklevel=1,
        )


def warn_of_tiny_noise(noise: Any, data: Dataset) -> None:
    """Catch a noise level that was meant for images scaled to [0, 1]."""
    dtype = data.values.dtype
    is_tiny = isinstance(noise, float) and 0 < noise < _ROUNDING_NOISE
    if is_tiny and dtype in (np.uint8, np.uint16) and np.max(data.values[0][:512]) > 1:
        top = np.iinfo(dtype).max
        warnings.warn(
            f"--noise {noise:g} is less than the error of rounding to whole numbers, and "
            f"{data.source} runs from 0 to {top}. If you mean {100 * noise:g}% of that range, "
            f"give --noise {noise * top:g}.",
            stacklevel=1,
        )


def local_map_advice(kind: str, sides: Sequence[Dataset], least_pixels: int = 128**2) -> str:
    """Return advice for a whole-image fit that a local map could do, or else nothing."""
    given, wanted = (side.values.shape[1:] for side in (sides[0], sides[-1]))
    restores = (
        kind in ("denoiser", "inverse", "regression") and is_image(given) and is_image(wanted)
    )
    if not restores or math.prod(n for n in wanted if n > 4) <= least_pixels:
        return ""
    return (
        f"For images of {describe(wanted)}, try 'rankmap fit local': it is usually more accurate, "
        "needs little memory, and takes any size."
    )


def warn_of_stacking(sides: Iterable[Dataset]) -> None:
    """Catch images along the last axis, whose counts agree in pairs and so raise no error."""
    if data := next(filter(_seems_stacked_last, sides), None):
        warnings.warn(
            f"{data.source} is read as {len(data)} samples of {describe(data.values.shape[1:])}. "
            f"If it holds {data.values.shape[-1]} images, add --samples-last.",
            stacklevel=1,
        )


def _seems_stacked_last(data: Dataset) -> bool:
    *image, count = data.values.shape
    if len(image) < 2 or data.samples_last or data.files is not None:
        return False
    is_square = image[0] == image[1] != count and image[2:] in ([], [1], [3])
    return is_square or (count > max(image) and (image[0] == image[1] or is_matlab(data.path)))
