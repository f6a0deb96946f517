"""This module splits CSV, its relatives and aligned text into cells.

polars splits a block whose every line is one whole record. It pads short rows in silence and knows no
line numbers, so any other block goes to the `csv` module, which is slower but can name the fault.
"""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
import polars as pl

from nearfit.errors import NearfitError, typed
from nearfit.io import text as texts
from nearfit.io.layout import (
    HEAD_ROWS,
    Below,
    Record,
    check_header,
    check_width,
    column_names,
    find_header,
    is_comment,
    usual_width,
    without_comments,
)
from nearfit.io.options import ReadOptions
from nearfit.io.source import Block, Notes, Source
from nearfit.io.text import BOM, Text

QUOTE, NEWLINE = b'"\n'

_HASH_LINE = re.compile(r"^#.*", re.MULTILINE)
_QUOTED_NA = "\0NA"  # stands for it while the cells lose their quotes


def open_delimited(text: Text, options: ReadOptions) -> Source:
    first_line, notes = options.header_row or 1, Notes()
    with text.opened(first_line) as reader:
        head = reader.next_lines(texts.HEAD_CHARS)
    has_bom, head = head.startswith(BOM), head.removeprefix(BOM)
    if "\0" in head.lstrip().partition("\n")[0]:
        raise text.undecodable()
    separator = options.separator or likeliest_separator(head)
    is_aligned = separator == " " and not has_empty_cells(head)
    head = squeezed(head) if is_aligned else head
    if not (records := head_records(head, separator, first_line)):
        where = f" from line {first_line} on" if options.header_row else ""
        raise NearfitError(
            f"{text.name} is empty{where}. It needs a line of column names, and then the rows."
        )
    check_width(len(records[0].cells), text.name)
    header, rows = find_header(records, options, notes)
    body_line = header.line + 1 + sum(cell.count("\n") for cell in header.cells)
    top = "\n".join(head.split("\n", body_line - first_line)[body_line - first_line :])
    header = header._replace(cells=_fitted_to_rows(header, rows, separator, top.startswith('"')))
    check_header(header, rows, text.name, options)
    names = column_names(header.cells, text.name)
    least_width = _least_width(rows, len(names.all), separator)
    if omitted := names.all[least_width:]:
        notes.add("read rows that end early as having no", *omitted)
    quotes_only_text = _has_bare_cells(top, separator)
    body = _Body(text, separator, names.all, body_line, notes, is_aligned, least_width, quotes_only_text)
    return Source(
        text.name,
        body.blocks,
        "line",
        names.unnamed,
        names.row_labels,
        separator,
        has_bom,
        quotes_na=quotes_only_text and '"NA"' in top,
        notes=notes,
    )


def _fitted_to_rows(header: Record, rows: Sequence[Record], separator: str, is_quoted: bool) -> Sequence[str]:
    """The header's cells, allowing for a last separator on it or on the rows, and for R's row labels."""
    if len({len(row.cells) for row in rows}) != 1:
        return header.cells
    width = len(rows[0].cells)
    shared = min(width, len(header.cells))
    if not any(cell.strip() for record in (header, *rows) for cell in record.cells[shared:]):
        return [*header.cells[:shared], *[""] * (width - shared)]
    # Between commas, a cell too many is more often a decimal comma, unless R's quotes are there.
    if width == len(header.cells) + 1 and (separator in "\t " or is_quoted):
        labels = {row.cells[0] for row in rows if is_quoted or not re.fullmatch(r"-?\d*\.\d+", row.cells[0])}
        if len(labels) == len(rows):
            return ["", *header.cells]
    return header.cells


def _least_width(rows: Sequence[Record], n_names: int, separator: str) -> int:
    """Some programs omit empty last cells. Rows that another separator would split are not taken for such."""
    if not rows or (width := len(rows[0].cells)) != usual_width(rows)[0]:
        return n_names
    is_unsplit = width == 1 and any(re.search(r"[\t;,| ]", row.cells[0]) for row in rows)
    return width if width < n_names <= 2 * width and separator != " " and not is_unsplit else n_names


def _has_bare_cells(rows: str, separator: str) -> bool:
    """A file that quotes every cell quotes its missing values too."""
    return bool("".join(rows.split('"')[::2]).strip(f"{separator}\n "))


def _quotes_enclose_cells(octets: np.ndarray, quotes: np.ndarray, separator: int) -> bool:
    """Whether every quote opens a cell, closes it or is doubled. polars would drop any other unannounced."""
    outside = np.concatenate([octets[quotes[::2] - 1], octets[quotes[1::2] + 1]])
    return len(quotes) % 2 == 0 and bool(np.isin(outside, [separator, NEWLINE, QUOTE]).all())


@dataclass(frozen=True)
class _Body:
    text: Text
    separator: str
    names: Sequence[str]
    first_line: int
    notes: Notes
    is_aligned: bool  # by runs of spaces
    least_width: int  # a row may end after this many cells
    quotes_only_text: bool

    def blocks(self) -> Iterator[Block]:
        line = self.first_line
        with self.text.opened(line) as reader:
            while (chunk := reader.next_block()) or line == self.first_line:
                chunk = chunk.removeprefix(BOM) if line == 1 else chunk
                chunk = squeezed(chunk) if self.is_aligned else chunk
                if has_quoted_na := self.quotes_only_text and '"NA"' in chunk:
                    bounds = f"[^\n{re.escape(self.separator)}]"
                    chunk = re.sub(f'"NA"(?<!{bounds}"NA")(?!{bounds})', f'"{_QUOTED_NA}"', chunk)
                block, line = self._split(chunk, reader.lines(), line)
                block = block.with_quoted_na(_QUOTED_NA) if has_quoted_na else block
                yield replace(block, share_read=reader.share_read).without_empty_rows()

    def _split(self, chunk: str, rest: Iterable[str], line: int) -> tuple[Block, int]:
        """The block and the next line's number."""
        has_comments = "#" in chunk and any(map(self._is_comment, _HASH_LINE.findall(chunk)))
        cells = None if has_comments else self._split_regular(chunk, self.names[: self.least_width])
        if cells is None:
            return self._split_irregular(chunk, rest, line)
        if omitted := self.names[self.least_width :]:
            cells = cells.with_columns(pl.lit(None, pl.String).alias(name) for name in omitted)
        return Block(cells, np.arange(line, line + len(cells))), line + len(cells)

    def _is_comment(self, line: str) -> bool:
        if not line.startswith("#") or (self.is_aligned and line.startswith("# ")):
            return line.startswith("#")
        cells = re.sub('"[^"]*"', "", line).split(self.separator)
        return is_comment(cells, min(max(len(cells), self.least_width), len(self.names)))

    def _split_regular(self, chunk: str, names: Sequence[str]) -> pl.DataFrame | None:
        """The cells, or None unless every line is one record of the right length."""
        data = f"\n{chunk}\n".encode()  # or polars would take a first cell such as `x^2` for zlib's mark
        octets, separator = np.frombuffer(data, np.uint8), ord(self.separator)
        quotes = np.flatnonzero(octets == QUOTE) if QUOTE in data else np.empty(0, np.int64)
        if not chunk or not _quotes_enclose_cells(octets, quotes, separator):
            return None
        try:
            schema = dict.fromkeys(names, pl.String)
            cells = pl.read_csv(data, has_header=False, skip_lines=1, separator=self.separator, schema=schema)
        except pl.exceptions.PolarsError:
            return None
        if len(cells) != np.count_nonzero(octets == NEWLINE) - 1:
            return None
        if cells.to_series(-1).has_nulls():  # empty last cells, or short rows
            is_quoted = np.searchsorted(quotes, np.flatnonzero(octets == separator)) % 2
            if np.count_nonzero(is_quoted == 0) != len(cells) * (cells.width - 1):
                return None
        return cells

    def _split_irregular(self, chunk: str, rest: Iterable[str], first_line: int) -> tuple[Block, int]:
        """A quoted cell that is still open goes on into `rest`."""
        lines = io.StringIO(chunk + "\n").readlines()
        unread, padded = chain(lines, rest), self.separator != " " and f'{self.separator} "' in chunk
        reader = csv.reader(unread, delimiter=self.separator, skipinitialspace=padded, strict=True)
        rows, starts, n_comments = [], [], 0
        while (position := reader.line_num + n_comments) < len(lines):
            line = first_line + position
            if self._is_comment(lines[position]):
                self.notes.add("skipped comments among the rows")
                next(unread)
                n_comments += 1
                continue
            try:
                cells = next(reader)
            except csv.Error as error:
                raise NearfitError(
                    f"{self.text.name}, line {line}: a quotation mark is out of place or never closed "
                    f"({error}). Put the whole cell in quotes, and double any that are inside it."
                ) from None
            if len(cells) >= self.least_width:
                cells += [""] * (len(self.names) - len(cells))
            if len(cells) == len(self.names) or (chunk and not cells and len(self.names) == 1):
                rows.append(cells or [""])
                starts.append(line)
            elif "".join(cells).strip():
                raise self._ragged(cells, line)
        frame = pl.DataFrame(rows, dict.fromkeys(self.names, pl.String), orient="row")
        frame = frame.select(pl.all().replace("", None))
        return Block(frame, np.array(starts, np.int64)), first_line + position

    def _ragged(self, cells: Sequence[str], line: int) -> NearfitError:
        return NearfitError(
            f"{self.text.name}, line {line}: {self.separator.join(cells)[:60]!r} has {len(cells)} "
            f"cell{'s' * (len(cells) != 1)}, but the header has {len(self.names)}. Correct or delete it. "
            f"If the file's layout was misjudged, give {typed('separator')} or {typed('header_row')}."
        )


SEPARATORS = "\t;,|"  # a tie goes to the earlier: commas also stand inside numbers

_GAP = re.compile(r"[ \t]{2,}|\t")
_COMMENT = re.compile(r"^ *# .*", re.MULTILINE)


def head_records(head: str, separator: str, first_line: int = 1) -> list[Record]:
    """The first records that are not empty."""
    lines = io.StringIO(_comments_unquoted(head))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=separator != " ")
    records, line = list[Record](), first_line
    with suppress(csv.Error):  # the wrong separator, or a fault that is reported when the rows are read
        for cells in reader:
            if any(map(str.strip, cells)):
                records.append(Record(line, cells))
            if len(records) == HEAD_ROWS:
                break
            line = first_line + reader.line_num
    return records


def squeezed(lines: str) -> str:
    """Aligned text with one space between its cells, and none around them. Quoted cells stay as they are."""
    pieces = _comments_unquoted(lines).split('"')
    outside = _GAP.sub(" ", '"'.join(pieces[::2])).replace(" \n", "\n").replace("\n ", "\n").strip(" ")
    pieces[::2] = outside.split('"')
    return '"'.join(pieces)


def _comments_unquoted(lines: str) -> str:
    """A lone quote in a comment would take the lines after it for one cell."""
    if '"' not in lines or "# " not in lines:
        return lines
    return _COMMENT.sub(lambda line: line[0].replace('"', "'") if line[0].count('"') % 2 else line[0], lines)


def likeliest_separator(head: str) -> str:
    """The one that splits the most records into equally many cells."""
    support = {}
    for separator in SEPARATORS:
        if separator in head and (records := without_comments(head_records(head, separator))):
            width, count = usual_width(records)
            if width > 1 or len(records[0].cells) > 1:
                support[separator] = count if width > 1 else 0
    likeliest = max(support, key=support.__getitem__, default=",")
    return " " if _is_split_by_spaces(head, likeliest) else likeliest


def has_empty_cells(head: str) -> bool:
    """Whether two spaces stand for an empty cell between them, as pandas writes it, and do not align."""
    single, aligned = (
        {len(record.cells) for record in without_comments(head_records(text, " "))}
        for text in (head, squeezed(head))
    )
    return len(single) == 1 and len(aligned) > 1


def _is_split_by_spaces(head: str, rival: str) -> bool:
    """Text has spaces too, so they must give a regular table, with numbers or quotes, where `rival` fails."""
    lines = head.split("\n", HEAD_ROWS)[:HEAD_ROWS]
    is_padded = 2 * sum("  " in line.rstrip() for line in lines) >= sum(map(bool, lines))
    if " " not in head or (rival == "\t" and not is_padded and "\t" in lines[0]):
        return False
    if not (records := without_comments(head_records(squeezed("\n".join(lines)), " "))):
        return False
    width, _ = usual_width(records[1:] or records)
    start = next(i for i, record in enumerate(records) if len(record.cells) in (width, width - 1))
    header, rows = records[start], records[start + 1 :]
    is_regular = rows and 5 * sum(len(row.cells) == width for row in rows) >= 4 * len(rows)
    if len(header.cells) < 2 or not is_regular or (start and not is_padded):
        return False
    rivals = head_records("\n".join(lines[header.line - 1 :]), rival)
    n_numeric = _count_numeric(rows, range(width - len(header.cells), width))
    if rivals and (n_rival := len(rivals[0].cells)) > 1:  # which a tab between aligned columns may do
        is_candidate = rival == "\t" and len(header.cells) == width
        return is_candidate and n_numeric > _count_numeric(rivals[1:], range(n_rival))
    are_counted = len(header.cells) < width and [row.cells[0] for row in rows[:2]] == ["1", "2"]  # R's labels
    return n_numeric > 0 or are_counted or is_padded or '" "' in lines[header.line - 1]


def _count_numeric(rows: Sequence[Record], positions: range) -> int:
    return sum(Below(rows, position).look == "number" for position in positions)
