"""Compressed files, which are read as a stream and never unpacked to disk."""

import bz2
import gzip
import lzma
import re
from pathlib import Path, PurePosixPath
from typing import IO
from zipfile import BadZipFile, ZipFile, ZipInfo

from nearfit.errors import NearfitError
from nearfit.io.text import Unpack

ZIP = b"PK\x03\x04"
LARGE_BYTES, MAX_RATIO = 2**30, 200  # past both, a zip is more likely a trap than a table

_STREAMS: dict[bytes, Unpack] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d1AY&SY": bz2.open,
    rb"\xfd7zXZ\0": lzma.open,
}
_WORKBOOK_PARTS = {"[Content_Types].xml", "xl/workbook.xml", "mimetype"}


def unpacker(file: Path, name: str, start: bytes) -> Unpack | None:
    """None if the file is no archive. A workbook is a zip too, but has its own reader."""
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
    """Folders, and the hidden files that macOS adds."""
    return member.filename.endswith("/") or PurePosixPath(member.filename).name.startswith(".")
