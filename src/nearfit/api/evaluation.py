"""What `evaluate` returns, for any kind of model."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from nearfit.api.display import Result
from nearfit.options import FilePath, Frame
from nearfit.presentation import printouts
from nearfit.tables.columns import level_text
from nearfit.tables.frames import to_frame
from nearfit.tables.printout import Printout
from nearfit.tables.table import unique_name
from nearfit.validation.evaluation import Judged
from nearfit.validation.metrics import ClassScores, NumberScores
from nearfit.validation.ratios import RatioStudy

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_ERRORS = ("mse", "rmse", "mae", "r2", "mape")


class Evaluation(Result):
    """The metrics of a model on test rows, each of which counts alike. NaN marks one that is undefined.

    Attributes
    ----------
    n, n_without_response, n_without_prediction : int
        The rows that were scored, and those that could not be.
    n_in_training : int
        The scored rows that the model was fitted to, which flatter it.

    Examples
    --------
    >>> nf.lm("mpg ~ wt", "examples/mtcars.csv").evaluate("examples/mtcars.csv").n_in_training
    32
    """

    task: str
    _METRICS: tuple[str, ...]

    def __init__(self, judged: Judged) -> None:
        rows = judged.rows
        self.n = rows.n_scored
        self.n_in_training = rows.n_in_training
        self.n_without_response = rows.n_without_response
        self.n_without_prediction = rows.n_without_prediction
        self._scores = judged.scores
        self._rows = rows
        self._by = judged.by

    def table(self) -> Frame:
        """Give the metrics, with a row for each target or class. With `by`, there is a row for each level.

        Examples
        --------
        >>> nf.lm("mpg ~ wt", "examples/mtcars.csv").evaluate({"wt": 2, "mpg": 27}).table().columns
        ['target', 'mse', 'rmse', 'mae', 'r2', 'mape', 'median_ratio', 'cod', 'prd', 'prb']
        """
        return to_frame(self._table_columns(), self._rows.library)

    def plot(self, path: FilePath | None = None, *, ax: "Axes | None" = None) -> "Figure":
        """Draw predicted against actual values; for classes, confusion, ROC, precision and calibration.

        Parameters
        ----------
        path : path, optional
            Where to save the figure, in the format that its ending names.
        ax : matplotlib Axes, optional
            Draw on these. The plot must be of one panel, and so of one numeric target.

        Examples
        --------
        >>> figure = nf.lm("mpg ~ wt", "examples/mtcars.csv").evaluate("examples/mtcars.csv").plot("fit.png")
        """
        from nearfit.presentation.plots.scores import plot_scores

        return plot_scores(self._scores, path, ax)

    @abstractmethod
    def _columns(self) -> dict[str, Any]: ...

    @abstractmethod
    def _level_columns(self, scores: Any) -> dict[str, Any]:
        """Return the lines of the table that one level's scores give."""

    @abstractmethod
    def _printed_metrics(self) -> tuple[str, ...]:
        """Name the metrics that the printout shows for each level."""

    @abstractmethod
    def _tables(self) -> Printout: ...

    @abstractmethod
    def _notes(self) -> list[str]: ...

    def _table_columns(self) -> dict[str, Any]:
        if (by := self._by) is None:
            return self._columns()
        parts = [self._level_columns(scores) for scores in by.scores]
        metrics = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        n_lines = len(next(iter(parts[0].values())))
        level_of_line = np.repeat(np.arange(len(parts)), n_lines)
        name = unique_name(by.name, {"n", *metrics}, numbered=False)
        return {name: by.levels.take(level_of_line), "n": np.take(by.counts, level_of_line)} | metrics

    def _printout(self) -> Printout:
        tables = self._tables()
        if self._by is not None:
            tables += ["", printouts.level_score_table(self._table_columns(), self._printed_metrics())]
        return printouts.evaluation_printout(self.task, self._rows, tables, self._notes())

    def _facts(self) -> Mapping[str, Any]:
        names = ("task", "n", "n_without_response", "n_without_prediction", "n_in_training", *self._METRICS)
        facts = {name: getattr(self, name) for name in names}
        return facts | {
            "by": self._by and self._by.name,
            "rows": to_frame(self._table_columns(), "polars").to_dicts(),
            "notes": printouts.training_row_notes(self._rows) + self._notes(),
        }


class NumberEvaluation(Evaluation):
    """An `Evaluation` of numbers.

    Attributes
    ----------
    mse, rmse, mae, r2 : float, or an array for several targets
        On the scale of the response, such as `log(y)`, or with `scale="original"` on that of `y`.
    mape : likewise
        A fraction, of the column's own amounts.
    median_ratio, cod, prd, prb : likewise
        The IAAO's ratio study of those amounts, with `cod` in percent. NaN unless all targets are positive.

    Examples
    --------
    >>> nf.knn("y ~ x", {"x": [1, 2, 9], "y": [10, 20, 5]}, k=2).evaluate({"x": 1.5, "y": 20}).mape
    0.25
    """

    task = "regression"
    _METRICS = (*_ERRORS, *RatioStudy._fields)
    _scores: NumberScores

    def __init__(self, judged: Judged) -> None:
        super().__init__(judged)
        self.mse, self.rmse, self.mae, self.r2, self.mape = map(self._metric, _ERRORS)
        self.median_ratio, self.cod, self.prd, self.prb = map(self._metric, RatioStudy._fields)

    def _metric(self, name: str) -> Any:
        values = self._columns().get(name, np.full(len(self._scores.targets), np.nan))
        return values.item() if len(values) == 1 else values

    def _columns(self) -> dict[str, Any]:
        return self._level_columns(self._scores)

    def _level_columns(self, scores: NumberScores) -> dict[str, Any]:
        metrics = {name: getattr(scores, name) for name in _ERRORS}
        if self._scores.ratios and scores.ratios:
            metrics |= scores.ratios._asdict()
        return {"target": list(scores.targets)} | {name: values.copy() for name, values in metrics.items()}

    def _printed_metrics(self) -> tuple[str, ...]:
        target = ("target",) if len(self._scores.targets) > 1 else ()
        return (*target, "rmse", "mae", *(RatioStudy._fields if self._scores.ratios else ("r2", "mape")))

    def _tables(self) -> Printout:
        return printouts.number_score_tables(self._scores)

    def _notes(self) -> list[str]:
        return printouts.number_score_notes(self._scores)


class ClassEvaluation(Evaluation):
    """An `Evaluation` of classes. `table()` has each class's figures.

    Attributes
    ----------
    accuracy, log_loss, brier : float
    cost : float
        The mean over the rows. Without `costs`, it is the error rate.
    precision, recall, f1, auc, pr_auc : float
        Of the `positive` class, or if that is None, means over `classes`.
    confusion : array, (n_classes, n_classes)
        Counts of rows, by actual and then predicted class.
    roc : dict
        Each class's false and true positive rates.

    Examples
    --------
    >>> model = nf.knn("y ~ x", {"x": [1, 2, 3, 4], "y": ["ok", "ok", "ok", "bad"]}, k=4)
    >>> scores = model.evaluate({"x": [0, 5], "y": ["ok", "bad"]}, costs={("bad", "ok"): 9})
    >>> scores.positive, scores.recall, scores.cost
    ('bad', 1.0, 0.5)
    """

    task = "classification"
    _METRICS = (
        *("accuracy", "log_loss", "brier", "cost", "precision", "recall", "f1", "auc", "pr_auc"),
        *("positive", "classes", "confusion"),
    )
    _scores: ClassScores

    def __init__(self, judged: Judged) -> None:
        super().__init__(judged)
        scores = self._scores
        self.accuracy = scores.accuracy
        self.classes = scores.classes
        self.confusion = scores.confusion
        self.log_loss = scores.log_loss
        self.brier = scores.brier
        self.cost = scores.cost
        self.precision, self.recall, self.f1, self.auc, self.pr_auc = scores.overall.values()
        self.roc = scores.roc
        self.positive = scores.positive

    def _columns(self) -> dict[str, Any]:
        metrics = {name: values.copy() for name, values in self._scores.by_class.items()}
        return {"class": [level_text(c) for c in self.classes], **metrics, "n": self.confusion.sum(axis=1)}

    def _level_columns(self, scores: ClassScores) -> dict[str, Any]:
        metrics = {name: getattr(scores, name) for name in ("accuracy", "log_loss", "brier", "cost")}
        return {name: [value] for name, value in (metrics | scores.overall).items()}

    def _printed_metrics(self) -> tuple[str, ...]:
        cost = () if self._scores.decisions.costs is None else ("cost",)
        return ("accuracy", "brier", *cost, "precision", "recall", "auc")

    def _tables(self) -> Printout:
        return printouts.class_score_tables(self._scores)

    def _notes(self) -> list[str]:
        return printouts.class_score_notes(self._scores)


def as_evaluation(judged: Judged) -> Evaluation:
    """Wrap scores in the result that suits their task."""
    return ClassEvaluation(judged) if isinstance(judged.scores, ClassScores) else NumberEvaluation(judged)
