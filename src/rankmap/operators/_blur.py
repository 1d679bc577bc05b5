"""Gaussian blur."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from math import inf, prod
from numbers import Real
from typing import Any

import numpy as np

from rankmap._data.memory import require_memory
from rankmap.operators._arguments import as_count, as_shape, per_axis
from rankmap.operators._convolution import Convolution, Mode


class GaussianBlur(Convolution):
    """Convolution with a sampled Gaussian whose weights sum to 1.

    Parameters
    ----------
    shape : tuple of int
        The shape of one sample: a signal, an image or a volume. The last of three axes holds
        channels, which are not mixed, if its length is at most 4.
    sigma : float or tuple of float, default 1.0
        The standard deviation in pixels. A tuple gives one for each leading axis, and leaves
        the other axes alone.
    size : int, optional
        The kernel's width, an odd number. By default it reaches four deviations each way.
    mode : {"mirror", "reflect", "nearest", "wrap", "constant"}
        How a sample continues past its border, as in ``scipy.ndimage``.

    Examples
    --------
    >>> blur = GaussianBlur(5, sigma=1.0, size=3)
    >>> blur.apply([0, 0, 1, 0, 0]).round(3)
    array([0.   , 0.274, 0.452, 0.274, 0.   ])
    """

    def __init__(
        self,
        shape: int | Sequence[int],
        sigma: float | Sequence[float] = 1.0,
        size: int | None = None,
        mode: Mode = "mirror",
    ) -> None:
        shape = as_shape(shape)
        sigmas = per_axis(sigma, shape, "sigma")
        if not all(isinstance(each, Real) and 0 <= float(each) < inf for each in sigmas):
            raise ValueError(f"sigma must be a finite number of pixels, 0 or more, not {sigma!r}.")
        sigmas = tuple(map(float, sigmas))
        if size is not None and (size := as_count(size, "size")) % 2 == 0:
            raise ValueError(f"size must be odd, so that the kernel has a centre: try {size + 1}.")
        radii = [int(4 * each + 0.5) if size is None else size // 2 for each in sigmas]
        needed = 32 * prod(2.0 * radius + 1 for radius in radii)
        require_memory(needed, "The blur's kernel", "Use a smaller sigma or size.")

        super().__init__(shape, reduce(np.multiply.outer, map(_bell, sigmas, radii)), mode)
        self.sigma = sigmas if np.iterable(sigma) else sigmas[0]
        self.size = size

    def _parameters(self) -> dict[str, Any]:
        return {
            "shape": self.input_shape,
            "sigma": self.sigma,
            "size": self.size,
            "mode": self.mode,
        }


def _bell(sigma: float, radius: int) -> np.ndarray:
    if sigma < 0.02:  # The neighbours' weights underflow to zero.
        return np.ones(1)
    weights = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2)
    return weights / weights.sum()
