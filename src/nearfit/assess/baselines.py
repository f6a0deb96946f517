"""The linear and the logistic model, on the rows and columns that the neighbours get."""

import warnings
from collections.abc import Iterable

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from nearfit.arrays import Floats
from nearfit.assess.predictors import learn_predictors
from nearfit.assess.truth import names_of
from nearfit.data.columns import Label, Numbers
from nearfit.data.formula.syntax import quote_name
from nearfit.data.table import Table
from nearfit.linear.fitting import fit_linear
from nearfit.neighbors.problem import Problem
from nearfit.neighbors.sample import Sample
from nearfit.neighbors.scaling import constant_columns
from nearfit.search.matrices import column_moments


class LinearBaseline:
    """Least squares with an intercept."""

    def __init__(self, problem: Problem) -> None:
        training = self._training = problem.training
        self._predictors, columns = learn_predictors(training)
        self.row_numbers, weight_name = training.rows, problem.origin.weight_column
        response, weights, *self._names = _distinct(
            [*names_of(problem.origin.responses), weight_name or "(weights)", *self._predictors.names]
        )
        table = _table(
            [response, weights, *self._names], [training.targets[:, 0], training.weights, *columns]
        )
        terms = " + ".join(quote_name(name, exact=True) for name in self._names) or "1"
        self.model = fit_linear(
            f"{quote_name(response, exact=True)} ~ {terms}", table, weight_name and weights
        )

    def predict(self, table: Table) -> Floats:
        columns = self._predictors.of(self._training.encode(table))
        with warnings.catch_warnings():
            # A fold often aliases a column. Whatever that costs shows in the error.
            warnings.filterwarnings("ignore", "The training rows do not determine")
            return self.model.predict(Table(tuple(self._names), [*map(Numbers, columns)], table.n_rows))[
                :, None
            ]


class LogisticBaseline:
    """Multinomial, on standardised predictors, with scikit-learn's ridge so that separation does no harm."""

    def __init__(self, problem: Problem) -> None:
        training = self._training = problem.training
        self._predictors, columns = learn_predictors(training)
        self._model = None
        if columns and np.ptp(training.sample.labels):
            matrix = np.column_stack(columns)
            self._centre, spread = column_moments(matrix)
            self._spread = np.where(constant_columns(matrix), np.inf, spread)
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", ConvergenceWarning)
                warnings.filterwarnings("ignore", "The number of unique classes")
                self._model = LogisticRegression(max_iter=300).fit(
                    self._standardised(matrix),
                    training.sample.labels,
                    training.weights / training.weights.mean(),
                )

    def predict(self, table: Table) -> Floats:
        if self._model is None:
            return constant_guess(self._training.sample, table.n_rows)
        matrix = self._standardised(np.column_stack(self._predictors.of(self._training.encode(table))))
        probabilities = np.zeros((table.n_rows, len(self._training.classes)))
        probabilities[:, self._model.classes_] = self._model.predict_proba(matrix)
        return probabilities

    def _standardised(self, matrix: Floats) -> Floats:
        matrix -= self._centre  # in place, because with dummies it can be large
        matrix /= self._spread
        return matrix

    @property
    def coefficients(self) -> tuple[tuple[str, ...], tuple[Label, ...], Floats] | None:
        """Predictors, classes, and log-odds per standard deviation; of two classes, only the second's."""
        if self._model is None:
            return None
        classes = tuple(self._training.classes[i] for i in self._model.classes_[-len(self._model.coef_) :])
        return self._predictors.names, classes, self._model.coef_.T


def constant_guess(sample: Sample, n_rows: int) -> Floats:
    """The mean, or each class's share."""
    guess: np.ndarray
    if sample.n_classes:
        guess = np.bincount(sample.labels, sample.weights, sample.n_classes)
    else:
        guess = sample.weights @ sample.targets
    return np.tile(guess / sample.weights.sum(), (n_rows, 1))


def _distinct(names: Iterable[str]) -> list[str]:
    """Level b of column a is named as a column ab would be."""
    taken: dict[str, None] = {}
    for name in names:
        while name in taken or not name:
            name += "_"
        taken[name] = None
    return list(taken)


def _table(names: list[str], columns: list[Floats]) -> Table:
    return Table(tuple(names), [*map(Numbers, columns)], len(columns[0]))
