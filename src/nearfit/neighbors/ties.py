"""Distances tie when they differ by no more than the rounding of their coordinates."""

from nearfit.arrays import Bools, Floats, Ints
from nearfit.runtime.compiling import inlined, kernel
from nearfit.search.space import EPSILON, NO_ROW


@inlined
def _tolerance(rounding: tuple[Floats, Floats, float], q: int) -> float:
    """How far apart two equal distances may come out, because coordinates near the query are rounded."""
    points, scale, embedding_error = rounding
    size = 0.0
    for j in range(len(scale)):
        size += 2 * EPSILON * abs(points[q, j]) * scale[j]
    return size + 2 * embedding_error


@kernel
def count_ties(
    distances: Floats,
    voters: Ints,
    n_voters: int,
    rounding: tuple[Floats, Floats, float],
    k: int,
    slots: Floats,
    is_open: Bools,
) -> int:
    """Set tied distances equal, and fill in each slot's nearer and tied. An empty slot joins a tie.

    `slots` is mass, nearer and tied, and the last comes in as each slot's own number of rows.
    A query is open if the tie at its k-th place may run on past the last slot. Returns how many are.
    """
    mass, nearer, tied = slots[0], slots[1], slots[2]
    width, n_open = distances.shape[1], 0
    stretch = 1 + (8 + rounding[0].shape[1]) * EPSILON
    for q in range(len(distances)):
        tolerance, is_exhausted = _tolerance(rounding, q), width == n_voters or voters[q, -1] == NO_ROW
        first, before, in_tie, distance = 0, 0.0, 0.0, 0.0
        for slot in range(width):
            count = 0.0 if voters[q, slot] == NO_ROW else tied[q, slot]
            if not count:
                voters[q, slot], mass[q, slot] = 0, 0.0
            if count and not in_tie:
                distance = min(distances[q, slot], 1e308)
            elif count and distances[q, slot] > distance * stretch + tolerance:
                for earlier in range(first, slot):
                    distances[q, earlier], nearer[q, earlier], tied[q, earlier] = distance, before, in_tie
                first, before, in_tie, distance = slot, before + in_tie, 0.0, min(distances[q, slot], 1e308)
            in_tie += count
        for earlier in range(first, width):
            distances[q, earlier], nearer[q, earlier], tied[q, earlier] = distance, before, max(in_tie, 1.0)
        is_open[q] = before < k and not is_exhausted
        n_open += is_open[q]
    return n_open
