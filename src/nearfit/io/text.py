"""A file's characters, from under its compression and its encoding."""

import codecs
import io
import lzma
import os
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from gzip import BadGzipFile
from itertools import islice
from pathlib import Path
from typing import IO, Any
from zipfile import BadZipFile

from nearfit.errors import NearfitError, typed

HEAD_CHARS = 2**20
BLOCK_CHARS = 2**22
MAX_LINE_CHARS = 2**24
MAX_EMPTY_LINES = 2**20
MAX_WHOLE_CHARS = 2**28
BOM = "\ufeff"

Unpack = Callable[[IO[bytes]], Any]


@dataclass(frozen=True)
class Reader:
    """An open text, read in whole lines of limited length."""

    name: str
    stream: IO[str]
    on_disk: IO[bytes]

    def lines(self) -> Iterator[str]:
        while line := self.stream.readline(MAX_LINE_CHARS):
            if len(line) == MAX_LINE_CHARS:
                raise NearfitError(
                    f"{self.name} has a line of over {MAX_LINE_CHARS:,} characters. Check that it is a table."
                )
            yield line

    def next_lines(self, n_chars: int) -> str:
        """About `n_chars` of whole lines, of which the last is empty only at the end of the file."""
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
    file: Path
    name: str
    given_encoding: str | None = None
    unpack: Unpack = lambda stream: stream

    @cached_property
    def first_bytes(self) -> bytes:
        with self._unpacked() as (stream, _):
            return stream.read(64)

    @property
    def encoding(self) -> str:
        """Excel's Unicode Text and PowerShell's output say in their first bytes that they are UTF-16."""
        is_marked = self.first_bytes.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        return self.given_encoding or ("utf-16" if is_marked else "utf-8")

    @contextmanager
    def opened(self, first_line: int = 1) -> Iterator[Reader]:
        try:
            with self._unpacked() as (stream, on_disk), io.TextIOWrapper(stream, self.encoding) as characters:
                reader = Reader(self.name, characters, on_disk)
                for _ in islice(reader.lines(), first_line - 1):
                    pass
                yield reader
        except UnicodeError:
            raise self.undecodable() from None

    def start(self, n_chars: int) -> str:
        with self.opened() as reader:
            return reader.stream.read(n_chars).removeprefix(BOM)

    def whole(self, remedy: str) -> str:
        """For a format that cannot be read in parts."""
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

    @contextmanager
    def _unpacked(self) -> Iterator[tuple[IO[bytes], IO[bytes]]]:
        try:
            with self.file.open("rb") as on_disk, self.unpack(on_disk) as stream:
                yield stream, on_disk
        except (EOFError, BadGzipFile, BadZipFile, zlib.error, lzma.LZMAError):
            raise NearfitError(f"{self.name} is a damaged or incomplete archive. Copy it again.") from None
