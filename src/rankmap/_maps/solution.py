"""The result of a fit, as plain arrays."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np

from rankmap._data.arrays import Array, squares

if TYPE_CHECKING:
    from rankmap._maps.inversion import Inversion
    from rankmap._maps.novelty import Novelty


class Diagnostics(Protocol):
    """What a fit knows about its own errors: computed on demand, or read from a file."""

    @property
    def risk_curve(self) -> Array: ...
    @property
    def expected_curve(self) -> Array: ...
    @property
    def error_pattern(self) -> Array: ...
    @property
    def novelty(self) -> Novelty: ...
    @property
    def inversion(self) -> Inversion | None: ...


class StoredDiagnostics(NamedTuple):
    """Diagnostics that no longer hold the statistics."""

    risk_curve: Array
    expected_curve: Array
    error_pattern: Array
    novelty: Novelty
    inversion: Inversion | None


class Factors(NamedTuple):
    encoder: Array
    decoder: Array
    singular_values: Array

    @property
    def product(self) -> list[Array]:
        # One order in memory gives a saved map and its original the very same results.
        return [np.ascontiguousarray(self.encoder), np.ascontiguousarray(self.decoder)]


@dataclass(frozen=True, eq=False)
class Unfactored:
    """A map of full rank. Applying it takes no SVD, so that waits until something needs it."""

    dense: Array
    factorise: Callable[[], Factors]

    @property
    def product(self) -> list[Array]:
        return [self.dense]

    @cached_property
    def factors(self) -> Factors:
        return self.factorise()


@dataclass(frozen=True, eq=False)
class Solution:
    """The map ``z ↦ (z - input_mean) @ encoder @ decoder + output_mean``."""

    matrix: Factors | Unfactored
    input_mean: Array
    output_mean: Array
    diagnostics: Diagnostics
    chosen: dict[str, float] = field(default_factory=dict)
    """The ridge, shrinkage and noise level that the fit used."""
    curves: dict[str, Array] = field(default_factory=dict)
    """The estimated errors that automatic settings were chosen from."""
    route: str | None = None
    """How the factors were found. A file does not record it."""

    @property
    def factors(self) -> Factors:
        return self.matrix.factors if isinstance(self.matrix, Unfactored) else self.matrix

    @property
    def encoder(self) -> Array:
        return self.factors.encoder

    @property
    def decoder(self) -> Array:
        return self.factors.decoder

    @property
    def singular_values(self) -> Array:
        return self.factors.singular_values


def fix_phases(encoder: Array, decoder: Array) -> None:
    """Make each decoder row's largest entry positive, so that every route gives the same codes."""
    # Symmetric data has entries that tie up to rounding, and the first of those should win.
    tilt = 1 - np.arange(decoder.shape[1]) * (1e-6 / decoder.shape[1])
    step, phases = max(1, 2**16 // len(tilt)), np.empty(len(decoder), decoder.dtype)
    for start in range(0, len(decoder), step):
        rows = decoder[start : start + step]
        peaks = rows[np.arange(len(rows)), (np.abs(rows) * tilt).argmax(axis=1)]
        phases[start : start + step] = peaks / np.abs(peaks)
        rows *= phases[start : start + step, None].conj()
    if not np.may_share_memory(encoder, decoder):
        encoder *= phases


@dataclass(frozen=True, eq=False)
class _Truncated:
    """The diagnostics of a map that has lost its last decoder rows."""

    whole: Diagnostics
    rank: int
    lost: Array

    def __getattr__(self, name: str) -> Any:
        return getattr(self.whole, name)

    @property
    def error_pattern(self) -> Array:
        drops = np.maximum(-np.diff(self.risk_curve)[self.rank :][: len(self.lost)], 0)
        return self.whole.error_pattern + drops @ squares(self.lost[: len(drops)])


def truncated(solution: Solution, rank: int, *, uncorrelated: bool) -> Solution:
    """Return the solution at a lower rank. Only uncorrelated codes add their errors when lost."""
    encoder, decoder, values = solution.factors
    lost = decoder[rank : None if uncorrelated else rank]
    return replace(
        solution,
        matrix=Factors(encoder[:, :rank], decoder[:rank], values[:rank]),
        diagnostics=_Truncated(solution.diagnostics, rank, lost),
    )


def materialised(solution: Solution) -> Solution:
    """Return the solution with everything worked out, and the statistics let go."""
    parts = (getattr(solution.diagnostics, name) for name in StoredDiagnostics._fields)
    return replace(solution, diagnostics=StoredDiagnostics(*parts), matrix=solution.factors)
