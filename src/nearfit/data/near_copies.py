"""How copies may differ: in the columns that a join added, or by rounding."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import combinations

import numpy as np

from nearfit.arrays import Floats, Ints
from nearfit.data.copies import keys_of, row_keys, value_numbers
from nearfit.data.dataset import Dataset, evenly
from nearfit.search.duplicates import mixed

Blur = Callable[[Dataset], Dataset]
Rounding = Callable[[Floats], Floats]

_FEWEST_TWINS, _FEWEST_SHARED, _SELDOM = 10, 3, 0.1
_ROUNDED_ROWS, _BEYOND_CHANCE = 256, 5
_FEWEST_ROUNDED, _MOST_ROUNDED = 0.16, 0.9  # of a column. By chance, a tenth of its values lack a digit.
_DECIMALS, _DIGITS = np.arange(-1, 11), np.arange(1, 16)
_POWERS = 10.0 ** np.arange(23)  # those that are exact


def blurs(sample: Dataset, may_be_rounded: bool) -> Iterator[Blur]:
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
