"""Wild targets: a few that lie so far from all the others that they must be slips or fill values."""

from functools import partial

import numpy as np

from nearfit.arrays import Bools, Floats
from nearfit.data.dataset import Dataset
from nearfit.data.source import RowSource

_MOST = 1000
_ROWS_FOR_ONE = 50
_GAP = 10  # times the span of the others. A heavy tail seldom has such a gap, and a fill value has.


def tame_limits(source: RowSource) -> Floats:
    """(low or high, target): the extremes of the targets that are not wild, or infinite if none is."""
    count = min(_MOST, max(1, len(source) // _ROWS_FOR_ONE)) + 1
    tails = source.fold(lambda rows: _tails(count, [rows.targets]), partial(_tails, count))
    limits = np.tile([[-np.inf], [np.inf]], tails.shape[1])
    for t, values in enumerate(tails.T if len(source) >= _ROWS_FOR_ONE // 2 else ()):
        limits[:, t] = -_last_tame(-values[::-1], count), _last_tame(values, count)
    return limits


def is_tame(limits: Floats, rows: Dataset) -> Bools:
    return ((limits[0] <= rows.targets) & (rows.targets <= limits[1])).all(axis=1)


def _tails(count: int, parts: list[Floats]) -> Floats:
    """The `count` least and greatest of each column, ascending."""
    values = np.sort(np.vstack(parts), axis=0)
    return values if len(values) <= 2 * count else np.vstack([values[:count], values[-count:]])


def _last_tame(values: Floats, count: int) -> float:
    top, spans = values[-count:], values[-count:-1] - values[count - 1]
    is_gap = (np.diff(top) > _GAP * spans) & (spans > 0)
    return top[is_gap.argmax()] if is_gap.any() else np.inf
