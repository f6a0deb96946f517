"""Which rows are held out from each fit. It depends on the rows' content, and not on their order."""

import math
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from nearfit.arrays import Ints
from nearfit.data.encoding import Encoding
from nearfit.data.folds import make_folds
from nearfit.errors import NearfitError
from nearfit.formula import Variable
from nearfit.neighbors.training import Training

# A model needs two rows or groups, to leave one out when it tunes.
_MIN_TRAINING = 2
_ENOUGH_GROUPS = 100


def cross_validation(training: Training, folds: Any, seed: int) -> list[Ints]:
    """The rows of each fold, in a shuffled order. There are no more folds than rows or groups."""
    if not isinstance(folds, Integral) or int(folds) < 2:
        raise NearfitError(f"folds={folds!r} is not a number of folds. Choose a whole number, 2 or more.")
    count = min(int(folds), _count_units(training))
    order, fold_of_row = _deal(training, count, seed)
    by_fold = np.argsort(fold_of_row, kind="stable")
    held_out = np.split(order[by_fold], np.cumsum(np.bincount(fold_of_row))[:-1])
    for rows in held_out:
        _check_rest(training, rows, "Use more folds")
    return held_out


def hold_out(training: Training, fraction: float, seed: int) -> Ints:
    """That share of the rows, of each class alike, or else of the groups."""
    if not 0 < fraction < 1:
        raise NearfitError(f"test={fraction!r} is not a share of the rows. Choose one between 0 and 1.")
    count = _count_units(training)
    order, ranks = _deal(training, count, seed)  # by class, or by the size of the group
    n_chosen = max(1, round(count * fraction))
    rows = order[np.isin(ranks, ((np.arange(n_chosen) + 0.5) * count / n_chosen).astype(np.int64))]
    _check_rest(training, rows, "Choose a smaller test")
    return rows


def worth_scoring(training: Training, folds: list[Ints], limit: int | None) -> list[Ints]:
    """The first `limit` rows, and so the first few folds; with few groups, some rows of every fold."""
    if limit is None or len(training.rows) <= limit:
        return folds
    if training.groups is not None:
        wanted = max(_ENOUGH_GROUPS / _count_units(training), limit / len(training.rows))
        folds = folds[: math.ceil(wanted * len(folds))]
        return [rows[: math.ceil(limit / len(folds))] for rows in folds]
    starts = np.cumsum([0, *map(len, folds)])
    return [rows[: limit - start] for rows, start in zip(folds, starts) if start < limit]


def _deal(training: Training, n_folds: int, seed: int) -> tuple[Ints, Ints]:
    """The rows in their content's order, and the fold of each."""
    # Order by the bare columns: the rounding in poly() or scale() depends on the order of the rows.
    bare = Encoding.learn([(Variable.column(name),) for name in training.table.names], training.table)
    order = replace(training, encoding=bare).sample.content_order[0]
    labels = training.targets[order, 0].astype(np.int64) if training.classes else None
    groups = None if training.groups is None else training.groups[order]
    return order, make_folds(len(order), n_folds, labels, groups, seed)


def _count_units(training: Training, without: Ints | None = None) -> int:
    units = np.arange(len(training.rows)) if training.groups is None else training.groups
    return int(np.count_nonzero(np.bincount(units if without is None else np.delete(units, without))))


def _check_rest(training: Training, held_out: Ints, remedy: str) -> None:
    if (left := _count_units(training, held_out)) < _MIN_TRAINING:
        unit, total = "rows" if training.groups is None else "groups", _count_units(training)
        raise NearfitError(
            f"The split leaves {left} of {total:,} {unit} to learn from, and tuning needs {_MIN_TRAINING}. "
            + (f"{remedy}, or supply more {unit}." if total > _MIN_TRAINING else f"Supply more {unit}.")
        )
