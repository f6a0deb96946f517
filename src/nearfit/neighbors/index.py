"""The one front to the exact search: every model, `Neighbors` and `Index` find their neighbours here.

`nearest` and `within` give plain arrays. `search` gives whole neighbourhoods, with all the rows that tie, to
a callback, a block at a time, so that memory never grows as queries × training rows.

All three keep to the restrictions that the rows carry, as `Dataset.conditions`.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple, Protocol, TypeVar, cast

import numpy as np

from nearfit.arrays import Floats, Ints, Singles
from nearfit.data.dataset import Dataset, positions_in
from nearfit.data.restrictions import Condition
from nearfit.data.source import InMemory, RowSource
from nearfit.neighbors.neighborhood import Neighborhood, Reach
from nearfit.neighbors.restrictions import RestrictedSearcher
from nearfit.neighbors.transform import ScaledTransform, Transform
from nearfit.neighbors.voters import LeftOut, Merger, Voters
from nearfit.runtime.progress import stage
from nearfit.runtime.threads import in_chunks
from nearfit.search.duplicates import is_crowded
from nearfit.search.matrices import are_equal
from nearfit.search.radius import largest_norm
from nearfit.search.searcher import Searcher
from nearfit.search.space import NO_ROW
from nearfit.tables.table import Table

R = TypeVar("R")

_SEARCH_SLOTS = 2**22  # in memory at once
_CHUNK_SLOTS = 2**15  # in the cache at once
_WIDE = 48  # slots, beyond which it pays to ask whether a query ties with every row
_NS_TO_ARRANGE = 10  # for each slot


class Search(NamedTuple):
    """One search that a prediction makes: among which points, and how far."""

    transform: Transform
    reach: Reach


class RemoteRows(Protocol):
    """Training rows that are not in memory, and can fetch the few that some queries need."""

    def nearby(
        self, queries: Floats, searches: Sequence[Search], own: Dataset | None
    ) -> Iterator[tuple[slice, InMemory]]: ...


def nearby_rows(
    source: RowSource, queries: Floats, searches: Sequence[Search], own: Dataset | None = None
) -> Iterator[tuple[slice, InMemory]]:
    """Yield blocks of the queries, each with rows in memory that hold `own` and all its neighbours."""
    if isinstance(source, InMemory):
        yield slice(None), source
    else:
        yield from cast(RemoteRows, source).nearby(queries, searches, own)


class NeighborIndex:
    """Rows and the transform that measures between them. Nothing is built until it is searched."""

    def __init__(self, rows: Dataset, transform: Transform) -> None:
        self.rows = rows
        self.transform = transform
        self._voters: dict[tuple[bool, bool], Voters] = {}

    @classmethod
    def of(cls, source: InMemory, transform: Transform) -> "NeighborIndex":
        """Return the index that the source keeps, so that tuning, calibrating and predicting share it."""
        if transform.token not in source.indexes:
            source.indexes[transform.token] = cls(source.rows, transform)
        return source.indexes[transform.token]

    @classmethod
    def of_matrix(
        cls, matrix: Floats, transform: Transform, conditions: tuple[Condition, ...] = ()
    ) -> "NeighborIndex":
        """Return an index for `nearest` and `within` alone, which spends no memory on numbering the rows."""
        n = matrix.shape[0]
        nothing = np.ndarray(n, buffer=bytes(8), strides=0)
        index = cls(
            Dataset(nothing, matrix, nothing, nothing, Table((), (), n), conditions=conditions), transform
        )
        _ = index.points_and_outputs  # so that rows which the metric cannot take are refused now
        return index

    def nearest(self, queries: Floats | None, k: int) -> tuple[Floats, Ints]:
        """Return the distances and positions of exactly k rows for each query, nearest first.

        Without `queries`, each row of the index is a query, and is left out of its own answer. Where
        fewer than k rows meet the restrictions, the other places have position −1 and an infinite distance.
        """
        if queries is None:
            return without_own(*self.nearest(self.rows.matrix, k + 1))
        points = self.points_of(queries)
        if not self.rows.conditions:
            return self._nearest_of_all(points, k)
        norms, found = self._restricted.nearest(points, self._restricted.filter_of(queries), k)
        is_filled = found != NO_ROW
        distances = np.where(is_filled, self.transform.distances(norms), np.inf)
        return distances, np.where(is_filled, self._positions(found * is_filled), -1)

    def _nearest_of_all(self, points: Floats, k: int) -> tuple[Floats, Ints]:
        norms, found = self._searcher.nearest(points, k)
        return self.transform.distances(norms), self._positions(found)

    def within(self, queries: Floats, radius: float) -> tuple[Ints, Floats, Ints]:
        """Return starts, distances and positions: query i has those from `starts[i]` to `starts[i + 1]`."""
        largest = largest_norm(self.transform.distances, radius)
        points = self.points_of(queries)
        if self.rows.conditions:
            starts, norms, found = self._restricted.within(
                points, self._restricted.filter_of(queries), largest
            )
        else:
            starts, norms, found = self._searcher.within(points, largest)
        return starts, self.transform.distances(norms), self._positions(found)

    def search(
        self, queries: Floats, reach: Reach, use: Callable[[Neighborhood], R], own: Dataset | None = None
    ) -> list[R]:
        """Call `use`, on several threads, with neighbourhoods that between them have each query once.

        `own` has the training row that each query is, which is then left out together with its group.
        A query for which no row meets the restrictions gets its nearest rows regardless, and is marked.
        """
        left_out, can_merge = self._left_out(own, reach.can_merge)
        voters = self.voters(can_merge, left_out is not None)
        results: list[R] = []
        unmatched: list[Ints] = []

        def visit(voters: Voters, positions: Ints, width: int, upcoming: int) -> list[Ints]:
            """Search for some of the queries, and return those whose ties run on past `width` slots."""
            found = voters.nearest(reach, queries, positions, width, left_out, upcoming)
            unsettled: list[Ints] = []

            def run(start: int, stop: int) -> None:
                step = _CHUNK_SLOTS // width + 1
                for at in range(start, stop, step):
                    part = found.take(slice(at, min(stop, at + step)))
                    hood, is_open, is_unmatched = voters.arrange(reach, left_out, part)
                    if len(hood.queries) < len(is_open):
                        unsettled.append(part.positions[is_open])
                        unmatched.append(part.positions[is_unmatched])
                    if len(hood.queries):
                        results.append(use(hood.in_row_order() if reach.ties == "first" else hood))

            in_chunks(run, len(positions), width * (_NS_TO_ARRANGE + reach.ns_per_slot))
            return unsettled

        def settle(voters: Voters, waiting: Ints, width: int, advance: Callable[[int], object]) -> None:
            """Search for these queries, with more and more slots for those whose ties run on."""
            while len(waiting):
                width = min(width, len(voters.rows))
                step = _SEARCH_SLOTS // max(width, queries.size // len(queries) // 4) + 1
                left_over: list[Ints] = []
                for at in range(0, len(waiting), step):
                    batch = waiting[at : at + step]
                    unsettled = visit(voters, batch, width, len(waiting) - at - len(batch))
                    advance(len(batch) - sum(map(len, unsettled)))
                    left_over += unsettled
                if not left_over:
                    break
                waiting = np.sort(np.concatenate(left_over))
                width *= 3
                if width > _WIDE and voters.are_all_tied(queries[waiting]):
                    width = len(voters.rows)

        first_width = voters.first_width(queries, reach, left_out)
        with stage("Finding neighbours", len(queries)) as advance:
            settle(voters, np.arange(len(queries)), first_width, advance)
            if any(map(len, unmatched)):
                settle(voters.unrestricted(), np.sort(np.concatenate(unmatched)), first_width, lambda _: None)
        return results

    @cached_property
    def points_and_outputs(self) -> tuple[Floats, Singles]:
        return self.transform.points_and_outputs(self.rows.matrix)

    @cached_property
    def is_crowded(self) -> bool:
        """Whether the rows repeat so often that merging them pays."""
        return is_crowded(self._simplified())

    def voters(self, can_merge: bool = False, leaving_out: bool = False) -> Voters:
        """Return the rows as a search sees them: merged if that pays, and with groups if they matter."""
        is_merged = can_merge and self.is_crowded
        has_groups = leaving_out and self.rows.groups is not None
        if (is_merged, has_groups) not in self._voters:
            self._voters[is_merged, has_groups] = self._new_voters(is_merged, has_groups)
        return self._voters[is_merged, has_groups]

    def _new_voters(self, is_merged: bool, has_groups: bool) -> Voters:
        rows, transform = self.rows, self.transform
        groups = rows.group_codes.astype(np.int64) if has_groups else None  # type: ignore[union-attr]
        rows = replace(rows, weights=rows.relative_weights, groups=groups, table=Table((), (), len(rows)))
        if not is_merged:
            return Voters(rows, transform, *self.points_and_outputs, None)
        merger = Merger(replace(rows, matrix=self._simplified()))
        return Voters(merger.voters, transform, *transform.points_and_outputs(merger.voters.matrix), merger)

    def _simplified(self) -> Floats:
        """Return the rows without the differences that neither the transform nor a restriction depends on."""
        matrix, keys = self.rows.matrix, self.rows.keys
        simplified = self.transform.simplified(matrix)
        if keys and simplified is not matrix:
            simplified[:, keys] = matrix[:, keys]
        return simplified

    def _left_out(self, own: Dataset | None, can_merge: bool) -> tuple[LeftOut | None, bool]:
        """Return what each query leaves out, and whether equal rows may still be merged."""
        if own is None:
            return None, can_merge
        rows = self.rows.positions_of(own.numbers)
        has_groups = own.groups is not None and self.rows.groups is not None
        groups = positions_in(self._group_keys, own.groups) if has_groups else rows  # type: ignore[arg-type]
        if (rows >= 0).all():
            return LeftOut(rows, groups), can_merge
        if (rows < 0).all() and (groups < 0).all():
            return None, can_merge
        # A merged voter knows what it loses to a row of its own, but not to a row from elsewhere.
        return LeftOut(rows, groups), False

    @cached_property
    def _group_keys(self) -> Ints:
        return np.unique(self.rows.groups)  # type: ignore[arg-type]

    @cached_property
    def _searcher(self) -> Searcher:
        """The search behind `nearest` and `within`, in which the lower position wins a tie."""
        is_shared = (False, False) in self._voters
        return self.voters().searcher if is_shared else self.transform.searcher(self.points_and_outputs[0])

    @cached_property
    def _restricted(self) -> RestrictedSearcher:
        return RestrictedSearcher(self._searcher, self._searched_rows(), self.rows.conditions)

    def _searched_rows(self) -> Floats:
        """Return the matrix in the order in which `_searcher` has its rows."""
        return self.rows.matrix

    def points_of(self, queries: Floats) -> Floats:
        """Return the queries' points, as `nearest` and `within` search for them."""
        return self.transform.points(queries)

    def _positions(self, found: Ints) -> Ints:
        return found

    def __reduce__(self) -> tuple:
        return type(self), (self.rows, self.transform)  # without what was built


class ContentOrderedIndex(NeighborIndex):
    """An index in which the rows' content, not their position, decides a tie in `nearest` and `within`."""

    transform: ScaledTransform

    def nearest(self, queries: Floats | None, k: int) -> tuple[Floats, Ints]:
        is_own = not self.rows.conditions and queries is not None and are_equal(queries, self.rows.matrix)
        if not is_own or not isinstance(self._searcher, Searcher):
            return super().nearest(queries, k)
        # The search saves work when its queries are its own rows, in its own order.
        distances, positions = self._nearest_of_all(np.asarray(self._searcher.points, np.float64), k)
        ranks = np.argsort(self.rows.content_order.rows)
        return distances.take(ranks, axis=0), positions.take(ranks, axis=0)

    @cached_property
    def is_by_column(self) -> bool:
        """Whether distance is measured between the matrix's own columns, and not in some embedding."""
        first = self.transform.without_keys(self.rows.matrix[:1])
        return type(first) is np.ndarray and self.transform.measured.points(first) is first

    @cached_property
    def _columns(self) -> Ints | None:
        """An order to add the columns up in, so that the table's own does not decide ties by rounding."""
        if not self.is_by_column:
            return None
        ranks = np.argsort(self.rows.content_order.columns)
        order = np.argsort(self.transform.without_keys(ranks))  # type: ignore[arg-type]
        return order[np.argsort(order >= self.transform.norm.n_numbers, kind="stable")]

    @cached_property
    def _searcher(self) -> Searcher:
        points = self.points_of(self._searched_rows())
        if self._columns is None:
            return self.transform.searcher(points)
        norm = self.transform.norm
        return Searcher(points, norm._replace(scale=norm.scale[self._columns]))

    def _searched_rows(self) -> Floats:
        return self.rows.matrix.take(self.rows.content_order.rows, axis=0)

    def points_of(self, queries: Floats) -> Floats:
        points = self.transform.points(queries)
        return points if self._columns is None else points.take(self._columns, axis=1)

    def _positions(self, found: Ints) -> Ints:
        return self.rows.content_order.rows.take(found)


def without_own(distances: Floats, rows: Ints) -> tuple[Floats, Ints]:
    """Take each row out of its own list of k + 1 nearest rows, and return the k that are left."""
    is_other = rows != np.arange(len(rows))[:, None]
    if not is_other[:, 0].any():
        return np.ascontiguousarray(distances[:, 1:]), np.ascontiguousarray(rows[:, 1:])
    is_other[is_other.all(axis=1), -1] = False  # k copies came before the row itself, or it is excluded
    return distances[is_other].reshape(len(rows), -1), rows[is_other].reshape(len(rows), -1)
