"""Dealing rows into folds."""

import heapq

import numpy as np

from nearfit.arrays import Codes, Floats, Ints


def make_folds(
    n_rows: int, n_folds: int, labels: Ints | None = None, groups: Codes | None = None, seed: int = 0
) -> Ints:
    """The fold of each row. A group stays whole; otherwise each label is spread evenly.

    The folds depend on the order of the rows, but not on how labels or groups are numbered.
    """
    shuffled = np.random.default_rng(seed).permutation(n_rows)
    folds = np.empty(n_rows, np.int64)
    if groups is not None:
        folds[shuffled] = _deal_groups(by_first_appearance(groups[shuffled]), n_folds)
        return folds
    if labels is not None:
        shuffled = shuffled[np.argsort(by_first_appearance(labels[shuffled]), kind="stable")]
    folds[shuffled] = np.arange(n_rows) % n_folds
    return folds


def periods(times: Floats, count: int) -> Ints:
    """The number of each row's period, of `count` that have about equally many rows."""
    return np.searchsorted(np.sort(times), times) * count // len(times)


def by_first_appearance(values: Ints | Codes) -> Ints:
    _, first_rows, codes = np.unique(values, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first_rows))[codes]


def _deal_groups(groups: Ints, n_folds: int) -> Ints:
    """Each group, the largest first, goes to the fold that has fewest rows."""
    sizes = np.bincount(groups)
    fold_of_group, smallest = np.empty(len(sizes), np.int64), [(0, fold) for fold in range(n_folds)]
    for group in np.argsort(-sizes, kind="stable").tolist():
        size, fold = smallest[0]
        fold_of_group[group] = fold
        heapq.heapreplace(smallest, (size + int(sizes[group]), fold))
    return fold_of_group[groups]
