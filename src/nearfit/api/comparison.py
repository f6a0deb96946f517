"""`compare`, and its result."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from threadpoolctl import threadpool_limits

from nearfit.api.display import Result
from nearfit.api.rows import open_rows
from nearfit.data.restrictions import NO_RESTRICTIONS, RestrictionOptions
from nearfit.errors import choose
from nearfit.io.inputs import as_table
from nearfit.models.settings import Settings
from nearfit.options import (
    Aggregate,
    ClassWeight,
    Columns,
    Data,
    Device,
    Distance,
    FilePath,
    Frame,
    K,
    Limits,
    RandomState,
    Scale,
    Signs,
    Task,
    TieBreak,
    Ties,
    Time,
    Weights,
)
from nearfit.presentation import verdict
from nearfit.runtime.progress import working
from nearfit.runtime.threads import thread_count
from nearfit.tables.frames import to_frame
from nearfit.tables.printout import Printout
from nearfit.tables.table import Table
from nearfit.validation.comparison import (
    ComparedModels,
    HeldOutPredictions,
    compared_models,
    predict_held_out,
)
from nearfit.validation.metrics import ScoreName
from nearfit.validation.ranking import LEVEL, rank_models

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def compare(
    formula: str,
    data: Data,
    folds: int | None = None,
    groups: str | None = None,
    test: "Data | float | None" = None,
    *,
    score: ScoreName | None = None,
    time: Time = None,
    k: K | None = None,
    radius: float | None = None,
    weights: "Weights | None" = None,
    aggregate: "Aggregate | None" = None,
    metric: "Distance | None" = None,
    scale: Scale = "auto",
    ties: Ties = "share",
    tie_break: TieBreak = "nearest",
    comparables: int | None = None,
    signs: Signs | None = None,
    same: Columns | None = None,
    different: Columns | None = None,
    max_difference: Limits | None = None,
    earlier: bool | str = False,
    class_weight: ClassWeight | None = None,
    sample_weight: str | None = None,
    task: Task | None = None,
    max_scored: int | None = 50_000,
    random_state: "RandomState | None" = None,
    n_jobs: int | None = None,
    device: Device = "cpu",
    progress: bool = False,
) -> "Comparison":
    """Score a constant guess, the linear or logistic model, textbook KNN and automatic KNN on unseen rows.

    All four get the same folds, and learn everything afresh in each.

    Parameters
    ----------
    formula : str
        With one response. The linear model takes it as `lm` does.
    data : table or path
    folds : int, optional
        The default is 10 shuffled folds, or in time order 3 blocks of the later half of the rows.
    groups : str, optional
        A column whose rows are held out together, such as one patient's.
    test : table, path or float, optional
        Rows to score, or a share of the rows to hold out, in place of folds.
    score : str, optional
        "rmse" (the default) or "mae". For classes "brier" (the default), "log_loss", "error" or "auc".
    time : str or False, optional
        The column that puts the rows in time order. The default is the table's date column.
    k, radius, weights, aggregate, metric, scale, ties, tie_break
        For the textbook model, as in `knn`.
    comparables, signs
        For the automatic model, as in `knn`.
    same, different, max_difference, earlier
        For both nearest-neighbour models, as in `knn`.
    class_weight, sample_weight
        As in `knn`. They count in every fit, and in the scores.
    max_scored : int or None
        Folds stop once so many rows are scored.
    task, random_state, n_jobs, device, progress
        As in `knn`.

    Returns
    -------
    Comparison

    Examples
    --------
    >>> nf.compare("mpg ~ wt", "examples/mtcars.csv", folds=2, score="mae").beats("linear", "constant")
    True
    """
    k = "auto" if k is None and radius is None else k
    settings = Settings.read(
        k, weights, aggregate, metric, scale, ties, tie_break, class_weight, random_state, radius
    )
    automatic = Settings.read(comparables=comparables, signs=signs)
    restricting = RestrictionOptions(same, different, max_difference, earlier)
    with working(n_jobs, progress, device), threadpool_limits(n_jobs and thread_count()):
        table = as_table(data)
        whole = read_compared(formula, table, settings, task, sample_weight, groups, time, score, restricting)
        whole = replace(whole, automatic_settings=automatic)
        return Comparison(predict_held_out(whole, table, folds, test, max_scored), n_jobs, device)


def read_compared(
    formula: str,
    table: Table,
    settings: Settings,
    task: str | None = None,
    sample_weight: str | None = None,
    groups: str | None = None,
    time: Time = None,
    score: object = None,
    restricting: RestrictionOptions = NO_RESTRICTIONS,
) -> ComparedModels:
    """Read the formula against the table, for the four models of a comparison."""
    terms, draft, source = open_rows(
        formula,
        table,
        sample_weight,
        groups,
        time=time,
        with_offsets=True,
        restricting=restricting,
        keeps_text=True,
    )
    return compared_models(terms, draft, source, settings, task, score)


class Comparison(Result):
    """The result of `compare`. The models are "constant", "linear" or "logistic", "textbook" and "automatic".

    A number in time order also has "last_value", and if its rows span two seasons, "last_season".

    Attributes
    ----------
    verdict : str
        One sentence, which names a winner only if it beats all the others.
    score, measure : str
        What they were judged by: the option's value, and its name in words.
    errors : dict
        Each model's score.
    best : str
        The model with the best score, perhaps by chance.
    n : int
        The rows that were scored.

    Examples
    --------
    >>> comparison = nf.compare("mpg ~ wt", "examples/mtcars.csv", test=0.3)
    >>> comparison.measure, list(comparison.errors)
    ('RMSE', ['constant', 'linear', 'textbook', 'automatic'])
    """

    def __init__(self, held_out: HeldOutPredictions, n_jobs: int | None, device: Device = "cpu") -> None:
        self._held_out = held_out
        self._ranking = rank_models(held_out)
        self._n_jobs = n_jobs
        self._device = device
        self._library = held_out.whole.rows.table.library
        self.formula = held_out.whole.encoder.formula
        self.n = len(held_out.weights)
        self.task = "classification" if held_out.truth.classes else "regression"
        self.score = held_out.whole.score
        self.measure = self._ranking.measure.title
        self.best = self._ranking.best
        self.errors = {model: error.value for model, error in self._ranking.errors.items()}
        self.verdict = verdict.verdict(held_out, self._ranking)

    def beats(self, winner: str, loser: str) -> bool:
        """Say whether the first model's score is better by more than chance would explain.

        Examples
        --------
        >>> comparison = nf.compare("mpg ~ wt", "examples/mtcars.csv", test=0.3)
        >>> comparison.beats("constant", "linear")
        False
        """
        for model in (winner, loser):
            choose("model", model, self.errors)
        return self._ranking.beats(winner, loser)

    def table(self) -> Frame:
        """Give a row for each model.

        Returns
        -------
        table
            `error`, which is the score, with `se`, `lower` and `upper`; the same for its `difference` from
            the best; then `rmse`, `mae` and `r2`, or `brier`, `error_rate`, `log_loss`, `auc` and `f1`.

        Examples
        --------
        >>> comparison = nf.compare("mpg ~ wt", "examples/mtcars.csv", test=0.3)
        >>> comparison.table().columns[:3]
        ['model', 'error', 'se']
        """
        return to_frame(_columns(verdict.model_rows(self._ranking)), self._library)

    def differences(self) -> Frame:
        """Give a row for each pair of models. The difference is the first's score less the other's.

        Examples
        --------
        >>> comparison = nf.compare("mpg ~ wt", "examples/mtcars.csv", test=0.3)
        >>> comparison.differences().columns
        ['model', 'other', 'difference', 'se', 'lower', 'upper']
        """
        return to_frame(_columns(verdict.pair_rows(self._ranking)), self._library)

    def predictions(self) -> Frame:
        """Give each model's prediction for each scored row, made without that row.

        Examples
        --------
        >>> comparison = nf.compare("mpg ~ wt", "examples/mtcars.csv", test=0.3)
        >>> comparison.predictions().columns
        ['row', 'actual', 'constant', 'linear', 'textbook', 'automatic']
        """
        return to_frame(verdict.prediction_columns(self._held_out), self._library)

    def plot(self, path: FilePath | None = None, *, ax: "Axes | None" = None) -> "Figure":
        """Draw the scores, and the predictions of the linear model and the better KNN against the truth.

        Parameters
        ----------
        path : path, optional
            Where to save the figure, in the format that its ending names.
        ax : matplotlib Axes, optional
            It is refused, because this plot has three panels.

        Examples
        --------
        >>> comparison = nf.compare("mpg ~ wt", "examples/mtcars.csv", test=0.3)
        >>> figure = comparison.plot("comparison.png")
        """
        from nearfit.presentation.plots.scores import plot_comparison

        return plot_comparison(self._ranking, self.verdict, path, ax)

    def report(self, path: FilePath, progress: bool = False) -> None:
        """Write one self-contained HTML page. For it, the models are fitted once more, to all the rows.

        Examples
        --------
        >>> comparison = nf.compare("mpg ~ wt", "examples/mtcars.csv", test=0.3)
        >>> comparison.report("report.html")  # doctest: +SKIP
        """
        from nearfit.presentation.report import write_report

        with working(self._n_jobs, progress, self._device):
            write_report(self._held_out, self._ranking, path)

    def _printout(self) -> Printout:
        return verdict.comparison_printout(self._held_out, self._ranking)

    def _facts(self) -> Mapping[str, Any]:
        whole = self._held_out.whole
        facts = {
            name: getattr(self, name)
            for name in ("verdict", "formula", "task", "score", "measure", "best", "n")
        }
        return facts | {
            "method": verdict.method(self._held_out),
            "time": whole.encoder.response.time_column if whole.is_timed else None,
            "level": LEVEL,
            "models": verdict.model_rows(self._ranking),
            "differences": verdict.pair_rows(self._ranking),
            "notes": verdict.notes(self._held_out),
        }


def _columns(rows: list[dict[str, Any]]) -> dict[str, list]:
    return {name: [row[name] for row in rows] for name in rows[0]}
