"""What a model file holds. docs/model-format.md is the specification."""

from __future__ import annotations

import math
import os
from dataclasses import fields, replace
from functools import partial
from typing import Any

import numpy as np

from rankmap._data.arrays import Array
from rankmap._data.space import Space, label_record
from rankmap._fit.problems import PROBLEMS
from rankmap._gaps.filling import Filler, Filling
from rankmap._gaps.gaussian import Dense, LowRank
from rankmap._gaps.smooth import Smooth
from rankmap._io import container
from rankmap._io.container import prefixed, under
from rankmap._maps.filters import Filter
from rankmap._maps.inversion import Inversion
from rankmap._maps.leverage import Leverage
from rankmap._maps.noise import Noise
from rankmap._maps.novelty import Novelty
from rankmap._maps.ranks import at_rank
from rankmap._maps.solution import Factors, Solution, StoredDiagnostics, Unfactored, materialised
from rankmap._models.metadata import FitMetadata

_MAP = ("encoder", "decoder", "singular_values", "input_mean", "output_mean")
_TOTALS = {"risk": "risk_curve", "expected_error": "expected_curve"}
_PASSTHROUGH = ("passthrough.encoder", "passthrough.decoder", "passthrough.gains")
_CURVES = ("risk_curve", "expected_curve", "error_pattern")


def write_model(path: str | os.PathLike[str], solution: Solution, metadata: FitMetadata) -> None:
    solution, added = materialised(solution), solution.filter
    back_projects = added is not None and added.operator is not None
    record = added.operator if added and back_projects else metadata.given_operator
    if record is not None and not isinstance(record, tuple):
        from rankmap.operators import describe

        record = describe(record)
    diagnostics, filling = solution.diagnostics, metadata.filling
    inversion = diagnostics.inversion
    leverage = diagnostics.leverage._asdict() if diagnostics.leverage else {}
    if leverage.get("axes") is diagnostics.novelty.axes:
        leverage = {"weights": leverage["weights"]}
    passthrough = zip(
        _PASSTHROUGH, [*solution.matrix.product, added.gains] if added else [], strict=False
    )
    operator, operator_arrays = record or (None, {})
    labels, label_arrays = label_record([metadata.inputs, metadata.outputs])
    header = {
        "content": "model",
        "kind": metadata.kind,
        "input_shape": metadata.inputs.shape,
        "input_names": metadata.inputs.names,
        "output_shape": metadata.outputs.shape,
        "output_names": metadata.outputs.names,
        "count": metadata.count if math.isfinite(metadata.count) else None,
        "parameters": metadata.parameters,
        "chosen": solution.chosen,
        "operator": operator,
        "arguments": metadata.arguments,
        **({"filled": filling.cells} if filling else {}),
        **({"real": True} if solution.is_real else {}),
        **({"passthrough": "modes" if added.by_mode else "entries"} if added else {}),
        **({"back_projects": True} if back_projects else {}),
        **labels,
    }
    arrays = {
        **{name: getattr(solution, name) for name in _MAP},
        **{name: getattr(diagnostics, name) for name in _CURVES},
        **{name: np.array([getattr(diagnostics, name)]) for name in _TOTALS},
        **dict(passthrough),
        **prefixed("leverage", leverage),
        "target_mean": metadata.target_mean,
        "image_weights": metadata.image_weights,
        "data_weights": metadata.data_weights,
        **prefixed("novelty", diagnostics.novelty._asdict()),
        **prefixed("search", solution.curves),
        **prefixed("noise", vars(metadata.noise) if metadata.noise else {}),
        **prefixed("inversion", inversion._asdict() if inversion else {}),
        **prefixed("gaps.inputs", _gap_model(filling.inputs if filling else None)),
        **prefixed("gaps.clean", _gap_model(filling.clean if filling else None)),
        **operator_arrays,
        **label_arrays,
    }
    leaves_out = metadata.inputs.left_out or metadata.outputs.left_out
    is_plain = not (leaves_out or added or solution.is_real)
    container.write(
        path, header, arrays, format_version=3 if back_projects else 1 if is_plain else 2
    )


def _gap_model(filler: Filler | None) -> dict[str, Array]:
    if filler is None:
        return {}
    return {field.name: getattr(filler.model, field.name) for field in fields(filler.model)}


def _parse_solution(header: dict[str, Any], arrays: dict[str, Array]) -> Solution:
    factors = Factors(*(arrays[name] for name in Factors._fields))
    matrix: Factors | Unfactored = factors
    if "passthrough" in header:
        *product, gains = (arrays[name] for name in _PASSTHROUGH)
        added = Filter(gains, header["passthrough"] == "modes")
        if "back_projects" in header:
            from rankmap.operators import restore

            added = added._replace(operator=restore(header["operator"], arrays))
        matrix = Unfactored(product, factors, added)
    novelty, rank = Novelty(**under("novelty", arrays)), factors.singular_values.size
    leverage, inversion = under("leverage", arrays), under("inversion", arrays)
    shared = {"scales": novelty.scales, "axes": novelty.axes}
    risk, expected_error = (
        at_rank(arrays.get(name, arrays[curve]), rank) for name, curve in _TOTALS.items()
    )
    diagnostics = StoredDiagnostics(
        risk,
        expected_error,
        arrays["risk_curve"],
        arrays["expected_curve"],
        arrays["error_pattern"],
        novelty=novelty,
        leverage=Leverage(**shared | leverage) if leverage else None,
        inversion=Inversion(**inversion) if inversion else None,
    )
    means, curves = (arrays["input_mean"], arrays["output_mean"]), under("search", arrays)
    return Solution(matrix, *means, diagnostics, header["chosen"], curves, "real" in header)


def _parse_filler(
    path: str | os.PathLike[str],
    arrays: dict[str, Array],
    prefix: str,
    space: Space,
    in_parts: bool = False,
) -> Filler:
    parts, size = under(prefix, arrays), space.size * (1 + in_parts)
    shapes: dict[str, Any] = dict.fromkeys(["mean", "scales", "inflation", "residual"], (size,))
    shapes |= dict.fromkeys(["precision", "sandwich"], (size, size))
    shapes |= {"factors": (None, size), "count": (1,), "stiffness": (3,), "grid": (None,)}
    container.require_sound(path, arrays, {f"{prefix}.{name}": shapes[name] for name in shapes})
    form = Dense if "precision" in parts else Smooth if "stiffness" in parts else LowRank
    model = form(**{field.name: parts[field.name] for field in fields(form) if field.name in parts})
    return Filler(model, space.left_out, in_parts)


def parse_model(
    path: str | os.PathLike[str], header: dict[str, Any], arrays: dict[str, Array]
) -> tuple[Solution, FitMetadata]:
    with container.parsing(path):
        if header["content"] != "model":
            raise ValueError(
                f"{path} holds statistics, not a model. Open it with Moments.load, or fit from it."
            )
        solution, noise = _parse_solution(header, arrays), under("noise", arrays)
        operator_arrays = prefixed("operator", under("operator", arrays))
        metadata = FitMetadata(
            PROBLEMS[header["kind"]].kind,
            Space.restore(header["input_shape"], header["input_names"], 0, header, arrays),
            Space.restore(header["output_shape"], header["output_names"], 1, header, arrays),
            header["count"] or math.inf,
            arrays["target_mean"],
            header["parameters"],
            Noise(**noise) if noise else None,
            (header["operator"], operator_arrays) if header["operator"] else None,
            arrays.get("image_weights"),
            arrays.get("data_weights"),
            tuple(header.get("arguments", ())),
        )
        if "filled" in header:
            filler = partial(_parse_filler, path, arrays)
            inputs = filler("gaps.inputs", metadata.inputs, in_parts=solution.is_real)
            clean = filler("gaps.clean", metadata.samples) if "gaps.clean.mean" in arrays else None
            metadata = replace(metadata, filling=Filling(inputs, clean, header["filled"]))
        p, q, rank = metadata.inputs.size, metadata.outputs.size, solution.singular_values.size
        shapes: dict[str, Any] = dict(
            zip(_MAP, [(p, rank), (rank, q), (rank,), (p,), (q,)], strict=True)
        )
        shapes |= dict(zip(_PASSTHROUGH, [(p, None), (None, q)], strict=False))
        container.require_sound(path, arrays, shapes | {"error_pattern": (q,), "target_mean": (q,)})
        return solution, metadata
