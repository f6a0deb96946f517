"""Every function that a formula may call. There is no other way from a formula to code."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

import numpy as np

from nearfit.arrays import Floats
from nearfit.errors import NearfitError, row_number, suggest
from nearfit.formula import sums
from nearfit.formula.bases import b_splines, learn_recurrence, natural_splines, orthogonal_powers
from nearfit.formula.values import Memory, logical, numeric, positions_in
from nearfit.tables.columns import (
    CALENDAR,
    MISSING,
    SECONDS_PER_DAY,
    Categories,
    Column,
    Label,
    Numbers,
    as_categories,
    codes_in,
    level_text,
    numbers_in,
)

MAX_DEGREE = 25
MAX_SPLINE_DF = 200
EARTH_RADIUS = 6371.0088
Constants = tuple[Label, ...]

_LAST_SECOND = 2.0**53

MAX_INTERVALS = 1_000


@dataclass(frozen=True)
class Option:
    """An argument that is written out in the formula, and never taken from the table."""

    wanted: str
    allows: Callable[[Constants], bool]
    is_list: bool = False


@dataclass(frozen=True)
class Function:
    """A function that a formula may call.

    `compute` takes the memory, then the `inputs` as columns, then the options that were given.
    """

    compute: Callable[..., Column | list[Floats]]
    inputs: tuple[str, ...] = ("x",)
    options: Mapping[str, Option] = field(default_factory=dict)


def _elementwise(compute: Callable[..., Floats], *inputs: str) -> Function:
    return Function(lambda _, *columns: Numbers(compute(*map(numeric, columns))), inputs or ("x",))


def _statistic(compute: Callable[[Floats], Any]) -> Function:
    def frozen(memory: Memory, x: Column, **_: bool) -> Column:
        return Numbers(memory.numbers(1, numeric(x), lambda present: [compute(present) + 0.0]))  # never -0

    return Function(frozen, options={"na.rm": _FLAG})


def _calendar(part: str) -> Function:
    def compute(_: Memory, x: Column) -> Column:
        is_clock = part == "hour" and x.kind == "time"
        if isinstance(x, Numbers) and not (x.kind in CALENDAR or is_clock or x.missing.all()):
            raise NearfitError("it needs dates. Use a column of dates, or of text such as 2024-01-31.")
        seconds = numbers_in(x, "time" if is_clock else "datetime", f"in {part}()")
        return Numbers(_CALENDAR_PARTS[part](seconds), "integer")

    return Function(compute)


def _hour(seconds: Floats) -> Floats:
    """Return the hour, from 0 to 23, of moments in seconds since 1970."""
    return seconds // 3600 % 24


def _weekday(seconds: Floats) -> Floats:
    """Return the weekday, from 1 for Sunday to 7, as `wday` does in R's lubridate and data.table."""
    return (seconds // SECONDS_PER_DAY + 4) % 7 + 1  # 1970 began on a Thursday


def _month(seconds: Floats) -> Floats:
    """Return the month, from 1 for January to 12."""
    return _months_since_1970(seconds) % 12 + 1


def _year(seconds: Floats) -> Floats:
    return _months_since_1970(seconds) // 12 + 1970


def _months_since_1970(seconds: Floats) -> Floats:
    known = np.abs(seconds) < _LAST_SECOND
    days = (np.where(known, seconds, 0) // SECONDS_PER_DAY).astype(np.int64)
    return np.where(known, days.astype("M8[D]").astype("M8[M]").astype(np.int64), np.nan)


_CALENDAR_PARTS = {"hour": _hour, "weekday": _weekday, "month": _month, "year": _year}


def _cut(
    memory: Memory,
    x: Column,
    breaks: tuple[float, ...] = (),
    labels: tuple[Label, ...] = (),
    include_lowest: bool = False,
    right: bool = True,
) -> Categories:
    """Give each number the interval that it falls in, as R's `cut` does.

    One break is a number of equal intervals. A value outside all the intervals is missing.
    """
    values = numeric(x)
    edges = np.sort(breaks)
    if len(breaks) < 2:
        edges = _even_edges(memory, values, breaks[0] if breaks else 0)
    if not (edges[1:] > edges[:-1]).all():
        raise NearfitError("its breaks are not distinct. Give distinct breaks, or a column that varies.")
    count = len(edges) - 1
    if labels and len(labels) != count:
        raise NearfitError(f"it has {len(labels)} labels for {count} intervals. Give one for each.")
    codes = np.searchsorted(edges, values, "left" if right else "right") - 1  # NaN sorts last
    if include_lowest:
        codes[values == edges[0]] = 0
        codes[values == edges[-1]] = count - 1
    codes[(codes < 0) | (codes >= count)] = MISSING
    levels = map(level_text, labels) if labels else _interval_names(edges, include_lowest, right)
    return Categories(codes.astype(np.int32), tuple(levels), "category")


def _even_edges(memory: Memory, values: Floats, count: float) -> Floats:
    if count not in range(2, MAX_INTERVALS + 1):
        raise NearfitError(f"it needs from 2 to {MAX_INTERVALS:,} intervals, as in cut(x, 4), or the breaks.")
    low, high = memory.numbers(2, values, lambda present: [present.min(), present.max()])
    edges = np.linspace(low, high, int(count) + 1)
    margin = (high - low) / 1000
    edges[0] = low - margin
    edges[-1] = high + margin
    return edges


def _interval_names(edges: Floats, include_lowest: bool, right: bool) -> list[str]:
    """Name the intervals by their edges, with three digits or as many more as tell the edges apart."""
    for digits in range(3, 18):
        texts = [f"{edge + 0.0:.{digits}g}".replace("inf", " Inf").replace("- ", "-") for edge in edges]
        if len(set(texts)) == len(texts):
            break
    names = [f"({low},{high}]" if right else f"[{low},{high})" for low, high in pairwise(texts)]
    if include_lowest:
        names[0] = "[" + names[0][1:]
        names[-1] = names[-1][:-1] + "]"
    return names


def _spread(centred: Floats) -> float:
    return math.sqrt(sums.total(centred * centred) / max(1, len(centred) - 1))


def _log(_: Memory, x: Column, base: float | None = None) -> Column:
    if base in (2, 10):
        return Numbers((np.log2 if base == 2 else np.log10)(numeric(x)))
    return Numbers(np.log(numeric(x)) / (1.0 if base is None else np.log(base)))


def _scale(memory: Memory, x: Column, center: bool | float = True, scale: bool | float = True) -> Column:
    def learn(present: Floats) -> list[float]:
        middle = sums.mean(present) if center is True else float(center)
        spread = _spread(present - middle) if scale is True else 1.0 if scale is False else scale
        if spread == 0 or (scale is True and center is True and present.min() == present.max()):
            raise NearfitError(
                "it would divide by a spread of 0. Leave a constant column out of the formula."
            )
        return [middle, spread]

    values = numeric(x)
    middle, spread = memory.numbers(2, values, learn)
    return Numbers((values - middle) / spread)


def _poly(memory: Memory, x: Column, degree: float = 1, raw: bool = False) -> list[Floats]:
    values = numeric(x)
    count = int(degree)
    if raw:
        return [values**power for power in range(1, count + 1)]
    recurrence = memory.numbers(2 * count + 2, values, lambda present: learn_recurrence(present, count))
    return orthogonal_powers(values, recurrence)


def _geo(_: Memory, lat: Column, lon: Column) -> list[Floats]:
    """Convert places to points in space, in kilometres.

    Straight lines between such points rank as arcs do.
    """
    latitude = numeric(lat)
    longitude = numeric(lon)
    for name, degrees, limit in (("latitude", latitude, 90), ("longitude", longitude, 360)):
        if len(faults := np.flatnonzero(np.abs(degrees) > limit)):
            raise NearfitError(
                f"row {row_number(faults[0])} has the {name} {degrees[faults[0]]:g}. "
                "Give latitude and then longitude, both in degrees."
            )
    return on_globe(latitude, longitude)


def on_globe(latitude: Floats, longitude: Floats) -> list[Floats]:
    """Return the three coordinates, in kilometres from the Earth's centre, of places given in degrees."""
    up = np.radians(np.where(np.isnan(longitude), np.nan, latitude))
    around = np.radians(longitude)
    direction = np.cos(up) * np.cos(around), np.cos(up) * np.sin(around), np.sin(up)
    return [EARTH_RADIUS * part for part in direction]


def _factor(_: Memory, x: Column, levels: Constants | None = None, ordered: bool | None = None) -> Categories:
    column = as_categories(x)
    if levels is not None:
        column = Categories(np.maximum(codes_in(column, levels), MISSING), levels, column.kind)
    is_ordered = column.kind == "ordered" if ordered is None else ordered
    return replace(column, kind="ordered" if is_ordered else "category")


def _relevel(memory: Memory, x: Column, ref: Label | None = None) -> Column:
    column = _factor(memory, x, ordered=False)
    texts = [level_text(level) for level in column.levels]

    def learn() -> list[str]:
        if isinstance(ref, float) and ref in range(1, len(texts) + 1):  # in R, a number is a position
            return [texts[int(ref) - 1]]
        if not isinstance(ref, str) or ref not in texts:
            raise NearfitError(f"ref must be one of the levels, in quotes. {suggest(str(ref), texts)}")
        return [ref]

    first = memory.labels(column, learn)
    return column.with_levels_at(sorted(range(len(texts)), key=lambda i: texts[i] not in first))


def _as_numeric(memory: Memory, x: Column) -> Column:
    """Convert a column to numbers.

    As in R, a categorical gives the positions of its levels, and text is read as numbers.
    """
    is_factor = isinstance(x, Categories) and x.kind in ("category", "ordered")
    if levels := memory.labels(
        x, lambda: as_categories(x).as_learned(keep_empty=True).levels if is_factor else ()
    ):
        return Numbers(positions_in(as_categories(x), levels))
    return Numbers(x.values if isinstance(x, Numbers) else numbers_in(x, "real", "in as.numeric()"))


def _if_else(test: Floats, yes: Floats, no: Floats) -> Floats:
    return np.where(np.isnan(test), np.nan, np.where(test != 0, yes, no))


def _is_one(values: Constants, *types: type) -> bool:
    return len(values) == 1 and type(values[0]) in types


def _whole_number(most: int) -> Option:
    wanted = f"a whole number from 1 to {most}"
    return Option(wanted, lambda v: _is_one(v, float) and v[0] in range(1, most + 1))


def _finite_numbers(wanted: str, counts: range) -> Option:
    def allows(values: Constants) -> bool:
        return len(values) in counts and all(type(v) is float and math.isfinite(v) for v in values)

    return Option(wanted, allows, is_list=True)


_FLAG = Option("TRUE or FALSE", lambda v: _is_one(v, bool))
_FLAG_OR_NUMBER = Option("TRUE, FALSE or a number", lambda v: _is_one(v, bool, float))
_BASE = Option("a positive number other than 1", lambda v: _is_one(v, float) and 1 != float(v[0]) > 0)
_DEGREE = _whole_number(MAX_DEGREE)
_DF = _whole_number(MAX_SPLINE_DF)
_KNOTS = _finite_numbers(f"up to {MAX_SPLINE_DF} numbers, as in c(25, 40)", range(1, MAX_SPLINE_DF + 1))
_SPLINE_ENDS = {"intercept": _FLAG, "Boundary.knots": _finite_numbers("two numbers in c()", range(2, 3))}
_BREAKS = Option("a number, or numbers in c()", lambda v: {*map(type, v)} == {float}, is_list=True)
_LEVELS = Option(
    'distinct values, as in c("low", "high")',
    lambda v: 0 < len(v) == len(set(map(level_text, v))),
    is_list=True,
)

FUNCTIONS: dict[str, Function] = {
    "I": Function(lambda _, x: x),
    "log": Function(_log, options={"base": _BASE}),
    **{
        name: _elementwise(getattr(np, name))
        for name in ("log2", "log10", "log1p", "exp", "sqrt", "abs", "sin", "cos", "tan", "floor", "sign")
    },
    "ceiling": _elementwise(np.ceil),
    "round": _elementwise(np.rint),
    "cut": Function(
        _cut, options={"breaks": _BREAKS, "labels": _LEVELS, "include.lowest": _FLAG, "right": _FLAG}
    ),
    "pmin": _elementwise(np.minimum, "x", "y"),
    "pmax": _elementwise(np.maximum, "x", "y"),
    "ifelse": _elementwise(_if_else, "test", "yes", "no"),
    "is.na": Function(lambda _, x: logical(x.missing, np.zeros(1, bool))),
    **{name: _calendar(name) for name in _CALENDAR_PARTS},
    "mean": _statistic(sums.mean),
    "min": _statistic(np.min),
    "max": _statistic(np.max),
    "median": _statistic(lambda x: np.median(x, axis=0)),  # a Dask array needs the axis
    "sd": _statistic(lambda x: _spread(x - sums.mean(x))),
    "scale": Function(_scale, options={"center": _FLAG_OR_NUMBER, "scale": _FLAG_OR_NUMBER}),
    "poly": Function(_poly, options={"degree": _DEGREE, "raw": _FLAG}),
    "ns": Function(natural_splines, options={"df": _DF, "knots": _KNOTS, **_SPLINE_ENDS}),
    "bs": Function(b_splines, options={"df": _DF, "knots": _KNOTS, "degree": _DEGREE, **_SPLINE_ENDS}),
    "geo": Function(_geo, ("lat", "lon")),
    "text": Function(lambda _, x: as_categories(x)),  # which the encoder reads word by word
    "factor": Function(_factor, options={"levels": _LEVELS, "ordered": _FLAG}),
    "as.factor": Function(_factor),
    "ordered": Function(
        lambda memory, x, levels=None: _factor(memory, x, levels, True), options={"levels": _LEVELS}
    ),
    "as.ordered": Function(lambda memory, x: _factor(memory, x, ordered=True)),
    "relevel": Function(_relevel, options={"ref": Option("a level", lambda v: len(v) == 1)}),
    "as.numeric": Function(_as_numeric),
    "as.integer": Function(lambda memory, x: Numbers(np.trunc(numeric(_as_numeric(memory, x))))),
    "offset": _elementwise(lambda x: x),
}
