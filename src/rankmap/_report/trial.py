"""All that a report needs to know about the test samples, from one pass over them."""

from __future__ import annotations

from contextlib import closing, nullcontext
from typing import Any, NamedTuple

import numpy as np

from rankmap._data import arrays, threads
from rankmap._data.arrays import Array, adjoint, column_squares, squares
from rankmap._data.samples import Batch, Samples, same_space
from rankmap._io.ahead import map_ahead
from rankmap._maps.ranks import errors_by_rank
from rankmap._models import LowRankMap
from rankmap._report.tasks import Task, tasks_of
from rankmap.plot._cases import Pairs, read_finite

WORST = TYPICAL = 4
_MOST_THREADS = 4  # More would wait for the one that reads and adds up, each holding a block.


class Block(NamedTuple):
    """Some samples, in their own shapes."""

    numbers: Array
    inputs: Array
    targets: Array
    outputs: Array
    others: Array
    """Another method's outputs. Without one, it has no columns."""

    def take(self, rows: Array) -> Block:
        return Block(*(part[rows] for part in self))

    def then(self, other: Block) -> Block:
        return Block(*map(np.concatenate, zip(self, other, strict=True)))


class Trial:
    """Sums over the test samples of one task, and the few samples worth showing."""

    def __init__(self, task: Task, count: int, rival: Samples | None) -> None:
        self.task, self.count, self.rival = task, count, rival
        size = task.targets.size
        self._scales = np.ones(size) if task.weights is None else np.sqrt(task.weights)
        self._axes = task.vectors if task.weights is None else task.vectors * self._scales
        self._typical = np.linspace(0, count - 1, TYPICAL).round().astype(int)
        self._kept: Block | None = None
        self._shift: Array | None = None
        self._drift: Array | float = 0.0
        self._about_shift = np.zeros(size)
        self._by_rank = np.zeros(len(task.vectors) + 1)
        self._column_errors = np.zeros(size)
        self._energy = self._unchanged = 0.0
        self._covered = 0

        self.errors = np.zeros(count)
        """The mean squared error of each sample's values."""
        self.rival_errors = np.zeros(count)
        self.low, self.high = np.inf, -np.inf
        self.head: Block

    def mean_squares(self, differences: Array) -> Array:
        """Return the weighted mean square of each sample."""
        rows = differences.reshape(len(differences), -1)
        return column_squares(self._weighted(rows).T) / self._volume

    def _weighted(self, rows: Array) -> Array:
        return rows if self.task.weights is None else rows * self._scales

    @property
    def _volume(self) -> float:
        return float(self._scales @ self._scales)

    def run(self, start: int, sides: tuple[Array, Array]) -> tuple[Block, Array]:
        """Return a block and its error at each rank. Threads may call this at once."""
        task = self.task
        inputs, targets = sides[::-1] if task.is_reversed else sides
        stop, others = start + len(inputs), np.empty((len(inputs), 0))
        if self.rival is not None:
            others = read_finite(self.rival, start, stop, task.targets)
        block = Block(np.arange(start, stop), inputs, targets, task.run(inputs), others)
        truth, outputs = (
            self._weighted(part.reshape(len(inputs), -1) - task.offset)
            for part in (targets, block.outputs)
        )
        return block, errors_by_rank(outputs @ adjoint(self._axes), truth, self._axes)

    def add(self, block: Block, by_rank: Array) -> None:
        task, (numbers, inputs, targets, outputs, others) = self.task, block
        if self.rival is not None:
            self.rival_errors[numbers] = self.mean_squares(others - targets)
        truth = targets.reshape(len(numbers), -1)
        misses = outputs.reshape(truth.shape) - truth
        self.errors[numbers] = self.mean_squares(misses)
        self._column_errors += column_squares(misses)
        if task.std is not None:
            self._covered += int(np.count_nonzero(abs(misses) <= 2 * task.std))
        self._by_rank += by_rank

        self._energy += self.mean_squares(truth).sum()
        if task.keeps_its_space:
            self._unchanged += self.mean_squares(inputs - targets).sum()
        if self._shift is None:
            self.head = block
            self._shift = truth.mean(axis=0) if task.training_mean is None else task.training_mean
        centred = truth - self._shift
        self._drift += centred.sum(axis=0)
        self._about_shift += column_squares(centred)
        levels = abs(truth) if arrays.is_complex(truth) else truth
        self.low, self.high = min(self.low, levels.min()), max(self.high, levels.max())

        fresh = self._worth_showing(block)
        self._kept = fresh if self._kept is None else self._worth_showing(self._kept.then(fresh))

    def _worst(self, numbers: Array) -> Array:
        return np.argsort(-self.errors[numbers], kind="stable")[:WORST]

    def _worth_showing(self, block: Block) -> Block:
        typical = np.flatnonzero(np.isin(block.numbers, self._typical))
        return block.take(np.union1d(typical, self._worst(block.numbers)))

    @property
    def cases(self) -> tuple[Block, int]:
        """Evenly spaced samples followed by the worst ones, and how many the former are."""
        assert self._kept is not None
        worst = self._worst(self._kept.numbers)
        typical = np.setdiff1d(np.arange(len(self._kept.numbers)), worst)
        return self._kept.take(np.append(typical, worst)), len(typical)

    @property
    def rms(self) -> float:
        return float(np.sqrt(self.errors.mean()))

    @property
    def target_rms(self) -> float:
        return float(np.sqrt(self._energy / self.count))

    @property
    def rms_by_rank(self) -> Array:
        # A full solve also fills the operator's null space, which no rank's vectors reach.
        return np.append(np.sqrt(self._by_rank[:-1] / self.count / self._volume), self.rms)

    @property
    def column_rms(self) -> Array:
        return np.sqrt(self._column_errors / self.count)

    @property
    def column_deviations(self) -> Array:
        """The standard deviation of each of the targets' values."""
        about_shift = self._about_shift / self.count
        variances = about_shift - squares(self._drift / self.count)
        return np.sqrt(variances * (variances > 1e-14 * about_shift))

    @property
    def coverage(self) -> float:
        """The share of values whose error is within two error bars."""
        return self._covered / self.count / self.task.targets.size

    @property
    def baselines(self) -> dict[str, float]:
        """The RMS error of each trivial method."""
        if self.task.training_mean is None:
            means = {"the test samples' own mean": self.column_deviations}
        else:
            means = {"the training mean": np.sqrt(self._about_shift / self.count)}
        found = {name: self.mean_squares(each[None])[0] for name, each in means.items()}
        if self.task.keeps_its_space:
            found = {"the input unchanged": self._unchanged / self.count} | found
        return {name: float(np.sqrt(error)) for name, error in found.items()}


def run_trials(pairs: Pairs, compare: Any) -> list[Trial]:
    """Try each of the model's tasks, beside another method's predictions if there are any."""
    tasks = tasks_of(pairs.model)
    rivals = {} if compare is None else _rival(pairs, tasks, compare)
    trials = [Trial(task, len(pairs), rivals.get(task.name)) for task in tasks]
    width = sum(space.size for space in (tasks[0].inputs, tasks[0].targets))
    height = int(np.clip(2**22 // width, 1, 1024))
    workers = min(threads.thread_count(), _MOST_THREADS)

    def run(numbered: tuple[int, tuple[Array, Array]]) -> list[tuple[Block, Array]]:
        return [trial.run(height * numbered[0], numbered[1]) for trial in trials]

    # On a busy machine, BLAS's own threads spend most of a short product waiting for each other.
    with (
        threads.reporter.get()("Report", len(pairs)) as advance,
        threads.serial_blas() if len(pairs) > height else nullcontext(),
        closing(map_ahead(run, enumerate(pairs.blocks(height)), workers)) as blocks,
    ):
        for results in blocks:
            for trial, (block, by_rank) in zip(trials, results, strict=True):
                trial.add(block, by_rank)
            advance(len(block.numbers))
    return trials


def _rival(pairs: Pairs, tasks: list[Task], compare: Any) -> dict[str, Samples]:
    """Return the predictions under the name of the task that they are for."""
    model: LowRankMap = pairs.model
    shape = Samples.of(compare, "compare", scalars=True).shape
    # They stand beside what `predict` returns, unless only an operator's `solve` has their shape.
    task = next((task for task in tasks[::-1] if same_space(shape, task.targets.shape)), tasks[-1])
    samples = model._samples(compare, task.targets, "compare")
    return {task.name: Batch.of(pairs.batch.sides[0], samples).sides[1]}
