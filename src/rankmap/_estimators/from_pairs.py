"""The two estimators that fit on pairs."""

from __future__ import annotations

from typing import Any, Literal, Self, cast

from sklearn.utils import RegressorTags

from rankmap._data.arrays import AnyArray, Array
from rankmap._estimators.base import LowRankEstimator
from rankmap._models.learned_operator import LearnedOperator, Residuals


class _FromPairs(LowRankEstimator):
    @property
    def alpha_(self) -> float:
        """The ridge that the fit used."""
        return self.map_.chosen["alpha"]

    @property
    def search_(self) -> dict[str, Array]:
        """The estimated test errors behind automatic settings. See `LowRankMap.search`."""
        return self.map_.search

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags()
        tags.target_tags.required = tags.target_tags.multi_output = True
        return tags


class ReducedRankRegression(_FromPairs):
    """The best map of a given rank from inputs to targets, with a ridge penalty.

    Parameters
    ----------
    rank : int, float, "auto" or None, default None
        A rank; a fraction, the share of the attainable drop in risk; "auto" for the lowest
        estimated test error; or None for no constraint.
    alpha : float or "auto", default "auto"
        The penalty, on the scale of scikit-learn's ``Ridge``. Zero gives plain least squares.
    scale : bool or "auto", default "auto"
        True applies the penalty to inputs in units of their own spread, as after a
        ``StandardScaler``, and False takes them as they are. "auto" picks by estimated test error
        if ``alpha`` is "auto", and is otherwise False. ``coef_`` stays in the data's units.
    affine : bool, default True
        Fit an offset. False gives a purely linear map.
    cv : int, splitter or None, default None
        How the test error is estimated, for "auto" and for the error bars: on this many consecutive
        folds, on those of a scikit-learn splitter, or by default with generalised cross-validation.
    missing : "refuse" or "fill", default "refuse"
        "fill" takes NaN in the samples and in what ``predict`` is given, and enables ``impute``.
        An entry that is NaN in every sample needs no option: it is left out.

    Examples
    --------
    >>> model = ReducedRankRegression().fit([[0], [1], [2], [3]], [1, 3, 5, 7])
    >>> model.predict([[10]]).round(9)
    array([21.])
    """

    _kind = "regression"

    def __init__(
        self,
        *,
        rank: int | float | Literal["auto"] | None = None,
        alpha: float | Literal["auto"] = "auto",
        scale: bool | Literal["auto"] = "auto",
        affine: bool = True,
        cv: Any = None,
        missing: Literal["refuse", "fill"] = "refuse",
    ) -> None:
        self.rank = rank
        self.alpha = alpha
        self.scale = scale
        self.affine = affine
        self.cv = cv
        self.missing = missing

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit the map from inputs ``X`` to targets ``y``, or from their `Moments`.

        ``sample_weight`` holds frequencies. ``groups`` goes to the splitter in ``cv``.
        """
        fit = self._gather(X, y, sample_weight=sample_weight, groups=groups)
        return self._adopt(fit, X, fit.map)

    @property
    def scale_(self) -> bool:
        """Whether the penalty was applied to inputs in units of their own spread."""
        return bool(self.map_.chosen["scale"])


class OperatorSVD(_FromPairs):
    """The SVD of an unknown operator F, on the span of images ``X``, from their data ``y``.

    From clean pairs, each singular value is a lower bound on F's own, and exact when F*F maps
    that span into itself. `residuals` tells how close they are.

    Parameters
    ----------
    rank : int, float, "auto" or None, default None
        How many of the largest singular values to keep, in the forms of `ReducedRankRegression`.
    alpha : float or "auto", default "auto"
        The ridge against noise in the pairs. "auto" gives zero unless there is evidence of noise.
    image_weights, data_weights : array, optional
        The weights of each space's inner product, such as quadrature weights, shaped like one
        sample. Risks and errors are measured in the data's.

    Examples
    --------
    >>> model = OperatorSVD().fit([[1, 1], [1, -1]], [[2, 1], [2, -1]])
    >>> model.singular_values_.round(9)
    array([2., 1.])
    >>> model.solve([[6, 5]]).round(9)
    array([[3., 5.]])
    """

    _kind = "operator"

    def __init__(
        self,
        *,
        rank: int | float | Literal["auto"] | None = None,
        alpha: float | Literal["auto"] = "auto",
        image_weights: Any = None,
        data_weights: Any = None,
    ) -> None:
        self.rank = rank
        self.alpha = alpha
        self.image_weights = image_weights
        self.data_weights = data_weights

    @property
    def _operator(self) -> LearnedOperator:
        return cast(LearnedOperator, self.map_)

    @property
    def image_vectors_(self) -> AnyArray:
        """The vectors φ, one per row, each shaped like an image."""
        return self._on_device(self._operator.image_vectors)

    @property
    def data_vectors_(self) -> AnyArray:
        """The vectors ψ, with ``F φ = θ ψ``, one per row, each shaped like one sample of data."""
        return self._on_device(self._operator.data_vectors)

    def solve(
        self, data: Any, noise: float | Literal["auto"] = "auto", rank: int | float | None = None
    ) -> Any:
        """Return the image that best explains each sample of data. See `LearnedOperator.solve`."""
        return self._operator.solve(data, noise=noise, rank=rank)

    def residuals(self, X: Any = None, y: Any = None, *, adjoint: Any = None) -> Residuals:
        """Return each triplet's residual and error bound. See `LearnedOperator.residuals`."""
        return self._operator.residuals(X, y, adjoint=adjoint)

    def outside_span(self, data: Any = None, *, images: Any = None) -> AnyArray:
        """Return what the pairs miss of each query. See `LearnedOperator.outside_span`."""
        return self._operator.outside_span(data, images=images)
