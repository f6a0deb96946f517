"""The work of `evaluate`: score a model on test rows, and count those that it was fitted to."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import bdtrc

from nearfit.arrays import Bools, Floats, Ints
from nearfit.data.dataset import Dataset
from nearfit.data.ordering import row_keys
from nearfit.errors import NearfitError
from nearfit.io.inputs import as_table
from nearfit.models.decisions import Policy, cost_matrix, positive_class
from nearfit.models.knn import NeighborModel
from nearfit.models.linear.generalized import GeneralizedModel
from nearfit.models.linear.model import LinearModel
from nearfit.options import Data
from nearfit.tables.columns import Label, Numbers
from nearfit.tables.table import Library, Table
from nearfit.validation.metrics import Decisions, Scores, score
from nearfit.validation.truth import Truth, kinds_to_read, read_truth, require_responses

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


def evaluate_neighbors(model: NeighborModel, test: Data, policy: Policy) -> tuple[Scores, TestRows]:
    policy.check(bool(model.classes))
    response = model.encoder.response
    table = as_table(test, kinds_to_read(dict(model.encoder.kinds), response.variables, model.classes))
    require_responses(response.variables, table)
    truth = read_truth(response.variables, response.actual(table), model.classes)
    queries = model.encode(table)[truth.rows]
    predicted = model.predict_encoded(queries).values
    decisions = None
    if model.classes:
        usual_positive = positive_class(model.classes, model.class_sizes)
        decisions = _decisions(policy, predicted, model.classes, usual_positive, response.order)
    keys = row_keys(Dataset.of_arrays(queries, truth.values))
    overlap = model.source.fold(lambda rows: Overlap.of(keys, row_keys(rows)), Overlap.joined)
    rows = TestRows(table.n_rows, len(truth.rows), len(truth.rows), overlap.n_shared(keys), table.library)
    return score(truth, predicted, decisions), rows


def evaluate_linear(model: LinearModel, test: Data, policy: Policy) -> tuple[Scores, TestRows]:
    """Score a linear or generalised linear model. Rows that lack a predictor are left out, and counted."""
    design = model.design
    responses = model.design.terms.responses
    classes = model.response.classes if isinstance(model, GeneralizedModel) else ()
    table = as_table(test, kinds_to_read(dict(design.kinds), responses, classes) | model.kinds)
    require_responses(responses, table)
    answered = _linear_truth(model, table)
    means = model.predict(table)
    policy.check(bool(answered.classes))
    is_kept = ~np.isnan(means[answered.rows])
    if not is_kept.any():
        raise NearfitError("Every test row lacks a predictor, so the model predicts none. Fill them in.")
    truth = replace(answered, rows=answered.rows[is_kept], values=answered.values[is_kept])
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
    return score(truth, predicted, decisions), rows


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
