"""What `evaluate` returns, for either kind of model."""

import os
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from nearfit.api.display import Result, records
from nearfit.arrays import Floats
from nearfit.errors import NearfitError
from nearfit.io.inputs import as_table
from nearfit.models.knn import NeighborModel
from nearfit.models.linear.model import LinearModel
from nearfit.tables.columns import Numbers, level_text
from nearfit.tables.layout import align, harmless
from nearfit.tables.table import Table, to_frame
from nearfit.validation.metrics import ClassScores, NumberScores, Scores, score
from nearfit.validation.truth import Truth, kinds_to_read, read_truth, require_responses
from nearfit.validation.wording import amount, counted, listed, percent, share

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_PRINTED_CLASSES, MAX_PRINTED_MATRIX = 30, 12


def evaluate_neighbors(model: NeighborModel, test: Any) -> "Evaluation":
    response = model.encoder.response
    table = as_table(test, kinds_to_read(dict(model.encoder.kinds), response.variables, model.classes))
    require_responses(response.variables, table)
    truth = read_truth(response.variables, response.actual(table), model.classes)
    return _evaluation(table, truth, model.predict(table)[truth.rows])


def evaluate_linear(model: LinearModel, test: Any) -> "Evaluation":
    responses = model.design.terms.responses
    table = as_table(test, kinds_to_read(dict(model.design.kinds), responses))
    require_responses(responses, table)
    truth = read_truth(responses, [Numbers(model.actual(table))])
    return _evaluation(table, truth, model.predict(table)[truth.rows, None])


def _evaluation(table: Table, truth: Truth, predicted: Floats) -> "Evaluation":
    kept = ~np.isnan(predicted[:, 0])
    if not kept.any():
        raise NearfitError("Every test row lacks a predictor, so the model predicts none. Fill them in.")
    scores = score(replace(truth, rows=truth.rows[kept], values=truth.values[kept]), predicted[kept])
    result = ClassEvaluation if truth.classes else NumberEvaluation
    return result(scores, table, len(truth.rows), int(kept.sum()))


class Evaluation(Result):
    """The metrics over `n` test rows, each of which counts alike. NaN marks one that is undefined."""

    task: str
    _METRICS: tuple[str, ...]

    def __init__(self, scores: Scores, table: Table, n_with_response: int, n_scored: int) -> None:
        self.n = n_scored
        self.n_without_response = table.n_rows - n_with_response
        self.n_without_prediction = n_with_response - n_scored
        self._scores, self._library = scores, table.library

    def table(self) -> Any:
        """The metrics, with a row for each target or class."""
        return to_frame(self._columns(), self._library)

    def plot(self, path: str | os.PathLike[str] | None = None) -> "Figure":
        """Predicted against actual values, or the confusion matrix and the ROC curves."""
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
        return "\n".join([title, *body, *map(harmless, self._notes())])

    def _facts(self) -> Mapping[str, Any]:
        names = ("task", "n", "n_without_response", "n_without_prediction", *self._METRICS)
        facts = {name: getattr(self, name) for name in names}
        return facts | {"rows": records(self._columns()), "notes": self._notes()}


class NumberEvaluation(Evaluation):
    """`mse`, `rmse`, `mae`, `r2` and `mape` (a fraction) are numbers, or arrays for several targets."""

    task, _METRICS = "regression", ("mse", "rmse", "mae", "r2", "mape")
    _scores: NumberScores

    def __init__(self, scores: Any, *rows: Any) -> None:
        super().__init__(scores, *rows)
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
        notes = []
        for target, n_zeros, r2 in zip(self._scores.targets, self._scores.n_zeros, self._scores.r2):
            if n_zeros:
                notes.append(f"MAPE is undefined, because {target} is zero in {counted(n_zeros, 'row')}.")
            if np.isnan(r2):
                notes.append(f"R-squared is undefined, because {target} does not vary.")
        return notes


class ClassEvaluation(Evaluation):
    """`precision`, `recall`, `f1` and `auc` are of the `positive` class of two, or else means over `classes`.

    `table()` has each class's. `confusion` counts rows by actual and predicted class. `roc` has each class's
    false and true positive rates.
    """

    task = "classification"
    _METRICS = ("accuracy", "precision", "recall", "f1", "auc", "positive", "classes", "confusion")
    _scores: ClassScores

    def __init__(self, scores: Any, *rows: Any) -> None:
        super().__init__(scores, *rows)
        self.accuracy, self.classes, self.confusion = scores.accuracy, scores.classes, scores.confusion
        self.precision, self.recall, self.f1, self.auc = scores.overall.values()
        self.roc, self.positive = scores.roc, scores.positive

    def _columns(self) -> dict[str, Any]:
        metrics = {name: getattr(self._scores, name).copy() for name in self._scores.means}
        return {"class": [level_text(c) for c in self.classes], **metrics, "n": self.confusion.sum(axis=1)}

    def _lines(self) -> list[str]:
        rows = [(name, *map(share, values), f"{n:,}") for name, *values, n in zip(*self._columns().values())]
        hidden = len(rows) - MAX_PRINTED_CLASSES
        shown = [*rows[:MAX_PRINTED_CLASSES], *[(f"and {hidden:,} more", *[""] * 5)] * (hidden > 0)]
        mean = ("(mean)", *map(share, self._scores.means.values()), "")
        headline = f"Accuracy {share(self.accuracy)} ({self.confusion.trace():,} right)"
        if self.positive is not None:
            headline += (
                f". For {harmless(level_text(self.positive))}: precision {share(self.precision)}, "
                f"recall {share(self.recall)}, F1 {share(self.f1)}"
            )
        lines = [
            headline,
            "",
            *align([("", "Precision", "Recall", "F1", "AUC", "Rows"), *shown, mean], gap=2),
        ]
        if len(rows) <= MAX_PRINTED_MATRIX:
            names = [row[0] for row in rows]
            counts = [(name, *(f"{n:,}" for n in row)) for name, row in zip(names, self.confusion)]
            lines += ["", *align([("Actual \\ predicted", *names), *counts], gap=2)]
        return lines

    def _notes(self) -> list[str]:
        notes = []
        if unseen := self._scores.unseen:
            count = counted(self.confusion[-len(unseen) :].sum(), "row")
            notes.append(f"Training lacked {listed([*map(level_text, unseen)])}; counted as wrong: {count}.")
        if np.isnan([self._scores.precision, self._scores.recall]).any():
            notes.append("A class that is never predicted has no precision, and an absent one no recall.")
        if not self.roc:
            notes.append("AUC is undefined, because all rows are of one class.")
        return notes
