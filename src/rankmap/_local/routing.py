"""The tree that sends each patch to its expert.

The root splits by energy, and by brightness if that helps. Each further level picks the likeliest
of a few zero-mean Gaussians, in the patches' leading principal components.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from rankmap._data.arrays import Array
from rankmap._data.blas import serial_blas
from rankmap._local.patches import Patches

BLOCK = 1024
"""This many patches stay in the cache from one step to the next."""


def runs(labels: Array) -> tuple[Array, list[tuple[int, int, int]]]:
    """Return the order that sorts the labels, and each label with where it starts and stops there.

    No run crosses a multiple of `BLOCK`.
    """
    order = np.argsort(labels, kind="stable")  # A radix sort, for 16-bit labels.
    stops = np.sort(np.append(np.bincount(labels).cumsum(), np.arange(0, len(labels), BLOCK)))
    stops = stops[np.append(True, stops[1:] > stops[:-1])]
    firsts = labels[order[stops[:-1]]]
    return order, list(zip(firsts.tolist(), stops[:-1].tolist(), stops[1:].tolist(), strict=True))


def groups(labels: Array) -> Iterator[tuple[int, Array]]:
    """Yield each label that occurs, with the places where it does."""
    order, start = np.argsort(labels, kind="stable"), 0
    for label, stop in enumerate(np.bincount(labels).cumsum().tolist()):
        if stop > start:
            yield label, order[start:stop]
        start = stop


def energies(features: Array) -> Array:
    return np.einsum("ij,ij->i", features, features)


def cheapest(costs: Array) -> Array:
    """Return ``costs.argmin(axis=0)``, which NumPy is slow at for a few long rows."""
    least, choice = costs[0].copy(), np.zeros(costs.shape[1], np.uint16)
    for index, row in enumerate(costs[1:], 1):
        np.maximum(choice, (row < least) * np.uint16(index), out=choice)
        np.minimum(least, row, out=least)
    return choice


class Level(NamedTuple):
    """At node n, the children's costs are ``(features @ filters[n])² @ mixes[n] + offsets[n]``."""

    filters: Array
    mixes: Array
    offsets: Array

    @serial_blas()
    def descend(self, features: Array, labels: Array) -> Array:
        """Return the cheapest child of each patch's node."""
        order, parts = runs(labels)
        costs = np.empty((len(labels), self.offsets.shape[1]), np.float32)
        for node, start, stop in parts:
            if start % BLOCK == 0:
                first, block = start, features.take(order[start : start + BLOCK], axis=0)
            responses = block[start - first : stop - first].dot(self.filters[node])
            responses *= responses
            responses.dot(self.mixes[node], out=costs[start:stop])
        totals = self.offsets.T.repeat(np.bincount(labels, minlength=len(self.offsets)), axis=1)
        totals += costs.T
        children = np.empty_like(labels)
        children[order] = cheapest(totals)
        return labels * len(totals) + children


@dataclass(frozen=True, eq=False)
class Router:
    basis: Array
    """Its columns give a patch's features."""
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

    @serial_blas()  # The products are too small to share among threads.
    def route(self, patches: Patches | Array) -> Array:
        """Return each patch's leaf."""
        labels = np.zeros(len(patches), np.uint16)
        if self.sizes[-1] == 1:
            return labels
        features = np.empty((len(patches), self.basis.shape[1]), np.float32)
        mean = np.full(len(self.basis), 1 / len(self.basis), np.float32)
        for start in range(0, len(patches), BLOCK):
            block = slice(start, start + BLOCK)
            rows = patches[block]
            np.matmul(rows, self.basis, out=features[block])
            if len(self.brightness_edges):
                labels[block] = _bins(rows @ mean, self.brightness_edges)
        labels *= len(self.energy_edges) + 1
        labels += _bins(energies(features), self.energy_edges)
        for level in self.levels:
            labels = level.descend(features, labels)
        return labels


def _bins(values: Array, edges: Array) -> Array:
    return (values > edges[:, None]).sum(axis=0, dtype=np.uint16)
