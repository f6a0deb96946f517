"""This module does the work of `nearfit predict`."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import polars as pl

from nearfit.cli.streaming import Batches, Input, Output, deliver
from nearfit.cli.terminal import note
from nearfit.errors import NearfitError, bad_value, rows_counted_from
from nearfit.io import Batch
from nearfit.tables.formatting import counted
from nearfit.tables.table import Table

PART_BYTES = 2**24
FIRST_PART_ROWS = 512  # whose answers show how many bytes a row takes


def predict_file(
    model: Any, source: Input, output: Output, level: float | None, is_for_mean: bool, **options: Any
) -> None:
    """Write every row of the input with its prediction, and say how many are doubtful."""
    answer = _predictor(model, level, is_for_mean, options)
    tally = Counter(rows=0, unfamiliar=0, missing=0)
    deliver(source, model.kinds, "Predicting", partial(_answered, answer=answer, tally=tally), output, tally)
    if tally["unfamiliar"] and not output.as_json:
        note(
            f"Unfamiliar: {counted(tally['unfamiliar'], 'row')}, "
            "far from the training rows or with a new level or blank."
        )
    if tally["missing"]:
        note(f"No prediction for {counted(tally['missing'], 'row')}: a linear model needs every predictor.")


def _predictor(
    model: Any, level: float | None, is_for_mean: bool, options: dict[str, Any]
) -> Callable[[Table], pl.DataFrame]:
    """Return the function that gives the new columns for a table of rows."""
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
    batches: Batches, answer: Callable[[Table], pl.DataFrame], tally: Counter[str]
) -> Iterator[Batch]:
    """Answer the rows in parts of about PART_BYTES: with thousands of classes, answers dwarf the rows."""
    part_rows = FIRST_PART_ROWS
    for batch, table in batches:
        start = 0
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
