"""The training rows, ready to be searched for whole neighbourhoods, ties included."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

import numpy as np

from nearfit.arrays import Bools, Floats, Ints
from nearfit.neighbors.axes import Axes
from nearfit.neighbors.merging import Merger
from nearfit.neighbors.neighborhood import Neighborhood
from nearfit.neighbors.sample import Sample
from nearfit.neighbors.ties import count_ties
from nearfit.neighbors.transform import Transform
from nearfit.runtime.progress import stage
from nearfit.runtime.threads import in_chunks
from nearfit.search.searcher import Searcher

R = TypeVar("R")

_SEARCH_SLOTS = 2**22  # in memory at once
_CHUNK_SLOTS = 2**15  # in the cache at once
_PILOT = 128
_WORTH_A_PILOT = 2**15  # slots
_NOBODY = np.empty(0, np.int64)


class Pool:
    """With `merged`, equal rows become one voter, which only a linear rule can use.

    With `apart`, a training row that is left out takes its whole group with it.
    """

    def __init__(
        self, sample: Sample, axes: Axes, geometry: Transform, merged: bool, apart: bool = False
    ) -> None:
        self.sample, self.axes, self.geometry = sample, axes, geometry
        voters = sample if apart else replace(sample, groups=None)
        self.merger = Merger(voters) if merged else None
        self.voters = self.merger.voters if self.merger else voters
        self.searcher = Searcher(geometry.points(self.voters.matrix), geometry.norm, self.voters.groups)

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
        unsettled: list[Ints] = []

        def visit(positions: Ints, width: int, upcoming: int) -> None:
            asked, left_out = queries.take(positions, axis=0), None if own is None else own[positions]
            points = self.geometry.points(asked)
            distances, voters = self._nearest(points, width, left_out, upcoming)

            def run(start: int, stop: int) -> None:
                step = _CHUNK_SLOTS // width + 1
                for at in range(start, stop, step):
                    part = slice(at, min(stop, at + step))
                    mine = None if left_out is None else left_out[part]
                    hood, is_open = self._arrange(
                        positions[part], asked[part], points[part], distances[part], voters[part], k, mine
                    )
                    if len(hood.queries) < len(is_open):
                        unsettled.append(positions[part][is_open])
                    if len(hood.queries):
                        results.append(use(hood.in_row_order() if in_row_order else hood))

            in_chunks(run, len(positions), width * ns_per_slot)

        waiting, width = np.arange(len(queries)), self._first_width(queries, k, own)
        with stage("Finding neighbours", len(queries)) as advance:
            while len(waiting):
                width = min(width, len(self.voters))
                step = _SEARCH_SLOTS // max(width, queries.shape[1] // 4) + 1
                for at in range(0, len(waiting), step):
                    batch, n_before = waiting[at : at + step], len(unsettled)
                    visit(batch, width, len(waiting) - at - len(batch))
                    advance(len(batch) - sum(map(len, unsettled[n_before:])))
                waiting, width = np.sort(np.concatenate(unsettled)) if unsettled else _NOBODY, 3 * width
                unsettled.clear()
        return results

    def _first_width(self, queries: Floats, k: int, own: Ints | None) -> int:
        """On data with many ties, a few queries show how many slots will settle most of the others."""
        width = k + 1 + (own is not None)
        if len(queries) * width < _WORTH_A_PILOT:
            return width
        positions, extra = np.arange(0, len(queries), max(16, len(queries) // _PILOT)), 2 + k // 16
        asked, left_out = queries[positions], None if own is None else own[positions]
        points = self.geometry.points(asked)
        while width < len(self.voters):
            found = self._nearest(points, width, left_out, len(queries))
            _, is_open = self._arrange(positions, asked, points, *found, k, left_out)
            if is_open.mean() < 0.2:
                break
            width, extra = width + extra, 2 * extra
        return width

    def _nearest(self, points: Floats, width: int, own: Ints | None, upcoming: int) -> tuple[Floats, Ints]:
        groups = self.sample.groups
        avoided = None if own is None or groups is None or self.voters.groups is None else groups[own]
        return self.searcher.nearest(points, width, avoided, upcoming)

    def _arrange(
        self,
        positions: Ints,
        queries: Floats,
        points: Floats,
        distances: Floats,
        voters: Ints,
        k: int,
        own: Ints | None,
    ) -> tuple[Neighborhood, Bools]:
        """The neighbourhood of the queries that are settled, and which are not."""
        geometry, merger = self.geometry, self.merger
        slots, is_open = np.empty((3, *voters.shape)), np.empty(len(voters), bool)
        mass, nearer, tied = slots[0], slots[1], slots[2]
        targets = self.voters.targets.take(voters, axis=0, mode="clip")
        self.voters.weights.take(voters, out=mass, mode="clip")
        tied[:] = merger.counts.take(voters, mode="clip") if merger else 1
        if own is not None and merger:
            losers, n_lost, mass_left, targets_left = merger.leave_out(own, voters)
            mass[losers], targets[losers] = mass_left, targets_left
            tied[losers] -= n_lost
        elif own is not None:
            tied[voters == own[:, None]] = 0
        rounding = (points, geometry.norm.scale[: geometry.norm.n_numbers], geometry.rounding)
        n_open = count_ties(distances, voters, len(self.voters), rounding, k, slots, is_open)
        hood = Neighborhood(
            positions=positions,
            queries=queries,
            distances=geometry.distances(distances),
            voters=voters,
            targets=targets,
            mass=mass,
            nearer=nearer,
            tied=tied,
            matrix=self.voters.matrix,
            axes=self.axes,
            n_classes=self.sample.n_classes,
        )
        return hood.take(~is_open) if n_open else hood, is_open
