"""This module writes tables as CSV, TSV, JSON or Parquet.

Every output of nearfit appears whole or not at all, and never in place of an input.
"""

import gzip
import io
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import polars as pl

from nearfit.errors import NearfitError
from nearfit.io.dates import durations_as_text
from nearfit.io.reading import Batch, Dialect
from nearfit.io.source import holds_text
from nearfit.options import FilePath

_PARQUET = (".parquet", ".pq")
_JSON = ".json"
_COLUMN_BYTES, _GROUP_BYTES = 2**15, 2**27
_TEXT = (".csv", ".tsv", ".tab", ".txt", "")
_OPEN_DESCRIPTORS = ("/dev/stdout", "/dev/stderr", "/dev/fd/", "/proc/self/fd/")
_FORMULA = r"^\s*[-+=@]"
_HARMLESS = r"^([-+]+|[-+][0-9]*[.,]?[0-9]+([eE][-+]?[0-9]+)?)$"


def write_batches(
    batches: Iterable[Batch | pl.DataFrame], path: FilePath | None = None, as_json: bool = False
) -> int:
    """Write in the format that the suffix names, or to standard output. Returns the number of rows.

    A `Batch` gives its cells unchanged and then its added columns, in its own dialect.
    A plain frame counts as all added.
    """
    path = None if path == "-" else path
    suffix, is_gzipped = _format(path)
    parts = (part if isinstance(part, Batch) else _all_added(part) for part in batches)
    with written_whole(path) if path else _to_standard_output() as file:
        if suffix in _PARQUET:
            return _write_parquet(parts, file)
        if as_json or suffix == _JSON:
            return _write_json(parts, file)
        return _write_text(parts, file, suffix, is_gzipped)


def holds_types(path: FilePath | None) -> bool:
    """Return whether the format that a path names stores types, as Parquet and JSON do."""
    return _format(path)[0] not in _TEXT


def _format(path: FilePath | None) -> tuple[str, bool]:
    """Return the suffix that names the format, and whether `.gz` follows it."""
    name = Path(path or "").name.lower()
    suffix = Path(name.removesuffix(".gz")).suffix
    is_gzipped = name.endswith(".gz")
    if suffix not in _TEXT and (suffix not in (*_PARQUET, _JSON) or is_gzipped):
        raise NearfitError(
            f"Cannot write {path} in the format that its name asks for. "
            "End the name in .csv (which Excel opens), .tsv, .csv.gz, .json or .parquet."
        )
    return suffix, is_gzipped


def _all_added(frame: pl.DataFrame) -> Batch:
    return Batch(pl.DataFrame(), pl.DataFrame(), 0, Dialect(), frame)


@contextmanager
def _to_standard_output() -> Iterator[Path]:
    """Yield a file that is printed once it is whole: the next program cannot tell that rows are missing."""
    with tempfile.TemporaryDirectory(prefix="nearfit-") as folder:
        file = Path(folder, "output")
        with written_whole(file) as temporary:
            yield temporary
        sys.stdout.flush()
        with file.open("rb") as finished:
            shutil.copyfileobj(finished, sys.stdout.buffer)
        sys.stdout.flush()


def _write_parquet(batches: Iterator[Batch], file: Path) -> int:
    """Write with pyarrow, because polars cannot append, and hides a full disk in an error of its own."""
    from pyarrow import concat_tables
    from pyarrow.parquet import ParquetWriter

    tables = (batch.joined().to_arrow() for batch in batches)
    first = next(tables, pl.DataFrame().to_arrow())
    n_rows = 0
    # The writer holds each column's statistics for every row group until it closes.
    with (
        file.open("wb") as stream,
        ParquetWriter(stream, first.schema, compression="zstd", write_statistics=False) as writer,
    ):
        for group in _row_groups(chain([first], tables)):
            writer.write_table(concat_tables(table.cast(first.schema) for table in group))
            n_rows += sum(map(len, group))
    return n_rows


def _row_groups(tables: Iterable[Any]) -> Iterator[list]:
    """Gather tables into row groups, larger for wide ones: the writer keeps 1 kB for each column of each."""
    group = []
    for table in tables:
        group.append(table)
        enough = min(_COLUMN_BYTES * table.num_columns, _GROUP_BYTES)
        if sum(each.get_total_buffer_size() for each in group) >= enough:
            yield group
            group.clear()
    if group:
        yield group


def _write_json(batches: Iterable[Batch], file: Path) -> int:
    """Write one array, with an object for each row on a line of its own."""
    n_rows = 0
    with file.open("wb") as stream:
        stream.write(b"[")
        for frame in (batch.joined() for batch in batches):
            if pl.Binary in frame.dtypes:  # polars would panic, and print its own traceback
                raise NearfitError("A column of bytes cannot be written as JSON. Write a .parquet file.")
            if len(frame):
                with _refusing_odd_columns():
                    rows = frame.write_ndjson().removesuffix("\n").replace("\n", ",\n")
                stream.write(f"{',' * (n_rows > 0)}\n{rows}".encode())
                n_rows += len(frame)
        stream.write(b"\n]\n")
    return n_rows


def _write_text(batches: Iterable[Batch], file: Path, suffix: str, is_gzipped: bool) -> int:
    n_rows = 0
    with (
        file.open("wb") as raw,
        gzip.GzipFile("", "wb", 3, raw, mtime=0) if is_gzipped else nullcontext(raw) as stream,
    ):
        for position, batch in enumerate(batches):
            added = pl.DataFrame([escape_formulas(column) for column in batch.added])
            frame = batch.with_added(added).joined()
            stream.write(_as_text(frame, _suited(batch.dialect, suffix), is_first=position == 0))
            n_rows += len(frame)
    return n_rows


def _suited(dialect: Dialect, suffix: str) -> Dialect:
    if suffix in (".tsv", ".tab"):
        return replace(dialect, separator="\t")
    if suffix == ".csv" and dialect.separator == "\t":
        return replace(dialect, separator=";" if dialect.decimal == "," else ",")
    return dialect


def _as_text(frame: pl.DataFrame, dialect: Dialect, is_first: bool) -> memoryview:
    # polars cannot write durations as text.
    frame = frame.with_columns(map(durations_as_text, frame.select(pl.selectors.duration())))
    buffer = io.BytesIO()
    with _refusing_odd_columns():
        frame.write_csv(
            buffer,
            include_header=is_first,
            include_bom=is_first and dialect.has_bom,
            separator=dialect.separator,
            decimal_comma=dialect.decimal == ",",
        )
    return buffer.getbuffer()


@contextmanager
def _refusing_odd_columns() -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        cause = str(error).partition("\n")[0]
        raise NearfitError(f"A column cannot be written as text ({cause}). Write a .parquet file.") from None


def escape_formulas(column: pl.Series) -> pl.Series:
    """Put an apostrophe before any value, or the name, that a spreadsheet would run as a formula."""
    if holds_text(column):
        column = _with_apostrophes(column.cast(pl.String))
    if re.match(_FORMULA, column.name) and not re.match(_HARMLESS, column.name):
        return column.alias(f"'{column.name}")
    return column


def _with_apostrophes(text: pl.Series) -> pl.Series:
    is_formula = text.str.contains(_FORMULA).fill_null(False)
    if not is_formula.any():
        return text
    return ("'" + text).zip_with(is_formula & ~text.str.contains(_HARMLESS), text).alias(text.name)


@contextmanager
def written_whole(path: FilePath) -> Iterator[Path]:
    """Yield a temporary path with the same suffix, which becomes `path` if the block succeeds.

    A symbolic link is written through. A device or a pipe receives a copy of the finished file.
    """
    target = Path(os.path.expanduser(path))  # noqa: PTH111 - Path.expanduser raises on a file named ~x
    try:
        if target.is_dir() or str(path).endswith(os.sep):
            raise NearfitError(f"Cannot write {path}: it is a folder. Give the name of a file.")
        with (_copied_into if _is_stream(target) else _renamed_to)(target) as temporary:
            yield temporary
    except BrokenPipeError:
        raise  # the reader has seen enough, which is nobody's mistake
    except OSError as error:
        if not target.parent.exists():
            raise NearfitError(
                f"Cannot write {path}: there is no folder {target.parent}. Create it, or choose another."
            ) from None
        raise NearfitError(
            f"Cannot write {path}: {error.strerror or error}. Choose a place that is writable and has room."
        ) from None


def check_writable(path: FilePath) -> None:
    """Give now the refusal that writing would give later, and leave nothing behind."""
    with suppress(_Rehearsed), written_whole(path):
        raise _Rehearsed


class _Rehearsed(Exception):
    """This ends a trial write before the temporary file takes the place of the real one."""


def check_not_an_input(output: FilePath | None, inputs: Iterable[FilePath]) -> None:
    """Refuse an output that is one of the inputs under any name: a link, or redirected standard input."""
    for source in inputs:
        with suppress(OSError, AttributeError):  # no such file, or standard input is closed
            read = os.fstat(sys.stdin.fileno()) if source == "-" else Path(source).stat()
            if output and Path(output).is_file() and os.path.samestat(read, Path(output).stat()):
                raise NearfitError(f"The output {output} is also an input. Choose another name for it.")


def _is_stream(target: Path) -> bool:
    # /dev/stdout may lead to a regular file, which the shell holds open and perhaps appends to.
    return str(target).startswith(_OPEN_DESCRIPTORS) or (target.exists() and not target.is_file())


@contextmanager
def _copied_into(target: Path) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="nearfit-") as folder:
        temporary = Path(folder, target.name)
        yield temporary
        with temporary.open("rb") as finished, target.open("ab") as stream:
            shutil.copyfileobj(finished, stream)


@contextmanager
def _renamed_to(target: Path) -> Iterator[Path]:
    real = Path(os.path.realpath(target))
    if real.exists():
        real.open("ab").close()  # a rename alone would replace a read-only file
    temporary = real.with_name(f".nearfit-{os.urandom(6).hex()}{target.suffix}")
    temporary.touch(exist_ok=False)  # honours the umask, where mkstemp would make it private
    try:
        if real.exists():
            shutil.copymode(real, temporary)
        yield temporary
        temporary.replace(real)
    finally:
        temporary.unlink(missing_ok=True)
