"""The result of fitting a local map."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from rankmap._data import arrays
from rankmap._data.arrays import Array, Shape
from rankmap._data.labelled import on_own_grid, turned_like
from rankmap._data.memory import require_memory
from rankmap._data.shapes import describe
from rankmap._io.output import cast
from rankmap._local.cascade import Cascade
from rankmap._local.estimates import FirstEstimate
from rankmap._local.likeness import Likeness
from rankmap._maps.evaluation import Evaluation, evaluate_each
from rankmap._models.local_apply import Restorer
from rankmap._models.local_problem import LocalProblem
from rankmap._models.local_samples import Collection, Sample, describe_kind
from rankmap._models.summary import as_html

if TYPE_CHECKING:
    from rankmap.operators import Operator


class Record(NamedTuple):
    """What a fit was given and what it measured. Errors are mean squares, on held-out pieces."""

    parameters: dict[str, Any]
    samples: int
    values: int
    peak: float
    target_mean: list[float]
    input_error: float
    baseline_error: float
    errors: list[float]
    """Of the first estimate, and after each stage."""
    shrinkages: list[float]


@dataclass(frozen=True, eq=False, repr=False)
class LocalModel:
    """A fitted local map, for signals, images or volumes of any size.

    It is immutable. Get one from `LocalMap`'s ``map_``, or from `rankmap.load`. Its methods take an
    array of samples or a list of any sizes, and answer in the same form.
    """

    _problem: LocalProblem
    _cascade: Cascade
    _baseline: FirstEstimate
    _likeness: Likeness
    _record: Record

    @property
    def kind(self) -> str:
        """``"local"``."""
        return "local"

    @property
    def parameters(self) -> dict[str, Any]:
        """The fit's settings, as given. An operator or a `PoissonNoise` is described."""
        return dict(self._record.parameters)

    @property
    def operator(self) -> Operator | None:
        """The known operator, or None."""
        return self._problem.operator

    @property
    def can_simulate(self) -> bool:
        """Whether `simulate` and `evaluate` can make observations from clean samples."""
        return self._problem.noise is not None

    @property
    def axes(self) -> int:
        """1 for signals, 2 for images and 3 for volumes. An axis of channels does not count."""
        return self._problem.axes

    @property
    def channels(self) -> int:
        """The number of channels on a sample's last axis, or 0 if it has no such axis."""
        return self._problem.channels

    @property
    def peak(self) -> float:
        """The peak of a PSNR: 255 for 8-bit targets, 65535 for 16-bit ones, or else their range."""
        return self._record.peak

    @property
    def baseline_name(self) -> str:
        """What `baseline` is, such as ``"Wiener filter"``."""
        return self._baseline.name

    def output_shape(self, input_shape: Shape) -> Shape:
        """Return the shape of the output for one input of this shape."""
        return self._problem.output_shape(tuple(input_shape))

    def _restorer(self, with_bars: bool) -> Restorer:
        return Restorer(self._problem, self._cascade, self._likeness, with_bars)

    def predict(self, X: Any, *, return_std: bool = False) -> Any:
        """Return each input restored.

        Parameters
        ----------
        X : array of shape (n, ...), or list of arrays
            One image is ``[image]``. A Dask array stays lazy, and a DataArray keeps its labels.
            The result has single precision, unless the input has double precision or 32-bit
            integers. It is not clipped.
        return_std : bool, default False
            Also return the standard deviation of each output's error.
        """
        results = _answers(self._restorer(return_std), X)
        return tuple(results) if return_std else results[0]

    def baseline(self, X: Any) -> Any:
        """Return what the plain method `baseline_name` makes of each input."""
        plain = replace(self._cascade, start=self._baseline, stages=())
        return _answers(Restorer(self._problem, plain, None, with_bars=False), X)[0]

    def tiles(
        self, source: Any, *, return_std: bool = False
    ) -> Iterator[tuple[tuple[slice, ...], Array, Array | None]]:
        """Yield the slices, the values and the error bars of each tile of one large output.

        ``source`` is one input. It needs only a ``shape`` and slicing. Tiles come in row-major
        order, and the bars are None unless they are asked for.
        """
        restorer = self._restorer(return_std)
        for where, (values, *bars) in restorer.tiled(Sample(source, "the input")):
            yield where, values, bars[0] if bars else None
        restorer.warn("the input")

    def predict_into(self, source: Any, out: Any, bars: Any = None) -> None:
        """Restore one input that need not fit in memory, tile by tile.

        Parameters
        ----------
        source, out : arrays, such as memory maps or Zarr or HDF5 arrays
            The input, and where its output goes, which has the shape `output_shape`. For an
            ``out`` of integers, values are rounded and clipped.
        bars : array, optional
            Where the error bars go.
        """
        shape = self.output_shape(source.shape)
        for name, sink in (("out", out), ("bars", bars)):
            if sink is not None and tuple(sink.shape) != shape:
                raise ValueError(f"{name} has shape {tuple(sink.shape)}, but must have {shape}.")
            is_numpy = isinstance(source, np.ndarray) and isinstance(sink, np.ndarray)
            if sink is source or (is_numpy and np.may_share_memory(source, sink)):
                raise ValueError(
                    f"{name} is the source, which later tiles need. Use another array."
                )
        for where, values, spread in self.tiles(source, return_std=bars is not None):
            out[where] = cast(values, np.dtype(out.dtype))
            if bars is not None:
                bars[where] = spread

    def _simulated(self, clean: Collection, seed: Any) -> Iterator[tuple[Array, Array]]:
        if not self.can_simulate:
            raise ValueError(
                "this map was fitted from pairs, so it needs the targets as well as the inputs."
            )
        problem, rng = self._problem, np.random.default_rng(seed)
        problem.require_targets(clean)
        for index, shape in enumerate(clean.shapes):
            require_memory(40 * math.prod(shape), "simulating an observation", "Work on crops.")
            whole = tuple(slice(0, n - n % k) for n, k in zip(shape, problem.factors, strict=False))
            target = clean.sample(index).read(whole)
            target = target.astype(np.result_type(target, np.float32))
            seen = problem.simulate(problem.as_batch(target[None]), rng)
            yield (
                seen[0, ..., 0] if problem.is_fixed or target.ndim == self.axes else seen[0],
                target,
            )

    def simulate(self, X: Any, *, seed: int | np.random.Generator | None = None) -> tuple[Any, Any]:
        """Return inputs and targets made from clean samples, with the fit's operator and noise.

        Where the operator shrinks samples, targets are trimmed to a multiple of its factor.
        """
        clean = Collection.of(X, "X")
        require_memory(
            16 * sum(map(math.prod, clean.shapes)), "simulating observations", "Work on slices."
        )
        inputs, targets = zip(*self._simulated(clean, seed), strict=True)
        form = np.stack if clean.is_array else list
        return form(inputs), form(targets)

    def evaluate(self, X: Any, y: Any = None) -> Evaluation:
        """Return the error on held-out samples, beside the trivial baselines.

        Parameters
        ----------
        X : array, or list of arrays
            Inputs. Without ``y``, clean samples, whose observations are simulated with seed 0.
        y : array or list of arrays, optional
            The target of each input.
        """
        given = Collection.of(X, "X")
        if y is None:
            pairs = self._simulated(given, 0)
        else:
            self._problem.require_pairs(given, targets := Collection.of(turned_like(y, X), "y"))
            pairs = ((given.sample(i).read(), targets.sample(i).read()) for i in range(len(given)))
        restorer = self._restorer(with_bars=False)

        def triples() -> Iterator[tuple[Array, Array, Array]]:
            for seen, target in pairs:
                ((output,),) = restorer.all(Collection.of([seen], "X"))
                shared = tuple(map(slice, np.minimum(output.shape, target.shape)))
                yield seen, output[shared], target[shared]

        return evaluate_each(triples(), self._record.target_mean)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the map to a safetensors file, which `rankmap.load` reads."""
        from rankmap._models.local_file import write_local

        write_local(path, self)

    def _psnr(self, error: float) -> float:
        # The floor is the rounding of single precision, and keeps the result finite for JSON.
        return -10 * math.log10(max(error / self.peak**2, 1e-15))

    def summary(self) -> dict[str, Any]:
        """Return the main facts, in a form that JSON can hold. PSNRs are on held-out pieces."""
        record, stages = self._record, self._cascade.stages
        return {
            "kind": self.kind,
            "axes": self.axes,
            "channels": self.channels,
            "factors": list(self._problem.factors),
            "patch": list(stages[0].grid.patch) if stages else None,
            "stages": len(stages),
            "experts": [len(stage.experts.weights) for stage in stages],
            "shrinkage": list(record.shrinkages),
            "samples": record.samples,
            "training_values": record.values,
            "peak": self.peak,
            "held_out_psnr": self._psnr(record.errors[-1]),
            "input_psnr": self._psnr(record.input_error),
            "baseline": self.baseline_name,
            "baseline_psnr": self._psnr(record.baseline_error),
            "psnr_by_stage": list(map(self._psnr, record.errors)),
            "expected_rms_error": math.sqrt(record.errors[-1]),
            "parameters": self.parameters,
        }

    def rows(self) -> list[tuple[str, str]]:
        """Return a label and a text for each of the main facts."""
        facts, problem = self.summary(), self._problem
        kind = describe_kind(self.axes, self.channels)
        if self.operator is not None and problem.is_fixed:
            shapes = self.operator.output_shape, self.operator.input_shape
            size, is_comparable = " → ".join(map(describe, shapes)), shapes[0] == shapes[1]
        else:
            is_comparable = max(problem.factors) == 1
            size = "any size"
            if not is_comparable:
                size += f", enlarged {describe(problem.factors)}"
        beside = [f"input {facts['input_psnr']:.2f}"] * is_comparable
        beside.append(f"{self.baseline_name} {facts['baseline_psnr']:.2f}")
        stages = "none: the first estimate could not be improved"
        if facts["stages"]:
            stages = (
                f"{facts['stages']}, with {', '.join(map(str, facts['experts']))} experts, on "
                f"patches of {describe(facts['patch'])}"
            )
        return [
            ("Map", f"local, for {kind}, {size}"),
            ("Stages", stages),
            (
                "Training samples",
                f"{facts['samples']:,} ({facts['training_values']:,} values used)",
            ),
            (
                "Held-out PSNR",
                f"{facts['held_out_psnr']:.2f} dB ({', '.join(beside)}; peak {self.peak:.5g})",
            ),
            *(
                (name, str(value))
                for name, value in self.parameters.items()
                if name in ("operator", "noise", "rank") and value is not None
            ),
        ]

    def __repr__(self) -> str:
        facts = self.summary()
        return (
            f"<LocalModel: {describe_kind(self.axes, self.channels)}, {facts['stages']} stages, "
            f"held-out PSNR {facts['held_out_psnr']:.2f} dB from {facts['input_psnr']:.2f}>"
        )

    def _repr_html_(self) -> str:
        return as_html(self.rows())


def _answers(restorer: Restorer, X: Any) -> list[Any]:
    """Return the results for X, in its form."""
    inputs = Collection.of(X, "X")
    if arrays.is_dask(X):
        return restorer.lazily(inputs)
    if isinstance(X, list | tuple) and all(map(arrays.is_dask, X)):
        each = (restorer.lazily(Collection.of(sample[None], "X")) for sample in X)
        return [[result[0] for result in side] for side in zip(*each, strict=True)]
    results = restorer.all(inputs)
    restorer.warn()
    if inputs.is_array:
        return [on_own_grid(arrays.beside(result, X), X) for result in results]
    return [
        on_own_grid(list(map(arrays.beside, side, X)), X) if isinstance(X, list | tuple) else side
        for side in results
    ]
