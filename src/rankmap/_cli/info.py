"""``rankmap info``, and the summary that other commands print."""

from __future__ import annotations

import json
import math
from collections.abc import Container, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rankmap._cli.files import load_saved
from rankmap._data.shapes import describe
from rankmap._io.dataset import Dataset
from rankmap._models import LowRankMap
from rankmap._models.metadata import PAIRED
from rankmap._models.moments import Moments
from rankmap._models.summary import as_rows

if TYPE_CHECKING:
    from rankmap._models.local_model import LocalModel

_SHOWN_VALUES = 5
_SHOWN_NAMES = 16
_LABEL_WIDTH = 18


def describe_file(path: Path, *, as_json: bool) -> None:
    saved = load_saved(path)
    if as_json:
        print(json.dumps(_facts(saved), indent=2))
    else:
        print_summary(saved)


def print_summary(saved: LowRankMap | LocalModel | Moments) -> None:
    if not isinstance(saved, LowRankMap | Moments):
        print_rows(saved.rows())
        return
    facts = _facts(saved)
    rows = _statistics_rows(facts) if isinstance(saved, Moments) else as_rows(facts)
    if facts.get("kind") == "operator":
        values = [f"{value:.4g}" for value in facts["singular_values"]]
        more = ", …" * (len(values) > _SHOWN_VALUES)
        rows.append(("Singular values", ", ".join(values[:_SHOWN_VALUES]) + more))
    outputs = "Target" if facts.get("kind", "regression") in PAIRED else "Output"
    for label, key in ("Input", "input_names"), (outputs, "output_names"):
        if facts[key]:
            rows.append((f"{label} columns", listed(facts[key])))
    print_rows(rows)


def print_reading(data: Iterable[Dataset], categories: Container[str] = ()) -> None:
    """Say what was taken from each file, and what was not."""
    rows = []
    for each in data:
        shapes = set(getattr(each.values, "shapes", None) or [each.values.shape[1:]])
        ends = dict.fromkeys(describe(end(shapes, key=math.prod)) for end in (min, max))
        count = f"{len(each):,} sample{'s' * (len(each) != 1)}"
        size = " to ".join(ends) if any(shapes) else "1"
        rows.append(("Read", f"{each.source}: {count} of {size} value{'s' * (size != '1')}"))
        if names := [name or "(the first)" for name in each.labels if name not in categories]:
            rows.append(("  Label columns", listed(names)))
        if each.passed_over:
            rows.append(("  Passed over", "; ".join(each.passed_over)))
    print_rows(rows)


def listed(names: Sequence[str]) -> str:
    """Return every name, or of many the first and the last few, where a stray column would be.

    >>> listed([str(n) for n in range(400, 500)])
    "'400', '401', '402', '403', …, '496', '497', '498', '499' (100 in all)"
    """
    quoted = list(map(repr, names))
    if len(names) <= _SHOWN_NAMES:
        return ", ".join(quoted)
    return f"{', '.join([*quoted[:4], '…', *quoted[-4:]])} ({len(names):,} in all)"


def print_rows(rows: Sequence[tuple[str, str]]) -> None:
    width = max([_LABEL_WIDTH, *(len(label) for label, _ in rows)])
    for label, text in rows:
        print(f"{label:{width}}  {text}")


def _facts(saved: LowRankMap | LocalModel | Moments) -> dict[str, Any]:
    if isinstance(saved, Moments):
        inputs, *targets = saved._directions[0].spaces
        return {
            "content": "statistics",
            "samples": saved.count if math.isfinite(saved.count) else None,
            "input_shape": saved.shape,
            "output_shape": saved.target_shape,
            "input_names": inputs.columns,
            "output_names": targets[0].columns if targets else None,
        }
    if not isinstance(saved, LowRankMap):
        return {"content": "model", **saved.summary()}
    return {
        "content": "model",
        **saved.summary(),
        "input_names": saved._metadata.inputs.columns,
        "output_names": saved._metadata.outputs.columns,
        "singular_values": saved.singular_values.tolist(),
        "risk_curve": saved._solution.diagnostics.known_risks.tolist(),
    }


def _statistics_rows(facts: dict[str, Any]) -> list[tuple[str, str]]:
    shape, target_shape, count = facts["input_shape"], facts["output_shape"], facts["samples"]
    held = f"samples, {describe(shape)}"
    if target_shape is not None:
        held = f"pairs, {describe(shape)} → {describe(target_shape)}"
    return [("Statistics", held), ("Samples", f"{count:,.12g}" if count else "known moments")]
