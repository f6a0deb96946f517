"""From a path to a source, by what the file holds rather than by what it is called."""

import os
import re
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
from nearfit.io import arff, json_rows, labelled
from nearfit.io.archives import unpacker
from nearfit.io.delimited import open_delimited
from nearfit.io.excel import open_excel
from nearfit.io.header import refusing_totals
from nearfit.io.options import ReadOptions
from nearfit.io.source import Source
from nearfit.io.text import Text
from nearfit.options import FilePath
from nearfit.tables.forks import require_polars_threads

_PARQUET = re.compile(rb"PAR1[\x00-\x08\x0e-\x1f]")  # not a column named PAR1
_WORKBOOK = re.compile(rb"PK\x03\x04|\xd0\xcf\x11\xe0")
_MARK_CHARS = 2**17  # ARFF may start with pages of comments


@contextmanager
def opened(path: FilePath, options: ReadOptions) -> Iterator[Source]:
    if not isinstance(path, str | os.PathLike):
        raise NearfitError(f"Cannot read a {type(path).__name__}. Give a file's path.")
    name = "standard input" if path == "-" else str(path)
    require_polars_threads(f"read {name}")
    try:
        with rereadable(path) as file:
            yield _open_source(file, name, options)
    except OSError as error:
        remedy = "Download it first." if "://" in name else "Check the path."
        raise NearfitError(f"Cannot read {name}: {error.strerror or error}. {remedy}") from None


def _open_source(file: Path, name: str, options: ReadOptions) -> Source:
    text = Text(file, name, options.encoding)
    start = text.first_bytes
    if unpack := unpacker(file, name, start):
        text = replace(text, unpack=unpack)
        if any(mark.match(text.first_bytes) for mark in (_PARQUET, _WORKBOOK, labelled.START)):
            raise NearfitError(f"{name} holds a file that is not text. Unpack it, and give that file's path.")
    elif _PARQUET.match(start):
        from nearfit.io.parquet import open_parquet  # only these files pay for pyarrow

        return open_parquet(file, name)
    elif _WORKBOOK.match(start):
        return _without_totals(open_excel(file, name, options), options)
    elif labelled.START.match(start):
        return labelled.open_labelled(file, name, start, options.encoding)
    head = text.start(_MARK_CHARS)
    if json_rows.START.match(head):
        return json_rows.open_json(text)
    if arff.START.match(head):
        return arff.open_arff(text)
    return _without_totals(open_delimited(text, options), options)


def _without_totals(source: Source, options: ReadOptions) -> Source:
    return replace(source, blocks=lambda: refusing_totals(source, options.text))


@contextmanager
def rereadable(path: FilePath) -> Iterator[Path]:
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
