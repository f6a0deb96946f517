"""Chooses the cheapest engine, and builds it only once the queries have earned that.

Costs are rough nanoseconds on one core. They decide speed alone, since all engines give one answer.
"""

from collections.abc import Callable
from enum import IntEnum
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from nearfit.arrays import Ints
from nearfit.search import direct, grid, scan, tree
from nearfit.search.frame import Frame, find_frame
from nearfit.search.space import Job, Space, new_job

_PLANNING_NS = 300_000
_PROBES = 16
_DOUBT = 0.5  # how much a sample may overstate the tree's cost
_SAMPLE_SHARE = 16
_FEW_VISITS = 8
_FINEST_STEPS = 12  # the scan blurs neighbours that are fewer of its errors away than this


class Precision(IntEnum):
    GRID = 0
    SINGLE = 1
    DOUBLE = 2
    EXACT = 3


class _Plan(NamedTuple):
    cost: float
    precision: Precision
    run: Callable[[Job], object]


class Planner:
    """Takes no locks, so it is safe across a fork. Threads that race may build an engine twice."""

    def __init__(self, space: Space) -> None:
        self.space = space
        self._trees: dict[Precision, tree.Tree] = {}
        self._scan: scan.Scan | None = None
        self._asked = [0] * len(Precision)
        self._plans: dict[tuple[int, int], tuple[_Plan, int]] = {}

    def search(self, job: Job, upcoming: int = 0, coarsest: Precision = Precision.GRID) -> None:
        self._asked[coarsest] += len(job.queries)
        key, demand = (job.rows.shape[1], coarsest), self._asked[coarsest] + upcoming
        if key not in self._plans or demand > self._plans[key][1]:
            self._plans[key] = self._choose(job, demand, coarsest), 4 * demand
        plan = self._plans[key][0]
        plan.run(job)
        if plan.precision != Precision.EXACT:
            self.search_rest(job, Precision(plan.precision + 1))

    def search_rest(self, job: Job, coarsest: Precision) -> None:
        if np.count_nonzero(job.is_answered) < len(job.queries):
            left = np.flatnonzero(~job.is_answered)
            rest = new_job(job.queries[left], job.rows.shape[1], job.groups[left])
            self.search(rest, 0, coarsest)
            job.distances[left], job.rows[left] = rest.distances, rest.rows

    def by_scan(self, job: Job) -> None:
        self._scan = self._scan or scan.build(self.space, self._grid)
        scan.search(self.space, self._scan, job)

    def by_tree(self, precision: Precision, ns_each: float, job: Job) -> int:
        if precision not in self._trees:
            self._trees[precision] = self._build_tree(self.space, precision)
        return tree.search(self.space, self._trees[precision], job, ns_each)

    def _build_tree(self, space: Space, precision: Precision) -> tree.Tree:
        return tree.build(space, self._frame if precision == Precision.SINGLE else None)

    def _choose(self, job: Job, demand: int, coarsest: Precision) -> _Plan:
        space, k = self.space, job.rows.shape[1]
        ranking_ns = k * k / 20
        if ranking_ns > direct.sorting_ns(space, k) and k > 256:
            return _Plan(0, Precision.EXACT, partial(direct.search_by_sorting, space))
        cost = demand * (direct.query_ns(space) + 100 * k + ranking_ns)
        best = unscreened = _Plan(cost, Precision.EXACT, partial(direct.search, space))
        if coarsest == Precision.EXACT or cost < _PLANNING_NS:
            return best
        if coarsest == Precision.GRID and (cost := self._scan_cost(k, demand)) < best.cost:
            best = _Plan(cost, Precision.GRID, self.by_scan)
        precision, visits = max(coarsest, Precision.SINGLE), _FEW_VISITS + k / 16
        build_cost = 0 if precision in self._trees else tree.build_ns(space)
        if build_cost + demand * tree.query_ns(space, k, visits) > best.cost:
            return best
        # A sample's tree is nearly free, and shows whether the whole tree is worth trying.
        for by_sample in (True, False)[precision in self._trees :] if space.points.shape[1] > 4 else ():
            visits, reach = self._probe(job, precision, by_sample)
            if (
                best.precision == Precision.GRID
                and reach * self._grid.unit < _FINEST_STEPS * self._grid.error
            ):
                best = unscreened
            if build_cost + demand * tree.query_ns(space, k, visits) > (1 + _DOUBT) * best.cost:
                return best
        ns_each = tree.query_ns(space, k, visits)
        cost = (0 if precision in self._trees else build_cost) + demand * ns_each
        return _Plan(cost, precision, partial(self.by_tree, precision, ns_each)) if cost < best.cost else best

    def _scan_cost(self, k: int, demand: int) -> float:
        space, width = self.space, self._grid_width
        if space.power not in (1, 2) or width > min(grid.MAX_WIDTH, 256 + 8 * space.points.shape[1]):
            return np.inf
        return (0 if self._scan else scan.build_ns(space, width)) + demand * scan.query_ns(space, k, width)

    def _probe(self, job: Job, precision: Precision, by_sample: bool) -> tuple[float, float]:
        """How many nodes a query visits in the tree, and how far away its k-th neighbour is."""
        space, k = self.space, job.rows.shape[1]
        if by_sample:
            space = space._replace(points=space.points[::_SAMPLE_SHARE].copy())
            k = min(len(space.points), 1 + k // 4)
        # Too few queries cannot speak for those to come, so points stand in.
        source = job.queries if len(job.queries) >= _PROBES else self.space.points[1:]
        probe = new_job(source[:: len(source) // _PROBES + 1].astype(np.float64), k + 1)
        probe.distances.fill(np.inf)
        if by_sample:
            small = self._build_tree(space, precision)
            visits = tree.search(space, small, probe, 0) / len(probe.queries)
            # A tree that prunes well visits few more leaves as it grows. One that cannot visits them all.
            visits *= _SAMPLE_SHARE ** min(1, 0.15 + 0.85 * visits * tree.LEAF / len(space.points))
        else:
            visits = self.by_tree(precision, direct.query_ns(space) / 64, probe) / len(probe.queries)
        return visits, np.sort(probe.distances[:, -1])[len(probe.queries) // 2]

    @cached_property
    def _frame(self) -> Frame:
        return find_frame(self.space)

    @cached_property
    def _dummy_starts(self) -> Ints:
        return grid.dummy_starts(self.space)

    @property
    def _grid_width(self) -> int:
        return int(self._dummy_starts[-1])

    @cached_property
    def _grid(self) -> grid.Grid:
        return grid.make_grid(self.space, self._frame, self._dummy_starts)
