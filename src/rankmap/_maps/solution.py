"""The result of a fit, as plain arrays."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np

from rankmap._data.arrays import Array, squares
from rankmap._maps.ranks import at_rank

if TYPE_CHECKING:
    from rankmap._maps.filters import Filter
    from rankmap._maps.inversion import Inversion
    from rankmap._maps.leverage import Leverage
    from rankmap._maps.novelty import Novelty


class Diagnostics(Protocol):
    """What a fit knows about its own errors: computed on demand, or read from a file."""

    @property
    def risk(self) -> float: ...
    @property
    def expected_error(self) -> float: ...
    @property
    def risk_curve(self) -> Array: ...
    @property
    def known_risks(self) -> Array:
        """As much of the risk curve as is cheap to find, which is at least up to the map's rank."""

    @property
    def expected_curve(self) -> Array: ...
    @property
    def error_pattern(self) -> Array: ...
    @property
    def novelty(self) -> Novelty: ...
    @property
    def leverage(self) -> Leverage | None: ...
    @property
    def inversion(self) -> Inversion | None: ...


class StoredDiagnostics(NamedTuple):
    """Diagnostics that no longer hold the statistics."""

    risk: float
    expected_error: float
    known_risks: Array
    expected_curve: Array
    error_pattern: Array
    novelty: Novelty
    leverage: Leverage | None
    inversion: Inversion | None

    @property
    def risk_curve(self) -> Array:
        return self.known_risks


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
    """A map of full rank. Applying it takes no SVD, so that waits until it is needed."""

    product: list[Array]
    source: Callable[[], Factors] | Factors
    filter: Filter | None = None
    """A filter of the input that is added to the product. The factors then leave that part out."""

    @cached_property
    def factors(self) -> Factors:
        return self.source if isinstance(self.source, Factors) else self.source()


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
    is_real: bool = False
    """Whether the codes are only the real part of a complex input times the encoder."""
    route: str | None = None
    """How the factors were found. A file does not record it."""

    @property
    def factors(self) -> Factors:
        return self.matrix.factors if isinstance(self.matrix, Unfactored) else self.matrix

    def whole(self, rows: Array) -> Array:
        """Return the rows times the map's matrix, with no offsets."""
        result = reduce(np.matmul, self.matrix.product, rows)
        return result if self.filter is None else result + self.filter(rows.astype(result.dtype))

    @property
    def filter(self) -> Filter | None:
        return self.matrix.filter if isinstance(self.matrix, Unfactored) else None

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


class Amended:
    """Diagnostics with some parts replaced, each by what a function gives when it is asked for."""

    def __init__(self, original: Diagnostics, **parts: Callable[[], Any]) -> None:
        self._original, self._parts = original, parts

    def __getattr__(self, name: str) -> Any:
        return self._parts[name]() if name in self._parts else getattr(self._original, name)


def truncated(solution: Solution, rank: int, *, uncorrelated: bool) -> Solution:
    """Return the solution at a lower rank. Only uncorrelated codes add their errors when lost."""
    (encoder, decoder, values), whole = solution.factors, solution.diagnostics
    lost = decoder[rank : None if uncorrelated else rank]

    def error_pattern() -> Array:
        drops = np.maximum(-np.diff(whole.known_risks)[rank:][: len(lost)], 0)
        return whole.error_pattern + drops @ squares(lost[: len(drops)])

    diagnostics = Amended(
        whole,
        risk=lambda: at_rank(whole.known_risks, rank),
        expected_error=lambda: at_rank(whole.expected_curve, rank),
        error_pattern=error_pattern,
    )
    factors = Factors(encoder[:, :rank], decoder[:rank], values[:rank])
    return replace(solution, matrix=factors, diagnostics=diagnostics)


def materialised(solution: Solution) -> Solution:
    """Return the solution with everything worked out, and the statistics let go."""
    parts = (getattr(solution.diagnostics, name) for name in StoredDiagnostics._fields)
    matrix: Factors | Unfactored = solution.factors
    if solution.filter is not None:
        matrix = Unfactored(solution.matrix.product, solution.factors, solution.filter)
    return replace(solution, diagnostics=StoredDiagnostics(*parts), matrix=matrix)
