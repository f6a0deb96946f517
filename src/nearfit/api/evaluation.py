"""What `evaluate` returns, for any kind of model."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from nearfit.api.display import Result, records
from nearfit.options import FilePath, Frame
from nearfit.presentation import printouts
from nearfit.tables.columns import level_text
from nearfit.tables.frames import to_frame
from nearfit.validation.evaluation import TestRows
from nearfit.validation.metrics import ClassScores, NumberScores, Scores

if TYPE_CHECKING:
    from matplotlib.figure import Figure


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

    def __init__(self, scores: Scores, rows: TestRows) -> None:
        self.n = rows.n_scored
        self.n_in_training = rows.n_in_training
        self.n_without_response = rows.n_without_response
        self.n_without_prediction = rows.n_without_prediction
        self._scores = scores
        self._rows = rows

    def table(self) -> Frame:
        """Give the metrics, with a row for each target or class.

        Examples
        --------
        >>> nf.lm("mpg ~ wt", "examples/mtcars.csv").evaluate({"wt": 2, "mpg": 27}).table().columns
        ['target', 'mse', 'rmse', 'mae', 'r2', 'mape']
        """
        return to_frame(self._columns(), self._rows.library)

    def plot(self, path: FilePath | None = None) -> "Figure":
        """Draw predicted against actual values; for classes, confusion, ROC, precision and calibration.

        Examples
        --------
        >>> figure = nf.lm("mpg ~ wt", "examples/mtcars.csv").evaluate("examples/mtcars.csv").plot("fit.png")
        """
        from nearfit.presentation.plots.scores import plot_scores

        return plot_scores(self._scores, path)

    @abstractmethod
    def _columns(self) -> dict[str, Any]: ...

    @abstractmethod
    def _lines(self) -> list[str]: ...

    @abstractmethod
    def _notes(self) -> list[str]: ...

    def _text(self) -> str:
        return printouts.evaluation_text(self.task, self._rows, self._lines(), self._notes())

    def _facts(self) -> Mapping[str, Any]:
        names = ("task", "n", "n_without_response", "n_without_prediction", "n_in_training", *self._METRICS)
        facts = {name: getattr(self, name) for name in names}
        return facts | {
            "rows": records(self._columns()),
            "notes": printouts.training_row_notes(self._rows) + self._notes(),
        }


class NumberEvaluation(Evaluation):
    """An `Evaluation` of numbers.

    Attributes
    ----------
    mse, rmse, mae, r2 : float, or an array for several targets
        On the scale of the response, such as `log(y)`.
    mape : likewise
        A fraction, of the column's own amounts.

    Examples
    --------
    >>> nf.knn("y ~ x", {"x": [1, 2, 9], "y": [10, 20, 5]}, k=2).evaluate({"x": 1.5, "y": 20}).mape
    0.25
    """

    task = "regression"
    _METRICS = ("mse", "rmse", "mae", "r2", "mape")
    _scores: NumberScores

    def __init__(self, scores: NumberScores, rows: TestRows) -> None:
        super().__init__(scores, rows)
        each = (getattr(scores, name) for name in self._METRICS)
        self.mse, self.rmse, self.mae, self.r2, self.mape = (v.item() if len(v) == 1 else v for v in each)

    def _columns(self) -> dict[str, Any]:
        metrics = {name: getattr(self._scores, name).copy() for name in self._METRICS}
        return {"target": list(self._scores.targets)} | metrics

    def _lines(self) -> list[str]:
        return printouts.number_score_lines(self._scores)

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

    def __init__(self, scores: ClassScores, rows: TestRows) -> None:
        super().__init__(scores, rows)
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

    def _lines(self) -> list[str]:
        return printouts.class_score_lines(self._scores)

    def _notes(self) -> list[str]:
        return printouts.class_score_notes(self._scores)


def as_evaluation(scores: Scores, rows: TestRows) -> Evaluation:
    """Wrap scores in the result that suits their task."""
    if isinstance(scores, ClassScores):
        return ClassEvaluation(scores, rows)
    return NumberEvaluation(scores, rows)
