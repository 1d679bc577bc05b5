"""Turning every accepted form of operator into an `Operator`."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Any

from scipy import sparse

from rankmap._data.arrays import is_on_device, to_numpy
from rankmap._data.shapes import format_size, same_space
from rankmap.operators._arguments import Shape, as_shape
from rankmap.operators._base import AnyShape, Operator, Reshaped
from rankmap.operators._black_box import Foreign, Function
from rankmap.operators._matrix import Matrix


def as_operator(operator: Any, sample_shape: Sequence[int]) -> Operator:
    """Return ``operator`` as an `Operator` whose ``input_shape`` is ``sample_shape``.

    Parameters
    ----------
    operator : matrix, linear operator or function
        A dense or sparse (outputs, inputs) matrix, a SciPy or PyLops linear operator, an
        `Operator`, or a function of one sample, which is checked for linearity.
    sample_shape : tuple of int
        The shape of the samples that it will act on.

    Examples
    --------
    >>> as_operator(lambda image: image[::2], (4, 6)).output_shape
    (2, 6)
    """
    shape = as_shape(sample_shape)
    if isinstance(operator, Operator):
        operator = operator.for_shape(shape)
        _check_layout(operator.input_shape, shape, isinstance(operator, AnyShape))
        return _for_samples(operator, shape)
    if hasattr(operator, "matvec") and hasattr(operator, "shape"):
        outputs, inputs = operator.shape
        _check_layout(tuple(getattr(operator, "dims", (inputs,))), shape)
        output_shape = tuple(getattr(operator, "dimsd", (outputs,)))
        is_plain_square = len(output_shape) == 1 and outputs == inputs
        return Foreign(operator, shape, shape if is_plain_square else output_shape)
    if callable(operator):
        return Function(operator, shape)
    operator = to_numpy(operator) if is_on_device(operator) else operator
    is_dense = isinstance(operator, list | tuple) or hasattr(operator, "__array__")
    if is_dense or sparse.issparse(operator):
        return as_operator(Matrix(operator), shape)
    raise TypeError(
        "operator must be a matrix, a SciPy or PyLops linear operator, one of "
        f"rankmap.operators, or a function of one sample, not {operator!r}."
    )


def _check_layout(taken: Shape, given: Shape, shape_is_optional: bool = False) -> None:
    if not same_space(taken, given):
        takes = format_size(taken) if prod(taken) == prod(given) else prod(taken)
        raise ValueError(
            f"operator takes {takes} values per sample, but the samples have "
            f"{format_size(given)}. Build it for shape {given}."
            # Downsample(2) is a likely slip for Downsample(factor=2).
            + " Or leave out its first argument, which is the shape, and name the others."
            * (shape_is_optional and len(taken) == 1)
        )


def _for_samples(operator: Operator, shape: Shape) -> Operator:
    if operator.input_shape == shape:
        return operator
    if operator.output_shape == operator.input_shape:
        return Reshaped(operator, shape, shape)
    return Reshaped(
        operator, shape, operator.shape[:1] if len(shape) < 2 else operator.output_shape
    )
