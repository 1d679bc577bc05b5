"""Where along a signal, such as a spectrum, the error is largest."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from rankmap._data.arrays import Array
from rankmap._report.trial import RankedTrial
from rankmap.plot._view import abscissae, as_lines, is_signal, shortened

_MOST_BANDS = 3
_POINTS_PER_SMOOTHING = 100


class Band(NamedTuple):
    first: int
    last: int
    rms: float


class Profile(NamedTuple):
    """The RMS error at each position of a signal."""

    positions: Array
    rms: Array
    deviations: Array
    """The targets' own, which is the error of the best constant."""
    bands: list[Band]
    sentence: str


def worst_bands(rms: Array) -> list[Band]:
    """Return the highest peaks, each as wide as it is at half its height above the median.

    >>> worst_bands(np.array([1, 1, 4, 4, 1, 1, 1, 3, 1.0]))
    [Band(first=2, last=3, rms=4.0), Band(first=7, last=7, rms=3.0)]
    """
    # A light smoothing keeps a ragged peak in one piece.
    kernel = np.ones(1 + 2 * (len(rms) // (2 * _POINTS_PER_SMOOTHING)))
    smooth = np.convolve(rms, kernel, "same") / np.convolve(np.ones(len(rms)), kernel, "same")
    excess, free = smooth - np.median(smooth), np.ones(len(rms), bool)
    bands: list[Band] = []
    highest = excess.max()
    while len(bands) < _MOST_BANDS and free.any():
        peak = int(np.where(free, excess, -np.inf).argmax())
        if bands and excess[peak] <= highest / 4:
            break
        first, last = _run_around(free & (excess >= excess[peak] / 2), peak)
        bands.append(Band(first, last, float(np.sqrt(np.mean(rms[first : last + 1] ** 2)))))
        foot, end = _run_around(excess >= min(highest / 4, excess[peak] / 2), peak)
        free[foot : end + 1] = False  # Its flanks are no bands of their own.
    return sorted(bands, key=lambda band: -band.rms)


def _run_around(holds: Array, at: int) -> tuple[int, int]:
    breaks = np.flatnonzero(~np.pad(holds, 1)) - 1
    return int(breaks[breaks < at].max()) + 1, int(breaks[breaks > at].min()) - 1


def profile(trial: RankedTrial) -> Profile | None:
    """Return the error along the targets, over all their channels, if they are signals."""
    space = trial.task.targets
    if not is_signal(space) or trial.rms() <= 1e-9 * trial.target_rms:
        return None
    rms, deviations = (
        np.sqrt(np.mean(as_lines(columns.reshape(space.shape)) ** 2, axis=0))
        for columns in (trial.column_rms, trial.column_deviations)
    )
    numbers, bands = abscissae(space.names), worst_bands(np.nan_to_num(rms, nan=np.nanmedian(rms)))

    def name(at: int) -> str:
        if space.names is None:
            return str(at)
        return shortened(space.names[at], 24) if numbers is None else f"{numbers[at]:.6g}"

    places = [
        f"{' to '.join(map(name, sorted({band.first, band.last})))} (RMS {band.rms:.3g})"
        for band in bands
    ]
    sentence = (
        f"The error is largest at {'positions ' * (space.names is None)}{', '.join(places)}. "
        f"Its median along the signal is {np.nanmedian(rms):.3g}."
    )
    return Profile(
        np.arange(len(rms)) if numbers is None else numbers, rms, deviations, bands, sentence
    )
