"""A problem with its moments put in and its automatic settings chosen."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from rankmap._data.arrays import Array, squares
from rankmap._fit.factorise import Factorisation, factorise
from rankmap._fit.least_squares import LeastSquares
from rankmap._linalg.svd import Product
from rankmap._maps.ranks import rank_for_share, tail_sums
from rankmap._maps.solution import Factors
from rankmap._moments.statistics import Statistics


class RiskByRank(NamedTuple):
    """The sum of squared errors at full rank, and what leaving out each decoder row adds."""

    floor: float
    drops: Array
    decoder: Product


@dataclass(frozen=True, eq=False, kw_only=True)
class Posed:
    statistics: Statistics
    least_squares: LeastSquares
    affine: bool
    input_mean: Array
    output_mean: Array
    rank: int | float | None
    ridge: float = 0.0
    ridge_is_noise: bool = False
    """Noise on the inputs is part of the error, while a penalty is not."""
    omitted: float = 0.0
    """The targets' sum of squares that the rows leave out."""
    chosen: dict[str, float] = field(default_factory=dict)
    curves: dict[str, Array] = field(default_factory=dict)
    searched: bool = False
    """Whether a setting was chosen from the spectrum."""
    is_real: bool = False
    """Whether complex inputs stand as real and imaginary parts by turns, for real outputs."""

    def at_its_rank(self) -> tuple[int | None, Factorisation]:
        """Return the rank, with a share turned into a number, and the best map of that rank."""
        rank = self.rank
        rank = rank_for_share(self.risk_curve, rank) if isinstance(rank, float) else rank
        return rank, self.factorise(rank)

    def factorise(self, rank: int | None) -> Factorisation:
        searched = self.searched or isinstance(self.rank, float)
        return self.per_sample(factorise(self.least_squares, self.ridge, rank, searched=searched))

    def per_sample(self, found: Factorisation) -> Factorisation:
        """Return the factorisation with singular values that do not grow with the count."""

        def factors() -> Factors:
            encoder, decoder, values = found.factors()
            return Factors(encoder, decoder, values / math.sqrt(self.statistics.count))

        return found._replace(factors=factors)

    @cached_property
    def risk_by_rank(self) -> RiskByRank:
        spectrum = self.least_squares.spectrum
        discarded, svd = spectrum.filters(self.ridge)[1], spectrum.whitened_svd(self.ridge)
        floor, drops = spectrum.residual_squares.sum() + self.omitted, svd.values**2
        if self.ridge:
            floor += (discarded if self.ridge_is_noise else discarded**2) @ spectrum.energy
        if self.ridge and not self.ridge_is_noise:
            drops = (1 + discarded) @ squares(svd.left) * drops
        return RiskByRank(floor, drops, svd.right)

    @property
    def risk_curve(self) -> Array:
        floor, drops, _ = self.risk_by_rank
        return (floor + tail_sums(drops)) / self.statistics.count
