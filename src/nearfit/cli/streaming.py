"""This module takes a file in and puts a table out, a batch at a time, so that memory grows with neither."""

import math
import shutil
import sys
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from contextvars import copy_context
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from nearfit.cli.flags import check_outputs
from nearfit.cli.terminal import busy, note, show_json
from nearfit.errors import NearfitError, first_few
from nearfit.io import Batch, DataFile, read_batches, write_batches
from nearfit.io.inputs import plain_table
from nearfit.runtime.progress import Advance, stage
from nearfit.runtime.threads import using_threads
from nearfit.tables.columns import ReadKind
from nearfit.tables.formatting import align, counted, format_number, format_numbers, harmless
from nearfit.tables.table import Table

PREVIEW_ROWS = 40
_DIGITS = 4  # of a number in a preview
_LONGEST_CELL = 30
_GAP = 2  # spaces between the columns of a preview

Batches = Iterator[tuple[Batch, Table]]


@dataclass(frozen=True)
class Input:
    """The input is the file whose rows a command answers, with the number of threads to do it with."""

    file: DataFile
    n_jobs: int | None

    @contextmanager
    def opened(self, kinds: Mapping[str, ReadKind | None], title: str) -> Iterator[Batches]:
        """Yield an iterator of the batches, each with the columns that a model reads from it."""
        with (
            using_threads(self.n_jobs),
            busy(title),
            stage("Rows", 1) as advance,
            closing(self._batches(kinds, advance)) as batches,
        ):
            yield batches

    def _batches(
        self, kinds: Mapping[str, ReadKind | None], advance: Advance
    ) -> Generator[tuple[Batch, Table]]:
        done = 0.0
        with (
            closing(read_batches(self.file.path, kinds, self.file.options)) as batches,
            ThreadPoolExecutor(1) as reader,
        ):
            read_next = partial(next, batches, None)
            batch = read_next()  # on this thread, so that Ctrl-C can end a wait for standard input
            while batch is not None:
                _require_columns(batch, kinds)
                following = reader.submit(copy_context().run, read_next)  # while this is answered
                yield batch, replace(plain_table(batch.typed), n_rows=len(batch.cells))
                advance(batch.share_read - done)
                done = batch.share_read
                batch = following.result()


@dataclass(frozen=True)
class Output:
    """The output says where a command's table goes, and in which form."""

    path: str | None  # None is standard output
    as_json: bool
    is_chosen: bool  # by -o or --json

    @classmethod
    def checked(cls, path: str | None, as_json: bool, inputs: Sequence[str]) -> "Output":
        file = None if path == "-" else path
        check_outputs(inputs, file)
        return cls(file, as_json, path is not None or as_json)

    @property
    def is_preview(self) -> bool:
        """Return whether a terminal should show the first rows, in place of the whole table."""
        return not self.is_chosen and sys.stdout.isatty()

    def write(self, batches: Iterable[Batch | pl.DataFrame]) -> int:
        return write_batches(batches, self.path, as_json=self.as_json and self.path is None)


def deliver(
    source: Input,
    kinds: Mapping[str, ReadKind | None],
    title: str,
    answer: Callable[[Batches], Iterator[Batch]],
    output: Output,
    tally: Counter[str],
) -> None:
    """Write the answers, or show the first of them, and say so. `answer` counts its `rows` in `tally`."""
    notes: list[str] = []

    def noted(batches: Batches) -> Batches:
        for batch, table in batches:
            notes[:] = batch.notes
            yield batch, table

    with source.opened(kinds, title) as batches:
        answered = answer(noted(batches))
        if output.is_preview:
            first = next(answered)
            for _ in answered:  # a fault further down, and the counts, are still worth knowing
                pass
        else:
            output.write(answered)
    if output.is_preview:
        head = first.joined().head(PREVIEW_ROWS)
        print("\n".join(table_lines(head, kept=slice(first.cells.width, None))), flush=True)
        note(f"Showing {len(head)} of {counted(tally['rows'], 'row')}. For the whole table, add -o FILE.")
    elif output.path and output.as_json:
        show_json({"output": output.path, **tally})
    elif output.path:
        note(f"Wrote {counted(tally['rows'], 'row')} to {output.path}.")
    if notes:
        note(f"Reading: {'; '.join(notes)}.")


def _require_columns(batch: Batch, kinds: Mapping[str, ReadKind | None]) -> None:
    if missing := [name for name in kinds if name not in batch.typed]:
        spare = [name for name in batch.cells.columns if name not in kinds]
        close = get_close_matches(missing[0], spare, n=1)
        raise NearfitError(
            f"The data lacks {counted(len(missing), 'column')} that the model needs: "
            f"{first_few(map(repr, missing), 12)}. "
            + (f"Is {close[0]!r} meant? Rename it." if close else "Add or rename columns to match.")
        )


def table_lines(frame: pl.DataFrame, kept: slice, indent: int = 0) -> list[str]:
    """Lay out a table. On a terminal, the columns outside `kept` give way from the right until it fits."""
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
    if hidden:
        lines.append(f"({counted(hidden, 'more column')}, for which there is no room)")
    return lines


def cell_text(value: Any) -> str:
    if isinstance(value, float):
        return format_number(value, _DIGITS)
    if isinstance(value, bool):
        return str(value).lower()
    return "" if value is None else str(value)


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
