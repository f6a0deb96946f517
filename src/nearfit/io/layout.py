"""This module finds where a table starts and ends among the titles, notes and totals around it."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import pairwise, takewhile
from typing import Literal, NamedTuple

from nearfit.errors import NearfitError, typed
from nearfit.io.options import ReadOptions
from nearfit.io.source import Block, Notes, Source, is_blank
from nearfit.tables.levels import MISSING_VALUES
from nearfit.tables.table import unique_name

HEAD_ROWS = 200  # how far down the header is looked for

Look = Literal["missing", "number", "date", "word"]
VALUES = ("number", "date")

_NUMBER = re.compile(r"[-+−(]?[$€£¥]?[\d.,]*\d\.?([eE][-+]?\d+)?( ?[%€)])?")
_DATE = re.compile(r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4}([ T]\d.*)?|\d\d?:\d\d(:\d\d)?")
_MISSING = frozenset(MISSING_VALUES)


class Record(NamedTuple):
    line: int
    cells: Sequence[str]

    @property
    def n_filled(self) -> int:
        return len(self.cells) - [*map(str.strip, self.cells)].count("")


def look_of(cell: str, missing: Collection[str] = ()) -> Look:
    cell = cell.strip()
    if cell.lower() in _MISSING or cell in missing:
        return "missing"
    return "date" if _DATE.fullmatch(cell) else "number" if _NUMBER.fullmatch(cell) else "word"


def usual_width(records: Iterable[Record]) -> tuple[int, int]:
    """The most common number of cells in a record, and how many records have it."""
    return Counter(len(record.cells) for record in records).most_common(1)[0]


def is_comment(cells: Sequence[str], width: int) -> bool:
    """For a line below the header. `#1` and `#FF0000` may start a row."""
    if not cells or not cells[0].startswith("#"):
        return False
    if len(cells) != width:
        return not cells[0][1:2].isdigit()
    return cells[0].startswith("# ") and all(look_of(cell) not in VALUES for cell in cells)


def without_comments(records: Sequence[Record]) -> Sequence[Record]:
    """By a rule that needs no header: unless most lines start so, those that start with `#` do not count."""
    plain = [record for record in records if not record.cells[0].startswith("#")]
    return plain if len(plain) > 1 else records


class Below:
    """The cells under one cell of a header."""

    def __init__(self, rows: Sequence[Record], position: int, missing: Collection[str] = ()) -> None:
        self._rows, self._position, self._missing = rows, position, missing

    @cached_property
    def cells(self) -> list[str]:
        return [row.cells[self._position].strip() for row in self._rows if self._position < len(row.cells)]

    @cached_property
    def looks(self) -> Counter[Look]:
        return Counter(look for cell in self.cells if (look := look_of(cell, self._missing)) != "missing")

    @property
    def look(self) -> Look:
        return self.looks.most_common(1)[0][0] if self.looks else "missing"

    @property
    def has_few_levels(self) -> bool:
        return self.look == "word" and 2 * len(set(self.cells)) <= len(self.cells)


MAX_COLUMNS = 100_000

_YEAR = re.compile(r"(1[89]|20)\d\d|2100")
_TOTAL = re.compile(r"((grand )?totals?|sum|summe|gesamt|totale|totaal):?", re.IGNORECASE)


class Names(NamedTuple):
    """Distinct names for the columns."""

    all: list[str]
    unnamed: tuple[str, ...]  # those that only stand in for a blank
    row_labels: tuple[str, ...]  # those of them that come before any name


def find_header(head: Sequence[Record], options: ReadOptions, notes: Notes) -> tuple[Record, list[Record]]:
    """The first record that is too full to be a title, and the rows below it.

    With `header_row=0`, the header is a record of made-up names on the line above the first row.
    """
    width, _ = usual_width(without_comments(head))
    if options.header_row == 0:
        first = next(record for record in head if not is_comment(record.cells, width) or record is head[-1])
        header = Record(first.line - 1, [f"column_{position + 1}" for position in range(width)])
    elif options.header_row:
        header = head[0]
    else:
        fullest = max(record.n_filled for record in head if len(record.cells) == width)
        full = [record for record in head if not _is_title(record, width, fullest)] or head
        header = _past_comments(full, options.missing)
    if n_titles := sum(record.line < header.line for record in head) * (options.header_row is None):
        notes.add(f"skipped {n_titles} line{'s' * (n_titles > 1)} above the header")
    below = (row for row in head if row.line > header.line and not is_comment(row.cells, width))
    return header, [row for row in below if "".join(row.cells).strip("- ")]  # dashes rule off a header


def _is_title(record: Record, width: int, fullest: int) -> bool:
    if record.cells[0].startswith("#") and len(record.cells) != width:
        return True
    has_row_labels = not record.cells[0].strip()
    return 2 * (record.n_filled + has_row_labels) <= fullest


def _past_comments(full: Sequence[Record], missing: Collection[str]) -> Record:
    """A header may start with `#`, but not if a row of words follows it, and then one with values."""
    plain = [record for record in full if not record.cells[0].startswith("#")]
    if len(plain) < 2 or plain[0] is full[0]:
        return full[0]
    first, second = ({look_of(cell, missing) for cell in record.cells} for record in plain[:2])
    return plain[0] if first == {"word"} and not second.isdisjoint(VALUES) else full[0]


def check_header(header: Record, rows: Sequence[Record], name: str, options: ReadOptions) -> None:
    """Refuse data that would pass for names, and a second row of names that would pass for data."""
    if options.header_row is not None:
        return
    if (cell := _sign_of_data(header, rows, options.missing)) is not None:
        raise NearfitError(
            f"{name}: line {header.line} should name the columns, but it holds {cell[:40]!r}, like a row. "
            f"If the file has no header, give {typed('header_row', 0)}. "
            f"If these are the names, give {typed('header_row', header.line)}.",
            option="header_row",
        )
    second = next((row for row in rows if row.cells == header.cells and len(row.cells) > 1), None)
    if len(rows) > 1 and _is_second_header(rows[0], rows[1:], options.missing):
        second = rows[0]
    if second:
        raise NearfitError(
            f"{name}, line {second.line}: this looks like a second row of names or units. "
            f"Delete it, or keep it as data with {typed('header_row', header.line)}.",
            option="header_row",
        )


def _sign_of_data(header: Record, rows: Sequence[Record], missing: Collection[str]) -> str | None:
    """A cell that is like those below it, if such cells outnumber the words that stand above values."""
    cells = [cell.strip() for cell in header.cells]
    others = [row for row in rows if row.cells != header.cells]  # as where files were joined
    alike, recurring, n_named = list[tuple[str, Below]](), list[str](), 0
    for position, cell in enumerate(cells):
        look, below = look_of(cell, missing), Below(others, position, missing)
        if look in VALUES and below.look in (look, "missing"):
            alike.append((cell, below))
        elif look == "word" and cell in below.cells:
            recurring.append(cell)
        elif look != "missing" and below.look in VALUES:
            n_named += 1
            if 2 * n_named >= len(cells):
                return None
    if len(alike) + len(recurring) <= n_named:
        return None
    if not alike:
        return recurring[0] if 2 * len(recurring) > header.n_filled else None
    is_led_by_name = look_of(cells[0]) not in VALUES
    return None if not recurring and _number_the_columns(alike, is_led_by_name) else alike[0][0]


def _number_the_columns(columns: Sequence[tuple[str, Below]], is_led_by_name: bool) -> bool:
    """Whether numbers are names: years, pandas' 0, 1, 2, or an even scale such as wavelengths."""
    try:
        numbers = [float(cell) for cell, _ in columns]
    except ValueError:
        return False
    steps = {float(f"{b - a:.3g}") for a, b in pairwise(numbers)}
    if all(_YEAR.fullmatch(cell) for cell, _ in columns) and sorted(set(numbers)) in (numbers, numbers[::-1]):
        return not all(_YEAR.fullmatch(cell) for _, below in columns for cell in below.cells[:1])
    if [cell for cell, _ in columns] == [str(position) for position in range(len(columns))]:
        is_new = not any(cell in below.cells for cell, below in columns)
        return len(numbers) > 2 or (is_new and (len(numbers) == 2 or is_led_by_name))
    return len(steps) == 1 and 0 not in steps and len(numbers) >= (3 if is_led_by_name else 6)


def _is_second_header(row: Record, rest: Sequence[Record], missing: Collection[str]) -> bool:
    """Words that occur nowhere below, with two more signs: one alone may be a rare class or a gap."""
    words, has_gap, is_stray = list[str](), False, False
    for position, cell in enumerate(cell.strip() for cell in row.cells):
        look, below = look_of(cell, missing), Below(rest, position, missing)
        if cell and (look != "word" or cell in below.cells):
            return False
        words += [cell] * bool(cell)
        has_gap |= below.look in VALUES if cell else all(below.cells)
        is_stray |= bool(cell) and below.has_few_levels
    return has_gap + is_stray + (len(set(words)) < len(words)) >= 2


def check_width(n_columns: int, name: str) -> None:
    if n_columns > MAX_COLUMNS:
        raise NearfitError(f"{name} has {n_columns:,} columns. Keep at most {MAX_COLUMNS:,}.")


def column_names(cells: Sequence[str], name: str) -> Names:
    check_width(len(cells), name)
    names = [unicodedata.normalize("NFC", cell.strip()) for cell in cells]
    if patterns := [text for text in names if text.startswith("^") and text.endswith("$")]:
        raise NearfitError(f"{name} has a column {patterns[0][:80]!r}, which reads as a pattern. Rename it.")
    blanks, taken = [position for position, text in enumerate(names) if not text], set(names)
    n_leading = len(list(takewhile(lambda text: not text, names)))
    for position in blanks[1:]:
        names[position] = unique_name(f"column_{position + 1}", taken)
    if repeated := [text for text, count in Counter(names).items() if count > 1]:
        raise NearfitError(
            f"{name} has more than one column named {repeated[0][:80]!r}. Rename all but one, or, "
            f"if the names are on another line, give its number with {typed('header_row')}.",
            column=repeated[0],
        )
    return Names(names, tuple(names[position] for position in blanks), tuple(names[:n_leading]))


def refusing_totals(source: Source, text_columns: Collection[str]) -> Iterator[Block]:
    """The source's blocks, unless the last row is one of totals, which would pass for a huge observation."""
    last = None
    for block in source.blocks():
        last = block if len(block.cells) else last
        yield block
    if last is None or last.cells.width == 1:
        return
    column, cell = next((c, c[-1]) for c in last.cells if not is_blank(c.tail(1))[0])
    if _TOTAL.fullmatch(cell.strip()) and (column == cell).sum() == 1 and column.name not in text_columns:
        raise NearfitError(
            f"{source.place(last.lines[-1])}: {cell!r} looks like a row of totals. "
            f"Delete it, or keep it as data with {typed('text', [column.name])}."
        )
