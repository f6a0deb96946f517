"""From a formula and a table to the rows, columns and task of a model, with a record of what was left out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from nearfit.arrays import Bools, Codes, Floats, Ints
from nearfit.data.columns import Categories, Column, Label, Numbers, as_categories, numbers_in
from nearfit.data.encoding import LARGEST, Encoding, Term, source_columns
from nearfit.data.formula import Terms, Variable, read_formula
from nearfit.data.table import Table
from nearfit.errors import NearfitError
from nearfit.neighbors.training import Training

Task = Literal["regression", "classification"]
MAX_CLASSES = 10_000
_FEW_VALUES = 10
_ENOUGH_ROWS = 20  # to tell an identifier from a category


@dataclass(frozen=True)
class Origin:
    """Where a model's rows came from."""

    formula: str
    responses: tuple[Variable, ...]
    n_without_response: int = 0
    n_weightless: int = 0
    left_out: tuple[tuple[str, str], ...] = ()  # a column, and why
    weight_column: str | None = None
    group_column: str | None = None

    @property
    def why_rows_are_missing(self) -> str:
        reasons = [(self.n_without_response, "without a response"), (self.n_weightless, "of weight 0")]
        return " and ".join(f"{count:,} {reason}" for count, reason in reasons if count)


@dataclass(frozen=True, eq=False)
class Problem:
    origin: Origin
    training: Training

    def take(self, rows: Ints) -> "Problem":
        return replace(self, training=self.training.take(rows))


def read_problem(
    formula: str,
    table: Table,
    task: Any = None,
    sample_weight: str | None = None,
    groups: str | None = None,
    is_aggregated: bool = False,
) -> Problem:
    """`is_aggregated` says that the user chose an aggregator, which makes a numeric response an amount."""
    for option, name in (("sample_weight", sample_weight), ("groups", groups)):
        if not isinstance(name, str | None):
            raise NearfitError(
                f"{option} must be a column's name. Add the values to the table, and name them."
            )
    if not table.n_rows:
        raise NearfitError("The table has no rows. Pass one with at least one row to learn from.")
    terms = read_terms(formula, table.names, [name for name in (sample_weight, groups) if name is not None])
    responses = tuple(response.learn(table) for response in terms.responses)
    left_out = {name: why for name in _reached_by_dot(terms) if (why := identifies_rows(table[name]))}
    kept = [term for term in terms.terms if left_out.keys().isdisjoint(source_columns([term]))]
    if not kept:
        raise NearfitError(
            f"{terms.text} leaves no column to measure distance by"
            + "".join(f"; {name!r} {why}" for name, why in left_out.items())
            + ". Name the columns to use after the ~."
        )
    origin = Origin(terms.text, responses, 0, 0, tuple(left_out.items()), sample_weight, groups)
    columns = [response.evaluate(table)[0][1] for response in responses]
    if task is None and is_aggregated and not any(map(_has_text, columns)):
        task = "regression"
    if choose_task(task, columns, responses[0].label) == "classification":
        columns = [as_categories(columns[0])]
    else:
        columns = [Numbers(numbers_in(column, "real", r.label)) for column, r in zip(columns, responses)]
    weights = None if sample_weight is None else numbers_in(table[sample_weight], "real", sample_weight)
    return make_problem(origin, table, kept, columns, weights, None if groups is None else table[groups])


def read_terms(formula: str, names: Sequence[str], exclude: Sequence[str]) -> Terms:
    terms = read_formula(formula, names, exclude)
    if terms.offsets:
        raise NearfitError(
            "Nearest neighbours have no offset(). Subtract it from the response: I(y - x) ~ ..."
        )
    response = terms.responses[0]
    if len(response.columns) > 1 and response.label.replace("`", "") == " + ".join(response.columns):
        raise NearfitError(
            f"{response.label} could be several targets or their sum. "
            f"Write cbind({response.label.replace(' +', ',')}) or I({response.label})."
        )
    return terms


def make_problem(
    origin: Origin,
    table: Table,
    terms: Sequence[Term],
    responses: Sequence[Column],
    weights: Floats | None,
    groups: Column | None,
) -> Problem:
    """Responses are numbers, or one column of classes."""
    has_response = ~np.any([response.missing for response in responses], axis=0)
    weights = np.ones(table.n_rows) if weights is None else checked_weights(weights, has_response)
    is_kept = has_response & (weights > 0)
    origin = replace(
        origin,
        n_without_response=int((~has_response).sum()),
        n_weightless=int((has_response & ~is_kept).sum()),
    )
    if not is_kept.any():
        raise NearfitError(
            f"No row is left after dropping {origin.why_rows_are_missing}. "
            "Supply rows that have a response and a weight above zero."
        )
    rows = np.flatnonzero(is_kept)
    kept = slice(None) if is_kept.all() else rows
    targets, classes = _targets([response.take(kept) for response in responses], origin, rows)
    source = (table if is_kept.all() else table.take(rows)).snapshot(source_columns(terms))
    codes = None if groups is None else _group_codes(groups.take(kept), rows)
    return Problem(
        origin, Training(source, Encoding.learn(terms, source), rows, targets, classes, weights[rows], codes)
    )


def choose_task(task: Any, columns: Sequence[Column], label: str) -> Task:
    if not (task is None or (isinstance(task, str) and task in ("regression", "classification"))):
        raise NearfitError(f"task={task!r} is not known. Choose 'regression' or 'classification'.")
    if len(columns) > 1 and (task == "classification" or any(isinstance(c, Categories) for c in columns)):
        raise NearfitError("Several targets must all be numbers. For classes, fit one model for each target.")
    column = columns[0]
    if task or len(columns) > 1 or isinstance(column, Categories):
        return task or ("regression" if isinstance(column, Numbers) else "classification")  # type: ignore[return-value]
    if len(np.unique(column.values[:1000])) > _FEW_VALUES + 1:
        return "regression"
    return task_of_values(*np.unique(column.values[~column.missing], return_counts=True), label)


def task_of_values(values: Floats, counts: Ints, label: str) -> Task:
    """From a numeric response's distinct values, and how often each occurs."""
    if values.tolist() == [0, 1]:
        return "classification"
    if 1 < len(values) <= _FEW_VALUES and (values == np.floor(values)).all() and counts.min() > 1:
        raise NearfitError(
            f"{label} has only the whole values {', '.join(f'{value:g}' for value in values)}, which could be "
            "amounts or classes. Say which, with task='regression' or task='classification' (--task)."
        )
    return "regression"


def identifies_rows(column: Column) -> str | None:
    if isinstance(column, Categories):
        is_text = column.kind == "text" and len(column) >= _ENOUGH_ROWS
        is_name = is_text and 2 * len(column.without_empty_levels().levels) > len(column)
        return "is text that mostly differs from row to row" if is_name else None
    values = column.values
    if column.kind != "integer" or len(values) < _ENOUGH_ROWS or np.ptp(values) != len(values) - 1:
        return None
    return "merely counts the rows" if len(np.unique(values)) == len(values) else None


def checked_weights(weights: Floats, is_used: Bools) -> Floats:
    if len(faults := np.flatnonzero(is_used & ~((weights >= 0) & (weights < np.inf)))):
        raise NearfitError(
            f"Row {faults[0]} has weight {weights[faults[0]]}. Give every row a finite weight of 0 or more."
        )
    return weights


def _has_text(column: Column) -> bool:
    return isinstance(column, Categories) and any(isinstance(level, str) for level in column.levels)


def _reached_by_dot(terms: Terms) -> list[str]:
    return [name for name in source_columns(terms.terms) if name not in terms.named]


def _targets(responses: Sequence[Column], origin: Origin, rows: Ints) -> tuple[Floats, tuple[Label, ...]]:
    if isinstance(responses[0], Categories):
        labels = responses[0].without_empty_levels()
        if len(labels.levels) > MAX_CLASSES:
            raise NearfitError(
                f"{origin.responses[0].label} has {len(labels.levels):,} classes, and the limit is "
                f"{MAX_CLASSES:,}. If they are amounts, use task='regression'; otherwise merge the rare ones."
            )
        return labels.codes[:, None] * 1.0, labels.levels
    targets = np.column_stack([response.values for response in responses])  # type: ignore[union-attr]
    if len(faults := np.argwhere(np.abs(targets) > LARGEST**0.5)):
        row, target = faults[0]
        raise NearfitError(
            f"{origin.responses[target].label} is infinite, or beyond ±{LARGEST**0.5:g}, in row {rows[row]}. "
            "Correct the value, or make it a missing one."
        )
    return targets, ()


def _group_codes(column: Column, rows: Ints) -> Codes:
    groups = as_categories(column).without_empty_levels()
    if groups.missing.any():
        raise NearfitError(f"Row {rows[groups.missing.argmax()]} has no group. Give every row one.")
    if len(groups.levels) < 2:
        raise NearfitError(
            "All rows are in one group, so none is left when it is out. Use other groups, or none."
        )
    return groups.codes.copy()
