"""A file in and a table out, a batch at a time, so that memory does not grow with either."""

import sys
import warnings
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace

import polars as pl

from nearfit.cli.outputs import check_outputs
from nearfit.cli.terminal import busy
from nearfit.cli.wording import with_rows_from
from nearfit.data.columns import Kind
from nearfit.data.files import Batch, ReadOptions, read_batches, write_batches
from nearfit.data.table import Table, as_table
from nearfit.errors import NearfitError, suggest
from nearfit.progress import Advance, stage
from nearfit.search.threads import using_threads


@dataclass(frozen=True)
class Input:
    path: str
    options: ReadOptions
    n_jobs: int | None

    @contextmanager
    def opened(self, kinds: Mapping[str, Kind], title: str) -> Iterator[Iterator[tuple[Batch, Table]]]:
        """Each batch, with the columns that a model reads from it."""
        with (
            using_threads(self.n_jobs),
            busy(title),
            stage("Rows", 1) as advance,
            closing(self._batches(kinds, advance)) as batches,
        ):
            yield batches

    def _batches(self, kinds: Mapping[str, Kind], advance: Advance) -> Generator[tuple[Batch, Table]]:
        done = 0.0
        for batch in read_batches(self.path, kinds, self.options):
            _require_columns(batch, kinds)
            yield batch, replace(as_table(batch.typed), n_rows=len(batch.cells))
            advance(batch.share_read - done)
            done = batch.share_read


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


@contextmanager
def rows_counted_from(first_row: int) -> Iterator[None]:
    """Renumber the rows in what the library says about one batch."""
    try:
        with warnings.catch_warnings(record=True) as caught:
            yield
    except NearfitError as error:
        raise NearfitError(with_rows_from(first_row, str(error))) from None
    for warning in caught:
        warnings.warn(with_rows_from(first_row, str(warning.message)), stacklevel=1)


def _require_columns(batch: Batch, kinds: Mapping[str, Kind]) -> None:
    if missing := [name for name in kinds if name not in batch.typed]:
        others = f", nor {len(missing) - 1} more of them" if len(missing) > 1 else ""
        spare = [name for name in batch.cells.columns if name not in kinds]
        advice = f" If it has another name, rename it. {suggest(missing[0], spare)}" if spare else " Add it."
        raise NearfitError(f"The data has no column {missing[0]!r}, which the model needs{others}.{advice}")
