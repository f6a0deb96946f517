"""Where a column of numbers gets its knots."""

import numpy as np

from nearfit.arrays import Bools, Floats, Ints

_FEWEST_ROWS = 25  # in which a value can be called wild
_GAP = 5  # times the span of the other values. A heavy tail seldom has such a gap, and a slip has.


def knots_of(values: Floats, count: int) -> Floats:
    """Up to `count` + 1 of the values: near their quantiles, but closer together in the tails."""
    distinct, repeats = _tame(values)
    if len(distinct) <= count + 1:
        return distinct
    # A value that most rows have takes one knot, and leaves the others to the rest.
    mass, even = np.minimum(repeats, max(1, len(values) / count)), np.linspace(0, 1, count + 1)
    middles, levels = np.cumsum(mass) - mass / 2, 0.7 * even + 0.3 * (1 - np.cos(np.pi * even)) / 2
    places = np.searchsorted(middles, middles[0] + levels * (middles[-1] - middles[0]) - 1e-6)
    return np.unique(distinct[places])


def has_wild_cell(numbers: Floats) -> Bools:
    """Which rows to leave out of learning: held at the last knot, such a cell would bend the curve there."""
    is_wild = np.zeros(len(numbers), bool)
    for values in numbers.T:
        distinct, _ = _tame(values)
        is_wild |= (values < distinct[0]) | (values > distinct[-1])
    return is_wild & (is_wild.sum() <= max(1, len(numbers) // 50))


def _tame(values: Floats) -> tuple[Floats, Ints]:
    """The distinct values that are not wild, and how often each occurs."""
    distinct, repeats = np.unique(values, return_counts=True)
    n_suspects = len(values) // 100 + (len(values) >= _FEWEST_ROWS)
    start = _n_wild(-distinct, repeats, n_suspects)
    stop = len(distinct) - _n_wild(distinct[::-1], repeats[::-1], n_suspects)
    return distinct[start:stop], repeats[start:stop]


def _n_wild(descending: Floats, repeats: Ints, n_suspects: int) -> int:
    """How many of the greatest distinct values, with few rows between them, lie beyond a wide gap."""
    count = min(int(np.searchsorted(np.cumsum(repeats), n_suspects, "right")), (len(descending) - 1) // 3)
    below = descending[1 : count + 1]
    is_gap = descending[:count] - below > _GAP * (below - descending[-1 - count])
    return int(np.flatnonzero(is_gap).max(initial=-1)) + 1


def shared_knots(parts: Floats) -> Floats:
    """(part, 2): for the parts of a vector, two knots each that are equally far apart."""
    low, high = parts.min(axis=0), parts.max(axis=0)
    return (low / 2 + high / 2)[:, None] + np.array([-0.5, 0.5]) * (high - low).max()
