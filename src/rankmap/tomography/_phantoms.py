"""Images made of ellipses, and their exact line integrals.

An ellipse is six numbers: its intensity, its two semi-axes, the x and y of its centre, and the
anticlockwise angle in radians from the x axis to its first semi-axis. Intensities add up.
"""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

import numpy as np
from numpy.typing import ArrayLike

from rankmap._data.memory import require_memory
from rankmap.operators._arguments import as_count, as_positions
from rankmap.tomography._quadrature import image_shape, pixel_grid

Seed = int | np.random.Generator | None

# Table 4.3 of Aspri, Frischauf and Scherzer.
_LOWEST = (0.01, 0.1, 0.1, -0.6, -0.6, np.radians(-45))
_HIGHEST = (2.0, 0.7, 0.7, 0.6, 0.6, np.radians(134))

# Shepp and Logan's head with Toft's higher contrast. Angles are in degrees here.
_HEAD = (
    (1.0, 0.69, 0.92, 0, 0, 0),
    (-0.8, 0.6624, 0.874, 0, -0.0184, 0),
    (-0.2, 0.11, 0.31, 0.22, 0, -18),
    (-0.2, 0.16, 0.41, -0.22, 0, 18),
    (0.1, 0.21, 0.25, 0, 0.35, 0),
    (0.1, 0.046, 0.046, 0, 0.1, 0),
    (0.1, 0.046, 0.046, 0, -0.1, 0),
    (0.1, 0.046, 0.023, -0.08, -0.605, 0),
    (0.1, 0.023, 0.023, 0, -0.606, 0),
    (0.1, 0.023, 0.046, 0.06, -0.605, 0),
)

_BLOCK_VALUES = 2**16


def random_ellipses(count: int, *, per_image: int = 10, seed: Seed = None) -> np.ndarray:
    """Return the ellipses of ``count`` phantoms, in an array (count, per_image, 6).

    Each number is uniform in its range: intensity 0.01 to 2, semi-axes 0.1 to 0.7, centre −0.6
    to 0.6, and angle −45° to 134°.
    """
    shape = (as_count(count, "count"), as_count(per_image, "per_image"), 6)
    require_memory(8 * prod(shape), "Drawing the ellipses", "Ask for fewer at a time.")
    return np.random.default_rng(seed).uniform(_LOWEST, _HIGHEST, shape)


def random_phantoms(
    count: int, shape: Sequence[int], *, per_image: int = 10, disk: bool = True, seed: Seed = None
) -> np.ndarray:
    """Return ``count`` images of `random_ellipses`, cut to the unit disk unless ``disk=False``.

    Examples
    --------
    >>> random_phantoms(3, (16, 16), seed=0).shape
    (3, 16, 16)
    """
    return draw_ellipses(random_ellipses(count, per_image=per_image, seed=seed), shape, disk=disk)


def shepp_logan_ellipses() -> np.ndarray:
    """Return the ten ellipses of the Shepp–Logan head, with its intensities in [0, 1]."""
    return np.multiply(_HEAD, (1, 1, 1, 1, 1, np.pi / 180))


def shepp_logan(shape: Sequence[int], *, oversample: int = 1) -> np.ndarray:
    """Return the Shepp–Logan head as an image with values in [0, 1]."""
    return draw_ellipses(shepp_logan_ellipses(), shape, oversample=oversample).clip(0, 1)


def draw_ellipses(
    ellipses: ArrayLike, shape: Sequence[int], *, disk: bool = False, oversample: int = 1
) -> np.ndarray:
    """Return the image of each set of ellipses, on the pixels of `pixel_grid`.

    Parameters
    ----------
    ellipses : array of shape (..., ellipses, 6)
        Intensity, two semi-axes, centre x and y, and angle in radians.
    shape : (int, int)
    disk : bool, default False
        Whether to set everything outside the unit disk to zero.
    oversample : int, default 1
        Each pixel is the mean of this many points along each of its sides.

    Returns
    -------
    array of shape (..., height, width)

    Examples
    --------
    >>> draw_ellipses([[2, 0.9, 0.4, 0, 0.25, 0]], (4, 4))
    array([[0., 0., 0., 0.],
           [2., 2., 2., 2.],
           [0., 0., 0., 0.],
           [0., 0., 0., 0.]])
    """
    sets, leading = _as_sets(ellipses)
    height, width = image_shape(shape)
    fine = as_count(oversample, "oversample")
    needed = 8 * height * width * (len(sets) + 6 * fine**2)
    require_memory(needed, "Drawing the phantoms", "Ask for fewer or smaller images.")
    x, y, _ = pixel_grid((height * fine, width * fine))
    inside = np.hypot(x, y) <= 1 if disk else True

    images = np.empty((len(sets), height, width))
    rows = max(1, _BLOCK_VALUES // x.size)
    for start in range(0, len(sets), rows):
        block = _scan(sets[start : start + rows], x[0], y[:, 0]) * inside
        if fine > 1:
            block = block.reshape(-1, height, fine, width, fine).mean(axis=(2, 4))
        images[start : start + rows] = block
    return images.reshape(*leading, height, width)


def ellipse_sinograms(
    ellipses: ArrayLike, angles: ArrayLike, detectors: ArrayLike, *, disk: bool = False
) -> np.ndarray:
    """Return the exact integrals of each set of ellipses along ``x cos φ + y sin φ = s``.

    Parameters
    ----------
    ellipses : array of shape (..., ellipses, 6)
    angles, detectors : array
        The positions φ and s, such as those of a `Radon` or a `DataGrid`.
    disk : bool, default False
        Whether to leave out everything outside the unit disk.

    Returns
    -------
    array of shape (..., angles, detectors)

    Examples
    --------
    >>> ellipse_sinograms([[1, 0.5, 0.5, 0, 0, 0]], [0.0], [0.0, 0.3, 0.6])
    array([[1. , 0.8, 0. ]])
    """
    sets, leading = _as_sets(ellipses)
    phi, s = as_positions(angles, "angles"), as_positions(detectors, "detectors")
    if phi.ndim != 1 or s.ndim != 1:
        raise ValueError("angles and detectors must be 1-D arrays of positions, not counts.")
    needed = 8 * len(phi) * len(s) * (len(sets) + 6 * sets.shape[1])
    require_memory(needed, "Computing the sinograms", "Ask for fewer at a time.")
    rim = np.sqrt(np.maximum(1 - s**2, 0)) if disk else np.inf

    sinograms = np.empty((len(sets), len(phi), len(s)))
    for sinogram, one in zip(sinograms, sets, strict=True):
        enter, leave = _chords(one[:, None, None], phi[:, None], s)
        lengths = np.maximum(np.minimum(leave, rim) - np.maximum(enter, -rim), 0)
        sinogram[:] = np.tensordot(one[:, 0], lengths, axes=1)
    return sinograms.reshape(*leading, len(phi), len(s))


def _as_sets(ellipses: ArrayLike) -> tuple[np.ndarray, tuple[int, ...]]:
    """Return the ellipses in an array (images, ellipses, 6), and the images' own arrangement."""
    array = np.atleast_2d(as_positions(ellipses, "ellipses"))
    if array.shape[-1] != 6 or (array[..., 1:3] <= 0).any():
        raise ValueError(
            "each ellipse needs six numbers along the last axis: intensity, two positive "
            f"semi-axes, centre x and y, and angle. These have shape {array.shape}."
        )
    return array.reshape(prod(array.shape[:-2]), *array.shape[-2:]), array.shape[:-2]


def _chords(
    ellipses: np.ndarray, phi: np.ndarray | float, s: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the t at which ``s (cos φ, sin φ) + t (−sin φ, cos φ)`` enters and leaves."""
    _, a, b, x, y, tilt = np.moveaxis(ellipses, -1, 0)
    cos, sin = np.cos(phi - tilt), np.sin(phi - tilt)
    reach_squared = (a * cos) ** 2 + (b * sin) ** 2
    offset = s - (x * np.cos(phi) + y * np.sin(phi))
    half = a * b / reach_squared * np.sqrt(np.maximum(reach_squared - offset**2, 0))
    middle = y * np.cos(phi) - x * np.sin(phi) + (b**2 - a**2) * cos * sin / reach_squared * offset
    return middle - half, middle + half


def _scan(sets: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Draw by rows: step up where a row enters an ellipse, down where it leaves, and sum."""
    # On a grid this coarse the sums are exact, so the background stays exactly zero.
    quantum = 2 * np.spacing(abs(sets[..., :1]).sum(axis=1, keepdims=True))
    intensity = np.round(sets[..., :1] / quantum) * quantum
    # With φ = −π/2, s is −y and t is x.
    ends = np.searchsorted(x, _chords(sets[:, :, None], -np.pi / 2, -y))
    shape = (len(sets), len(y), len(x) + 1)
    places = ends + np.arange(0, prod(shape), shape[2]).reshape(len(sets), 1, len(y))
    signed = np.broadcast_to(np.stack([intensity, -intensity]), places.shape)
    steps = np.bincount(places.ravel(), signed.ravel(), prod(shape))
    return steps.reshape(shape).cumsum(axis=-1)[..., :-1]
