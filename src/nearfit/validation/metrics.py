"""How well predictions match the truth. NaN marks a metric that is undefined.

`score` gives all that `evaluate` reports, by scikit-learn's metrics. The `MEASURES` are those that `compare`
can judge by. Each also gives every row's influence on it, from which its standard error follows.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import betaincinv
from sklearn import metrics

from nearfit.arrays import Bools, Floats, Ints
from nearfit.errors import NearfitError, bad_value, choose, row_number
from nearfit.tables.columns import Label
from nearfit.validation.ratios import RatioStudy, ratio_study
from nearfit.validation.smoothing import Curve
from nearfit.validation.truth import Truth

LEAST_PROBABILITY = float(np.finfo(float).eps)  # scikit-learn's, which keeps a log loss finite
_BINS = 10
_ROWS_IN_A_BIN = 20

ScoreName = Literal["rmse", "mae", "brier", "log_loss", "error", "auc"]


class Decisions(NamedTuple):
    """The classes that were chosen from probabilities, with the positive class and any costs."""

    chosen: Ints
    positive: int | None
    costs: Floats | None = None  # (actual, predicted), among the classes of training

    def take(self, rows: Ints) -> "Decisions":
        return self._replace(chosen=self.chosen[rows])


class Reliability(NamedTuple):
    """The mean probability in each bin of like probabilities, and how often it came true, with 95% limits."""

    given: Floats
    observed: Floats
    lower: Floats
    upper: Floats


@dataclass(frozen=True, eq=False)
class NumberScores:
    """The metrics of predicted numbers. Each metric has an entry for each target."""

    targets: tuple[str, ...]
    actual: Floats
    predicted: Floats
    mse: Floats
    rmse: Floats
    mae: Floats
    r2: Floats
    mape: Floats  # as a fraction
    n_zeros: Ints
    originals: dict[str, str]  # the column of each target that is a log or a root
    ratios: RatioStudy | None  # of the columns' own amounts, if all of those are positive


@dataclass(frozen=True, eq=False)
class ClassScores:
    """The metrics of predicted classes.

    Each array of metrics has an entry for each of `classes`, and is computed when it is first needed.
    """

    truth: Truth
    probabilities: Floats
    decisions: Decisions
    weights: Floats

    @cached_property
    def classes(self) -> tuple[Label, ...]:
        """The classes that occur, are predicted or are positive."""
        return tuple(self.truth.classes[label] for label in self._present)

    @property
    def unseen(self) -> tuple[Label, ...]:
        return self.truth.classes[self.probabilities.shape[1] :]

    @property
    def positive(self) -> Label | None:
        return None if self.decisions.positive is None else self.truth.classes[self.decisions.positive]

    @cached_property
    def confusion(self) -> Ints:
        """The counts of rows, by actual and then predicted class."""
        count = len(self._present)
        actual, chosen = np.searchsorted(self._present, [self.truth.labels, self.decisions.chosen])
        return np.bincount(actual * count + chosen, minlength=count**2).reshape(count, count)

    @property
    def accuracy(self) -> float:
        return self._mean(self.truth.labels == self.decisions.chosen)

    @property
    def log_loss(self) -> float:
        return self._mean(log_losses(self.truth.labels, self.probabilities))

    @property
    def brier(self) -> float:
        return self._mean(brier_scores(self.truth.labels, self.probabilities))

    @property
    def cost(self) -> float:
        if (costs := self.decisions.costs) is None:
            return 1 - self.accuracy
        every = np.pad(costs, ((0, len(self.unseen)), (0, 0)), constant_values=1)
        return self._mean(every[self.truth.labels, self.decisions.chosen])

    @property
    def n_ruled_out(self) -> int:
        """The number of rows whose class had probability 0."""
        return int((_given_to(self.truth.labels, self.probabilities) < LEAST_PROBABILITY).sum())

    @cached_property
    def by_class(self) -> dict[str, Floats]:
        *rates, _ = metrics.precision_recall_fscore_support(
            self.truth.labels,
            self.decisions.chosen,
            labels=self._present,
            sample_weight=self.weights,
            zero_division=np.nan,
        )
        roc = self.roc
        pr = self.precision_recall
        return dict(zip(("precision", "recall", "f1"), rates)) | {
            "auc": np.array([metrics.auc(*roc[c]) if c in roc else np.nan for c in self.classes]),
            "pr_auc": np.array([_area_of_steps(*pr[c]) if c in pr else np.nan for c in self.classes]),
        }

    @property
    def means(self) -> dict[str, float]:
        """The plain mean of each metric over the classes.

        As in scikit-learn, an undefined precision or recall counts as 0.
        """
        means = {}
        for name, values in self.by_class.items():
            if name.endswith("auc"):
                means[name] = float(np.nanmean(values)) if self.roc else np.nan
            else:
                means[name] = float(np.nan_to_num(values).mean())
        return means

    @property
    def overall(self) -> dict[str, float]:
        """The positive class's figures if there is one, as in scikit-learn, and otherwise the means."""
        if self.positive is None:
            return self.means
        return {name: float(each[self.classes.index(self.positive)]) for name, each in self.by_class.items()}

    @cached_property
    def roc(self) -> dict[Label, Curve]:
        """False and true positive rates of each class against the rest, where the rows have both."""
        return {
            name: Curve(*metrics.roc_curve(*self._against_rest(label), sample_weight=self.weights)[:2])
            for name, label in self._contested.items()
        }

    @cached_property
    def precision_recall(self) -> dict[Label, Curve]:
        """The recall and precision of each class against the rest, from the lowest threshold up."""
        options = {"sample_weight": self.weights, "drop_intermediate": True}
        return {
            name: Curve(*metrics.precision_recall_curve(*self._against_rest(label), **options)[1::-1])
            for name, label in self._contested.items()
        }

    @property
    def reliability(self) -> Reliability:
        """The calibration of the positive class, or else of each row's predicted one.

        Equal probabilities share a bin.
        """
        positive = self.decisions.positive
        asked = self.decisions.chosen if positive is None else np.full(len(self.weights), positive)
        given = _given_to(asked, self.probabilities)

        # Bins of equally many rows would nearly all lie at 0 when a class is rare.
        n_bins = np.clip(len(asked) // _ROWS_IN_A_BIN, 1, _BINS)
        spreads = np.sqrt(np.abs(given * (1 - given))) + 1e-3
        edges = np.quantile(given, np.arange(1, n_bins) / n_bins, weights=spreads, method="inverted_cdf")
        is_used = self.weights > 0
        _, bins, counts = np.unique(
            np.searchsorted(edges, given[is_used]), return_inverse=True, return_counts=True
        )

        weights = self.weights[is_used]
        came_true = (asked == self.truth.labels)[is_used]
        totals = np.bincount(bins, weights)
        means = np.bincount(bins, weights * given[is_used]) / totals
        shares = np.bincount(bins, weights * came_true) / totals

        # The limits are Jeffreys's.
        hits = np.clip(shares, 0, 1) * counts
        lower = betaincinv(hits + 0.5, counts - hits + 0.5, 0.025)
        upper = betaincinv(hits + 0.5, counts - hits + 0.5, 0.975)
        return Reliability(means, shares, np.minimum(lower, shares), np.maximum(upper, shares))

    @cached_property
    def _present(self) -> Ints:
        positive = [] if self.decisions.positive is None else [self.decisions.positive]
        labels = np.concatenate([self.truth.labels, self.decisions.chosen, positive])
        return np.unique(labels).astype(np.int64)

    @cached_property
    def _contested(self) -> dict[Label, int]:
        labels = np.unique(self.truth.labels[self.weights > 0]).tolist()
        return {self.truth.classes[label]: label for label in labels if len(labels) > 1}

    def _against_rest(self, label: int) -> tuple[Bools, Floats]:
        return self.truth.labels == label, probabilities_of(label, self.probabilities)

    def _mean(self, values: np.ndarray) -> float:
        return float(np.average(values, weights=self.weights))


Scores = NumberScores | ClassScores


def score(
    truth: Truth, predicted: Floats, decisions: Decisions | None, weights: Floats | None = None
) -> Scores:
    """Score predictions against the truth.

    `predicted` has a row for each of the truth's, and a column for each target or class of training.
    """
    if len(faults := np.flatnonzero(~np.isfinite(predicted).all(axis=1))):
        raise NearfitError(
            f"The prediction for test row {row_number(truth.rows[faults[0]])} is infinite. "
            "Look in that row for a huge value, the log of 0 or a division by 0, and correct or remove it."
        )
    if decisions is None:
        return _score_numbers(truth, predicted, weights)
    return ClassScores(truth, predicted, decisions, np.ones(len(predicted)) if weights is None else weights)


def log_losses(labels: Ints, probabilities: Floats) -> Floats:
    return 0.0 - np.log(np.clip(_given_to(labels, probabilities), LEAST_PROBABILITY, 1))


def brier_scores(labels: Ints, probabilities: Floats) -> Floats:
    """Return each row's squared error, summed over the classes.

    Of two classes, as is usual, only one counts.
    """
    given = _given_to(labels, probabilities)
    others = np.maximum(np.einsum("rc,rc->r", probabilities, probabilities) - given**2, 0)
    return (others + (1 - given) ** 2) / (2 if probabilities.shape[1] == 2 else 1)


def probabilities_of(label: int, probabilities: Floats) -> Floats:
    return probabilities[:, label] if label < probabilities.shape[1] else np.zeros(len(probabilities))


def _given_to(labels: Ints, probabilities: Floats) -> Floats:
    """Return the probability that each row gave to its label, which is 0 for a class that training lacked."""
    is_known = labels < probabilities.shape[1]
    return probabilities[np.arange(len(labels)), labels * is_known] * is_known


def _area_of_steps(recall: Floats, precision: Floats) -> float:
    """Return the average precision. Joining the points by lines would flatter."""
    return float(-np.diff(recall) @ precision[:-1])


def _score_numbers(truth: Truth, predicted: Floats, weights: Floats | None) -> NumberScores:
    actual = truth.values
    options = {"sample_weight": weights, "multioutput": "raw_values"}
    mse = metrics.mean_squared_error(actual, predicted, **options)
    mae = metrics.mean_absolute_error(actual, predicted, **options)
    # A percentage or a ratio of logarithms would mean nothing.
    amounts = truth.amounts(actual)
    predicted_amounts = np.nan_to_num(truth.amounts(predicted))
    ratios = ratio_study(amounts, predicted_amounts) if (amounts > 0).all() else None

    # scikit-learn makes up a value for each of these two where it has none.
    varies = np.ptp(actual, axis=0) > 0
    n_zeros = (amounts == 0).sum(axis=0)
    r2 = np.where(varies, metrics.r2_score(actual, predicted, **options) if varies.any() else 0, np.nan)
    mape = np.where(
        n_zeros, np.nan, metrics.mean_absolute_percentage_error(amounts, predicted_amounts, **options)
    )
    originals = {name: inverse.column for name, inverse in zip(truth.names, truth.inverses) if inverse}
    rmse = np.sqrt(mse)
    return NumberScores(truth.names, actual, predicted, mse, rmse, mae, r2, mape, n_zeros, originals, ratios)


class Entry(NamedTuple):
    """One model's answers for the scored rows."""

    truth: Truth
    predicted: Floats
    chosen: Ints | None  # for classes
    weights: Floats  # which add up to 1
    strata: Ints  # only rows of one stratum are ranked against each other


class Measured(NamedTuple):
    value: float
    influences: Floats  # the first-order change in it that each row, or group of rows, accounts for


@dataclass(frozen=True)
class Measure:
    title: str
    of: Callable[[Entry], Measured]
    is_for_classes: bool
    highest: float = np.inf  # one with no bound is compared by ratios
    is_gain: bool = False  # more is better
    is_percent: bool = False


def read_score(score: object, has_classes: bool) -> str:
    if score is None:
        return "brier" if has_classes else "rmse"
    if choose("score", score, MEASURES).is_for_classes != has_classes:
        names = ", ".join(repr(name) for name in scores_for(has_classes))
        raise bad_value(
            "score", score, f"is not for {'classes' if has_classes else 'numbers'}. Choose from {names}."
        )
    return str(score)


def scores_for(has_classes: bool) -> list[str]:
    return [name for name, measure in MEASURES.items() if measure.is_for_classes == has_classes]


def _mean_loss(losses: np.ndarray, weights: Floats) -> Measured:
    mean = float(weights @ losses)
    return Measured(mean, weights * (losses - mean))


def _residuals(entry: Entry) -> Floats:
    return (entry.predicted - entry.truth.values)[:, 0]


def _rmse(entry: Entry) -> Measured:
    mse, influences = _mean_loss(_residuals(entry) ** 2, entry.weights)
    return Measured(mse**0.5, influences / (2 * mse**0.5 or 1))


def _auc(entry: Entry) -> Measured:
    """Return the mean AUC of each class against the rest, with DeLong's influences."""
    labels = entry.truth.labels
    weights = entry.weights
    strata = [np.flatnonzero(entry.strata == stratum) for stratum in np.unique(entry.strata)]
    present = np.unique(labels[weights > 0])
    total = 0.0
    influences = np.zeros(len(labels))
    count = 0
    for label in present:
        chances = probabilities_of(label, entry.predicted)
        (won, met) = np.zeros((2, len(labels)))
        for rows in strata:
            won[rows], met[rows] = _pairs_in_order(chances[rows], labels[rows] == label, weights[rows])
        if pairs := float(weights @ met):  # each is counted from both its ends
            auc = float(weights @ won) / pairs
            total = total + auc
            count = count + 1
            influences += 2 * weights * (won - auc * met) / pairs
    return Measured(total / count, influences / count) if count else Measured(np.nan, influences)


def _pairs_in_order(chances: Floats, is_it: np.ndarray, weights: Floats) -> tuple[Floats, Floats]:
    """Return, for each row, the weight of the other side that it is rightly ranked against, and of all that
    side.
    """
    ranks = np.unique(chances, return_inverse=True)[1]
    ones, others = (np.bincount(ranks, weights * side) for side in (is_it, ~is_it))
    below = np.cumsum(others) - others / 2
    above = ones.sum() - np.cumsum(ones) + ones / 2
    return np.where(is_it, below[ranks], above[ranks]), np.where(is_it, others.sum(), ones.sum())


MEASURES = {
    "rmse": Measure("RMSE", _rmse, False),
    "mae": Measure("MAE", lambda e: _mean_loss(np.abs(_residuals(e)), e.weights), False),
    "brier": Measure(
        "Brier score", lambda e: _mean_loss(brier_scores(e.truth.labels, e.predicted), e.weights), True, 2
    ),
    "error": Measure(
        "error rate", lambda e: _mean_loss(e.truth.labels != e.chosen, e.weights), True, 1, is_percent=True
    ),
    "log_loss": Measure(
        "log loss", lambda e: _mean_loss(log_losses(e.truth.labels, e.predicted), e.weights), True
    ),
    "auc": Measure("AUC", _auc, True, 1, is_gain=True),
}
