"""Every format is reduced to a `Source`: blocks of cells that know on which lines they stood."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from nearfit.arrays import Ints
from nearfit.errors import first_few
from nearfit.tables.levels import Label

_NAMES_SHOWN = 3


class Notes:
    """Each phrase once, in the order of arrival, with the columns that it is about."""

    def __init__(self) -> None:
        self._columns: dict[str, dict[str, None]] = {}

    def add(self, phrase: str, *columns: str) -> None:
        """The columns' names will follow the phrase."""
        self._columns.setdefault(phrase, {}).update(dict.fromkeys(columns))

    def phrases(self) -> tuple[str, ...]:
        return tuple(f"{phrase} {_listed([*names])}".rstrip() for phrase, names in self._columns.items())


def _listed(names: list[str]) -> str:
    return first_few((repr(name[:40]) for name in names), _NAMES_SHOWN)


@dataclass(frozen=True, eq=False)
class Block:
    """Consecutive rows as they were written, and the number of the line on which each starts."""

    cells: pl.DataFrame
    lines: Ints
    share_read: float = 1.0  # of the file, for progress bars
    quoted_na: Mapping[str, Ints] = field(default_factory=dict)  # by column, the lines on which NA is text

    def with_quoted_na(self, marker: str) -> "Block":
        """The cells that hold `marker` become the text NA, which is then no missing value."""
        found = {
            c.name: rows for c in self.cells if c.dtype == pl.String and len(rows := (c == marker).arg_true())
        }
        cells = self.cells.with_columns(self.cells[name].replace(marker, "NA") for name in found)
        lines = {name: self.lines[rows.to_numpy()] for name, rows in found.items()}
        return replace(self, cells=cells, quoted_na=lines)

    def without_empty_rows(self) -> "Block":
        if self.cells.width == 1:  # here an empty row is the only way to write a missing value
            return self
        empty = np.arange(len(self.cells))
        for column in self.cells:  # narrowed column by column, so that most files pay for one
            empty = empty[is_blank(column if len(empty) == len(column) else column.gather(empty)).to_numpy()]
            if not len(empty):
                return self
        kept = np.delete(np.arange(len(self.cells)), empty)
        return replace(self, cells=self.cells[kept], lines=self.lines[kept])


@dataclass(frozen=True)
class Source:
    """An open table. Each call of `blocks` starts from the top and yields at least one block."""

    name: str
    blocks: Callable[[], Iterator[Block]]
    unit: str = "line"  # what `Block.lines` counts
    unnamed: tuple[str, ...] = ()  # the stand-in names of columns that have none
    row_labels: tuple[str, ...] = ()  # those of them that R, pandas or Dask wrote to label the rows
    separator: str | None = None  # None unless the file is text
    has_bom: bool = False
    has_types: bool = False  # if so, cells of text are meant as text
    quotes_na: bool = False  # if so, the file itself tells the text "NA" from a missing value
    labels: Mapping[str, Mapping[Label, str]] = field(default_factory=dict)  # by column, what its codes mean
    ordinal: Collection[str] = ()  # the columns whose labels are in order
    notes: Notes = field(default_factory=Notes)

    def place(self, line: int) -> str:
        return f"{self.name}, {self.unit} {line}"

    def in_memory(self) -> "Source":
        """The same table as one block, which no longer needs the file."""
        blocks = list(self.blocks())
        quoted_na = {
            name: np.concatenate([block.quoted_na[name] for block in blocks if name in block.quoted_na])
            for name in {name for block in blocks for name in block.quoted_na}
        }
        cells = pl.concat([block.cells for block in blocks], how="vertical_relaxed")
        whole = Block(cells, np.concatenate([block.lines for block in blocks]), quoted_na=quoted_na)
        return replace(self, blocks=lambda: iter([whole]))


def is_blank(cells: pl.Series) -> pl.Series:
    """Whether each cell holds only spaces, or the dashes that rule off a header."""
    return cells.str.contains(r"^[\s-]*$").fill_null(True)
