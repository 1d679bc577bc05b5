"""A factor model of images and spectra, in which neighbours share what the factors leave.

That residual, in units of its own spread, has the sparse precision ``Q = a + b L + c L²``, where L
is the grid's Laplacian. With c alone, and no factors, this would be biharmonic inpainting.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property, reduce
from typing import Any

import numpy as np
import scipy

from rankmap._data.arrays import Array, Shape, column_squares
from rankmap._gaps.gaussian import LowRank, probes
from rankmap._gaps.patterns import Group
from rankmap._maps.filters import cosine_transform
from rankmap._maps.inversion import inverse_scales

_WORTHWHILE = 0.05
"""Neighbours must lower the logarithm of the residual's variance by this much."""
_MOST_STIFF = 1e6
_SOME = 64
"""This many rows show the residual's spectrum well enough for three numbers."""


@dataclass(frozen=True, eq=False)
class Smooth(LowRank):
    stiffness: Array = field(kw_only=True)
    """a, b and c."""
    grid: Array = field(kw_only=True)
    """The length of each axis."""

    @cached_property
    def _coupling(self) -> Any:
        """Q. A constant entry, such as land, is nobody's neighbour."""
        sizes = map(int, self.grid[::-1])
        lines: list[Any] = [scipy.sparse.diags([1.0, 1.0], [-1, 1], (n, n)) for n in sizes]
        varies = scipy.sparse.diags((self.scales > 0) * 1.0)
        links = varies @ reduce(scipy.sparse.kronsum, lines) @ varies
        identity = scipy.sparse.identity(len(self.mean))
        laplacian = scipy.sparse.diags(links @ np.ones(len(self.mean))) - links
        a, b, c = self.stiffness
        return (a * identity + laplacian @ (b * identity + c * laplacian)).tocsr()

    @cached_property
    def _pulled(self) -> tuple[Array, Array]:
        """``Q W``, for the whitened factors W, and the precision of a whole sample's weights."""
        pulled = self._coupling @ self._whitened
        return pulled, np.eye(len(self.factors)) + self._whitened.T @ pulled

    def _conditioned(self, columns: Array) -> tuple[Any, Array, Array]:
        """Return ``Q_mm`` factorised, the gaps' response to the weights, and their precision."""
        block = self._coupling[columns][:, columns].tocsc()
        lu = scipy.sparse.linalg.splu(block, "MMD_AT_PLUS_A", 0, options={"SymmetricMode": True})
        pulled, precision = self._pulled
        response = lu.solve(pulled[columns])
        return lu, response, precision - pulled[columns].T @ response

    def fill_standardised(self, rows: Array, gaps: Array) -> None:
        if rows.dtype.kind == "c":
            self.fill_standardised(rows.real, gaps)
            self.fill_standardised(rows.imag, gaps)
            return
        spread = np.sqrt(self.residual)
        pull = (self._coupling @ (rows / spread).T).T
        evidence = pull @ self._whitened
        for group in self.groups(gaps):
            for members, columns in zip(*group, strict=True):
                lu, response, precision = self._conditioned(columns)
                local = pull[cells := np.ix_(members, columns)]
                weights = np.linalg.solve(precision, (evidence[members] - local @ response).T)
                rows[cells] = (response @ weights - lu.solve(local.T)).T * spread[columns]

    def error_roots(self, group: Group) -> Array:
        roots = []
        for columns in group.columns:
            lu, response, precision = self._conditioned(columns)
            shared = np.linalg.solve(np.linalg.cholesky(precision), response.T)
            pushes = lu.L @ (probes(len(columns)) * np.sqrt(lu.U.diagonal())).T
            roots.append(np.vstack([shared, lu.solve(pushes[lu.perm_r]).T]))
        return np.array(roots) * (np.sqrt(self.residual) * self.scales)[group.columns][:, None, :]


def smoothed(model: LowRank, rows: Array, grid: Shape) -> LowRank:
    """Return the model with its neighbours coupled, if what it leaves of ``rows`` is smooth."""
    # The sparse factorisation of a hole in a volume would cost too much.
    if rows.dtype.kind == "c" or sum(length > 4 for length in grid) > 2:
        return model
    units, some = (
        inverse_scales(model.scales * np.sqrt(model.residual)),
        np.s_[:: len(rows) // _SOME + 1],
    )
    basis = np.linalg.qr(rows @ (units[:, None] * model._whitened)).Q
    left = (rows[some] - basis[some] @ (basis.T @ rows)) * units
    power = column_squares(cosine_transform(left, grid))
    if not (level := power.mean()) or model.count is None:
        return model
    # The cosine modes are L's eigenvectors, so this is the maximum of the likelihood.
    axes = (2 - 2 * np.cos(np.pi * np.arange(length) / length) for length in grid)
    terms, stiffness = reduce(np.add.outer, axes).ravel() ** np.arange(3)[:, None], np.ones(3)
    observed = terms @ np.maximum(power / level, 1 / _MOST_STIFF)
    for _ in range(100):
        stiffness *= terms @ (1 / (stiffness @ terms)) / observed
    if np.log(stiffness @ terms).mean() < _WORTHWHILE:
        return model
    # New samples leave more than these did, but at coarse scales, so a makes up the variance.
    stiffness /= 1 - len(model.factors) / model.count
    for _ in range(30):
        stiffness[0] *= np.mean(1 / (stiffness @ terms))
    return Smooth(
        model.mean,
        model.scales,
        model.factors,
        model.residual,
        model.count,
        stiffness=stiffness,
        grid=np.array(grid, float),
    )
