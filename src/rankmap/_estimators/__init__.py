"""The scikit-learn classes. They delegate, and hold no mathematics."""

from rankmap._estimators.from_pairs import OperatorSVD, ReducedRankRegression
from rankmap._estimators.from_samples import Autoencoder, Denoiser, ForwardMap, InverseMap
from rankmap._estimators.local import LocalMap

__all__ = [
    "Autoencoder",
    "Denoiser",
    "ForwardMap",
    "InverseMap",
    "LocalMap",
    "OperatorSVD",
    "ReducedRankRegression",
]
