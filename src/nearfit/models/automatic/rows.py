"""The rows that the automatic model learns from, in a form that depends on their content alone.

Learning amplifies rounding, so it must add the same numbers in the same order however the table was sorted
and whatever its levels are called. Rows are therefore put in the order of their hashes, and classes, levels
and groups are numbered as they then appear. All that looks random, such as folds and batches, is drawn from
each row's own hash, so that one row more or less changes little.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nearfit.arrays import Floats, Ints
from nearfit.data.dataset import Dataset
from nearfit.data.encoder import Encoder
from nearfit.data.ordering import ContentOrder, row_hashes
from nearfit.data.splitter import blocks_in_time, by_first_appearance, periods
from nearfit.models.automatic import config
from nearfit.models.conformal import CALIBRATION_ROWS
from nearfit.search.duplicates import find_copies, mixed
from nearfit.tables.table import Table

_LEVEL_RANKS = 8  # the commonest levels that count in a hash; the order of rarer ones changes with one row
_PARTS_OF_A_PLACE = 3  # a vector with no more parts counts as ordinary numbers
_ENOUGH_TO_EVEN_OUT = 200  # rows, from which ranges of hashes make folds of about equal size


class LearningRows:
    """A sample of the training rows, ready to learn from.

    Attributes
    ----------
    rows : Dataset
        In the order of their hashes, with standardised targets or renumbered classes, and weights of mean 1.
    positions, hashes : array
        Each row's position in the sample, and its hash.
    groups : array
        Rows with the same number do not learn from each other: a group, a stretch of time, or one row.
    columns : array
        The columns of the matrix that vary, in an order fixed by their content.
    directions, is_signed : array
        For each column of the matrix, the direction that its curve must take, and whether it is of a feature
        that has one, as the flag of a signed number is.
    estimate_signs : array
        Whether each estimate follows those directions (1) or opposes them (−1), as the other class does.
    vectors : list of array
        The columns of each long vector.
    timeline : int or None
        The column that holds the rows' times.
    classes : array
        The user's number for each class.
    estimate_of_class : array
        Which of the model's estimates serves each class. The rarest of many classes share one.
    target_scales : array
        What each target was divided by.
    """

    def __init__(
        self, sample: Dataset, encoder: Encoder, directions: Ints | None = None, positive: int | None = None
    ) -> None:
        """`directions` come from `signs.directions_of`. Of two classes, they are for the `positive` one."""
        content = _content_order(sample, encoder)
        hashes = _hashes(sample, encoder, content.rows)
        self.positions, weights = _without_copies(sample, np.argsort(hashes))
        self.hashes = hashes[self.positions]
        rows = replace(sample, table=Table((), (), len(sample))).take(self.positions)

        self.classes = self.estimate_of_class = np.empty(0, np.int64)
        self.target_scales = np.empty(0)
        if rows.n_classes:
            labels = by_first_appearance(rows.labels)
            targets = labels[:, None].astype(float)
            self.classes = _in_order_of_appearance(rows.labels, rows.n_classes)
            self.estimate_of_class = _estimate_of_class(np.bincount(labels, minlength=rows.n_classes))
        else:
            targets, self.target_scales = _standardised(rows.targets)
        groups = None if rows.group_codes is None else by_first_appearance(rows.group_codes)
        self.rows = rows = replace(
            rows,
            numbers=np.arange(len(rows)),
            targets=targets,
            weights=weights / weights.mean(),
            groups=groups if groups is not None and groups.any() else None,
        )

        self.groups = rows.numbers if rows.groups is None else rows.groups
        self.has_named_groups = encoder.response.group_column is not None and rows.groups is not None
        if rows.times is not None and not self.has_named_groups and len(np.unique(rows.times)) > 2:
            self.groups = periods(rows.times, config.TIME_GROUPS)
        self.n_numbers = rows.matrix.shape[1] - len(rows.n_levels)
        self.columns = content.columns[(rows.matrix != rows.matrix[0]).any(axis=0)[content.columns]]
        self.columns = self.columns[encoder.is_predictor[self.columns]]
        self.is_predictor = encoder.is_predictor
        self.directions = np.zeros(rows.matrix.shape[1], np.int64) if directions is None else directions
        self.estimate_signs = (
            np.where(self.classes == positive, 1, -1) if rows.n_classes else np.ones(rows.n_outputs)
        )
        self.is_signed = np.isin(encoder.owners, encoder.owners[self.directions != 0])
        self.vectors = [parts for parts in encoder.vectors if len(parts) > _PARTS_OF_A_PLACE]
        self.timeline = None if rows.times is None else encoder.timeline

    @property
    def n_estimates(self) -> int:
        """The number of targets, or of log-odds, that the additive model and the networks estimate."""
        if not self.rows.n_classes:
            return self.rows.n_outputs
        count = int(self.estimate_of_class.max()) + 1
        return count if count > 1 else 0  # one log-odds alone says nothing

    @property
    def has_many_classes(self) -> bool:
        """Whether the classes are too many for a batch to hold several rows of each."""
        return self.rows.n_classes > config.BATCH_ROWS / 8

    def outcomes(self, rows: Ints) -> Floats:
        """Return what perfect estimates would give for these rows: the targets, or 1 for the right class."""
        if not self.rows.n_classes:
            return self.rows.targets[rows]
        return 1.0 * (self.estimate_of_class[self.rows.labels[rows], None] == np.arange(self.n_estimates))


class Fold(NamedTuple):
    """The rows that one set of members learns from, and the rows that then measure their error."""

    learned: Ints
    scored: Ints
    is_kept: bool = True  # whether its members join the model

    @classmethod
    def of_all(cls, rows: Dataset) -> "Fold":
        """Return the fold that learns from every row, and holds none out."""
        return cls(rows.numbers, rows.numbers[:0])


def folds_of(learning: LearningRows, cutoffs: Floats, n_rows: int) -> list[Fold]:
    """Return the folds for a table of `n_rows`, whose held-out blocks in time start at the `cutoffs`."""
    rows = learning.rows
    n_folds = next(count for most, count in config.FOLD_COUNTS if n_rows <= most)
    in_time = _folds_in_time(learning, cutoffs[-max(n_folds, 3) :]) if len(cutoffs) else []
    if in_time:
        return in_time

    # Rows and groups are numbered by their hashes, so a stretch of those numbers is a random share.
    units = rows.numbers if rows.groups is None else rows.groups
    n_units = int(units.max()) + 1
    n_parts = min(n_units, config.FOLD_PARTS - (n_folds > 3))
    if rows.groups is None and len(rows) >= _ENOUGH_TO_EVEN_OUT:
        parts = hash_ranges(learning.hashes, n_parts)  # so that no row's fold depends on the others
    else:
        parts = units * n_parts // n_units
    folds = []
    for part in range(min(n_folds, n_parts)):
        scored = np.flatnonzero(parts == part)[: CALIBRATION_ROWS // n_folds]
        folds.append(Fold(np.flatnonzero(~np.isin(units, units[scored])), scored))
    return folds


def pseudo_random(seeds: Ints, count: int) -> Floats:
    """Return `count` numbers for each seed, as if random, with mean 0 and variance 1."""
    uniform = mixed(mixed(seeds)[:, None] + np.arange(count)).astype(float) / 2.0**62 - 1
    return uniform * 3**0.5


def hash_ranges(hashes: Ints, count: int) -> Ints:
    """Return which of `count` equal ranges each hash is in. Hashes have 63 bits."""
    return (hashes >> 31) * count >> 32


def _folds_in_time(learning: LearningRows, cutoffs: Floats) -> list[Fold]:
    """Predict each block from the rows before it, and where groups are named, from other groups' rows.

    The model gets members that learn from all the rows, and those of the last block if they saw every group.
    """
    rows = learning.rows
    groups = rows.groups if learning.has_named_groups else None
    folds = []
    for block, (learned, scored) in enumerate(blocks_in_time(rows.times, cutoffs, groups), 1):  # type: ignore[arg-type]
        if len(scored) and len(learned):
            is_kept = block == len(cutoffs) and groups is None
            folds.append(Fold(learned, scored[: CALIBRATION_ROWS // len(cutoffs)], is_kept))
    return folds and [*folds, Fold.of_all(rows)]


def _estimate_of_class(sizes: Ints) -> Ints:
    """Give the commonest classes an estimate each, and the others one between them."""
    n_affordable = np.clip(
        config.ESTIMATE_CELLS // sizes.sum(), config.FEWEST_ESTIMATES, config.MOST_ESTIMATES
    )
    # Among few classes even a tiny one gets its own. The more there are, the fewer of those do.
    n_learnable = max((sizes >= config.FEWEST_OF_A_CLASS).sum() + 1, config.MOST_ESTIMATES - len(sizes))
    count = int(min(n_affordable, n_learnable))
    if len(sizes) <= count:
        return np.arange(len(sizes))
    own = np.sort(np.argsort(-sizes, kind="stable")[: count - 1])
    estimates = np.full(len(sizes), count - 1)
    estimates[own] = np.arange(count - 1)
    return estimates


def _content_order(sample: Dataset, encoder: Encoder) -> ContentOrder:
    """Order the rows and columns by content. Columns that mirror each other go by their names."""
    content = sample.content_order
    width = sample.matrix.shape[1]
    if len(np.unique(content.column_fingerprints)) == width:
        return content
    n_numbers = width - len(sample.n_levels)
    blocks = np.searchsorted([len(encoder.numbers), n_numbers], np.arange(width), "right")
    labels = np.array([feature.label for feature in encoder.features])[encoder.owners]
    by_name = np.lexsort((np.where(encoder.is_predictor, labels, ""), blocks))
    n_levels = tuple(sample.n_levels[j - n_numbers] for j in by_name[n_numbers:])
    content = replace(sample, matrix=sample.matrix.take(by_name, axis=1), n_levels=n_levels).content_order
    return content._replace(columns=by_name[content.columns])


def _hashes(sample: Dataset, encoder: Encoder, order: Ints) -> Ints:
    """Hash each row's own numbers, and where other rows have the same, also how common its levels are."""
    n_numbers = sample.matrix.shape[1] - len(sample.n_levels)
    numbers = sample.matrix[:, :n_numbers].copy()
    for flag, feature in enumerate(encoder.flagged, len(encoder.numbers)):
        is_missing = numbers[:, flag] > 0
        numbers[is_missing, np.argmax(encoder.owners == feature)] = 0  # a median hangs on all the rows
    blocks = [numbers] if sample.times is None else [numbers, sample.times[:, None]]
    coded_columns = [*sample.matrix[:, n_numbers:].T.astype(np.int64)]
    if sample.n_classes:
        coded_columns.append(sample.labels)
    else:
        blocks.append(sample.targets)

    which = find_copies(np.hstack([*blocks, np.zeros((len(sample), 1))])).point_of_row
    is_shared = np.bincount(which)[which] > 1
    for codes in coded_columns if is_shared.any() else ():
        _, levels, counts = np.unique(codes, return_inverse=True, return_counts=True)
        n_commoner = np.minimum(len(counts) - np.searchsorted(np.sort(counts), counts, "right"), _LEVEL_RANKS)
        column_mark = 1 / (2 + min(len(counts), _LEVEL_RANKS))
        blocks.append(((n_commoner[levels] + column_mark) * is_shared)[:, None])
    return row_hashes(blocks, order)


def _without_copies(sample: Dataset, order: Ints) -> tuple[Ints, Floats]:
    """Keep one of a group's equal rows, with all their weight, since they are no more evidence than one."""
    # Coarse, so that scaling all the weights changes no bit.
    weights = sample.relative_weights[order].astype(np.float32).clip(1e-12).astype(np.float64)
    if sample.group_codes is None:
        return order, weights
    copies = find_copies(np.column_stack([sample.matrix, sample.targets, sample.group_codes])[order])
    which = by_first_appearance(copies.point_of_row)
    return order[np.unique(which, return_index=True)[1]], np.bincount(which, weights).astype(float)


def _in_order_of_appearance(labels: Ints, n_classes: int) -> Ints:
    first_rows = np.full(n_classes, len(labels))
    np.minimum.at(first_rows, labels, np.arange(len(labels)))
    return np.argsort(first_rows, kind="stable")


def _standardised(targets: Floats) -> tuple[Floats, Floats]:
    """Return the targets with mean 0 and variance 1, and what they were divided by."""
    offsets = targets - targets[0]
    # They are first brought below 1, exactly, by a power of two, so that their squares cannot overflow.
    powers = np.frexp(np.abs(offsets).max(axis=0))[1]
    offsets = np.ldexp(offsets, -powers)
    spread = offsets.std(axis=0)
    return (offsets - offsets.mean(axis=0)) / np.where(spread > 0, spread, 1), np.ldexp(spread, powers)
