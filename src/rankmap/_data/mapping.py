"""Running samples through a function: in blocks, on threads, lazily, or on their own device."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from rankmap._data import arrays
from rankmap._data.arrays import AnyArray, Array, Shape
from rankmap._data.memory import require_memory
from rankmap._data.samples import Samples
from rankmap._data.threads import Advance, over_ranges

RowFunction: TypeAlias = Callable[[AnyArray, Any], AnyArray]
"""Maps flat rows to flat rows, and may use its second argument for the result."""


class NotFiniteError(ValueError):
    """A row function met NaN or infinity. The caller knows which samples those rows were."""


def require_finite(values: AnyArray) -> None:
    xp = arrays.namespace(values)
    if not (np.isfinite(values).all() if xp is np else xp.all(xp.isfinite(values))):
        raise NotFiniteError("the result overflows. Scale the samples down, or pass float64.")


def result_type(values: AnyArray, is_complex_map: bool) -> Any:
    """Return the type of a map's result: single precision for single, and otherwise double."""
    complex_ = is_complex_map or arrays.is_complex(values)
    single = arrays.is_single(values) or not arrays.has_double(values)
    return arrays.float_type(arrays.namespace(values), complex_=complex_, single=single)


def map_samples(
    function: RowFunction,
    samples: Samples,
    shape: Shape,
    dtype: Any,
    *,
    task: str,
    height: int,
    sparse: bool = False,
) -> AnyArray:
    """Return ``function`` of every sample, in blocks of ``height``, as the samples' array type."""
    values = samples.values
    if arrays.is_dask(values):
        from rankmap._data.cluster import map_blocks

        each = partial(map_samples, function, shape=shape, dtype=dtype, task=task, height=height)
        return map_blocks(each, samples, shape, dtype)

    def on_block(start: int, stop: int, out: Array | None) -> AnyArray:
        rows = samples.rows(start, stop, sparse=sparse)
        try:
            with np.errstate(invalid="ignore", over="ignore"):
                return function(rows, out)
        except NotFiniteError:
            samples.refuse_nonfinite(samples.rows(start, stop), start)
            raise

    count, size = len(samples), math.prod(shape)
    if arrays.is_on_device(values):
        xp, step = arrays.namespace(values), 16 * height
        blocks = [on_block(at, min(at + step, count), None) for at in range(0, count, step)]
        return xp.reshape(xp.astype(xp.concat(blocks), dtype, copy=False), (count, *shape))

    if count <= height:
        return on_block(0, count, None).astype(dtype, copy=False).reshape(count, *shape)

    require_memory(
        count * size * np.dtype(dtype).itemsize,
        f"the result for {count} samples",
        "Work on slices, pass a Dask array, or use the command `rankmap apply`.",
    )
    result = np.empty((count, size), dtype)

    def on_range(rows: range, advance: Advance) -> None:
        for start in range(rows.start, rows.stop, height):
            stop = min(start + height, rows.stop)
            out = result[start:stop]
            if (block := on_block(start, stop, out)) is not out:
                out[...] = block
            advance(stop - start)

    over_ranges(on_range, count, grain=2 * height, task=task)
    return result.reshape(count, *shape)
