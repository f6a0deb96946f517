"""The exact search for the nearest rows that meet a query's restrictions.

There are two ways, and a sample of the rows' keys shows for each query which is the cheaper.

- Where many rows qualify, a free search fetches more than k, and those that do not qualify are dropped. A
  query that is left short fetches more, until that would cost more than the other way.
- Where few qualify, a tree of the keys lists them, and each is measured.

Both give the same rows and the same distances, so the choice decides speed alone.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from nearfit.arrays import Codes, Floats, Ints
from nearfit.data.restrictions import BLANK, Condition
from nearfit.runtime.threads import in_chunks
from nearfit.search import filters
from nearfit.search.duplicates import mixed
from nearfit.search.filters import Filter, KeyTree
from nearfit.search.radius import rows_within
from nearfit.search.searcher import Searcher
from nearfit.search.space import EPSILON, NO_ROW

_SAMPLE_ROWS = 8 * filters.LEAF
_GROWTH = 1.5  # from one width of a free search to the next. Each is planned afresh, so there are few.
_SLOTS = 2**21  # fetched at once
_FETCHING_NS = 100  # for each row that a free search returns
_PLACE_SLACK = 1e-9  # kilometres, which is far more than the rounding of a place's coordinates
_FINEST_UNIT = 1e-6  # of a key's spread, so that the tree sorts by keys that must be equal before any other


class RestrictedSearcher:
    """A search among the points of a free `searcher`, whose rows in `matrix` must meet some conditions."""

    def __init__(self, searcher: Searcher, matrix: Floats, conditions: Sequence[Condition]) -> None:
        self.free = searcher
        self._conditions = sorted(conditions, key=lambda condition: condition.option == "different")
        self._columns = [j for each in self._conditions for j in range(each.start, each.start + each.width)]
        self._keys = matrix.take(self._columns, axis=1)
        self._sample = filters.by_column(self._keys[mixed(np.arange(_SAMPLE_ROWS)) % len(matrix)])

    def filter_of(self, queries: Floats) -> Filter:
        """Return what each of the encoded queries admits."""
        keys = queries.take(self._columns, axis=1)
        bounded = [each for each in self._conditions if each.option != "different" for _ in range(each.width)]
        values = keys[:, : len(bounded)]

        # With the slack, 1000.4 is within 0.3 of 1000.1, though it is not in float64.
        limits = np.array([each.limit + _PLACE_SLACK * (each.width > 1) for each in bounded])
        has_slack = np.array([each.option == "max_difference" for each in bounded], bool)
        reaches = limits + 4 * EPSILON * (np.abs(values) + limits) * has_slack
        lows = np.where([each.option == "earlier" for each in bounded], -np.inf, values - reaches)
        highs = values + reaches

        # A blank on either side is within no bounds, and differs from everything.
        lows = np.maximum(lows, np.nextafter(BLANK, 0))
        highs[values == BLANK] = -np.inf
        keys[keys == BLANK] = np.nan

        places = np.flatnonzero([each.width > 1 for each in bounded])[::3].copy()
        return Filter(keys, lows, highs, places, limits[places] ** 2)

    def nearest(
        self,
        points: Floats,
        wanted: Filter,
        k: int,
        groups: Codes | None = None,
        upcoming: int = 0,
        radius: float = np.inf,
    ) -> tuple[Floats, Ints]:
        """Do as `Searcher.nearest` does, among the rows that each query admits."""
        n = len(self._keys)
        distances, rows = np.empty((len(points), k)), np.empty((len(points), k), np.int64)
        shares = self._shares(wanted)
        measuring_ns = self._measuring_ns(shares)

        def answer(queries: Ints, width: int | None) -> Ints:
            """Fetch so many rows for these queries, or measure theirs. Return those that are left short."""
            asked = _Asked(points[queries], wanted.take(queries), None if groups is None else groups[queries])
            if width is None:
                found = self._by_measuring(asked, k, radius, float(measuring_ns[queries].mean()))
            else:
                found = self._by_fetching(asked, k, radius, width, upcoming + len(points) - len(queries))
            distances[queries], rows[queries], is_short = found
            return queries[is_short]

        # So many rows nearly always hold k that qualify, if those are spread like the others.
        needs = (k + 1.5 * np.sqrt(k * (1 - shares))) / shares
        waiting = np.ones(len(points), bool)
        width = k + 1
        while waiting.any():
            width = min(width, n)
            is_dear = waiting & (_fetching_ns(np.maximum(needs, width)) > measuring_ns)
            # A distance that overflowed is ranked only by the free search, and then of all rows.
            for batch in _batches(np.flatnonzero(is_dear), k):
                for overflowed in _batches(answer(batch, None), n):
                    answer(overflowed, n)
            is_due = waiting & ~is_dear & ((needs <= width) | (width == n))
            waiting &= ~(is_dear | is_due)
            for batch in _batches(np.flatnonzero(is_due), width):
                short = answer(batch, width)
                waiting[short] = True
                needs[short] = 2 * width
            width = int(_GROWTH * width) + 1
        return distances, rows

    def within(self, points: Floats, wanted: Filter, radius: float) -> tuple[Ints, Floats, Ints]:
        """Do as `Searcher.within` does, among the rows that each query admits."""
        return rows_within(_ByPosition(self, points, wanted), np.arange(len(points)), radius, None)

    def _shares(self, wanted: Filter) -> Floats:
        """Estimate the share of the rows that each query admits. It is never 0."""
        counts = np.empty(len(wanted.keys), np.int64)

        def count(start: int, stop: int) -> None:
            filters.count_admitted(wanted.take(slice(start, stop)), self._sample, counts[start:stop])

        in_chunks(count, len(counts), self._sample.size / 4)
        return np.maximum(counts, 0.5) / _SAMPLE_ROWS

    def _measuring_ns(self, shares: Floats) -> Floats:
        """Estimate the nanoseconds needed to measure all the rows that each query admits."""
        n, width = self.free.points.shape
        return shares * n * (4 + width / 2)

    def _by_fetching(self, asked: "_Asked", k: int, radius: float, width: int, upcoming: int) -> "_Answers":
        distances, rows = self.free.nearest(asked.points, width, asked.groups, upcoming, radius)
        may_have_more = (rows[:, -1] != NO_ROW) & (width < len(self._keys))
        distances, rows = filters.keep_admitted(asked.wanted, self._keys, distances, rows, k)
        return distances, rows, may_have_more & (rows[:, -1] == NO_ROW)

    def _by_measuring(self, asked: "_Asked", k: int, radius: float, ns_each: float) -> "_Answers":
        tree = self._tree
        distances, rows = self.free.nearest_by(
            lambda space, job: filters.search_admitted(space, tree, asked.wanted, job, ns_each),
            asked.points,
            k,
            asked.groups,
            radius,
        )
        return distances, rows, ((distances == np.inf) & (rows != NO_ROW)).any(axis=1)

    @cached_property
    def _tree(self) -> KeyTree:
        """In the tree, each key's unit is the width of its bounds, so that few leaves meet a query's."""
        centres, units = [], []
        for j, condition in enumerate(each for each in self._conditions for _ in range(each.width)):
            if condition.option == "different":
                break
            present = self._sample[j][self._sample[j] != BLANK]
            spread = (np.ptp(present) if len(present) else 0) or 1
            centres.append(np.median(present) if len(present) else 0)
            unit = spread if condition.option == "earlier" else max(condition.limit, _FINEST_UNIT * spread)
            units.append(max(unit, 1e-300))
        return filters.build_tree(self._keys, np.array(centres, float), np.array(units, float))


class _Asked(NamedTuple):
    """Some queries' points, what each admits, and the group that each avoids."""

    points: Floats
    wanted: Filter
    groups: Codes | None


_Answers = tuple[Floats, Ints, np.ndarray]  # distances, rows, and which queries are not settled by them


class _ByPosition:
    """This finder's queries are positions among some points and their filters, as `rows_within` needs."""

    def __init__(self, searcher: RestrictedSearcher, queries: Floats, wanted: Filter) -> None:
        self.points = searcher.free.points
        self._searcher = searcher
        self._queries = queries
        self._wanted = wanted

    def nearest(
        self, queries: Ints, k: int, groups: Codes | None = None, upcoming: int = 0, radius: float = np.inf
    ) -> tuple[Floats, Ints]:
        wanted = self._wanted.take(queries)
        return self._searcher.nearest(self._queries[queries], wanted, k, groups, upcoming, radius)


def _fetching_ns(widths: Floats) -> Floats:
    """Estimate what a free search spends on returning so many rows. Ranking them is quadratic."""
    return widths * (_FETCHING_NS + widths / 20)


def _batches(queries: Ints, width: int) -> list[Ints]:
    step = _SLOTS // width + 1
    return [queries[at : at + step] for at in range(0, len(queries), step)]
