"""The data that the benchmarks share."""

from __future__ import annotations

import gzip
from functools import cache
from pathlib import Path

import numpy as np
from sklearn.datasets import load_sample_images
from sklearn.feature_extraction.image import extract_patches_2d

from rankmap.operators import GaussianBlur

FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")
SHARED = Path(__file__).resolve().parents[2] / "shared" / "data"
BLUR = GaussianBlur((28, 28), sigma=1.0, size=5)
NOISE = 0.05


@cache
def images(part: str = "train") -> np.ndarray:
    """Return Fashion-MNIST's 60,000 training images, or with "t10k" its test images, as uint8."""
    path = FASHION_MNIST / f"{part}-images-idx3-ubyte.gz"
    if not path.exists():
        raise SystemExit(f"{path} is missing. Install Debian's package dataset-fashion-mnist.")
    return np.frombuffer(gzip.decompress(path.read_bytes()), np.uint8, offset=16).reshape(-1, 784)


@cache
def pairs(part: str = "train") -> tuple[np.ndarray, np.ndarray]:
    """Return blurred, noisy images and the clean ones, scaled to [0, 1]."""
    clean = images(part) / 255
    noise = np.random.default_rng(len(clean)).normal(0, NOISE, clean.shape)
    return BLUR.apply(clean) + noise, clean


def factors(count: int, size: int, seed: int = 0, rank: int = 400) -> np.ndarray:
    """Return samples whose spectrum decays like that of real data, down to a floor of noise."""
    rng, rank = np.random.default_rng(seed), min(rank, size)
    weights = rng.standard_normal((count, rank)) / np.arange(1, rank + 1) ** 0.7
    return weights @ rng.standard_normal((rank, size)) + rng.normal(0, 0.1, (count, size))


def factor_pairs(count: int, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Return noisy local averages of `factors`, and those."""
    clean = factors(count, size)
    noise = np.random.default_rng(1).normal(0, 0.2, clean.shape)
    return (clean + np.roll(clean, 1, axis=1)) / 2 + noise, clean


def few_targets(count: int, size: int, targets: int) -> tuple[np.ndarray, np.ndarray]:
    """Return `factors`, and noisy linear functions of them. A single target is a vector."""
    rng, inputs = np.random.default_rng(1), factors(count, size)
    outputs = inputs @ rng.normal(0, size**-0.5, (size, targets))
    return inputs, np.squeeze(outputs + rng.normal(0, 0.3, outputs.shape))


def colour_patches(count: int, side: int) -> np.ndarray:
    """Return uint8 patches of scikit-learn's two photographs, in random order."""
    patches = [
        extract_patches_2d(photo, (side, side), max_patches=count // 2, random_state=0)
        for photo in load_sample_images().images
    ]
    return np.random.default_rng(0).permutation(np.concatenate(patches))


def photo_crops(count: int, side: int) -> np.ndarray:
    """Return grey patches, scaled to [0, 1]."""
    return colour_patches(count, side).mean(axis=-1) / 255
