"""`compare`, and its result."""

import os
from collections.abc import Mapping
from dataclasses import astuple
from itertools import combinations
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

from threadpoolctl import threadpool_limits

from nearfit.api.bars import working
from nearfit.api.display import Result
from nearfit.api.rows import open_rows
from nearfit.data.reading import learn_encoder, learn_response, read_responses
from nearfit.errors import bad_value, choose
from nearfit.io.inputs import as_table
from nearfit.models.fitting import in_metric_order
from nearfit.models.settings import Settings
from nearfit.runtime.threads import thread_count
from nearfit.tables.layout import align, harmless
from nearfit.tables.table import Table, to_frame
from nearfit.validation import splits, verdict
from nearfit.validation.contest import Contest, Contestants, on_splits, on_test_table
from nearfit.validation.formulas import for_contest
from nearfit.validation.standings import LEVEL, standings_of
from nearfit.validation.truth import kinds_to_read

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_FROM_BEST = ("difference", "difference_se", "difference_lower", "difference_upper")
_PAIR = ("model", "other", "difference", "se", "lower", "upper")


def compare(
    formula: str,
    data: Any,
    folds: int = 10,
    groups: str | None = None,
    test: Any = None,
    *,
    k: Any = None,
    weights: Any = None,
    aggregate: Any = None,
    metric: Any = None,
    scale: bool | str = "auto",
    ties: str = "share",
    tie_break: str = "nearest",
    class_weight: Any = None,
    sample_weight: str | None = None,
    task: str | None = None,
    max_scored: int | None = 50_000,
    random_state: Any = None,
    n_jobs: int | None = None,
    progress: bool = False,
) -> "Comparison":
    """Score a constant guess, the linear or logistic model, textbook KNN and automatic KNN on unseen rows.

    All four get the same shuffled folds, and learn everything afresh in each. `test`, a table or a share of
    the rows, takes the place of folds. Folds stop once `max_scored` rows are scored. The options from `k` to
    `tie_break` are the textbook method's, as in `knn`. Class and row weights count in every fit, and in
    the errors.
    """
    if not (max_scored is None or (isinstance(max_scored, Integral) and max_scored > 0)):
        raise bad_value("max_scored", max_scored, "is not a number of rows. Choose 1 or more.")
    k = "auto" if k is None else k
    settings = Settings.read(
        k, weights, aggregate, metric, scale, ties, tie_break, class_weight, random_state
    )
    with working(n_jobs, progress), threadpool_limits(n_jobs and thread_count()):
        whole = read_contest(formula, as_table(data), settings, task, sample_weight, groups)
        encoder, response = whole.encoder, whole.encoder.response
        if test is None:
            contest = on_splits(
                whole, splits.cross_validation(whole.splitter, folds, settings.seed), max_scored
            )
        elif isinstance(test, Real):
            contest = on_splits(whole, splits.hold_out(whole.splitter, float(test), settings.seed))
        else:
            kinds = kinds_to_read(dict(encoder.kinds), response.variables, response.classes)
            contest = on_test_table(whole, as_table(test, kinds))
        return Comparison(contest, n_jobs)


def read_contest(
    formula: str,
    table: Table,
    settings: Settings,
    task: str | None = None,
    sample_weight: str | None = None,
    groups: str | None = None,
) -> Contestants:
    terms, draft, source = open_rows(formula, table, sample_weight, groups)
    terms, draft = for_contest(terms, learn_response(draft, source, task, settings.is_aggregated), table)
    encoder, source = learn_encoder(*read_responses(in_metric_order(draft, settings.metric), source))
    return Contestants(encoder, source.rows, terms, settings)


class Comparison(Result):
    """`errors` gives each model's `measure`, RMSE or error rate. `best` has the lowest, perhaps by chance."""

    def __init__(self, contest: Contest, n_jobs: int | None) -> None:
        self._contest, self._standings, self._n_jobs = contest, standings_of(contest), n_jobs
        self._library = contest.whole.rows.table.library
        self.formula, self.n = contest.whole.encoder.formula, len(contest.weights)
        self.task = "classification" if contest.truth.classes else "regression"
        self.measure, self.best = self._standings.measure, self._standings.best
        self.errors = {model: error.value for model, error in self._standings.errors.items()}
        self.verdict = verdict.verdict(contest, self._standings)

    def beats(self, winner: str, loser: str) -> bool:
        """Whether the first model's error is lower by more than chance would explain."""
        for model in (winner, loser):
            choose("model", model, self.errors)
        return self._standings.beats(winner, loser)

    def table(self) -> Any:
        """By model: error, se, lower and upper; the same for its difference from the best; more metrics."""
        return to_frame(_columns(self._models()), self._library)

    def differences(self) -> Any:
        """By pair: model, other, difference (the first's error less the other's), se, lower and upper."""
        return to_frame(_columns(self._pairs()), self._library)

    def predictions(self) -> Any:
        """For each scored row: row, actual, and each model's prediction, made without that row."""
        truth, order = self._contest.truth, self._contest.truth.rows.argsort()
        columns = {"row": truth.rows[order], "actual": truth.column(truth.values[order, 0])}
        for model, predicted in self._contest.predictions.items():
            values = predicted.argmax(axis=1) if truth.classes else predicted[:, 0]
            columns[model] = truth.column(values[order])
        return to_frame(columns, self._library)

    def plot(self, path: str | os.PathLike[str] | None = None) -> "Figure":
        """The errors, and the predictions of the linear model and the better KNN against the truth."""
        from nearfit.presentation.plots.comparison import plot_comparison

        return plot_comparison(self._standings, self.verdict, path)

    def report(self, path: str | os.PathLike[str], progress: bool = False) -> None:
        """Write one self-contained HTML page. For it, the models are fitted once more, to all the rows."""
        from nearfit.presentation.report import write_report

        with working(self._n_jobs, progress):
            write_report(self._contest, self._standings, path)

    def _models(self) -> list[dict[str, Any]]:
        standings = self._standings
        return [
            {"model": model}
            | dict(zip(("error", "se", "lower", "upper"), astuple(error)))
            | dict(zip(_FROM_BEST, astuple(standings.differences[model, self.best])))
            | verdict.other_metrics(standings.scores[model])
            for model, error in standings.errors.items()
        ]

    def _pairs(self) -> list[dict[str, Any]]:
        return [
            dict(zip(_PAIR, (model, other, *astuple(self._standings.differences[model, other]))))
            for other, model in combinations(self.errors, 2)
        ]

    def _text(self) -> str:
        board = align(verdict.scoreboard(self._standings), gap=2)
        head = map(harmless, [self.verdict, "", self.formula, verdict.method(self._contest)])
        notes = map(harmless, verdict.notes(self._contest))
        return "\n".join([*head, *(f"  {line}" for line in board), *notes])

    def _facts(self) -> Mapping[str, Any]:
        facts = {name: getattr(self, name) for name in ("verdict", "formula", "task", "measure", "best", "n")}
        return facts | {
            "method": verdict.method(self._contest),
            "level": LEVEL,
            "models": self._models(),
            "differences": self._pairs(),
            "notes": verdict.notes(self._contest),
        }


def _columns(rows: list[dict[str, Any]]) -> dict[str, list]:
    return {name: [row[name] for row in rows] for name in rows[0]}
