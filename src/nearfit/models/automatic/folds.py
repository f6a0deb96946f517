"""The folds that the members are trained without."""

from typing import NamedTuple

import numpy as np

from nearfit.arrays import Floats, Ints
from nearfit.data.dataset import Dataset
from nearfit.models.automatic.canonical import CanonicalRows, stretches
from nearfit.models.conformal import CALIBRATION_ROWS

_PARTS = 6
_ENOUGH_TO_EVEN_OUT = 200  # rows
# Up to so many rows, so many folds. Each costs a set of members, and a long table gains less from them.
_COUNTS = ((400, 5), (1000, 4), (6000, 3), (200_000, 2), (np.inf, 1))


class Fold(NamedTuple):
    learned: Ints
    scored: Ints
    is_kept: bool = True  # whether its members join the model


def folds_of(canonical: CanonicalRows, cutoffs: Floats, n_in_all: int) -> list[Fold]:
    """For a sample of `n_in_all` rows, and the times at which held-out blocks start."""
    rows, count = canonical.rows, next(count for most, count in _COUNTS if n_in_all <= most)
    if len(cutoffs) and (in_time := _in_time(rows, cutoffs[-max(count, 3) :])):
        return in_time
    # Canonical rows and groups are numbered by their hashes, so a stretch of them is a random share.
    units = rows.numbers if rows.groups is None else rows.groups
    sizes = np.bincount(units)
    n_parts = min(len(sizes), _PARTS - (count > 3))
    parts = (np.arange(len(sizes)) * n_parts // len(sizes))[units]
    if rows.groups is None and len(rows) >= _ENOUGH_TO_EVEN_OUT:
        parts = stretches(canonical.hashes, n_parts)  # so that no row's fold depends on the others
    folds = []
    for part in range(min(count, n_parts)):
        scored = np.flatnonzero(parts == part)[: CALIBRATION_ROWS // count]
        folds.append(Fold(np.flatnonzero(~np.isin(units, units[scored])), scored))
    return folds


def _in_time(rows: Dataset, cutoffs: Floats) -> list[Fold]:
    """Members that know only the early rows are left out of the model, and some learn from all rows."""
    assert rows.times is not None
    folds = []
    for start, stop in zip(cutoffs, [*cutoffs[1:], np.inf]):
        scored = np.flatnonzero((start <= rows.times) & (rows.times < stop))
        learned = np.flatnonzero(rows.times < start)
        if len(scored) and len(learned):
            folds.append(Fold(learned, scored[: CALIBRATION_ROWS // len(cutoffs)], stop == np.inf))
    return folds and [*folds, Fold(rows.numbers, rows.numbers[:0])]
