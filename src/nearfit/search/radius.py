"""All rows within a radius: the k nearest within it, and a larger k for queries that fill their places."""

import os
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np

from nearfit.arrays import Codes, Floats, Ints
from nearfit.errors import NearfitError, typed
from nearfit.runtime.threads import each, in_chunks
from nearfit.search.space import NO_ROW

_FIRST_K, _PILOT_K = 32, 512
_GROWTH = 4
_PILOT = 64  # queries that show how many rows to expect
_SLOTS = 2**20  # searched at once
_SLOT_NS = 10
_PAIR_BYTES = 32  # a distance and a row, held twice while the answer is put in order


class Finder(Protocol):
    points: Any

    def nearest(
        self, queries: Any, k: int, groups: Codes | None = None, upcoming: int = 0, radius: float = np.inf
    ) -> tuple[Floats, Ints]: ...


class _Part(NamedTuple):
    """The whole answers to some queries."""

    positions: Ints
    counts: Ints
    distances: Floats
    rows: Ints


def memory_bytes() -> int:
    if not hasattr(os, "sysconf"):  # Windows
        return 16 * 2**30
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def largest_norm(distances_of: Callable[[Floats], Floats], radius: float) -> float:
    """The last float that a rising function takes to `radius` or less. An inverse would be rounded."""
    low, high = 0, int(np.array(np.inf).view(np.int64)) + 1  # floats order as their bits do
    while high - low > 1:
        tried = np.array(range(low, high, (high - low) // 64 or 1))
        with np.errstate(over="ignore"):
            n_within = np.count_nonzero(distances_of(tried.view(np.float64)) <= radius)
        low, high = int(tried[n_within - 1]), int(tried[n_within]) if n_within < len(tried) else high
    return float(np.array(low).view(np.float64))


def rows_within(
    finder: Finder, queries: Any, radius: float, groups: Codes | None
) -> tuple[Ints, Floats, Ints]:
    search = _Search(finder, queries, radius, groups)
    counts, parts = np.zeros(search.count, np.int64), list(search.parts(search.first_k()))
    for part in parts:
        counts[part.positions] = part.counts
    starts = np.concatenate([[0], np.cumsum(counts)])
    if len(parts) == 1:
        return starts, parts[0].distances, parts[0].rows
    distances, rows = np.empty(starts[-1]), np.empty(starts[-1], np.int64)

    def place(part: _Part) -> None:
        places = np.repeat(starts[part.positions + 1] - np.cumsum(part.counts), part.counts)
        places += np.arange(len(places))
        distances[places], rows[places] = part.distances, part.rows

    each(place, parts)
    return starts, distances, rows


class _Search:
    def __init__(self, finder: Finder, queries: Any, radius: float, groups: Codes | None) -> None:
        self.finder, self.queries, self.radius, self.groups = finder, queries, radius, groups
        self.count, self.n_rows = queries.shape[0], finder.points.shape[0]

    def first_k(self) -> int:
        """One that settles most queries. A pilot's counts also show early an answer that is too large."""
        if self.count < 4 * _PILOT:
            return min(_FIRST_K, self.n_rows)
        pilot, k = np.linspace(0, self.count - 1, _PILOT).astype(np.int64), _PILOT_K
        while True:
            counts = np.sort(self._counts(pilot, k := min(k, self.n_rows)))
            if not _fits(least := counts[:-2].sum() / _PILOT * self.count):  # two may be unusual
                self._refuse(max(least, self._counts(pilot[8::16], self.n_rows).mean() * self.count))
            if (usual := int(counts[-_PILOT // 16])) < k or k == self.n_rows:
                return min(usual + usual // 2 + 4, self.n_rows)
            k *= _GROWTH

    def parts(self, k: int) -> Iterator[_Part]:
        waiting, n_pairs = np.arange(self.count), 0
        while len(waiting):
            step = _SLOTS // k + 1
            unsettled: list[Ints] = []
            for at in range(0, len(waiting), step):
                batch = waiting[at : at + step]
                settle = partial(self._settle, batch, k, len(waiting) - at)
                parts, left = zip(*in_chunks(settle, len(batch), _SLOT_NS * k))
                if not _fits(n_pairs := n_pairs + sum(len(part.rows) for part in parts)):
                    self._refuse(n_pairs * len(waiting) / (at + len(batch)))
                unsettled += left
                yield from parts
            waiting, k = np.concatenate(unsettled), min(_GROWTH * k, self.n_rows)

    def _settle(self, batch: Ints, k: int, n_waiting: int, start: int, stop: int) -> tuple[_Part, Ints]:
        """And the queries that filled their places."""
        positions = batch[start:stop]
        distances, rows = self._nearest(positions, k, n_waiting - stop)
        is_open = (rows[:, -1] != NO_ROW) & (k < self.n_rows)
        is_found = rows != NO_ROW
        is_found[is_open] = False
        found = np.flatnonzero(is_found)
        counts = np.diff(np.searchsorted(found, np.arange(len(positions) + 1) * k))
        part = _Part(positions[~is_open], counts[~is_open], distances.take(found), rows.take(found))
        return part, positions[is_open]

    def _nearest(self, positions: Ints, k: int, upcoming: int) -> tuple[Floats, Ints]:
        groups = None if self.groups is None else self.groups[positions]
        return self.finder.nearest(self.queries[positions], k, groups, upcoming, self.radius)

    def _counts(self, positions: Ints, k: int) -> Ints:
        return np.count_nonzero(self._nearest(positions, k, self.count)[1] != NO_ROW, axis=1)

    def _refuse(self, n_pairs: float) -> None:
        raise _too_many("radius", n_pairs, "Choose a smaller radius, or pass fewer queries at a time.")


def check_room(option: str | None, n_pairs: float, remedy: str, pair_bytes: int = _PAIR_BYTES) -> None:
    if not _fits(n_pairs, pair_bytes):
        raise _too_many(option, n_pairs, remedy, pair_bytes)


def _fits(n_pairs: float, pair_bytes: int = _PAIR_BYTES) -> bool:
    return n_pairs * pair_bytes <= memory_bytes() * 0.75


def _too_many(option: str | None, n_pairs: float, remedy: str, pair_bytes: int = _PAIR_BYTES) -> NearfitError:
    return NearfitError(
        f"{typed(option) if option else 'This'} takes in about "
        f"{float(f'{n_pairs:.2g}'):,.0f} pairs of a query and a row. They would need "
        f"{n_pairs * pair_bytes / 1e9:,.1f} GB, and this machine has {memory_bytes() / 1e9:,.1f} GB. "
        + remedy,
        option=option,
    )
