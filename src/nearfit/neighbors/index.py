"""Training rows, ready to be searched for whole neighbourhoods, ties included."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TypeVar

import numpy as np

from nearfit.arrays import Bools, Codes, Floats, Ints, Singles
from nearfit.data.dataset import Dataset, positions_in
from nearfit.data.source import InMemory
from nearfit.neighbors.merging import Merger
from nearfit.neighbors.neighborhood import Neighborhood
from nearfit.neighbors.rule import LocalRule
from nearfit.neighbors.ties import count_ties
from nearfit.neighbors.transform import Transform
from nearfit.runtime.progress import stage
from nearfit.runtime.threads import in_chunks
from nearfit.search.duplicates import is_crowded
from nearfit.search.radius import largest_norm
from nearfit.search.space import EPSILON, NO_ROW
from nearfit.tables.table import Table

R = TypeVar("R")

_SEARCH_SLOTS = 2**22  # in memory at once
_CHUNK_SLOTS = 2**15  # in the cache at once
_PILOT = 128
_WORTH_A_PILOT = 2**15  # slots
_FIRST_WITHIN = 16  # slots, for a radius
RADIUS_SLACK = 1 + 1e-12  # 0.4 is within 0.3 of 0.1, though not in float64
_TIED = 1.001  # times the radius, so that rows which tie at its edge are all found
_WIDE = 48  # slots
_NOBODY = np.empty(0, np.int64)


class NeighborIndex:
    """Nothing is built until it is searched."""

    def __init__(self, rows: Dataset, transform: Transform) -> None:
        self.rows, self.transform = rows, transform
        self._voters: dict[tuple[bool, bool], _Voters] = {}

    @classmethod
    def of(cls, source: InMemory, transform: Transform) -> "NeighborIndex":
        """The one that the source keeps, so that tuning, calibrating and predicting build it once."""
        if transform.token not in source.indexes:
            source.indexes[transform.token] = cls(source.rows, transform)
        return source.indexes[transform.token]

    @cached_property
    def placed(self) -> tuple[Floats, Singles]:
        return self.transform.place(self.rows.matrix)

    @property
    def points(self) -> Floats:
        return self.placed[0]

    @cached_property
    def is_crowded(self) -> bool:
        return is_crowded(self.transform.simplified(self.rows.matrix))

    def voters(self, can_merge: bool = False, leaving_out: bool = False) -> "_Voters":
        key = (can_merge and self.is_crowded, leaving_out and self.rows.groups is not None)
        if key not in self._voters:
            self._voters[key] = _Voters(self, *key)
        return self._voters[key]

    def search(
        self,
        queries: Floats,
        rules: Sequence[LocalRule],
        use: Callable[[Neighborhood], R],
        own: Dataset | None = None,
        can_merge: bool = True,
    ) -> list[R]:
        """Call `use`, on several threads, with neighbourhoods that between them have each query once.

        They reach as far as any of the rules needs. `own` has the row that each query is, which is left out
        with its group. Unless `can_merge` is false, equal rows may be one voter.
        """
        left_out = None if own is None else self._left_out(own)
        can_merge = can_merge and all(rule.can_merge for rule in rules)
        if left_out is not None and (left_out[:, 0] < 0).any():
            # Rows from elsewhere take nothing from a merged voter, unless they are of its group.
            is_stranger = (left_out < 0).all()
            left_out, can_merge = (None, can_merge) if is_stranger else (left_out, False)
        voters = self.voters(can_merge, left_out is not None)
        rule = max(rules, key=lambda rule: rule.k)
        ns_per_slot = 10 + sum(rule.aggregator.ns_per_slot for rule in rules)
        results: list[R] = []
        unsettled: list[Ints] = []

        def visit(positions: Ints, width: int, upcoming: int) -> None:
            found = voters.nearest(rule, queries, positions, width, left_out, upcoming)

            def run(start: int, stop: int) -> None:
                step = _CHUNK_SLOTS // width + 1
                for at in range(start, stop, step):
                    part = slice(at, min(stop, at + step))
                    hood, is_open = voters.arrange(rule, left_out, *(values[part] for values in found))
                    if len(hood.queries) < len(is_open):
                        unsettled.append(positions[part][is_open])
                    if len(hood.queries):
                        results.append(use(hood.in_row_order() if rule.ties == "first" else hood))

            in_chunks(run, len(positions), width * ns_per_slot)

        # A query whose ties run on past the slots that were sought is sought again with more.
        waiting, width = np.arange(len(queries)), voters.first_width(queries, rule, left_out)
        with stage("Finding neighbours", len(queries)) as advance:
            while len(waiting):
                width = min(width, len(voters.rows))
                step = _SEARCH_SLOTS // max(width, queries.size // len(queries) // 4) + 1
                for at in range(0, len(waiting), step):
                    batch, n_before = waiting[at : at + step], len(unsettled)
                    visit(batch, width, len(waiting) - at - len(batch))
                    advance(len(batch) - sum(map(len, unsettled[n_before:])))
                waiting, width = np.sort(np.concatenate(unsettled)) if unsettled else _NOBODY, 3 * width
                unsettled.clear()
                if len(waiting) and width > _WIDE and voters.are_all_tied(queries[waiting]):
                    width = len(voters.rows)
        return results

    def _left_out(self, own: Dataset) -> Ints:
        """(query, its position among the rows or its group's code), with −1 for what is not here."""
        positions = self.rows.positions_of(own.numbers)
        if own.groups is None or self.rows.groups is None:
            return np.column_stack([positions, positions])
        return np.column_stack([positions, positions_in(self._group_keys, own.groups)])

    @cached_property
    def _group_keys(self) -> Ints:
        return np.unique(self.rows.groups)  # type: ignore[arg-type]


def without_own(distances: Floats, rows: Ints) -> tuple[Floats, Ints]:
    """From the k + 1 nearest rows to each training row, the k others."""
    is_other = rows != np.arange(len(rows))[:, None]
    if not is_other[:, 0].any():
        return np.ascontiguousarray(distances[:, 1:]), np.ascontiguousarray(rows[:, 1:])
    is_other[is_other.all(axis=1), -1] = False  # more than k copies came before the row itself
    return distances[is_other].reshape(len(rows), -1), rows[is_other].reshape(len(rows), -1)


class _Voters:
    """The rows as one search sees them: perhaps `merged` where equal, or with their groups `apart`."""

    def __init__(self, index: NeighborIndex, merged: bool, apart: bool) -> None:
        rows, self.transform = index.rows, index.transform
        groups = rows.group_codes.astype(np.int64) if apart else None  # type: ignore[union-attr]
        rows = replace(rows, weights=rows.relative_weights, groups=groups, table=Table((), (), len(rows)))
        self.merger = Merger(replace(rows, matrix=self.transform.simplified(rows.matrix))) if merged else None
        self.rows = self.merger.voters if self.merger else rows
        points, self.traits = self.transform.place(self.rows.matrix) if merged else index.placed
        codes: Codes | None = None if self.rows.groups is None else self.rows.groups.astype(np.int32)
        self.searcher = self.transform.searcher(points, codes)
        self._are_weighted = merged or self.rows.weights.min() < 1

    def first_width(self, queries: Floats, rule: LocalRule, left_out: Ints | None) -> int:
        """On data with many ties, a few queries show how many slots will settle most of the others."""
        width = (rule.k + 1 if rule.radius is None else _FIRST_WITHIN) + (left_out is not None)
        if len(queries) * width < _WORTH_A_PILOT:
            return width
        positions, extra = np.arange(0, len(queries), max(16, len(queries) // _PILOT)), 2 + width // 16
        while width < len(self.rows):
            _, is_open = self.arrange(
                rule, left_out, *self.nearest(rule, queries, positions, width, left_out, len(queries))
            )
            if is_open.mean() < 0.2:
                break
            width, extra = width + extra, 2 * extra
        return width

    def are_all_tied(self, queries: Floats) -> bool:
        """Whether the queries are so far away that rounding hides the differences between most rows."""
        scale, n_numbers, _ = self.transform.norm
        if not n_numbers:
            return False
        sizes = np.abs(self.transform.points(queries)[:, :n_numbers]) * EPSILON @ scale[:n_numbers]
        some = self.searcher.points[:: len(self.rows) // _PILOT + 1, :n_numbers]
        return bool((sizes > np.ptp(some * scale[:n_numbers], axis=0).max()).all())

    def nearest(
        self,
        rule: LocalRule,
        queries: Floats,
        positions: Ints,
        width: int,
        left_out: Ints | None,
        upcoming: int,
    ) -> tuple:
        """What `arrange` takes, for the queries at these positions."""
        asked = queries.take(positions, axis=0)
        points, traits = self.transform.place(asked)
        avoided = (
            None if left_out is None or self.rows.groups is None else left_out[positions, 1].astype(np.int32)
        )
        reach = np.inf if rule.radius is None else largest_norm(self.transform.distances, rule.radius * _TIED)
        norms, voters = self.searcher.nearest(points, width, avoided, upcoming, reach)
        if rule.radius is not None:  # a query with no other row inside needs the nearest ones outside
            first = min(int(left_out is not None), width - 1)
            if len(bare := np.flatnonzero(self.transform.distances(norms[:, first]) > rule.radius)):
                groups = None if avoided is None else avoided[bare]
                norms[bare], voters[bare] = self.searcher.nearest(points[bare], width, groups, upcoming)
        return positions, asked, points, traits, norms, voters

    def arrange(
        self,
        rule: LocalRule,
        left_out: Ints | None,
        positions: Ints,
        queries: Floats,
        points: Floats,
        traits: Singles,
        norms: Floats,
        voters: Ints,
    ) -> tuple[Neighborhood, Bools]:
        """The neighbourhood of the queries that are settled, and which are not."""
        transform, merger = self.transform, self.merger
        slots, is_open = np.empty((3, *voters.shape)), np.empty(len(voters), bool)
        mass, nearer, tied = slots[0], slots[1], slots[2]
        targets = self.rows.targets.take(voters, axis=0, mode="clip")
        mass[:] = self.rows.weights.take(voters, mode="clip") if self._are_weighted else 1
        tied[:] = merger.counts.take(voters, mode="clip") if merger else 1
        if left_out is not None and merger:
            losers, n_lost, mass_left, targets_left = merger.leave_out(left_out[positions, 0], voters)
            mass[losers], targets[losers] = mass_left, targets_left
            tied[losers] -= n_lost
        elif left_out is not None:
            tied[voters == left_out[positions, :1]] = 0
        is_exhausted = (
            (voters[:, -1] == NO_ROW) | (voters.shape[1] == len(self.rows))
            if rule.radius is not None
            else False
        )
        coordinates = points if transform.norm.n_numbers else np.empty((len(voters), 0))
        rounding = (coordinates, transform.norm.scale[: transform.norm.n_numbers], transform.rounding)
        n_open = count_ties(norms, voters, len(self.rows), rounding, rule.n_sought, slots, is_open)
        distances = transform.distances(norms)
        if rule.radius is not None:
            is_inside = distances <= rule.radius * RADIUS_SLACK
            mass *= is_inside | (nearer == 0)
            is_open |= is_inside[:, -1] & ~is_exhausted
            n_open = int(is_open.sum())
        hood = Neighborhood(
            positions,
            queries,
            distances,
            voters,
            targets,
            mass,
            nearer,
            tied,
            self.rows,
            transform,
            traits,
            self.traits,
            rule.radius,
        )
        return hood.take(~is_open) if n_open else hood, is_open
