"""What every kind of problem has, and the chain from its moments to its map."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from rankmap._data.arrays import Array
from rankmap._data.space import Space
from rankmap._fit.diagnostics import Diagnostics
from rankmap._fit.factorise import Factorisation
from rankmap._fit.least_squares import times
from rankmap._fit.posed import Posed
from rankmap._maps.inversion import inverse_scales
from rankmap._maps.ranks import Rank
from rankmap._maps.solution import Factors, Solution, Unfactored, fix_phases
from rankmap._moments.gather import Copies
from rankmap._moments.gathered import Backward, Gathered

if TYPE_CHECKING:
    from rankmap._maps.noise import Noise
    from rankmap.operators import Operator


@dataclass(frozen=True, eq=False, kw_only=True)
class Problem:
    """The fields are checked settings, in which None stands for "auto"."""

    kind: ClassVar[str]
    defaults: ClassVar[dict[str, Any]]
    """The settings that users may give."""
    diagnostics: ClassVar[type[Diagnostics]]
    copies: ClassVar[Copies]
    """What a fit and its `save` hold at most. tests/estimators/test_memory.py measures that."""
    is_paired: ClassVar[bool] = False
    needs_both_directions: ClassVar[bool] = False
    observed: ClassVar[Literal["inputs", "outputs"] | None] = None
    """The side of the map that a known operator makes from the samples."""

    rank: Rank
    affine: bool = False
    operator: Operator | None = None
    as_matrix: Callable[[Operator], Operator] | None = None
    """How to measure the operator, if it holds code."""
    noise: Noise | None = None
    image_weights: Array | None = None
    data_weights: Array | None = None

    @classmethod
    def copies_at(cls, rank: object, size: int) -> Copies:
        """Return the copies for this rank, as given, and the lesser of samples and inputs."""
        return cls.copies

    @property
    def given_rank(self) -> int | float | None:
        return None if isinstance(self.rank, str) else self.rank

    @property
    def is_direct(self) -> bool:
        """Whether the solver needs nothing of the inputs' weakest directions."""
        return False

    def backward(self, spaces: tuple[Space, ...]) -> Backward:
        """Say which moments of the targets it needs, beyond those of the regression on them."""
        return "pairs" if self.needs_both_directions else None

    def pose(self, gathered: Gathered) -> Posed:
        raise NotImplementedError

    def observe(self, rows: Array) -> Array:
        """Return what the operator, if there is one, makes of flat rows."""
        return rows if self.operator is None else self.operator.apply(rows).reshape(len(rows), -1)

    def diagnose(self, posed: Posed, rank: int | None, found: Factorisation) -> Diagnostics:
        return self.diagnostics(posed, rank, found)

    def solve(self, gathered: Gathered) -> Solution:
        posed = self.pose(gathered)
        rank, found = posed.at_its_rank()
        scales = posed.least_squares.input_scales, posed.least_squares.target_scales

        def for_inputs(matrix: Array) -> Array:
            matrix = times(matrix.T, scales[0]).T
            return matrix[::2] - 1j * matrix[1::2] if posed.is_real else matrix

        def factors() -> Factors:
            encoder, decoder, values = found.factors()
            fix_phases(encoder, decoder)
            decoder = decoder if scales[1] is None else decoder * inverse_scales(scales[1])
            return Factors(for_inputs(encoder), decoder, values)

        if found.product is None:
            matrix: Factors | Unfactored = factors()
        else:
            first, *others = found.product
            matrix = Unfactored([for_inputs(first), *others], factors, found.filter)
        return Solution(
            matrix,
            posed.input_mean,
            posed.output_mean,
            self.diagnose(posed, rank, found),
            posed.chosen,
            posed.curves,
            posed.is_real,
            found.route.name,
        )
