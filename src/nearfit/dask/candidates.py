"""The training rows that may be neighbours of a block of queries.

Each shard offers its nearest rows, ties included, and each merge drops those that others have beaten. What is
left holds every query's whole neighbourhood, so searching it alone gives the answer of searching everything.

A shard in which no row meets a query's restrictions offers its nearest rows regardless, in case no shard
has one. Those must not beat the rows that qualify, so they compete apart, as if for a second query.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from dask.delayed import Delayed

from nearfit.arrays import Floats, Ints
from nearfit.dask.partitions import folded, task
from nearfit.data.dataset import Dataset
from nearfit.data.source import InMemory
from nearfit.errors import NearfitError, typed
from nearfit.neighbors.index import NeighborIndex, Search
from nearfit.neighbors.neighborhood import Neighborhood
from nearfit.neighbors.transform import Transform
from nearfit.search.duplicates import find_copies
from nearfit.search.space import EPSILON

MAX_PAIRS = 2**25
_BLOCK_CELLS = 2**21  # in the candidates from one shard


@dataclass(frozen=True, eq=False)
class Candidates:
    rows: Dataset
    nearest: Floats  # (query, k + 1) distances, in any order; infinite where rows ran out
    margins: Floats  # how much farther than a query's last distance a row may be, and yet have a place
    # One entry for each pair of a query and one of its candidates:
    queries: Ints
    members: Ints  # of `rows`
    distances: Floats

    def __sizeof__(self) -> int:
        return self.rows.__sizeof__() + self.nearest.nbytes + 3 * self.distances.nbytes


def candidate_rows(
    shards: Sequence[Delayed], searches: Sequence[Search], queries: Delayed, own: Delayed | None = None
) -> Delayed:
    """An `InMemory` with the neighbours of the encoded `queries`, the row after the k-th, and `own`."""
    distinct, found = task(_distinct, queries, own), []
    for search in searches:
        _ = search.transform.token  # before it travels, so that each shard indexes it once
        found.append(folded([task(partial(offer, search), shard, distinct, own) for shard in shards], merge))
    return task(_united, own, *found)


def blocks(n_queries: int, n_columns: int, searches: Sequence[Search]) -> list[slice]:
    """So many queries at a time that their candidates stay small."""
    step = _BLOCK_CELLS // sum((_depth(search) + 1) * (n_columns + 7) for search in searches) + 1
    return [slice(start, min(n_queries, start + step)) for start in range(0, n_queries, step)]


def _depth(search: Search) -> int:
    """About how many neighbours a query has."""
    return search.reach.k if search.reach.radius is None else 256


def offer(search: Search, shard: InMemory, queries: Floats, own: Dataset | None) -> Candidates:
    reach = search.reach._replace(can_merge=False)
    k = reach.fewest
    n_contests = 2 if shard.rows.conditions else 1
    nearest, n_pairs = np.full((n_contests * len(queries), k + 1), np.inf), 0

    def pairs(hood: Neighborhood) -> tuple[Ints, Ints, Floats]:
        nonlocal n_pairs
        first = np.sort(np.where(hood.mass > 0, hood.distances, np.inf))[:, : k + 1]
        positions = hood.positions + len(queries) * hood.is_unmatched
        nearest[positions, : first.shape[1]] = first
        query, slot = np.nonzero((hood.nearer <= reach.k) & (hood.mass > 0))
        n_pairs += len(query)
        _check_size(n_pairs)
        return positions[query], hood.voters[query, slot], hood.distances[query, slot]

    nobody = np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0)
    found = NeighborIndex.of(shard, search.transform).search(queries, reach, pairs, own)
    margins = np.tile(_margins(search.transform, queries), n_contests) + (reach.radius or 0)
    return _trimmed(Candidates(shard.rows, nearest, margins, *map(np.concatenate, zip(nobody, *found))))


def merge(parts: list[Candidates]) -> Candidates:
    """For the candidates of one block of queries, from shards in their order."""
    width, margins = parts[0].nearest.shape[1], parts[0].margins
    nearest = np.sort(np.hstack([part.nearest for part in parts]))[:, :width].copy()
    reach = nearest[:, -1] * (1 + 1e-9) + margins
    parts = [_within(part, reach) for part in parts]
    _check_size(sum(len(part.queries) for part in parts))
    starts = np.cumsum([0, *(len(part.rows) for part in parts)])
    pairs = ((part.queries, start + part.members, part.distances) for part, start in zip(parts, starts))
    rows = Dataset.joined([part.rows for part in parts])
    return Candidates(rows, nearest, margins, *map(np.concatenate, zip(*pairs)))


def _within(part: Candidates, reach: Floats) -> Candidates:
    kept = np.flatnonzero(part.distances <= reach[part.queries])
    pairs = part.queries[kept], part.members[kept], part.distances[kept]
    return _trimmed(Candidates(part.rows, part.nearest, part.margins, *pairs))


def _trimmed(part: Candidates) -> Candidates:
    """Without the rows that are in no pair."""
    is_used = np.zeros(len(part.rows), bool)
    is_used[0] = True  # a model needs a row even for no queries, and a spare one changes no answer
    is_used[part.members] = True
    rows, members = part.rows.take(np.flatnonzero(is_used)), np.cumsum(is_used)[part.members] - 1
    return Candidates(rows, part.nearest, part.margins, part.queries, members, part.distances)


def _margins(transform: Transform, queries: Floats) -> Floats:
    """Well above the tolerance by which an index ties distances, since that index has the last word."""
    numbers = slice(transform.norm.n_numbers)
    sizes = (EPSILON * np.abs(transform.points(queries)[:, numbers])) @ transform.norm.scale[numbers]
    return 64 * (sizes + transform.rounding)


def _check_size(n_pairs: int) -> None:
    if n_pairs > MAX_PAIRS:
        raise NearfitError(
            f"One block of queries has over {MAX_PAIRS:,} neighbours, counting ties, which is too many to "
            "send between workers. Split the queries into smaller partitions, "
            f"or fit with {typed('ties', 'first')}."
        )


def _distinct(queries: Floats, own: Dataset | None) -> Floats:
    return queries[find_copies(queries).first_rows] if len(queries) and own is None else queries


def _united(own: Dataset | None, *found: Candidates) -> InMemory:
    """In the order of their numbers, as ties='first' needs."""
    rows = Dataset.joined([*(each.rows for each in found), *([own] if own else [])])
    return InMemory(rows.take(np.unique(rows.numbers, return_index=True)[1]))
