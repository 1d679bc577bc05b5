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
from rankmap._data.threads import Advance, over_ranges, spans

RowFunction: TypeAlias = Callable[[AnyArray, Any], AnyArray]
"""Maps flat rows to flat rows, and may use its second argument for the result."""


class NotFiniteError(ValueError):
    """A row function met NaN or infinity. The caller knows which samples those rows were."""


def require_finite(values: AnyArray) -> None:
    xp = arrays.namespace(values)
    if not (np.isfinite(values).all() if xp is np else xp.all(xp.isfinite(values))):
        raise NotFiniteError("the result overflows. Scale the samples down, or pass float64.")


def result_type(values: AnyArray, is_complex_map: bool = False, *, real: bool = False) -> Any:
    """Return the type of a map's result: single precision for single, and otherwise double."""
    complex_ = not real and (is_complex_map or arrays.is_complex(values))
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

    def on_block(span: range, out: Array | None = None) -> AnyArray:
        rows = samples.rows(span.start, span.stop, sparse=sparse)
        try:
            with np.errstate(invalid="ignore", over="ignore"):
                return function(rows, out)
        except NotFiniteError:
            samples.refuse_nonfinite(samples.rows(span.start, span.stop), span.start)
            raise

    count, size = len(samples), math.prod(shape)
    if arrays.is_on_device(values):
        xp = arrays.namespace(values)
        blocks = [on_block(span) for span in spans(range(count), 16 * height)]
        return xp.reshape(xp.astype(xp.concat(blocks), dtype, copy=False), (count, *shape))

    if count <= height:
        return on_block(range(count)).astype(dtype, copy=False).reshape(count, *shape)

    require_memory(
        count * size * np.dtype(dtype).itemsize,
        f"the result for {count} samples",
        "Work on slices, pass a Dask array, or use the command `rankmap apply`.",
    )
    result = np.empty((count, size), dtype)

    def on_range(rows: range, advance: Advance) -> None:
        for span in spans(rows, height):
            out = result[span.start : span.stop]
            if (block := on_block(span, out)) is not out:
                out[...] = block
            advance(len(span))

    over_ranges(on_range, count, grain=2 * height, task=task)
    return result.reshape(count, *shape)
