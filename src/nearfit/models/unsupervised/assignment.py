"""Assign controls to treated rows at the least total distance, while the rows' lists of controls grow.

A treated row has k places to fill. It lists its nearest controls, and a place may instead take a stand-in at
the cost of the last of them. No unlisted control costs less, so a best assignment that takes no stand-in is
the best of all.

Places are filled one at a time, each along a shortest augmenting path (the Hungarian method, with Dijkstra's
search). A path is sought only among the controls that compete for the place, so its cost does not grow with
the table. Controls have prices, which never fall, and a place holds the control of least distance plus price.
A longer list adds only controls that cost more than the stand-in did, so no work needs to be redone.
"""

from typing import NamedTuple

import numpy as np

from nearfit.arrays import Bools, Floats, Ints
from nearfit.runtime.compiling import as_int, inlined, kernel

_NONE = -1
_LARGEST_COST = 1e280  # so that no total overflows
_HEADROOM = 4  # times the longest distance listed, so that longer lists seldom exceed it
_MOST_WORK = 2**24  # entries of lists, after which a call returns so that Ctrl-C can be heard


class _Lists(NamedTuple):
    """Treated row i has the entries from `starts[i]` up to `stops[i]`, nearest first."""

    starts: Ints
    stops: Ints
    controls: Ints
    distances: Floats


class _Places(NamedTuple):
    """This holds the places to fill. Of n treated rows, row i has the places i, n + i, 2n + i and so on."""

    entries: Ints  # in the lists, of the control that each holds, or _NONE
    stand_ins: Floats  # the cost of holding none
    outlays: Floats  # distance plus price, of what each holds


class _Controls(NamedTuple):
    holders: Ints  # the place that holds each, or _NONE
    prices: Floats  # 0 for one that is free


class _Paths(NamedTuple):
    """This holds the shortest path yet found to each control. Between searches, all are infinite."""

    lengths: Floats
    places: Ints  # the place that would take the control
    entries: Ints  # and the control's entry in that place's list
    reached: Ints  # the controls that have a path
    heap: Ints  # those not yet followed further, the shortest first
    slots: Ints  # where each control is in the heap


class Assignment:
    """The best assignment of `n_controls` to k places for each of `n_treated` rows, given their lists."""

    def __init__(self, n_treated: int, n_controls: int, k: int) -> None:
        self._k = k
        starts, stops = np.zeros((2, n_treated), np.int64)
        self._lists = _Lists(starts, stops, np.empty(0, np.int64), np.empty(0))
        self._n_entries = 0
        self._bounds = np.zeros(n_treated)
        self._ceiling = 0.0  # on every distance listed
        self._places = _Places(np.full(k * n_treated, _NONE), *np.zeros((2, k * n_treated)))
        self._is_settled = np.zeros(k * n_treated, bool)  # whether a place is held, or empty for good
        self._controls = _Controls(np.full(n_controls, _NONE), np.zeros(n_controls))
        self._paths = _Paths(np.full(n_controls, np.inf), *np.empty((5, n_controls), np.int64))

    @property
    def n_entries(self) -> int:
        return self._n_entries

    @property
    def outlays(self) -> Floats:
        """The distance within which each treated row must have listed every control, so far."""
        return self._places.outlays.reshape(self._k, -1).max(axis=0)

    def extend(self, treated: Ints, controls: Ints, distances: Floats, is_allowed: Bools) -> None:
        """Give some treated rows longer lists, as (row, slot), nearest first.

        A list is complete if it has every control, or ends with one that is not allowed.
        """
        counts = is_allowed.sum(axis=1)
        first = self._n_entries
        self._n_entries += int(counts.sum())
        lists = self._lists = _with_room(self._lists, first, self._n_entries)
        lists.stops[treated] = first + np.cumsum(counts)
        lists.starts[treated] = lists.stops[treated] - counts
        lists.controls[first : self._n_entries] = controls[is_allowed]
        lists.distances[first : self._n_entries] = distances[is_allowed]
        is_complete = ~is_allowed[:, -1] | (controls.shape[1] == len(self._controls.prices))
        self._bounds[treated] = np.where(is_complete, np.inf, np.minimum(distances[:, -1], _LARGEST_COST))
        longest = min(distances.max(initial=0, where=is_allowed), _LARGEST_COST)
        if longest > self._ceiling:
            self._raise_ceiling(_HEADROOM * longest)

    def solve(self) -> Bools:
        """Fill the open places, and return whether each treated row took a stand-in and must list more."""
        places = self._places
        empty = empty_costs(len(self._bounds), self._k) * (self._ceiling or 1.0)
        places.stand_ins[:] = np.minimum(self._bounds, empty).ravel()
        waiting = np.flatnonzero(~self._is_settled)
        while len(waiting):
            waiting = waiting[_fill(self._lists, places, self._controls, self._paths, waiting) :]
        self._is_settled = (places.entries != _NONE) | np.tile(self._bounds == np.inf, self._k)
        return ~self._is_settled.reshape(self._k, -1).all(axis=0)

    def pairs(self) -> tuple[Ints, Ints, Floats]:
        """Return the treated row, the control and the distance of each place that is filled."""
        filled = np.flatnonzero(self._places.entries != _NONE)
        entries = self._places.entries[filled]
        return filled % len(self._bounds), self._lists.controls[entries], self._lists.distances[entries]

    def _raise_ceiling(self, ceiling: float) -> None:
        """Raise the cost of an empty place. If one was left empty, the prices reflect the old cost."""
        self._ceiling = ceiling
        if (self._is_settled & (self._places.entries == _NONE)).any():
            self._is_settled[:] = False
            self._places.entries[:] = _NONE
            self._controls.holders[:] = _NONE
            self._controls.prices[:] = 0


def empty_costs(n_treated: int, k: int) -> Floats:
    """Return the cost of leaving each of a row's k places empty, as a column, where no distance exceeds 1.

    It is more than any total distance, and most for a row's first place.
    """
    return np.arange(k, 0, -1, dtype=np.float64)[:, None] * (k * n_treated + 1)


def _with_room(lists: _Lists, n_kept: int, n_entries: int) -> _Lists:
    """Return lists that can hold so many entries. They double in size, so that copying costs little."""
    if n_entries <= len(lists.controls):
        return lists
    larger = lists._replace(controls=np.empty(2 * n_entries, np.int64), distances=np.empty(2 * n_entries))
    larger.controls[:n_kept] = lists.controls[:n_kept]
    larger.distances[:n_kept] = lists.distances[:n_kept]
    return larger


@kernel
def _fill(lists: _Lists, places: _Places, controls: _Controls, paths: _Paths, waiting: Ints) -> int:
    """Fill the waiting places in turn, and return how many were got through."""
    work = 0
    for i in range(len(waiting)):
        places.outlays[waiting[i]] = 0.0  # lengths are measured from it, so any value would do
        length, last, entry, n_reached, n_read = _shortest_path(lists, places, controls, paths, waiting[i])
        places.outlays[waiting[i]] = length
        _raise_prices(places, controls, paths, n_reached, length)
        _shift_along(lists, places, controls, paths, waiting[i], last, entry)
        work += n_read
        if work > _MOST_WORK:
            return i + 1
    return len(waiting)


@inlined
def _shortest_path(
    lists: _Lists, places: _Places, controls: _Controls, paths: _Paths, place: int
) -> tuple[float, int, int, int, int]:
    """Find the cheapest chain in which each place takes the next one's control, and the last a free one.

    Return its length, its last place, and the entry which that takes, or _NONE for its stand-in. Then come
    the numbers of controls reached and of entries read.
    """
    shortest, last, last_entry = np.inf, place, as_int(_NONE)
    n_reached = n_heaped = n_read = as_int(0)
    so_far = 0.0
    while True:
        row = place % len(lists.starts)
        offset = so_far - places.outlays[place]
        if offset + places.stand_ins[place] < shortest:
            shortest, last, last_entry = offset + places.stand_ins[place], place, as_int(_NONE)
        for entry in range(lists.starts[row], lists.stops[row]):
            n_read += 1
            unpriced = offset + min(lists.distances[entry], _LARGEST_COST)
            if unpriced > shortest:
                break
            control = lists.controls[entry]
            if controls.holders[control] == _NONE:
                shortest, last, last_entry = unpriced, place, entry
                break
            # Rounding must not shorten a path, or a control could be reached from beyond itself.
            length = max(unpriced + controls.prices[control], so_far)
            if length < shortest and length < paths.lengths[control]:
                if paths.lengths[control] == np.inf:
                    paths.reached[n_reached] = control
                    paths.slots[control] = n_heaped
                    n_reached += 1
                    n_heaped += 1
                paths.lengths[control] = length
                paths.places[control] = place
                paths.entries[control] = entry
                _sift_up(paths, control, paths.slots[control])
        if not n_heaped or paths.lengths[paths.heap[0]] >= shortest:
            return shortest, last, last_entry, n_reached, n_read
        so_far = paths.lengths[paths.heap[0]]
        place = controls.holders[paths.heap[0]]
        n_heaped -= 1
        _drop_first(paths, n_heaped)


@inlined
def _raise_prices(places: _Places, controls: _Controls, paths: _Paths, n_reached: int, length: float) -> None:
    """Make each step of a path of this length as cheap as what its place holds now, and clear the paths."""
    for i in range(n_reached):
        control = paths.reached[i]
        rise = max(length - paths.lengths[control], 0.0)
        controls.prices[control] += rise
        places.outlays[controls.holders[control]] += rise
        paths.lengths[control] = np.inf


@inlined
def _shift_along(
    lists: _Lists, places: _Places, controls: _Controls, paths: _Paths, first: int, place: int, entry: int
) -> None:
    """Give the path's last place its entry, and each place before it the control that the next gave up."""
    while True:
        given_up = places.entries[place]
        places.entries[place] = entry
        if entry != _NONE:
            controls.holders[lists.controls[entry]] = place
        if place == first:
            return
        control = lists.controls[given_up]
        place, entry = paths.places[control], paths.entries[control]


@inlined
def _sift_up(paths: _Paths, control: int, slot: int) -> None:
    """Put a control in the heap, at this slot or nearer the top."""
    while slot and paths.lengths[control] < paths.lengths[paths.heap[(slot - 1) // 2]]:
        parent = paths.heap[(slot - 1) // 2]
        paths.heap[slot], paths.slots[parent] = parent, slot
        slot = (slot - 1) // 2
    paths.heap[slot], paths.slots[control] = control, slot


@inlined
def _drop_first(paths: _Paths, n_left: int) -> None:
    """Let the hole at the top of the heap sink to the bottom, and fill it with the last control."""
    heap = paths.heap
    slot = as_int(0)
    while 2 * slot + 1 < n_left:
        left = 2 * slot + 1
        right = min(left + 1, n_left - 1)
        child = right if paths.lengths[heap[right]] < paths.lengths[heap[left]] else left
        heap[slot], paths.slots[heap[child]] = heap[child], slot
        slot = child
    _sift_up(paths, heap[n_left], slot)
