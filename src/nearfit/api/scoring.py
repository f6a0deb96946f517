"""The work of `evaluate`: from each family's predictions to an `Evaluation`."""

from dataclasses import replace
from functools import partial

import numpy as np

from nearfit.api.evaluation import ClassEvaluation, Evaluation, NumberEvaluation, TestRows
from nearfit.arrays import Floats, Ints
from nearfit.data.dataset import Dataset
from nearfit.data.ordering import row_keys
from nearfit.errors import NearfitError
from nearfit.io.inputs import as_table
from nearfit.models.decisions import Policy, cost_matrix
from nearfit.models.knn import NeighborModel
from nearfit.models.linear.generalized import GeneralizedModel
from nearfit.models.linear.model import LinearModel
from nearfit.options import Data
from nearfit.tables.columns import Label, Numbers
from nearfit.tables.table import Table
from nearfit.validation.metrics import ClassScores, Decisions, score
from nearfit.validation.overlap import Overlap
from nearfit.validation.truth import Truth, kinds_to_read, read_truth, require_responses


def evaluate_neighbors(model: NeighborModel, test: Data, policy: Policy) -> Evaluation:
    policy.check(bool(model.classes))
    response = model.encoder.response
    table = as_table(test, kinds_to_read(dict(model.encoder.kinds), response.variables, model.classes))
    require_responses(response.variables, table)
    truth = read_truth(response.variables, response.actual(table), model.classes)
    queries = model.encoder.encode(table)[truth.rows]
    predicted, made = model.forecast(queries).values, None
    if model.classes:
        made = _decisions(policy, predicted, model.classes, model.class_sizes, response.order)
    keys = row_keys(Dataset.of_arrays(queries, truth.values))
    overlap = model.source.fold(lambda rows: Overlap.of(keys, row_keys(rows)), Overlap.joined)
    rows = TestRows(table.n_rows, len(truth.rows), len(truth.rows), overlap.n_shared(keys), table.library)
    return _evaluation(truth, predicted, made, rows)


def evaluate_linear(model: LinearModel, test: Data, policy: Policy) -> Evaluation:
    """Or a generalised one. Rows that lack a predictor are left out, and counted."""
    design, responses = model.design, model.design.terms.responses
    classes = model.response.classes if isinstance(model, GeneralizedModel) else ()
    table = as_table(test, kinds_to_read(dict(design.kinds), responses, classes) | model.kinds)
    require_responses(responses, table)
    answered, means = _linear_truth(model, table), model.predict(table)
    policy.check(bool(answered.classes))
    is_kept = ~np.isnan(means[answered.rows])
    if not is_kept.any():
        raise NearfitError("Every test row lacks a predictor, so the model predicts none. Fill them in.")
    truth = replace(answered, rows=answered.rows[is_kept], values=answered.values[is_kept])
    predicted, made = means[truth.rows, None], None
    if isinstance(model, GeneralizedModel):
        predicted = model.family.mean(predicted)
        if truth.classes:
            predicted = np.hstack([1 - predicted, predicted])
            sizes = model.fold(_class_sizes, partial(np.sum, axis=0))
            made = _decisions(policy, predicted, truth.classes[:2], sizes, ())
    keys = _linear_keys(model, table.take(truth.rows), truth.values)

    def overlap(part: LinearModel) -> Overlap:
        return Overlap.of(keys, _linear_keys(part, part.rows.table, part.actual(part.rows.table)[:, None]))

    n_shared = model.fold(overlap, Overlap.joined).n_shared(keys)
    rows = TestRows(table.n_rows, len(answered.rows), len(truth.rows), n_shared, table.library)
    return _evaluation(truth, predicted, made, rows)


def _decisions(
    policy: Policy, predicted: Floats, classes: tuple[Label, ...], sizes: Ints, order: tuple[int, ...]
) -> Decisions:
    costs = None if policy.costs is None else cost_matrix(policy.costs, classes)
    return Decisions(
        policy.decide(predicted, classes, sizes, order), policy.positive_among(classes, sizes), costs
    )


def _evaluation(truth: Truth, predicted: Floats, made: Decisions | None, rows: TestRows) -> Evaluation:
    scores = score(truth, predicted, made)
    return (
        ClassEvaluation(scores, rows) if isinstance(scores, ClassScores) else NumberEvaluation(scores, rows)
    )


def _linear_truth(model: LinearModel, table: Table) -> Truth:
    """A binomial response of one trial a row is classes, and counts and shares are numbers."""
    design, responses = model.design, model.design.terms.responses
    if isinstance(model, GeneralizedModel) and model.response.classes:
        [(_, labels)] = design.response.evaluate(design.conform(table, design.response_columns))
        return read_truth(responses, [labels], model.response.classes)
    actual = Numbers(model.actual(table))
    if len(responses) > 1:
        return replace(read_truth(responses[:1], [actual]), names=(f"share of {design.response.label}",))
    is_binomial = isinstance(model, GeneralizedModel) and model.family.name == "binomial"
    is_one_trial = is_binomial and np.isin(actual.values[~actual.missing], (0, 1)).all()
    return read_truth(responses, [actual], (0, 1) if is_one_trial else ())


def _class_sizes(model: GeneralizedModel) -> Ints:
    return np.bincount(model.outcomes.y > 0.5, minlength=2)


def _linear_keys(model: LinearModel, table: Table, targets: Floats) -> Ints:
    blocks = model.design.blocks(
        model.design.conform(table, model.design.predictor_columns), with_response=False
    )
    keys = [row_keys(Dataset.of_arrays(matrix.T, targets[rows])) for rows, matrix in blocks]
    return np.concatenate([np.empty(0, np.int64), *keys])
