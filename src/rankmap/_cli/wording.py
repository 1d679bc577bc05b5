"""The library's messages, with Python's arguments spelt as options."""

from __future__ import annotations

import re

_OPTIONS = "alpha|channels|cv|experts|missing|noise|patch|rank|scale|shrinkage|stages"
_VALUES = {"True": "yes", "False": "no"}
_PHRASES = {
    "affine=False": "--no-affine",
    "data_weights": "--data-weights",
    "degrees=False": "degrees=no",
    "degrees=True": "degrees=yes",
    "image_weights": "--image-weights",
    "LocalMap": "'rankmap fit local'",
    "Moments(mean, covariance)": "a file from 'rankmap stats' of noise alone",
    "operators.Mask": "--operator mask:keep=FILE",
    "rankmap.LocalMap": "'rankmap fit local'",
    "sample_weight": "--sample-weight",
    "samples_last=True": "--samples-last",
}
_ARGUMENT = rf'({_OPTIONS})=("\w+"|True|False|\d+(?:\.\d+)?)'
# What is part of a path, of a short form or of a quoted name stays as it is.
_PYTHON = re.compile(
    rf"(?<![\w/\\:,.'-])(?:{_ARGUMENT}|{'|'.join(map(re.escape, _PHRASES))})(?![\w/\\]|\.\w)"
)


def for_the_shell(message: str) -> str:
    """Return a message whose advice can be followed on the command line.

    >>> for_the_shell('Pass missing="fill", or scale=False.')
    'Pass --missing fill, or --scale no.'
    """
    return _PYTHON.sub(_as_option, message)


def _as_option(found: re.Match[str]) -> str:
    if found[1] is None:
        return _PHRASES[found[0]]
    value = found[2].strip('"')
    return f"--{found[1]} {_VALUES.get(value, value)}"
