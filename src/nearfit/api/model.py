"""The nearest-neighbour model that users hold."""

from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from nearfit.api.explaining import Explainer
from nearfit.api.predictor import lazy_on_dask
from nearfit.arrays import Bools, Floats
from nearfit.data.source import InMemory
from nearfit.errors import NearfitError, typed
from nearfit.formula.variable import ResponseScale
from nearfit.io.inputs import as_table
from nearfit.models.decisions import Policy
from nearfit.models.description import describe
from nearfit.models.settings import Settings
from nearfit.options import (
    Costs,
    Data,
    FilePath,
    Frame,
    K,
    Task,
)
from nearfit.presentation import answers
from nearfit.presentation.printouts import model_printout
from nearfit.runtime.progress import working
from nearfit.tables.columns import Label
from nearfit.tables.frames import to_frame
from nearfit.tables.levels import level_values
from nearfit.tables.printout import Printout

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from nearfit.api.evaluation import Evaluation
    from nearfit.api.inspection import ColumnWeights, Effects, ErrorCurve, Tuning


class KNNModel(Explainer):
    """A fitted nearest-neighbour model. Printing it shows the rows and columns used, and what was learned.

    Its methods take `new`, a table or a file whose columns are matched by name. For a Dask frame they give a
    lazy series or frame with the same partitions and index.

    Examples
    --------
    >>> model = nf.knn("Species", "examples/iris.csv", k=5)
    >>> model.task, model.k, model.classes.tolist()
    ('classification', 5, ['setosa', 'versicolor', 'virginica'])
    """

    @property
    def task(self) -> Task:
        """The model's task, which is either "regression" or "classification"."""
        return "classification" if self.core.classes else "regression"

    @cached_property
    def classes(self) -> np.ndarray:
        """The labels, in the order of the columns of `predict_proba` and `predict_set`."""
        self._require("classification", "classes")
        has_text = any(isinstance(label, str) for label in self.core.classes)
        return level_values(self.core.classes) if has_text else np.array(self.core.classes)

    @property
    def k(self) -> int:
        """The number of neighbours; for the automatic model or a radius, the most that may be used."""
        return self.core.method.reach.k

    @lazy_on_dask
    def predict(
        self,
        new: Data,
        progress: bool = False,
        *,
        scale: ResponseScale = "response",
        costs: Costs | None = None,
        threshold: float | None = None,
        positive: Label | None = None,
    ) -> np.ndarray:
        """Predict a number or a class for each new row.

        Parameters
        ----------
        new : table or path
        progress : bool
            Show a progress bar for long work.
        scale : "response" or "original"
            "original" undoes a log(), log1p() or sqrt() around the response.
        costs : dict, optional
            The cost of each (actual, predicted) mistake; others cost 1. The cheapest class is predicted.
        threshold : float, optional
            Of two classes, gives the positive one when it has at least this probability.
        positive : label, optional
            The class that `threshold` is for. The default is 1, TRUE or Yes, or else the rarer class.

        Returns
        -------
        array, (n_rows,)
            Or (n_rows, n_targets) for several targets. A class is the most probable one, or the median
            one if the response is ordered.

        Examples
        --------
        >>> model = nf.knn("log(y) ~ x", {"x": [1, 2, 9], "y": [10, 1000, 5]}, k=2)
        >>> model.predict({"x": 1.5}, scale="original").round(6)
        array([100.])
        """
        undoing = answers.inverses(self.core, scale)
        policy = self._policy(positive, costs, threshold)
        with self._working(progress):
            values = self.core.predict(self._table(new))
        if self.core.classes:
            return self.classes[self.core.decide(values, policy)]
        return _per_target(answers.rescaled(values, undoing))

    @lazy_on_dask
    def predict_proba(self, new: Data, progress: bool = False) -> Floats:
        """Give the probability of each class.

        Returns
        -------
        array, (n_rows, n_classes)
            In the order of `classes`.

        Examples
        --------
        >>> nf.knn("y ~ x", {"x": [1, 2, 3, 4], "y": ["a", "a", "a", "b"]}, k=4).predict_proba({"x": 2})
        array([[0.75, 0.25]])
        """
        self._require("classification", "predict_proba")
        with self._working(progress):
            return self.core.predict(self._table(new))

    @lazy_on_dask
    def predict_interval(
        self, new: Data, level: float = 0.9, progress: bool = False, *, scale: ResponseScale = "response"
    ) -> Floats:
        """Give limits that hold the true value with probability `level`. The other options are `predict`'s.

        Returns
        -------
        array, (n_rows, 2)
            Or (n_rows, n_targets, 2) for several targets.

        Examples
        --------
        >>> model = nf.knn("mpg ~ weight", "examples/auto.csv", k=20)
        >>> model.predict_interval({"weight": [2000, 4000]}, level=0.8).shape
        (2, 2)
        """
        self._require("regression", "predict_interval")
        core = self.core
        table = self._table(new)
        undoing = answers.inverses(self.core, scale)
        with self._working(progress):
            limits = core.intervals(core.predicted_rows(table), level)
        return _per_target(answers.rescaled(limits, undoing))

    @lazy_on_dask
    def predict_quantiles(
        self,
        new: Data,
        quantiles: Sequence[float],
        progress: bool = False,
        *,
        scale: ResponseScale = "response",
    ) -> Floats:
        """Give the values that the truth falls below with these probabilities.

        They come from the same held-out errors as intervals do, but follow their skew.

        Parameters
        ----------
        new, progress, scale
            As in `predict`.
        quantiles : list of float
            Probabilities between 0 and 1.

        Returns
        -------
        array, (n_rows, n_quantiles)
            Or (n_rows, n_targets, n_quantiles) for several targets.

        Examples
        --------
        >>> model = nf.knn("mpg ~ weight", "examples/auto.csv", k=20)
        >>> model.predict_quantiles({"weight": [2000, 4000]}, [0.1, 0.5, 0.9]).shape
        (2, 3)
        """
        self._require("regression", "predict_quantiles")
        probabilities = answers.read_probabilities(quantiles)
        with self._working(progress):
            new_rows = self.core.predicted_rows(self._table(new))
            return _per_target(answers.quantiles(self.core, new_rows, probabilities, scale))

    @lazy_on_dask
    def predict_set(
        self, new: Data, level: float = 0.9, progress: bool = False, *, by_class: bool | None = None
    ) -> Bools:
        """Give a set of classes that holds the true one with probability `level`.

        Parameters
        ----------
        by_class : bool, optional
            By default that holds for the rows of each class, however rare. False gives smaller sets, for
            which it holds only on average.

        Returns
        -------
        array of bool, (n_rows, n_classes)
            In the order of `classes`. The predicted class is always in the set.

        Examples
        --------
        >>> nf.knn("Species ~ Petal.Length", "examples/iris.csv", k=9).predict_set({"Petal.Length": 1.4})
        array([[ True, False, False]])
        """
        self._require("classification", "predict_set")
        table = self._table(new)
        with self._working(progress):
            return self.core.sets(self.core.predicted_rows(table), level, by_class)

    @lazy_on_dask
    def predict_table(
        self,
        new: Data,
        level: float | None = None,
        *,
        scale: ResponseScale = "response",
        costs: Costs | None = None,
        threshold: float | None = None,
        positive: Label | None = None,
        by_class: bool | None = None,
        quantiles: Sequence[float] | None = None,
    ) -> Frame:
        """Give all the answers from one search. With a `level`, they include the interval or the set.

        The other options are those of `predict`, `predict_set` and `predict_quantiles`.

        Returns
        -------
        table
            `prediction`, any `probability_<class>`, `lower` and `upper` or `in_set_<class>`, any
            `quantile_<probability>`, and `unfamiliar`.

        Examples
        --------
        >>> nf.knn("mpg ~ weight", "examples/auto.csv", k=20).predict_table({"weight": 2800}, 0.9).columns
        ['prediction', 'lower', 'upper', 'unfamiliar']
        """
        options = {"positive": positive, "costs": costs, "threshold": threshold}
        return self._table_and_doubts(new, level, scale, by_class, quantiles, **options)[0]

    @lazy_on_dask
    def unfamiliar(self, new: Data) -> Bools:
        """Flag the rows that lie beyond what the training rows cover. `why_unfamiliar` says how.

        Examples
        --------
        >>> nf.knn("mpg ~ weight", "examples/auto.csv", k=5).unfamiliar({"weight": [2800, 28000]})
        array([False,  True])
        """
        return self.why_unfamiliar(new).astype(bool)

    @lazy_on_dask
    def why_unfamiliar(self, new: Data) -> np.ndarray:
        """Say why each unfamiliar row is so, naming the column that is most to blame.

        Parameters
        ----------
        new : table or path

        Returns
        -------
        array of str or None, (n_rows,)
            None stands for a row that is familiar.

        Examples
        --------
        >>> model = nf.knn("mpg ~ weight", "examples/auto.csv", k=5)
        >>> model.why_unfamiliar({"weight": [2800, 28000]}).tolist()
        [None, 'weight is outside its training range']
        """
        table = self._table(new)
        with self._working():
            return self.core.why_unfamiliar(self.core.predicted_rows(table))

    def add(self, rows: Data) -> "KNNModel":
        """Give a new model that has these training rows too, with the same k, scales and all else it learned.

        A textbook model calibrates its intervals afresh. An automatic one learns afresh if the new rows call
        for it, as when they are many or it predicts them badly, and its printout then says why.

        Parameters
        ----------
        rows : table or path
            With the response, and any weights, groups or times. They are numbered on from the others.

        Examples
        --------
        >>> model = nf.knn("y ~ x", {"x": [1, 2], "y": [10.5, 20]}, k=1)
        >>> model.add({"x": [9], "y": [90]}).predict({"x": 8})
        array([90.])
        """
        from nearfit.models.updating import with_rows
        from nearfit.validation.truth import kinds_to_read

        encoder = self.core.encoder
        kinds = dict.fromkeys([*encoder.kept, *encoder.response.role_columns])
        kinds |= kinds_to_read(self.kinds, encoder.response.variables, self.core.classes)
        table = as_table(self._in_memory(rows, "add"), kinds)
        with self._working():
            return KNNModel(with_rows(self.core, table), self.n_jobs, self.device)._read_like(self)

    def remove(self, rows: ArrayLike) -> "KNNModel":
        """Give a new model without these training rows. Its file holds no value that only they had.

        An automatic model learns afresh if it held such a value, and its printout then says so.

        Parameters
        ----------
        rows : list of int
            Their numbers, as `explain` shows them. The other rows keep theirs.

        Examples
        --------
        >>> model = nf.knn("y ~ x", {"x": [1, 2, 9], "y": [10.5, 20, 90]}, k=1)
        >>> model.remove([2]).predict({"x": 8})
        array([20.])
        """
        from nearfit.models.updating import without_rows

        with self._working():
            return KNNModel(without_rows(self.core, rows), self.n_jobs, self.device)._read_like(self)

    def evaluate(
        self,
        test: Data,
        progress: bool = False,
        *,
        positive: Label | None = None,
        costs: Costs | None = None,
        threshold: float | None = None,
        scale: ResponseScale = "response",
        by: str | None = None,
    ) -> "Evaluation":
        """Score the predictions for a table or file that holds the true responses too.

        Parameters
        ----------
        test : table or path
        positive : label, optional
            The class that precision and recall are of. The default is 1, TRUE or Yes, or else the rarer.
        costs : dict, optional
            The cost of each (actual, predicted) mistake; others cost 1. The cheapest class is predicted.
        threshold : float, optional
            In place of `costs`: the positive class is predicted from this probability up.
        scale : "response" or "original"
            "original" gives the errors in the column's own units, where the response is its log or root.
        by : str, optional
            A column of `test`. The printout and `table()` then have a row for each of its levels.

        Returns
        -------
        Evaluation

        Examples
        --------
        >>> model = nf.knn("y ~ x", {"x": [1, 2, 9], "y": [10, 20, 5]}, k=2)
        >>> model.evaluate({"x": [1.5], "y": [17]}).rmse
        2.0
        """
        from nearfit.api.evaluation import as_evaluation
        from nearfit.validation.evaluation import Request, evaluate_neighbors

        test = self._in_memory(test, "evaluate")
        request = Request(Policy(positive, costs, threshold), scale, by)
        with self._working(progress):
            return as_evaluation(evaluate_neighbors(self.core, test, request))

    @cached_property
    def tuning(self) -> "Tuning":
        """The held-out loss at each k, with `.table()` and `.plot()`. It is no measure of accuracy."""
        from nearfit.api.inspection import Tuning

        with self._working():
            return Tuning(self.core)

    def error_curve(self, test: Data, k: K = "auto") -> "ErrorCurve":
        """Score a textbook model at each k, on its own training rows and on test rows.

        Unless a restriction forbids it, each training row is among its own neighbours, so the training
        error flatters small values of k. The model must have one target.

        Parameters
        ----------
        test : table or path
            Rows that the model was not fitted to, with their response.
        k : list of int, optional
            The default is about 20 values, from 1 to 100 or to four times the model's own.

        Returns
        -------
        ErrorCurve
            With `.table()` and `.plot()`.

        Examples
        --------
        >>> model = nf.knn("y ~ x", {"x": [1, 2, 9], "y": [10, 20, 5]}, k=1)
        >>> model.error_curve({"x": [1.2], "y": [14]}, k=[1, 2]).test
        array([16.,  1.])
        """
        from nearfit.api.inspection import ErrorCurve
        from nearfit.validation.error_curves import errors_by_k

        test = self._in_memory(test, "error_curve")
        with self._working():
            errors = errors_by_k(self.core, test, Settings.read(k).ks)
        return ErrorCurve(errors, self.core.source.example.table.library)

    @property
    def column_weights(self) -> "ColumnWeights":
        """How much each column counts, the heaviest first and equal to 1, with `.table()` and `.plot()`."""
        from nearfit.api.inspection import ColumnWeights

        return ColumnWeights(self.core)

    @property
    def effects(self) -> "Effects":
        """How the additive model moves with each column, with `.table()` and `.plot()`."""
        from nearfit.api.inspection import Effects

        with self._working():
            return Effects(self.core)

    def plot(self, path: FilePath | None = None, *, ax: "Axes | None" = None) -> "Figure":
        """Draw the predictions over the training rows.

        Parameters
        ----------
        path : path, optional
            Where to save the figure, in the format that its ending names.
        ax : matplotlib Axes, optional
            Draw on these. The plot must be of one panel: one predictor, or two that are numbers.

        Examples
        --------
        >>> figure = nf.knn("mpg ~ weight", "examples/auto.csv", k=20).plot()
        """
        from nearfit.presentation.plots.profiles import plot_profile
        from nearfit.validation.profiles import profile

        with self._working():
            return plot_profile(profile(self.core), path, ax)

    def save(self, path: FilePath) -> None:
        """Write a file for `nearfit.load`. It holds the training rows of the columns that the model uses.

        Examples
        --------
        >>> nf.knn("mpg ~ weight", "examples/auto.csv", k=5).save("cars.nf")
        """
        from nearfit.storage import save

        with working(self.n_jobs):  # on the processor, so that a model can be saved where there is no card
            save("knn", self.core, path, self.missing)

    def _table_and_doubts(
        self,
        new: Data,
        level: float | None,
        scale: ResponseScale = "response",
        by_class: bool | None = None,
        quantiles: Sequence[float] | None = None,
        **policy: Any,
    ) -> tuple[Frame, np.ndarray]:
        """Return what `predict_table` and `why_unfamiliar` give, from one search."""
        probabilities = []
        if quantiles is not None:
            self._require("regression", typed("quantiles"))
            probabilities = answers.read_probabilities(quantiles)
        table = self._table(new)
        wanted = answers.Wanted(level, probabilities, scale, by_class, self._policy(**policy))
        with self._working():
            columns, why_unfamiliar = answers.prediction_columns(self.core, table, wanted)
        return to_frame(columns, table.library), why_unfamiliar

    def _lazily(self, method: str, options: Mapping[str, Any], frame: Any) -> Any:
        from nearfit.dask.answers import Question, lazy_answers, lazy_answers_from_shards, lender

        core = self.core
        if method == "reasons":
            return self._lazy_reasons(options, frame)
        names = partial(answers.names_by_target, self.core)
        labels: dict[str, Any] = {
            "predict": names("prediction") if len(names("")) > 1 else "prediction",
            "predict_proba": list(core.classes),
            "predict_set": list(core.classes),
            "predict_interval": [*chain(*zip(names("lower"), names("upper")))],
            "predict_table": None,
            "unfamiliar": "unfamiliar",
            "why_unfamiliar": "why_unfamiliar",
        }
        if method == "predict_quantiles":
            labels[method] = answers.quantile_names(core, answers.read_probabilities(options["quantiles"]))
        gives_objects = (
            method in ("predict", "predict_table") and core.classes and self.classes.dtype == object
        )
        question = Question(method, options, labels[method], tuple(self.classes) if gives_objects else ())
        meta = question.meta(self, frame)
        if isinstance(core.source, InMemory):
            return lazy_answers(question, frame, meta, self)
        has_level = method in ("predict_interval", "predict_set") or any(
            options.get(name) is not None for name in ("level", "quantiles")
        )
        if has_level or method not in ("predict", "predict_proba"):
            core.probe_all(has_level)  # a partition will have too few rows to do it
        return lazy_answers_from_shards(
            question, frame, meta, lender(core, partial(KNNModel, n_jobs=self.n_jobs, device=self.device))
        )

    def _policy(
        self, positive: Label | None = None, costs: Costs | None = None, threshold: float | None = None
    ) -> Policy:
        policy = Policy(positive, costs, threshold)
        for option in policy.given:
            self._require("classification", typed(option))
        return policy

    def _require(self, task: Task, what: str) -> None:
        if self.task != task:
            other = "predict_set" if self.core.classes else "predict and predict_interval"
            raise NearfitError(
                f"{what} is for {task}, and this model does {self.task}. "
                f"Use {other}, or refit with {typed('task', task)}."
            )

    def __reduce__(self) -> tuple:
        return type(self), (self.core, self.n_jobs, self.device), {"missing": self.missing}

    def _facts(self) -> Mapping[str, Any]:
        with working(self.n_jobs):  # on the processor, so that a model prints where there is no card
            return describe(self.core)

    def _printout(self) -> Printout:
        return model_printout(self._facts())


def _per_target(values: Floats) -> Floats:
    return values[:, 0] if values.shape[1] == 1 else values
