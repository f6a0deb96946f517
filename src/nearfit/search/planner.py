"""Chooses the cheapest engine, and builds it only once the queries have earned that.

Costs are rough nanoseconds on one core. They decide speed alone, since all engines give one answer.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property, partial

import numpy as np

from nearfit.arrays import Floats, Ints
from nearfit.runtime.simd import HAS_VNNI
from nearfit.search import direct, grid, scan, tree
from nearfit.search.frame import Frame, find_frame
from nearfit.search.space import Job, Space, for_unanswered, new_job

_PLANNING_NS = 300_000  # less work than this is not worth planning
_PROBES = 16
_DOUBT = 1.5  # how much a sample may overstate the visits
_SAMPLE_SHARE = 16
_FEW_VISITS = 8
_ALWAYS_PRUNES = 4  # columns, up to which a tree needs no probing
_FEWEST_BLURS = 8  # the scan cannot tell apart neighbours that are nearer than this


class Precision(IntEnum):
    """The scan's two, the tree's two, and the direct engine's."""

    BYTE = 0
    SHORT = 1
    SINGLE = 2
    DOUBLE = 3
    EXACT = 4


@dataclass(order=True)
class _Plan:
    cost: float
    precision: Precision
    run: Callable[[Job], object] = field(compare=False)


class Planner:
    """Takes no locks, so it is safe across a fork. Threads that race may build an engine twice."""

    def __init__(self, space: Space) -> None:
        self.space = space
        self._trees: dict[Precision, tree.Tree] = {}
        self._scans: dict[Precision, scan.Scan] = {}
        self._asked = [0] * len(Precision)
        self._plans: dict[tuple[int, int], tuple[_Plan, int]] = {}

    def search(self, job: Job, upcoming: int = 0, coarsest: Precision = Precision.BYTE) -> None:
        self._asked[coarsest] += len(job.queries)
        key, demand = (job.rows.shape[1], coarsest), self._asked[coarsest] + upcoming
        if key not in self._plans or demand > self._plans[key][1]:
            self._plans[key] = self._choose(job, demand, coarsest), 4 * demand
        plan = self._plans[key][0]
        plan.run(job)
        if plan.precision != Precision.EXACT:
            for_unanswered(job, lambda rest: self.search(rest, 0, Precision(plan.precision + 1)))

    def by_scan(self, precision: Precision, job: Job) -> None:
        if precision not in self._scans:
            its_grid = self._byte_grid if precision == Precision.BYTE else self._short_grid
            self._scans[precision] = scan.build(self.space, its_grid)
        scan.search(self.space, self._scans[precision], job)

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
        if coarsest <= Precision.SHORT:
            best = min(best, self._scan_plan(Precision.SHORT, k, demand))
        by_tree, reach = self._tree_plan(max(coarsest, Precision.SINGLE), job, demand, best.cost)
        if best.precision == Precision.SHORT and reach < _FEWEST_BLURS * scan.blur(self._short_grid):
            return min(unscreened, self._tree_plan(Precision.SINGLE, job, demand, unscreened.cost)[0])
        best = min(best, by_tree)
        if coarsest == Precision.BYTE and HAS_VNNI and space.power == 2:
            at_best = self._scan_plan(Precision.BYTE, k, demand, crowd=2).cost + direct.query_ns(space)
            if at_best < 0.85 * best.cost:
                best = min(best, self._scan_plan(Precision.BYTE, k, demand, self._byte_crowd(job)))
        return best

    def _scan_plan(self, precision: Precision, k: int, demand: int, crowd: float = 1) -> _Plan:
        space, width, run = self.space, int(self._dummy_starts[-1]), partial(self.by_scan, precision)
        if space.power not in (1, 2) or width > min(grid.MAX_WIDTH, 256 + 8 * space.points.shape[1]):
            return _Plan(np.inf, precision, run)
        ns_each = scan.query_ns(space, k, width, 4 if precision == Precision.BYTE else 2, crowd)
        build_ns = 0 if precision in self._scans else scan.build_ns(space, width)
        return _Plan(build_ns + demand * ns_each, precision, run)

    def _tree_plan(self, precision: Precision, job: Job, demand: int, to_beat: float) -> tuple[_Plan, float]:
        """And how far away a k-th neighbour is, if that was probed."""
        space, k, reach = self.space, job.rows.shape[1], np.inf

        def plan(visits: float) -> _Plan:
            ns_each = tree.query_ns(space, k, visits)
            cost = (0 if precision in self._trees else tree.build_ns(space)) + demand * ns_each
            return _Plan(cost, precision, partial(self.by_tree, precision, ns_each))

        found = plan(_FEW_VISITS + k / 16)
        if space.points.shape[1] <= _ALWAYS_PRUNES:
            return found, reach
        if found.cost < to_beat and precision not in self._trees:
            visits, reach = self._probe(job, precision, by_sample=True)  # nearly free, and rough
            found = plan(visits / _DOUBT)
        if found.cost < to_beat:
            visits, reach = self._probe(job, precision, by_sample=False)
            found = plan(visits)
        return found, reach

    def _byte_crowd(self, job: Job) -> float:
        """How many times k rows lie within the byte grid's blur, judged by how fast neighbours multiply."""
        space = self.space._replace(points=self.space.points[::_SAMPLE_SHARE].copy())
        probe = new_job(self._probes(job)[::2].copy(), min(16, len(space.points)))
        direct.search(space, probe)
        with np.errstate(all="ignore"):
            dimension = 1 / np.log(probe.distances[:, -1:] / probe.distances[:, :-1]).mean(axis=1)
            crowd = np.median((1 + scan.blur(self._byte_grid) / probe.distances[:, 0]) ** dimension)
        return float(crowd) if crowd < scan.BYTE_CROWD else np.inf

    def _probes(self, job: Job) -> Floats:
        # Too few queries cannot speak for those to come, so points stand in.
        source = job.queries if len(job.queries) >= _PROBES else self.space.points[1:]
        return source[:: len(source) // _PROBES + 1].astype(np.float64)

    def _probe(self, job: Job, precision: Precision, by_sample: bool) -> tuple[float, float]:
        """How many nodes a query visits in the tree, and how far away its k-th neighbour is."""
        space, k = self.space, job.rows.shape[1]
        if by_sample:
            space = space._replace(points=space.points[::_SAMPLE_SHARE].copy())
            k = min(len(space.points), 1 + k // 4)
        probe = new_job(self._probes(job), k + 1)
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

    @cached_property
    def _short_grid(self) -> grid.Grid:
        return grid.short_grid(self.space, self._frame, self._dummy_starts)

    @cached_property
    def _byte_grid(self) -> grid.Grid:
        return grid.byte_grid(self.space, self._frame, self._dummy_starts)
