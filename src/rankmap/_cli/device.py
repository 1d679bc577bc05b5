"""``--device``: moving blocks of samples to where torch computes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from rankmap._data.arrays import Array
from rankmap._io.errors import needing_libraries


def mover(device: str | None) -> Callable[[Array], Any]:
    """Return the function that copies an array to ``device``, or with none leaves it be."""
    if device is None:
        return lambda block: block
    with needing_libraries("--device"):
        import torch
    try:
        torch.zeros(1, dtype=torch.float64, device=device).cpu()
    except (RuntimeError, AssertionError, TypeError, ImportError) as error:  # By kind of device.
        reason = str(error).partition("\n")[0].rstrip(".")
        raise ValueError(
            f"torch cannot compute in double precision on {device!r} ({reason}). "
            "Name another device, or leave out --device."
        ) from None

    def move(block: Array) -> Any:
        if block.dtype.kind == "u" and block.itemsize > 1:  # torch has few operations on these.
            block = block.astype(float)
        return torch.from_numpy(np.require(block, requirements=["C", "W"])).to(device)

    return move
