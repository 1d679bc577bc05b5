"""Parallel-beam tomography."""

from __future__ import annotations

from collections.abc import Sequence
from math import hypot
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from rankmap._data.memory import require_memory
from rankmap.operators._arguments import as_count, as_positions, as_shape
from rankmap.operators._base import Operator
from rankmap.operators._matrix import Matrix


class Radon(Operator):
    """The integrals of an image along the lines ``x cos φ + y sin φ = s``.

    The image covers [-1, 1]², with x to the right and y upward: row 0 is the top. If it is not
    square, its pixels still are, and its longer side covers [-1, 1]. Each line is sampled once
    per row or column, with linear interpolation (Joseph's method).

    Parameters
    ----------
    shape : tuple of int
        ``(h, w)``, or ``(h, w, channels)``. A sinogram is ``(angles, detectors[, channels])``.
    angles : int or array, optional
        The angles φ in radians, or a number of them spread evenly over [0, π). By default there
        are as many as pixels on the longer side.
    detectors : int or array, optional
        The offsets s, or a number of equal cells that span the image's diagonal, so that every
        angle sees every pixel. By default a cell is about as wide as a pixel.
    degrees : bool, optional
        Whether ``angles`` are in degrees. By default they are in radians, and round numbers
        beyond 2π are refused; False takes those as radians too.

    Attributes
    ----------
    angles, detectors : array
        The positions φ, in radians, and s.
    matrix : sparse array
        The projector for one channel, with a row for each line and a column for each pixel.

    Examples
    --------
    >>> radon = Radon((8, 8), angles=[0, np.pi / 4], detectors=[0.0])
    >>> radon.apply(np.ones((8, 8))).round(3)  # the square's side and its diagonal
    array([[2.   ],
           [2.828]])
    """

    def __init__(
        self,
        shape: Sequence[int],
        angles: int | ArrayLike | None = None,
        detectors: int | ArrayLike | None = None,
        *,
        degrees: bool | None = None,
    ) -> None:
        shape = as_shape(shape)
        if len(shape) not in (2, 3):
            raise ValueError(
                f"Radon takes images of shape (h, w) or (h, w, channels), not {shape}."
            )
        height, width = shape[:2]
        side, diagonal = max(height, width), hypot(height, width)
        angles = _count_or_positions(side if angles is None else angles, "angles")
        if not isinstance(angles, int):
            angles = _in_radians(angles, degrees)
        detectors = _count_or_positions(
            round(diagonal) if detectors is None else detectors, "detectors"
        )
        views, cells = (n if isinstance(n, int) else len(n) for n in (angles, detectors))
        # Two entries of 12 bytes at each step along a line, held twice while views are joined.
        needed = (48.0 * views + 100) * cells * side
        require_memory(needed, "The Radon projector", "Use fewer angles, detectors or pixels.")
        super().__init__(shape, (views, cells, *shape[2:]))

        self._geometry = {"angles": angles, "detectors": detectors}
        if isinstance(angles, int):
            angles = np.arange(views) * np.pi / views
        if isinstance(detectors, int):
            detectors = (2 * np.arange(cells) + 1 - cells) / cells * diagonal / side
        self.angles, self.detectors = angles, detectors
        parts = [_view(height, width, angle, detectors) for angle in angles]
        self._product = Matrix(sparse.vstack(parts, format="csr"))
        self.matrix = self._product.matrix

    def _forward(self, batch: np.ndarray) -> np.ndarray:
        return _by_channel(self._product._forward, batch)

    def _backward(self, batch: np.ndarray) -> np.ndarray:
        return _by_channel(self._product._backward, batch)

    def _block_rows(self) -> int:
        return self._product._block_rows()

    def _parameters(self) -> dict[str, Any]:
        return {"shape": self.input_shape, **self._geometry}


def _count_or_positions(value: Any, name: str) -> int | np.ndarray:
    if np.ndim(value) == 0:
        return as_count(value, f"the number of {name}")
    positions = as_positions(value, name)
    if positions.ndim != 1 or positions.size == 0:
        raise ValueError(f"{name} must be a count, or a 1-D array of at least one position.")
    return positions


def _in_radians(angles: np.ndarray, degrees: bool | None) -> np.ndarray:
    if degrees is None and abs(angles).max() > 2 * np.pi + 0.1:
        # An even grid in degrees may have any step, but it stops at a round number.
        ends = abs(angles).max() + np.array([0, abs(np.diff(angles)[-1:]).sum()])
        is_round = np.allclose(angles, angles.round(3), rtol=1e-7, atol=0)
        if is_round or np.isclose(ends, ends.round(), rtol=1e-6, atol=0).any():
            raise ValueError(
                f"the angles reach {abs(angles).max():g}, which looks like degrees, but they are "
                "taken as radians. Pass degrees=True, or degrees=False if they are radians."
            )
    return np.deg2rad(angles) if degrees else angles


def _by_channel(product: Any, batch: np.ndarray) -> np.ndarray:
    pixels = batch.shape[1] * batch.shape[2]
    planes = batch.reshape(len(batch), pixels, -1).swapaxes(1, 2)
    return product(planes.reshape(-1, pixels)).reshape(*planes.shape[:2], -1).swapaxes(1, 2)


def _view(height: int, width: int, angle: float, offsets: np.ndarray) -> sparse.csr_array:
    """Return the projector's rows for one angle."""
    pixel = 2 / max(height, width)
    # For each axis: its length, its stride in the flat image, and how s grows along it.
    axes = [(height, width, -np.sin(angle)), (width, 1, np.cos(angle))]
    # Step along the axis that the lines follow more closely, and interpolate across the other.
    (steps, stride, slope), (cells, cross_stride, cross_slope) = sorted(
        axes, key=lambda axis: abs(axis[2])
    )
    along = np.arange(steps)
    centred = along - (steps - 1) / 2
    crossing = (offsets[:, None] / pixel - slope * centred) / cross_slope + (cells - 1) / 2

    neighbours = np.floor(crossing)[..., None] + (0, 1)
    weights = (1 - abs(crossing[..., None] - neighbours)) * (pixel / abs(cross_slope))
    used = (neighbours >= 0) & (neighbours < cells) & (weights > 0)
    columns = (neighbours * cross_stride + along[:, None] * stride)[used]
    ends = np.append(0, used.sum(axis=(1, 2)).cumsum())
    index = np.int32 if max(height * width, ends[-1]) < 2**31 else np.int64
    entries = (weights[used], columns.astype(index), ends.astype(index))
    return sparse.csr_array(entries, (len(offsets), height * width))
