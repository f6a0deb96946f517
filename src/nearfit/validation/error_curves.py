"""The textbook method's error at each k, on the rows that it learned from and on others."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from nearfit.arrays import Floats, Ints
from nearfit.errors import NearfitError, typed
from nearfit.models.knn import NeighborModel
from nearfit.models.textbook import TextbookMethod
from nearfit.models.tuning import MAX_ROWS
from nearfit.options import Data, check_k
from nearfit.validation.evaluation import Request, TestRows, count_test_rows, read_test_rows

_N_STEPS = 20  # each takes a search of its own
_USUAL_TOP = 100


@dataclass(frozen=True, eq=False)
class ErrorsByK:
    """The errors at each of the ascending `ks`, and the numbers of rows that they are of."""

    ks: Ints
    training: Floats
    test: Floats
    measure: str
    target: str  # as the formula writes it, since the errors are on that scale
    n_training: int
    test_rows: TestRows

    @property
    def n_test(self) -> int:
        return self.test_rows.n_scored

    @property
    def best_k(self) -> int:
        """The smallest k whose test error is the least."""
        return int(self.ks[self.test.argmin()])


def errors_by_k(model: NeighborModel, test: Data, ks: Sequence[int]) -> ErrorsByK:
    """Score the model with each of `ks` in place of its own, or without any, with a range around its own."""
    method = model.method
    if model.is_automatic or not isinstance(method, TextbookMethod):
        raise NearfitError(
            "The automatic model has no k to vary. "
            f"Fit a textbook model, with {typed('k', 'auto')} or any other k, and ask that for its curve."
        )
    target, *others = model.encoder.response.names
    if others:
        raise NearfitError(
            "This model has several targets, whose errors are in different units. "
            "Fit a model to each target, and ask each for its curve."
        )
    ks = ks or _usual_ks(method.reach.fewest, len(model.source))
    check_k(ks[-1], len(model.source))
    table, truth, queries = read_test_rows(model, test, Request())
    own = model.source.sample(MAX_ROWS)
    training_errors = []
    test_errors = []
    for k in ks:
        with_k = replace(model, method=replace(method, rule=replace(method.rule, k=k, radius=None)))
        training_errors.append(_error(with_k, own.matrix, own.targets))
        test_errors.append(_error(with_k, queries, truth.values))
    measure = "error rate" if model.classes else "mean squared error"
    test_rows = count_test_rows(model, table, truth, queries)
    errors = np.array(training_errors), np.array(test_errors)
    return ErrorsByK(np.array(ks), *errors, measure, target, len(own), test_rows)


def _usual_ks(own_k: int, n_rows: int) -> list[int]:
    """Step evenly in the logarithm of k, from 1 to well beyond the model's own."""
    top = min(n_rows, max(_USUAL_TOP, 4 * own_k))
    steps = np.geomspace(1, top, _N_STEPS).round().astype(int)
    return sorted({*steps.tolist(), own_k})


def _error(model: NeighborModel, queries: Floats, actual: Floats) -> float:
    predicted = model.predict_encoded(queries).values
    if model.classes:
        return float(np.mean(model.decide(predicted) != actual[:, 0]))
    return float(np.mean((predicted - actual) ** 2))
