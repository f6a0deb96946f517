"""What `evaluate` returns, for any kind of model."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from nearfit.api.display import Result, records
from nearfit.options import FilePath, Frame
from nearfit.tables.columns import level_text
from nearfit.tables.formatting import align, amount, counted, harmless, listed, percent, share
from nearfit.tables.frames import to_frame
from nearfit.validation.evaluation import TestRows
from nearfit.validation.metrics import ClassScores, NumberScores, Scores

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_PRINTED_CLASSES, MAX_PRINTED_MATRIX = 30, 12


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
        self.n, self.n_in_training = rows.n_scored, rows.n_in_training
        self.n_without_response = rows.n_given - rows.n_with_response
        self.n_without_prediction = rows.n_with_response - rows.n_scored
        self._scores, self._library = scores, rows.library

    def table(self) -> Frame:
        """Give the metrics, with a row for each target or class.

        Examples
        --------
        >>> nf.lm("mpg ~ wt", "examples/mtcars.csv").evaluate({"wt": 2, "mpg": 27}).table().columns
        ['target', 'mse', 'rmse', 'mae', 'r2', 'mape']
        """
        return to_frame(self._columns(), self._library)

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
        skipped = [(self.n_without_response, "a response"), (self.n_without_prediction, "a predictor")]
        title = f"{self.task.capitalize()} on {counted(self.n, 'row')}"
        title += "".join(f"; skipped {count:,} without {what}" for count, what in skipped if count)
        body = (f"  {line}".rstrip() for line in self._lines())
        return "\n".join([title, *self._caution(), *body, *map(harmless, self._notes())])

    def _caution(self) -> list[str]:
        which = "These are" if self.n_in_training == self.n else f"{self.n_in_training:,} of these are"
        caution = f"{which} training rows, so the figures flatter the model. Use other rows, or compare."
        return [caution] if self.n_in_training else []

    def _facts(self) -> Mapping[str, Any]:
        names = ("task", "n", "n_without_response", "n_without_prediction", "n_in_training", *self._METRICS)
        facts = {name: getattr(self, name) for name in names}
        return facts | {"rows": records(self._columns()), "notes": self._caution() + self._notes()}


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

    task, _METRICS = "regression", ("mse", "rmse", "mae", "r2", "mape")
    _scores: NumberScores

    def __init__(self, scores: NumberScores, rows: TestRows) -> None:
        super().__init__(scores, rows)
        each = (getattr(scores, name) for name in self._METRICS)
        self.mse, self.rmse, self.mae, self.r2, self.mape = (v.item() if len(v) == 1 else v for v in each)

    def _columns(self) -> dict[str, Any]:
        metrics = {name: getattr(self._scores, name).copy() for name in self._METRICS}
        return {"target": list(self._scores.targets)} | metrics

    def _lines(self) -> list[str]:
        rows = [
            (target, *map(amount, errors), share(r2), percent(mape))
            for target, *errors, r2, mape in zip(*self._columns().values())
        ]
        return align([("", "MSE", "RMSE", "MAE", "R-squared", "MAPE"), *rows], gap=2)

    def _notes(self) -> list[str]:
        notes = [
            f"The figures are of {target}, except that MAPE is of {column} itself."
            for target, column in self._scores.originals.items()
        ]
        for target, n_zeros, r2 in zip(self._scores.targets, self._scores.n_zeros, self._scores.r2):
            if n_zeros:
                notes.append(f"MAPE is undefined, because {target} is zero in {counted(n_zeros, 'row')}.")
            if np.isnan(r2):
                notes.append(f"R-squared is undefined, because {target} does not vary.")
        return notes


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
        self.accuracy, self.classes, self.confusion = scores.accuracy, scores.classes, scores.confusion
        self.log_loss, self.brier, self.cost = scores.log_loss, scores.brier, scores.cost
        self.precision, self.recall, self.f1, self.auc, self.pr_auc = scores.overall.values()
        self.roc, self.positive = scores.roc, scores.positive

    def _columns(self) -> dict[str, Any]:
        metrics = {name: values.copy() for name, values in self._scores.by_class.items()}
        return {"class": [level_text(c) for c in self.classes], **metrics, "n": self.confusion.sum(axis=1)}

    def _lines(self) -> list[str]:
        rows = [(name, *map(share, values), f"{n:,}") for name, *values, n in zip(*self._columns().values())]
        hidden = len(rows) - MAX_PRINTED_CLASSES
        shown = [*rows[:MAX_PRINTED_CLASSES], *[(f"and {hidden:,} more", *[""] * 6)] * (hidden > 0)]
        mean = ("(mean)", *map(share, self._scores.means.values()), "")
        heading = ("", "Precision", "Recall", "F1", "AUC", "PR-AUC", "Rows")
        lines = [*self._headlines(), "", *align([heading, *shown, mean], gap=2)]
        if len(rows) <= MAX_PRINTED_MATRIX:
            names = [row[0] for row in rows]
            counts = [(name, *(f"{n:,}" for n in row)) for name, row in zip(names, self.confusion)]
            lines += ["", *align([("Actual \\ predicted", *names), *counts], gap=2)]
        return lines

    def _headlines(self) -> list[str]:
        lines = [
            f"Accuracy {share(self.accuracy)} ({self.confusion.trace():,} right), "
            f"log loss {amount(self.log_loss, 3)}, Brier score {amount(self.brier, 3)}"
        ]
        if self.positive is not None:
            lines.append(
                f"For {harmless(level_text(self.positive))}: precision {share(self.precision)}, "
                f"recall {share(self.recall)}, F1 {share(self.f1)}"
            )
        if self._scores.decisions.costs is not None:
            lines.append(f"Cost {amount(self.cost)} a row, predicting the class that should cost least")
        return lines

    def _notes(self) -> list[str]:
        notes = []
        if unseen := self._scores.unseen:
            count = counted(self.confusion[-len(unseen) :].sum(), "row")
            notes.append(f"Training lacked {listed([*map(level_text, unseen)])}; counted as wrong: {count}.")
        if n_ruled_out := self._scores.n_ruled_out:
            notes.append(
                f"The true class had probability 0 in {counted(n_ruled_out, 'row')}, "
                "each of which counts 36 in the log loss."
            )
        if np.isnan([self._scores.by_class["precision"], self._scores.by_class["recall"]]).any():
            notes.append("A class that is never predicted has no precision, and an absent one no recall.")
        if not self.roc:
            notes.append("AUC is undefined, because all rows are of one class.")
        return notes


def as_evaluation(scores: Scores, rows: TestRows) -> Evaluation:
    """Wrap scores in the result that suits their task."""
    if isinstance(scores, ClassScores):
        return ClassEvaluation(scores, rows)
    return NumberEvaluation(scores, rows)
