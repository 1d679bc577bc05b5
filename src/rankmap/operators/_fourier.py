"""Samples of the Fourier transform."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rankmap.operators._arguments import as_keep, as_shape
from rankmap.operators._base import Operator


class Fourier(Operator):
    """The orthonormal DFT at some frequencies, as in MRI: ``fftn(x, norm="ortho")[keep]``.

    Parameters
    ----------
    shape : tuple of int
        The shape of one sample.
    keep : array of bool
        True where a frequency is measured, in the order of ``numpy.fft``, so that zero comes
        first. Pass a centred mask through ``numpy.fft.ifftshift``. It covers the leading axes of
        a sample, and each channel is transformed alone.

    Examples
    --------
    >>> Fourier(4, [True, True, False, False]).apply([1, 1, 0, 0]).round(2) + 0
    array([1. +0.j , 0.5-0.5j])
    """

    def __init__(self, shape: int | Sequence[int], keep: ArrayLike) -> None:
        shape = as_shape(shape)
        self.keep = as_keep(keep, shape)
        if not self.keep.any():
            raise ValueError("keep is False everywhere. Keep at least one frequency.")
        super().__init__(shape, (int(self.keep.sum()), *shape[self.keep.ndim :]), np.complex128)
        self._axes = tuple(range(1, self.keep.ndim + 1))

    def _forward(self, batch: np.ndarray) -> np.ndarray:
        from scipy import fft  # Slow to import.

        return fft.fftn(batch, axes=self._axes, norm="ortho")[:, self.keep]

    def _backward(self, batch: np.ndarray) -> np.ndarray:
        from scipy import fft

        spectrum = np.zeros((len(batch), *self.input_shape), np.result_type(batch, np.complex64))
        spectrum[:, self.keep] = batch
        return fft.ifftn(spectrum, axes=self._axes, norm="ortho", overwrite_x=True)

    def _parameters(self) -> dict[str, Any]:
        return {"shape": self.input_shape, "keep": self.keep}
