"""How far from the training rows a query may be before the model has nothing to go on."""

from functools import partial

import numpy as np

from nearfit.arrays import Floats, Ints
from nearfit.data.source import RowSource
from nearfit.neighbors.transform import Transform
from nearfit.search.duplicates import find_copies

_ROWS = 2000
_PLACE = 3
_MARGIN = 1.25


def familiar_distance(source: RowSource, transform: Transform) -> float:
    """A margin beyond the distance within which 99% of training rows have their third distinct neighbour."""
    nearest = partial(_nearest_distinct, transform, transform.points(source.sample(_ROWS).matrix))
    norms, _ = source.fold(
        lambda rows: nearest(rows.matrix), lambda parts: nearest(np.vstack([p[1] for p in parts]))
    )
    return _MARGIN * float(np.quantile(transform.distances(norms), 0.99, method="lower"))


def _nearest_distinct(transform: Transform, points: Floats, matrix: Floats) -> tuple[Floats, Floats]:
    """How far each point's last one is, and the rows that are among any point's."""
    distinct: Ints = find_copies(matrix).first_rows
    matrix = matrix if len(distinct) == len(matrix) else matrix[distinct]
    norms, rows = transform.searcher(transform.points(matrix)).nearest(points, min(len(matrix), 1 + _PLACE))
    return norms[:, -1], matrix[np.unique(rows)]
