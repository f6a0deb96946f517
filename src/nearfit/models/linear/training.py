"""Which rows a fit uses, and the design that it learns from them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

import numpy as np

from nearfit.arrays import Bools, Floats, Ints
from nearfit.errors import NearfitError, typed
from nearfit.formula import Terms, Variable
from nearfit.formula.values import numeric
from nearfit.models.linear.coding import Coding, Factor, Numeric
from nearfit.models.linear.design import Design
from nearfit.tables.columns import Categories, Column, Numbers
from nearfit.tables.table import Library, Table

T = TypeVar("T")
ResponseCheck = Callable[[Terms, Table], None]


@dataclass(frozen=True, eq=False)
class CompleteRows:
    """The rows that a model was fitted to, and the numbers of those left out.

    What goes through `fold` and `quantiles` also works on rows that are spread over a cluster.
    """

    table: Table
    dropped: Ints

    @cached_property
    def numbers(self) -> Ints:
        """Each row's position in the table that the user passed."""
        return np.delete(np.arange(self.table.n_rows + len(self.dropped)), self.dropped)

    @property
    def n_rows(self) -> int:
        return self.table.n_rows

    @property
    def n_dropped(self) -> int:
        return len(self.dropped)

    @property
    def library(self) -> Library:
        return self.table.library

    def fold(self, measure: Callable[["CompleteRows"], T], combine: Callable[[list[T]], T]) -> T:
        """Measure each part of the rows, and combine the results in order. Here there is one part."""
        return measure(self)

    def quantiles(self, measure: Callable[["CompleteRows"], Floats], levels: Sequence[float]) -> Floats:
        """Of one number for each row."""
        return np.quantile(measure(self), levels)

    def weights(self, name: str | None) -> Floats | None:
        return None if name is None else numeric(self.table[name])

    def check(self) -> None:
        total = self.table.n_rows + self.dropped.size
        if self.dropped.ndim != 1 or (np.diff(self.dropped, prepend=-1, append=total) <= 0).any():
            raise NearfitError("The numbers of the dropped rows are out of order or out of range.")


def check_one_number(terms: Terms, table: Table) -> None:
    if len(terms.responses) > 1:
        raise NearfitError("A linear model takes one response, not cbind(). Fit one model for each.")
    check_numeric_response(terms.responses[0], table)


def learn_design(
    terms: Terms, table: Table, weights: str | None, check_response: ResponseCheck = check_one_number
) -> tuple[Design, CompleteRows]:
    check_any_rows(table.n_rows)
    terms = terms.learn(table)  # as in R, `poly` and `scale` see the rows that are about to be dropped
    check_response(terms, table)
    rows = complete_rows(terms, table, weights)
    if not rows.n_rows:
        needed = (*_used(terms, table, weights), *terms.removed)
        gaps = {variable.label: int(variable.evaluate(table)[0][1].missing.sum()) for variable in needed}
        label = max(gaps, key=lambda label: gaps[label])
        raise NearfitError(
            f"No row is complete: {label} is missing in {gaps[label]:,} of {table.n_rows:,}. "
            "Fill it in, or remove it from the formula and the table."
        )
    if not rows.n_dropped:  # or else they are a copy already
        rows = replace(rows, table=rows.table.snapshot(rows.table.names))
    return make_design(terms, rows.table, weights), rows


def check_any_rows(n_rows: int) -> None:
    if not n_rows:
        raise NearfitError("The table has no rows. Pass some data.")


def complete_rows(
    terms: Terms, table: Table, weights: str | None, carried: tuple[str, ...] = ()
) -> CompleteRows:
    """For terms that are frozen. There may be no such row, and they may share memory with `table`.

    The `carried` columns come along, whatever they hold.
    """
    used = _used(terms, table, weights)
    incomplete = _incomplete_rows(used, terms.removed, table)
    names = tuple(dict.fromkeys([*(name for variable in used for name in variable.columns), *carried]))
    columns = tuple(table[name] for name in names)
    if incomplete.any():
        columns = tuple(column.take(~incomplete) for column in columns)
    kept = Table(names, columns, len(columns[0]), table.library)
    rows = CompleteRows(kept, np.flatnonzero(incomplete))
    if weights is not None and (values := numeric(kept[weights])).min(initial=0) < 0:
        raise NearfitError(
            f"Row {rows.numbers[values.argmin()]} has the weight {values.min():g} in {weights!r}. "
            "Make every weight 0 or more.",
            column=weights,
        )
    return rows


def make_design(terms: Terms, complete: Table, weights: str | None) -> Design:
    if weights is not None and not numeric(complete[weights]).any():
        raise NearfitError(
            f"Every weight in {weights!r} is 0. Give some rows a positive weight.", column=weights
        )
    codings = tuple(_learn_coding(variable, complete) for variable in terms.variables)
    design = Design(terms, codings, tuple(complete.kinds.items()), weights)
    design.check()
    return design


def _used(terms: Terms, table: Table, weights: str | None) -> tuple[Variable, ...]:
    return (*terms.responses, *terms.variables, *terms.offsets, *_weight_variables(weights, table))


def check_numeric_response(response: Variable, table: Table) -> None:
    column = response.evaluate(table)[0][1]
    if isinstance(column, Categories) and column.kind != "logical":
        raise NearfitError(
            f"The response {response.label} holds categories, and this model needs numbers. "
            f"Classify with glm and {typed('family', 'binomial')} or with knn, or convert the column.",
            column=response.name,
        )


def _weight_variables(name: str | None, table: Table) -> list[Variable]:
    if name is None:
        return []
    if not isinstance(name, str):
        raise NearfitError(
            f"{typed('weights')} is a {type(name).__name__}. Add it to the table and give the column's name.",
            option="weights",
        )
    if isinstance(table[name], Categories) and table[name].kind != "logical":
        raise NearfitError(f"The weights in {name!r} are categories. Name a column of numbers.", column=name)
    return [Variable.column(name)]


@np.errstate(over="ignore", invalid="ignore")
def _incomplete_rows(used: tuple[Variable, ...], removed: tuple[Variable, ...], table: Table) -> Bools:
    """As in R, a variable that was subtracted from the formula still makes a row incomplete."""
    incomplete = np.zeros(table.n_rows, bool)
    infinite = []
    for position, variable in enumerate((*used, *removed)):
        for _, column in variable.evaluate(table):
            if not _is_surely_complete(column):
                incomplete |= column.missing
                if isinstance(column, Numbers) and position < len(used):
                    infinite.append((variable.label, np.flatnonzero(np.isinf(column.values))))
    for label, rows in infinite:
        if len(rows := rows[~incomplete[rows]]):
            raise NearfitError(f"{label} is infinite in row {rows[0]}. Correct it, or make it missing.")
    return incomplete


def _is_surely_complete(column: Column) -> bool:
    # A sum is one pass that allocates nothing, and any NaN or infinity shows in it.
    return bool(np.isfinite(column.values.sum()) if isinstance(column, Numbers) else column.codes.min() >= 0)


def _learn_coding(variable: Variable, table: Table) -> Coding:
    evaluated = variable.evaluate(table)
    column = evaluated[0][1]
    if isinstance(column, Numbers):
        return Numeric(tuple(suffix for suffix, _ in evaluated))
    if column.kind == "logical":
        return Factor((False, True), ordered=False)
    levels = column.without_empty_levels().levels
    if len(levels) < 2:
        raise NearfitError(
            f"{variable.label} is {levels[0]!r} in every complete row, and a factor needs two levels. "
            "Remove it from the formula.",
            column=variable.name,
        )
    return Factor(levels, column.kind == "ordered")
