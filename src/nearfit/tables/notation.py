"""Write dates, times and amounts as text, in the notation of a column's other cells."""

import datetime as dt
import re
from itertools import product

import numpy as np

from nearfit.tables.columns import CALENDAR, SECONDS_PER_DAY, Categories, Numbers, as_categories
from nearfit.tables.convert import to_column

_EXAMPLES = 100
_EPOCH = dt.datetime(1970, 1, 1)
_AMOUNT = re.compile(r"(\D*?)([.,]?[0-9](?:[0-9.,'’\s]*[0-9])?)(.*)", re.DOTALL)
_DAYS = [
    *(order.replace("-", mark) for order in ("%Y-%m-%d", "%d-%m-%Y", "%m-%d-%Y") for mark in "-/."),
    *("%d/%m/%y", "%m/%d/%y", "%d.%m.%y", "%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d-%b-%y"),
    *("%b %d, %Y", "%B %d, %Y", "%Y-%m", "%m/%Y", "%b %Y", "%B %Y", "%b-%y"),
]
_CLOCKS = ["%H:%M:%S", "%H:%M", "%I:%M:%S %p", "%I:%M %p"]
# The first of each kind is ISO 8601, which serves where no other fits.
_FORMATS = {
    "date": _DAYS,
    "datetime": ["".join(parts) for parts in product(_DAYS, " T", _CLOCKS, ("", "Z"))],
    "time": _CLOCKS,
}


def written_like(values: Numbers, text: Categories, read: Numbers) -> Categories:
    """Write `values` as the cells of `text` are written, which were `read` as these numbers."""
    present = np.flatnonzero(~read.missing)
    rows = present[:: len(present) // _EXAMPLES + 1]
    examples = {str(text.levels[text.codes[row]]).strip(): float(read.values[row]) for row in rows}
    if values.kind in _FORMATS:
        cells = _moments(values, examples, read.kind)
    elif values.kind == "duration":
        cells = [_duration(seconds) for seconds in values.values.tolist()]
    else:
        cells = _amounts(values.values.tolist(), examples)
    return as_categories(to_column(cells, ""))


def _moments(values: Numbers, examples: dict[str, float], kind: str) -> list[str]:
    """Write dates or times in the first format that gives every example, apart from leading zeros."""
    known = {_unpadded(cell): _moment(value, kind) for cell, value in examples.items()}
    formats = _FORMATS[kind if kind in CALENDAR else values.kind]
    fitting = (f for f in formats if all(_unpadded(at.strftime(f)) == cell for cell, at in known.items()))
    chosen = next(fitting, formats[0])
    return [_moment(value, values.kind).strftime(chosen) for value in values.values.tolist()]


def _moment(value: float, kind: str) -> dt.datetime:
    return _EPOCH + dt.timedelta(seconds=value * SECONDS_PER_DAY if kind == "date" else value)


def _unpadded(cell: str) -> str:
    return re.sub(r"(?<![0-9])0", "", cell).lower()


def _duration(seconds: float) -> str:
    minutes, second = divmod(round(abs(seconds)), 60)
    return f"{'-' * (seconds < 0)}{minutes // 60:02}:{minutes % 60:02}:{second:02}"


def _amounts(values: list[float], examples: dict[str, float]) -> list[str]:
    """Write numbers with the unit and the decimal mark of the examples."""
    parts = [(found, value) for cell, value in examples.items() if value and (found := _AMOUNT.match(cell))]
    before, after = (re.sub(r"[-+−()]", "", parts[0][0][i]) for i in (1, 3)) if parts else ("", "")
    if not re.search(r"[^eE0-9]", after):  # an exponent is no unit
        after = ""
    has_comma = any(value % 1 and re.search(r",[0-9]+$", found[2]) for found, value in parts)
    digits = (np.format_float_positional(abs(value), 12, fractional=False, trim="-") for value in values)
    return [
        f"{'-' * (value < 0)}{before}{number.replace('.', ',') if has_comma else number}{after}"
        for value, number in zip(values, digits)
    ]
