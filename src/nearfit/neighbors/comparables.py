"""The comparables: the training rows behind each prediction, with their weights and adjusted targets.

    prediction = Σ weight × (target + an adjustment for each column + the method's others + one for limits)

The last adjustment is whatever the method did after summing, such as keeping a number within its limits.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from nearfit.arrays import Floats, Ints
from nearfit.data.dataset import Dataset
from nearfit.data.source import InMemory, RowSource
from nearfit.neighbors.index import nearby_rows
from nearfit.neighbors.method import Method, Pairs
from nearfit.search.duplicates import find_copies

_CELLS_AT_ONCE = 2**21
_FIRST_QUERIES = 16


class Comparables(NamedTuple):
    """One entry for each neighbour of each query, by query and then nearest first.

    For classes, a target is 1 if the row is of the class that is asked about, and otherwise 0.
    """

    queries: Ints
    rows: Dataset
    distances: Floats
    weights: Floats
    targets: Floats  # (entry, target)
    adjustments: Floats  # (entry, adjustment in the order above, target); none if the method adjusts nothing


def comparables(
    method: Method,
    source: RowSource,
    queries: Floats,
    predicted: Floats,
    labels: Ints | None,
    top: int | None,
) -> Comparables:
    """Find the comparables of encoded queries, whose predictions are `predicted`.

    `labels` has the class to ask about for each query. `top` keeps only so many of the heaviest rows.
    """
    which, distinct, _ = find_copies(queries)
    queries = queries[distinct]
    predicted = predicted[distinct]
    if labels is not None:
        labels = labels[distinct]
        predicted = np.take_along_axis(predicted, labels[:, None], axis=1)

    parts: list[Pairs] = []
    row_parts = []
    for block, near in nearby_rows(source, queries, method.searches):
        n_before = len(parts)
        for asked, pairs in _in_batches(method, near, queries, np.arange(len(queries))[block], labels):
            if method.adjusts:
                targets = _targets(near.rows.targets[pairs.voters], labels, asked[pairs.queries])
                pairs = _with_limits(pairs, targets, predicted[asked])
            pairs = pairs if top is None else _heaviest(pairs, top)
            parts.append(pairs._replace(queries=asked[pairs.queries]))
        row_parts.append(near.rows.take(np.concatenate([part.voters for part in parts[n_before:]])))
    pairs = Pairs.joined(parts)
    rows = Dataset.joined(row_parts)

    if len(distinct) < len(which):
        entries, counts = _entries_of_copies(pairs.queries, which, len(distinct))
        pairs, rows = pairs.take(entries), rows.take(entries)
        targets = _targets(rows.targets, labels, pairs.queries)
        pairs = pairs._replace(queries=np.repeat(np.arange(len(which)), counts))
    else:
        targets = _targets(rows.targets, labels, pairs.queries)
    return Comparables(pairs.queries, rows, pairs.distances, pairs.weights, targets, pairs.adjustments)


def _in_batches(
    method: Method, source: InMemory, queries: Floats, waiting: Ints, labels: Ints | None
) -> Iterator[tuple[Ints, Pairs]]:
    """Take as many queries at a time as the last ones showed to fit, since ties can give one many rows."""
    count = _FIRST_QUERIES
    while True:
        asked, waiting = waiting[:count], waiting[count:]
        pairs = method.pairs(source, queries[asked], None if labels is None else labels[asked])
        yield asked, pairs
        if not len(waiting):
            return
        n_cells = pairs.adjustments.size + 4 * len(pairs.voters)
        count = int(np.clip(_CELLS_AT_ONCE * count // max(n_cells, 1), 1, 64 * count))


def _targets(targets: Floats, labels: Ints | None, queries: Ints) -> Floats:
    return targets if labels is None else 1.0 * (targets == labels[queries, None])


def _with_limits(pairs: Pairs, targets: Floats, predicted: Floats) -> Pairs:
    """Add the adjustment that leads from the weighted sum to the prediction. All rows get it alike."""
    adjusted = targets + pairs.adjustments.sum(axis=1)
    unlimited = np.zeros_like(predicted)
    np.add.at(unlimited, pairs.queries, pairs.weights[:, None] * adjusted)
    moved = np.where(np.isclose(predicted, unlimited, 1e-12, 0), 0, predicted - unlimited)
    adjustments = np.concatenate([pairs.adjustments, moved[pairs.queries, None]], axis=1)
    adjustments[pairs.weights == 0] = 0
    return pairs._replace(adjustments=adjustments)


def _heaviest(pairs: Pairs, top: int) -> Pairs:
    """Keep the `top` heaviest rows of each query, still nearest first."""
    order = np.lexsort((-pairs.weights, pairs.queries))
    ranks = np.arange(len(order)) - np.searchsorted(pairs.queries, pairs.queries)
    return pairs.take(np.sort(order[ranks < top]))


def _entries_of_copies(queries: Ints, which: Ints, n_distinct: int) -> tuple[Ints, Ints]:
    """Return the entries of each query, which are those of the distinct one that it equals, and how many."""
    distinct_counts = np.bincount(queries, minlength=n_distinct)
    distinct_starts = np.cumsum(distinct_counts) - distinct_counts
    counts = distinct_counts[which]
    starts = np.cumsum(counts) - counts
    return np.repeat(distinct_starts[which] - starts, counts) + np.arange(counts.sum()), counts
