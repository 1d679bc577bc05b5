"""Running independent pieces of work on threads."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeVar

from rankmap._data.threads import Advance, over_ranges, reporter, silent

Item = TypeVar("Item")
Result = TypeVar("Result")


def in_parallel(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Return ``work`` of each item, with no progress bar. Calls within ``work`` run serially."""
    if len(items) == 1:
        return [work(items[0])]

    def run(some: range, check_in: Advance) -> list[Result]:
        results = []
        for index in some:
            results.append(work(items[index]))
            check_in(1)
        return results

    token = reporter.set(silent)
    try:
        return [each for part in over_ranges(run, len(items), grain=1, task="") for each in part]
    finally:
        reporter.reset(token)
