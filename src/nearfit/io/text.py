"""This module gets the characters of a file from under its compression and its encoding.

A compressed file is read as a stream, and never unpacked to disk.
"""

import bz2
import codecs
import gzip
import io
import lzma
import os
import re
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from gzip import BadGzipFile
from itertools import compress, islice
from pathlib import Path, PurePosixPath
from typing import IO, Any
from zipfile import BadZipFile, ZipFile, ZipInfo

import numpy as np

from nearfit.errors import NearfitError, typed
from nearfit.io.source import SkippedLines

HEAD_CHARS = 2**20
BLOCK_CHARS = 2**22
MAX_LINE_CHARS = 2**24
MAX_EMPTY_LINES = 2**20
MAX_WHOLE_CHARS = 2**28
BOM = "\ufeff"

Unpack = Callable[[IO[bytes]], Any]

ZIP = b"PK\x03\x04"
LARGE_BYTES, MAX_RATIO = 2**30, 200  # past both, a zip is more likely a trap than a table

_STREAMS: dict[bytes, Unpack] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d1AY&SY": bz2.open,
    rb"\xfd7zXZ\0": lzma.open,
}
_WORKBOOK_PARTS = {"[Content_Types].xml", "xl/workbook.xml", "mimetype"}


class _SkippingStream:
    """This stream of text gives all but the skipped lines of another."""

    def __init__(self, stream: IO[str], skipped: SkippedLines) -> None:
        self._stream = stream
        self._skipped = skipped
        self._line = 1  # the line of the next character

    def read(self, n_chars: int) -> str:
        parts = []
        while n_chars > 0 and (piece := self._stream.read(max(n_chars, io.DEFAULT_BUFFER_SIZE))):
            parts.append(self._kept(piece))
            n_chars -= len(parts[-1])
        return "".join(parts)

    def readline(self, n_chars: int) -> str:
        while piece := self._stream.readline(n_chars):
            if kept := self._kept(piece):
                return kept
        return ""

    def _kept(self, piece: str) -> str:
        """Drop the skipped lines from the next piece of text, which may start or end within a line."""
        first = self._line
        self._line += piece.count("\n")
        is_skipped = self._skipped.contain(np.arange(first, self._line + 1))
        if not is_skipped.any():
            return piece
        return "".join(compress(io.StringIO(piece), ~is_skipped))


@dataclass(frozen=True)
class Reader:
    """A reader takes whole lines of limited length from an open text."""

    name: str
    stream: IO[str] | _SkippingStream
    on_disk: IO[bytes]

    def lines(self) -> Iterator[str]:
        while line := self.stream.readline(MAX_LINE_CHARS):
            if len(line) == MAX_LINE_CHARS:
                raise NearfitError(
                    f"{self.name} has a line of over {MAX_LINE_CHARS:,} characters. Check that it is a table."
                )
            yield line

    def next_lines(self, n_chars: int) -> str:
        """Read about `n_chars` of whole lines, of which the last is empty only at the end of the file."""
        parts = [self.stream.read(n_chars)]
        for line in self.lines():
            parts.append(line)
            if line != "\n":
                break
            if len(parts) > MAX_EMPTY_LINES:
                raise NearfitError(
                    f"{self.name} has over {MAX_EMPTY_LINES:,} empty lines in a row. Delete them."
                )
        return "".join(parts)

    def next_block(self) -> str:
        return self.next_lines(BLOCK_CHARS).rstrip("\n")

    @property
    def share_read(self) -> float:
        return self.on_disk.tell() / max(os.fstat(self.on_disk.fileno()).st_size, 1)


@dataclass(frozen=True)
class Text:
    """A text is a file that can be opened as characters, any number of times."""

    file: Path
    name: str
    given_encoding: str | None = None
    unpack: Unpack = lambda stream: stream
    skip_rows: Sequence[range] = ()

    @cached_property
    def skipped(self) -> SkippedLines:
        return SkippedLines(self.skip_rows, self._count_lines)

    @cached_property
    def first_bytes(self) -> bytes:
        with self._unpacked() as (stream, _):
            return stream.read(64)

    @property
    def encoding(self) -> str:
        # Excel's Unicode Text and PowerShell's output say in their first bytes that they are UTF-16.
        is_marked = self.first_bytes.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        return self.given_encoding or ("utf-16" if is_marked else "utf-8")

    @contextmanager
    def opened(self, first_position: int = 1) -> Iterator[Reader]:
        """Open the lines that are not skipped, from the one at `first_position` among them."""
        try:
            with self._unpacked() as (stream, on_disk), io.TextIOWrapper(stream, self.encoding) as characters:
                kept = _SkippingStream(characters, self.skipped) if self.skipped else characters
                reader = Reader(self.name, kept, on_disk)
                for _ in islice(reader.lines(), first_position - 1):
                    pass
                yield reader
        except UnicodeError:
            raise self.undecodable() from None

    def start(self, n_chars: int) -> str:
        with self.opened() as reader:
            return reader.stream.read(n_chars).removeprefix(BOM)

    def whole(self, remedy: str) -> str:
        """Return all the text, for a format that cannot be read in parts."""
        if len(content := self.start(MAX_WHOLE_CHARS + 1)) > MAX_WHOLE_CHARS:
            raise NearfitError(f"{self.name} has over {MAX_WHOLE_CHARS:,} characters. {remedy}")
        return content

    def undecodable(self) -> NearfitError:
        if b"\0" in self.first_bytes and not self.encoding.lower().startswith("utf-16"):
            advice = f"If it is text, try {typed('encoding', 'utf-16-le')}. If not, save the table as CSV."
        elif (tried := codecs.lookup(self.encoding).name) == "utf-8":
            advice = f"Name its encoding: Excel on Western Windows writes {typed('encoding', 'cp1252')}."
        else:
            first, *_, last = (name for name in ("utf-8", "cp1250", "mac-roman") if name != tried)
            advice = f"Name another, such as {typed('encoding', first)} or {typed('encoding', last)}."
        return NearfitError(f"{self.name} is not {self.encoding} text. {advice}", option="encoding")

    def _count_lines(self) -> int:
        """Return the number of the last line that holds more than white space."""
        last_filled = n_breaks = 0
        with replace(self, skip_rows=()).opened() as reader:
            while piece := reader.stream.read(BLOCK_CHARS):
                n_breaks += piece.count("\n")
                if filled := piece.rstrip():
                    last_filled = n_breaks - piece.count("\n", len(filled)) + 1
        return last_filled

    @contextmanager
    def _unpacked(self) -> Iterator[tuple[IO[bytes], IO[bytes]]]:
        try:
            with self.file.open("rb") as on_disk, self.unpack(on_disk) as stream:
                yield stream, on_disk
        except (EOFError, BadGzipFile, BadZipFile, zlib.error, lzma.LZMAError):
            raise NearfitError(f"{self.name} is a damaged or incomplete archive. Copy it again.") from None


def unpacker(file: Path, name: str, start: bytes) -> Unpack | None:
    """Return the function that unpacks an archive, or None for any other file, such as a workbook."""
    if not start.startswith(ZIP):
        return next((unpack for mark, unpack in _STREAMS.items() if re.match(mark, start)), None)
    members = _members(file, name)
    if any(member.filename in _WORKBOOK_PARTS for member in members):
        return None
    if len(members) != 1:
        names = ", ".join(repr(member.filename[:60]) for member in members[:3])
        raise NearfitError(
            f"{name} holds {len(members):,} files ({names}{', ...' * (len(members) > 3)}), not one. "
            "Unpack it, and give the table's path."
        )

    def unpack(stream: IO[bytes]) -> IO[bytes]:
        try:
            return ZipFile(stream).open(members[0])
        except (RuntimeError, ValueError):
            raise NearfitError(f"{name} has a password or an unusual compression. Unpack it first.") from None

    return unpack


def _members(file: Path, name: str) -> list[ZipInfo]:
    try:
        with ZipFile(file) as archive:
            members = [member for member in archive.infolist() if not _is_clutter(member)]
    except (BadZipFile, NotImplementedError, ValueError):
        raise NearfitError(
            f"{name} is a damaged or incomplete zip file or workbook. Copy it again."
        ) from None
    size = sum(member.file_size for member in members)
    if size > max(LARGE_BYTES, MAX_RATIO * file.stat().st_size):
        raise NearfitError(
            f"{name} unpacks to {size >> 20:,} MB, over {MAX_RATIO} times its size. "
            "If you trust it, unpack it first."
        )
    return members


def _is_clutter(member: ZipInfo) -> bool:
    """Return whether a member is a folder, or one of the hidden files that macOS adds."""
    return member.filename.endswith("/") or PurePosixPath(member.filename).name.startswith(".")
