"""The neighbours of a block of queries, and how the k votes are shared when distances tie.

Two distances tie when they differ by no more than the rounding of their coordinates. For each slot we count
the rows that are `nearer` and the rows that are `tied` with it. Its share of a whole vote is then

    min(1, max(k − nearer, 0) / tied)

so rows inside the k nearest get 1, and rows that tie for the last votes split them equally.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from nearfit.arrays import Bools, Floats, Ints, Singles
from nearfit.data.dataset import Dataset
from nearfit.errors import NearfitError
from nearfit.options import Ties
from nearfit.runtime.compiling import inlined, kernel
from nearfit.search.space import EPSILON, NO_ROW

RADIUS_SLACK = 1 + 1e-12  # 0.4 is within 0.3 of 0.1, though not in float64

_BY_QUERY = ("positions", "queries", "outputs", "is_unmatched")
_BY_SLOT = ("distances", "voters", "targets", "mass", "nearer", "tied")


class Reach(NamedTuple):
    """What a search is asked for: how far each neighbourhood must reach, and in what form."""

    k: int
    radius: float | None = None  # all rows within it are neighbours, and k is then the number of rows
    ties: Ties = "share"
    can_merge: bool = True  # whether equal rows may be treated as one voter
    ns_per_slot: float = 10  # roughly what the caller will spend, to size the chunks of work

    @property
    def fewest(self) -> int:
        """The number of rows that a neighbourhood has at the least."""
        return self.k if self.radius is None else 1


@dataclass(eq=False, slots=True)
class Neighborhood:
    """A block of queries with their neighbours, as (query, slot) arrays with the nearest first.

    A slot holds a voter: one row, or equal rows merged. An empty slot has mass 0. The slots reach past
    every row that ties with the k-th, for any k up to the one that was sought.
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
    transform: Any  # the `Transform` of the method that searched
    outputs: Singles  # of each query: see `Transform.points_and_outputs`
    row_outputs: Singles  # of each of `rows`
    is_unmatched: Bools  # by query: no row meets the restrictions, so these are its nearest rows without them
    radius: float | None = None  # beyond which only the nearest rows have mass

    def votes(self, k: int, ties: Ties, strengths: Floats | float) -> Floats:
        """Return each slot's share of a vote, times its mass and its strength. A query's add up to 1."""
        out = np.empty(self.mass.shape)
        out[:] = strengths
        _vote(self.nearer, self.tied, self.mass, k, ties == "all", out)
        return out

    def tally(self, weights: Floats) -> Floats:
        """Return the weighted sum of the targets, or of each class's votes, as (query, output)."""
        out = np.zeros((len(weights), self.rows.n_classes or self.targets.shape[2]))
        _tally(weights, self.targets, self.rows.n_classes > 0, out)
        return out

    def relative_distances(self, k: int) -> Floats:
        """Return the distances as shares of the bandwidth, from 0 to 1.

        The bandwidth is the radius, or the distance to neighbour k + 1. Where there are only k rows, it lies
        a little past the last.
        """
        if self.radius is not None:
            return np.minimum(self.distances / max(self.radius, 1e-300), 1)
        out = np.empty(self.mass.shape)
        _relate(self.distances, self.nearer, self.tied, k, out)
        return out

    def narrowed(self, k: int) -> "Neighborhood":
        """Return the neighbourhood without the slots that no query needs for this k."""
        width = int((self.nearer <= k).sum(axis=1).max(initial=0))
        return self._changed(_BY_SLOT, lambda values: np.ascontiguousarray(values[:, :width]))

    def take(self, is_kept: Bools) -> "Neighborhood":
        """Return the neighbourhood of some of the queries."""
        return self._changed((*_BY_QUERY, *_BY_SLOT), lambda values: values[is_kept])

    def in_row_order(self) -> "Neighborhood":
        """Break every tie, so that of rows that are equally far, the one with the lower number is nearer."""
        order = np.lexsort((self.voters, self.mass == 0, self.nearer))
        queries = np.arange(len(order))[:, None]
        hood = self._changed(_BY_SLOT, lambda values: values[queries, order])
        hood.nearer = np.maximum(np.cumsum(hood.mass > 0, axis=1) - 1.0, 0)
        hood.tied = np.ones_like(hood.tied)
        return hood

    def _changed(self, names: tuple[str, ...], change: Callable[[np.ndarray], Any]) -> "Neighborhood":
        return replace(self, **{name: change(getattr(self, name)) for name in names})


def call_without_padding(
    function: Callable[..., Any], is_voter: Bools, *arrays: Floats, by_slot: bool, fault: str
) -> Floats:
    """Call a user's function once for each number of voters, so that it never sees an empty slot.

    It must give a number for each query, or with `by_slot` for each voter. `fault` says so to the user.
    """
    counts = is_voter.sum(axis=1)
    out = np.zeros(is_voter.shape if by_slot else len(is_voter))
    for count in np.unique(counts):
        queries = counts == count
        slots = is_voter & queries[:, None]
        answered = slots if by_slot else queries
        arguments = [values[slots].reshape(-1, count) for values in arrays]
        try:
            with np.errstate(divide="ignore", invalid="ignore"):
                given = np.asarray(function(*arguments), float)
            out[answered] = given.reshape(answered.sum())
        except (TypeError, ValueError) as error:
            raise NearfitError(f"{fault} It failed: {error}") from error
    return out


@inlined
def _tolerance(rounding: tuple[Floats, Floats, float], q: int) -> float:
    """Return how far apart two equal distances may come out, since coordinates near the query are rounded."""
    points, scale, transform_error = rounding
    size = 0.0
    for j in range(len(scale)):
        size += 2 * EPSILON * abs(points[q, j]) * scale[j]
    return size + 2 * transform_error


@kernel
def count_ties(
    distances: Floats,
    voters: Ints,
    n_voters: int,
    rounding: tuple[Floats, Floats, float],
    k: int,
    slots: Floats,
    is_open: Bools,
) -> int:
    """Set tied distances equal, and fill in each slot's `nearer` and `tied`. An empty slot joins a tie.

    `slots` stacks mass, nearer and tied, and the last comes in as each slot's own number of rows.
    A query is open if the tie at its k-th row may run on past the last slot. Returns how many are open.
    """
    mass, nearer, tied = slots[0], slots[1], slots[2]
    width = distances.shape[1]
    stretch = 1 + (8 + rounding[0].shape[1]) * EPSILON
    n_open = 0
    for q in range(len(distances)):
        tolerance = _tolerance(rounding, q)
        is_exhausted = width == n_voters or voters[q, -1] == NO_ROW
        # The current tie starts at slot `first`, has `in_tie` rows so far, and `before` rows are nearer.
        first, before, in_tie, distance = 0, 0.0, 0.0, 0.0
        for slot in range(width):
            count = 0.0 if voters[q, slot] == NO_ROW else tied[q, slot]
            if not count:
                voters[q, slot] = 0
                mass[q, slot] = 0.0
            if count and not in_tie:
                distance = min(distances[q, slot], 1e308)
            elif count and distances[q, slot] > distance * stretch + tolerance:
                for earlier in range(first, slot):
                    distances[q, earlier] = distance
                    nearer[q, earlier] = before
                    tied[q, earlier] = in_tie
                first = slot
                before += in_tie
                in_tie = 0.0
                distance = min(distances[q, slot], 1e308)
            in_tie += count
        for earlier in range(first, width):
            distances[q, earlier] = distance
            nearer[q, earlier] = before
            tied[q, earlier] = max(in_tie, 1.0)
        is_open[q] = before < k and not is_exhausted
        n_open += is_open[q]
    return n_open


@kernel
def _vote(nearer: Floats, tied: Floats, mass: Floats, k: int, all_tied_vote: bool, votes: Floats) -> None:
    for q in range(len(votes)):
        mine = votes[q]
        total = 0.0
        # If the strengths are all 0, a second round weighs the neighbours equally.
        for _ in range(2):
            for slot in range(len(mine)):
                left = max(k - nearer[q, slot], 0.0)
                mine[slot] *= mass[q, slot] * min(left if all_tied_vote else left / tied[q, slot], 1.0)
            for slot in range(len(mine)):
                total += mine[slot]
            for slot in range(len(mine)):
                mine[slot] = mine[slot] / total if total else 1.0
            if total:
                break


@kernel
def _relate(distances: Floats, nearer: Floats, tied: Floats, k: int, out: Floats) -> None:
    for q in range(len(out)):
        n_rows = nearer[q, -1] + tied[q, -1]
        edge = out.shape[1] - 1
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
