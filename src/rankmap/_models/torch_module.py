"""A map as two linear layers of torch."""

from __future__ import annotations

from collections import OrderedDict
from typing import Any

import numpy as np

from rankmap._data.arrays import Array, Shape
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


def build(solution: Solution, input_shape: Shape, output_shape: Shape, dtype: Any) -> Any:
    dtype = dtype or torch.get_default_dtype()
    if np.iscomplexobj(solution.encoder) or np.iscomplexobj(solution.output_mean):
        dtype = torch.promote_types(dtype, torch.complex64)
    layers = OrderedDict(
        flatten=torch.nn.Flatten(-len(input_shape)),
        encoder=_linear(solution.encoder, -solution.input_mean @ solution.encoder, dtype),
        decoder=_linear(solution.decoder, solution.output_mean, dtype),
        unflatten=torch.nn.Unflatten(-1, output_shape) if output_shape else torch.nn.Flatten(0),
    )
    return torch.nn.Sequential(layers)
