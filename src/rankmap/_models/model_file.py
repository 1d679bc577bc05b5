"""What a model file holds. docs/model-format.md is the specification."""

from __future__ import annotations

import math
import os
from typing import Any

from rankmap._core.arrays import Array
from rankmap._core.inversion import Inversion
from rankmap._core.noise import Noise
from rankmap._core.novelty import Novelty
from rankmap._core.samples import Space
from rankmap._core.solution import Factors, SettledAssessment, Solution, settled
from rankmap._io import container
from rankmap._io.container import prefixed, under
from rankmap._models.origin import Origin

_MAP = ("encoder", "decoder", "singular_values", "input_mean", "output_mean")
_CURVES = ("risk_curve", "expected_curve", "error_pattern")


def write_model(
    path: str | os.PathLike[str], solution: Solution, origin: Origin, inversion: Inversion | None
) -> None:
    solution, record = settled(solution), origin.given_operator
    if record is not None and not isinstance(record, tuple):
        from rankmap.operators import describe

        record = describe(record)
    operator, operator_arrays = record or (None, {})
    header = {
        "content": "model",
        "kind": origin.kind,
        "input_shape": origin.inputs.shape,
        "input_names": origin.inputs.names,
        "output_shape": origin.outputs.shape,
        "output_names": origin.outputs.names,
        "count": origin.count if math.isfinite(origin.count) else None,
        "parameters": origin.parameters,
        "chosen": solution.chosen,
        "operator": operator,
    }
    arrays = {
        **{name: getattr(solution, name) for name in _MAP},
        **{name: getattr(solution.assessment, name) for name in _CURVES},
        "target_mean": origin.target_mean,
        "image_weights": origin.image_weights,
        "data_weights": origin.data_weights,
        **prefixed("novelty", solution.assessment.novelty._asdict()),
        **prefixed("search", solution.curves),
        **prefixed("noise", vars(origin.noise) if origin.noise else {}),
        **prefixed("inversion", inversion._asdict() if inversion else {}),
        **operator_arrays,
    }
    container.write(path, header, arrays)


def parse_model(
    path: str | os.PathLike[str], header: dict[str, Any], arrays: dict[str, Array]
) -> tuple[Solution, Origin, Inversion | None]:
    with container.parsing(path):
        if header["content"] != "model":
            raise ValueError(
                f"{path} holds statistics, not a model. Open it with Moments.load, or fit from it."
            )
        curves = {name: arrays[name] for name in _CURVES}
        solution = Solution(
            Factors(*(arrays[name] for name in Factors._fields)),
            arrays["input_mean"],
            arrays["output_mean"],
            assessment=SettledAssessment(**curves, novelty=Novelty(**under("novelty", arrays))),
            chosen=header["chosen"],
            curves=under("search", arrays),
        )
        noise, inversion = under("noise", arrays), under("inversion", arrays)
        operator_arrays = prefixed("operator", under("operator", arrays))
        origin = Origin(
            header["kind"],
            Space.from_json(header["input_shape"], header["input_names"]),
            Space.from_json(header["output_shape"], header["output_names"]),
            header["count"] or math.inf,
            arrays["target_mean"],
            header["parameters"],
            Noise(**noise) if noise else None,
            (header["operator"], operator_arrays) if header["operator"] else None,
            arrays.get("image_weights"),
            arrays.get("data_weights"),
        )
        p, q, rank = origin.inputs.size, origin.outputs.size, solution.singular_values.size
        shapes = dict(zip(_MAP, [(p, rank), (rank, q), (rank,), (p,), (q,)], strict=True))
        container.require_sound(path, arrays, shapes | {"error_pattern": (q,), "target_mean": (q,)})
        return solution, origin, Inversion(**inversion) if inversion else None
