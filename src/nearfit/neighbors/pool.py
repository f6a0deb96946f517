"""The training rows, ready to be searched for whole neighbourhoods, ties included."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

import numpy as np

from nearfit.arrays import Bools, Floats, Ints
from nearfit.neighbors.neighborhood import Neighborhood
from nearfit.neighbors.sample import Sample
from nearfit.progress import stage
from nearfit.search.compiling import inlined, kernel
from nearfit.search.duplicates import find_copies
from nearfit.search.metrics import Axes, Geometry
from nearfit.search.searcher import Searcher
from nearfit.search.shortlist import NO_ROW
from nearfit.search.space import EPSILON
from nearfit.search.threads import in_chunks

R = TypeVar("R")

_SEARCH_SLOTS = 2**22  # in memory at once
_CHUNK_SLOTS = 2**15  # in the cache at once
_PILOT = 128
_NOBODY = np.empty(0, np.int64)


class Pool:
    """With `merged`, equal rows of one class and group become one voter, which only a linear rule can use.

    With `apart`, a training row that is left out takes its whole group with it.
    """

    def __init__(
        self, sample: Sample, axes: Axes, geometry: Geometry, merged: bool, apart: bool = False
    ) -> None:
        self.sample, self.axes, self.geometry = sample, axes, geometry
        voters = sample if apart else replace(sample, groups=None)
        self.voter_of_row: Ints | None = None
        self.counts = np.empty(0)
        if merged:
            voters, self.voter_of_row, self.counts = _merge(voters)
        self.voters = voters
        self.searcher = Searcher(geometry.embed(voters.matrix), geometry, voters.groups)

    def survey(
        self,
        queries: Floats,
        k: int,
        use: Callable[[Neighborhood], R],
        own: Ints | None = None,
        in_row_order: bool = False,
        ns_per_slot: float = 20,
    ) -> list[R]:
        """Call `use`, on several threads, with neighbourhoods that between them have each query once.

        `own` gives the training row that each query is, to be left out. `in_row_order` ranks tied rows by
        their number. A query whose ties run on past the slots that were sought is sought again with more.
        """
        results: list[R] = []

        def visit(positions: Ints, width: int, upcoming: int) -> Ints:
            asked, left_out = queries[positions], None if own is None else own[positions]
            points = self.geometry.embed(asked)
            distances, voters = self._nearest(points, width, left_out, upcoming)

            def run(start: int, stop: int) -> list[Ints]:
                unsettled, step = [], _CHUNK_SLOTS // width + 1
                for at in range(start, stop, step):
                    part = slice(at, min(stop, at + step))
                    mine = None if left_out is None else left_out[part]
                    hood, is_open = self._arrange(
                        positions[part], asked[part], points[part], distances[part], voters[part], k, mine
                    )
                    if is_open is not None:
                        unsettled.append(positions[part][is_open])
                    if len(hood.queries):
                        results.append(use(_by_row_number(hood) if in_row_order else hood))
                return unsettled

            chunks = in_chunks(run, len(positions), width * ns_per_slot)
            return np.concatenate([_NOBODY, *(part for chunk in chunks for part in chunk)])

        waiting, width = np.arange(len(queries)), self._first_width(queries, k, own)
        with stage("Finding neighbours", len(queries)) as advance:
            while len(waiting):
                width = min(width, len(self.voters))
                step, unsettled = _SEARCH_SLOTS // max(width, queries.shape[1] // 4) + 1, []
                for at in range(0, len(waiting), step):
                    unsettled.append(visit(waiting[at : at + step], width, max(0, len(waiting) - at - step)))
                    advance(len(waiting[at : at + step]) - len(unsettled[-1]))
                waiting, width = np.concatenate(unsettled), 4 * width
        return results

    def _first_width(self, queries: Floats, k: int, own: Ints | None) -> int:
        """On data with many ties, a few queries show how many slots will settle most of the others."""
        width = k + 1 + (own is not None)
        if len(queries) < 16 * _PILOT:
            return width
        positions = np.arange(0, len(queries), len(queries) // _PILOT)
        asked, left_out = queries[positions], None if own is None else own[positions]
        points = self.geometry.embed(asked)
        while width < len(self.voters):
            found = self._nearest(points, width, left_out, len(queries))
            if len(self._arrange(positions, asked, points, *found, k, left_out)[0].queries) > 0.8 * len(
                positions
            ):
                break
            width += max(4, width // 2)
        return width

    def _nearest(self, points: Floats, width: int, own: Ints | None, upcoming: int) -> tuple[Floats, Ints]:
        by_group = own is not None and self.voters.groups is not None
        return self.searcher.nearest(points, width, self.sample.groups[own] if by_group else None, upcoming)  # type: ignore[index]

    def _arrange(
        self,
        positions: Ints,
        queries: Floats,
        points: Floats,
        distances: Floats,
        voters: Ints,
        k: int,
        own: Ints | None,
    ) -> tuple[Neighborhood, Bools | None]:
        """The neighbourhood of the queries that are settled, and the others if there are any."""
        geometry, targets = self.geometry, self.voters.targets
        own_voters = _NOBODY if own is None else own if self.voter_of_row is None else self.voter_of_row[own]
        slots, is_open = np.empty((3, *voters.shape)), np.empty(len(voters), bool)
        rounding = (points, geometry.scale[: geometry.n_numbers], geometry.embedding_error)
        n_open = _count_ties(
            distances, voters, self.counts, self.voters.weights, own_voters, rounding, k, slots, is_open
        )
        mass, nearer, tied = slots
        arrays = [
            positions,
            queries,
            geometry.report(distances),
            voters,
            targets.take(voters, axis=0),
            mass,
            nearer,
            tied,
        ]
        if own is not None and self.voter_of_row is not None:
            self._withdraw(own, voters == own_voters[:, None], mass, arrays[4])
        if n_open:
            arrays = [array[~is_open] for array in arrays]
        hood = Neighborhood(*arrays, self.voters.matrix, self.axes, self.sample.n_classes)  # type: ignore[call-arg]
        return hood, is_open if n_open else None

    def _withdraw(self, own: Ints, is_own: Bools, mass: Floats, targets: Floats) -> None:
        """Take each left-out row's weight and target out of the voter that it was merged into."""
        query, slot = np.nonzero(is_own & (mass > 0))
        weight = self.sample.weights[own[query]]
        mass[query, slot] = rest = np.maximum(mass[query, slot] - weight, EPSILON * weight)
        targets[query, slot] += (targets[query, slot] - self.sample.targets[own[query]]) * (weight / rest)[
            :, None
        ]


def _merge(sample: Sample) -> tuple[Sample, Ints, Floats]:
    marks = [
        *([sample.targets] if sample.n_classes else []),
        *([] if sample.groups is None else [sample.groups]),
    ]
    voter_of_row, first_rows, _ = find_copies(np.column_stack([sample.matrix, *marks]))
    voters, mass = sample.take(first_rows), np.bincount(voter_of_row, sample.weights)
    offsets = (sample.targets - voters.targets[voter_of_row]) * sample.weights[:, None]
    means = voters.targets + np.column_stack(
        [np.bincount(voter_of_row, offset) / mass for offset in offsets.T]
    )
    return replace(voters, targets=means, weights=mass), voter_of_row, np.bincount(voter_of_row) * 1.0


def _by_row_number(hood: Neighborhood) -> Neighborhood:
    order = np.lexsort((hood.voters, hood.mass == 0, hood.nearer))
    hood.voters, hood.mass = (
        np.take_along_axis(hood.voters, order, 1),
        np.take_along_axis(hood.mass, order, 1),
    )
    hood.targets = np.take_along_axis(hood.targets, order[:, :, None], 1)
    hood.nearer = np.maximum(np.cumsum(hood.mass > 0, axis=1) - 1.0, 0)
    hood.tied = np.ones_like(hood.tied)
    return hood


@inlined
def _tolerance(rounding: tuple[Floats, Floats, float], q: int) -> float:
    """How far apart two equal distances may come out, because coordinates near the query are rounded."""
    points, scale, embedding_error = rounding
    size = 0.0
    for j in range(len(scale)):
        size += 2 * EPSILON * abs(points[q, j]) * scale[j]
    return size + 2 * embedding_error


@kernel
def _count_ties(
    distances: Floats,
    voters: Ints,
    counts: Floats,
    weights: Floats,
    own: Ints,
    rounding: tuple[Floats, Floats, float],
    k: int,
    slots: Floats,
    is_open: Bools,
) -> int:
    """Set tied distances equal, and fill in each slot's mass, nearer and tied. An empty slot joins a tie."""
    mass, nearer, tied = slots[0], slots[1], slots[2]
    width, n_open = distances.shape[1], 0
    stretch = 1 + (8 + rounding[0].shape[1]) * EPSILON
    for q in range(len(distances)):
        tolerance, is_exhausted = _tolerance(rounding, q), width == len(weights) or voters[q, -1] == NO_ROW
        first, before, in_tie, distance = 0, 0.0, 0.0, 0.0
        for slot in range(width):
            voter, count = voters[q, slot], 0.0
            if voter == NO_ROW:
                voters[q, slot] = 0
            else:
                count = (counts[voter] if len(counts) else 1.0) - (len(own) > 0 and own[q] == voter)
            mass[q, slot] = weights[voter] if count else 0.0
            if count and not in_tie:
                distance = min(distances[q, slot], 1e308)
            elif count and distances[q, slot] > distance * stretch + tolerance:
                for earlier in range(first, slot):
                    distances[q, earlier], nearer[q, earlier], tied[q, earlier] = distance, before, in_tie
                first, before, in_tie, distance = slot, before + in_tie, 0.0, min(distances[q, slot], 1e308)
            in_tie += count
        for earlier in range(first, width):
            distances[q, earlier], nearer[q, earlier], tied[q, earlier] = distance, before, max(in_tie, 1.0)
        is_open[q] = before < k and not is_exhausted
        n_open += is_open[q]
    return n_open
