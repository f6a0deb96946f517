"""The frozen encoding from a table to the matrix in which neighbours are sought.

The matrix has the numbers first, then a 0/1 flag for each number that had missing values, and then
one column of codes for each categorical, however many levels it has.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from nearfit.arrays import Bools, Floats, Ints
from nearfit.data.dataset import Dataset
from nearfit.data.response import Response
from nearfit.errors import NearfitError, row_number
from nearfit.formula import Variable
from nearfit.search.matrices import checked_floats, is_sparse, stacked
from nearfit.tables.columns import (
    MISSING,
    UNSEEN,
    Categories,
    Column,
    Kind,
    Label,
    Numbers,
    ReadKind,
    Vectors,
    codes_in,
    numbers_in,
)
from nearfit.tables.table import MatrixColumns, Table

Term = tuple[Variable, ...]
LARGEST = 1e300  # leaves room for sums and differences
FILL_VALUES = 10.0 ** np.arange(2, 13) - 1  # 99, 999 and so on, which people write for a gap
_FILL_SPANS = 5


@dataclass(frozen=True)
class Feature:
    """One column that a term gives: its only one, one power of a `poly`, or one part of a vector.

    The parts of a vector or a place have one label, one scale and one flag between them.
    """

    term: int
    label: str
    kind: Kind | Literal["vector"]
    levels: tuple[Label, ...] = ()
    has_missing: bool = False
    is_empty: bool = False  # training had no value, so it counts for nothing
    continues: bool = False  # a vector that an earlier feature began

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

    def is_unknown(self, column: Column) -> Bools:
        """A level that training never had, or a gap where it had none."""
        if self.continues:
            return np.zeros(len(column), bool)
        is_unseen = codes_in(column, self.levels) == UNSEEN if self.levels else np.zeros(len(column), bool)
        return is_unseen if self.has_missing else is_unseen | column.missing


class Medians:
    """Of each column of the matrix. They are found when first needed, since most tables have no gap."""

    def __init__(self, values: Floats | Callable[[], Floats]) -> None:
        self._values = values

    @property
    def values(self) -> Floats:
        if callable(find := self._values):
            self._values = find = np.nan_to_num(find())
        return find

    def __reduce__(self) -> tuple:
        return Medians, (self.values,)


@dataclass(frozen=True)
class Omissions:
    """What the table had that the model has not."""

    n_without_response: int = 0
    n_weightless: int = 0
    columns: tuple[tuple[str, str], ...] = ()  # each with why
    in_reading: tuple[str, ...] = ()  # what the file's reader left out or converted
    n_removed: int = 0  # after the fit

    @property
    def rows(self) -> str:
        reasons = [(self.n_without_response, "without a response"), (self.n_weightless, "of weight 0")]
        return " and ".join(f"{count:,} {reason}" for count, reason in reasons if count)


@dataclass(frozen=True, eq=False)
class Encoder:
    formula: str
    response: Response
    terms: tuple[Term, ...]
    kept: tuple[str, ...] = ()  # columns that are shown with the rows, and are no predictors
    omissions: Omissions = Omissions()
    features: tuple[Feature, ...] = ()
    kinds: tuple[tuple[str, ReadKind | None], ...] = ()  # how to read each source column from a file
    verbatim: tuple[str, ...] = ()  # the source columns that the matrix holds as they are
    sparse_width: int = 0  # if the only column is a sparse matrix
    medians: Medians = field(default_factory=lambda: Medians(np.empty(0)))
    fill_limits: Floats | None = None  # (low or high, number): beyond these, a new row's fill value is a gap

    def encode(self, table: Table) -> Floats:
        """New rows, with their gaps filled."""
        matrix, has_gaps = self._matrix(table)
        if self.fill_limits is not None and (is_fill := self._fill_cells(matrix)).any():
            matrix, has_gaps, n = matrix.copy(), True, len(self.numbers)
            matrix[:, :n][is_fill[:, self.numbers]] = np.nan
            matrix[:, n : n + len(self.flagged)][is_fill[:, self.flagged]] = 1
        return self.filled(matrix) if has_gaps else matrix

    def encoded(self, rows: Dataset) -> Dataset:
        """Training rows, which then share no memory with the user's table. Their gaps are still open."""
        matrix, _ = self._matrix(rows.table, rows.numbers)
        rest = rows.table.snapshot(name for name in self.shown if name not in self._verbatim)
        return replace(rows, matrix=matrix, table=rest, n_levels=self.n_levels)

    def filled(self, matrix: Floats) -> Floats:
        return np.where(np.isnan(matrix), self.medians.values, matrix)

    def table_of(self, rows: Dataset) -> Table:
        """The user's own values in encoded rows."""
        if self.shown == self._plain_names == self.verbatim and not any(k != "real" for _, k in self.kinds):
            return Table(self.shown, MatrixColumns(rows.matrix), len(rows), rows.table.library)
        columns = [
            rows.table.any_column(name)
            if (held := self._verbatim.get(name)) is None
            else Numbers(rows.matrix[:, held[0]], held[1])
            for name in self.shown
        ]
        return Table(self.shown, columns, len(rows), rows.table.library)

    def unknown_cells(self, table: Table) -> tuple[Bools, Bools]:
        """(row, feature): the cells that are like nothing in training, and those that are missing."""
        pairs = [(f.is_unknown(c), c.missing) for f, c in zip(self.features, self._columns(table))]
        unknown, missing = np.array(pairs).transpose(1, 2, 0)
        is_fill = self.fill_limits is not None and self._fill_cells(self._matrix(table)[0])
        return unknown | is_fill, missing | is_fill

    def with_fill_limits(self, extremes: Floats) -> "Encoder":
        """Far beyond the `extremes` of the training matrix, since 99 may well be an age."""
        low, high = extremes[:, : len(self.numbers)]
        is_amount = np.array([self.features[i].kind in ("real", "integer") for i in self.numbers], bool)
        margin = np.where(is_amount & (low < high), _FILL_SPANS * (high - low), np.inf)
        return replace(self, fill_limits=np.array([low - margin, high + margin]))

    def _fill_cells(self, matrix: Floats) -> Bools:
        """(row, feature)."""
        assert self.fill_limits is not None
        numbers, is_fill = matrix[:, : len(self.numbers)], np.zeros((len(matrix), len(self.features)), bool)
        if (is_far := (numbers < self.fill_limits[0]) | (numbers > self.fill_limits[1])).any():
            is_fill[:, self.numbers] = is_far & np.isin(np.abs(numbers), FILL_VALUES)
        return is_fill

    @cached_property
    def sources(self) -> tuple[str, ...]:
        return source_columns(self.terms)

    @cached_property
    def shown(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*self.kept, *self.sources]))

    @cached_property
    def numbers(self) -> list[int]:
        return [i for i, feature in enumerate(self.features) if not feature.is_coded]

    @cached_property
    def flagged(self) -> list[int]:
        return [i for i in self.numbers if self.features[i].has_missing and not self.features[i].continues]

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
    def terms_of_columns(self) -> Ints:
        return np.array([feature.term for feature in self.features])[self.owners]

    @cached_property
    def _verbatim(self) -> dict[str, tuple]:
        """Each one's column in the matrix, and its kind."""
        features, names = (self.features[i] for i in self.numbers), set(self.verbatim)
        return {
            f.label: (j, f.kind)
            for j, f in enumerate(features)
            if f.label in names and bare_name(self.terms[f.term]) is not None
        }

    @cached_property
    def _plain_names(self) -> tuple[str, ...] | None:
        """The columns, when a float matrix of them is already its own encoding."""
        is_plain = all(feature.kind in ("real", "integer") for feature in self.features) and not self.flagged
        is_bare = all(bare_name(term) is not None for term in self.terms)
        return self.sources if is_plain and is_bare else None

    def _matrix(self, table: Table, numbers: Ints | None = None) -> tuple[Floats, bool]:
        """And whether NaN is left in it. Training rows come with their `numbers`, and are always copied."""
        if self.sparse_width:
            return self._sparse(table), False
        is_shared = isinstance(table.columns, MatrixColumns) and table.names == self._plain_names
        if is_shared:
            matrix = table.columns.matrix  # type: ignore[attr-defined]
        else:
            pairs = zip(self.features, self._columns(table), strict=True)
            values = [feature.values(column) for feature, column in pairs]
            flags = [np.isnan(values[i]) for i in self.flagged]
            matrix = stacked([*(values[i] for i in self.numbers), *flags, *(values[i] for i in self.coded)])
        matrix, is_finite = checked_floats(matrix, copy=is_shared and numbers is not None, largest=LARGEST)
        if not is_finite and len(infinite := np.argwhere(np.abs(matrix) > LARGEST)):
            row, label = infinite[0, 0], self.features[self.owners[infinite[0, 1]]].label
            raise NearfitError(
                f"Column {label!r} is infinite, or beyond ±{LARGEST:g}, in row "
                f"{row_number(row) if numbers is None else numbers[row]}. "
                "Correct the value, or make it a missing one.",
                column=label,
            )
        return matrix, not is_finite

    def _sparse(self, table: Table) -> Floats:
        values: Any = getattr(table.any_column(self.sources[0]), "values", None)
        if not is_sparse(values) or values.shape[1] != self.sparse_width:
            raise NearfitError(
                f"The model needs a sparse matrix of {self.sparse_width:,} columns. Pass it one."
            )
        return values

    def _columns(self, table: Table) -> Iterator[Column]:
        """One for each feature."""
        start = 0
        for term, count in zip(self.terms, self._widths):
            columns = [] if self.features[start].is_empty else [c for _, c in evaluate_term(term, table)]
            if len(columns) != count and all(column.missing.all() for column in columns):
                columns = [Numbers(np.full(table.n_rows, np.nan))] * count
            if len(columns) != count:
                label = term_label(term)
                fault = (
                    f"Column {label!r} has {len(columns)} number(s) in each row, but training had {count}."
                )
                raise NearfitError(f"{fault} Give it the same.", column=label)
            start += count
            yield from columns

    @cached_property
    def _widths(self) -> list[int]:
        return list(Counter(feature.term for feature in self.features).values())

    @cached_property
    def vectors(self) -> list[Ints]:
        """For each vector or place, its columns of the matrix."""
        terms = sorted({feature.term for feature in self.features if feature.kind == "vector"})
        return [np.flatnonzero(self.terms_of_columns[: len(self.numbers)] == term) for term in terms]


def bare_name(term: Term) -> str | None:
    return term[0].name if len(term) == 1 else None


def is_place(variable: Variable) -> bool:
    return variable.source.startswith("geo(")


def term_label(term: Term) -> str:
    return bare_name(term) or ":".join(variable.label for variable in term)


def source_columns(terms: Sequence[Term]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for term in terms for variable in term for name in variable.columns))


def evaluate_term(term: Term, table: Table) -> list[tuple[str, Column]]:
    """Labelled columns. An interaction is the product of its numbers."""
    if (name := bare_name(term)) is not None and isinstance(vectors := table.any_column(name), Vectors):
        # A sparse matrix is its own encoding, and one blank feature stands for it.
        parts = (
            np.zeros((1, table.n_rows))
            if is_sparse(vectors.values)
            else np.ascontiguousarray(vectors.values.T)
        )
        return [(name, Numbers(part)) for part in parts]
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


def describe_features(terms: Sequence[Term], table: Table) -> tuple[Feature, ...]:
    """For terms whose variables are frozen, from rows that show every level and gap."""
    features = []
    for position, term in enumerate(terms):
        name = bare_name(term)
        is_vector = is_place(term[0]) if name is None else table.any_column(name).kind == "vector"
        for part, (label, column) in enumerate(evaluate_term(term, table)):
            n_missing = int(column.missing.sum())
            if isinstance(column, Categories):
                is_ordered = column.kind == "ordered"
                column = column.as_learned(keep_empty=True) if is_ordered else column.as_learned().sorted()
            levels = column.levels if isinstance(column, Categories) else ()
            feature = Feature(position, label, column.kind, levels, n_missing > 0, n_missing == len(column))
            features.append(
                replace(feature, label=term_label(term), kind="vector", continues=part > 0)
                if is_vector
                else feature
            )
    return tuple(features)
