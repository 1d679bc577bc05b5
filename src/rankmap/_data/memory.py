"""Refusing work that cannot fit in memory, before any of it is allocated."""

from __future__ import annotations

import psutil

# Asking the system costs more than a small fit does.
ALWAYS_FITS = 2**26


def format_bytes(count: float) -> str:
    """Return a size for people to read.

    >>> format_bytes(3.2e9)
    '3.2 GB'
    """
    for unit in ("bytes", "kB", "MB", "GB", "TB"):
        if count < 999.5:
            return f"{count:.3g} {unit}"
        count /= 1000
    return f"{count:.3g} PB"


def require_memory(needed: float, task: str, way_out: str) -> None:
    """Raise ``MemoryError`` if ``task`` needs more bytes than are free."""
    if needed > ALWAYS_FITS and needed > (free := psutil.virtual_memory().available):
        raise MemoryError(
            f"{task} needs about {format_bytes(needed)} of memory, "
            f"but {format_bytes(free)} is free. {way_out}"
        )
