"""A small stand-in for a time-stepping simulation.

Dye drifts and spreads round a ring of 256 cells. From snapshots alone, a map of low rank learns to
jump 100 solver steps at once, and then runs on its codes without touching the grid.
"""

from __future__ import annotations

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import rankmap
from rankmap import plot

CELLS, STEPS, JUMPS, RANK = 256, 100, 12, 32
PLACES = np.arange(CELLS) / CELLS
SPEEDS = 0.2 + 0.08 * np.sin(2 * np.pi * PLACES)  # In cells per step.


def jump(states: np.ndarray) -> np.ndarray:
    """Take ``STEPS`` explicit finite-volume steps of advection and diffusion."""
    for _ in range(STEPS):
        flux = SPEEDS * states - 0.15 * (np.roll(states, -1, axis=1) - states)
        states = states - flux + np.roll(flux, 1, axis=1)
    return states


def simulate(count: int, rng: np.random.Generator) -> np.ndarray:
    """Return snapshots of shape (JUMPS + 1, count, CELLS). Each run starts from three drops."""
    centres, widths = rng.random((3, count, 1)), rng.uniform(0.1, 0.25, (3, count, 1))
    snapshots = [np.exp(-((np.sin(np.pi * (PLACES - centres)) / widths) ** 2)).sum(axis=0)]
    for _ in range(JUMPS):
        snapshots.append(jump(snapshots[-1]))
    return np.array(snapshots)


def main(arguments: list[str] | None = None) -> dict[str, float]:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", "--output", type=Path, default=Path("example-output/surrogate"))
    folder = parser.parse_args(arguments).output
    rng = np.random.default_rng(0)
    runs, truth = simulate(40, rng), simulate(10, rng)

    before, after = runs[:-1].reshape(-1, CELLS), runs[1:].reshape(-1, CELLS)
    model = rankmap.ReducedRankRegression(rank=RANK, affine=False).fit(before, after)

    # Decoding and encoding again is one small matrix, whose eigenvalues tell if it is stable.
    step = model.map_.decoder @ model.map_.encoder
    codes = [model.transform(truth[0])]
    while len(codes) < JUMPS:
        codes.append(codes[-1] @ step)
    forecast = np.array([model.inverse_transform(each) for each in codes])

    errors = np.linalg.norm(forecast - truth[1:], axis=2) / np.linalg.norm(truth[1:], axis=2)
    results = {
        "relative error after one jump": errors[0].mean(),
        f"relative error after {JUMPS} jumps": errors[-1].mean(),
        "largest growth per jump": abs(np.linalg.eigvals(step)).max(),
    }
    for name, value in results.items():
        print(f"{name}: {value:.7g}")

    folder.mkdir(parents=True, exist_ok=True)
    every_third = np.s_[2::3, 0]
    rows = {"truth": truth[1:][every_third], "surrogate": forecast[every_third]}
    rows["error"] = rows["surrogate"] - rows["truth"]
    titles = [f"step {STEPS * jumps}" for jumps in range(3, JUMPS + 1, 3)]
    plot.gallery(rows, titles=titles).savefig(folder / "forecast.png")
    plt.close()
    return results


if __name__ == "__main__":
    main()
