"""Several labels for each row, as 0/1 targets, so that one search votes on all of them."""

import numpy as np

from nearfit.arrays import Floats
from nearfit.models.decisions import ROUNDING, by_threshold
from nearfit.tables.columns import Numbers

_LEAST = 1e-6  # for a model that gives no class probability 0


class Indicators:
    """A label of two classes has one, for the second. Any other has one for each class."""

    def __init__(self, y: np.ndarray, is_smooth: bool) -> None:
        self.classes, self._is_smooth = [np.unique(values) for values in y.T], is_smooth

    def columns(self, y: np.ndarray) -> list[Numbers]:
        pairs = zip(y.T, self.classes)
        return [Numbers(1.0 * (values == label)) for values, classes in pairs for label in _shown(classes)]

    def probabilities(self, means: Floats) -> list[Floats]:
        """(row, class) for each label."""
        ends = np.cumsum([len(_shown(classes)) for classes in self.classes])
        parts = np.split(means, ends[:-1], axis=1)
        parts = [
            np.c_[1 - part, part] if len(classes) == 2 else part for part, classes in zip(parts, self.classes)
        ]
        parts = [part.clip(_LEAST * self._is_smooth, 1) for part in parts]
        return [part / part.sum(axis=1, keepdims=True) for part in parts]

    def labels(self, means: Floats, threshold: float | None) -> np.ndarray:
        """A tied vote goes to the first class, as in scikit-learn. `threshold` is for the second of two."""
        winners = [
            (p >= p.max(axis=1, keepdims=True) - ROUNDING).argmax(axis=1)
            if threshold is None
            else by_threshold(p, threshold, 1)
            for p in self.probabilities(means)
        ]
        return np.column_stack([classes[each] for classes, each in zip(self.classes, winners)])


def _shown(classes: np.ndarray) -> np.ndarray:
    return classes[1:] if len(classes) == 2 else classes
