"""Chooses the cheapest engine, and builds it only once the queries have earned that.

Costs are rough nanoseconds on one core. They decide speed alone, since all engines give one answer.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property, partial

import numpy as np

from nearfit.search import direct, probing, scan, tree
from nearfit.search.frame import Frame, find_frame
from nearfit.search.scan_plans import Scans
from nearfit.search.space import Job, Space, for_unanswered
from nearfit.search.tiles import BYTES

_PLANNING_NS = 800_000  # less work than this is not worth planning
_SMALL_TABLE, _SMALL_TABLE_NS = 1000, 2e7  # rows and work for which no other engine repays compiling it
_DOUBT = 1.25  # how much a sample may overstate the visits
_FEW_VISITS = 8
_HOPEFUL = 0.7  # of the best cost so far, which a tree must be able to beat if it is to be probed
_ALWAYS_PRUNES = 4  # columns, up to which a tree needs no probing
_FEWEST_BLURS = 3  # the scan cannot tell apart neighbours that are nearer than this
_FAR, _ALL_TIE = 1e3, 1e14  # radii from the rows, beyond which float32, and then float64, cannot rank them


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
        unscreened = Plan(cost, Precision.EXACT, "direct", partial(direct.search, space, dtype=dtype))
        is_small = len(space.points) <= _SMALL_TABLE and cost < _SMALL_TABLE_NS
        if coarsest == Precision.EXACT or cost < _PLANNING_NS or is_small:
            return unscreened
        return self._cheapest(job, demand, coarsest, unscreened)

    def _cheapest(self, job: Job, demand: int, coarsest: Precision, unscreened: Plan) -> Plan:
        """Weigh the tree and the scans against the direct engine. The cheaper probes come first."""
        k = job.rows.shape[1]
        probes = probing.Probes(self.space, job)
        can_scan = coarsest <= Precision.SHORT and self.scans.are_possible
        to_beat = min(unscreened.cost, self.scans.plain(k, demand).cost) if can_scan else unscreened.cost
        precision = max(coarsest, Precision.SINGLE)
        by_tree, reach = self._guessed_tree_plan(precision, probes, k, demand, to_beat)
        best = unscreened
        if can_scan and not self._is_blurred(reach):
            best = min(best, self._scan_plan(job, probes, demand, coarsest, min(to_beat, by_tree.cost)))
        if by_tree < best and self.space.points.shape[1] > _ALWAYS_PRUNES:
            visits, reach = probing.tree_visits(self.space, self._tree(precision), probes.points, k)
            by_tree = self._tree_plan(precision, k, demand, visits)
        if best is not unscreened and self._is_blurred(reach):
            best = unscreened
        return min(best, by_tree)

    def _is_blurred(self, reach: float) -> bool:
        """Say whether the scan's grid is too coarse for neighbours that are this far away."""
        return reach < np.inf and reach < _FEWEST_BLURS * scan.blur(self.scans.short_grid)

    def _scan_plan(
        self, job: Job, probes: probing.Probes, demand: int, coarsest: Precision, to_beat: float
    ) -> Plan:
        found = self.scans.best(job, probes, demand, coarsest == Precision.BYTE, to_beat)
        # What the axes let pass is scored in int16, whatever their own tiles hold.
        is_coarse = found.layout.kind == BYTES and not found.layout.pruning
        precision = Precision.BYTE if is_coarse else Precision.SHORT
        return Plan(found.cost, precision, found.engine, partial(self.scans.run, found))

    def _tree_plan(self, precision: Precision, k: int, demand: int, visits: float) -> Plan:
        ns_each = tree.query_ns(self.space, k, visits)
        cost = (0 if precision in self._trees else tree.build_ns(self.space)) + demand * ns_each
        return Plan(cost, precision, "tree", partial(self.by_tree, precision, ns_each))

    def _guessed_tree_plan(
        self, precision: Precision, probes: probing.Probes, k: int, demand: int, to_beat: float
    ) -> tuple[Plan, float]:
        """Judge the tree by a sample of the rows. Also return a k-th neighbour's distance, if probed."""
        at_best = self._tree_plan(precision, k, demand, _FEW_VISITS + k / 16)
        if self.space.points.shape[1] <= _ALWAYS_PRUNES:
            return at_best, np.inf
        if at_best.cost > _HOPEFUL * to_beat:
            return self._tree_plan(precision, k, demand, np.inf), np.inf
        if precision in self._trees:
            visits, reach = probing.tree_visits(self.space, self._tree(precision), probes.points, k)
            return self._tree_plan(precision, k, demand, visits), reach
        small = probes.thinned
        n = len(small.points)
        built = self._build_tree(small, precision)
        visits, reach = probing.tree_visits(small, built, probes.points, min(n, 1 + k // 4))
        # A tree that prunes well visits few more leaves as it grows. One that cannot visits them all.
        growth = probing.SAMPLE_SHARE ** min(1, 0.15 + 0.85 * visits * tree.LEAF / n)
        return self._tree_plan(precision, k, demand, visits * growth / _DOUBT), reach

    @property
    def _sorting_plan(self) -> Plan:
        return Plan(0, Precision.EXACT, "sorting", partial(direct.search_by_sorting, self.space))

    @cached_property
    def _frame(self) -> Frame:
        return find_frame(self.space)

    @cached_property
    def scans(self) -> Scans:
        return Scans(self.space, self._frame)
