"""The work of `nearfit predict`."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import polars as pl

from nearfit.cli.streaming import Input, Output
from nearfit.cli.tables import table_lines
from nearfit.cli.terminal import note, show_json
from nearfit.errors import NearfitError, bad_value, rows_counted_from
from nearfit.io import Batch
from nearfit.tables.table import Table
from nearfit.validation.wording import counted

PREVIEW_ROWS = 40
PART_BYTES = 2**24
FIRST_PART_ROWS = 512  # whose answers show how many bytes a row takes


def predict_file(
    model: Any, source: Input, output: Output, level: float | None, is_for_mean: bool, **options: Any
) -> None:
    answer, tally = _answerer(model, level, is_for_mean, options), Counter(rows=0, unfamiliar=0, missing=0)
    notes: list[str] = []
    with source.opened(model.kinds, "Predicting") as batches:
        answered = _answered(batches, answer, tally, notes)
        if output.is_for_the_eye:
            preview = _preview(answered)
        else:
            output.write(answered)
    if output.is_for_the_eye:
        print("\n".join(preview), flush=True)
        shown = min(tally["rows"], PREVIEW_ROWS)
        note(f"Showing {shown} of {counted(tally['rows'], 'row')}. For the whole table, add -o FILE.")
    elif output.path and output.as_json:
        show_json({"output": output.path, **tally})
    elif output.path:
        note(f"Wrote {counted(tally['rows'], 'row')} to {output.path}.")
    if notes:
        note(f"Reading: {'; '.join(notes)}.")
    if tally["unfamiliar"] and not output.as_json:
        note(
            f"Unfamiliar: {counted(tally['unfamiliar'], 'row')}, "
            "far from the training rows or with a new level or blank."
        )
    if tally["missing"]:
        note(f"No prediction for {counted(tally['missing'], 'row')}: a linear model needs every predictor.")


def _answerer(
    model: Any, level: float | None, is_for_mean: bool, options: dict[str, Any]
) -> Callable[[Table], pl.DataFrame]:
    is_linear = not hasattr(model, "unfamiliar")  # isinstance would import the other family
    if is_for_mean and not (is_linear and level is not None):
        raise NearfitError("--confidence needs a linear model and --interval. Leave it out, or give both.")
    if not is_linear:
        return partial(model.predict_table, level=level, **options)
    for option in options.keys() - {"scale"}:
        raise bad_value(option, ..., "is for a nearest-neighbour model of classes. Leave it out.")
    return partial(_linear_table, model, level, "confidence" if is_for_mean else "prediction", **options)


def _linear_table(fit: Any, level: float | None, kind: str, table: Table, **scale: str) -> pl.DataFrame:
    columns = {"prediction": fit.predict(table, **scale)}
    if level is not None:
        columns["lower"], columns["upper"] = fit.predict_interval(table, level, kind, **scale).T
    return pl.DataFrame(columns, nan_to_null=True)


def _answered(
    batches: Iterable[tuple[Batch, Table]],
    answer: Callable[[Table], pl.DataFrame],
    tally: Counter[str],
    notes: list[str],
) -> Iterator[Batch]:
    """In parts of about PART_BYTES: with thousands of classes, the answers dwarf the rows."""
    part_rows = FIRST_PART_ROWS
    for batch, table in batches:
        start, notes[:] = 0, batch.notes
        while start < max(table.n_rows, 1):  # a table without rows still gives the names
            stop = start + part_rows
            part = batch.rows(start, stop)
            with rows_counted_from(part.first_row):
                added = answer(table.take(slice(start, stop)))
            unfamiliar = int(added["unfamiliar"].sum()) if "unfamiliar" in added else 0
            tally.update(rows=len(added), unfamiliar=unfamiliar, missing=added.to_series().null_count())
            yield part.with_added(added)
            if len(added):
                part_rows = int(PART_BYTES * len(added) / max(added.estimated_size(), 1)) + 1
            start = stop


def _preview(batches: Iterator[Batch]) -> list[str]:
    first = next(batches)
    for _ in batches:  # a fault further down, and the counts, are still worth knowing
        pass
    return table_lines(first.joined().head(PREVIEW_ROWS), kept=slice(first.cells.width, None))
