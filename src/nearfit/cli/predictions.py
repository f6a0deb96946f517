"""This module does the work of `nearfit predict`."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import polars as pl

from nearfit.cli.streaming import Batches, Input, Output, deliver
from nearfit.cli.terminal import note
from nearfit.errors import NearfitError, bad_value, rows_counted_from
from nearfit.io import Batch
from nearfit.tables.formatting import counted, sentence
from nearfit.tables.table import Table

PART_BYTES = 2**24
FIRST_PART_ROWS = 512  # whose answers show how many bytes a row takes
CAUSES_SHOWN = 3

Answer = Callable[[Table], tuple[pl.DataFrame, Iterable[str | None]]]
"""An answer gives the new columns for a table of rows, and why any of the rows are unfamiliar."""


def predict_file(
    model: Any, source: Input, output: Output, level: float | None, is_for_mean: bool, **options: Any
) -> None:
    """Write every row of the input with its prediction, and say how many are doubtful."""
    answer = _predictor(model, level, is_for_mean, options)
    tally = Counter(rows=0, unfamiliar=0, missing=0)
    causes = Counter[str]()
    answered = partial(_answered, answer=answer, tally=tally, causes=causes)
    deliver(source, model.kinds, "Predicting", answered, output, tally)
    if tally["unfamiliar"] and not output.as_json:
        note(f"Unfamiliar: {counted(tally['unfamiliar'], 'row')}. {_commonest(causes)}")
    if tally["missing"]:
        note(f"No prediction for {counted(tally['missing'], 'row')}: a linear model needs every predictor.")


def _commonest(causes: Counter[str]) -> str:
    """Say why most of the unfamiliar rows are so."""
    ranked = sorted(causes.items(), key=lambda item: (-item[1], item[0]))
    phrases = [f"in {count:,}, {cause}" for cause, count in ranked[:CAUSES_SHOWN]]
    if n_others := sum(count for _, count in ranked[CAUSES_SHOWN:]):
        phrases.append(f"in {n_others:,}, something else")
    return sentence("; ".join(phrases)) + "."


def _predictor(model: Any, level: float | None, is_for_mean: bool, options: dict[str, Any]) -> Answer:
    """Return the function that answers a table of rows."""
    is_linear = not hasattr(model, "unfamiliar")  # isinstance would import the other family
    if is_for_mean and not (is_linear and level is not None):
        raise NearfitError("--confidence needs a linear model and --interval. Leave it out, or give both.")
    if not is_linear:
        return partial(model._table_and_doubts, level=level, **options)
    for option in options.keys() - {"scale"}:
        kind = "numbers" if option == "quantiles" else "classes"
        raise bad_value(option, ..., f"is for a nearest-neighbour model of {kind}. Leave it out.")
    return partial(_linear_table, model, level, "confidence" if is_for_mean else "prediction", **options)


def _linear_table(
    fit: Any, level: float | None, kind: str, table: Table, **scale: str
) -> tuple[pl.DataFrame, Iterable[None]]:
    columns = {"prediction": fit.predict(table, **scale)}
    if level is not None:
        columns["lower"], columns["upper"] = fit.predict_interval(table, level, kind, **scale).T
    return pl.DataFrame(columns, nan_to_null=True), ()


def _answered(batches: Batches, answer: Answer, tally: Counter[str], causes: Counter[str]) -> Iterator[Batch]:
    """Answer the rows in parts of about PART_BYTES: with thousands of classes, answers dwarf the rows."""
    part_rows = FIRST_PART_ROWS
    for batch, table in batches:
        start = 0
        while start < max(table.n_rows, 1):  # a table without rows still gives the names
            stop = start + part_rows
            part = batch.rows(start, stop)
            with rows_counted_from(part.first_row):
                added, why_unfamiliar = answer(table.take(slice(start, stop)))
            causes.update(filter(None, why_unfamiliar))
            tally["unfamiliar"] = causes.total()
            tally.update(rows=len(added), missing=added.to_series().null_count())
            yield part.with_added(added)
            if len(added):
                part_rows = int(PART_BYTES * len(added) / max(added.estimated_size(), 1)) + 1
            start = stop
