"""The products of 8-bit samples by integer instructions, with the extra ``fast``."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from rankmap._data.arrays import Array

ROWS = 4032
"""Bytes centred on zero are at most 2⁷, so this many products sum to well within 32 bits. Rows
whose length is a power of two would compete for the same lines of the cache."""
_CACHED_BYTES = 2**17


def are_fast() -> bool:
    """Say whether numkong is installed, on a processor where it beats float32 products.

    That takes x86's VNNI instructions. With AVX2 alone it is the slower.
    """
    try:
        import numkong
    except ImportError:
        return False
    return any(map(numkong.get_capabilities().get, ("icelake", "alder")))


def _turned(parts: Sequence[Array]) -> Array:
    """Return a row of ones above the parts' columns, with 128 taken from unsigned bytes."""
    turned = np.empty((1 + sum(part.shape[1] for part in parts), len(parts[0])), np.int8)
    turned[0], start = 1, 1
    for part in parts:
        columns = turned[start : (start := start + part.shape[1])]
        step = max(128, _CACHED_BYTES // part.shape[1])
        for row in range(0, len(part), step):
            columns[:, row : row + step] = part[row : row + step].T
        if part.dtype == np.uint8:
            columns ^= -128
    return turned


def products(parts: Sequence[Array]) -> list[Array]:
    """Return ZᵀZ and the sum of Z's rows, and for pairs ZᵀT, the sum of T's, and TᵀT's diagonal.

    Only the upper triangle of ZᵀZ is filled in.
    """
    import numkong

    inputs, targets = np.split(_turned(parts), [1 + parts[0].shape[1]])
    own = np.asarray(numkong.dots_symmetric(inputs))
    if not len(targets):
        return [own[1:, 1:], own[0, 1:]]
    cross = np.asarray(numkong.dots_packed(inputs, numkong.dots_pack(targets)))
    squares = np.einsum("ij,ij->i", targets, targets, dtype=np.int32)
    return [own[1:, 1:], own[0, 1:], cross[1:], cross[0], squares]
