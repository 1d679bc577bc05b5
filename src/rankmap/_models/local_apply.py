"""Applying a cascade to samples of any size, in bounded memory."""

from __future__ import annotations

import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from math import prod
from typing import Any

import numpy as np

from rankmap._data.arrays import Array, Shape
from rankmap._data.blas import thread_count
from rankmap._data.memory import require_memory
from rankmap._data.threads import reporter
from rankmap._io.lazy import extent, whole
from rankmap._local import crops
from rankmap._local.cascade import Cascade, Slices
from rankmap._local.deconvolution import Deconvolution
from rankmap._local.likeness import Likeness, UnlikeInputWarning
from rankmap._local.pieces import in_batches
from rankmap._local.tiles import WORKING_VALUES, Tile, tiles_of
from rankmap._local.workers import in_parallel
from rankmap._models.caller import outside_package
from rankmap._models.local_problem import LocalProblem
from rankmap._models.local_samples import Collection, Sample, finite

_BYTES_PER_VALUE = 80


def result_type(given: Any) -> np.dtype:
    """Return double precision for inputs that single precision cannot hold."""
    return np.empty(0, np.result_type(given, np.float32)).real.dtype


@dataclass(frozen=True, eq=False)
class Restorer:
    """One call of ``predict``. Its results are lists: the values and, if asked for, their bars."""

    problem: LocalProblem
    cascade: Cascade
    likeness: Likeness | None
    with_bars: bool
    _doubts: list[tuple[int, str]] = field(default_factory=list, init=False)

    def _working(self, samples: Array) -> Array:
        if samples.dtype.kind == "c" and not self.problem.is_fixed:
            raise ValueError("the input is complex, but this map was fitted for real values.")
        return self.cascade.inputs.to_working(self.problem.as_batch(samples, observed=True))

    @property
    def _mender(self) -> Deconvolution | None:
        """The first estimate, if an input may be a crop that breaks its border rule."""
        start = self.cascade.start
        return start if isinstance(start, Deconvolution) and start.lags.size else None

    def _windows(self, shape: Shape) -> list[crops.Window]:
        return crops.windows(self._mender, shape[: self.problem.axes]) if self._mender else []

    def _examine(self, window: crops.Window, values: Array) -> crops.Finding:
        assert self._mender
        return crops.examine(self._mender, window, self._working(values[None]))

    def restore(
        self,
        samples: Array,
        places: list[int],
        tile: Tile | None = None,
        findings: Sequence[crops.Finding] = (),
    ) -> list[Array]:
        """Restore whole samples, or a tile of one with the findings along that sample's borders."""
        observed = self._working(samples)
        if self.likeness is not None and (found := self.likeness.difference(observed)):
            self._doubts.append((places[found[0]], found[1]))
        if (start := self._mender) and tile:
            crops.mend(start, findings, observed, [parts[0] for parts in tile.reads])
        elif start:
            crops.mend(start, crops.examine_whole(start, observed), observed)
        keeps = tile.keeps if tile else ()
        results = self.cascade(observed, result_type(samples.dtype), self.with_bars, keeps)
        has_channels = len(self.problem.output_shape(samples.shape[1:])) > self.problem.axes
        return [each if has_channels else each[..., 0] for each in results]

    def warn(self, name: str | None = None) -> None:
        if self._doubts:
            place, difference = min(self._doubts)
            warnings.warn(
                f"{name or f'sample {place}'} has {difference}, so the result may be poor and its "
                "error bars wrong. Check its units, or fit a map for such inputs.",
                UnlikeInputWarning,
                stacklevel=outside_package(),
            )

    def _tiles(self, shape: Shape) -> list[Tile]:
        made, axes = self.problem.output_shape(shape), self.problem.axes
        if tiling := self.cascade.tiling:
            tiles = tiles_of(shape[:axes], max(self.problem.channels, 1), tiling)
        else:
            tiles = [Tile((), (), whole(made[:axes]), prod(made))]
        # A wide kernel and many stages can make the tiles of a volume very large.
        if (values := max(tile.size for tile in tiles)) > WORKING_VALUES:
            require_memory(
                _BYTES_PER_VALUE * values,
                f"restoring {values:,} values at once, as this map must,",
                "Use smaller samples, or fit with a smaller kernel or fewer stages.",
            )
        return tiles

    def _restore_tile(
        self, tile: Tile, values: Array, place: int, findings: list[crops.Finding]
    ) -> list[Array]:
        return [each[0] for each in self.restore(values[None], [place], tile, findings)]

    def tiled(self, sample: Sample, place: int = 0) -> Iterator[tuple[Slices, list[Array]]]:
        """Yield where each tile of one sample belongs, and its results, in row-major order."""
        tiles = self._tiles(sample.shape)
        findings = [self._examine(w, sample.read(w.reads)) for w in self._windows(sample.shape)]
        together = max(1, min(thread_count(), WORKING_VALUES // max(tile.size for tile in tiles)))
        for start in range(0, len(tiles), together):
            wave = tiles[start : start + together]
            # Only this thread reads, so the source need not be safe for others.
            read = [(tile, tile.read(sample.read)) for tile in wave]
            done = in_parallel(lambda job: self._restore_tile(*job, place, findings), read)
            for tile in wave:
                yield tile.fills, done.pop(0)

    def all(self, inputs: Collection) -> list[Any]:
        """Return the results as arrays, or for a sequence of samples as lists."""
        shapes, count = self.problem.output_shapes(inputs), 1 + self.with_bars
        needed = 4 * count * sum(map(prod, shapes))
        require_memory(needed, "the result", "Restore fewer at a time, or use predict_into.")
        is_large = {shape: len(self._tiles(shape)) > 1 for shape in inputs.distinct}
        results: list[Any] = [
            None if inputs.is_array else [None] * len(inputs) for _ in range(count)
        ]
        lock = threading.Lock()

        def keep(index: int, where: Any, parts: list[Array]) -> None:
            for side, part in enumerate(parts):
                if results[side] is None:
                    results[side] = np.empty((len(inputs), *shapes[0]), part.dtype)
                elif results[side][index] is None:
                    results[side][index] = np.empty(shapes[index], part.dtype)
                results[side][index][where] = part

        with reporter.get()("Apply", len(inputs)) as advance:

            def restore_batch(places: list[int]) -> None:
                with lock:
                    samples = inputs.stack(places)
                restored = self.restore(samples, places)
                with lock:
                    for index, *parts in zip(places, *restored, strict=True):
                        keep(index, ..., parts)
                advance(len(places))

            batches = in_batches(inputs.shapes, prod(self.problem.factors))
            small = [places for places in batches if not is_large[inputs.shapes[places[0]]]]
            in_parallel(restore_batch, small)
            for index, shape in enumerate(inputs.shapes):
                if is_large[shape]:
                    for where, parts in self.tiled(inputs.sample(index), index):
                        keep(index, where, parts)
                    advance(1)
        return results

    def _task(self, name: str, work: Callable[..., list[Array]], *arguments: Any) -> Array:
        """Run one Dask task, which gives its own warning and stacks its results."""
        restorer = replace(self)  # The copy starts with no doubts.
        results = work(restorer, *arguments)
        restorer.warn(name)
        return np.stack(results)

    def lazily(self, inputs: Collection) -> list[Any]:
        """Return Dask arrays for a Dask array of samples."""
        import dask.array as da
        from dask import delayed

        values, count = inputs.values, 1 + self.with_bars
        shape, dtype = self.problem.output_shapes(inputs)[0], result_type(values.dtype)
        shared = delayed(self, traverse=False)  # One copy of the model serves every task.

        def task(lengths: Shape, *arguments: Any) -> Any:
            results = delayed(Restorer._task)(shared, *arguments)
            return da.from_delayed(results, (count, *lengths), dtype)

        def of_chunk(chunk: Any, length: int) -> Any:
            samples = delayed(Collection.of)(chunk, "a chunk of X")
            return task((length, *shape), "a sample", Restorer.all, samples)

        def finding(place: int, window: crops.Window) -> Any:
            part = delayed(finite)(values[place, *window.reads], f"sample {place}", window.reads)
            return delayed(Restorer._examine)(shared, delayed(window, traverse=False), part)

        def joined(place: int, findings: Any, tiles: list[Tile], axis: int = 0) -> Any:
            if axis < self.problem.axes:
                rows = (list(row) for _, row in groupby(tiles, lambda tile: tile.fills[axis]))
                parts = [joined(place, findings, row, axis + 1) for row in rows]
                return da.concatenate(parts, axis=axis + 1)
            (tile,), name = tiles, f"sample {place}"
            part = delayed(finite)(tile.read(lambda at: values[place, *at]), f"a tile of {name}")
            arguments = delayed(tile, traverse=False), part, place, findings
            return task(extent(tile.fills) + shape[axis:], name, Restorer._restore_tile, *arguments)

        if len(tiles := self._tiles(inputs.shapes[0])) == 1:
            chunks = values.rechunk(dict.fromkeys(range(1, values.ndim), -1)).to_delayed().ravel()
            return list(da.concatenate(list(map(of_chunk, chunks, values.chunks[0])), axis=1))
        windows, samples = self._windows(inputs.shapes[0]), []
        for place in range(len(inputs)):
            findings = delayed(list)([finding(place, window) for window in windows])
            samples.append(joined(place, findings, tiles))
        return list(da.stack(samples, axis=1))
