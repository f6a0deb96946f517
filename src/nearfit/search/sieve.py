"""From an engine's estimates to the exact nearest rows.

An engine offers rows with estimated totals, in its own units. The sieve keeps those within a limit, which it
lowers to just past the k-th estimate, and measures only the last survivors in float64. The answer stands if
no row as near as the k-th could have had an estimate over the limit. So an engine must promise only that
an estimate is never too high by more than its stated error: all else costs time, and not truth.
"""

from functools import lru_cache
from threading import get_ident
from typing import Any, NamedTuple

import numpy as np

from nearfit.arrays import Codes, Floats
from nearfit.runtime.compiling import inlined, shared
from nearfit.runtime.simd import (
    LANES,
    aligned,
    bits,
    converted,
    count_bits,
    count_where,
    load,
    lowest_bit,
    pack,
    read,
    smallest,
    splat,
    store,
    where,
)
from nearfit.search.ranking import Ranking, new_ranking, rank_exactly
from nearfit.search.space import NO_GROUP, NO_ROW, SQUARES, Job, Space

MOST_OFFERED = 64  # between two calls of `tighten`
TRIALS = 32
_STATE = np.dtype(
    [
        ("limit", "f8"),
        ("error", "f8"),
        ("shortfall", "f8"),
        ("count", "i8"),
        ("due", "i8"),
        ("patience", "i8"),
        ("allowance", "i8"),
    ],
    align=True,
)


class Sieve(NamedTuple):
    """For a block of queries."""

    totals: Any  # (query, candidate), float32 or float64
    rows: Codes
    states: Any  # the candidates' `count`, and the count that is `due` to be tightened
    k: int
    room: int
    unit: float  # of the engine's, to a distance of 1
    rounding: float  # an estimate's relative error; each query has an absolute `error` too
    underflow: float  # a distance whose square is too small for `totals`
    trials: Any
    ranking: Ranking


def new_sieve(
    space: Space, count: int, k: int, unit: float, dtype: Any = np.float32, crowd: int = 2
) -> Sieve:
    """`crowd` candidates are expected for each neighbour, at most.

    A thread's small sieves are used again, since making one takes longer than a query.
    """
    make = _kept_sieve if count * k <= 512 else _sieve
    return make(get_ident(), space.points.shape[1], count, k, unit, dtype, crowd * k + 64)


def _sieve(thread: int, n_columns: int, count: int, k: int, unit: float, dtype: Any, room: int) -> Sieve:
    width = (room + MOST_OFFERED) // TRIALS * TRIALS + 2 * TRIALS
    arrays = aligned((count, width), dtype), np.empty((count, width), np.int32), np.empty(count, _STATE)
    rounding = (n_columns + 16) * float(np.finfo(dtype).eps)
    underflow = float(np.sqrt(np.finfo(dtype).tiny))
    return Sieve(*arrays, k, room, unit, rounding, underflow, np.empty(TRIALS, dtype), new_ranking(width))


_kept_sieve = lru_cache(16)(_sieve)


@inlined
def begin(
    space: Space, sieve: Sieve, q: int, radius: float, error: float, shortfall: float, patience: int
) -> None:
    """An estimated distance is never too long by more than `error`, and seldom too short by over `shortfall`.

    `patience` is how often the error may crowd the sieve before the query is left to a finer engine.
    """
    state, underflow = sieve.states[q], sieve.underflow
    state.error, state.shortfall = error + underflow, shortfall + underflow
    state.count, state.due, state.patience = 0, sieve.k, patience
    state.limit = _limit_for(space, sieve, q, radius * sieve.unit)
    # Sorting all the rows would take about so many tenths of a nanosecond.
    state.allowance = 400_000 + len(space.points) * (100 + 7 * len(space.scale))


@inlined
def give_up(sieve: Sieve, q: int) -> None:
    sieve.states[q].limit = -np.inf


@inlined
def offer(space: Space, sieve: Sieve, q: int, group: int, totals: Any, rows: Codes, at: int) -> None:
    """LANES estimates, of the rows from `at` on. NaN stands for no row."""
    state = sieve.states[q]
    kept = bits(totals <= state.limit)
    unchecked = kept if group != NO_GROUP else 0
    while unchecked:
        lane = lowest_bit(unchecked)
        unchecked &= unchecked - 1
        kept ^= (read(space.groups, read(rows, at + lane)) == group) << lane
    end = q * sieve.rows.shape[1] + state.count
    store(sieve.totals, end, pack(totals, kept))
    store(sieve.rows, end, pack(load(rows, at, LANES), kept))
    state.count += count_bits(kept)


@inlined
def offer_one(space: Space, sieve: Sieve, q: int, group: int, total: float, row: int) -> None:
    state = sieve.states[np.uint64(q)]
    end = q * sieve.rows.shape[1] + state.count
    store(sieve.totals, end, converted(splat(total, 1), sieve.totals))
    store(sieve.rows, end, splat(row, 1))
    state.count += (total <= state.limit) & (group == NO_GROUP or read(space.groups, row) != group)


@inlined
def is_due(sieve: Sieve, q: int) -> bool:
    return sieve.states[q].count >= sieve.states[q].due


@inlined
def tighten(space: Space, sieve: Sieve, q: int, query: Floats, place: int) -> None:
    """Lower the limit to just past the estimate at `place`, which is k unless the engine dares to guess."""
    state, room = sieve.states[q], sieve.room
    _narrow(space, sieve, q, place)
    if state.count > room * 7 // 8:
        _thin_crowd(space, sieve, q, query)
    state.due = min(room, max(TRIALS - 8, state.count * 3 // 2))


@inlined
def finish(space: Space, sieve: Sieve, q: int, job: Job, position: int) -> None:
    state, k, ranking = sieve.states[q], sieve.k, sieve.ranking
    if state.limit < 0:
        return
    if state.count > k + 1:
        _narrow(space, sieve, q, k)
    rank_exactly(space, job.queries[position], sieve.rows[q], state.count, ranking)
    distances, rows = job.distances[position], job.rows[position]
    for place in range(k):
        is_filled = place < state.count
        distances[place] = ranking.distances[place] if is_filled else np.inf
        rows[place] = ranking.rows[place] if is_filled else NO_ROW
    reach = distances[k - 1] if distances[k - 1] < job.radius else job.radius
    job.is_answered[position] = _limit_for(space, sieve, q, reach * sieve.unit) <= state.limit


@inlined
def _limit_for(space: Space, sieve: Sieve, q: int, distance: float) -> float:
    """A row within `distance`, in the engine's units, has an estimate within this."""
    reach = (distance * space.stretch + sieve.states[q].error) * (1 + sieve.rounding)
    return reach * reach if space.norm == SQUARES else reach


@inlined
def _lower_to(space: Space, sieve: Sieve, q: int, distance: float) -> None:
    state, limit = sieve.states[q], _limit_for(space, sieve, q, distance)
    state.limit = limit if limit < state.limit else state.limit


@inlined
def lower_limit(space: Space, sieve: Sieve, q: int, totals: Any, count: int, place: int) -> None:
    """By some estimates of distinct rows that the query does not avoid."""
    state, total = sieve.states[q], np.float64(trial_at(totals, count, place, sieve.trials))
    size = np.sqrt(total) if space.norm == SQUARES else total
    distance = (size * (1 + sieve.rounding) + state.shortfall) * space.slack
    _lower_to(space, sieve, q, distance)
    state.due = max(state.due, TRIALS - 8)


@shared
def _narrow(space: Space, sieve: Sieve, q: int, place: int) -> None:
    state, totals, rows = sieve.states[q], sieve.totals[q], sieve.rows[q]
    lower_limit(space, sieve, q, totals, state.count, place)
    count, limit = state.count, state.limit
    end = 0
    for at in range(0, count, LANES):
        some = load(totals, at, LANES)
        kept = bits(some <= limit) & ((1 << min(count - at, LANES)) - 1)
        store(totals, end, pack(some, kept))
        store(rows, end, pack(load(rows, at, LANES), kept))
        end += count_bits(kept)
    state.count = end


@inlined
def trial_at(values: Any, count: int, place: int, trials: Any) -> Any:
    """The lowest of TRIALS of the values that has `place` values at or below it, or else infinity.

    There is room for TRIALS values. With no more than that, it is the value at that place.
    """
    tried, at_or_below = load(values, 0, TRIALS), splat(np.int32(0), TRIALS)
    if count > TRIALS:
        for lane in range(TRIALS):
            trials[lane] = read(values, lane * count // TRIALS)
        tried = load(trials, 0, TRIALS)
    for i in range(count):
        at_or_below = count_where(tried >= read(values, i), at_or_below)
    return smallest(where(at_or_below >= place, tried, np.inf))


@shared
def _thin_crowd(space: Space, sieve: Sieve, q: int, query: Floats) -> None:
    """The estimates cannot tell these rows apart, so they are measured now, and only the nearest k stay."""
    state, k, distances = sieve.states[q], sieve.k, sieve.ranking.distances
    state.allowance -= state.count * (200 + state.count)
    if state.allowance < 0:  # as when a query is so far away that all rows tie
        state.count = 0
        give_up(sieve, q)
        return
    rank_exactly(space, query, sieve.rows[q], state.count, sieve.ranking)
    kth, spread = distances[k - 1], distances[(k + state.count) // 2] - distances[k - 1]
    is_blurred = 1e-12 * kth < spread < 4 * (state.error / sieve.unit + sieve.rounding * kth)  # and not tied
    state.count = k
    _lower_to(space, sieve, q, kth * sieve.unit)
    state.patience -= is_blurred
    if state.patience == 0:
        give_up(sieve, q)
    for place in range(k):
        size = distances[place] * sieve.unit / space.slack
        sieve.totals[q, place] = size * size if space.norm == SQUARES else size
        sieve.rows[q, place] = sieve.ranking.rows[place]
