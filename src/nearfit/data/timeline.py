"""The column that puts rows in time order, and the calendar terms that come of it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from nearfit.arrays import Ints
from nearfit.data.copies import cell_keys
from nearfit.data.dataset import Dataset
from nearfit.data.encoder import Encoder, Feature
from nearfit.data.reading import encode_rows
from nearfit.data.source import RowSource
from nearfit.errors import NearfitError, bad_value, typed
from nearfit.formula import Variable
from nearfit.formula.syntax import quote_name
from nearfit.tables.columns import CALENDAR, SECONDS_PER_DAY, numbers_in
from nearfit.tables.table import Table

_KEYS = 2**16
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


def timeline(candidates: Sequence[str], source: RowSource) -> str | None:
    """The one with most distinct values."""
    if len(candidates) < 2:
        return next(iter(candidates), None)
    return max(sorted(candidates), key=partial(_n_distinct, source))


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


def _n_distinct(source: RowSource, name: str) -> float:
    """Exact if they are few. Otherwise the lowest of their random keys show how densely all of them lie."""

    def lowest(parts: list[Ints]) -> Ints:
        return np.unique(np.concatenate(parts))[:_KEYS]

    keys = source.fold(
        lambda rows: lowest([cell_keys(numbers_in(rows.table[name], "datetime", name))]), lowest
    )
    return len(keys) if len(keys) < _KEYS else max(_KEYS, _KEYS * 2.0**64 / (float(keys[-1]) + 2.0**63))
