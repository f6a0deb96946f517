"""Training rows as plain arrays."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from nearfit.arrays import Codes, Floats, Ints
from nearfit.neighbors.fingerprints import ContentOrder, content_order


@dataclass(frozen=True, eq=False)
class Sample:
    matrix: Floats
    targets: Floats  # (row, target); for classes, one column of class numbers
    n_classes: int  # 0 for regression
    weights: Floats
    groups: Codes | None = None
    n_levels: tuple[int, ...] = ()  # of each of the last columns, which hold codes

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
        matrix, targets, weights = self.matrix[rows], self.targets[rows], self.weights[rows]
        return replace(self, matrix=matrix, targets=targets, weights=weights, groups=groups)

    def outcomes(self, rows: Ints) -> Floats:
        """What a perfect prediction would be: the targets, or probability 1 for the true class."""
        if not self.n_classes:
            return self.targets[rows]
        return 1.0 * (self.labels[rows, None] == np.arange(self.n_classes))

    def spread_rows(self, count: int) -> Ints:
        """Up to `count` rows, picked as if at random, but by their content alone."""
        if len(self) <= count:
            return np.arange(len(self))
        return self.content_order.rows[evenly(len(self), count)]

    @cached_property
    def content_order(self) -> ContentOrder:
        """Orders of the rows and the columns that no shuffling or renaming changes."""
        labels: list[Ints | Codes] = [] if self.groups is None else [self.groups]
        if self.n_classes:
            labels.append(self.labels)
        amounts = self.targets[:, :0] if self.n_classes else self.targets
        return content_order(self.matrix, self.n_levels, amounts, self.weights, labels)


def evenly(n: int, count: int) -> Ints:
    """Up to `count` of the numbers below `n`, at even steps."""
    return np.arange(min(n, count)) * n // min(n, count)
