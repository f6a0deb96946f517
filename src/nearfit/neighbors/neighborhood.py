"""The neighbours of a block of queries, and who among them has a place when distances tie."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from nearfit.arrays import Bools, Floats, Ints
from nearfit.errors import NearfitError
from nearfit.search.metrics import Axes

Ties = Literal["share", "all", "first"]
_BY_SLOT = ("distances", "voters", "targets", "mass", "nearer", "tied")


@dataclass(eq=False, slots=True)
class Neighborhood:
    """Arrays are (query, slot), nearest first. A slot holds a row, or equal rows merged, or nothing (mass 0).

    The slots reach past every row that ties with the k-th, for any k up to the one that was sought.
    """

    positions: Ints  # of these queries among all that were asked
    queries: Floats
    distances: Floats  # tied ones are equal
    voters: Ints  # rows of `matrix`
    targets: Floats  # (query, slot, target)
    mass: Floats  # the summed weight of the slot's rows
    nearer: Floats  # how many rows are nearer than the slot
    tied: Floats  # how many rows are as near, its own included
    matrix: Floats
    axes: Axes
    n_classes: int

    def shares(self, k: int, ties: Ties) -> Floats:
        """How much of one of the k places each row in a slot has."""
        if ties == "all":
            return (self.nearer < k).astype(np.float64)
        return np.minimum(np.maximum(k - self.nearer, 0) / self.tied, 1)

    def bandwidth(self, k: int) -> Floats:
        """(query, 1): the distance at place k + 1, or a little past the last row if that is place k."""
        n_rows = self.nearer[:, -1:] + self.tied[:, -1:]
        reach = np.take_along_axis(self.distances, (self.nearer <= k).sum(axis=1, keepdims=True) - 1, axis=1)
        return np.where(n_rows > k, reach, reach * ((n_rows + 1) / n_rows))

    def relative_distances(self, k: int) -> Floats:
        """Distances as a share of the bandwidth, from 0 to 1."""
        bandwidth = self.bandwidth(k)
        return np.minimum(self.distances, bandwidth) / np.where(bandwidth > 0, bandwidth, 1)

    def narrowed(self, k: int) -> "Neighborhood":
        """Without the slots that no query needs for this k."""
        width = int((self.nearer <= k).sum(axis=1).max(initial=0))
        return self._changed(_BY_SLOT, lambda values: np.ascontiguousarray(values[:, :width]))

    def take(self, is_kept: Bools) -> "Neighborhood":
        return self._changed(("positions", "queries", *_BY_SLOT), lambda values: values[is_kept])

    def in_row_order(self) -> "Neighborhood":
        """With no ties left: among rows that are equally far, the one with the lower number is nearer."""
        order = np.lexsort((self.voters, self.mass == 0, self.nearer))
        hood = self._changed(_BY_SLOT, lambda values: values[np.arange(len(order))[:, None], order])
        hood.nearer = np.maximum(np.cumsum(hood.mass > 0, axis=1) - 1.0, 0)
        hood.tied = np.ones_like(hood.tied)
        return hood

    def _changed(self, names: tuple[str, ...], change: Callable[[np.ndarray], Any]) -> "Neighborhood":
        return replace(self, **{name: change(getattr(self, name)) for name in names})

    def tally(self, weights: Floats) -> Floats:
        """(query, output): the weighted sum of the targets, or of each class's votes."""
        if not self.n_classes:
            return np.einsum("qs,qst->qt", weights, self.targets)
        cells = self.targets[:, :, 0].astype(np.int64)
        cells += np.arange(len(cells))[:, None] * self.n_classes
        votes = np.bincount(cells.ravel(), weights.ravel(), len(cells) * self.n_classes)
        return votes.astype(np.float64, copy=False).reshape(-1, self.n_classes)


def call_without_padding(
    function: Callable[..., Any], is_voter: Bools, *arrays: Floats, by_slot: bool, fault: str
) -> Floats:
    """Call a user's function once for each number of voters, so that it never sees an empty slot.

    It must give a number for each query, or with `by_slot` for each voter. `fault` says so to the user.
    """
    counts, out = is_voter.sum(axis=1), np.zeros(is_voter.shape if by_slot else len(is_voter))
    for count in np.unique(counts):
        queries = counts == count
        slots = is_voter & queries[:, None]
        try:
            with np.errstate(divide="ignore", invalid="ignore"):
                given = np.asarray(function(*(values[slots].reshape(-1, count) for values in arrays)), float)
            out[slots if by_slot else queries] = given.reshape(np.sum(slots if by_slot else queries))
        except (TypeError, ValueError) as error:
            raise NearfitError(f"{fault} It failed: {error}") from error
    return out
