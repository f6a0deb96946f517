"""Generated data. Each distribution takes a generator, a number of rows and a number of columns."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from benchmarks.entrants import Task

_FEWEST_ROWS = 300


def gaussian(rng, n, width):
    return rng.standard_normal((n, width))


def gaussian_float32(rng, n, width):
    return rng.standard_normal((n, width), np.float32)


def clustered(rng, n, width):
    return 5 * gaussian(rng, 50, width)[rng.integers(50, size=n)] + gaussian(rng, n, width)


def sheets(rng, n, width):
    """Thirty clusters of uneven sizes, each a noisy sheet of six dimensions."""
    labels = rng.choice(30, n, p=rng.dirichlet(np.ones(30)))
    rows = 0.7 * gaussian(rng, n, width)
    for label in range(30):
        members = labels == label
        sheet = gaussian(rng, members.sum(), 6) @ gaussian(rng, 6, width)
        rows[members] += 1.5 * gaussian(rng, 1, width) + 0.4 * sheet
    return rows


def overlapping(rng, n, width):
    """Twenty uneven clusters that touch, as principal components: the later columns are mostly noise."""
    labels = rng.choice(20, n, p=rng.dirichlet(np.ones(20)))
    rank = np.arange(1, width + 1)
    centres = gaussian(rng, 20, width) * 10 / rank
    return centres[labels] + gaussian(rng, n, width) * (1 + 4 / rank)


def low_rank(rng, n, width):
    return gaussian(rng, n, 5) @ gaussian(rng, 5, width) + 0.01 * gaussian(rng, n, width)


def quarter_rank(rng, n, width):
    return gaussian(rng, n, width // 4) @ gaussian(rng, width // 4, width)


def decaying(rng, n, width):
    """The variances along its principal axes fall as 1/i."""
    return (
        gaussian(rng, n, width)
        / np.arange(1, width + 1) ** 0.5
        @ np.linalg.qr(gaussian(rng, width, width))[0]
    )


def uniform(rng, n, width):
    return rng.random((n, width))


def counts(rng, n, width):
    return rng.poisson(rng.gamma(2, 2, (n, 1)) * rng.gamma(2, 1, width)).astype(float)


def correlated(rng, n, width):
    return gaussian(rng, n, width) @ gaussian(rng, width, width)


def heavy_tailed(rng, n, width):
    return rng.standard_t(2, (n, width))


def lognormal(rng, n, width):
    return rng.lognormal(0, 5, (n, width))


def binary(rng, n, width):
    return rng.integers(2, size=(n, width)).astype(float)


def one_hot(rng, n, width):
    return np.eye(10)[rng.integers(10, size=(n, width // 10))].reshape(n, width)


def duplicated(rng, n, width):
    return gaussian(rng, 1 + n // 100, width)[rng.integers(1 + n // 100, size=n)]


def half_equal(rng, n, width):
    return gaussian(rng, n, width) * rng.integers(2, size=(n, 1))


def one_outlier(rng, n, width):
    rows = gaussian(rng, n, width)
    rows[0] = 1e9
    return rows


def offset(rng, n, width):
    return gaussian(rng, n, width) + 1.7e9


def unit_range(rng, n, width):
    rows = rng.random((n, width))
    rows[0], rows[1] = 0, 1
    return rows


def on_sphere(rng, n, width):
    return np.column_stack([np.arcsin(rng.uniform(-1, 1, n)), rng.uniform(-np.pi, np.pi, n)])


def sorted_rows(X, Q):
    return X[X[:, 0].argsort()], Q[Q[:, 0].argsort()]


def rise_and_fall(X, Q):
    X = np.sort(X, axis=0)
    return np.vstack([X[::2], X[1::2][::-1]]), np.sort(Q, axis=0)


def far_queries(X, Q):
    return X, Q + 1e7


def against_itself(X, Q):
    return X, X


@dataclass(frozen=True)
class Synthetic:
    """Training rows and queries from one distribution, and then perhaps rearranged."""

    distribution: Callable
    n_rows: int
    width: int
    n_queries: int = 0
    k: int = 10
    twist: Callable | None = None
    metric: str = "euclidean"

    @property
    def name(self):
        parts = [
            f"{_words(self.distribution)} {count_text(self.n_rows)} × {self.width}",
            self.n_queries
            and f"{count_text(self.n_queries)} {'query' if self.n_queries == 1 else 'queries'}",
            self.k != 10 and f"k = {self.k:,}",
            self.twist and _words(self.twist),
        ]
        return ("" if self.metric == "euclidean" else f"{self.metric}: ") + ", ".join(filter(None, parts))

    def task(self, shrink):
        n, n_queries = shrunk(self.n_rows, shrink), shrunk(self.n_queries, shrink)
        rows = self.distribution(np.random.default_rng(0), n + n_queries, self.width)
        X, Q = self.twist(rows[:n], rows[n:]) if self.twist else (rows[:n], rows[n:])
        return Task(X, Q, k=min(self.k, n // 2), metric=self.metric)


def tf_idf(n_rows, n_queries, shrink, n_terms=30_000, length=60, n_dropped=100):
    """Documents whose words follow Zipf's law, less the `n_dropped` commonest."""
    from scipy.sparse import csr_matrix
    from sklearn.feature_extraction.text import TfidfTransformer

    n, n_queries = shrunk(n_rows, shrink), shrunk(n_queries, shrink)
    shares, size = 1 / (n_dropped + np.arange(1, 1 + n_terms)), (n + n_queries) * length
    words = np.random.default_rng(0).choice(n_terms, size, p=shares / shares.sum())
    rows = TfidfTransformer().fit_transform(csr_matrix((np.ones(size), (np.arange(size) // length, words))))
    return Task(rows[:n], rows[n:])


def supervised(n_rows, width, n_queries, shrink, has_classes=False, k=10):
    """A smooth function of the first few Gaussian columns, with noise."""
    task = Synthetic(gaussian, n_rows, width, n_queries).task(shrink)
    X = task.X
    y = np.sin(2 * X[:, 0]) + X[:, 0] * X[:, 1] + X[:, :5].mean(axis=1)
    y += 0.3 * np.random.default_rng(1).standard_normal(len(X))
    return Task(X, task.Q, (y > 0).astype(int) if has_classes else y, k)


def as_frames(task, n_levels):
    """pandas tables with columns x0, x1 and so on, a factor `g` if it has levels, and `y` for training."""
    import pandas as pd

    rng = np.random.default_rng(2)
    X, Q = (pd.DataFrame(rows).add_prefix("x") for rows in (task.X, task.Q))
    for frame in (X, Q) if n_levels else ():
        levels = [f"level{code}" for code in range(n_levels)]
        frame["g"] = pd.Categorical.from_codes(rng.integers(n_levels, size=len(frame)), levels)
    return Task(X.assign(y=task.y), Q, k=task.k)


def shrunk(count, shrink):
    return min(count, max(count // shrink, _FEWEST_ROWS))


def count_text(count):
    for size, suffix in ((10**6, "M"), (1000, "k")):
        if count >= size:
            return f"{count / size:g}{suffix}"
    return str(count)


def _words(function):
    return function.__name__.replace("_", " ").replace("gaussian", "Gaussian")
