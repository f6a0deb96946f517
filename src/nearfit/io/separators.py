"""This module finds what stands between the cells of a text file.

That is one character, or any run of spaces and tabs, or, where aligned cells have spaces of their own, the
places at which every line is blank.
"""

import csv
import io
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from nearfit.errors import NearfitError, typed
from nearfit.io.layout import HEAD_ROWS, ColumnSample, Record, usual_width, without_comments

SEPARATORS = "\t;,|"  # a tie goes to the earlier: commas also stand inside numbers
_MAX_ALIGNED_CHARS = 2**24  # of the rectangle of characters in which blank places are sought

_GAP = re.compile(r"[ \t]{2,}|\t")
_PADDING = re.compile(r"\S  +\S")
_COMMENT = re.compile(r"^ *# .*", re.MULTILINE)


class Splitting(NamedTuple):
    """A splitting says how a file's lines become cells."""

    separator: str
    align: Callable[[str], str] | None = None  # rewrites aligned lines with `separator` between their cells


def find_splitting(head: str, given: str | None, name: str) -> tuple[Splitting, str]:
    """Return the file's splitting, and its first lines as that splitting rewrites them."""
    separator = given or _likeliest_separator(head)
    if separator == " " and _has_empty_cells(head):
        return Splitting(" "), head
    is_unsplit = given is None and separator != " " and not _separates(head, separator)
    if (separator == " " or is_unsplit) and _has_spaces_in_aligned_cells(head):
        if fixed := _fixed_widths(head):
            return fixed
        if is_unsplit or _would_pass_for_row_labels(head):
            raise NearfitError(
                f"{name} looks like aligned text, but its columns cannot be told apart. Save it as CSV, "
                f"or leave out the lines that cross the columns with {typed('skip_rows')}. "
                f"If it has only one column, give {typed('separator', 'tab')}.",
                option="separator",
            )
    if separator == " ":
        return Splitting(" ", _squeezed), _squeezed(head)
    return Splitting(separator), head


def head_records(head: str, separator: str) -> list[Record]:
    """Return the first records that are not empty, with their lines counted from the start of `head`."""
    lines = io.StringIO(_comments_unquoted(head))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=separator != " ")
    records: list[Record] = []
    n_lines_done = 0
    with suppress(csv.Error):  # the wrong separator, or a fault that is reported when the rows are read
        for cells in reader:
            if any(map(str.strip, cells)):
                records.append(Record(n_lines_done + 1, cells, reader.line_num - n_lines_done))
            if len(records) == HEAD_ROWS:
                break
            n_lines_done = reader.line_num
    return records


def _comments_unquoted(lines: str) -> str:
    """Replace a lone quote in a comment, which would take the lines after it for one cell."""
    if '"' not in lines or "# " not in lines:
        return lines
    return _COMMENT.sub(lambda line: line[0].replace('"', "'") if line[0].count('"') % 2 else line[0], lines)


def _likeliest_separator(head: str) -> str:
    """Return the separator that splits the most records into equally many cells."""
    support = {}
    for separator in SEPARATORS:
        if separator in head and (records := without_comments(head_records(head, separator))):
            width, count = usual_width(records)
            if width > 1 or len(records[0].cells) > 1:
                support[separator] = count if width > 1 else 0
    likeliest = max(support, key=support.__getitem__, default=",")
    return " " if _is_split_by_spaces(head, likeliest) else likeliest


def _first_lines(head: str) -> list[str]:
    return head.split("\n", HEAD_ROWS)[:HEAD_ROWS]


def _separates(head: str, separator: str) -> bool:
    """Return whether a separator stands between cells, and not just inside some aligned ones."""
    lines = [line for line in _first_lines(head) if line.strip()]
    if 2 * sum(separator in line for line in lines) < len(lines):
        return False
    if not lines or separator in lines[0] or not _PADDING.search(lines[0]):
        return True
    # The first line may be the header of aligned text, unless the padding mostly lies beside separators.
    around_padding = re.findall(r"(\S)  +(?=(\S))", "\n".join(lines[1:]))
    pads_separators = 2 * sum(separator in pair for pair in around_padding) >= len(around_padding)
    return pads_separators or not _has_spaces_in_aligned_cells(head)


def _would_pass_for_row_labels(head: str) -> bool:
    """Return whether every row has one word more than the header, though its first stands under a name."""
    header, *rows = (line for line in _first_lines(head) if line.strip() and not line.startswith("#"))
    if any(len(row.split()) != len(header.split()) + 1 for row in rows):
        return False
    label = rows[0].split()[0]
    return bool(header[: rows[0].index(label) + len(label)].strip())


def _widths(head: str) -> set[int]:
    """Return the numbers of cells that single spaces split the first records into."""
    return {len(record.cells) for record in without_comments(head_records(head, " "))}


def _has_empty_cells(head: str) -> bool:
    """Return whether two spaces stand for an empty cell, as pandas writes it, and do not align."""
    return len(_widths(head)) == 1 and len(_widths(_squeezed(head))) > 1


def _squeezed(lines: str) -> str:
    """Leave one space between aligned cells, and none around them. Quoted cells stay as they are."""
    pieces = _comments_unquoted(lines).split('"')
    outside = _GAP.sub(" ", '"'.join(pieces[::2]))
    outside = outside.replace(" \n", "\n").replace("\n ", "\n").strip(" ")
    pieces[::2] = outside.split('"')
    return '"'.join(pieces)


def _is_split_by_spaces(head: str, rival: str) -> bool:
    """Return whether spaces split the lines better than the separator `rival`.

    Text has spaces too, so they must give a regular table, with numbers or quotes, where `rival` fails.
    """
    lines = _first_lines(head)
    is_padded = 2 * sum("  " in line.rstrip() for line in lines) >= sum(map(bool, lines))
    if " " not in head or (rival == "\t" and not is_padded and "\t" in lines[0]):
        return False
    if not (records := without_comments(head_records(_squeezed("\n".join(lines)), " "))):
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
    has_labels_of_r = len(header.cells) < width and [row.cells[0] for row in rows[:2]] == ["1", "2"]
    return n_numeric > 0 or has_labels_of_r or is_padded or '" "' in lines[header.line - 1]


def _count_numeric(rows: Sequence[Record], positions: range) -> int:
    return sum(ColumnSample(rows, position).usual_type == "number" for position in positions)


def _has_spaces_in_aligned_cells(head: str) -> bool:
    """Return whether most lines are padded with spaces, and yet do not have equally many words."""
    lines = [line for line in _first_lines(head) if line.strip() and not line.startswith("#")]
    if any('"' in line or "\t" in line for line in lines):
        return False
    n_words = [len(line.split()) for line in lines]
    is_padded = 2 * sum(bool(_PADDING.search(line)) for line in lines) >= len(lines)
    return is_padded and len(set(n_words)) > 1 and n_words[0] > 1


def _fixed_widths(head: str) -> tuple[Splitting, str] | None:
    """Return the splitting at the places that are blank in every line of the table, and `head` so split.

    Titles and notes cross those places. They have no padding, but neither need the header or a row, so the
    lines that have none are left out only as far as necessary.
    """
    lines = head.split("\n")
    filled = [i for i, line in enumerate(lines) if line.strip() and not line.startswith("#")]
    padded = [n for n, i in enumerate(filled) if _PADDING.search(lines[i])]
    for start in dict.fromkeys([0, max(padded[0] - 1, 0), padded[0]]):
        for stop in dict.fromkeys([len(filled), padded[-1] + 1]):
            if cuts := _cuts_between_columns([lines[i] for i in filled[start:stop]]):
                align = partial(_with_tabs_at, cuts)
                top = filled[start]
                return Splitting("\t", align), "\n".join([*lines[:top], align("\n".join(lines[top:]))])
    return None


def _cuts_between_columns(lines: Sequence[str]) -> list[int]:
    """Return a place in each gap between the columns of a header and its rows, or none if they do not fit."""
    width = max(map(len, lines))
    lines = lines[: _MAX_ALIGNED_CHARS // width]
    characters = np.array(lines, f"U{width}").view(np.uint32).reshape(len(lines), width)
    is_filled = characters > ord(" ")
    edges = np.flatnonzero(np.diff(is_filled.any(axis=0), prepend=False, append=False))
    spans = [slice(start, stop) for start, stop in edges.reshape(-1, 2).tolist()]

    def is_column(places: slice) -> bool:
        is_named = is_filled[0, places].any() or places.start == 0  # row labels need no name
        return bool(is_named and is_filled[1:, places].any())

    cuts: list[int] = []
    for left, span in pairwise(spans):
        # A name or a cell of several words may leave one place blank in all lines by chance.
        if span.start == left.stop + 1:
            column_so_far = slice(cuts[-1] if cuts else 0, left.stop)
            if not (is_column(column_so_far) and is_column(span)):
                continue
            if is_filled[0, column_so_far].any() and not is_filled[0, left].any():
                return []  # the words without a name could belong to either neighbour
        cuts.append((left.stop + span.start) // 2)
    if not all(is_filled[0, start:stop].any() for start, stop in pairwise([*cuts, width])):
        return []
    table = _with_tabs_at(cuts, "\n".join(lines[:HEAD_ROWS]))
    has_merged_columns = any(_PADDING.search(cell) for cell in re.split("[\t\n]", table))
    return [] if has_merged_columns else cuts


def _with_tabs_at(cuts: Sequence[int], lines: str) -> str:
    """Split each line at `cuts` with tabs. A comment, or a line that is not blank there, stays whole."""
    bounds = list(pairwise([0, *cuts, None]))

    def split(line: str) -> str:
        if line.startswith("# ") or any(line[cut : cut + 1].strip() for cut in cuts):
            return line
        return "\t".join(line[start:stop].strip() for start, stop in bounds)

    return "\n".join(map(split, lines.split("\n")))
