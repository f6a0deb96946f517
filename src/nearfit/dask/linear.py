"""The linear model of a Dask frame: each partition gives a QR factor, and the factors are merged."""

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
from nearfit.errors import NearfitError
from nearfit.formula import Terms, read_formula
from nearfit.io.inputs import as_table
from nearfit.models.linear.fitting import fit_rows, typical_rows
from nearfit.models.linear.model import LinearModel
from nearfit.models.linear.training import CompleteRows, check_request, complete_rows, make_design
from nearfit.tables.table import Library, Table

T = TypeVar("T")


def fit_partitions(formula: str, frame: Any, weights: str | None) -> LinearModel:
    terms = read_formula(formula, column_names(frame))
    variables = (*terms.responses, *terms.variables, *terms.offsets, *terms.removed)
    names = [name for variable in variables for name in variable.columns]
    partitions = Partitions(frame, [*names, weights] if isinstance(weights, str) else names)
    check_request(terms, partitions.example.n_rows)
    terms = terms.frozen_by(partial(learn_variable, partitions))
    complete = partial(complete_rows, terms, weights=weights)
    complete(partitions.example)  # a column of the wrong type is no one partition's fault
    found, counts = partitions.compute(
        witnesses(partitions, partial(_design_witnesses, terms, weights)),
        partitions.map_frames(partial(_count, complete)),
    )
    if not any(counts):
        raise NearfitError("No row is complete. Fill in the missing values, or leave their columns out.")
    sample = complete(as_table(found))
    placed = zip(partitions.map(complete), partitions.first_rows, compress(counts, partitions.lengths))
    parts = [task(_placed, part, first) for part, first, count in placed if count]
    rows = SpreadRows(parts, sum(counts), partitions.n_rows - sum(counts))
    model = fit_rows(make_design(terms, sample.table, weights), rows, sample)
    _ = model.residual_quartiles, model.has_unequal_weights  # so that the summary outlives the cluster
    return model


class SpreadRows(CompleteRows):
    """Complete rows that stay in their partitions. Whatever asks for all of them at once is refused."""

    def __init__(self, parts: Sequence[Delayed], n_rows: int, n_dropped: int) -> None:
        self._parts, self._counts = parts, (n_rows, n_dropped)

    @property
    def table(self) -> NoReturn:
        raise NearfitError(
            "influence, plot, save and anova between fits need the training rows, and those of a Dask frame "
            "stay on the workers. Fit a part that is in memory, such as frame.sample(frac=0.01).compute()."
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
