"""Dates and times as people write them."""

from collections.abc import Iterable
from typing import Literal

import polars as pl

from nearfit.io.options import DateOrder

FIRST_YEAR = 1940  # of the hundred that two digits can mean
_NEAR_YEARS = 10

_YEAR_LAST = r"\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d|[0-3]\d\.[01]\d\.\d\d"
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DAY = (
    rf"\d{{4}}[-/.]\d\d?[-/.]\d\d?|{_YEAR_LAST}"
    rf"|\d\d?[- ]{_MONTH}[- ](?:\d{{4}}|\d\d)|{_MONTH} \d\d?,? \d{{4}}"
).replace(r"\d", "[0-9]")
_SHORT_YEAR = rf"(?i)^\s*(?:\d\d?[/.]\d\d?[/.]|\d\d?[- ]{_MONTH}[- ])([0-9]{{2}})(?:\D|$)"
_YEAR = "(?:1[5-9]|2[01])[0-9]{2}"
_MONTH_NUMBER = "(?:0[1-9]|1[0-2])"
# A month or a quarter, and its first day.
_PERIODS = {
    rf"^({_YEAR})[-/M]({_MONTH_NUMBER})$": "${1}-${2}-01",
    rf"^({_MONTH_NUMBER}|[1-9])/({_YEAR})$": "${2}-${1}-01",
    rf"(?i)^({_MONTH})[- ]({_YEAR})$": "1 ${1} ${2}",
    **{rf"^({_YEAR})[- ]?Q{quarter + 1}$": f"${{1}}-{3 * quarter + 1}-01" for quarter in range(4)},
}
_MINUTES = r"(?<minute>[0-5][0-9])(?::(?<second>[0-5][0-9](?:[.,][0-9]+)?))?"  # and perhaps seconds
_DURATION = rf"^(?<sign>-)?(?<hour>[0-9]{{1,6}}):{_MINUTES}$"
_CLOCK = rf"(?<hour>[0-9][0-9]?):{_MINUTES}\s?(?<half>[ap]m)?"
_ZONE = r"z|utc|(?<sign>[-+])(?<zone_hour>[01][0-9]):?(?<zone_minute>[0-5][0-9])?"
_MOMENT = rf"(?i)^(?<day>{_DAY})(?:(?:t|,? +){_CLOCK} ?(?:{_ZONE})?)?$"
_TIME = rf"(?i)^{_CLOCK}$"

# What `_days` makes of each shape, and its format.
_FORMATS = {
    r"^\d{4}-": "%Y-%m-%d",
    r"^\d\d?-\d+-\d{4}$": "{}-%Y",
    r"^\d+-\pL+-\d{4}$": "%d-%B-%Y",
    r"^\pL": "%B-%d-%Y",
}


def are_dates(cells: pl.Series) -> bool:
    """Whether most cells are. `2010-11` beside `2011-12` is a season, not a month."""
    parts = cells.str.extract_groups(r"^[0-9]{2}([0-9]{2})[-/]([0-9]{2})$")
    start, end = parts.struct.unnest().cast(pl.Int16)
    if cells.n_unique() > 1 and ((start + 1) % 100 == end).fill_null(False).all():
        return False
    return 2 * _with_first_days(cells).str.contains(_MOMENT).sum() > len(cells)


def clock_kind(cells: pl.Series) -> Literal["time", "duration"] | None:
    """For cells with colons. Past 24 hours, only seconds tell `25:30:00` from a score or a lap time."""
    cells = cells.drop_nulls().unique()
    if not parse_times(cells).has_nulls():
        return "time"
    has_seconds = (cells.str.count_matches(":") == 2).all()
    return "duration" if has_seconds and not parse_durations(cells).has_nulls() else None


def short_years(cells: pl.Series) -> pl.Series:
    """The years that have two digits, and null elsewhere."""
    return cells.str.extract(_SHORT_YEAR).cast(pl.Int16)


def are_near_the_cut(years: pl.Series) -> pl.Series:
    return (years - FIRST_YEAR % 100).is_between(-_NEAR_YEARS, _NEAR_YEARS, closed="left").fill_null(False)


def cross_the_cut(columns: Iterable[pl.Series]) -> bool:
    """Whether there are two-digit years both just before the first that they can mean, and just after."""
    sides: set[bool] = set()
    for years in map(short_years, columns):
        sides.update((years.filter(are_near_the_cut(years)) < FIRST_YEAR % 100).unique())
    return len(sides) == 2


def needs_order(cells: pl.Series) -> pl.Series:
    """Whether each cell has a day and a month that differ, of which either could come first."""
    first, second = _leading_numbers(cells)
    return ((first != second) & (first <= 12) & (second <= 12)).fill_null(False)


def find_order(columns: Iterable[pl.Series]) -> DateOrder | None:
    """The order of the first date that allows only one."""
    for cells in columns:
        first, second = _leading_numbers(cells.str.strip_chars())
        day_first = (first > 12).filter((first > 12) != (second > 12))
        if len(day_first):
            return "dmy" if day_first[0] else "mdy"
    return None


def is_year_last(cells: pl.Series) -> pl.Series:
    return cells.str.contains(rf"^(?:{_YEAR_LAST})")


def parse_moments(cells: pl.Series, order: DateOrder) -> pl.Series:
    """Dates, or datetimes if any cell has a time, in UTC if it has a zone. Null where a cell is neither."""
    if cells.str.contains(r"^\d{4}-\d\d-\d\d$").all():
        return cells.str.to_date("%Y-%m-%d", strict=False)
    if cells.str.contains(r"^\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d$").all():
        spaced = cells.str.replace("T", " ", literal=True)
        return spaced.str.to_datetime("%Y-%m-%d %H:%M:%S", time_unit="us", strict=False)
    parts = _with_first_days(cells).str.extract_groups(_MOMENT).struct.unnest()
    days = _days(parts["day"], order)
    if parts["hour"].is_null().all():
        return days
    zone = _number("zone_hour") * 3600 + _number("zone_minute") * 60
    seconds = _seconds() - pl.when(pl.col("sign") == "-").then(-zone).otherwise(zone)
    microseconds = parts.select((seconds * 1e6).round().cast(pl.Int64)).to_series()
    return days.cast(pl.Datetime("us")) + microseconds.cast(pl.Duration("us"))


def parse_times(cells: pl.Series) -> pl.Series:
    """Times of day. Null where a cell is none."""
    parts = cells.str.extract_groups(_TIME).struct.unnest()
    nanoseconds = pl.when(pl.col("hour").is_not_null()).then((_seconds() * 1e9).round().cast(pl.Int64))
    return parts.select(nanoseconds.cast(pl.Time, strict=False)).to_series()


def parse_durations(cells: pl.Series) -> pl.Series:
    """Hours, minutes and perhaps seconds. Null where a cell is none."""
    seconds = _number("hour") * 3600 + _number("minute") * 60 + _number("second")
    signed = pl.when(pl.col("sign") == "-").then(-seconds).when(pl.col("hour").is_not_null()).then(seconds)
    parts = cells.str.extract_groups(_DURATION).struct.unnest()
    return parts.select((signed * 1e6).round().cast(pl.Int64).cast(pl.Duration("us"))).to_series()


def _with_first_days(cells: pl.Series) -> pl.Series:
    if cells.str.contains("|".join(f"(?:{period})" for period in _PERIODS)).any():
        for period, first_day in _PERIODS.items():
            cells = cells.str.replace(period, first_day)
    return cells


def _leading_numbers(cells: pl.Series) -> tuple[pl.Series, pl.Series]:
    year_last = cells.zip_with(is_year_last(cells).fill_null(False), cells.clear(len(cells)))
    first, second = year_last.str.extract_groups(r"^(\d+).(\d+)").struct.unnest().cast(pl.Int8, strict=False)
    return first, second


def _days(cells: pl.Series, order: DateOrder) -> pl.Series:
    dashed = cells.str.replace_all("[-/., ]+", "-").str.replace("(?i)sept-", "Sep-")
    if (years := short_years(cells)).is_not_null().any():
        in_full = (years - FIRST_YEAR) % 100 + FIRST_YEAR
        dashed = (dashed.str.head(-2) + in_full.cast(pl.String)).fill_null(dashed)
    days = cells.clear(len(cells)).cast(pl.Date)
    for shape, template in _FORMATS.items():
        if (has_shape := dashed.str.contains(shape).fill_null(False)).any():
            parsed = dashed.str.to_date(template.format("%d-%m" if order == "dmy" else "%m-%d"), strict=False)
            days = parsed.zip_with(has_shape, days)
    return days


def _number(part: str) -> pl.Expr:
    return pl.col(part).str.replace(",", ".").cast(pl.Float64).fill_null(0)


def _seconds() -> pl.Expr:
    hour, half = _number("hour"), pl.col("half").str.to_lowercase()
    on_24 = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "pm"))
    return pl.when(hour < 24).then(on_24 * 3600 + _number("minute") * 60 + _number("second"))
