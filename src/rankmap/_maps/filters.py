"""A gain for each entry of a sample, or for each of its cosine modes."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import scipy

from rankmap._data import arrays
from rankmap._data.arrays import AnyArray, Array, Shape
from rankmap._data.threads import thread_count

if TYPE_CHECKING:
    from rankmap.operators import Operator

_THREADED_VALUES = 2**18


def cosine_transform(rows: Array, shape: Shape, *, inverse: bool = False) -> Array:
    """Return the orthonormal DCT-II, or its inverse, of flat rows that lie on a grid."""
    transform = scipy.fft.idctn if inverse else scipy.fft.dctn
    workers = thread_count() if rows.size > _THREADED_VALUES else 1
    grids, axes = rows.reshape(len(rows), *shape), range(1, len(shape) + 1)
    return transform(grids, axes=axes, norm="ortho", workers=workers).reshape(rows.shape)


def back_projection(operator: Operator, rows: AnyArray) -> AnyArray:
    """Return the adjoint of the operator, applied to flat rows of any array library."""
    outputs, inputs = operator.shape
    return arrays.on_host(
        lambda data: operator.apply_adjoint(data).reshape(-1, inputs),
        lambda samples: operator.apply(samples).reshape(-1, outputs),
        rows,
    )


class Filter(NamedTuple):
    gains: Array
    """Real: one for each entry or, shaped like a sample, one for each cosine mode."""
    by_mode: bool = False
    operator: Operator | None = None
    """If given, the rows are its observations, and the gains act on their back-projection."""

    def __call__(self, rows: AnyArray) -> AnyArray:
        if self.operator is not None:
            rows = back_projection(self.operator, rows)
        if not self.by_mode:
            return rows * arrays.beside(self.gains, rows, rows.dtype)
        if arrays.is_on_device(rows):
            return self._by_fourier(rows)
        modes = cosine_transform(rows, self.gains.shape)
        modes *= self.gains.ravel()
        return cosine_transform(modes, self.gains.shape, inverse=True)

    def _by_fourier(self, rows: AnyArray) -> AnyArray:
        """Filter the mirrored samples circularly, since the array API has no cosine transform."""
        xp, shape, gains = arrays.namespace(rows), self.gains.shape, self.gains
        grids, axes = xp.reshape(rows, (-1, *shape)), tuple(range(1, len(shape) + 1))
        for axis, length in zip(axes, shape, strict=True):
            grids = xp.concat([grids, xp.flip(grids, axis=axis)], axis=axis)
            gains = gains.take(np.r_[:length, 0, length - 1 : 0 : -1], axis - 1)
        waves = xp.fft.fftn(xp.astype(grids, xp.result_type(grids.dtype, xp.complex64)), axes=axes)
        grids = xp.fft.ifftn(waves * arrays.beside(gains, rows, waves.dtype), axes=axes)
        grids = grids[(slice(None), *map(slice, shape))]
        return xp.reshape(grids if arrays.is_complex(rows) else xp.real(grids), rows.shape)

    def variance_through(self, variance: Array | float) -> Array:
        """Return the variance of each entry of filtered white noise, of this variance by entry."""
        size = math.prod(self.gains.shape)
        power = np.mean(self.gains**2) * np.ones(size) if self.by_mode else self.gains**2
        return power * variance
