"""The naive forecasts that `compare` adds for a number in time order: the last value, and last season's.

A *series* is a set of rows with one value at each time, such as one shop's sales. A table without series
gives the mean of each time's rows. A query of a series that has no earlier rows gets that mean too.
"""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from nearfit.arrays import Floats, Ints
from nearfit.data.dataset import Dataset
from nearfit.data.encoder import Encoder
from nearfit.data.ordering import keys_of
from nearfit.search.duplicates import find_copies
from nearfit.tables.columns import CALENDAR, SECONDS_PER_DAY

# Each season's name, its length in days, and the most days that may lie between rows. Longest first.
# Daily and weekly rows go back by 52 weeks, so as to land on the same weekday.
_SEASONS = (("52 weeks", 364, 7), ("a year", 365.25, 184), ("a week", 7, 1), ("a day", 1, 0.5))
_SEASONS_SPANNED = 2  # by all the rows, so that those before the first held-out block still span one
_NEARLY_ALL = 0.95  # of the rows must be alone in their series at their time
_MOST_SERIES_COLUMNS, _MOST_TRIED_COLUMNS = 2, 12


@dataclass(frozen=True)
class NaiveForecasts:
    """What tells a table's series apart, and how long its season is."""

    series_columns: tuple[int, ...]  # of the matrix
    series_labels: tuple[str, ...]
    season_name: str = ""
    season: float = 0.0  # in seconds, or 0 if the rows have none

    @classmethod
    def of(cls, encoder: Encoder, rows: Dataset) -> "NaiveForecasts":
        """Find the series and the season of encoded rows that have times."""
        assert rows.times is not None
        columns = _series_columns(encoder, rows)
        labels = tuple(encoder.features[encoder.owners[j]].label for j in columns)
        days = np.unique(rows.times[np.isfinite(rows.times)]) / SECONDS_PER_DAY
        if dict(encoder.kinds).get(str(encoder.response.time_column)) in CALENDAR:
            for name, length, widest_step in _SEASONS:
                if np.median(np.diff(days)) <= widest_step and np.ptp(days) >= _SEASONS_SPANNED * length:
                    return cls(columns, labels, name, length * SECONDS_PER_DAY)
        return cls(columns, labels)

    def predict(self, known: Dataset, queries: Floats, times: Floats) -> dict[str, Floats]:
        """Return each naive forecast from the `known` rows, for encoded queries at these times."""
        assert known.times is not None
        end = known.times.max()
        times = np.where(np.isfinite(times), times, end)
        forecasts = {"last_value": self._value_near(known, queries, np.minimum(times, end))}
        if self.season:
            seasons_back = np.ceil(np.maximum(times - end, 0) / self.season)
            forecasts["last_season"] = self._value_near(known, queries, times - seasons_back * self.season)
        return forecasts

    def _value_near(self, known: Dataset, queries: Floats, times: Floats) -> Floats:
        columns = list(self.series_columns)
        values = _nearest_mean(known, np.zeros(len(known), np.int64), np.zeros(len(times), np.int64), times)
        if columns:
            own = _nearest_mean(known, keys_of(known.matrix[:, columns]), keys_of(queries[:, columns]), times)
            values = np.where(np.isnan(own), values, own)
        return values[:, None]


def _series_columns(encoder: Encoder, rows: Dataset) -> tuple[int, ...]:
    """Return the fewest categories that, with the time, tell nearly all the rows apart."""
    first_code = rows.matrix.shape[1] - len(rows.n_levels)
    # A series has several rows, so a column that is all but an identifier does not name one.
    coded = [j for j, n_levels in enumerate(rows.n_levels, first_code) if 2 * n_levels <= len(rows)]
    coded.sort(key=lambda j: (-rows.n_levels[j - first_code], encoder.features[encoder.owners[j]].label))
    times = np.unique(np.asarray(rows.times), return_inverse=True)[1]
    for count in range(_MOST_SERIES_COLUMNS + 1):
        for columns in combinations(coded[:_MOST_TRIED_COLUMNS], count):
            cells = find_copies(np.column_stack([1.0 * times, rows.matrix[:, list(columns)]]))
            if len(cells.first_rows) >= _NEARLY_ALL * len(rows):
                return columns
    return ()


def _nearest_mean(known: Dataset, series: Ints, asked_series: Ints, asked_times: Floats) -> Floats:
    """Return the mean target at the nearest time that each asked series has, or NaN if it has none."""
    # Each series gets a stretch of one line, so far from the others that a nearer point is always its own.
    names, stretch_of_row = np.unique(series, return_inverse=True)
    stretch = np.minimum(np.searchsorted(names, asked_series), len(names) - 1)
    every_time, moment_of_row = np.unique(np.asarray(known.times), return_inverse=True)
    moments = np.arange(len(every_time))
    stride = 3 * len(every_time)
    points, cells = np.unique(stretch_of_row * stride + moment_of_row, return_inverse=True)
    means = np.bincount(cells, known.weights * known.targets[:, 0]) / np.bincount(cells, known.weights)

    is_finite = np.isfinite(every_time)
    asked = stretch * stride + np.interp(asked_times, every_time[is_finite], moments[is_finite])
    nearest = np.searchsorted((points[1:] + points[:-1]) / 2, asked)
    return np.where(names[stretch] == asked_series, means[nearest], np.nan)
