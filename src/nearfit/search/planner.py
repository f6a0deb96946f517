"""Chooses the cheapest engine, and builds it only once the queries have earned that.

Costs are rough nanoseconds on one core. They decide speed alone, since all engines give one answer.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from nearfit.arrays import Codes, Floats, Ints
from nearfit.search import direct, grid, scan, tree
from nearfit.search.shortlist import Job
from nearfit.search.space import NO_GROUP, Space

Engine = Callable[[Job], object]

_PROBES = 24
_SAMPLE_SHARE = 16
_FEW_VISITS = 12
_FINEST_STEPS = 12  # the scan blurs neighbours that are fewer of its errors away than this


def new_job(queries: Floats, k: int, groups: Codes | None = None) -> Job:
    if groups is None:
        groups = np.full(len(queries), NO_GROUP, np.int32)
    return Job(queries, groups, np.empty((len(queries), k)), np.empty((len(queries), k), np.int64))


class Planner:
    """Takes no locks, so it is safe across a fork. Threads that race may build an engine twice."""

    def __init__(self, space: Space) -> None:
        self.space = space
        self._tree: tree.Tree | None = None
        self._scan: scan.Scan | None = None
        self._asked = self._asked_off_grid = 0
        self._plans: dict[tuple[int, bool], tuple[Engine, int]] = {}

    def search(self, job: Job, upcoming: int = 0) -> None:
        self._asked += len(job.queries)
        self._engine(job, self._asked + upcoming, may_scan=self.space.power == 2)(job)

    def _engine(self, job: Job, demand: int, may_scan: bool) -> Engine:
        key = (job.rows.shape[1], may_scan)
        if key not in self._plans or demand > self._plans[key][1]:
            self._plans[key] = self._choose(job, demand, may_scan), 4 * demand
        return self._plans[key][0]

    def _choose(self, job: Job, demand: int, may_scan: bool) -> Engine:
        space, k = self.space, job.rows.shape[1]
        sorted_list_ns = k * k / 8
        if sorted_list_ns > direct.sorting_ns(space) and k > 256:
            return lambda job: direct.search_by_sorting(space, job)
        engine: Engine = lambda job: direct.search(space, job)  # noqa: E731
        cost = unscreened_cost = demand * (direct.query_ns(space) + 60 * k + sorted_list_ns)
        if may_scan and (scan_cost := self._scan_cost(k, demand)) < cost:
            engine, cost = self.by_scan, scan_cost
        build_cost = 0 if self._tree else tree.build_ns(space)
        if build_cost + demand * tree.query_ns(space, k, _FEW_VISITS) > cost:
            return engine
        if space.points.shape[1] <= 4:
            return lambda job: self.by_tree(job, tree.query_ns(space, k, _FEW_VISITS + k / 8))
        visits, reach = self._probe(job, by_sample=build_cost > cost / 10)
        if (
            cost < unscreened_cost
            and reach * self._grid.steps_per_distance < _FINEST_STEPS * self._grid_width**0.5
        ):
            cost = unscreened_cost
        ns_each = tree.query_ns(space, k, visits)
        if (0 if self._tree else build_cost) + demand * ns_each < cost:
            return lambda job: self.by_tree(job, ns_each)
        return engine

    def _scan_cost(self, k: int, demand: int) -> float:
        if self._grid_width > min(grid.MAX_WIDTH, 256 + 8 * self.space.points.shape[1]):
            return np.inf
        build_cost = 0 if self._scan else scan.build_ns(self.space, self._grid_width)
        return build_cost + demand * scan.query_ns(self.space, k, self._grid_width)

    def _probe(self, job: Job, by_sample: bool) -> tuple[float, float]:
        """How many nodes a query visits in the tree, and how far away its k-th neighbour is."""
        space, k = self.space, job.rows.shape[1]
        if by_sample:
            space = space._replace(points=space.points[::_SAMPLE_SHARE].copy())
            k = min(len(space.points), 1 + k // 4)
        # Too few queries cannot speak for those to come, so points stand in.
        source = job.queries if len(job.queries) >= _PROBES else self.space.points[1:]
        probe = new_job(source[:: len(source) // _PROBES + 1].copy(), k + 1)
        probed = tree.build(space) if by_sample else self._built_tree()
        visits = tree.search(space, probed, probe, direct.query_ns(space) / 8) / max(1, len(probe.queries))
        if by_sample:
            # A tree that prunes well visits few more leaves as it grows. One that prunes nothing visits them all.
            visits *= _SAMPLE_SHARE ** min(1, 0.15 + 0.85 * visits / len(probed.leaves))
        return visits, float(np.median(probe.distances[:, -1]))

    def by_tree(self, job: Job, ns_each: float) -> None:
        tree.search(self.space, self._built_tree(), job, ns_each)

    def by_scan(self, job: Job) -> None:
        self._scan = self._scan or scan.build(self.space, self._grid)
        off_grid = scan.search(self.space, self._scan, job)
        if off_grid.any():
            rest = new_job(job.queries[off_grid], job.rows.shape[1], job.groups[off_grid])
            self._asked_off_grid += len(rest.queries)
            self._engine(rest, self._asked_off_grid, may_scan=False)(rest)
            job.distances[off_grid], job.rows[off_grid] = rest.distances, rest.rows

    def _built_tree(self) -> tree.Tree:
        self._tree = self._tree or tree.build(self.space)
        return self._tree

    @cached_property
    def _dummy_starts(self) -> Ints:
        return grid.dummy_starts(self.space)

    @property
    def _grid_width(self) -> int:
        return int(self._dummy_starts[-1])

    @cached_property
    def _grid(self) -> grid.Grid:
        return grid.make_grid(self.space, self._dummy_starts)
