"""Applying a cascade to samples of any size, in bounded memory."""

from __future__ import annotations

import threading
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from math import prod
from typing import Any

import numpy as np

from rankmap._data.arrays import Array, Shape
from rankmap._data.blas import thread_count
from rankmap._data.memory import require_memory
from rankmap._data.threads import reporter
from rankmap._local import crops
from rankmap._local.cascade import Cascade
from rankmap._local.deconvolution import Deconvolution
from rankmap._local.likeness import Likeness, UnlikeInputWarning
from rankmap._local.pieces import in_batches
from rankmap._local.tiles import WORKING_VALUES, Tile, tiles_of
from rankmap._local.workers import in_parallel
from rankmap._models.caller import outside_package
from rankmap._models.local_problem import LocalProblem
from rankmap._models.local_samples import Collection, finite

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
    _doubts: list[tuple[int, str]] = field(default_factory=list)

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

    def _examine(self, window: crops.Window, values: Any, name: str) -> crops.Finding:
        assert self._mender
        observed = self._working(finite(values, name, window.reads)[None])
        return crops.examine(self._mender, window, observed)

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
            crops.mend(start, findings, observed, [span.reads[0] for span in tile.spans])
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

    def tiles_for(self, shape: Shape) -> list[Tile]:
        """Return the tiles of a sample, or none if it is restored whole."""
        tiling, tiles = self.cascade.tiling, []
        if tiling is not None:
            tiles = tiles_of(shape[: self.problem.axes], max(self.problem.channels, 1), tiling)
        # A wide kernel and many stages can make the tiles of a volume very large.
        values = self._largest(tiles) if tiles else prod(self.problem.output_shape(shape))
        if values > WORKING_VALUES:
            require_memory(
                _BYTES_PER_VALUE * values,
                f"restoring {values:,} values at once, as this map must,",
                "Use smaller samples, or fit with a smaller kernel or fewer stages.",
            )
        return tiles if len(tiles) > 1 else []

    def _largest(self, tiles: list[Tile]) -> int:
        """Return the most outputs of a tile, with its halo."""
        per_value = prod(self.problem.factors) * max(self.problem.channels, 1)
        return per_value * max(tile.size for tile in tiles)

    def _restore_tile(
        self, tile: Tile, values: Array, place: int, findings: list[crops.Finding]
    ) -> list[Array]:
        return [each[0] for each in self.restore(values[None], [place], tile, findings)]

    def tiled(
        self, source: Any, name: str, place: int = 0
    ) -> Iterator[tuple[tuple[slice, ...], list[Array]]]:
        """Yield where each tile of one sample belongs, and its results, in row-major order."""
        shape = tuple(source.shape)
        lengths = self.problem.output_shape(shape, name)[: self.problem.axes]
        if not (tiles := self.tiles_for(shape)):
            results = self.restore(finite(source[...], name)[None], [place])
            yield tuple(slice(0, n) for n in lengths), [each[0] for each in results]
            return
        findings = [self._examine(w, source[w.reads], name) for w in self._windows(shape)]
        together = max(1, min(thread_count(), WORKING_VALUES // self._largest(tiles)))
        for start in range(0, len(tiles), together):
            wave = tiles[start : start + together]
            # Only this thread reads, so the source need not be safe for others.
            read = [(t, t.read(lambda where: finite(source[where], name, where))) for t in wave]
            done = in_parallel(lambda job: self._restore_tile(*job, place, findings), read)
            for tile in wave:
                yield tile.fills, done.pop(0)

    def all(self, inputs: Collection) -> list[Any]:
        """Return the results as arrays, or for a sequence of samples as lists."""
        shapes, count = self.problem.output_shapes(inputs), 1 + self.with_bars
        needed = 4 * count * sum(map(prod, shapes))
        require_memory(needed, "the result", "Restore fewer at a time, or use predict_into.")
        is_large = {shape: bool(self.tiles_for(shape)) for shape in set(inputs.shapes)}
        results: list[Any] = [[None] * len(inputs) for _ in range(count)]
        lock, is_made = threading.Lock(), False

        def keep(index: int, where: Any, parts: list[Array]) -> None:
            nonlocal is_made
            for side, part in enumerate(parts):
                if inputs.is_array and not is_made:
                    results[side] = np.empty((len(inputs), *shapes[0]), part.dtype)
                elif results[side][index] is None:
                    results[side][index] = np.empty(shapes[index], part.dtype)
                results[side][index][where] = part
            is_made = True

        with reporter.get()("Apply", len(inputs)) as advance:

            def whole(places: list[int]) -> None:
                with lock:
                    samples = inputs.stack(places)
                restored = self.restore(samples, places)
                with lock:
                    for index, *parts in zip(places, *restored, strict=True):
                        keep(index, ..., parts)
                advance(len(places))

            batches = in_batches(inputs.shapes, prod(self.problem.factors))
            in_parallel(whole, [each for each in batches if not is_large[inputs.shapes[each[0]]]])
            for index, shape in enumerate(inputs.shapes):
                if is_large[shape]:
                    name = f"sample {index} of {inputs.label}"
                    for where, parts in self.tiled(inputs.sample(index), name, index):
                        keep(index, where, parts)
                    advance(1)
        return results

    def _fresh(self) -> Restorer:
        return Restorer(self.problem, self.cascade, self.likeness, self.with_bars)

    def _chunk_task(self, samples: Any) -> Array:
        restorer = self._fresh()
        results = restorer.all(Collection.of(samples, "a chunk of X"))
        restorer.warn("a sample")
        return np.stack(results)

    def _tile_task(self, tile: Tile, values: Any, place: int, findings: list[Any]) -> Array:
        restorer = self._fresh()
        values = finite(values, f"a tile of sample {place}")
        results = restorer._restore_tile(tile, values, place, findings)
        restorer.warn()
        return np.stack(results)

    def lazily(self, inputs: Collection) -> list[Any]:
        """Return Dask arrays for a Dask array of samples."""
        import dask
        import dask.array as da

        values, count = inputs.values, 1 + self.with_bars
        shape, dtype = self.problem.output_shapes(inputs)[0], result_type(values.dtype)
        shared = dask.delayed(self, traverse=False)  # One copy of the model serves every task.
        if not (tiles := self.tiles_for(inputs.shapes[0])):
            values = values.rechunk(dict.fromkeys(range(1, values.ndim), -1))
            chunks = [
                da.from_delayed(
                    dask.delayed(Restorer._chunk_task)(shared, chunk),
                    (count, length, *shape),
                    dtype,
                )
                for chunk, length in zip(values.to_delayed().ravel(), values.chunks[0], strict=True)
            ]
            return list(da.concatenate(chunks, axis=1))

        @cache
        def findings(place: int) -> Any:
            examine, name = dask.delayed(Restorer._examine), f"sample {place}"
            return dask.delayed(list)(
                [
                    examine(shared, dask.delayed(w, traverse=False), values[place, *w.reads], name)
                    for w in self._windows(inputs.shapes[0])
                ]
            )

        def joined(place: int, tiles: list[Tile], axis: int = 0) -> Any:
            if axis == self.problem.axes:
                (tile,) = tiles
                window = tile.read(lambda where: values[(place, *where)])
                task = dask.delayed(Restorer._tile_task)(
                    shared, dask.delayed(tile, traverse=False), window, place, findings(place)
                )
                lengths = (part.stop - part.start for part in tile.fills)
                return da.from_delayed(task, (count, *lengths, *shape[axis:]), dtype)
            starts = sorted({tile.fills[axis].start for tile in tiles})
            rows = ([t for t in tiles if t.fills[axis].start == start] for start in starts)
            return da.concatenate([joined(place, row, axis + 1) for row in rows], axis=axis + 1)

        return list(da.stack([joined(place, tiles) for place in range(len(inputs))], axis=1))
