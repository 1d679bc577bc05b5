"""``rankmap demo``."""

from __future__ import annotations

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rankmap import plot
from rankmap._cli import demo_images, demo_photographs
from rankmap._cli.demo_images import Images
from rankmap._cli.files import require_apart
from rankmap._cli.info import print_rows
from rankmap._data.arrays import Array
from rankmap._data.shapes import describe
from rankmap._io.atomic import filling
from rankmap._io.read import locate
from rankmap._models import LearnedOperator, fitting
from rankmap._models.local_fit import fit_local
from rankmap._models.protocol import Model
from rankmap._report import write_report
from rankmap.operators import GaussianBlur, Operator, Radon

_BLUR_NOISE = 0.05
_SINOGRAM_NOISE = 0.01
_SHOWN = 8


class Outcome(NamedTuple):
    model: Model
    source: str
    held_out: tuple[Any, Any]
    """The model's test inputs and targets, so that the report shows the error that is printed."""
    rows: list[tuple[str, str]]
    draw: Callable[[Path], None]
    operator: Operator | None = None
    """What the model was not told, for the report's back-projection."""


def run_demo(name: str, source: str | None, folder: Path) -> None:
    require_apart([folder], [source])
    if folder.is_file():
        raise ValueError(f"cannot write to {folder}: a file has that name. Name a folder.")
    if source is not None and locate(source)[1] is not None:
        raise ValueError("--data reads the keys train_images and test_images. Name only the file.")
    rng = np.random.default_rng(0)
    if source is not None:
        outcome = (_deblur if name == "deblur" else _tomography)(demo_images.from_file(source), rng)
    elif name == "deblur":
        outcome = _photographs(rng)
    else:
        outcome = _tomography(demo_images.phantoms(), rng)
    print_rows(outcome.rows)

    picture, model, page = f"{name}.png", f"{name}.safetensors", f"{name}.html"
    with filling(folder) as scratch:
        outcome.draw(scratch / picture)
        outcome.model.save(scratch / model)
        sources = {"Model": model, "Test data": Path(outcome.source).name}
        write_report(
            scratch / page,
            outcome.model,
            *outcome.held_out,
            sources=sources,
            operator=outcome.operator,
        )
    print()
    print_rows(
        [
            (label, str(folder / file))
            for label, file in (("Picture", picture), ("Model", model), ("Report", page))
        ]
    )


def _photographs(rng: np.random.Generator) -> Outcome:
    train, test = demo_photographs.photographs()
    blur, noise = GaussianBlur(sigma=1.0, size=5), 255 * _BLUR_NOISE
    start = time.perf_counter()
    # Further stages would take longer, and gain little here.
    model = fit_local(train, operator=blur, noise=noise, stages=2)
    fitting_time = time.perf_counter() - start
    observed, truth = model.simulate(test, seed=rng)
    start = time.perf_counter()
    restored = model.predict(observed)
    times = _times(fitting_time, time.perf_counter() - start)

    results = {
        "Observed": observed,
        model.baseline_name: model.baseline(observed),
        "rankmap": restored,
    }
    scores = {name: f"{demo_photographs.psnr(x, truth):.1f} dB" for name, x in results.items()}
    columns = {f"{name}, {scores[name]}": images for name, images in results.items()}
    rows = [
        ("Images", "two photographs: the fit never sees the parts that it is tested on"),
        ("Problem", f"undo a 5×5 Gaussian blur with σ = 1, under noise of {noise:g} in 255"),
        ("PSNR", "; ".join(f"{name} {score}" for name, score in scores.items())),
        times,
    ]
    draw = partial(demo_photographs.draw, columns | {"Original": truth})
    return Outcome(model, "parts of two photographs", (observed, truth), rows, draw)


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
        _sizes(images),
        ("Problem", f"undo a 5×5 Gaussian blur with σ = 1, under noise of {_BLUR_NOISE}"),
        ("Squared error", f"{after:.2e} per pixel restored, {before:.2e} observed"),
        times,
    ]
    draw = partial(_gallery, truth, observed, restored)
    return Outcome(model, images.source, (observed, truth), rows, draw)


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
        _sizes(images),
        ("Problem", "learn the Radon transform from noisy pairs alone, then invert it"),
        ("Sinograms", f"{angles} angles × {detectors} detectors, {_SINOGRAM_NOISE:.0%} noise"),
        ("Relative error", f"{error:.3f}"),
        times,
    ]
    draw = partial(_gallery, images.test, observed, restored)
    return Outcome(model, images.source, (images.test, observed), rows, draw, radon)


def _sizes(images: Images) -> tuple[str, str]:
    counts = f"{len(images.train):,} to train and {len(images.test):,} to test"
    return "Images", f"{images.source}: {counts}, {describe(images.test.shape[1:])}"


def _gallery(truth: Array, observed: Array, restored: Array, path: Path) -> None:
    shown = _worth_showing(truth)
    rows = {"truth": truth[shown], "observed": observed[shown], "restored": restored[shown]}
    plot.gallery(rows, count=len(shown)).savefig(path, dpi=240)


def _times(fit: float, restore: float) -> tuple[str, str]:
    return "Time", f"{fit:.2f} s to fit, {1000 * restore:.0f} ms to restore the test set"


def _worth_showing(images: Array) -> Array:
    """Return a spread of images with high contrast, short of the highest, which are oddities."""
    by_contrast = np.argsort(-images.reshape(len(images), -1).std(axis=1))
    candidates = by_contrast[len(images) // 50 : max(len(images) // 2, _SHOWN)]
    return candidates[:: max(1, len(candidates) // _SHOWN)][:_SHOWN]
