"""Which rows may not see which. Tuning, calibration and `compare` all ask here.

A row's near twin makes any model look better than it is. So a row is held out together with its group and
its copies, and where the rows have times, together with all later rows. With both groups and times, a
held-out row is later than those that it is predicted from, and of another group.
"""

import heapq
import math
from functools import cached_property, partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from nearfit.arrays import Codes, Floats, Ints
from nearfit.data.dataset import Dataset
from nearfit.data.screening import Screening
from nearfit.data.source import RowSource

TIME_BLOCKS = 4
_LATER_SHARE = 0.5  # of the rows, which the blocks in time divide among them
_GROUP_PARTS = 3  # of which each block in time holds one out
_ENOUGH_GROUPS = 100  # for a comparison's estimate to be steady


class Trial(NamedTuple):
    """Rows to predict from those of `source`. If they are among them, they are `own` too, to be left out."""

    source: RowSource
    scored: Dataset
    own: Dataset | None = None


class Split(NamedTuple):
    """The positions of rows to learn from, and of others to predict."""

    learned: Ints
    scored: Ints


class Splitter:
    """Ways to hold some encoded rows out."""

    def __init__(self, source: RowSource) -> None:
        self.source = source
        self.screening = Screening(source)

    @cached_property
    def cutoffs(self) -> Floats:
        """The times at which the held-out blocks start. There are none if the rows have no order in time."""
        return self._cutoffs(TIME_BLOCKS, _LATER_SHARE)

    @cached_property
    def time_range(self) -> Floats:
        """The first and the last time that a row has."""
        return self.screening.inliers.quantiles(_known_times, [0, 1])[:, 0]

    def trials(self, count: int) -> list[Trial]:
        """Return up to `count` rows to predict, each with the rows that it may be predicted from."""
        inliers = self.screening.inliers
        if not len(self.cutoffs):
            scored = inliers.sample(count)
            return [Trial(inliers, scored, own=scored)]
        per_block = math.ceil(count / len(self.cutoffs))
        trials = []
        for start, stop in pairwise([*self.cutoffs, np.inf]):
            block = self._during(start, stop)
            if len(block):
                scored = block.sample(per_block)
                trials.append(
                    Trial(self._during(-np.inf, start), scored, scored if self._has_groups else None)
                )
        return trials

    @cached_property
    def fewest_seen(self) -> int:
        """The fewest rows that a trial has to predict from."""
        inliers = self.screening.inliers
        if len(self.cutoffs):
            first = self.cutoffs[0]
            earlier = self._during(-np.inf, first)
            return max(1, len(earlier) - self._has_groups * earlier.largest_group())
        return len(inliers) - inliers.largest_group()

    def folds(self, n_folds: int, seed: int = 0) -> list[Split]:
        """Split rows in memory into folds, but into no more than there are rows, groups or times."""
        if len(self.cutoffs):
            return self._by_time(self._cutoffs(n_folds, _LATER_SHARE))
        order, fold_of_row = self._deal(min(n_folds, self.n_units), seed)
        by_fold = order[np.argsort(fold_of_row, kind="stable")]
        ends = np.cumsum(np.bincount(fold_of_row))
        return [self._without(rows) for rows in np.split(by_fold, ends[:-1])]

    def hold_out(self, share: float, seed: int = 0) -> Split:
        """Hold out that share of the rows in memory: the latest, or of each class alike, or of the groups."""
        if len(self.cutoffs):
            cutoff = self._cutoffs(1, share)
            return self._by_time(cutoff if len(cutoff) else self.cutoffs[:1])[0]
        order, ranks = self._deal(self.n_units, seed)  # by class, or by the size of the group
        n_chosen = max(1, round(self.n_units * share))
        chosen = ((np.arange(n_chosen) + 0.5) * self.n_units / n_chosen).astype(int)
        return self._without(order[np.isin(ranks, chosen)])

    def worth_scoring(self, splits: list[Split], limit: int | None) -> list[Split]:
        """Keep `limit` rows to predict: the first folds, or with few groups or in time, some of each fold."""
        n_scored = sum(len(split.scored) for split in splits)
        if limit is None or n_scored <= limit:
            return splits
        if len(self.cutoffs) or self.screening.grouped.rows.groups is not None:
            wanted = 1 if len(self.cutoffs) else max(_ENOUGH_GROUPS / self.n_units, limit / n_scored)
            splits = splits[: math.ceil(wanted * len(splits))]
            per_split = math.ceil(limit / len(splits))
            return [Split(learned, scored[:per_split]) for learned, scored in splits]
        kept = []
        for learned, scored in splits:
            if limit > 0:
                kept.append(Split(learned, scored[:limit]))
            limit -= len(scored)
        return kept

    @cached_property
    def units(self) -> Ints:
        """For each row in memory, a number that it shares with the rows that it is held out with."""
        codes = self.screening.grouped.rows.group_codes
        return np.arange(len(self.source)) if codes is None else codes.astype(np.int64)

    @property
    def n_units(self) -> int:
        return int(self.units.max()) + 1

    @property
    def _has_groups(self) -> bool:
        """Whether the user named groups. Those of copies do not count."""
        return self.source.example.groups is not None

    def _deal(self, n_folds: int, seed: int) -> tuple[Ints, Ints]:
        """Return the rows in their content's order, and the fold of each."""
        rows = self.screening.grouped.rows
        order = rows.content_order.rows
        labels = rows.labels[order] if rows.n_classes else None
        groups = None if rows.group_codes is None else rows.group_codes[order]
        return order, make_folds(len(order), n_folds, labels, groups, seed)

    def _without(self, scored: Ints) -> Split:
        return Split(np.delete(np.arange(len(self.source)), scored), scored)

    def _by_time(self, cutoffs: Floats) -> list[Split]:
        rows = self.source.rows
        order = rows.content_order.rows
        groups = None if rows.groups is None else by_first_appearance(rows.groups[order])
        splits = blocks_in_time(_times(rows)[order], cutoffs, groups)
        return [Split(np.sort(order[learned]), order[scored]) for learned, scored in splits if len(learned)]

    def _cutoffs(self, n_blocks: int, share: float) -> Floats:
        """Divide the latest `share` of the rows into equal blocks. Rows of one time stay together."""
        if self.source.example.times is None:
            return np.empty(0)
        inliers = self.screening.inliers
        earliest = max(2 / max(len(self.source), 2), min(0.1, (1 - share) / 2))
        levels = [earliest, *(1 - share + share * np.arange(n_blocks) / n_blocks)]
        first, *starts = inliers.quantiles(_known_times, levels)[:, 0]
        # Each moves up to a time that some row has, and past the earliest rows, which must be learned from.
        later = np.maximum(starts, np.nextafter(first, np.inf))
        cutoffs = inliers.fold(partial(_next_times, later), partial(np.min, axis=0))
        return np.unique(cutoffs[np.isfinite(cutoffs)])

    def _during(self, start: float, stop: float) -> RowSource:
        return self.screening.inliers.where(
            lambda rows: (start <= _times(rows)) & (_times(rows) < stop)
        ).held()


def make_folds(
    n_rows: int, n_folds: int, labels: Ints | None = None, groups: Codes | None = None, seed: int = 0
) -> Ints:
    """Return the fold of each row. A group stays whole; otherwise each label is spread evenly.

    The folds depend on the order of the rows, but not on how labels or groups are numbered.
    """
    shuffled = np.random.default_rng(seed).permutation(n_rows)
    folds = np.empty(n_rows, np.int64)
    if groups is not None:
        folds[shuffled] = _deal_groups(by_first_appearance(groups[shuffled]), n_folds)
        return folds
    if labels is not None:
        shuffled = shuffled[np.argsort(by_first_appearance(labels[shuffled]), kind="stable")]
    folds[shuffled] = np.arange(n_rows) % n_folds
    return folds


def blocks_in_time(times: Floats, cutoffs: Floats, groups: Ints | None = None) -> list[Split]:
    """Return each block's rows, to be predicted from the earlier rows.

    With `groups`, which are numbered from 0, the blocks take turns to hold a share of them out.
    """
    splits = []
    for block, (start, stop) in enumerate(pairwise([*cutoffs, np.inf])):
        is_learned = times < start
        is_scored = (start <= times) & (times < stop)
        if groups is not None and is_scored.any():
            present = np.unique(groups[is_scored])
            n_parts = min(_GROUP_PARTS, len(present))
            is_held_out = np.isin(groups, present[block % n_parts :: n_parts])
            # Where each group has a time of its own, the block's groups are new already.
            if (is_learned & np.isin(groups, present)).any():
                is_learned &= ~is_held_out
                is_scored &= is_held_out
        splits.append(Split(np.flatnonzero(is_learned), np.flatnonzero(is_scored)))
    return splits


def periods(times: Floats, count: int) -> Ints:
    """Divide the rows into `count` periods of about equally many rows, and return each row's period."""
    return np.searchsorted(np.sort(times), times) * count // len(times)


def by_first_appearance(values: Ints | Codes) -> Ints:
    """Number the distinct values from 0, in the order in which they first appear."""
    _, first_rows, codes = np.unique(values, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first_rows))[codes]


def _deal_groups(groups: Ints, n_folds: int) -> Ints:
    """Give each group, the largest first, to the fold that has fewest rows."""
    sizes = np.bincount(groups)
    fold_of_group = np.empty(len(sizes), np.int64)
    smallest_first = [(0, fold) for fold in range(n_folds)]
    for group in np.argsort(-sizes, kind="stable").tolist():
        size, fold = smallest_first[0]
        fold_of_group[group] = fold
        heapq.heapreplace(smallest_first, (size + int(sizes[group]), fold))
    return fold_of_group[groups]


def _times(rows: Dataset) -> Floats:
    """Return the rows' times, in which a missing one is −∞."""
    assert rows.times is not None
    return rows.times


def _known_times(rows: Dataset) -> Floats:
    return np.where(np.isfinite(_times(rows)), _times(rows), np.nan)[:, None]


def _next_times(starts: Floats, rows: Dataset) -> Floats:
    """Return the first time that some row has from each of the `starts` on."""
    times = _times(rows)
    return np.array([np.min(times, where=times >= start, initial=np.inf) for start in starts])
