"""This module finds where a table starts and ends among the titles, notes and totals around it.

It judges by the first and last rows of a text file or a sheet, before any column has a type. Only titles
and comments are passed over. Any other line that is no row of the table is refused, with the `skip_rows`
that leaves it out, because a wrong guess would lose data in silence.
"""

import re
import unicodedata
from collections import Counter, deque
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cache, cached_property
from itertools import islice, pairwise, takewhile
from typing import Literal, NamedTuple

from nearfit.errors import NearfitError, typed
from nearfit.io.options import ReadOptions
from nearfit.io.source import Block, Notes, SkippedLines, Source
from nearfit.tables.levels import MISSING_VALUES
from nearfit.tables.table import unique_name

MAX_COLUMNS = 100_000
HEAD_ROWS = 200  # how far down the header is looked for, and how far up a footer
MAX_EXTRA_HEADERS = 3  # rows of further names or units below the header
_TAIL_CELLS = 2**20  # of a wide table, fewer rows are kept to look for a footer

CellType = Literal["missing", "number", "date", "word"]
VALUES = ("number", "date")

_NUMBER = re.compile(r"[-+−(]?[$€£¥]?[\d.,]*\d\.?([eE][-+]?\d+)?( ?[%€)])?")
_DATE = re.compile(r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4}([ T]\d.*)?|\d\d?:\d\d(:\d\d)?")
_MISSING = frozenset(MISSING_VALUES)
_YEAR = re.compile(r"(1[89]|20)\d\d|2100")
_HEADING = re.compile(r"[^\W\d]|[({\[%°$€£¥]")  # how a name or a unit starts, unlike `810 b` or `:`
_TOTAL = re.compile(r"((grand )?totals?|sum|summe|gesamt|totale|totaal):?", re.IGNORECASE)
_NOTE = re.compile(r"[^\W\d][\w ()]{2,30}:(\s|$)|[*†©]+ ?\w")  # `Source: ...`, `* Provisional`


class Record(NamedTuple):
    """A record holds the cells of one row, whether that is a title, the header or data."""

    line: int
    cells: Sequence[str]
    n_lines: int = 1  # more if a cell of a text file has line breaks

    @property
    def lines(self) -> range:
        return range(self.line, self.line + self.n_lines)

    @property
    def n_filled(self) -> int:
        return len(self.cells) - [*map(str.strip, self.cells)].count("")

    @property
    def first_filled(self) -> tuple[int, str]:
        """Return the position and the text of the first cell that is not blank."""
        filled = ((position, cell.strip()) for position, cell in enumerate(self.cells) if cell.strip("- "))
        return next(filled, (0, ""))


def cell_type(cell: str, missing: Collection[str] = ()) -> CellType:
    cell = cell.strip()
    if cell.lower() in _MISSING or cell in missing:
        return "missing"
    if _DATE.fullmatch(cell):
        return "date"
    return "number" if _NUMBER.fullmatch(cell) else "word"


def has_values(record: Record) -> bool:
    """Return whether any cell is a number or a date."""
    return any(cell_type(cell) in VALUES for cell in record.cells)


def lines_of(records: Iterable[Record]) -> list[int]:
    return [line for record in records for line in record.lines]


def usual_width(records: Iterable[Record]) -> tuple[int, int]:
    """Return the most common number of cells in a record, and how many records have it."""
    return Counter(len(record.cells) for record in records).most_common(1)[0]


def is_comment(cells: Sequence[str], width: int) -> bool:
    """Return whether a line below the header is a comment. `#1` and `#FF0000` may start a row."""
    if not cells or not cells[0].startswith("#"):
        return False
    if len(cells) != width:
        return not cells[0][1:2].isdigit()
    return cells[0].startswith("# ") and all(cell_type(cell) not in VALUES for cell in cells)


def without_comments(records: Sequence[Record]) -> Sequence[Record]:
    """Drop the records that start with `#`, unless nearly all do. This rule needs no header."""
    plain = [record for record in records if not record.cells[0].startswith("#")]
    return plain if len(plain) > 1 else records


class ColumnSample:
    """A column sample holds one column's cells in the first rows."""

    def __init__(self, rows: Sequence[Record], position: int, missing: Collection[str] = ()) -> None:
        self._rows = rows
        self._position = position
        self._missing = missing

    @cached_property
    def cells(self) -> list[str]:
        return [row.cells[self._position].strip() for row in self._rows if self._position < len(row.cells)]

    @cached_property
    def usual_type(self) -> CellType:
        counts = Counter(cell_type(cell, self._missing) for cell in self.cells)
        del counts["missing"]
        return counts.most_common(1)[0][0] if counts else "missing"

    @property
    def has_few_levels(self) -> bool:
        return self.usual_type == "word" and 2 * len(set(self.cells)) <= len(self.cells)


class Head(NamedTuple):
    """The head of a table is its first records, divided at the header."""

    titles: list[Record]
    header: Record
    rows: list[Record]


def find_header(records: Sequence[Record], options: ReadOptions, notes: Notes) -> Head:
    """Take for the header the first record that is too full to be a title.

    With `header_row=0`, the header is a record of made-up names on the line above the first row.
    """
    width, _ = usual_width(without_comments(records))
    if options.header_row == 0:
        first = next((record for record in records if not is_comment(record.cells, width)), records[-1])
        header = Record(first.line - 1, [f"column_{position + 1}" for position in range(width)])
    elif options.header_row:
        header = records[0]
    else:
        header = _likeliest_header(records, width, options)
    titles = [record for record in records if record.line < header.line]
    if titles and options.header_row is None:
        notes.add(f"skipped {len(titles)} line{'s' * (len(titles) > 1)} above the header")
    below = (row for row in records if row.line > header.line and not is_comment(row.cells, width))
    rows = [row for row in below if "".join(row.cells).strip("- ")]  # dashes rule off a header
    return Head(titles, header, rows)


def _likeliest_header(records: Sequence[Record], width: int, options: ReadOptions) -> Record:
    fullest = max(record.n_filled for record in records if len(record.cells) == width)
    full = [record for record in records if not _is_title(record, width, fullest)] or records
    header = _past_comments(full, options.missing)
    position = records.index(header)
    if position == 0:
        return header
    # The upper of two rows of names may be as sparse as a title, and is all that is left once the lower
    # one is skipped.
    above = records[position - 1]
    is_lower_skipped = any(above.lines.stop in lines for lines in options.skip_rows)
    if not (is_lower_skipped and above.n_filled > 1 and len(above.cells) == width):
        return header
    has_plain_values = has_values(header) and not any(map(_YEAR.fullmatch, header.cells))
    is_data = has_plain_values or _sign_of_data(header, records[position + 1 :], options.missing) is not None
    return above if is_data else header


def _is_title(record: Record, width: int, fullest: int) -> bool:
    if record.cells[0].startswith("#") and len(record.cells) != width:
        return True
    has_row_labels = not record.cells[0].strip()
    return 2 * (record.n_filled + has_row_labels) <= fullest


def _past_comments(full: Sequence[Record], missing: Collection[str]) -> Record:
    """Return the first record, unless it starts with `#` and a row of words and one with values follow."""
    plain = [record for record in full if not record.cells[0].startswith("#")]
    if len(plain) < 2 or plain[0] is full[0]:
        return full[0]
    first, second = ({cell_type(cell, missing) for cell in record.cells} for record in plain[:2])
    return plain[0] if first == {"word"} and not second.isdisjoint(VALUES) else full[0]


def check_header(head: Head, name: str, options: ReadOptions, skipped: SkippedLines) -> None:
    """Refuse data that would pass for names, and further rows of names that would pass for data."""
    if options.header_row is not None:
        return
    titles, header, rows = head
    if titles and _names_the_blanks_of(titles[-1], header, rows):
        lower = [header, *_extra_headers(header, rows, options.missing)]
        raise NearfitError(
            f"{name}: lines {titles[-1].line} and {header.line} both name columns. Join them into one row, "
            f"or keep the first with {skipped.remedy(lines_of(lower))} "
            f"and {typed('header_row', titles[-1].line)}. "
            f"If the first is a title, give {typed('header_row', header.line)}.",
            option="skip_rows",
        )
    if (cell := _sign_of_data(header, rows, options.missing)) is not None:
        raise NearfitError(
            f"{name}: line {header.line} should name the columns, but it holds {cell[:40]!r}, like a row. "
            f"If the file has no header, give {without_header(titles, skipped)}. "
            f"If these are the names, give {typed('header_row', header.line)}.",
            option="header_row",
        )
    repeats = [row for row in rows if row.cells == header.cells and len(row.cells) > 1]
    if extra := _extra_headers(header, rows, options.missing) + repeats:
        raise NearfitError(
            f"{name}, line {extra[0].line}: this looks like a second row of names or units. "
            f"Leave {'it' if len(extra) == 1 else 'such rows'} out with {skipped.remedy(lines_of(extra))}. "
            f"If it is data, give {typed('header_row', header.line)}.",
            option="skip_rows",
        )


def without_header(above: Sequence[Record], skipped: SkippedLines) -> str:
    """Spell the options that read a table without names, and leave out the records above its rows."""
    lines = lines_of(record for record in above if not record.cells[0].startswith("#"))
    return f"{skipped.remedy(lines)} and {typed('header_row', 0)}" if lines else typed("header_row", 0)


def _names_the_blanks_of(upper: Record, header: Record, rows: Sequence[Record]) -> bool:
    """Return whether what seemed a title names a column that the header right below it leaves blank."""
    is_adjacent = upper.lines.stop == header.line and len(upper.cells) == len(header.cells)
    if not is_adjacent or upper.n_filled < 2 or upper.cells[0].startswith("#"):
        return False
    return any(
        above.strip() and not cell.strip() and any(ColumnSample(rows, position).cells)
        for position, (above, cell) in enumerate(zip(upper.cells, header.cells))
    )


def _sign_of_data(header: Record, rows: Sequence[Record], missing: Collection[str]) -> str | None:
    """Return a cell that is like those below it, if such cells outnumber the words above values."""
    cells = [cell.strip() for cell in header.cells]
    others = [row for row in rows if row.cells != header.cells]  # as where files were joined
    alike: list[tuple[str, ColumnSample]] = []
    recurring: list[str] = []
    n_named = 0
    for position, cell in enumerate(cells):
        own_type = cell_type(cell, missing)
        below = ColumnSample(others, position, missing)
        if own_type in VALUES and below.usual_type in (own_type, "missing"):
            alike.append((cell, below))
        elif own_type == "word" and cell in below.cells:
            recurring.append(cell)
        elif own_type != "missing" and below.usual_type in VALUES:
            n_named += 1
            if 2 * n_named >= len(cells):
                return None
    if len(alike) + len(recurring) <= n_named:
        return None
    if not alike:
        return recurring[0] if 2 * len(recurring) > header.n_filled else None
    is_led_by_name = cell_type(cells[0]) not in VALUES
    return None if not recurring and _numbers_are_names(alike, is_led_by_name) else alike[0][0]


def _numbers_are_names(columns: Sequence[tuple[str, ColumnSample]], is_led_by_name: bool) -> bool:
    """Return whether numbers are years, pandas' 0, 1, 2, or an even scale such as wavelengths."""
    cells = [cell for cell, _ in columns]
    try:
        numbers = [float(cell) for cell in cells]
    except ValueError:
        return False
    is_monotonic = sorted(set(numbers)) in (numbers, numbers[::-1])
    if is_monotonic and all(map(_YEAR.fullmatch, cells)):
        return not all(_YEAR.fullmatch(cell) for _, below in columns for cell in below.cells[:1])
    if cells == [str(position) for position in range(len(cells))]:
        is_new = not any(cell in below.cells for cell, below in columns)
        return len(numbers) > 2 or (is_new and (len(numbers) == 2 or is_led_by_name))
    steps = {float(f"{b - a:.3g}") for a, b in pairwise(numbers)}
    return len(steps) == 1 and 0 not in steps and len(numbers) >= (3 if is_led_by_name else 6)


def _extra_headers(header: Record, rows: Sequence[Record], missing: Collection[str]) -> list[Record]:
    """Return the first rows, as far as they hold further names or units.

    One of them must show two signs of that: one sign alone may be a rare class or a missing value.
    """
    for depth in range(min(MAX_EXTRA_HEADERS, len(rows) - 1), 0, -1):
        signs = []
        for row in reversed(rows[:depth]):
            signs.append(_signs_of_names(row, header, rows[depth:], missing))
            if signs[-1] is None:
                break
        else:
            counts = [len(found or ()) for found in signs]
            is_last_no_data = counts[0] >= 2 or "heading above values" in (signs[0] or ())
            if max(counts) >= 2 and is_last_no_data:
                return list(rows[:depth])
    return []


def _signs_of_names(
    row: Record, header: Record, rest: Sequence[Record], missing: Collection[str]
) -> set[str] | None:
    """Return the signs that a row holds names or units, or None if one of its cells is like data."""
    cells = [cell.strip() for cell in row.cells]
    sample = cache(lambda position: ColumnSample(rest, position, missing))
    # A merged cell is saved as a name followed by blanks, and the row below then names its parts.
    first_named, _ = header.first_filled
    unnamed = {
        position for position, name in enumerate(header.cells) if position > first_named and not name.strip()
    }
    lacks_label = not cells[0] and first_named == 0 and all(sample(0).cells)

    headings: list[int] = []
    years: list[int] = []
    for position, cell in enumerate(cells):
        if not cell:
            continue
        is_part_of_merged = lacks_label and (position in unnamed or position + 1 in unnamed)
        if cell_type(cell, missing) == "word" and cell not in sample(position).cells:
            headings += [position] * bool(_HEADING.match(cell))
        elif _YEAR.fullmatch(cell) and not _are_mostly_years(sample(position)):
            years.append(position)
        elif not is_part_of_merged:
            return None

    words = [cells[position] for position in headings]
    n_above_values = sum(sample(position).usual_type in VALUES for position in headings)
    has_lone_blank = any(not cell and all(sample(position).cells) for position, cell in enumerate(cells))
    is_all_headings = len(words) == row.n_filled > 1
    signs = {
        "heading above values": n_above_values > 0,
        "several headings above values": n_above_values > 1,
        "blank above a full column": has_lone_blank and not n_above_values,
        "heading above a few levels": any(sample(position).has_few_levels for position in headings),
        "repeated heading": len(set(words)) < len(words),
        "years above other numbers": len(years) > 1 or (len(years) == 1 and lacks_label),
        "names for unnamed columns": any(cells[position] for position in unnamed if position < len(cells)),
    }
    if is_all_headings and all(word[0] in "({[" for word in words):
        signs["all in brackets"] = signs["heading above values"] = True
    return {sign for sign, is_shown in signs.items() if is_shown}


def _are_mostly_years(sample: ColumnSample) -> bool:
    return 2 * sum(bool(_YEAR.fullmatch(cell)) for cell in sample.cells) >= len(sample.cells)


class Names(NamedTuple):
    """These are distinct names for the columns."""

    all: list[str]
    unnamed: tuple[str, ...]  # those that only stand in for a blank
    row_labels: tuple[str, ...]  # those of them that come before any name


def check_width(n_columns: int, name: str) -> None:
    if n_columns > MAX_COLUMNS:
        raise NearfitError(f"{name} has {n_columns:,} columns. Keep at most {MAX_COLUMNS:,}.")


def column_names(cells: Sequence[str], name: str) -> Names:
    """Make names of a header's cells, and refuse any that is repeated."""
    check_width(len(cells), name)
    names = [unicodedata.normalize("NFC", cell.strip()) for cell in cells]
    if patterns := [text for text in names if text.startswith("^") and text.endswith("$")]:
        raise NearfitError(f"{name} has a column {patterns[0][:80]!r}, which reads as a pattern. Rename it.")
    blanks = [position for position, text in enumerate(names) if not text]
    n_leading = len(list(takewhile(lambda text: not text, names)))
    taken = set(names)
    for position in blanks[1:]:
        names[position] = unique_name(f"column_{position + 1}", taken)
    if repeated := [text for text, count in Counter(names).items() if count > 1]:
        raise NearfitError(
            f"{name} has more than one column named {repeated[0][:80]!r}. Rename all but one, or, "
            f"if the names are on another line, give its number with {typed('header_row')}.",
            column=repeated[0],
        )
    return Names(names, tuple(names[position] for position in blanks), tuple(names[:n_leading]))


def refusing_footers(source: Source, text_columns: Collection[str]) -> Iterator[Block]:
    """Yield the source's blocks, and then refuse last rows that hold totals or notes.

    A total would pass for a huge observation, and a note for a row of missing values.
    """
    tail: deque[Block] = deque()
    for block in source.blocks():
        if len(block.cells) and block.cells.width > 1:
            tail.append(block)
            enough_rows = min(HEAD_ROWS, _TAIL_CELLS // block.cells.width)
            while sum(len(each.cells) for each in tail) - len(tail[0].cells) >= enough_rows:
                tail.popleft()
        yield block
    if tail:
        _check_last_rows(source, tail, text_columns)


def _check_last_rows(source: Source, tail: Sequence[Block], text_columns: Collection[str]) -> None:
    assert source.skipped is not None
    last = next(_records_upwards(source, tail))
    if not (_may_be_note(last, len(last.cells)) or _TOTAL.fullmatch(last.first_filled[1])):
        return
    records = list(islice(_records_upwards(source, tail), HEAD_ROWS))[::-1]
    start = _start_of_notes(records, source.skipped)
    what = "a note below the table"
    position, label = records[start - 1].first_filled
    if _TOTAL.fullmatch(label) and sum((b.cells.to_series(position) == label).sum() for b in tail) <= 1:
        start, what = start - 1, "a row of totals"
    if start == len(records):
        return
    line = records[start].line
    position, label = records[start].first_filled
    column = tail[0].cells.columns[position]
    if column not in text_columns:
        raise NearfitError(
            f"{source.place(line)}: {label[:60]!r} looks like {what}. "
            f"Leave it out with {source.skipped.remedy(footer_start=line)}, "
            f"or keep it as data with {typed('text', [*text_columns, column])}.",
            option="skip_rows",
        )


def _records_upwards(source: Source, blocks: Sequence[Block]) -> Iterator[Record]:
    for block in reversed(blocks):
        for row in reversed(range(len(block.cells))):
            lines = source.lines_of(block, row)
            yield Record(lines.start, [cell or "" for cell in block.cells.row(row)], len(lines))


def _may_be_note(record: Record, fullest: int) -> bool:
    is_sparse = 2 * record.n_filled <= fullest
    return is_sparse or bool(_NOTE.match(record.first_filled[1]))


def _start_of_notes(records: Sequence[Record], skipped: SkippedLines) -> int:
    """Return the position of the first record of the closing notes, or the number of records if none is.

    Notes are words that stand apart from the rows, by an empty line or by a form such as `Source: ...`.
    """

    def follows_empty_line(position: int) -> bool:
        end_of_previous = skipped.position_of(records[position - 1].lines[-1])
        return skipped.position_of(records[position].line) > end_of_previous + 1

    fullest = max(record.n_filled for record in records)
    n_rows = len(records)
    while n_rows and _may_be_note(records[n_rows - 1], fullest):
        n_rows -= 1
    if not n_rows:
        return len(records)
    is_double_spaced = n_rows > 1 and all(map(follows_empty_line, range(1, n_rows)))
    rows_look_like_notes = any(_NOTE.match(record.first_filled[1]) for record in records[:n_rows])
    for position in range(n_rows, len(records)):
        record = records[position]
        is_set_apart = follows_empty_line(position) and not is_double_spaced
        has_note_form = bool(_NOTE.match(record.first_filled[1])) and not rows_look_like_notes
        if is_set_apart and (has_note_form or not has_values(record)):
            return position
        if has_note_form and record.n_filled == 1:
            return position
    return len(records)
