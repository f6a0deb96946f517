"""Each model's error in a contest, and each pair's difference, with their uncertainty."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from nearfit.arrays import Floats, Ints
from nearfit.validation.contest import Contest
from nearfit.validation.metrics import Scores, score
from nearfit.validation.truth import Truth

LEVEL = 0.95
MIN_UNITS = 6  # with fewer, even a model that wins on every one does so by chance over 5% of the time
_TINY = 1e-300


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


class _Error(NamedTuple):
    value: float
    influences: np.ndarray  # how far each row or group moves it


@dataclass(frozen=True)
class _Rates:
    """Student's intervals, for error rates."""

    n_units: int
    widening: float

    def error(self, error: _Error) -> Estimate:
        lower, upper = np.clip(error.value + self._reach(error.influences), 0, 1).tolist()
        return Estimate(error.value, self._se(error.influences), lower, upper)

    def difference(self, a: _Error, b: _Error) -> Estimate:
        lower, upper = np.clip(a.value - b.value + self._reach(a.influences - b.influences), -1, 1).tolist()
        return Estimate(a.value - b.value, self._se(a.influences - b.influences), lower, upper)

    def _se(self, influences: Floats) -> float:
        if self.n_units < MIN_UNITS:
            return np.nan
        return float(np.sqrt(self.widening * self.n_units / (self.n_units - 1) * (influences @ influences)))

    def _reach(self, influences: Floats) -> Floats:
        return self._se(influences) * stdtrit(self.n_units - 1, (1 + LEVEL) / 2) * np.array([-1, 1])


class _Roots(_Rates):
    """The same for the logarithms of RMSEs.

    A few rows can make up most of an RMSE. Its plain interval then reaches zero, and not even a perfect
    model would be seen to beat it.
    """

    def error(self, error: _Error) -> Estimate:
        lower, upper = (error.value * np.exp(self._reach(_relative(error)))).tolist()
        return Estimate(error.value, self._se(error.influences), lower, upper)

    def difference(self, a: _Error, b: _Error) -> Estimate:
        """a − b is (a + b)·tanh(log(a/b)/2). Both factors are uncertain, but only the ratio sets the sign."""
        total = self.error(_Error(a.value + b.value, a.influences + b.influences))
        log_ratio = np.log(a.value or _TINY) - np.log(b.value or _TINY)
        contrasts = np.tanh((log_ratio + self._reach(_relative(a) - _relative(b))) / 2)
        corners = np.outer([total.lower, total.upper], contrasts)
        se = self._se(a.influences - b.influences)
        return Estimate(a.value - b.value, se, float(corners.min()), float(corners.max()))


def standings_of(contest: Contest) -> Standings:
    truth, weights = contest.truth, contest.weights / contest.weights.sum()
    units = np.arange(len(weights))
    if contest.groups is not None:
        units = np.unique(contest.groups, return_inverse=True)[1]
    n_units = int(np.count_nonzero(np.bincount(units, weights)))
    # Another split would also change the rows that are learned from, which the spread of the scored rows
    # does not show. The correction is Nadeau and Bengio's; with ten folds it widens an interval by 45%.
    widening = 1 + len(weights) / contest.n_learned * (contest.n_folds > 0)
    intervals = (_Rates if truth.classes else _Roots)(n_units, widening)
    errors = {model: _error(truth, values, weights, units) for model, values in contest.predictions.items()}
    return Standings(
        "error rate" if truth.classes else "RMSE",
        {model: intervals.error(error) for model, error in errors.items()},
        {(a, b): intervals.difference(errors[a], errors[b]) for a in errors for b in errors},
        {model: score(truth, values, contest.weights) for model, values in contest.predictions.items()},
        n_units,
        1e-13 * (1 if truth.classes else float(np.abs(truth.values).max())),
    )


def _error(truth: Truth, predicted: Floats, weights: Floats, units: Ints) -> _Error:
    if truth.classes:
        wrong = predicted.argmax(axis=1) != truth.labels
        rate = float(weights @ wrong)
        return _Error(rate, np.bincount(units, weights * (wrong - rate)))
    squares = (predicted - truth.values)[:, 0] ** 2
    rmse = float(np.sqrt(weights @ squares))
    return _Error(rmse, np.bincount(units, weights * (squares - rmse**2)) / (2 * rmse or 1))


def _relative(error: _Error) -> Floats:
    return error.influences / (error.value or 1)
