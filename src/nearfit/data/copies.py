"""Telling rows that were copied, by a file appended twice or a join, from rows that repeat by chance."""

from dataclasses import replace
from itertools import combinations

import numpy as np

from nearfit.arrays import Bools, Floats, Ints
from nearfit.data.dataset import Dataset
from nearfit.search.duplicates import as_cells, find_copies, mixed

_FEWEST_DISTINCT, _FEWEST_COPIES, _SMALLEST_SHARE = 20, 5, 0.02
_UNLIKELY = 0.1  # twins that a row can expect by chance
_FEWEST_TWINS, _FEWEST_SHARED, _SELDOM = 10, 3, 0.1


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


def differing_columns(sample: Dataset) -> Ints:
    """Those in which rows differ that are otherwise twins, as a join to several records leaves them.

    Twins are sought by their targets and two of the most varied columns, and must agree in most others.
    """
    cells, none = sample.cells, np.empty(0, np.int64)
    if cells.shape[1] <= _FEWEST_SHARED or len(cells) < 2 or not sample.targets.size:
        return none
    ordered = np.sort(cells, axis=0)
    n_ties = (ordered[1:] == ordered[:-1]).sum(axis=0)
    varied = [j for j in np.argsort(n_ties, kind="stable") if n_ties[j] >= _FEWEST_TWINS][:3]
    is_telling = (cells[1:] == cells[:-1]).mean(axis=0) < 0.5  # any two rows agree in a column of zeros
    best, most = none, _FEWEST_TWINS - 1
    for pair in combinations(varied, 2):
        _, first, which = np.unique(
            _keys(cells[:, pair]) + mixed(_keys(sample.targets)), return_index=True, return_inverse=True
        )
        twins = np.flatnonzero(first[which] != np.arange(len(cells)))
        if len(twins) > most:
            differs = (cells[twins] != cells[first[which[twins]]]).mean(axis=0) > _SELDOM
            if (~differs & is_telling).sum() >= max(_FEWEST_SHARED, differs.sum()):
                best, most = np.flatnonzero(differs), len(twins)
    return best


def without_columns(columns: Ints, rows: Dataset) -> Dataset:
    if not len(columns):
        return rows
    matrix = rows.matrix.copy()
    matrix[:, columns] = 0
    return replace(rows, matrix=matrix)


def row_keys(rows: Dataset, salts: Ints | None = None) -> Ints:
    """Equal for rows with equal predictors and targets. `salts` stand in for the columns' positions."""
    return _keys(as_cells(rows.matrix), salts) + mixed(_keys(rows.targets))


def _chance_twins(distinct: Dataset, counts: Ints) -> Floats:
    """The larger of two estimates: as if the columns were independent, and from rows that miss by one."""
    keys, log_chance, by_near_misses = _keys(distinct.cells), np.zeros(len(counts)), np.zeros(len(counts))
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
    return expected * np.minimum(1, 4 * _agreement(_keys(distinct.targets)))


def _agreement(values: Floats | Ints) -> Floats:
    """The chance that another row has each row's value. A lone value may recur as often as values do."""
    which = _numbered(values)
    sizes = np.bincount(which)
    return np.maximum(sizes[which] - 1, (sizes > 1).mean()) / len(values)


def _totals(keys: Ints, counts: Ints) -> Floats:
    which = _numbered(keys)
    return np.bincount(which, counts).astype(np.float64)[which]


def _numbered(values: Floats | Ints) -> Ints:
    exact = values if values.dtype.kind == "f" else values // 2**11  # what a float can hold
    return find_copies(np.array(exact, np.float64)[:, None]).point_of_row


def _keys(matrix: Floats, salts: Ints | None = None) -> Ints:
    cells = map(cell_keys, matrix.T, range(matrix.shape[1]) if salts is None else salts)
    return sum(cells, np.zeros(len(matrix), np.int64))


def cell_keys(column: Floats, salt: int = 0) -> Ints:
    return mixed(mixed((column + 0.0).view(np.int64)) + salt)
