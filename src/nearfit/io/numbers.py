"""This module parses numbers as people write them.

A number has a decimal point or comma, and perhaps marks between thousands. An amount is a number with a
unit, such as `$61,200.50`, `($40.50)`, `980 €`, `45%` or `3.5 kg`. Statistical offices also put flags
behind single numbers, as in `810 b` for a break in the series.
"""

from collections.abc import Iterable, Sequence

import numpy as np
import polars as pl

from nearfit.io.options import Decimal

_THOUSANDS = {".": "[,'’ \u00a0\u202f]", ",": "[.'’ \u00a0\u202f]"}
_SPACES = "['’ \u00a0\u202f]"
_AROUND = r"^[-(\s]*\p{Sc}[(\s]*|^\s+|\s*[\p{Sc}%][)\s]*$|(?:\s+\p{Ll}{1,3})?[)\s]*$"  # spaces and units
_SAMPLE_CELLS = 2_000

_CURRENCY = r"\p{Lu}{0,3}\p{Sc}|USD|EUR|GBP|CHF|JPY|CAD|AUD|INR|CNY"
_AMOUNT = (
    rf"^(?<open>\()?(?<sign>[-+−])?(?<before>{_CURRENCY})?\s*(?<inner>\()?"
    r"(?<number>[-+−]?[.,]?[0-9](?:[0-9.,'’\s]*[0-9])?)\s*"
    r"(?<after>[\p{Sc}%‰]|[\p{L}/]{0,4}m[23]|[\p{L}°℃][\p{L}/²³]{0,5})?(?<close>\))?$"
)
_SYMBOL = rf"{_CURRENCY}|[%‰]"
# Without these a number means something else: `5k`, `2nd`, `9am`.
_NO_UNITS = ["k", "K", "M", "B", "bn", "mn", "st", "nd", "rd", "th", "am", "pm", "AM", "PM"]
_FEW_LABELS = 10
WITH_POINTS = ("$", "£", "¥", "₹")  # after these, a comma groups thousands

# Every number, amount and time of day has this shape, and little other text does. It is for Python's `re`.
ROUGH_SHAPE = r"\W*(?:[A-Z]{3}|[A-Z]{1,2}[$¢-¥₠-₿])?\W*[0-9](?:[0-9.,:'’\s]*[0-9])?\s*\S{0,7}$"

# A number, or the colon that stands for a missing one, and then a flag.
_FLAGGED = (
    r"^\s*(?:[-+−]?[0-9](?:[0-9.,'’ ]*[0-9])?|:)"
    r"(?: +([a-z]{1,3})| *(\([a-zA-Z]{1,3}\)|\[[a-zA-Z]{1,3}\]|[*†‡]+))\s*$"
)


def _notation(decimal: Decimal, thousands: str) -> str:
    grouped = rf"[1-9][0-9]{{0,2}}({thousands}[0-9]{{3}})+"
    return rf"^[-+−]?(({grouped}|[0-9]+)([{decimal}][0-9]*)?|[{decimal}][0-9]+)([eE][-+]?[0-9]+)?$"


_POINT, _COMMA = _notation(".", _THOUSANDS["."]), _notation(",", _THOUSANDS[","])


def cast_plain(cells: pl.Series) -> pl.Series:
    """Return integers if every number is one, or else floats. Any but a program's notation gives null."""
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
    """Return numbers, with null for other cells. The other mark groups thousands only if `is_certain`."""
    thousands = _THOUSANDS[decimal] if is_certain else _SPACES
    is_number = cells.str.contains(_notation(decimal, thousands) + "|^[-+]?(?i:inf|infinity)$")
    plain = cells.str.replace_all(thousands, "").str.replace_many([decimal, "−"], [".", "-"])
    return cast_plain(plain.set(~is_number.fill_null(False), None))


def looks_numeric(cells: pl.Series) -> pl.Series:
    """Return whether each cell is a number under either decimal mark."""
    return cells.str.contains(f"{_POINT}|{_COMMA}|^[-+]?(?i:inf)$")


def find_decimal(frames: Iterable[pl.DataFrame]) -> Decimal | None:
    """Return the mark of the first cells that allow only one: `12,5` and `0.125` do, `1.250` does not."""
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


def split_units(cells: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Return each cell's number as text, and its unit or "". Both are null where it is no amount."""
    part = pl.col
    unit = pl.concat_str("before", "after", ignore_nulls=True)
    n_opened = part("open").is_not_null().cast(pl.Int8) + part("inner").is_not_null()
    is_amount = (
        part("number").is_not_null()
        & (n_opened == part("close").is_not_null())
        & (part("before").is_null() | part("after").is_null())
        & ~unit.is_in(_NO_UNITS)
    )
    minus = pl.when(n_opened > 0).then(pl.lit("-"))  # as accountants write
    sign = pl.concat_str(minus, "sign", ignore_nulls=True)
    parts = cells.str.extract_groups(_AMOUNT).struct.unnest()
    amounts, units = parts.select(
        number=pl.when(is_amount).then(sign + part("number")), unit=pl.when(is_amount).then(unit)
    )
    return amounts, units


def usual_unit(cells: pl.Series) -> str:
    """Return the unit that most cells have, or else the empty string."""
    cells = cells.filter(cells != "0")  # zero is the same in any unit, and often has none
    _, units = split_units(cells)
    counts = units.drop_nulls().value_counts().sort("count", "unit", descending=True)
    return counts["unit"][0] if len(counts) and 2 * counts["count"][0] >= len(cells) else ""


def with_unit(numbers: pl.Series, unit: str) -> pl.Series:
    """Join numbers and a unit into text that `split_units` takes apart again."""
    if pl.Series([unit]).str.contains(f"^({_CURRENCY})$")[0]:
        return (unit + numbers).str.replace(f"{unit}-", f"-{unit}", literal=True)
    return numbers + (unit if unit in ("", "%", "‰") else f" {unit}")


def have_units(cells: pl.Series) -> bool:
    """Return whether the cells are amounts, rather than a few labels such as `4G`."""
    amounts, units = split_units(cells)
    if 2 * units.str.contains(_SYMBOL).sum() > len(cells):
        return True
    is_measured = (
        cells.n_unique() > _FEW_LABELS or (amounts.str.contains(r"[.,]") & cells.str.contains(" ")).any()
    )
    return is_measured and units.filter(units != "").n_unique() == 1 and bool(usual_unit(cells))


def flags_among_numbers(cells: pl.Series) -> pl.Series:
    """Return the flag of each cell that has one, unless no number is without: those would be units."""
    if not looks_numeric(cells.filter(cells != "0").str.strip_chars()).any():
        return cells.clear()
    letters, marks = cells.str.extract_groups(_FLAGGED).struct.unnest()
    flags = letters.fill_null(marks).drop_nulls()
    return flags.filter(~flags.is_in(_NO_UNITS))


def without_flags(cells: pl.Series, flags: Sequence[str]) -> pl.Series:
    """Drop the given flags from behind the numbers and the marks of missing values."""
    any_flag = "|".join(map(pl.escape_regex, flags))
    return cells.str.replace(rf"^(\s*(?:[-+−]?[0-9.,'’ ]*[0-9]|[:.]+))\s*(?:{any_flag})\s*$", "${1}")
