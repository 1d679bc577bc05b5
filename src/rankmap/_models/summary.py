"""A fitted map's main facts, for programs and for people."""

from __future__ import annotations

import math
from html import escape
from typing import Any

from rankmap._maps.solution import Solution
from rankmap._models.metadata import PAIRED, FitMetadata


def summarise(metadata: FitMetadata, solution: Solution) -> dict[str, Any]:
    spaces, diagnostics = (metadata.inputs, metadata.outputs), solution.diagnostics
    absent = [int(space.left_out.mask.sum()) if space.left_out else 0 for space in spaces]
    left_out = sum(absent) if metadata.kind in PAIRED else absent[metadata.samples is spaces[1]]
    known_outputs = metadata.outputs.size - absent[1]
    return {
        "kind": metadata.kind,
        "input_shape": list(metadata.inputs.shape),
        "output_shape": list(metadata.outputs.shape),
        "rank": len(solution.singular_values),
        "samples": metadata.count if math.isfinite(metadata.count) else None,
        "risk": diagnostics.risk,
        "risk_at_rank_0": float(diagnostics.known_risks[0]),
        "expected_rms_error": math.sqrt(diagnostics.expected_error / known_outputs),
        "left_out": left_out,
        "filled": metadata.filling.cells if metadata.filling else 0,
        "parameters": dict(metadata.parameters),
        "chosen": dict(solution.chosen),
    }


def as_rows(summary: dict[str, Any]) -> list[tuple[str, str]]:
    """Return a label and a text for each fact."""
    shapes = ("×".join(map(str, summary[side])) or "1" for side in ("input_shape", "output_shape"))
    samples, asked = summary["samples"], summary["parameters"].get("rank")
    rows = [
        ("Map", f"{summary['kind']}, {' → '.join(shapes)}"),
        (
            "Rank",
            str(summary["rank"]) + (f" (from {asked})" if isinstance(asked, float | str) else ""),
        ),
        ("Training samples", "known moments" if samples is None else f"{samples:,.12g}"),
        ("Risk", f"{summary['risk']:.4g} ({summary['risk_at_rank_0']:.4g} at rank 0)"),
        ("Expected RMS error", f"{summary['expected_rms_error']:.4g} per value, on new samples"),
    ]
    if summary["left_out"]:
        rows.append(("Left out", f"{summary['left_out']:,} missing in every sample"))
    if summary["parameters"].get("missing") == "fill":
        rows.append(("Filled", f"{summary['filled']:,} of the training samples' cells"))
    for name, value in summary["parameters"].items():
        if value == "auto" and name in summary["chosen"]:
            chosen = summary["chosen"][name]
            text = ("no", "yes")[chosen] if isinstance(chosen, bool) else f"{chosen:.4g}"
            rows.append((name, f"{text} (auto)"))
        elif value is not None and name not in ("rank", "missing"):
            rows.append((name, str(value)))
    if "passthrough" in summary["chosen"]:
        rows.append(("Passed through", "what the samples do not teach"))
    return rows


def as_html(facts: list[tuple[str, str]]) -> str:
    cell = "style='text-align: left'"
    rows = (
        f"<tr><th {cell}>{escape(label)}</th><td {cell}>{escape(text)}</td></tr>"
        for label, text in facts
    )
    return f"<table>{''.join(rows)}</table>"
