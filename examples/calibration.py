"""Calibrating a cheap instrument against a good one, from two tables.

A simulated sensor has twelve broad, noisy channels. Sixty samples were also measured on a
reference spectrometer, which is enough to read whole spectra from the sensor alone.
"""

from __future__ import annotations

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import rankmap
from rankmap import plot

WAVELENGTHS = np.arange(400, 701, 5)
CHANNELS = np.linspace(410, 690, 12).round().astype(int)
PIGMENTS = np.array([440, 510, 570, 650])


def bands(centres: np.ndarray, width: float) -> np.ndarray:
    return np.exp(-0.5 * ((WAVELENGTHS - centres[:, None]) / width) ** 2)


def measure(
    count: int, rng: np.random.Generator, impurity: float = 0.0
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return what the sensor and the spectrometer read from mixtures of four pigments."""
    spectra = rng.random((count, len(PIGMENTS))) @ bands(PIGMENTS, 30)
    spectra += impurity * bands(np.array([610]), 8)
    readings = 200 + 100 * spectra @ bands(CHANNELS, 20).T
    return (
        pd.DataFrame(rng.normal(readings, 10), columns=[f"channel {at}" for at in CHANNELS]),
        pd.DataFrame(rng.normal(spectra, 0.02), columns=WAVELENGTHS),
    )


def main(arguments: list[str] | None = None) -> dict[str, float]:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", "--output", type=Path, default=Path("example-output/calibration"))
    folder = parser.parse_args(arguments).output
    rng = np.random.default_rng(0)
    training, (sensor, reference) = measure(60, rng), measure(500, rng)

    model = rankmap.ReducedRankRegression(rank="auto").fit(*training)
    spectra, bars = model.predict(sensor, return_std=True)  # DataFrames, named like the targets
    errors = spectra.to_numpy() - reference.to_numpy()

    plain = rankmap.ReducedRankRegression(alpha=0).fit(*training).evaluate(sensor, reference)
    results = {
        "rank chosen": model.rank_,
        "RMS error": np.sqrt(np.mean(errors**2)),
        "RMS error of plain least squares": np.sqrt(plain.error / plain.size),
        "share within two error bars": np.mean(abs(errors) <= 2 * bars.to_numpy()),
        "novelty of usual samples": np.median(model.novelty(sensor)),
        "novelty with an impurity": np.median(model.novelty(measure(50, rng, impurity=0.5)[0])),
    }
    for name, value in results.items():
        print(f"{name}: {value:.3g}")

    folder.mkdir(parents=True, exist_ok=True)
    model.save(folder / "model.safetensors")
    sensor.to_csv(folder / "sensor.csv", index=False)
    reference.to_csv(folder / "reference.csv", index=False)
    plot.error_bars(model, sensor, reference, count=3).savefig(folder / "error-bars.png")
    plt.close()
    print(f"In {folder}, try: rankmap report model.safetensors sensor.csv reference.csv -o r.html")
    return results


if __name__ == "__main__":
    main()
