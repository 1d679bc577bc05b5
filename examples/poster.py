"""Optimal against learned low-rank maps, on any MedMNIST file.

These are the experiments of the poster by DeLise, Loh, Patel, Teague, Arnold and Chung. Each of
five maps is fitted once in closed form, which serves every rank, and as two linear layers by Adam.
Adam starts afresh at each rank, so by default it runs at only some: --all-ranks takes many hours.
"""

from __future__ import annotations

import argparse
import csv
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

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


class Pairs(NamedTuple):
    """Flat inputs before their noise, the offset's weight, and targets, each over √n."""

    inputs: np.ndarray
    ones: np.ndarray
    targets: np.ndarray
    noise: float

    def risk(self, layers: Layers) -> float:
        """Return the squared error of one sample, averaged over all draws of the noise.

        It takes torch tensors too, so that Adam descends exactly what the closed form minimises.
        """
        encoder, decoder, offset = layers
        error = ((self.inputs @ encoder @ decoder + self.ones * offset - self.targets) ** 2).sum()
        if not self.noise:
            return error
        return error + self.noise**2 * ((encoder.T @ encoder) * (decoder @ decoder.T)).sum()

    def condensed(self) -> Pairs:
        """Return as few rows as give the same gradient, which makes Adam's steps cheaper."""
        count, size = self.inputs.shape
        if count <= size:
            return self
        noise_rows = self.noise * np.eye(size, size + 1)
        q, r = np.linalg.qr(np.block([[self.inputs, self.ones], [noise_rows]]))
        return Pairs(r[:, :-1], r[:, -1:], q[:count].T @ self.targets, 0.0)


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

    def estimator(self, rank: int) -> Any:
        """Return the poster's formula, which has no smooth prior."""
        plain = {"rank": rank, "affine": False, "shrinkage": 0}
        estimators = {
            "inverse": rankmap.InverseMap(operator=self.blur, noise=NOISE, **plain),
            "denoise": rankmap.Denoiser(noise=NOISE, **plain),
            "forward": rankmap.ForwardMap(operator=self.blur, **plain),
        }
        return estimators.get(self.name, rankmap.Autoencoder(rank=rank, affine=self.affine))

    def pairs(self, images: np.ndarray) -> Pairs:
        ones = np.full((len(images), 1), len(images) ** -0.5)
        rows = ones * images.reshape(len(images), -1)
        inputs = self.blur.apply(rows) if self.name == "inverse" else rows
        targets = self.blur.apply(rows) if self.name == "forward" else rows
        return Pairs(inputs, ones, targets, self.noise)


def learn(
    pairs: Pairs, rank: int, affine: bool, stops: set[int]
) -> Iterator[tuple[int, Layers, float]]:
    """Train by full-batch Adam. At each stop, yield the steps, layers and seconds so far."""
    import torch

    torch.manual_seed(0)
    pairs = Pairs(*(torch.tensor(part, dtype=torch.float32) for part in pairs))
    encoder = torch.nn.Linear(pairs.inputs.shape[1], rank, bias=False)
    decoder = torch.nn.Linear(rank, pairs.targets.shape[1], bias=affine)
    offset = decoder.bias if affine else torch.zeros(())
    weights = [*encoder.parameters(), *decoder.parameters()]
    optimiser, seconds = torch.optim.Adam(weights, lr=1e-3, fused=True), 0.0
    for step in range(1, max(stops) + 1):
        start = time.perf_counter()
        layers = Layers(encoder.weight.T, decoder.weight.T, offset)
        optimiser.zero_grad()
        pairs.risk(layers).backward()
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


def nearest(ranks: Iterable[int], wanted: int) -> int:
    return min(ranks, key=lambda rank: abs(rank - wanted))


def experiment(
    problem: Problem, train: np.ndarray, test: np.ndarray, options: argparse.Namespace
) -> Iterator[Result]:
    estimator = problem.estimator(min(max(options.ranks), len(train) - 1, train[0].size))
    start = time.perf_counter()
    model = estimator.fit(train).map_
    seconds = time.perf_counter() - start  # One fit serves every rank.
    test_errors = model.evaluate(test).errors
    for rank in options.ranks:
        kept = min(rank, model.rank)
        errors = float(model.risk_curve[kept]), float(test_errors[kept])
        yield Result(problem.name, "optimal", rank, *errors, seconds)

    schedule = options.schedule
    shown = nearest(schedule or options.ranks, options.gallery_rank)
    inputs, targets = model.simulate(test[:8], seed=1)
    rows = {"truth": targets} | ({} if "autoencoder" in problem.name else {"input": inputs})
    rows["optimal"] = model.with_rank(min(shown, model.rank)).predict(inputs)

    if schedule:
        sets = problem.pairs(train), problem.pairs(test)
        batch = sets[0].condensed()
    for rank, stops in schedule.items():
        for steps, layers, spent in learn(batch, rank, problem.affine, stops):
            errors = tuple(float(pairs.risk(layers)) for pairs in sets)
            yield Result(problem.name, f"Adam, {steps} steps", rank, *errors, spent)
            if rank == shown:
                rows[f"Adam\n{steps} steps"] = layers.predict(inputs).reshape(targets.shape)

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
    labels = "expected squared error, training", "expected squared error, test", "seconds to fit"
    for panels, measure, label in zip(grid, Result._fields[3:], labels, strict=True):
        panels[0].set_ylabel(label)
        for ax, name in zip(panels, names, strict=True):
            for method in methods:
                found = [each for each in results if (each.map, each.method) == (name, method)]
                values = [getattr(each, measure) for each in found]
                ax.semilogy([each.rank for each in found], values, "o-", ms=3.5, label=method)
            ax.set(title=name if measure == "training_risk" else "", xlabel="rank")
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=3)
    figure.savefig(path, dpi=120)
    plt.close(figure)


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError
    return int(text)


def adam_schedule(options: argparse.Namespace) -> dict[int, set[int]]:
    """Return the steps after which Adam is judged, at each rank that it runs at."""
    runs = (options.steps, options.adam_ranks), (options.long_steps, options.long_ranks)
    schedule: dict[int, set[int]] = {}
    for steps, wanted in () if options.optimal_only else runs:
        for rank in options.ranks if options.all_ranks else wanted:
            schedule.setdefault(nearest(options.ranks, rank), set()).add(steps)
    return dict(sorted(schedule.items()))


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("file", type=Path, help="a MedMNIST .npz file, with train_images and test_images")
    add("-o", "--output", type=Path, default=Path("example-output/poster"))
    add("--maps", nargs="+", choices=MAPS, default=MAPS)
    for name, default, meaning in [
        ("--ranks", range(25, 776, 25), "of the optimal maps (25 to 775, in steps of 25)"),
        ("--adam-ranks", [25, 50, 100, 200, 400, 775], "of Adam's short run: nearest %(default)s"),
        ("--long-ranks", [50], "of its long run: nearest %(default)s"),
    ]:
        count = "+" if name == "--ranks" else "*"
        add(name, nargs=count, type=positive, default=default, metavar="R", help=f"ranks {meaning}")
    add("--all-ranks", action="store_true", help="make both of Adam's runs at every rank")
    add("--steps", type=positive, default=200, help="Adam's steps in the short run (200)")
    add("--long-steps", type=positive, default=5000, help="its steps in the long run (5000)")
    add("--gallery-rank", type=positive, default=50, help="show the rank nearest this (50)")
    add("--samples", type=positive, help="use only this many training and test images")
    add("--optimal-only", action="store_true", help="leave out Adam, which needs torch")
    add("--no-pictures", action="store_true", help="write only results.csv")
    return parser


def main(arguments: list[str] | None = None) -> list[Result]:
    parser = make_parser()
    options = parser.parse_args(arguments)
    options.ranks = sorted(set(options.ranks))
    options.schedule = adam_schedule(options)
    if options.schedule and find_spec("torch") is None:
        parser.error("Adam needs torch: pip install torch, or add --optimal-only.")
    try:
        splits = [rankmap.read(f"{options.file}:{split}_images") for split in ("train", "test")]
    except (OSError, ValueError) as error:
        parser.error(str(error))
    if any(images.dtype != np.uint8 or len(images[: options.samples]) < 2 for images in splits):
        parser.error("each split needs two or more 8-bit images, as MedMNIST stores them.")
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
