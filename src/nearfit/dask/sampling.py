"""Samples of rows that are spread out, which depend on the rows alone and not on their partitions."""

from functools import partial

import numpy as np

from nearfit.arrays import Ints
from nearfit.data.copies import cell_keys, row_keys
from nearfit.data.dataset import Dataset, evenly, positions_in
from nearfit.data.source import RowSource, tallied

_BUCKET_SHIFT = 44  # leaves about a million buckets
_MOST_DISTINCT = 50_000


def sample(source: RowSource, count: int) -> Dataset:
    """The rows at even steps in the order of their keys. Only the keys near those steps travel."""
    if len(source) <= count:
        return source.fold(lambda rows: rows, Dataset.joined)
    salts = source.total(lambda rows: np.array([cell_keys(c).sum() for c in rows.matrix.T]))
    buckets, sizes = source.fold(lambda rows: _tally(row_keys(rows, salts) >> _BUCKET_SHIFT), tallied)
    ranks, ends = evenly(len(source), count), np.cumsum(sizes)
    hit = np.searchsorted(ends, ranks, "right")
    wanted = buckets[hit]

    def in_hit_buckets(rows: Dataset) -> tuple[Ints, Ints]:
        keys = row_keys(rows, salts)
        return _tally(keys[np.isin(keys >> _BUCKET_SHIFT, wanted)])

    keys, counts = source.fold(in_hit_buckets, tallied)
    n_passed = np.cumsum(np.where(np.isin(np.arange(len(sizes)), hit), 0, sizes))  # in the other buckets
    pick = partial(
        _first_rows, salts, *_tally(keys[np.searchsorted(np.cumsum(counts), ranks - n_passed[hit], "right")])
    )
    return source.fold(pick, lambda parts: pick(Dataset.joined(parts)))


def distinct(source: RowSource) -> tuple[Dataset, Ints]:
    """Those with the lowest keys. Such a key is among the lowest of every part, so its count is exact."""

    def joined(parts: list[tuple[Dataset, Ints]]) -> tuple[Dataset, Ints]:
        rows = Dataset.joined([rows for rows, _ in parts])
        _, first, which = np.unique(row_keys(rows), return_index=True, return_inverse=True)
        counts = np.bincount(which, np.concatenate([counts for _, counts in parts])).astype(np.int64)
        return rows.take(first[:_MOST_DISTINCT]), counts[:_MOST_DISTINCT]

    return source.fold(lambda rows: joined([(rows, np.ones(len(rows), np.int64))]), joined)


def _tally(keys: Ints) -> tuple[Ints, Ints]:
    return np.unique(keys, return_counts=True)


def _first_rows(salts: Ints, keys: Ints, counts: Ints, rows: Dataset) -> Dataset:
    """So many with each of these keys."""
    which = positions_in(keys, row_keys(rows, salts))
    found = np.flatnonzero(which >= 0)
    found = found[np.argsort(which[found], kind="stable")]
    occurrence = np.arange(len(found)) - np.searchsorted(which[found], which[found])
    return rows.take(found[occurrence < counts[which[found]]])
