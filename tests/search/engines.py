"""Each engine on its own, whatever the planner would choose."""

import numpy as np

from nearfit.search import direct
from nearfit.search.planner import Planner, Precision
from nearfit.search.space import for_unanswered, make_space, new_job

ENGINES = {
    "direct": lambda space, job: direct.search(space, job),
    "sorting": lambda space, job: direct.search_by_sorting(space, job),
    "tree": lambda space, job: Planner(space).by_tree(Precision.SINGLE, 1000, job),
    "fine tree": lambda space, job: Planner(space).by_tree(Precision.DOUBLE, 1000, job),
    "scan": lambda space, job: Planner(space).by_scan(Precision.SHORT, job),
    "byte scan": lambda space, job: Planner(space).by_scan(
        Precision.BYTE if space.power == 2 else Precision.SHORT, job
    ),
}


def run(engine, X, Q, k, scale=None, n_numbers=None, power=2, groups=None, avoid=None, may_leave_some=False):
    width = X.shape[1]
    scale = np.ones(width) if scale is None else scale
    job = new_job(Q, k, avoid)
    space = make_space(X, scale, width if n_numbers is None else n_numbers, power, groups)
    ENGINES[engine](space, job)
    assert job.is_answered.all() or (may_leave_some and engine != "direct")
    for_unanswered(job, lambda rest: direct.search(space, rest))
    return job.distances, job.rows
