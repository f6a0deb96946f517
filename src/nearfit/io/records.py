"""The first rows of a file, by which its layout is judged before any column has a type."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from typing import Literal, NamedTuple

from nearfit.tables.levels import MISSING_VALUES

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
