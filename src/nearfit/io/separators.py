"""What stands between the cells of a text file: one character, or any run of spaces and tabs."""

import csv
import io
import re
from collections.abc import Sequence
from contextlib import suppress

from nearfit.io.records import HEAD_ROWS, Below, Record, usual_width, without_comments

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
