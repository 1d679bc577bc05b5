"""The part of a large sample that is shown at full resolution."""

from __future__ import annotations

from typing import TypeAlias

import numpy as np

from rankmap._data.arrays import Array, Shape

Window: TypeAlias = tuple[int | slice, ...]

_SIDES = {1: 400, 2: 224}
"""The longest side of a window, by its number of axes."""
_AXIS_NAMES = {1: ["values"], 2: ["rows", "columns"], 3: ["slices", "rows", "columns"]}


def window_sides(shape: Shape) -> Shape:
    """Return the size of a window. A volume shows one slice, across its shortest axis.

    >>> window_sides((1000,)), window_sides((100, 500)), window_sides((20, 300, 300))
    ((400,), (100, 224), (1, 224, 224))
    """
    flattened = np.argsort(shape, kind="stable")[:-2]
    most = _SIDES[min(len(shape), 2)]
    return tuple(1 if axis in flattened else min(side, most) for axis, side in enumerate(shape))


def richest_window(interest: Array, sides: Shape) -> Window:
    """Return the window over which ``interest`` sums to the most, of those on a coarse grid.

    >>> richest_window(np.array([0, 0, 1, 1, 1, 1, 0, 0]), (4,))
    (slice(2, 6, None),)
    """
    starts = []
    for axis, side in enumerate(sides):
        last = interest.shape[axis] - side
        starts.append([*range(0, last, max(1, side // 2)), last])
        rows = np.moveaxis(interest, axis, 0)
        interest = np.stack([rows[at : at + side].sum(axis=0) for at in starts[-1]], axis)
    best = np.unravel_index(interest.argmax(), interest.shape)
    return tuple(
        each[at] if side == 1 < len(sides) - 1 else slice(each[at], each[at] + side)
        for each, at, side in zip(starts, best, sides, strict=True)
    )


def detail(sample: Array, axes: int) -> Array:
    """Return how much a sample changes from each pixel to the next, over all its channels."""
    changes = sum(abs(np.diff(sample, 1, axis, sample.take([0], axis))) for axis in range(axes))
    return np.reshape(changes, (*sample.shape[:axes], -1)).sum(axis=-1)


def in_words(window: Window, shape: Shape) -> str:
    """Say where a window lies, along the axes that it does not span.

    >>> in_words((3, slice(0, 9), slice(10, 20)), (5, 9, 40))
    'slice 3, columns 10 to 19'
    """
    names = _AXIS_NAMES.get(len(window), ["places"] * len(window))
    return ", ".join(
        f"{name} {part.start} to {part.stop - 1}"
        if isinstance(part, slice)
        else f"{name[:-1]} {part}"
        for name, part, side in zip(names, window, shape, strict=False)
        if part != slice(0, side)
    )
