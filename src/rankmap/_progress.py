"""Progress bars for long work."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from rich.console import Console
from rich.progress import BarColumn, Progress, ProgressColumn, Task, TimeRemainingColumn
from rich.text import Text

from rankmap._data.threads import Advance, reporter, silent


class _Rate(ProgressColumn):
    def render(self, task: Task) -> Text:
        rate = task.finished_speed or task.speed or 0
        return Text(f"{task.completed:,.0f} of {task.total:,.0f} samples, {rate:,.0f}/s")


@contextmanager
def bar(task: str, total: int) -> Iterator[Advance]:
    """Show one bar, and hide those of the work inside it."""
    columns = "{task.description}", BarColumn(), _Rate(), TimeRemainingColumn()
    token = reporter.set(silent)
    try:
        with Progress(*columns, console=Console(stderr=True), transient=True) as bars:
            yield partial(bars.advance, bars.add_task(task, total=total))
    finally:
        reporter.reset(token)


@contextmanager
def progress() -> Iterator[None]:
    """Show a bar, with the rate and the time left, for each pass over samples in this block.

    Use it as ``with rankmap.progress(): model.fit(samples)``.
    """
    token = reporter.set(bar)
    try:
        yield
    finally:
        reporter.reset(token)
