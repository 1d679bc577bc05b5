"""The error on samples that are left out of a fit from clean samples, with no refit for each.

The samples are rows of a ridge regression. Leaving a group of them out turns their residuals r
into ``(I - H)⁻¹ r``, where H is their block of the hat matrix. The noise needs no such correction,
since its moments are known.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rankmap._data.arrays import Array, adjoint, column_squares, weighted_squares
from rankmap._fit.factorise import Factorisation, factorise
from rankmap._fit.posed import Posed
from rankmap._linalg import lapack
from rankmap._linalg.tolerances import CANCELLATION, SOLVE_RESOLUTION
from rankmap._maps.filters import Filter
from rankmap._maps.inversion import inverse_scales
from rankmap._moments.statistics import Statistics

_MOST_ROWS = 512
_MOSTLY = 0.8
"""Replicates matter once fewer than this share of the distinct samples are independent."""
_BLOCK = 32


class HeldOut(NamedTuple):
    """Some of the kept samples, with their groups whole."""

    mix: Array
    """Each as a combination of the rows of the square-root factor, so it needs no operator."""
    weights: Array
    groups: list[Array]
    """For each size of group, a matrix with the numbers of one group's samples in each row."""

    @classmethod
    def of(cls, statistics: Statistics, root: Array) -> HeldOut | None:
        if (kept := statistics.examples) is None or not root.any():
            return None
        has_replicates = statistics.independent_count < _MOSTLY * statistics.distinct
        if has_replicates and kept.share(statistics.samples) < 1:
            return None  # A group's replicates that were not kept could not be left out with it.
        labels, counts = statistics.groups, np.bincount(statistics.groups)
        index = np.flatnonzero((np.cumsum(counts) - counts)[labels] < _MOST_ROWS)
        index = index[np.argsort(labels[index], kind="stable")]
        sizes = counts[labels[index]]
        groups = [np.flatnonzero(sizes == size).reshape(-1, size) for size in np.unique(sizes)]

        scales = inverse_scales(np.sqrt(column_squares(root)))
        root, centred = root * scales, kept.rows(index)
        centred -= statistics.mean
        centred *= scales
        kernel = root @ adjoint(root)
        upper = lapack.cholesky(kernel, CANCELLATION * kernel.trace().real)
        assert upper is not None
        whitened = lapack.solve_upper(upper, root @ adjoint(centred), transposed=True)
        mix = adjoint(lapack.solve_upper(upper, whitened))
        return cls(mix, kept.weights[index], groups)

    def blocks(self, first: Array, second: Array, index: Array) -> Array:
        """Return the groups' blocks of ``first secondᴴ``, with each column times its weight."""
        return first[index] @ second[index].conj().swapaxes(1, 2) * self.weights[index][:, None]

    def corrected(self, residuals: Array, complements: list[Array]) -> Array:
        """Return the held-out residuals, as rows whose squares sum to the mean squared error.

        They take the place of ``residuals``.
        """
        result = residuals.astype(np.result_type(residuals, *complements), copy=False)
        scales = np.sqrt(self.weights / self.weights.sum())
        for index, complement in zip(self.groups, complements, strict=True):
            if index.shape[1] == 1:
                shares = complement.real[:, 0]
                scales[index] /= np.where(shares > 0, shares, 1.0)
            else:
                result[index] = np.linalg.pinv(complement) @ result[index]
        result *= scales[:, None]
        return result


@dataclass(frozen=True, eq=False, kw_only=True)
class PosedSignal(Posed):
    """Its rows are the mean if there is no offset, the samples, the prior's modes, and noise."""

    samples: int | None
    """The number of rows from the samples. None means that there are no others."""
    shrinkage: float = 0.0
    noise_rows: int = 0
    root: Array | None = None
    """The samples' square-root factor, where kept rows may be left out."""
    unmodelled: float = 0.0
    """The squared error of each output that the rows do not account for."""
    leak: float = 0.0
    """The part of the ridge that stands for the omitted modes, and not for the noise."""
    passthrough: Filter | None = None
    """The filter for the part of an input that the rows do not explain."""
    passthrough_variance: Array | None = None
    """Each output's held-out squared error with that filter."""

    def passing(self, passthrough: Filter, variance: Array) -> PosedSignal:
        chosen = self.chosen | {"passthrough": float(np.mean(passthrough.gains))}
        return replace(self, passthrough=passthrough, passthrough_variance=variance, chosen=chosen)

    def through(self, passthrough: Filter, rows: Array) -> Array:
        """Return the filter of inputs, which may stand as real and imaginary parts."""
        if not self.is_real:
            return passthrough(rows)
        return passthrough(np.ascontiguousarray(rows).view(complex)).real

    def factorise(self, rank: int | None) -> Factorisation:
        if self.passthrough is None:
            return super().factorise(rank)
        found = factorise(self.least_squares, self.ridge, None, searched=True)
        # The filter acts on the whole input, so the product takes back what the rows explain.
        turned, weights = self.least_squares.spectrum.factors(self.ridge)
        kept = self.least_squares.spectrum.filters(self.ridge)[0]
        for start in range(0, len(weights), _BLOCK):
            part = slice(start, start + _BLOCK)
            axes = self.least_squares.in_units(adjoint(turned[:, part]))
            weights[part] -= kept[part, None] * self.through(self.passthrough, axes)
        found = found._replace(squares=None, product=[turned, weights], filter=self.passthrough)
        return self.per_sample(found)

    @property
    def sample_rows(self) -> slice:
        if self.samples is None:
            return slice(0, len(self.least_squares.rows.inputs))
        return slice(not self.affine, (not self.affine) + self.samples)

    @cached_property
    def held_out(self) -> HeldOut | None:
        if self.root is None or self.shrinkage == 1:
            return None
        return HeldOut.of(self.statistics, self.root)

    @property
    def is_centred(self) -> bool:
        """Whether samples are held out as differences from the mean, even with no offset.

        The prior takes no weight from the mean, which would go on holding each of the samples.
        """
        return self.affine or self.shrinkage > 0

    def queries(self, rows: Array) -> Array:
        """Return what ``rows`` are for the held-out samples, at their own weight of one."""
        assert self.held_out is not None
        found = self.held_out.mix @ rows[self.sample_rows] / math.sqrt(1 - self.shrinkage)
        return found if self.is_centred else found + rows[0] / math.sqrt(self.statistics.count)

    def complement(self, whitened: Array, index: Array, shrinkage: float) -> Array:
        """Return blocks of ``I - H``, from the held-out samples' whitened inputs."""
        assert self.held_out is not None
        offset = self.is_centred * self.held_out.weights[index][:, None] / self.statistics.count
        hat = (1 - shrinkage) * self.held_out.blocks(whitened, whitened, index)
        return np.eye(index.shape[1]) - offset - hat

    def left_out(self, ridge: float, targets: Array | None = None) -> tuple[Array, float]:
        """Return held-out residuals, and the mean leverage of a new sample.

        The squares of the residuals sum to each output's mean squared error. ``targets`` replace
        the problem's own.
        """
        spectrum, rows = self.least_squares.spectrum, self.least_squares.rows
        svd, statistics = spectrum.svd, self.statistics
        left = svd.left
        if len(left) < len(rows.inputs):
            left = rows.inputs @ svd.right.dense_adjoint() / svd.values
        coordinates = spectrum.coordinates if targets is None else adjoint(left) @ targets
        targets = rows.targets if targets is None else targets
        # Where the fit interpolates, the residuals and the complement vanish, but have a limit.
        least = SOLVE_RESOLUTION * svd.values[-1] ** 2 if len(svd.values) else 0.0
        kept, discarded = spectrum.filters(max(ridge, least))
        interpolates = len(svd.values) == len(left)

        def residuals(along: Array, wanted: Array) -> Array:
            if interpolates:
                return (along * discarded) @ coordinates
            return wanted - (along * kept) @ coordinates

        own = slice(self.sample_rows.stop)
        leverage = column_squares(left[own]) @ kept
        count = max(statistics.independent_count, np.ceil(leverage - 1e-9) + self.affine)
        freedom = 1 - (self.affine + leverage) / count
        freedom = freedom if freedom > 0 else 1.0
        if (held := self.held_out) is None:  # The mean leverage stands in for each sample's.
            found = residuals(left[own], targets[own]) / (freedom * math.sqrt(statistics.count))
            found[self.sample_rows] /= math.sqrt(1 - self.shrinkage)
            return found, 1 / freedom - 1
        along = self.queries(left)
        are_independent = len(left[self.sample_rows]) + 1 >= statistics.distinct
        if interpolates and self.is_centred and are_independent:
            shares = (1 - self.shrinkage) * discarded
            complements = [held.blocks(along * shares, along, index) for index in held.groups]
        else:
            whitened = along * np.sqrt(kept)
            complements = [self.complement(whitened, each, self.shrinkage) for each in held.groups]
        wanted = targets[:0] if interpolates else self.queries(targets)
        found = held.corrected(residuals(along, wanted), complements)
        if self.is_centred and not self.affine:
            found = np.vstack([found, residuals(left[:1], targets[:1]) / statistics.count**0.5])
        return found, 1 / freedom - 1

    @cached_property
    def noise_variance(self) -> Array:
        """The squared error that the noise causes in each output, at full rank."""
        spectrum, targets = self.least_squares.spectrum, self.least_squares.rows.targets
        kept, discarded = spectrum.filters(self.ridge)
        share = 1 - self.leak / (self.ridge or 1.0)
        found = weighted_squares(share * kept * discarded, spectrum.coordinates)
        if self.noise_rows:
            part = slice(len(targets) - self.noise_rows, None)
            found += column_squares((spectrum.svd.left[part] * kept) @ spectrum.coordinates)
        return found / self.statistics.count
