"""The findings, in numbers and in words."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from rankmap._data.arrays import Array
from rankmap._maps.ranks import first_minimum
from rankmap._report.trial import MAP, OTHER, AnySizeTrial, RankedTrial, Trial
from rankmap.plot._view import is_image

TITLES = {"solve": "Solving for images from data", "predict": "Predicting data from images"}
_ROUNDING = 1e-12
_INVERSE_ROUNDING = 1e-9
_SAME = 1e-3
_LEAST_COVERAGE = 0.9


class Score(NamedTuple):
    """One method's error on the test samples."""

    method: str
    rms: float
    relative: float | None
    """The RMS error over the targets' RMS, unless that is zero."""
    psnr: float | None
    """In decibels, for images and local maps."""
    ssim: float | None
    """For local maps."""

    def __str__(self) -> str:
        parts = [f"RMS {self.rms:.4g}"]
        parts += [] if self.relative is None else [f"relative {percent(self.relative)}"]
        parts += [] if self.psnr is None else [f"PSNR {decibels(self.psnr)}"]
        parts += [] if self.ssim is None else [f"SSIM {self.ssim:.3f}"]
        return ", ".join(parts)


class Comparison(NamedTuple):
    """How another method does against the map, sample by sample."""

    outcome: Literal["better", "worse", "undecided"]
    sentence: str


@dataclass(frozen=True, eq=False)
class Finding:
    """The result of one task.

    Attributes
    ----------
    headline : str
    is_useful : bool
        Whether a paired test shows that the map beats the best baseline.
    score : Score
        The map's ``rms``, ``relative``, ``psnr`` and ``ssim``.
    baselines : list of Score
    other : Score or None
        That of the method given as ``compare``.
    coverage : float or None
        The share of values within two error bars of the truth.
    smallest_rank : int or None
        The lowest rank whose squared error is within 1% of the least.
    """

    task: str
    count: int
    headline: str
    is_useful: bool
    score: Score
    baselines: list[Score]
    other: Score | None
    comparison: Comparison | None
    coverage: float | None
    smallest_rank: int | None
    peak: float | None
    remarks: list[str]

    @property
    def lines(self) -> list[str]:
        lines = [self.headline, f"Test error on {counted(self.count, 'sample')}: {self.score}."]
        lines += [f"Baseline, {score.method}: {score}." for score in self.baselines]
        if self.comparison:
            lines += [f"The other method: {self.other}.", self.comparison.sentence]
        return lines + self.remarks


@dataclass(frozen=True, eq=False, repr=False)
class Verdict:
    """What a report opens with. Print it to read it.

    Attributes
    ----------
    findings : list of Finding
        One, or for a learned operator those of ``solve`` and ``predict``.
    notes : list of str
        What a reader must know to trust the numbers.
    """

    findings: list[Finding]
    notes: list[str]

    @property
    def lines(self) -> list[str]:
        if len(self.findings) == 1:
            return self.findings[0].lines + self.notes
        lines = []
        for finding in self.findings:
            lines += [f"{TITLES[finding.task]}:", *(f"  {line}" for line in finding.lines)]
        return lines + self.notes

    def __repr__(self) -> str:
        return "\n".join(self.lines)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def percent(share: float) -> str:
    """Return a share with about three digits.

    >>> percent(0.06412), percent(12.5), percent(3e-12)
    ('6.41%', '1,250%', '3e-12')
    """
    if 0 < share < 1e-5:
        return f"{share:.2g}"
    return f"{100 * share:.3g}%" if share < 9 else f"{share:,.0%}"


def decibels(psnr: float) -> str:
    return f"{psnr:.2f} dB" if psnr < math.inf else "∞"


def psnr(errors: Any, peak: float) -> Array:
    """Return the peak signal-to-noise ratio of mean squared errors."""
    with np.errstate(divide="ignore"):
        return 20 * np.log10(peak / np.sqrt(errors))


def _contrast(error: float, reference: float) -> str:
    """Return how one error differs from another, as in "12% below"."""
    if not min(error, reference):
        return "far above" if error else "far below"
    ratio = error / reference
    if ratio < 0.02:
        return f"a factor of {float(f'{1 / ratio:.2g}'):,g} below"
    if ratio > 2:
        return f"{float(f'{ratio:.3g}'):,g} times"
    return f"{float(f'{100 * abs(1 - ratio):.2g}'):g}% {'below' if ratio < 1 else 'above'}"


def _matches(trial: Trial[Any], method: str) -> bool:
    return abs(trial.rms() - trial.rms(method)) <= max(
        _SAME * trial.rms(), _ROUNDING * trial.target_rms
    )


def _differs(trial: Trial[Any], method: str) -> bool:
    """Decide with a paired t-test on the squared errors, at the 5% level."""
    from scipy.special import stdtrit

    gains = (trial.squares[MAP] - trial.squares[method])[trial.sizes > 0].ravel()
    if len(gains) < 2 or not gains.any():
        return False
    gains = gains / abs(gains).max()  # Their squares must not overflow.
    margin = stdtrit(len(gains) - 1, 0.975) * gains.std(ddof=1) / math.sqrt(len(gains))
    return bool(abs(gains.mean()) > margin)


def _is_exact(trial: Trial[Any], baseline: str) -> bool:
    # Inverting magnifies rounding errors, so those far below the baseline's count as well.
    return trial.rms() < max(_ROUNDING * trial.target_rms, _INVERSE_ROUNDING * trial.rms(baseline))


def _these(count: int) -> str:
    return "One sample" if count == 1 else f"These {count:,} samples"


def _headline(trial: Trial[Any], baseline: str) -> tuple[str, bool]:
    """Return how the map does against the best baseline, and whether it is shown to be better."""
    ours, theirs = trial.rms(), trial.rms(baseline)
    if _matches(trial, baseline):
        return f"The map does no better than {baseline}.", False
    if _is_exact(trial, baseline):
        return "The map is exact, to rounding.", True
    contrast = _contrast(ours, theirs)
    if not _differs(trial, baseline):
        excess = f": its RMS error is {contrast} the baseline's" * (ours > theirs)
        return f"{_these(trial.count)} cannot tell the map from {baseline}{excess}.", False
    if ours > theirs:
        return (
            f"The map is worse than {baseline}: its RMS error is {contrast} the baseline's.",
            False,
        )
    return f"The map's RMS error is {contrast} that of {baseline}.", True


def _comparison(trial: Trial[Any], optimum: str) -> Comparison:
    if _matches(trial, OTHER):
        return Comparison("undecided", f"The other method matches {optimum}.")
    ours, theirs = trial.rms(), trial.rms(OTHER)
    wins = np.count_nonzero(trial.errors(OTHER) < trial.errors(MAP))
    detail = (
        f"its RMS error is {_contrast(theirs, ours)} the map's, and it is better on "
        f"{wins:,} of {counted(trial.count, 'sample')}."
    )
    if not _differs(trial, OTHER):
        sentence = f"{_these(trial.count)} cannot tell the other method from {optimum}: {detail}"
        return Comparison("undecided", sentence)
    if theirs < ours:
        return Comparison("better", f"The other method beats {optimum}: {detail}")
    return Comparison("worse", f"The other method does not beat {optimum}: {detail}")


def _about_coverage(share: float) -> str:
    found = f"Two error bars cover {percent(share)} of the values, and should cover about 95%."
    return found + " They are too narrow for these samples." * (share < _LEAST_COVERAGE)


def _about_ranks(trial: RankedTrial, smallest: int) -> str:
    rank, part = trial.task.rank, trial.low_rank_rms[-1]
    has_rest = not trial.task.is_reversed and part > _INVERSE_ROUNDING * trial.target_rms
    if has_rest and abs(trial.rms() - part) > 0.01 * part:
        return (
            f"The map also passes part of its input through, beside its {counted(rank, 'mode')}. "
            f"Without that, as from with_rank, its RMS error is {part:.4g}."
        )
    own = ", the map's own" if smallest == rank else f"; the map has rank {rank}"
    return f"The smallest rank within 1% of the best is {smallest}{own}."


def find(trial: RankedTrial | AnySizeTrial, remarks: list[str] | None = None) -> Finding:
    """Judge a trial."""
    task, peak, smallest, found = trial.task, trial.task.peak, None, []
    optimum = "the map"
    if isinstance(trial, RankedTrial):
        span = float(trial.high - trial.low) or None
        peak = (peak or span) if is_image(trial.task.targets.shape) else None
        errors = np.maximum(trial.rms_by_rank, _ROUNDING * trial.target_rms)
        smallest = first_minimum(errors, within=math.sqrt(1.01) - 1)
        optimum = f"the linear optimum of rank {trial.task.rank}"
        found.append(_about_ranks(trial, smallest))

    def score(method: str) -> Score:
        rms = trial.rms(method)
        relative = rms / trial.target_rms if trial.target_rms else None
        if isinstance(trial, RankedTrial):
            return Score(method, rms, relative, peak and float(psnr(rms**2, peak)), None)
        each = psnr(trial.errors(method), peak or 1.0)
        return Score(
            method, rms, relative, float(each.mean()), float(trial.similarities[method].mean())
        )

    baselines = [score(method) for method in [*task.usual, *task.trivial]]
    best = min(baselines, key=lambda each: each.rms).method
    coverage = None if trial.rms() <= _INVERSE_ROUNDING * trial.target_rms else trial.coverage
    found += [] if coverage is None else [_about_coverage(coverage)]
    return Finding(
        task.name,
        trial.count,
        *_headline(trial, best),
        score(MAP),
        baselines,
        None if task.rival is None else score(OTHER),
        None if task.rival is None else _comparison(trial, optimum),
        coverage,
        smallest,
        peak,
        found + (remarks or []),
    )
