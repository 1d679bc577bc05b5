"""``rankmap demo``."""

from __future__ import annotations

import time
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rankmap import plot
from rankmap._cli import demo_images
from rankmap._cli.demo_images import Images
from rankmap._cli.files import require_apart
from rankmap._cli.info import print_rows
from rankmap._data.arrays import Array
from rankmap._data.shapes import describe
from rankmap._io.atomic import filling
from rankmap._io.read import locate
from rankmap._models import LearnedOperator, LowRankMap, fitting
from rankmap._report import write_report
from rankmap.operators import GaussianBlur, Radon

_BLUR_NOISE = 0.05
_SINOGRAM_NOISE = 0.01
_SHOWN = 8


class Outcome(NamedTuple):
    model: LowRankMap
    observed: Array
    restored: Array
    held_out: tuple[Array, Array]
    """The model's test inputs and targets, so that the report shows the error that is printed."""
    rows: list[tuple[str, str]]


def run_demo(name: str, source: str | None, folder: Path) -> None:
    require_apart([folder], [source])
    if folder.is_file():
        raise ValueError(f"cannot write to {folder}: a file has that name. Name a folder.")
    if source is not None and locate(source)[1] is not None:
        raise ValueError("--data reads the keys train_images and test_images. Name only the file.")
    experiment, built_in = {
        "deblur": (_deblur, demo_images.photographs),
        "tomography": (_tomography, demo_images.phantoms),
    }[name]
    images = built_in() if source is None else demo_images.from_file(source)
    outcome = experiment(images, np.random.default_rng(0))
    sizes = f"{len(images.train):,} to train and {len(images.test):,} to test"
    shape = describe(images.test.shape[1:])
    print_rows([("Images", f"{images.source}: {sizes}, {shape}"), *outcome.rows])

    shown = _worth_showing(images.joined(images.test))
    rows = {"truth": images.test, "observed": outcome.observed, "restored": outcome.restored}
    rows = {label: images.joined(row)[shown] for label, row in rows.items()}
    figure = plot.gallery(rows, count=len(shown))
    picture, model, page = f"{name}.png", f"{name}.safetensors", f"{name}.html"
    with filling(folder) as scratch:
        figure.savefig(scratch / picture, dpi=240)
        outcome.model.save(scratch / model)
        sources = {"Model": model, "Test data": images.source}
        write_report(scratch / page, outcome.model, *outcome.held_out, sources=sources)
    print()
    print_rows(
        [
            (label, str(folder / file))
            for label, file in (("Picture", picture), ("Model", model), ("Report", page))
        ]
    )


def _deblur(images: Images, rng: np.random.Generator) -> Outcome:
    blur = GaussianBlur(images.train.shape[1:], sigma=1.0, size=5)
    start = time.perf_counter()
    model = fitting.fit("inverse", images.train, operator=blur, noise=_BLUR_NOISE).map
    fitting_time = time.perf_counter() - start
    observed, truth = model.simulate(images.test, seed=rng)
    start = time.perf_counter()
    restored = model.predict(observed)
    times = _times(fitting_time, time.perf_counter() - start)
    before, after = (np.mean((result - truth) ** 2) for result in (observed, restored))
    rows = [
        ("Problem", f"undo a 5×5 Gaussian blur with σ = 1, under noise of {_BLUR_NOISE}"),
        ("Squared error", f"{after:.2e} per pixel restored, {before:.2e} observed"),
        times,
    ]
    return Outcome(model, observed, restored, (observed, truth), rows)


def _tomography(images: Images, rng: np.random.Generator) -> Outcome:
    radon = Radon(images.train.shape[1:])
    clean = radon.apply(images.train), radon.apply(images.test)
    noise = _SINOGRAM_NOISE * np.sqrt(np.mean(clean[0] ** 2))
    sinograms, observed = (rng.normal(part, noise) for part in clean)
    start = time.perf_counter()
    model = fitting.fit("operator", images.train, sinograms).map
    assert isinstance(model, LearnedOperator)
    model.solve(observed[:1])  # The inverse is worked out on first use, and belongs to the fit.
    fitted = time.perf_counter()
    restored = model.solve(observed)
    times = _times(fitted - start, time.perf_counter() - fitted)
    error = np.linalg.norm(restored - images.test) / np.linalg.norm(images.test)
    angles, detectors = radon.output_shape[:2]
    rows = [
        ("Problem", "learn the Radon transform from noisy pairs alone, then invert it"),
        ("Sinograms", f"{angles} angles × {detectors} detectors, {_SINOGRAM_NOISE:.0%} noise"),
        ("Relative error", f"{error:.3f}"),
        times,
    ]
    return Outcome(model, observed, restored, (images.test, observed), rows)


def _times(fit: float, restore: float) -> tuple[str, str]:
    return "Time", f"{fit:.2f} s to fit, {1000 * restore:.0f} ms to restore the test set"


def _worth_showing(images: Array) -> Array:
    """Return a spread of images with high contrast, short of the highest, which are oddities."""
    by_contrast = np.argsort(-images.reshape(len(images), -1).std(axis=1))
    candidates = by_contrast[len(images) // 50 : max(len(images) // 2, _SHOWN)]
    return candidates[:: max(1, len(candidates) // _SHOWN)][:_SHOWN]
