"""The automatic model's error and coverage, on the tables that a folder's index.json lists."""

import json
from functools import partial
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np

import nearfit as nf
from benchmarks.cases import Study
from benchmarks.entrants import NEARFIT
from benchmarks.results import Figure
from benchmarks.synthetic import shrunk

LEVEL, SPLITS = 0.9, (0, 1, 2)
_BESIDE = ("forest", "boosting")


class Score(NamedTuple):
    task: str
    errors: dict[str, float]  # relative to tuned scikit-learn KNN's
    is_covered: np.ndarray  # for each test row of each split
    quartiles: np.ndarray  # of its prediction, or for classes of its largest probability


def cases(options):
    scores = []

    def table_figures(entry, path):
        scores.append(score := NEARFIT.call(_score, entry, path, options.shrink))
        note = f"{_beside(score.errors)}; covers {score.is_covered.mean():.1%}"
        return [Figure(f"relative error: {entry['name']}", score.errors["nearfit"], most=1.05, note=note)]

    indexes = [path for folder in options.data if (path := folder / "index.json").exists()]
    for index in indexes:
        for entry in json.loads(index.read_text()):
            if "baseline_errors" not in entry:
                continue
            path = index.with_name(f"{entry['name']}.parquet")
            yield Study(f"relative error: {entry['name']}", partial(table_figures, entry, path))
    if scores:  # each case has run before the next is asked for
        yield Study("relative error: geometric mean, and coverage", lambda: list(_summary(scores)))


def _summary(scores):
    means = {name: geometric_mean(score.errors[name] for score in scores) for name in scores[0].errors}
    yield Figure("relative error: geometric mean", means["nearfit"], most=0.7, note=_beside(means))
    for kind, task, most, least_in_quartile in (
        ("intervals", "regression", 93, 85),
        ("sets", "classification", None, None),
    ):
        if not (chosen := [score for score in scores if score.task == task]):
            continue
        name = f"coverage of {LEVEL:.0%} {kind}"
        yield Figure(name, 100 * np.mean([score.is_covered.mean() for score in chosen]), "%", 88, most)
        is_covered = np.concatenate([score.is_covered for score in chosen])
        quartiles = np.concatenate([score.quartiles for score in chosen])
        for quartile in range(4):
            share = is_covered[quartiles == quartile].mean()
            yield Figure(f"{name}, quartile {quartile + 1}", 100 * share, "%", least_in_quartile)


def _beside(errors):
    return ", ".join(f"{name} {errors[name]:.2f}" for name in _BESIDE)


def _score(entry, path, shrink):
    """The splits are those behind the index's baseline errors."""
    import polars as pl
    from sklearn.model_selection import train_test_split

    table, task, target = pl.read_parquet(path), entry["task"], entry["target"]
    y = table[target].to_numpy()
    strata = np.unique(y, return_inverse=True)[1] if task == "classification" else None
    splits = []
    for split in SPLITS:
        train, test = train_test_split(np.arange(len(y)), test_size=0.25, random_state=split, stratify=strata)
        model = nf.knn(f"`{target}` ~ .", table[train[: shrunk(len(train), shrink)]], task=task)
        splits.append((_test_numbers if strata is None else _test_classes)(model, table[test], y[test]))
    errors, is_covered, predictions = zip(*splits)
    absolute = entry["baseline_errors"] | {"nearfit": np.mean(errors)}
    relative = {name: float(absolute[name] / absolute["knn_tuned"]) for name in ("nearfit", *_BESIDE)}
    quartiles = [4 * values.argsort(kind="stable").argsort() // len(values) for values in predictions]
    return Score(task, relative, np.concatenate(is_covered), np.concatenate(quartiles))


def _test_numbers(model, test, y):
    predictions, (lower, upper) = model.predict(test), model.predict_interval(test, LEVEL).T
    return np.sqrt(np.mean((predictions - y) ** 2)), (lower <= y) & (y <= upper), predictions


def _test_classes(model, test, y):
    is_covered = (model.predict_set(test, LEVEL) & (y[:, None] == model.classes)).any(axis=1)
    return np.mean(model.predict(test) != y), is_covered, model.predict_proba(test).max(axis=1)
