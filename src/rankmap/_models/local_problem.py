"""What a local map is fitted for: the kind of samples, and how they are observed."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from rankmap._data.arrays import Array, Shape
from rankmap._data.shapes import describe
from rankmap._local.estimates import observe
from rankmap._maps.noise import Noise, PoissonNoise
from rankmap._models.local_samples import Collection, describe_kind

if TYPE_CHECKING:
    from rankmap.operators import Operator

_COLOURS = (1, 3, 4)
"""An array of shape (h, w, 3) is one colour image, and not h grey ones of width 3."""


@dataclass(frozen=True, eq=False)
class LocalProblem:
    channels: int
    """The length of a sample's last axis, or 0 if that is no axis of channels."""
    factors: Shape
    """Target values for each observed one, along every other axis."""
    operator: Operator | None
    """It has a shape only if it cannot serve every size."""
    noise: Noise | None
    """None after a fit from pairs."""

    @classmethod
    def of(
        cls,
        observed: Collection | None,
        targets: Collection,
        operator: Any,
        noise: Any,
        channels: bool | None,
    ) -> LocalProblem:
        count = _channel_count(targets, channels)
        shape = targets.shapes[0]
        factors = (1,) * (len(shape) - bool(count))
        if operator is not None:
            operator, factors = _any_size(operator, shape, bool(count))
        if observed is None:
            problem = cls(count, factors, operator, _noise(noise, operator, count))
        elif noise is not None:
            raise ValueError("a fit from pairs learns the noise from them. Leave out noise, or y.")
        else:
            factors = _factors(observed, targets, count) if operator is None else factors
            problem = cls(count, factors, operator, None)
            problem.require_pairs(observed, targets)
        problem.require_targets(targets)
        return problem

    @property
    def axes(self) -> int:
        return len(self.factors)

    @cached_property
    def is_fixed(self) -> bool:
        """Whether the operator allows samples of one shape only."""
        return self.operator is not None and self.operator.has_shape

    @property
    def is_noisy(self) -> bool:
        """Whether observations have noise, as those of pairs are taken to."""
        return self.noise is None or bool(self.noise.deviation.any() or self.noise.gain)

    def _require_kind(self, shape: Shape, name: str, is_array: bool) -> None:
        allowed = [(self.channels,)] if self.channels > 1 else [(), (1,)]
        is_colour = is_array and len(shape) == self.axes > 1 and shape[-1] in _COLOURS
        if len(shape) >= self.axes and shape[self.axes :] in allowed and not is_colour:
            return
        cure = "Convert it, or fit a map for such samples."
        if is_array and (is_colour or len(shape) == self.axes + bool(self.channels) - 1):
            cure = "Samples lie along the first axis, so pass [image] for one image."
        raise ValueError(
            f"{name} has shape {shape}, but this map takes "
            f"{describe_kind(self.axes, self.channels)}"
            f"{'' if self.channels else ' with one channel'}. {cure}"
        )

    def require_targets(self, targets: Collection) -> None:
        for shape, name in targets.distinct.items():
            if self.operator is not None and self.is_fixed:
                if shape != self.operator.input_shape:
                    raise ValueError(
                        f"{name} is {describe(shape)}, but the operator takes only "
                        f"{describe(self.operator.input_shape)}. Crop or resize it."
                    )
                continue
            self._require_kind(shape, name, False)
            if any(n < factor for n, factor in zip(shape, self.factors, strict=False)):
                raise ValueError(f"{name} is {describe(shape)}: smaller than one observed value.")

    def output_shape(self, shape: Shape, name: str = "the input", is_array: bool = False) -> Shape:
        """Return the shape that an input of this shape is restored to, or refuse it."""
        if self.operator is not None and self.is_fixed:
            if shape != self.operator.output_shape:
                raise ValueError(
                    f"{name} has shape {shape}, but this map's operator gives "
                    f"{self.operator.output_shape}. Samples lie along the first axis, so pass "
                    "[observation] for one. For another geometry, fit another map."
                )
            return self.operator.input_shape
        self._require_kind(shape, name, is_array)
        return (*np.multiply(shape[: self.axes], self.factors).tolist(), *shape[self.axes :])

    def output_shapes(self, observed: Collection) -> list[Shape]:
        distinct = observed.distinct.items()
        known = {s: self.output_shape(s, name, observed.is_array) for s, name in distinct}
        return [known[shape] for shape in observed.shapes]

    def require_pairs(self, observed: Collection, targets: Collection) -> None:
        """Refuse targets that differ from the outputs by more than the rounding of a size."""
        if len(observed) != len(targets):
            raise ValueError(f"X has {len(observed)} samples, but y has {len(targets)}.")
        slack = (*self.factors, 1)
        for index, made in enumerate(self.output_shapes(observed)):
            wanted = targets.shapes[index]
            gaps = (abs(a - b) >= most for a, b, most in zip(made, wanted, slack, strict=False))
            if len(made) != len(wanted) or any(gaps):
                raise ValueError(
                    f"pair {index} does not match: an input of {describe(observed.shapes[index])} "
                    f"needs a target of {describe(made)}, not {describe(wanted)}. "
                    "Each target must be its input's size, or the same whole multiple of it. "
                    "Crop or resize them."
                )

    def as_batch(self, samples: Array, observed: bool = False) -> Array:
        """Return samples with an axis of channels."""
        has_axis = samples.ndim > self.axes + 1 and not (observed and self.is_fixed)
        return samples if has_axis else samples[..., None]

    def observe(self, clean: Array) -> Array:
        """Return the observations of a clean batch, before noise."""
        return observe(self.operator, clean.astype(np.result_type(clean, np.float32), copy=False))

    def simulate(self, clean: Array, rng: np.random.Generator) -> Array:
        """Return noisy observations of a clean batch."""
        assert self.noise is not None
        seen = self.observe(clean)
        if self.noise.gain and seen.dtype.kind == "c":
            raise ValueError(
                "PoissonNoise needs real observations, but the operator's are complex."
            )
        rows = seen.reshape(-1, self.noise.deviation.size)
        return seen + self.noise.draw(rng, rows).reshape(seen.shape).astype(seen.dtype)


def _channel_count(targets: Collection, channels: bool | None) -> int:
    from rankmap.operators import spatial_axes

    if channels is not None and not isinstance(channels, bool | np.bool_):
        raise ValueError(f"channels is {channels!r}, but must be True, False or None.")
    first = targets.shapes[0]
    if channels and len(first) < 2:
        raise ValueError(
            f"channels=True needs samples with two or more axes, not of shape {first}."
        )
    is_thin = targets.is_array and len(first) == 2 and first[-1] in _COLOURS
    if channels is None and is_thin and len(targets) > 1:
        raise ValueError(
            f"{targets.label} has shape {(len(targets), *first)}, like one image. Samples lie "
            "along the first axis, so pass [image]. For signals with channels, set channels=True."
        )
    count = first[-1] if spatial_axes(first, channels) < len(first) else 0
    for shape, name in targets.distinct.items():
        if len(shape) != len(first) or (count and shape[-1] != count):
            raise ValueError(
                f"{name} has shape {shape}, and "
                f"sample 0 has {first}. Sizes may differ, but not the axes or the channels. "
                "Convert them all to grey, or all to colour."
            )
    return count


def _any_size(given: Any, shape: Shape, has_channels: bool) -> tuple[Operator, Shape]:
    """Return the operator, with no shape if it serves any, and by how much it shrinks each axis."""
    from rankmap import operators

    axes = len(shape) - has_channels
    if isinstance(given, operators.Operator):
        given = given.for_shape(shape, has_channels)
    built = operators.as_operator(given, shape)
    free = _without_shape(built, axes)
    if free is None:
        built.apply_adjoint(np.zeros((1, *built.output_shape)))  # Refuses one that has none.
        return built, (1,) * axes
    return free


def _without_shape(built: Operator, axes: int) -> tuple[Operator, Shape] | None:
    from rankmap.operators import Convolution, Downsample, GaussianBlur
    from rankmap.operators._base import Composed

    if isinstance(built, Convolution) and type(built) in (Convolution, GaussianBlur):
        if built.kernel.ndim <= axes and built.dtype.kind != "c":
            return Convolution(kernel=built.kernel, mode=built.mode), (1,) * axes
    elif type(built) is Downsample and max(built.factors[axes:], default=1) == 1:
        factors = (*built.factors, *[1] * axes)[:axes]
        return Downsample(factor=factors, method=built.method), factors
    elif type(built) is Composed:
        outer, inner = (_without_shape(part, axes) for part in (built.outer, built.inner))
        if outer is not None and inner is not None:
            return Composed(outer[0], inner[0]), tuple(np.multiply(outer[1], inner[1]).tolist())
    return None


def _factors(observed: Collection, targets: Collection, channels: int) -> Shape:
    """Return the targets' size over the inputs', judged by the largest pair."""
    index = max(range(min(len(observed), len(targets))), key=lambda i: min(observed.shapes[i]))
    given, wanted = observed.shapes[index], targets.shapes[index]
    axes = len(wanted) - bool(channels)
    if len(given) != len(wanted) or given[axes:] != wanted[axes:]:
        raise ValueError(
            f"pair {index} has an input of shape {given} and a target of shape {wanted}. "
            "A local map needs the same axes and channels on both sides."
        )
    return tuple(max(1, round(wanted[axis] / given[axis])) for axis in range(axes))


def _noise(value: Any, operator: Operator | None, channels: int) -> Noise:
    if isinstance(value, PoissonNoise):
        noise = Noise.poisson(value)
    else:
        deviation = np.asarray(0.0 if value is None else value)
        is_valid = deviation.dtype.kind in "iuf" and deviation.shape in ((), (channels or -1,))
        if not (is_valid and np.isfinite(deviation).all() and (deviation >= 0).all()):
            raise ValueError(
                f"noise is {value!r}, but must be a standard deviation of zero or more, one for "
                "each channel, or a PoissonNoise."
            )
        noise = Noise(deviation.astype(float))
    if operator is None and not (noise.deviation.any() or noise.gain):
        raise ValueError(
            "there is nothing to undo. Give the noise's standard deviation or an operator, or fit "
            "from pairs of observed and clean samples."
        )
    return noise
