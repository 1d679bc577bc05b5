"""The first estimate and the data step for a convolution."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property
from math import ceil, prod
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from rankmap._data.arrays import Array, Shape, squares
from rankmap._local import borders
from rankmap._local.estimates import FirstEstimate, observe
from rankmap._local.spectra import period, short_filter, transfer, with_sum

if TYPE_CHECKING:
    from rankmap.operators import Operator
    from rankmap.operators._convolution import Mode

LEAST_NOISE = 2e-3
"""In units of the targets' spread. An inverse for less would blow up the rounding to 8 bits."""
WIDTHS = (0.7, 1, 1.5, 2.2, 3.2, 4.5, 6.5)
"""The Wiener filters to try, as multiples of the kernel's size."""
STEP_WIDTH = 0.7
"""The data step only nudges the experts, so it may be short."""
WORTH_WIDENING = 0.02
"""The share of the error that a wider Wiener filter must save."""
DEEPEST_BORDER = 48
_LARGEST_GRID = 2**21


@dataclass(frozen=True, eq=False)
class Deconvolution(FirstEstimate):
    """The Wiener filter, with the step ``(FᵀF + λ)⁻¹ Fᵀ (y − F x)``, both as short convolutions."""

    kind, name = "deconvolution", "Wiener filter"
    kernel: Array
    mode: Mode
    wiener: Array
    step: Array
    continued: bool = False
    """Whether the observation is continued past its borders by blurring it once more.

    After a lopsided blur, a mirrored observation is not that of a mirrored sample, and rings.
    """
    wiener_rows: Array = field(default_factory=borders.NONE.copy)
    wiener_columns: Array = field(default_factory=borders.NONE.copy)
    step_rows: Array = field(default_factory=borders.NONE.copy)
    step_columns: Array = field(default_factory=borders.NONE.copy)
    """What replaces each of the two convolutions at the borders of an image."""
    lags: Array = field(default_factory=lambda: np.zeros(0))
    noise: float = 0.0
    """The clean samples' autocorrelation and the noise's variance, or none if no crop is mended."""
    most_ringing: float = 0.0
    """An observation that rings more than this is taken for a crop of a larger scene."""

    @cached_property
    def _convolutions(self) -> tuple[Operator, ...]:
        from rankmap.operators import Convolution  # Only now, since this imports SciPy.

        # Nothing is known of the residual past the border.
        step = Convolution(None, self.step, "wrap" if self.periodic else "constant")
        return (
            Convolution(None, self.kernel, self.mode),
            Convolution(None, self.wiener, self.mode),
            step,
        )

    @property
    def blur(self) -> Operator:
        return self._convolutions[0]

    @property
    def periodic(self) -> bool:  # type: ignore[override]
        return self.mode == "wrap"

    @property
    def factors(self) -> Shape:
        return (1,) * self.wiener.ndim

    def __call__(self, observed: Array) -> Array:
        from rankmap.operators._convolution import PAD_MODES

        blur, wiener, _ = self._convolutions
        if not self.continued:
            return observe(wiener, observed)
        margins = [0, *self.reach(0), 0]
        inside = tuple(slice(m, m + n) for m, n in zip(margins, observed.shape, strict=True))
        padded = np.pad(observed, np.column_stack([margins] * 2), PAD_MODES[self.mode])
        padded = observe(blur, padded) / np.float32(self.kernel.sum())
        padded[inside] = observed
        filters = self.wiener_rows, self.wiener_columns
        return borders.corrected(observe(wiener, padded)[inside], padded, filters)

    def data_step(self, observed: Array, estimate: Array) -> list[Array]:
        blur, _, step = self._convolutions
        residual = observed - observe(blur, estimate)
        if not self.step_rows.size:
            return [observe(step, residual)]
        padded = np.pad(residual, [(0, 0), *((n // 2, n // 2) for n in self.step.shape), (0, 0)])
        return [
            borders.corrected(observe(step, residual), padded, (self.step_rows, self.step_columns))
        ]

    def reach(self, stages: int) -> Shape:
        blur, wiener, step = (np.array(a.shape) // 2 for a in (self.kernel, self.wiener, self.step))
        return tuple((wiener + self.continued * blur + stages * (blur + step)).tolist())


class _Design(NamedTuple):
    wiener: Array
    error: float
    radii: Shape
    grid: Shape


def _wide_enough(kernel: Array, lags: Array, noise: float, deepest: int) -> _Design:
    """Return the Wiener filter that a wider one does not beat. It stays within ``deepest``."""

    def design(radii: Shape, grid: Shape) -> _Design:
        blur, prior = transfer(kernel, grid), transfer(lags, grid).real.clip(0)
        power = prior * squares(blur) + noise
        wiener, explained = short_filter(prior * blur.conj(), power, grid, radii)
        variance = lags[tuple(n // 2 for n in lags.shape)]
        return _Design(wiener, max(variance - explained, 1e-12), radii, grid)

    sizes = [tuple(ceil(width * (taps / 2 + 3)) for taps in kernel.shape) for width in WIDTHS]
    first, *wider = [
        (radii, tuple(map(period, radii, kernel.shape, lags.shape))) for radii in sizes
    ]
    best = design(*first)
    for radii, grid in wider:
        if prod(grid) > _LARGEST_GRID or max(best.radii) <= deepest < max(radii):
            break
        if (other := design(radii, grid)).error > (1 - WORTH_WIDENING) * best.error:
            break
        best = other
    return best


def deconvolutions(
    kernel: Array, mode: Mode, lags: Array, noise: float, shortest: int
) -> list[Deconvolution]:
    """Return the first estimates to choose from. They differ mostly at the borders.

    ``lags`` is the clean samples' autocorrelation, and ``noise`` the noise's variance.
    Border filters must fit into the ``shortest`` length of a training piece.
    """
    kernel = kernel.reshape(kernel.shape + (1,) * (lags.ndim - kernel.ndim))
    noise += LEAST_NOISE**2 * abs(kernel).sum() ** 2 + 1e-30
    is_even = all(np.allclose(kernel, np.flip(kernel, axis)) for axis in range(kernel.ndim))
    is_stationary = mode == "wrap" or (is_even and mode in ("mirror", "reflect"))
    deepest = min(DEEPEST_BORDER, shortest // 2) if kernel.ndim == 2 and not is_stationary else 0
    wiener, error, radii, grid = _wide_enough(kernel, lags, noise, deepest)
    near = tuple(np.minimum(radii, [ceil(STEP_WIDTH * taps) + 2 for taps in kernel.shape]).tolist())
    blur, damping = transfer(kernel, grid), noise / error
    step, _ = short_filter(blur.conj(), squares(blur) + damping, grid, near)
    if abs(kernel.sum()) <= 0.1 * abs(blur).max():  # The mean is not observed.
        return [Deconvolution(kernel, mode, wiener, step)]

    gain = 1 / kernel.sum()
    plain = Deconvolution(kernel, mode, with_sum(wiener, gain), step)
    if mode != "wrap" and kernel.size > 1:
        plain = replace(plain, lags=lags, noise=float(noise))
    # With few or odd samples the spectrum can mislead, and the observation itself be better.
    choices = [plain, replace(plain, wiener=np.full((1,) * kernel.ndim, gain))]
    if is_stationary:
        return choices
    if max(radii) > deepest:
        return [*choices, replace(plain, continued=True)]
    filters = borders.border_filters(kernel, mode, lags, noise, radii)
    if mode != "constant":
        filters = [borders.with_row_sums(each, gain) for each in filters]
    filters += borders.border_filters(kernel, mode, np.ones((1, 1)), damping, near)
    names = "wiener_rows", "wiener_columns", "step_rows", "step_columns"
    exact: dict[str, Any] = dict(zip(names, filters, strict=True))
    return [*choices, replace(plain, continued=True, **exact)]
