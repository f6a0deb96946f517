"""Restrictions on which rows may be neighbours: `same`, `different`, `max_difference` and `earlier`.

Each restriction has a column of its own in the encoded matrix, or three for a place, whether or not it reads
a predictor. No distance counts those columns. They hold numbers as they are, levels as their positions, and
`BLANK` for a missing value, which is never filled in. A blank meets `different`, and no other restriction.

`nearfit.neighbors.restrictions` searches under them.
"""

import datetime as dt
import math
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any, Literal, NamedTuple

import numpy as np

from nearfit.arrays import Floats
from nearfit.data.source import RowSource
from nearfit.errors import NearfitError, bad_value, first_few, require, suggest, typed
from nearfit.formula import Variable
from nearfit.formula.functions import EARTH_RADIUS
from nearfit.formula.terms import read_one_sided
from nearfit.tables.columns import (
    CALENDAR,
    MISSING,
    SECONDS_PER_DAY,
    Categories,
    Column,
    Kind,
    Label,
    NumberKind,
    as_categories,
    codes_in,
    level_text,
    numbers_in,
)
from nearfit.tables.levels import KnownLevels
from nearfit.tables.table import Table, latitude_first

Option = Literal["same", "different", "max_difference", "earlier"]

BLANK = -(2.0**100)  # finite, as the matrix must be, and far from any real value
_TIME_KINDS = (*CALENDAR, "time", "duration")
_DURATION = re.compile(r"\s*(\d+\.?\d*|\.\d+)\s*([a-z]+?)s?\s*")
_SECONDS_IN = {
    **dict.fromkeys(["s", "sec", "second"], 1),
    **dict.fromkeys(["min", "minute"], 60),
    **dict.fromkeys(["h", "hour"], 3600),
    **dict.fromkeys(["d", "day"], SECONDS_PER_DAY),
    **dict.fromkeys(["w", "week"], 7 * SECONDS_PER_DAY),
}


class Condition(NamedTuple):
    """A condition is a restriction in terms of the matrix, which is how a search applies it."""

    option: Option
    start: int  # its first column of the matrix
    width: int
    limit: float  # in the units of those columns; for a place, the straight line through the earth


@dataclass(frozen=True)
class Restriction:
    """A restriction is one thing that a row must have, beside a query, to be its neighbour."""

    option: Option
    variable: Variable
    limit: float = 0.0  # of `max_difference`: in seconds, in kilometres, or in the column's own units
    is_duration: bool = False  # whether that limit is in seconds
    # These are learned from the training rows:
    kind: NumberKind = "real"
    levels: tuple[Label, ...] = ()  # if the column has any

    @property
    def label(self) -> str:
        return self.variable.name or self.variable.label

    @property
    def is_place(self) -> bool:
        return self.variable.source.startswith("geo(")

    @property
    def width(self) -> int:
        """The restriction has this many columns in the matrix."""
        return 3 if self.is_place else 1

    def columns(self, table: Table) -> list[Column]:
        """Return the table's columns that are restricted. Whole numbers too long for a float are levels."""
        columns = [column for _, column in self.variable.evaluate(table)]
        if len(columns) != self.width:
            raise self._refusal("gives several numbers for each row. Name a single column.")
        if self.option in ("same", "different") and getattr(columns[0], "remainders", None) is not None:
            return [as_categories(columns[0])]
        return columns

    def learn(self, table: Table) -> "Restriction":
        """Return the restriction with the kind and the levels that `table` shows, if its limit suits them."""
        column = self.columns(table)[0]
        if column.missing.all():
            raise self._refusal("is blank in every row. Fill it in, or leave the restriction out.")
        if isinstance(column, Categories):
            if self.option not in ("same", "different"):
                raise self._refusal(f"holds categories. Use {typed('same')}, or name numbers or dates.")
            levels = sorted(column.as_learned().levels, key=level_text)
            return replace(self, kind="real", levels=tuple(levels))
        if self.option == "max_difference" and self.is_duration != (column.kind in _TIME_KINDS):
            if self.is_place:
                raise self._refusal("is a place. Give its limit as a number of kilometres.")
            if self.is_duration:
                raise self._refusal("holds plain numbers. Give its limit as a number, in the same units.")
            raise self._refusal(
                "holds dates or times. Give its limit as a duration, such as '365d' or '12h'."
            )
        return replace(self, kind=column.kind, levels=())

    def values(self, table: Table) -> list[Floats]:
        """Return the restriction's columns of the matrix. A level that training never had is negative."""
        columns = self.columns(table)
        if self.levels:
            codes = codes_in(columns[0], self._known_levels)
            return [np.where(codes == MISSING, BLANK, codes)]
        numbers = (numbers_in(column, self.kind, self.label) for column in columns)
        return [np.where(np.isnan(values), BLANK, values) for values in numbers]

    @cached_property
    def _known_levels(self) -> KnownLevels:
        return KnownLevels(self.levels)

    def condition(self, start: int) -> Condition:
        """Return the restriction in terms of a matrix that has its columns from `start` on."""
        limit = self.limit
        if self.is_place:
            limit = 2 * EARTH_RADIUS * math.sin(min(limit / (2 * EARTH_RADIUS), math.pi / 2))
        elif self.kind == "date":
            limit /= SECONDS_PER_DAY
        return Condition(self.option, start, self.width, limit)

    def __str__(self) -> str:
        """Say what a neighbour must have, as in "the same town"."""
        if self.option == "same":
            return f"the same {self.label}"
        if self.option == "different":
            return f"a different {self.label}"
        if self.option == "earlier":
            return f"no later {self.label}"
        limit = _duration_text(self.limit) if self.is_duration else f"{self.limit:.15g}"
        return f"{self.label} within {limit}{' km' if self.is_place else ''}"

    def check(self) -> None:
        require(0 <= self.limit < math.inf, "The restrictions")
        require(self.option == "max_difference" or not self.is_place, "The restrictions")

    def _refusal(self, fault: str) -> NearfitError:
        message = f"{typed(self.option)} names {self.label!r}, which {fault}"
        return NearfitError(message, option=self.option, column=self.label)


class RestrictionOptions(NamedTuple):
    """These are the four options as a user gave them, before they are read against a table."""

    same: Any = None
    different: Any = None
    max_difference: Any = None
    earlier: Any = False

    @property
    def are_given(self) -> bool:
        return any(option is not None and option is not False for option in self)

    def read(self, table: Table, timeline: str | None = None) -> tuple[Restriction, ...]:
        """Check the options against the table's columns. `earlier=True` goes by the `timeline`, if any."""
        restrictions = [
            *_equalities("same", self.same, table.names),
            *_equalities("different", self.different, table.names),
            *_limits(self.max_difference, table.names),
            *_earlier(self.earlier, table, timeline),
        ]
        shared = {each.variable for each in restrictions if each.option == "same"}
        for restriction in restrictions:
            if restriction.option == "different" and restriction.variable in shared:
                raise restriction._refusal(f"{typed('same')} names too, so no row could qualify. Keep one.")
            if restriction.is_place and restriction.option != "max_difference":
                raise restriction._refusal(f"is a place. Give it kilometres in {typed('max_difference')}.")
        return tuple(dict.fromkeys(restrictions))

    def columns(self, table: Table) -> tuple[str, ...]:
        """Return every column that the restrictions may read, whichever the timeline turns out to be."""
        if isinstance(self.earlier, str) or not self.earlier:
            return restricted_columns(self.read(table))
        return (*self._replace(earlier=False).columns(table), *table.calendar_names)


NO_RESTRICTIONS = RestrictionOptions()


def restricted_columns(restrictions: Sequence[Restriction]) -> tuple[str, ...]:
    """Return the names of the columns that the restrictions read, each once."""
    return tuple(dict.fromkeys(name for each in restrictions for name in each.variable.columns))


def refuse_restricted_response(restrictions: Sequence[Restriction], responses: Sequence[Variable]) -> None:
    """Refuse a restriction that reads the response, since comparables are never chosen by their targets."""
    targets = {name for response in responses for name in response.columns}
    for restriction in restrictions:
        if not targets.isdisjoint(restriction.variable.columns):
            raise restriction._refusal("is the response, and new rows do not have that. Name another column.")


def identifiers_among(
    restrictions: Sequence[Restriction], source: RowSource, names: Sequence[str]
) -> dict[str, str]:
    """Return why, for each of these columns that is in `same` or `different` and identifies the rows."""
    matched = {each.variable.name for each in restrictions if each.option in ("same", "different")}
    return source.judge_columns([name for name in names if name in matched], why_identifier)


def why_identifier(
    name: str, kind: Kind, n_rows: int, ends: tuple[float, float], count_distinct: Callable[[], int]
) -> str | None:
    """Judge a column of `same` or `different`. Its values are labels, even if they are written as numbers."""
    if kind not in _TIME_KINDS and 2 * count_distinct() > n_rows:
        return "mostly differs from row to row"
    return None


def _equalities(option: Option, given: Any, names: Sequence[str]) -> list[Restriction]:
    if given is None:
        return []
    listed = [given] if isinstance(given, str) else given
    if not isinstance(listed, Collection) or isinstance(listed, Mapping):
        raise bad_value(option, given, "is not a list of columns. Give their names.")
    return [Restriction(option, _variable(option, text, names)) for text in listed]


def _limits(given: Any, names: Sequence[str]) -> list[Restriction]:
    if given is None:
        return []
    if not isinstance(given, Mapping):
        fault = "does not give columns their limits. Pass a dict such as {'area': 50, 'date': '365d'}."
        raise bad_value("max_difference", given, fault)
    restrictions = []
    for text, limit in given.items():
        restriction = Restriction("max_difference", _variable("max_difference", text, names))
        seconds = _seconds(limit)
        is_number = isinstance(limit, Real) and not isinstance(limit, bool | np.timedelta64)
        size = float(limit) if is_number else seconds
        if size is None or not 0 <= size < math.inf:
            raise restriction._refusal(
                f"has the limit {limit!r}. Give a finite number, 0 or more, or for dates a duration "
                "in w, d, h, min or s, such as '365d'."
            )
        restrictions.append(replace(restriction, limit=size, is_duration=not is_number))
    return restrictions


def _earlier(given: Any, table: Table, timeline: str | None) -> list[Restriction]:
    if isinstance(given, str):
        return [Restriction("earlier", _variable("earlier", given, table.names))]
    if not isinstance(given, bool | np.bool_ | None):
        raise bad_value("earlier", given, "is not understood. Give True, False or a column's name.")
    if not given:
        return []
    dates = table.calendar_names if timeline is None else (timeline,)
    if len(dates) != 1:
        found = f"several columns of dates: {first_few(dates, 4)}" if dates else "no column of dates"
        remedy = f"Name the column to go by, as in {typed('earlier', dates[0] if dates else 'year')}."
        fault = f"needs the rows' times, and the table has {found}. {remedy}"
        raise bad_value("earlier", ..., fault)
    return [Restriction("earlier", Variable.column(dates[0]))]


def _variable(option: Option, text: object, names: Sequence[str]) -> Variable:
    """Read a column's name, or an expression such as `geo(lat, lon)` or `year(date)`."""
    if not isinstance(text, str):
        raise bad_value(option, ..., f"has {text!r}, which is not a column's name. Give names as text.")
    if text in names:
        return Variable.column(text)
    if "(" not in text:
        message = f"{typed(option)} names {text[:100]!r}, but the table has no such column."
        raise NearfitError(f"{message} {suggest(text, names)}", option=option, column=text)
    try:
        terms = read_one_sided(f"~ {text}", names)
    except NearfitError as error:
        raise NearfitError(f"{typed(option)}: {error}", option=option, column=text) from None
    if [len(term) for term in terms.terms] != [1]:
        raise bad_value(option, ..., f"has {text!r}, which is not one column. List the columns one by one.")
    variable = terms.variables[0]
    is_place = Restriction(option, variable).is_place
    if is_place and len(variable.columns) == 2 and latitude_first(variable.columns) != [0, 1]:
        raise bad_value(option, ..., f"has longitude first in {text}. Write geo(latitude, longitude).")
    return variable


def _seconds(limit: object) -> float | None:
    """Return the length of a duration, or None if `limit` is not one."""
    # Months and years have no fixed length, and "m" could be minutes or months, so none of them is a unit.
    if isinstance(limit, np.timedelta64) and np.datetime_data(limit.dtype)[0] not in ("Y", "M", "generic"):
        limit = limit.astype("m8[us]").item()
    if isinstance(limit, dt.timedelta):
        return limit.total_seconds()
    match = _DURATION.fullmatch(limit.lower()) if isinstance(limit, str) else None
    if match is None or match[2] not in _SECONDS_IN:
        return None
    return float(match[1]) * _SECONDS_IN[match[2]]


def _duration_text(seconds: float) -> str:
    unit = next((unit for unit in ("day", "hour", "minute") if seconds % _SECONDS_IN[unit] == 0), "second")
    count = seconds / _SECONDS_IN[unit]
    return f"{count:.15g} {unit}{'' if count == 1 else 's'}"
