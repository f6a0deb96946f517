"""The training rows as one search sees them, and how its raw answers become a `Neighborhood`.

A voter is a row. Where a table repeats its rows many times, equal rows are merged into one voter with their
summed weight and their mean target, or every query would have to weigh thousands of tied rows.
"""

from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from nearfit.arrays import Bools, Codes, Floats, Ints, Singles
from nearfit.data.dataset import Dataset
from nearfit.neighbors.neighborhood import RADIUS_SLACK, Neighborhood, Reach, count_ties
from nearfit.neighbors.restrictions import RestrictedSearcher
from nearfit.neighbors.transform import Transform
from nearfit.search.duplicates import as_cells, find_copies, is_crowded
from nearfit.search.radius import largest_norm
from nearfit.search.space import EPSILON, NO_ROW

_PILOT_QUERIES = 128  # that are tried first, to learn how far ties run
_WORTH_A_PILOT = 2**15  # slots in all
_FIRST_WITHIN = 16  # slots that a search by radius starts with
_TIED = 1.001  # times the radius, so that rows which tie at its edge are all found
_MOST = 0.75  # of a voter's weight, which only one of its parts can have


class LeftOut(NamedTuple):
    """For each query, the training row that it is and that row's group. −1 stands for none."""

    rows: Ints
    groups: Ints


class Found(NamedTuple):
    """What the search found for some queries, before ties are counted."""

    positions: Ints  # of these queries among all that were asked
    queries: Floats
    points: Floats
    outputs: Singles
    norms: Floats
    voters: Ints

    def take(self, part: slice) -> "Found":
        return Found._make(values[part] for values in self)


class Voters:
    """The points that one search runs on. If `rows` have groups, a query can avoid its own."""

    def __init__(
        self, rows: Dataset, transform: Transform, points: Floats, outputs: Singles, merger: "Merger | None"
    ) -> None:
        self.rows = rows
        self.transform = transform
        self.outputs = outputs
        self.merger = merger
        groups: Codes | None = None if rows.groups is None else rows.groups.astype(np.int32)
        self.searcher = transform.searcher(points, groups)
        self._are_weighted = merger is not None or rows.weights.min() < 1
        self.restricted: RestrictedSearcher | None = None
        if rows.conditions:
            self.restricted = RestrictedSearcher(self.searcher, rows.matrix, rows.conditions)

    def unrestricted(self) -> "Voters":
        """Return the same voters without the restrictions, for the queries for which no row meets them."""
        free = copy(self)
        free.restricted = None
        return free

    def first_width(self, queries: Floats, reach: Reach, left_out: LeftOut | None) -> int:
        """Return the slots to seek first. With many ties, a few queries show how many most others need."""
        width = reach.k + 1 if reach.radius is None else _FIRST_WITHIN
        width += left_out is not None
        if len(queries) * width < _WORTH_A_PILOT:
            return width
        pilots = np.arange(0, len(queries), max(16, len(queries) // _PILOT_QUERIES))
        extra = 2 + width // 16
        while width < len(self.rows):
            found = self.nearest(reach, queries, pilots, width, left_out, len(queries))
            _, is_open, _ = self.arrange(reach, left_out, found)
            if is_open.mean() < 0.2:
                break
            width += extra
            extra *= 2
        return width

    def are_all_tied(self, queries: Floats) -> bool:
        """Return whether the queries are so far away that rounding hides the differences between rows."""
        scale, n_numbers, _ = self.transform.norm
        if not n_numbers:
            return False
        errors = np.abs(self.transform.points(queries)[:, :n_numbers]) * EPSILON @ scale[:n_numbers]
        some = self.searcher.points[:: len(self.rows) // _PILOT_QUERIES + 1, :n_numbers]
        return bool((errors > np.ptp(some * scale[:n_numbers], axis=0).max()).all())

    def nearest(
        self,
        reach: Reach,
        queries: Floats,
        positions: Ints,
        width: int,
        left_out: LeftOut | None,
        upcoming: int,
    ) -> Found:
        """Find `width` voters for the queries at these positions. `upcoming` more queries will follow."""
        asked = queries.take(positions, axis=0)
        points, outputs = self.transform.points_and_outputs(asked)
        avoided = None
        if left_out is not None and self.rows.groups is not None:
            avoided = left_out.groups[positions].astype(np.int32)

        def search(some: Ints | slice, largest: float = np.inf) -> tuple[Floats, Ints]:
            groups = None if avoided is None else avoided[some]
            if self.restricted is None:
                return self.searcher.nearest(points[some], width, groups, upcoming, largest)
            wanted = self.restricted.filter_of(asked[some])
            return self.restricted.nearest(points[some], wanted, width, groups, upcoming, largest)

        if reach.radius is None:
            norms, voters = search(slice(None))
            return Found(positions, asked, points, outputs, norms, voters)

        largest = largest_norm(self.transform.distances, reach.radius * _TIED)
        norms, voters = search(slice(None), largest)
        # A query with no other row inside the radius needs the nearest ones outside it.
        first_other = min(int(left_out is not None), width - 1)
        alone = np.flatnonzero(self.transform.distances(norms[:, first_other]) > reach.radius)
        if len(alone):
            norms[alone], voters[alone] = search(alone)
        return Found(positions, asked, points, outputs, norms, voters)

    def arrange(
        self, reach: Reach, left_out: LeftOut | None, found: Found
    ) -> tuple[Neighborhood, Bools, Bools]:
        """Return the neighbourhood of the queries that are settled, and mark the others.

        The first marks are for those that need more slots, and the second for those that no row matches.
        """
        transform, voters = self.transform, found.voters
        slots = np.empty((3, *voters.shape))
        mass, nearer, tied = slots[0], slots[1], slots[2]
        targets = self.rows.targets.take(voters, axis=0, mode="clip")
        mass[:] = self.rows.weights.take(voters, mode="clip") if self._are_weighted else 1
        tied[:] = self.merger.counts.take(voters, mode="clip") if self.merger else 1

        if left_out is not None and self.merger:
            own = left_out.rows[found.positions]
            losers, n_lost, mass_left, targets_left = self.merger.leave_out(own, voters)
            mass[losers] = mass_left
            targets[losers] = targets_left
            tied[losers] -= n_lost
        elif left_out is not None:
            tied[voters == left_out.rows[found.positions, None]] = 0

        # This is read now, because counting the ties overwrites the marks of empty slots.
        may_have_more = reach.radius is not None and (voters[:, -1] != NO_ROW) & (
            voters.shape[1] < len(self.rows)
        )
        n_numbers = transform.norm.n_numbers
        coordinates = found.points if n_numbers else np.empty((len(voters), 0))
        rounding = (coordinates, transform.norm.scale[:n_numbers], transform.rounding)
        is_open = np.empty(len(voters), bool)
        n_open = count_ties(found.norms, voters, len(self.rows), rounding, reach.fewest, slots, is_open)
        distances = transform.distances(found.norms)
        if reach.radius is not None:
            is_inside = distances <= reach.radius * RADIUS_SLACK
            mass *= is_inside | (nearer == 0)
            is_open |= is_inside[:, -1] & may_have_more
            n_open = int(is_open.sum())
        is_unmatched = np.zeros(len(voters), bool)
        if self.restricted is not None:
            is_unmatched = ~is_open & ~mass.any(axis=1)
            n_open += int(is_unmatched.sum())

        hood = Neighborhood(
            found.positions,
            found.queries,
            distances,
            voters,
            targets,
            mass,
            nearer,
            tied,
            self.rows,
            transform,
            found.outputs,
            self.outputs,
            np.full(len(voters), bool(self.rows.conditions) and self.restricted is None),
            reach.radius,
        )
        return hood.take(~is_open & ~is_unmatched) if n_open else hood, is_open, is_unmatched


class Merger:
    """Equal rows of one class, merged into voters.

    A voter keeps to one group, so that the search can avoid it, unless most points are in many groups.
    A part is what leaving out takes from a voter: one row, or all its rows of one group.
    """

    def __init__(self, rows: Dataset) -> None:
        self._rows = rows
        identities = np.column_stack([as_cells(rows.matrix), *([rows.targets] if rows.n_classes else [])])
        self._voter_of_row, first_rows, _ = find_copies(identities)
        firsts = replace(rows.take(first_rows), groups=None)
        if rows.groups is not None:
            by_group = find_copies(np.column_stack([self._voter_of_row * 1.0, rows.groups]))
            if not is_crowded(identities[by_group.first_rows]):
                self._voter_of_row = by_group.point_of_row
                firsts = rows.take(by_group.first_rows)
        self.counts = np.bincount(self._voter_of_row).astype(np.float64)

        # Measured from a voter's first row, equal targets and class numbers stay exact.
        self._origins = firsts.targets
        offsets = rows.targets - self._origins[self._voter_of_row]
        self._moments = rows.weights * np.vstack([np.ones(len(rows)), offsets.T])
        mass, targets = _mass_and_mean(_sums(self._voter_of_row, self._moments), self._origins)
        self.voters = replace(firsts, targets=targets, weights=mass)

    def leave_out(self, own: Ints, voters: Ints) -> tuple[tuple[Ints, ...], Floats, Floats, Floats]:
        """Return the slots that lose rows when `own` are left out, how many, and their mass and targets."""
        keys, counts, mass, targets = self._parts
        sought = self._keys(own)[:, None] + voters
        parts = np.minimum(np.searchsorted(keys, sought), len(keys) - 1)
        slots = np.nonzero(keys[parts] == sought)
        lost = parts[slots]
        return slots, counts[lost], mass[lost], targets[lost]

    @cached_property
    def _parts(self) -> tuple[Ints, Floats, Floats, Floats]:
        """Each part's key and number of rows, and the mass and the targets that its voter has without it."""
        keys = self._keys(np.arange(len(self._rows))) + self._voter_of_row
        keys, first_rows, part_of_row = np.unique(keys, return_index=True, return_inverse=True)
        moments = _sums(part_of_row, self._moments)
        voters = self._voter_of_row[first_rows]
        # Subtracting a part that has most of the weight would lose the others to rounding.
        is_light = moments[0] <= _MOST * self.voters.weights[voters]
        whole = _sums(voters, moments)[:, voters]
        light = _sums(voters, moments * is_light)[:, voters]
        mass, targets = _mass_and_mean(np.where(is_light, whole - moments, light), self._origins[voters])
        return keys, np.bincount(part_of_row).astype(np.float64), mass, targets

    def _keys(self, positions: Ints) -> Ints:
        """Return numbers which, added to a voter's, give the key of its part that leaves with each row."""
        return (positions if self._rows.groups is None else self._rows.groups[positions]) << 32


def _sums(keys: Ints, moments: Floats) -> Floats:
    return np.array([np.bincount(keys, moment) for moment in moments])


def _mass_and_mean(moments: Floats, origins: Floats) -> tuple[Floats, Floats]:
    mass = moments[0]
    return mass, origins + (moments[1:] / np.where(mass > 0, mass, 1)).T
