"""The code that repeats a fit."""

from __future__ import annotations

import ast
import re
from typing import Any

from rankmap._models import LowRankMap
from rankmap._models.protocol import Model

ESTIMATORS = {
    "autoencoder": "Autoencoder",
    "denoiser": "Denoiser",
    "forward": "ForwardMap",
    "inverse": "InverseMap",
    "local": "LocalMap",
    "regression": "ReducedRankRegression",
    "operator": "OperatorSVD",
}
_UNRECORDED = re.compile(r"(\w+)=<([^<>]*)>")
_SPLITTERS = (
    r"(Repeated|Stratified|Group)*(KFold|ShuffleSplit)|TimeSeriesSplit|Leave(One|P)(Groups?)?Out"
)
_ARGUMENTS = {"sample_weight": "the weight of each sample", "groups": "the group of each sample"}


def recipe(model: Model) -> str:
    """Return Python that fits the same map. Comments name the variables that it needs."""
    parameters, arguments = model.parameters, _fit_arguments(model)
    is_paired = not {"noise", "operator"} & {
        name for name, v in parameters.items() if v is not None
    }
    is_paired = is_paired and model.kind != "autoencoder"
    needs = {"X": "the training inputs", "y": "their targets"}
    needs = needs if is_paired else {"X": "the training samples"}
    if "moments" in arguments:
        needs = {"moments": "the statistics, as from rankmap.Moments.load"}
    passed = [*needs, *(f"{name}={name}" for name in _ARGUMENTS if name in arguments)]
    needs |= {name: text for name, text in _ARGUMENTS.items() if name in arguments}

    imports: dict[str, set[str]] = {}
    settings = [f"    {_setting(*each, needs, imports)}," for each in parameters.items()]
    return "\n".join(
        [
            *(f"# {name}: {text}" for name, text in needs.items()),
            "import rankmap",
            *(f"from {home} import {', '.join(sorted(names))}" for home, names in imports.items()),
            "",
            f"model = rankmap.{ESTIMATORS[model.kind]}(",
            *settings,
            f").fit({', '.join(passed)})",
        ]
    )


def _fit_arguments(model: Model) -> tuple[str, ...]:
    return getattr(model._metadata, "arguments", ()) if isinstance(model, LowRankMap) else ()


def _setting(name: str, value: Any, needs: dict[str, str], imports: dict[str, set[str]]) -> str:
    """Return one argument as code, and add to what that needs and imports."""
    if not isinstance(value, str):
        return f"{name}={value!r}"
    if value.isidentifier():
        return f'{name}="{value}"'
    # Other settings were recorded as their own code, with arrays and functions in <brackets>.
    code = f"{name}={' '.join(value.split())}"
    variables = _UNRECORDED.findall(code)
    code = _UNRECORDED.sub(r"\1=\1", code)
    homes = _homes(code)
    if homes is None or len({*needs, *dict(variables)}) < len(needs) + len(variables):
        needs[name] = f"as in the fit, {' '.join(value.split())}"
        return f"{name}={name}"
    needs |= {variable: f"the fit's {text}" for variable, text in variables}
    for called, home in homes.items():
        imports.setdefault(home, set()).add(called)
    return code


def _homes(code: str) -> dict[str, str] | None:
    """Return the module of each class that an argument calls, unless one is unknown."""
    from rankmap import operators

    try:
        nodes = ast.walk(ast.parse(f"dict({code})", mode="eval").body)
    except SyntaxError:
        return None
    homes = {}
    for called in [ast.unparse(node.func) for node in nodes if isinstance(node, ast.Call)][1:]:
        if called in operators.__all__:
            homes[called] = "rankmap.operators"
        elif called == "PoissonNoise":
            homes[called] = "rankmap"
        elif re.fullmatch(_SPLITTERS, called):
            homes[called] = "sklearn.model_selection"
        else:
            return None
    return homes
