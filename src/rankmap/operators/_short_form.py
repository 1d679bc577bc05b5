"""Operators written as text, such as ``blur:sigma=1,size=5``."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from inspect import signature
from typing import Any

import numpy as np

from rankmap.operators._arguments import Shape, as_shape, spatial_axes
from rankmap.operators._base import Composed, Operator
from rankmap.operators._blur import GaussianBlur
from rankmap.operators._convolution import Convolution, Mode
from rankmap.operators._downsample import Downsample
from rankmap.operators._mask import Mask
from rankmap.operators._radon import Radon


def _random_mask(shape: Shape, keep: float = 0.5, seed: int = 0) -> Mask:
    if not isinstance(keep, int | float) or not 0 < keep <= 1:
        raise ValueError(f"keep is the share of pixels to keep, above 0 and at most 1, not {keep}.")
    if not isinstance(seed, int) or seed < 0:
        raise ValueError(f"seed must be an integer, 0 or more, not {seed!r}.")
    pixels = shape[: spatial_axes(shape)]
    order = np.random.default_rng(seed).permutation(int(np.prod(pixels))).reshape(pixels)
    return Mask(shape, order < keep * order.size)


def _convolution(shape: Shape, kernel: Any = None, mode: Mode = "mirror") -> Convolution:
    if kernel is None:
        raise ValueError("convolution needs its weights, as in convolution:kernel=0.25/0.5/0.25.")
    line = np.atleast_1d(kernel)
    return Convolution(shape, line if len(shape) == 1 else line[None], mode)


_BUILDERS: dict[str, Callable[..., Operator]] = {
    "blur": GaussianBlur,
    "convolution": _convolution,
    "downsample": Downsample,
    "mask": _random_mask,
    "radon": Radon,
}


def is_short_form(text: str) -> bool:
    """Return whether ``text`` is meant as a short form, and not as the name of a file.

    >>> [is_short_form(text) for text in ("blur:sigma=2", "blur", "blur.npz:matrix")]
    [True, True, False]
    """
    # A misspelt name with settings counts, so that the error can list the right names.
    name = re.split("[:@]", text)[0].strip().lower()
    return name in _BUILDERS or re.match(r"\s*\w{2,}\s*:\s*\w+\s*=", text) is not None


def parse_operator(text: str, sample_shape: Sequence[int]) -> Operator:
    """Return the operator that ``text`` names, built for samples of ``sample_shape``.

    The form is ``name:key=value,key=value``. Slashes separate the entries of a tuple, and
    ``outer@inner`` composes.

    Examples
    --------
    >>> parse_operator("blur:sigma=1,size=5", (28, 28))
    GaussianBlur(shape=(28, 28), sigma=1.0, size=5, mode='mirror')
    >>> parse_operator("downsample:factor=2/4@blur", (28, 28)).output_shape
    (14, 7)
    """
    *outer, innermost = text.split("@")
    operator = _parse_one(innermost, as_shape(sample_shape))
    for part in reversed(outer):
        operator = Composed(_parse_one(part, operator.output_shape), operator)
    return operator


def _parse_one(text: str, shape: Shape) -> Operator:
    name, _, settings = (part.strip() for part in text.lower().partition(":"))
    if name not in _BUILDERS:
        raise ValueError(f"there is no operator {name!r}. Choose from {', '.join(_BUILDERS)}.")
    keys = list(signature(_BUILDERS[name]).parameters)[1:]
    arguments: dict[str, Any] = {}
    for setting in filter(str.strip, settings.split(",")):
        key, _, value = (part.strip() for part in setting.partition("="))
        if key not in keys or key in arguments or not value:
            raise ValueError(
                f"cannot use {setting.strip()!r} in {text!r}. Write {name}:key=value,key=value, "
                f"with each of these keys at most once: {', '.join(keys)}."
            )
        entries = tuple(map(_parse_value, value.split("/")))
        arguments[key] = entries if len(entries) > 1 else entries[0]
    return _BUILDERS[name](shape, **arguments)


def _parse_value(text: str) -> int | float | str:
    for number in (int, float):
        with suppress(ValueError):
            return number(text)
    return text
