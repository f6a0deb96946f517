"""A file in and a table out, a batch at a time, so that memory does not grow with either."""

import sys
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from contextvars import copy_context
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import partial

import polars as pl

from nearfit.cli.outputs import check_outputs
from nearfit.cli.tables import table_lines
from nearfit.cli.terminal import busy, note, show_json
from nearfit.errors import NearfitError, first_few
from nearfit.io import Batch, DataFile, read_batches, write_batches
from nearfit.io.inputs import as_table
from nearfit.runtime.progress import Advance, stage
from nearfit.runtime.threads import using_threads
from nearfit.tables.columns import ReadKind
from nearfit.tables.formatting import counted
from nearfit.tables.table import Table

PREVIEW_ROWS = 40
Batches = Iterator[tuple[Batch, Table]]


@dataclass(frozen=True)
class Input:
    file: DataFile
    n_jobs: int | None

    @contextmanager
    def opened(self, kinds: Mapping[str, ReadKind | None], title: str) -> Iterator[Batches]:
        """Each batch, with the columns that a model reads from it."""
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
                yield batch, replace(as_table(batch.typed), n_rows=len(batch.cells))
                advance(batch.share_read - done)
                done, batch = batch.share_read, following.result()


@dataclass(frozen=True)
class Output:
    path: str | None  # None is standard output
    as_json: bool
    is_chosen: bool  # by -o or --json

    @classmethod
    def checked(cls, path: str | None, as_json: bool, inputs: Sequence[str]) -> "Output":
        file = None if path == "-" else path
        check_outputs(inputs, file)
        return cls(file, as_json, path is not None or as_json)

    @property
    def is_for_the_eye(self) -> bool:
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
        if output.is_for_the_eye:
            first = next(answered)
            for _ in answered:  # a fault further down, and the counts, are still worth knowing
                pass
        else:
            output.write(answered)
    if output.is_for_the_eye:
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
