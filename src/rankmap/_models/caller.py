"""Finding the user's own line, for a warning."""

import functools
import sys
from pathlib import Path


def outside_package() -> int:
    """Return the ``stacklevel`` at which a warning names the user's own line."""
    level, frame = 1, sys._getframe(1)
    inside = (str(Path(__file__).parents[1]), functools.__file__)
    while frame.f_back is not None and frame.f_code.co_filename.startswith(inside):
        level, frame = level + 1, frame.f_back
    return level
