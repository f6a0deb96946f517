"""Wild targets: a few that lie so far from all the others that they must be slips or fill values."""

from functools import partial

import numpy as np

from nearfit.arrays import Bools, Floats, Ints
from nearfit.data.dataset import Dataset
from nearfit.data.encoder import FILL_VALUES
from nearfit.data.source import RowSource, tallied

_MOST = 1000
_ROWS_FOR_ONE = 50
_GAP = 10  # times the span of the others. A heavy tail seldom has such a gap, and a fill value has.
_MOST_VALUES = 3  # more are a population of their own
_LARGEST_SHARE = 0.25
_UNLIKELY = 0.01

Tally = tuple[Floats, Ints]


def tame_limits(source: RowSource) -> Floats:
    """(low or high, target): the extremes of the targets that are not wild, or infinite if none is."""
    count = min(_MOST, max(1, len(source) // _ROWS_FOR_ONE)) + 1
    limits = np.tile([[-np.inf], [np.inf]], source.example.targets.shape[1])
    if len(source) < _ROWS_FOR_ONE // 2:
        return limits
    tallies = source.fold(
        lambda rows: [_tails(count, _outermost(count, column)) for column in rows.targets.T],
        lambda parts: [_tails(count, tallied(each)) for each in zip(*parts)],
    )
    for target, (values, counts) in enumerate(tallies):
        repeated = np.repeat(
            values, np.where(np.isin(abs(values), FILL_VALUES), 1, np.minimum(counts, count))
        )
        for side, sign in enumerate((-1, 1)):
            limit = _last_before_gap((sign * repeated)[::sign], count)
            beyond = counts[sign * values > limit]
            if 0 < len(beyond) <= _MOST_VALUES and beyond.sum() <= _LARGEST_SHARE * len(source):
                suspects = source.where(partial(_is_beyond, target, sign, limit))
                if not _share_a_cause(suspects.held().distinct()[0], source):
                    limits[side, target] = sign * limit
    return limits


def is_tame(limits: Floats, rows: Dataset) -> Bools:
    return ((limits[0] <= rows.targets) & (rows.targets <= limits[1])).all(axis=1)


def _is_beyond(target: int, sign: int, limit: float, rows: Dataset) -> Bools:
    return sign * rows.targets[:, target] > limit


def _outermost(count: int, values: Floats) -> tuple:
    """A tally of at least the `count` least and greatest values. A sample spares sorting all the others."""
    if len(some := np.unique(values[::8])) > 2 * count:
        values = values[(values <= some[count]) | (values >= some[-count])]
    return np.unique(values, return_counts=True)


def _tails(count: int, tally: tuple) -> Tally:
    """Of the `count` least and greatest values."""
    values, counts = (np.delete(each, np.s_[count:-count]) for each in tally)
    return values, counts


def _last_before_gap(values: Floats, count: int) -> float:
    if len(values) < count:
        return np.inf
    top, spans = values[-count:], values[-count:-1] - values[count - 1]
    is_gap = (np.diff(top) > _GAP * spans) & (spans > 0)
    return top[is_gap.argmax()] if is_gap.any() else np.inf


def _share_a_cause(suspects: Dataset, source: RowSource) -> bool:
    """Whether they lie closer in some column than chance allows, as mansions do among houses."""
    low, high, n = suspects.cells.min(axis=0), suspects.cells.max(axis=0), len(suspects)
    if n == 1:
        return False
    inside = source.total(lambda rows: ((low <= rows.cells) & (rows.cells <= high)).sum(axis=0))
    return bool(n * (inside.min(initial=len(source)) / len(source)) ** (n - 1) * len(low) < _UNLIKELY)
