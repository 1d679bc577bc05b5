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
from rankmap.operators._fourier import Fourier
from rankmap.operators._mask import Mask
from rankmap.operators._measured import as_kernel, as_mask
from rankmap.operators._radon import Radon

Reader = Callable[[str], np.ndarray]

_MAY_NAME_A_FILE = ("kernel", "keep", "angles", "detectors")
_SWITCHES = ("normalise", "centred", "degrees")
_ANSWERS = {"yes": True, "true": True, "1": True, "no": False, "false": False, "0": False}
_SPELLINGS = {"normalize": "normalise", "centered": "centred"}
# A file's name may hold either separator, so each counts only before what can follow it.
_BEFORE_OPERATOR = re.compile(r"@(?=\s*\w*\s*(?:[:@]|$))")
_BEFORE_SETTING = re.compile(r",(?=\s*(?:\w+\s*=|$))")


def _convolution(
    shape: Shape, axes: int, kernel: Any = None, mode: Mode = "mirror", normalise: Any = None
) -> Convolution:
    if kernel is None:
        raise ValueError(
            "convolution needs its weights, as in convolution:kernel=psf.tif or "
            "convolution:kernel=0.25/0.5/0.25."
        )
    is_typed = not isinstance(kernel, np.ndarray)
    normalise = not is_typed if normalise is None else normalise
    weights = as_kernel(
        np.atleast_1d(kernel), min(axes, 2) if is_typed else axes, normalise=normalise
    )
    return Convolution(None, weights, mode)


def _mask(shape: Shape, axes: int, keep: Any = 0.5, seed: int = 0) -> Mask:
    pixels = shape[:axes]
    if isinstance(keep, np.ndarray):
        return Mask(shape, as_mask(keep, pixels))
    order = _generator(keep, seed).permutation(int(np.prod(pixels))).reshape(pixels)
    return Mask(shape, order < keep * order.size)


def _fourier(
    shape: Shape, axes: int, keep: Any = 0.5, seed: int = 0, centred: bool | None = None
) -> Fourier:
    pixels = shape[:axes]
    if not isinstance(keep, np.ndarray):
        # Low frequencies, which hold most of an image, are the likeliest. Zero is always kept.
        radius = np.sqrt(sum(f**2 for f in np.ix_(*map(np.fft.fftfreq, pixels))))
        turns = _generator(keep, seed).exponential(size=pixels) * radius**2
        return Fourier(shape, turns <= np.quantile(turns, keep, method="inverted_cdf"))
    mask = as_mask(keep, pixels)
    shifted = np.fft.ifftshift(mask)
    if centred is None and _low_frequencies(shifted) > _low_frequencies(mask):
        raise ValueError(
            "this mask keeps more at its centre than at its corners, where numpy.fft has the low "
            "frequencies. If zero frequency is at the centre, add ,centred=yes; else ,centred=no."
        )
    return Fourier(shape, shifted if centred else mask)


def _low_frequencies(keep: np.ndarray) -> int:
    return int(keep[np.ix_(*(abs(np.fft.fftfreq(n)) <= 1 / 8 for n in keep.shape))].sum())


def _generator(keep: Any, seed: Any) -> np.random.Generator:
    if not isinstance(keep, int | float) or not 0 < keep <= 1:
        raise ValueError(
            f"keep is a file, or the share of pixels to keep, above 0 and at most 1, not {keep}."
        )
    if not isinstance(seed, int) or seed < 0:
        raise ValueError(f"seed must be an integer, 0 or more, not {seed!r}.")
    return np.random.default_rng(seed)


def _radon(
    shape: Shape, axes: int, angles: Any = None, detectors: Any = None, degrees: Any = None
) -> Radon:
    lines = (x.ravel() if isinstance(x, np.ndarray) else x for x in (angles, detectors))
    return Radon(shape, *lines, degrees=degrees)


# A class is built with no shape. A function takes the shape, and how many axes are not channels.
_BUILDERS: dict[str, Callable[..., Operator]] = {
    "blur": GaussianBlur,
    "convolution": _convolution,
    "downsample": Downsample,
    "fourier": _fourier,
    "mask": _mask,
    "radon": _radon,
}


def is_short_form(text: str) -> bool:
    """Return whether ``text`` is meant as a short form, and not as the name of a file.

    Examples
    --------
    >>> [is_short_form(text) for text in ("blur:sigma=2", "blur", "blur.npz:matrix")]
    [True, True, False]
    """
    # A misspelt name with settings counts, so that the error can list the right names.
    name = re.split("[:@]", text)[0].strip().lower()
    return name in _BUILDERS or re.match(r"\s*\w{2,}\s*:\s*\w+\s*=", text) is not None


def parse_operator(
    text: str,
    sample_shape: Sequence[int],
    *,
    read: Reader | None = None,
    channels: bool | None = None,
    any_size: bool = False,
) -> Operator:
    """Return the operator that ``text`` names, built for samples of ``sample_shape``.

    The form is ``name:key=value,key=value``. Slashes separate the entries of a tuple, and
    ``outer@inner`` composes.

    Parameters
    ----------
    read : function, optional
        Returns the array in a file that ``text`` names, as `rankmap.read` does.
    channels : bool, optional
        As for `Operator.for_shape`.
    any_size : bool, default False
        Whether to leave without a shape an operator that needs none.

    Examples
    --------
    >>> parse_operator("blur:sigma=1,size=5", (28, 28))
    GaussianBlur(shape=(28, 28), sigma=1.0, size=5, mode='mirror')
    >>> parse_operator("downsample:factor=2/4@blur", (28, 28)).output_shape
    (14, 7)
    """
    shape = as_shape(sample_shape)
    *outer, innermost = _BEFORE_OPERATOR.split(text)
    operator = _parse_one(innermost, shape, channels, read)
    for part in reversed(outer):
        between = operator.for_shape(shape, channels).output_shape
        operator = Composed(_parse_one(part, between, channels, read), operator)
    built = operator.for_shape(shape, channels)
    return operator if any_size else built


def _parse_one(text: str, shape: Shape, channels: bool | None, read: Reader | None) -> Operator:
    name, _, settings = (part.strip() for part in text.partition(":"))
    if (build := _BUILDERS.get(name := name.lower())) is None:
        raise ValueError(f"there is no operator {name!r}. Choose from {', '.join(_BUILDERS)}.")
    leading = [None] if isinstance(build, type) else [shape, spatial_axes(shape, channels)]
    keys = list(signature(build).parameters)[len(leading) :]
    arguments: dict[str, Any] = {}
    for setting in filter(str.strip, _BEFORE_SETTING.split(settings)):
        key, _, value = (part.strip() for part in setting.partition("="))
        key = _SPELLINGS.get(key.lower(), key.lower())
        if key not in keys or key in arguments or not value or re.fullmatch(r"[\d./]+,.*", value):
            raise ValueError(
                f"cannot use {setting.strip()!r} in {text!r}. Write {name}:key=value,key=value, "
                f"with each of these keys at most once: {', '.join(keys)}."
            )
        arguments[key] = _parse_setting(key, value, read)
    return build(*leading, **arguments)


def _parse_setting(key: str, value: str, read: Reader | None) -> Any:
    if key in _SWITCHES:
        if value.lower() not in _ANSWERS:
            raise ValueError(f"{key} must be yes or no, not {value!r}.")
        return _ANSWERS[value.lower()]
    entries = tuple(map(_parse_value, value.lower().split("/")))
    if key in _MAY_NAME_A_FILE and any(isinstance(entry, str) for entry in entries):
        if read is None:
            raise ValueError(f"{key}={value} is not numbers. For a file, pass read=rankmap.read.")
        return np.asarray(read(value))
    return entries if len(entries) > 1 else entries[0]


def _parse_value(text: str) -> int | float | str:
    for number in (int, float):
        with suppress(ValueError):
            return number(text)
    return text
