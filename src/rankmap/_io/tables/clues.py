"""Telling labels, axes and summaries from samples."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

_THING = "sample|subject|patient|specimen|row|run|record|obs|observation"
TIME_NAME = re.compile(r"(.*[ _.-])?(date|datum|datetime|timestamp)", re.I)
LABEL_NAME = re.compile(
    rf"(?i:#|id|index|idx|name|file|filename|nr\.?|no\.|unnamed: \d+|.*[ _.-]id|{TIME_NAME.pattern}"
    rf"|({_THING})([ _.-]?(id|name|no\.?|nr\.?|number|#))?)|.*[a-z](ID|Id)"
)
AXIS_NAME = (
    r"(?i)(wave ?(length|number)|lambda|frequency|energy|time|channel|raman shift|nm|ppm|m/z)s?"
    r"([ _]?[(\[/].*|[ _](nm|cm-1|hz|ev|s|ms))?"
)
_SUMMARIES = "(grand |sub)?totals?|sum|summe|gesamt|mean|average|avg|mittelwert|median|stdev|%?rsd"
SUMMARY = f"(?i:{_SUMMARIES})[.:]?"
# Only the numbers tell Max from a maximum, or Total Ltd from a total.
SUMMARY_OR_NAME = re.compile(rf"\b({_SUMMARIES}|sd|std|min|max|count)\b|^[nø]$", re.I)
ERROR = r"#[A-Z/0_]+[!?]"
FAULT = re.compile(rf"{ERROR}|<? ?(ND|n\.d\.|BDL|LO[DQ])|< ?\d*[.,]\d+")  # In a number's place.
# What would pass for text: 5%, $3, <0.1, 12 kg, 1.5mm, EUR 3.50, 1+2j, 3 ± 1, #DIV/0!, inf.
QUANTITY = (
    r"[^\pL\pN#]{0,3}\pN[\pN.,]*([eE][-+]?\d+)?(\s\pN{3}[\pN.,]*)*([^\pL\pN]{1,2}[^\pN]{0,8})?"
    r"|[-+]?\d*[.,]\d+[^\pN]{1,8}|\pL{1,3}\s[-+]?\d[\d.,]*[.,]\d\d+|\(?[-+.\deE]+[-+][.\deE+-]+[ij]\)?"
    rf"|[-+]?[\d.]+(\s?±\s?[\d.]+|[dD][-+]\d+)|{ERROR}|(?i:[-+]?inf(inity)?)"
)


def form(label: str) -> str:
    """Return what the labels s1, s2 and s10 have in common."""
    return re.sub(r"\d+", "0", label)


@np.errstate(all="ignore")
def is_axis(line: np.ndarray, rest: np.ndarray) -> bool | None:
    """Return whether ``line`` is wavelengths or the like, not a sample as in ``rest``.

    None means that both are plausible: few such samples would lie so far off, or be so regular.
    """
    count, known = len(line), rest[np.isfinite(rest)]
    if not known.size or len({*line[np.isfinite(line)]}) < count:
        return False
    has_fractions, spread = (known % 1).any(), np.ptp(known)
    # Whole numbers above fractions, or multiples of 10 above any whole numbers.
    is_round = not (line % 1).any() and (known % np.gcd.reduce(line.astype(int)) != 0).mean() > 0.5
    low, high = np.fmin.reduce(rest), np.fmax.reduce(rest)
    is_outlier = len(rest) > 4 and (abs(2 * line - low - high) > 5 * (high - low)).all()
    is_outlier &= count > 2 or (is_round and has_fractions)
    if len({*np.sign(np.diff(line))}) > 1:  # Not sorted.
        return None if is_outlier else False
    is_far = ((line > known.max() + 10 * spread) | (line < known.min() - 10 * spread)).all()
    if is_far and spread and count > 1 and known.size > 3:
        return count > 2 or None
    # Order is a clue only where the samples lack it. Their first entry may be an id.
    turns = np.diff(rest[:, int(count > 3) :]) * (line[-1] - line[0]) <= 0
    is_lone = turns.any(axis=1).mean() > 0.5
    is_even = count > 2 and _is_even(line) and _is_even(rest).mean() <= 0.5
    if is_even and is_lone and is_round and has_fractions and count > 3:
        return True
    is_narrow = 4 * np.ptp(line) < np.median(np.fmax.reduce(rest.T) - np.fmin.reduce(rest.T))
    is_long = count > (7, 3, 2)[int(is_round) + int(is_narrow)]  # Too long to be sorted by chance.
    is_regular = is_even and (count > 3 or is_round or spread > 200)
    # As pandas numbers its columns.
    is_count = (line == np.arange(count)).all() and (has_fractions or min(count, known.max()) > 1)
    is_count &= count == 1 or (np.diff(rest) == 1).all(axis=1).mean() <= 0.5
    return None if is_outlier or is_regular or is_count or (is_lone and is_long) else False


def _is_even(rows: np.ndarray) -> Any:
    steps = np.diff(rows)
    return np.isclose(steps, steps[..., :1], rtol=1e-3, atol=0).all(axis=-1)


@np.errstate(all="ignore")
def chances_of_summary(columns: Sequence[np.ndarray], row: int, rtol: float) -> np.ndarray:
    """Return how likely a sample is to be as near as ``row`` to each statistic of those above.

    The sum and the mean come first. Infinity means further off than rounding or ``rtol`` explains.
    """
    chances = np.ones(11)
    for column in columns:
        value, above = float(column[row]), column[:row][np.isfinite(column[:row])].astype(float)
        if not np.isfinite(value) or not (n := above.size):
            continue
        total, low, high, spread = above.sum(), above.min(), above.max(), above.std()
        sd = spread * np.sqrt(n / max(1, n - 1))
        spreads: Any = spread, sd, spread**2, sd**2, sd / n**0.5, high - low
        exact = np.array([total, total / n, *spreads, low, high, n])
        terms = np.array([n] + [1] * 7 + [0] * 3, float)  # How many rounding errors each holds.
        # A sum lies beyond all of its terms, where samples are rare.
        is_beyond = abs(value) > 1.5 * max(high, -low)
        slack = (_last_place(above[:50]) * terms**0.5 + _last_place(value)) / 2
        if spread and value:
            chances *= np.minimum(1, 2 * slack / spread / (3 * terms**3 if is_beyond else 1))
        is_near = abs(value - exact) <= np.maximum(slack, abs(exact) * max(rtol, is_beyond / 200))
        chances[~is_near] = np.inf
        if np.isinf(chances).all():
            break
    return chances


def _last_place(values: Any) -> float:
    places = (d for d in range(9) if np.allclose(np.round(values, d), values, 1e-12, 0))
    return 10.0 ** -next(places, 300)
