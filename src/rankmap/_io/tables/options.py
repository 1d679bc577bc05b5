"""The options after a table's name, as in ``lab.csv:decimal=comma:skip=1-3``."""

import re
from dataclasses import dataclass
from typing import Any

from rankmap._io.errors import Refusal

MARKS = {"comma": ",", "point": ".", "semicolon": ";", "tab": "\t", "bar": "|", "space": " "}
MARKS["none"] = "\x1f"  # No text has this separator.
_OPTION = re.compile(
    r"(no)?header|sep=(comma|semicolon|tab|bar|space|none)|decimal=(point|comma)"
    r"|(labels|values)=.+|(skip|keep)=\d+(-\d*)?(,\d+(-\d*)?)*"
)


@dataclass(frozen=True)
class Options:
    header: bool | None = None
    sep: str | None = None
    decimal: str | None = None
    labels: tuple[str, ...] = ()
    values: tuple[str, ...] = ()
    skip: tuple[range, ...] = ()
    keep: tuple[range, ...] = ()


def parse(key: str | None) -> Options:
    given: dict[str, Any] = {}
    for option in key.split(":") if key else ():
        if not _OPTION.fullmatch(option):
            raise Refusal(
                f"a table has no option :{option}. There are :header, :noheader, :sep=comma (or "
                "semicolon, tab, bar, space, none), :decimal=point (or comma), :labels=A,B, "
                ":values=A,B, :skip=1-3,20- and :keep=12."
            )
        name, _, value = option.partition("=")
        if name in ("skip", "keep"):
            ends = [run.split("-") for run in value.split(",")]
            spans = (range(int(end[0]), int(end[-1] or 2**62) + 1) for end in ends)
            given[name] = (*given.get(name, ()), *spans)
        elif name in ("labels", "values"):
            given[name] = (*given.get(name, ()), *value.split(","))
        else:
            given[name.removeprefix("no")] = MARKS.get(value, name == "header")
    return Options(**given)


def among(spans: tuple[range, ...], row: int) -> bool:
    return bool(spans) and any(int(row) in run for run in spans)


def span(first: int, last: int) -> str:
    return f"{first}-{last}" if last > first else str(first)


def doubt(subject: str, *readings: tuple[str, str]) -> Refusal:
    """Return the refusal that names each reading, with the option that picks it."""
    listed = " or ".join(f"{reading} (:{option})" for reading, option in readings)
    return Refusal(f"{subject} could be {listed}. Add the right option to the file's name.")
