"""Which rows may not see which. Tuning, calibration and `compare` all ask here."""

import math
from dataclasses import replace
from functools import cached_property, partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from nearfit.arrays import Bools, Floats, Ints
from nearfit.data.copies import Coarsening, are_copied, coarsenings, regrouped
from nearfit.data.dataset import Dataset, evenly
from nearfit.data.folds import make_folds
from nearfit.data.ordering import row_keys
from nearfit.data.source import RowSource
from nearfit.data.wild import is_tame, tame_limits

TIME_BLOCKS = 4
_ENOUGH_GROUPS = 100
_CELLS_FOR_TWINS, _FEWEST_FOR_TWINS = 2**18, 128
_NEAR = 0.2  # of the rows. Columns that imply one another make fewer seem to be copies.


class Trial(NamedTuple):
    """Rows to predict from those of `source`. If they are among them, they are `own` too, to be left out."""

    source: RowSource
    scored: Dataset
    own: Dataset | None = None


class Split(NamedTuple):
    """Positions of rows to learn from, and of others to predict."""

    learned: Ints
    scored: Ints


class _Copies(NamedTuple):
    distinct: Dataset
    counts: Ints
    is_copied: Bools
    blur: Coarsening | None  # which makes them equal

    @property
    def share(self) -> float:
        """Of the rows: those beyond the first of each that was copied."""
        return (self.counts[self.is_copied] - 1).sum() / self.counts.sum()


class Splitter:
    """A row is held out with its group or its copies, or where rows have times, with all later ones."""

    def __init__(self, source: RowSource) -> None:
        self.source = source

    @cached_property
    def grouped(self) -> RowSource:
        """The rows, with all the copies of each in one group."""
        if not self._copies.share:
            return self.source
        distinct, counts, is_copied, blur = self._copies
        keys = partial(_copy_keys, blur, row_keys(distinct)[(counts > 1) & ~is_copied])
        if self.source.example.groups is not None:
            return regrouped(self.source, keys)
        return self.source.map(lambda rows: replace(rows, groups=keys(rows))).held()

    @cached_property
    def tame(self) -> RowSource:
        """The same without the rows whose target is wild, which would decide every choice by themselves."""
        is_whole = self.wild is None
        return self.grouped if is_whole else self.grouped.where(partial(is_tame, self._tame_limits)).held()

    @cached_property
    def wild(self) -> Dataset | None:
        if np.isinf(self._tame_limits).all():
            return None
        return (
            self.source.where(lambda rows: ~is_tame(self._tame_limits, rows)).held().sample(len(self.source))
        )

    @property
    def target_range(self) -> Floats:
        """The least and the greatest targets that are no outliers, as (low or high, target)."""
        return self.tame.range_of(lambda rows: rows.targets)

    @property
    def n_copies(self) -> int:
        """The rows beyond the first of each that was copied; estimated, for a large Dask frame."""
        are_within_groups = self.source.example.groups is not None and self.grouped is self.source
        return 0 if are_within_groups else round(self._copies.share * len(self.source))

    @cached_property
    def cutoffs(self) -> Floats:
        """The times at which the held-out blocks start; none if the rows have no order in time."""
        return self._cutoffs(TIME_BLOCKS, 0.5)

    def trials(self, count: int) -> list[Trial]:
        """For up to `count` rows in all."""
        if not len(self.cutoffs):
            return [Trial(self.tame, scored := self.tame.sample(count), scored)]
        blocks = [(start, self._during(start, stop)) for start, stop in pairwise([*self.cutoffs, np.inf])]
        each = -(-count // len(blocks))
        return [
            Trial(self._during(-np.inf, start), block.sample(each)) for start, block in blocks if len(block)
        ]

    @cached_property
    def fewest_seen(self) -> int:
        """The fewest rows that a trial has to predict from."""
        if len(self.cutoffs):
            first = self.cutoffs[0]
            return self.tame.count(lambda rows: _times(rows) < first)
        return len(self.tame) - self.tame.largest_group()

    def folds(self, n_folds: int, seed: int = 0) -> list[Split]:
        """Of rows in memory: no more than there are rows, groups or times."""
        if len(self.cutoffs):
            return self._by_time(self._cutoffs(n_folds, 0.5))
        order, fold_of_row = self._deal(min(n_folds, self.n_units), seed)
        by_fold = order[np.argsort(fold_of_row, kind="stable")]
        return [self._without(rows) for rows in np.split(by_fold, np.cumsum(np.bincount(fold_of_row))[:-1])]

    def hold_out(self, share: float, seed: int = 0) -> Split:
        """That share of the rows in memory: the latest, or of each class alike, or else of the groups."""
        if len(self.cutoffs):
            cutoff = self._cutoffs(1, share)
            return self._by_time(cutoff if len(cutoff) else self.cutoffs[:1])[0]
        count = self.n_units
        order, ranks = self._deal(count, seed)  # by class, or by the size of the group
        n_chosen = max(1, round(count * share))
        return self._without(
            order[np.isin(ranks, ((np.arange(n_chosen) + 0.5) * count / n_chosen).astype(int))]
        )

    def worth_scoring(self, splits: list[Split], limit: int | None) -> list[Split]:
        """The first `limit` rows, and so the first folds; with few groups or in time, some of every fold."""
        n_scored = sum(len(split.scored) for split in splits)
        if limit is None or n_scored <= limit:
            return splits
        if len(self.cutoffs) or self.grouped.rows.groups is not None:
            wanted = 1 if len(self.cutoffs) else max(_ENOUGH_GROUPS / self.n_units, limit / n_scored)
            splits = splits[: math.ceil(wanted * len(splits))]
            return [Split(learned, scored[: math.ceil(limit / len(splits))]) for learned, scored in splits]
        starts = np.cumsum([0, *(len(split.scored) for split in splits)])
        return [
            Split(learned, scored[: limit - at])
            for (learned, scored), at in zip(splits, starts)
            if at < limit
        ]

    @cached_property
    def units(self) -> Ints:
        """For each row in memory, a number that it shares with the rows that it is held out with."""
        codes = self.grouped.rows.group_codes
        return np.arange(len(self.source)) if codes is None else codes.astype(np.int64)

    @property
    def n_units(self) -> int:
        return int(self.units.max()) + 1

    def _deal(self, n_folds: int, seed: int) -> tuple[Ints, Ints]:
        """The rows in their content's order, and the fold of each."""
        rows = self.grouped.rows
        order = rows.content_order.rows
        labels = rows.labels[order] if rows.n_classes else None
        groups = None if rows.group_codes is None else rows.group_codes[order]
        return order, make_folds(len(order), n_folds, labels, groups, seed)

    def _without(self, scored: Ints) -> Split:
        return Split(np.delete(np.arange(len(self.source)), scored), scored)

    def _by_time(self, cutoffs: Floats) -> list[Split]:
        order = self.source.rows.content_order.rows
        times = _times(self.source.rows)[order, 0]
        blocks = pairwise([*cutoffs, np.inf])
        return [Split(np.sort(order[times < a]), order[(a <= times) & (times < b)]) for a, b in blocks]

    def _cutoffs(self, n_blocks: int, share: float) -> Floats:
        """Of blocks that share the latest rows equally. Rows of one time stay together."""
        if self.source.example.times is None:
            return np.empty(0)
        earliest = max(2 / max(len(self.source), 2), min(0.1, (1 - share) / 2))
        levels = [earliest, *(1 - share + share * np.arange(n_blocks) / n_blocks)]
        first, *marks = self.tame.quantiles(_dated, levels)[:, 0]
        # Each moves up to a time that some row has, and past the earliest rows, which must be learned from.
        later = np.maximum(marks, np.nextafter(first, np.inf))
        cutoffs = self.tame.fold(partial(_next_times, later), partial(np.min, axis=0))
        return np.unique(cutoffs[np.isfinite(cutoffs)])

    def _during(self, start: float, stop: float) -> RowSource:
        return self.tame.where(lambda rows: (start <= (times := _times(rows)[:, 0])) & (times < stop)).held()

    @cached_property
    def _copies(self) -> _Copies:
        exact = self._copies_after(None)
        rows = exact.distinct
        count = max(_FEWEST_FOR_TWINS, _CELLS_FOR_TWINS // max(rows.cells.shape[1], 1))
        sample = rows.take(rows.content_order.rows[evenly(len(rows), count)])
        # Where many rows are equal as they are, rounding makes more so by chance.
        may_be_rounded = len(rows) > (1 - _NEAR) * exact.counts.sum()
        near = map(self._copies_after, coarsenings(sample, may_be_rounded))
        return max([exact, *(each for each in near if each.share >= _NEAR)], key=lambda each: each.share)

    def _copies_after(self, blur: Coarsening | None) -> _Copies:
        source = self.source.map(blur) if blur else self.source
        distinct, counts = source.distinct()
        return _Copies(distinct, counts, are_copied(distinct, counts, len(source)), blur)

    @cached_property
    def _tame_limits(self) -> Floats:
        return np.array([[-np.inf], [np.inf]]) if self.source.example.n_classes else tame_limits(self.source)


def _copy_keys(blur: Coarsening | None, chance_repeats: Ints, rows: Dataset) -> Ints:
    keys = row_keys(blur(rows) if blur else rows)
    return np.where(np.isin(keys, chance_repeats), rows.numbers, keys)


def _times(rows: Dataset) -> Floats:
    """A row with no time counts as earlier than all."""
    assert rows.times is not None
    return rows.times[:, None]


def _dated(rows: Dataset) -> Floats:
    return np.where(np.isfinite(_times(rows)), _times(rows), np.nan)


def _next_times(marks: Floats, rows: Dataset) -> Floats:
    return np.array([np.min(_times(rows), where=_times(rows) >= mark, initial=np.inf) for mark in marks])
