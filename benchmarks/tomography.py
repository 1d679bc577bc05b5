"""Reconstruction with a learned operator, beside the classical methods that know the operator."""

from __future__ import annotations

from collections.abc import Iterator

import astra
import numpy as np
from scipy.sparse.linalg import lsqr

import rankmap
from benchmarks.harness import Race, no_worse

SIZE, ANGLES, DETECTORS = 64, 36, 90


def relative_error(images: np.ndarray, truth: np.ndarray) -> float:
    misses = np.reshape(images, truth.shape) - truth
    return float(np.mean(np.linalg.norm(misses, axis=(1, 2)) / np.linalg.norm(truth, axis=(1, 2))))


def back_project(radon: rankmap.operators.Radon, sinograms: np.ndarray) -> np.ndarray:
    """Run ASTRA's filtered back-projection, whose unit of length is the pixel."""
    grid, cell = astra.create_vol_geom(SIZE, SIZE), np.diff(radon.detectors).mean() * SIZE / 2
    beams = astra.create_proj_geom("parallel", cell, DETECTORS, radon.angles)
    source, result = astra.data2d.create("-sino", beams), astra.data2d.create("-vol", grid)
    projector = astra.create_projector("linear", beams, grid)
    settings = {
        "ProjectorId": projector,
        "ProjectionDataId": source,
        "ReconstructionDataId": result,
    }
    algorithm = astra.algorithm.create(astra.astra_dict("FBP") | settings | {"FilterType": "hann"})
    images = np.empty((len(sinograms), SIZE, SIZE), np.float32)
    for image, sinogram in zip(images, sinograms, strict=True):
        astra.data2d.store(source, sinogram)
        astra.algorithm.run(algorithm)
        image[...] = astra.data2d.get_shared(result) * (SIZE / 2)
    astra.clear()
    return images


def races() -> Iterator[Race]:
    rng = np.random.default_rng(0)
    radon = rankmap.operators.Radon((SIZE, SIZE), ANGLES, DETECTORS)
    phantoms = rankmap.tomography.random_phantoms(6200, (SIZE, SIZE), seed=0)
    clean = radon.apply(phantoms)
    level = 0.05 * np.sqrt(np.mean(clean**2))
    model = rankmap.OperatorSVD().fit(phantoms[:6000], clean[:6000])
    truth, noisy = phantoms[6000:], clean[6000:] + rng.normal(0, level, clean[6000:].shape)
    single = noisy.astype(np.float32)  # ASTRA has no other precision.

    def damped(damping: float, sinograms: np.ndarray) -> np.ndarray:
        options = {"damp": damping, "atol": 1e-3, "btol": 1e-3}
        matrix = radon.matrix.astype(sinograms.dtype, copy=False)
        return np.array([lsqr(matrix, each.ravel(), **options)[0] for each in sinograms])

    dampings = np.geomspace(0.02, 0.5, 12)
    best = min(dampings, key=lambda each: relative_error(damped(each, noisy[:20]), truth[:20]))

    def check(ours: np.ndarray, peer: np.ndarray) -> None:
        no_worse(ours, peer, truth)
        if not relative_error(ours, truth) <= 0.15 < relative_error(peer, truth) < 0.3:
            raise AssertionError([relative_error(each, truth) for each in (ours, peer)])

    for name, queries, peer, target in [
        ("ASTRA's back-projection", single, lambda: back_project(radon, single), 4),
        ("damped LSQR", single, lambda: damped(best, single), None),
    ]:
        errors = [relative_error(each, truth) for each in (model.solve(queries), peer())]
        yield Race(
            f"11. `solve`, 200 {queries.dtype} sinograms (error {errors[0]:.2f})",
            f"{name} (error {errors[1]:.2f})",
            lambda queries=queries: model.solve(queries),
            peer,
            check,
            target,
        )
