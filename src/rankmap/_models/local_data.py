"""Reading a local map's training pieces, and turning them into pairs in working units."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from math import log10, prod
from typing import NamedTuple

import numpy as np

from rankmap._data.arrays import Array, Shape
from rankmap._data.memory import require_memory
from rankmap._data.threads import reporter
from rankmap._local.cascade import Units
from rankmap._local.pieces import HELD_OUT_VALUES, Piece, choose_pieces, in_batches
from rankmap._local.training import Pair, TrainingSet
from rankmap._maps.noise import Noise
from rankmap._models.local_problem import LocalProblem
from rankmap._models.local_samples import Collection

ENOUGH_VALUES = 2**21
"""Fewer clean values than this are observed several times over, with other noise."""
MOST_REPEATS = 8
_LEAST_SIDE = 32
_BYTES_PER_VALUE = 48
_FEWEST_LEVELS = 32
"""Nobody would round observations whose range is narrower."""


class Given(NamedTuple):
    """A batch of pieces as they were read. Observations that are to be simulated are None."""

    observed: Array | None
    target: Array


@dataclass(frozen=True, eq=False)
class Pieces:
    problem: LocalProblem
    training: list[Given]
    held_out: list[Given]

    @classmethod
    def read(
        cls,
        problem: LocalProblem,
        observed: Collection | None,
        targets: Collection,
        rng: np.random.Generator,
    ) -> Pieces:
        factors, per_place = problem.factors, prod(problem.factors) * max(problem.channels, 1)
        shapes = _shared_lengths(problem, observed, targets)
        training, held_out = choose_pieces(shapes, per_place, _least_side(problem), rng)
        pieces = sorted({*training, *held_out})
        needed = _BYTES_PER_VALUE * per_place * sum(prod(piece.lengths) for piece in pieces)
        require_memory(needed, "fitting a local map", "Use fewer or smaller samples.")

        read: dict[Piece, Given] = {}
        with reporter.get()("Read", len({piece.sample for piece in pieces})) as advance:
            for index, group in groupby(pieces, lambda piece: piece.sample):
                target, seen = targets.sample(index), observed.sample(index) if observed else None
                for piece in group:
                    where = () if problem.is_fixed else piece.slices((1,) * problem.axes)
                    # Copies, since a view would keep its whole sample in memory.
                    wanted = target.read(piece.slices(factors)).copy()
                    read[piece] = Given(seen.read(where).copy() if seen else None, wanted)
                advance(1)

        def batches(chosen: list[Piece]) -> list[Given]:
            result = []
            for places in in_batches([piece.lengths for piece in chosen], per_place):
                seen, wanted = zip(*(read.pop(chosen[i]) for i in places), strict=True)
                given = problem.as_batch(np.stack(seen), observed=True) if observed else None
                result.append(Given(given, problem.as_batch(np.stack(wanted))))
            return [result[i] for i in rng.permutation(len(result))]

        found = batches(training)
        _require_real(problem, found[0])
        if held_out:
            return cls(problem, found, batches(held_out))
        if observed is not None:
            raise ValueError("one pair leaves none to hold out. Give at least two.")
        # A lone sample that cannot be cut is judged by its mirror image.
        mirrored = np.flip(found[0].target, tuple(range(1, problem.axes + 1)))
        return cls(problem, found, [Given(None, mirrored)])

    def with_rounding(self) -> Pieces:
        """Return these with the noise of rounding, if the samples are blurred whole numbers.

        Their blurred versions come as whole numbers too, and an exact inverse would amplify that.
        """
        from rankmap.operators import Downsample

        problem, clean = self.problem, self.training[0].target
        if clean.dtype.kind not in "iu" or problem.is_fixed or type(problem.operator) is Downsample:
            return self
        if np.ptp(problem.observe(clean)) < _FEWEST_LEVELS:
            return self
        return replace(self, problem=replace(problem, noise=Noise(np.array(12**-0.5))))

    @property
    def values(self) -> int:
        return sum(batch.target.size for batch in self.training)

    def peak(self) -> float:
        """Return the peak of a PSNR: the largest value of 8 or 16 bits, or else the range."""
        targets = [batch.target for batch in (*self.training, *self.held_out)]
        low, high = min(float(t.min()) for t in targets), max(float(t.max()) for t in targets)
        if all(target.dtype.kind == "u" and target.itemsize <= 2 for target in targets):
            return float(max(np.iinfo(target.dtype).max for target in targets))
        return high - low or abs(high) or 1.0

    def units(self, rng: np.random.Generator) -> tuple[Units, Units]:
        """Return those of the inputs and the outputs, in which the targets have a spread of 1."""
        problem, some = self.problem, [*self.training[:8], *self.held_out]
        targets = np.concatenate([b.target.reshape(-1, b.target.shape[-1])[::3] for b in some])
        if (size := max(float(targets.max()), -float(targets.min()))) and abs(log10(size)) > 140:
            raise ValueError(
                f"the targets reach {size:.3g}, too large or too small to square. Use other units."
            )
        mean = targets.mean(axis=0, dtype=float)
        # Constant targets have no spread, and then the observations' noise gives the scale.
        seen = self._observed(some[0], rng)
        spread = np.sqrt(np.mean((targets - mean) ** 2))
        spread = spread if spread > 1e-12 * abs(mean).max() else seen.std() or 1.0
        scale = np.full(len(mean), spread)
        inputs = outputs = Units(mean, scale)
        # An operator that the data step applies must hold between the working values too.
        if problem.is_fixed:
            inputs, outputs = Units(np.zeros(1), scale[:1]), Units(0 * mean, scale)
        elif (kernel := getattr(problem.operator, "kernel", None)) is not None:
            mean = mean * (getattr(problem.operator, "mode", None) != "constant")
            inputs, outputs = Units(mean * kernel.sum(), scale), Units(mean, scale)
        elif problem.operator is not None or problem.noise is None:
            pairs = [(self._observed(batch, rng), batch.target) for batch in some]
            return _matched_units(pairs, outputs, problem.factors), outputs
        if problem.noise is None:
            pairs = [(self._observed(b, rng).real, problem.observe(b.target).real) for b in some]
            inputs = _matched_units(pairs, inputs, (1,) * (seen.ndim - 2))
        return inputs, outputs

    def _observed(self, batch: Given, rng: np.random.Generator) -> Array:
        if batch.observed is None:
            return self.problem.simulate(batch.target, rng)
        return batch.observed

    def training_set(self, inputs: Units, outputs: Units, rng: np.random.Generator) -> TrainingSet:
        problem, is_simulated = self.problem, self.problem.noise is not None

        def pair(batch: Given, rng: np.random.Generator) -> Pair:
            return inputs.to_working(self._observed(batch, rng)), outputs.to_working(batch.target)

        def varied(batch: Given, rng: np.random.Generator) -> Pair:
            if problem.is_fixed:
                return pair(batch, rng)
            # With no noise to draw afresh, a turned image is the next best thing to a new one.
            if not problem.is_noisy and problem.axes > 1:
                batch = Given(None, _turned(batch.target, rng))
            return pair(_shifted(batch, problem.factors, rng), rng)

        def repeated(batches: list[Given], enough: int) -> list[Given]:
            values = sum(batch.target.size for batch in batches)
            return batches * (min(max(enough // values, 1), MOST_REPEATS) if is_simulated else 1)

        def draws() -> Sequence[Callable[[], Pair]]:
            return [partial(varied, batch, rng.spawn(1)[0]) for batch in training]

        training = repeated(self.training, ENOUGH_VALUES)
        held_out = [pair(batch, rng) for batch in repeated(self.held_out, HELD_OUT_VALUES // 4)]
        samples = sum(len(batch.target) for batch in training)
        return TrainingSet(draws, samples, self.values, held_out, not is_simulated)


def _least_side(problem: LocalProblem) -> int | None:
    """Return the side of a piece that is not all border, or None if samples must stay whole."""
    if problem.is_fixed:
        return None
    taps = max(np.shape(getattr(problem.operator, "kernel", [1])))
    return max(_LEAST_SIDE, min(16 * (taps - 1), 100 + 4 * taps))


def _shared_lengths(
    problem: LocalProblem, observed: Collection | None, targets: Collection
) -> list[Shape]:
    """Return the observed lengths of the part of each sample that both sides have."""
    lengths = np.array([shape[: problem.axes] for shape in targets.shapes]) // problem.factors
    if observed is not None and not problem.is_fixed:
        lengths = np.minimum(lengths, [shape[: problem.axes] for shape in observed.shapes])
    return list(map(tuple, lengths.tolist()))


def _turned(batch: Array, rng: np.random.Generator) -> Array:
    """Return images or volumes mirrored at random, and perhaps with rows and columns swapped."""
    swap, *flips = rng.integers(2, size=batch.ndim - 1)
    batch = np.flip(batch, tuple(1 + np.flatnonzero(flips)))
    return batch.swapaxes(-2, -3) if swap and min(batch.shape[-3:-1]) >= _LEAST_SIDE else batch


def _shifted(batch: Given, factors: Shape, rng: np.random.Generator) -> Given:
    """Return a batch less a random margin, so that grids and operators meet it in other places."""
    lengths = np.array(batch.target.shape[1:-1])
    has_room = lengths >= 8 * np.array(factors)
    if batch.observed is not None:
        cuts = rng.integers(2, size=len(factors)) * has_room
        seen = batch.observed[:, *(slice(cut, None) for cut in cuts)]
        return Given(seen, batch.target[:, *(slice(cut, None) for cut in cuts * factors)])
    starts = rng.integers(2 * np.array(factors)) * has_room
    stops = lengths - (lengths - starts) % factors
    return Given(None, batch.target[:, *map(slice, starts, stops)])


def _require_real(problem: LocalProblem, batch: Given) -> None:
    if any(side is not None and side.dtype.kind == "c" for side in batch[problem.is_fixed :]):
        raise ValueError(
            "a local map restores real values. Put the real and imaginary parts on a last axis, "
            "as two channels, or take the magnitude."
        )


def _block_means(batch: Array, block: Shape) -> Array:
    counts = [length // side for length, side in zip(batch.shape[1:], block, strict=False)]
    split = [n for pair in zip(counts, block, strict=True) for n in pair]
    whole = batch[:, *(slice(n * side) for n, side in zip(counts, block, strict=True))]
    means = whole.reshape(len(batch), *split, -1).mean(tuple(range(2, len(split) + 1, 2)), float)
    return means.reshape(-1, batch.shape[-1])


def _matched_units(pairs: Sequence[Pair], outputs: Units, factors: Shape) -> Units:
    """Return units that put inputs on their targets' scale, as for a shorter exposure."""
    side = round(64 ** (1 / len(factors)))  # Means of this many values have little noise.
    blocks = [tuple(min(side, n) for n in seen.shape[1:-1]) for seen, _ in pairs]
    seen = np.concatenate([_block_means(pair[0], b) for pair, b in zip(pairs, blocks, strict=True)])
    larger = (tuple(np.multiply(block, factors).tolist()) for block in blocks)
    wanted = np.concatenate(
        [_block_means(pair[1], b) for pair, b in zip(pairs, larger, strict=True)]
    )
    given, centred = seen - seen.mean(axis=0), wanted - wanted.mean(axis=0)
    cross = (given * centred).mean(axis=0)
    gain = np.divide(cross, centred.var(axis=0), out=np.ones_like(cross), where=cross != 0)
    offset = seen.mean(axis=0) + gain * (outputs.offset - wanted.mean(axis=0))
    matched = Units(offset, gain * outputs.scale)
    errors = [
        np.mean((u.to_working(seen) - outputs.to_working(wanted)) ** 2) for u in (matched, outputs)
    ]
    return matched if errors[0] < errors[1] / 2 else outputs
