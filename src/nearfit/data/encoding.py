"""The frozen encoding from a table to the matrix in which neighbours are sought.

The matrix has the numbers first, then a 0/1 flag for each number that had missing values, and then
one column of codes for each categorical, however many levels it has.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nearfit.arrays import Bools, Floats, Ints
from nearfit.errors import NearfitError, require
from nearfit.formula import Variable
from nearfit.search.matrices import checked_floats, stacked
from nearfit.tables.columns import (
    MISSING,
    UNSEEN,
    Categories,
    Column,
    Kind,
    Label,
    Numbers,
    codes_in,
    numbers_in,
)
from nearfit.tables.table import MatrixColumns, Table

Term = tuple[Variable, ...]
LARGEST = 1e300  # leaves room for sums and differences


@dataclass(frozen=True)
class Feature:
    """One column that a term gives: its only one, or one power of a `poly`."""

    term: int
    part: int
    label: str
    kind: Kind
    levels: tuple[Label, ...] = ()
    has_missing: bool = False

    @property
    def is_coded(self) -> bool:
        return self.kind in ("text", "logical", "category")

    def values(self, column: Column) -> np.ndarray:
        if self.is_coded:
            codes = codes_in(column, self.levels)
            return np.where(codes == MISSING, len(self.levels), codes) if self.has_missing else codes
        if self.kind == "ordered":
            ranks = codes_in(column, self.levels)
            return np.where(ranks < 0, np.nan, ranks)
        return numbers_in(column, self.kind, self.label)  # type: ignore[arg-type]

    def is_unseen(self, column: Column) -> Bools:
        unseen = codes_in(column, self.levels) == UNSEEN
        return unseen | column.missing if self.is_coded and not self.has_missing else unseen


@dataclass(frozen=True, eq=False)
class Encoding:
    terms: tuple[Term, ...]
    features: tuple[Feature, ...]

    @classmethod
    def learn(cls, terms: Sequence[Term], table: Table) -> "Encoding":
        return cls.describe(tuple(tuple(variable.learn(table) for variable in term) for term in terms), table)

    @classmethod
    def describe(cls, learned: tuple[Term, ...], table: Table) -> "Encoding":
        """For terms whose variables are frozen already."""
        columns = table.columns
        complete = isinstance(columns, MatrixColumns) and checked_floats(columns.matrix, copy=False)[1]
        features = [
            _describe(position, part, label, column, complete and term[0].name is not None)
            for position, term in enumerate(learned)
            for part, (label, column) in enumerate(evaluate_term(term, table))
        ]
        return cls(learned, tuple(features))

    @cached_property
    def sources(self) -> tuple[str, ...]:
        return source_columns(self.terms)

    @cached_property
    def numbers(self) -> list[int]:
        return [i for i, feature in enumerate(self.features) if not feature.is_coded]

    @cached_property
    def flagged(self) -> list[int]:
        return [i for i in self.numbers if self.features[i].has_missing]

    @cached_property
    def coded(self) -> list[int]:
        return [i for i, feature in enumerate(self.features) if feature.is_coded]

    @property
    def n_levels(self) -> tuple[int, ...]:
        """For each column of codes. Missing, if training had it, is the last level."""
        return tuple(len(self.features[i].levels) + self.features[i].has_missing for i in self.coded)

    @cached_property
    def owners(self) -> Ints:
        """The feature behind each column of the matrix."""
        return np.array([*self.numbers, *self.flagged, *self.coded], np.int64)

    @cached_property
    def _plain_names(self) -> tuple[str, ...] | None:
        """The columns, when a float matrix of them is already its own encoding."""
        is_plain = all(feature.kind in ("real", "integer") for feature in self.features) and not self.flagged
        is_bare = all(len(term) == 1 and term[0].name is not None for term in self.terms)
        return self.sources if is_plain and is_bare else None

    def encode(self, table: Table, rows: Ints | None = None) -> tuple[Floats, bool]:
        """The matrix, and whether NaN is left in it to impute. Messages number the rows by `rows`."""
        if isinstance(table.columns, MatrixColumns) and table.names == self._plain_names:
            matrix = table.columns.matrix
        else:
            values = [feature.values(column) for feature, column in zip(self.features, self._columns(table))]
            flags = [np.isnan(values[i]) for i in self.flagged]
            matrix = stacked([*(values[i] for i in self.numbers), *flags, *(values[i] for i in self.coded)])
        matrix, is_finite = checked_floats(matrix, copy=False, largest=LARGEST)
        if not is_finite and len(infinite := np.argwhere(np.abs(matrix) > LARGEST)):
            row, column = infinite[0]
            raise NearfitError(
                f"Column {self.features[self.owners[column]].label!r} is infinite, or beyond ±{LARGEST:g}, "
                f"in row {row if rows is None else rows[row]}. Correct the value, or make it a missing one."
            )
        return matrix, not is_finite

    def is_strange(self, table: Table) -> Bools:
        """Rows with a level that training never had, or with no value at all."""
        unseen, empty = np.zeros(table.n_rows, bool), np.ones(table.n_rows, bool)
        for feature, column in zip(self.features, self._columns(table)):
            empty &= column.missing
            if feature.is_coded or feature.kind == "ordered":
                unseen |= feature.is_unseen(column)
        return unseen | empty

    def _columns(self, table: Table) -> Iterator[Column]:
        for term in self.terms:
            yield from (column for _, column in evaluate_term(term, table))

    def check(self) -> None:
        require(self.terms and all(self.terms) and self.features, "The terms")


def source_columns(terms: Sequence[Term]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for term in terms for variable in term for name in variable.columns))


def evaluate_term(term: Term, table: Table) -> list[tuple[str, Column]]:
    """Labelled columns. An interaction is the product of its numbers."""
    if len(term) == 1:
        return [
            ((term[0].name or term[0].label) + suffix, column) for suffix, column in term[0].evaluate(table)
        ]
    label, product = ":".join(variable.label for variable in term), np.ones(table.n_rows)
    for variable in term:
        (_, column), *more = variable.evaluate(table)
        if more or (isinstance(column, Categories) and not column.missing.all()):
            raise NearfitError(
                f"Nearest neighbours can multiply only plain numbers, and {label} is not such a product. "
                "They find interactions by themselves, so join the columns with + instead."
            )
        with np.errstate(all="ignore"):
            product = product * numbers_in(column, "real", variable.label)
    return [(label, Numbers(product))]


def _describe(term: int, part: int, label: str, column: Column, is_complete: bool) -> Feature:
    has_missing = not is_complete and bool(column.missing.any())
    if isinstance(column, Numbers):
        return Feature(term, part, label, column.kind, (), has_missing)
    if column.kind != "ordered":
        column = column.without_empty_levels().sorted()
    return Feature(term, part, label, column.kind, column.levels, has_missing)
