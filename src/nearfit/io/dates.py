"""This module parses dates, times of day and durations as people write them."""

from collections.abc import Iterable
from typing import Literal

import polars as pl

from nearfit.io.options import DateOrder

FIRST_YEAR = 1940  # the first of the hundred that two digits can mean
_NEAR_YEARS = 10

_YEAR_LAST = r"\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d|[0-3]\d\.[01]\d\.\d\d"
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DAY = (
    rf"\d{{4}}[-/.]\d\d?[-/.]\d\d?|{_YEAR_LAST}"
    rf"|\d\d?[- ]{_MONTH}[- ](?:\d{{4}}|\d\d)|{_MONTH} \d\d?,? \d{{4}}"
).replace(r"\d", "[0-9]")
_SHORT_MONTH = rf"({_MONTH})(?:[-/]| ?['’])([0-9]{{2}})"  # Jan-98, as Excel shows a month
_SHORT_YEAR = (
    rf"(?i)^\s*(?:\d\d?[/.]\d\d?[/.]|\d\d?[- ]{_MONTH}[- ]|{_MONTH}(?:[-/]| ?['’]))([0-9]{{2}})(?:\D|$)"
)
_YEAR = "(?:1[5-9]|2[01])[0-9]{2}"
_MONTH_NUMBER = "(?:0[1-9]|1[0-2])"
_COMPACT_MINUTE = rf"({_YEAR})({_MONTH_NUMBER})([0-3][0-9])[T :]([0-2][0-9]):?([0-5][0-9])"
_REST = r"((?:[-+ Z].*)?)"  # a zone, if there is one
# Other ways to write a date, and how each is rewritten. A month or a quarter becomes its first day.
_REWRITES = {
    rf"^({_YEAR})[-/M]({_MONTH_NUMBER})$": "${1}-${2}-01",
    rf"^({_MONTH_NUMBER}|[1-9])/({_YEAR})$": "${2}-${1}-01",
    rf"(?i)^({_MONTH})[- ]({_YEAR})$": "1 ${1} ${2}",
    rf"(?i)^{_SHORT_MONTH}$": "1 ${1} ${2}",
    # The compact form of ISO 8601, with and without seconds.
    rf"^{_COMPACT_MINUTE}:?([0-5][0-9](?:[.,][0-9]+)?){_REST}$": "${1}-${2}-${3}T${4}:${5}:${6}${7}",
    rf"^{_COMPACT_MINUTE}{_REST}$": "${1}-${2}-${3}T${4}:${5}${6}",
    rf"(?i)^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? (.*{_MONTH}.* {_YEAR}\b.*)$": "${1}",
    **{rf"^({_YEAR})[- ]?Q{quarter + 1}$": f"${{1}}-{3 * quarter + 1}-01" for quarter in range(4)},
}
_ANY_REWRITE = "|".join(f"(?:{pattern})" for pattern in _REWRITES)
_MINUTES = r"(?<minute>[0-5][0-9])(?::(?<second>[0-5][0-9](?:[.,][0-9]+)?))?"  # and perhaps seconds
_DURATION = rf"^(?<sign>-)?(?<hour>[0-9]{{1,9}}):{_MINUTES}$"
_CLOCK = rf"(?<hour>[0-9][0-9]?):{_MINUTES}\s?(?<half>[ap]m)?"
_ZONE = r"z|utc|gmt|(?:utc|gmt)? ?(?<sign>[-+])(?<zone_hour>[01]?[0-9]):?(?<zone_minute>[0-5][0-9])?"
_MOMENT = rf"(?i)^(?<day>{_DAY})(?:(?:t|,? +){_CLOCK} ?(?:{_ZONE})?)?$"
_TIME = rf"(?i)^{_CLOCK}$"

# Every date starts like this, and little other text does. It is for Python's `re`.
ROUGH_SHAPE = (
    r"[0-9]{1,4}(?:[-/][0-9]|\.[0-9]+\.[0-9]|[- ]?[QM][0-9])|[0-9]{8}[T :]"
    rf"|(?i:(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?(?:[0-9][0-9]?[- ])?{_MONTH}\W+[0-9])"
)

# What `_days` makes of each shape, and its format.
_FORMATS = {
    r"^\d{4}-": "%Y-%m-%d",
    r"^\d\d?-\d+-\d{4}$": "{}-%Y",
    r"^\d+-\pL+-\d{4}$": "%d-%B-%Y",
    r"^\pL": "%B-%d-%Y",
}


def are_dates(cells: pl.Series) -> bool:
    """Return whether most cells are dates."""
    if _are_seasons(cells) or _are_days_without_a_year(cells):
        return False
    return 2 * _rewritten(cells).str.contains(_MOMENT).sum() > len(cells)


def _are_seasons(cells: pl.Series) -> bool:
    """Return whether all cells are like `2010-11` and `2011-12`, which are then no months."""
    parts = cells.str.extract_groups(r"^[0-9]{2}([0-9]{2})[-/]([0-9]{2})$")
    start, end = parts.struct.unnest().cast(pl.Int16)
    return cells.n_unique() > 1 and ((start + 1) % 100 == end).fill_null(False).all()


def _are_days_without_a_year(cells: pl.Series) -> bool:
    """Return whether cells like `Jan-15` count through a month from its first day, and so hold no years."""
    parts = cells.str.extract_groups(rf"(?i)^{_SHORT_MONTH}$").struct.unnest().drop_nulls()
    months, numbers = parts.to_series(0), parts.to_series(1).cast(pl.Int8)
    if not ((numbers == 1).any() and numbers.is_between(1, 31).all()):
        return False
    return (numbers >= 28).any() or (months.n_unique() == 1 and numbers.n_unique() > 1)


def clock_kind(cells: pl.Series) -> Literal["time", "duration"] | None:
    """Return whether cells with colons are times of day, durations or neither.

    Past 24 hours, only seconds tell `25:30:00` from a score or a lap time.
    """
    cells = cells.drop_nulls().unique()
    if not parse_times(cells).has_nulls():
        return "time"
    has_seconds = (cells.str.count_matches(":") == 2).all()
    return "duration" if has_seconds and not parse_durations(cells).has_nulls() else None


def short_years(cells: pl.Series) -> pl.Series:
    """Return the years that have two digits, and null elsewhere."""
    return cells.str.extract(_SHORT_YEAR).cast(pl.Int16)


def are_near_the_cut(years: pl.Series) -> pl.Series:
    """Return whether each two-digit year is close to that of `FIRST_YEAR`, where the century changes."""
    return (years - FIRST_YEAR % 100).is_between(-_NEAR_YEARS, _NEAR_YEARS, closed="left").fill_null(False)


def cross_the_cut(columns: Iterable[pl.Series]) -> bool:
    """Return whether there are two-digit years both just before and just after that of `FIRST_YEAR`."""
    sides: set[bool] = set()
    for years in map(short_years, columns):
        sides.update((years.filter(are_near_the_cut(years)) < FIRST_YEAR % 100).unique())
    return len(sides) == 2


def needs_order(cells: pl.Series) -> pl.Series:
    """Return whether each cell has a day and a month that differ, of which either could come first."""
    first, second = _leading_numbers(cells)
    return ((first != second) & (first <= 12) & (second <= 12)).fill_null(False)


def find_order(columns: Iterable[pl.Series]) -> DateOrder | None:
    """Return the order of day and month in the first date that allows only one."""
    for cells in columns:
        first, second = _leading_numbers(cells.str.strip_chars())
        day_first = (first > 12).filter((first > 12) != (second > 12))
        if len(day_first):
            return "dmy" if day_first[0] else "mdy"
    return None


def is_year_last(cells: pl.Series) -> pl.Series:
    return cells.str.contains(rf"^(?:{_YEAR_LAST})")


def parse_moments(cells: pl.Series, order: DateOrder) -> pl.Series:
    """Return dates, or datetimes in UTC if any cell has a time. A cell that is neither gives null."""
    if cells.str.contains(r"^\d{4}-\d\d-\d\d$").all():
        return cells.str.to_date("%Y-%m-%d", strict=False)
    if cells.str.contains(r"^\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d$").all():
        spaced = cells.str.replace("T", " ", literal=True)
        return spaced.str.to_datetime("%Y-%m-%d %H:%M:%S", time_unit="us", strict=False)
    parts = _rewritten(cells).str.extract_groups(_MOMENT).struct.unnest()
    days = _days(parts["day"], order)
    if parts["hour"].is_null().all():
        return days
    zone = _number("zone_hour") * 3600 + _number("zone_minute") * 60
    seconds = _seconds() - pl.when(pl.col("sign") == "-").then(-zone).otherwise(zone)
    microseconds = parts.select((seconds * 1e6).round().cast(pl.Int64)).to_series()
    return days.cast(pl.Datetime("us")) + microseconds.cast(pl.Duration("us"))


def parse_times(cells: pl.Series) -> pl.Series:
    """Return times of day, with null for any other cell."""
    parts = cells.str.extract_groups(_TIME).struct.unnest()
    nanoseconds = pl.when(pl.col("hour").is_not_null()).then((_seconds() * 1e9).round().cast(pl.Int64))
    return parts.select(nanoseconds.cast(pl.Time, strict=False)).to_series()


def parse_durations(cells: pl.Series) -> pl.Series:
    """Return the durations written as hours, minutes and perhaps seconds, with null for any other cell."""
    seconds = _number("hour") * 3600 + _number("minute") * 60 + _number("second")
    signed = pl.when(pl.col("sign") == "-").then(-seconds).when(pl.col("hour").is_not_null()).then(seconds)
    parts = cells.str.extract_groups(_DURATION).struct.unnest()
    return parts.select((signed * 1e6).round().cast(pl.Int64).cast(pl.Duration("us"))).to_series()


def durations_as_text(durations: pl.Series) -> pl.Series:
    """Write durations as `parse_durations` reads them, like `30:00:00` or `-00:00:01.500`."""
    microseconds = pl.lit(durations).dt.total_microseconds()
    per_hour = 3600 * 10**6
    sign = pl.when(microseconds < 0).then(pl.lit("-")).otherwise(pl.lit(""))
    hours = (microseconds.abs() // per_hour).cast(pl.String).str.zfill(2)
    rest = (microseconds.abs() % per_hour * 1000).cast(pl.Time).dt.to_string(":%M:%S%.f")
    return pl.select(sign + hours + rest).to_series().alias(durations.name)


def _rewritten(cells: pl.Series) -> pl.Series:
    """Rewrite the dates that `_MOMENT` would not match as they are."""
    if cells.str.contains(_ANY_REWRITE).any():
        for pattern, replacement in _REWRITES.items():
            cells = cells.str.replace(pattern, replacement)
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
    """Return the seconds since midnight of the parts that `_CLOCK` extracts."""
    hour = _number("hour")
    half = pl.col("half").str.to_lowercase()
    on_24 = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "pm"))
    return pl.when(hour < 24).then(on_24 * 3600 + _number("minute") * 60 + _number("second"))
