"""Comparing the shapes of samples, and putting shapes and names into messages."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from rankmap._data.arrays import Shape


def same_space(first: Shape, second: Shape) -> bool:
    """Say whether two shapes differ at most by axes of length one, or by being flattened.

    >>> same_space((8, 8, 1), (1, 8, 8)), same_space((64,), (8, 8)), same_space((4, 16), (8, 8))
    (True, True, False)
    """
    if first == second:
        return True
    first, second = (tuple(n for n in shape if n != 1) for shape in (first, second))
    is_flat = 1 in (len(first), len(second))
    return first == second or (is_flat and math.prod(first) == math.prod(second))


def describe(shape: Shape) -> str:
    """Return a shape for people to read.

    >>> describe((100, 28, 28))
    '100×28×28'
    """
    return "×".join(map(str, shape)) or "one number"


def format_size(shape: Shape) -> str:
    """Return the number of values in a sample, with its shape if that says more.

    >>> format_size((32, 32)), format_size((5,))
    ('1024 (32×32)', '5')
    """
    size = math.prod(shape)
    return f"{size} ({describe(shape)})" if len(shape) > 1 else str(size)


def some(names: Sequence[Any], most: int = 5) -> str:
    """Return the first few names, quoted.

    >>> some(["a", "b", "c"], most=2)
    "'a', 'b' and 1 more"
    """
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(map(repr, names[:most])) + rest
