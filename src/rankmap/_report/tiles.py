"""One sample as a small picture or a set of lines, of bounded size."""

from __future__ import annotations

import base64
import io
import math
from functools import cache
from itertools import groupby
from typing import NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import to_hex
from PIL import Image

from rankmap._data.arrays import Array
from rankmap.plot._style import MISSING
from rankmap.plot._view import Group

LONGEST_SIDE = 160
_LOSSLESS_COLOUR = 64 * 64
_MOST_POINTS = 400
_MOST_DOTS = 40
_SIDE = 999
"""Lines are drawn in a square of this side, which the page stretches."""


class Picture(NamedTuple):
    source: str
    ratio: float
    """Its width over its height, as shown."""

    @property
    def size(self) -> int:
        return len(self.source)


class Line(NamedTuple):
    path: str
    """As SVG has it. It breaks off at gaps."""
    dots: str
    colour: str
    is_dotted: bool


class Lines(NamedTuple):
    lines: list[Line]
    low: float
    high: float
    zero: float | None
    """How far down zero lies, if it is in view."""
    numbers: list[tuple[str, str]]
    """Each value and its colour, to write instead where a sample is a single number."""

    @property
    def size(self) -> int:
        """About how many characters of markup it takes."""
        return sum(100 + len(line.path) + len(line.dots) for line in self.lines)


def data_uri(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


@cache
def _palette(colours: str) -> bytes:
    return colormaps[colours](np.arange(256), bytes=True)[:, :3].tobytes()


def gradient(colours: str) -> str:
    """Return the stops of a CSS gradient."""
    return ", ".join(to_hex(colormaps[colours](place)) for place in np.linspace(0, 1, 9))


def picture(group: Group, sample: Array, *, whole: bool = False) -> Picture:
    """Return a sample shrunk to a tile or, if ``whole``, with every pixel as it is."""
    shares = group.shares(group.shown(sample))
    image = Image.fromarray((255 * np.nan_to_num(shares)).round().astype(np.uint8))
    if (gaps := np.isnan(shares)).any():
        if image.mode == "L":
            image.putpalette(_palette(group.colours))
        image = image.convert("RGB")
        image.paste(MISSING, mask=Image.fromarray(np.atleast_3d(gaps).any(axis=2)))
    ratio, buffer = image.width / image.height, io.BytesIO()
    if not whole:
        ratio = float(np.clip(ratio, 1 / 2, 2))
        size = min(image.width, LONGEST_SIDE), min(image.height, LONGEST_SIDE)
        image = image.resize(size, Image.Resampling.BOX)
        if image.mode == "RGB" and image.width * image.height > _LOSSLESS_COLOUR:
            image.save(buffer, "jpeg", quality=90, subsampling=0)
            return Picture(data_uri("image/jpeg", buffer.getvalue()), ratio)
    if image.mode == "L" and group.colours != "gray":
        image.putpalette(_palette(group.colours))
    image.save(buffer, "png", compress_level=3)
    return Picture(data_uri("image/png", buffer.getvalue()), ratio)


def _extremes(line: Array) -> Array:
    """Return the places of the lowest and highest point of each stretch, so that peaks survive."""
    if len(line) <= _MOST_POINTS:
        return np.arange(len(line))
    width = -(-2 * len(line) // _MOST_POINTS)
    stretches = np.pad(line, (0, -len(line) % width), mode="edge").reshape(-1, width)
    starts = np.arange(len(stretches)) * width
    lows, highs = (np.nan_to_num(sign * stretches, nan=np.inf).argmin(axis=1) for sign in (1, -1))
    return np.union1d(starts + lows, starts + highs)


def _runs(x: Array, y: Array) -> list[list[str]]:
    """Return the points between each gap and the next.

    >>> _runs(np.arange(4), np.array([5, 6, np.nan, 8]))
    [['0 5', '1 6'], ['3 8']]
    """
    points = zip(x.tolist(), y.tolist(), strict=True)
    runs = groupby(points, lambda point: math.isnan(point[1]))
    return [[f"{x} {round(y)}" for x, y in run] for is_gap, run in runs if not is_gap]


def places(group: Group, count: int) -> Array:
    """Return how far along the axis each point lies, from 0 to 1."""
    positions = group.positions(count).astype(float)
    if group.column_names or count == 1:
        return (positions + 0.5) / count
    return (positions - positions.min()) / np.ptp(positions)


def lines(
    group: Group,
    samples: list[Array],
    colours: list[str],
    limits: tuple[float, float] | None = None,
) -> Lines:
    shown = [group.shown(sample) for sample in samples]
    known = np.concatenate([each[np.isfinite(each)] for each in shown])
    low, high = limits or ((known.min(), known.max()) if known.size else (0.0, 0.0))
    if group.signed:  # On one scale, the worst samples' errors look the largest.
        high = max(-low, high, group.high)
        low = -high

    def depth(values: Array) -> Array:
        return (high - values) / (high - low) * _SIDE if high > low else 0 * values + _SIDE / 2

    x, drawn = (places(group, shown[0].shape[1]) * _SIDE).round().astype(int), []
    for sample, channels, colour in zip(samples, shown, colours, strict=True):
        for index, line in enumerate(channels):
            kept = _extremes(line)
            runs = _runs(x[kept], depth(line[kept]))
            has_dots = len(line) <= _MOST_DOTS
            dots = [point for run in runs if has_dots or len(run) == 1 for point in run]
            path = "".join(f"M{' '.join(run)}" for run in runs)
            is_imaginary = np.iscomplexobj(sample) and 2 * index >= len(channels)
            drawn.append(Line(path, "".join(f"M{dot}h0" for dot in dots), colour, is_imaginary))
    zero = float(depth(np.zeros(()))) if low <= 0 <= high else None
    numbers = [
        ("missing" if np.isnan(sample).any() else f"{sample.item():.5g}", colour)
        for sample, colour in zip(samples, colours, strict=True)
        if sample.size == 1
    ]
    return Lines(drawn, float(low), float(high), zero, numbers)
