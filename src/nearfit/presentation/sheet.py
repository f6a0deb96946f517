"""A sheet: an HTML page for each new row, with its prediction and its comparables."""

from collections.abc import Iterator, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from nearfit.arrays import Floats
from nearfit.data.encoder import source_columns
from nearfit.errors import NearfitError, bad_value, rows_counted_from
from nearfit.io.inputs import as_table
from nearfit.models.decisions import class_position
from nearfit.models.knn import NeighborModel
from nearfit.neighbors.comparables import Comparables
from nearfit.options import Data, FilePath
from nearfit.presentation import answers
from nearfit.presentation.grid import Appraisal, Estimate, Grid, Verdict, identity, lay_out
from nearfit.presentation.pages import write_page
from nearfit.tables.columns import Label, ReadKind, level_text
from nearfit.tables.formatting import listed, percent
from nearfit.tables.table import Table

COMPARABLES = 5
MAX_COMPARABLES = 8
MAX_ROWS = 200
MAX_BARS = 4


def read_subjects(model: NeighborModel, new: Data) -> Table:
    """Read the new rows. A file's kept columns are read as they are written, since they are only shown."""
    kept: dict[str, ReadKind | None] = dict.fromkeys(model.encoder.kept, "text")
    return as_table(new, kept | dict(model.encoder.kinds))


def write_sheet(
    model: NeighborModel,
    table: Table,
    rows: Sequence[int],
    path: FilePath,
    top: int,
    level: float | None,
    of_class: Label | None,
) -> None:
    """Write a page for each target of each of the `rows` of `table`."""
    if not 0 < len(rows) <= MAX_ROWS:
        raise NearfitError(
            f"A sheet has a page for each of 1 to {MAX_ROWS} rows, and there are {len(rows):,}. "
            "Pass only the rows to show."
        )
    if not (isinstance(top, Integral) and 1 <= top <= MAX_COMPARABLES):
        raise bad_value("top", top, f"comparables do not fit a page. Choose 1 to {MAX_COMPARABLES}.")
    appraisals = (each for row in rows for each in _appraisals(model, table, row, level, of_class))

    def content() -> dict[str, Any]:
        return {
            "formula": model.encoder.formula,
            "n_rows": f"{len(model.source):,}",
            "level": level and f"{100 * level:g}%",
            "pages": [_page(model, each, top) for each in appraisals],
        }

    write_page("sheet.html", content, path)


def _appraisals(
    model: NeighborModel, table: Table, row: int, level: float | None, of_class: Label | None
) -> Iterator[Appraisal]:
    """Yield one row's appraisal for each target. Rows come singly, since ties can give many comparables."""
    subject = table.take(slice(row, row + 1))
    with rows_counted_from(row):
        found = answers.find_comparables(model, subject, None, of_class)
        predicted = answers.predictions(model, model.forecast(subject), level)
    by_target = (
        [_verdict(model, predicted, of_class, found)] if model.classes else _estimates(model, predicted)
    )
    comparables = model.encoder.table_of(found.rows)
    adjustments = _by_columns(model, found)
    others = answers.other_adjustments(model, found)
    for target, answer in enumerate(by_target):
        yield Appraisal(
            number=row,
            subject=subject,
            answer=answer,
            why_unfamiliar=predicted.why_unfamiliar[0],
            rows=comparables,
            row_numbers=found.rows.numbers,
            weights=found.weights,
            targets=found.targets[:, target],
            adjustments={columns: values[:, target] for columns, values in adjustments.items()},
            other_adjustments={name: values[:, target] for name, values in others.items()},
        )


def _estimates(model: NeighborModel, predicted: answers.Predictions) -> Sequence[Estimate | Verdict]:
    response = model.encoder.response
    estimates = []
    for target, (name, variable) in enumerate(zip(response.names, response.variables)):
        limits = None if predicted.limits is None else predicted.limits[0, target]
        estimates.append(Estimate(name, predicted.values[0, target], limits, variable.inverse))
    return estimates


def _verdict(
    model: NeighborModel, predicted: answers.Predictions, of_class: Label | None, found: Comparables
) -> Verdict:
    chosen = int(model.decide(predicted.values)[0])
    return Verdict(
        name=model.encoder.response.names[0],
        classes=tuple(map(level_text, model.classes)),
        probabilities=predicted.values[0],
        in_set=None if predicted.in_set is None else predicted.in_set[0],
        predicted=chosen,
        explained=chosen if of_class is None else class_position("of_class", of_class, model.classes),
        labels=found.rows.labels,
    )


def _by_columns(model: NeighborModel, found: Comparables) -> dict[tuple[str, ...], Floats]:
    """Add up the adjustments by the columns that they read.

    Terms such as x and I(x^2) are one line to a reader.
    """
    sums: dict[tuple[str, ...], Floats] = {}
    for term, values in zip(model.encoder.terms, answers.adjustments_by_term(model, found).values()):
        columns = source_columns([term])
        sums[columns] = sums.get(columns, np.zeros_like(values)) + values
    return sums


def _page(model: NeighborModel, appraisal: Appraisal, top: int) -> dict[str, Any]:
    answer = appraisal.answer
    kept = model.encoder.kept
    grid = lay_out(appraisal, kept, top)
    return {
        "names": identity(appraisal.subject, kept, 0) or [f"New row {appraisal.number}"],
        "response": answer.inverse.column if isinstance(answer, Estimate) and answer.inverse else answer.name,
        "why_unfamiliar": appraisal.why_unfamiliar,
        "grid": grid,
        "targets": [*map(grid.units.text, grid.targets)],
        "adjusted": [*map(grid.units.text, grid.adjusted)],
        "contributions": [*map(grid.units.text, grid.contributions)],
        "weights": [f"{weight:.1f}%" for weight in grid.weights],
        "averaging": _averaging(model, grid),
        "scale": _scale(answer, grid) if isinstance(answer, Estimate) else None,
        "verdict": _class_bars(answer) if isinstance(answer, Verdict) else None,
    }


def _averaging(model: NeighborModel, grid: Grid) -> str:
    """Say why the contributions may not add up to the prediction."""
    if grid.units.inverse and model.method.is_mean:
        return f"averaging {'roots' if grid.units.inverse.function == 'sqrt' else 'logarithms'}, not amounts"
    return f"using {model.method.settings()[0]['aggregate']} in place of the mean"


def _scale(estimate: Estimate, grid: Grid) -> dict[str, Any]:
    """Place the prediction, its interval and the adjusted comparables along a line, in percent."""
    limits = np.empty(0)
    if estimate.limits is not None:
        limits = estimate.inverse.limits(estimate.limits) if estimate.inverse else estimate.limits
    marked = [value for value, heading in zip(grid.adjusted, grid.headings) if not heading.is_pooled]
    every = np.r_[grid.prediction, limits, marked]

    def place(value: float) -> float:
        span = np.ptp(every)
        if not 0 < span < np.inf:
            return 50
        return round(100 * (value - every.min()) / span, 2)

    return {
        "limits": [(place(end), grid.units.text(end)) for end in limits],
        "prediction": place(grid.prediction),
        "comparables": [*map(place, marked)],
    }


def _class_bars(verdict: Verdict) -> dict[str, Any]:
    likeliest = np.argsort(-verdict.probabilities, kind="stable")
    in_set = np.ones(len(likeliest), bool) if verdict.in_set is None else verdict.in_set
    bars = [(verdict.classes[i], verdict.probabilities[i], in_set[i]) for i in likeliest[:MAX_BARS]]
    return {
        "predicted": verdict.classes[verdict.predicted],
        "explained": verdict.classes[verdict.explained],
        "bars": [(name, round(100 * chance, 2), percent(chance), is_in) for name, chance, is_in in bars],
        "is_set_whole": bool(in_set.all()),
        "set": listed([verdict.classes[i] for i in likeliest if in_set[i]], 6, "or"),
    }
