"""Each engine on its own, whatever the planner would choose."""

import numpy as np

from nearfit.search import direct
from nearfit.search.planner import Planner, new_job
from nearfit.search.space import make_space

ENGINES = {
    "direct": lambda space, job: direct.search(space, job),
    "sorting": lambda space, job: direct.search_by_sorting(space, job),
    "tree": lambda space, job: Planner(space).by_tree(job, 1000),
    "scan": lambda space, job: Planner(space).by_scan(job),
}


def run(engine, X, Q, k, scale=None, n_numbers=None, power=2, groups=None, avoid=None):
    width = X.shape[1]
    scale = np.ones(width) if scale is None else scale
    job = new_job(Q, k, avoid)
    ENGINES[engine](make_space(X, scale, width if n_numbers is None else n_numbers, power, groups), job)
    return job.distances, job.rows
