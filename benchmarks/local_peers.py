"""What one would do without a local map. Each peer gets its best setting for the test set."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import partial

import numpy as np
from scipy import ndimage
from skimage import restoration, transform

Images = Sequence[np.ndarray]


def psnr(outputs: Images, clean: Images) -> float:
    """Return the mean PSNR of 8-bit images, with the outputs clipped."""
    errors = [np.mean((a.clip(0, 255) - b) ** 2) for a, b in zip(outputs, clean, strict=True)]
    return float(np.mean(10 * np.log10(255**2 / np.array(errors))))


def best_psnr(methods: Iterable[Callable], observed: Images, clean: Images) -> float:
    return max(psnr([method(image) for image in observed], clean) for method in methods)


def bm3d(image: np.ndarray, sigma: float) -> np.ndarray:
    import bm3d  # Free for non-commercial use only, so nothing but this peer needs it.

    profile = bm3d.BM3DProfile()
    profile.num_threads = 1
    return bm3d.bm3d(image, sigma, profile)


def non_local_means(sigma: float) -> list[Callable]:
    method = partial(restoration.denoise_nl_means, patch_size=5, patch_distance=6, sigma=sigma)
    return [partial(method, h=share * sigma) for share in (0.4, 0.5, 0.6, 0.7)]


def total_variation(sigma: float) -> list[Callable]:
    method = restoration.denoise_tv_chambolle
    return [partial(method, weight=share * sigma) for share in (0.5, 0.65, 0.8, 1.0)]


def wiener_filters(kernel: np.ndarray, margin: int) -> list[Callable]:
    """Return scikit-image's filter, which is periodic, after mirroring by a margin."""

    def restore(balance: float, image: np.ndarray) -> np.ndarray:
        padded = np.pad(image, margin, "reflect")
        restored = restoration.wiener(padded, kernel, balance, clip=False)
        return restored[margin:, margin:][: len(image), : image.shape[1]]

    return [partial(restore, balance) for balance in np.geomspace(1e-3, 1, 16)]


def cubic_interpolations() -> list[Callable]:
    method = partial(transform.rescale, scale=2, order=3, preserve_range=True, clip=False)
    return [partial(method, mode=mode) for mode in ("edge", "symmetric")]


def gaussian_filters() -> list[Callable]:
    return [partial(ndimage.gaussian_filter, sigma=width) for width in np.geomspace(0.4, 3, 16)]


def stabilised_bm3d(noisy: np.ndarray, clean: np.ndarray) -> np.ndarray:
    """Return BM3D after the Anscombe transform for the image's true noise."""
    gain, floor = np.polyfit(clean.ravel(), (noisy - clean).ravel() ** 2, 1)
    shift = 3 / 8 * gain**2 + max(floor, 0)
    stable = bm3d(2 / gain * np.sqrt(gain * noisy + shift), 1.0)
    return gain * (stable**2 + 1) / 4 - shift / gain


def back_projections(sinograms: np.ndarray, angles: np.ndarray, side: int) -> list[np.ndarray]:
    """Return scikit-image's reconstructions under each window, for detectors one pixel apart."""

    def restore(window: str, sinogram: np.ndarray) -> np.ndarray:
        # Its centre is a pixel's, and ours is the image's: half a pixel apart, for an even side.
        shifts = (np.cos(angles) - np.sin(angles)) * (0.5 - side % 2 / 2)
        moved = [ndimage.shift(view, -s) for view, s in zip(sinogram, shifts, strict=True)]
        return transform.iradon(np.transpose(moved), np.degrees(angles), side, window, circle=False)

    windows = "shepp-logan", "cosine", "hann"
    return [np.array([restore(w, each) for each in sinograms]) * side / 2 for w in windows]
