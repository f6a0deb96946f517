"""From a formula and a table to the rows, columns and task of a model, with a record of what was left out."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from nearfit.arrays import Bools, Codes, Floats, Ints
from nearfit.data.encoding import LARGEST, Encoding, Term, source_columns
from nearfit.errors import NearfitError
from nearfit.formula import Terms, Variable, read_formula
from nearfit.neighbors.training import Training
from nearfit.tables.columns import Categories, Column, Kind, Label, Numbers, as_categories, numbers_in
from nearfit.tables.table import Table

Task = Literal["regression", "classification"]
MAX_CLASSES = 10_000
FEW_VALUES = 10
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

    def read_responses(self, table: Table) -> list[Column]:
        return [response.evaluate(table)[0][1] for response in self.responses]

    def as_task(self, columns: Sequence[Column], task: Task) -> list[Column]:
        """The responses as numbers, or as one column of classes."""
        if task == "classification":
            return [as_categories(columns[0])]
        return [Numbers(numbers_in(column, "real", r.label)) for column, r in zip(columns, self.responses)]

    def read_weights(self, table: Table) -> Floats | None:
        name = self.weight_column
        return None if name is None else numbers_in(table[name], "real", name)

    def counted(self, n_rows: int, n_with_response: int, n_kept: int) -> "Origin":
        """With the numbers of rows that were dropped, which must not be all."""
        origin = replace(
            self, n_without_response=n_rows - n_with_response, n_weightless=n_with_response - n_kept
        )
        if not n_kept:
            raise NearfitError(
                f"No row is left after dropping {origin.why_rows_are_missing}. "
                "Supply rows that have a response and a weight above zero."
            )
        return origin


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
    check_column_options(sample_weight, groups)
    check_has_rows(table.n_rows)
    terms = read_terms(formula, table.names, [name for name in (sample_weight, groups) if name is not None])
    responses = tuple(response.learn(table) for response in terms.responses)
    left_out = {name: why for name in reached_by_dot(terms) if (why := identifies_rows(table[name]))}
    kept = terms_without(terms, left_out)
    origin = Origin(terms.text, responses, 0, 0, tuple(left_out.items()), sample_weight, groups)
    columns = origin.read_responses(table)
    columns = origin.as_task(columns, choose_task(task, columns, responses[0].label, is_aggregated))
    weights = origin.read_weights(table)
    return make_problem(origin, table, kept, columns, weights, None if groups is None else table[groups])


def check_column_options(sample_weight: Any, groups: Any) -> None:
    for option, name in (("sample_weight", sample_weight), ("groups", groups)):
        if not isinstance(name, str | None):
            raise NearfitError(
                f"{option} must be a column's name. Add the values to the table, and name them."
            )


def check_has_rows(n_rows: int) -> None:
    if not n_rows:
        raise NearfitError("The table has no rows. Pass one with at least one row to learn from.")


def terms_without(terms: Terms, left_out: Mapping[str, str]) -> list[Term]:
    kept = [term for term in terms.terms if left_out.keys().isdisjoint(source_columns([term]))]
    if not kept:
        raise NearfitError(
            f"{terms.text} leaves no column to measure distance by"
            + "".join(f"; {name!r} {why}" for name, why in left_out.items())
            + ". Name the columns to use after the ~."
        )
    return kept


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
    has_response, weights = usable_rows(responses, weights)
    is_kept = weights > 0
    origin = origin.counted(table.n_rows, int(has_response.sum()), int(is_kept.sum()))
    rows = np.flatnonzero(is_kept)
    kept = slice(None) if is_kept.all() else rows
    targets, classes = make_targets([response.take(kept) for response in responses], origin, rows)
    source = (table if is_kept.all() else table.take(rows)).snapshot(source_columns(terms))
    codes = None if groups is None else _group_codes(groups.take(kept), rows)
    return Problem(
        origin, Training(source, Encoding.learn(terms, source), rows, targets, classes, weights[rows], codes)
    )


def usable_rows(responses: Sequence[Column], weights: Floats | None) -> tuple[Bools, Floats]:
    """Which rows have a response, and each row's weight, which is 0 without one."""
    has_response = ~np.any([response.missing for response in responses], axis=0)
    weights = np.ones(len(has_response)) if weights is None else checked_weights(weights, has_response)
    return has_response, np.where(has_response, weights, 0.0)


def choose_task(task: Any, columns: Sequence[Column], label: str, is_aggregated: bool = False) -> Task:
    if task is None and is_aggregated and not any(map(_has_text, columns)):
        task = "regression"
    if not (task is None or (isinstance(task, str) and task in ("regression", "classification"))):
        raise NearfitError(f"task={task!r} is not known. Choose 'regression' or 'classification'.")
    if len(columns) > 1 and (task == "classification" or any(isinstance(c, Categories) for c in columns)):
        raise NearfitError("Several targets must all be numbers. For classes, fit one model for each target.")
    column = columns[0]
    if task or len(columns) > 1 or isinstance(column, Categories):
        return task or ("regression" if isinstance(column, Numbers) else "classification")  # type: ignore[return-value]
    if len(np.unique(column.values[:1000])) > FEW_VALUES + 1:
        return "regression"
    return task_of_values(*np.unique(column.values[~column.missing], return_counts=True), label)


def task_of_values(values: Floats, counts: Ints, label: str) -> Task:
    """From a numeric response's distinct values, and how often each occurs."""
    if values.tolist() == [0, 1]:
        return "classification"
    if 1 < len(values) <= FEW_VALUES and (values == np.floor(values)).all() and counts.min() > 1:
        raise NearfitError(
            f"{label} has only the whole values {', '.join(f'{value:g}' for value in values)}, which could "
            "be amounts or classes. Say which, with task='regression' or task='classification' (--task)."
        )
    return "regression"


def identifies_rows(column: Column) -> str | None:
    if isinstance(column, Categories):
        return why_identifier(column.kind, len(column), 0, lambda: len(column.without_empty_levels().levels))
    span = np.ptp(column.values) if column.kind == "integer" else 0
    return why_identifier(column.kind, len(column), span, lambda: len(np.unique(column.values)))


def why_identifier(kind: Kind, n_rows: int, span: float, count_distinct: Callable[[], int]) -> str | None:
    """`span` is from the least number to the greatest. Values are counted only if it comes to that."""
    if n_rows < _ENOUGH_ROWS:
        return None
    if kind == "text" and 2 * count_distinct() > n_rows:
        return "is text that mostly differs from row to row"
    if kind == "integer" and span == n_rows - 1 and count_distinct() == n_rows:
        return "merely counts the rows"
    return None


def checked_weights(weights: Floats, is_used: Bools) -> Floats:
    if len(faults := np.flatnonzero(is_used & ~((weights >= 0) & (weights < np.inf)))):
        raise NearfitError(
            f"Row {faults[0]} has weight {weights[faults[0]]}. Give every row a finite weight of 0 or more."
        )
    return weights


def _has_text(column: Column) -> bool:
    return isinstance(column, Categories) and any(isinstance(level, str) for level in column.levels)


def reached_by_dot(terms: Terms) -> list[str]:
    return [name for name in source_columns(terms.terms) if name not in terms.named]


def make_targets(responses: Sequence[Column], origin: Origin, rows: Ints) -> tuple[Floats, tuple[Label, ...]]:
    if isinstance(responses[0], Categories):
        labels = responses[0].without_empty_levels()
        if len(labels.levels) > MAX_CLASSES:
            raise NearfitError(
                f"{origin.responses[0].label} has {len(labels.levels):,} classes, and the limit is "
                f"{MAX_CLASSES:,}. If they are amounts, use task='regression'; otherwise merge the rare ones."
            )
        return labels.codes[:, None].astype(np.float64), labels.levels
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
