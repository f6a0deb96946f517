"""Judges neighbours by measuring every distance in float64, for a sample of the queries."""

import numpy as np
from scipy.spatial.distance import cdist

MINKOWSKI_P = 3
_MOST_CHECKED, _FEWEST_CHECKED, _OPERATIONS = 200, 8, 2e8
_TOLERANCE = 1e-12  # relative, for distances that differ only by rounding


def checked_positions(n_queries, task):
    n_rows, width = task.X.shape
    affordable = np.clip(_OPERATIONS / (n_rows * (width + 8)), _FEWEST_CHECKED, _MOST_CHECKED)
    return np.linspace(0, n_queries - 1, min(n_queries, task.n_checked or int(affordable))).astype(int)


def neighbour_judge(task):
    return _NeighbourJudge(task)


class _NeighbourJudge:
    """A test of an entrant's rows. It compares their distances, since tied rows are equally right."""

    def __init__(self, task):
        self.X, self.k = np.asarray(task.X, np.float64), task.k
        self.queries = np.asarray(task.Q[checked_positions(len(task.Q), task)], np.float64)
        self.distances = _distance_function(task.metric, self.X)
        self.expected = [
            np.sort(np.partition(self.distances(query, self.X), self.k - 1)[: self.k])
            for query in self.queries
        ]

    def __call__(self, answer):
        """Say whether every neighbour is right."""
        measured = self._measured(answer)
        is_complete = all(len(distances) == self.k for distances in measured)
        return is_complete and np.allclose(measured, self.expected, rtol=_TOLERANCE, atol=0)

    def recall(self, answer):
        """Return the share of the neighbours sought that were found."""
        pairs = zip(self._measured(answer), self.expected)
        n_found = [np.sum(measured <= expected[-1] * (1 + _TOLERANCE)) for measured, expected in pairs]
        return float(np.mean(n_found)) / self.k

    def _measured(self, answer):
        """Return each query's sorted distances to its rows, less those that repeat or do not exist."""
        measured = []
        for query, rows in zip(self.queries, answer.reshape(len(self.queries), self.k).astype(np.int64)):
            rows = np.unique(rows[(rows >= 0) & (rows < len(self.X))])
            measured.append(np.sort(self.distances(query, self.X[rows])))
        return measured


def inverse_covariance(X):
    return np.linalg.inv(np.cov(X, rowvar=False))


def _distance_function(metric, X):
    if metric == "haversine":
        return _haversine
    if metric == "mahalanobis":
        whitening = np.linalg.cholesky(inverse_covariance(X))
        return lambda query, rows: np.linalg.norm((rows - query) @ whitening, axis=1)
    name = "cityblock" if metric in ("manhattan", "gower") else metric  # Gower's cases have ranges of 1
    options = {"p": MINKOWSKI_P} if metric == "minkowski" else {}
    return lambda query, rows: cdist(query[None], rows, name, **options)[0]


def _haversine(query, rows):
    squares = np.sin((rows - query) / 2) ** 2
    return 2 * np.arcsin(np.sqrt(squares[:, 0] + np.cos(query[0]) * np.cos(rows[:, 0]) * squares[:, 1]))
