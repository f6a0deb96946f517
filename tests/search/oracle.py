"""A search too simple to be wrong, and data on which fast ones go wrong."""

import numpy as np


def every_distance(X, Q, scale=None, n_numbers=None, power=2):
    total = np.zeros((len(Q), len(X)))
    for j in range(X.shape[1]):
        difference = np.abs(Q[:, j, None] - X[:, j])
        if n_numbers is not None and j >= n_numbers:
            difference = np.sign(difference)
        difference = difference * (1 if scale is None else scale[j])
        total = np.maximum(total, difference) if power == np.inf else total + difference**power
    return total if power == np.inf else total ** (1 / power)


def nearest(distances, k):
    rows = np.argsort(distances, axis=1, kind="stable")[:, :k]
    return np.take_along_axis(distances, rows, axis=1), rows


def within(distances, radius):
    distances, rows = nearest(distances, distances.shape[1])
    is_within = distances <= radius
    return np.r_[0, is_within.sum(axis=1).cumsum()], distances[is_within], rows[is_within]


def _with_outliers(z, rng):
    z[rng.integers(len(z), size=3)] *= 1e9
    return z


def _half_equal(z, rng):
    z[rng.random(len(z)) < 0.5] = 0.25
    return z


def _far_queries(z, rng):
    z[-20:] += 1e7
    return z


AWKWARD = {
    "gaussian": lambda z, rng: z,
    "decimals": lambda z, rng: z.round(1),
    "binary": lambda z, rng: (z > 0.5) * 1.0,
    "all equal": lambda z, rng: np.ones_like(z),
    "half equal": _half_equal,
    "offset": lambda z, rng: z + 1.7e9,
    "tiny": lambda z, rng: z * 1e-22,
    "huge": lambda z, rng: z * 1e39,
    "outliers": _with_outliers,
    "lognormal": lambda z, rng: np.exp(5 * z),
    "tight clusters": lambda z, rng: z * 1e-6 + rng.integers(3, size=(len(z), 1)),
    "rise and fall": lambda z, rng: np.r_[np.sort(z[::2], axis=0), np.sort(z[1::2], axis=0)[::-1]],
    "sentinels": lambda z, rng: np.where(z > 1, 1e30, z),
    "far queries": _far_queries,
}


def awkward(kind, n, width, seed, n_queries=41):
    rng = np.random.default_rng(seed)
    table = AWKWARD[kind](rng.normal(size=(n + n_queries, width)), rng)
    return table[:n].copy(), np.r_[table[n:], table[:1]]
