"""Telling rows that were copied, by a file appended twice or a join, from rows that repeat by chance."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np

from nearfit.arrays import Bools, Floats, Ints
from nearfit.data.dataset import Dataset, evenly, positions_in
from nearfit.data.ordering import cell_keys, keys_of, row_keys
from nearfit.data.source import RowSource
from nearfit.search.duplicates import find_copies, mixed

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


Coarsening = Callable[[Dataset], Dataset]
Rounding = Callable[[Floats], Floats]

_FEWEST_TWINS, _FEWEST_SHARED, _SELDOM = 10, 3, 0.1
_ROUNDED_ROWS, _BEYOND_CHANCE = 256, 5
_FEWEST_ROUNDED, _MOST_ROUNDED = 0.16, 0.9  # of a column. By chance, a tenth of its values lack a digit.
_DECIMALS, _DIGITS = np.arange(-1, 11), np.arange(1, 16)
_POWERS = 10.0 ** np.arange(23)  # those that are exact


def coarsenings(sample: Dataset, may_be_rounded: bool) -> Iterator[Coarsening]:
    """Changes that may make more rows equal, judged by a sample of distinct ones in their content's order."""
    if len(differing := _differing_columns(sample)):
        yield partial(_changed, dict.fromkeys(differing.tolist(), np.zeros_like))
    if may_be_rounded and isinstance(sample.matrix, np.ndarray):
        rows = evenly(len(sample), _ROUNDED_ROWS)
        found = map(_rounding, np.hstack([sample.matrix[rows], sample.targets[rows]]).T)
        roundings = {j: rounding for j, rounding in enumerate(found) if rounding}
        if roundings and _meet_their_originals(sample, _changed(roundings, sample)):
            yield partial(_changed, roundings)


def _changed(changes: Mapping[int, Rounding], rows: Dataset) -> Dataset:
    """By column of the matrix, and then of the targets."""
    matrix, targets = rows.matrix.copy(), rows.targets.copy()
    columns = [*matrix.T, *targets.T]
    for j, change in changes.items():
        columns[j][:] = change(columns[j])
    return replace(rows, matrix=matrix, targets=targets)


def _differing_columns(sample: Dataset) -> Ints:
    """Those in which rows differ that are otherwise twins, as a join to several records leaves them.

    Twins are sought by their targets and two of the most varied columns, and must agree in most others.
    """
    cells, none = sample.cells, np.empty(0, np.int64)
    if cells.shape[1] <= _FEWEST_SHARED or len(cells) < 2 or not sample.targets.size:
        return none
    n_ties = np.array([len(cells) - 1 - value_numbers(column).max() for column in cells.T])
    varied = [j for j in np.argsort(n_ties, kind="stable") if n_ties[j] >= _FEWEST_TWINS][:3]
    if len(varied) < 2:
        return none
    is_telling = (cells[1:] == cells[:-1]).mean(axis=0) < 0.5  # any two rows agree in a column of zeros
    best, most = none, _FEWEST_TWINS - 1
    for pair in combinations(varied, 2):
        _, first, which = np.unique(
            keys_of(cells[:, pair]) + mixed(keys_of(sample.targets)), return_index=True, return_inverse=True
        )
        twins = np.flatnonzero(first[which] != np.arange(len(cells)))
        if len(twins) > most:
            differs = (cells[twins] != cells[first[which[twins]]]).mean(axis=0) > _SELDOM
            if (~differs & is_telling).sum() >= max(_FEWEST_SHARED, differs.sum()):
                best, most = np.flatnonzero(differs), len(twins)
    return best


def _meet_their_originals(given: Dataset, rounded: Dataset) -> bool:
    """Whether rounding makes rows equal to coarse ones far more often than to each other, as chance would."""
    keys = row_keys(rounded)
    is_coarse, which = keys == row_keys(given), np.unique(keys, return_inverse=True)[1]
    coarse, fine = np.bincount(which, is_coarse), np.bincount(which, ~is_coarse)
    return bool((fine @ coarse) * fine.sum() >= _BEYOND_CHANCE * (fine @ (fine - 1)) * coarse.sum())


def _rounding(values: Floats) -> Rounding | None:
    """The one that a good share of the values have had, and the others have not."""
    values = values[values != 0]
    if (values == np.floor(values)).all():
        return None
    by_decimals = (_to_decimals(_DECIMALS[:, None], values) == values).mean(axis=1)
    by_digits = (_to_digits(_DIGITS[:, None], values) == values).mean(axis=1)
    # Float32 shows as itself, or once written as text, as seven to nine digits.
    by_single = [by_digits[6 - 1], max((_to_single(values) == values).mean(), by_digits[9 - 1] - 0.05)]
    # The right one fits many more values than the next coarser one does.
    ladders = by_decimals, by_digits, np.array(by_single)
    gains = np.concatenate([np.diff(shares) * (shares[1:] < _MOST_ROUNDED) for shares in ladders])
    return _ROUNDINGS[gains.argmax()] if gains.max() >= _FEWEST_ROUNDED else None


@np.errstate(over="ignore")
def _to_decimals(decimals: Ints, values: Floats) -> Floats:
    up, down = _POWERS.take(decimals, mode="clip"), _POWERS.take(-decimals, mode="clip")
    return np.rint(values * up / down) * down / up


def _to_digits(digits: Ints, values: Floats) -> Floats:
    return _to_decimals(digits - 1 - np.floor(np.log10(np.abs(values) + 1e-300)).astype(np.int64), values)


@np.errstate(over="ignore")
def _to_single(values: Floats) -> Floats:
    return values.astype(np.float32).astype(np.float64)


_ROUNDINGS: list[Rounding] = [
    *(partial(_to_decimals, decimals) for decimals in _DECIMALS[1:]),
    *(partial(_to_digits, digits) if digits <= 7 else _to_single for digits in _DIGITS[1:]),
    _to_single,
]


def regrouped(source: RowSource, keys_of: Callable[[Dataset], Ints]) -> RowSource:
    """With all the rows of each key in one group. Where that is so already, it is `source` itself."""
    keys, groups = source.fold(lambda rows: _distinct_pairs([(keys_of(rows), rows.groups)]), _distinct_pairs)
    known, codes = np.unique(keys, return_inverse=True)
    if len(known) == len(keys):
        return source
    homes = _homes(codes, np.unique(groups, return_inverse=True)[1])
    return source.map(lambda rows: replace(rows, groups=homes[positions_in(known, keys_of(rows))])).held()


def _distinct_pairs(parts: list[tuple[Ints, Any]]) -> tuple[Ints, Ints]:
    keys, groups = map(np.concatenate, zip(*parts))
    first = np.unique(keys + mixed(groups), return_index=True)[1]
    return keys[first], groups[first]


def _homes(keys: Ints, groups: Ints) -> Ints:
    """A group for each key, from the pairs of the two, both numbered from 0."""
    from scipy.sparse import coo_array, csgraph

    n_keys = keys.max() + 1
    links = coo_array((np.ones(len(keys)), (keys, n_keys + groups)), (n_keys + groups.max() + 1,) * 2)
    merged = csgraph.connected_components(links, directed=False)[1][:n_keys].astype(np.int64)
    if 2 * np.bincount(merged).max() <= n_keys:
        return merged
    # Merging would leave too little to learn from, so copies go to the group with most rows of its own.
    n_own = np.bincount(groups, np.bincount(keys)[keys] == 1)
    order = np.lexsort((groups, -n_own[groups]))
    homes = groups[order[np.unique(keys[order], return_index=True)[1]]]
    return homes if np.ptp(homes) else np.arange(n_keys)
