"""The linear models of a Dask frame: each partition gives a QR factor, and the factors are merged."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import compress
from typing import Any, NoReturn, TypeVar

import dask
import numpy as np
import pandas as pd
from dask.delayed import Delayed

from nearfit.arrays import Floats, Ints
from nearfit.dask.partitions import Partitions, column_names
from nearfit.dask.quantiles import quantiles
from nearfit.dask.tasks import fold, task
from nearfit.dask.variables import learn_variable
from nearfit.dask.witnesses import one_of_each, witnesses
from nearfit.errors import NearfitError, bad_value, suggest
from nearfit.formula import Terms, read_formula
from nearfit.io.inputs import as_table
from nearfit.models.linear.design import Design
from nearfit.models.linear.families import Family
from nearfit.models.linear.fitting import fit_rows, typical_rows
from nearfit.models.linear.generalized import GeneralizedModel, fit_generalized_rows
from nearfit.models.linear.model import LinearModel
from nearfit.models.linear.outcomes import check_response
from nearfit.models.linear.training import (
    CompleteRows,
    ResponseCheck,
    check_any_rows,
    check_one_number,
    complete_rows,
    make_design,
)
from nearfit.tables.table import Library, Table

T = TypeVar("T")


def fit_partitions(formula: str, frame: Any, weights: str | None) -> LinearModel:
    model = fit_rows(*_learn_design(formula, frame, weights, check_one_number))
    _ = model.residual_quartiles, model.has_unequal_weights  # so that the summary outlives the cluster
    return model


def fit_generalized_partitions(
    formula: str, frame: Any, family: Family, weights: str | None
) -> GeneralizedModel:
    """Each step reads the partitions again, so it pays to persist the frame."""
    model = fit_generalized_rows(
        family, *_learn_design(formula, frame, weights, partial(check_response, family))
    )
    _ = model.null_deviance, model.log_likelihood, model.has_fractions  # likewise
    return model


def rows_carrying(model: LinearModel, frame: Any, name: str) -> CompleteRows:
    """The rows of a model again, with one more column of its frame."""
    terms, weights = model.design.terms, model.design.weights
    if name not in (known := column_names(frame)):
        raise bad_value("cluster", name, f"is not a column of the frame. {suggest(name, known)}")
    partitions = _partitions(terms, frame, weights, name)
    complete = partial(complete_rows, terms, weights=weights, carried=(name,))
    [counts] = partitions.compute(partitions.map_frames(partial(_count, complete)))
    if sum(counts) != model.rows.n_rows:
        raise bad_value("cluster", name, "is read from the frame, which has changed since. Fit it again.")
    return _spread_rows(partitions, complete, counts)


def _learn_design(
    formula: str, frame: Any, weights: str | None, check: ResponseCheck
) -> tuple[Design, CompleteRows, CompleteRows]:
    """With the complete rows, and a sample of them in memory."""
    terms = read_formula(formula, column_names(frame))
    partitions = _partitions(terms, frame, weights)
    check_any_rows(partitions.example.n_rows)
    terms = terms.frozen_by(partial(learn_variable, partitions))
    complete = partial(complete_rows, terms, weights=weights)
    check(terms, partitions.example)
    complete(partitions.example)  # a column of the wrong type is no one partition's fault
    found, counts = partitions.compute(
        witnesses(partitions, partial(_design_witnesses, terms, weights)),
        partitions.map_frames(partial(_count, complete)),
    )
    if not any(counts):
        raise NearfitError("No row is complete. Fill in the missing values, or leave their columns out.")
    sample = complete(as_table(found))
    return make_design(terms, sample.table, weights), _spread_rows(partitions, complete, counts), sample


def _partitions(terms: Terms, frame: Any, *others: str | None) -> Partitions:
    variables = (*terms.responses, *terms.variables, *terms.offsets, *terms.removed)
    names = [name for variable in variables for name in variable.columns]
    return Partitions(frame, [*names, *(name for name in others if isinstance(name, str))])


def _spread_rows(
    partitions: Partitions, complete: Callable[[Table], CompleteRows], counts: Sequence[int]
) -> CompleteRows:
    placed = zip(partitions.map(complete), partitions.first_rows, compress(counts, partitions.lengths))
    parts = [task(_placed, part, first) for part, first, count in placed if count]
    return SpreadRows(parts, sum(counts), partitions.n_rows - sum(counts))


class SpreadRows(CompleteRows):
    """Complete rows that stay in their partitions. Whatever asks for all of them at once is refused."""

    def __init__(self, parts: Sequence[Delayed], n_rows: int, n_dropped: int) -> None:
        self._parts, self._counts = parts, (n_rows, n_dropped)

    @property
    def table(self) -> NoReturn:
        raise NearfitError(
            "influence, plot, save, anova between fits, and clusters as an array or with HC2 or HC3, need "
            "the training rows, and those of a Dask frame stay on the workers. "
            "Fit a part that is in memory, such as frame.sample(frac=0.01).compute()."
        )

    @property
    def n_rows(self) -> int:
        return self._counts[0]

    @property
    def n_dropped(self) -> int:
        return self._counts[1]

    @property
    def library(self) -> Library:
        return "pandas"

    def fold(self, measure: Callable[[CompleteRows], T], combine: Callable[[list[T]], T]) -> T:
        return fold(self._parts, measure, combine).compute()

    def quantiles(self, measure: Callable[[CompleteRows], Floats], levels: Sequence[float]) -> Floats:
        # One number a row waits on the workers between the two passes, so the rows are read once.
        measured = dask.persist(*(task(measure, part) for part in self._parts))
        return quantiles(measured, lambda values: values[:, None], levels)[:, 0]

    def __repr__(self) -> str:
        return f"<{self.n_rows:,} complete rows in {len(self._parts):,} partitions>"


@dataclass(frozen=True, eq=False)
class _PlacedRows(CompleteRows):
    """One partition's, numbered as in the whole frame."""

    first: int

    @property
    def numbers(self) -> Ints:
        return self.first + CompleteRows(self.table, self.dropped).numbers


def _count(complete: Callable[[Table], CompleteRows], frame: pd.DataFrame) -> int:
    return complete(as_table(frame)).n_rows if len(frame) else 0


def _placed(rows: CompleteRows, first: int) -> CompleteRows:
    return _PlacedRows(rows.table, rows.dropped, first)


def _design_witnesses(terms: Terms, weights: str | None, table: Table) -> Ints:
    rows = complete_rows(terms, table, weights)
    if not rows.n_rows:
        return rows.numbers
    columns = [(v.label, v.evaluate(rows.table)[0][1]) for v in (*terms.responses, *terms.variables)]
    return rows.numbers[np.r_[one_of_each(columns), typical_rows(rows, weights)]]
