"""The textbook method, one query at a time and too simple to be wrong, and tables full of ties."""

import numpy as np
from scipy.stats import norm

SHAPES = {
    "triangular": lambda u, k: 1 - u,
    "epanechnikov": lambda u, k: 1 - u**2,
    "biweight": lambda u, k: (1 - u**2) ** 2,
    "triweight": lambda u, k: (1 - u**2) ** 3,
    "tricube": lambda u, k: (1 - u**3) ** 3,
    "cos": lambda u, k: np.where(u < 1, np.cos(np.pi * u / 2), 0),
    "gaussian": lambda u, k: norm.pdf(u * norm.ppf(1 - 1 / (2 * k + 2))),
}
KERNELS = ["uniform", "distance", "rank", "optimal", *SHAPES]
TIES = ["share", "all", "first"]


def tied_rows(n, width=2, values=4, seed=0):
    """Small whole numbers, so that rows and targets repeat and distances tie exactly."""
    rng = np.random.default_rng(seed)
    return rng.integers(values, size=(n, width)) * 1.0, rng.integers(1, 9, n) * 1.0


def distances(X, query):
    return np.sqrt(((X - query) ** 2).sum(axis=1))


def votes(d, k, kernel="uniform", ties="share", row_weights=1.0, width=2):
    """Each row's share of the vote, from its distance `d`."""
    n = len(d)
    nearer, tied = (d < d[:, None]).sum(axis=1), (d == d[:, None]).sum(axis=1)
    if ties == "first":
        nearer, tied = d.argsort(kind="stable").argsort(), np.ones(n, int)
    places = (nearer < k) * row_weights * (np.minimum((k - nearer) / tied, 1) if ties == "share" else 1.0)
    if kernel in SHAPES:
        bandwidth = np.sort(d)[k] if k < n else d.max() * (n + 1) / n
        weights = SHAPES[kernel](np.minimum(d / (bandwidth or 1), 1), k)
    elif kernel in ("rank", "optimal"):
        i, power = np.arange(1, k + 1), 1 + 2 / width
        optimal = 1 + width / 2 - width * (i**power - (i - 1) ** power) / (2 * k ** (2 / width))
        by_place = k + 1 - i if kernel == "rank" else optimal
        weights = np.array([by_place[a : a + b].mean() if a < k else 0 for a, b in zip(nearer, tied)])
    else:
        weights = 1 if kernel == "uniform" else 1 / d if d.all() else d == 0
    shares = places * weights if (places * weights).any() else places
    return shares / shares.sum()


def mean_between(y, w, start, stop):
    """Of the weighted step quantile function."""
    order = y.argsort()
    edges = np.clip(np.r_[0, w[order].cumsum()], start, stop)
    return np.diff(edges) @ y[order] / (stop - start)


def quantile(y, w, q):
    n = 1 / (w @ w)
    return mean_between(y, w, (n - 1) * q / n, ((n - 1) * q + 1) / n)


def mode(y, w, d):
    return min(set(y), key=lambda v: (-w[y == v].sum().round(9), (w * d)[y == v].sum().round(9), v))


def local_line(X, y, w, query, ridge):
    centred = X - w @ X
    covariance = centred.T * w @ centred
    if np.trace(covariance) < 1e-20:
        return w @ y
    slopes = np.linalg.solve(
        covariance + ridge * np.trace(covariance) * np.eye(X.shape[1]), centred.T * w @ y
    )
    return w @ y + (query - w @ X) @ slopes
