"""From a path to a source, by what the file holds rather than by what it is called."""

import os
import shutil
import signal
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import IO

from nearfit.errors import NearfitError
from nearfit.io.atomic import FilePath
from nearfit.io.delimited import open_delimited
from nearfit.io.excel import open_excel
from nearfit.io.header import refusing_totals
from nearfit.io.options import ReadOptions
from nearfit.io.parquet import open_parquet
from nearfit.io.source import Source
from nearfit.tables.forks import require_polars_threads


@contextmanager
def opened(path: FilePath, options: ReadOptions) -> Iterator[Source]:
    if not isinstance(path, str | os.PathLike):
        raise NearfitError(f"Cannot read a {type(path).__name__}. Give a file's path.")
    name = "standard input" if path == "-" else str(path)
    require_polars_threads(f"read {name}")
    try:
        with _rereadable(path) as file:
            yield _open_source(file, name, options)
    except OSError as error:
        remedy = "Download it first." if "://" in name else "Check the path."
        raise NearfitError(f"Cannot read {name}: {error.strerror or error}. {remedy}") from None


def _open_source(file: Path, name: str, options: ReadOptions) -> Source:
    with file.open("rb") as stream:
        start = stream.read(5)
    if start.startswith(b"PAR1") and start[4:] < b" " and not start[4:].isspace():  # not a column named PAR1
        return open_parquet(file, name)
    if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        source = open_excel(file, name, options)
    else:
        source = open_delimited(file, name, options, is_gzipped=start.startswith(b"\x1f\x8b"))
    return replace(source, blocks=lambda: refusing_totals(source, options.text))


@contextmanager
def _rereadable(path: FilePath) -> Iterator[Path]:
    """A pipe is copied to disk, because its last date may be the one that shows how to read the first."""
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
