"""A table as lines that fit the terminal."""

import math
import shutil
import sys
from typing import Any

import numpy as np
import polars as pl

from nearfit.tables.formatting import align, format_number, format_numbers, harmless

_DIGITS = 4
_LONGEST_CELL = 30
_GAP = 2


def table_lines(frame: pl.DataFrame, kept: slice, indent: int = 0) -> list[str]:
    """On a terminal, the columns outside `kept` give way from the right until the lines fit."""
    columns = [[_shortened(harmless(text)) for text in (column.name, *_cells(column))] for column in frame]
    shown = list(range(frame.width))
    spare = [position for position in shown if position not in range(frame.width)[kept]]
    room = shutil.get_terminal_size().columns - indent if sys.stdout.isatty() else sys.maxsize
    excess = sum(max(map(len, column)) + _GAP for column in columns) - _GAP - room
    while excess > 0 and spare:
        excess -= max(map(len, columns[spare[-1]])) + _GAP
        shown.remove(spare.pop())
    words = [place for place, position in enumerate(shown) if frame.dtypes[position] == pl.String]
    lines = align(list(zip(*(columns[position] for position in shown))), left=words, gap=_GAP)
    hidden = frame.width - len(shown)
    return lines + [f"({hidden} more column{'s' * (hidden > 1)}, for which there is no room)"] * (hidden > 0)


def cell_text(value: Any) -> str:
    if isinstance(value, float):
        return format_number(value, _DIGITS)
    return "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def _cells(column: pl.Series) -> list[str]:
    if not column.dtype.is_float():
        return [cell_text(value) for value in column.to_list()]
    # Rounded against the largest, or one tiny weight would give the whole column a tail of digits.
    values = column.cast(pl.Float64).fill_null(float("nan")).to_numpy()
    largest = float(np.abs(values[np.isfinite(values)]).max(initial=0)) or 1
    decimals = max(0, _DIGITS - 1 - math.floor(math.log10(largest)))
    texts = format_numbers((round(value, decimals) for value in values.tolist()), 15)
    return ["" if text == "NaN" else text for text in texts]


def _shortened(text: str) -> str:
    return text if len(text) <= _LONGEST_CELL else f"{text[: _LONGEST_CELL - 3]}..."
