"""The neighbours of a block of queries, and who among them has a place when distances tie."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nearfit.arrays import Bools, Floats, Ints, Singles
from nearfit.data.dataset import Dataset
from nearfit.errors import NearfitError
from nearfit.neighbors.transform import Transform
from nearfit.options import Ties
from nearfit.runtime.compiling import kernel

_BY_SLOT = ("distances", "voters", "targets", "mass", "nearer", "tied")


@dataclass(eq=False, slots=True)
class Neighborhood:
    """Arrays are (query, slot), nearest first. A slot holds a row, or equal rows merged, or nothing (mass 0).

    The slots reach past every row that ties with the k-th, for any k up to the one that was sought.
    """

    positions: Ints  # of these queries among all that were asked
    queries: Floats
    distances: Floats  # tied ones are equal
    voters: Ints  # positions in `rows`
    targets: Floats  # (query, slot, target)
    mass: Floats  # the summed weight of the slot's rows
    nearer: Floats  # how many rows are nearer than the slot
    tied: Floats  # how many rows are as near, its own included
    rows: Dataset
    transform: Transform
    traits: Singles  # of each query: see `Transform.place`
    row_traits: Singles  # of each of `rows`
    radius: float | None = None  # beyond which only the nearest rows have mass

    def votes(self, k: int, ties: Ties, strengths: Floats | float) -> Floats:
        """Each slot's share of the k places, times its mass and its strength. A query's add up to 1."""
        out = np.empty(self.mass.shape)
        out[:] = strengths
        _vote(self.nearer, self.tied, self.mass, k, ties == "all", out)
        return out

    def relative_distances(self, k: int) -> Floats:
        """Distances as a share of the bandwidth, from 0 to 1.

        That is the radius, or the distance at place k + 1, or a little past the last row if that is place k.
        """
        if self.radius is not None:
            return np.minimum(self.distances / max(self.radius, 1e-300), 1)
        out = np.empty(self.mass.shape)
        _relate(self.distances, self.nearer, self.tied, k, out)
        return out

    def narrowed(self, k: int) -> "Neighborhood":
        """Without the slots that no query needs for this k."""
        width = int((self.nearer <= k).sum(axis=1).max(initial=0))
        return self._changed(_BY_SLOT, lambda values: np.ascontiguousarray(values[:, :width]))

    def take(self, is_kept: Bools) -> "Neighborhood":
        return self._changed(("positions", "queries", "traits", *_BY_SLOT), lambda values: values[is_kept])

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
        out = np.zeros((len(weights), self.rows.n_classes or self.targets.shape[2]))
        _tally(weights, self.targets, self.rows.n_classes > 0, out)
        return out


@kernel
def _vote(nearer: Floats, tied: Floats, mass: Floats, k: int, all_tied_vote: bool, votes: Floats) -> None:
    for q in range(len(votes)):
        mine, total = votes[q], 0.0
        for _ in range(2):
            for slot in range(len(mine)):
                left = max(k - nearer[q, slot], 0.0)
                mine[slot] *= mass[q, slot] * min(left if all_tied_vote else left / tied[q, slot], 1.0)
            for slot in range(len(mine)):
                total += mine[slot]
            for slot in range(len(mine)):
                mine[slot] = mine[slot] / total if total else 1.0  # the kernel gave all 0: weigh them equally
            if total:
                break


@kernel
def _relate(distances: Floats, nearer: Floats, tied: Floats, k: int, out: Floats) -> None:
    for q in range(len(out)):
        edge, n_rows = out.shape[1] - 1, nearer[q, -1] + tied[q, -1]
        while nearer[q, edge] > k:
            edge -= 1
        bandwidth = distances[q, edge] * (1 if n_rows > k else (n_rows + 1) / n_rows)
        for slot in range(out.shape[1]):
            out[q, slot] = min(distances[q, slot], bandwidth) / bandwidth if bandwidth else 0.0


@kernel
def _tally(weights: Floats, targets: Floats, are_classes: bool, out: Floats) -> None:
    for q in range(len(out)):
        for slot in range(weights.shape[1] if are_classes else 0):
            out[q, np.uint64(np.int64(targets[q, slot, 0]))] += weights[q, slot]
        for t in range(0 if are_classes else out.shape[1]):
            total = 0.0
            for slot in range(weights.shape[1]):
                total += weights[q, slot] * targets[q, slot, t]
            out[q, t] = total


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
