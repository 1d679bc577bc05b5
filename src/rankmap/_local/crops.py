"""Observations that were cut from a larger blurred scene, and so break the blur's border rule.

Such an observation rings. Its rim is replaced by what the rule would have given, if that makes
the first estimate smoother there by more than it does for samples that follow the rule.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product
from math import prod
from typing import NamedTuple

import numpy as np

from rankmap._data.arrays import Array, Shape, squares
from rankmap._local.deconvolution import Deconvolution
from rankmap._local.estimates import observe
from rankmap._local.spectra import conjugate_gradients, transfer

WINDOW_VALUES = 2**19
"""About the most that is examined at once, unless the kernel needs more."""
_STEPS = 12


class Window(NamedTuple):
    reads: tuple[slice, ...]
    fills: tuple[slice, ...]
    lengths: Shape
    """Of the whole sample."""


class Finding(NamedTuple):
    fills: tuple[slice, ...]
    change: Array
    roughness: Array
    """Of each sample's first estimate near its borders, without and with the change."""


def _bands(start: Deconvolution) -> Shape:
    """Return how far from the borders of each axis ringing is looked for."""
    return tuple(3 * (taps // 2) for taps in start.kernel.shape)


def _within(inner: Sequence[slice], outer: Sequence[slice]) -> tuple[slice, ...]:
    pairs = zip(inner, outer, strict=True)
    return slice(None), *(slice(a.start - b.start, a.stop - b.start) for a, b in pairs)


def windows(start: Deconvolution, lengths: Shape) -> list[Window]:
    """Return windows that fill the bands along a sample's borders, each place once."""
    rest = [(0, n) for n in lengths]
    margins = np.maximum(2 * np.array(start.reach(0)), start.kernel.shape).tolist()
    side, result = max(round(WINDOW_VALUES ** (1 / len(lengths))), 4 * max(margins)), []
    for axis, (band, n) in enumerate(zip(_bands(start), lengths, strict=True)):
        low, high = min(band, n), max(n - band, min(band, n))
        for ends in (0, low), (high, n):
            box = [*rest[:axis], ends, *rest[axis + 1 :]]
            cuts = ([slice(i, min(i + side, b)) for i in range(a, b, side)] for a, b in box)
            for fills in product(*cuts):
                around = zip(fills, margins, lengths, strict=True)
                reads = tuple(slice(max(s.start - m, 0), min(s.stop + m, k)) for s, m, k in around)
                result.append(Window(reads, fills, lengths))
        rest[axis] = low, high
    read = sum(prod(part.stop - part.start for part in window.reads) for window in result)
    if prod(lengths) <= min(2 * read, WINDOW_VALUES):
        return [Window(whole := tuple(slice(0, n) for n in lengths), whole, lengths)]
    return result


def _change(start: Deconvolution, observed: Array) -> Array:
    """Return what the border rule would add to the blur of the likeliest larger scene."""
    from scipy import fft

    lengths, axes = observed.shape[1:-1], tuple(range(1, observed.ndim - 1))
    least = np.maximum(np.add(lengths, 8) + 2 * np.array(start.kernel.shape), start.lags.shape)
    grid, inside = tuple(fft.next_fast_len(n, True) for n in least), np.s_[:, *map(slice, lengths)]
    blur, prior = transfer(start.kernel, grid), transfer(start.lags, grid).real.clip(0)
    power = (prior * squares(blur) + start.noise).astype(np.float32)

    def filtered(gains: Array, batch: Array) -> Array:
        return fft.irfftn(fft.rfftn(batch, axes=axes) * gains[..., None], grid, axes)

    def outside(batch: Array) -> Array:
        batch[inside] = 0
        return batch

    # Ramps join opposite borders. The steps bend them to the likeliest values, fine detail first.
    scene, precision, root = observed, 1 / power, np.sqrt(power)
    for axis, length, size in zip(axes, lengths, grid, strict=True):
        ramp = np.linspace(scene.take(-1, axis), scene.take(0, axis), size - length, axis=axis)
        scene = np.concatenate([scene, ramp], axis, dtype=np.float32)
    scene += conjugate_gradients(
        lambda each: outside(filtered(precision, each)),
        outside(filtered(-precision, scene)),
        _STEPS,
        lambda each: outside(filtered(root, each)),
    )
    wiener = (prior * blur.conj() * precision).astype(np.complex64)
    wiener.flat[0] = 1 / start.kernel.sum()
    sharp = filtered(wiener, scene)
    ruled = observe(start.blur, sharp[inside])
    return ruled - filtered(blur.astype(np.complex64), sharp)[inside]


def examine(start: Deconvolution, window: Window, observed: Array) -> Finding:
    """Return the change for a window, given the batch that it reads, and the case for it."""
    change, fills = _change(start, observed), _within(window.fills, window.reads)
    places = zip(np.ogrid[window.fills], _bands(start), window.lengths, strict=True)
    is_near = sum((place < band) | (place >= n - band) for place, band, n in places) > 0

    def roughness(estimate: Array) -> Array:
        axes = range(1, estimate.ndim - 1)
        slopes = sum(np.diff(estimate, axis=a, append=estimate.take([-1], a)) ** 2 for a in axes)
        return np.sqrt(slopes)[fills][:, is_near].sum(axis=(1, 2), dtype=float)

    both = [roughness(start(each)) for each in (observed, observed + change)]
    return Finding(window.fills, change[fills].copy(), np.array(both))


def examine_whole(start: Deconvolution, observed: Array) -> list[Finding]:
    parts = windows(start, observed.shape[1:-1])
    return [examine(start, window, observed[:, *window.reads]) for window in parts]


def ringing(findings: Sequence[Finding]) -> Array:
    """Return how many times rougher each sample's first estimate is without the changes."""
    before, after = np.sum([finding.roughness for finding in findings], axis=0) + 1e-3
    return before / after


def mend(
    start: Deconvolution, findings: Sequence[Finding], observed: Array, reads: Sequence[slice] = ()
) -> None:
    """Make the changes in the samples that ring. Of a tile, ``observed`` is the part ``reads``."""
    rings = ringing(findings) > start.most_ringing
    reads = reads or [slice(0, n) for n in observed.shape[1:-1]]
    for fills, change, _ in findings:
        pairs = zip(fills, reads, strict=True)
        shared = [slice(max(a.start, b.start), min(a.stop, b.stop)) for a, b in pairs]
        if all(part.start < part.stop for part in shared):
            observed[_within(shared, reads)][rings] += change[_within(shared, fills)][rings]
