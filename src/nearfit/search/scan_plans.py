"""The ways to scan one space, what each would cost, and the scans that have been built.

A scan has a *layout*: int16, bytes, or the rows' principal axes. Each layout may also be divided into cells.
"""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from nearfit.arrays import Ints
from nearfit.search import axes, cell_scan, cells, direct, grid, probing, scan
from nearfit.search.cell_scan import CellScan
from nearfit.search.frame import Frame
from nearfit.search.matrices import are_equal
from nearfit.search.processors import PROCESSOR
from nearfit.search.space import Job, Space
from nearfit.search.tiles import BYTES, SHORTS

_NARROWEST_PROJECTED = 24  # columns
_WORTH_A_PROBE = 6  # times its cost, for the work that it might shorten
_ROWS_PER_CELL, _QUERIES_PER_CELL = 256, 50  # at least
_FEWEST_CELLS, _MOST_CELLS = 12, 2048
_PROBED_CELLS = 64  # in a probe that must be cheap
_SLIGHT_SHARE = 0.015  # of the work, up to which a probe may have all the cells
_SHARE_DECAY = 0.3  # the share of rows to scan falls about as this power of the number of cells
_HIGHEST_CONTRAST = 0.56  # of a neighbour's distance to a typical row's, past which no cell can be skipped
_TILE_WASTE = 1.2  # for the part-filled tiles at the ends of the cells
_CELL_WASTE = 1.45  # for those, and for limits that are not final when a cell is visited


@dataclass(frozen=True)
class Layout:
    """What the tiles of a scan hold."""

    kind: int
    crowd: float = 1  # rows that must be measured for each neighbour
    pruning: probing.Pruning | None = None  # if they hold the rows' principal axes

    @property
    def key(self) -> tuple[int, bool]:
        return self.kind, self.pruning is not None


@dataclass(frozen=True, order=True)
class ScanPlan:
    cost: float
    ns_each: float
    layout: Layout = field(compare=False)
    n_cells: int = 0

    @property
    def engine(self) -> str:
        return "projected " * bool(self.layout.pruning) + "cell " * bool(self.n_cells) + "scan"


class Scans:
    """Plans scans and runs them. A scan is built when it first runs, and is kept."""

    def __init__(self, space: Space, frame: Frame) -> None:
        self.space = space
        self._frame = frame
        self._plain: dict[tuple[int, bool], scan.Scan] = {}
        self._celled: dict[tuple[int, bool], tuple[int, CellScan]] = {}  # with the cells that were asked for
        self._centres: dict[int, cells.Centres] = {}  # on the int16 grid, by how many were asked for
        self._pruning: probing.Pruning | None = None

    @property
    def are_possible(self) -> bool:
        widest = min(grid.MAX_WIDTH, 256 + 8 * len(self.space.scale))
        return self.space.power in (1, 2) and self._width <= widest

    def plain(self, k: int, demand: int) -> ScanPlan:
        """Return the scan of int16 without cells, which needs no probing."""
        return self._plain_plan(Layout(grid.short_kind(self.space)), k, demand)

    def best(
        self, job: Job, probes: probing.Probes, demand: int, may_be_coarse: bool, to_beat: float
    ) -> ScanPlan:
        """Return the cheapest scan for `demand` queries like the job's.

        Bytes and axes are considered if it `may_be_coarse`. Each is probed only if it might repay that.
        """
        k = job.rows.shape[1]
        plans = [self.plain(k, demand)]
        if self.space.power != 2:
            return plans[0]
        if may_be_coarse and self._might_bytes_pay(k, demand, min(to_beat, plans[0].cost)):
            crowd = probing.byte_crowd(self.byte_grid, probes)
            plans.append(self._plain_plan(Layout(BYTES, crowd), k, demand))
        if may_be_coarse and self._might_axes_pay(min(to_beat, min(plans).cost)):
            self._pruning = probing.best_pruning(self.space, self.short_grid, probes.points, k)
        if may_be_coarse and (pruning := self._pruning):
            plans.append(self._plain_plan(Layout(pruning.kind, pruning=pruning), k, demand))
        return min(plans + self._celled_plans(plans, job, probes, demand, min(to_beat, min(plans).cost)))

    def run(self, plan: ScanPlan, job: Job) -> None:
        key = plan.layout.key
        if not plan.n_cells:
            if key not in self._plain:
                self._plain[key] = self._build_plain(plan.layout)
            scan.search(self.space, self._plain[key], plan.ns_each, job)
            return
        if self._cells_built(plan.layout) < plan.n_cells:
            self._celled[key] = plan.n_cells, self._build_celled(plan.layout, plan.n_cells)
        cell_scan.search(self.space, self._celled[key][1], plan.ns_each, job)

    def _might_bytes_pay(self, k: int, demand: int, to_beat: float) -> bool:
        if not PROCESSOR.bytes:
            return False
        probing_ns = 300_000 + direct.query_ns(self.space, 1) / 2
        return self._plain_plan(Layout(BYTES, crowd=2), k, demand).cost + probing_ns < 0.9 * to_beat

    def _might_axes_pay(self, to_beat: float) -> bool:
        if self._pruning or self._width < _NARROWEST_PROJECTED:
            return False
        least_ns = probing.pruning_ns(self._width) * _WORTH_A_PROBE
        least_ns += 2 * scan.build_ns(self.space, self._width)
        return to_beat > least_ns and probing.has_leading_axes(self.space)

    def _plain_plan(self, layout: Layout, k: int, demand: int) -> ScanPlan:
        ns_each = len(self.space.points) * self._row_ns(layout) + self._other_ns(layout, k)
        build_ns = 0 if layout.key in self._plain else self._build_ns(layout)
        return ScanPlan(build_ns + demand * ns_each, ns_each, layout)

    def _celled_plans(
        self, plain: list[ScanPlan], job: Job, probes: probing.Probes, demand: int, to_beat: float
    ) -> list[ScanPlan]:
        """Return the plain plans' layouts divided into cells, unless cells have no hope."""
        n, k = len(self.space.points), job.rows.shape[1]
        n_cells = int(min(n / _ROWS_PER_CELL, 2 * n**0.5, demand / _QUERIES_PER_CELL, _MOST_CELLS))
        if n_cells < _FEWEST_CELLS:
            return []
        is_own = are_equal(job.queries, self.space.points)

        def plans(share: float) -> list[ScanPlan]:
            return [self._celled_plan(each.layout, k, demand, n_cells, share, is_own) for each in plain]

        probing_ns = cells.training_ns(self._width, SHORTS, n_cells)
        n_probed = n_cells
        if probing_ns > _SLIGHT_SHARE * to_beat:
            n_probed = min(n_cells, _PROBED_CELLS)
            probing_ns = cells.training_ns(self._width, SHORTS, n_probed)
            is_hopeless = min(plans(0)).cost + _WORTH_A_PROBE * probing_ns > to_beat
            if is_hopeless or probes.contrast > _HIGHEST_CONTRAST:
                return plans(1)
        share = probing.cell_share(self.space, self.short_grid, probes, self._short_centres(n_probed))
        return plans(share * (n_probed / n_cells) ** (_SHARE_DECAY * (1 - share)))

    def _celled_plan(
        self, layout: Layout, k: int, demand: int, n_cells: int, share: float, is_own: bool
    ) -> ScanPlan:
        n, width = len(self.space.points), self._tiled_width(layout)
        if 2 * self._cells_built(layout) > n_cells:
            n_cells = self._cells_built(layout)
            build_ns = 0.0
        else:
            build_ns = self._build_ns(layout) + cells.training_ns(width, layout.kind, n_cells)
            build_ns += n * cells.homing_ns(width, layout.kind, n_cells)
        n_scored = n * min(share * _CELL_WASTE, _TILE_WASTE)
        if is_own:
            n_scored *= cell_scan.share_with_reports(k, n_cells * share)
        routing_ns = cells.homing_ns(width, layout.kind, n_cells) * (1 if is_own else 2)
        ns_each = n_scored * self._row_ns(layout) + routing_ns + self._other_ns(layout, k)
        return ScanPlan(build_ns + demand * ns_each, ns_each, layout, n_cells)

    def _cells_built(self, layout: Layout) -> int:
        return self._celled[layout.key][0] if layout.key in self._celled else 0

    def _tiled_width(self, layout: Layout) -> int:
        return len(layout.pruning.axes) + 1 if layout.pruning else self._width

    def _row_ns(self, layout: Layout) -> float:
        return grid.row_ns(self._tiled_width(layout), layout.kind)

    def _other_ns(self, layout: Layout, k: int) -> float:
        """Return what one query costs beyond scoring the tiles."""
        sieving_ns = scan.sieving_ns(self.space, k, layout.crowd)
        if not layout.pruning:
            return sieving_ns
        n_passing = layout.pruning.passing * len(self.space.points)
        projection_ns = axes.projection_ns(self._width, len(layout.pruning.axes))
        return sieving_ns + projection_ns + n_passing * scan.full_row_ns(self._width)

    def _build_ns(self, layout: Layout) -> float:
        build_ns = scan.build_ns(self.space, self._width)
        if layout.pruning:
            n_axes = len(layout.pruning.axes)
            build_ns += scan.build_ns(self.space, n_axes)
            build_ns += len(self.space.points) * axes.projection_ns(self._width, n_axes)
        return build_ns

    def _build_plain(self, layout: Layout) -> scan.Scan:
        if layout.pruning:
            return scan.build_projected(self._shadows(layout.pruning))
        return scan.build(self.space, self._grid(layout))

    def _build_celled(self, layout: Layout, n_cells: int) -> CellScan:
        every_row = np.arange(len(self.space.points), dtype=np.int32)
        if layout.pruning:
            shadows = self._shadows(layout.pruning)
            centres = cells.find_centres(shadows.grid, shadows.points, n_cells)
            divided = cells.partition(shadows.grid, shadows.points, every_row, centres)
            return CellScan(scan.build_projected(shadows, divided.rows), divided)
        its_grid = self._grid(layout)
        if layout.kind == SHORTS:
            centres = self._short_centres(n_cells)
        else:
            centres = cells.find_centres(its_grid, self.space.points, n_cells)
        divided = cells.partition(its_grid, self.space.points, every_row, centres)
        return CellScan(scan.build(self.space, its_grid, divided.rows), divided)

    def _short_centres(self, n_cells: int) -> cells.Centres:
        """Return centres on the int16 grid, which a probe and then a scan may both need."""
        if n_cells not in self._centres:
            self._centres[n_cells] = cells.find_centres(self.short_grid, self.space.points, n_cells)
        return self._centres[n_cells]

    def _shadows(self, pruning: probing.Pruning) -> scan.Shadows:
        return scan.cast_shadows(self.space, self.short_grid, axes.rounded_axes(pruning.axes), pruning.kind)

    def _grid(self, layout: Layout) -> grid.Grid:
        return self.byte_grid if layout.kind == BYTES else self.short_grid

    @property
    def _width(self) -> int:
        return int(self._dummy_starts[-1])

    @cached_property
    def _dummy_starts(self) -> Ints:
        return grid.dummy_starts(self.space)

    @cached_property
    def short_grid(self) -> grid.Grid:
        return grid.short_grid(self.space, self._frame, self._dummy_starts)

    @cached_property
    def byte_grid(self) -> grid.Grid:
        return grid.byte_grid(self.space, self._frame, self._dummy_starts)
