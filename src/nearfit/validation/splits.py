"""The splits that `compare` is asked for, refused where they leave too little to learn from."""

from numbers import Integral

import numpy as np

from nearfit.data.splitter import Split, Splitter
from nearfit.errors import NearfitError, bad_value

_MIN_TRAINING = 2  # rows or groups, so that a model can leave one out when it tunes


def cross_validation(splitter: Splitter, folds: object, seed: int) -> list[Split]:
    if not isinstance(folds, Integral) or int(folds) < 2:
        raise bad_value("folds", folds, "is not a number of folds. Choose a whole number, 2 or more.")
    return _checked(splitter, splitter.folds(int(folds), seed), "Use more folds")


def hold_out(splitter: Splitter, share: float, seed: int) -> list[Split]:
    if not 0 < share < 1:
        raise bad_value("test", share, "is not a share of the rows. Choose one between 0 and 1.")
    return _checked(splitter, [splitter.hold_out(share, seed)], "Choose a smaller test")


def _checked(splitter: Splitter, splits: list[Split], remedy: str) -> list[Split]:
    for split in splits:
        if (left := np.count_nonzero(np.bincount(splitter.units[split.learned]))) < _MIN_TRAINING:
            unit, total = "rows" if splitter.source.example.groups is None else "groups", splitter.n_units
            raise NearfitError(
                f"The split leaves {left} of {total:,} {unit} to learn from, "
                f"and tuning needs {_MIN_TRAINING}. "
                + (f"{remedy}, or supply more {unit}." if total > _MIN_TRAINING else f"Supply more {unit}.")
            )
    return splits
