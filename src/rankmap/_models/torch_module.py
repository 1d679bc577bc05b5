"""A map as two linear layers of torch."""

from __future__ import annotations

from collections import OrderedDict
from typing import Any

import numpy as np

from rankmap._data.arrays import Array
from rankmap._data.space import Space
from rankmap._maps.filters import Filter
from rankmap._maps.solution import Solution

try:
    import torch
except ImportError as error:
    raise ImportError("to_torch needs torch. Install it with: pip install torch") from error


def _linear(matrix: Array, bias: Array, dtype: Any) -> Any:
    # Skipping the random start leaves torch's generator as the caller set it.
    layer = torch.nn.utils.skip_init(torch.nn.Linear, *matrix.shape, dtype=dtype)
    layer.load_state_dict({"weight": torch.tensor(matrix.T.copy()), "bias": torch.tensor(bias)})
    return layer


class _Masked(torch.nn.Module):
    """Sets the entries that a map leaves out to one value."""

    def __init__(self, mask: Array, value: float) -> None:
        super().__init__()
        self.register_buffer("mask", torch.tensor(mask))
        self.value = value

    def forward(self, rows: Any) -> Any:
        return rows.masked_fill(self.mask, self.value)


class _RealPart(torch.nn.Module):
    def forward(self, rows: Any) -> Any:
        return rows.real


class _Bypassed(torch.nn.Module):
    """Two linear layers, with a fixed filter of the input added to their output."""

    def __init__(self, encoder: Any, decoder: Any, added: Filter) -> None:
        super().__init__()
        self.encoder, self.decoder, self.added = encoder, decoder, added

    def forward(self, rows: Any) -> Any:
        passed = self.added(rows.reshape(-1, rows.shape[-1])).reshape(*rows.shape[:-1], -1)
        return self.decoder(self.encoder(rows)) + passed


def build(solution: Solution, inputs: Space, outputs: Space, dtype: Any) -> Any:
    dtype = dtype or torch.get_default_dtype()
    if np.iscomplexobj(solution.encoder) or np.iscomplexobj(solution.output_mean):
        dtype = torch.promote_types(dtype, torch.complex64)
    end, added = solution.output_mean, solution.filter
    if added is None:
        first, second = solution.encoder, solution.decoder
    else:
        (first, second), end = solution.matrix.product, end - added(solution.input_mean[None])[0]
    encoder = _linear(first, -solution.input_mean @ first, dtype)
    decoder = _linear(second, end, dtype)
    middle = {"encoder": encoder, "decoder": decoder}
    layers = OrderedDict(
        flatten=torch.nn.Flatten(-len(inputs.shape)),
        zeros=inputs.left_out and _Masked(inputs.left_out.mask, 0.0),
        **middle if added is None else {"bypassed": _Bypassed(encoder, decoder, added)},
        real=_RealPart() if solution.is_real else None,
        left_out=outputs.left_out and _Masked(outputs.left_out.mask, np.nan),
        unflatten=torch.nn.Unflatten(-1, outputs.shape) if outputs.shape else torch.nn.Flatten(0),
    )
    return torch.nn.Sequential(OrderedDict(each for each in layers.items() if each[1] is not None))
