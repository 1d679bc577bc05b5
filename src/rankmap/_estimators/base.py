"""What the estimators share."""

from __future__ import annotations

import copy
import os
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.exceptions import NotFittedError

from rankmap._data import arrays
from rankmap._data.arrays import AnyArray, Array
from rankmap._maps.evaluation import Evaluation
from rankmap._models import LowRankMap, fitting
from rankmap._models.metadata import Kind
from rankmap._models.moments import Moments
from rankmap._models.settings import DEFAULTS


class MapEstimator(BaseEstimator):
    """An estimator whose fit gives a ``map_``, from samples of any shape."""

    def _require_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"this {type(self).__name__} is not fitted yet. Call fit first.")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        if not self.__sklearn_is_fitted__():
            return super()._repr_mimebundle_(**options)
        return {"text/plain": repr(self), "text/html": self.map_._repr_html_()}


class LowRankEstimator(TransformerMixin, MapEstimator):
    """The methods and fitted attributes of every estimator.

    Samples lie along the first axis and may have any shape. They may be NumPy, sparse, torch,
    CuPy or Dask arrays, data frames, xarray fields, memory maps, or HDF5 or Zarr arrays.
    """

    _kind: ClassVar[Kind]

    def _gather(self, X: Any, y: Any, **options: Any) -> fitting.Fit:
        parameters = {name: getattr(self, name) for name in DEFAULTS[self._kind]}
        return fitting.fit(self._kind, X, y, **options, **parameters)

    def _adopt(self, fit: fitting.Fit, X: Any, solved: LowRankMap | None) -> Self:
        # Nothing is assigned before this, so a refused call leaves the estimator as it was.
        self._fit, self._map = fit, solved
        self._device_array = arrays.beside(np.empty(0), X) if arrays.is_on_device(X) else None
        return self

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit the map.

        Parameters
        ----------
        X : array of shape (n, ...), or Moments
        y : array of shape (n, ...)
            The targets of a fit from pairs. The other estimators ignore it.
        sample_weight : array of shape (n,), optional
            Frequencies: a weight of two counts a sample twice.
        """
        fit = self._gather(X, y, sample_weight=sample_weight)
        return self._adopt(fit, X, fit.map)

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Add a batch. The map equals that of one `fit`, and is solved when first asked for."""
        if getattr(self, "cv", None) is not None:
            raise ValueError("partial_fit cannot split a stream into folds. Leave cv as None.")
        previous = vars(self).get("_fit")
        fit = self._gather(X, y, sample_weight=sample_weight, previous=previous, is_batch=True)
        return self._adopt(fit, X, None)

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """Return the output for each input, and if asked its error bars."""
        return self.map_.predict(X, return_std=return_std)

    def impute(self, X: Any, return_std: bool = False) -> Any:
        """Return the inputs with their gaps filled. See `LowRankMap.impute`."""
        return self.map_.impute(X, return_std=return_std)

    def transform(self, X: Any) -> AnyArray:
        """Return each input's codes, of shape (n, rank)."""
        return self.map_.transform(X)

    def inverse_transform(self, X: Any) -> AnyArray:
        """Return the output for each row of codes."""
        return self.map_.inverse_transform(X)

    def novelty(self, X: Any) -> AnyArray:
        """Return how unlike the training inputs each input is: about 1 if typical, more if not."""
        return self.map_.novelty(X)

    def evaluate(self, X: Any, y: Any = None, sample_weight: Any = None) -> Evaluation:
        """Return the held-out error at every rank. See `LowRankMap.evaluate`."""
        return self.map_.evaluate(X, y, sample_weight=sample_weight)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return the variance-weighted R², on the arguments that `evaluate` takes."""
        return self.evaluate(X, y, sample_weight).r2

    def with_rank(self, rank: int | float | None) -> Self:
        """Return a fitted copy of a lower rank, with no refit."""
        lower = copy.copy(self)
        # What set_output and set_fit_request record is changed in place.
        for name in vars(self).keys() & {"_sklearn_output_config", "_metadata_request"}:
            setattr(lower, name, copy.deepcopy(getattr(self, name), {id(self): lower}))
        lower._map = self.map_.with_rank(rank)
        return lower if rank is None else lower.set_params(rank=rank)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the map to a safetensors file, which `rankmap.load` reads."""
        self.map_.save(path)

    def to_torch(self, dtype: Any = None) -> Any:
        """Return a ``torch.nn.Module`` set to the map. See `LowRankMap.to_torch`."""
        return self.map_.to_torch(dtype)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Return the names of the codes. ``input_features`` is only checked against the fit's."""
        if input_features is not None:
            if len(input_features) != self.n_features_in_:
                raise ValueError(
                    "input_features should have length equal to number of features "
                    f"({self.n_features_in_}), got {len(input_features)}."
                )
            if list(input_features) != list(getattr(self, "feature_names_in_", input_features)):
                raise ValueError("input_features is not equal to feature_names_in_. Leave it out.")
        prefix = type(self).__name__.lower()
        return np.array([f"{prefix}{index}" for index in range(self.rank_)], object)

    @property
    def _fitted(self) -> fitting.Fit:
        self._require_fitted()
        return self._fit

    def _on_device(self, values: Array) -> AnyArray:
        return values if self._device_array is None else arrays.beside(values, self._device_array)

    @property
    def map_(self) -> LowRankMap:
        """The fitted `LowRankMap`."""
        return vars(self).get("_map") or self._fitted.map

    @property
    def moments_(self) -> Moments:
        """The statistics gathered so far."""
        return self._fitted.moments

    @property
    def n_features_in_(self) -> int:
        """The values in one input of `predict`."""
        inputs = self._fitted.settings.inputs
        return len(inputs.columns) if inputs.columns else inputs.size

    @property
    def feature_names_in_(self) -> Array:
        """The inputs' column names, after a fit on a DataFrame."""
        if (names := self._fitted.settings.inputs.columns) is None:
            raise AttributeError("the inputs had no column names.")
        return np.array(names, object)

    @property
    def rank_(self) -> int:
        """The map's rank."""
        return self.map_.rank

    @property
    def coef_(self) -> AnyArray:
        """The dense matrix, of shape (outputs, inputs), built on demand."""
        return self._on_device(self.map_.coef)

    @property
    def intercept_(self) -> AnyArray:
        """The flat offset in ``x @ coef_.T + intercept_``."""
        return self._on_device(self.map_.intercept)

    @property
    def modes_(self) -> AnyArray:
        """The output pattern of each code, such as a field's EOFs. See `LowRankMap.modes`."""
        return self._on_device(self.map_.modes)

    @property
    def singular_values_(self) -> AnyArray:
        """See `LowRankMap.singular_values`."""
        return self._on_device(self.map_.singular_values)

    @property
    def risk_(self) -> float:
        """The squared error of one training sample, summed over its entries."""
        return self.map_.risk

    @property
    def risk_curve_(self) -> AnyArray:
        """The risk at rank 0, 1, 2, …, up to full rank."""
        return self._on_device(self.map_.risk_curve)

    def __sklearn_is_fitted__(self) -> bool:
        return "_fit" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = getattr(self, "missing", None) == "fill"
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
