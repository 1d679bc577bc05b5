"""A fit and a prediction on a GPU, beside the poster's formula in plain torch."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

import rankmap
from benchmarks import data
from benchmarks.data import BLUR, NOISE
from benchmarks.harness import Race, same

RANK = 50


def races(device: str = "cuda") -> Iterator[Race]:
    import torch

    if device == "cuda" and not torch.cuda.is_available():
        print("Skipping the suite gpu: torch finds no GPU.", file=sys.stderr)
        return
    observed, clean, blur = (
        torch.tensor(values, device=device) for values in (*data.pairs(), BLUR @ np.eye(784))
    )

    def formula() -> Any:
        mean, covariance = clean.mean(dim=0), torch.cov(clean.T, correction=0)
        cross = covariance @ blur.T
        moment = blur @ cross + NOISE**2 * torch.eye(784, dtype=blur.dtype, device=device)
        whiten = torch.linalg.pinv(torch.linalg.cholesky(moment))
        left, values, right = torch.linalg.svd(cross @ whiten.T)
        matrix = (left[:, :RANK] * values[:RANK]) @ right[:RANK] @ whiten
        return (observed - blur @ mean) @ matrix.T + mean

    def ours() -> Any:
        model = rankmap.InverseMap(operator=BLUR, noise=NOISE, rank=RANK).fit(clean)
        return model.predict(observed)

    # Fetching some rows waits for the device to finish.
    works = (lambda work=work: work()[-100:].cpu().numpy() for work in (ours, formula))
    yield Race(f"`InverseMap`, fit and predict on {device}", "the formula in torch", *works, same)


SUITES = {"cuda": races}
