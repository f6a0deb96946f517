"""Each model's score in a comparison, and each pair's difference, with their uncertainty."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from nearfit.arrays import Floats
from nearfit.errors import bad_value
from nearfit.validation.comparison import MIN_UNITS, HeldOutPredictions
from nearfit.validation.metrics import (
    MEASURES,
    Decisions,
    Entry,
    Measure,
    Measured,
    Scores,
    score,
    scores_for,
)

LEVEL = 0.95
_TINY = 1e-300


@dataclass(frozen=True)
class Estimate:
    """A score or a difference, with its uncertainty.

    The limits are NaN when there are too few rows or groups to tell.
    """

    value: float
    se: float
    lower: float
    upper: float


@dataclass(frozen=True, eq=False)
class Ranking:
    measure: Measure
    errors: dict[str, Estimate]  # by that measure
    differences: dict[tuple[str, str], Estimate]  # the first's error less the second's, on the same rows
    measured: dict[str, dict[str, float]]  # by model, every measure that suits the task
    scores: dict[str, Scores]
    n_units: int  # groups or periods, or else rows
    rounding: float  # a difference that means nothing

    @property
    def ranked(self) -> list[str]:
        """The models from best to worst. Among equals, the simpler comes first."""
        sign = -1 if self.measure.is_gain else 1
        losses = {model: sign * error.value for model, error in self.errors.items()}
        return sorted(losses, key=lambda model: max(losses[model], min(losses.values()) + self.rounding))

    @property
    def best(self) -> str:
        return self.ranked[0]

    @property
    def finalists(self) -> tuple[str, str]:
        """The linear or logistic model, and the better KNN."""
        linear = "linear" if "linear" in self.errors else "logistic"
        return linear, min("textbook", "automatic", key=self.ranked.index)

    def lead(self, winner: str, loser: str) -> Estimate:
        return self.differences[(winner, loser) if self.measure.is_gain else (loser, winner)]

    def beats(self, winner: str, loser: str) -> bool:
        return self.lead(winner, loser).lower > self.rounding


@dataclass(frozen=True)
class _Bounded:
    """Student's intervals, for scores that have a bound."""

    n_units: int
    widening: float
    highest: float

    def error(self, error: Measured) -> Estimate:
        lower, upper = np.clip(error.value + self._reach(error.influences), 0, self.highest).tolist()
        return Estimate(error.value, self._se(error.influences), lower, upper)

    def difference(self, a: Measured, b: Measured) -> Estimate:
        ends = a.value - b.value + self._reach(a.influences - b.influences)
        lower, upper = np.clip(ends, -self.highest, self.highest).tolist()
        return Estimate(a.value - b.value, self._se(a.influences - b.influences), lower, upper)

    def _se(self, influences: Floats) -> float:
        if self.n_units < MIN_UNITS:
            return np.nan
        return float(np.sqrt(self.widening * self.n_units / (self.n_units - 1) * (influences @ influences)))

    def _reach(self, influences: Floats) -> Floats:
        return self._se(influences) * stdtrit(self.n_units - 1, (1 + LEVEL) / 2) * np.array([-1, 1])


class _Ratios(_Bounded):
    """Student's intervals for the logarithms of scores that have no bound.

    A few rows can make up most of an RMSE. Its plain interval then reaches zero, and not even a perfect
    model would be seen to beat it.
    """

    def error(self, error: Measured) -> Estimate:
        lower, upper = (error.value * np.exp(self._reach(_relative(error)))).tolist()
        return Estimate(error.value, self._se(error.influences), lower, upper)

    def difference(self, a: Measured, b: Measured) -> Estimate:
        """Estimate a − b as (a + b)·tanh(log(a/b)/2).

        Both factors are uncertain, but only the ratio sets the sign.
        """
        total = self.error(Measured(a.value + b.value, a.influences + b.influences))
        log_ratio = np.log(a.value or _TINY) - np.log(b.value or _TINY)
        contrasts = np.tanh((log_ratio + self._reach(_relative(a) - _relative(b))) / 2)
        corners = np.outer([total.lower, total.upper], contrasts)
        se = self._se(a.influences - b.influences)
        return Estimate(a.value - b.value, se, float(corners.min()), float(corners.max()))


def rank_models(held_out: HeldOutPredictions) -> Ranking:
    truth = held_out.truth
    weights = held_out.weights / held_out.weights.sum()
    units = np.arange(len(weights))
    if held_out.units is not None:
        units = np.unique(held_out.units, return_inverse=True)[1]
    n_units = int(np.count_nonzero(np.bincount(units, weights)))
    # Another split would also change the rows that are learned from, which the spread of the scored rows
    # does not show. The correction is Nadeau and Bengio's; with ten folds it widens an interval by 45%.
    widening = 1 + len(weights) / held_out.n_learned * (held_out.n_folds > 0)
    name = held_out.whole.score
    values = {}
    errors = {}
    scores = {
        model: score(truth, each, _decisions(held_out, model), held_out.weights)
        for model, each in held_out.predictions.items()
    }
    for model, predicted in held_out.predictions.items():
        entry = Entry(truth, predicted, held_out.chosen.get(model), weights, held_out.strata)
        measured = {other: MEASURES[other].of(entry) for other in scores_for(bool(truth.classes))}
        values[model] = {other: each.value for other, each in measured.items()}
        value, influences = measured[name]
        errors[model] = Measured(value, np.bincount(units, influences).astype(float))
        if np.isnan(value):
            raise bad_value(
                "score", name, "needs scored rows of two classes. Score more rows, or choose another."
            )
    measure = MEASURES[name]
    intervals = (_Ratios if np.isinf(measure.highest) else _Bounded)(n_units, widening, measure.highest)
    return Ranking(
        measure,
        {model: intervals.error(error) for model, error in errors.items()},
        {(a, b): intervals.difference(errors[a], errors[b]) for a in errors for b in errors},
        values,
        scores,
        n_units,
        1e-13 * (1 if truth.classes else float(np.abs(truth.values).max())),
    )


def _decisions(held_out: HeldOutPredictions, model: str) -> Decisions | None:
    return Decisions(held_out.chosen[model], held_out.whole.positive) if held_out.chosen else None


def _relative(error: Measured) -> Floats:
    return error.influences / (error.value or 1)
