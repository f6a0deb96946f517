"""What each fold chooses by looking at its own targets: the columns worth learning from, and their jumps.

A fold's held-out rows take no part in these choices, or they would flatter it: among 5,000 columns of noise,
some fit any 200 rows well.

A *jump* is a value at which the target changes suddenly, such as a clinical limit. Knots at quantiles would
miss it and blur it. A jump may show only on one side of another, so the rows are split at the best cut and
searched again, as a regression tree does.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from nearfit.arrays import Floats, Ints
from nearfit.models.automatic import config
from nearfit.models.automatic.rows import LearningRows

_FEWEST_BESIDE_A_CUT = 3
_OUTCOMES_SEARCHED = 32  # of many classes, the commonest
_CELLS_AT_ONCE = 2**21


class Selection(NamedTuple):
    """One fold's choices. Columns are those of the matrix."""

    columns: Ints  # the most promising first, if there were too many to keep them all
    jumps: dict[int, Floats]  # for some columns, (jump, 2): the values on either side of each


def select(learning: LearningRows, rows: Ints) -> Selection:
    """Choose columns and find jumps, by these rows alone."""
    columns = learning.columns
    if not learning.n_estimates:
        return Selection(columns, {})
    outcomes = learning.outcomes(rows)
    if outcomes.shape[1] > _OUTCOMES_SEARCHED:
        outcomes = outcomes[:, np.argsort(-outcomes.sum(axis=0), kind="stable")[:_OUTCOMES_SEARCHED]]
    elif learning.rows.n_classes == 2:
        outcomes = outcomes[:, :1]  # the other says the same
    is_part = np.isin(columns, np.concatenate([columns[:0], *learning.vectors]))

    # The parts of a vector are each weak by design, so they are kept together.
    if len(columns) > config.FEWEST_SELECTED:
        order = np.argsort(-_merits(learning, rows, outcomes), kind="stable")
        columns, is_part = columns[order], is_part[order]
        n_kept = max(config.FEWEST_SELECTED, len(rows) // config.ROWS_FOR_A_COLUMN)
        is_kept = is_part | (np.cumsum(~is_part) <= n_kept)
        columns, is_part = columns[is_kept], is_part[is_kept]

    searched = [j for j in columns[~is_part].tolist() if j < learning.n_numbers and j != learning.timeline]
    searched = searched[: config.FEWEST_SELECTED]
    n_rows = max(config.FEWEST_JUMP_ROWS, config.JUMP_CELLS // max(len(searched) * outcomes.shape[1], 1))
    jumps = find_jumps(learning.rows.matrix[np.ix_(rows[:n_rows], searched)], outcomes[:n_rows])
    return Selection(columns, {searched[position]: pairs for position, pairs in jumps.items()})


def _merits(learning: LearningRows, rows: Ints, outcomes: Floats) -> Floats:
    """Return how far each column by itself explains the outcomes, in standard deviations beyond chance."""
    outcomes = outcomes - outcomes.mean(axis=0)
    outcomes /= np.sqrt((outcomes**2).sum() / len(rows)) + 1e-12
    matrix, columns = learning.rows.matrix, learning.columns
    merits = np.empty(len(columns))
    numeric = np.flatnonzero(columns < learning.n_numbers)
    for part in np.array_split(numeric, len(numeric) * len(rows) // _CELLS_AT_ONCE + 1):
        # A line and a parabola in the ranks, which no far value can sway.
        ranks = _centred_ranks(matrix[np.ix_(rows, columns[part])].T)
        squares = ranks**2 - (ranks**2).mean(axis=1, keepdims=True)
        line, parabola = (
            ((terms @ outcomes) ** 2).sum(axis=1) / ((terms**2).sum(axis=1) + 1e-9)
            for terms in (ranks, squares)
        )
        merits[part] = np.maximum(line, parabola - config.CURVE_HANDICAP) - 1
    for position in np.flatnonzero(columns >= learning.n_numbers):
        _, levels, counts = np.unique(
            matrix[rows, columns[position]], return_inverse=True, return_counts=True
        )
        explained = sum((np.bincount(levels, outcome) ** 2 / counts).sum() for outcome in outcomes.T)
        freedom = max(len(counts) - 1, 1)
        merits[position] = (explained - freedom) / np.sqrt(freedom)
    return merits.astype(np.float32)  # so that rounding in the sums decides no order


def _centred_ranks(values: Floats) -> Floats:
    """Rank the values within each row, from about −1/2 to 1/2. Equal values share their mean rank."""
    ranks = np.empty(values.shape)
    for own, ascending, out in zip(values, np.sort(values, axis=1), ranks):
        out[:] = np.searchsorted(ascending, own) + np.searchsorted(ascending, own, "right")
    return ranks / (2 * values.shape[1]) - 0.5


def find_jumps(numbers: Floats, outcomes: Floats) -> dict[int, Floats]:
    """Return, for some columns of `numbers`, the values on either side of each jump, as (jump, 2)."""
    by_column = np.ascontiguousarray(numbers.T)
    orders = np.argsort(by_column, axis=1, kind="stable")
    found = _jumps(np.take_along_axis(by_column, orders, axis=1), orders, outcomes, config.JUMP_DEPTH)
    kept: dict[int, list[Floats]] = {}
    for _, j, pair in sorted(found, key=lambda jump: -jump[0])[: config.MOST_JUMPS]:
        known = kept.setdefault(j, [])
        if not any(low < pair[1] and pair[0] < high for low, high in known):
            known.append(pair)
    return {j: np.array(sorted(pairs, key=lambda pair: pair[0])) for j, pairs in kept.items()}


def _jumps(values: Floats, orders: Ints, outcomes: Floats, depth: int) -> Iterator[tuple[float, int, Floats]]:
    """Yield each jump's gain, column and two values.

    `orders` has the rows that are left, sorted by each column, and `values` has their values in that order.
    """
    n_columns, n = orders.shape
    if not n_columns or n < 2 * _FEWEST_BESIDE_A_CUT:
        return
    centred = outcomes - outcomes[orders[0]].mean(axis=0)
    variance = (centred[orders[0]] ** 2).sum() / n

    # Cutting before the i-th row lowers the squared error by ‖the sum before it‖² × n / (i × (n − i)).
    sums = np.cumsum(centred[orders], axis=1)
    cuts = np.arange(_FEWEST_BESIDE_A_CUT, n - _FEWEST_BESIDE_A_CUT + 1)
    before, after = slice(cuts[0] - 1, cuts[-1]), slice(cuts[0], cuts[-1] + 1)
    gains = np.einsum("jit,jit->ji", sums[:, before], sums[:, before]) * (n / (cuts * (n - cuts)))
    gains *= values[:, after] > values[:, before]
    best_cuts, best_gains = cuts[gains.argmax(axis=1)], gains.max(axis=1)
    best = best_gains.argmax()
    is_sure = best_gains > config.JUMP_CERTAINTY**2 * variance + 1e-9
    if not is_sure[best]:
        return

    for j in np.flatnonzero(is_sure & (best_gains > best_gains[best] / 2)).tolist():
        cut = best_cuts[j]
        if _is_sudden(values[j], centred[orders[j]] @ sums[j, cut - 1], cut):
            yield best_gains[j], j, values[j, cut - 1 : cut + 1]
    if depth > 1:
        is_above = np.zeros(len(outcomes), bool)
        is_above[orders[best, best_cuts[best] :]] = True
        for side in (is_above[orders], ~is_above[orders]):
            shape = (n_columns, -1)
            yield from _jumps(values[side].reshape(shape), orders[side].reshape(shape), outcomes, depth - 1)


def _is_sudden(values: Floats, outcomes: Floats, cut: int) -> bool:
    """Return whether most of the difference between a cut's sides shows in the rows right beside it."""
    width = max(_FEWEST_BESIDE_A_CUT, int(config.JUMP_WINDOW * min(cut, len(values) - cut)))
    # Rows of one value are in no order that matters, so a window ends where a value does.
    first = np.searchsorted(values, values[cut - width])
    last = np.searchsorted(values, values[cut + width - 1], "right")
    near = outcomes[first:cut].mean() - outcomes[cut:last].mean()
    whole = outcomes[:cut].mean() - outcomes[cut:].mean()
    explained = near**2 * (cut - first) * (last - cut) / (last - first)
    needed = max(config.JUMP_CLARITY * (last - first), config.JUMP_CERTAINTY**2 / 3)
    return bool(explained > needed * outcomes[first:last].var() and near > config.JUMP_SUDDENNESS * whole)
