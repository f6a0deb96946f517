"""Exact search under any metric, for rows and queries that have already been checked."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from nearfit.arrays import Codes, Floats, Ints
from nearfit.runtime.devices import check_power, is_on_card
from nearfit.search import direct
from nearfit.search.duplicates import Copies, find_copies, is_crowded, rows_of_points
from nearfit.search.planner import Planner
from nearfit.search.radius import rows_within
from nearfit.search.space import NO_ROW, Job, Space, for_unanswered, make_space, new_job

if TYPE_CHECKING:
    from nearfit.search.gpu.engine import Engine

PLAIN_SIZES = 1e-60, 1e60  # between which typical rows are measured in their own units
_FEW_QUERIES = 16  # looking for duplicates would cost more than answering this many
_SAFE_TO_SQUARE = 1e150
_SHRINK = 2.0**-560  # brings the square of any difference into range


class Norm(NamedTuple):
    """How to measure between points: see `Space`."""

    scale: Floats
    n_numbers: int
    power: float


class Searcher:
    """The nearest of some points, by a p-norm."""

    def __init__(self, points: Floats, norm: Norm, groups: Codes | None = None) -> None:
        self.points, self.norm, self.groups = points, norm, groups
        self._unit = _unit(points, norm)
        self._asked = 0
        self._card_engines: dict[Planner, Engine] = {}

    def nearest(
        self, queries: Floats, k: int, groups: Codes | None = None, upcoming: int = 0, radius: float = np.inf
    ) -> tuple[Floats, Ints]:
        """A query avoids the rows of its group, and those beyond `radius`. Unfilled places hold NO_ROW.

        `upcoming` is the number of queries that will follow, for which it may pay to build now.
        """
        self._asked += len(queries)
        copies, planner = self._merged if self._asked + upcoming > _FEW_QUERIES else (None, self._plain)
        job = new_job(queries, min(k, len(planner.space.points)), groups, float(radius) * self._unit)
        if is_on_card():
            self._card_engine(planner).search(job)
            repeats = upcoming / max(len(queries), 1)  # a like share of later queries will pass on
            for_unanswered(job, lambda rest: planner.search(rest, int(repeats * len(rest.queries))))
        else:
            planner.search(job, upcoming)
        distances, rows = self._in_own_units(job)
        if job.radius > _SAFE_TO_SQUARE and np.count_nonzero(distances[:, -1] == np.inf):
            _mend_overflow(planner.space._replace(scale=self.norm.scale), job)
        _drop_beyond(radius, distances, rows)
        return rows_of_points(copies, distances, rows, k) if copies else (distances, rows)

    def nearest_by(
        self,
        engine: Callable[[Space, Job], None],
        queries: Floats,
        k: int,
        groups: Codes | None,
        radius: float,
    ) -> tuple[Floats, Ints]:
        """Do as `nearest` does, with the caller's engine. Rows whose distances overflow are not ranked."""
        job = new_job(queries, k, groups)
        engine(self._plain.space, job)
        distances, rows = self._in_own_units(job)
        _drop_beyond(radius, distances, rows)
        return distances, rows

    def within(
        self, queries: Floats, radius: float, groups: Codes | None = None
    ) -> tuple[Ints, Floats, Ints]:
        """Starts, distances and rows: query i has places `starts[i]` to `starts[i + 1]`, nearest first."""
        return rows_within(self, queries, radius, groups)

    def _card_engine(self, planner: Planner) -> "Engine":
        """Return the card's engine for a planner's points. Of two threads that race, both get one engine."""
        from nearfit.runtime.card import open_card
        from nearfit.search.gpu.engine import Engine

        if planner not in self._card_engines:
            check_power(self.norm.power, f"a metric of power {self.norm.power:g}")
            self._card_engines.setdefault(planner, Engine(planner.space, open_card()))
        return self._card_engines[planner]

    def _in_own_units(self, job: Job) -> tuple[Floats, Ints]:
        if self._unit != 1:
            with np.errstate(over="ignore"):
                np.divide(job.distances, self._unit, out=job.distances)
        return job.distances, job.rows

    @cached_property
    def _plain(self) -> Planner:
        return self._planner(self.points, self.groups)

    @cached_property
    def _merged(self) -> tuple[Copies | None, Planner]:
        points, groups = self.points, self.groups
        identities = points if groups is None else np.column_stack([points, groups])
        if not is_crowded(identities):
            return None, self._plain
        copies = find_copies(identities)
        return copies, self._planner(
            points[copies.first_rows], groups if groups is None else groups[copies.first_rows]
        )

    def _planner(self, points: Floats, groups: Codes | None) -> Planner:
        norm = self.norm
        return Planner(make_space(points, norm.scale * self._unit, norm.n_numbers, norm.power, groups))


def _drop_beyond(radius: float, distances: Floats, rows: Ints) -> None:
    if radius < np.inf:
        beyond = np.flatnonzero((distances > radius) & (rows != NO_ROW))
        distances.put(beyond, np.inf)
        rows.put(beyond, NO_ROW)


def _unit(points: Floats, norm: Norm) -> float:
    """A power of two, which rounds nothing, that keeps the squares of typical differences in range."""
    if norm.n_numbers < points.shape[1]:
        return 1.0
    size = _typical_size(points[:: len(points) // 8 + 1], norm.scale) or _typical_size(points, norm.scale)
    low, high = PLAIN_SIZES
    return 1.0 if size == 0 or low < size < high else 2.0 ** min(1000, -math.frexp(size)[1])


def _typical_size(points: Floats, scale: Floats) -> float:
    """The median of the rows' largest coordinates, or if that is 0, the greatest."""
    sizes = np.maximum.reduce(np.abs(points) * scale, axis=1, initial=0)
    sizes.sort()
    return sizes[len(sizes) // 2] or sizes[-1]


def _mend_overflow(space: Space, job: Job) -> None:
    """Rank again, on a smaller scale, the rows whose totals were too large for a float."""
    overflowed = (job.distances == np.inf) & (job.rows != NO_ROW)
    if not overflowed.any():
        return
    again = overflowed.any(axis=1)
    smaller = new_job(job.queries[again], job.rows.shape[1], job.groups[again])
    direct.search_by_sorting(space._replace(scale=space.scale * _SHRINK), smaller)
    with np.errstate(over="ignore"):
        job.distances[overflowed] = smaller.distances[overflowed[again]] / _SHRINK
    job.rows[overflowed] = smaller.rows[overflowed[again]]
