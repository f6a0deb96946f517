"""Each engine on its own, whatever the planner would choose."""

from functools import partial

import numpy as np

from nearfit.search import axes, direct, probing, scan
from nearfit.search.grid import short_kind
from nearfit.search.planner import Planner, Precision
from nearfit.search.processors import PROCESSOR
from nearfit.search.rounding import coordinates_of, round_rows
from nearfit.search.scan_plans import Layout, ScanPlan
from nearfit.search.space import NO_ROW, make_space, new_job
from nearfit.search.tiles import BYTES, SHORTS


def by_scan(kind, space, job, is_projected=False, n_cells=0):
    """Manhattan distance has only the plain scan of int16."""
    scans = Planner(space).scans
    if space.power != 2:
        return scans.run(ScanPlan(0, 1000, Layout(short_kind(space))), job)
    kind = kind if PROCESSOR.bytes else SHORTS
    pruning = probing.Pruning(1, kind, leading_axes(space, scans.short_grid)) if is_projected else None
    return scans.run(ScanPlan(0, 1000, Layout(kind, pruning=pruning), n_cells), job)


def leading_axes(space, grid):
    grid, rows = scan.in_one_lane(grid), np.arange(99, dtype=np.int32) % len(space.points)
    sample = coordinates_of(grid, round_rows(grid, space.points, rows, 1))
    return axes.principal_axes(sample, 79 if sample.shape[1] > 90 else 7)


ENGINES = {
    "direct": direct.search,
    "fine direct": partial(direct.search, dtype=np.float64),
    "sorting": direct.search_by_sorting,
    "tree": lambda space, job: Planner(space).by_tree(Precision.SINGLE, 1000, job),
    "fine tree": lambda space, job: Planner(space).by_tree(Precision.DOUBLE, 1000, job),
    "scan": partial(by_scan, SHORTS),
    "byte scan": partial(by_scan, BYTES),
    "projected scan": partial(by_scan, SHORTS, is_projected=True),
    "projected byte scan": partial(by_scan, BYTES, is_projected=True),
    "cell scan": partial(by_scan, SHORTS, n_cells=9),
}


def answer(engine, X, Q, k, scale=None, n_numbers=None, power=2, groups=None, avoid=None, radius=np.inf):
    width = X.shape[1]
    scale = np.ones(width) if scale is None else scale
    job = new_job(Q, k, avoid, radius)
    ENGINES[engine](make_space(X, scale, width if n_numbers is None else n_numbers, power, groups), job)
    is_beyond = job.distances > radius
    job.distances[is_beyond], job.rows[is_beyond] = np.inf, NO_ROW
    return job


def assert_answers(job, expected, least_share=1.0):
    """All that the engine claims is right, and it claims at least this share of the queries."""
    claimed = job.is_answered
    np.testing.assert_array_equal(job.rows[claimed], expected[1][claimed])
    np.testing.assert_array_equal(job.distances[claimed], expected[0][claimed])
    assert claimed.mean() >= least_share
