"""`LocalOutlierFactor`."""

from numbers import Real
from typing import Literal, Self

import numpy as np
from sklearn.base import OutlierMixin
from sklearn.utils.metaestimators import available_if

from nearfit.arrays import Floats, Ints
from nearfit.errors import bad_value
from nearfit.estimators.tables import Features
from nearfit.estimators.unsupervised import Algorithm, AnyDistance, Searching
from nearfit.models.unsupervised.outliers import THRESHOLD, Densities
from nearfit.models.unsupervised.pairs import check_size
from nearfit.options import Scale
from nearfit.runtime.threads import using_threads


def _for_new_rows(estimator: "LocalOutlierFactor") -> bool:
    if not estimator.novelty:
        raise AttributeError("Scoring new rows needs novelty=True. For the fitted rows, use fit_predict.")
    return True


def _for_fitted_rows(estimator: "LocalOutlierFactor") -> bool:
    if estimator.novelty:
        raise AttributeError("fit_predict needs novelty=False. For new rows, use fit and then predict.")
    return True


class LocalOutlierFactor(OutlierMixin, Searching):
    """scikit-learn's outlier detector, for arrays, sparse matrices and raw tables. Copies do not upset it.

    Parameters
    ----------
    n_neighbors : int
        If there are no more rows than this, all the others are used.
    contamination : "auto" or float
        The share of fitted rows to call outliers, up to 0.5. "auto" takes those with a factor over 1.5.
    novelty : bool
        Whether it is for new rows (`predict`, `decision_function`, `score_samples`) or for `fit_predict`.
    algorithm, leaf_size, metric, p, scale, n_jobs
        As in `NearestNeighbors`.

    Attributes
    ----------
    negative_outlier_factor_ : array, (n_rows,)
        Near −1 for an ordinary row, and lower for an odd one.
    offset_ : float
        Rows that score below it are outliers.

    Examples
    --------
    >>> nf.LocalOutlierFactor(2).fit_predict([[1], [2], [3], [90]])
    array([ 1,  1,  1, -1])
    """

    def __init__(
        self,
        n_neighbors: int = 20,
        *,
        algorithm: Algorithm = "auto",
        leaf_size: int = 30,
        metric: AnyDistance = "minkowski",
        p: float = 2,
        contamination: float | Literal["auto"] = "auto",
        novelty: bool = False,
        scale: Scale = "auto",
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors, self.algorithm, self.leaf_size = n_neighbors, algorithm, leaf_size
        self.metric, self.p, self.contamination, self.novelty = metric, p, contamination, novelty
        self.scale, self.n_jobs = scale, n_jobs

    def fit(self, X: Features, y: object = None) -> Self:
        """Score the rows against each other. Gaps are filled in, and text columns are categories.

        Examples
        --------
        >>> nf.LocalOutlierFactor(1).fit([[1], [2], [7]]).negative_outlier_factor_.round(6)
        array([-1., -1., -5.])
        """
        share = self.contamination
        if share != "auto" and not (isinstance(share, Real) and 0 < float(share) <= 0.5):
            raise bad_value(
                "contamination", share, "is no share. Choose 'auto', or one above 0 and up to 0.5."
            )
        self._fit(X)
        self.n_neighbors_ = max(1, min(self.n_neighbors, self.n_samples_fit_ - 1))
        with using_threads(self.n_jobs):
            self._densities, blocks = Densities.learn(self._reference, self.n_neighbors_)
        self.negative_outlier_factor_ = scores = -self._densities.factors(blocks)
        self.offset_ = -THRESHOLD if share == "auto" else float(np.quantile(scores, float(share)))
        return self

    @available_if(_for_fitted_rows)
    def fit_predict(self, X: Features, y: object = None) -> Ints:
        """Fit, and give −1 for each outlier and 1 for each other row.

        Examples
        --------
        >>> nf.LocalOutlierFactor(1).fit_predict([[1], [2], [7]])
        array([ 1,  1, -1])
        """
        return np.where(self.fit(X).negative_outlier_factor_ < self.offset_, -1, 1)

    @available_if(_for_new_rows)
    def predict(self, X: Features) -> Ints:
        """Give −1 for each new row that is an outlier, and 1 for each other.

        Examples
        --------
        >>> nf.LocalOutlierFactor(1, novelty=True).fit([[1], [2], [3]]).predict([[2.5], [7]])
        array([ 1, -1])
        """
        return np.where(self.decision_function(X) < 0, -1, 1)

    @available_if(_for_new_rows)
    def decision_function(self, X: Features) -> Floats:
        """Give `score_samples` less `offset_`, which is negative for an outlier.

        Examples
        --------
        >>> nf.LocalOutlierFactor(1, novelty=True).fit([[1], [2], [3]]).decision_function([[7]]).round(6)
        array([-2.5])
        """
        return self.score_samples(X) - self.offset_

    @available_if(_for_new_rows)
    def score_samples(self, X: Features) -> Floats:
        """Give the negative of each new row's outlier factor.

        Examples
        --------
        >>> nf.LocalOutlierFactor(1, novelty=True).fit([[1], [2], [3]]).score_samples([[2.5], [7]]).round(6)
        array([-1., -4.])
        """
        with using_threads(self.n_jobs):
            queries = self._queries(X)
            check_size(self._reference, queries, self.n_neighbors_)
            return -self._densities.factors(self._reference.shares(queries, self.n_neighbors_))
