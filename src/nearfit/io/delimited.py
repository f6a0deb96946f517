"""This module splits CSV, its relatives and aligned text into cells.

polars splits a block whose every line is one whole record. It pads short rows in silence and knows no
line numbers, so any other block goes to the `csv` module, which is slower but can name the fault.
"""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
import polars as pl

from nearfit.errors import NearfitError, typed
from nearfit.io import text as texts
from nearfit.io.layout import (
    HEAD_ROWS,
    Head,
    Record,
    check_header,
    check_width,
    column_names,
    find_header,
    has_values,
    is_comment,
    lines_of,
    usual_width,
    without_header,
)
from nearfit.io.options import ReadOptions
from nearfit.io.separators import Splitting, find_splitting, head_records
from nearfit.io.source import Block, Notes, Source
from nearfit.io.text import BOM, Text
from nearfit.tables.formatting import counted

QUOTE, NEWLINE = b'"\n'

_LINES_NAMED = 30  # in one refusal
_HASH_LINE = re.compile(r"^#.*", re.MULTILINE)
_QUOTED_NA = "\0NA"  # stands for it while the cells lose their quotes


def open_delimited(text: Text, options: ReadOptions) -> Source:
    """Judge a text file's layout by its first lines, and return the source that reads its rows."""
    notes = Notes()
    first_position = text.skipped.position_of(options.header_row or 0) or 1
    with text.opened(first_position) as reader:
        start = reader.next_lines(texts.HEAD_CHARS)
    has_bom = start.startswith(BOM)
    start = start.removeprefix(BOM)
    if "\0" in start.lstrip().partition("\n")[0]:
        raise text.undecodable()
    splitting, start = find_splitting(start, options.separator, text.name)
    separator = splitting.separator
    if not (records := _numbered_records(start, separator, text, first_position)):
        where = f" from line {options.header_row} on" if options.header_row else ""
        where += f", but for {typed('skip_rows')}" if text.skipped else ""
        raise NearfitError(
            f"{text.name} is empty{where}. It needs a line of column names, and then the rows."
        )
    check_width(len(records[0].cells), text.name)
    titles, header, rows = find_header(records, options, notes)

    body_position = text.skipped.position_of(header.line) + header.n_lines
    n_lines_above = body_position - first_position
    first_rows = "\n".join(start.split("\n", n_lines_above)[n_lines_above:])
    header = header._replace(cells=_fitted_to_rows(header, rows, separator, first_rows.startswith('"')))
    head = Head(titles, header, rows)
    check_header(head, text.name, options, text.skipped)
    names = column_names(header.cells, text.name)

    least_width = _least_width(rows, len(names.all), separator)
    if omitted := names.all[least_width:]:
        notes.add("read rows that end early as having no", *omitted)
    quotes_only_text = _has_bare_cells(first_rows, separator)
    body = _Body(text, splitting, names.all, body_position, notes, least_width, quotes_only_text)
    body.check_fits(head)
    return Source(
        text.name,
        body.blocks,
        "line",
        names.unnamed,
        names.row_labels,
        " " if splitting.align else separator,
        has_bom,
        quotes_na=quotes_only_text and '"NA"' in first_rows,
        skipped=text.skipped,
        notes=notes,
    )


def _numbered_records(lines: str, separator: str, text: Text, first_position: int) -> list[Record]:
    """Return the first records of the lines that start at `first_position`, numbered as in the file."""
    return [
        record._replace(line=text.skipped.line_at(first_position + record.line - 1))
        for record in head_records(lines, separator)
    ]


def _fitted_to_rows(header: Record, rows: Sequence[Record], separator: str, is_quoted: bool) -> Sequence[str]:
    """Return the header's cells, allowing for a last separator on it or the rows, and for R's row labels."""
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
    """Return the number of cells after which a row may end, because some programs omit empty last cells.

    Rows that another separator would split are not taken for such.
    """
    if not rows or (width := len(rows[0].cells)) != usual_width(rows)[0]:
        return n_names
    is_unsplit = width == 1 and any(re.search(r"[\t;,| ]", row.cells[0]) for row in rows)
    ends_early = width < n_names <= 2 * width and separator != " " and not is_unsplit
    return width if ends_early else n_names


def _has_bare_cells(rows: str, separator: str) -> bool:
    """Return whether any cell lacks quotes. A file that quotes every cell quotes missing values too."""
    return bool("".join(rows.split('"')[::2]).strip(f"{separator}\n "))


def _quotes_enclose_cells(octets: np.ndarray, quotes: np.ndarray, separator: int) -> bool:
    """Return whether every quote opens a cell, closes it or is doubled. polars would drop any other."""
    outside = np.concatenate([octets[quotes[::2] - 1], octets[quotes[1::2] + 1]])
    return len(quotes) % 2 == 0 and bool(np.isin(outside, [separator, NEWLINE, QUOTE]).all())


@dataclass(frozen=True)
class _Body:
    """The body of a text file is the lines below its header.

    Until a block is yielded, its `lines` are positions, which do not count the skipped lines.
    """

    text: Text
    splitting: Splitting
    names: Sequence[str]
    first_position: int
    notes: Notes
    least_width: int  # a row may end after this many cells
    quotes_only_text: bool

    @property
    def separator(self) -> str:
        return self.splitting.separator

    def blocks(self) -> Iterator[Block]:
        position = self.first_position
        with self.text.opened(position) as reader:
            while (chunk := reader.next_block()) or position == self.first_position:
                chunk = self._aligned(chunk.removeprefix(BOM) if position == 1 else chunk)
                if has_quoted_na := self.quotes_only_text and '"NA"' in chunk:
                    bounds = f"[^\n{re.escape(self.separator)}]"
                    chunk = re.sub(f'"NA"(?<!{bounds}"NA")(?!{bounds})', f'"{_QUOTED_NA}"', chunk)
                block, position = self._split(chunk, reader.lines(), position)
                lines = self.text.skipped.line_at(block.lines)
                block = replace(block, lines=lines, share_read=reader.share_read)
                block = block.with_quoted_na(_QUOTED_NA) if has_quoted_na else block
                yield block.without_empty_rows()

    def check_fits(self, head: Head) -> None:
        """Refuse a header that has another number of cells than the first row and most others."""
        titles, header, rows = head
        if not rows or self._fits(rows[0]):
            return
        width, count = usual_width(rows)
        if width == len(rows[0].cells) and 2 * count > len(rows) and (count > 1 or has_values(rows[0])):
            raise NearfitError(
                f"{self._describe_misfit(rows[0])} Correct the header, or do without its names: give "
                f"{without_header([*titles, header], self.text.skipped)}. "
                f"If the cells were split wrongly, give {typed('separator')}.",
                option="skip_rows",
            )

    def _aligned(self, lines: str) -> str:
        return self.splitting.align(lines) if self.splitting.align else lines

    def _fits(self, record: Record) -> bool:
        return self.least_width <= len(record.cells) <= len(self.names)

    def _split(self, chunk: str, rest: Iterable[str], position: int) -> tuple[Block, int]:
        """Return a chunk of lines as a block, and the position of the next line."""
        has_comments = "#" in chunk and any(map(self._is_comment, _HASH_LINE.findall(chunk)))
        cells = None if has_comments else self._split_regular(chunk, self.names[: self.least_width])
        if cells is None:
            return self._split_irregular(chunk, rest, position)
        if omitted := self.names[self.least_width :]:
            cells = cells.with_columns(pl.lit(None, pl.String).alias(name) for name in omitted)
        return Block(cells, np.arange(position, position + len(cells))), position + len(cells)

    def _is_comment(self, line: str) -> bool:
        if not line.startswith("#"):
            return False
        if self.splitting.align and line.startswith("# "):
            return True
        cells = re.sub('"[^"]*"', "", line).split(self.separator)
        expected_width = min(max(len(cells), self.least_width), len(self.names))
        return is_comment(cells, expected_width)

    def _split_regular(self, chunk: str, names: Sequence[str]) -> pl.DataFrame | None:
        """Split lines with polars, or return None unless each is one record of the right length."""
        data = f"\n{chunk}\n".encode()  # or polars would take a first cell such as `x^2` for zlib's mark
        octets = np.frombuffer(data, np.uint8)
        separator = ord(self.separator)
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

    def _split_irregular(self, chunk: str, rest: Iterable[str], first_position: int) -> tuple[Block, int]:
        """Split lines with the `csv` module. A quoted cell that is still open goes on into `rest`."""
        lines = io.StringIO(chunk + "\n").readlines()
        unread = chain(lines, rest)
        pads_quotes = self.separator != " " and f'{self.separator} "' in chunk
        reader = csv.reader(unread, delimiter=self.separator, skipinitialspace=pads_quotes, strict=True)
        rows, starts = [], []
        n_comments = 0
        while (n_done := reader.line_num + n_comments) < len(lines):
            position = first_position + n_done
            if self._is_comment(lines[n_done]):
                self.notes.add("skipped comments among the rows")
                next(unread)
                n_comments += 1
                continue
            try:
                cells = next(reader)
            except csv.Error as error:
                raise self._stray_quote_refusal(position, error) from None
            if len(cells) >= self.least_width:
                cells += [""] * (len(self.names) - len(cells))
            if len(cells) == len(self.names) or (chunk and not cells and len(self.names) == 1):
                rows.append(cells or [""])
                starts.append(position)
            elif "".join(cells).strip():
                raise self._misfit_refusal(cells, position)
        frame = pl.DataFrame(rows, dict.fromkeys(self.names, pl.String), orient="row")
        frame = frame.select(pl.all().replace("", None))
        return Block(frame, np.array(starts, np.int64)), first_position + n_done

    def _stray_quote_refusal(self, position: int, error: csv.Error) -> NearfitError:
        line = self.text.skipped.line_at(position)
        return NearfitError(
            f"{self.text.name}, line {line}: a quotation mark is out of place or never closed ({error}). "
            "Put the whole cell in quotes, and double any that are inside it. "
            f"If the line is no row of the table, leave it out with {self.text.skipped.remedy([line])}."
        )

    def _misfit_refusal(self, cells: Sequence[str], position: int) -> NearfitError:
        """Refuse a record of the wrong length, and name it with those like it in the lines that follow."""
        skipped = self.text.skipped
        with self.text.opened(max(position - 1, 1)) as reader:
            follows_empty_line = position > 1 and not next(reader.lines()).strip()
            ahead = self._aligned(reader.next_lines(texts.HEAD_CHARS))
            is_at_end = not reader.next_lines(1).strip()
        records = _numbered_records(ahead, self.separator, self.text, position)
        is_at_end &= len(records) < HEAD_ROWS
        records = [record for record in records if not self._is_comment(self.separator.join(record.cells))]
        fitting = [record for record in records if self._fits(record)]

        # A note may have as many commas as a row by chance, but then it has no number between them.
        is_footer = not fitting or (follows_empty_line and not any(map(has_values, fitting)))
        line = skipped.line_at(position)
        if is_at_end and is_footer:
            remedy = f"If the table ends above it, give {skipped.remedy(footer_start=line)}."
        else:
            lines = lines_of(record for record in records if not self._fits(record))
            remedy = f"To leave out such lines, give {skipped.remedy([line, *lines[:_LINES_NAMED]])}."
        return NearfitError(
            f"{self._describe_misfit(Record(line, cells))} Correct it. {remedy} "
            f"If the file's layout was misjudged, give {typed('separator')} or {typed('header_row')}.",
            option="skip_rows",
        )

    def _describe_misfit(self, record: Record) -> str:
        shown = self.separator.join(record.cells)[:60]
        n_cells = counted(len(record.cells), "cell")
        place = f"{self.text.name}, line {record.line}"
        return f"{place}: {shown!r} has {n_cells}, but the header has {len(self.names)}."
