"""This module opens a file by what it holds, and reads it as one table or as a stream of batches."""

import os
import re
import shutil
import signal
import sys
import tempfile
import unicodedata
import warnings
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO, Unpack

import polars as pl

from nearfit.errors import NearfitError, bad_value, choose, suggest, typed
from nearfit.io import arff, json_rows, labelled
from nearfit.io.cells import CellReader, sample_of
from nearfit.io.dates import are_dates
from nearfit.io.delimited import open_delimited
from nearfit.io.excel import open_excel
from nearfit.io.layout import refusing_footers
from nearfit.io.options import Decimal, Options, ReadOptions
from nearfit.io.source import Block, SkippedLines, Source, is_blank
from nearfit.io.text import Text, unpacker
from nearfit.options import FilePath
from nearfit.tables.columns import READ_KINDS, ReadKind
from nearfit.tables.forks import require_polars_threads
from nearfit.tables.table import unique_name

Types = Mapping[str, ReadKind | None]  # None for a column that is wanted, whatever it holds
DEFAULTS = ReadOptions()

_PARQUET = re.compile(rb"PAR1[\x00-\x08\x0e-\x1f]")  # not a column named PAR1
_WORKBOOK = re.compile(rb"PK\x03\x04|\xd0\xcf\x11\xe0")
_SIGNATURE_CHARS = 2**17  # ARFF may start with pages of comments
# How the files start that people take for tables, and that would otherwise be blamed for their encoding.
_UNREADABLE = {
    rb"ARROW1\0\0|FEA1\0": "a Feather or Arrow file",
    rb"RD[XAB][23]\n|X\n\0\0\0[\x02\x03]": "a file of R's own",
    rb"SQLite format 3\0": "an SQLite database",
    rb"\x89HDF\r\n": "an HDF5 file",
    rb"\x93NUMPY": "a NumPy array",
    rb"\x80[\x04\x05]\x95": "a Python pickle",
    rb"MATLAB \d\.\d MAT-file": "a MATLAB file",
    rb"%PDF-\d": "a PDF document",
    rb"\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!\x1a": "an archive of a kind that must be unpacked first",
}

_WORD_BREAK = re.compile(r"(?<!\d)[\s._]+|[\s._]+(?!\d)")
_MAX_LEVELS = 1000  # in a column that is checked for stray spellings
_RARITY = 4  # how many times commoner the usual spelling of a level is than a stray one


def read_table(
    path: FilePath,
    *,
    types: Types | None = None,
    columns: Sequence[str] | None = None,
    **options: Unpack[Options],
) -> pl.DataFrame:
    """Read a file as every function and command that takes a path reads it.

    Most files need no option. One that could mean two things is refused, with the option that settles it.

    Parameters
    ----------
    path : str or path
        Delimited or aligned text, JSON, ARFF, a workbook, or a file of Parquet, Stata, SPSS or SAS. Text may
        be zipped or gzipped. `"-"` is standard input.
    types : dict, optional
        The kind of some columns, such as `{"zip": "text", "age": "real"}`. It may name absent ones.
    columns : list of str, optional
        Keep only these, and ignore faults in the others' values.
    separator : str, optional
        One character, or `"tab"`. A space also stands for the runs of spaces that align a table.
    decimal : {".", ","}, optional
        The decimal mark of a text file. The other mark may group thousands.
    encoding : str, optional
        Needed unless it is UTF-8, or UTF-16 with a byte-order mark.
    date_order : {"dmy", "mdy"}, optional
        For dates such as `01/02/2024`.
    sheet : str or int, optional
        A sheet's name, or its position from 1.
    header_row : int, optional
        The line that names the columns, from 1. With 0 there is none, and they are `column_1` and so on.
    skip_rows : list of int, optional
        Lines of a text file or a sheet to leave out, such as units or a footer. They count from 1, as for
        `header_row`, or from -1 for the last line that is not empty. A `range` may stand for many.
    text : list of str, optional
        Columns that are text whatever they look like, even `NA`.
    missing : list of str or numbers, optional
        More spellings of a missing value, in any column.
    flags : list of str, optional
        Marks to drop from behind numbers, such as `"b"` for `810 b`.

    Returns
    -------
    polars.DataFrame

    Examples
    --------
    >>> nf.read_table("examples/auto_raw.csv")["horsepower"].null_count()  # written as ?
    5
    >>> nf.read_table("examples/auto.csv", missing=[3])["cylinders"].null_count()
    4
    >>> len(nf.read_table("examples/iris.csv", skip_rows=[2, 3, -1]))  # of 150 rows
    147
    """
    if unknown := options.keys() - vars(DEFAULTS).keys():
        raise NearfitError(f"There is no option {min(unknown)!r}. {suggest(min(unknown), vars(DEFAULTS))}")
    for kind in (types or {}).values():
        if kind is not None:
            choose("types", kind, dict.fromkeys(READ_KINDS))
    file = FileColumns(path, types, ReadOptions(**options))  # type: ignore[arg-type]
    names = dict.fromkeys(file.names if columns is None else columns)
    return pl.DataFrame([file.read(name) for name in names])


@dataclass(frozen=True)
class DataFile:
    """A data file is a path with its reading options, for code that knows best which types it wants."""

    path: FilePath
    options: ReadOptions = DEFAULTS


class FileColumns:
    """This holds a file's cells, and types a column only when it is read, so unused ones may be faulty."""

    def __init__(self, path: FilePath, types: Types | None = None, options: ReadOptions = DEFAULTS) -> None:
        with opened(path, options) as source:
            self._source = source.in_memory()
        self._block = next(self._source.blocks())
        self._reader = CellReader(self._source, options)
        self._types = types or {}
        cells = self._block.cells
        renamed = {old: new for new, old in _match(self._types, self._source, cells, options).items()}
        self._columns: dict[str, str] = {}  # the file's name for each of ours
        for position, column in enumerate(cells):
            if column.name in renamed or not self._is_left_out(column):
                name = renamed.get(column.name) or _name_of(column.name, position, self._source)
                self._columns[name if name == column.name else unique_name(name, self._columns)] = column.name
        self.names = tuple(self._columns)
        self.n_rows = len(cells)
        self.notes = self._source.notes.phrases

    def read(self, name: str) -> pl.Series:
        if name not in self._columns:
            raise NearfitError(
                f"{self._source.name} has no column {name!r}. {suggest(name, self.names)}", column=name
            )
        column = _read(self._reader, self._block, self._columns[name], name, self._types)
        if column.dtype == pl.String:
            warn_of_stray_spellings(column, self._source.name)
        return column

    def may_hold_dates(self, name: str) -> bool:
        """Return whether a column looks like dates, by its type or a sample, without typing it."""
        return _look_like_dates(self._block.cells[self._columns[name]])

    def _is_left_out(self, column: pl.Series) -> bool:
        """Return whether a column has no name and is either empty, or row labels that are no dates."""
        if column.name not in self._source.unnamed:
            return False
        if column.dtype == pl.String and is_blank(column).all():
            return True
        if column.name not in self._source.row_labels or _look_like_dates(column):
            return False
        self._source.notes.add("left out the row labels")
        return True


def _look_like_dates(cells: pl.Series) -> bool:
    if cells.dtype != pl.String:
        return cells.dtype.is_temporal()
    are_numbers = not cells.head(1).cast(pl.Float64, strict=False).fill_nan(None).has_nulls()
    return not are_numbers and are_dates(sample_of(cells))


def _name_of(column: str, position: int, source: Source) -> str:
    return f"column_{position + 1}" if column in source.row_labels or not column else column


def _read(reader: CellReader, block: Block, column: str, name: str, types: Types) -> pl.Series:
    may_hold_anything = name in types and types[name] is None
    return reader.read(block, column, types.get(name), is_strict=not may_hold_anything).alias(name)


@dataclass(frozen=True)
class Dialect:
    """A dialect says how a text file writes its cells."""

    separator: str = ","
    decimal: Decimal = "."
    has_bom: bool = False


@dataclass(frozen=True, eq=False)
class Batch:
    """A batch holds consecutive rows of a file."""

    cells: pl.DataFrame  # every column, as the user wrote it
    typed: pl.DataFrame  # those named in `types` that the file has
    first_row: int  # counted from 0 over all batches
    dialect: Dialect
    added: pl.DataFrame = field(default_factory=pl.DataFrame)
    share_read: float = 1.0  # of the file, with this batch
    notes: tuple[str, ...] = ()  # what the reader has left out or converted so far
    origins: Mapping[str, str] = field(default_factory=dict)  # the column of `cells` behind each typed one

    def with_added(self, columns: pl.DataFrame) -> "Batch":
        """Return the batch with results, which `write_batches` puts after the user's own columns."""
        return replace(self, added=columns)

    def rows(self, start: int, stop: int) -> "Batch":
        cells = self.cells[start:stop]
        typed = self.typed[start:stop]
        return replace(self, cells=cells, typed=typed, first_row=self.first_row + start)

    def joined(self) -> pl.DataFrame:
        """Put the added columns after the user's. If those have a `prediction`, ours is `prediction_2`."""
        columns = {column.name: column for column in self.cells}
        for column in self.added:
            columns[unique_name(column.name, columns)] = column
        return pl.DataFrame(columns)


def read_batches(path: FilePath, types: Types, options: ReadOptions = DEFAULTS) -> Generator[Batch]:
    """Yield a file in batches of a few megabytes. There is always one, though it may have no rows."""
    with opened(path, options) as source:
        reader = CellReader(source, options)
        first_row = 0
        decimal = (options.decimal or ".") if source.separator == "," else reader.decimal
        separator = (source.separator or "").strip(" ") or (";" if decimal == "," else ",")
        dialect = Dialect(separator, decimal, source.has_bom)
        for block in source.blocks():
            matches = _match(types, source, block.cells, options)
            columns = [_read(reader, block, column, name, types) for name, column in matches.items()]
            yield Batch(
                block.cells,
                pl.DataFrame(columns),
                first_row,
                dialect,
                share_read=block.share_read,
                notes=source.notes.phrases(),
                origins=matches,
            )
            first_row += len(block.cells)


def _match(types: Types, source: Source, cells: pl.DataFrame, options: ReadOptions) -> dict[str, str]:
    """Return the file's column for each name in `types`: its namesake, or the only one spelt alike."""
    present = dict.fromkeys(cells.columns)
    if absent := [name for name in options.text if name not in present]:
        raise NearfitError(
            f"{source.name} has no column {absent[0]!r} for {typed('text')}. {suggest(absent[0], present)}"
        )
    spare: dict[str, list[str]] = {}
    for position, column in enumerate(present):
        if column not in types:
            spare.setdefault(spelling(_name_of(column, position, source)), []).append(column)
    matches = {}
    for name in types:
        candidates = [name] if name in present else spare.pop(spelling(name), [])
        if len(candidates) == 1:
            matches[name] = candidates[0]
    return matches


@contextmanager
def opened(path: FilePath, options: ReadOptions) -> Iterator[Source]:
    """Open a path as a source, by what the file holds rather than by what it is called."""
    if not isinstance(path, str | os.PathLike):
        raise NearfitError(f"Cannot read a {type(path).__name__}. Give a file's path.")
    name = "standard input" if path == "-" else str(path)
    require_polars_threads(f"read {name}")
    try:
        with rereadable(path) as file:
            source = _open_source(file, name, options)
            if options.skip_rows:
                source.notes.add(SkippedLines(options.skip_rows).note())
            yield source
    except OSError as error:
        remedy = "Download it first." if "://" in name else "Check the path."
        raise NearfitError(f"Cannot read {name}: {error.strerror or error}. {remedy}") from None


def _open_source(file: Path, name: str, options: ReadOptions) -> Source:
    text = Text(file, name, options.encoding, skip_rows=options.skip_rows)
    start = text.first_bytes
    if unpack := unpacker(file, name, start):
        text = replace(text, unpack=unpack)
        if any(mark.match(text.first_bytes) for mark in (_PARQUET, _WORKBOOK, labelled.START)):
            raise NearfitError(f"{name} holds a file that is not text. Unpack it, and give that file's path.")
    elif options.skip_rows and (_PARQUET.match(start) or labelled.START.match(start)):
        fault = f"is for text files and sheets, and {name} has no lines. Leave it out."
        raise bad_value("skip_rows", ..., fault)
    elif _PARQUET.match(start):
        from nearfit.io.parquet import open_parquet  # only these files pay for pyarrow

        return open_parquet(file, name)
    elif _WORKBOOK.match(start):
        return _without_footer(open_excel(file, name, options), options)
    elif labelled.START.match(start):
        return labelled.open_labelled(file, name, start, options.encoding)
    for signature, what in _UNREADABLE.items():
        if re.match(signature, text.first_bytes):
            raise NearfitError(f"{name} is {what}. Save the table as CSV or Parquet.")
    head = text.start(_SIGNATURE_CHARS)
    if json_rows.START.match(head):
        return json_rows.open_json(text)
    json_rows.check_no_preamble(head, text)
    if arff.START.match(head):
        return arff.open_arff(text)
    return _without_footer(open_delimited(text, options), options)


def _without_footer(source: Source, options: ReadOptions) -> Source:
    return replace(source, blocks=lambda: refusing_footers(source, options.text))


@contextmanager
def rereadable(path: FilePath) -> Iterator[Path]:
    """Yield a file that can be read again and again, which for a pipe is a temporary copy.

    The last date of a column may be the one that shows how to read the first.
    """
    file = Path(os.path.expanduser(path))  # noqa: PTH111 - Path.expanduser raises on a file named ~x
    if path == "-" and sys.stdin is None:
        raise NearfitError("Standard input is closed. Pipe a table in, or give a file's path.")
    if (path == "-" or file.is_fifo()) and hasattr(signal, "siginterrupt"):
        signal.siginterrupt(signal.SIGINT, True)  # importing polars makes a wait on a pipe deaf to Ctrl-C
    if path == "-":
        yield from _spooled(sys.stdin.buffer)
    elif file.is_fifo():
        with file.open("rb") as pipe:
            yield from _spooled(pipe)
    else:
        yield file


def _spooled(pipe: IO[bytes]) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="nearfit-") as folder:
        file = Path(folder, "input")
        with file.open("wb") as copy:
            shutil.copyfileobj(pipe, copy)
        yield file


def spelling(text: str) -> str:
    """Return what `Body mass`, `body_mass` and `body.mass` have in common. `x1.5` stays apart from `x15`."""
    return _WORD_BREAK.sub("", unicodedata.normalize("NFKC", text)).casefold()


def warn_of_stray_spellings(text: pl.Series, file_name: str) -> None:
    """Warn of a rare `good` among many `Good`. They are not merged, because `mW` is not `MW`."""
    counts = text.drop_nulls().alias("level").value_counts()
    usual: dict[str, tuple[str, int]] = {}
    if len(counts) > _MAX_LEVELS:
        return
    for level, count in counts.sort("count", "level", descending=True).iter_rows():
        other, other_count = usual.setdefault(spelling(level), (level, count))
        if other_count >= _RARITY * count:
            warnings.warn(
                f"{file_name}: column {text.name!r} has both {other[:60]!r} and {level[:60]!r}, which count "
                "as different levels. If they are one, spell them alike.",
                stacklevel=1,
            )
            return
