"""``rankmap info``, and the summary that other commands print."""

from __future__ import annotations

import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rankmap._cli.files import load_saved
from rankmap._io.errors import describe, some
from rankmap._models import LowRankMap
from rankmap._models.moments import Moments
from rankmap._models.summary import as_rows

_SHOWN_VALUES = 5


def describe_file(path: Path, *, as_json: bool) -> None:
    saved = load_saved(path)
    if as_json:
        print(json.dumps(_facts(saved), indent=2))
    else:
        print_summary(saved)


def print_summary(saved: LowRankMap | Moments) -> None:
    facts = _facts(saved)
    rows = _statistics_rows(facts) if isinstance(saved, Moments) else as_rows(facts)
    if facts.get("kind") == "operator":
        values = [f"{value:.4g}" for value in facts["singular_values"]]
        more = ", …" * (len(values) > _SHOWN_VALUES)
        rows.append(("Singular values", ", ".join(values[:_SHOWN_VALUES]) + more))
    for label, key in ("Input columns", "input_names"), ("Output columns", "output_names"):
        if facts[key]:
            rows.append((label, some(list(facts[key]))))
    print_rows(rows)


def print_rows(rows: Sequence[tuple[str, str]]) -> None:
    width = max(len(label) for label, _ in rows)
    for label, text in rows:
        print(f"{label:{width}}  {text}")


def _facts(saved: LowRankMap | Moments) -> dict[str, Any]:
    if isinstance(saved, Moments):
        inputs, *targets = saved._directions[0].spaces
        return {
            "content": "statistics",
            "samples": saved.count if math.isfinite(saved.count) else None,
            "input_shape": saved.shape,
            "output_shape": saved.target_shape,
            "input_names": inputs.names,
            "output_names": targets[0].names if targets else None,
        }
    return {
        "content": "model",
        **saved.summary(),
        "input_names": saved.input_names,
        "output_names": saved.output_names,
        "singular_values": saved.singular_values.tolist(),
        "risk_curve": saved.risk_curve.tolist(),
    }


def _statistics_rows(facts: dict[str, Any]) -> list[tuple[str, str]]:
    shape, target_shape, count = facts["input_shape"], facts["output_shape"], facts["samples"]
    held = f"samples, {describe(shape)}"
    if target_shape is not None:
        held = f"pairs, {describe(shape)} → {describe(target_shape)}"
    return [("Statistics", held), ("Samples", f"{count:,.12g}" if count else "known moments")]
