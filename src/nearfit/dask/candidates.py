"""The training rows that may be neighbours of a block of queries.

Each shard offers its nearest rows, ties included, and each merge drops those that others have beaten. What is
left holds every query's whole neighbourhood, so searching it alone gives the answer of searching everything.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from dask.delayed import Delayed

from nearfit.arrays import Floats, Ints
from nearfit.dask.shards import Rows, Shard
from nearfit.dask.tasks import folded, task
from nearfit.errors import NearfitError
from nearfit.neighbors.ensemble import View, survey
from nearfit.neighbors.neighborhood import Neighborhood
from nearfit.neighbors.transform import Transform
from nearfit.search.duplicates import find_copies
from nearfit.search.space import EPSILON

MAX_PAIRS = 2**25
_BLOCK_CELLS = 2**21  # in the candidates from one shard


@dataclass(frozen=True, eq=False)
class Candidates:
    rows: Rows
    nearest: Floats  # (query, k + 1) distances, in any order; infinite where rows ran out
    margins: Floats  # how much farther than a query's last distance a row may be, and yet tie with it
    # One entry for each pair of a query and one of its candidates:
    queries: Ints
    members: Ints  # of `rows`
    distances: Floats

    def __sizeof__(self) -> int:
        return self.rows.__sizeof__() + self.nearest.nbytes + 3 * self.distances.nbytes


def nearby_rows(shards: Sequence[Delayed], view: View, queries: Delayed) -> Delayed:
    """`Rows` that hold the neighbours of all the encoded `queries`, and the row after the k-th."""
    distinct = task(_distinct, queries)
    offers = [task(partial(offer, view), shard, distinct) for shard in shards]
    return task(_rows, folded(offers, merge))


def blocks(n_queries: int, view: View) -> list[slice]:
    """So many queries at a time that their candidates stay small."""
    step = _BLOCK_CELLS // ((view.k + 1) * (len(view.axes.scale) + 7)) + 1
    return [slice(start, start + step) for start in range(0, n_queries, step)]


def offer(view: View, shard: Shard, queries: Floats) -> Candidates:
    pools, k = shard.pools(view), view.k
    nearest, n_pairs = np.full((len(queries), k + 1), np.inf), 0

    def pairs(hood: Neighborhood) -> tuple[Ints, Ints, Floats]:
        nonlocal n_pairs
        first = hood.distances[:, : k + 1]
        nearest[hood.positions, : first.shape[1]] = first
        query, slot = np.nonzero(hood.nearer <= k)
        n_pairs += len(query)
        _check_size(n_pairs)
        return hood.positions[query], hood.voters[query, slot], hood.distances[query, slot]

    nobody = np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0)
    found = survey(pools.get(can_merge=False), view.rules, queries, pairs)
    margins = _margins(pools.geometry, queries)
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
    rows = Rows.joined([part.rows for part in parts])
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


def _margins(geometry: Transform, queries: Floats) -> Floats:
    """Well above the tolerance by which a `Pool` ties distances, since that pool has the last word."""
    numbers = slice(geometry.norm.n_numbers)
    sizes = (EPSILON * np.abs(geometry.points(queries)[:, numbers])) @ geometry.norm.scale[numbers]
    return 64 * (sizes + geometry.rounding)


def _check_size(n_pairs: int) -> None:
    if n_pairs > MAX_PAIRS:
        raise NearfitError(
            f"One block of queries has over {MAX_PAIRS:,} neighbours, counting ties, which is too many to "
            "send between workers. Split the queries into smaller partitions, or fit with ties='first'."
        )


def _distinct(queries: Floats) -> Floats:
    return queries[find_copies(queries).first_rows] if len(queries) else queries


def _rows(candidates: Candidates) -> Rows:
    return candidates.rows
