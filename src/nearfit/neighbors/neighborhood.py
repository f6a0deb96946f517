"""The neighbours of a block of queries, and who among them has a place when distances tie."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from nearfit.arrays import Bools, Floats, Ints
from nearfit.search.metrics import Axes

Ties = Literal["share", "all", "first"]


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
            return 1.0 * (self.nearer < k)
        return np.minimum(np.maximum(k - self.nearer, 0) / self.tied, 1)

    def bandwidth(self, k: int) -> Floats:
        """(query, 1): the distance at place k + 1, or a little past the last row if there is no such place."""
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
        slots = (self.distances, self.voters, self.targets, self.mass, self.nearer, self.tied)
        kept = (np.ascontiguousarray(values[:, :width]) for values in slots)
        return Neighborhood(self.positions, self.queries, *kept, self.matrix, self.axes, self.n_classes)  # type: ignore[call-arg]

    def tally(self, weights: Floats) -> Floats:
        """(query, output): the weighted sum of the targets, or of each class's votes."""
        if not self.n_classes:
            return np.einsum("qs,qst->qt", weights, self.targets)
        cells = self.targets[:, :, 0].astype(np.int64)
        cells += np.arange(len(cells))[:, None] * self.n_classes
        return np.bincount(cells.ravel(), weights.ravel(), len(cells) * self.n_classes).reshape(
            -1, self.n_classes
        )


def without_padding(is_voter: Bools) -> Iterator[tuple[Bools, Bools, Callable[[Floats], Floats]]]:
    """For a user's function: the queries that have equally many voters, their slots, and a way to pick those."""
    counts = is_voter.sum(axis=1)
    for count in np.unique(counts):
        slots = is_voter & (counts == count)[:, None]
        yield (
            counts == count,
            slots,
            lambda values, slots=slots, count=count: values[slots].reshape(-1, count),
        )  # type: ignore[misc]
