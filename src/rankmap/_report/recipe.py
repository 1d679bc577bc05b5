"""The code that repeats a fit."""

from __future__ import annotations

import re

from rankmap._models import LowRankMap
from rankmap._models.metadata import PAIRED

_ESTIMATORS = {
    "autoencoder": "Autoencoder",
    "denoiser": "Denoiser",
    "forward": "ForwardMap",
    "inverse": "InverseMap",
    "regression": "ReducedRankRegression",
    "operator": "OperatorSVD",
}
_BUILT_IN = r"\b(Convolution|Downsample|GaussianBlur|Mask|Radon)\("


def recipe(model: LowRankMap) -> str:
    """Return Python that fits the same map. What a model does not record stands in <brackets>."""
    parameters = model.parameters
    imports = ["import rankmap"]
    if operators := sorted(set(re.findall(_BUILT_IN, str(parameters.get("operator"))))):
        imports.append(f"from rankmap.operators import {', '.join(operators)}")
    # Settings other than numbers and "auto" were recorded as their own code.
    settings = [
        f'    {name}="auto",' if value == "auto" else f"    {name}={value},"
        for name, value in parameters.items()
    ]
    call = f"model = rankmap.{_ESTIMATORS[model.kind]}("
    fit = ").fit(X, y)" if model.kind in PAIRED else ").fit(X)"
    return "\n".join([*imports, "", call, *settings, fit])
