"""From cells of text to typed columns.

A column is of the kind that most of its cells are, or that a model says it is, and then every cell must be.
What a cell leaves open (the decimal mark, the order of day and month) is settled once, from the top of the
file, so that no batch is read differently from another.
"""

from functools import cached_property

import polars as pl

from nearfit.arrays import Ints
from nearfit.errors import NearfitError
from nearfit.io import dates, numbers
from nearfit.io.options import DateOrder, Decimal, ReadOptions, option
from nearfit.io.source import Source
from nearfit.tables.columns import CALENDAR, Kind, ReadKind
from nearfit.tables.levels import LOGICALS, MISSING_TEXT, MISSING_VALUES

SAMPLE_CELLS = 1_000
FEW_LABELS, MANY_PREFIXES = 15, 4


class CellReader:
    """Types the columns of one source, block after block."""

    def __init__(self, source: Source, options: ReadOptions) -> None:
        self._source, self._options = source, options
        self._orders: dict[str, DateOrder | None] = {}

    def read(self, cells: pl.Series, lines: Ints, kind: ReadKind | None) -> pl.Series:
        """One column as `kind`, or as the kind that it looks like."""
        if kind == "verbatim":
            return cells.cast(pl.String).str.strip_chars().replace("", None)
        if cells.name in self._options.text and kind is None:
            return _as_text(cells.cast(pl.String))
        if cells.dtype != pl.String:
            return cells
        if self._source.has_types and kind in (None, "text", "category", "ordered"):
            return cells
        wanted = kind or _likely_kind(cells)
        if wanted in ("text", "category", "ordered"):
            return _as_text(cells)
        values, is_bad = self._parse(cells, lines, wanted)
        if is_bad.any():
            if kind is None and values.dtype.is_integer() and _are_labels(cells, is_bad):
                return _as_text(cells)
            raise self._refusal(cells, lines, is_bad, wanted, is_inferred=kind is None)
        if kind is None and values.dtype.is_integer() and _are_codes(cells.filter(values.is_not_null())):
            return _as_text(cells)
        if kind in ("real", "duration", "datetime"):
            values = values.cast(pl.Datetime("us") if kind == "datetime" else pl.Float64)
        return values.alias(cells.name)

    @cached_property
    def decimal(self) -> Decimal:
        return self._certain_decimal or ("," if self._source.separator == ";" else ".")

    @cached_property
    def _certain_decimal(self) -> Decimal | None:
        if self._source.separator is None:  # a workbook's own numbers come with a point
            return None
        if self._options.decimal:
            return self._options.decimal
        found = numbers.find_decimal(block.cells for block in self._source.blocks())
        # Between commas, "1,2" is as likely a list as a number.
        return None if found == self._source.separator else found

    def _parse(self, cells: pl.Series, lines: Ints, kind: Kind) -> tuple[pl.Series, pl.Series]:
        """The values, and whether each cell is neither a value nor missing."""
        if kind not in (*CALENDAR, "logical", "time"):
            plain = numbers.cast_plain(cells)  # which is all the work for a clean column
            is_whole = not plain.has_nulls() or _are_missing(cells.filter(plain.is_null()))
            if is_whole and (plain.dtype.is_integer() or self._has_points):
                return plain, pl.Series([False])
        cells = _without_missing(cells)
        if kind == "logical":
            values = cells.str.to_lowercase().replace_strict(LOGICALS, default=None, return_dtype=pl.Boolean)
        elif kind == "time":
            values = dates.parse_times(cells)
        elif kind in CALENDAR:
            values = dates.parse_moments(cells, self._date_order(cells, lines))
        else:
            values = numbers.parse_numbers(cells, self.decimal, self._certain_decimal is not None)
        return values, values.is_null() & cells.is_not_null()

    @property
    def _has_points(self) -> bool:
        if self._source.separator == ",":  # known without looking
            return self._options.decimal != ","
        return self.decimal == "."

    def _date_order(self, cells: pl.Series, lines: Ints) -> DateOrder:
        name = cells.name
        if self._options.date_order or not dates.is_year_last(cells).any():
            return self._options.date_order or "dmy"
        if name not in self._orders:
            self._orders[name] = dates.find_order(block.cells[name] for block in self._source.blocks())
        if self._orders[name] is None and (is_open := dates.needs_order(cells)).any():
            raise NearfitError(
                f"{self._cell_at(cells, lines, is_open)}, and no date in it shows whether the day or the "
                f"month comes first. Say which with {option('date_order', 'dmy')} or 'mdy'."
            )
        return self._orders[name] or "dmy"

    def _cell_at(self, cells: pl.Series, lines: Ints, is_bad: pl.Series) -> str:
        row = is_bad.arg_true()[0]
        return f"{self._source.place(lines[row])}: column {cells.name!r} has {cells[row][:60]!r}"

    def _refusal(
        self, cells: pl.Series, lines: Ints, is_bad: pl.Series, kind: Kind, is_inferred: bool
    ) -> NearfitError:
        first = cells.filter(is_bad).head(1).str.strip_chars()
        noun, remedy = "a number", "Correct it or leave it empty."
        if kind in CALENDAR:
            noun, remedy = "a valid date", "Write it like 2024-01-31 or leave it empty."
            if dates.is_year_last(first)[0]:
                remedy += f" If day and month were mixed up, give {option('date_order')}."
        elif kind in ("logical", "time"):
            noun = "TRUE or FALSE" if kind == "logical" else "a time of day"
        elif numbers.looks_numeric(first)[0] and self._source.separator:
            noun, remedy = (
                "clearly a number",
                f"Correct it, or give the decimal mark with {option('decimal')}.",
            )
        elif numbers.looks_numeric(first)[0]:
            noun, remedy = "stored as a number", "Convert such cells from text to numbers."
        elif numbers.have_units(first) or numbers.have_units(_sample(cells)):
            noun, remedy = "a plain number", "Remove the unit or symbol."
        if is_bad[0] and is_bad.sum() == 1 and not first.str.contains(r"\d\d")[0]:
            remedy += " If this row holds units or more names, delete it."
        if is_inferred:
            remedy += f" If the column is text, say so with {option('text', cells.name)}."
        others = ", and it is not the only one" if is_bad.sum() > 1 else ""
        return NearfitError(f"{self._cell_at(cells, lines, is_bad)}, which is not {noun}{others}. {remedy}")


def _sample(cells: pl.Series) -> pl.Series:
    """Cells that are not missing, from all over the column."""
    sample = _without_missing(cells.gather_every(len(cells) // SAMPLE_CELLS + 1)).drop_nulls()
    if len(cells) < SAMPLE_CELLS or len(sample) > SAMPLE_CELLS // 10:
        return sample
    present = _without_missing(cells).drop_nulls()
    return present.gather_every(len(present) // SAMPLE_CELLS + 1)


def _likely_kind(cells: pl.Series) -> Kind:
    if not cells.head(SAMPLE_CELLS).cast(pl.Float64, strict=False).has_nulls():
        return "real"
    sample = _sample(cells)
    if sample.is_empty():
        return "real" if _as_text(cells).is_null().all() else "text"
    half = len(sample) / 2
    if sample.str.to_lowercase().is_in(["true", "false"]).all():
        is_logical = _without_missing(cells.unique()).str.to_lowercase().is_in(["true", "false"]).all()
        return "logical" if is_logical else "text"
    if sample.str.contains(r"\d|(?i:inf)$").sum() <= half:
        return "text"
    if numbers.looks_numeric(sample).sum() >= half:
        return "real"
    if dates.looks_like_date(sample).sum() > half:
        return "date"
    if sample.str.contains(":", literal=True).all() and not dates.parse_times(sample).has_nulls():
        return "time"
    return "real" if numbers.have_units(sample) else "text"  # to be refused, not taken for categories


def _are_codes(digits: pl.Series) -> bool:
    """Whether leading zeros show integers to be labels, such as `01234`. A lone `05` among ages does not."""
    padded = digits.str.strip_chars_start()
    padded = padded.filter(padded.str.starts_with("0")).str.strip_chars_end().str.len_bytes()
    if not (padded > 1).any():
        return False
    return (padded > 2).any() or digits.str.strip_chars().str.len_bytes().n_unique() == 1


def _are_labels(cells: pl.Series, is_word: pl.Series) -> bool:
    """Whether words among whole numbers are too regular for typos, as in `1, 2, 3+` or `1138, PC 175`."""
    words, present = cells.filter(is_word).str.strip_chars(), _without_missing(cells).drop_nulls()
    if present.n_unique() <= FEW_LABELS:
        return (words.str.contains(r"[\pL+<>]") & words.is_duplicated()).all()
    prefixes = words.str.extract(r"^(\p{Lu}\D*)\d").drop_nulls()
    are_common = 20 * len(prefixes) >= len(present) and prefixes.n_unique() >= MANY_PREFIXES
    return are_common and 2 * present.n_unique() > len(present)


def _as_text(cells: pl.Series) -> pl.Series:
    text = cells.str.strip_chars()
    if (text.str.len_bytes() != text.str.len_chars()).any():
        text = text.str.normalize("NFC").str.replace_all("\u00a0", " ", literal=True)
    return text.set(text.is_in(MISSING_TEXT).fill_null(False), None)


def _without_missing(cells: pl.Series) -> pl.Series:
    text = cells.str.strip_chars()
    return text.set(text.str.to_lowercase().is_in(MISSING_VALUES).fill_null(False), None)


def _are_missing(cells: pl.Series) -> bool:
    return cells.null_count() == len(cells) or _without_missing(cells.unique()).is_null().all()
