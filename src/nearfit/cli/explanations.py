"""This module does the work of `nearfit explain`."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from nearfit.api.model import KNNModel
from nearfit.arrays import Ints
from nearfit.cli.streaming import Batches, Input, Output, cell_text, table_lines
from nearfit.cli.terminal import busy, note, show_json
from nearfit.errors import NearfitError, bad_value, rows_counted_from
from nearfit.models.decisions import Policy
from nearfit.runtime.threads import using_threads
from nearfit.tables.formatting import counted, harmless
from nearfit.tables.frames import to_frame
from nearfit.tables.table import Table

SHOWN_ROWS, SHOWN_NEIGHBORS = 20, 10
_LINES_AT_ONCE = 2**18
_HEADINGS = 5  # row, distance, weight, target and adjusted, which stay however narrow the terminal is

Run = tuple[int, Table]
"""A run is the number of a row, and the consecutive rows to explain that start with it."""


class Request(NamedTuple):
    """A request holds the flags that say what to explain."""

    rows: Sequence[range] | None
    top: int | None
    adjustments: bool
    of_class: str | None
    reasons: bool


def write_sheet(
    model: KNNModel, source: Input, path: str, request: Request, level: float, policy: Policy
) -> None:
    from nearfit.presentation.appraisal import Question, read_subjects

    with busy("Explaining"), using_threads(source.n_jobs):
        table = read_subjects(model.core, source.file)
        _check_rows(request.rows, table.n_rows)
        rows = _among(request.rows or [range(table.n_rows)], 0, table.n_rows).tolist()
        model._sheet(table, rows, path, request.top, Question(level, request.of_class, policy))
    note(f"Wrote a sheet for {counted(len(rows), 'row')} to {path}.")


def explain_file(model: KNNModel, source: Input, output: Output, request: Request) -> None:
    """Write the requested rows' neighbours or reasons as a table, or print a paragraph for each row."""
    wanted = request.rows
    limit = SHOWN_ROWS if wanted is None and not output.is_chosen else None
    n_lines = len(model.core.encoder.terms) if request.reasons else model.k
    with source.opened(model.kinds, "Explaining") as batches:
        selection = _Selection(wanted, limit, _LINES_AT_ONCE // n_lines + 1)
        runs = selection.runs(batches)
        if output.is_chosen:
            n_written = output.write(_lines(model, run, request) for run in runs)
        else:
            request = request._replace(top=request.top or SHOWN_NEIGHBORS)
            paragraphs = [text for run in runs for text in _paragraphs(model, run, request)]
    if not output.is_chosen:
        print("\n\n".join(paragraphs), flush=True)
        if limit and selection.n_rows > limit:
            note(f"Showing {limit} of {selection.n_rows:,} rows. Choose with --rows, or add -o FILE.")
    elif output.path and output.as_json:
        show_json({"output": output.path, "rows": n_written})
    elif output.path:
        note(f"Wrote {counted(n_written, 'reason' if request.reasons else 'neighbour')} to {output.path}.")


class _Selection:
    """A selection yields the rows to explain, in runs short enough that their neighbours fit in memory."""

    def __init__(self, wanted: Sequence[range] | None, limit: int | None, longest: int) -> None:
        self._wanted = wanted
        self._longest = longest
        self._ranges = wanted or [range(limit or 2**62)]
        self.n_rows = 0

    def runs(self, batches: Batches) -> Iterator[Run]:
        for batch, table in batches:
            self.n_rows += table.n_rows
            rows = _among(self._ranges, batch.first_row, table.n_rows)
            for run in np.split(rows, np.flatnonzero(np.diff(rows) > 1) + 1):
                for start in run[:: self._longest].tolist():
                    stop = min(start + self._longest, run[-1] + 1)
                    yield batch.first_row + start, table.take(slice(start, stop))
        _check_rows(self._wanted, self.n_rows)


def _check_rows(wanted: Sequence[range] | None, n_rows: int) -> None:
    if not n_rows:
        raise NearfitError("The data has no rows to explain. Give a table with at least one.")
    if wanted and (last := max(each[-1] for each in wanted)) >= n_rows:
        raise bad_value("rows", ..., f"asks for {last}, but the rows are 0 to {n_rows - 1}.")


def _among(ranges: Sequence[range], first_row: int, count: int) -> Ints:
    """Return the positions, in a batch of `count` rows from `first_row`, of the rows in `ranges`."""
    is_wanted = np.zeros(count, bool)
    for each in ranges:
        is_wanted[max(each.start - first_row, 0) : max(each.stop - first_row, 0)] = True
    return np.flatnonzero(is_wanted)


def _lines(model: KNNModel, run: Run, request: Request) -> pl.DataFrame:
    first_row, table = run
    with rows_counted_from(first_row):
        if request.reasons:
            found = model.reasons(table, request.top, of_class=request.of_class)
        else:
            found = model.explain(table, request.top, request.adjustments, of_class=request.of_class)
    return found.with_columns(pl.col("query") + first_row)


def _paragraphs(model: KNNModel, run: Run, request: Request) -> Iterator[str]:
    first_row, table = run
    found = _lines(model, run, request)
    answers = model.predict_table(table).iter_rows(named=True)
    for position, answer in enumerate(answers):
        own = found.filter(pl.col("query") == first_row + position).drop("query")
        said = [f"{key} {cell_text(value)}" for key, value in answer.items() if key.startswith("prediction")]
        said += ["unfamiliar"] * answer["unfamiliar"]
        lines = [_values_line(table, position)]
        lines += table_lines(own, kept=slice(_HEADINGS), indent=2) if len(own) else ["It has no neighbours."]
        if len(own) and not request.reasons and (rest := 1 - float(own["weight"].sum())) > 1e-9:
            lines.append(f"and more, of weight {rest:.3g} in all")
        yield "\n  ".join([harmless(f"Row {first_row + position}: {', '.join(said)}"), *lines])


def _values_line(table: Table, position: int) -> str:
    row = to_frame({name: table[name].take(slice(position, position + 1)) for name in table.names}, "polars")
    return harmless(", ".join(f"{column.name} {cell_text(column[0]) or 'missing'}" for column in row))
