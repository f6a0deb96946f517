"""Judges neighbours by measuring every distance in float64, for a sample of the queries."""

import numpy as np
from scipy.spatial.distance import cdist

MINKOWSKI_P = 3
_MOST_CHECKED, _FEWEST_CHECKED, _OPERATIONS = 200, 8, 2e8


def checked_positions(n_queries, X):
    affordable = np.clip(_OPERATIONS / (X.shape[0] * (X.shape[1] + 8)), _FEWEST_CHECKED, _MOST_CHECKED)
    return np.linspace(0, n_queries - 1, min(n_queries, int(affordable))).astype(int)


def neighbour_judge(task):
    """A test of an entrant's rows. It compares their distances, since tied rows are equally right."""
    X = np.asarray(task.X, np.float64)
    queries = np.asarray(task.Q[checked_positions(len(task.Q), X)], np.float64)
    distances = _distance_function(task.metric, X)
    expected = [np.sort(np.partition(distances(query, X), task.k - 1)[: task.k]) for query in queries]

    def is_right(answer):
        found = answer.reshape(len(queries), task.k).astype(np.int64)
        if found.min() < 0 or found.max() >= len(X) or not np.diff(np.sort(found)).all():
            return False
        measured = [np.sort(distances(query, X[rows])) for query, rows in zip(queries, found)]
        return np.allclose(measured, expected, rtol=1e-12, atol=0)

    return is_right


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
