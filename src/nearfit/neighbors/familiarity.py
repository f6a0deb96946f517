"""How far from the training rows a query may be before the model has nothing to go on."""

import numpy as np

from nearfit.neighbors.ensemble import Pools
from nearfit.search.duplicates import find_copies
from nearfit.search.searcher import Searcher

_ROWS = 2000
_PLACE = 3
_MARGIN = 1.25


def familiar_distance(pools: Pools) -> float:
    """A margin beyond the distance within which 99% of training rows have their third distinct neighbour."""
    sample, geometry = pools.sample, pools.geometry
    distinct = find_copies(sample.matrix).first_rows
    if len(distinct) == len(sample):
        searcher = pools.get(can_merge=False).searcher
    else:
        searcher = Searcher(geometry.points(sample.matrix[distinct]), geometry.norm)
    queries = geometry.points(sample.matrix[sample.spread_rows(_ROWS)])
    distances, _ = searcher.nearest(queries, min(len(distinct), 1 + _PLACE))
    return _MARGIN * float(np.quantile(geometry.distances(distances[:, -1]), 0.99, method="lower"))
