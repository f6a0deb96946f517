"""The column that puts rows in time order, and the calendar terms that come of it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nearfit.arrays import Ints
from nearfit.data.dataset import Dataset
from nearfit.data.encoder import Encoder, Feature
from nearfit.data.encoder_fitting import as_given, reencoded
from nearfit.data.ordering import cell_keys
from nearfit.data.response import read_times
from nearfit.data.source import RowSource, tallied
from nearfit.errors import NearfitError, bad_value, typed
from nearfit.formula import Variable
from nearfit.formula.syntax import quote_name
from nearfit.tables.columns import CALENDAR, SECONDS_PER_DAY, numbers_in
from nearfit.tables.table import Table

_MAX_COUNTED_TIMES = 2**16  # more distinct times than this are estimated, and not counted
# Beyond these shares of the rows, a date is that of an outcome, such as a cancellation, or of an export.
_MAX_MISSING_SHARE = 0.1
_MAX_COMMONEST_SHARE = 0.7
_MAX_COMMONEST_SHARE_IF_NAMED = 0.85  # beyond this, too few rows are later than others to be held out
# The days that the rows must span for each calendar term to be told from the passing of time.
_MIN_DAYS = {"hour": 3, "weekday": 21, "month": 548}
CALENDAR_FUNCTIONS = tuple(_MIN_DAYS)
# The days that may lie between rows, which is half the term's cycle. Monthly rows cannot show a weekday.
_MAX_SPACING = {"hour": 0.5, "weekday": 3.5, "month": 184}
_SPACING_ROWS, _SPACING_QUANTILE = 5000, 0.1


class _TimeSummary(NamedTuple):
    """These figures say how well a column spreads the rows over time."""

    n_distinct: float
    missing_share: float  # of the rows that have no time
    commonest_share: float  # of the rows that have the commonest time, where none counts as a time


def time_candidates(time: object, groups: object, table: Table) -> tuple[str, ...]:
    """Return the columns that may be the timeline, given the options `time` and `groups`.

    Groups also say how to hold rows out, so with them a timeline must be named.
    """
    if not isinstance(time, str | None) and time is not False:
        raise bad_value("time", time, "is not a column. Give a column's name, or False for no order in time.")
    if isinstance(time, str):
        return (time,)
    return table.calendar_names if time is None and groups is None else ()


def timeline(candidates: Sequence[str], source: RowSource, is_named: bool) -> str | None:
    """Return the candidate with most distinct times, of those that spread nearly all the rows over time.

    `is_named` says that the user named the only candidate, which is then taken unless it is of no use.
    """
    summaries = {name: _time_summary(source, name) for name in sorted(candidates)}
    if is_named:
        name = candidates[0]
        if summaries[name].commonest_share > _MAX_COMMONEST_SHARE_IF_NAMED:
            raise NearfitError(
                f"Nearly all rows have one time, or none, in {name!r}, so few are later than others. "
                f"Name another column, or use {typed('time', False)}.",
                option="time",
            )
        return name
    usable = [
        name
        for name, summary in summaries.items()
        if summary.missing_share <= _MAX_MISSING_SHARE and summary.commonest_share <= _MAX_COMMONEST_SHARE
    ]
    return max(usable, key=lambda name: summaries[name].n_distinct, default=None)


def with_calendar(encoder: Encoder, source: RowSource) -> tuple[Encoder, RowSource]:
    """Add the timeline's hour, weekday and month as predictors, and return the encoder and the encoded rows.

    A term is added only if the timeline is itself a predictor, and the rows can show the term's cycle. With
    groups and no timeline, the terms are those of the date that would have been the timeline.
    """
    name = encoder.response.time_column
    feature_by_label = {feature.label: feature for feature in encoder.features}
    if name is None and encoder.response.group_column is not None:
        dates = [
            each.label for each in encoder.features if each.kind in CALENDAR and each.label in encoder.sources
        ]
        name = timeline(dates, as_given(encoder, source), is_named=False)
    if not name or name not in feature_by_label or feature_by_label[name].kind not in CALENDAR:
        return encoder, source
    date = feature_by_label[name]
    n_days, spacing = _span_and_spacing(encoder, source, date)

    terms = list(encoder.terms)
    features = list(encoder.features)
    for function, min_days in _MIN_DAYS.items():
        variable = Variable(f"{function}({quote_name(name, True)})", learned=())
        is_new = variable.label not in feature_by_label
        can_show = n_days >= min_days and spacing <= _MAX_SPACING[function]
        if can_show and is_new and _varies(encoder, source, variable):
            features.append(Feature(len(terms), variable.label, "integer", has_missing=date.has_missing))
            terms.append((variable,))
    if len(terms) == len(encoder.terms):
        return encoder, source

    extended = replace(encoder, terms=tuple(terms), features=tuple(features))
    return reencoded(extended, encoder, source)


def _span_and_spacing(encoder: Encoder, source: RowSource, date: Feature) -> tuple[float, float]:
    """Return the days that the rows span, and the days between distinct times where they are closest."""
    column = encoder.numbers.index(encoder.features.index(date))
    earliest, latest = source.extremes[:, column]
    units_per_day = 1 if date.kind == "date" else SECONDS_PER_DAY
    gaps = np.diff(np.unique(source.sample(_SPACING_ROWS).matrix[:, column]))
    spacing = float(np.quantile(gaps, _SPACING_QUANTILE)) if len(gaps) else np.inf
    return float(latest - earliest) / units_per_day, spacing / units_per_day


def _varies(encoder: Encoder, source: RowSource, variable: Variable) -> bool:
    """Return whether a variable has more than one value in the encoded rows."""

    def distinct_values(rows: Dataset) -> np.ndarray:
        _, column = variable.evaluate(rows.table)[0]
        return np.unique(numbers_in(column, "real", variable.label))

    values = np.unique(as_given(encoder, source).fold(distinct_values, np.concatenate))
    return np.isfinite(values).sum() > 1


class _TimeTally(NamedTuple):
    """A tally has the lowest keys of some rows' times, and the number of rows with each."""

    keys: Ints
    counts: Ints
    n_missing: int
    n_rows: int


def _time_summary(source: RowSource, name: str) -> _TimeSummary:
    """Summarise a column of times, exactly if they are few, and otherwise from a sample of them.

    Keys are spread evenly over the 64-bit integers. So if the lowest k of them cover a share s of that
    range, there are about k / s in all.
    """
    k = _MAX_COUNTED_TIMES

    def measure(rows: Dataset) -> _TimeTally:
        times = read_times(rows.table, name)
        keys, counts = np.unique(cell_keys(times), return_counts=True)
        return _TimeTally(keys[:k], counts[:k], int(np.isinf(times).sum()), len(rows))

    def combine(parts: list[_TimeTally]) -> _TimeTally:
        keys, counts = tallied([(part.keys, part.counts) for part in parts])
        n_missing = sum(part.n_missing for part in parts)
        n_rows = sum(part.n_rows for part in parts)
        return _TimeTally(keys[:k], counts[:k], n_missing, n_rows)

    tally = source.fold(measure, combine)
    n_distinct: float = len(tally.keys)
    if n_distinct == k:
        range_covered = float(tally.keys[-1]) + 2.0**63
        n_distinct = max(k, k * 2.0**64 / range_covered)
    n_rows = max(tally.n_rows, 1)
    return _TimeSummary(n_distinct, tally.n_missing / n_rows, tally.counts.max(initial=0) / n_rows)
