"""The one description of what a result shows: a list of lines and tables.

`as_text` lays it out for a terminal, and `nearfit.presentation.notebook` as HTML. Both make users' text safe
to show, so a description holds it as it came.
"""

import textwrap
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from nearfit.tables.formatting import align, harmless

_LONGEST_BAR = 24
_NOTE_WIDTH = 80


@dataclass(frozen=True)
class Heading:
    """A line that names or sums up what follows it."""

    text: str


@dataclass(frozen=True)
class Note:
    """A paragraph that is wrapped in text too, where other lines are left to the terminal."""

    text: str


@dataclass(frozen=True)
class Tabbed:
    """A line whose phrases are set apart by tabs."""

    phrases: Sequence[str]


@dataclass(frozen=True)
class Legend:
    """A line that explains the marks in the table above it. In text, R's short rule comes between them."""

    text: str


@dataclass(frozen=True)
class Bar:
    """A cell that is drawn as a bar, whose `length` is from 0 to 1."""

    length: float


@dataclass(frozen=True)
class PrintedTable:
    """A table whose numbers are already written out.

    If the first column is set left, it labels the rows.
    """

    rows: Sequence[Sequence[str | Bar]]
    headings: Sequence[Sequence[str]] = ()  # the rows above the others
    left: Collection[int] = (0,)  # the columns that are set left; the rest are set right
    best: int | None = None  # the row that stands out in HTML
    omitted: str = ""  # a last line, which says what there was no room for
    gap: int = 2  # the spaces between columns, in text
    indent: int = 2  # the spaces before each line, in text


# A string is a line, and an empty one parts two sections.
Block: TypeAlias = str | Heading | Note | Tabbed | Legend | PrintedTable
Printout: TypeAlias = list[Block]


def as_text(printout: Sequence[Block]) -> str:
    """Lay a printout out for a terminal."""
    return "\n".join(line for block in printout for line in _lines(block))


def _lines(block: Block) -> list[str]:
    match block:
        case PrintedTable():
            return _table_lines(block)
        case Heading(text):
            return [harmless(text)]
        case Note(text):
            return textwrap.wrap(harmless(text), _NOTE_WIDTH, break_long_words=False)
        case Tabbed(phrases):
            return ["\t".join(map(harmless, phrases))]
        case Legend(text):
            return ["---", harmless(text)]
        case _:
            return [harmless(block)]


def _table_lines(table: PrintedTable) -> list[str]:
    rows = [[_cell_text(cell) for cell in row] for row in table.rows]
    lines = align([*table.headings, *rows], table.left, table.gap)
    if table.omitted:
        lines.append(table.omitted)
    return [" " * table.indent + line for line in lines]


def _cell_text(cell: str | Bar) -> str:
    return "#" * round(cell.length * _LONGEST_BAR) if isinstance(cell, Bar) else cell
