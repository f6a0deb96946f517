"""The column that puts rows in time order, and the calendar terms that come of it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nearfit.arrays import Ints
from nearfit.data.dataset import Dataset
from nearfit.data.encoder import Encoder, Feature
from nearfit.data.encoder_fitting import encode_rows
from nearfit.data.ordering import cell_keys
from nearfit.data.response import read_times
from nearfit.data.source import RowSource, tallied
from nearfit.errors import NearfitError, bad_value, typed
from nearfit.formula import Variable
from nearfit.formula.syntax import quote_name
from nearfit.tables.columns import CALENDAR, SECONDS_PER_DAY, numbers_in
from nearfit.tables.table import Table

_KEYS = 2**16
# Beyond these shares of the rows, a date is that of an outcome, such as a cancellation, or of an export.
_MOST_BLANK, _COMMONEST = 0.1, 0.7
_TOO_COMMON_TO_SPLIT = 0.85
# The days that the rows must span for each part to be told from the passing of time.
_CYCLES = {"hour": 3, "weekday": 21, "month": 548}


def time_candidates(time: object, groups: object, table: Table) -> tuple[str, ...]:
    """The columns that may be the timeline. Groups say how to hold rows out too, so they rule it out."""
    if not isinstance(time, str | None) and time is not False:
        raise bad_value("time", time, "is not a column. Give a column's name, or False for no order in time.")
    if isinstance(time, str) and groups is not None:
        message = f"{typed('time')} and {typed('groups')} both say which rows are held out. Give only one."
        raise NearfitError(message, option="time")
    return (
        (time,) if isinstance(time, str) else table.calendar_names if time is None and groups is None else ()
    )


def timeline(candidates: Sequence[str], source: RowSource, is_named: bool) -> str | None:
    """The one with most distinct values, of those that spread nearly all the rows over time."""
    spreads = {name: _spread(source, name) for name in sorted(candidates)}
    if is_named and spreads[candidates[0]].commonest > _TOO_COMMON_TO_SPLIT:
        raise NearfitError(
            f"Nearly all rows have one time, or none, in {candidates[0]!r}, so few are later than others. "
            f"Name another column, or use {typed('time', False)}.",
            option="time",
        )
    usable = [
        name
        for name, spread in spreads.items()
        if is_named or (spread.blank <= _MOST_BLANK and spread.commonest <= _COMMONEST)
    ]
    return max(usable, key=lambda name: spreads[name].n_distinct, default=None)


def with_calendar(encoder: Encoder, source: RowSource) -> tuple[Encoder, RowSource]:
    """If the timeline is a predictor, with its hour, weekday and month too, where they vary and recur."""
    name, known = encoder.response.time_column, {feature.label: feature for feature in encoder.features}
    date = known.get(name) if name else None
    if name is None or date is None or date.kind not in CALENDAR:
        return encoder, source
    column = encoder.numbers.index(encoder.features.index(date))
    days = float(np.ptp([end[column] for end in source.extremes])) / (
        1 if date.kind == "date" else SECONDS_PER_DAY
    )
    terms, features = list(encoder.terms), list(encoder.features)
    for part, shortest in _CYCLES.items():
        variable = Variable(f"{part}({quote_name(name, True)})", learned=())
        if days >= shortest and variable.label not in known and _varies(encoder, source, variable):
            features.append(Feature(len(terms), variable.label, "integer", (), date.has_missing))
            terms.append((variable,))
    if len(terms) == len(encoder.terms):
        return encoder, source
    as_given = source.map(lambda rows: replace(rows, table=encoder.table_of(rows)))
    return encode_rows(replace(encoder, terms=tuple(terms), features=tuple(features)), as_given)


def _varies(encoder: Encoder, source: RowSource, variable: Variable) -> bool:
    def values(rows: Dataset) -> np.ndarray:
        return np.unique(numbers_in(variable.evaluate(encoder.table_of(rows))[0][1], "real", variable.label))

    return np.isfinite(np.unique(source.fold(values, np.concatenate))).sum() > 1


class _Spread(NamedTuple):
    n_distinct: float
    blank: float  # the share of the rows that have no time
    commonest: float  # and of those that have the commonest time, or none


def _spread(source: RowSource, name: str) -> _Spread:
    """Exact if times are few. Otherwise the lowest of their random keys show how densely all of them lie."""

    def measure(rows: Dataset) -> tuple[Ints, Ints, int, int]:
        times = read_times(rows.table, name)
        keys, counts = np.unique(cell_keys(times), return_counts=True)
        return keys[:_KEYS], counts[:_KEYS], int(np.isinf(times).sum()), len(rows)

    def combine(parts: list[tuple[Ints, Ints, int, int]]) -> tuple[Ints, Ints, int, int]:
        keys, counts = tallied([part[:2] for part in parts])
        return keys[:_KEYS], counts[:_KEYS], sum(part[2] for part in parts), sum(part[3] for part in parts)

    keys, counts, n_blank, n_rows = source.fold(measure, combine)
    count = len(keys) if len(keys) < _KEYS else max(_KEYS, _KEYS * 2.0**64 / (float(keys[-1]) + 2.0**63))
    return _Spread(count, n_blank / max(n_rows, 1), counts.max(initial=0) / max(n_rows, 1))
