"""A fit's settings, checked against the shape of the data before any of the data is read."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

import numpy as np

from rankmap._data.arrays import Array
from rankmap._data.labelled import entries
from rankmap._data.shapes import describe, format_size, same_space
from rankmap._data.space import Space
from rankmap._fit.problems import PROBLEMS, Problem
from rankmap._gaps.left_out import unreached_outputs
from rankmap._maps.noise import Noise, PoissonNoise
from rankmap._maps.ranks import checked_rank
from rankmap._models.metadata import Kind
from rankmap._models.moments import Moments

if TYPE_CHECKING:
    from rankmap.operators import Operator

_MISSING = ("refuse", "fill")
_FILLABLE = ("autoencoder", "denoiser", "inverse", "regression")
DEFAULTS = {
    kind: problem.defaults | ({"missing": "refuse"} if kind in _FILLABLE else {})
    for kind, problem in PROBLEMS.items()
}


def is_auto(value: object) -> bool:
    return isinstance(value, str) and value == "auto"


def _number_or_auto(name: str, value: Any, most: float) -> float | None:
    if is_auto(value):
        return None
    if isinstance(value, Real) and not isinstance(value, bool) and 0 <= float(value) <= most:
        return float(value)
    allowed = "a number from 0 to 1" if most == 1 else "a finite number of zero or more"
    raise ValueError(f'{name} is {value!r}, but must be {allowed}, or "auto".')


def _per_entry(name: str, value: Any, space: Space, samples: Space | None = None) -> Array:
    """Return one non-negative number, or one for each entry of a sample, flattened."""
    values = entries(value, name, space, samples)
    if values.dtype.kind not in "iuf":
        raise ValueError(f"{name} is {value!r}, but must be a real number or an array of them.")
    if space.left_out and values.size == space.size:  # Any level does where nothing is observed.
        is_blank = np.isnan(values) & space.left_out.mask.reshape(values.shape)
        values = np.where(is_blank, np.nan_to_num(values).max(), values)
    if not (valid := np.isfinite(values) & (values >= 0)).all():
        bad = values.flat[valid.argmin()]
        raise ValueError(f"{name} must be finite and not negative, but holds {bad}.")
    if values.ndim and not same_space(values.shape, space.shape):
        raise ValueError(
            f"{name} has shape {values.shape}. Give one number, or an array of shape {space.shape}."
            + (" For a covariance matrix, pass Moments(mean, covariance)." * (name == "noise"))
        )
    return values.astype(float).reshape((-1,) if values.ndim else ())


def _noise(value: Any, observations: Space, samples: Space, *, may_estimate: bool) -> Noise | None:
    if is_auto(value) and may_estimate:
        return None
    if value is None or is_auto(value):
        raise ValueError(
            "noise must be given: the standard deviation of the noise on the observations, in the "
            "units of the data, or 0 for none."
            + (' If the samples are noisy themselves, pass "auto".' * (may_estimate))
        )
    if isinstance(value, PoissonNoise):
        return Noise.poisson(value)
    if not isinstance(value, Moments):
        return Noise(_per_entry("noise", value, observations, samples))
    if value.target_shape is not None or not same_space(value.shape, observations.shape):
        raise ValueError(
            f"noise is {value!r}, but observations have {format_size(observations.shape)} values. "
            "Gather its moments from noise alone, shaped like the observations."
        )
    (statistics,) = value._directions
    root = statistics.scatter.root().rows / math.sqrt(statistics.count)
    places = observations.entries_in(statistics.spaces[0], "noise")
    order = slice(None) if places is None else places
    return Noise(np.zeros(()), root[:, order], statistics.mean[order])


def _operator(value: Any, samples: Space) -> Operator:
    from rankmap.operators import as_operator

    if value is None:
        raise ValueError(
            "operator must be given: a matrix, a linear operator, or a function of one sample. "
            "If only pairs are known, fit a regression."
        )
    return as_operator(value, samples.shape)


def _measurement(operator: Operator) -> Callable[[Operator], Operator] | None:
    from rankmap.operators._responses import as_matrix
    from rankmap.operators._spec import is_plain

    return None if is_plain(operator) else as_matrix


def _weights(name: str, value: Any, space: Space) -> Array | None:
    if value is None:
        return None
    weights = np.zeros(space.size) + _per_entry(name, value, space)
    if not weights.any():
        raise ValueError(f"{name} is zero everywhere. Give some entry a weight.")
    return weights


def as_json(value: Any) -> Any:
    """Return a setting as JSON can hold it: itself, or a short description."""
    if value is None or isinstance(value, str) or type(value) in (bool, int, float):
        return value
    if isinstance(value, np.bool_):
        return bool(value)
    if isinstance(value, Real):
        return int(value) if isinstance(value, Integral) else float(value)
    if hasattr(value, "shape") and not isinstance(value, Moments) and not hasattr(value, "matvec"):
        return f"<{describe(value.shape)} array>" if value.shape else float(value)
    if isinstance(value, Iterable):
        return f"<{type(value).__name__}>"
    if isinstance(value, Moments | PoissonNoise) or hasattr(value, "get_n_splits"):
        return repr(value)
    from rankmap.operators import label  # Any other repr may hold a path or a private argument.

    return label(value)


def _scale(value: Any) -> bool | None:
    if is_auto(value):
        return None
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f'scale is {value!r}, but must be True, False or "auto".')
    return bool(value)


def _flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} is {value!r}, but must be True or False.")
    return bool(value)


@dataclass(frozen=True, eq=False)
class Settings:
    problem: Problem
    inputs: Space
    outputs: Space
    parameters: dict[str, Any]
    """What was given, in a form that JSON can hold."""
    given: tuple[tuple[Space, ...], dict[str, Any]]

    @classmethod
    def checked(cls, kind: Kind, spaces: tuple[Space, ...], given: dict[str, Any]) -> Settings:
        problem, sides = PROBLEMS[kind], {"inputs": spaces[0], "outputs": spaces[-1]}
        given, operator = DEFAULTS[kind] | given, None
        if problem.observed:
            operator = _operator(given["operator"], spaces[0])
            unreached = unreached_outputs(operator.apply, spaces[0].left_out)
            sides[problem.observed] = Space(operator.output_shape, left_out=unreached)
        if not (isinstance(missing := given.get("missing", "refuse"), str) and missing in _MISSING):
            raise ValueError(f'missing is {missing!r}, but must be "refuse" or "fill".')
        inputs, outputs = sides.values()
        checks: dict[str, Callable[[Any], Any]] = {
            "affine": partial(_flag, "affine"),
            "rank": partial(
                checked_rank, limit=min(inputs.size, outputs.size), auto=problem.is_paired
            ),
            "alpha": partial(_number_or_auto, "alpha", most=sys.float_info.max),
            "scale": _scale,
            "shrinkage": partial(_number_or_auto, "shrinkage", most=1),
            "noise": partial(
                _noise, observations=inputs, samples=spaces[0], may_estimate=not problem.observed
            ),
            "operator": lambda _: operator,
            "image_weights": partial(_weights, "image_weights", space=inputs),
            "data_weights": partial(_weights, "data_weights", space=outputs),
        }
        checked = {name: check(given[name]) for name, check in checks.items() if name in given}
        if operator is not None:
            checked["as_matrix"] = _measurement(operator)
        parameters = {name: as_json(value) for name, value in given.items()}
        return cls(problem(**checked), inputs, outputs, parameters, (spaces, given))

    @property
    def fills(self) -> bool:
        return self.parameters.get("missing") == "fill"

    def came_from(self, spaces: tuple[Space, ...], parameters: dict[str, Any]) -> bool:
        own_spaces, own = self.given
        return spaces == own_spaces and all(own[name] is new for name, new in parameters.items())
