"""The result of a fit, as plain arrays."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np

from rankmap._core.arrays import Array, squares

if TYPE_CHECKING:
    from rankmap._core.novelty import Novelty


class Assessment(Protocol):
    """What a fit knows about its own errors: computed on demand, or read from a file."""

    @property
    def risk_curve(self) -> Array: ...
    @property
    def expected_curve(self) -> Array: ...
    @property
    def error_pattern(self) -> Array: ...
    @property
    def novelty(self) -> Novelty: ...


class SettledAssessment(NamedTuple):
    """An assessment that no longer holds the statistics."""

    risk_curve: Array
    expected_curve: Array
    error_pattern: Array
    novelty: Novelty


@dataclass(frozen=True, eq=False)
class Solution:
    """The map ``z ↦ (z - input_mean) @ encoder @ decoder + output_mean``."""

    encoder: Array
    decoder: Array
    singular_values: Array
    input_mean: Array
    output_mean: Array
    assessment: Assessment
    chosen: dict[str, float] = field(default_factory=dict)
    """The ridge, shrinkage and noise level that the fit used."""
    curves: dict[str, Array] = field(default_factory=dict)
    """The estimated errors that automatic settings were chosen from."""


def fix_phases(encoder: Array, decoder: Array) -> tuple[Array, Array]:
    """Make each decoder row's largest entry positive, so that every route gives the same codes."""
    # Symmetric data has entries that tie up to rounding, and the first of those should win.
    tilt = 1 - 1e-6 * np.linspace(0, 1, decoder.shape[1])
    peaks = np.array([row[(np.abs(row) * tilt).argmax()] for row in decoder], decoder.dtype)
    phases = peaks / np.abs(peaks)
    shared = np.may_share_memory(encoder, decoder)
    decoder = decoder * phases.conj()[:, None]
    return decoder.conj().T if shared else encoder * phases, decoder


@dataclass(frozen=True, eq=False)
class _Truncated:
    """The assessment of a map that has lost its last decoder rows."""

    whole: Assessment
    rank: int
    lost: Array

    @property
    def risk_curve(self) -> Array:
        return self.whole.risk_curve

    @property
    def expected_curve(self) -> Array:
        return self.whole.expected_curve

    @property
    def error_pattern(self) -> Array:
        drops = np.maximum(-np.diff(self.risk_curve)[self.rank :][: len(self.lost)], 0)
        return self.whole.error_pattern + drops @ squares(self.lost[: len(drops)])

    @property
    def novelty(self) -> Novelty:
        return self.whole.novelty


def truncated(solution: Solution, rank: int, *, uncorrelated: bool) -> Solution:
    """Return the solution at a lower rank. Only uncorrelated codes add their errors when lost."""
    lost = solution.decoder[rank : None if uncorrelated else rank]
    return replace(
        solution,
        encoder=solution.encoder[:, :rank],
        decoder=solution.decoder[:rank],
        singular_values=solution.singular_values[:rank],
        assessment=_Truncated(solution.assessment, rank, lost),
    )


def settled(solution: Solution) -> Solution:
    """Return the solution with its assessment worked out, and the statistics let go."""
    parts = (getattr(solution.assessment, name) for name in SettledAssessment._fields)
    return replace(solution, assessment=SettledAssessment(*parts))
