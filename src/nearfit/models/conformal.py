"""Intervals and sets that cover as often as they say, from predictions that never saw their own row."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from nearfit.arrays import Floats
from nearfit.data.dataset import Dataset
from nearfit.data.folds import periods
from nearfit.data.source import InMemory
from nearfit.data.splitter import Splitter
from nearfit.errors import NearfitError, bad_value, typed
from nearfit.models.textbook import TextbookMethod
from nearfit.models.tuning import tie_width
from nearfit.neighbors.method import Method
from nearfit.neighbors.metrics import Euclidean
from nearfit.neighbors.rules import LocalRule
from nearfit.neighbors.transform import ScaledTransform, Transform

CALIBRATION_ROWS = 4000
FEWEST_ROWS = 3
_SPREAD_FLOOR = 0.05  # of the mean error, so that a lucky patch does not get intervals of no width
_ROUNDING = 2.0**-46  # of a prediction: the mean of equal targets is not quite their value
_SPREAD_ROWS = 30
_SPELLS, _CAUTION = 8, 2.0  # stretches of time, and standard errors

_FEWEST_CALIBRATION_ROWS = 500
_CALIBRATION_SLOTS = 5e6  # equal rows that cannot be merged are all weighed afresh for each row


@dataclass(frozen=True, eq=False)
class Calibration:
    """Predictions, or class probabilities, for some training rows that were held out.

    An error is judged against the local spread: the mean error among these rows that are near the query
    under `transform`, averaged with that among those which have a like prediction.
    """

    rows: Dataset
    predictions: Floats
    transform: Transform

    def margins(self, queries: Floats, predictions: Floats, level: float) -> Floats:
        """(query, target): how far from its prediction the truth may be."""
        place = self.place(level)
        if self.rows.times is not None:
            place = min(len(self.rows) - 1, place + self._allowance_for_time(place))
        limit = np.partition(self._scaled_errors, place, axis=0)[place]
        return self._spread(queries, predictions) * limit + _ROUNDING * np.abs(predictions)

    def place(self, level: float) -> int:
        return _place(level, len(self.rows))

    def _allowance_for_time(self, place: int) -> int:
        """Misses come in spells, so that the next spell is less certain than so many rows would suggest."""
        times, scores = np.asarray(self.rows.times), self._scaled_errors
        spells = periods(times, _SPELLS)
        misses = (scores > np.partition(scores, place, axis=0)[place]).mean(axis=1)
        misses -= misses.mean()
        excess = (np.bincount(spells, misses) ** 2).sum() - misses @ misses
        return int(min(_CAUTION * math.sqrt(max(excess, 0)), 0.8 * (len(times) - 1 - place)))

    @cached_property
    def _errors(self) -> Floats:
        return np.abs(self.rows.targets - self.predictions)

    @cached_property
    def _scaled_errors(self) -> Floats:
        spread = self._spread(self.rows.matrix, self.predictions, is_own=True)
        return np.divide(self._errors, spread, out=np.zeros_like(spread), where=spread > 0)

    def _spread(self, queries: Floats, predictions: Floats, is_own: bool = False) -> Floats:
        asked = [queries, *(self._coarse(predictions, t) for t in range(self.rows.n_outputs))]
        by_place, *alike = (
            blend.predict(source, matrix, source.rows if is_own else None).values
            for (blend, source), matrix in zip(self._smoothers, asked)
        )
        return (by_place + np.hstack(alike)) / 2 + _SPREAD_FLOOR * self._errors.mean(axis=0)

    @cached_property
    def _smoothers(self) -> list[tuple[Method, InMemory]]:
        rows, rules = self.rows, (LocalRule(min(len(self.rows) - 1, _SPREAD_ROWS)),)
        groups = rows.groups if rows.groups is not None and len(np.unique(rows.groups)) > 1 else None

        def smoother(matrix: Floats, errors: Floats, transform: Any) -> tuple[Method, InMemory]:
            source = InMemory(replace(Dataset.of_arrays(matrix, errors), groups=groups))
            return TextbookMethod(transform, rules[0]), source

        line, targets = ScaledTransform.plain(Euclidean(), 1), range(rows.n_outputs)
        alike = (smoother(self._coarse(self.predictions, t), self._errors[:, [t]], line) for t in targets)
        return [smoother(rows.matrix, self._errors, self.transform), *alike]

    def _coarse(self, predictions: Floats, target: int) -> Floats:
        """Predictions that differ only by the order of a sum must tie, even near 0."""
        size = np.frexp(np.abs(self.rows.targets[:, target]).max())[1]
        return np.round(np.ldexp(predictions[:, target, None], 36 - size))

    def __reduce__(self) -> tuple:
        return Calibration, (self.rows, self.predictions, self.transform)


def calibrate(method: Method, splitter: Splitter) -> Calibration:
    """For a blend that has learned too little from any one row for leaving it out to flatter."""
    source = splitter.source
    if len(source) < FEWEST_ROWS:  # too few for any level
        rows = source.sample(FEWEST_ROWS)
        return Calibration(rows, rows.outcomes, method.transform)
    affordable = _CALIBRATION_SLOTS / tie_width(source, method.reach)
    trials = splitter.trials(int(np.clip(affordable, _FEWEST_CALIBRATION_ROWS, CALIBRATION_ROWS)))
    predictions = [method.predict(others, scored.matrix, own).values for others, scored, own in trials]
    return Calibration(
        Dataset.joined([trial.scored for trial in trials]), np.concatenate(predictions), method.transform
    )


def _place(level: Any, n: int) -> int:
    if not (isinstance(level, Real) and 0 < float(level) < 1):
        raise bad_value("level", level, "is not a probability. Choose one between 0 and 1, such as 0.9.")
    share = float(level)
    needed = max(FEWEST_ROWS, math.ceil(share / (1 - share) - 1e-6))
    if n < needed:
        raise NearfitError(
            f"{typed('level', share)} needs at least {needed:,} rows to calibrate on, and this model has "
            f"{n:,}. Choose a lower level, or supply more rows.",
            option="level",
        )
    return min(conformal_place(share, n), n - 1)


def conformal_place(level: float, n: int) -> int:
    """Which of n sorted scores a new one stays within, with probability `level`. With too few, it is n."""
    return max(math.ceil((n + 1) * level - 1e-9), 1) - 1
