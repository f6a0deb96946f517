"""Every format is reduced to a `Source`: blocks of cells that know on which lines they stood."""

import json
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from nearfit.arrays import Bools, Ints
from nearfit.errors import first_few, typed
from nearfit.tables.columns import Kind
from nearfit.tables.levels import Label, level_order

_NAMES_SHOWN = 3
_LONGEST_LIST = 20  # a longer run of lines is written as a range
_LEVEL_ORDER = "nearfit.level_order"  # the namespace of the polars categories whose name lists their levels


class Notes:
    """The notes say what a reader left out of a file or converted in it, each thing once."""

    def __init__(self) -> None:
        self._columns: dict[str, dict[str, None]] = {}

    def add(self, phrase: str, *columns: str) -> None:
        """Record a phrase, and the columns whose names will follow it."""
        self._columns.setdefault(phrase, {}).update(dict.fromkeys(columns))

    def phrases(self) -> tuple[str, ...]:
        return tuple(f"{phrase} {_listed([*names])}".rstrip() for phrase, names in self._columns.items())

    def phrases_of(self, column: str) -> list[str]:
        """Return the phrases that name a column, without any names."""
        return [phrase for phrase, names in self._columns.items() if column in names]


def _listed(names: list[str]) -> str:
    return first_few((repr(name[:40]) for name in names), _NAMES_SHOWN)


@dataclass(frozen=True)
class SkippedLines:
    """These are the lines that `skip_rows` leaves out of a text file or a sheet.

    A *line* is numbered as in an editor. A *position* counts only the lines that are kept, also from 1.
    """

    given: Sequence[range] = ()
    count_lines: Callable[[], int] = lambda: 0  # up to the last that is not empty

    def __bool__(self) -> bool:
        return bool(self.given)

    def contain(self, lines: Ints) -> Bools:
        """Return whether each line is skipped."""
        starts, stops = self._runs
        return np.searchsorted(starts, lines, "right") > np.searchsorted(stops, lines, "right")

    def line_at(self, positions: Any) -> Any:
        """Return the line at a position, or the lines at an array of positions."""
        if not self.given:
            return positions
        starts, stops = self._runs
        n_skipped = np.concatenate([[0], np.cumsum(stops - starts)])
        n_kept_above = starts - 1 - n_skipped[:-1]
        lines = positions + n_skipped[np.searchsorted(n_kept_above, positions)]
        return lines if lines.ndim else int(lines)

    def position_of(self, line: int) -> int:
        """Return the number of kept lines up to and including `line`."""
        starts, stops = self._runs
        return line - int((np.minimum(stops, line + 1) - starts).clip(0).sum())

    def remedy(self, lines: Iterable[int] = (), footer_start: int | None = None) -> str:
        """Spell the option that also skips `lines`, and everything from `footer_start` on.

        A footer is counted from the end, so that the option suits a longer file of the same kind.
        """
        ranges = [*self.given, *(range(line, line + 1) for line in lines)]
        if footer_start is not None:
            ranges.append(range(footer_start - self.count_lines() - 1, 0))
        items: list[int | range] = []
        for run in sorted(_merged(ranges), key=lambda run: run.start < 0):
            items += run if len(run) <= _LONGEST_LIST else [run]
        return typed("skip_rows", items)

    def note(self) -> str:
        """Say which lines were skipped, for the printout."""
        runs = _merged(self.given)
        texts = [f"{run[0]} to {run[-1]}" if len(run) > 1 else str(run[0]) for run in runs]
        noun = "line" if sum(map(len, runs)) == 1 else "lines"
        return f"skipped {noun} {first_few(texts, _NAMES_SHOWN)} as asked"

    @cached_property
    def _runs(self) -> tuple[Ints, Ints]:
        """Return the starts and the stops of the runs of skipped lines, counted from the top."""
        counts_from_end = any(run.start < 0 for run in self.given)
        end = self.count_lines() + 1 if counts_from_end else 0
        runs = _merged(
            run if run.start > 0 else range(max(end + run.start, 1), end + run.stop) for run in self.given
        )
        starts = np.array([run.start for run in runs], np.int64)
        stops = np.array([run.stop for run in runs], np.int64)
        return starts, stops


def _merged(ranges: Iterable[range]) -> list[range]:
    """Sort the ranges, and join those that touch or overlap."""
    runs: list[range] = []
    for run in sorted(filter(None, ranges), key=lambda run: run.start):
        if runs and run.start <= runs[-1].stop:
            runs[-1] = range(runs[-1].start, max(runs[-1].stop, run.stop))
        else:
            runs.append(run)
    return runs


@dataclass(frozen=True, eq=False)
class Block:
    """A block holds consecutive rows as they were written, and the line on which each starts."""

    cells: pl.DataFrame
    lines: Ints
    share_read: float = 1.0  # of the file, for progress bars
    quoted_na: Mapping[str, Ints] = field(default_factory=dict)  # by column, the lines on which NA is text

    def with_quoted_na(self, marker: str) -> "Block":
        """Turn the cells that hold `marker` into the text NA, and record that they are not missing."""
        rows_by_name = {
            cells.name: (cells == marker).arg_true() for cells in self.cells if cells.dtype == pl.String
        }
        found = {name: rows for name, rows in rows_by_name.items() if len(rows)}
        cells = self.cells.with_columns(self.cells[name].replace(marker, "NA") for name in found)
        lines = {name: self.lines[rows.to_numpy()] for name, rows in found.items()}
        return replace(self, cells=cells, quoted_na=lines)

    def without_empty_rows(self) -> "Block":
        if self.cells.width == 1:  # here an empty row is the only way to write a missing value
            return self
        empty = np.arange(len(self.cells))
        for column in self.cells:  # narrowed column by column, so that most files pay for one
            candidates = column if len(empty) == len(column) else column.gather(empty)
            empty = empty[is_blank(candidates).to_numpy()]
            if not len(empty):
                return self
        kept = np.delete(np.arange(len(self.cells)), empty)
        return replace(self, cells=self.cells[kept], lines=self.lines[kept])


@dataclass(frozen=True)
class Source:
    """A source is an open table. Each call of `blocks` starts from the top and yields at least one block."""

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
    # The columns whose text stands for values, with their kind, or None where the cells must show it.
    declared: Mapping[str, Kind | None] = field(default_factory=dict)
    skipped: SkippedLines | None = None  # None unless rows stand on lines that `skip_rows` can name
    notes: Notes = field(default_factory=Notes)

    def place(self, line: int) -> str:
        return f"{self.name}, {self.unit} {line}"

    def lines_of(self, block: Block, row: int) -> range:
        """Return the lines of a row, which are several if a cell of a text file has line breaks."""
        first = int(block.lines[row])
        n_breaks = sum(cell.count("\n") for cell in block.cells.row(row) if cell) if self.separator else 0
        return range(first, first + n_breaks + 1)

    def in_memory(self) -> "Source":
        """Return the same table as one block, which no longer needs the file."""
        blocks = list(self.blocks())
        quoted_na = {
            name: np.concatenate([block.quoted_na[name] for block in blocks if name in block.quoted_na])
            for name in {name for block in blocks for name in block.quoted_na}
        }
        cells = pl.concat([block.cells for block in blocks], how="vertical_relaxed")
        whole = Block(cells, np.concatenate([block.lines for block in blocks]), quoted_na=quoted_na)
        return replace(self, blocks=lambda: iter([whole]))


def is_blank(cells: pl.Series) -> pl.Series:
    """Return whether each cell holds only spaces, or the dashes that rule off a header."""
    return cells.str.contains(r"^[\s-]*$").fill_null(True)


def holds_text(cells: pl.Series) -> bool:
    """Return whether a column is text, or categories of any type."""
    return isinstance(cells.dtype, pl.String | pl.Categorical | pl.Enum)


def categorical_in_order(levels: Sequence[str]) -> pl.Categorical:
    """Return the type of a category that has no ranking, but whose file lists its levels in an order.

    That order decides the baseline of a linear model. An `Enum` would also rank the levels, and a plain
    `Categorical` forgets their order, so the list travels as the name of the categories.
    """
    if list(levels) == sorted(levels, key=level_order):
        return pl.Categorical()
    return pl.Categorical(pl.Categories(json.dumps(list(levels)), namespace=_LEVEL_ORDER))


def level_order_of(dtype: object) -> list[str] | None:
    """Return the levels that `categorical_in_order` was given, or None for any other type."""
    if isinstance(dtype, pl.Categorical) and dtype.categories.namespace() == _LEVEL_ORDER:
        return json.loads(dtype.categories.name())
    return None
