"""The map from samples to themselves, which needs only their leading axes."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from rankmap._data.arrays import Array, adjoint, weighted_squares
from rankmap._fit.diagnostics import Diagnostics, SignalDiagnostics
from rankmap._fit.factorise import Factorisation, factorise
from rankmap._fit.least_squares import LeastSquares
from rankmap._fit.left_out import PosedSignal
from rankmap._fit.posed import Posed
from rankmap._fit.problems.base import Problem
from rankmap._linalg import lapack
from rankmap._linalg.tolerances import FEW_DIGITS
from rankmap._maps.leverage import Leverage
from rankmap._maps.ranks import tail_sums
from rankmap._moments.gather import Copies
from rankmap._moments.gathered import Gathered

_LARGE, _LOW_SHARE = 2000, 1 / 8
"""From this size, and up to this share of it as the rank, the whole spectrum costs far more than
the fit, and tells little more about its errors."""


def _is_low(rank: object, size: float) -> bool:
    return isinstance(rank, int) and size >= _LARGE and 0 < rank <= _LOW_SHARE * size


@dataclass(frozen=True, eq=False, kw_only=True)
class PosedAutoencoder(PosedSignal):
    def at_its_rank(self) -> tuple[int | None, Factorisation]:
        found = self.per_sample(factorise(self.least_squares, 0.0, self.rank))
        is_share = isinstance(self.rank, float)
        return len(found.factors().singular_values) if is_share else self.rank, found  # type: ignore[return-value]


class LeadingDiagnostics(Diagnostics):
    """Diagnostics from the map's own axes. Its curves end at its rank, except `risk_curve`."""

    @cached_property
    def known_risks(self) -> Array:
        return self.risk + tail_sums(self.found.factors().singular_values ** 2)

    @cached_property
    def risk_curve(self) -> Array:
        rest = self.posed.risk_curve[len(self.known_risks) :]
        return np.append(self.known_risks, np.minimum(rest, self.risk))

    @cached_property
    def expected_curve(self) -> Array:
        used = np.arange(len(self.known_risks)) + self.posed.affine
        return self.known_risks / (1 - used / self.posed.statistics.independent_count) ** 2

    @cached_property
    def error_pattern(self) -> Array:
        _, decoder, values = self.found.factors()
        variances = self.posed.least_squares.input_squares / self.posed.statistics.count
        return np.maximum(variances - weighted_squares(values**2, decoder), FEW_DIGITS * variances)

    @cached_property
    def leverage(self) -> Leverage:
        statistics, affine = self.posed.statistics, self.posed.affine
        freedom = statistics.independent_count - affine
        typical = (statistics.inputs + affine) / max(freedom - statistics.inputs, 1)
        return self._leverage_by_novelty(typical, freedom)

    def _scaled_axes(self, scales: Array, count: int) -> tuple[Array, Array]:
        # Any axes with uncorrelated coordinates serve, so one step of iteration is enough.
        rows = self.posed.least_squares.rows.inputs
        own = self.found.factors().decoder[:count]
        others = np.random.default_rng(0).standard_normal((count - len(own), len(scales)))
        codes = np.linalg.qr(rows @ adjoint(np.vstack([own, others * scales])))[0]
        axes = adjoint(np.linalg.qr(adjoint(adjoint(codes) @ rows * scales))[0])
        _, values, turn = lapack.svd(rows @ adjoint(axes * scales))
        is_real = values > FEW_DIGITS * values[0]
        return values[is_real], turn[is_real] @ axes


@dataclass(frozen=True, eq=False, kw_only=True)
class AutoencoderProblem(Problem):
    kind = "autoencoder"
    defaults: ClassVar[dict[str, Any]] = {"rank": None, "affine": True}
    diagnostics = SignalDiagnostics
    copies = Copies(6, 0, 6)

    @classmethod
    def copies_at(cls, rank: object, size: int) -> Copies:
        return Copies(3, 0, 5) if _is_low(rank, size) else cls.copies

    @property
    def is_direct(self) -> bool:
        return self.rank is not None

    def pose(self, gathered: Gathered) -> PosedAutoencoder:
        statistics, mean = gathered.forward, self.affine * gathered.forward.mean
        return PosedAutoencoder(
            statistics=statistics,
            least_squares=LeastSquares.of(statistics, self.affine),
            samples=None,
            affine=self.affine,
            input_mean=mean,
            output_mean=mean,
            rank=self.given_rank,
        )

    def diagnose(self, posed: Posed, rank: int | None, found: Factorisation) -> Diagnostics:
        usual = super().diagnose(posed, rank, found)
        statistics, leading = posed.statistics, LeadingDiagnostics(posed, rank, found)
        if _is_low(rank, min(statistics.inputs, statistics.samples)) and leading.quick_risk:
            return leading if _is_low(rank, statistics.independent_count) else usual
        return usual
