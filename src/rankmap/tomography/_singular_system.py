"""The singular values and functions of the Radon transform on the unit disk."""

from __future__ import annotations

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import eval_chebyu, eval_jacobi

from rankmap._data.memory import require_memory
from rankmap.operators._arguments import as_positions


class SingularSystem:
    """The triplets ``R u = γ v`` of the Radon transform, up to a degree.

    For k = 0, 1, … and m = k, k − 2, …, −k, the value is γ = √(4π / (k + 1)), u is a Zernike
    polynomial, and v is a Chebyshev polynomial of the second kind times √(1 − s²) and a
    harmonic. Both families are orthonormal, in the inner products of `ImageGrid` and `DataGrid`.

    Parameters
    ----------
    degree : int, default 12
        The highest k.
    subset : {"all", "paper"}
        Aspri, Frischauf and Scherzer index the functions by l = (k − m) / 2 and keep those with
        k + l even: 49 of the 91 up to degree 12. "paper" keeps the same ones.

    Attributes
    ----------
    k, l, m : array of int
        Each function's indices. Functions with equal k share an eigenspace.
    values : array
        Each function's singular value, in falling order.

    Examples
    --------
    >>> len(SingularSystem(12)), len(SingularSystem(12, subset="paper"))
    (91, 49)
    >>> SingularSystem(1).values.round(3)
    array([3.545, 2.507, 2.507])
    """

    def __init__(self, degree: int = 12, subset: Literal["all", "paper"] = "all") -> None:
        if isinstance(degree, bool) or not isinstance(degree, int | np.integer) or degree < 0:
            raise ValueError(f"degree must be an integer, 0 or more, not {degree!r}.")
        if subset not in ("all", "paper"):
            raise ValueError(f"subset must be 'all' or 'paper', not {subset!r}.")
        require_memory(24.0 * degree * degree, "The singular system", "Use a lower degree.")
        self.degree, self.subset = int(degree), subset
        pairs = np.array(np.tril_indices(degree + 1))
        self.k, self.l = pairs if subset == "all" else pairs[:, pairs.sum(axis=0) % 2 == 0]
        self.m = self.k - 2 * self.l
        self.values = np.sqrt(4 * np.pi / (self.k + 1))

    def __len__(self) -> int:
        return len(self.k)

    def __repr__(self) -> str:
        return f"SingularSystem(degree={self.degree}, subset={self.subset!r})"

    def index(self, k: int, l: int) -> int:  # noqa: E741
        """Return the position of the function that the paper calls ``u_{k,l}``."""
        found = np.flatnonzero((self.k == k) & (self.l == l))
        if not found.size:
            rule = " with k + l even" if self.subset == "paper" else ""
            raise ValueError(f"{self!r} has 0 ≤ l ≤ k ≤ {self.degree}{rule}, not k={k}, l={l}.")
        return int(found[0])

    def image_functions(self, x: ArrayLike, y: ArrayLike) -> np.ndarray:
        """Return every u at the points (x, y), along a new first axis. Off the disk it is 0."""
        x, y = np.broadcast_arrays(as_positions(x, "x"), as_positions(y, "y"))
        k, m = self._indices(x.shape)
        radius = np.hypot(x, y)
        r = np.minimum(radius, 1)
        radial = r ** abs(m) * eval_jacobi((k - abs(m)) // 2, 0, abs(m), 2 * r**2 - 1)
        inside = radius <= 1 + 4 * np.finfo(float).eps
        return np.sqrt((k + 1) / np.pi) * radial * _harmonic(m, np.arctan2(y, x)) * inside

    def data_functions(self, angles: ArrayLike, detectors: ArrayLike) -> np.ndarray:
        """Return every v, in an array (functions, angles, detectors). Past |s| = 1 it is 0.

        The sinogram of u is ``values[:, None, None]`` times this.
        """
        phi = as_positions(angles, "angles").reshape(-1, 1)
        s = as_positions(detectors, "detectors").ravel().clip(-1, 1)
        k, m = self._indices((len(phi), len(s)))
        return np.sqrt(1 - s**2) * eval_chebyu(k, s) / np.pi * _harmonic(m, phi)

    def _indices(self, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
        """Return k and m, ready to broadcast against points of this shape."""
        needed = 40 * len(self) * np.prod(shape, dtype=float)
        require_memory(needed, "Evaluating the singular functions", "Use fewer points at a time.")
        column = (-1,) + (1,) * len(shape)
        return self.k.reshape(column), self.m.reshape(column)


def _harmonic(m: np.ndarray, angle: np.ndarray) -> np.ndarray:
    """Return 1, √2 cos mθ or √2 sin |m|θ, as m is zero, positive or negative."""
    return np.where(m == 0, 1, np.sqrt(2)) * np.cos(abs(m) * angle - (m < 0) * np.pi / 2)
