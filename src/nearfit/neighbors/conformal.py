"""Intervals and sets that cover as often as they say, from predictions that never saw their own row."""

import math
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from nearfit.arrays import Bools, Floats, Ints
from nearfit.errors import NearfitError, require
from nearfit.neighbors.aggregators import Mean
from nearfit.neighbors.axes import Axes
from nearfit.neighbors.ensemble import Ensemble, View
from nearfit.neighbors.kernels import Uniform
from nearfit.neighbors.metrics import Euclidean
from nearfit.neighbors.rule import Rule
from nearfit.neighbors.sample import Sample

FEWEST_ROWS = 3  # a smaller model has an empty calibration
_SPREAD_FLOOR = 0.05  # of the mean error, so that a lucky patch does not get intervals of no width
_ROUNDING = 2.0**-46  # of a prediction: the mean of equal targets is not quite their value
_SPREAD_ROWS = 30


@dataclass(frozen=True, eq=False)
class Calibration:
    """Held-out predictions, or class probabilities, for some of the training rows."""

    rows: Ints
    predictions: Floats

    def check_against(self, sample: Sample) -> None:
        rows = self.rows
        require(rows.ndim == 1 and ((rows >= 0) & (rows < len(sample))).all(), "The calibration rows")
        require(self.predictions.shape == (len(rows), sample.n_outputs), "The calibration scores")
        require((np.abs(self.predictions) < 1e300).all(), "The calibration scores")


class Conformal:
    """An error is judged against the local spread: the mean error among the calibration rows that are near
    the query, averaged with that among those which have a like prediction."""

    def __init__(self, calibration: Calibration, sample: Sample, view: View) -> None:
        self._predictions, self._view = calibration.predictions, view
        self._sample = sample.take(calibration.rows)
        self._n_rows = len(calibration.rows) or min(len(sample), FEWEST_ROWS - 1)

    def intervals(self, queries: Floats, predictions: Floats, level: float) -> Floats:
        """(query, target, lower or upper)."""
        place = _place(level, self._n_rows)
        margins = self._spread(queries, predictions) * self._scaled_errors[place]
        margins += _ROUNDING * np.abs(predictions)
        return np.stack([predictions - margins, predictions + margins], axis=-1)

    def sets(self, probabilities: Floats, level: float) -> Bools:
        """Classes as probable as the true one nearly always was. The predicted class is always among them."""
        place = _place(level, self._n_rows)
        least = np.sort(self._predictions[np.arange(len(self._sample)), self._sample.labels])[::-1][place]
        return probabilities >= np.minimum(least - 1e-11, probabilities.max(axis=1, keepdims=True))

    @cached_property
    def _errors(self) -> Floats:
        return np.abs(self._sample.targets - self._predictions)

    @cached_property
    def _scaled_errors(self) -> Floats:
        spread = self._spread(self._sample.matrix, self._predictions, own=np.arange(len(self._sample)))
        return np.sort(np.divide(self._errors, spread, out=np.zeros_like(spread), where=spread > 0), axis=0)

    def _spread(self, queries: Floats, predictions: Floats, own: Ints | None = None) -> Floats:
        by_place, *by_prediction = self._smoothers
        alike = [
            smoother.forecast(self._coarse(predictions, t), own).values
            for t, smoother in enumerate(by_prediction)
        ]
        spread = (by_place.forecast(queries, own).values + np.hstack(alike)) / 2
        return spread + _SPREAD_FLOOR * self._errors.mean(axis=0)

    @cached_property
    def _smoothers(self) -> list[Ensemble]:
        sample, view, n = self._sample, self._view, len(self._sample)
        groups = sample.groups if sample.groups is not None and np.ptp(sample.groups) else None
        rules = (Rule(min(n - 1, _SPREAD_ROWS), Uniform(), Mean()),)

        def smoother(matrix: Floats, errors: Floats, view: View) -> Ensemble:
            return Ensemble(Sample(matrix, errors, 0, np.ones(n), groups), [view])

        line = View(Euclidean(), Axes.plain(1), rules)
        return [
            smoother(sample.matrix, self._errors, View(view.metric, view.axes, rules)),
            *(
                smoother(self._coarse(self._predictions, t), self._errors[:, [t]], line)
                for t in range(sample.n_outputs)
            ),
        ]

    def _coarse(self, predictions: Floats, target: int) -> Floats:
        """Predictions that differ only by the order of a sum must tie, even near 0."""
        size = np.frexp(np.abs(self._sample.targets[:, target]).max())[1]
        return np.round(np.ldexp(predictions[:, target, None], 36 - size))


def _place(level: Any, n: int) -> int:
    """Which of n sorted scores a new one stays within, with probability `level`."""
    if not (isinstance(level, Real) and 0 < float(level) < 1):
        raise NearfitError(f"level={level!r} is not a probability. Choose one between 0 and 1, such as 0.9.")
    share = float(level)
    needed = max(FEWEST_ROWS, math.ceil(share / (1 - share) - 1e-6))
    if n < needed:
        raise NearfitError(
            f"level={share} needs at least {needed:,} rows to calibrate on, and this model has {n:,}. "
            "Choose a lower level, or supply more rows."
        )
    return min(max(math.ceil((n + 1) * share - 1e-9), 1), n) - 1
