"""The default regression beside tuned peers, on real tables and spectra.

Run it as ``python -m benchmarks.scoreboard``. Each problem is drawn 20 times, and a draw's error
is the geometric mean over targets of the RMS error on the remaining rows.
"""

from __future__ import annotations

import argparse
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import scipy.io
import statsmodels.datasets
from sklearn import datasets
from sklearn.cross_decomposition import PLSRegression
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import rankmap
from benchmarks.data import SHARED
from benchmarks.harness import line

_DRAWS = 20
_PENALTIES = np.logspace(-6, 6, 49)
_TARGETS = {"geometric mean": 1.0, "worst problem": 1.05, "worst draw": 1.8, "coverage": 0.9}


def _table(name: str, *targets: str, without: tuple[str, ...] = ()) -> tuple[Any, Any]:
    frame = getattr(statsmodels.datasets, name).load_pandas().data.select_dtypes("number").dropna()
    return frame.drop(columns=[*targets, *without]), frame[list(targets)]


def problems() -> Iterator[tuple[str, Any, Any, tuple[int, ...]]]:
    """Yield each problem's name, inputs, targets, and numbers of training rows."""
    wine, cancer = datasets.load_wine().data, datasets.load_breast_cancer().data
    digits, spectra = datasets.load_digits().data, scipy.io.loadmat(SHARED / "tablet-spectra.mat")
    first, second = (np.vstack([spectra[f"Xcal{n}"], spectra[f"Xtest{n}"]]) for n in (1, 2))
    varied = 32 + np.flatnonzero(digits[:, 32:].std(axis=0) > 2)
    yield "diabetes", *datasets.load_diabetes(return_X_y=True, scaled=False), (30, 300)
    yield "wine", wine[:, 3:], wine[:, :3], (25, 120)
    yield "breast cancer", cancer[:, :20], cancer[:, 20:], (40, 400)
    yield "digits", digits[:, :32], digits[:, varied], (40, 500)
    yield "tablets, between instruments", second, first[:, 5::12], (20, 200)
    yield "tablets, half from half", first[:, :300], first[:, 300::10], (30, 300)
    yield "macrodata", *_table("macrodata", "unemp", "infl", without=("realint",)), (30, 150)
    schools, counts = _table("star98", "NABOVE", "NBELOW")
    yield "star98, counts", schools, counts, (40, 200)
    yield "star98, pass rate", schools, counts.NABOVE / counts.sum(axis=1), (40, 200)
    yield "anes96", *_table("anes96", "PID", "selfLR"), (30, 500)
    yield "fair", *_table("fair", "rate_marriage", "yrs_married"), (30, 500)
    yield "randhie", *_table("randhie", "mdvis"), (100, 500)
    yield "statecrime", *_table("statecrime", "violent", "murder"), (25,)
    yield "fertility", *np.hsplit(_fertility(), [30]), (25, 120)


def _fertility() -> np.ndarray:
    frame = statsmodels.datasets.fertility.load_pandas().data
    return frame[[str(year) for year in range(1960, 2010)]].dropna().to_numpy()


def _pls(count: int, size: int) -> GridSearchCV:
    components = [n for n in (1, 2, 3, 5, 8, 12, 20) if n <= min(size, 0.7 * count)]
    grid = {"n_components": components}
    return GridSearchCV(PLSRegression(), grid, scoring="neg_mean_squared_error")


_PEERS: dict[str, Callable[[int, int], Any]] = {
    "`RidgeCV`": lambda *_: RidgeCV(_PENALTIES),
    "Scaled `RidgeCV`": lambda *_: make_pipeline(StandardScaler(), RidgeCV(_PENALTIES)),
    "PLS": _pls,
}


def _draw(X: np.ndarray, y: np.ndarray, count: int, seed: int, peers: list[str]) -> list[float]:
    """Return the coverage of rankmap's 95% bars, its error, and the peers' errors."""
    train, test = np.split(np.random.default_rng(seed).permutation(len(X))[:2000], [count])
    outputs, bars = rankmap.ReducedRankRegression().fit(X[train], y[train]).predict(X[test], True)
    others = [_PEERS[name](count, X.shape[1]).fit(X[train], y[train]) for name in peers]
    errors = [
        np.exp(np.log(np.mean((each.reshape(y[test].shape) - y[test]) ** 2, axis=0)).mean() / 2)
        for each in (outputs, *(peer.predict(X[test]) for peer in others))
    ]
    return [np.mean(np.abs(outputs - y[test]) <= 1.96 * bars), *errors]


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.scoreboard", description=__doc__)
    parser.add_argument("--seed", type=int, default=1000, help="that of the first draw")
    parser.add_argument("--no-pls", action="store_true", help="leave out the slowest peer")
    options = parser.parse_args()
    peers = list(_PEERS)[: 2 if options.no_pls else None]
    warnings.simplefilter("ignore")  # PLS complains of constant columns.

    print(line(["Problem", "Rows", "rankmap", *peers, "Worst draw", "Covered"]))
    print(line(["---"] + ["--:"] * (len(peers) + 4)))
    rows = []
    for name, inputs, targets, counts in problems():
        X, y = (np.asarray(side, float).reshape(len(side), -1) for side in (inputs, targets))
        for count in counts:
            seeds = range(options.seed, options.seed + _DRAWS)
            covered, *errors = np.transpose([_draw(X, y, count, seed, peers) for seed in seeds])
            ratios = errors / min(errors[1:3], key=lambda each: np.log(each).mean())
            rows.append([*np.exp(np.log(ratios).mean(axis=1)), ratios[0].max(), covered.mean()])
            cells = [f"{value:.3f}" for value in rows[-1][:-1]]
            print(line([name, str(count), *cells, f"{rows[-1][-1]:.1%}"]), flush=True)
    table = np.array(rows)
    means = np.exp(np.log(table[:, :-2]).mean(axis=0))
    print(line(["Geometric mean", "", *(f"{mean:.3f}" for mean in means), "", ""]))
    found = means[0], table[:, 0].max(), table[:, -2].max(), table[:, -1].min()
    missed = 0
    for (name, target), value in zip(_TARGETS.items(), found, strict=True):
        is_met = value >= target if name == "coverage" else value <= target
        print(
            f"\n{name}: {value:.3f}, for a target of {target}{'' if is_met else ' (missed)'}",
            end="",
        )
        missed += not is_met
    print()
    return bool(missed)


if __name__ == "__main__":
    raise SystemExit(main())
