"""The kinds of column that every table is reduced to, whatever library it came from.

`Numbers` and `Categories` hold one value in each cell, and `Vectors` several. The functions read a column of
new rows in the units, or under the levels, that a training column had.
"""

import datetime as dt
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, get_args

import numpy as np

from nearfit.arrays import Bools, Codes, Floats, Ints
from nearfit.errors import NearfitError, require, row_number
from nearfit.tables.formatting import amount, counted, listed, percent
from nearfit.tables.levels import MISSING_TEXT, MISSING_VALUES, in_level_order, match_levels
from nearfit.tables.levels import Label as Label
from nearfit.tables.levels import level_order as level_order
from nearfit.tables.levels import level_text as level_text

NumberKind = Literal["real", "integer", "date", "datetime", "time", "duration"]
CategoryKind = Literal["text", "logical", "category", "ordered"]
Kind = NumberKind | CategoryKind
ReadKind = Kind | Literal["vector", "verbatim"]  # the last is text in which only an empty cell is missing
READ_KINDS = (*get_args(NumberKind), *get_args(CategoryKind), "verbatim")

MISSING = -1
UNSEEN = -2
SECONDS_PER_DAY = 86_400
CALENDAR = ("date", "datetime")
_LEVELS_SHOWN = 4
_MANY_LEVELS = 1000


@dataclass(frozen=True, eq=False)
class Numbers:
    """A column of numbers, dates or times.

    NaN is missing. As in R, dates count days since 1970, and the other times count seconds.
    """

    values: Floats
    kind: NumberKind = "real"
    remainders: Floats | None = None  # what rounding took from integers beyond 2^53, which may be labels

    def __len__(self) -> int:
        return len(self.values)

    @property
    def missing(self) -> Bools:
        return np.isnan(self.values)

    def take(self, rows: Ints | Bools | slice) -> "Numbers":
        return Numbers(
            self.values[rows], self.kind, None if self.remainders is None else self.remainders[rows]
        )

    def copy(self) -> "Numbers":
        return replace(self, values=self.values.copy())

    def joined(self, columns: Sequence[Any], name: str) -> "Numbers":
        """Join `columns` end to end, in this column's unit."""
        values = np.concatenate([numbers_in(column, self.kind, name) for column in columns])
        if self.kind in ("integer", "date") and (np.floor(values) < values).any():
            return (
                Numbers(values) if self.kind == "integer" else Numbers(values * SECONDS_PER_DAY, "datetime")
            )
        remainders = [getattr(column, "remainders", None) for column in columns]
        if all(part is None for part in remainders):
            return Numbers(values, self.kind)
        parts = [np.zeros(len(column)) if part is None else part for column, part in zip(columns, remainders)]
        return Numbers(values, self.kind, np.concatenate(parts))

    def summary(self) -> str:
        """Describe the range of the values in a few words."""
        present = self.values[~self.missing]
        if not len(present):
            return ""
        if self.kind in CALENDAR:
            ends = Numbers(np.array([present.min(), present.max()]), self.kind)
            return " to ".join(map(str, as_categories(ends).levels))
        return f"{amount(present.min())} to {amount(present.max())}, median {amount(np.median(present))}"

    def check(self) -> None:
        if self.values.ndim != 1:
            raise NearfitError(f"A column of numbers has shape {self.values.shape}.")
        if (rest := self.remainders) is not None:
            is_finite = np.isfinite(rest).all() and not np.isinf(self.values).any()
            require(rest.shape == self.values.shape and is_finite, "The last digits of a column")


@dataclass(frozen=True, eq=False)
class Categories:
    """A column of categories.

    Each code is a position in `levels`, or MISSING. Levels that no row has may be present.
    """

    codes: Codes
    levels: tuple[Label, ...]
    kind: CategoryKind = "text"

    def __len__(self) -> int:
        return len(self.codes)

    @property
    def missing(self) -> Bools:
        return self.codes == MISSING

    def take(self, rows: Ints | Bools | slice) -> "Categories":
        return Categories(self.codes[rows], self.levels, self.kind)

    def copy(self) -> "Categories":
        """Copy the codes. A few rows of free text do not take all the other rows' cells along."""
        is_mostly_unused = self.kind == "text" and len(self.levels) > max(2 * len(self), _MANY_LEVELS)
        return self.without_empty_levels() if is_mostly_unused else replace(self, codes=self.codes.copy())

    def joined(self, columns: Sequence[Any], name: str) -> "Categories":
        """Join `columns` end to end, with their new levels after this column's."""
        levels = self.levels
        codes = []
        for column in map(as_categories, columns):
            is_new = codes_in(column, levels) == UNSEEN
            if new_levels := column.take(is_new).without_empty_levels().levels:
                if self.kind == "ordered":
                    fault = (
                        f"Column {name!r} has the level {new_levels[0]!r}, which has no place in its order."
                    )
                    raise NearfitError(f"{fault} Give all rows the same levels.", column=name)
                levels += new_levels
            codes.append(codes_in(column, levels))
        return Categories(np.concatenate(codes), levels, self.kind)

    def summary(self) -> str:
        """List the commonest levels, with their shares of the rows."""
        present = self.take(~self.missing).without_empty_levels()
        shares = np.bincount(present.codes) / len(present)
        order = np.argsort(-shares, kind="stable")
        return listed(
            [f"{level_text(present.levels[i])} ({percent(shares[i])})" for i in order], _LEVELS_SHOWN
        )

    def check(self) -> None:
        if self.codes.ndim != 1 or ((self.codes < MISSING) | (self.codes >= len(self.levels))).any():
            raise NearfitError(f"A column's codes do not match its {len(self.levels)} levels.")

    def without_empty_levels(self) -> "Categories":
        used = np.flatnonzero(np.bincount(self.codes + 1, minlength=len(self.levels) + 1)[1:])
        return self if len(used) == len(self.levels) else self.with_levels_at(used.tolist())

    def as_learned(self, keep_empty: bool = False) -> "Categories":
        """Return the column with the levels that a model learns: as in R, numbers that print alike are one.

        New rows are not merged, or a row's level would depend on the others in its batch.
        """
        column = self if keep_empty else self.without_empty_levels()
        if {*map(type, column.levels)} != {float}:
            return column
        ascending, places = np.unique(column.levels, return_inverse=True)
        known: dict[Label, int] = {}
        codes = [
            known.setdefault(level, len(known)) for level in _as_printed_if_alike(ascending)[places].tolist()
        ]
        return Categories(np.array([*codes, MISSING], np.int32)[column.codes], tuple(known), column.kind)

    def sorted(self) -> "Categories":
        return self.with_levels_at(in_level_order(self.levels))

    def with_levels_at(self, positions: Sequence[int]) -> "Categories":
        new_codes = np.full(len(self.levels) + 1, MISSING, np.int32)
        new_codes[list(positions)] = np.arange(len(positions))
        return Categories(new_codes[self.codes], tuple(self.levels[i] for i in positions), self.kind)


@dataclass(frozen=True, eq=False)
class Vectors:
    """A column whose cells are vectors of one length, such as embeddings.

    A missing row is all NaN, and no other row has any NaN.
    """

    values: Floats  # (row, dimension)
    kind: Literal["vector"] = "vector"

    def __len__(self) -> int:
        return len(self.values)

    @property
    def missing(self) -> Bools:
        return np.isnan(self.values[:, 0])

    def take(self, rows: Ints | Bools | slice) -> "Vectors":
        return Vectors(self.values[rows])

    def copy(self) -> "Vectors":
        return Vectors(self.values.copy())

    def joined(self, columns: Sequence[Any], name: str) -> "Vectors":
        """Join `columns` end to end. One that has no value may be of any kind."""
        blank = np.full((1, self.values.shape[1]), np.nan)
        parts = [
            blank.repeat(len(column), 0) if column.missing.all() else column.values for column in columns
        ]
        return Vectors(np.vstack(parts))

    def summary(self) -> str:
        return f"{counted(self.values.shape[1], 'number')} each"

    def check(self) -> None:
        require(self.values.ndim == 2 and self.values.shape[1], "The vectors of a column")


class SparseVectors(Vectors):
    """A column of vectors whose values are one sparse matrix, a `SparseRows`."""

    @property
    def missing(self) -> Bools:
        return np.zeros(len(self), bool)

    def take(self, rows: Ints | Bools | slice) -> "SparseVectors":
        return SparseVectors(self.values[rows])

    def copy(self) -> "SparseVectors":
        return self  # it was copied on the way in

    def joined(self, columns: Sequence[Any], name: str) -> "SparseVectors":
        from scipy.sparse import vstack

        stacked = vstack([column.values for column in columns])
        return SparseVectors(type(self.values)(stacked))


Column = Numbers | Categories
"""A column with a single value in each cell, which a formula can compute with and a page can show."""

AnyColumn = Column | Vectors
"""Every kind has `kind`, `missing`, `take`, `copy`, `joined`, `summary` and `check`, so that callers
need not name the kinds.
"""


def kind_to_read(kind: Kind, levels: Sequence[Label]) -> ReadKind:
    """Say how a file must be read for a training column. Where `NA` meant North America, it still does."""
    return kind if set(MISSING_TEXT[1:]).isdisjoint(levels) else "verbatim"


def as_categories(column: AnyColumn) -> Categories:
    """Make each distinct number a level, as R's `factor` does."""
    if not isinstance(column, Column):
        raise not_single_values()
    if isinstance(column, Categories):
        return column
    present = ~column.missing
    keys = column.values if column.remainders is None else column.values + 1j * column.remainders
    distinct, positions = np.unique(keys[present], return_inverse=True)
    codes = np.full(len(column), MISSING, np.int32)
    codes[present] = positions
    if column.remainders is not None:
        levels = np.array([int(key.real) + int(key.imag) for key in distinct], object)
    elif column.kind in CALENDAR:
        levels = distinct.astype(np.int64).astype("M8[D]" if column.kind == "date" else "M8[s]").astype(str)
    elif column.kind == "integer":
        levels = distinct.astype(np.int64)
    else:
        levels = distinct
    return Categories(codes, tuple(levels.tolist()), "category")


def _as_printed_if_alike(ascending: Floats) -> Floats:
    """Merge numbers that print alike, such as 0.1 + 0.2 and 0.3.

    Only close neighbours are printed, since printing is slow.
    """
    values = ascending.copy()
    with np.errstate(over="ignore"):
        are_close = np.isclose(ascending[:-1], ascending[1:], rtol=1e-13, atol=0)
    for i in np.flatnonzero(are_close):
        if (text := level_text(ascending[i].item())) == level_text(ascending[i + 1].item()):
            values[i : i + 2] = float(text)
    return values


def codes_in(column: Column, levels: Sequence[Label]) -> Codes:
    """Return the codes that new data has under the training `levels`: a position, MISSING or UNSEEN."""
    column = as_categories(column)
    if column.levels == levels:
        return column.codes
    new_codes = [UNSEEN if found is None else found for found in match_levels(column.levels, levels)]
    return np.array([*new_codes, MISSING], np.int32)[column.codes]


def numbers_in(column: AnyColumn, kind: NumberKind, name: str) -> Floats:
    """Return the values that new data has in the unit of a training column of this `kind`."""
    if not isinstance(column, Column):
        raise not_single_values(name)
    if isinstance(column, Categories):
        return _levels_as_numbers(column, kind, name)
    if (column.kind in CALENDAR) != (kind in CALENDAR) and not column.missing.all():
        held, wanted = ("numbers", "dates") if kind in CALENDAR else ("dates", "numbers")
        raise NearfitError(
            f"Column {name!r} holds {held}, where the model needs {wanted}. Convert it.", column=name
        )
    if (column.kind, kind) == ("date", "datetime"):
        return column.values * SECONDS_PER_DAY
    if (column.kind, kind) == ("datetime", "date"):
        return column.values / SECONDS_PER_DAY
    return column.values


def _levels_as_numbers(column: Categories, kind: NumberKind, name: str) -> Floats:
    column = column.without_empty_levels()
    values = np.full(len(column.levels) + 1, np.nan)
    for code, level in enumerate(column.levels):
        try:
            values[code] = _as_number(level, kind)
        except ValueError:
            wanted = "dates" if kind in CALENDAR else "times of day" if kind == "time" else "numbers"
            raise NearfitError(
                f"Column {name!r} must hold {wanted}, but row {row_number(np.argmax(column.codes == code))} "
                f"has {level!r}. Correct it, or make it a missing value.",
                column=name,
            ) from None
    return values[column.codes]


def _as_number(level: Label, kind: NumberKind) -> float:
    """Read a level as a number of this `kind`.

    Dates and times must be in ISO form. Those with a time zone count in UTC, as typed columns do.
    """
    if isinstance(level, str) and level.strip().lower() in MISSING_VALUES:
        return np.nan
    if kind not in (*CALENDAR, "time"):
        return float(level)
    moment = dt.datetime.fromisoformat(("1970-01-01T" if kind == "time" else "") + str(level).strip())
    seconds = moment.replace(tzinfo=moment.tzinfo or dt.UTC).timestamp()
    return seconds / SECONDS_PER_DAY if kind == "date" else seconds


def vectors_of(flat: Any, lengths: Ints, name: str) -> Vectors:
    """Build vectors from the rows' numbers end to end, and each row's count of them.

    An empty row is missing.
    """
    present = np.flatnonzero(lengths)
    dimension = int(lengths[present[0]]) if len(present) else 1
    if len(uneven := present[lengths[present] != dimension]):
        raise NearfitError(
            f"Column {name!r} has {dimension} numbers in row {row_number(present[0])}, but "
            f"{lengths[uneven[0]]} in row {row_number(uneven[0])}. Give every vector the same length.",
            column=name,
        )
    values = np.asarray(flat, np.float64).reshape(len(present), dimension)
    gaps = np.isnan(values).sum(axis=1)
    if len(partial := present[(gaps > 0) & (gaps < dimension)]):
        raise NearfitError(
            f"Column {name!r} lacks some numbers of its vector in row {row_number(partial[0])}. "
            "Fill them in, or make the whole cell missing.",
            column=name,
        )
    if len(present) == len(lengths):
        return Vectors(values)
    padded = np.full((len(lengths), dimension), np.nan)
    padded[present] = values
    return Vectors(padded)


def not_single_values(name: str | None = None) -> NearfitError:
    return NearfitError(
        f"{'A column' if name is None else f'Column {name!r}'} holds vectors, where single values are "
        "needed. Leave it out, or give each of its numbers a column.",
        column=name,
    )
