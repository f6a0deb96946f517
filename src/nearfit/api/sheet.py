"""From a model's answers to the pages of a sheet."""

from collections.abc import Iterator, Sequence
from numbers import Integral
from typing import TYPE_CHECKING

import numpy as np

from nearfit.api import answers
from nearfit.arrays import Floats
from nearfit.data.encoder import source_columns
from nearfit.errors import NearfitError, bad_value, rows_counted_from
from nearfit.io.inputs import as_table
from nearfit.models.decisions import class_position
from nearfit.models.knn import NeighborModel
from nearfit.neighbors.comparables import Comparables
from nearfit.options import Data, FilePath
from nearfit.presentation.sheet import Appraisal, Estimate, Verdict, write_sheet
from nearfit.tables.columns import Label, ReadKind, level_text
from nearfit.tables.table import Table

if TYPE_CHECKING:
    from nearfit.api.model import KNNModel

COMPARABLES, MAX_COMPARABLES, MAX_ROWS = 5, 8, 200


def read_subjects(model: "KNNModel", new: Data) -> Table:
    """A file's kept columns are read as they are written, since they are only shown."""
    kept: dict[str, ReadKind | None] = dict.fromkeys(model.core.encoder.kept, "text")
    return as_table(new, kept | model.kinds)


def sheet(
    model: "KNNModel",
    table: Table,
    rows: Sequence[int],
    path: FilePath,
    top: int,
    level: float | None,
    of_class: Label | None,
) -> None:
    if not 0 < len(rows) <= MAX_ROWS:
        raise NearfitError(
            f"A sheet has a page for each of 1 to {MAX_ROWS} rows, and there are {len(rows):,}. "
            "Pass only the rows to show."
        )
    if not (isinstance(top, Integral) and 1 <= top <= MAX_COMPARABLES):
        raise bad_value("top", top, f"comparables do not fit a page. Choose 1 to {MAX_COMPARABLES}.")
    pages = (page for row in rows for page in _appraisals(model, table, row, level, of_class))
    write_sheet(model.core, pages, level, top, path)


def _appraisals(
    model: "KNNModel", table: Table, row: int, level: float | None, of_class: Label | None
) -> Iterator[Appraisal]:
    """One for each target. Rows are taken singly, since ties may give each a great many comparables."""
    core, subject = model.core, table.take(slice(row, row + 1))
    with rows_counted_from(row):
        found = answers.find_comparables(core, subject, None, of_class)
        said = (
            [_verdict(model, subject, level, of_class, found)]
            if core.classes
            else _estimates(model, subject, level)
        )
        is_unfamiliar = bool(model.unfamiliar(subject)[0])
    shown = core.encoder.table_of(found.rows), found.rows.numbers, found.weights
    adjustments = _by_columns(core, found)
    for t, answer in enumerate(said):
        own = {columns: values[:, t] for columns, values in adjustments.items()}
        yield Appraisal(row, subject, answer, is_unfamiliar, *shown, found.targets[:, t], own)


def _estimates(model: "KNNModel", subject: Table, level: float | None) -> Sequence[Estimate | Verdict]:
    response, values = model.core.encoder.response, model.predict(subject).ravel()
    limits = None if level is None else model.predict_interval(subject, level).reshape(-1, 2)
    return [
        Estimate(name, values[t], None if limits is None else limits[t], variable.inverse)
        for t, (name, variable) in enumerate(zip(response.names, response.variables))
    ]


def _verdict(
    model: "KNNModel", subject: Table, level: float | None, of_class: Label | None, found: Comparables
) -> Verdict:
    core, probabilities = model.core, model.predict_proba(subject)
    predicted = int(core.decide(probabilities)[0])
    return Verdict(
        core.encoder.response.names[0],
        tuple(map(level_text, core.classes)),
        probabilities[0],
        None if level is None else model.predict_set(subject, level)[0],
        predicted,
        predicted if of_class is None else class_position("of_class", of_class, core.classes),
        found.rows.labels,
    )


def _by_columns(model: NeighborModel, found: Comparables) -> dict[tuple[str, ...], Floats]:
    """Terms of the same columns, such as x and I(x^2), are one line to a reader."""
    sums: dict[tuple[str, ...], Floats] = {}
    for term, values in zip(model.encoder.terms, answers.adjustments_by_term(model, found).values()):
        columns = source_columns([term])
        sums[columns] = sums.get(columns, np.zeros_like(values)) + values
    return sums | ({(): found.adjustments[:, -1]} if found.adjustments.shape[1] else {})
