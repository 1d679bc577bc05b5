"""The small convolutional network that local maps are compared with."""

from __future__ import annotations

import time
from itertools import pairwise

import numpy as np
import torch
from torch import nn

LAYERS, WIDTH, BATCH, CROP, RATE = 7, 24, 8, 40, 3e-3


def train(clean: np.ndarray, sigma: float, budget: float) -> nn.Module:
    """Return a network that predicts the noise, trained for ``budget`` processor seconds."""
    torch.set_num_threads(1)
    torch.manual_seed(0)
    rng, widths = np.random.default_rng(0), [1, *[WIDTH] * (LAYERS - 1), 1]
    layers: list[nn.Module] = []
    for before, after in pairwise(widths):
        layers += [nn.Conv2d(before, after, 3, padding=1), nn.ReLU(inplace=True)]
    network = nn.Sequential(*layers[:-1]).to(memory_format=torch.channels_last)
    optimiser = torch.optim.Adam(network.parameters(), RATE, fused=True)
    crops = np.lib.stride_tricks.sliding_window_view(_scaled(clean), (CROP, CROP), (1, 2))
    start = time.process_time()
    while (spent := (time.process_time() - start) / budget) < 1:
        optimiser.param_groups[0]["lr"] = RATE * (1 - spent)
        batch = torch.from_numpy(crops[*rng.integers(crops.shape[:3], size=(BATCH, 3)).T])[:, None]
        noise = torch.randn_like(batch) * (sigma / 255)
        optimiser.zero_grad()
        nn.functional.mse_loss(network(batch + noise), noise).backward()
        optimiser.step()
    return network.eval()


def denoise(network: nn.Module, image: np.ndarray) -> np.ndarray:
    with torch.inference_mode():
        return image - 255 * network(torch.from_numpy(_scaled(image))[None, None])[0, 0].numpy()


def _scaled(images: np.ndarray) -> np.ndarray:
    return images.astype(np.float32) / 255 - 0.5
