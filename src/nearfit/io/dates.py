"""Dates and times as people write them."""

from collections.abc import Iterable

import polars as pl

from nearfit.io.options import DateOrder

_YEAR_LAST = r"\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d"
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DAY = (
    rf"\d{{4}}[-/.]\d\d?[-/.]\d\d?|{_YEAR_LAST}"
    rf"|\d\d?[- ]{_MONTH}[- ](?:\d{{4}}|\d\d)|{_MONTH} \d\d?,? \d{{4}}"
).replace(r"\d", "[0-9]")
_CLOCK = (
    r"(?<hour>[0-9][0-9]?):(?<minute>[0-5][0-9])(?::(?<second>[0-5][0-9](?:[.,][0-9]+)?))?\s?(?<half>[ap]m)?"
)
_ZONE = r"z|utc|(?<sign>[-+])(?<zone_hour>[01][0-9]):?(?<zone_minute>[0-5][0-9])?"
_MOMENT = rf"(?i)^(?<day>{_DAY})(?:(?:t|,? +){_CLOCK} ?(?:{_ZONE})?)?$"
_TIME = rf"(?i)^{_CLOCK}$"

# What `_days` makes of each shape, and its format. Left alone, %Y would read `23` as the year 23.
_FORMATS = {
    r"^\d{4}-": "%Y-%m-%d",
    r"^\d\d?-\d+-\d{4}$": "{}-%Y",
    r"^\d\d?-\d+-\d\d$": "{}-%y",
    r"^\d+-\pL+-\d{4}$": "%d-%B-%Y",
    r"^\d+-\pL+-\d\d$": "%d-%B-%y",
    r"^\pL": "%B-%d-%Y",
}


def looks_like_date(cells: pl.Series) -> pl.Series:
    return cells.str.contains(_MOMENT)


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
    parts = cells.str.extract_groups(_MOMENT).struct.unnest()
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


def _leading_numbers(cells: pl.Series) -> tuple[pl.Series, pl.Series]:
    year_last = cells.zip_with(is_year_last(cells).fill_null(False), cells.clear(len(cells)))
    first, second = year_last.str.extract_groups(r"^(\d+).(\d+)").struct.unnest().cast(pl.Int8, strict=False)
    return first, second


def _days(cells: pl.Series, order: DateOrder) -> pl.Series:
    dashed = cells.str.replace_all("[-/., ]+", "-").str.replace("(?i)sept-", "Sep-")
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
