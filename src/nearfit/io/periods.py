"""pandas' periods, which Parquet holds as bare counts of months, weeks or hours."""

import re

import polars as pl

_MONTHS = ["JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC"]
_DAYS = ["SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT"]
_MONTHS_IN = {"Y": 12, "A": 12, "Q": 3, "M": 1}
_MICROSECONDS_IN = {"h": 3600 * 10**6, "min": 60 * 10**6, "s": 10**6, "ms": 1000, "us": 1}
# Their names before pandas 2.2.
_MICROSECONDS_IN |= dict(zip("HTSLU", _MICROSECONDS_IN.values()))
_FIRST_WEEK = -10  # the day on which week 0 starts, if weeks end on Sunday


def period_starts(counts: pl.Series, frequency: str) -> pl.Series:
    """The day or moment at which each starts. `frequency` is such as `M`, `Q-MAR` or `W-SUN`."""
    unit, _, end = re.sub(r"^\d+", "", frequency).partition("-")
    if unit in _MONTHS_IN:
        months = counts * _MONTHS_IN[unit] + _MONTHS.index(end or "DEC") - 11
        return pl.Series(counts.name, months.to_numpy().astype("M8[M]").astype("M8[D]"))
    if unit == "W":
        return (7 * counts + _FIRST_WEEK + _DAYS.index(end or "SUN")).cast(pl.Date)
    if unit in _MICROSECONDS_IN:
        return (counts * _MICROSECONDS_IN[unit]).cast(pl.Datetime("us"))
    return counts.cast(pl.Date) if unit == "D" else counts
