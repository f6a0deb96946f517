"""Training rows as plain arrays."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nearfit.arrays import Codes, Floats, Ints
from nearfit.neighbors.fingerprints import content_order


@dataclass(frozen=True, eq=False)
class Sample:
    matrix: Floats
    targets: Floats  # (row, target); for classes, one column of class numbers
    n_classes: int  # 0 for regression
    weights: Floats
    groups: Codes | None = None

    def __len__(self) -> int:
        return len(self.matrix)

    @property
    def n_outputs(self) -> int:
        return self.n_classes or self.targets.shape[1]

    @cached_property
    def labels(self) -> Ints:
        return self.targets[:, 0].astype(np.int64)

    def take(self, rows: Ints) -> "Sample":
        groups = None if self.groups is None else self.groups[rows]
        return Sample(self.matrix[rows], self.targets[rows], self.n_classes, self.weights[rows], groups)

    def outcomes(self, rows: Ints) -> Floats:
        """What a perfect prediction would be: the targets, or probability 1 for the true class."""
        return (
            1.0 * (self.labels[rows, None] == np.arange(self.n_classes))
            if self.n_classes
            else self.targets[rows]
        )

    def spread_rows(self, count: int) -> Ints:
        """Up to `count` rows, picked as if at random, but by their content alone."""
        if len(self) <= count:
            return np.arange(len(self))
        return self.content_order[0][evenly(len(self), count)]

    @cached_property
    def content_order(self) -> tuple[Ints, Ints, Ints]:
        """Orders of the rows, the columns and the classes that no shuffling or renaming of them changes."""
        return content_order(self.matrix, self.targets, self.n_classes, self.weights, self.groups)


def evenly(n: int, count: int) -> Ints:
    """Up to `count` of the numbers below `n`, at even steps."""
    return np.arange(min(n, count)) * n // min(n, count)
