"""The scan over `cells`: each query visits its home, and then only the cells that its limit reaches.

When a table is searched against itself, the distances from cell A to cell B are also those from B to A. So a
visit by all of A leaves a *report*: how near each row of B came to any row of A. That is a perfect bound, so
B's rows later visit A only if it has a row within their limit. A missing or late report costs only time.
Reports save up to half of the work, and no thread ever touches another's sieve.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from nearfit.arrays import Bools, Codes, Ints
from nearfit.runtime.compiling import as_int, inlined, kernel
from nearfit.runtime.simd import LANES, bits, lowest_bit, read, store
from nearfit.runtime.threads import each
from nearfit.search import scan
from nearfit.search.blocks import in_blocks
from nearfit.search.cells import Cells, by_home, half_square_bounds, homes_of
from nearfit.search.matrices import are_equal
from nearfit.search.scan import Scan
from nearfit.search.sieve import Sieve
from nearfit.search.space import Job, Space
from nearfit.search.tiles import HIGHEST, TILE_QUERIES, Scores, new_scores, score_all
from nearfit.search.visiting import Block, Visit, begin_block, finish_block, pay_visit

_BLOCK_MULTIPLE = 4  # of the plain scan's, since only some of a block's queries meet each tile
_FEWEST_BLOCKS, _SMALLEST_BLOCK = 8, 64
_WORTH_A_REPORT = 0.6  # the share of a cell's rows that must want a visit, for the others to come too
_REPORTED_CELLS = 256  # a cell reports to no more than the next so many, which bounds the memory of reports
_ROUNDED_AT_ONCE = 2**16  # queries


class CellScan(NamedTuple):
    scan: Scan  # with its rows in the order of the cells
    cells: Cells


class _Reports(NamedTuple):
    """What other cells found out about a block's queries, and what the block finds out for others."""

    inbox_rows: Ints  # for each cell, the row of `inbox` that has its report, or −1
    inbox: Codes  # (report, query): the least squared distance to a row of the sender, over 2
    recipients: Bools  # the cells that could use a report; afterwards, those that get one


class _Route(NamedTuple):
    """Which queries of a block are to visit which cells."""

    homes: Codes  # of the queries, ascending
    order: Ints  # of the cells, for the whole block: those nearest to any of its homes first
    counts: Codes  # of the queries that each cell's bound does not rule out
    candidates: Codes  # (cell, candidate, 2): such a query, and the lowest score that it could find there
    scores: Scores  # against the centres


def share_with_reports(k: int, n_visited: float) -> float:
    """Return the share of the work that reports leave, for a query that would visit so many cells."""
    # Those that hold a neighbour, or hold one for a while, are visited again.
    return min(1, 0.55 + 1.5 * k / max(1, n_visited))


def search(space: Space, built: CellScan, ns_each: float, job: Job) -> None:
    scan.boldly_at_first(partial(_answer, space, built, ns_each), job)


def _answer(space: Space, built: CellScan, ns_each: float, is_bold: bool, job: Job) -> None:
    most = _BLOCK_MULTIPLE * scan.block_size(built.scan, job.rows.shape[1])
    if are_equal(job.queries, space.points):
        _answer_own_rows(space, built, is_bold, job, 2 * most)  # only a whole cell can report
        return
    homes = _homes_of_queries(built, job)
    positions = by_home(homes).astype(np.int32)
    homes = homes[positions]

    def run(start: int, stop: int) -> None:
        if prepared := scan.new_block(space, built.scan, job, positions[start:stop], is_bold):
            route = _new_route(built.cells, homes[start:stop])
            reports = _no_reports(built.cells, stop - start)
            _visit_cells(space, job, *prepared, built.cells, route, reports)

    # Some regions take far longer than others, so a few large blocks would leave threads idle.
    most = min(most, len(positions) // _FEWEST_BLOCKS + _SMALLEST_BLOCK)
    in_blocks(run, len(positions), ns_each, most, TILE_QUERIES)


def _homes_of_queries(built: CellScan, job: Job) -> Codes:
    homes = np.empty(len(job.queries), np.int32)
    for start in range(0, len(homes), _ROUNDED_AT_ONCE):
        positions = np.arange(start, min(len(homes), start + _ROUNDED_AT_ONCE), dtype=np.int32)
        _, rounded = scan.round_block(built.scan, job.queries, positions)
        homes[positions] = homes_of(built.scan.tiled.grid, built.cells.centres, rounded)
    return homes


def _answer_own_rows(space: Space, built: CellScan, is_bold: bool, job: Job, most: int) -> None:
    """Answer a cell's rows together, so that they can report to the cells that come later."""
    cells, rows = built.cells, built.scan.full.points.rows
    inboxes: list[dict[int, Codes]] = [{} for _ in cells.starts]  # minima, by the cell that sent them
    sizes = cells.stops - cells.starts

    def run(task: tuple[int, int]) -> None:
        home, start = task
        some = slice(start, start + most)
        positions = rows[cells.starts[home] : cells.stops[home]][some]
        inbox = inboxes[home].copy()  # other threads may still add to it
        if some.stop >= sizes[home]:
            inboxes[home] = {}
        minima = np.empty(len(rows), np.int32)
        prepared = scan.new_block(space, built.scan, job, positions, is_bold, minima)
        if not prepared:
            return
        reports = _no_reports(cells, len(positions))
        if inbox:
            reports.inbox_rows[list(inbox)] = range(len(inbox))
            reports = reports._replace(inbox=np.array([report[some] for report in inbox.values()]))
        reports.recipients[home + 1 : home + 1 + _REPORTED_CELLS] = len(positions) == sizes[home]
        route = _new_route(cells, np.full(len(positions), home, np.int32))
        _visit_cells(space, job, *prepared, cells, route, reports)
        for cell in np.flatnonzero(reports.recipients):
            inboxes[cell][home] = minima[cells.starts[cell] : cells.stops[cell]].copy()

    each(run, [(home, start) for home, size in enumerate(sizes) for start in range(0, size, most)])


def _no_reports(cells: Cells, n_queries: int) -> _Reports:
    n_cells = len(cells.starts)
    return _Reports(np.full(n_cells, -1), np.empty((0, n_queries), np.int32), np.zeros(n_cells, bool))


def _new_route(cells: Cells, homes: Codes) -> _Route:
    n_cells = len(cells.starts)
    closeness = cells.closeness[homes[0] : homes[-1] + 1, :n_cells].max(axis=0)
    room = len(homes) | 8  # never a large power of two, at which all lists would share a line of the cache
    return _Route(
        homes=homes,
        order=np.argsort(-closeness),
        counts=np.zeros(n_cells, np.int32),
        candidates=np.empty((n_cells, room, 2), np.int32),
        scores=new_scores(len(cells.centres.tiles.words)),
    )


@kernel
def _visit_cells(
    space: Space, job: Job, block: Block, sieve: Sieve, cells: Cells, route: _Route, reports: _Reports
) -> None:
    begin_block(space, job, block, sieve)
    n_cells = len(route.order)
    n_served = 0  # the queries that have visited their home
    # Homes come first, to set the limits. Both rounds share a loop so that `pay_visit` is compiled once.
    for step in range(2 * n_cells):
        sends_report: np.bool_ = np.bool_(False)
        if step < n_cells:
            cell = step
            n_visitors = _gather_residents(block, route, cell, n_served)
            n_served += n_visitors
        else:
            if step == n_cells:
                _list_candidates(block, cells, route, reports)
            cell = route.order[step - n_cells]
            n_visitors = _gather_candidates(block, route, cell)
            sends_report = reports.recipients[cell] & (n_visitors > _WORTH_A_REPORT * len(route.homes))
            reports.recipients[cell] = sends_report
        if sends_report:  # it must speak for every row of the block's one home, so they all come
            n_visitors = _gather_residents(block, route, as_int(route.homes[0]), as_int(0))
            for i in range(cells.starts[cell], cells.stops[cell]):
                block.minima[i] = HIGHEST
        if n_visitors:
            visit = Visit(cells.starts[cell], cells.stops[cell], n_visitors, sends_report, np.bool_(False))
            pay_visit(space, job, block, sieve, visit)
    finish_block(space, job, block, sieve)


@inlined
def _gather_residents(block: Block, route: _Route, cell: int, first: int) -> int:
    """Make visitors of the queries from `first` on whose home is this cell, and count them."""
    count = 0
    while first + count < len(route.homes) and route.homes[first + count] == cell:
        block.visitors[count] = first + count
        count += 1
    return count


@inlined
def _gather_candidates(block: Block, route: _Route, cell: int) -> int:
    """Make visitors of the cell's candidates whose limits still reach it, and count them."""
    candidates = route.candidates[cell]
    count = 0
    for i in range(route.counts[cell]):
        q = read(candidates, 2 * i)
        block.visitors[np.uint64(count)] = q
        count += read(candidates, 2 * i + 1) <= read(block.limits, q)
    return count


@inlined
def _list_candidates(block: Block, cells: Cells, route: _Route, reports: _Reports) -> None:
    """List for each cell the queries, other than its residents, that might have a neighbour in it."""
    side, centres, n_cells = block.tiled, cells.centres.tiles, len(route.order)
    for q in range(len(route.homes)):
        if q % TILE_QUERIES == 0:
            score_all(side.kind, centres.words, centres.constants, side.queries.words, q, route.scores)
        home = as_int(route.homes[q])
        constant = side.queries.constants[q]
        for first in range(0, n_cells, LANES):
            # Halving the two constants can lower a score by 1.
            lowest = half_square_bounds(cells, route.scores, q % TILE_QUERIES, home, first) - (constant + 1)
            reached = bits(lowest <= block.limits[q]) & ((1 << min(LANES, n_cells - first)) - 1)
            if reached:
                store(block.scores, 0, lowest)
            while reached:
                lane = lowest_bit(reached)
                reached &= reached - 1
                cell = first + lane
                score = read(block.scores, lane)
                report = read(reports.inbox_rows, cell)
                if report >= 0:
                    score = read(reports.inbox, report * len(route.homes) + q) - constant
                count = read(route.counts, cell)
                route.candidates[np.uint64(cell), np.uint64(count), 0] = q
                route.candidates[np.uint64(cell), np.uint64(count), 1] = score
                route.counts[np.uint64(cell)] = count + (cell != home and score <= block.limits[q])
