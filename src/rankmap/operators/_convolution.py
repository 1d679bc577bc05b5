"""Convolution with any kernel."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from math import prod
from typing import Any, Literal, cast

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from rankmap._data.memory import require_memory
from rankmap.operators._arguments import Shape, as_numbers, as_shape, in_precision_of, spatial_axes
from rankmap.operators._base import AnyShape, Operator
from rankmap.operators._separable import Separable

Mode = Literal["mirror", "reflect", "nearest", "wrap", "constant"]

# scipy.ndimage's names for the borders, and numpy.pad's.
PAD_MODES: dict[str, Any] = {
    "mirror": "reflect",
    "reflect": "symmetric",
    "nearest": "edge",
    "wrap": "wrap",
    "constant": "constant",
}
# A band with more entries than this is slower than the FFT, and takes more memory.
_LARGEST_BAND = 2**19


class Convolution(AnyShape):
    """Convolution with a kernel, as ``scipy.ndimage.convolve`` defines it.

    Parameters
    ----------
    shape : tuple of int, optional
        The shape of one sample, which is also that of the result. Without it, any size fits.
    kernel : array
        Real or complex weights, centred on entry ``length // 2`` of each axis. They act on the
        leading axes of a sample, so a 2-D kernel treats each channel of ``(h, w, 3)`` alone.
    mode : {"mirror", "reflect", "nearest", "wrap", "constant"}
        How a sample continues past its border, as in ``scipy.ndimage``. "constant" is zeros.

    Examples
    --------
    >>> Convolution(kernel=[1, 2, 3], mode="constant").apply([0, 1, 0, 0])
    array([1., 2., 3., 0.])
    """

    def __init__(
        self,
        shape: int | Sequence[int] | None = None,
        kernel: ArrayLike | None = None,
        mode: Mode = "mirror",
    ) -> None:
        if kernel is None and isinstance(shape, list | np.ndarray):
            shape, kernel = None, shape
        if kernel is None:
            raise ValueError("Convolution needs its weights, as in Convolution(kernel=[1, 2, 1]).")
        kernel = as_numbers(kernel, "kernel")
        if kernel.size == 0 or kernel.ndim == 0:
            raise ValueError(f"a kernel needs at least one entry and one axis, not {kernel!r}.")
        self.kernel = kernel.astype(np.promote_types(kernel.dtype, np.float64))
        self.kernel.flags.writeable = False
        self.mode = as_mode(mode)
        super().__init__(shape, self.kernel.dtype)

    def for_shape(self, shape: int | Sequence[int], channels: bool | None = None) -> Operator:
        if self.has_shape:  # Only a kernel that came with its shape may mix channels.
            return self
        shape = as_shape(shape)
        return super().for_shape(shape, spatial_axes(shape, channels) < len(shape))

    def _build(self, shape: Shape, channels: bool | None) -> None:
        kernel = self.kernel
        if kernel.ndim > len(shape) - bool(channels):
            raise ValueError(
                f"a kernel of shape {kernel.shape} cannot act on samples of shape {shape}. "
                f"It needs from 1 to {len(shape) - bool(channels)} axes."
            )
        sizes = list(zip(shape, kernel.shape, strict=False))
        require_memory(
            32 * prod(n + taps for n, taps in sizes),
            f"Convolving samples of shape {shape}",
            "Use smaller samples or a smaller kernel.",
        )
        pads = [_padding(n, taps, self.mode) for n, taps in sizes]
        if all(n * taps <= _LARGEST_BAND for n, taps in sizes) and (factors := _separate(kernel)):
            self._use(Separable(shape, list(map(_band, factors, pads))))
        else:
            pad = Separable(shape, pads)
            self._use(_FourierConvolution(pad.output_shape, shape, kernel).dot(pad))

    def _parameters(self) -> dict[str, Any]:
        return super()._parameters() | {"kernel": self.kernel, "mode": self.mode}


def as_mode(mode: Any) -> Mode:
    if not isinstance(mode, str) or mode not in PAD_MODES:
        raise ValueError(f"mode must be one of {', '.join(PAD_MODES)}, not {mode!r}.")
    return cast(Mode, mode)


class _FourierConvolution(Operator):
    """Convolution by FFT, at the positions where the whole kernel lies inside the input."""

    def __init__(self, padded: Shape, shape: Shape, kernel: np.ndarray) -> None:
        from scipy import fft  # Slow to import, and separable kernels never need it.

        super().__init__(padded, shape, kernel.dtype)
        self._axes = tuple(range(1, kernel.ndim + 1))
        self._lengths = [fft.next_fast_len(n, real=True) for n in padded[: kernel.ndim]]
        # With the kernel's last entry at the origin, the valid part starts at the origin too.
        placed = np.zeros(self._lengths, kernel.dtype)
        placed[np.ix_(*(np.arange(1 - taps, 1) for taps in kernel.shape))] = kernel
        gains = fft.fftn(placed) if kernel.dtype.kind == "c" else fft.rfftn(placed)
        self._gains = gains.reshape(gains.shape + (1,) * (len(shape) - kernel.ndim))

    def _forward(self, batch: np.ndarray) -> np.ndarray:
        return self._filter(batch, self._gains, self.output_shape)

    def _backward(self, batch: np.ndarray) -> np.ndarray:
        return self._filter(batch, self._gains.conj(), self.input_shape)

    def _filter(self, batch: np.ndarray, gains: np.ndarray, shape: Shape) -> np.ndarray:
        from scipy import fft

        is_complex = self.dtype.kind == "c"
        if batch.dtype.kind == "c" and not is_complex:
            real, imaginary = (self._filter(x, gains, shape) for x in (batch.real, batch.imag))
            return real + 1j * imaginary
        there, back = (fft.fftn, fft.ifftn) if is_complex else (fft.rfftn, fft.irfftn)
        spectrum = there(batch, self._lengths, self._axes)
        spectrum *= in_precision_of(gains, batch)
        return back(spectrum, self._lengths, self._axes)[:, *map(slice, shape)]


def _padding(length: int, taps: int, mode: Mode) -> sparse.csr_array:
    """Return the matrix that continues a line far enough for a kernel of ``taps`` entries."""
    # Positions count from 1, which leaves 0 for the zeros of mode "constant".
    source = np.pad(np.arange(1, length + 1), ((taps - 1) // 2, taps // 2), PAD_MODES[mode])
    rows = np.flatnonzero(source)
    return sparse.csr_array((np.ones(len(rows)), (rows, source[rows] - 1)), (len(source), length))


def _band(weights: np.ndarray, padding: sparse.csr_array) -> sparse.csr_array:
    """Return the matrix that pads a line and convolves it with ``weights``."""
    padded, length = padding.shape
    diagonals = np.broadcast_to(weights[::-1, None], (len(weights), padded))
    band = sparse.dia_array((diagonals, np.arange(len(weights))), (length, padded))
    return band.tocsr() @ padding


def _separate(kernel: np.ndarray) -> list[np.ndarray]:
    """Return the 1-D kernels whose outer product is ``kernel``, or none if there are no such."""
    peak = np.unravel_index(np.abs(kernel).argmax(), kernel.shape)
    first, *others = (kernel[*peak[:axis], :, *peak[axis + 1 :]] for axis in range(kernel.ndim))
    factors = [first, *(line / (kernel[peak] or 1) for line in others)]
    error = np.abs(reduce(np.multiply.outer, factors) - kernel).max()
    return factors if error <= 8 * np.finfo(float).eps * abs(kernel[peak]) else []
