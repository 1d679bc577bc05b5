"""What one would do without the map."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from rankmap._data.arrays import Array
from rankmap._models.local_fit import fit_baseline
from rankmap._models.protocol import AnySizeModel

if TYPE_CHECKING:
    from rankmap.operators import Operator

Method: TypeAlias = Callable[[Array], Array]

UNCHANGED = "the input unchanged"
TUNING_SAMPLES = 128
_QUICK_OPERATORS = ("Convolution", "Downsample", "Fourier", "GaussianBlur", "Mask", "Radon")


def trivial(name: str, mean: Array, *, keeps_its_space: bool) -> dict[str, Method]:
    """Return the methods that give the input back, with the mean in its gaps, and the mean."""

    def constant(inputs: Array) -> Array:
        return np.broadcast_to(mean, (len(inputs), *mean.shape))

    return ({UNCHANGED: partial(_filled, fill=mean)} if keeps_its_space else {}) | {name: constant}


def usual(inputs: Array, targets: Array, operator: Operator | None) -> dict[str, Method]:
    """Return the usual way to restore such images or signals, tuned on these, if there is one."""
    # The tuning holds a sample out, so a lone one serves twice.
    chosen = np.arange(np.clip(len(inputs), 2, TUNING_SAMPLES)) % len(inputs)
    inputs, targets = inputs[chosen], targets[chosen]
    fill = entry_means(inputs)
    plain = _tuned(_filled(inputs, fill), _filled(targets, entry_means(targets)), operator)
    if plain is None:
        return {}
    return {name_of(plain): lambda inputs: plain.baseline(_filled(inputs, fill))}


def _tuned(inputs: Array, targets: Array, operator: Operator | None) -> AnySizeModel | None:
    # A dense matrix or a function has only a slow inverse, so there the pairs alone come first.
    is_quick = str(operator).startswith(_QUICK_OPERATORS)
    for known in [operator, None] if is_quick else dict.fromkeys([None, operator]):
        try:
            return fit_baseline(inputs, targets, known)
        except (TypeError, ValueError):  # No plain method leads from such inputs to such targets.
            continue
    return None


def name_of(model: AnySizeModel) -> str:
    """Return the name of a model's baseline, as a sentence has it."""
    name = model.baseline_name
    return name if name.endswith("tion") else f"the {name}"


def entry_means(samples: Array) -> Array:
    """Return the mean of each entry, and that of all values for an entry that has none."""
    means = np.ma.masked_invalid(samples).mean(axis=0)
    return np.ma.filled(means, np.ma.mean(means) or 0)


def _filled(samples: Array, fill: Array) -> Array:
    return np.where(np.isnan(samples), fill, samples) if np.isnan(samples.sum()) else samples
