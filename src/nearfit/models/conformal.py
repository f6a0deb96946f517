"""Intervals and sets that cover as often as they say, from predictions that never saw their own row.

Each of n calibration rows gets a *score* for how wrong its prediction was. A new row's score is as likely to
take one rank among them as another, so with probability `level` it is no higher than the
⌈(n + 1) × level⌉-th lowest. An interval or a set holds every answer whose score would be that low.

    for a number   score = |target − prediction| / the local spread (see `spread.py`)
    for a class    score = minus its probability; if classes are ordered, the probability on the median's side

That holds for new rows like the calibration rows. `doubt.py` widens the answer for those that are not.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from nearfit.arrays import Bools, Floats, Ints
from nearfit.data.dataset import Dataset
from nearfit.data.splitter import Splitter, periods
from nearfit.errors import NearfitError, bad_value, typed
from nearfit.models.decisions import ROUNDING, median_class
from nearfit.models.horizon import ErrorGrowth, Timing
from nearfit.models.spread import Spread
from nearfit.models.tuning import tie_width
from nearfit.neighbors.method import Method
from nearfit.neighbors.transform import Transform

CALIBRATION_ROWS = 4000
FEWEST_ROWS = 3
_FEWEST_IF_DEAR = 500  # calibration rows, where ties make each prediction dear
_CALIBRATION_SLOTS = 5e6  # equal rows that cannot be merged are all weighed afresh for each row
_PREDICTION_ROUNDING = 2.0**-46  # of a prediction: the mean of equal targets is not quite their value
_PERIODS, _STANDARD_ERRORS = 8, 2.0  # for the allowance for misses that cluster in time
_STEP = 1e-6  # the score of one more class away from the median
_LEAST_SURE = 0.25  # the share of rows, with the lowest top probability, that must be covered by themselves


@dataclass(frozen=True, eq=False)
class Calibration:
    """The predictions, or class probabilities, for some training rows that were held out."""

    rows: Dataset
    predictions: Floats
    transform: Transform | None = None  # under which near rows are taken to have like errors
    by_columns: bool = True  # whether the spread has an effect for each column; before format 3 it had not
    timing: Timing | None = None  # if errors may grow with the horizon

    def margins(
        self,
        queries: Floats,
        predictions: Floats,
        times: Floats | None,
        level: float,
        allows_for_time: bool = True,
    ) -> Floats:
        """Return how far from its prediction the truth may be, as (query, target)."""
        rank = self.rank(level)
        if allows_for_time and self.rows.times is not None:
            rank = min(len(self.rows) - 1, rank + self._allowance_for_time(rank))
        limit = np.partition(self._number_scores, rank, axis=0)[rank]
        rounding = _PREDICTION_ROUNDING * np.abs(predictions)
        return self._spread_at(queries, predictions, times) * limit + rounding

    def offsets(
        self, queries: Floats, predictions: Floats, times: Floats | None, probabilities: Sequence[float]
    ) -> Floats:
        """Return what to add to a prediction for each of its quantiles, as (query, target, probability)."""
        signs = np.sign(self.rows.targets - self.predictions)
        ascending = np.sort(signs * self._number_scores, axis=0)
        # A quantile in the lower half is ranked from the top, so that both tails err on the safe side.
        ranks = [self.rank(p) if p >= 0.5 else len(ascending) - 1 - self.rank(1 - p) for p in probabilities]
        return self._spread_at(queries, predictions, times)[..., None] * ascending[ranks].T

    def highest_scores(
        self, probabilities: Floats, order: Sequence[int], level: float, by_class: bool
    ) -> Floats:
        """Return the highest score that a set admits, as (query, class)."""
        labels = self.rows.labels
        scores = true_class_scores(labels, order, self.predictions)[:, 0]
        overall = np.sort(scores)[self.rank(level)]
        if not by_class:
            return np.full(probabilities.shape, overall)

        # Classes with too few rows for a limit of their own share one.
        sizes = np.bincount(labels, minlength=self.predictions.shape[1])
        is_rare = np.array([conformal_rank(level, size) >= size for size in sizes.tolist()])
        by_label = np.full(len(sizes), _limit(scores[is_rare[labels]], level, overall))
        for label in np.flatnonzero(~is_rare):
            by_label[label] = _limit(scores[labels == label], level, overall)

        # On average, the sure rows would make up for the misses among the least sure.
        sureness = self.predictions.max(axis=1)
        unsure = np.quantile(sureness, _LEAST_SURE) + ROUNDING
        if_unsure = _limit(scores[sureness <= unsure], level, overall)
        return np.maximum(
            by_label, np.where(probabilities.max(axis=1) <= unsure, if_unsure, -np.inf)[:, None]
        )

    def rank(self, level: Any) -> int:
        """Return which of the sorted scores is the limit, or refuse a level that the rows cannot support."""
        if not (isinstance(level, Real) and 0 < float(level) < 1):
            raise bad_value("level", level, "is not a probability. Choose one between 0 and 1, such as 0.9.")
        share, n = float(level), len(self.rows)
        needed = max(FEWEST_ROWS, math.ceil(share / (1 - share) - 1e-6))
        if n < needed:
            raise NearfitError(
                f"{typed('level', share)} needs at least {needed:,} rows to calibrate on, and this model has "
                f"{n:,}. Choose a lower level, or supply more rows.",
                option="level",
            )
        return min(conformal_rank(share, n), n - 1)

    def _allowance_for_time(self, rank: int) -> int:
        """Return how many ranks to add because misses cluster in time.

        The next period is then less certain than so many independent rows would suggest.
        """
        times, scores = np.asarray(self.rows.times), self._number_scores
        misses = (scores > np.partition(scores, rank, axis=0)[rank]).mean(axis=1)
        misses -= misses.mean()
        excess_variance = (np.bincount(periods(times, _PERIODS), misses) ** 2).sum() - misses @ misses
        return int(min(_STANDARD_ERRORS * math.sqrt(max(excess_variance, 0)), 0.8 * (len(times) - 1 - rank)))

    @cached_property
    def _growth(self) -> ErrorGrowth | None:
        if self.timing is None or self.rows.times is None:
            return None
        return ErrorGrowth(self.rows, self.predictions, self.timing)

    @cached_property
    def _errors(self) -> Floats:
        """The sizes of the errors, as if all were made at one horizon."""
        errors = np.abs(self.rows.targets - self.predictions)
        return errors / self._growth.of_rows if self._growth else errors

    @cached_property
    def _spread(self) -> Spread:
        errors = self._growth.within_stretches(self._errors) if self._growth else self._errors
        return Spread(self.rows, self.predictions, errors, self.transform, self.by_columns)

    def _spread_at(self, queries: Floats, predictions: Floats, times: Floats | None) -> Floats:
        spread = self._spread.at(queries, predictions)
        return spread * self._growth.at(times, predictions) if self._growth else spread

    @cached_property
    def _number_scores(self) -> Floats:
        spread = self._spread.of_rows
        return np.divide(self._errors, spread, out=np.zeros_like(spread), where=spread > 0)

    def __getstate__(self) -> dict:
        return {field.name: getattr(self, field.name) for field in fields(self)}  # without what is cached


def calibrate(method: Method, splitter: Splitter) -> Calibration:
    """Calibrate by leaving rows out, which suits a method that learned next to nothing from any one row."""
    source = splitter.source
    if len(source) < FEWEST_ROWS:  # too few for any level
        rows = source.sample(FEWEST_ROWS)
        return Calibration(rows, rows.outcomes, method.transform)
    affordable = _CALIBRATION_SLOTS / tie_width(source, method.reach)
    trials = splitter.trials(int(np.clip(affordable, _FEWEST_IF_DEAR, CALIBRATION_ROWS)))
    predictions = [method.predict(others, scored.matrix, own).values for others, scored, own in trials]
    rows = Dataset.joined([trial.scored for trial in trials])
    order = rows.content_order.rows
    return Calibration(
        rows.take(order), np.concatenate(predictions)[order], method.transform, timing=Timing.of(splitter)
    )


def conformal_rank(level: float, n: int) -> int:
    """Return which of n sorted scores a new one stays within with probability `level`, or n if none is."""
    return max(math.ceil((n + 1) * level - 1e-9), 1) - 1


def class_scores(probabilities: Floats, order: Sequence[int]) -> Floats:
    """Return the score that each class would have if it were the true one."""
    if not order:
        return -probabilities
    ranked = probabilities[:, order]
    up_to = ranked.cumsum(axis=1)
    ranks = np.argsort(order)
    steps = np.arange(len(order)) - ranks[median_class(probabilities, order), None]
    on_medians_side = np.where(steps > 0, up_to - ranked, (1 - up_to) * (steps < 0))
    return (on_medians_side + _STEP * np.abs(steps))[:, ranks]


def true_class_scores(labels: Ints, order: Sequence[int], probabilities: Floats) -> Floats:
    """Return the score of each row's true class, as one column."""
    return np.take_along_axis(class_scores(probabilities, order), labels[:, None], axis=1)


def sets_within(probabilities: Floats, order: Sequence[int], highest: Floats) -> Bools:
    """Return the classes that score no higher than `highest`, and always the predicted one.

    Ordered classes make a run, with no class missing in between.
    """
    scores = class_scores(probabilities, order)
    members = scores <= np.maximum(highest + ROUNDING, scores.min(axis=1, keepdims=True))
    if order:
        ranked = members[:, order]
        has_lower = ranked.cumsum(axis=1) > 0
        has_higher = ranked[:, ::-1].cumsum(axis=1)[:, ::-1] > 0
        members[:, order] = has_lower & has_higher
    return members


def _limit(scores: Floats, level: float, overall: float) -> float:
    """Return the conformal limit. With too few scores, it admits them all and is no less than `overall`."""
    rank = conformal_rank(level, len(scores))
    return np.sort(scores)[rank] if rank < len(scores) else scores.max(initial=overall)
