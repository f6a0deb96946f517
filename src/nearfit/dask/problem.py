"""From a formula and a Dask frame to the recipe by which each partition encodes its own training rows."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import dask
import numpy as np

from nearfit.arrays import Bools, Floats, Ints
from nearfit.dask.identifiers import identifiers
from nearfit.dask.partitions import Partitions, column_names
from nearfit.dask.variables import learn_variable
from nearfit.dask.witnesses import one_of_each, witness_table, witnesses
from nearfit.data.encoding import Encoding, Term, evaluate_term, source_columns
from nearfit.formula import Terms
from nearfit.io.inputs import as_table
from nearfit.neighbors import problem
from nearfit.neighbors.problem import Origin, Problem, Task
from nearfit.neighbors.settings import class_weights
from nearfit.neighbors.training import Training
from nearfit.tables.columns import Categories, Column, Label, Numbers, codes_in
from nearfit.tables.table import Table


class Census(NamedTuple):
    n_with_response: int
    n_kept: int
    largest_weight: float
    class_sizes: Ints
    class_totals: Floats  # of the weights


@dataclass(frozen=True, eq=False)
class Reader:
    """Which of a partition's rows are kept, and their targets and weights."""

    origin: Origin
    task: Task
    classes: tuple[Label, ...] = ()
    class_weights: Floats | None = None

    def rows(self, table: Table) -> Ints:
        return np.flatnonzero(self._read(table)[2])

    def training(self, table: Table, encoding: Encoding) -> Training:
        responses, _, weights = self._read(table)
        rows = np.flatnonzero(weights)
        targets = self._targets(responses, rows)
        kept = table if len(rows) == table.n_rows else table.take(rows)
        return Training(kept, encoding, rows, targets, self.classes, weights[rows], None)

    def census(self, table: Table) -> Census:
        responses, has_response, weights = self._read(table)
        rows, count = np.flatnonzero(weights), len(self.classes)
        targets = self._targets(responses, rows)
        sizes, totals = np.zeros(count, np.int64), np.zeros(count)
        if count:
            labels = targets[:, 0].astype(np.int64)
            sizes += np.bincount(labels, minlength=count)
            totals += np.bincount(labels, weights[rows], count)
        return Census(int(has_response.sum()), len(rows), weights.max(), sizes, totals)

    def responses(self, table: Table) -> list[Column]:
        return self.origin.as_task(self.origin.read_responses(table), self.task)

    def _targets(self, responses: list[Column], rows: Ints) -> Floats:
        if self.task == "classification":
            return codes_in(responses[0], self.classes)[rows, None].astype(np.float64)
        return problem.make_targets([column.take(rows) for column in responses], self.origin, rows)[0]

    def _read(self, table: Table) -> tuple[list[Column], Bools, Floats]:
        responses = self.responses(table)
        has_response, weights = problem.usable_rows(responses, self.origin.read_weights(table))
        if self.class_weights is not None:
            weights = weights * self.class_weights[np.maximum(codes_in(responses[0], self.classes), 0)]
        return responses, has_response, weights


class SpreadProblem(NamedTuple):
    partitions: Partitions
    reader: Reader
    census: Census
    outline: Problem  # of the witnesses alone, but with the origin, encoding and classes of all the rows


def read_problem(
    formula: str, frame: Any, task: Any, sample_weight: str | None, is_aggregated: bool, class_weight: Any
) -> SpreadProblem:
    """The steps of `neighbors.problem.read_problem`, each a pass over the partitions."""
    problem.check_column_options(sample_weight, None)
    weight_columns = [] if sample_weight is None else [sample_weight]
    terms = problem.read_terms(formula, column_names(frame), weight_columns)
    partitions = Partitions(frame, [*source_columns([terms.responses, *terms.terms]), *weight_columns])
    problem.check_has_rows(partitions.example.n_rows)
    origin = _origin(partitions, terms, sample_weight)
    kept = problem.terms_without(terms, dict(origin.left_out))
    reader = _reader(partitions, origin, task, is_aggregated, class_weight)
    learned = tuple(tuple(learn_variable(partitions, v, reader.rows) for v in term) for term in kept)
    census, found = dask.compute(
        partitions.fold(reader.census, _summed),
        witnesses(partitions, partial(_encoding_witnesses, reader, learned)),
    )
    origin = origin.counted(partitions.n_rows, census.n_with_response, census.n_kept)
    table = as_table(found)
    source = table.snapshot(source_columns(learned))
    outline = replace(reader.training(table, Encoding.describe(learned, source)), table=source)
    return SpreadProblem(partitions, reader, census, Problem(origin, outline))


def _origin(partitions: Partitions, terms: Terms, sample_weight: str | None) -> Origin:
    responses = tuple(learn_variable(partitions, response) for response in terms.responses)
    left_out = identifiers(partitions, names) if (names := problem.reached_by_dot(terms)) else {}
    return Origin(terms.text, responses, left_out=tuple(left_out.items()), weight_column=sample_weight)


def _reader(
    partitions: Partitions, origin: Origin, task: Any, is_aggregated: bool, class_weight: Any
) -> Reader:
    columns = origin.read_responses(witness_table(partitions, partial(_task_witnesses, origin)))
    reader = Reader(origin, problem.choose_task(task, columns, origin.responses[0].label, is_aggregated))
    if reader.task == "classification":
        table = witness_table(partitions, partial(_class_witnesses, reader))
        _, classes = problem.make_targets(reader.responses(table), origin, np.arange(table.n_rows))
        reader = replace(reader, classes=classes)
    if class_weight is None:
        return reader
    totals = partitions.fold(reader.census, _summed).compute().class_totals
    return replace(reader, class_weights=class_weights(class_weight, reader.classes, totals))


def _task_witnesses(origin: Origin, table: Table) -> Ints:
    """Enough to choose the task: whether the values are few, and whether each of those is repeated."""
    rows = [np.zeros(1, np.int64)]
    for column in origin.read_responses(table):
        present = np.flatnonzero(~column.missing)
        if isinstance(column, Categories):
            rows.append(present[:1])
        else:
            rows += _rows_of_first_values(column, present)
    return np.concatenate(rows)


def _rows_of_first_values(column: Numbers, waiting: Ints) -> list[Ints]:
    rows: list[Ints] = []
    while len(waiting) and len(rows) <= problem.FEW_VALUES:
        is_equal = column.values[waiting] == column.values[waiting[0]]
        rows.append(waiting[is_equal][:2])
        waiting = waiting[~is_equal]
    return rows


def _class_witnesses(reader: Reader, table: Table) -> Ints:
    rows = reader.rows(table)
    return rows[one_of_each([(reader.origin.responses[0].label, reader.responses(table)[0].take(rows))])]


def _encoding_witnesses(reader: Reader, terms: tuple[Term, ...], table: Table) -> Ints:
    rows = reader.rows(table)
    if not len(rows):
        return rows
    kept = table if len(rows) == table.n_rows else table.take(rows)
    shown = one_of_each(column for term in terms for column in evaluate_term(term, kept))
    return np.r_[rows[:2], rows[shown]]  # a model of one row could not be tuned


def _summed(parts: list[Census]) -> Census:
    with_response, kept, largest, sizes, totals = zip(*parts)
    return Census(sum(with_response), sum(kept), max(largest), np.sum(sizes, axis=0), np.sum(totals, axis=0))
