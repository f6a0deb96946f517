"""This module turns cells of text into typed columns.

A column is of the kind that most of its cells are, or that a model says it is, and then every cell must be.
What a cell leaves open (the decimal mark, the order of day and month, a unit) is settled once, from the top
of the file, so that no batch is read differently from another.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import polars as pl

from nearfit.arrays import Ints
from nearfit.errors import NearfitError, first_few, typed
from nearfit.io import dates, numbers
from nearfit.io.options import DateOrder, Decimal, ReadOptions
from nearfit.io.source import Block, Source, categorical_in_order, holds_text
from nearfit.tables.columns import CALENDAR, Kind, ReadKind
from nearfit.tables.levels import LOGICALS, MISSING_TEXT, MISSING_VALUES, level_order, level_text

SAMPLE_CELLS = 1_000
FEW_LABELS, MANY_PREFIXES = 15, 4

# No program writes a number as `0031E7702` or `12E4`.
_HEXADECIMAL = r"^\s*([0-9]{2,}E[0-9]+|0[0-9]+e[0-9]+|[0-9]+[eE][0-9]{4,})\s*$"
_LONG = r"^\s*[0-9]{19,}\s*$"  # a float would merge such codes; amounts that large are round

_EDGE_ROWS = 10  # at either end of a block, where a faulty cell may be part of a heading or a note
_MAX_FLAGS = 50
_WORDS = ("text", "category", "ordered", "verbatim")


class CellReader:
    """A cell reader gives the columns of one source their types, block after block."""

    def __init__(self, source: Source, options: ReadOptions) -> None:
        self._source = source
        self._options = options
        self._orders: dict[str, DateOrder | None] = {}
        self._units: dict[str, str] = {}
        self._has_one_century: set[str] = set()

    def read(self, block: Block, name: str, kind: ReadKind | None, is_strict: bool = True) -> pl.Series:
        """Read a column as `kind`, or as the kind it looks like. Unless strict, a fault makes it text."""
        cells = block.cells[name]
        may_be_words = kind in (None, *_WORDS)
        is_forced_text = may_be_words and name in self._options.text and not cells.dtype.is_nested()
        if self._options.flags and cells.dtype == pl.String and kind not in _WORDS and not is_forced_text:
            cells = numbers.without_flags(cells, self._options.flags)
        cells = self._without_given_missing(cells)
        if may_be_words and name in self._source.labels:
            return self._labelled(cells, is_wanted=kind is not None)
        if is_forced_text:
            cells, kind = cells.cast(pl.String, strict=False), "verbatim"
        is_stored_as_text = self._source.has_types and name not in self._source.declared
        if cells.dtype != pl.String or (is_stored_as_text and may_be_words):
            return cells
        if kind is None and name in block.quoted_na and are_missing(cells):
            kind = "text"
        wanted = kind or self._source.declared.get(name) or likely_kind(cells)
        if wanted in ("text", "category", "ordered", "verbatim", "vector"):
            return self._as_text(cells, block, is_verbatim=wanted == "verbatim")
        try:
            values, is_bad = self._parse(cells, block.lines, wanted)
        except NearfitError:
            if is_strict:
                raise
            return self._as_text(cells, block)
        if kind is None and self._are_words(cells, values, is_bad):
            return self._as_text(cells, block)
        if is_bad.any() and is_strict:
            raise self._refusal(cells, block, is_bad, wanted, is_inferred=kind is None)
        if is_bad.any():  # so that whoever does need numbers names the cell that is at fault
            return cells.zip_with(is_bad, values.cast(pl.String, strict=False))
        if unit := self._units.get(name):
            self._source.notes.add(f"left out the unit {unit!r} of", name)
        if kind in ("real", "datetime"):
            values = values.cast(pl.Datetime("us") if kind == "datetime" else pl.Float64)
        return values.alias(name)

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

    def _without_given_missing(self, cells: pl.Series) -> pl.Series:
        """Blank the cells that `missing` names, by their text or by their value: -99 is also `-99.0`."""
        given = pl.Series(self._options.missing, dtype=pl.String)
        can_match = cells.dtype.is_numeric() or holds_text(cells)
        if given.is_empty() or not can_match:
            return cells
        text = cells.cast(pl.String).str.strip_chars()
        values = given.cast(pl.Float64, strict=False).drop_nulls().to_list()
        is_missing = text.is_in(given.to_list()) | text.cast(pl.Float64, strict=False).is_in(values)
        return blanked(cells, is_missing)

    def _labelled(self, codes: pl.Series, is_wanted: bool) -> pl.Series:
        """Replace codes by their labels, as levels in the order of the codes.

        Labels for only some values, such as the two ends of a scale, leave the column numbers.
        """
        labels = self._source.labels[codes.name]
        present = codes.drop_nulls().unique().sort().to_list()
        if not is_wanted and not all(code in labels for code in present):
            self._source.notes.add("left out the labels that only some values have in", codes.name)
            return codes
        texts = [labels.get(code, level_text(code)) for code in present]
        text = codes.replace_strict(present, texts, default=None, return_dtype=pl.String)
        if codes.name in self._source.ordinal:
            return text.cast(pl.Enum(list(dict.fromkeys(texts))))
        # All of the file's labels are listed, so that every batch has the same type.
        in_order = sorted(labels, key=level_order)
        return text.cast(categorical_in_order([labels[code] for code in in_order]))

    def _as_text(self, cells: pl.Series, block: Block, is_verbatim: bool = False) -> pl.Series:
        text = as_text(cells)
        if is_verbatim and not self._source.quotes_na:
            return blanked(text, text == "")
        is_missing = text.is_in(MISSING_TEXT)
        if cells.name in block.quoted_na:
            is_missing &= pl.Series(~np.isin(block.lines, block.quoted_na[cells.name]))
        return blanked(text, is_missing)

    def _are_words(self, cells: pl.Series, values: pl.Series, is_bad: pl.Series) -> bool:
        if self._units.get(cells.name):
            return False
        if is_bad.any() and values.dtype.is_integer():
            return are_labels(cells, is_bad)
        return are_codes(cells, values)

    def _parse(self, cells: pl.Series, lines: Ints, kind: Kind) -> tuple[pl.Series, pl.Series]:
        """Return the values, and whether each cell is neither a value nor missing."""
        if kind not in (*CALENDAR, "logical", "time") and not self._units.get(cells.name):
            plain = numbers.cast_plain(cells)  # which is all the work for a clean column
            is_whole = not plain.has_nulls() or are_missing(cells.filter(plain.is_null()))
            if is_whole and (plain.dtype.is_integer() or self._has_points):
                if cells.name not in self._units and (plain.max() or plain.min()):
                    self._units[cells.name] = ""
                return plain, pl.Series([False])
        cells = without_missing(cells)
        if kind == "logical":
            values = cells.str.to_lowercase().replace_strict(LOGICALS, default=None, return_dtype=pl.Boolean)
        elif kind == "time":
            values = dates.parse_times(cells)
        elif kind == "duration" and cells.str.contains(":", literal=True).any():
            values = dates.parse_durations(cells)
        elif kind in CALENDAR:
            self._check_century(cells, lines)
            values = dates.parse_moments(cells, self._date_order(cells, lines))
        else:
            values = self._parse_amounts(cells)
        return values, values.is_null() & cells.is_not_null()

    def _parse_amounts(self, cells: pl.Series) -> pl.Series:
        if cells.name not in self._units and (cells != "0").any():
            self._units[cells.name] = numbers.usual_unit(sample_of(cells))
        if unit := self._units.get(cells.name):
            amounts, found = numbers.split_units(cells)
            cells = blanked(amounts, (found != unit) & (cells != "0"))
        is_certain = self._certain_decimal is not None or (
            unit in numbers.WITH_POINTS and self.decimal == "."
        )
        return numbers.parse_numbers(cells, self.decimal, is_certain)

    @property
    def _has_points(self) -> bool:
        if self._source.separator == ",":  # known without looking
            return self._options.decimal != ","
        return self.decimal == "."

    def _whole_column(self, name: str) -> Iterator[pl.Series]:
        return (self._without_given_missing(block.cells[name]) for block in self._source.blocks())

    def _date_order(self, cells: pl.Series, lines: Ints) -> DateOrder:
        name = cells.name
        if self._options.date_order or not dates.is_year_last(cells).any():
            return self._options.date_order or "dmy"
        if name not in self._orders:
            self._orders[name] = dates.find_order(self._whole_column(name))
        if self._orders[name] is None and (is_open := dates.needs_order(cells)).any():
            raise NearfitError(
                f"{self._cell_at(cells, lines, is_open)}, and no date in it shows whether the day or the "
                f"month comes first. {self._remedy_for_order()}",
                option="date_order",
                column=name,
            )
        return self._orders[name] or "dmy"

    def _check_century(self, cells: pl.Series, lines: Ints) -> None:
        """Refuse two-digit years such as 39 and 40 together, which would be read a century apart."""
        if cells.name in self._has_one_century or (years := dates.short_years(cells)).is_null().all():
            return
        century = f"{dates.FIRST_YEAR} to {dates.FIRST_YEAR + 99}"
        self._source.notes.add(f"read two-digit years as {century} in", cells.name)
        if (is_near := dates.are_near_the_cut(years)).any():
            if dates.cross_the_cut(self._whole_column(cells.name)):
                raise NearfitError(
                    f"{self._cell_at(cells, lines, is_near)}, and its dates do not show their century. "
                    "Write the years with four digits.",
                    column=cells.name,
                )
            self._has_one_century.add(cells.name)

    def _cell_at(self, cells: pl.Series, lines: Ints, is_bad: pl.Series) -> str:
        row = is_bad.arg_true()[0]
        return f"{self._source.place(lines[row])}: column {cells.name!r} has {cells[row][:60]!r}"

    def _refusal(
        self, cells: pl.Series, block: Block, is_bad: pl.Series, kind: Kind, is_inferred: bool
    ) -> NearfitError:
        """Name the first cell that is not of its column's kind, and every option that may be the remedy."""
        bad = cells.filter(is_bad).str.strip_chars()
        if kind in ("real", "integer") and len(numbers.flags_among_numbers(cells)):
            noun, remedy = "a plain number", self._remedy_for_flags(block)
        else:
            noun, remedy = self._diagnosis(bad.head(1), kind)
            if not bad.head(1).str.contains(r"\d")[0] or bad.head(1).str.contains(r"^[-09/.]+$")[0]:
                markers = bad.filter(bad.str.len_chars() <= 60).unique(maintain_order=True).head(3)
                option = typed("missing", [*self._options.missing, *markers])
                remedy += f" If it means missing, say so with {option}."
        remedy += self._remedy_for_other_rows(block, is_bad)
        if is_inferred:
            remedy += f" If the column is text, say so with {typed('text', [cells.name])}."
        others = ", and it is not the only one" if len(bad) > 1 else ""
        message = f"{self._cell_at(cells, block.lines, is_bad)}, which is not {noun}{others}. {remedy}"
        return NearfitError(message, column=cells.name)

    def _remedy_for_order(self) -> str:
        return f"Give {typed('date_order', 'dmy')} or {typed('date_order', 'mdy')}."

    def _remedy_for_mixed_order(self) -> str:
        return f"If day and month were mixed up, give {typed('date_order')}."

    def _remedy_for_decimal(self) -> str:
        return f"Correct it, or give the decimal mark: {typed('decimal', '.')} or {typed('decimal', ',')}."

    def _remedy_for_flags(self, block: Block) -> str:
        """Name the flags of all columns at once, because a table that has any has them throughout."""
        found = dict.fromkeys(self._options.flags)
        markers = list(self._options.missing)
        for cells in block.cells.select(pl.col(pl.String)):
            if len(flags := numbers.flags_among_numbers(cells)):
                found |= dict.fromkeys(flags.unique(maintain_order=True))
                if ":" not in markers and cells.str.contains(r"^\s*:").any():
                    markers.append(":")
        named = list(found)[:_MAX_FLAGS]
        options = typed("flags", named) + (f" and {typed('missing', markers)}" if markers else "")
        return (
            f"Some numbers are followed by flags: {first_few(map(repr, named), 5)}. "
            f"To keep the numbers without them, give {options}. If these are units, convert the cells first."
        )

    def _remedy_for_other_rows(self, block: Block, is_bad: pl.Series) -> str:
        """Name `skip_rows` if the faulty cells are few, and stand where units or notes do."""
        rows = is_bad.arg_true().to_list()[: 2 * _EDGE_ROWS + 1]
        are_at_edges = all(row < _EDGE_ROWS or row >= len(is_bad) - _EDGE_ROWS for row in rows)
        if self._source.skipped is None or not are_at_edges or not (is_bad[0] or is_bad[-1]):
            return ""
        lines = [line for row in rows for line in self._source.lines_of(block, row)]
        option = self._source.skipped.remedy(lines)
        return f" If such a row holds units, more names or a note, leave it out with {option}."

    def _diagnosis(self, cell: pl.Series, kind: Kind) -> tuple[str, str]:
        """Return what the one cell should have been, and the remedy."""
        remedy = "Correct it or leave it empty."
        if kind in CALENDAR:
            remedy = "Write it like 2024-01-31 or leave it empty."
            if dates.is_year_last(cell)[0]:
                remedy += f" {self._remedy_for_mixed_order()}"
            return "a valid date", remedy
        if noun := {"logical": "TRUE or FALSE", "time": "a time of day", "duration": "a duration"}.get(kind):
            return noun, remedy
        amount, found = numbers.split_units(cell)
        unit = self._units.get(cell.name, "")
        if found[0] not in (None, unit):
            noun = f"an amount in {unit!r}" if unit else "a plain number"
            return noun, "Give the whole column one unit, or none."
        if not numbers.looks_numeric(amount if unit else cell)[0]:
            return "a number", remedy
        if self._source.separator:
            return "clearly a number", self._remedy_for_decimal()
        return "stored as a number", "Convert such cells from text to numbers."


def as_text(cells: pl.Series) -> pl.Series:
    """Strip the cells, and normalise their accents and no-break spaces."""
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
    """Return some cells that are not missing, from all over the column."""
    sample = without_missing(cells.gather_every(len(cells) // SAMPLE_CELLS + 1)).drop_nulls()
    if len(cells) < SAMPLE_CELLS or len(sample) > SAMPLE_CELLS // 10:
        return sample
    present = without_missing(cells).drop_nulls()
    return present.gather_every(len(present) // SAMPLE_CELLS + 1)


def likely_kind(cells: pl.Series) -> Kind:
    """Return the kind of column that a sample of the cells looks like."""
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
        are_numbers = _are_numbers_and_a_marker(sample.unique()) or _are_flagged_numbers(sample)
        return "real" if are_numbers else "text"
    if numbers.looks_numeric(sample).sum() >= half:
        return "real"
    if dates.are_dates(sample):
        return "date"
    if sample.str.contains(":", literal=True).all() and (kind := dates.clock_kind(without_missing(cells))):
        return kind
    return "real" if numbers.have_units(sample) or _are_flagged_numbers(sample) else "text"


def _are_numbers_and_a_marker(distinct: pl.Series) -> bool:
    """Return whether cells are many numbers and a word such as `Unknown`, which are no categories."""
    return len(distinct) > FEW_LABELS and (~numbers.looks_numeric(distinct)).sum() <= 2


def _are_flagged_numbers(cells: pl.Series) -> bool:
    """Return whether the cells are all numbers, with and without flags, or colons for missing ones."""
    cells = cells.filter(cells != ":")
    n_flagged = len(numbers.flags_among_numbers(cells))
    return n_flagged > 0 and n_flagged + numbers.looks_numeric(cells).sum() == len(cells)


def are_codes(cells: pl.Series, values: pl.Series) -> bool:
    """Return whether cells that read as numbers are codes, such as `01234`. A lone `05` among ages is not."""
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
    """Return whether words among whole numbers are too regular for typos, like `3+` or `PC 175`."""
    words = cells.filter(is_word).str.strip_chars()
    present = without_missing(cells).drop_nulls()
    if present.n_unique() <= FEW_LABELS:
        return (words.str.contains(r"[\pL+<>]") & words.is_duplicated()).all()
    prefixes = words.str.extract(r"^(\p{Lu}\D*)\d").drop_nulls()
    are_common = 20 * len(prefixes) >= len(present) and prefixes.n_unique() >= MANY_PREFIXES
    return are_common and 2 * present.n_unique() > len(present)
