"""The library's messages, with Python's arguments spelt as options."""

from __future__ import annotations

import re

_OPTIONS = "alpha|channels|cv|experts|missing|noise|patch|rank|scale|shrinkage|stages"
_ARGUMENT = re.compile(rf'(?<![\w/\\:,.-])({_OPTIONS})=("\w+"|True|False|\d+(?:\.\d+)?)(?!\w|\.\w)')
_VALUES = {"True": "yes", "False": "no"}
_PHRASES = {
    "affine=False": "--no-affine",
    "degrees=True": "degrees=yes",
    "degrees=False": "degrees=no",
    "samples_last=True": "--samples-last",
    "Moments(mean, covariance)": "a file from 'rankmap stats' of noise alone",
    "rankmap.LocalMap": "'rankmap fit local'",
    "LocalMap": "'rankmap fit local'",
}


def for_the_shell(message: str) -> str:
    """Return a message whose advice can be followed on the command line.

    >>> for_the_shell('Pass missing="fill", or scale=False.')
    'Pass --missing fill, or --scale no.'
    """
    for python, shell in _PHRASES.items():
        message = message.replace(python, shell)
    return _ARGUMENT.sub(_as_option, message)


def _as_option(found: re.Match[str]) -> str:
    value = found[2].strip('"')
    return f"--{found[1]} {_VALUES.get(value, value)}"
