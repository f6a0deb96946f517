"""What every format is reduced to: blocks of cells that know where in the file they stood."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from nearfit.arrays import Ints


@dataclass(frozen=True, eq=False)
class Block:
    """Consecutive rows as they were written, and the number of the line on which each starts."""

    cells: pl.DataFrame
    lines: Ints
    share_read: float = 1.0  # of the file, for progress bars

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
    separator: str | None = None  # None unless the file is text
    has_bom: bool = False
    has_types: bool = False  # if so, cells of text are meant as text

    def place(self, line: int) -> str:
        return f"{self.name}, {self.unit} {line}"

    def in_memory(self) -> "Source":
        """The same table as one block, which no longer needs the file."""
        blocks = list(self.blocks())
        whole = Block(pl.concat([b.cells for b in blocks]), np.concatenate([b.lines for b in blocks]))
        return replace(self, blocks=lambda: iter([whole]))


def is_blank(cells: pl.Series) -> pl.Series:
    """Whether each cell holds only spaces, or the dashes that rule off a header."""
    return cells.str.contains(r"^[\s-]*$").fill_null(True)
