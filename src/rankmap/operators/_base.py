"""The base class, and the operators that are made from other operators."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from functools import partial
from inspect import isroutine
from math import prod
from numbers import Number
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from scipy.sparse.linalg import LinearOperator

from rankmap._data.arrays import unmasked
from rankmap._data.memory import require_memory
from rankmap._data.shapes import format_size, same_space
from rankmap.operators._arguments import Shape, as_shape, spatial_axes, working_dtype

# Blocks of this many values stay in cache from one step of an operator to the next.
_BLOCK_VALUES = 2**15


class Operator(LinearOperator):
    """A linear map from samples of one shape to samples of another.

    It is a SciPy ``LinearOperator`` on flattened samples. ``outer @ inner`` and the adjoint
    ``.H`` are operators too, and keep the shapes.

    A subclass defines ``_forward(batch)`` and, for the adjoint, ``_backward(batch)``. Each gets
    floating-point samples along the first axis, and must leave them unchanged.

    Parameters
    ----------
    input_shape, output_shape : tuple of int
        The shape of one sample, before and after.
    dtype : data type, default float64
        Complex if the operator turns real samples into complex ones.
    """

    has_shape = True
    """False for an operator that was made with no shape, and fits samples of any size."""

    def __init__(
        self,
        input_shape: int | Sequence[int],
        output_shape: int | Sequence[int],
        dtype: DTypeLike = np.float64,
    ) -> None:
        self.input_shape = as_shape(input_shape)
        self.output_shape = as_shape(output_shape)
        shape = (prod(self.output_shape), prod(self.input_shape))
        super().__init__(np.dtype(dtype), shape)  # type: ignore[call-arg]
        self.has_shape = True

    def for_shape(self, shape: int | Sequence[int], channels: bool | None = None) -> Operator:
        """Return this operator built for samples of ``shape``, or itself if it has a shape.

        ``channels`` says whether the last axis holds channels, which are not mixed. By default
        the last of three or more axes does, if its length is at most 4.
        """
        if self.has_shape:
            return self
        built = copy.copy(self)
        built._build(as_shape(shape), channels)
        return built

    def apply(self, batch: ArrayLike) -> Any:
        """Return ``F x`` for each sample.

        Parameters
        ----------
        batch : array
            Samples of shape ``(n, *input_shape)``, a single sample, or flat rows ``(n, size)``.
            Rows of 1-D samples count as the first form. An operator with no shape takes samples
            along the first axis, so one image is ``[image]``, or a list of any sizes.

        Returns
        -------
        array
            A new array in the same form, such as ``(n, *output_shape)``. Single precision
            stays single, and integers become float64.
        """
        if not self.has_shape:
            return _by_shape(lambda shape: self.for_shape(shape).apply, batch)
        return self._map(self._forward, batch, self.input_shape, self.output_shape)

    def apply_adjoint(self, batch: ArrayLike) -> Any:
        """Return ``Fᴴ y`` for each sample, in any of the forms that `apply` takes."""
        if not self.has_shape:
            return self._adjoint().apply(batch)
        return self._map(self._backward, batch, self.output_shape, self.input_shape)

    def _build(self, shape: Shape, channels: bool | None) -> None:
        """Give an operator that has no shape this one."""
        raise NotImplementedError

    def _shape_before(self, output_shape: Shape, channels: bool | None) -> Shape:
        """Return the shape of the samples that give outputs of this shape."""
        return self.input_shape if self.has_shape else output_shape

    def _forward(self, batch: np.ndarray) -> np.ndarray:
        raise NotImplementedError(f"{type(self).__name__} must define _forward(batch).")

    def _backward(self, batch: np.ndarray) -> np.ndarray:
        raise TypeError(f"{type(self).__name__} has no adjoint. Define _backward(batch).")

    def _parameters(self) -> dict[str, Any]:
        """Return the arguments that build this operator again."""
        return {"input_shape": self.input_shape, "output_shape": self.output_shape}

    def _block_rows(self) -> int:
        """Return how many samples to work on at a time."""
        return max(1, _BLOCK_VALUES // max(self.shape))

    def _map(
        self,
        step: Callable[[np.ndarray], np.ndarray],
        batch: ArrayLike,
        source: Shape,
        target: Shape,
    ) -> np.ndarray:
        values = np.asarray(unmasked(batch))
        if values.dtype.kind not in "biufc":
            raise TypeError(f"operators take dense arrays of numbers, not of type {values.dtype}.")
        shape = _result_shape(values.shape, source, target)
        samples = values.reshape(-1, *source)
        working = working_dtype(values.dtype)
        dtype = np.promote_types(working, np.complex64) if self.dtype.kind == "c" else working
        require_memory(prod(shape) * dtype.itemsize, "The operator's output", "Pass fewer samples.")

        result = np.empty((len(samples), *target), dtype)
        rows = self._block_rows()
        for start in range(0, len(samples), rows):
            block = np.ascontiguousarray(samples[start : start + rows], working)
            result[start : start + rows] = step(block).reshape(-1, *target)
        return result.reshape(shape)

    def _matmat(self, columns: np.ndarray) -> np.ndarray:
        return self.apply(np.asarray(columns).T).reshape(-1, self.shape[0]).T

    def _rmatmat(self, columns: np.ndarray) -> np.ndarray:
        return self.apply_adjoint(np.asarray(columns).T).reshape(-1, self.shape[1]).T

    def _adjoint(self) -> Operator:
        return Adjoint(self)

    def _transpose(self) -> LinearOperator:
        if self.dtype.kind == "c":
            return super()._transpose()  # type: ignore[misc]
        return self._adjoint()

    def dot(self, x: Any) -> Any:
        """Return the product with an operator, a number, a flat sample or columns of them."""
        return Composed(self, x) if isinstance(x, Operator) else super().dot(x)

    def __repr__(self) -> str:
        arguments = (f"{name}={_brief(value)}" for name, value in self._parameters().items())
        return f"{type(self).__name__}({', '.join(arguments)})"

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            if name in ("shape", "input_shape", "output_shape") and not self.has_shape:
                raise AttributeError(f"{self!r} has no shape. Give it one with .for_shape(shape).")
            return object.__getattribute__(self, name)


class AnyShape(Operator):
    """An operator whose shape is optional. A subclass stores its settings and defines `_build`."""

    def __init__(self, shape: int | Sequence[int] | None, dtype: DTypeLike = np.float64) -> None:
        self.dtype, self.has_shape = np.dtype(dtype), False
        if shape is not None:
            self._build(as_shape(shape), None)

    def _use(self, route: Operator) -> None:
        Operator.__init__(self, route.input_shape, route.output_shape, self.dtype)
        self._route = route

    def _forward(self, batch: np.ndarray) -> np.ndarray:
        return self._route._forward(batch)

    def _backward(self, batch: np.ndarray) -> np.ndarray:
        return self._route._backward(batch)

    def _parameters(self) -> dict[str, Any]:
        return {"shape": self.input_shape} if self.has_shape else {}


class Composed(Operator):
    """``outer @ inner``: first ``inner``, then ``outer``."""

    def __init__(self, outer: Operator, inner: Operator) -> None:
        self.outer, self.inner = outer, inner
        self.dtype, self.has_shape = np.promote_types(outer.dtype, inner.dtype), False
        if inner.has_shape:
            self._build(inner.input_shape, None)

    def _build(self, shape: Shape, channels: bool | None) -> None:
        inner = self.inner.for_shape(shape, channels)
        if channels is None and len(inner.input_shape) == len(inner.output_shape) >= 3:
            # A volume that has been shrunk to a few columns is still no colour image.
            channels = None if inner.input_shape[-1] == inner.output_shape[-1] else False
        outer = self.outer.for_shape(inner.output_shape, channels)
        if not same_space(inner.output_shape, outer.input_shape):
            raise ValueError(
                f"{outer!r} takes {format_size(outer.input_shape)} values per sample, but "
                f"{inner!r} gives {format_size(inner.output_shape)}. In `outer @ inner`, "
                f"build the outer operator for shape {inner.output_shape}."
            )
        super().__init__(inner.input_shape, outer.output_shape, self.dtype)
        self.outer, self.inner = outer, inner

    def _shape_before(self, output_shape: Shape, channels: bool | None) -> Shape:
        return self.inner._shape_before(self.outer._shape_before(output_shape, channels), channels)

    def _forward(self, batch: np.ndarray) -> np.ndarray:
        return self.outer.apply(self.inner.apply(batch).reshape(len(batch), -1))

    def _backward(self, batch: np.ndarray) -> np.ndarray:
        return self.inner.apply_adjoint(self.outer.apply_adjoint(batch).reshape(len(batch), -1))

    def _block_rows(self) -> int:
        return max(self.outer._block_rows(), self.inner._block_rows())

    def _parameters(self) -> dict[str, Any]:
        return {"outer": self.outer, "inner": self.inner}

    def __repr__(self) -> str:
        return f"{label(self.outer)} @ {label(self.inner)}"


class Adjoint(Operator):
    """``operator.H``: the conjugate transpose."""

    def __init__(self, operator: Operator) -> None:
        self.operator, self.dtype, self.has_shape = operator, operator.dtype, False
        if operator.has_shape:
            self._build(operator.output_shape, None)

    def _build(self, shape: Shape, channels: bool | None) -> None:
        before = self.operator._shape_before(shape, channels)
        self.operator = self.operator.for_shape(before, channels)
        super().__init__(self.operator.output_shape, self.operator.input_shape, self.dtype)

    def _shape_before(self, output_shape: Shape, channels: bool | None) -> Shape:
        return self.operator.for_shape(output_shape, channels).output_shape

    def _forward(self, batch: np.ndarray) -> np.ndarray:
        return self.operator._backward(batch)

    def _backward(self, batch: np.ndarray) -> np.ndarray:
        return self.operator._forward(batch)

    def _block_rows(self) -> int:
        return self.operator._block_rows()

    def _adjoint(self) -> Operator:
        return self.operator

    def _parameters(self) -> dict[str, Any]:
        return {"operator": self.operator}


class Reshaped(Operator):
    """An operator whose samples hold the same values, in the same order, in other shapes."""

    def __init__(self, operator: Operator, input_shape: Shape, output_shape: Shape) -> None:
        super().__init__(input_shape, output_shape, operator.dtype)
        if self.shape != operator.shape:
            raise ValueError(f"{operator!r} cannot map shape {input_shape} to {output_shape}.")
        self.operator = operator

    def _forward(self, batch: np.ndarray) -> np.ndarray:
        return self.operator._forward(batch.reshape(-1, *self.operator.input_shape))

    def _backward(self, batch: np.ndarray) -> np.ndarray:
        return self.operator._backward(batch.reshape(-1, *self.operator.output_shape))

    def _block_rows(self) -> int:
        return self.operator._block_rows()

    def _parameters(self) -> dict[str, Any]:
        return {"operator": self.operator, **super()._parameters()}


def _by_shape(built_for: Callable[[Shape], Callable[[Any], np.ndarray]], batch: Any) -> Any:
    """Apply what is built for the samples' shape to a batch, or to each sample of a mixed list."""
    if isinstance(batch, list | tuple) and len(shapes := set(map(np.shape, batch))) > 1:
        steps = {shape: built_for(shape) for shape in shapes}
        return [steps[np.shape(sample)](np.asarray(sample)[None])[0] for sample in batch]
    values = np.asarray(unmasked(batch))
    could_be_image = values.ndim > 1 and len(values) > 1 and spatial_axes(values.shape) == 2
    if could_be_image and not isinstance(batch, list | tuple):
        raise ValueError(
            f"an array of shape {values.shape} could be one image or {len(values)} samples, and "
            "the operator has no shape to tell by. Pass [image] for one image, or list(samples)."
        )
    return built_for(values.shape[1:] or values.shape)(values)


def _result_shape(given: Shape, source: Shape, target: Shape) -> Shape:
    if given and given[1:] == source:
        return (given[0], *target)
    if given[1:] == (prod(source),):
        return (given[0], prod(target))
    if given == source:
        return target
    if given == (prod(source),):
        return (prod(target),)
    raise ValueError(
        f"operator takes samples of shape {source}, but got an array of shape {given}. Pass "
        f"one sample, a batch with samples along the first axis, or rows of {prod(source)} values."
    )


def label(operator: Any) -> str:
    """Return how a model file and a report name any form of operator.

    Code from outside rankmap goes by its name alone, since its ``repr`` may show paths and other
    private arguments.

    Examples
    --------
    >>> label(partial(np.convolve, v=[1, 2]))
    '<function convolve>'
    """
    if isinstance(operator, Operator) and type(operator).__module__.startswith(f"{__package__}."):
        return repr(operator)
    if isinstance(operator, partial):
        return label(operator.func)
    if isroutine(operator) or isinstance(operator, np.ufunc):
        return f"<function {operator.__name__}>"
    size = "×".join(map(str, getattr(operator, "shape", ())))
    return f"<{size} {type(operator).__name__}>" if size else f"<{type(operator).__name__}>"


def _brief(value: Any) -> str:
    return repr(value) if isinstance(value, Number | str | tuple | None) else label(value)
