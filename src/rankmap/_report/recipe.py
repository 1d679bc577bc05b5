"""The code that repeats a fit."""

from __future__ import annotations

import ast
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
_ARGUMENTS = {"sample_weight": "the weight of each sample", "groups": "the group of each sample"}


def recipe(model: Model) -> str:
    """Return Python that fits the same map. Comments name the variables that it needs."""
    if isinstance(model, LowRankMap):
        is_paired, arguments = model.kind in PAIRED, model._metadata.arguments
    else:
        is_paired, arguments = not model.can_simulate, ()
    needs = {"X": "the training inputs", "y": "their targets"}
    needs = needs if is_paired else {"X": "the training samples"}
    if "moments" in arguments:
        needs = {"moments": "the statistics, as from rankmap.Moments.load"}
    passed = [*needs, *(f"{name}={name}" for name in _ARGUMENTS if name in arguments)]
    needs |= {name: text for name, text in _ARGUMENTS.items() if name in arguments}

    imports: dict[str, set[str]] = {}
    settings = [f"    {_setting(*each, needs, imports)}," for each in model.parameters.items()]
    return "\n".join(
        [
            *(f"# {name}: {text}" for name, text in needs.items()),
            "import rankmap",
            *(f"from {home} import {', '.join(sorted(names))}" for home, names in imports.items()),
            "",
            f"model = rankmap.{KINDS[model.kind][0]}(",
            *settings,
            f").fit({', '.join(passed)})",
        ]
    )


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
