"""Entries that are missing in every training sample, such as land in a map of the sea."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from rankmap._data import arrays
from rankmap._data.arrays import AnyArray, Array


@dataclass(frozen=True)
class LeftOut:
    """A set of entries of a flat sample. Fits and maps see zeros there, and outputs hold NaN."""

    flags: bytes

    @classmethod
    def of(cls, mask: Array) -> LeftOut | None:
        return cls(mask.astype(bool).tobytes()) if mask.any() else None

    @property
    def mask(self) -> Array:
        return np.frombuffer(self.flags, bool)

    def picked(self, places: Array) -> LeftOut | None:
        """Return the set among the entries at ``places``, of which -1 is a new one."""
        return LeftOut.of(self.mask[places] & (places >= 0))

    def cleared(self, rows: AnyArray) -> AnyArray:
        """Return flat rows with zeros at these entries. Infinity stays, to be refused."""
        xp = arrays.namespace(rows)
        if xp is np:
            return np.where(self.mask & ~np.isinf(rows), rows.dtype.type(0), rows)
        return xp.where(arrays.beside(self.mask, rows) & ~xp.isinf(rows), xp.zeros_like(rows), rows)


def marked(values: Array, left_out: LeftOut | None) -> Array:
    """Return flat outputs, or rows of them, with NaN at the entries that are left out."""
    return values if left_out is None else np.where(left_out.mask, np.nan, values)
