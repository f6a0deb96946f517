"""The kind of column that cells of text look like."""

import numpy as np
import polars as pl

from nearfit.io import dates, numbers, units
from nearfit.tables.columns import Kind
from nearfit.tables.levels import MISSING_TEXT, MISSING_VALUES

SAMPLE_CELLS = 1_000
FEW_LABELS, MANY_PREFIXES = 15, 4

# No program writes a number as `0031E7702` or `12E4`.
_HEXADECIMAL = r"^\s*([0-9]{2,}E[0-9]+|0[0-9]+e[0-9]+|[0-9]+[eE][0-9]{4,})\s*$"
_LONG = r"^\s*[0-9]{19,}\s*$"  # a float would merge such codes; amounts that large are round


def as_text(cells: pl.Series) -> pl.Series:
    text = cells.str.strip_chars()
    if (text.str.len_bytes() != text.str.len_chars()).any():
        text = text.str.normalize("NFC").str.replace_all("\u00a0", " ", literal=True)
    return text


def blanked(cells: pl.Series, is_missing: pl.Series) -> pl.Series:
    return cells.set(is_missing.fill_null(False), None)


def without_missing(cells: pl.Series) -> pl.Series:
    text = cells.str.strip_chars()
    return blanked(text, text.str.to_lowercase().is_in(MISSING_VALUES))


def are_missing(cells: pl.Series) -> bool:
    return cells.null_count() == len(cells) or without_missing(cells.unique()).is_null().all()


def sample_of(cells: pl.Series) -> pl.Series:
    """Cells that are not missing, from all over the column."""
    sample = without_missing(cells.gather_every(len(cells) // SAMPLE_CELLS + 1)).drop_nulls()
    if len(cells) < SAMPLE_CELLS or len(sample) > SAMPLE_CELLS // 10:
        return sample
    present = without_missing(cells).drop_nulls()
    return present.gather_every(len(present) // SAMPLE_CELLS + 1)


def likely_kind(cells: pl.Series) -> Kind:
    if not cells.head(SAMPLE_CELLS).cast(pl.Float64, strict=False).has_nulls():
        return "real"
    sample = sample_of(cells)
    if sample.is_empty():
        return "real" if as_text(cells).is_in(MISSING_TEXT).all() else "text"
    half = len(sample) / 2
    if sample.str.to_lowercase().is_in(["true", "false"]).all():
        is_logical = without_missing(cells.unique()).str.to_lowercase().is_in(["true", "false"]).all()
        return "logical" if is_logical else "text"
    if sample.str.contains(r"\d|(?i:inf)$").sum() <= half:
        return "real" if _are_numbers_and_a_marker(sample.unique()) else "text"
    if numbers.looks_numeric(sample).sum() >= half:
        return "real"
    if dates.are_dates(sample):
        return "date"
    if sample.str.contains(":", literal=True).all() and (kind := dates.clock_kind(without_missing(cells))):
        return kind
    return "real" if units.have_units(sample) else "text"


def _are_numbers_and_a_marker(distinct: pl.Series) -> bool:
    """Many numbers among which `Unknown` abounds: to be refused, not taken for categories."""
    return len(distinct) > FEW_LABELS and (~numbers.looks_numeric(distinct)).sum() <= 2


def are_codes(cells: pl.Series, values: pl.Series) -> bool:
    """Whether cells that read as numbers are labels, such as `01234`. A lone `05` among ages is not."""
    if values.dtype.is_float():
        head = values.head(SAMPLE_CELLS).to_numpy()
        if (head > np.floor(head)).any() or not cells.str.contains(f"{_LONG}|{_HEXADECIMAL}").any():
            return False
        is_long = cells.str.contains(_LONG) & ~cells.str.ends_with("000")
        has_codes = (is_long | cells.str.contains(_HEXADECIMAL)).any()
        return has_codes and not cells.str.contains_any([".", ","]).any()
    if not values.dtype.is_integer():
        return False
    digits = cells.filter(values.is_not_null())
    padded = digits.str.strip_chars_start()
    padded = padded.filter(padded.str.starts_with("0")).str.strip_chars_end().str.len_bytes()
    if not (padded > 1).any():
        return False
    return (padded > 2).any() or digits.str.strip_chars().str.len_bytes().n_unique() == 1


def are_labels(cells: pl.Series, is_word: pl.Series) -> bool:
    """Whether words among whole numbers are too regular for typos, as in `1, 2, 3+` or `1138, PC 175`."""
    words, present = cells.filter(is_word).str.strip_chars(), without_missing(cells).drop_nulls()
    if present.n_unique() <= FEW_LABELS:
        return (words.str.contains(r"[\pL+<>]") & words.is_duplicated()).all()
    prefixes = words.str.extract(r"^(\p{Lu}\D*)\d").drop_nulls()
    are_common = 20 * len(prefixes) >= len(present) and prefixes.n_unique() >= MANY_PREFIXES
    return are_common and 2 * present.n_unique() > len(present)
