"""Operators that are known only by what they return: functions, and other libraries' objects."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from rankmap.operators._arguments import Shape
from rankmap.operators._base import Operator

# Loose enough for a function that computes in single precision.
_TOLERANCE = 1e-4
# Large values meet any clipping, and small ones any threshold or rounding.
_SCALES = (2.0**-30, -(2.0**-30), 2.0**30, -(2.0**30))


class Function(Operator):
    """A linear function of one sample. It only ever sees copies of the samples."""

    def __init__(self, function: Callable[[np.ndarray], Any], input_shape: Shape) -> None:
        response = probe(function, input_shape)
        dtype = np.promote_types(response.dtype, np.float64)
        super().__init__(input_shape, response.shape, dtype)
        self.function = function
        self._takes_complex = False

    def _forward(self, batch: np.ndarray) -> np.ndarray:
        if batch.dtype.kind == "c" and not self._takes_complex:
            probe(self.function, self.input_shape, unit=1j)
            self._takes_complex = True
        # The outer copy is for functions that return the same buffer every time.
        results = [np.array(self.function(np.array(sample))) for sample in batch]
        if shapes := {result.shape for result in results} - {self.output_shape}:
            raise ValueError(
                f"operator returned shape {shapes.pop()} for one sample and {self.output_shape} "
                "for another. It must always return the same shape."
            )
        return np.stack(results)

    def _backward(self, batch: np.ndarray) -> np.ndarray:
        raise TypeError(
            "an operator given as a function has no adjoint. Pass a matrix, one of "
            "rankmap.operators, or a SciPy LinearOperator with rmatvec."
        )

    def _parameters(self) -> dict[str, Any]:
        return {"function": self.function, "input_shape": self.input_shape}


class Foreign(Operator):
    """A SciPy or PyLops linear operator."""

    def __init__(self, operator: Any, input_shape: Shape, output_shape: Shape) -> None:
        # Its own dtype is only a claim.
        response = probe(operator.matvec, (operator.shape[1],))
        super().__init__(input_shape, output_shape, np.promote_types(response.dtype, np.float64))
        self.operator = operator

    def _forward(self, batch: np.ndarray) -> np.ndarray:
        return self._through(self.operator.matmat, batch)

    def _backward(self, batch: np.ndarray) -> np.ndarray:
        try:
            return self._through(self.operator.rmatmat, batch)
        except (NotImplementedError, TypeError, AttributeError) as error:
            raise TypeError(f"{self.operator!r} has no adjoint. Give it an rmatvec.") from error

    def _through(self, product: Callable[[np.ndarray], Any], batch: np.ndarray) -> np.ndarray:
        if batch.dtype.kind == "c" and self.dtype.kind != "c":
            # A real operator may write into a real buffer, and lose the imaginary part.
            return self._through(product, batch.real) + 1j * self._through(product, batch.imag)
        return np.asarray(product(batch.reshape(len(batch), -1).copy().T)).T

    def _block_rows(self) -> int:
        return max(64, super()._block_rows())

    def _parameters(self) -> dict[str, Any]:
        return {"operator": self.operator, **super()._parameters()}


def probe(function: Callable[[np.ndarray], Any], shape: Shape, unit: complex = 1) -> np.ndarray:
    """Return the response to a random sample, after checking that ``function`` is linear.

    With ``unit=1j`` it must be linear over the complex numbers.
    """
    x, y = np.random.default_rng(0).standard_normal((2, *shape))
    at_zero, at_x, at_y = (_respond(function, sample) for sample in (np.zeros(shape), x, y))
    if at_zero.any():
        raise ValueError(
            "operator is not linear: it turns a sample of zeros into something else. "
            "Subtract its offset, and leave any noise to the noise parameter."
        )

    weight = -0.75 * unit
    combined = _respond(function, x + weight * y)
    scaled = [_respond(function, scale * x) / scale for scale in _SCALES]
    allowed = _TOLERANCE * max(abs(at_x).max(), abs(at_y).max())
    if (
        any(response.shape != at_x.shape for response in (at_y, combined, *scaled))
        or abs(combined - at_x - weight * at_y).max() > allowed
        or any(abs(response - at_x).max() > allowed for response in scaled)
    ):
        cure = (
            "Remove any clipping, rounding, absolute value or other nonlinear step."
            if unit == 1
            else "With complex samples, it must not conjugate or drop the imaginary part."
        )
        raise ValueError(f"operator is not linear: f(ax + by) is not a f(x) + b f(y). {cure}")
    return at_x


def _respond(function: Callable[[np.ndarray], Any], sample: np.ndarray) -> np.ndarray:
    try:
        # The verdict says more than the warnings that a nonlinear function gives on the way.
        with warnings.catch_warnings(action="ignore"):
            response = np.array(function(np.array(sample)))
    except Exception as error:
        raise ValueError(
            f"operator failed on a {sample.dtype} test sample of shape {sample.shape} "
            f"({type(error).__name__}: {error}). It must take one sample, with any values."
        ) from error
    if response.dtype.kind not in "biufc" or response.size == 0:
        raise TypeError(f"operator must return an array of numbers, not {response!r}.")
    if not np.isfinite(response).all():
        raise ValueError(
            "operator is not linear: it returned NaN or infinity for a finite test sample. "
            "It must take any values, negative ones included."
        )
    return response.astype(np.promote_types(response.dtype, np.float64))
