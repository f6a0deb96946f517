"""The exact search for the nearest rows that meet a query's restrictions.

There are two ways, and a sample of the rows' keys shows for each query which is the cheaper.

- Where many rows qualify, a free search fetches more than k, and those that do not qualify are dropped. A
  query that is left short fetches more, until that would cost more than the other way.
- Where few qualify, a tree of the keys lists them, and each is measured.

In between, both are slow. But the rows that a query admits mostly lie together in that tree, so a *window* of
it that many queries share gets a search of its own, in which most rows qualify.

All give the same rows and the same distances, so the choices decide speed alone.
"""

from collections import Counter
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
from nearfit.search.sparse import SparseSearcher

_SAMPLE_ROWS = 8 * filters.LEAF
_GROWTH = 1.5  # from one width of a free search to the next. Each is planned afresh, so there are few.
_SLOTS = 2**21  # fetched at once
_TREE_NS = 40  # for each row, to build the tree of keys
_WINDOW_NS = 60  # for each row, to copy it into a window and index it there
_CALL_NS = 200_000  # to search one more window
_WINDOWED_ROWS = 4  # times all the rows, which is the most that windows may hold between them
_PLACE_SLACK = 1e-9  # kilometres, which is far more than the rounding of a place's coordinates
_FINEST_UNIT = 1e-6  # of a key's spread, so that the tree sorts by keys that must be equal before any other


class RestrictedSearcher:
    """A search among the points of a free `searcher`, whose rows in `matrix` must meet some conditions."""

    def __init__(self, searcher: Searcher, matrix: Floats, conditions: Sequence[Condition]) -> None:
        self.free = searcher
        self._conditions = sorted(conditions, key=lambda condition: condition.option == "different")
        self._columns = [j for each in self._conditions for j in range(each.start, each.start + each.width)]
        keys = matrix.take(self._columns, axis=1)
        self._whole = _Rows(searcher, keys, self._conditions)
        self._windows: dict[tuple[int, int], tuple[Ints, _Rows]] = {}
        self._wasted_ns: Counter[tuple[int, int] | None] = Counter()  # for want of each window, or of any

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
        if isinstance(self.free, SparseSearcher):  # which passes every row anyway, and tests its keys then
            return self.free.nearest_admitted(points, wanted, self._keys_by_column, k, groups, radius)
        asked = _Asked(points, wanted, groups)
        shares = self._whole.shares(wanted)
        windows = self._windows_for(asked, shares, k, 1 + upcoming / max(len(points), 1))
        if not windows:
            return self._whole.nearest(asked, shares, k, upcoming, radius)
        distances, rows = np.empty((len(points), k)), np.empty((len(points), k), np.int64)
        is_left = np.ones(len(points), bool)
        for queries, (members, window) in windows:
            some = asked.take(queries)
            more = upcoming * len(queries) // len(points)
            distances[queries], found = window.nearest(some, window.shares(some.wanted), k, more, radius)
            rows[queries] = members.take(found, mode="clip")
            is_left[queries] = False
        left = np.flatnonzero(is_left)
        more = upcoming * len(left) // len(points)
        distances[left], rows[left] = self._whole.nearest(asked.take(left), shares[left], k, more, radius)
        return distances, rows

    def within(self, points: Floats, wanted: Filter, radius: float) -> tuple[Ints, Floats, Ints]:
        """Do as `Searcher.within` does, among the rows that each query admits."""
        return rows_within(_ByPosition(self, points, wanted), np.arange(len(points)), radius, None)

    @cached_property
    def _keys_by_column(self) -> Floats:
        return filters.by_column(self._whole.keys)

    def _windows_for(
        self, asked: "_Asked", shares: Floats, k: int, repeats: float
    ) -> list[tuple[Ints, tuple[Ints, "_Rows"]]]:
        """Return the windows that have earned their cost, each with the queries that it is to answer.

        The queries stand for `repeats` times as many, counting those that will follow.
        """
        whole = self._whole
        n = len(whole.keys)
        costs = np.minimum(whole.fetching_ns(_needed(k, shares)), whole.measuring_ns(shares))
        self._wasted_ns[None] += int(np.maximum(costs - whole.fetching_ns(k), 0).sum())
        if self._wasted_ns[None] * repeats < _TREE_NS * n + _CALL_NS:
            return []

        spans = whole.spans(asked.wanted)
        sizes = np.maximum(spans[:, 1] - spans[:, 0], 1)
        # A query admits no more than its span, which says more than the sample where that is short.
        costs = np.minimum(costs, whole.measuring_ns(sizes / n))
        if any(each.option in ("max_difference", "earlier") for each in self._conditions):
            # Such spans slide from query to query, so they are rounded outwards until many are the same.
            units = 2 ** np.log2(sizes).astype(np.int64)
            spans = np.minimum((spans + np.outer(units - 1, [0, 1])) // units[:, None] * units[:, None], n)
            sizes = np.maximum(spans[:, 1] - spans[:, 0], 1)
        savings = costs - whole.fetching_ns(_needed(k, np.minimum(shares * n / sizes, 1)))

        hopeful = np.flatnonzero((savings > 0) & (sizes > 1) & (sizes < n))
        _, firsts, window_of = np.unique(spans[hopeful] @ [n + 1, 1], return_index=True, return_inverse=True)
        totals = np.bincount(window_of, savings[hopeful]) - _CALL_NS
        chosen = []
        for i in np.flatnonzero(totals > 0):
            start, stop = spans[hopeful[firsts[i]]].tolist()
            self._wasted_ns[start, stop] += int(totals[i])
            is_earned = self._wasted_ns[start, stop] * repeats > _WINDOW_NS * (stop - start)
            if is_earned and (window := self._window(start, stop)):
                chosen.append((hopeful[window_of == i], window))
        return chosen

    def _window(self, start: int, stop: int) -> tuple[Ints, "_Rows"] | None:
        """Return the positions of a window's rows, followed by NO_ROW, and their search, if there is room."""
        if (start, stop) not in self._windows:
            n_held = sum(high - low for low, high in list(self._windows))
            if n_held + stop - start > _WINDOWED_ROWS * len(self._whole.keys):
                return None
            members = np.sort(self._whole.tree.rows[start:stop]).astype(np.int64)  # so ties fall as before
            self._windows[start, stop] = np.append(members, NO_ROW), self._whole.take(members)
        return self._windows[start, stop]


class _Asked(NamedTuple):
    """Some queries' points, what each admits, and the group that each avoids."""

    points: Floats
    wanted: Filter
    groups: Codes | None

    def take(self, queries: Ints) -> "_Asked":
        groups = None if self.groups is None else self.groups[queries]
        return _Asked(self.points.take(queries, axis=0), self.wanted.take(queries), groups)


_Answers = tuple[Floats, Ints, np.ndarray]  # distances, rows, and which queries are not settled by them


class _Rows:
    """These are all the rows, or those of a window, with the two ways to search them."""

    def __init__(self, free: Searcher, keys: Floats, conditions: Sequence[Condition]) -> None:
        self.free = free
        self.keys = keys
        self._conditions = conditions
        self._sample = filters.by_column(keys[mixed(np.arange(_SAMPLE_ROWS)) % len(keys)])

    def take(self, rows: Ints) -> "_Rows":
        free = self.free
        groups = None if free.groups is None else free.groups[rows]
        searcher = Searcher(free.points.take(rows, axis=0), free.norm, groups)
        return _Rows(searcher, self.keys.take(rows, axis=0), self._conditions)

    def nearest(
        self, asked: _Asked, shares: Floats, k: int, upcoming: int, radius: float
    ) -> tuple[Floats, Ints]:
        """Find the k nearest rows that each query admits, given the share of the rows that it admits."""
        count = len(shares)
        n = len(self.keys)
        distances, rows = np.empty((count, k)), np.empty((count, k), np.int64)
        measuring_ns = self.measuring_ns(shares)

        def answer(queries: Ints, width: int | None) -> Ints:
            """Fetch so many rows for these queries, or measure theirs. Return those that are left short."""
            some = asked.take(queries)
            if width is None:
                found = self._by_measuring(some, k, radius, float(measuring_ns[queries].mean()))
            else:
                found = self._by_fetching(some, k, radius, width, upcoming + count - len(queries))
            distances[queries], rows[queries], is_short = found
            return queries[is_short]

        needs = _needed(k, shares)
        waiting = np.ones(count, bool)
        width = k + 1
        while waiting.any():
            width = min(width, n)
            is_dear = waiting & (self.fetching_ns(np.maximum(needs, width)) > measuring_ns)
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

    def shares(self, wanted: Filter) -> Floats:
        """Estimate the share of the rows that each query admits. It is never 0."""
        counts = np.empty(len(wanted.keys), np.int64)

        def count(start: int, stop: int) -> None:
            filters.count_admitted(wanted.take(slice(start, stop)), self._sample, counts[start:stop])

        in_chunks(count, len(counts), self._sample.size / 4)
        return np.maximum(counts, 0.5) / _SAMPLE_ROWS

    def spans(self, wanted: Filter) -> Ints:
        """Return for each query the start and the stop of a stretch of the tree that has all its rows."""
        tree = self.tree
        leaves = np.empty((len(wanted.keys), 2), np.int64)

        def find(start: int, stop: int) -> None:
            filters.find_spans(tree, wanted.take(slice(start, stop)), leaves[start:stop])

        in_chunks(find, len(leaves), 300)
        return np.minimum(leaves * filters.LEAF, len(self.keys))

    def fetching_ns(self, counts: Floats | int) -> Floats | float:
        """Estimate what a free search spends on returning so many rows. Ranking them is quadratic."""
        width = self.free.points.shape[1]
        return counts * (40 * min(max(width, 2), 10) + counts / 20)

    def measuring_ns(self, shares: Floats) -> Floats:
        """Estimate the nanoseconds needed to measure all the rows that each query admits."""
        n, width = self.free.points.shape
        return shares * n * (4 + width / 2)

    def _by_fetching(self, asked: _Asked, k: int, radius: float, width: int, upcoming: int) -> _Answers:
        distances, rows = self.free.nearest(asked.points, width, asked.groups, upcoming, radius)
        may_have_more = (rows[:, -1] != NO_ROW) & (width < len(self.keys))
        distances, rows = filters.keep_admitted(asked.wanted, self.keys, distances, rows, k)
        return distances, rows, may_have_more & (rows[:, -1] == NO_ROW)

    def _by_measuring(self, asked: _Asked, k: int, radius: float, ns_each: float) -> _Answers:
        tree = self.tree
        distances, rows = self.free.nearest_by(
            lambda space, job: filters.search_admitted(space, tree, asked.wanted, job, ns_each),
            asked.points,
            k,
            asked.groups,
            radius,
        )
        return distances, rows, ((distances == np.inf) & (rows != NO_ROW)).any(axis=1)

    @cached_property
    def tree(self) -> KeyTree:
        """This tree holds the rows by their keys, so that those which a query admits can be listed.

        Each key is scaled by the width of the range that a query admits, so that the range meets few leaves.
        """
        centres, units = [], []
        for j, condition in enumerate(each for each in self._conditions for _ in range(each.width)):
            if condition.option == "different":
                break
            present = self._sample[j][self._sample[j] != BLANK]
            spread = (np.ptp(present) if len(present) else 0) or 1
            centres.append(np.median(present) if len(present) else 0)
            unit = spread if condition.option == "earlier" else max(condition.limit, _FINEST_UNIT * spread)
            units.append(max(unit, 1e-300))
        return filters.build_tree(
            self.free.points, self.keys, np.array(centres, float), np.array(units, float)
        )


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


def _needed(k: int, shares: Floats) -> Floats:
    """Return how many rows will mostly hold k that qualify, if those are spread like the others."""
    return (k + 1.5 * np.sqrt(k * (1 - shares))) / shares


def _batches(queries: Ints, width: int) -> list[Ints]:
    step = _SLOTS // width + 1
    return [queries[at : at + step] for at in range(0, len(queries), step)]
