"""How the errors of forecasts grow, judged by those that were made in the held-out blocks of time.

    expected error ∝ √(1 + b × horizon) × predictionᵖ

The root is how a noisy random walk drifts from where it was last seen. The power matters because a forecast
that follows growth leaves the range of the calibration rows. It is 0 unless all targets are positive. Both b
and p are the means of a few candidates, each weighed by how well it fits the errors within the blocks.

Past the longest held-out horizon, the drift grows in proportion to the horizon, as a wrong slope makes it.
And where a block's errors share their sign, the blocks are only a few independent trials. Intervals then
widen as Student's do.
"""

from itertools import product
from typing import NamedTuple

import numpy as np

from nearfit.arrays import Floats
from nearfit.data.dataset import Dataset
from nearfit.data.splitter import Splitter, periods

_RATES = (0, 0.3, 1, 3, 10, 30, 100)  # b × the longest held-out horizon
_POWERS = (0, 0.5, 1)
_INDEPENDENT_ERRORS = 100  # errors that are near in time are alike, so more rows are worth no more
_NEAREST_HORIZON = 0.02  # of the longest: even the nearest held-out forecast was a step ahead
_LOWEST_QUANTILE, _LOWEST_LEVEL = 0.25, 0.05  # of the predictions, and as a share of the mean target
_STUDENT, _FEWEST_TRIALS = 2, 4  # with n independent trials, intervals are about 1 + 2/n times as wide
_MOST_STRETCHES, _ROWS_OF_A_STRETCH = 16, 12


class Timing(NamedTuple):
    """When the held-out blocks of a timed table start, and when its rows end."""

    cutoffs: Floats
    end: float

    @classmethod
    def of(cls, splitter: Splitter) -> "Timing | None":
        return cls(splitter.cutoffs, float(splitter.time_range[1])) if len(splitter.cutoffs) else None


class ErrorGrowth:
    """The factor by which a forecast's horizon and level change its expected error."""

    def __init__(self, rows: Dataset, predictions: Floats, timing: Timing) -> None:
        assert rows.times is not None
        self._times, self._end = rows.times, timing.end
        blocks = np.searchsorted(timing.cutoffs, rows.times, "right").clip(1) - 1
        # The first rows of a block lie about one step after the last that it was predicted from.
        step = np.median(np.diff(np.unique(rows.times))) if np.ptp(rows.times) else 1.0
        horizons = np.maximum(rows.times - timing.cutoffs[blocks], 0) + step
        self._longest, self._usual_horizon = float(horizons.max()), float(horizons.mean())
        is_positive = (rows.targets >= 0).all(axis=0) & rows.targets.any(axis=0)
        self._usual_level = np.where(is_positive, rows.targets.mean(axis=0), np.inf)
        # Errors are not taken to shrink further than they were seen to.
        lowest = np.quantile(predictions, _LOWEST_QUANTILE, axis=0)
        self._lowest_level = np.maximum(lowest / self._usual_level, _LOWEST_LEVEL)

        # The likelihood is that of Laplace errors with a scale for each block, since blocks differ by chance.
        errors, sizes = np.abs(rows.targets - predictions), np.bincount(blocks)
        candidates = np.array(list(product(_RATES, _POWERS)))
        log_likelihoods = np.empty((len(candidates), rows.n_outputs))
        for position, (rate, power) in enumerate(candidates):
            factors = self._factors(horizons, predictions, rate, power)
            for t, ratios in enumerate((errors / factors).T):
                scales = np.bincount(blocks, ratios) / np.maximum(sizes, 1) + 1e-300
                log_likelihoods[position, t] = -(np.log(factors[:, t]).sum() + sizes @ np.log(scales))
        log_likelihoods *= min(1, _INDEPENDENT_ERRORS / len(rows))
        odds = np.exp(log_likelihoods - log_likelihoods.max(axis=0))
        odds /= odds.sum(axis=0)

        signed = rows.targets - predictions
        shared = np.array([(np.bincount(blocks, each) ** 2).sum() for each in signed.T])
        design_effects = np.maximum(shared / ((signed**2).sum(axis=0) + 1e-300), 1)
        self._allowances = 1 + _STUDENT / np.maximum(len(rows) / design_effects, _FEWEST_TRIALS)

        self._rates = np.expm1(np.log1p(candidates[:, 0]) @ odds)
        self._powers = candidates[:, 1] @ odds
        self.of_rows = self._factors(horizons, predictions, self._rates, self._powers)
        """The factor of each calibration row, as (row, target)."""

    def at(self, times: Floats | None, predictions: Floats) -> Floats:
        """Return the factors as (query, target).

        A query that is no later than the training rows, or has no time, counts as one at a usual horizon.
        """
        horizons = np.full(len(predictions), self._usual_horizon)
        if times is not None:
            horizons = np.where(times > self._end, times - self._end, horizons)
        horizons = horizons * np.maximum(horizons / self._longest, 1)
        return self._allowances * self._factors(horizons, predictions, self._rates, self._powers)

    def within_stretches(self, errors: Floats) -> Floats:
        """Divide the calibration rows' errors by their mean in each stretch of time.

        That one stretch went badly says little about the month or the predictions that it happened to have.
        """
        stretches = periods(self._times, int(np.clip(len(errors) // _ROWS_OF_A_STRETCH, 1, _MOST_STRETCHES)))
        sizes = np.maximum(np.bincount(stretches), 1)
        means = np.column_stack([np.bincount(stretches, each) / sizes for each in errors.T])[stretches]
        return np.divide(errors, means, out=np.ones_like(errors), where=means > 0)

    def _factors(
        self, horizons: Floats, predictions: Floats, rates: Floats | float, powers: Floats | float
    ) -> Floats:
        shares = np.clip(horizons / self._longest, _NEAREST_HORIZON, 1e12)
        levels = np.maximum(predictions / self._usual_level, self._lowest_level)
        return np.sqrt(1 + rates * shares[:, None]) * levels**powers
