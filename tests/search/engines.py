"""Each engine on its own, whatever the planner would choose."""

from functools import partial

import numpy as np

from nearfit.search import axes, direct, probing, scan
from nearfit.search.planner import Planner, Precision
from nearfit.search.processors import PROCESSOR
from nearfit.search.rounding import round_rows
from nearfit.search.space import NO_ROW, make_space, new_job
from nearfit.search.tiles import BYTES, SHORTS


def by_scan(precision, space, job):
    has_bytes = space.power == 2 and PROCESSOR.bytes
    Planner(space).by_scan(precision if has_bytes else Precision.SHORT, 1000, job)


def by_projected_scan(kind, space, job):
    if space.power != 2:
        return by_scan(Precision.SHORT, space, job)
    planner, rows = Planner(space), np.arange(99, dtype=np.int32) % len(space.points)
    sample = axes.coordinates_of(round_rows(scan.in_one_lane(planner.short_grid), space.points, rows, 1))
    count = 79 if sample.shape[1] > 90 else 7
    pruning = probing.Pruning(1, kind if PROCESSOR.bytes else SHORTS, axes.principal_axes(sample, count))
    return planner.by_projected_scan(pruning, 1000, job)


ENGINES = {
    "direct": direct.search,
    "fine direct": partial(direct.search, dtype=np.float64),
    "sorting": direct.search_by_sorting,
    "tree": lambda space, job: Planner(space).by_tree(Precision.SINGLE, 1000, job),
    "fine tree": lambda space, job: Planner(space).by_tree(Precision.DOUBLE, 1000, job),
    "scan": partial(by_scan, Precision.SHORT),
    "byte scan": partial(by_scan, Precision.BYTE),
    "projected scan": partial(by_projected_scan, SHORTS),
    "projected byte scan": partial(by_projected_scan, BYTES),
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
