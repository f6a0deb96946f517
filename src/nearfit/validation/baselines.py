"""The linear and the logistic model, on the rows and columns that the neighbours get."""

import warnings
from collections.abc import Iterator

import numpy as np
from scipy import sparse
from scipy.special import softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from nearfit.arrays import Floats
from nearfit.data.dataset import Dataset
from nearfit.data.encoder import Encoder
from nearfit.data.source import InMemory
from nearfit.formula import Terms
from nearfit.models.linear.fitting import fit_linear
from nearfit.models.linear.training import learn_design
from nearfit.tables.columns import Label
from nearfit.tables.table import Table
from nearfit.validation.logistic import fit_ridge_logistic
from nearfit.validation.predictors import Predictors

_SPARSE_SHARE = 1 / 3  # of cells that are not zero, below which a sparse matrix is the smaller by half


class LinearBaseline:
    """Least squares."""

    def __init__(self, encoder: Encoder, rows: Dataset, terms: Terms) -> None:
        predictors = self._predictors = Predictors(encoder, rows, terms)
        self.row_numbers = rows.numbers
        weights = encoder.response.weight_column and predictors.weights
        self.model = fit_linear(predictors.terms, InMemory.of_table(predictors.table), weights)

    def predict(self, table: Table) -> Floats:
        with warnings.catch_warnings():
            # A fold often aliases a column. Whatever that costs shows in the error.
            warnings.filterwarnings("ignore", "The training rows do not determine")
            return self._predictors.score(table, self.model.predict)[:, None]


class LogisticBaseline:
    """On standardised predictors, with scikit-learn's ridge so that separation does no harm."""

    def __init__(self, encoder: Encoder, rows: Dataset, terms: Terms) -> None:
        self._rows, self._classes = rows, encoder.response.classes
        self._present = np.unique(rows.labels)
        if len(self._present) < 2:
            return
        self._predictors = Predictors(encoder, rows, terms)
        table = self._predictors.table
        self._design, *_ = learn_design(self._predictors.terms, InMemory.of_table(table), None)
        self._centre, self._spread, filled = self._measure(table)
        if filled.mean() < _SPARSE_SHARE:
            # Dummies keep their zeros. The intercept has no penalty, so it takes up the difference.
            self._centre[filled < 0.5] = 0
            matrix = sparse.vstack([sparse.csr_array(block) for block in self._standardised(table)])
        else:
            matrix = np.vstack(list(self._standardised(table)))
        weights = rows.relative_weights / rows.relative_weights.mean()
        if len(self._present) == 2:
            is_second = 1.0 * (rows.labels == self._present[1])
            fitted = fit_ridge_logistic(matrix, is_second, weights, self._offset(table), terms.intercept)
            self._intercepts, self._slopes = fitted[:1], fitted[1:, None]
            return
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            warnings.filterwarnings("ignore", "The number of unique classes")
            model = LogisticRegression(max_iter=300, fit_intercept=terms.intercept)
            model.fit(matrix, rows.labels, weights)
        self._intercepts, self._slopes = model.intercept_, model.coef_.T

    def predict(self, table: Table) -> Floats:
        if len(self._present) < 2:
            return constant_guess(self._rows, table.n_rows)
        log_odds = self._predictors.score(table, self._log_odds)
        if len(self._present) == 2:  # of the second class against the first
            log_odds = np.column_stack([np.zeros(len(log_odds)), log_odds])
        probabilities = np.zeros((table.n_rows, len(self._classes)))
        probabilities[:, self._present] = softmax(log_odds, axis=1)
        return probabilities

    @property
    def coefficients(self) -> tuple[tuple[str, ...], tuple[Label, ...], Floats] | None:
        """Predictors, classes, and log-odds per standard deviation; of two classes, only the second's."""
        if len(self._present) < 2:
            return None
        classes = tuple(self._classes[i] for i in self._present[-self._slopes.shape[1] :])
        return self._design.names[self._design.terms.intercept :], classes, self._slopes

    def _offset(self, table: Table) -> Floats:
        if not self._design.terms.offsets:
            return np.zeros(table.n_rows)
        return -np.concatenate([matrix[-1] for _, matrix in self._design.blocks(table, with_response=False)])

    def _blocks(self, table: Table) -> Iterator[Floats]:
        """The model matrix without its intercept, some rows at a time."""
        for _, matrix in self._design.blocks(table, with_response=False):
            yield matrix[int(self._design.terms.intercept) : -1].T

    def _measure(self, table: Table) -> tuple[Floats, Floats, Floats]:
        """Each column's centre, its spread (infinite if it is constant), and the share that is not zero."""
        n_rows, has_intercept = table.n_rows, self._design.terms.intercept
        filled = np.sum([np.count_nonzero(block, axis=0) for block in self._blocks(table)], axis=0) / n_rows
        mean = np.sum([block.sum(axis=0) for block in self._blocks(table)], axis=0) / n_rows
        centre = mean if has_intercept else np.zeros_like(mean)
        # hypot, because the squares could overflow.
        norms = [np.hypot.reduce(block - centre, axis=0, initial=0) for block in self._blocks(table)]
        spread = np.hypot.reduce(norms, axis=0) / np.sqrt(n_rows)
        return centre, np.where(spread > 1e-13 * np.abs(centre), spread, np.inf), filled

    def _standardised(self, table: Table) -> Iterator[Floats]:
        return ((block - self._centre) / self._spread for block in self._blocks(table))

    def _log_odds(self, table: Table) -> Floats:
        sums = np.concatenate([block @ self._slopes for block in self._standardised(table)])
        return sums + self._intercepts + self._offset(table)[:, None]


def constant_guess(rows: Dataset, n_rows: int, is_median: bool = False) -> Floats:
    """The mean or the median, or each class's share."""
    weights = rows.relative_weights / rows.relative_weights.sum()
    guess: np.ndarray
    if rows.n_classes:
        guess = np.bincount(rows.labels, weights, rows.n_classes)
    elif is_median:
        guess = np.quantile(rows.targets[:, 0], [0.5], weights=weights, method="inverted_cdf")
    else:
        guess = weights @ rows.targets
    return np.tile(guess, (n_rows, 1))
