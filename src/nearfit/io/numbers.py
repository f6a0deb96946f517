"""Numbers as people write them: with a decimal point or comma, and perhaps with thousands marked."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from nearfit.io.options import Decimal

_THOUSANDS = {".": "[,'’ \u00a0\u202f]", ",": "[.'’ \u00a0\u202f]"}
_SPACES = "['’ \u00a0\u202f]"
_AROUND = r"^[-(\s]*\p{Sc}[(\s]*|^\s+|\s*[\p{Sc}%][)\s]*$|(?:\s+\p{Ll}{1,3})?[)\s]*$"  # spaces and units
_SAMPLE_CELLS = 2_000


def _notation(decimal: Decimal, thousands: str) -> str:
    grouped = rf"[1-9][0-9]{{0,2}}({thousands}[0-9]{{3}})+"
    return rf"^[-+−]?(({grouped}|[0-9]+)([{decimal}][0-9]*)?|[{decimal}][0-9]+)([eE][-+]?[0-9]+)?$"


_POINT, _COMMA = _notation(".", _THOUSANDS["."]), _notation(",", _THOUSANDS[","])


def cast_plain(cells: pl.Series) -> pl.Series:
    """Integers if every number is one, or else floats. Null where a cell is not in a program's notation."""
    floats = cells.cast(pl.Float64, strict=False)
    values = floats.to_numpy()  # NumPy's calls cost far less, which counts in a wide file
    if np.count_nonzero(np.isnan(values)) > floats.null_count():
        floats = floats.fill_nan(None)
    if not (values[:100] > np.floor(values[:100])).any() and floats.null_count() < len(floats):
        integers = cells.cast(pl.Int64, strict=False)
        if integers.null_count() == floats.null_count():
            return integers
    return floats


def parse_numbers(cells: pl.Series, decimal: Decimal, is_certain: bool) -> pl.Series:
    """Null where a cell is no number. The other mark may group thousands only if `decimal` is certain."""
    thousands = _THOUSANDS[decimal] if is_certain else _SPACES
    is_number = cells.str.contains(_notation(decimal, thousands) + "|^[-+]?(?i:inf|infinity)$")
    plain = cells.str.replace_all(thousands, "").str.replace_many([decimal, "−"], [".", "-"])
    return cast_plain(plain.set(~is_number.fill_null(False), None))


def looks_numeric(cells: pl.Series) -> pl.Series:
    """Whether each cell is a number under either decimal mark."""
    return cells.str.contains(f"{_POINT}|{_COMMA}|^[-+]?(?i:inf)$")


def find_decimal(frames: Iterable[pl.DataFrame]) -> Decimal | None:
    """The mark of the first cells that allow only one: `12,5` and `0.125` do, `1.250` does not."""
    for frame in frames:
        # Most files tell in their first rows.
        for part in (frame.head(_SAMPLE_CELLS // frame.width + 1), frame):
            cells = pl.concat(part.get_columns())
            cells = cells.filter(cells.str.contains_any([".", ","])).str.replace_all(_AROUND, "")
            as_point, as_comma = cells.str.contains(_POINT), cells.str.contains(_COMMA)
            # `10.100.200.150` would pass for thousands, so a vote for the comma must show one.
            for_comma = (as_comma & ~as_point & cells.str.contains(",", literal=True)).sum()
            for_point = (as_point & ~as_comma).sum()
            if for_point or for_comma:
                return "," if for_comma > for_point else "."
    return None
