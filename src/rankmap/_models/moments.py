"""Mergeable statistics of samples or of pairs, and their file."""

from __future__ import annotations

import math
import os
from dataclasses import replace
from typing import Any

import numpy as np

from rankmap._data import arrays
from rankmap._data.arrays import Array, Shape, adjoint
from rankmap._data.left_out import marked
from rankmap._data.memory import require_memory
from rankmap._data.samples import Batch, Samples
from rankmap._data.space import Space, label_record
from rankmap._gaps.left_out import leaving_out
from rankmap._io import container
from rankmap._linalg import lapack
from rankmap._moments.gather import Copies, require_room
from rankmap._moments.gathered import Gathered
from rankmap._moments.scatter import Gram, SquareRoot
from rankmap._moments.statistics import POPULATION, Statistics


def _scrambled(statistics: Statistics) -> Statistics:
    """Rotate a square root's rows at random. The sums stay, and the samples cannot be read off."""
    root = statistics.scatter
    if not isinstance(root, SquareRoot):
        return statistics
    rotation, _ = np.linalg.qr(np.random.default_rng().standard_normal((root.height, root.height)))
    rows = rotation @ np.vstack(root.blocks)  # Unlike `root.rows`, this copy is not kept.
    return replace(statistics, scatter=replace(root, blocks=(rows,)))


def _add_backward(first: Statistics, second: Statistics) -> Statistics:
    if len(first.spaces) == len(second.spaces):
        return first + second
    return first.without_targets() + second.without_targets()


def _root_of_covariance(covariance: Array) -> Array:
    """Return rows R with ``RᴴR = conj(covariance)``, which may be singular."""
    deviations = np.sqrt(np.abs(covariance.diagonal()))
    scales = np.where(deviations > 0, deviations, 1.0)
    correlation = covariance.astype(np.result_type(covariance, float)) / scales / scales[:, None]
    precision = np.finfo(covariance.dtype if covariance.dtype.kind in "fc" else float).eps
    values, vectors = lapack.eigh(correlation.conj())
    slack = math.sqrt(precision)
    if np.abs(correlation - adjoint(correlation)).max() > slack or values[-1] < -slack * values[0]:
        raise ValueError("covariance must be symmetric and positive semidefinite.")
    used = values > 4 * math.sqrt(len(values)) * precision * values[0]
    return adjoint(vectors[:, used] * np.sqrt(values[used])) * deviations


class Moments:
    """The count, means and covariances of samples, or of pairs of samples.

    They are all that a fit needs, and ``fit`` takes them in place of samples. ``a + b`` gives the
    moments of both sets together. They hold a Gram matrix or a square root of one, and never the
    samples, though with fewer samples than dimensions their span shows.

    Parameters
    ----------
    mean : array
        A known mean, shaped like one sample.
    covariance : array of shape (size, size)
        ``E[(x - mean) (x - mean)ᴴ]`` of the flattened samples. It may be singular.
    count : float, optional
        How many samples these came from, with the covariance divided by it. By default they are
        taken as exact.

    Examples
    --------
    >>> first, second = Moments.from_samples([[0.0], [2.0]]), Moments.from_samples([[4.0]])
    >>> (first + second).mean
    array([2.])
    """

    _directions: tuple[Statistics, ...]
    """For the regression of y on X and, for pairs, of X on y or else of y alone."""

    def __init__(self, mean: Any, covariance: Any, count: float | None = None) -> None:
        mean, covariance = np.atleast_1d(arrays.to_numpy(mean)), arrays.to_numpy(covariance)
        if covariance.shape != (mean.size, mean.size):
            raise ValueError(
                f"covariance has shape {covariance.shape}, but the mean has {mean.size} values. "
                f"Give a matrix of shape {(mean.size, mean.size)}."
            )
        if not (np.isfinite(mean).all() and np.isfinite(covariance).all()):
            raise ValueError("mean and covariance must hold no NaN or infinity.")
        if count is not None and not 0 < count < math.inf:
            raise ValueError(f"count is {count}, but must be positive, or None for exact moments.")
        count = POPULATION if count is None else float(count)
        dtype = np.result_type(mean, covariance, float)
        rows = math.sqrt(count) * _root_of_covariance(covariance).astype(dtype)
        space, flat = Space(mean.shape), mean.astype(dtype).ravel()
        self._directions = (
            Statistics((space,), count, flat, SquareRoot.of(rows, mean.size), count),
        )

    @classmethod
    def _of(cls, directions: tuple[Statistics, ...]) -> Moments:
        moments = cls.__new__(cls)
        moments._directions = tuple(each.without_rows() for each in directions)
        return moments

    @classmethod
    def from_samples(cls, X: Any, y: Any = None, *, sample_weight: Any = None) -> Moments:
        """Return the moments of samples ``X``, or of pairs ``(X, y)``, as a fit would."""
        targets = None if y is None else Samples.of(y, "y", scalars=True)
        batch = Batch.of(Samples.of(X, "X"), targets, sample_weight)
        copies = Copies(3, 0, 5) if y is None else Copies(6, 6, 10)
        require_room(batch, len(batch), copies)  # Before the first sample is read.
        return cls._of(Gathered.of(leaving_out(batch), None if y is None else "pairs").directions)

    def _scrambled(self) -> tuple[Statistics, ...]:
        """Return the statistics in the form in which they may leave the process."""
        return tuple(map(_scrambled, self._directions))

    def __getstate__(self) -> dict[str, Any]:
        return {"_directions": self._scrambled()}

    def __add__(self, other: Moments) -> Moments:
        if not isinstance(other, Moments):
            return NotImplemented
        if math.inf in (self.count, other.count):
            raise ValueError("exact moments cannot be merged. Build them with a count.")
        pairs = zip(self._directions, other._directions, strict=False)
        first, *others = pairs
        return self._of((first[0] + first[1], *(_add_backward(*pair) for pair in others)))

    def __radd__(self, other: int) -> Moments:
        return self if other == 0 else NotImplemented  # So that sum() works.

    @property
    def count(self) -> float:
        """The number of samples, or their total weight. It is infinite for exact moments."""
        count = self._directions[0].count
        return math.inf if count >= POPULATION else count

    @property
    def shape(self) -> Shape:
        """The shape of one sample of ``X``."""
        return self._directions[0].spaces[0].shape

    @property
    def target_shape(self) -> Shape | None:
        """The shape of one sample of ``y``, or None."""
        return next((space.shape for space in self._directions[0].spaces[1:]), None)

    def _mean(self, side: int) -> Array:
        statistics = self._directions[0]
        space, flat = statistics.spaces[side], np.split(statistics.mean, [statistics.inputs])[side]
        return marked(flat, space.left_out).reshape(space.shape).copy()

    @property
    def mean(self) -> Array:
        """The mean of ``X``, shaped like one sample."""
        return self._mean(0)

    @property
    def target_mean(self) -> Array | None:
        """The mean of ``y``, or None."""
        return None if self.target_shape is None else self._mean(1)

    def _products(self) -> list[Array]:
        statistics = self._directions[0]
        size = statistics.inputs
        require_memory(2 * size * statistics.mean.nbytes, "the covariance", "Fits do not need it.")
        return np.split(statistics.scatter.gram().products.T / statistics.count, [size])

    @property
    def covariance(self) -> Array:
        """The covariance of the flattened ``X``, divided by the count."""
        return self._products()[0]

    @property
    def cross_covariance(self) -> Array | None:
        """``E[(y - mean) (x - mean)ᴴ]``, of shape (targets, inputs), or None."""
        return None if self.target_shape is None else self._products()[1]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the moments to a safetensors file."""
        tensors: dict[str, Any] = {}
        for prefix, statistics in zip(("forward", "backward"), self._scrambled(), strict=False):
            scatter = statistics.scatter
            parts: dict[str, Any] = (
                {"products": scatter.products, "target_squares": scatter.target_squares}
                if isinstance(scatter, Gram)
                else {"rows": scatter.rows, "rest": scatter.rest}
            )
            parts["mean"] = statistics.mean
            tensors |= container.prefixed(prefix, parts)
        first = self._directions[0]
        spaces = [{"shape": space.shape, "names": space.names} for space in first.spaces]
        labels, coordinates = label_record(first.spaces)
        header = {
            "content": "moments",
            "count": first.count,
            "samples": first.samples,
            "spaces": spaces,
            **labels,
        }
        container.write(path, header, tensors | coordinates)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Moments:
        """Return the moments that `save` wrote."""
        return cls._in_file(path, *container.read(path))

    @classmethod
    def _in_file(
        cls, path: str | os.PathLike[str], header: dict[str, Any], tensors: dict[str, Array]
    ) -> Moments:
        def direction(prefix: str, spaces: tuple[Space, ...]) -> Statistics:
            parts = container.under(prefix, tensors)
            spaces = spaces[:1] if len(parts["mean"]) == spaces[0].size else spaces
            scatter = (
                Gram(parts["products"], parts["target_squares"])
                if "products" in parts
                else SquareRoot((parts["rows"],), spaces[0].size, parts["rest"])
            )
            size, width = spaces[0].size, sum(space.size for space in spaces)
            shapes: dict[str, Any] = {
                "mean": (width,),
                "products": (size, width),
                "rows": (None, width),
            }
            shapes |= dict.fromkeys(["target_squares", "rest"], (width - size,))
            container.require_sound(path, parts, shapes)
            # Files with no number of samples may hold a hash of each distinct one.
            samples = header.get("samples", len(parts.get("fingerprints", ())) or header["count"])
            return Statistics(spaces, header["count"], parts["mean"], scatter, float(samples))

        with container.parsing(path):
            if header["content"] != "moments":
                raise ValueError(
                    f"{path} holds a model, not statistics. Open it with rankmap.load."
                )
            spaces = tuple(
                Space.restore(space["shape"], space["names"], side, header, tensors)
                for side, space in enumerate(header["spaces"])
            )
            backward = (direction("backward", spaces[::-1]),) if "backward.mean" in tensors else ()
            return cls._of((direction("forward", spaces), *backward))

    def __repr__(self) -> str:
        targets = "" if self.target_shape is None else f" paired with {self.target_shape}"
        return f"<Moments of {self.count:,.12g} samples of shape {self.shape}{targets}>"
