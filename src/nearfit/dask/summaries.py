"""Quantiles and samples of rows that are spread over partitions."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from dask.delayed import Delayed

from nearfit.arrays import Floats, Ints
from nearfit.dask.partitions import fold, task
from nearfit.data.dataset import Dataset, evenly, positions_in
from nearfit.data.ordering import cell_keys, row_keys
from nearfit.data.source import RowSource, between, tallied

_MARKS = 1024

Columns = Callable[[Any], Floats]  # from a part to its (row, column) matrix


class Sketch(NamedTuple):
    marks: Floats
    steps: Ints  # how many values each mark stands for: itself and those just below it
    slack: int  # how far the marks may undercount the values below any point
    n: int


class Bracket(NamedTuple):
    low: float
    high: float
    place: float  # of the quantile among the sorted values, from 0; negative if there are none


class Tally(NamedTuple):
    n_below: int
    values: Floats  # the distinct ones inside a bracket
    counts: Ints


def quantiles(parts: Sequence[Delayed], columns: Columns, levels: Sequence[float]) -> Floats:
    """(level, column), as `np.nanquantile` gives. A column with no value has NaN."""
    sketches = fold(parts, partial(_sketches, columns), _joined_sketches)
    brackets = task(partial(_brackets, levels), sketches).compute()
    tallies = fold(parts, partial(_tallies, columns, brackets), _joined_tallies)
    return np.reshape(task(partial(_interpolated, brackets), tallies).compute(), (-1, len(levels))).T


def _sketches(columns: Columns, part: Any) -> list[Sketch]:
    sketches = []
    for column in columns(part).T:
        values = np.sort(column[~np.isnan(column)])
        step = len(values) // _MARKS + 1
        marks = values[step - 1 :: step].copy()
        sketches.append(Sketch(marks, np.full(len(marks), step), step - 1, len(values)))
    return sketches


def _joined_sketches(by_part: list[list[Sketch]]) -> list[Sketch]:
    fields = (zip(*sketches) for sketches in zip(*by_part))
    return [Sketch(np.hstack(m), np.hstack(s), sum(slack), sum(n)) for m, s, slack, n in fields]


def _brackets(levels: Sequence[float], sketches: list[Sketch]) -> list[list[Bracket]]:
    return [[_bracket(sketch, level) for level in levels] for sketch in sketches]


def _bracket(sketch: Sketch, level: float) -> Bracket:
    place = (sketch.n - 1) * level if sketch.n else -1
    order = np.argsort(sketch.marks)
    marks = np.r_[-np.inf, sketch.marks[order], np.inf]
    covered = np.r_[0, np.cumsum(sketch.steps[order])]
    low = min(np.searchsorted(covered, int(place) - sketch.slack, "right"), len(order))
    return Bracket(marks[low], marks[np.searchsorted(covered, int(place) + 2)], place)


def _tallies(columns: Columns, brackets: list[list[Bracket]], part: Any) -> list[Tally]:
    tallies = []
    for column, of_column in zip(map(np.ascontiguousarray, columns(part).T), brackets):
        for low, high, _ in of_column:
            inside = np.unique(column[(column >= low) & (column <= high)], return_counts=True)
            tallies.append(Tally(int(np.count_nonzero(column < low)), *inside))
    return tallies


def _joined_tallies(by_part: list[list[Tally]]) -> list[Tally]:
    fields = (zip(*tallies) for tallies in zip(*by_part))
    return [Tally(sum(below), np.hstack(values), np.hstack(counts)) for below, values, counts in fields]


def _interpolated(brackets: list[list[Bracket]], tallies: list[Tally]) -> list[float]:
    places = (bracket.place for of_column in brackets for bracket in of_column)
    return [np.nan if place < 0 else _value_at(place, tally) for place, tally in zip(places, tallies)]


def _value_at(place: float, tally: Tally) -> float:
    order = np.argsort(tally.values)
    covered = tally.n_below + np.cumsum(tally.counts[order])
    pair = tally.values[order[np.searchsorted(covered, [np.floor(place), np.ceil(place)], "right")]]
    return float(between(pair, np.array(place)))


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
