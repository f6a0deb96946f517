"""The work of `nearfit impute`. Values are written as their column's cells are, so the file reads again."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from nearfit.cli.flags import Reading
from nearfit.cli.searching import opened, output_of
from nearfit.cli.streaming import Batches, deliver
from nearfit.cli.terminal import note
from nearfit.cli.unsupervised import Search
from nearfit.errors import rows_counted_from
from nearfit.io import Batch
from nearfit.io.units import usual_unit, with_unit
from nearfit.io.writing import holds_types, inert
from nearfit.tables.columns import Column, Numbers, Vectors
from nearfit.tables.formatting import counted
from nearfit.tables.frames import filled_series, suited, to_series

_SAMPLE = 200  # cells that show how a column is written


def impute_file(data: str, formula: str, search: Search, reading: Reading, k: int, weights: Any) -> None:
    output, tally = output_of(data, search), Counter(rows=0, filled=0, unfilled=0)
    is_typed = holds_types(output.path) if output.path else output.as_json
    styles: dict[str, _Style] = {}

    def answered(batches: Batches) -> Iterator[Batch]:
        for batch, table in batches:
            with rows_counted_from(batch.first_row):
                fills, columns = near._imputer.fills(table, k, weights), []
            for name, origin in batch.origins.items():
                own, column, typed = table.any_column(name), batch.cells[origin], batch.typed[name]
                rows, values = fills.get(name, (np.empty(0, np.int64), own.take(slice(0))))
                if column.dtype == pl.String and not is_typed:
                    style = styles.setdefault(name, _Style(batch.dialect.decimal, bool(search.among)))
                    style.learn(column, typed)
                    column = column.clone().scatter(rows, style.written(suited(values, own)))
                else:
                    column = typed if column.dtype == pl.String else column
                    if near.kinds[name] == "real" and column.dtype.is_integer():  # in every batch alike
                        column = column.cast(pl.Float64)
                    column = filled_series(column, rows, suited(values, own)) if len(rows) else column
                tally.update(filled=len(rows), unfilled=int(own.missing.sum()) - len(rows))
                columns.append(column.alias(origin))
            tally.update(rows=table.n_rows)
            yield replace(batch, cells=batch.cells.with_columns(columns))

    with opened(data, formula, search, reading) as (near, source):
        deliver(source, near.kinds, "Imputing", answered, output, tally)
    if not output.as_json:
        left = f" Left {tally['unfilled']:,}, in columns with no value to fill them with."
        note(f"Filled {counted(tally['filled'], 'gap')}.{left * bool(tally['unfilled'])}")


@dataclass
class _Style:
    """How one column of a text file writes its values."""

    decimal: str
    is_foreign: bool  # whether values come from another file, whose text a spreadsheet must not run
    unit: str | None = None
    logicals: dict[str, str] = field(default_factory=dict)

    def learn(self, cells: pl.Series, typed: pl.Series) -> None:
        is_known = typed.is_not_null()
        if typed.dtype == pl.Boolean and len(self.logicals) < 2:
            self.logicals |= zip(typed.filter(is_known).cast(pl.String), cells.filter(is_known))
        if typed.dtype.is_numeric() and self.unit is None and is_known.any():
            self.unit = usual_unit(cells.filter(is_known).head(_SAMPLE).str.strip_chars())

    def written(self, values: Column | Vectors) -> pl.Series:
        if isinstance(values, Numbers) and values.kind == "duration":
            return pl.Series([*map(_clock, values.values.tolist())], dtype=pl.String)
        series = to_series(values)
        if series.dtype.is_numeric():
            series = series.round_sig_figs(12) if series.dtype.is_float() else series  # the rest is rounding
            digits = series.cast(pl.String).str.replace(".", self.decimal, literal=True)
            return with_unit(digits, self.unit or "")
        text = series.cast(pl.String).replace(self.logicals)
        return inert(text) if self.is_foreign and series.dtype == pl.String else text


def _clock(seconds: float) -> str:
    minutes, rest = divmod(round(abs(seconds), 6), 60)
    clock = f"{'-' * (seconds < 0)}{minutes // 60:.0f}:{minutes % 60:02.0f}:{rest:09.6f}"
    return clock.removesuffix(".000000")
