"""Optimal against learned low-rank maps, on any MedMNIST file.

These are the experiments of the poster by DeLise, Loh, Patel, Teague, Arnold and Chung. Each of
five maps is fitted once in closed form, and again at every rank as two linear layers, by Adam.
"""

from __future__ import annotations

import argparse
import csv
import time
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import matplotlib.pyplot as plt
import numpy as np

import rankmap
from rankmap import plot
from rankmap.operators import GaussianBlur

NOISE = 0.05
MAPS = ("inverse", "denoise", "forward", "affine-autoencoder", "autoencoder")


class Layers(NamedTuple):
    """The map ``x ↦ x @ encoder @ decoder + offset``."""

    encoder: np.ndarray
    decoder: np.ndarray
    offset: np.ndarray

    def predict(self, inputs: np.ndarray) -> np.ndarray:
        return inputs.reshape(len(inputs), -1) @ self.encoder @ self.decoder + self.offset


@dataclass
class Problem:
    name: str
    blur: GaussianBlur

    @property
    def noise(self) -> float:
        return NOISE if self.name in ("inverse", "denoise") else 0.0

    @property
    def affine(self) -> bool:
        return self.name == "affine-autoencoder"

    def optimal(self, images: np.ndarray, rank: int) -> rankmap.LowRankMap:
        """Fit the poster's formula: raw second moments, and no smooth prior."""
        plain = {"rank": rank, "affine": False, "shrinkage": 0}
        estimators = {
            "inverse": rankmap.InverseMap(operator=self.blur, noise=NOISE, **plain),
            "denoise": rankmap.Denoiser(noise=NOISE, **plain),
            "forward": rankmap.ForwardMap(operator=self.blur, **plain),
        }
        autoencoder = rankmap.Autoencoder(rank=rank, affine=self.affine)
        return estimators.get(self.name, autoencoder).fit(images).map_

    def pairs(self, images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return flat inputs, before their noise, and targets."""
        rows = images.reshape(len(images), -1)
        return (
            self.blur.apply(rows) if self.name == "inverse" else rows,
            self.blur.apply(rows) if self.name == "forward" else rows,
        )


def risk(layers: Layers, inputs: np.ndarray, targets: np.ndarray, noise: float) -> float:
    """Return the squared error of one sample, averaged over all draws of the noise.

    It takes torch tensors too, so that Adam descends exactly what the closed form minimises.
    """
    encoder, decoder, _ = layers
    error = ((layers.predict(inputs) - targets) ** 2).sum() / len(inputs)
    if not noise:
        return error
    return error + noise**2 * ((encoder.T @ encoder) * (decoder @ decoder.T)).sum()


def learn(
    problem: Problem, images: np.ndarray, rank: int, stops: list[int]
) -> Iterator[tuple[int, Layers, float]]:
    """Train by full-batch Adam. At each stop, yield the steps, layers and seconds so far."""
    import torch

    torch.manual_seed(0)
    inputs, targets = (torch.tensor(side, dtype=torch.float32) for side in problem.pairs(images))
    encoder = torch.nn.Linear(inputs.shape[1], rank, bias=False)
    decoder = torch.nn.Linear(rank, targets.shape[1], bias=problem.affine)
    offset = decoder.bias if problem.affine else torch.zeros(())
    optimiser = torch.optim.Adam([*encoder.parameters(), *decoder.parameters()], lr=1e-3)
    seconds = 0.0
    for step in range(1, max(stops) + 1):
        start = time.perf_counter()
        layers = Layers(encoder.weight.T, decoder.weight.T, offset)
        optimiser.zero_grad()
        risk(layers, inputs, targets, problem.noise).backward()
        optimiser.step()
        seconds += time.perf_counter() - start
        if step in stops:
            yield step, Layers(*(part.detach().double().numpy() for part in layers)), seconds


class Result(NamedTuple):
    map: str
    method: str
    rank: int
    training_risk: float
    test_error: float
    seconds: float


def experiment(
    problem: Problem, train: np.ndarray, test: np.ndarray, options: argparse.Namespace
) -> Iterator[Result]:
    start = time.perf_counter()
    model = problem.optimal(train, min(max(options.ranks), len(train) - 1, train[0].size))
    seconds = time.perf_counter() - start  # One fit serves every rank.
    test_errors = model.evaluate(test).errors

    shown = min(options.ranks, key=lambda rank: abs(rank - options.gallery_rank))
    inputs, targets = model.simulate(test[:8], seed=1)
    rows = {"truth": targets, "input": inputs}
    rows["optimal"] = model.with_rank(min(shown, model.rank)).predict(inputs)

    sets = problem.pairs(train), problem.pairs(test)
    for rank in options.ranks:
        kept = min(rank, model.rank)
        errors = float(model.risk_curve[kept]), float(test_errors[kept])
        yield Result(problem.name, "optimal", rank, *errors, seconds)
        if options.optimal_only:
            continue
        stops = [options.steps, *[options.long_steps] * (rank in options.long_ranks)]
        for steps, layers, spent in learn(problem, train, rank, stops):
            errors = tuple(float(risk(layers, *pairs, problem.noise)) for pairs in sets)
            yield Result(problem.name, f"Adam, {steps} steps", rank, *errors, spent)
            if rank == shown:
                rows[f"{steps} steps"] = layers.predict(inputs).reshape(targets.shape)

    if not options.no_pictures:
        figure = plot.gallery(rows)
        figure.suptitle(f"{problem.name}, rank {shown}")
        figure.savefig(options.output / f"{problem.name}.png", dpi=120)
        frames = sorted({min(rank, model.rank) for rank in options.ranks})
        movie = plot.animation(model, test, ranks=frames)
        movie.save(options.output / f"{problem.name}.gif", writer="pillow")
        plt.close("all")


def draw_curves(results: list[Result], path: Path) -> None:
    names = list(dict.fromkeys(result.map for result in results))
    methods = list(dict.fromkeys(result.method for result in results))
    size = (3.3 * len(names) + 1, 8)
    figure, grid = plt.subplots(3, len(names), figsize=size, squeeze=False, layout="constrained")
    for panels, measure in zip(grid, Result._fields[3:], strict=True):
        panels[0].set_ylabel(measure.replace("_", " "))
        for ax, name in zip(panels, names, strict=True):
            for method in methods:
                found = [each for each in results if (each.map, each.method) == (name, method)]
                values = [getattr(each, measure) for each in found]
                ax.semilogy([each.rank for each in found], values, ".-", label=method)
            ax.set(title=name if measure == "training_risk" else "", xlabel="rank")
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=3)
    figure.savefig(path, dpi=120)
    plt.close(figure)


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError
    return int(text)


def main(arguments: list[str] | None = None) -> list[Result]:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("file", type=Path, help="a MedMNIST .npz file, with train_images and test_images")
    add("-o", "--output", type=Path, default=Path("example-output/poster"))
    add("--maps", nargs="+", choices=MAPS, default=MAPS)
    add("--ranks", nargs="+", type=positive, default=range(25, 776, 25))
    add("--steps", type=positive, default=200, help="Adam's steps at every rank (200)")
    add("--long-steps", type=positive, default=5000, help="its steps in the long run (5000)")
    add("--long-ranks", nargs="*", type=positive, default=[25, 200, 775], help="(25 200 775)")
    add("--gallery-rank", type=positive, default=200, help="show the rank nearest this (200)")
    add("--samples", type=positive, help="use only this many training and test images")
    add("--optimal-only", action="store_true", help="leave out Adam, which needs torch")
    add("--no-pictures", action="store_true", help="write only results.csv")
    options = parser.parse_args(arguments)
    options.ranks = sorted(set(options.ranks))
    if not options.optimal_only and find_spec("torch") is None:
        parser.error("Adam needs torch: pip install 'rankmap[torch]', or add --optimal-only.")
    try:
        splits = [rankmap.read(f"{options.file}:{split}_images") for split in ("train", "test")]
    except (OSError, ValueError) as error:
        parser.error(str(error))
    train, test = (images[: options.samples] / 255 for images in splits)

    options.output.mkdir(parents=True, exist_ok=True)
    blur, results = GaussianBlur(train.shape[1:], sigma=1.0, size=5), []
    print(
        f"{'map':20}{'method':19}{'rank':>5}{'training risk':>15}{'test error':>12}{'seconds':>9}"
    )
    for name in options.maps:
        for result in experiment(Problem(name, blur), train, test, options):
            print("{:20}{:19}{:5}{:15.5g}{:12.5g}{:9.2f}".format(*result), flush=True)
            results.append(result)
    with (options.output / "results.csv").open("w", newline="") as file:
        csv.writer(file).writerows([Result._fields, *results])
    if not options.no_pictures:
        draw_curves(results, options.output / "curves.png")
    return results


if __name__ == "__main__":
    main()
