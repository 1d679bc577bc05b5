"""The best low-rank linear map, in closed form."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rankmap import networks, operators, plot, tomography
    from rankmap._estimators import (
        Autoencoder,
        Denoiser,
        ForwardMap,
        InverseMap,
        OperatorSVD,
        ReducedRankRegression,
    )
    from rankmap._io.read import read
    from rankmap._models import LearnedOperator, LowRankMap, load
    from rankmap._models.moments import Moments
    from rankmap._progress import progress

__version__ = "0.1.0"

__all__ = [
    "Autoencoder",
    "Denoiser",
    "ForwardMap",
    "InverseMap",
    "LearnedOperator",
    "LowRankMap",
    "Moments",
    "OperatorSVD",
    "ReducedRankRegression",
    "load",
    "networks",
    "operators",
    "plot",
    "progress",
    "read",
    "tomography",
]

_MODULES = {"networks", "operators", "plot", "tomography"}
_HOMES = {
    "read": "_io.read",
    "progress": "_progress",
    **dict.fromkeys(["LearnedOperator", "LowRankMap", "load"], "_models"),
    "Moments": "_models.moments",
}


def __getattr__(name: str) -> Any:
    # Names load on first use: importing scikit-learn alone takes longer than most fits.
    if name in _MODULES:
        return import_module(f"rankmap.{name}")
    if name in __all__:
        return getattr(import_module(f"rankmap.{_HOMES.get(name, '_estimators')}"), name)
    raise AttributeError(f"module 'rankmap' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
