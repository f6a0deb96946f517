"""Amounts such as `$61,200.50`, `($40.50)`, `980 €`, `45%` and `3.5 kg`."""

import polars as pl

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


def split_units(cells: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Each cell's number as text, and its unit, which may be empty. Both are null where it is no amount."""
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
    numbers, units = parts.select(
        number=pl.when(is_amount).then(sign + part("number")), unit=pl.when(is_amount).then(unit)
    )
    return numbers, units


def usual_unit(cells: pl.Series) -> str:
    """The unit that most cells have, or else nothing. Zero is the same in any unit, and often has none."""
    cells = cells.filter(cells != "0")
    _, units = split_units(cells)
    counts = units.drop_nulls().value_counts().sort("count", "unit", descending=True)
    return counts["unit"][0] if len(counts) and 2 * counts["count"][0] >= len(cells) else ""


def with_unit(numbers: pl.Series, unit: str) -> pl.Series:
    """Text that `split_units` takes apart again."""
    if pl.Series([unit]).str.contains(f"^({_CURRENCY})$")[0]:
        return (unit + numbers).str.replace(f"{unit}-", f"-{unit}", literal=True)
    return numbers + (unit if unit in ("", "%", "‰") else f" {unit}")


def have_units(cells: pl.Series) -> bool:
    """Whether the cells are amounts, rather than a few labels such as `4G`."""
    numbers, units = split_units(cells)
    if 2 * units.str.contains(_SYMBOL).sum() > len(cells):
        return True
    is_measured = (
        cells.n_unique() > _FEW_LABELS or (numbers.str.contains(r"[.,]") & cells.str.contains(" ")).any()
    )
    return is_measured and units.filter(units != "").n_unique() == 1 and bool(usual_unit(cells))
