"""Telling rows that were copied, by a file appended twice or a join, from rows that repeat by chance."""

import numpy as np

from nearfit.arrays import Bools, Floats, Ints
from nearfit.data.dataset import Dataset
from nearfit.search.duplicates import as_cells, find_copies, mixed

_FEWEST_DISTINCT, _FEWEST_COPIES, _SMALLEST_SHARE = 20, 5, 0.02
_UNLIKELY = 0.1  # twins that a row can expect by chance


def are_copied(distinct: Dataset, counts: Ints, n_rows: int) -> Bools:
    """Which distinct rows owe their `counts` to copying. Too few to mislead count as none."""
    nothing, enough = np.zeros(len(counts), bool), max(_FEWEST_COPIES, _SMALLEST_SHARE * counts.sum())
    if len(counts) < _FEWEST_DISTINCT or (counts - 1).sum() < enough:
        return nothing
    expected = _chance_twins(distinct, counts) * n_rows / counts.sum()
    is_rare = expected < _UNLIKELY
    # Among many rows that are each unlikely to have a twin, some do have one.
    n_copies = (counts[is_rare] - 1).sum()
    return is_rare & (counts > 1) if n_copies >= max(enough, 3 * expected[is_rare].sum()) else nothing


def row_keys(rows: Dataset, salts: Ints | None = None) -> Ints:
    """Equal for rows with equal predictors and targets. `salts` stand in for the columns' positions."""
    return keys_of(as_cells(rows.matrix), salts) + mixed(keys_of(rows.targets))


def _chance_twins(distinct: Dataset, counts: Ints) -> Floats:
    """The larger of two estimates: as if the columns were independent, and from rows that miss by one."""
    keys, log_chance, by_near_misses = keys_of(distinct.cells), np.zeros(len(counts)), np.zeros(len(counts))
    n_alike = _totals(keys, counts)  # with the same predictors
    for j, column in enumerate(distinct.cells.T):
        chance = _agreement(column)
        near_misses = _totals(keys - cell_keys(column, j), counts) - n_alike
        by_near_misses = np.maximum(by_near_misses, near_misses * chance / np.maximum(1 - chance, 1e-3))
        log_chance += np.log(np.maximum(chance, 1e-300))
    expected = np.maximum(counts.sum() * np.exp(log_chance), by_near_misses)
    is_noisy = 4 * (counts @ (n_alike - counts)) >= counts @ (counts - 1)
    if distinct.n_classes or not distinct.targets.size or not is_noisy:
        return expected
    # Where like rows mostly differ in their amounts, agreeing in those too is evidence.
    return expected * np.minimum(1, 4 * _agreement(keys_of(distinct.targets)))


def _agreement(values: Floats | Ints) -> Floats:
    """The chance that another row has each row's value. A lone value may recur as often as values do."""
    which = value_numbers(values)
    sizes = np.bincount(which)
    return np.maximum(sizes[which] - 1, (sizes > 1).mean()) / len(values)


def _totals(keys: Ints, counts: Ints) -> Floats:
    which = value_numbers(keys)
    return np.bincount(which, counts).astype(np.float64)[which]


def value_numbers(values: Floats | Ints) -> Ints:
    """From 0, and equal for equal values. It needs no sorting."""
    exact = values if values.dtype.kind == "f" else values // 2**11  # what a float can hold
    return find_copies(np.array(exact, np.float64)[:, None]).point_of_row


def keys_of(matrix: Floats, salts: Ints | None = None) -> Ints:
    cells = map(cell_keys, matrix.T, range(matrix.shape[1]) if salts is None else salts)
    return sum(cells, np.zeros(len(matrix), np.int64))


def cell_keys(column: Floats, salt: int = 0) -> Ints:
    return mixed(mixed((column + 0.0).view(np.int64)) + salt)
