"""Growing the tree that routes patches.

Each node clusters the *targets'* patches, since their covariance is what sets the best linear map.
It then learns to tell those clusters apart from the estimate's patches, by quadratic discriminant
analysis.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from math import ceil, log
from typing import NamedTuple

import numpy as np

from rankmap._data.arrays import Array
from rankmap._data.blas import serial_blas
from rankmap._local.routing import Level, Router, cheapest, energies, groups
from rankmap._local.workers import in_parallel

FILTERS = 12
"""A child is known by this many of the directions in which it differs most from its node."""
MOST_CHILDREN = 5
ROUNDS = 8
"""Of hard EM, for each node."""
NODE_SAMPLES = 16_000
"""More patches than this do not improve a node."""
_EARLY_SAMPLES = 3000


class Branching(NamedTuple):
    """How many ways a tree splits."""

    brightness: int
    energy: int
    children: tuple[int, ...]

    @classmethod
    def of(cls, experts: int, by_brightness: bool) -> Branching:
        """Return a tree with at most this many leaves, and nearly as many."""
        brightness = min(experts, 5) if by_brightness else 1
        energy = min(experts // brightness, 4)
        left, children = experts // (brightness * energy), []
        for remaining in range(ceil(log(left, MOST_CHILDREN) - 1e-9), 0, -1):
            children.append(round(left ** (1 / remaining)))
            left //= children[-1]
        return cls(brightness, energy, tuple(children))


@serial_blas()
def principal_axes(patches: Array, channels: int, count: int) -> Array:
    """Return as columns the leading principal axes of patches, less each channel's mean."""
    places = patches.shape[1] // channels
    centring = np.kron(np.eye(places) - 1 / places, np.eye(channels))
    centred = patches[: 2 * NODE_SAMPLES] @ centring.astype(np.float32)
    axes = np.linalg.eigh((centred.T @ centred).astype(float))[1][:, ::-1]
    return (centring @ axes[:, : max(1, min(count, len(centring) - channels))]).astype(np.float32)


def fit_router(
    patches: Array, targets: Array, basis: Array, branching: Branching, rng: np.random.Generator
) -> Router:
    """Return a tree for patches like these, which are rows in random order, with their targets."""
    with serial_blas():
        features, wanted = patches @ basis, targets @ basis
    router = Router(
        basis,
        _edges(energies(features), branching.energy),
        _edges(patches.mean(axis=1), branching.brightness),
    )
    labels = router.route(patches)

    @serial_blas()
    def node(children: int, job: tuple[Array, np.random.Generator]) -> tuple[Array, Array, Array]:
        members = job[0][:NODE_SAMPLES]
        clusters = _cluster(wanted.take(members, axis=0), children, job[1])
        return _discriminant(features.take(members, axis=0), clusters, children)

    for children in branching.children:
        found, nodes = dict(groups(labels)), router.sizes[-1]
        members = [found.get(label, np.zeros(1, int)) for label in range(nodes)]
        jobs = list(zip(members, rng.spawn(nodes), strict=True))
        parts = zip(*in_parallel(partial(node, children), jobs), strict=True)
        level = Level(*(np.array(part, np.float32, order="C") for part in parts))
        router = replace(router, levels=(*router.levels, level))
        labels = level.descend(features, labels)
    return router


def _edges(values: Array, bins: int) -> Array:
    return np.quantile(values, np.arange(1, bins) / bins).astype(np.float32)


def _whitener(features: Array) -> Array:
    """Return the matrix W for which the rows of ``features @ W`` have unit covariance."""
    pooled = (features.T @ features).astype(float) / len(features)
    # Rounding leaves features of about 1e-7 in a patch that is flat.
    pooled += (1e-4 * pooled.trace() / len(pooled) + 1e-12) * np.eye(len(pooled))
    return np.linalg.inv(np.linalg.cholesky(pooled)).T.astype(np.float32)


def _covariances(white: Array, labels: Array, count: int) -> Array:
    """Return each cluster's covariance, shrunk toward the identity."""
    size = white.shape[1]
    covariances = np.tile(np.eye(size), (count, 1, 1))
    for label, members in groups(labels):
        rows = white.take(members, axis=0)
        covariances[label] = (rows.T @ rows + size * np.eye(size)) / (len(rows) + size)
    return covariances


def _cluster(features: Array, count: int, rng: np.random.Generator) -> Array:
    """Return each row's cluster, in a mixture of zero-mean Gaussians fitted by hard EM."""
    seeds = features[rng.integers(len(features), size=count)]
    white, size = features @ _whitener(features), features.shape[1]
    first = features[:_EARLY_SAMPLES]
    labels = cheapest(-abs(seeds / np.sqrt(energies(seeds) + 1e-12)[:, None] @ first.T))
    sums = np.eye(count, dtype=np.float32).repeat(size, axis=0)
    for remaining in range(ROUNDS, 0, -1):
        roots = np.linalg.cholesky(_covariances(white, labels, count))
        filters = np.linalg.inv(roots.astype(np.float32)).reshape(-1, size).T.copy()
        volumes = 2 * np.log(np.diagonal(roots, axis1=1, axis2=2)).sum(axis=1)
        rows = white if remaining <= 3 else white[:_EARLY_SAMPLES]
        level = Level(filters[None], sums[None], volumes[None].astype(np.float32))
        labels = level.descend(rows, np.zeros(len(rows), np.uint16))
    return labels


def _discriminant(features: Array, labels: Array, count: int) -> tuple[Array, Array, Array]:
    """Return one node of a `Level`: twice the negative log posterior, less what children share."""
    whitener = _whitener(features)
    variances, axes = np.linalg.eigh(_covariances(features @ whitener, labels, count))
    kept = np.argsort(-abs(np.log(variances)), axis=1)[:, :FILTERS]
    variances = np.take_along_axis(variances, kept, axis=1)
    filters = np.hstack(list(whitener @ np.take_along_axis(axes, kept[:, None], axis=2)))
    mixes = np.eye(count)[:, :, None] * (1 / variances - 1)
    offsets = np.log(variances).sum(axis=1) - 2 * np.log(np.bincount(labels, minlength=count) + 1)
    return filters, mixes.reshape(count, -1).T, offsets
