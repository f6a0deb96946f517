"""What is timed, and on what."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

import nearfit as nf
from benchmarks.workers import Library


@dataclass(frozen=True)
class Task:
    """Training rows, queries and targets, as arrays or dataframes."""

    X: Any
    Q: Any
    y: Any = None
    k: int = 10
    metric: str = "euclidean"
    n_checked: int | None = None  # queries whose answers are judged; by default, as many as cost little

    def thinned(self, step, n_queries):
        """Every `step`-th training row, and the first few queries."""
        X, y = (_every(step, rows) for rows in (self.X, self.y))
        return replace(self, X=X, y=y, Q=self.Q[:n_queries], k=min(self.k, X.shape[0] - 1))

    def as_type(self, dtype):
        return replace(self, X=self.X.astype(dtype, copy=False), Q=self.Q.astype(dtype, copy=False))


@dataclass(frozen=True)
class Trial:
    """How to tell cheaply that a setting is hopeless."""

    row_steps: tuple[int, ...]  # it trains on every n-th row, for each n in turn
    fewest_queries: int  # at which it works at full speed


TREE, SCAN = Trial((16, 4), 32), Trial((16, 1), 512)


@dataclass(frozen=True)
class Entrant:
    """One library at one setting. `build(task)` gives the function that answers queries."""

    name: str
    library: Library
    build: Callable[[Task], Callable[[Any], Any]]
    convert: Callable[[Task], Task] = lambda task: task  # to its favourite form of input; not timed
    trial: Trial | None = None
    times_build: bool = True
    share: float = 1.0  # of the whole work that it does, where that is many equal parts and takes minutes
    is_approximate: bool = False  # so its recall is reported, and a wrong neighbour is no fault


def _every(step, rows):
    if rows is None:
        return None
    return np.ascontiguousarray(rows[::step]) if isinstance(rows, np.ndarray) else rows[::step]


def _start_numba():
    nf.Index(np.eye(2)).query(np.eye(2))


_OUR_MODULES = ("sklearn.base", "scipy.linalg")

NEARFIT = Library(_OUR_MODULES, start=_start_numba, is_ours=True, compiles=True)
SCIKIT_LEARN = Library(("sklearn.neighbors", "sklearn.ensemble", "sklearn.compose", "pandas"))


def ours(build, **options):
    return Entrant("nearfit", NEARFIT, build, **options)
