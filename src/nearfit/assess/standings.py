"""Each model's error in a contest, and each pair's difference, with their uncertainty."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from nearfit.arrays import Floats
from nearfit.assess.contest import Contest
from nearfit.assess.metrics import Scores, score

LEVEL = 0.95
MIN_UNITS = 6  # with fewer, even a model that wins on every one does so by chance over 5% of the time


@dataclass(frozen=True)
class Estimate:
    """The limits are NaN when there are too few rows or groups to tell."""

    value: float
    se: float
    lower: float
    upper: float


@dataclass(frozen=True, eq=False)
class Standings:
    measure: str  # "RMSE" or "error rate"
    errors: dict[str, Estimate]
    differences: dict[tuple[str, str], Estimate]  # the first's error less the second's, on the same rows
    scores: dict[str, Scores]
    n_units: int  # groups, or else rows
    rounding: float  # a difference that means nothing

    @property
    def ranked(self) -> list[str]:
        """The lowest error first; among equals, the simpler model."""
        lowest = min(error.value for error in self.errors.values())
        return sorted(self.errors, key=lambda model: max(self.errors[model].value, lowest + self.rounding))

    @property
    def best(self) -> str:
        return self.ranked[0]

    @property
    def finalists(self) -> tuple[str, str]:
        """The linear or logistic model, and the better KNN."""
        _, linear, *neighbors = self.errors
        return linear, min(neighbors, key=self.ranked.index)

    def beats(self, winner: str, loser: str) -> bool:
        return self.differences[loser, winner].lower > self.rounding


def standings_of(contest: Contest) -> Standings:
    truth, weights = contest.truth, contest.weights / contest.weights.sum()
    units = np.arange(len(weights))
    if contest.groups is not None:
        units = np.unique(contest.groups, return_inverse=True)[1]
    n_units = int(np.count_nonzero(np.bincount(units, weights)))
    # Another split would also change the rows that are learned from, which the spread of the scored rows
    # does not show. The correction is Nadeau and Bengio's; with ten folds it widens an interval by 45%.
    widening = 1 + len(weights) / contest.n_learned * (contest.n_folds > 0)

    def estimate(value: float, influences: np.ndarray, limits: tuple[float, float]) -> Estimate:
        if n_units < MIN_UNITS:
            return Estimate(value, np.nan, np.nan, np.nan)
        se = float(np.sqrt(widening * n_units / (n_units - 1) * (influences @ influences)))
        margin = se * stdtrit(n_units - 1, (1 + LEVEL) / 2)
        return Estimate(value, se, *np.clip([value - margin, value + margin], *limits).tolist())

    values, influences = {}, {}
    for model, predicted in contest.predictions.items():
        values[model], by_row = _error(contest, predicted, weights)
        influences[model] = np.bincount(units, by_row)
    top = 1 if truth.classes else np.inf
    return Standings(
        "error rate" if truth.classes else "RMSE",
        {model: estimate(values[model], influences[model], (0, top)) for model in values},
        {
            (a, b): estimate(values[a] - values[b], influences[a] - influences[b], (-top, top))
            for a in values
            for b in values
        },
        {model: score(truth, predicted, contest.weights) for model, predicted in contest.predictions.items()},
        n_units,
        1e-13 * (1 if truth.classes else float(np.abs(truth.values).max())),
    )


def _error(contest: Contest, predicted: Floats, weights: Floats) -> tuple[float, Floats]:
    """The error, and how far each row moves it."""
    if contest.truth.classes:
        wrong = predicted.argmax(axis=1) != contest.truth.labels
        rate = float(weights @ wrong)
        return rate, weights * (wrong - rate)
    squares = (predicted - contest.truth.values)[:, 0] ** 2
    rmse = float(np.sqrt(weights @ squares))
    return rmse, weights * (squares - rmse**2) / (2 * rmse or 1)
