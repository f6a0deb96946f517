"""The automatic model against default CatBoost: loss and time, on real tables and on a million rows."""

import json
import resource
from functools import partial
from statistics import geometric_mean, mean, median
from time import perf_counter
from typing import NamedTuple

import numpy as np

import nearfit as nf
from benchmarks.cases import Study
from benchmarks.entrants import NEARFIT
from benchmarks.results import Figure
from benchmarks.synthetic import shrunk
from benchmarks.workers import Library

CATBOOST = Library(("catboost", "pandas", "sklearn.model_selection"))
_SPLIT_THRICE_UP_TO = 1500  # rows


class Result(NamedTuple):
    loss: float
    seconds: float  # to fit and predict
    gigabytes: float  # the process's peak, with the data


def cases(options):
    pairs = []

    def compared(name, splits):
        ours, theirs = NEARFIT.call(_run, _nearfit, splits), CATBOOST.call(_run, _catboost, splits)
        note = f"{ours.seconds:.2f} s against {theirs.seconds:.2f} s"
        return ours, [
            Figure(f"loss over CatBoost's: {name}", ours.loss / theirs.loss, most=1.25),
            Figure(f"speed over CatBoost's: {name}", theirs.seconds / ours.seconds, "×", note=note),
        ]

    def table(entry, path):
        pairs.append(figures := compared(entry["name"], partial(_table, entry, path, options.shrink))[1])
        return figures

    def means():
        loss, speed = (geometric_mean(figure.value for figure in figures) for figures in zip(*pairs))
        note = f"lower on {sum(loss.value < 1 for loss, _ in pairs)} of {len(pairs)} tables"
        return [
            Figure("loss over CatBoost's: geometric mean", loss, most=0.97, note=note),
            Figure("loss over CatBoost's: median", median(loss.value for loss, _ in pairs)),
            Figure("speed over CatBoost's: geometric mean", speed, "×", least=2),
        ]

    def million():
        ours, figures = compared("1M × 10", partial(_million, options.shrink))
        return [*figures, Figure("peak memory: 1M × 10", ours.gigabytes, "GB", most=1.5)]

    for index in (path for folder in options.data if (path := folder / "index.json").exists()):
        for entry in json.loads(index.read_text()):
            path = index.with_name(f"{entry['name']}.parquet")
            yield Study(f"against CatBoost: {entry['name']}", partial(table, entry, path))
    if pairs:  # each case has run before the next is asked for
        yield Study("against CatBoost: geometric mean", means)
    yield Study("against CatBoost: 1M × 10", million)


def _nearfit(X, y, queries, has_classes):
    if has_classes:
        return nf.AutoKNNClassifier().fit(X, y).predict_proba(queries)
    return nf.AutoKNNRegressor().fit(X, y).predict(queries)


def _catboost(X, y, queries, has_classes):
    from catboost import CatBoostClassifier, CatBoostRegressor

    options = {"verbose": 0, "allow_writing_files": False, "cat_features": list(X.select_dtypes("category"))}
    if has_classes:
        return CatBoostClassifier(**options).fit(X, y).predict_proba(queries)
    return CatBoostRegressor(**options).fit(X, y).predict(queries)


def _run(method, splits):
    losses, times = [], []
    for X, y, queries, truth, has_classes in splits():
        if method is _nearfit and not times:  # to load its kernels
            method(X[:3000], y[:3000], queries, has_classes)
        start = perf_counter()
        predicted = method(X, y, queries, has_classes)
        times.append(perf_counter() - start)
        if has_classes:
            right = (predicted * (truth[:, None] == np.unique(y))).sum(axis=1)
            losses.append(-np.log(np.maximum(right, 1e-6)).mean())
        else:
            losses.append(np.sqrt(np.mean((predicted - truth) ** 2)))
    return Result(float(mean(losses)), mean(times), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6)


def _table(entry, path, shrink):
    import pandas as pd
    from sklearn.model_selection import train_test_split

    X, has_classes = pd.read_parquet(path), entry["task"] == "classification"
    y = X.pop(entry["target"]).to_numpy(str if has_classes else float)
    y = np.unique(y, return_inverse=True)[1] if has_classes else y
    for name, column in X.items():
        if pd.api.types.is_numeric_dtype(column):
            X[name] = column.astype(float)
        else:
            X[name] = column.astype(object).fillna("NA").astype(str).astype("category")
    for seed in range(3 if len(y) <= _SPLIT_THRICE_UP_TO else 1):
        strata = y if has_classes else None
        train, test = train_test_split(np.arange(len(y)), test_size=0.25, random_state=seed, stratify=strata)
        train = train[: shrunk(len(train), shrink)]
        yield X.iloc[train], y[train], X.iloc[test], y[test], has_classes


def _million(shrink):
    """Friedman's first problem: five of the ten columns matter."""
    import pandas as pd
    from sklearn.datasets import make_friedman1

    n_rows = shrunk(10**6, shrink)
    X, y = make_friedman1(n_rows + n_rows // 20, noise=1, random_state=0)
    X = pd.DataFrame(X, copy=False).add_prefix("x")
    yield X[:n_rows], y[:n_rows], X[n_rows:], y[n_rows:], False
