"""The blur and the volumes that the benchmarks of local maps make for themselves."""

from __future__ import annotations

import numpy as np


def camera_shake() -> np.ndarray:
    """Return a 19×19 kernel along a curved path."""
    t, kernel = np.linspace(0, 1, 400), np.zeros((19, 19))
    y, x = 8 + 7 * np.sin(4.2 * t + 0.3) * (1 - 0.3 * t), 1.5 + 15 * t**1.3 + 1.2 * np.sin(9 * t)
    for down, right in np.ndindex(2, 2):
        weights = (1 - abs(y % 1 - down)) * (1 - abs(x % 1 - right))
        np.add.at(kernel, (y.astype(int) + down, x.astype(int) + right), weights)
    return kernel / kernel.sum()


def ellipsoids(count: int, side: int, seed: int) -> np.ndarray:
    rng, points = np.random.default_rng(seed), np.indices((side,) * 3).T / side
    volumes = np.zeros((count, side, side, side), np.float32)
    for volume in volumes:
        for _ in range(12):
            turned = (points - rng.uniform(0.2, 0.8, 3)) @ np.linalg.qr(rng.normal(size=(3, 3)))[0]
            volume += rng.uniform(10, 50) * (
                ((turned / rng.uniform(0.05, 0.35, 3)) ** 2).sum(-1) < 1
            )
    return volumes
