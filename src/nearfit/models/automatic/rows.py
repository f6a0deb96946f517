"""The rows that the automatic model learns from, in a form that depends on their content alone.

Learning amplifies rounding, so it must add the same numbers in the same order whatever it is given. And all
that looks random is pseudo_random from the rows' own hashes, so that one row more or less changes little.
"""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from nearfit.arrays import Floats, Ints
from nearfit.data.dataset import Dataset
from nearfit.data.encoder import Encoder
from nearfit.data.folds import by_first_appearance, periods
from nearfit.data.ordering import ContentOrder, row_hashes
from nearfit.models.automatic import config
from nearfit.models.automatic.basis import Basis
from nearfit.models.automatic.jumps import thresholds
from nearfit.models.automatic.knots import has_wild_cell, knots_of, shared_knots
from nearfit.models.conformal import CALIBRATION_ROWS
from nearfit.search.duplicates import find_copies, mixed
from nearfit.tables.table import Table

MOST_GUESSES = 32  # with more classes, neither the trend nor the members guess
_KNOTS_IN_ALL = 2000
_COMMON_LEVELS, _MOST_LEVELS = 100, 2000
_SURE = 3  # standard errors
_TIME_BLOCKS, _KNOTS_IN_TIME = 24, 32
_LATEST = 0.05  # of the rows
_RANKS = 8  # the order of rarer levels would change with one row
_PARTS_OF_A_PLACE = 3  # a vector with no more parts counts as ordinary numbers


class LearningRows:
    """Rows in the order of their hashes, with standardised targets, or classes numbered as they appear."""

    def __init__(self, sample: Dataset, encoder: Encoder) -> None:
        content = _content_order(sample, encoder)
        hashes = _hashes(sample, encoder, content.rows)
        order = np.argsort(hashes)
        self._vectors = [parts for parts in encoder.vectors if len(parts) > _PARTS_OF_A_PLACE]
        self.positions, weights = _without_copies(sample, order)
        is_tame = ~has_wild_cell(
            sample.matrix[self.positions, : sample.matrix.shape[1] - len(sample.n_levels)]
        )
        self.positions, weights = self.positions[is_tame], weights[is_tame]
        self.hashes, self._columns = hashes[self.positions], content.columns
        rows = replace(sample, table=Table((), (), len(sample))).take(self.positions)
        self.classes = (
            _by_appearance(rows.labels, rows.n_classes) if rows.n_classes else np.empty(0, np.int64)
        )
        if rows.n_classes:
            targets = by_first_appearance(rows.labels)[:, None].astype(float)
            self.units = np.ones(rows.n_classes)
        else:
            targets, self.units = _standardised(rows.targets)
        groups = None if rows.groups is None else by_first_appearance(rows.group_codes)  # type: ignore[arg-type]
        self.rows = replace(
            rows,
            numbers=np.arange(len(rows)),
            targets=targets,
            weights=weights / weights.mean(),
            groups=groups if groups is not None and groups.any() else None,
        )

    @property
    def n_estimates(self) -> int:
        return 0 if self.rows.n_classes == 1 or self.rows.n_classes > MOST_GUESSES else self.rows.n_outputs

    @property
    def has_many_classes(self) -> bool:
        return bool(self.rows.n_classes and not self.n_estimates)

    @cached_property
    def groups(self) -> Ints:
        """Rows with the same number do not learn from each other: a group, or a stretch of time."""
        rows = self.rows
        if rows.times is not None and len(np.unique(rows.times)) > 2:
            return periods(rows.times, _TIME_BLOCKS)
        return rows.numbers if rows.groups is None else rows.groups

    @cached_property
    def basis(self) -> Basis:
        """Of the columns that vary."""
        rows = self.rows
        n_numbers = rows.matrix.shape[1] - len(rows.n_levels)
        straight = {
            j: knots
            for parts in self._vectors
            for j, knots in zip(parts, shared_knots(rows.matrix[:, parts]))
        }
        columns, starts, knots, slots = [], [0], [np.empty(0)], [np.empty(0, np.int64)]
        for j in self._columns.tolist():
            values = rows.matrix[:, j]
            if (values == values[0]).all():
                continue
            if j >= n_numbers:
                keys = np.r_[self._levels(values), np.inf]
            elif j in self._timelines:
                # The last knot stands for all the future, so it is given more than the last few days.
                keys = knots_of(
                    np.minimum(values, np.quantile(values, 1 - _LATEST, method="higher")), _KNOTS_IN_TIME
                )
            else:
                keys = np.unique(straight[j]) if j in straight else knots_of(values, self._n_knots)
                keys = np.union1d(keys, self._jumps.get(j, keys[:1]).clip(keys[0], keys[-1]))
            if len(keys) > 1:
                columns.append(j)
                knots.append(np.sort(keys))
                slots.append(starts[-1] + np.argsort(keys))
                starts.append(starts[-1] + len(keys))
        return Basis(
            np.array(columns, np.int64), n_numbers, np.array(starts), np.hstack(knots), np.hstack(slots)
        )

    def rungs(self, column: int) -> Floats:
        """How far up its quantiles each knot of a column of the grid is, from 0 to 1."""
        knots, pairs = self.basis.knots[self.basis.spans[column]], self._jumps.get(self.basis.columns[column])
        plain = (
            knots
            if pairs is None
            else knots_of(self.rows.matrix[:, self.basis.columns[column]], self._n_knots)
        )
        return np.interp(knots, plain, np.linspace(0, 1, len(plain)))

    @cached_property
    def _timelines(self) -> set[int]:
        """The columns that hold the rows' times."""
        rows = self.rows
        if rows.times is None:
            return set()
        is_dated = np.isfinite(rows.times)
        return set(np.flatnonzero((rows.matrix[is_dated] == rows.times[is_dated, None]).all(axis=0)).tolist())

    @cached_property
    def _n_knots(self) -> int:
        rows = self.rows
        n_curved = rows.matrix.shape[1] - len(rows.n_levels) - sum(map(len, self._vectors))
        return int(np.clip(_KNOTS_IN_ALL // max(n_curved, 1), 4, 64 if len(rows) > 5000 else 32))

    def steps(self, column: int) -> Floats:
        """(slot, jump) for a column of the grid: 0 below each jump in the target, and 1 above it."""
        knots, pairs = self.basis.knots[self.basis.spans[column]], self._jumps.get(self.basis.columns[column])
        if pairs is None or len(knots) <= 2:
            return np.empty((len(knots), 0))
        return (knots[:, None] >= pairs[:, 1]).astype(float)

    @cached_property
    def _jumps(self) -> dict[int, Floats]:
        rows, parts = self.rows, {j for parts in self._vectors for j in parts.tolist()}
        n_numbers = rows.matrix.shape[1] - len(rows.n_levels)
        columns = [j for j in self._columns.tolist() if j < n_numbers and j not in parts | self._timelines]
        return thresholds(rows.matrix, columns, rows.outcomes) if self.n_estimates else {}

    def _levels(self, values: Floats) -> Floats:
        """The codes that get a slot, as they appear. Rare ones do only if together they tell something."""
        codes, first_rows, which, counts = np.unique(values, True, True, True)
        order = np.lexsort((first_rows, -counts))
        n_kept = _COMMON_LEVELS
        if len(codes) > n_kept:
            is_rare = (np.argsort(order) >= n_kept)[which]
            if self._tells(which[is_rare], is_rare):
                n_kept = _MOST_LEVELS
            elif not self._tells(which, slice(None)):
                n_kept = int((counts >= len(values) / _COMMON_LEVELS).sum())
        kept = order[:n_kept][counts[order[:n_kept]] > 1]
        return codes[kept[np.argsort(first_rows[kept])]]

    def _tells(self, levels: Ints, among: np.ndarray | slice) -> bool:
        """Whether rows of one level are more alike in their targets than chance would have them."""
        rows, order = self.rows, np.argsort(by_first_appearance(levels), kind="stable")
        targets, is_pair = rows.targets[among][order], np.diff(levels[order]) == 0
        if rows.n_classes:
            chance = ((np.bincount(rows.labels[among]) / len(levels)) ** 2).sum()
            likeness = (targets[1:] == targets[:-1])[:, 0] - chance
            rates = np.bincount(rows.labels[among])[targets[:, 0].astype(int)] / len(levels)
            likeness += 2 * chance - rates[1:] - rates[:-1]
        else:
            targets = targets - targets.mean(axis=0)
            likeness = (targets[1:] * targets[:-1]).sum(axis=1)
        return bool(likeness[is_pair].sum() > _SURE * np.linalg.norm(likeness[is_pair]))


def pseudo_random(seeds: Ints, count: int) -> Floats:
    """(seed, count) numbers, as if random, with mean 0 and variance 1."""
    return (mixed(mixed(seeds)[:, None] + np.arange(count)).astype(float) / 2.0**62 - 1) * 3**0.5


def hash_ranges(hashes: Ints, count: int) -> Ints:
    """Which of `count` equal ranges each one is in. Hashes have 63 bits."""
    return (hashes >> 31) * count >> 32


def _content_order(sample: Dataset, encoder: Encoder) -> ContentOrder:
    """Columns that mirror each other have no order by content, so their names give one."""
    content, n_numbers = sample.content_order, sample.matrix.shape[1] - len(sample.n_levels)
    if len(np.unique(content.column_fingerprints)) == len(content.column_fingerprints):
        return content
    kinds = np.searchsorted(
        [len(encoder.numbers), n_numbers], np.arange(len(content.column_fingerprints)), "right"
    )
    by_name = np.lexsort(([encoder.features[i].label for i in encoder.owners], kinds))
    n_levels = tuple(sample.n_levels[j - n_numbers] for j in by_name[n_numbers:])
    content = replace(sample, matrix=sample.matrix.take(by_name, axis=1), n_levels=n_levels).content_order
    return content._replace(columns=by_name[content.columns])


def _hashes(sample: Dataset, encoder: Encoder, order: Ints) -> Ints:
    """Of a row's own numbers, and where other rows have the same ones, also of how common its levels are."""
    n_numbers = sample.matrix.shape[1] - len(sample.n_levels)
    numbers = sample.matrix[:, :n_numbers].copy()
    for flag, feature in enumerate(encoder.flagged, len(encoder.numbers)):
        numbers[numbers[:, flag] > 0, np.argmax(encoder.owners == feature)] = 0  # a median hangs on all rows
    blocks = [numbers, *([] if sample.times is None else [sample.times[:, None]])]
    codes = [*sample.matrix[:, n_numbers:].T.astype(np.int64)]
    if sample.n_classes:
        codes.append(sample.labels)
    else:
        blocks.append(sample.targets)
    which = find_copies(np.hstack([*blocks, np.zeros((len(sample), 1))])).point_of_row
    is_shared = np.bincount(which)[which] > 1
    for column in codes if is_shared.any() else ():
        _, levels, counts = np.unique(column, return_inverse=True, return_counts=True)
        n_commoner = np.minimum(len(counts) - np.searchsorted(np.sort(counts), counts, "right"), _RANKS)
        blocks.append(((n_commoner[levels] + 1 / (2 + min(len(counts), _RANKS))) * is_shared)[:, None])
    return row_hashes(blocks, order)


def _without_copies(sample: Dataset, order: Ints) -> tuple[Ints, Floats]:
    """A group's equal rows are no more evidence than one of them, which gets all their weight."""
    # Coarse, so that scaling them all changes no bit.
    weights = sample.relative_weights[order].astype(np.float32).clip(1e-12).astype(np.float64)
    if sample.group_codes is None:
        return order, weights
    copies = find_copies(np.column_stack([sample.matrix, sample.targets, sample.group_codes])[order])
    which = by_first_appearance(copies.point_of_row)
    return order[np.unique(which, return_index=True)[1]], np.bincount(which, weights).astype(float)


def _by_appearance(labels: Ints, n_classes: int) -> Ints:
    first_rows = np.full(n_classes, len(labels))
    np.minimum.at(first_rows, labels, np.arange(len(labels)))
    return np.argsort(first_rows, kind="stable")


def _standardised(targets: Floats) -> tuple[Floats, Floats]:
    """And their units. Below 1, and exactly so by a power of two, their squares cannot overflow."""
    offsets = targets - targets[0]
    powers = np.frexp(np.abs(offsets).max(axis=0))[1]
    offsets = np.ldexp(offsets, -powers)
    spread = offsets.std(axis=0)
    return (offsets - offsets.mean(axis=0)) / np.where(spread > 0, spread, 1), np.ldexp(spread, powers)


_PARTS = 6
_ENOUGH_TO_EVEN_OUT = 200  # rows
# Up to so many rows, so many folds. Each costs a set of members, and a long table gains less from them.


class Fold(NamedTuple):
    learned: Ints
    scored: Ints
    is_kept: bool = True  # whether its members join the model


def folds_of(canonical: LearningRows, cutoffs: Floats, n_in_all: int) -> list[Fold]:
    """For a sample of `n_in_all` rows, and the times at which held-out blocks start."""
    rows, count = canonical.rows, next(count for most, count in config.FOLD_COUNTS if n_in_all <= most)
    if len(cutoffs) and (in_time := _in_time(rows, cutoffs[-max(count, 3) :])):
        return in_time
    # Canonical rows and groups are numbered by their hashes, so a stretch of them is a random share.
    units = rows.numbers if rows.groups is None else rows.groups
    sizes = np.bincount(units)
    n_parts = min(len(sizes), _PARTS - (count > 3))
    parts = (np.arange(len(sizes)) * n_parts // len(sizes))[units]
    if rows.groups is None and len(rows) >= _ENOUGH_TO_EVEN_OUT:
        parts = hash_ranges(canonical.hashes, n_parts)  # so that no row's fold depends on the others
    folds = []
    for part in range(min(count, n_parts)):
        scored = np.flatnonzero(parts == part)[: CALIBRATION_ROWS // count]
        folds.append(Fold(np.flatnonzero(~np.isin(units, units[scored])), scored))
    return folds


def _in_time(rows: Dataset, cutoffs: Floats) -> list[Fold]:
    """Members that know only the early rows are left out of the model, and some learn from all rows."""
    assert rows.times is not None
    folds = []
    for start, stop in zip(cutoffs, [*cutoffs[1:], np.inf]):
        scored = np.flatnonzero((start <= rows.times) & (rows.times < stop))
        learned = np.flatnonzero(rows.times < start)
        if len(scored) and len(learned):
            folds.append(Fold(learned, scored[: CALIBRATION_ROWS // len(cutoffs)], stop == np.inf))
    return folds and [*folds, Fold(rows.numbers, rows.numbers[:0])]
