"""Two facts about single samples that means and covariances cannot give, in mergeable form.

Automatic settings need to know how many samples really count. Repeats count once, and a few loud
samples among many quiet ones count as few. Both matter only while samples are scarce.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from rankmap._data import arrays
from rankmap._data.arrays import Array
from rankmap._data.samples import Batch

PLENTIFUL = 50
"""With this many samples per dimension, no prior can lower the error by more than about 2%."""

_PROBES = 16


class Sketch(NamedTuple):
    fingerprints: frozenset[int] | None = None
    """One number per distinct sample, kept while a linear map could still interpolate them."""
    powers: Array | None = None
    """Sums of the first four powers of a few projections, kept until samples are plentiful."""

    @classmethod
    def merged(cls, parts: Sequence[Sketch], size: int) -> Sketch:
        marks = [part.fingerprints for part in parts if part.fingerprints is not None]
        powers = [part.powers for part in parts if part.powers is not None]
        distinct = frozenset().union(*marks)
        return cls(
            distinct if len(marks) == len(parts) and len(distinct) <= size + 1 else None,
            np.sum(powers, axis=0) if len(powers) == len(parts) else None,
        )

    def unevenness(self, count: float) -> float:
        """Return the projections' kurtosis over a Gaussian's: one for samples equally loud."""
        if self.powers is None or count < 4:
            return 1.0
        with np.errstate(all="ignore"):
            mean, second, third, fourth = self.powers / count
            variance = second - mean**2
            ratios = (fourth - 4 * mean * third + 6 * mean**2 * second - 3 * mean**4) / variance**2
            ratios = ratios[np.isfinite(ratios) & (variance > 1e-5 * mean**2)]  # Else it cancels.
        kurtosis = ratios.mean() * (count + 1) / (count - 1) / 3 if len(ratios) else 1.0
        # Coarse steps give every route to the same samples the same answer.
        return 2 ** (math.floor(8 * math.log2(max(kurtosis, 1.0))) / 8)


@lru_cache(maxsize=4)
def _probe(size: int) -> Array:
    return np.cos(np.arange(1.0, size + 1) ** 2)


@lru_cache(maxsize=2)
def _rough_probes(size: int) -> Array:
    """Return directions that see differences between neighbours, which the prior weighs most."""
    steps = _probe((size - 1) * _PROBES).reshape(size - 1, _PROBES)
    return np.diff(steps, axis=0, prepend=0.0, append=0.0)


def fingerprints(batch: Batch, rows: range) -> frozenset[int] | None:
    limit = batch.inputs + 1
    found: set[int] = set()
    for block in batch.blocks(rows, min(limit + 1, max(1, 2**17 // batch.width))):
        # einsum adds each row in one fixed order. BLAS would not give twins the same sum.
        marks = sum(
            np.einsum("ij,j->i", np.ascontiguousarray(part, batch.dtype), _probe(part.shape[1]))
            for part in block.on_host()
        )
        # The last bits tell samples apart as well as the first, and reveal less of them.
        bits = np.asarray(np.real(marks) + math.pi * np.imag(marks)).view(np.int64)
        found.update((bits % 2**32).tolist())
        if len(found) > limit:
            return None
    return frozenset(found)


def powers(batch: Batch, rows: range) -> Array:
    total = np.zeros((4, _PROBES))
    is_sparse = batch.weights is None and batch.sides[0].is_mostly_zero
    for block in batch.blocks(rows, max(64, 2**18 // batch.width), sparse=is_sparse):
        part, xp = block.parts[0], arrays.namespace(block.parts[0])
        dtype = arrays.float_type(xp, complex_=batch.dtype is complex)
        part = part if is_sparse else xp.astype(part, dtype, copy=False)
        probes = arrays.beside(_rough_probes(batch.inputs), part, dtype)
        weights = np.ones(len(block)) if block.weights is None else block.weights
        with np.errstate(all="ignore"):
            first = arrays.to_numpy(part @ probes).real
            second = first * first
            total += weights @ np.array([first, second, second * first, second * second])
    return total
