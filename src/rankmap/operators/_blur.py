"""Gaussian blur."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from math import inf, prod
from numbers import Real
from typing import Any

import numpy as np

from rankmap._data.memory import require_memory
from rankmap.operators._arguments import Shape, as_count, as_recorded, one_or_more, per_axis
from rankmap.operators._base import AnyShape
from rankmap.operators._convolution import Convolution, Mode, as_mode


class GaussianBlur(Convolution):
    """Convolution with a sampled Gaussian whose weights sum to 1.

    Parameters
    ----------
    shape : tuple of int, optional
        The shape of one sample: a signal, an image or a volume. Without it, the blur fits any
        size. The last of three or more axes holds channels, which are not mixed, if its length
        is at most 4.
    sigma : float or tuple of float, default 1.0
        The standard deviation in pixels. A tuple gives one for each leading axis, and leaves
        the other axes alone.
    size : int, optional
        The kernel's width, an odd number. By default it reaches four deviations each way.
    mode : {"mirror", "reflect", "nearest", "wrap", "constant"}
        How a sample continues past its border, as in ``scipy.ndimage``.

    Examples
    --------
    >>> blur = GaussianBlur(sigma=1.0, size=3)
    >>> blur.apply([0, 0, 1, 0, 0]).round(3)
    array([0.   , 0.274, 0.452, 0.274, 0.   ])
    """

    def __init__(
        self,
        shape: int | Sequence[int] | None = None,
        sigma: float | Sequence[float] = 1.0,
        size: int | None = None,
        mode: Mode = "mirror",
    ) -> None:
        if isinstance(shape, float):
            raise ValueError(f"the first argument is the samples' shape. Write sigma={shape}.")
        if size is not None and (size := as_count(size, "size")) % 2 == 0:
            raise ValueError(f"size must be odd, so that the kernel has a centre: try {size + 1}.")
        self.sigma, self.size, self.mode = one_or_more(sigma, _as_sigma), size, as_mode(mode)
        AnyShape.__init__(self, shape)

    def _build(self, shape: Shape, channels: bool | None) -> None:
        sigmas = per_axis(self.sigma, shape, "sigma", channels)
        radii = [int(4 * each + 0.5) if self.size is None else self.size // 2 for each in sigmas]
        needed = 32 * prod(2.0 * radius + 1 for radius in radii)
        require_memory(needed, "The blur's kernel", "Use a smaller sigma or size.")
        self.sigma = as_recorded(self.sigma, sigmas, shape)
        self.kernel = reduce(np.multiply.outer, map(_bell, sigmas, radii))
        self.kernel.flags.writeable = False
        super()._build(shape, False)

    def _parameters(self) -> dict[str, Any]:
        settings = {"sigma": self.sigma, "size": self.size, "mode": self.mode}
        return AnyShape._parameters(self) | settings


def _as_sigma(value: Any) -> float:
    if not isinstance(value, Real) or not 0 <= float(value) < inf:
        raise ValueError(f"sigma must be a finite number of pixels, 0 or more, not {value!r}.")
    return float(value)


def _bell(sigma: float, radius: int) -> np.ndarray:
    if sigma < 0.02:  # The neighbours' weights underflow to zero.
        return np.ones(1)
    weights = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2)
    return weights / weights.sum()
