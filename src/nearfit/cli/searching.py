"""This module does the work of `nearfit neighbors`, `outliers`, `match` and `impute`."""

from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

import nearfit
from nearfit.api.neighbors import Neighbors
from nearfit.arrays import Ints
from nearfit.cli.flags import Reading, Restrictions, Search, given
from nearfit.cli.streaming import PREVIEW_ROWS, Batches, Input, Output, deliver, table_lines
from nearfit.cli.terminal import busy, note, show_result
from nearfit.errors import NearfitError, rows_counted_from
from nearfit.formula import read_formula
from nearfit.formula.syntax import TYPESET, quote_name
from nearfit.io import Batch
from nearfit.io.dates import durations_as_text
from nearfit.io.inputs import as_table
from nearfit.io.numbers import usual_unit, with_unit
from nearfit.io.reading import rereadable
from nearfit.io.source import holds_text
from nearfit.io.writing import escape_formulas, holds_types
from nearfit.runtime.threads import using_threads
from nearfit.tables.columns import Column, Vectors
from nearfit.tables.formatting import counted
from nearfit.tables.frames import filled_series, suited, to_series
from nearfit.tables.table import Table

_STYLE_SAMPLE = 200  # cells that show how a column is written


def output_of(data: str, search: Search) -> Output:
    if data == search.among == "-":
        raise NearfitError("Standard input can be read only once. Give DATA or --from as a file.")
    return Output.checked(search.output, search.as_json, [data, search.among or data])


@contextmanager
def opened(
    data: str, formula: str, search: Search, reading: Reading, **restricting: Any
) -> Iterator[tuple[Neighbors, Input]]:
    """Yield the rows to search, and DATA to stream. Where those are one, a pipe is first copied to a file."""
    with ExitStack() as stack, using_threads(search.jobs):
        is_piped = search.among is None and (data == "-" or Path(data).is_fifo())
        path = str(stack.enter_context(rereadable(data))) if is_piped else data
        try:
            with busy("Reading"):
                near = _reference(reading.file(search.among or path), formula, search, **restricting)
            yield near, Input(reading.file(path, near), search.jobs)
        except NearfitError as error:
            error.args = (str(error).replace(path, "standard input" if data == "-" else data),)
            raise
    _note_omissions(near)


def _reference(rows: Any, formula: str, search: Search, **restricting: Any) -> Neighbors:
    """Return the rows to search, from a table or from a saved `Neighbors`."""
    options = given(metric=search.metric, scale=search.scale) | restricting
    if not (search.among or "").lower().endswith(".nf"):
        return Neighbors(rows, formula, device=search.device, **options)
    if not isinstance(near := nearfit.load(rows.path, search.device), Neighbors):
        raise NearfitError(
            f"{rows.path} is a model with a response. Give --from a table, or a saved Neighbors."
        )
    if options or formula.replace(" ", "") != "~.":
        raise NearfitError(
            f"{rows.path} has its own formula, metric, scale and restrictions. Leave them out."
        )
    return near


def _note_omissions(near: Neighbors) -> None:
    for name, why in near.core.encoder.omissions.columns:
        note(f"Not used: {name}, which {why}.")


def neighbors_file(
    data: str,
    formula: str,
    search: Search,
    reading: Reading,
    restrictions: Restrictions,
    k: int | None,
    radius: float | None,
) -> None:
    if k is not None and radius is not None:
        raise NearfitError("--radius takes the place of -k. Give only one of them.")
    output = output_of(data, search)
    tally = Counter(rows=0)

    def pairs_of(table: Table | None) -> Any:
        return near.query(table, 5 if k is None else k) if radius is None else near.within(table, radius)

    def answered(batches: Batches) -> Iterator[Batch]:
        for batch, table in batches:
            with rows_counted_from(batch.first_row):
                pairs = pairs_of(table if search.among else None)
            tally.update(rows=len(pairs))
            pairs = pairs.with_columns(pl.col("query") + batch.first_row)
            yield replace(batch, cells=pl.DataFrame(), added=pairs)
            if not search.among:  # all were answered at once
                return

    with opened(data, formula, search, reading, **restrictions.keywords()) as (near, source):
        deliver(source, near.kinds, "Searching", answered, output, tally)


def outliers_file(data: str, formula: str, search: Search, reading: Reading, k: int) -> None:
    output = output_of(data, search)
    tally = Counter(rows=0, outliers=0)

    def answered(batches: Batches) -> Iterator[Batch]:
        own: Any = None if search.among else near.outliers(k=k)
        for batch, table in batches:
            with rows_counted_from(batch.first_row):
                scores: Any = (
                    near.outliers(table, k) if own is None else own.slice(batch.first_row, table.n_rows)
                )
            tally.update(rows=len(scores), outliers=int(scores["outlier"].sum()))
            yield batch.with_added(scores.cast({"columns": pl.String}))

    with opened(data, formula, search, reading) as (near, source):
        deliver(source, near.kinds, "Scoring", answered, output, tally)
    if not output.as_json:
        note(f"Outliers: {counted(tally['outliers'], 'row')}.")


def match_file(
    data: str,
    formula: str,
    search: Search,
    reading: Reading,
    restrictions: Restrictions,
    k: int,
    caliper: float | None,
    replace: bool,
) -> None:
    output = output_of(data, search)
    with busy("Matching"), using_threads(search.jobs):
        treated: Any = reading.file(data)
        if search.among:
            near = _reference(reading.file(search.among), formula, search, **restrictions.keywords())
        else:
            table = as_table(treated)
            formula, treated = _split(formula, table)
            near = _reference(table, formula, search, **restrictions.keywords())
        matching = near.match(treated, k, caliper, replace)
    pairs: Any = matching.pairs
    if output.is_preview:
        print("\n".join(table_lines(pairs.head(PREVIEW_ROWS), kept=slice(None))), end="\n\n", flush=True)
        n_shown = min(len(pairs), PREVIEW_ROWS)
        note(f"Showing {n_shown} of {counted(len(pairs), 'pair')}. For all, add -o FILE.")
    else:
        output.write([pairs])
    if output.path or output.is_preview:
        show_result(matching, output.as_json)
    else:  # standard output has the pairs
        note(repr(matching))
    _note_omissions(near)


def _split(formula: str, table: Table) -> tuple[str, object]:
    """Split `treated ~ a + b` into the formula of its right side and the values of its left."""
    if formula.translate(TYPESET).lstrip().startswith("~"):
        raise NearfitError(
            'Name the column that marks the treated rows, as in "treated ~ a + b", or give --from CONTROLS.'
        )
    terms = read_formula(formula, table.names)
    if len(terms.responses) > 1:
        raise NearfitError("There can be only one treatment. Name one column before the ~.")
    treatment = terms.responses[0]
    right = terms.text[terms.text.index("~", len(treatment.label)) :]
    others = "".join(f" - {quote_name(name)}" for name in treatment.columns)
    return right + others, treatment.learn(table).evaluate(table)[0][1]


def impute_file(data: str, formula: str, search: Search, reading: Reading, k: int, weights: Any) -> None:
    """Write the table with its gaps filled. In text, a value is written as its column's cells are."""
    output = output_of(data, search)
    tally = Counter(rows=0, filled=0, unfilled=0)
    writes_types = holds_types(output.path) if output.path else output.as_json
    styles: dict[str, _Style] = {}

    def filled(batch: Batch, name: str, rows: Ints, values: Column | Vectors) -> pl.Series:
        cells = batch.cells[batch.origins[name]]
        typed = batch.typed[name]
        if holds_text(typed) and not holds_text(cells):  # codes with labels, and labels fill the gaps
            cells = typed
        if not writes_types and holds_text(cells):
            cells = cells.cast(pl.String)
            style = styles.setdefault(name, _Style(batch.dialect.decimal))
            style.learn(cells, typed)
            return cells.clone().scatter(rows, style.written(values))
        column = typed if cells.dtype == pl.String else cells
        if near.kinds[name] == "real" and column.dtype.is_integer():  # in every batch alike
            column = column.cast(pl.Float64)
        return filled_series(column, rows, values) if len(rows) else column

    def answered(batches: Batches) -> Iterator[Batch]:
        for batch, table in batches:
            with rows_counted_from(batch.first_row):
                fills = near._imputer.fills(table, k, weights)
            columns = []
            for name, origin in batch.origins.items():
                own = table.any_column(name)
                no_fills = (np.empty(0, np.int64), own.take(slice(0)))
                rows, values = fills.get(name, no_fills)
                columns.append(filled(batch, name, rows, suited(values, own)).alias(origin))
                tally.update(filled=len(rows), unfilled=int(own.missing.sum()) - len(rows))
            tally.update(rows=table.n_rows)
            yield replace(batch, cells=batch.cells.with_columns(columns))

    with opened(data, formula, search, reading) as (near, source):
        deliver(source, near.kinds, "Imputing", answered, output, tally)
    if not output.as_json:
        left = f" Left {tally['unfilled']:,}, in columns with no value to fill them with."
        note(f"Filled {counted(tally['filled'], 'gap')}.{left if tally['unfilled'] else ''}")


@dataclass
class _Style:
    """A style says how one column of a text file writes its values, so that the filled file reads again."""

    decimal: str
    unit: str | None = None
    logicals: dict[str, str] = field(default_factory=dict)  # the column's spellings of true and false

    def learn(self, cells: pl.Series, typed: pl.Series) -> None:
        is_known = typed.is_not_null()
        if typed.dtype == pl.Boolean and len(self.logicals) < 2:
            self.logicals |= zip(typed.filter(is_known).cast(pl.String), cells.filter(is_known))
        if typed.dtype.is_numeric() and self.unit is None and is_known.any():
            self.unit = usual_unit(cells.filter(is_known).head(_STYLE_SAMPLE).str.strip_chars())

    def written(self, values: Column | Vectors) -> pl.Series:
        series = to_series(values)
        if series.dtype == pl.Duration:
            return durations_as_text(series)
        if series.dtype.is_numeric():
            series = series.round_sig_figs(12) if series.dtype.is_float() else series  # the rest is rounding
            digits = series.cast(pl.String).str.replace(".", self.decimal, literal=True)
            return with_unit(digits, self.unit or "")
        # A filled cell is text that nearfit adds, which a spreadsheet must not run.
        return escape_formulas(series.cast(pl.String).replace(self.logicals))
