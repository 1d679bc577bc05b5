"""Reaching the optimal map in closed form, beside training two linear layers with Adam."""

from __future__ import annotations

import time
from collections.abc import Iterator
from functools import partial

import numpy as np
import torch

import rankmap
from benchmarks import data
from benchmarks.data import BLUR, NOISE
from benchmarks.harness import Row, compared, fastest, fitted

RANK, BATCH, WITHIN = 50, 250, 0.01


def descend(optimum: float, cap: int) -> tuple[float, int, float]:
    """Return Adam's seconds, steps and excess risk, once it is close enough or at the cap."""
    torch.manual_seed(0)
    inputs, targets = (torch.tensor(side, dtype=torch.float32) for side in data.pairs())
    inputs, targets = inputs - inputs.mean(dim=0), targets - targets.mean(dim=0)  # This helps it.
    encoder, decoder = (
        torch.nn.Linear(784, RANK, bias=False),
        torch.nn.Linear(RANK, 784, bias=False),
    )
    optimiser = torch.optim.Adam([encoder.weight, decoder.weight], lr=1e-3, fused=True)
    covariance, blur = np.cov(data.pairs()[1].T, bias=True), BLUR @ np.eye(784)

    def excess() -> float:
        matrix = (decoder.weight @ encoder.weight).numpy(force=True).astype(float)
        miss = matrix @ blur - np.eye(784)
        return (np.sum(miss @ covariance * miss) + NOISE**2 * np.sum(matrix**2)) / optimum - 1

    seconds, steps = 0.0, 0
    while steps < cap and excess() > WITHIN:  # These checks are not timed.
        start = time.perf_counter()
        for some, wanted in zip(inputs.split(BATCH), targets.split(BATCH), strict=True):
            optimiser.zero_grad()
            torch.nn.functional.mse_loss(decoder(encoder(some)), wanted).backward()
            optimiser.step()
            steps += 1
        seconds += time.perf_counter() - start
    return seconds, steps, excess()


def races() -> Iterator[Row]:
    model, clean = rankmap.InverseMap(operator=BLUR, noise=NOISE, rank=RANK), data.pairs()[1]
    optimum = model.fit(clean).risk_
    descend(optimum, cap=1)  # One epoch warms it up.
    seconds, steps, excess = descend(optimum, cap=48_000)
    peer = f"Adam in float32, batches of {BATCH}: {excess:.1%} above it after {steps:,} steps"
    for samples in (clean, clean.astype(np.float32)):
        assert abs(fitted(model, samples).risk_ / optimum - 1) < 1e-5
        (ours,) = fastest(partial(fitted, model, samples))
        yield compared(f"12. Reaching the optimal map, {samples.dtype}", peer, ours, seconds, 20)
