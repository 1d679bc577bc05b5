"""The code that repeats a fit."""

from __future__ import annotations

import ast
import json
import re
from typing import Any

from rankmap._models import LowRankMap
from rankmap._models.metadata import PAIRED
from rankmap._models.protocol import Model

KINDS = {
    "autoencoder": ("Autoencoder", "Autoencoder"),
    "denoiser": ("Denoiser", "Denoiser"),
    "forward": ("ForwardMap", "Forward map"),
    "inverse": ("InverseMap", "Inverse map"),
    "local": ("LocalMap", "Local map"),
    "regression": ("ReducedRankRegression", "Reduced-rank regression"),
    "operator": ("OperatorSVD", "Learned operator"),
}
"""The estimator of each kind of map, and its name in words."""
_UNRECORDED = re.compile(r"(\w+)=<([^<>]*)>")
_SPLITTERS = (
    r"(Repeated|Stratified|Group)*(KFold|ShuffleSplit)|TimeSeriesSplit|Leave(One|P)(Groups?)?Out"
)
_SAMPLES = {"X": "the training samples"}
_PAIRS = {"X": "the training inputs", "y": "their targets"}
_ARGUMENTS = {"sample_weight": "the weight of each sample", "groups": "the group of each sample"}


def recipe(model: Model) -> str:
    """Return Python that fits the same map. Comments name the variables that it needs."""
    arguments = model._metadata.arguments if isinstance(model, LowRankMap) else ()
    needs = {"moments": "the statistics, as from rankmap.Moments.load"}
    needs = needs if "moments" in arguments else _data(model)
    passed = [*needs, *(f"{name}={name}" for name in _ARGUMENTS if name in arguments)]
    needs |= {name: text for name, text in _ARGUMENTS.items() if name in arguments}

    parameters, lowered = model.parameters, ""
    for argument in arguments:
        if argument.startswith("rank="):  # A fit at the lower rank would choose other settings.
            lowered = f".with_rank({parameters['rank']})"
            parameters["rank"] = json.loads(argument.removeprefix("rank="))

    imports: dict[str, set[str]] = {}
    settings = [f"    {_setting(*each, needs, imports)}," for each in parameters.items()]
    return "\n".join(
        [
            *(f"# {name}: {text}" for name, text in needs.items()),
            "import rankmap",
            *(f"from {home} import {', '.join(sorted(names))}" for home, names in imports.items()),
            "",
            f"model = rankmap.{KINDS[model.kind][0]}(",
            *settings,
            f").fit({', '.join(passed)}){lowered}",
        ]
    )


def _data(model: Model) -> dict[str, str]:
    """Return the names of the training data, and what each is."""
    if not isinstance(model, LowRankMap):
        return dict(_SAMPLES if model.can_simulate else _PAIRS)
    metadata = model._metadata
    data = dict(_PAIRS if model.kind in PAIRED else _SAMPLES)
    for name, space in zip(data, [metadata.samples, metadata.outputs], strict=False):
        if columns := [repr(column) for column, _ in space.categories]:
            data[name] += f", as a data frame with the categorical columns {', '.join(columns)}"
    return data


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
