"""`knn`, and the model that users hold."""

import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np

from nearfit.api.bars import progress_bars
from nearfit.api.display import Result
from nearfit.api.lazy import in_memory, is_dask, lazy_on_dask
from nearfit.api.printout import model_text
from nearfit.arrays import Bools, Floats
from nearfit.errors import NearfitError
from nearfit.io.inputs import as_table
from nearfit.neighbors.conformal import Conformal
from nearfit.neighbors.description import describe
from nearfit.neighbors.fitting import calibrated, fit
from nearfit.neighbors.model import NeighborModel
from nearfit.neighbors.problem import read_problem
from nearfit.neighbors.settings import Settings
from nearfit.runtime.threads import using_threads
from nearfit.tables.columns import Categories, Column, Kind, Numbers, level_text
from nearfit.tables.table import Table, to_frame

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from nearfit.api.evaluation import Evaluation
    from nearfit.api.inspection import ColumnWeights, Tuning
    from nearfit.dask.answers import Question


def knn(
    formula: str,
    data: Any,
    k: Any = None,
    *,
    weights: Any = None,
    aggregate: Any = None,
    metric: Any = None,
    scale: bool | str = "auto",
    ties: str = "share",
    tie_break: str = "nearest",
    class_weight: Any = None,
    random_state: Any = None,
    sample_weight: str | None = None,
    groups: str | None = None,
    task: str | None = None,
    n_jobs: int | None = None,
    progress: bool = False,
) -> "KNNModel":
    """Fit a nearest-neighbour model to a pandas, polars or Arrow table, a dict of columns or a file.

    The model tunes itself, unless `k`, `weights`, `aggregate` or `metric` is given; then it is the textbook
    method. `k` is a number, "auto", or a list to choose from. `sample_weight` and `groups` name columns.
    The rows of a Dask frame stay on its workers, and allow the textbook method only.
    """
    settings = Settings.read(
        k, weights, aggregate, metric, scale, ties, tie_break, class_weight, random_state
    )
    with working(n_jobs, progress):
        if is_dask(data):
            from nearfit.api.cluster import ClusterKNN
            from nearfit.dask.neighbors import fit_neighbors

            core = fit_neighbors(formula, data, settings, task, sample_weight, groups, aggregate is not None)
            return ClusterKNN(core, n_jobs)
        problem = read_problem(formula, as_table(data), task, sample_weight, groups, aggregate is not None)
        return KNNModel(fit(problem, settings), n_jobs)


@contextmanager
def working(n_jobs: int | None, progress: bool = False) -> Iterator[None]:
    with using_threads(n_jobs), progress_bars() if progress else ExitStack():
        yield


class KNNModel(Result):
    """A fitted nearest-neighbour model. New data is matched by column name.

    For a Dask frame of new rows, predictions are a lazy series or frame with the same partitions and index.
    """

    def __init__(self, core: NeighborModel, n_jobs: int | None = None) -> None:
        self.core, self.n_jobs = core, n_jobs

    @property
    def kinds(self) -> dict[str, Kind]:
        """The columns that a prediction reads, with the type that each had in training."""
        return self.core.kinds

    @property
    def task(self) -> str:
        return "classification" if self.core.classes else "regression"

    @cached_property
    def classes(self) -> np.ndarray:
        """The labels, in the order of the columns of `predict_proba` and `predict_set`."""
        self._require("classification", "classes")
        is_numeric = not any(isinstance(label, str) for label in self.core.classes)
        return np.array(self.core.classes, None if is_numeric else object)

    @property
    def k(self) -> int:
        """The number of neighbours; for the automatic model, the most that any part of its blend uses."""
        return max(view.k for view in self.core.views)

    @lazy_on_dask
    def predict(self, new: Any, progress: bool = False) -> np.ndarray:
        """One number or label for each row; (n, n_targets) for several targets."""
        with working(self.n_jobs, progress):
            values = self.core.predict(self._table(new))
        return self.classes[values.argmax(axis=1)] if self.core.classes else _per_target(values)

    @lazy_on_dask
    def predict_proba(self, new: Any, progress: bool = False) -> Floats:
        """(n, n_classes) probabilities."""
        self._require("classification", "predict_proba")
        with working(self.n_jobs, progress):
            return self.core.predict(self._table(new))

    @lazy_on_dask
    def predict_interval(self, new: Any, level: float = 0.9, progress: bool = False) -> Floats:
        """(n, 2) limits that hold the true value with probability `level`; (n, n_targets, 2) for several."""
        self._require("regression", "predict_interval")
        with working(self.n_jobs, progress):
            queries = self.core.training.encode(self._table(new))
            return _per_target(self._conformal.intervals(queries, self.core.forecast(queries).values, level))

    @lazy_on_dask
    def predict_set(self, new: Any, level: float = 0.9, progress: bool = False) -> Bools:
        """(n, n_classes) booleans, whose true entries hold the true class with probability `level`."""
        self._require("classification", "predict_set")
        with working(self.n_jobs, progress):
            return self._conformal.sets(self.core.predict(self._table(new)), level)

    @lazy_on_dask
    def predict_table(self, new: Any, level: float | None = None) -> Any:
        """All answers from one search, as a table: prediction, probabilities, limits or set, unfamiliar."""
        core, table = self.core, self._table(new)
        with working(self.n_jobs):
            queries = core.training.encode(table)
            forecast = core.forecast(queries)
            if core.classes:
                columns = self._class_columns(forecast.values, level)
            else:
                columns = self._number_columns(queries, forecast.values, level)
            return to_frame(columns | {"unfamiliar": core.is_unfamiliar(table, forecast)}, table.library)

    @lazy_on_dask
    def unfamiliar(self, new: Any) -> Bools:
        """Whether each row is far from all training rows, has a level that they lack, or has no value."""
        table = self._table(new)
        with working(self.n_jobs):
            return self.core.is_unfamiliar(table, self.core.forecast(self.core.training.encode(table)))

    def explain(self, new: Any) -> Any:
        """A table of each prediction's neighbours: query, row, distance, weight, target, own values."""
        training, table = self.core.training, self._table(in_memory(new, "explain"))
        with working(self.n_jobs):
            query, rows, distance, weight = self.core.ensemble.contributions(training.encode(table))
        targets: list[Column] = [Numbers(target) for target in training.targets[rows].T]
        if training.classes:
            targets = [Categories(training.sample.labels[rows].astype(np.int32), training.classes)]
        columns = {"query": query, "row": training.rows[rows], "distance": distance, "weight": weight}
        columns |= dict(zip(self._names("target"), targets))  # type: ignore[arg-type]
        for name in training.table.names:
            shown = name
            while shown in columns or (shown != name and shown in training.table):
                shown += "_"
            columns[shown] = training.table[name].take(rows)  # type: ignore[assignment]
        return to_frame(columns, table.library)

    def evaluate(self, test: Any, progress: bool = False) -> "Evaluation":
        """Score the predictions for a table or file that holds the true responses too."""
        from nearfit.api.evaluation import evaluate_neighbors

        with working(self.n_jobs, progress):
            return evaluate_neighbors(self.core, in_memory(test, "evaluate"))

    @cached_property
    def tuning(self) -> "Tuning":
        """The leave-one-out loss at each k. It ranks the choices of k, and is no measure of accuracy."""
        from nearfit.api.inspection import Tuning

        with working(self.n_jobs):
            return Tuning(self.core)

    @property
    def column_weights(self) -> "ColumnWeights":
        """How much each standardised column counts in the distance, the heaviest first and equal to 1."""
        from nearfit.api.inspection import ColumnWeights

        return ColumnWeights(self.core)

    def plot(self, path: str | os.PathLike[str] | None = None) -> "Figure":
        """The predictions over the training rows, along one or two columns; saved to `path` if given."""
        from nearfit.presentation.plots.profiles import plot_profile
        from nearfit.validation.profiles import profile

        with working(self.n_jobs):
            return plot_profile(profile(self.core), path)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a file for `nearfit.load`. It holds the training rows of the columns that the model uses."""
        from nearfit.storage import save

        with working(self.n_jobs):
            self.core = calibrated(self.core)
            save(self.core.updated(reach=self.core.familiar_distance), path)

    @cached_property
    def _conformal(self) -> Conformal:
        core = self.core = calibrated(self.core)
        assert core.calibration
        return Conformal(core.calibration, core.training.sample, core.views[0])

    def _class_columns(self, probabilities: Floats, level: float | None) -> dict[str, Any]:
        names = [level_text(label) for label in self.core.classes]
        columns = {"prediction": Categories(probabilities.argmax(axis=1).astype(np.int32), self.core.classes)}
        columns |= {f"probability_{name}": values for name, values in zip(names, probabilities.T)}
        if level is not None:
            sets = self._conformal.sets(probabilities, level)
            columns |= {f"in_set_{name}": values for name, values in zip(names, sets.T)}
        return columns

    def _number_columns(self, queries: Floats, predictions: Floats, level: float | None) -> dict[str, Any]:
        columns = dict(zip(self._names("prediction"), predictions.T))
        if level is not None:
            lower, upper = self._conformal.intervals(queries, predictions, level).T
            columns |= dict(zip(self._names("lower"), lower)) | dict(zip(self._names("upper"), upper))
        return columns

    def _names(self, stem: str) -> list[str]:
        responses = self.core.origin.responses
        return [stem] if len(responses) == 1 else [f"{stem}_{r.name or r.label}" for r in responses]

    def _lazily(self, method: str, options: Mapping[str, Any], frame: Any) -> Any:
        from nearfit.dask.answers import lazy_answers

        question = self._question(method, options)
        return lazy_answers(question, frame, question.meta(self, frame), self)

    def _question(self, method: str, options: Mapping[str, Any]) -> "Question":
        from nearfit.dask.answers import Question

        predictions = self._names("prediction")
        labels: dict[str, Any] = {
            "predict": predictions if len(predictions) > 1 else "prediction",
            "predict_proba": list(self.core.classes),
            "predict_set": list(self.core.classes),
            "predict_interval": [*chain(*zip(self._names("lower"), self._names("upper")))],
            "predict_table": None,
            "unfamiliar": "unfamiliar",
        }
        return Question(method, options, labels[method])

    def _table(self, new: Any) -> Table:
        return as_table(new, self.kinds)

    def _require(self, task: str, what: str) -> None:
        if self.task != task:
            other = "predict_set" if self.core.classes else "predict and predict_interval"
            raise NearfitError(
                f"{what} is for {task}, and this model does {self.task}. "
                f"Use {other}, or refit with task={task!r}."
            )

    def __reduce__(self) -> tuple:
        return type(self), (self.core, self.n_jobs)

    def _facts(self) -> Mapping[str, Any]:
        return describe(self.core)

    def _text(self) -> str:
        return model_text(self._facts())


def _per_target(values: Floats) -> Floats:
    return values[:, 0] if values.shape[1] == 1 else values
