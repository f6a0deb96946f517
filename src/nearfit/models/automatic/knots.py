"""Where a column of numbers gets its knots."""

import numpy as np

from nearfit.arrays import Floats, Ints

_GAP = 5  # times the span of the other values. A heavy tail seldom has such a gap, and a slip has.


def knots_of(values: Floats, count: int) -> Floats:
    """Up to `count` + 1 of the values: near their quantiles, but closer together in the tails."""
    distinct, repeats = np.unique(values, return_counts=True)
    n_suspects = max(1, len(values) // 100)
    tame = slice(
        _n_wild(-distinct, repeats, n_suspects),
        len(distinct) - _n_wild(distinct[::-1], repeats[::-1], n_suspects),
    )
    distinct, repeats = distinct[tame], repeats[tame]
    if len(distinct) <= count + 1:
        return distinct
    # A value that most rows have takes one knot, and leaves the others to the rest.
    mass, even = np.minimum(repeats, max(1, len(values) / count)), np.linspace(0, 1, count + 1)
    middles, levels = np.cumsum(mass) - mass / 2, 0.7 * even + 0.3 * (1 - np.cos(np.pi * even)) / 2
    places = np.searchsorted(middles, middles[0] + levels * (middles[-1] - middles[0]) - 1e-6)
    return np.unique(distinct[places])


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
