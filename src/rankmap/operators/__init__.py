"""Linear operators that act on batches of samples, each with its exact adjoint."""

from rankmap.operators._arguments import spatial_axes
from rankmap.operators._base import Operator, label
from rankmap.operators._blur import GaussianBlur
from rankmap.operators._convert import as_operator
from rankmap.operators._convolution import Convolution
from rankmap.operators._downsample import Downsample
from rankmap.operators._fourier import Fourier
from rankmap.operators._mask import Mask
from rankmap.operators._radon import Radon
from rankmap.operators._short_form import is_short_form, parse_operator
from rankmap.operators._spec import describe, restore

__all__ = [
    "Convolution",
    "Downsample",
    "Fourier",
    "GaussianBlur",
    "Mask",
    "Operator",
    "Radon",
    "as_operator",
    "describe",
    "is_short_form",
    "label",
    "parse_operator",
    "restore",
    "spatial_axes",
]
