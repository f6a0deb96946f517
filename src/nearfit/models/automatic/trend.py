"""The trend: how the level of a number moves with time, up to the last date and beyond it.

It is exponential smoothing, of what the other columns leave unexplained. The rows are put in bins by time,
and from each bin the later ones are forecast by several candidates of the form

    forecast(t) = recent mean + carry × slope × (t − the time of that mean)

which differ in how far back the mean and the slope look, and in how much of the slope they carry forward.
For each horizon, the candidates are averaged with weights that follow from their errors at that horizon. So
steady growth is carried on, a random walk stays where it ended, and a passing swing returns to the mean.
Past the longest horizon that the rows could test, the slope fades away.

One such curve serves all the rows. Where the levels of a category move differently, each gets one more.
"""

from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np

from nearfit.arrays import Floats, Ints
from nearfit.data.dataset import Dataset
from nearfit.data.pieces import main_piece, wide_gaps
from nearfit.data.splitter import by_first_appearance, periods
from nearfit.errors import require
from nearfit.models.automatic import config

_MOST_HALVINGS = 900  # so that no weight underflows to 0
_FADED = (2, 3, 5, 9)  # times the longest tested horizon: the knots along which the slope fades


class LevelTrends(NamedTuple):
    """What each level of one category adds to the common trend."""

    column: int  # of the matrix
    codes: Floats  # ascending
    values: Floats  # (level, knot, target)


@dataclass(frozen=True, eq=False)
class Trend:
    """A piecewise linear function of time, in standardised targets. It is flat beyond its knots."""

    column: int  # of the matrix, which holds the times
    knots: Floats  # the bins' times, and then some later ones
    n_bins: int
    common: Floats  # (knot, target)
    by_level: tuple[LevelTrends, ...] = ()

    @property
    def columns(self) -> list[int]:
        return [self.column, *(each.column for each in self.by_level)]

    def at(self, matrix: Floats, rows: Ints | slice = slice(None)) -> Floats:
        """Return the trend of these rows of the matrix, with one more axis for the targets."""
        return self.for_levels(matrix[rows, self.column], matrix, rows)

    def for_levels(self, times: Floats, matrix: Floats, rows: Ints | slice) -> Floats:
        """Return the trend that the levels of these rows have at those times."""
        position = np.interp(times, self.knots, np.arange(len(self.knots)))
        before = np.minimum(position.astype(np.int64), len(self.knots) - 2)
        share = (position - before)[..., None]
        total = self.common[before] * (1 - share) + self.common[before + 1] * share
        for column, codes, values in self.by_level:
            levels = np.minimum(np.searchsorted(codes, matrix[rows, column]), len(codes) - 1)
            is_known = (codes[levels] == matrix[rows, column])[..., None]
            total += is_known * (values[levels, before] * (1 - share) + values[levels, before + 1] * share)
        return total

    def differences(self, matrix: Floats, origins: Ints, ends: Ints) -> Floats:
        """Split the change between pairs of rows among `columns`, as (pair, one of those, target).

        The time's part is how the origin's own trend moves. A category's is the difference at the end's time.
        """
        times = matrix[ends, self.column]
        moved = matrix[origins]
        steps = [self.at(matrix, origins), self.for_levels(times, moved, slice(None))]
        for each in self.by_level:
            moved[:, each.column] = matrix[ends, each.column]
            steps.append(self.for_levels(times, moved, slice(None)))
        return np.diff(steps, axis=0).swapaxes(0, 1)

    def headroom(self) -> Floats:
        """Return how far the trend may yet fall and rise after the last bin, as (fall or rise, target)."""
        total = np.zeros((2, self.common.shape[1]))
        for values in (self.common[None], *(each.values for each in self.by_level)):
            changes = values[:, self.n_bins - 1 :] - values[:, self.n_bins - 1, None]
            total += changes.min(axis=(0, 1)), changes.max(axis=(0, 1))
        return total

    def check(self) -> None:
        shape, what = self.common.shape, "The trend's values"
        require(0 < self.n_bins < len(self.knots) == shape[0] and (np.diff(self.knots) > 0).all(), what)
        require(np.isfinite(self.knots).all() and (np.abs(self.common) < 1e12).all(), what)
        for _, codes, values in self.by_level:
            require(
                len(codes) and values.shape == (len(codes), *shape) and (np.abs(values) < 1e12).all(), what
            )


def fit_trend(rows: Dataset, column: int, categories: Ints, residuals: Floats) -> Trend | None:
    """Fit the trend to the (row, target) `residuals`, unless the rows have too few times for one.

    `column` holds the times, and `categories` are the columns whose levels may have trends of their own.
    """
    is_used = _is_in_main_stretch(rows, column)
    rows, residuals = rows.take(np.flatnonzero(is_used)), residuals[is_used]
    times = rows.matrix[:, column]
    distinct, bins = np.unique(times, return_inverse=True)
    if len(distinct) > config.TIME_BINS:
        bins = np.unique(periods(times, config.TIME_BINS), return_inverse=True)[1]
    n_bins = int(bins.max(initial=0)) + 1
    if n_bins < config.FEWEST_TIME_BINS:
        return None

    # Time is counted in steps from the last bin. A step is the mean spacing of the later bins.
    bin_times = distinct if n_bins == len(distinct) else np.bincount(bins, times) / np.bincount(bins)
    step = (bin_times[-1] - bin_times[n_bins // 2]) / (n_bins - 1 - n_bins // 2)
    smoother = _Smoother((bin_times - bin_times[-1]) / step)
    knots = np.r_[bin_times, bin_times[-1] + step * smoother.future]

    def curves(series: Ints, left: Floats) -> Floats:
        """Smooth what is `left` within each series, as (series, knot, target)."""
        cells, shape = series * n_bins + bins, (series.max() + 1, n_bins)
        weights = np.bincount(cells, rows.weights, np.prod(shape)).reshape(shape)
        sums = (np.bincount(cells, rows.weights * each, np.prod(shape)).reshape(shape) for each in left.T)
        return np.stack([smoother.curves(weights, each) for each in sums], axis=-1)

    trend = Trend(column, knots, n_bins, curves(np.zeros(len(rows), np.int64), residuals)[0])
    for _ in range(config.MOST_TRENDING_CATEGORIES):
        left = residuals - trend.at(rows.matrix)
        others = [j for j in categories.tolist() if j not in trend.columns]
        j = _most_divergent(rows, others, bins * config.DIVERGENCE_PERIODS // n_bins, left)
        if j is None:
            break
        codes, series = _commonest_levels(rows.matrix[:, j])
        order = np.argsort(codes)
        by_level = LevelTrends(j, codes[order], curves(series, left)[order])
        trend = Trend(column, knots, n_bins, trend.common, (*trend.by_level, by_level))
    return trend


class _Smoother:
    """Exponential smoothing of several series that share their bins."""

    def __init__(self, times: Floats) -> None:
        self._times = times
        n_bins = len(times)
        self._horizons = 2 ** np.arange(int(np.log2(max(n_bins * config.LONGEST_HORIZON, 1))) + 1)
        self.future = np.r_[self._horizons, self._horizons[-1] * np.array(_FADED)].astype(float)
        """The times of the knots after the last bin."""
        lags = np.arange(n_bins) - np.arange(n_bins)[:, None]
        half_lives = np.array([0.2, *(n_bins * np.array(config.HALF_LIFE_SHARES)).clip(0.5), np.inf])
        halvings = np.minimum(np.abs(lags) / half_lives[:, None, None], _MOST_HALVINGS)
        self._both_ways = 0.5**halvings  # (half-life, from, to)
        self._forwards = self._both_ways * (lags >= 0)
        # A candidate is the half-lives of its mean and its slope, and the share of the slope that it carries.
        slopes = [(-1, 0.0), *product((-1, -2), (0.5, 1.0))]
        candidates = [(mean, slope, carry) for mean in range(len(half_lives)) for slope, carry in slopes]
        self._means, self._slopes, self._carries = map(np.array, zip(*candidates))

    def curves(self, weights: Floats, sums: Floats) -> Floats:
        """Return each series' trend at the knots, from its (series, bin) weights and weighted sums."""
        chosen = self._candidate_weights(weights[: config.JUDGED_SERIES], sums[: config.JUDGED_SERIES])
        parts = []
        for start in range(0, len(weights), config.JUDGED_SERIES):
            block = slice(start, start + config.JUDGED_SERIES)
            levels, slopes = self._lines(self._both_ways, weights[block], sums[block])
            past = np.tensordot(chosen[0], levels, 1)
            # At the last bin, looking both ways is looking back.
            last_levels, last_slopes = chosen @ levels[..., -1], chosen @ slopes[..., -1]
            tested = last_levels + last_slopes * self._horizons[:, None]
            longest, fading = self._horizons[-1], config.FADING_HORIZONS * self._horizons[-1]
            beyond = fading * (1 - np.exp((longest - self.future[len(self._horizons) :]) / fading))
            parts.append(np.hstack([past, tested.T, (tested[-1] + last_slopes[-1] * beyond[:, None]).T]))
        return np.vstack(parts)

    def _lines(self, decays: Floats, weights: Floats, sums: Floats) -> tuple[Floats, Floats]:
        """Return each candidate's level and slope at each bin, as (candidate, series, bin)."""
        times = self._times
        total, by_time, by_square, value, by_both = (
            moment @ decays for moment in (weights, weights * times, weights * times**2, sums, sums * times)
        )
        total += 1e-300
        mean, mean_time = value / total, by_time / total
        ridge = config.SLOPE_RIDGE * weights.sum(axis=1, keepdims=True) / len(times) + 1e-12
        slope = (by_both - mean * by_time) / (np.maximum(by_square - mean_time * by_time, 0) + ridge)
        slopes = self._carries[:, None, None] * slope[self._slopes]
        age = (times - mean_time)[self._means]
        return mean[self._means] + slopes * age, slopes

    def _candidate_weights(self, weights: Floats, sums: Floats) -> Floats:
        """Weigh the candidates by their errors, as (horizon, candidate)."""
        levels, slopes = self._lines(self._forwards, weights, sums)
        actual = sums / np.maximum(weights, 1e-300)
        has_history = np.cumsum(weights > 0, axis=1) >= 2
        first = int(len(self._times) * config.FIRST_ORIGIN)
        prior = np.log(np.where(self._carries == 0, config.NO_SLOPE_ODDS, 1.0))
        log_likelihoods = np.zeros(len(prior))
        chosen = []
        for horizon in self._horizons.tolist():
            origins, targets = slice(first, -horizon), slice(first + horizon, None)
            elapsed = self._times[targets] - self._times[origins]
            errors = levels[..., origins] + slopes[..., origins] * elapsed - actual[:, targets]
            counted = weights[:, targets] * has_history[:, origins]
            losses = np.einsum("csb,csb,sb->c", errors, errors, counted)
            # Forecasts from neighbouring bins overlap, and series move together, so few are independent.
            n_independent = (
                min(int(np.count_nonzero(counted)), config.INDEPENDENT_SERIES * len(elapsed)) / horizon
            )
            log_likelihoods *= config.SHORTER_HORIZON_SHARE
            log_likelihoods -= n_independent / 2 * np.log(losses + 1e-12 * losses.max() + 1e-300)
            odds = np.exp(prior + log_likelihoods - (prior + log_likelihoods).max())
            chosen.append(odds / odds.sum())
        return np.array(chosen)


def _is_in_main_stretch(rows: Dataset, column: int) -> np.ndarray:
    """Mark the rows that have a time, and not one beyond a wide gap, as a mistyped year would be."""
    assert rows.times is not None
    times, has_time = rows.matrix[:, column], np.isfinite(rows.times)
    distinct, repeats = np.unique(times[has_time], return_counts=True)
    if not len(distinct):
        return has_time
    gaps = wide_gaps(distinct, repeats)
    pieces = np.searchsorted(distinct[gaps], times)
    is_large = np.bincount(pieces[has_time]) >= config.LATEST_SHARE * has_time.sum()
    is_large[main_piece(gaps, repeats)] = True
    return has_time & is_large[np.minimum(pieces, len(is_large) - 1)]


def _most_divergent(rows: Dataset, columns: list[int], period: Ints, residuals: Floats) -> int | None:
    """Return the category whose levels differ most from period to period, if that is beyond chance."""
    best, most = None, config.DIVERGENCE_CERTAINTY
    for j in columns:
        levels = by_first_appearance(rows.matrix[:, j].astype(np.int64))
        cells = levels * config.DIVERGENCE_PERIODS + period
        level_sizes, cell_sizes = np.bincount(levels), np.bincount(cells)
        freedom = int(np.count_nonzero(cell_sizes)) - len(level_sizes)
        explained = 0.0
        for values in residuals.T:
            values = values - (np.bincount(levels, values) / level_sizes)[levels]
            noise = values @ values / max(len(values) - len(level_sizes), 1) + 1e-12
            explained += (np.bincount(cells, values) ** 2 / np.maximum(cell_sizes, 1)).sum() / noise
        certainty = (explained / residuals.shape[1] - freedom) / np.sqrt(2 * max(freedom, 1))
        if certainty > most:
            best, most = j, certainty
    return best


def _commonest_levels(codes: Floats) -> tuple[Floats, Ints]:
    """Return the codes that get a trend, commonest first, and each row's series. The last has the rest."""
    appearing = by_first_appearance(codes.astype(np.int64))
    order = np.argsort(-np.bincount(appearing), kind="stable")
    series = np.minimum(np.argsort(order)[appearing], config.MOST_TRENDING_LEVELS)
    first_rows = np.unique(series, return_index=True)[1][: config.MOST_TRENDING_LEVELS]
    return codes[first_rows], series
