"""Small jobs that between them call every kernel, with each type of array that users' jobs give it.

Numba compiles a kernel when it is called, once for each combination of types. So a new kernel needs a job
here that reaches it, and a slow test fails until it has one.
"""

import warnings
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

import nearfit as nf
from nearfit.arrays import Floats
from nearfit.runtime.progress import stage

_SMALL, _LARGE = 300, 20_000  # rows: too few for the planner to build anything, and enough for it to
_PREDICTORS = "a + b + kind"


def run_every_job() -> None:
    jobs = (_search_arrays, _search_sparse_rows, _search_tables, _fit_textbook, _fit_automatic)
    with stage("Jobs", len(jobs)) as advance, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # they would be about data that the user never sees
        for job in jobs:
            job()
            advance(1)


def _search_arrays() -> None:
    for rows in _arrays():
        for dtype in (np.float64, np.float32):
            index = nf.Index(rows.astype(dtype))
            queries = rows[:2000]
            index.query(rows, 10)
            index.query(queries[:1], 1)
            distances = index.query(queries, 10)[0]
            index.within(queries, np.median(distances[:, -1]))
            index.query(queries[:500] + 1e6, 10)  # too far for float32 to rank
            index.query(queries[:2], len(rows) // 2)
    rows = np.random.default_rng(0).random((_SMALL, 2))
    for metric in ("cosine", "mahalanobis", "haversine"):
        nf.Index(rows, metric).query(rows, 3)


def _arrays() -> Iterator[Floats]:
    """Give rows of each shape and structure for which the planner has an engine."""
    rng = np.random.default_rng(0)
    yield rng.normal(size=(_SMALL, 5))
    yield rng.normal(size=(_LARGE, 3))
    yield rng.normal(size=(_LARGE, 32))
    yield rng.normal(size=(_LARGE, 5)) @ rng.normal(size=(5, 100))  # a few axes hold all the variance
    cluster_centres = 5 * rng.normal(size=(_LARGE // 400, 32))
    yield cluster_centres.repeat(400, axis=0) + rng.normal(size=(_LARGE, 32))
    yield rng.integers(3, size=(_LARGE, 4)).astype(float)  # most rows are copies


def _search_sparse_rows() -> None:
    rows = sparse.random_array((_SMALL, 500), density=0.02, format="csr", rng=0)
    for metric in ("euclidean", "cosine"):
        nf.Index(rows, metric).query(rows, 3)


def _search_tables() -> None:
    for n_rows in (_SMALL, _LARGE):
        table = _table(n_rows)
        few = table[:100]
        for near in _fitted_and_loaded(nf.Neighbors(table, f"~ {_PREDICTORS} + gaps")):
            near.graph(k=5)
            near.within(few, 0.3)
            near.impute(table)
            near.outliers()
            near.outliers(few)
            near.match(pl.concat([few[:10]] * 2))  # twice, so that they compete for controls
        for restrictions in ({"same": "kind"}, {"different": "kind"}, {"max_difference": {"lat": 0.01}}):
            nf.Neighbors(table, "~ a + b", **restrictions).query()
    for near in _fitted_and_loaded(nf.Neighbors(_table(_SMALL), "~ text(note) + a")):
        near.query(few)


def _fit_textbook() -> None:
    table = _table(_SMALL)
    for options in (
        {"k": "auto"},
        {"k": 5, "aggregate": "median", "weights": "distance"},
        {"k": 5, "aggregate": "mode", "weights": "gaussian"},
        {"k": 20, "aggregate": nf.LocalPolynomial()},
        {"k": 5, "metric": "mahalanobis"},
        {"k": 5, "metric": "cosine"},
        {"radius": 2},
    ):
        _use(nf.knn("y ~ a + b", table, **options), table)
    _use(nf.knn(f"label ~ {_PREDICTORS}", table, "auto"), table)
    large = _table(_LARGE)
    _use(nf.knn(f"y ~ {_PREDICTORS}", large, 5), large)


def _fit_automatic() -> None:
    table = _table(_SMALL)
    for response in ("y", "label"):
        model = nf.knn(f"{response} ~ {_PREDICTORS} + gaps + text(note) + day + lat + lon", table)
        _use(model, table)
        model.reasons(table[:1])


def _use(fitted: Any, table: pl.DataFrame) -> None:
    for model in _fitted_and_loaded(fitted):
        model.predict(table[:1])
        model.predict(table)
        (model.predict_interval if model.task == "regression" else model.predict_set)(table[:20])
        model.explain(table[:1])
        model.add(table[:5]).predict(table[:5])


def _fitted_and_loaded(fitted: Any) -> list[Any]:
    """Pair a model with its copy from a file, whose arrays are read-only, which to Numba is another type."""
    with TemporaryDirectory() as folder:
        path = Path(folder, "model.nf")
        fitted.save(path)
        return [fitted, nf.load(path)]


def _table(n_rows: int) -> pl.DataFrame:
    """Make a table with a column of every kind."""
    rng = np.random.default_rng(0)
    a, b, gaps, lat, lon, noise = rng.normal(size=(6, n_rows))
    words = rng.choice(["red", "green", "blue", "large", "small", "old", "new", "round", "flat"], (n_rows, 5))
    days = rng.integers(1000, size=n_rows)
    y = a + b**2 + lat + (words == "red").sum(axis=1) + days / 300 + 0.1 * noise
    return pl.DataFrame(
        {
            "a": a,
            "b": b,
            "gaps": np.where(gaps > 1, np.nan, gaps),
            "kind": rng.choice(["x", "y", "z"], n_rows),
            "note": [" ".join(row) for row in words],
            "day": np.datetime64("2020-01-01") + days,
            "lat": 50 + lat / 10,
            "lon": lon / 10,
            "y": y,
            "label": np.where(y > np.median(y), "high", "low"),
        }
    )
