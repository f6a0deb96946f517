"""The scores that `compare` can judge by, each with how far every row moves it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from nearfit.arrays import Floats, Ints
from nearfit.errors import bad_value, choose
from nearfit.validation.metrics import brier_scores, chances_of, log_losses
from nearfit.validation.truth import Truth

ScoreName = Literal["rmse", "mae", "brier", "log_loss", "error", "auc"]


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


def _mean(losses: np.ndarray, weights: Floats) -> Measured:
    mean = float(weights @ losses)
    return Measured(mean, weights * (losses - mean))


def _residuals(entry: Entry) -> Floats:
    return (entry.predicted - entry.truth.values)[:, 0]


def _rmse(entry: Entry) -> Measured:
    mse, influences = _mean(_residuals(entry) ** 2, entry.weights)
    return Measured(mse**0.5, influences / (2 * mse**0.5 or 1))


def _auc(entry: Entry) -> Measured:
    """The mean over the classes of each against the rest, with DeLong's influences."""
    labels, weights = entry.truth.labels, entry.weights
    strata = [np.flatnonzero(entry.strata == stratum) for stratum in np.unique(entry.strata)]
    present, total, influences, count = np.unique(labels[weights > 0]), 0.0, np.zeros(len(labels)), 0
    for label in present:
        chances, (won, met) = chances_of(label, entry.predicted), np.zeros((2, len(labels)))
        for rows in strata:
            won[rows], met[rows] = _pairs_in_order(chances[rows], labels[rows] == label, weights[rows])
        if pairs := float(weights @ met):  # each is counted from both its ends
            auc = float(weights @ won) / pairs
            total, count = total + auc, count + 1
            influences += 2 * weights * (won - auc * met) / pairs
    return Measured(total / count, influences / count) if count else Measured(np.nan, influences)


def _pairs_in_order(chances: Floats, is_it: np.ndarray, weights: Floats) -> tuple[Floats, Floats]:
    """For each row, the weight of the other side that it is rightly ranked against, and of all that side."""
    ranks = np.unique(chances, return_inverse=True)[1]
    ones, others = (np.bincount(ranks, weights * side) for side in (is_it, ~is_it))
    below, above = np.cumsum(others) - others / 2, ones.sum() - np.cumsum(ones) + ones / 2
    return np.where(is_it, below[ranks], above[ranks]), np.where(is_it, others.sum(), ones.sum())


MEASURES = {
    "rmse": Measure("RMSE", _rmse, False),
    "mae": Measure("MAE", lambda e: _mean(np.abs(_residuals(e)), e.weights), False),
    "brier": Measure(
        "Brier score", lambda e: _mean(brier_scores(e.truth.labels, e.predicted), e.weights), True, 2
    ),
    "error": Measure(
        "error rate", lambda e: _mean(e.truth.labels != e.chosen, e.weights), True, 1, is_percent=True
    ),
    "log_loss": Measure(
        "log loss", lambda e: _mean(log_losses(e.truth.labels, e.predicted), e.weights), True
    ),
    "auc": Measure("AUC", _auc, True, 1, is_gain=True),
}
