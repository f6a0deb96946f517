"""Chooses the cheapest engine, and builds it only once the queries have earned that.

Costs are rough nanoseconds on one core. They decide speed alone, since all engines give one answer.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property, partial

import numpy as np

from nearfit.arrays import Floats, Ints
from nearfit.search import axes, direct, grid, probing, scan, tree
from nearfit.search.frame import Frame, find_frame
from nearfit.search.processors import PROCESSOR
from nearfit.search.space import Job, Space, for_unanswered
from nearfit.search.tiles import BYTES

_PLANNING_NS = 800_000  # less work than this is not worth planning
_SMALL_TABLE, _SMALL_TABLE_NS = 1000, 2e7  # rows and work for which no other engine repays compiling it
_DOUBT = 1.25  # how much a sample may overstate the visits
_FEW_VISITS = 8
_HOPEFUL = 0.7  # of the best cost so far, which a tree must be able to beat if it is to be probed
_ALWAYS_PRUNES = 4  # columns, up to which a tree needs no probing
_FEWEST_BLURS = 8  # the scan cannot tell apart neighbours that are nearer than this
_NARROWEST_PROJECTED = 24  # columns
_FAR, _ALL_TIE = 1e3, 1e14  # radii from the rows, beyond which float32, and then float64, cannot rank them
_WORTH_A_PROBE = 6  # times its cost, for the work that it might shorten


class Precision(IntEnum):
    """The scan's two, the tree's two, and the direct engine's."""

    BYTE = 0
    SHORT = 1
    SINGLE = 2
    DOUBLE = 3
    EXACT = 4


@dataclass(order=True)
class Plan:
    cost: float
    precision: Precision
    engine: str
    run: Callable[[Job], object] = field(compare=False)


class Planner:
    """Takes no locks, so it is safe across a fork. Threads that race may build an engine twice."""

    def __init__(self, space: Space) -> None:
        self.space = space
        self._trees: dict[Precision, tree.Tree] = {}
        self._scans: dict[Precision, scan.Scan] = {}
        self._projected: tuple[scan.Scan, float] | None = None  # and its cost for each row
        self._asked = [0] * len(Precision)
        self._plans: dict[tuple[int, int], tuple[Plan, int]] = {}

    def search(self, job: Job, upcoming: int = 0, coarsest: Precision = Precision.BYTE) -> None:
        plan = self.plan(job, upcoming, coarsest)
        plan.run(job)
        if plan.precision != Precision.EXACT:
            for_unanswered(job, lambda rest: self.search(rest, 0, Precision(plan.precision + 1)))

    def plan(self, job: Job, upcoming: int = 0, coarsest: Precision = Precision.BYTE) -> Plan:
        space, (count, k) = self.space, job.rows.shape
        is_slight = count * k < 64 and coarsest == Precision.BYTE  # a built engine is quicker than this check
        if not is_slight and count * direct.query_ns(space, count) > _PLANNING_NS / 2:
            remoteness = probing.remoteness(space, self._frame, job.queries[:: count // probing.PROBES + 1])
            if remoteness > _ALL_TIE and count < probing.PROBES:
                return self._sorting_plan
            coarsest = max(coarsest, Precision.DOUBLE) if remoteness > _FAR else coarsest
        self._asked[coarsest] += count
        key, demand = (k, coarsest), self._asked[coarsest] + upcoming
        if key not in self._plans or demand > self._plans[key][1]:
            self._plans[key] = self._choose(job, demand, coarsest), 4 * demand
        return self._plans[key][0]

    def by_scan(self, precision: Precision, ns_each: float, job: Job) -> None:
        if precision not in self._scans:
            its_grid = self._byte_grid if precision == Precision.BYTE else self.short_grid
            self._scans[precision] = scan.build(self.space, its_grid)
        scan.search(self.space, self._scans[precision], ns_each, job)

    def by_projected_scan(self, pruning: probing.Pruning | None, ns_each: float, job: Job) -> None:
        """`pruning` is needed only the first time."""
        if self._projected is None and pruning:
            built = scan.build_projected(
                self.space, self.short_grid, axes.rounded_axes(pruning.axes), pruning.kind
            )
            self._projected = built, pruning.row_ns
        if self._projected:
            scan.search(self.space, self._projected[0], ns_each, job)

    def by_tree(self, precision: Precision, ns_each: float, job: Job) -> None:
        tree.search(self.space, self._tree(precision), job, ns_each)

    def _tree(self, precision: Precision) -> tree.Tree:
        if precision not in self._trees:
            self._trees[precision] = self._build_tree(self.space, precision)
        return self._trees[precision]

    def _build_tree(self, space: Space, precision: Precision) -> tree.Tree:
        return tree.build(space, self._frame if precision == Precision.SINGLE else None)

    def _choose(self, job: Job, demand: int, coarsest: Precision) -> Plan:
        space, (count, k) = self.space, job.rows.shape
        quadratic_ns = k * k / 20
        if k > 256 and quadratic_ns > direct.sorting_ns(space, k):
            return self._sorting_plan
        cost = demand * (direct.query_ns(space, count) + 100 * k + quadratic_ns)
        dtype = np.float64 if coarsest >= Precision.DOUBLE and cost > _PLANNING_NS else np.float32
        best = unscreened = Plan(cost, Precision.EXACT, "direct", partial(direct.search, space, dtype=dtype))
        is_small = len(space.points) <= _SMALL_TABLE and cost < _SMALL_TABLE_NS
        if coarsest == Precision.EXACT or cost < _PLANNING_NS or is_small:
            return best
        probes = probing.probes_of(space, job)
        if can_scan := coarsest <= Precision.SHORT and self._can_scan:
            best = min(best, self._scan_plan(Precision.SHORT, k, demand))
        if can_scan and coarsest == Precision.BYTE and space.power == 2:
            best = self._or_coarser(best, probes, k, demand)
        by_tree, reach = self._tree_plan(max(coarsest, Precision.SINGLE), probes, k, demand, best.cost)
        if best.precision <= Precision.SHORT and reach < _FEWEST_BLURS * scan.blur(self.short_grid):
            return min(unscreened, self._tree_plan(Precision.SINGLE, probes, k, demand, unscreened.cost)[0])
        return min(best, by_tree)

    def _or_coarser(self, best: Plan, probes: Floats, k: int, demand: int) -> Plan:
        """Bytes or principal axes, each probed only if it might repay that."""
        space, width = self.space, self._width
        if PROCESSOR.bytes:
            probing_ns = 300_000 + direct.query_ns(space, 1) / 2
            if self._scan_plan(Precision.BYTE, k, demand, crowd=2).cost + probing_ns < 0.9 * best.cost:
                crowd = probing.byte_crowd(space, self._byte_grid, probes)
                best = min(best, self._scan_plan(Precision.BYTE, k, demand, crowd))
        if self._projected:
            return min(best, self._projected_plan(None, self._projected[1], k, demand))
        least_ns = probing.pruning_ns(width) * _WORTH_A_PROBE + 2 * scan.build_ns(space, width)
        if width >= _NARROWEST_PROJECTED and best.cost > least_ns and probing.has_leading_axes(space):
            pruning = probing.best_pruning(space, self.short_grid, probes, k)
            best = min(best, self._projected_plan(pruning, pruning.row_ns, k, demand))
        return best

    def _scan_plan(self, precision: Precision, k: int, demand: int, crowd: float = 1) -> Plan:
        space, kind = self.space, BYTES if precision == Precision.BYTE else grid.short_kind(self.space)
        ns_each = len(space.points) * scan.row_ns(self._width, kind) + scan.sieving_ns(space, k, crowd)
        cost = (0 if precision in self._scans else scan.build_ns(space, self._width)) + demand * ns_each
        return Plan(cost, precision, "scan", partial(self.by_scan, precision, ns_each))

    def _projected_plan(self, pruning: probing.Pruning | None, row_ns: float, k: int, demand: int) -> Plan:
        space, build_ns = self.space, 0.0
        if pruning:
            build_ns = scan.build_ns(space, self._width) + scan.build_ns(space, len(pruning.axes))
            build_ns += (len(space.points) + demand) * axes.projection_ns(self._width, len(pruning.axes))
        ns_each = len(space.points) * row_ns + scan.sieving_ns(space, k)
        run = partial(self.by_projected_scan, pruning, ns_each)
        return Plan(build_ns + demand * ns_each, Precision.SHORT, "projected scan", run)

    def _tree_plan(
        self, precision: Precision, probes: Floats, k: int, demand: int, to_beat: float
    ) -> tuple[Plan, float]:
        """And how far away a k-th neighbour is, if that was probed."""
        space, reach = self.space, np.inf

        def plan(visits: float) -> Plan:
            ns_each = tree.query_ns(space, k, visits)
            cost = (0 if precision in self._trees else tree.build_ns(space)) + demand * ns_each
            return Plan(cost, precision, "tree", partial(self.by_tree, precision, ns_each))

        found = plan(_FEW_VISITS + k / 16)
        if space.points.shape[1] <= _ALWAYS_PRUNES:
            return found, reach
        if found.cost > _HOPEFUL * to_beat:
            return plan(np.inf), reach
        if precision not in self._trees:  # a sample is nearly free, and rough
            small = probing.thinned(space)
            built, n = self._build_tree(small, precision), len(small.points)
            visits, reach = probing.tree_visits(small, built, probes, min(n, 1 + k // 4))
            # A tree that prunes well visits few more leaves as it grows. One that cannot visits them all.
            found = plan(
                visits * probing.SAMPLE_SHARE ** min(1, 0.15 + 0.85 * visits * tree.LEAF / n) / _DOUBT
            )
        if found.cost < to_beat:
            visits, reach = probing.tree_visits(space, self._tree(precision), probes, k)
            found = plan(visits)
        return found, reach

    @property
    def _sorting_plan(self) -> Plan:
        return Plan(0, Precision.EXACT, "sorting", partial(direct.search_by_sorting, self.space))

    @property
    def _can_scan(self) -> bool:
        return self.space.power in (1, 2) and self._width <= min(
            grid.MAX_WIDTH, 256 + 8 * len(self.space.scale)
        )

    @property
    def _width(self) -> int:
        return int(self._dummy_starts[-1])

    @cached_property
    def _frame(self) -> Frame:
        return find_frame(self.space)

    @cached_property
    def _dummy_starts(self) -> Ints:
        return grid.dummy_starts(self.space)

    @cached_property
    def short_grid(self) -> grid.Grid:
        return grid.short_grid(self.space, self._frame, self._dummy_starts)

    @cached_property
    def _byte_grid(self) -> grid.Grid:
        return grid.byte_grid(self.space, self._frame, self._dummy_starts)
