"""The four estimators that fit on clean samples."""

from __future__ import annotations

import math
from typing import Any, Literal

import numpy as np

from rankmap._data.arrays import AnyArray
from rankmap._data.samples import Samples
from rankmap._data.shapes import format_size
from rankmap._estimators.base import LowRankEstimator
from rankmap._models.settings import Settings


class _FromSamples(LowRankEstimator):
    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return the variance-weighted R², on clean samples alone or on inputs and targets."""
        # A pipeline passes its class labels to every step. They are not targets.
        is_labels = y is not None and (y.ndim if hasattr(y, "ndim") else np.asarray(y).ndim) == 1
        is_labels = is_labels and math.prod(self.map_.output_shape) > 1
        return super().score(X, None if is_labels else y, sample_weight)


class _WithPrior(_FromSamples):
    @property
    def shrinkage_(self) -> float:
        """The weight that the smooth prior got."""
        return self.map_.chosen["shrinkage"]


class Autoencoder(_FromSamples):
    """The best map of a given rank from x to itself: principal component analysis.

    Parameters
    ----------
    rank : int, float or None, default None
        A rank; a fraction, the share of the attainable drop in risk; or None for no constraint.
    affine : bool, default True
        Fit an offset. False gives a purely linear map.
    missing : "refuse" or "fill", default "refuse"
        "fill" takes NaN in the samples and in what ``predict`` is given, and enables ``impute``.
        An entry that is NaN in every sample needs no option: it is left out.

    Examples
    --------
    >>> line = np.outer(np.arange(5.0), [1, 2, 2])
    >>> Autoencoder(rank=1).fit(line).transform([[3, 6, 6]]).round(9)
    array([[3.]])
    """

    _kind = "autoencoder"

    def __init__(
        self,
        *,
        rank: int | float | None = None,
        affine: bool = True,
        missing: Literal["refuse", "fill"] = "refuse",
    ) -> None:
        self.rank = rank
        self.affine = affine
        self.missing = missing


class Denoiser(_WithPrior):
    """The best map from ``x + ε`` to x.

    Parameters
    ----------
    noise : float, array, Moments or "auto"
        The noise's standard deviation, in the units of the samples; one for each entry; or its
        `Moments`, for noise that is correlated or has a mean. With "auto", ``fit`` takes noisy
        samples, and estimates the level of white noise from their spectrum.
    rank : int, float or None, default None
        A rank; a fraction, the share of the attainable drop in risk; or None for no constraint.
    affine : bool, default True
        Fit an offset. False gives a purely linear map.
    shrinkage : float or "auto", default "auto"
        The weight, from 0 to 1, of a smooth prior in the covariance. It lets the map reach beyond
        the span of few samples.
    missing : "refuse" or "fill", default "refuse"
        "fill" takes NaN in the samples and in what ``predict`` is given, and enables ``impute``.
        An entry that is NaN in every sample needs no option: it is left out.
    """

    _kind = "denoiser"

    def __init__(
        self,
        *,
        noise: Any = None,
        rank: int | float | None = None,
        affine: bool = True,
        shrinkage: float | Literal["auto"] = "auto",
        missing: Literal["refuse", "fill"] = "refuse",
    ) -> None:
        self.noise = noise
        self.rank = rank
        self.affine = affine
        self.shrinkage = shrinkage
        self.missing = missing

    @property
    def noise_(self) -> Any:
        """The estimated standard deviation of the noise, or ``noise`` as it was given."""
        return self.map_.chosen.get("noise", self._fitted.settings.given[1]["noise"])


class ForwardMap(_WithPrior):
    """The best map of a given rank from x to ``F x``: a cheap stand-in for the operator.

    Parameters
    ----------
    operator : matrix, linear operator or function
        As for `InverseMap`.
    rank, affine, shrinkage
        As for `Denoiser`.
    """

    _kind = "forward"

    def __init__(
        self,
        *,
        operator: Any = None,
        rank: int | float | None = None,
        affine: bool = True,
        shrinkage: float | Literal["auto"] = "auto",
    ) -> None:
        self.operator = operator
        self.rank = rank
        self.affine = affine
        self.shrinkage = shrinkage


class InverseMap(_WithPrior):
    """The best map from ``F x + ε`` to x. It fits on clean samples, and predicts from observations.

    Parameters
    ----------
    operator : matrix, linear operator or function
        A dense or sparse matrix of shape (outputs, inputs); a SciPy or PyLops linear operator; one
        of `rankmap.operators`; or a function of one sample, which is checked for linearity.
    noise : float, array or Moments
        The standard deviation of the noise on the observations; one for each entry; or its
        `Moments`, for noise that is correlated or has a mean.
    rank, affine, shrinkage, missing
        As for `Denoiser`.

    Examples
    --------
    >>> line = np.outer(np.arange(5.0), [1, 2])
    >>> model = InverseMap(operator=[[1, 1]], noise=0, shrinkage=0).fit(line)
    >>> model.predict([[9]]).round(9)
    array([[3., 6.]])
    """

    _kind = "inverse"

    def __init__(
        self,
        *,
        operator: Any = None,
        noise: Any = None,
        rank: int | float | None = None,
        affine: bool = True,
        shrinkage: float | Literal["auto"] = "auto",
        missing: Literal["refuse", "fill"] = "refuse",
    ) -> None:
        self.operator = operator
        self.noise = noise
        self.rank = rank
        self.affine = affine
        self.shrinkage = shrinkage
        self.missing = missing

    def fit_transform(self, X: Any, y: Any = None, **fit_params: Any) -> AnyArray:
        """Return ``fit(X).transform(X)``, where observations have the size of samples."""
        space = Samples.of(X, "X").space
        observations = Settings.checked(self._kind, (space,), self.get_params(deep=False)).inputs
        if observations.size != space.size:
            raise ValueError(
                f"fit takes samples of {format_size(space.shape)} values, but transform takes "
                f"observations of {format_size(observations.shape)}. Call the two separately."
            )
        return self.fit(X, y, **fit_params).transform(X)
