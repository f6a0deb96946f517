"""The support: what the training rows cover, and how far beyond that a new row lies.

Each way of lying beyond it is a `Doubt`, with a *distance* in which 1 means that a column's value is as good
as unknown. `doubt.py` turns the distances into wider intervals and sets.

    a blank or a level that training lacked    1
    a blank that few training rows had         up to 1, and 0 once 2% of the rows had it
    a number outside the training range        the excess, in standard deviations of its column
    a number in a far piece with few rows      up to 3, and fading likewise (see `data/pieces.py`)
    a new cluster                              √2
    no row that meets the restrictions         1

A table has *clusters* if its rows repeat their values in some columns, as 40 readings of each of 100 machines
repeat the machine's size and age. Calibration then never met a row with new values there.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from nearfit.arrays import Bools, Floats, Ints
from nearfit.data.dataset import Dataset
from nearfit.data.encoder import Encoder
from nearfit.data.ordering import keys_of
from nearfit.data.pieces import main_piece, wide_gaps
from nearfit.data.source import RowSource
from nearfit.data.splitter import Splitter
from nearfit.errors import first_few, require
from nearfit.neighbors.index import NeighborIndex
from nearfit.neighbors.transform import Transform
from nearfit.search.duplicates import find_copies, mixed
from nearfit.tables.table import Table

CLUSTER, UNMATCHED = -1, -2  # in place of a feature, as the cause of a doubt
FARTHEST = 1e6  # no distance is greater, so that intervals stay finite

_SAMPLED_ROWS, _SAMPLED_CELLS, _FEWEST_SAMPLED = 20_000, 2**22, 2000
_ENOUGH_SHARE, _ENOUGH_ROWS = 0.02, 10  # a blank or a piece with so many rows is covered by calibration
_FEWEST_FAMILIAR = 5  # rows of a far piece
_FALSE_ALARMS = 0.005  # the share of ordinary rows that may fall outside the ranges, or in a new cluster
_TAIL_SPACINGS = 10  # that tell how far the next extreme value may reach
_MOST_CLUSTER_COLUMNS = 30
_NEW_CLUSTER = 2**0.5  # its shift is a mean of two, which has half the variance of one
_DISTANCE_ROWS, _NEIGHBOUR, _DISTANCE_MARGIN = 2000, 3, 1.25  # see `familiar_distance`


class Doubt(NamedTuple):
    """One way in which some queries lie beyond the support."""

    cause: int  # a feature, CLUSTER or UNMATCHED
    queries: Ints
    distances: Floats
    reason: str  # for users, or empty if it is too slight to make the queries unfamiliar


@dataclass(frozen=True, eq=False)
class Support:
    """The ranges, the blanks and the clusters of the training rows."""

    n_rows: int  # of the sample that the counts are of
    pieces: (
        Floats  # (piece, 4): its column of the matrix, its least and greatest familiar value, and its rows
    )
    deviations: Floats  # the standard deviation of each number, within its main piece
    blanks: Floats  # the rows in which each feature is missing
    cluster_columns: Ints  # of the matrix; none if the rows have no clusters
    cluster_keys: Ints  # ascending

    @classmethod
    def learn(cls, encoder: Encoder, splitter: Splitter) -> "Support":
        source = splitter.screening.grouped
        nothing = np.empty(0, np.int64)
        if encoder.sparse_width:
            return cls(
                len(source), np.empty((0, 4)), np.empty(0), np.zeros(len(encoder.features)), nothing, nothing
            )
        width = source.example.matrix.shape[1]
        sample = source.sample(int(np.clip(_SAMPLED_CELLS // width, _FEWEST_SAMPLED, _SAMPLED_ROWS)))

        # One in (n + 1) new values is the greatest so far, and its excess is about exponential. So this many
        # mean excesses beyond each end of each column leave few false alarms in all.
        n_numbers = len(encoder.numbers)
        n_excesses = max(0, np.log(2 * max(n_numbers, 1) / (_FALSE_ALARMS * len(source))))
        pieces, deviations = [np.empty((0, 4))], np.empty(n_numbers)
        for j in range(n_numbers):
            ends = splitter.source.extremes[:, j]
            found, deviations[j] = _pieces(sample.matrix[:, j], ends, n_excesses)
            if j == encoder.timeline:
                found[-1, 1] += _calibrated_horizon(splitter) * (ends[1] - ends[0])
            pieces.append(np.column_stack([np.full(len(found), j), found]))

        cluster_columns = _cluster_columns(sample, encoder)
        keys = np.unique(keys_of(sample.matrix[:, cluster_columns])) if len(cluster_columns) else nothing
        blanks = encoder.is_missing(sample.matrix).sum(axis=0).astype(float)
        return cls(len(sample), np.vstack(pieces), deviations, blanks, cluster_columns, keys)

    def doubts(self, encoder: Encoder, table: Table, queries: Floats, by_value: bool = True) -> list[Doubt]:
        """Return every way in which the rows of `table`, encoded as `queries`, lie beyond the support.

        Unless `by_value`, only blanks and new levels count.
        """
        if encoder.sparse_width:
            return []
        is_unknown, is_missing = encoder.unknown_cells(table)
        found = [*self._unknown_cells(encoder, is_unknown, is_missing)]
        found += self._numbers(encoder, queries) if by_value else ()
        empty = np.flatnonzero(is_missing.all(axis=1))
        found.append(Doubt(0, empty, np.zeros(len(empty)), "it has no value at all"))
        if by_value and len(self.cluster_columns):
            # A row with an unknown or a blank value there has its doubt already.
            features = encoder.owners[self.cluster_columns]
            is_new = ~np.isin(keys_of(queries[:, self.cluster_columns]), self.cluster_keys)
            new = np.flatnonzero(is_new & ~(is_unknown | is_missing)[:, features].any(axis=1))
            labels = first_few(dict.fromkeys(encoder.features[i].label for i in features), 4)
            found.append(
                Doubt(CLUSTER, new, np.full(len(new), _NEW_CLUSTER), f"no training row has the same {labels}")
            )
        return [doubt for doubt in found if len(doubt.queries)]

    def check_encoder(self, encoder: Encoder) -> None:
        """Refuse a loaded support that does not suit its model."""
        n_numbers = 0 if encoder.sparse_width else len(encoder.numbers)
        what, columns = "The training ranges", self.cluster_columns
        require(self.n_rows > 0 and self.blanks.shape == (len(encoder.features),), what)
        require(self.pieces.shape[1:] == (4,) and not np.isnan(self.pieces).any(), what)
        require(np.array_equal(np.unique(self.pieces[:, 0]), np.arange(n_numbers)), what)
        require((np.diff(self.pieces[:, 0]) >= 0).all() and (self.pieces[:, 3] >= 1).all(), what)
        require(self.deviations.shape == (n_numbers,) and (self.deviations >= 0).all(), what)
        require((self.blanks >= 0).all() and np.isin(columns, range(len(encoder.owners))).all(), what)
        require(not (encoder.sparse_width and len(columns)), what)

    def _unknown_cells(self, encoder: Encoder, is_unknown: Bools, is_missing: Bools) -> Iterator[Doubt]:
        for i in np.flatnonzero((is_unknown | is_missing).any(axis=0)).tolist():
            feature = encoder.features[i]
            if feature.continues or feature.is_empty:
                continue
            new_levels = np.flatnonzero(is_unknown[:, i] & ~is_missing[:, i])
            yield Doubt(
                i, new_levels, np.ones(len(new_levels)), f"{feature.label} has a level that training lacked"
            )
            if distance := float(self._scarcity(self.blanks[i])):
                blanks = np.flatnonzero(is_missing[:, i])
                reason = (
                    "" if feature.has_missing else f"{feature.label} is blank, which it never was in training"
                )
                yield Doubt(i, blanks, np.full(len(blanks), distance), reason)

    def _numbers(self, encoder: Encoder, queries: Floats) -> Iterator[Doubt]:
        numbers = queries[:, : len(self.deviations)]
        low, high = self.pieces[self._main_pieces, 1:3].T
        is_outside = (numbers < low) | (numbers > high)
        is_outside[:, encoder.text_columns] = False  # a fingerprint's size means nothing
        for j in np.flatnonzero(is_outside.any(axis=0)).tolist():
            rows = np.flatnonzero(is_outside[:, j])
            values = numbers[rows, j, None]
            _, lows, highs, counts = self.pieces[self._starts[j] : self._starts[j + 1]].T
            with np.errstate(over="ignore"):
                excess = np.maximum(np.maximum(lows - values, values - highs), 0) / max(
                    self.deviations[j], 1e-300
                )
            # What was learned of a piece with a row or two is worse than knowing nothing.
            scarcity = self._scarcity(counts) * (1 + 2 / counts)
            scarcity[self._main_pieces[j] - self._starts[j]] = 0
            distances = np.hypot(excess, scarcity).min(axis=1).clip(0, FARTHEST)

            # The parts of a vector are doubted as one column, of which each is a small share.
            parts = next((parts for parts in encoder.vectors if j in parts), [j])
            distances /= np.sqrt(len(parts))
            cause = int(encoder.owners[parts[0]])
            label = encoder.features[cause].label
            is_familiar = ((excess == 0) & (counts >= _FEWEST_FAMILIAR)).any(axis=1)
            is_past = (values[:, 0] < lows.min()) | (values[:, 0] > highs.max())
            for is_chosen, reason in (
                (is_past, f"{label} is outside its training range"),
                (~is_past & ~is_familiar, f"{label} has a value that hardly any training row is near"),
                (is_familiar & (distances > 0), ""),
            ):
                yield Doubt(cause, rows[is_chosen], distances[is_chosen], reason)

    def _scarcity(self, counts: Floats) -> Floats:
        """Return 1 for what no row had, falling to 0 for what enough rows had."""
        return np.sqrt(np.maximum(0, 1 - counts / max(_ENOUGH_ROWS, _ENOUGH_SHARE * self.n_rows)))

    @cached_property
    def _starts(self) -> Ints:
        """Each column's first piece, and then the number of pieces."""
        return np.searchsorted(self.pieces[:, 0], np.arange(len(self.deviations) + 1))

    @cached_property
    def _main_pieces(self) -> Ints:
        return np.lexsort((-self.pieces[:, 3], self.pieces[:, 0]))[self._starts[:-1]]


def familiar_distance(source: RowSource, transform: Transform, timeline: int | None = None) -> float:
    """Return a margin beyond the distance within which 99% of rows have their third distinct neighbour.

    A query whose nearest training row is farther is unfamiliar, though no one column may be to blame.
    Under restrictions, both distances are to rows that qualify, and a row with few of those takes its last.
    With the column of a `timeline`, the rows are first moved to the last time, as any forecast is.
    """
    sample = source.sample(_DISTANCE_ROWS)
    if timeline is not None:
        sample = replace(sample, matrix=sample.matrix.copy())
        sample.matrix[:, timeline] = source.extremes[1, timeline]
    nearest = partial(_nearest_distinct, transform, sample)
    distances, _ = source.fold(
        lambda rows: nearest(rows.matrix), lambda parts: nearest(np.vstack([part[1] for part in parts]))
    )
    return _DISTANCE_MARGIN * float(np.quantile(distances, 0.99, method="lower"))


def _nearest_distinct(transform: Transform, queries: Dataset, matrix: Floats) -> tuple[Floats, Floats]:
    """Return how far each query's last neighbour is, and the rows that are among any query's neighbours."""
    distinct: Ints = find_copies(matrix).first_rows
    matrix = matrix if len(distinct) == len(matrix) else matrix[distinct]
    index = NeighborIndex.of_matrix(matrix, transform, queries.conditions)
    distances, rows = index.nearest(queries.matrix, min(len(matrix), 1 + _NEIGHBOUR))
    # An empty place, which is −1, brings in the last row. That is harmless, and leaves no part without rows.
    return distances.max(axis=1, where=rows >= 0, initial=0), matrix[np.unique(rows)]


def _pieces(values: Floats, ends: Floats, n_excesses: float) -> tuple[Floats, float]:
    """Return one column's pieces as (piece, low or high or rows), and its main piece's standard deviation.

    `values` are a sample, and `ends` are the least and the greatest of all the rows.
    """
    ascending = np.sort(np.r_[values, ends[(ends < values.min()) | (ends > values.max())]])
    distinct, repeats = np.unique(ascending, return_counts=True)
    gaps = wide_gaps(distinct, repeats)
    parts = np.split(ascending, np.cumsum(repeats)[gaps])
    pieces = [
        (
            part[0] - n_excesses * _mean_excess(-part[::-1]),
            part[-1] + n_excesses * _mean_excess(part),
            len(part),
        )
        for part in parts
    ]
    main = parts[main_piece(gaps, repeats)]
    span = main[-1] - main[0]
    return np.array(pieces), span and span * float(((main - main[0]) / span).std())


def _mean_excess(ascending: Floats) -> float:
    """Estimate how far a new greatest value passes the old. The i-th spacing is 1/i of that on average."""
    spacings = np.diff(ascending[-_TAIL_SPACINGS - 1 :])[::-1]
    return float(spacings @ np.arange(1, len(spacings) + 1)) / max(len(spacings), 1)


def _calibrated_horizon(splitter: Splitter) -> float:
    """Return how far ahead the calibration rows were predicted, as a share of the time that all rows span."""
    if not len(splitter.cutoffs):
        return 0.0
    first, last = splitter.time_range
    return float(np.diff([*splitter.cutoffs, last]).max() / (last - first))


def _cluster_columns(sample: Dataset, encoder: Encoder) -> Ints:
    """Return as many columns as possible in which nearly every row agrees with some independent row."""
    matrix = sample.matrix
    units = (
        sample.times
        if sample.times is not None
        else sample.numbers
        if sample.groups is None
        else sample.groups
    )
    units = np.unique(units, return_inverse=True)[1]
    n_distinct = (np.diff(np.sort(matrix, axis=0), axis=0) != 0).sum(axis=0) + 1
    candidates = np.flatnonzero(encoder.is_predictor & (n_distinct > 1) & (2 * n_distinct <= len(sample)))
    if len(candidates):  # those with most values come first, and neither their positions nor rounding decide
        labels = [encoder.features[i].label for i in encoder.owners[candidates]]
        fingerprints = sample.content_order.column_fingerprints[candidates]
        candidates = candidates[np.lexsort((labels, fingerprints, -n_distinct[candidates]))]

    chosen, keys = [], np.zeros(len(sample), np.int64)
    for j in candidates[:_MOST_CLUSTER_COLUMNS].tolist():
        tried = mixed(keys) + keys_of(matrix[:, [j]])
        _, first_rows, which = np.unique(tried, return_index=True, return_inverse=True)
        has_others = np.bincount(which, units != units[first_rows][which]) > 0
        if (~has_others[which]).mean() <= _FALSE_ALARMS:
            chosen.append(j)
            keys = tried
    return np.array(chosen, np.int64)
