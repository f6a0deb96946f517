"""A file as one table, or as a stream of batches."""

from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import polars as pl

from nearfit.errors import NearfitError, suggest
from nearfit.io.atomic import FilePath
from nearfit.io.cells import CellReader
from nearfit.io.opening import opened
from nearfit.io.options import Decimal, ReadOptions, option
from nearfit.io.source import Source, is_blank
from nearfit.io.spellings import spelling, warn_of_stray_spellings
from nearfit.tables.columns import ReadKind
from nearfit.tables.names import unique_name

Types = Mapping[str, ReadKind | None]  # None for a column that is wanted, of whatever type it has
DEFAULTS = ReadOptions()


def read_table(
    path: FilePath, *, types: Types | None = None, columns: Sequence[str] | None = None, **options: Any
) -> pl.DataFrame:
    """Read a CSV or TSV file (gzipped or not), a Parquet file or a workbook; `"-"` is standard input.

    `types` gives the kind of some columns, such as `{"zip": "text"}`, and may name absent ones.
    `columns` keeps only those, and ignores faults in the others' values. The options are `separator`,
    `decimal`, `encoding`, `date_order`, `sheet`, `header_row` and `text`; a refusal names the one it needs.
    """
    if unknown := options.keys() - vars(DEFAULTS).keys():
        raise NearfitError(f"There is no option {min(unknown)!r}. {suggest(min(unknown), vars(DEFAULTS))}")
    file = FileColumns(path, types, ReadOptions(**options))
    return pl.DataFrame([file.read(name) for name in (file.names if columns is None else columns)])


@dataclass(frozen=True)
class DataFile:
    """A path with its options, for code that takes a path and knows best which types it wants."""

    path: FilePath
    options: ReadOptions = DEFAULTS


class FileColumns:
    """A file's cells, typed a column at a time, so that a typo matters only in a column that is used."""

    def __init__(self, path: FilePath, types: Types | None = None, options: ReadOptions = DEFAULTS) -> None:
        with opened(path, options) as source:
            self._source = source.in_memory()
        self._block = next(self._source.blocks())
        self._reader, self._types = CellReader(self._source, options), types or {}
        cells = self._block.cells
        renamed = {old: new for new, old in _match(self._types, self._source, cells, options).items()}
        self._columns = {
            renamed.get(column.name, column.name or f"column_{position + 1}"): column
            for position, column in enumerate(cells)
            if not (column.name in self._source.unnamed and _holds_no_data(column, position))
        }
        self.names, self.n_rows = tuple(self._columns), len(cells)

    def read(self, name: str) -> pl.Series:
        if name not in self._columns:
            raise NearfitError(f"{self._source.name} has no column {name!r}. {suggest(name, self.names)}")
        column = self._reader.read(self._columns[name], self._block.lines, self._types.get(name)).alias(name)
        if column.dtype == pl.String:
            warn_of_stray_spellings(column, self._source.name)
        return column


@dataclass(frozen=True)
class Dialect:
    """How a text file writes its cells."""

    separator: str = ","
    decimal: Decimal = "."
    has_bom: bool = False


@dataclass(frozen=True, eq=False)
class Batch:
    """Consecutive rows of a file."""

    cells: pl.DataFrame  # every column, as the user wrote it
    typed: pl.DataFrame  # those named in `types` that the file has
    first_row: int  # counted from 0 over all batches
    dialect: Dialect
    added: pl.DataFrame = field(default_factory=pl.DataFrame)
    share_read: float = 1.0  # of the file, with this batch

    def with_added(self, columns: pl.DataFrame) -> "Batch":
        """The batch with results, which `write_batches` puts after the user's own columns."""
        return replace(self, added=columns)

    def rows(self, start: int, stop: int) -> "Batch":
        cells, typed = self.cells[start:stop], self.typed[start:stop]
        return replace(self, cells=cells, typed=typed, first_row=self.first_row + start)

    def joined(self) -> pl.DataFrame:
        """Side by side. Where the user already has a `prediction`, ours becomes `prediction_2`."""
        columns = {column.name: column for column in self.cells}
        for column in self.added:
            columns[unique_name(column.name, columns)] = column
        return pl.DataFrame(columns)


def read_batches(path: FilePath, types: Types, options: ReadOptions = DEFAULTS) -> Generator[Batch]:
    """A file in batches of a few megabytes. There is always one, though it may have no rows."""
    with opened(path, options) as source:
        reader, first_row = CellReader(source, options), 0
        decimal = (options.decimal or ".") if source.separator == "," else reader.decimal
        dialect = Dialect(source.separator or ",", decimal, source.has_bom)
        for block in source.blocks():
            typed = [
                reader.read(block.cells[column], block.lines, types[name]).alias(name)
                for name, column in _match(types, source, block.cells, options).items()
            ]
            yield Batch(block.cells, pl.DataFrame(typed), first_row, dialect, share_read=block.share_read)
            first_row += len(block.cells)


def _match(types: Types, source: Source, cells: pl.DataFrame, options: ReadOptions) -> dict[str, str]:
    """The file's column for each name in `types`: its namesake, or else the only one spelt alike."""
    present = dict.fromkeys(cells.columns)
    if absent := [name for name in options.text if name not in present]:
        raise NearfitError(
            f"{source.name} has no column {absent[0]!r} for {option('text')}. {suggest(absent[0], present)}"
        )
    spare: dict[str, list[str]] = {}
    for position, column in enumerate(present):
        if column not in types:
            spare.setdefault(spelling(column or f"column_{position + 1}"), []).append(column)
    matches = {}
    for name in types:
        candidates = [name] if name in present else spare.pop(spelling(name), [])
        if len(candidates) == 1:
            matches[name] = candidates[0]
    return matches


def _holds_no_data(unnamed: pl.Series, position: int) -> bool:
    """Whether a column without a name is the row labels of R or pandas, or follows a last separator."""
    return position == 0 or unnamed.name.startswith("__index") or is_blank(unnamed).all()
