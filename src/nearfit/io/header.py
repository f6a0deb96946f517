"""Where a table starts and ends among the titles, notes and totals that people put around it."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from nearfit.errors import NearfitError
from nearfit.io.options import option
from nearfit.io.source import Block, Source, is_blank

HEAD_ROWS = 200  # how far down the header is looked for
MAX_COLUMNS = 100_000

_NUMBER = re.compile(r"[-+]?[\d.,]*\d")
_TOTAL = re.compile(r"((grand )?totals?|sum|summe|gesamt|totale|totaal):?", re.IGNORECASE)


class Record(NamedTuple):
    line: int
    cells: Sequence[str]

    @property
    def n_filled(self) -> int:
        return sum(1 for cell in self.cells if cell.strip())


def usual_width(records: Iterable[Record]) -> tuple[int, int]:
    """The most common number of cells in a record, and how many records have it."""
    return Counter(len(record.cells) for record in records).most_common(1)[0]


def find_header(head: Sequence[Record], name: str, is_given: bool) -> Record:
    """The first of the filled records in `head` that is too full to be a title."""
    if is_given:
        return head[0]
    width, _ = usual_width(head)
    fullest = max(record.n_filled for record in head if len(record.cells) == width)
    header = next((record for record in head if not _is_title(record, width, fullest)), head[0])
    numbers = [cell for cell in header.cells if _NUMBER.fullmatch(cell.strip())]
    counts_columns = numbers == [str(position) for position in range(len(numbers))]  # as pandas names them
    if numbers and (header is not head[0] or (len(numbers) == header.n_filled and not counts_columns)):
        raise NearfitError(
            f"{name}: line {header.line} should name the columns, but it holds {numbers[0][:40]!r}. "
            f"Add a line of names, or give its number with {option('header_row')}."
        )
    return header


def _is_title(record: Record, width: int, fullest: int) -> bool:
    if record.cells[0].startswith("#") and len(record.cells) != width:
        return True
    has_row_labels = not record.cells[0].strip()
    return 2 * (record.n_filled + has_row_labels) <= fullest


def column_names(cells: Sequence[str], name: str) -> tuple[list[str], tuple[str, ...]]:
    """Distinct names for the columns, and those among them that only stand in for a blank."""
    if len(cells) > MAX_COLUMNS:
        raise NearfitError(f"{name} has {len(cells):,} columns. Keep at most {MAX_COLUMNS:,}.")
    names = [unicodedata.normalize("NFC", cell.strip()) for cell in cells]
    if patterns := [text for text in names if text.startswith("^") and text.endswith("$")]:
        raise NearfitError(f"{name} has a column {patterns[0][:80]!r}, which reads as a pattern. Rename it.")
    blanks = [position for position, text in enumerate(names) if not text]
    for position in blanks[1:]:
        names[position] = f"column_{position + 1}"
    if repeated := [text for text, count in Counter(names).items() if count > 1]:
        raise NearfitError(
            f"{name} has more than one column named {repeated[0][:80]!r}. Rename all but one, or, "
            f"if the names are on another line, give its number with {option('header_row')}."
        )
    return names, tuple(names[position] for position in blanks)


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
            f"Delete it, or keep it as data with {option('text', column.name)}."
        )
