"""Telling labels, axes and totals from samples."""

import re
from collections.abc import Sequence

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
SUMMARY = (
    r"(?i:(grand |sub)?totals?|sum|summe|gesamt|mean|average|avg|mittelwert|median|stdev)[.:]?"
)
ERROR = r"#[A-Z/0_]+[!?]"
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
    count, known, steps, others = len(line), rest[np.isfinite(rest)], np.diff(line), np.diff(rest)
    if not known.size or len({*line[np.isfinite(line)]}) < count:
        return False
    is_sorted, margin = len({*np.sign(steps)}) < 2, 10 * np.ptp(known)
    is_far = ((line > known.max() + margin) | (line < known.min() - margin)).all()
    if is_far and is_sorted and margin and count > 1 and known.size > 3:
        return count > 2 or None
    # Round: whole numbers above fractions, or multiples of 10 above any whole numbers.
    is_round = not (line % 1).any() and (known % np.gcd.reduce(line.astype(int)) != 0).mean() > 0.5
    low, high, has_fractions = np.fmin.reduce(rest), np.fmax.reduce(rest), (known % 1).any()
    is_off = len(rest) > 4 and (abs(2 * line - low - high) > 5 * (high - low)).all()
    is_off &= count > 2 or (is_round and has_fractions)
    are_even = np.isclose(others, others[:, :1] if count > 2 else steps, atol=0).all(axis=1)
    if not is_sorted or (count > 1 and are_even.mean() > 0.5):
        return None if is_off else False
    are_sorted = ~(others * np.sign(steps) <= 0)[:, int(count > 3) :].any(axis=1)  # Ids aside.
    is_even = count > 2 and np.allclose(steps, steps[0], rtol=1e-3, atol=0)
    if is_even and is_round and has_fractions and count > 3 and are_sorted.mean() < 0.5:
        return True
    is_count = (line == np.arange(count)).all() and (has_fractions or min(count, known.max()) > 1)
    is_tight = 4 * np.ptp(line) < np.fmin.reduce(np.fmax.reduce(rest.T) - np.fmin.reduce(rest.T))
    is_lone = are_sorted.mean() < 0.1 and count > (2 if is_round else 3 if is_tight else 7)
    is_regular = is_even and (count > 3 or is_round or np.ptp(known) > 200)
    return None if is_off or is_count or is_lone or is_regular else False


@np.errstate(all="ignore")
def chance_of_total(columns: Sequence[np.ndarray], row: int, is_sum: bool, rtol: float) -> float:
    """Return how likely a sample is to be as near as ``row`` to the sum, or mean, of those above.

    The answer is infinite if it is further off than rounding, or ``rtol``, explains.
    """
    chance = 1.0
    for column in columns:
        value, above = float(column[row]), np.asarray(column[:row], float)
        above = above if np.isfinite(above.sum()) else above[np.isfinite(above)]
        if np.isfinite(value) and above.size:
            exact, terms = (above.sum(), above.size) if is_sum else (above.mean(), 1)
            # A sum lies beyond all of its terms, where samples are rare.
            is_beyond = abs(value) > 1.5 * max(above.max(), -above.min())
            slack = (_last_place(above[:50]) * terms**0.5 + _last_place(value)) / 2
            if abs(value - exact) > max(slack, abs(exact) * max(rtol, is_beyond / 200)):
                return np.inf
            spread = above.std() * (3 * terms**3 if is_beyond else 1)
            chance *= min(1.0, 2 * slack / spread) if spread and value else 1.0
    return chance


def _last_place(values: np.ndarray | float) -> float:
    places = (d for d in range(9) if np.allclose(np.round(values, d), values, 1e-12, 0))
    return 10.0 ** -next(places, 300)
