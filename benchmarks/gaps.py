"""Filling gaps, beside scikit-learn's imputers, and leaving entries out."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.datasets import load_breast_cancer, load_digits, load_wine
from sklearn.exceptions import ConvergenceWarning
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, KNNImputer
from sklearn.preprocessing import scale

import rankmap
from benchmarks import data
from benchmarks.harness import Race, no_worse, same


def _fill(table: np.ndarray, rank: int | None) -> np.ndarray:
    return rankmap.Autoencoder(rank=rank, missing="fill").fit(table).impute(table)


def _impute(imputer: Any, table: np.ndarray) -> np.ndarray:
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return imputer.fit_transform(table)


def _with_gaps(whole: np.ndarray) -> np.ndarray:
    return np.where(np.random.default_rng(0).random(whole.shape) < 0.15, np.nan, whole)


def _race(name: str, whole: np.ndarray, imputer: Any, target: float, rank: int | None) -> Race:
    table = _with_gaps(whole)
    return Race(
        f"Filling 15% gaps, {name}",
        f"`{type(imputer).__name__}`",
        partial(_fill, table, rank),
        partial(_impute, imputer, table),
        partial(no_worse, truth=whole, slack=1.0),
        target,
    )


def _modes(fields: np.ndarray) -> np.ndarray:
    return rankmap.Autoencoder(rank=20).fit(fields).transform(fields[:5])


def headline() -> Iterator[Race]:
    for name, table in [
        ("digits", load_digits().data),
        ("breast cancer", scale(load_breast_cancer().data)),
    ]:
        race = _race(name, table, IterativeImputer(), 20, None)
        yield replace(race, job=f"16. {race.job}")


def gaps() -> Iterator[Race]:
    yield _race("wine", scale(load_wine().data), IterativeImputer(), 20, None)
    # The imputer's time grows with the rows, to minutes for a million, so it races on a few.
    tall = data.factors(10**6, 30, rank=10)
    yield _race("20,000 × 30", tall[:20_000], IterativeImputer(), 20, None)
    yield Race(
        "Filling 15% gaps, 1,000,000 × 30",
        "itself, on 100,000 rows",
        partial(_fill, _with_gaps(tall), None),
        partial(_fill, _with_gaps(tall[: 10**5]), None),
        target=1 / 11,
    )
    yield _race("500 × 20,000", data.factors(500, 20_000), KNNImputer(), 2, 20)

    for count, size in [(500, 20_000), (50_000, 600)]:
        fields, is_land = data.factors(count, size), np.arange(size) % 100 < 30
        yield Race(
            f"`Autoencoder`, {count:,} × {size:,}, 30% left out",
            "itself, with zeros there",
            partial(_modes, np.where(is_land, np.nan, fields)),
            partial(_modes, np.where(is_land, 0, fields)),
            same,
        )


SUITES = {"filling": gaps}
