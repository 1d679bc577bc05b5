"""The findings, in numbers and in words."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from rankmap._maps.ranks import first_minimum
from rankmap._report.trial import Trial
from rankmap.plot._view import is_image

OTHER = "the other method"
_ROUNDING = 1e-12
_INVERSE_ROUNDING = 1e-9
_SAME = 1e-3


class Score(NamedTuple):
    """One method's error on the test samples."""

    method: str
    rms: float
    relative: float | None
    """The RMS error over the targets' RMS, unless that is zero."""
    psnr: float | None
    """In decibels, for images."""

    def __str__(self) -> str:
        parts = [f"RMS {self.rms:.4g}"]
        parts += [] if self.relative is None else [f"relative {percent(self.relative)}"]
        parts += [] if self.psnr is None else [f"PSNR {decibels(self.psnr)}"]
        return ", ".join(parts)


class Comparison(NamedTuple):
    """How another method does against the map, sample by sample."""

    outcome: Literal["better", "worse", "undecided"]
    sentence: str


@dataclass(frozen=True, eq=False)
class Finding:
    """The result of one task."""

    task: str
    count: int
    rank: int
    score: Score
    baselines: list[Score]
    other: Score | None
    comparison: Comparison | None
    smallest_rank: int
    """The lowest rank whose squared error is within 1% of the least."""
    peak: float | None

    @property
    def best_baseline(self) -> Score:
        return min(self.baselines, key=lambda score: score.rms)

    @property
    def is_useful(self) -> bool:
        return self.score.rms < (1 - _SAME) * self.best_baseline.rms

    @property
    def headline(self) -> str:
        ours, (name, theirs, *_) = self.score.rms, self.best_baseline
        if not self.is_useful:
            return f"The map does no better than {name}."
        # Inverting magnifies rounding errors, so those far below the baseline's count as well.
        relative = self.score.relative
        if (relative is not None and relative < _ROUNDING) or ours < _INVERSE_ROUNDING * theirs:
            return "The map is exact, to rounding."
        return f"The map's RMS error is {_contrast(ours, theirs)} that of {name}."

    @property
    def rank_sentence(self) -> str:
        own = (
            ", the map's own"
            if self.smallest_rank == self.rank
            else f"; the map has rank {self.rank}"
        )
        return f"The smallest rank within 1% of the best is {self.smallest_rank}{own}."

    @property
    def lines(self) -> list[str]:
        samples = f"{self.count:,} sample{'s' * (self.count > 1)}"
        lines = [self.headline, f"Test error on {samples}: {self.score}."]
        lines += [f"Baseline, {score.method}: {score}." for score in self.baselines]
        lines.append(self.rank_sentence)
        if self.comparison:
            lines += [f"The other method: {self.other}.", self.comparison.sentence]
        return lines


@dataclass(frozen=True, eq=False)
class Verdict:
    """What a report opens with: one finding, or for an operator those of solve and predict."""

    findings: list[Finding]
    notes: list[str]

    @property
    def lines(self) -> list[str]:
        """The verdict as plain text."""
        if len(self.findings) == 1:
            return self.findings[0].lines + self.notes
        lines = []
        for finding in self.findings:
            lines += [f"{TITLES[finding.task]}:", *(f"  {line}" for line in finding.lines)]
        return lines + self.notes


TITLES = {"solve": "Solving for images from data", "predict": "Predicting data from images"}


def percent(share: float) -> str:
    """Return a share with about three digits.

    >>> percent(0.06412), percent(12.5), percent(3e-12)
    ('6.41%', '1,250%', '3e-12')
    """
    if 0 < share < 1e-5:
        return f"{share:.2g}"
    return f"{100 * share:.3g}%" if share < 9 else f"{share:,.0%}"


def decibels(psnr: float) -> str:
    return f"{psnr:.1f} dB" if psnr < math.inf else "∞"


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


def _compare(trial: Trial, ours: float, theirs: float) -> Comparison:
    """Decide with a paired t-test on the samples' squared errors, at the 5% level."""
    from scipy.special import stdtrit

    optimum = f"the linear optimum of rank {len(trial.task.vectors)}"
    if abs(ours - theirs) <= max(_SAME * ours, _ROUNDING * trial.target_rms):
        return Comparison("undecided", f"The other method matches {optimum}.")
    gains, count = trial.errors - trial.rival_errors, trial.count
    detail = (
        f"its RMS error is {_contrast(theirs, ours)} the map's, and it is better on "
        f"{np.count_nonzero(gains > 0):,} of {count:,} samples."
    )
    if count < 2 or abs(gains.mean()) <= stdtrit(count - 1, 0.975) * gains.std(ddof=1) / count**0.5:
        return Comparison(
            "undecided", f"These samples cannot tell the other method from {optimum}: {detail}"
        )
    if theirs < ours:
        return Comparison("better", f"The other method beats {optimum}: {detail}")
    return Comparison("worse", f"The other method does not beat {optimum}: {detail}")


def find(trial: Trial, *, is_bytes: bool) -> Finding:
    """Judge a trial. ``is_bytes`` says that the targets were stored as 8-bit integers."""
    peak = None
    if is_image(trial.task.targets.shape):
        peak = 255.0 if is_bytes else float(trial.high - trial.low) or None

    def score(method: str, rms: float) -> Score:
        psnr = None if peak is None else 20 * math.log10(peak / rms) if rms else math.inf
        return Score(method, rms, rms / trial.target_rms if trial.target_rms else None, psnr)

    other = None if trial.rival is None else score(OTHER, math.sqrt(trial.rival_errors.mean()))
    errors = np.maximum(trial.rms_by_rank, _ROUNDING * trial.target_rms) ** 2
    return Finding(
        trial.task.name,
        trial.count,
        len(trial.task.vectors),
        score("this map", trial.rms),
        [score(*baseline) for baseline in trial.baselines.items()],
        other,
        other and _compare(trial, trial.rms, other.rms),
        first_minimum(errors, within=0.01),
        peak,
    )
