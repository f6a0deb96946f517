"""The work of `evaluate`: score a model on test rows, and count those that it was fitted to."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import bdtrc

from nearfit.arrays import Bools, Floats, Ints
from nearfit.data.dataset import Dataset
from nearfit.data.ordering import row_keys
from nearfit.errors import NearfitError, bad_value, suggest
from nearfit.io.inputs import as_table
from nearfit.models.decisions import USUAL, Policy, cost_matrix, positive_class
from nearfit.models.knn import NeighborModel
from nearfit.models.linear.generalized import GeneralizedModel
from nearfit.models.linear.model import LinearModel
from nearfit.options import Data
from nearfit.tables.columns import Column, Label, Numbers, ReadKind, as_categories
from nearfit.tables.table import Library, Table
from nearfit.validation.metrics import Decisions, Scores, score
from nearfit.validation.truth import Truth, inverses_for, kinds_to_read, read_truth, require_responses

MAX_LEVELS = 2_000
_BY_CHANCE = 1e-4
_SUCCESS = 1  # the class whose probability a binomial model predicts


class TestRows(NamedTuple):
    """How many of the test rows could be scored, and how many of those are training rows."""

    n_given: int
    n_with_response: int
    n_scored: int
    n_in_training: int
    library: Library

    @property
    def n_without_response(self) -> int:
        return self.n_given - self.n_with_response

    @property
    def n_without_prediction(self) -> int:
        return self.n_with_response - self.n_scored


class Levels(NamedTuple):
    """The scores of the test rows that have each level of one column."""

    name: str
    levels: Column  # ascending, and then a missing value if any row has one
    counts: list[int]
    scores: list[Scores]


class Judged(NamedTuple):
    """All that `evaluate` finds."""

    scores: Scores
    rows: TestRows
    by: Levels | None


@dataclass(frozen=True)
class Request:
    """The user's options for `evaluate`."""

    policy: Policy = USUAL
    scale: str = "response"
    by: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.by, str | None):
            raise bad_value("by", self.by, "is not a column. Give the name of one column of the test table.")

    def read(self, test: Data, kinds: Mapping[str, ReadKind | None]) -> Table:
        """Read the test table, in the columns that `kinds` names and that of the levels."""
        if self.by is None:
            return as_table(test, kinds)
        table = as_table(test, {self.by: None, **kinds})
        if self.by not in table:
            raise bad_value("by", self.by, f"is no column of the test table. {suggest(self.by, table.names)}")
        return table

    def judge(
        self, table: Table, truth: Truth, predicted: Floats, decisions: Decisions | None, rows: TestRows
    ) -> Judged:
        """Score the predictions for the truth's rows of `table`: all together, and level by level."""
        if self.scale == "original" and not truth.classes:
            predicted = truth.amounts(predicted)
            truth = truth.as_amounts()
        scores = score(truth, predicted, decisions)
        if self.by is None:
            return Judged(scores, rows, None)
        column = table[self.by].take(truth.rows)
        members = _members_by_level(column, self.by)
        levels = column.take(np.array([each[0] for each in members]))
        by_level = [
            score(truth.take(each), predicted[each], decisions and decisions.take(each)) for each in members
        ]
        return Judged(scores, rows, Levels(self.by, levels, [*map(len, members)], by_level))


def _members_by_level(column: Column, name: str) -> list[Ints]:
    """Return the positions of each level's rows, and last those of the rows that have no level."""
    found = as_categories(column).without_empty_levels()
    if len(found.levels) > MAX_LEVELS:
        fault = f"has {len(found.levels):,} levels, and the most is {MAX_LEVELS:,}. Choose a coarser column."
        raise bad_value("by", name, fault)
    if found.kind != "ordered":
        found = found.sorted()
    codes = np.where(found.missing, len(found.levels), found.codes)
    order = np.argsort(codes, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(codes[order])) + 1)


def read_test_rows(model: NeighborModel, test: Data, request: Request) -> tuple[Table, Truth, Floats]:
    """Return the test table, and the truth and the encoded predictors of its rows that have a response."""
    response = model.encoder.response
    inverses_for(response.variables, model.classes, request.scale)
    table = request.read(test, kinds_to_read(dict(model.encoder.kinds), response.variables, model.classes))
    require_responses(response.variables, table)
    truth = read_truth(response.variables, response.actual(table), model.classes)
    return table, truth, model.encode(table)[truth.rows]


def evaluate_neighbors(model: NeighborModel, test: Data, request: Request) -> Judged:
    """Score a nearest-neighbour model."""
    policy = request.policy
    policy.check(bool(model.classes))
    response = model.encoder.response
    table, truth, queries = read_test_rows(model, test, request)
    predicted = model.predict_encoded(queries).values
    decisions = None
    if model.classes:
        usual_positive = positive_class(model.classes, model.class_sizes)
        decisions = _decisions(policy, predicted, model.classes, usual_positive, response.order)
    return request.judge(table, truth, predicted, decisions, count_test_rows(model, table, truth, queries))


def count_test_rows(model: NeighborModel, table: Table, truth: Truth, queries: Floats) -> TestRows:
    """Count the rows that `read_test_rows` gave, and those among them that are training rows."""
    keys = row_keys(Dataset.of_arrays(queries, truth.values))
    overlap = model.source.fold(lambda rows: Overlap.of(keys, row_keys(rows)), Overlap.joined)
    return TestRows(table.n_rows, len(truth.rows), len(truth.rows), overlap.n_shared(keys), table.library)


def evaluate_linear(model: LinearModel, test: Data, request: Request) -> Judged:
    """Score a linear or generalised linear model. Rows that lack a predictor are left out, and counted."""
    policy = request.policy
    design = model.design
    responses = model.design.terms.responses
    classes = model.response.classes if isinstance(model, GeneralizedModel) else ()
    inverses_for(responses, classes, request.scale)
    table = request.read(test, kinds_to_read(dict(design.kinds), responses, classes) | model.kinds)
    require_responses(responses, table)
    answered = _linear_truth(model, table)
    means = model.predict(table)
    policy.check(bool(answered.classes))
    is_kept = ~np.isnan(means[answered.rows])
    if not is_kept.any():
        raise NearfitError("Every test row lacks a predictor, so the model predicts none. Fill them in.")
    truth = answered.take(is_kept)
    predicted = means[truth.rows, None]
    decisions = None
    if isinstance(model, GeneralizedModel):
        predicted = model.family.mean(predicted)
        if truth.classes:
            predicted = np.hstack([1 - predicted, predicted])
            classes = truth.classes[:2]
            decisions = _decisions(policy, predicted, classes, _usual_positive(model, classes, policy), ())
    keys = _linear_keys(model, table.take(truth.rows), truth.values)

    def overlap(part: LinearModel) -> Overlap:
        return Overlap.of(keys, _linear_keys(part, part.rows.table, part.actual(part.rows.table)[:, None]))

    n_shared = model.fold(overlap, Overlap.joined).n_shared(keys)
    rows = TestRows(table.n_rows, len(answered.rows), len(truth.rows), n_shared, table.library)
    return request.judge(table, truth, predicted, decisions, rows)


def _usual_positive(model: GeneralizedModel, classes: tuple[Label, ...], policy: Policy) -> int | None:
    """Return the default positive class. A threshold is for the class whose probability `predict` gives."""
    if policy.threshold is not None:
        return _SUCCESS
    sizes = model.fold(_class_sizes, partial(np.sum, axis=0))
    return positive_class(classes, sizes)


def _class_sizes(model: GeneralizedModel) -> Ints:
    return np.bincount(model.outcomes.y > 0.5, minlength=2)


def _decisions(
    policy: Policy,
    predicted: Floats,
    classes: tuple[Label, ...],
    usual_positive: int | None,
    order: tuple[int, ...],
) -> Decisions:
    positive = policy.positive_among(classes, usual_positive)
    costs = None if policy.costs is None else cost_matrix(policy.costs, classes)
    return Decisions(policy.choose(predicted, classes, positive, order), positive, costs)


def _linear_truth(model: LinearModel, table: Table) -> Truth:
    """Read the true responses of test rows.

    A binomial response of one trial a row is classes, and counts and shares are numbers.
    """
    design = model.design
    responses = model.design.terms.responses
    if isinstance(model, GeneralizedModel) and model.response.classes:
        [(_, labels)] = design.response.evaluate(design.conform(table, design.response_columns))
        return read_truth(responses, [labels], model.response.classes)
    actual = Numbers(model.actual(table))
    if len(responses) > 1:
        return replace(read_truth(responses[:1], [actual]), names=(f"share of {design.response.label}",))
    is_binomial = isinstance(model, GeneralizedModel) and model.family.name == "binomial"
    is_one_trial = is_binomial and np.isin(actual.values[~actual.missing], (0, 1)).all()
    return read_truth(responses, [actual], (0, 1) if is_one_trial else ())


def _linear_keys(model: LinearModel, table: Table, targets: Floats) -> Ints:
    blocks = model.design.blocks(
        model.design.conform(table, model.design.predictor_columns), with_response=False
    )
    keys = [row_keys(Dataset.of_arrays(matrix.T, targets[rows])) for rows, matrix in blocks]
    return np.concatenate([np.empty(0, np.int64), *keys])


class Overlap(NamedTuple):
    """The overlap of the test rows with some or all of the training rows.

    Each row is known by a key of its values.
    """

    is_found: Bools
    n_rows: int
    n_twins: int  # training rows that equal another
    checksum: int

    @classmethod
    def of(cls, test: Ints, training: Ints) -> "Overlap":
        distinct, counts = np.unique(training, return_counts=True)
        return cls(np.isin(test, distinct), len(training), int(counts[counts > 1].sum()), int(training.sum()))

    @classmethod
    def joined(cls, parts: Iterable["Overlap"]) -> "Overlap":
        found, *counts = zip(*parts)
        return cls(np.any(found, axis=0), *map(sum, counts))

    def n_shared(self, test: Ints) -> int:
        """Count the test rows that are training rows.

        The count is 0 if fresh rows would match as often, as they do in a table of a few yes/no columns.
        """
        n_found = int(self.is_found.sum())
        if n_found == self.n_rows == len(test) and not (self.checksum - int(test.sum())) % 2**64:
            return n_found
        chance = (self.n_twins + 2 * np.sqrt(self.n_twins) + 2) / self.n_rows  # on the high side
        return n_found if n_found and bdtrc(n_found - 1, len(test), min(chance, 1)) < _BY_CHANCE else 0
