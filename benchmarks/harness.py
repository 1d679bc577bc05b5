"""Timing a job beside its peer, after checking that both give as good an answer."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

Work: TypeAlias = Callable[[], Any]

_TURNS, _PATIENCE, _TICK = 5, 1.5, 0.05
"""Each side is timed up to this often, until it has taken these seconds, for a tick at least."""
_SETTLE = 0.15
"""BLAS threads spin for a while after a call, and would take cores from the other side."""


class Row(NamedTuple):
    job: str
    peer: str
    ours: str
    theirs: str
    ratio: str
    target: str
    met: bool
    score: float = 0.0
    """What orders the runs of one job, from worst to best."""

    def __str__(self) -> str:
        return line([*self[:5], self.target + ("" if self.met else " **missed**")])


@dataclass(frozen=True)
class Race:
    """``peer`` should take at least ``target`` times as long as ``ours``."""

    job: str
    peer_name: str
    ours: Work
    peer: Work
    check: Callable[[Any, Any], None] | None = None
    """Given both results, raises if ours is the worse. Bare costs have no result to compare."""
    target: float | None = None
    warm_up: Work | None = None
    """A small job that warms a very slow peer, which then runs only once."""

    def run(self) -> Row:
        ours = self.ours()  # The first calls warm both sides up.
        if self.warm_up is not None:
            self.warm_up()
        start, peer = time.perf_counter(), self.peer()
        first = time.perf_counter() - start
        if self.check is not None:
            self.check(ours, peer)
        del ours, peer
        times = [*fastest(self.ours), first] if self.warm_up else fastest(self.ours, self.peer)
        return compared(self.job, self.peer_name, *times, self.target)


def fitted(model: Any, X: Any, y: Any = None) -> Any:
    """Fit one of our estimators as far as a user needs: to its risk and one prediction."""
    model.fit(X, y).predict(X[:1])
    assert model.risk_ >= 0
    return model


def compared(job: str, peer: str, ours: float, theirs: float, target: float | None) -> Row:
    ratio, wanted = theirs / ours, "" if target is None else f"{target:.3g}×"
    cells = seconds(ours), seconds(theirs), f"{ratio:.3g}×", wanted
    return Row(job, peer, *cells, target is None or ratio >= target, ratio)


def memory_row(job: str, peak: float, limit: float) -> Row:
    cells = f"{peak / 1e6:.0f} MB", "", "", f"{limit / 1e6:.0f} MB"
    return Row(job, "", *cells, peak <= limit, -peak)


Suite: TypeAlias = Callable[[], Iterator[Race | Row]]


def _once(work: Work) -> float:
    time.sleep(_SETTLE)
    calls, start = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - start) < _TICK:
        work()
        calls += 1
    return elapsed / calls


def fastest(*works: Work) -> list[float]:
    """Return each one's best time, from turns taken in alternation."""
    times: list[list[float]] = [[] for _ in works]
    for _ in range(_TURNS):
        for work, taken in zip(works, times, strict=True):
            if sum(taken) < _PATIENCE:
                taken.append(_once(work))
    return [min(taken) for taken in times]


def seconds(time: float) -> str:
    scale, unit = (1, "s") if time >= 1 else (1e3, "ms") if time >= 1e-3 else (1e6, "µs")
    return f"{float(f'{time * scale:.3g}'):g} {unit}"


def same(ours: Any, theirs: Any, tolerance: float = 1e-6) -> None:
    ours, theirs = (np.reshape(each, (len(each), -1)) for each in (ours, theirs))
    gap = np.linalg.norm(ours - theirs) / np.linalg.norm(theirs)
    if not gap <= tolerance:
        raise AssertionError(f"the answers differ by {gap:.1e}")


def no_worse(ours: Any, theirs: Any, truth: np.ndarray, slack: float = 1.01) -> None:
    errors = [np.linalg.norm(np.reshape(each, truth.shape) - truth) for each in (ours, theirs)]
    if not errors[0] <= slack * errors[1]:
        raise AssertionError(f"our error is {errors[0] / errors[1]:.3f} times the peer's")


def line(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"
