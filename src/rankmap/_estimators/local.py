"""The estimator for signals, images and volumes of any size."""

from __future__ import annotations

import os
from typing import Any, Self

from rankmap._estimators.base import MapEstimator
from rankmap._maps.evaluation import Evaluation
from rankmap._models.local_fit import fit_local
from rankmap._models.local_model import LocalModel


class LocalMap(MapEstimator):
    """Restore signals, images or volumes of any size, with one linear map for each kind of patch.

    Fit it on clean samples, with ``noise`` or an ``operator`` or both, or on pairs of observed and
    clean samples. Samples lie along the first axis of an array, or in a list if their sizes
    differ. One image is ``[image]``.

    Parameters
    ----------
    operator : operator, matrix or SciPy linear operator, optional
        What turns a clean sample into an observation, before noise. It needs an adjoint. After a
        blur, a convolution or downsampling, the map takes any size.
    noise : float, one float per channel, or PoissonNoise, optional
        The standard deviation of the noise on the observations, in their units. For a blur of
        integer samples, the default is that of rounding to whole numbers.
    patch : int, tuple of int or "auto", default "auto"
        A patch's length, along every axis or along each.
    experts : int or "auto", default "auto"
        The most linear maps in one stage.
    stages : int or "auto", default "auto"
        How many times the estimate is refined. "auto" adds stages while each gains about
        0.03 dB on held-out parts of the training samples.
    rank : int, optional
        The highest rank of an expert.
    channels : bool, optional
        Whether the last axis holds channels. By default the last of three or more axes of a
        sample does, if its length is at most 4.
    random_state : int, NumPy generator or None, default 0
        For the simulated noise, the held-out parts and the clustering of patches.

    Attributes
    ----------
    map_ : LocalModel
        The fitted map.

    Examples
    --------
    >>> import rankmap
    >>> phantoms = rankmap.tomography.random_phantoms(12, (48, 48), seed=0)
    >>> model = rankmap.LocalMap(noise=0.5, stages=1).fit(phantoms)
    >>> noisy, clean = model.map_.simulate([rankmap.tomography.shepp_logan((90, 70))], seed=0)
    >>> model.predict(noisy)[0].shape
    (90, 70)
    """

    def __init__(
        self,
        operator: Any = None,
        noise: Any = None,
        patch: Any = "auto",
        experts: Any = "auto",
        stages: Any = "auto",
        rank: int | None = None,
        channels: bool | None = None,
        random_state: Any = 0,
    ) -> None:
        self.operator = operator
        self.noise = noise
        self.patch = patch
        self.experts = experts
        self.stages = stages
        self.rank = rank
        self.channels = channels
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit the map.

        Parameters
        ----------
        X : array of shape (n, ...), or list of arrays
            Clean samples or, with ``y``, observations. Only a bounded part of them is read, so
            they may be memory maps, or Zarr, HDF5 or Dask arrays.
        y : array or list of arrays, optional
            The target of each observation: of its size, or a whole multiple of it. Targets may
            be noisy, if their noise is independent of the observations'.
        """
        self._map = fit_local(X, y, **self.get_params(deep=False))
        return self

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """Return each input restored, and if asked its error bars. See `LocalModel.predict`."""
        return self.map_.predict(X, return_std=return_std)

    def evaluate(self, X: Any, y: Any = None) -> Evaluation:
        """Return the error on held-out samples. See `LocalModel.evaluate`."""
        return self.map_.evaluate(X, y)

    def score(self, X: Any, y: Any = None) -> float:
        """Return R², on the arguments that `evaluate` takes."""
        return self.evaluate(X, y).r2

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the map to a safetensors file, which `rankmap.load` reads."""
        self.map_.save(path)

    @property
    def map_(self) -> LocalModel:
        """The fitted `LocalModel`."""
        self._require_fitted()
        return self._map

    def __sklearn_is_fitted__(self) -> bool:
        return "_map" in vars(self)
