"""``--device``: moving blocks of samples to where torch computes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from rankmap._data.arrays import Array, beside
from rankmap._io.errors import needing_libraries


def mover(device: str) -> Callable[[Array], Any]:
    """Return the function that copies an array to ``device``."""
    with needing_libraries("--device"):
        import torch
    try:
        (probe := torch.zeros(1, device=device)).cpu()
    except (RuntimeError, AssertionError, TypeError, ImportError) as error:  # By kind of device.
        reason = str(error).partition("\n")[0].rstrip(".")
        raise ValueError(
            f"torch cannot compute on {device!r} ({reason}). "
            "Name another device, or leave out --device."
        ) from None

    def move(block: Array) -> Any:
        is_rare = block.dtype.kind == "u" and block.itemsize > 1  # torch has few operations on it.
        return beside(block.astype(float) if is_rare else block, probe)

    return move
