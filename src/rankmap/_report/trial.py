"""All that a report needs to know about the test samples, from one pass over them."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import closing, nullcontext
from itertools import chain
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

import numpy as np

from rankmap._data import arrays, threads
from rankmap._data.arrays import Array, column_squares, squares
from rankmap._io.ahead import map_ahead
from rankmap._maps.evaluation import Sums
from rankmap._report.similarity import ssim
from rankmap._report.tasks import AnySizeTask, RankedTask, Task, any_size_task, ranked_tasks
from rankmap.plot._pairs import AnySizePairs, Pairs, trimmed
from rankmap.plot._windows import detail, in_words, richest_window, window_sides

if TYPE_CHECKING:
    from rankmap.operators import Operator

MAP, OTHER = "this map", "the other method"
_TYPICAL = 4
_FEWEST_PARTS = 12  # A paired test on fewer has too little power.
_MOST_THREADS = 4  # More would wait for the one that reads and adds up, each holding a block.

T = TypeVar("T", bound=Task)


class Block(NamedTuple):
    """Consecutive samples of one shape, and each method's outputs for them."""

    first: int
    inputs: Array
    targets: Array
    outputs: dict[str, Array]
    bars: Array | None


class Case(NamedTuple):
    """A sample worth showing, or a part of one."""

    number: int
    targets: Array
    outputs: dict[str, Array]
    inputs: Any = None
    bars: Array | None = None
    place: str = ""


def _flat(samples: Array) -> Array:
    return samples.reshape(len(samples), -1)


def _root_mean(sums: Array, counts: Array) -> Array:
    """Return NaN where there is nothing to average."""
    return np.sqrt(sums / np.where(counts, counts, np.nan))


class Trial(Generic[T]):
    """Each method's error on each test sample of one task, and the few samples worth showing."""

    worst_count = 4

    def __init__(self, task: T, count: int, parts: int = 1) -> None:
        self.task, self.count = task, count
        methods = [MAP, *task.usual, *task.trivial, *[OTHER] * (task.rival is not None)]
        self.squares = {method: np.zeros((count, parts)) for method in methods}
        """The squared errors, summed over each of the strips that a sample is cut into."""
        self.sizes, self._energy = np.zeros(count), np.zeros(count)
        self._covered, self._barred = np.zeros(count, int), np.zeros(count, int)
        self._typical = set(np.linspace(0, count - 1, _TYPICAL).round().astype(int).tolist())
        self._kept: dict[int, Case] = {}
        self.low, self.high = np.inf, -np.inf

    def run(self, first: int, sides: tuple[Array, Array]) -> Block:
        """Run every method on a block, and note its errors. Threads may call this at once."""
        task, (inputs, targets) = self.task, sides[::-1] if self.task.is_reversed else sides
        span, (own, bars) = slice(first, first + len(inputs)), task.run(inputs)
        methods = {**task.usual, **task.trivial}
        outputs = {MAP: own} | {name: method(inputs) for name, method in methods.items()}
        if task.rival is not None:
            outputs[OTHER] = task.rival(first, targets)
        outputs = {name: trimmed(values, targets.shape[1:]) for name, values in outputs.items()}
        own, bars = outputs[MAP], None if bars is None else trimmed(bars, targets.shape[1:])
        gaps = np.isnan(targets) if np.isnan(targets.sum()) else None
        for method, values in outputs.items():
            self.squares[method][span] = self._summed(values - targets, gaps)
        self._energy[span] = self._summed(targets, gaps).sum(axis=1)
        self.sizes[span] = self._sizes(targets, gaps)
        if bars is not None:
            self._covered[span] = _flat(abs(own - targets) <= 2 * bars).sum(axis=1)
            self._barred[span] = own[0].size if gaps is None else _flat(~gaps).sum(axis=1)
        return Block(first, inputs, targets, outputs, bars)

    def _sizes(self, samples: Array, gaps: Array | None) -> Any:
        """Return how many values of each sample count, or their total weight."""
        if gaps is not None:
            return self._summed(np.ones(samples.shape), gaps).sum(axis=1)
        return samples[0].size if self.task.weights is None else self.task.weights.sum()

    def _summed(self, values: Array, gaps: Array | None) -> Array:
        weights = self.task.weights
        rows = _flat(values if gaps is None else np.where(gaps, 0, values))
        rows = rows if weights is None else rows * np.sqrt(weights)
        strips = np.array_split(rows, self.squares[MAP].shape[1], axis=1)
        wide = np.result_type(values, float)
        return np.column_stack([column_squares(np.asarray(each, wide).T) for each in strips])

    def add(self, block: Block) -> None:
        """Take in a block that has run. Blocks come in order, from one thread."""
        levels = abs(block.targets) if arrays.is_complex(block.targets) else block.targets
        self.low = np.fmin.reduce(levels, None, initial=self.low)
        self.high = np.fmax.reduce(levels, None, initial=self.high)
        fresh = range(block.first, block.first + len(levels))
        worst = self._worst([*self._kept, *fresh])
        self._kept = {
            number: self._kept.get(number) or self._case(block, number)
            for number in sorted({*worst, *self._typical})
            if number < fresh.stop
        }

    def _case(self, block: Block, number: int) -> Case:
        at = number - block.first
        outputs = {method: values[at].copy() for method, values in block.outputs.items()}
        return Case(number, block.targets[at].copy(), outputs, block.inputs[at].copy())

    def _worst(self, numbers: Sequence[int]) -> list[int]:
        order = np.argsort(-self.errors(MAP, numbers), kind="stable")
        return [numbers[at] for at in order[: self.worst_count]]

    @property
    def cases(self) -> tuple[list[Case], int]:
        """Evenly spaced samples followed by the worst ones, and how many the former are."""
        worst = self._worst(list(self._kept))
        typical = [number for number in self._kept if number not in worst]
        return [self._kept[number] for number in typical + worst], len(typical)

    def errors(self, method: str, numbers: Sequence[int] | slice = slice(None)) -> Array:
        """Return the mean squared error of each sample's values."""
        sizes = self.sizes[numbers]
        return self.squares[method][numbers].sum(axis=1) / np.where(sizes, sizes, 1)

    def rms(self, method: str = MAP) -> float:
        return math.sqrt(self.squares[method].sum() / self.sizes.sum())

    @property
    def target_rms(self) -> float:
        return math.sqrt(self._energy.sum() / self.sizes.sum())

    @property
    def coverage(self) -> float | None:
        """The share of values whose error is within two error bars, if there are any."""
        return float(self._covered.sum() / self._barred.sum()) if self._barred.any() else None


class RankedTrial(Trial[RankedTask]):
    """Also the errors by rank and by column."""

    def __init__(self, task: RankedTask, count: int) -> None:
        super().__init__(task, count)
        self._waiting: dict[int, Sums] = {}
        self.sums: Sums
        self.head: Block

    def run(self, first: int, sides: tuple[Array, Array]) -> Block:
        block = super().run(first, sides)
        outputs = block.outputs[MAP]
        encoded = outputs if self.task.is_reversed else block.inputs
        self._waiting[first] = self.task.evaluator.sums(encoded, block.targets, outputs)
        return block

    def add(self, block: Block) -> None:
        super().add(block)
        sums = self._waiting.pop(block.first)
        if block.first:
            self.sums = Sums.total([self.sums, sums])
        else:
            self.sums, self.head = sums, block

    def rms_of(self, differences: Array) -> Array:
        """Return the weighted RMS of each sample."""
        gaps = np.isnan(differences)
        return _root_mean(self._summed(differences, gaps)[:, 0], self._sizes(differences, gaps))

    @property
    def low_rank_rms(self) -> Array:
        """The error at rank 0, 1, 2, …"""
        return np.sqrt(self.sums.by_rank / self.sizes.sum())

    @property
    def rms_by_rank(self) -> Array:
        """The same, but last the map's own, which may reach where no rank's vectors do."""
        return np.append(self.low_rank_rms[:-1], self.rms())

    @property
    def column_rms(self) -> Array:
        return _root_mean(self.sums.misses, self.sums.known)

    @property
    def column_deviations(self) -> Array:
        """The standard deviation of each of the targets' values."""
        return _root_mean(self.sums.about_own_mean, self.sums.known)


class AnySizeTrial(Trial[AnySizeTask]):
    """Also each sample's SSIM. Of the samples worth showing, it keeps crops."""

    worst_count = 2

    def __init__(self, task: AnySizeTask, count: int) -> None:
        super().__init__(task, count, parts=-(-_FEWEST_PARTS // count))
        self.similarities = {method: np.zeros(count) for method in self.squares}

    def run(self, first: int, sides: tuple[Array, Array]) -> Block:
        block, task = super().run(first, sides), self.task
        peak = task.peak or 1.0
        if peak == np.iinfo(np.uint16).max:
            # Cameras seldom fill 16 bits, and against that range every method would score 1.
            peak = np.maximum(np.ptp(_flat(block.targets), axis=1), 255)
        for method, values in block.outputs.items():
            found = ssim(values, block.targets, peak, task.axes)
            self.similarities[method][first : first + len(found)] = found
        return block

    def _case(self, block: Block, number: int) -> Case:
        at, axes = number - block.first, self.task.axes
        truth = block.targets[at]
        shape = truth.shape[:axes]
        # The crop must not depend on how well the map does, unless to show it at its worst.
        if number in self._typical:
            interest = detail(truth, axes)
        else:
            interest = squares(block.outputs[MAP][at] - truth).reshape(*shape, -1).sum(axis=-1)
        window = richest_window(interest, window_sides(shape))
        outputs = {method: values[at][window].copy() for method, values in block.outputs.items()}
        bars = None if block.bars is None else block.bars[at][window].copy()
        return Case(number, truth[window].copy(), outputs, None, bars, in_words(window, shape))


def run_trials(
    pairs: Pairs | AnySizePairs, compare: Any = None, operator: Operator | None = None
) -> list[Any]:
    """Try each of the model's tasks, beside another method's predictions if there are any."""
    blocks = pairs.blocks()
    head = next(blocks)
    trials: list[Trial[Any]]
    if isinstance(pairs, Pairs):
        trials = [
            RankedTrial(task, len(pairs)) for task in ranked_tasks(pairs, head, compare, operator)
        ]
    else:
        trials = [AnySizeTrial(any_size_task(pairs, head, compare), len(pairs))]
    # Many small blocks run best on threads of their own, and large samples on the model's.
    is_threaded = isinstance(pairs, Pairs) and len(pairs) > len(head[0])
    workers = min(threads.thread_count(), _MOST_THREADS) if is_threaded else 1

    def run(numbered: tuple[int, tuple[Array, Array]]) -> list[Block]:
        return [trial.run(*numbered) for trial in trials]

    with (
        threads.reporter.get()("Report", len(pairs)) as advance,
        threads.serial_blas() if is_threaded else nullcontext(),
        closing(map_ahead(run, _numbered(chain([head], blocks)), workers)) as results,
    ):
        for each in results:
            for trial, block in zip(trials, each, strict=True):
                trial.add(block)
            advance(len(block.inputs))
    if not trials[0].sizes.any():
        raise ValueError("every target is missing, so there is no error to measure.")
    return trials


def _numbered(blocks: Iterator[tuple[Array, Array]]) -> Iterator[tuple[int, tuple[Array, Array]]]:
    first = 0
    for sides in blocks:
        yield first, sides
        first += len(sides[0])
