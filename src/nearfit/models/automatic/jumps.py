"""Values at which the target jumps, such as a clinical limit. Quantiles would miss them, and blur the jump.

A jump may show only on one side of another, so the rows are split at the best cut and searched again.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from nearfit.arrays import Floats, Ints

_DEPTH, _MOST = 5, 8
_CELLS = 400_000  # rows × columns × outcomes that are searched
_SURE = 5.0  # standard errors
_WINDOW = 0.15  # of the smaller side: the rows next to a cut
_SUDDEN = 0.6  # of the difference between the sides, which must show between the windows
_CLEAR = 0.1  # of the variance within the windows, which the jump must explain


class _Cut(NamedTuple):
    gain: float
    place: int  # of the first row above it
    is_jump: bool


def thresholds(matrix: Floats, columns: list[int], outcomes: Floats) -> dict[int, Floats]:
    """For some of these columns, (jump, 2): the values on either side of each."""
    count = max(2000, _CELLS // max(len(columns) * outcomes.shape[1], 1))
    orders = {j: np.argsort(matrix[:count, j], kind="stable") for j in columns}
    found: dict[int, list[Floats]] = {}
    for _, j, pair in sorted(_jumps(matrix, orders, outcomes, _DEPTH), key=lambda jump: -jump[0])[:_MOST]:
        known = found.setdefault(j, [])
        if not any(low < pair[1] and pair[0] < high for low, high in known):
            known.append(pair)
    return {j: np.array(sorted(pairs, key=lambda pair: pair[0])) for j, pairs in found.items()}


def _jumps(
    matrix: Floats, orders: dict[int, Ints], outcomes: Floats, depth: int
) -> Iterator[tuple[float, int, Floats]]:
    """`orders` has the rows that are left, sorted by each column. Gives gains, columns and values."""
    cuts = {j: cut for j, rows in orders.items() if (cut := _best_cut(matrix[rows, j], outcomes[rows]))}
    if not cuts:
        return
    best = max(cuts, key=lambda j: cuts[j].gain)
    for j, (gain, place, is_jump) in cuts.items():
        if is_jump and gain > 0.5 * cuts[best].gain:
            yield gain, j, matrix[orders[j][place - 1 : place + 1], j]
    is_above = np.zeros(len(matrix), bool)
    is_above[orders[best][cuts[best].place :]] = True
    for side in (is_above, ~is_above) if depth > 1 else ():
        yield from _jumps(matrix, {j: rows[side[rows]] for j, rows in orders.items()}, outcomes, depth - 1)


def _best_cut(values: Floats, outcomes: Floats) -> _Cut | None:
    """That which lowers the squared error most, if beyond doubt."""
    n, places = len(values), np.flatnonzero(values[3:-2] > values[2:-3]) + 3
    if not len(places):
        return None
    outcomes = outcomes - outcomes.mean(axis=0)
    sums = np.cumsum(outcomes, axis=0)[places - 1]
    gains = np.einsum("pt,pt->p", sums, sums) * n / (places * (n - places))
    best, variance = gains.argmax(), np.vdot(outcomes, outcomes) / n
    if gains[best] <= _SURE**2 * variance + 1e-9:
        return None
    place, along = places[best], outcomes @ sums[best]
    width = max(3, int(_WINDOW * min(place, n - place)))
    # Rows of one value are in no order that matters, so a window ends where a value does.
    first = np.searchsorted(values, values[place - width])
    last = np.searchsorted(values, values[place + width - 1], "right")
    near = along[first:place].mean() - along[place:last].mean()
    whole = along[:place].mean() - along[place:].mean()
    explained = near**2 * (place - first) * (last - place) / (last - first)
    is_clear = explained > max(_CLEAR * (last - first), _SURE**2 / 3) * along[first:last].var()
    return _Cut(gains[best], place, is_clear and near > _SUDDEN * whole)
