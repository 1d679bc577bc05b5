"""The tree that sends each patch to its expert.

The root splits by energy and by brightness. Each further level picks the likeliest of a few
zero-mean Gaussians, in the patches' leading principal components.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import ceil, log
from typing import NamedTuple

import numpy as np

from rankmap._data.arrays import Array
from rankmap._local.patches import Patches

COMPONENTS = 32
MOST_CHILDREN = 8
ROUNDS = 6
"""Of hard EM, for each node."""
NODE_SAMPLES = 6000
"""More patches than this do not improve a node's Gaussians."""
_BLOCK = 1024
"""This many patches stay in the cache between the steps of routing."""


def groups(labels: Array, count: int) -> Iterator[tuple[int, Array]]:
    """Yield each label that occurs, with the places where it does."""
    order = np.argsort(labels, kind="stable")  # A radix sort, for 16-bit labels.
    start = 0
    for label, stop in enumerate(np.bincount(labels, minlength=count).cumsum().tolist()):
        if stop > start:
            yield label, order[start:stop]
        start = stop


class Level(NamedTuple):
    """Child c of node n costs ``‖whiteners[n, c] @ features‖² + offsets[n, c]``."""

    whiteners: Array
    offsets: Array

    def choose(self, node: int, features: Array) -> Array:
        """Return the cheapest child for each row of features."""
        children, rank, size = self.whiteners[node].shape
        whitened = self.whiteners[node].reshape(-1, size) @ features.T
        whitened = whitened.reshape(children, rank, -1)
        costs = np.einsum("crn,crn->cn", whitened, whitened)
        costs += self.offsets[node, :, None]
        return costs.argmin(axis=0)


@dataclass(frozen=True, eq=False)
class Router:
    basis: Array
    """Its columns give a patch's features, and last its brightness."""
    energy_edges: Array
    brightness_edges: Array
    levels: tuple[Level, ...] = ()

    @property
    def sizes(self) -> list[int]:
        """The number of nodes at each depth, from the root to the leaves."""
        first = (len(self.energy_edges) + 1) * (len(self.brightness_edges) + 1)
        return [1, first, *(level.offsets.size for level in self.levels)]

    def pruned(self, depth: int) -> Router:
        if depth:
            return replace(self, levels=self.levels[: depth - 1])
        return Router(self.basis, self.energy_edges[:0], self.brightness_edges[:0])

    def route(self, patches: Patches | Array) -> Array:
        """Return each patch's leaf."""
        labels = np.zeros(len(patches), np.uint16)
        if self.sizes[-1] == 1:
            return labels
        features = np.empty((len(patches), self.basis.shape[1] - 1), np.float32)
        axes, mean = np.ascontiguousarray(self.basis[:, :-1]), self.basis[:, -1].copy()
        for start in range(0, len(patches), _BLOCK):
            block = slice(start, start + _BLOCK)
            rows = patches[block]
            np.matmul(rows, axes, out=features[block])
            if len(self.brightness_edges):
                labels[block] = _bins(rows @ mean, self.brightness_edges)
        labels *= len(self.energy_edges) + 1
        labels += _bins(_energies(features), self.energy_edges)
        for level in self.levels:
            labels = _descend(level, features, labels)
        return labels


def _energies(features: Array) -> Array:
    return np.einsum("ij,ij->i", features, features)


def _bins(values: Array, edges: Array) -> Array:
    return (values > edges[:, None]).sum(axis=0, dtype=np.uint16)


def _descend(level: Level, features: Array, labels: Array) -> Array:
    nodes, children = level.offsets.shape
    below = np.empty_like(labels)
    for node, members in groups(labels, nodes):
        for start in range(0, len(members), _BLOCK):
            block = members[start : start + _BLOCK]
            below[block] = level.choose(node, features.take(block, axis=0))
    return labels * children + below


class Branching(NamedTuple):
    """How many ways a tree splits."""

    brightness: int
    energy: int
    children: tuple[int, ...]


def branching_for(experts: int, by_brightness: bool) -> Branching:
    """Return a tree with at most this many leaves, and nearly as many."""
    is_small = experts < 48
    brightness = min(experts, 3 if is_small else 4) if by_brightness else 1
    energy = min(experts // brightness, (4 if is_small else 8) // (1 + by_brightness))
    left, children = experts // (brightness * energy), []
    for remaining in range(ceil(log(left, MOST_CHILDREN) - 1e-9), 0, -1):
        children.append(round(left ** (1 / remaining)))
        left //= children[-1]
    return Branching(brightness, energy, tuple(children))


def fit_router(
    patches: Array, channels: int, branching: Branching, rng: np.random.Generator
) -> Router:
    """Return a tree for patches like these, which are rows in random order."""
    size = patches.shape[1]
    centring = np.eye(size) - np.kron(np.ones((size // channels,) * 2), np.eye(channels)) / (
        size // channels
    )
    centred = patches[: 8 * NODE_SAMPLES] @ centring.astype(np.float32)
    axes = np.linalg.eigh((centred.T @ centred).astype(float))[1][:, ::-1]
    axes = centring @ axes[:, : max(1, min(COMPONENTS, size - channels))]
    basis = np.column_stack([axes, np.full(size, 1 / size)]).astype(np.float32)
    features = patches @ basis[:, :-1]
    router = Router(
        basis,
        _edges(_energies(features), branching.energy),
        _edges(patches @ basis[:, -1], branching.brightness),
    )
    labels = router.route(patches)
    for children in branching.children:
        nodes, rank = router.sizes[-1], features.shape[1]
        level = Level(
            np.zeros((nodes, children, rank, rank), np.float32),
            np.zeros((nodes, children), np.float32),
        )
        for node, members in groups(labels, nodes):
            _fit_node(level, node, features[members[:NODE_SAMPLES]], rng)
        router = replace(router, levels=(*router.levels, level))
        labels = _descend(level, features, labels)
    return router


def _edges(values: Array, bins: int) -> Array:
    return np.quantile(values, np.arange(1, bins) / bins).astype(np.float32)


def _fit_node(level: Level, node: int, features: Array, rng: np.random.Generator) -> None:
    """Set a node's Gaussians by hard EM."""
    children, (count, size) = level.offsets.shape[1], features.shape
    pooled = (features.T @ features).astype(float) / count
    # Rounding leaves features of about 1e-7 in a patch that is flat.
    pooled += (1e-4 * pooled.trace() / size + 1e-12) * np.eye(size)
    seeds = features[rng.integers(count, size=children)]
    seeds = seeds / np.sqrt(_energies(seeds) + 1e-12)[:, None]
    labels = abs(features @ seeds.T).argmax(axis=1)
    for _ in range(ROUNDS):
        counts = np.bincount(labels, minlength=children)
        parts = (features[labels == child] for child in range(children))
        scatters = np.array([part.T @ part for part in parts], float)
        roots = np.linalg.cholesky((scatters + size * pooled) / (counts + size)[:, None, None])
        level.whiteners[node] = np.linalg.inv(roots)
        level.offsets[node] = 2 * np.log(np.diagonal(roots, axis1=1, axis2=2)).sum(axis=1)
        labels = level.choose(node, features)
