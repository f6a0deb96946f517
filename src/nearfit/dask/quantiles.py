"""Exact quantiles of columns that are spread out, in two passes.

Evenly spaced values from each sorted part bracket a quantile. Only the values inside the bracket, about one
in five hundred, then travel.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from dask.delayed import Delayed

from nearfit.arrays import Floats, Ints
from nearfit.dask.tasks import fold, task
from nearfit.data.source import between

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
