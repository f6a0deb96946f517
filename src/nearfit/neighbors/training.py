"""The rows that a model learns from, as the user gave them and as arrays."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from nearfit.arrays import Codes, Floats, Ints
from nearfit.data.encoding import Encoding
from nearfit.errors import require
from nearfit.neighbors.sample import Sample
from nearfit.tables.columns import Label
from nearfit.tables.table import Table


@dataclass(frozen=True, eq=False)
class Training:
    table: Table  # the columns that the encoding reads
    encoding: Encoding
    rows: Ints  # each row's position in the user's table
    targets: Floats  # (row, target); for classes, one column of positions in `classes`
    classes: tuple[Label, ...]
    weights: Floats
    groups: Codes | None

    def take(self, rows: Ints) -> "Training":
        """Some of the rows, with an encoding that is learned from them alone."""
        table = self.table.take(rows)
        groups = None if self.groups is None else self.groups[rows]
        encoding = Encoding.learn(self.encoding.terms, table)
        return Training(
            table, encoding, self.rows[rows], self.targets[rows], self.classes, self.weights[rows], groups
        )

    @cached_property
    def sample(self) -> Sample:
        matrix, has_gaps = self.encoding.encode(self.table, self.rows)
        if has_gaps:
            matrix = imputed(matrix, medians_of(matrix))
        weights = np.maximum(self.weights / self.weights.max(), 1e-150)  # keeps sums and squares in range
        return Sample(matrix, self.targets, len(self.classes), weights, self.groups, self.encoding.n_levels)

    @cached_property
    def medians(self) -> Floats:
        return medians_of(self.sample.matrix)

    def encode(self, table: Table) -> Floats:
        matrix, has_gaps = self.encoding.encode(table)
        return imputed(matrix, self.medians) if has_gaps else matrix

    def __getstate__(self) -> dict:
        return vars(replace(self))  # without what is cached

    def check(self) -> None:
        n, targets, groups = self.table.n_rows, self.targets, self.groups
        require(n and self.rows.shape == self.weights.shape == (n,), "The rows")
        require(((self.weights > 0) & (self.weights < np.inf)).all(), "The weights")
        require(
            targets.ndim == 2 and len(targets) == n and targets.size and np.isfinite(targets).all(),
            "The targets",
        )
        if self.classes:
            require(targets.shape[1] == 1 and np.isin(targets, range(len(self.classes))).all(), "The classes")
        require(
            groups is None or (groups.shape == (n,) and 0 <= groups.min() < groups.max() < 2**24 + n),
            "The groups",
        )
        require(
            Encoding.learn(self.encoding.terms, self.table).features == self.encoding.features, "The columns"
        )


def medians_of(matrix: Floats) -> Floats:
    """0 for a column that has no value."""
    present = (column[~np.isnan(column)] for column in matrix.T)
    return np.array([np.median(values) if len(values) else 0.0 for values in present])


def imputed(matrix: Floats, medians: Floats) -> Floats:
    return np.where(np.isnan(matrix), medians, matrix)
