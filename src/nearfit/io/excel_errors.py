"""The cells of an .xlsx sheet that hold an error such as `#DIV/0!`, which fastexcel reports as empty."""

import re
from contextlib import suppress
from functools import reduce
from pathlib import Path
from xml.etree.ElementTree import ParseError, fromstring
from zipfile import BadZipFile, ZipFile

_ERROR_CELL = re.compile(rb'<c r="([A-Z]+)(\d+)"[^>]* t="e"[^>/]*>(?:<f[^>]*>(?:[^<]*</f>)?)?<v>(#[^<]*)</v>')


def error_cells(file: Path, sheet: str) -> dict[int, dict[int, str]]:
    """Each error by column and then row, both counted from 0. Other kinds of workbook give none."""
    errors: dict[int, dict[int, str]] = {}
    with suppress(BadZipFile, KeyError, ParseError, StopIteration), ZipFile(file) as archive:
        content = archive.read(_member_of(archive, sheet))
        for letters, row, error in _ERROR_CELL.findall(content) if b' t="e"' in content else ():
            column = reduce(lambda number, letter: 26 * number + letter - ord("A") + 1, letters, 0) - 1
            errors.setdefault(column, {})[int(row) - 1] = error.decode(errors="replace")
    return errors


def _member_of(archive: ZipFile, sheet: str) -> str:
    sheets = fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
    entry = next(each for each in sheets if each.get("name") == sheet)
    link = next(value for key, value in entry.items() if key.endswith("}id"))
    links = fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target = next(each.attrib["Target"] for each in links if each.get("Id") == link)
    return target[1:] if target.startswith("/") else f"xl/{target}"
