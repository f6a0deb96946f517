"""Wide gaps, which divide a column of numbers into pieces.

An age of −999 and a payment of 8,000 among others under 200 both lie beyond a wide gap. Only the targets can
tell whether such a value is a slip or the whole signal, so it is never dropped. The automatic model gives a
piece knots and a level of its own, which bounds what one piece can do to another, and `models/support.py`
doubts a piece that has few rows.
"""

import numpy as np

from nearfit.arrays import Floats, Ints

_WIDE = 3  # times the span from the gap back to the opposite quartile. A heavy tail seldom has such a gap.
_MOST_GAPS = 3  # on each side
_LARGEST_SHARE = 1 / 32  # of the rows, that one value counts for in the quartiles


def wide_gaps(distinct: Floats, repeats: Ints) -> Ints:
    """Return the positions among ascending `distinct` values that are followed by a wide gap."""
    # Were a common value to count fully, a column of mostly zeros would have no span between its quartiles.
    mass = np.cumsum(np.minimum(repeats, max(1, repeats.sum() * _LARGEST_SHARE)))
    low, middle, high = np.searchsorted(mass, mass[-1] * np.array([0.25, 0.5, 0.75]))
    gaps = np.diff(distinct)
    above = _widest(gaps[middle:], distinct[middle:-1] - distinct[low]) + middle
    below = _widest(gaps[:middle], distinct[high] - distinct[1 : middle + 1])
    return np.sort(np.r_[below, above])


def main_piece(gaps: Ints, repeats: Ints) -> int:
    """Return the number of the piece that has most rows."""
    return int(np.add.reduceat(repeats, np.r_[0, gaps + 1]).argmax())


def _widest(gaps: Floats, spans: Floats) -> Ints:
    wide = np.flatnonzero((gaps / _WIDE > spans) & (spans > 0))
    return wide[np.argsort(spans[wide] / gaps[wide], kind="stable")[:_MOST_GAPS]]
