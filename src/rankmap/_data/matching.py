"""Matching columns by name and rows by label: one rule each, for Python and the command line."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TypeAlias

from rankmap._data.shapes import some

Labels: TypeAlias = Mapping[str, Sequence[str]]
"""Columns of text that tell samples apart, by name. A column with no name has the name ""."""


def _plain(name: str) -> str | float:
    try:
        return float(name.replace(",", ".")) if name[-1:].isdigit() else name.strip().casefold()
    except ValueError:
        return name.strip().casefold()


def find(found: Sequence[str], wanted: Sequence[str]) -> list[int | None]:
    """Return where each wanted name is among those found, or None.

    Letter case, and the spelling of a number, matter only where they tell two names apart.

    >>> find(["t", "Mass", "1100,0"], ["1100", "mass", "T", "t"])
    [2, 1, None, 0]
    """
    exact = {name: place for place, name in enumerate(found)}
    if all(name in exact for name in wanted):
        return [exact[name] for name in wanted]
    counts = Counter(map(_plain, found)) + Counter(map(_plain, wanted))
    loose = {_plain(name): place for name, place in exact.items() if counts[_plain(name)] == 2}
    return [exact.get(name, loose.get(_plain(name))) for name in wanted]


def positions(found: Sequence[str], wanted: Sequence[str], label: str) -> list[int]:
    """Return where each of the fit's columns is among those found, or refuse them."""
    if tuple(found) == tuple(wanted):
        return list(range(len(found)))
    places = find(found, wanted)
    if missing := [name for name, place in zip(wanted, places, strict=True) if place is None]:
        raise ValueError(
            f"{label} has no column named {some(missing)}, which the model needs. "
            f"It has {some(found)}. Name the columns as they were at the fit."
        )
    counts = Counter(found) | Counter(wanted)
    if repeated := [name for name in dict.fromkeys(wanted) if counts[name] > 1]:
        raise ValueError(
            f"the columns of {label} cannot be matched by name, since the name {some(repeated)} "
            "repeats. Give each column its own name."
        )
    return [place for place in places if place is not None]


def row_order(ours: Labels, theirs: Labels, here: str, there: str) -> list[int] | None:
    """Return their row for each of ours, or None if rows go together by position.

    They do if they are labelled alike, or if the two sides' labels have nothing in common.
    """
    ours, theirs = ({name: _unpadded(side[name]) for name in side} for side in (ours, theirs))
    if not (shared := _shared_labels(ours, theirs)):
        return None
    own_keys = list(map(", ".join, zip(*(ours[name] for name, _ in shared), strict=True)))
    their_keys = list(map(", ".join, zip(*(theirs[name] for _, name in shared), strict=True)))
    if own_keys == their_keys:
        return None
    _require_partners(own_keys, their_keys, here, there)
    _require_partners(their_keys, own_keys, there, here)
    place = {key: row for row, key in enumerate(their_keys)}
    return [place[key] for key in own_keys]


def _unpadded(cells: Sequence[str]) -> Sequence[str]:
    """Drop leading zeros, as spreadsheets do, unless they tell samples apart."""
    short = [cell.lstrip("0") or "0" if cell.isdecimal() else cell for cell in cells]
    return short if len(set(short)) == len(set(cells)) else cells


def _shared_labels(ours: Labels, theirs: Labels) -> list[tuple[str, str]]:
    """Return the pairs of columns that identify samples on both sides."""
    both = [(a, b) for a in ours for b in theirs]
    # Labels of the same name, and those of any name that identify the same samples.
    shared = [(a, b) for a, b in both if a and _plain(a) == _plain(b)]
    shared += [(a, b) for a, b in both if a and b and _same_samples(ours[a], theirs[b])]
    shared = shared or [(a, b) for a, b in both if not set(ours[a]).isdisjoint(theirs[b])]
    return list(dict.fromkeys(shared))


def _same_samples(ours: Sequence[str], theirs: Sequence[str]) -> bool:
    return len(set(ours)) == len(ours) and set(ours) == set(theirs)


def _require_partners(keys: list[str], others: list[str], source: str, other: str) -> None:
    partners = set(others)
    if alone := [key for key in keys if key not in partners]:
        raise ValueError(
            f"{some(alone)} in {source} has no partner in {other}. Samples are paired by label: "
            "remove those that have no partner. To pair them by position, as for a forecast from "
            f"the step before, give {other} the labels of {source}."
        )
    if repeated := [key for key, count in Counter(keys).items() if count > 1]:
        raise ValueError(
            f"{source} and {other} list their samples differently, and {some(repeated)} in "
            f"{source} names more than one. Give each its own label, or sort both alike."
        )
