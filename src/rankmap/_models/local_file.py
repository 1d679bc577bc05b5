"""What the file of a local map holds. docs/model-format.md is the specification."""

from __future__ import annotations

import os
from dataclasses import fields
from math import prod
from typing import TYPE_CHECKING, Any

import numpy as np

from rankmap._data.arrays import Array
from rankmap._io import container
from rankmap._io.container import prefixed, under
from rankmap._local import estimates
from rankmap._local.bars import Calibration
from rankmap._local.cascade import Cascade, Units
from rankmap._local.deconvolution import Deconvolution
from rankmap._local.likeness import Likeness
from rankmap._local.patches import Grid
from rankmap._local.routing import Level, Router
from rankmap._local.stage import Experts, Stage
from rankmap._maps.noise import Noise
from rankmap._models.local_model import LocalModel, Record
from rankmap._models.local_problem import LocalProblem

if TYPE_CHECKING:
    from rankmap.operators import Operator

_ESTIMATES: dict[str, Any] = {
    each.kind: each
    for each in (
        estimates.Interpolation,
        Deconvolution,
        estimates.BackProjection,
        estimates.RegularisedInverse,
    )
}


def _estimate_parts(estimate: Any) -> tuple[dict[str, Any], dict[str, Array]]:
    parts = {f.name: getattr(estimate, f.name) for f in fields(estimate) if f.name != "operator"}
    tensors = {name: part for name, part in parts.items() if isinstance(part, np.ndarray)}
    return {"kind": estimate.kind} | {k: v for k, v in parts.items() if k not in tensors}, tensors


def _estimate(
    header: dict[str, Any], tensors: dict[str, Array], operator: Operator | None
) -> estimates.FirstEstimate:
    parts = {name: tuple(v) if isinstance(v, list) else v for name, v in header.items()} | tensors
    cls = _ESTIMATES[header["kind"]]
    parts["operator"] = operator
    return cls(**{field.name: parts[field.name] for field in fields(cls) if field.name in parts})


def _stage_tensors(stage: Stage) -> dict[str, Array]:
    tensors = stage.experts._asdict() | {
        k: v for k, v in vars(stage.router).items() if k != "levels"
    }
    for depth, level in enumerate(stage.router.levels):
        tensors |= prefixed(f"level{depth}", level._asdict())
    return tensors


def _stage(header: dict[str, Any], tensors: dict[str, Array]) -> Stage:
    levels = (Level(**under(f"level{depth}", tensors)) for depth in range(header["levels"]))
    return Stage(
        Grid(*(tuple(header[name]) for name in ("patch", "stride", "lead"))),
        tuple(header["zoom"]),
        Router(
            tensors["basis"], tensors["energy_edges"], tensors["brightness_edges"], tuple(levels)
        ),
        Experts(tensors["weights"], tensors["biases"]),
    )


def write_local(path: str | os.PathLike[str], model: LocalModel) -> None:
    problem, cascade = model._problem, model._cascade
    operator = None
    tensors: dict[str, Array] = {}
    if problem.operator is not None:
        from rankmap.operators import describe

        if (record := describe(problem.operator)) is None:
            raise ValueError(
                "this map applies its operator to every input, but a file cannot hold code. Fit "
                "with a dense or sparse matrix or one of rankmap.operators, or keep it in memory."
            )
        operator, tensors = record
    header: dict[str, Any] = {
        "content": "model",
        "kind": model.kind,
        "channels": problem.channels,
        "factors": problem.factors,
        "operator": operator,
        "stages": [
            vars(s.grid) | {"zoom": s.zoom, "levels": len(s.router.levels)} for s in cascade.stages
        ],
        **model._record._asdict(),
    }
    for name, estimate in (("start", cascade.start), ("baseline", model._baseline)):
        header[name], parts = _estimate_parts(estimate)
        tensors |= prefixed(name, parts)
    for turn, stage in enumerate(cascade.stages):
        tensors |= prefixed(f"stage{turn}", _stage_tensors(stage))
    tensors |= {
        "deviations": cascade.deviations,
        **prefixed("calibration", cascade.calibration._asdict()),
        **prefixed("input", cascade.inputs._asdict()),
        **prefixed("output", cascade.outputs._asdict()),
        **prefixed("likeness", model._likeness._asdict()),
        **prefixed("noise", vars(problem.noise) if problem.noise else {}),
    }
    container.write(path, header, tensors, format_version=2)


def parse_local(
    path: str | os.PathLike[str], header: dict[str, Any], tensors: dict[str, Array]
) -> LocalModel:
    with container.parsing(path):
        operator = None
        if header["operator"]:
            from rankmap.operators import restore  # Only now, since this imports SciPy.

            operator = restore(header["operator"], tensors)
        noise = under("noise", tensors)
        problem = LocalProblem(
            header["channels"],
            tuple(header["factors"]),
            operator,
            Noise(**noise) if noise else None,
        )
        start, baseline = (
            _estimate(header[name], under(name, tensors), operator)
            for name in ("start", "baseline")
        )
        cascade = Cascade(
            Units(**under("input", tensors)),
            Units(**under("output", tensors)),
            start,
            tuple(_stage(s, under(f"stage{t}", tensors)) for t, s in enumerate(header["stages"])),
            tensors["deviations"],
            Calibration(**under("calibration", tensors)),
        )
        container.require_sound(path, tensors, _shapes(cascade, max(problem.channels, 1)))
        record = Record(*(header[name] for name in Record._fields))
        return LocalModel(
            problem, cascade, baseline, Likeness(**under("likeness", tensors)), record
        )


def _shapes(cascade: Cascade, channels: int) -> dict[str, tuple[int | None, ...]]:
    """Return the shapes that the tensors must have, to agree with the header and one another."""
    shapes: dict[str, tuple[int | None, ...]] = {
        **dict.fromkeys(["output.offset", "output.scale"], (channels,)),
        **dict.fromkeys(["input.offset", "input.scale"], (None,)),
        **dict.fromkeys(["calibration.by_brightness", "calibration.by_spread"], (2, None)),
    }
    has_step = not isinstance(cascade.start, estimates.Interpolation)
    for turn, stage in enumerate(cascade.stages):
        size, experts = prod(stage.grid.patch) * channels, stage.router.sizes[-1]
        shapes |= {
            f"stage{turn}.basis": (size, None),
            f"stage{turn}.weights": (experts, size * (1 + bool(turn) + has_step), size),
            f"stage{turn}.biases": (experts, size),
            "deviations": (experts, size),
        }
        for depth, level in enumerate(stage.router.levels):
            nodes, name = stage.router.sizes[depth + 1], f"stage{turn}.level{depth}"
            filters, children = level.filters.shape[-1], level.offsets.shape[-1]
            shapes |= {
                f"{name}.filters": (nodes, stage.router.basis.shape[-1], filters),
                f"{name}.mixes": (nodes, filters, children),
                f"{name}.offsets": (nodes, children),
            }
    return shapes
