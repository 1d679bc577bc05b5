"""Nodes and weights for the inner products of images and of sinograms."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rankmap.operators._arguments import as_count, as_shape


class ImageGrid(NamedTuple):
    """Points of the plane, with ``∫ f dx dy ≈ sum(weights * f(x, y))``.

    Attributes
    ----------
    x, y, weights : array
        Each is shaped like one image.
    """

    x: np.ndarray
    y: np.ndarray
    weights: np.ndarray


class DataGrid(NamedTuple):
    """Lines, with ``∫∫ g / √(1 − s²) ds dφ ≈ sum(weights * g)`` for φ in [0, 2π).

    The angles cover only [0, π), since the other half repeats the same lines.

    Attributes
    ----------
    angles, detectors : array
        The positions φ and s, as `rankmap.operators.Radon` takes them.
    weights : array of shape (angles, detectors)
    """

    angles: np.ndarray
    detectors: np.ndarray
    weights: np.ndarray


def disk_grid(radii: int, angles: int) -> ImageGrid:
    """Return a polar grid on the unit disk, of shape ``(radii, angles)``.

    It is exact for products of singular functions up to degree k if ``radii > k / 2`` and
    ``angles > 2 k``.

    Examples
    --------
    >>> float(disk_grid(1, 1).weights.sum())  # the disk's area
    3.141592653589793
    """
    # Gauss–Legendre in r², where the area element is uniform.
    nodes, weights = np.polynomial.legendre.leggauss(as_count(radii, "radii"))
    radius = np.sqrt((nodes + 1) / 2)[:, None]
    turn = 2 * _half_turn(angles)
    areas = np.outer(weights, np.full(angles, np.pi / (2 * angles)))
    return ImageGrid(radius * np.cos(turn), radius * np.sin(turn), areas)


def pixel_grid(shape: Sequence[int]) -> ImageGrid:
    """Return the centres and areas of an image's pixels, placed as `Radon` places them.

    Examples
    --------
    >>> pixel_grid((2, 2)).y
    array([[ 0.5,  0.5],
           [-0.5, -0.5]])
    """
    height, width = image_shape(shape)
    side = max(height, width)
    x, y = np.meshgrid(_centres(width) / side, _centres(height)[::-1] / side)
    return ImageGrid(x, y, np.full(x.shape, (2 / side) ** 2))


def chebyshev_grid(angles: int, detectors: int) -> DataGrid:
    """Return evenly spread angles, and detectors at the Chebyshev points of [-1, 1].

    It is exact for products of singular functions up to degree k if ``angles > k`` and
    ``detectors > k + 1``.
    """
    offsets = np.sin(_centres(as_count(detectors, "detectors")) * np.pi / (2 * detectors))
    return _data_grid(angles, offsets, np.full(detectors, np.pi / detectors))


def uniform_grid(angles: int, detectors: int) -> DataGrid:
    """Return evenly spread angles, and detectors at the centres of equal cells of [-1, 1]."""
    offsets = _centres(as_count(detectors, "detectors")) / detectors
    return _data_grid(angles, offsets, 2 / detectors / np.sqrt(1 - offsets**2))


def image_shape(shape: Sequence[int]) -> tuple[int, int]:
    """Return ``shape`` as (height, width)."""
    lengths = as_shape(shape)
    if len(lengths) != 2:
        raise ValueError(f"shape must be (height, width), not {shape!r}.")
    return lengths[0], lengths[1]


def _data_grid(angles: int, offsets: np.ndarray, weights: np.ndarray) -> DataGrid:
    turn = _half_turn(angles)
    return DataGrid(turn, offsets, np.outer(np.full(angles, 2 * np.pi / angles), weights))


def _half_turn(count: int) -> np.ndarray:
    return np.arange(as_count(count, "angles")) * np.pi / count


def _centres(count: int) -> np.ndarray:
    """Return the centres of the cells of width 2 that fill [-count, count]."""
    return np.arange(1.0 - count, count, 2)
