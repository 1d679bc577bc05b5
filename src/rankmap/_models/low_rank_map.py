"""The result of a fit."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from rankmap._data import arrays
from rankmap._data.arrays import AnyArray, Array, Shape
from rankmap._data.completion import completed, in_layout_of
from rankmap._data.labelled import as_modes, code_space, labelled
from rankmap._data.left_out import marked
from rankmap._data.mapping import map_samples
from rankmap._data.memory import require_memory
from rankmap._data.samples import Batch, Samples
from rankmap._data.shapes import same_space
from rankmap._data.space import Names, Space
from rankmap._maps.apply import Chain
from rankmap._maps.error_bars import ErrorBars
from rankmap._maps.evaluation import Evaluation, Evaluator, Ranks, with_noise
from rankmap._maps.inversion import inverse_scales
from rankmap._maps.novelty import centred_rows
from rankmap._maps.ranks import checked_rank, rank_for_share
from rankmap._maps.solution import Solution, materialised, truncated
from rankmap._models.metadata import FitMetadata, Kind
from rankmap._models.model_file import write_model
from rankmap._models.summary import as_html, as_rows, summarise

if TYPE_CHECKING:
    from rankmap.operators import Operator

_BLOCK = 256


def read_only(values: Array) -> Array:
    view = values.view()
    view.flags.writeable = False
    return view


def _without_gaps(rows: Array) -> Array:
    return np.where(np.isnan(rows), 0, rows)


@dataclass(frozen=True, eq=False, repr=False)
class LowRankMap:
    """The map ``x ↦ (x - input_mean) @ encoder @ decoder + output_mean``, on flattened samples.

    It is immutable. Get one from an estimator's ``map_``, or from `rankmap.load`. Its methods take
    NumPy, torch, CuPy and Dask arrays, and return the same kind.
    """

    _solution: Solution
    _metadata: FitMetadata
    _has_uncorrelated_codes = True

    @property
    def kind(self) -> Kind:
        """The problem: autoencoder, denoiser, forward, inverse, regression or operator."""
        return self._metadata.kind

    @property
    def input_shape(self) -> Shape:
        """The shape of one input."""
        return self._metadata.inputs.shape

    @property
    def output_shape(self) -> Shape:
        """The shape of one output."""
        return self._metadata.outputs.shape

    @property
    def input_names(self) -> Names:
        """The inputs' column names, or None. A category has one for each level, as "sex=f"."""
        return self._metadata.inputs.names

    @property
    def output_names(self) -> Names:
        """The outputs' column names, or None."""
        return self._metadata.outputs.names

    @property
    def operator(self) -> Operator | None:
        """The known operator of a forward or inverse map, or None."""
        return self._metadata.operator

    @property
    def can_simulate(self) -> bool:
        """Whether `simulate` and `evaluate` can make observations from clean samples."""
        return self._metadata.can_simulate

    @property
    def parameters(self) -> dict[str, Any]:
        """The fit's settings, as given. Arrays and operators appear as short descriptions."""
        return dict(self._metadata.parameters)

    @property
    def chosen(self) -> dict[str, float]:
        """The values of ``alpha``, ``shrinkage`` and an estimated ``noise`` that the fit used."""
        return dict(self._solution.chosen)

    @property
    def search(self) -> dict[str, Array]:
        """The estimated test errors behind automatic settings.

        ``"alpha_errors"`` goes with ``"alphas"``, and ``"rank_errors"`` with rank 0, 1, 2, …
        """
        return {name: read_only(curve) for name, curve in self._solution.curves.items()}

    @property
    def rank(self) -> int:
        """The number of codes."""
        return len(self._solution.singular_values)

    @property
    def encoder(self) -> Array:
        """The matrix of shape (inputs, rank)."""
        return read_only(self._solution.encoder)

    @property
    def decoder(self) -> Array:
        """The matrix of shape (rank, outputs), whose rows are orthonormal."""
        return read_only(self._solution.decoder)

    @property
    def modes(self) -> Any:
        """The rows of `decoder`, each shaped like an output: a DataArray after a fit on fields."""
        return as_modes(self.decoder, self._metadata.outputs)

    @property
    def singular_values(self) -> Array:
        """Those of the whitened cross moment: with no ridge, each code's standard deviation."""
        return read_only(self._solution.singular_values)

    @property
    def risk_curve(self) -> Array:
        """The squared error of one training sample at rank 0, 1, 2, …, up to full rank.

        Once a large autoencoder of low rank has been saved, its copy has this only up to its rank.
        """
        return read_only(self._solution.diagnostics.risk_curve)

    @property
    def risk(self) -> float:
        """The risk at this map's rank, without any part that it passes through."""
        return self._solution.diagnostics.risk

    @property
    def coef(self) -> Array:
        """The dense matrix, of shape (outputs, inputs), or (inputs,) for one number per sample."""
        product = self._solution.matrix.product
        size = len(product[0]) * product[-1].shape[1]
        require_memory(size * product[0].itemsize, "the dense matrix", "Use its two factors.")
        matrix = (product[0] @ product[1]).T if len(product) > 1 else product[0].T.copy()
        if (added := self._solution.filter) is not None:
            for start in range(0, matrix.shape[1], _BLOCK):
                block = matrix.T[start : start + _BLOCK]
                block += added(np.eye(len(block), matrix.shape[1], start))
        return matrix if self.output_shape else matrix[0]

    @property
    def intercept(self) -> Array:
        """The flat offset in ``x @ coef.T + intercept``. Real outputs are its real part."""
        solution = self._solution
        through = solution.whole(solution.input_mean[None])[0]
        offset = self._output_mean - (through.real if solution.is_real else through)
        return offset if self.output_shape else offset[0]

    @cached_property
    def std(self) -> Array:
        """The root mean square error to expect of each output on new samples."""
        pattern = self._error_pattern()
        variance = pattern / (pattern.sum() or 1.0) * self._solution.diagnostics.expected_error
        if self._metadata.data_weights is not None:
            variance = variance * inverse_scales(self._metadata.data_weights)
        bars = marked(np.sqrt(variance), self._metadata.outputs.left_out)
        return read_only(bars.reshape(self.output_shape))

    def _error_pattern(self) -> Array:
        return self._solution.diagnostics.error_pattern

    @cached_property
    def _bars(self) -> ErrorBars:
        solution, metadata, photons = self._solution, self._metadata, None
        if metadata.noise is not None and metadata.noise.gain:
            usual = solution.input_mean
            if self.can_simulate:
                usual = metadata.clean_pairs(metadata.target_mean[None])[0][0]
            photons = usual, metadata.noise.gain * arrays.squares(self.coef.T)
        variance, leverage = self.std.ravel() ** 2, solution.diagnostics.leverage
        return ErrorBars(variance, solution.input_mean, leverage, solution.is_real, photons)

    @property
    def _output_mean(self) -> Array:
        return marked(self._solution.output_mean, self._metadata.outputs.left_out)

    @cached_property
    def _chain(self) -> Chain:
        solution = self._solution
        return Chain(
            solution.input_mean,
            solution.matrix.product,
            self._output_mean,
            solution.filter,
            solution.is_real,
        )

    @cached_property
    def _linear_part(self) -> Chain:
        chain = self._chain
        return replace(chain, origin=0 * chain.origin, end=np.zeros(len(chain.end)))

    @cached_property
    def _encoding(self) -> Chain:
        solution = self._solution
        return Chain(
            solution.input_mean, [solution.encoder], np.zeros(self.rank), is_real=solution.is_real
        )

    @cached_property
    def _decoding(self) -> Chain:
        return Chain(np.zeros(self.rank), [self._solution.decoder], self._output_mean)

    @cached_property
    def _code_space(self) -> Space:
        return code_space(self.rank)

    def _samples(self, values: Any, space: Space, label: str = "X") -> Samples:
        """Return samples of ``space``, to be read with no NaN where the map allows any."""
        observed, scalars = self._metadata.samples, not space.shape
        samples = Samples.of(values, label, space=space, observed=observed, scalars=scalars)
        samples, filling = samples.expect(space.shape, "rankmap"), self._metadata.filling
        if filling is None:
            return replace(samples, prepare=space.left_out.cleared) if space.left_out else samples
        if label == "y":  # Missing targets are not filled: they count for nothing.
            return replace(samples, prepare=_without_gaps)
        filler = filling.inputs if space is self._metadata.inputs else filling.samples
        return filler.reading(samples)

    def _held_out(self, X: Any, y: Any, weights: Any = None) -> Batch:
        """Return inputs and their targets or, without ``y``, clean samples to make them from."""
        metadata = self._metadata
        if y is None:
            metadata.require_simulation()
            return Batch.of(self._samples(X, metadata.samples), None, weights)
        sides = self._samples(X, metadata.inputs), self._samples(y, metadata.outputs, "y")
        return Batch.of(*sides, weights)

    def predict(self, X: Any, *, return_std: bool = False) -> Any:
        """Return the output for each input.

        Parameters
        ----------
        X : array of shape (n, *input_shape), or (n, inputs)
            Single precision stays single. A frame or a field is matched by its labels.
        return_std : bool, default False
            Also return error bars. They are `std` for a typical input, and grow with an input's
            leverage and where the fit had few samples.
        """
        samples, outputs = self._samples(X, self._metadata.inputs), self._metadata.outputs
        # An operator such as a blur keeps a field's grid, but nothing says that it keeps names.
        keeps_grid = samples.space.grid and self.kind in ("forward", "inverse")
        if samples.origin is not None and (keeps_grid or self._metadata.keeps_space):
            outputs = outputs.or_labels_of(samples.space)
        result = self._chain(samples, outputs.shape, "Apply")
        if not return_std:
            return labelled(result, samples, outputs)
        bars = self._bars(samples, outputs.shape)
        if filling := self._metadata.filling:
            added = filling.inputs.variances(samples, outputs.shape, self._linear_part.on_rows)
            bars = arrays.namespace(bars).sqrt(bars**2 + added)
        return labelled(result, samples, outputs), labelled(bars, samples, outputs)

    def impute(self, X: Any, *, return_std: bool = False) -> Any:
        """Return the inputs with each NaN replaced by its expected value, given the others.

        Parameters
        ----------
        X : array
            As for `predict`. Known values come back untouched.
        return_std : bool, default False
            Also return the error to expect of each filled value, and zero for the known ones.
        """
        metadata = self._metadata
        if metadata.filling is None:
            raise ValueError('impute needs a model that was fitted with missing="fill".')
        samples, filler = self._samples(X, metadata.inputs), metadata.filling.inputs
        as_given = partial(in_layout_of, X, space=metadata.inputs, observed=metadata.samples)
        filled = as_given(completed(filler.imputed(samples), samples))
        if not return_std:
            return filled
        bars = filler.variances(samples, samples.shape) ** 0.5
        return filled, as_given(labelled(bars, samples, samples.space), rest=np.nan)

    def transform(self, X: Any) -> AnyArray:
        """Return each input's codes, of shape (n, rank)."""
        samples = self._samples(X, self._metadata.inputs)
        return labelled(self._encoding(samples, (self.rank,), "Encode"), samples, self._code_space)

    def inverse_transform(self, codes: Any) -> AnyArray:
        """Return the output for each row of codes."""
        if not self.rank and np.shape(codes)[1:] == (0,):
            mean = self._output_mean.reshape(self.output_shape)
            return np.repeat(mean[None], len(codes), axis=0)
        samples = Samples.of(codes, "codes", observed=self._code_space)
        result = self._decoding(
            samples.expect((self.rank,), "the decoder"), self.output_shape, "Decode"
        )
        return labelled(result, samples, self._metadata.outputs)

    def novelty(self, X: Any) -> AnyArray:
        """Return how unlike the training inputs each input is: about 1 if typical, more if not."""
        samples, model = self._samples(X, self._metadata.inputs), self._solution.diagnostics.novelty
        mean, real = self._solution.input_mean, self._solution.is_real

        def score(rows: AnyArray, _out: Array | None) -> AnyArray:
            return model.score(centred_rows(rows, mean, model.axes), real=real)[:, None]

        double = arrays.widest_float(samples.values)
        scores = map_samples(score, samples, (), double, task="Novelty", height=256)
        return labelled(scores, samples, Space(()))

    def evaluate(self, X: Any, y: Any = None, *, sample_weight: Any = None) -> Evaluation:
        """Return the held-out error at every rank, beside the trivial baselines.

        Parameters
        ----------
        X : array
            Inputs. Without ``y``, clean samples like those of the fit: their observations are
            then implied, with the noise averaged out exactly.
        y : array, optional
            The target of each input.
        sample_weight : array of shape (n,), optional
        """
        batch, evaluator = self._held_out(X, y, sample_weight), self._evaluator
        predict = None if self._solution.filter is None else self.predict
        if y is not None:
            return evaluator.evaluation(evaluator.total(batch, predict))
        noise = self._metadata.noise
        sums = evaluator.total(batch, predict, self._metadata.clean_pairs, noise)
        clean = evaluator.evaluation(sums)
        return clean if noise is None else with_noise(clean, sums, noise, self._solution)

    @property
    def _evaluator(self) -> Evaluator:
        return Evaluator(
            self._metadata.target_mean,
            same_space(self.input_shape, self.output_shape),
            Ranks(self.transform, self.decoder, self._solution.output_mean),
            self._metadata.data_weights,
            self._metadata.outputs.left_out,
        )

    def simulate(
        self, X: Any, *, seed: int | np.random.Generator | None = None
    ) -> tuple[Array, Array]:
        """Return inputs and targets made from clean samples, with the fit's operator and noise."""
        self._metadata.require_simulation()
        samples = self._samples(X, self._metadata.samples)
        count = len(samples)
        require_memory(32 * count * samples.size, "simulating observations", "Work on slices.")
        rows = arrays.to_numpy(samples.rows(0, count))
        samples.refuse_nonfinite(rows, 0)
        rows = rows.astype(np.result_type(rows, float))
        inputs, targets = self._metadata.noisy_pairs(rows, np.random.default_rng(seed))
        if samples.prepare:  # What was missing stays so.
            gaps = np.isnan(arrays.to_numpy(replace(samples, prepare=None).rows(0, count)))
            inputs, targets = self._metadata.with_gaps(inputs, targets, gaps)
        return inputs.reshape(count, *self.input_shape), targets.reshape(count, *self.output_shape)

    def with_rank(self, rank: int | float | None) -> Self:
        """Return the best map of a lower rank, or of a share of the attainable drop in risk."""
        wanted = checked_rank(rank, self.rank)
        if wanted is None:
            return self
        if isinstance(lower := wanted, float):
            curve = self._solution.diagnostics.known_risks
            # An autoencoder's curve may stop short, but always falls to zero.
            lower = rank_for_share(np.append(curve, [0.0] * (self.kind == "autoencoder")), lower)
        assert isinstance(lower, int)
        if lower > self.rank:
            raise ValueError(f"a share of {rank} needs a higher rank than this map's {self.rank}.")
        solution = truncated(self._solution, lower, uncorrelated=self._has_uncorrelated_codes)
        return replace(self, _solution=solution, _metadata=self._metadata.with_rank(wanted))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the map to a safetensors file, which `rankmap.load` reads."""
        write_model(path, self._solution, self._metadata)

    def to_torch(self, dtype: Any = None) -> Any:
        """Return a trainable ``torch.nn.Module`` whose two linear layers are set to this map.

        The layers are named ``encoder`` and ``decoder``. ``dtype`` defaults to torch's default.
        """
        from rankmap._models.torch_module import build

        return build(self._solution, self._metadata.inputs, self._metadata.outputs, dtype)

    def summary(self) -> dict[str, Any]:
        """Return the main facts, in a form that JSON can hold."""
        return summarise(self._metadata, self._solution)

    def __reduce__(self) -> tuple[Any, ...]:
        # The statistics behind unread diagnostics may be as large as the training data.
        return type(self), (materialised(self._solution), self._metadata)

    def __repr__(self) -> str:
        shapes = f"{self.input_shape} → {self.output_shape}"
        return f"<{type(self).__name__}: {self.kind}, {shapes}, rank {self.rank}>"

    def _repr_html_(self) -> str:
        return as_html(as_rows(self.summary()))
