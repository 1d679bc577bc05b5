"""The samples of a local map: an array of them or a sequence of any sizes, read in parts."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from rankmap._data import arrays
from rankmap._data.arrays import Array, Shape

_KINDS = {1: "signals", 2: "images", 3: "volumes"}


def describe_kind(axes: int, channels: int) -> str:
    """Return what samples with this many axes are called.

    >>> describe_kind(2, 3)
    'images with 3 channels'
    """
    kind = _KINDS.get(axes, f"samples with {axes} axes")
    return f"{kind} with {channels} channel{'s' * (channels > 1)}" if channels else kind


def _sliceable(values: Any) -> Any:
    is_array = hasattr(values, "shape") and hasattr(values, "dtype")
    return values if is_array and not hasattr(values, "iloc") else np.asarray(values)


@dataclass(frozen=True, eq=False)
class Collection:
    values: Any
    shapes: Sequence[Shape]
    label: str
    is_array: bool

    @classmethod
    def of(cls, values: Any, label: str) -> Collection:
        if arrays.is_sparse(values):
            raise TypeError(
                f"{label} is sparse, but a local map needs dense samples. Use toarray()."
            )
        if getattr(values, "ndim", None) == 1 and values.dtype == np.dtype(object):
            values = list(values)  # As NumPy and pandas hold samples of mixed sizes.
        if hasattr(values, "shapes"):  # Files, of which only the headers have been read.
            collection = cls(values, list(map(tuple, values.shapes)), label, False)
        elif hasattr(values, "shape"):
            values = _sliceable(values)
            count, *shape = values.shape or (1,)
            collection = cls(values, [tuple(shape)] * count, label, True)
        elif isinstance(values, Sequence) and not isinstance(values, str | bytes):
            shapes = [tuple(_sliceable(each).shape) for each in values]
            collection = cls(values, shapes, label, False)
        else:
            raise TypeError(
                f"{label} must be an array or a list of samples, not {type(values).__name__}."
                + " Read files with rankmap.read." * isinstance(values, str)
            )
        if not collection.shapes:
            raise ValueError(f"{label} has no samples.")
        for shape, name in collection.distinct.items():
            if not shape:
                raise ValueError(
                    f"{label} holds single numbers. Samples lie along the first axis, so pass "
                    "[signal] for one signal."
                )
            if not all(length >= 1 for length in shape):
                raise ValueError(f"{name} is empty: its shape is {shape}.")
        return collection

    def __len__(self) -> int:
        return len(self.shapes)

    @cached_property
    def distinct(self) -> dict[Shape, str]:
        """Each shape, with the name of the first sample that has it."""
        firsts: dict[Shape, int] = {}
        for index, shape in enumerate(self.shapes):
            firsts.setdefault(shape, index)
        return {shape: f"sample {index} of {self.label}" for shape, index in firsts.items()}

    def sample(self, index: int) -> Sample:
        name = f"sample {index} of {self.label}"
        if self.is_array:  # On a disk or a device, ``values[index]`` could read all of it.
            return Sample(self.values, name, (index,))
        return Sample(_sliceable(self.values[index]), name)

    def stack(self, places: list[int]) -> Array:
        """Return whole samples of one shape."""
        if self.is_array and places[-1] - places[0] == len(places) - 1:
            block = self.values[places[0] : places[-1] + 1]
            try:
                return finite(block, self.label)
            except ValueError:
                pass  # One at a time, to name the sample.
        return np.stack([self.sample(index).read() for index in places])


class Sample(NamedTuple):
    """The sample ``values[row]``, of which no more is read than is asked for."""

    values: Any
    name: str
    row: tuple[int, ...] = ()

    @property
    def shape(self) -> Shape:
        return tuple(self.values.shape[len(self.row) :])

    def read(self, where: tuple[slice, ...] = ()) -> Array:
        return finite(self.values[(*self.row, *where) or ...], self.name, where)


def finite(part: Any, name: str, where: tuple[slice, ...] = ()) -> Array:
    """Return values as a NumPy array, or say where in the sample ``name`` they have a gap."""
    values = arrays.to_numpy(part)
    if values.dtype.kind not in "biufc":
        raise TypeError(f"{name} must hold numbers, not values of type {values.dtype}.")
    if values.dtype.kind in "fc" and not (is_finite := np.isfinite(values)).all():
        place = np.unravel_index(is_finite.argmin(), values.shape)
        starts = [each.start for each in where] + [0] * (values.ndim - len(where))
        raise ValueError(
            f"{name} holds {values[place]} at {tuple(np.add(place, starts).tolist())}. A local map "
            "needs finite values. Fill or crop the gaps, or to restore them set them to zero and "
            "fit with operators.Mask."
        )
    return values
