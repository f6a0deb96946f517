"""The automatic model's local fit: a slope and a bend for each of the columns that matter most."""

from dataclasses import dataclass, replace

import numpy as np

from nearfit.arrays import Floats, Ints
from nearfit.errors import require
from nearfit.neighbors.aggregators import Aggregator
from nearfit.neighbors.axes import Axes
from nearfit.neighbors.cholesky import RIDGES
from nearfit.neighbors.design import Basis, basis_of
from nearfit.neighbors.local import MAX_TERMS, ridge_weights
from nearfit.neighbors.neighborhood import Neighborhood

MAX_SLOPES, MAX_BENDS = 64, 16


@dataclass(frozen=True, eq=False)
class LocalCurve(Aggregator):
    """A blend of fits that differ only in their ridge, since one solve serves them all."""

    columns: Ints  # with the next three, a `Basis`
    levels: Floats
    scale: Floats
    n_bent: int
    ridges: tuple[float, ...]
    shares: tuple[float, ...] = (1.0,)
    is_linear, ns_per_slot = True, 100

    @classmethod
    def through(cls, matrix: Floats, axes: Axes, ridges: tuple[float, ...]) -> "LocalCurve":
        columns, levels, scale, *_ = basis_of(axes, degree=1)
        values = matrix[:: len(matrix) * len(columns) // 2**18 + 1, columns]
        terms = np.where(np.isnan(levels), values - axes.centre[columns], values == levels) * scale
        kept = np.argsort(-terms.std(axis=0), kind="stable")[:MAX_SLOPES]
        # A term of two values has no bend.
        can_bend = ((terms > terms.min(axis=0)) & (terms < terms.max(axis=0))).any(axis=0)[kept]
        kept = np.r_[kept[can_bend], kept[~can_bend]]
        return cls(columns[kept], levels[kept], scale[kept], min(MAX_BENDS, int(can_bend.sum())), ridges)

    def blended(self, shares: Floats) -> "LocalCurve":
        """With only the ridges that have a share."""
        ridges, parts = np.array(self.ridges)[shares > 0], shares[shares > 0] / shares.sum()
        return replace(self, ridges=tuple(ridges.tolist()), shares=tuple(parts.tolist()))

    @property
    def basis(self) -> Basis:
        return Basis(self.columns, self.levels, self.scale, 0, self.n_bent)

    def by_ridge(self, hood: Neighborhood, weights: Floats) -> Floats:
        return ridge_weights(hood, weights, self.basis, self.ridges)

    def reweigh(self, hood: Neighborhood, weights: Floats) -> Floats:
        return np.einsum("r,rqs->qs", self.shares, self.by_ridge(hood, weights))

    def check_width(self, width: int) -> None:
        columns, shares = self.columns, self.shares
        require(columns.shape == self.levels.shape == self.scale.shape == (columns.size,), "The local terms")
        require(0 <= self.n_bent <= len(columns) <= MAX_TERMS, "The local terms")
        require(np.isin(columns, range(width)).all() and np.isfinite(self.scale).all(), "The local terms")
        require(0 < len(self.ridges) == len(shares) <= RIDGES and abs(sum(shares) - 1) < 1e-9, "The ridges")
        require(all(1e-10 <= value <= 1 for value in (*self.ridges, *shares)), "The ridges")

    def __str__(self) -> str:
        return "local curve"
