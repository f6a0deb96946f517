"""The rows behind each prediction of a blend, with their weights and their adjusted targets."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from nearfit.arrays import Floats, Ints
from nearfit.data.dataset import Dataset
from nearfit.data.source import InMemory, RowSource
from nearfit.neighbors.blend import Blend, View
from nearfit.neighbors.index import NeighborIndex
from nearfit.neighbors.neighborhood import Neighborhood
from nearfit.search.duplicates import find_copies

_CELLS_AT_ONCE = 2**21


class Comparables(NamedTuple):
    """One entry for each neighbour of each query, by query and then nearest first.

    For classes, a target is 1 if the row is of the class that is asked about, and otherwise 0.
    """

    queries: Ints
    rows: Dataset
    distances: Floats  # in the first view that has the row
    weights: Floats
    targets: Floats  # (entry, target)
    adjustments: (
        Floats  # (entry, column of the matrix and then the limits, target); no columns if none adjusts
    )


class _Pairs(NamedTuple):
    queries: Ints
    voters: Ints
    distances: Floats
    weights: Floats
    pulls: Floats  # weight × adjustments

    def take(self, entries: Ints) -> "_Pairs":
        return _Pairs._make(values[entries] for values in self)


def comparables(
    blend: Blend, source: RowSource, queries: Floats, predicted: Floats, labels: Ints | None, top: int | None
) -> Comparables:
    """`labels` has the class to ask about for each query. `top` keeps only so many of the heaviest rows."""
    which, distinct, _ = find_copies(queries)
    queries, predicted = queries[distinct], predicted[distinct]
    if labels is not None:
        labels = labels[distinct]
        predicted = np.take_along_axis(predicted, labels[:, None], axis=1)
    parts = []
    for block, rows in source.nearby(queries, blend.views):
        for asked, pairs in _in_batches(blend, rows, queries, np.arange(len(queries))[block], labels):
            targets = _targets(rows.rows.targets[pairs.voters], labels, asked[pairs.queries])
            pairs = pairs._replace(pulls=_with_limits(pairs, targets, predicted[asked], blend))
            kept = _heaviest(pairs, top)
            at, voters, distances, weights, pulls = pairs.take(kept)
            adjustments = pulls / np.where(weights > 0, weights, np.inf)[:, None, None]
            parts.append((asked[at], rows.rows.take(voters), distances, weights, targets[kept], adjustments))
    asked_by, found, *arrays = zip(*parts)
    # Equal queries have the same entries.
    counts = np.bincount(np.concatenate(asked_by), minlength=len(queries))
    repeats = counts[which]
    shifts = (np.cumsum(counts) - counts)[which] - (np.cumsum(repeats) - repeats)
    entries = np.repeat(shifts, repeats) + np.arange(repeats.sum())
    every = (np.concatenate(values)[entries] for values in arrays)
    return Comparables(np.repeat(np.arange(len(which)), repeats), Dataset.joined(found).take(entries), *every)


def _in_batches(
    blend: Blend, source: InMemory, queries: Floats, waiting: Ints, labels: Ints | None
) -> Iterator[tuple[Ints, _Pairs]]:
    """As many queries at a time as the last ones showed to fit, for ties may give one a great many rows."""
    count = 16
    while True:
        asked, waiting = waiting[:count], waiting[count:]
        pairs = _pairs(blend, source, queries[asked], None if labels is None else labels[asked])
        yield asked, pairs
        if not len(waiting):
            return
        count = int(
            np.clip(_CELLS_AT_ONCE * count // (pairs.pulls.size + 4 * len(pairs.voters)), 1, 64 * count)
        )


def _pairs(blend: Blend, source: InMemory, queries: Floats, labels: Ints | None) -> _Pairs:
    """A row that is a neighbour in several views appears once."""
    width, n_targets = queries.shape[1] * _adjusts(blend), source.rows.targets.shape[1]
    nobody = np.empty(0, np.int64)
    found = [_Pairs(nobody, nobody, np.empty(0), np.empty(0), np.empty((0, width, n_targets)))]
    for view in blend.views:

        def places(hood: Neighborhood, view: View = view) -> _Pairs:
            weights, pulls = np.zeros(hood.mass.shape), np.zeros((*hood.mass.shape, width, n_targets))
            for rule, share in zip(view.rules, view.shares):
                near = hood.narrowed(rule.k)
                votes, slots = rule.weights(near), slice(near.mass.shape[1])
                weights[:, slots] += share * votes
                if rule.aggregator.adjusts:
                    asked = None if labels is None else labels[hood.positions]
                    adjustments = rule.aggregator.adjustments(near, votes, asked)
                    pulls[:, slots] += (share * votes)[..., None, None] * adjustments
            is_voter = (hood.nearer < view.k) & (hood.mass > 0)
            at = np.repeat(hood.positions, is_voter.sum(axis=1))
            return _Pairs(
                at, hood.voters[is_voter], hood.distances[is_voter], weights[is_voter], pulls[is_voter]
            )

        found += NeighborIndex.of(source, view.transform).search(queries, view.rules, places, can_merge=False)
    pairs = _Pairs(*map(np.concatenate, zip(*found)))
    if len(blend.views) > 1:
        _, first, entry = np.unique(pairs.queries * len(source) + pairs.voters, True, True)
        pulls = np.zeros((len(first), width, n_targets))
        np.add.at(pulls, entry, pairs.pulls)
        pairs = pairs.take(first)._replace(
            weights=np.bincount(entry, pairs.weights).astype(float), pulls=pulls
        )
    return pairs.take(np.lexsort((pairs.distances, pairs.queries)))


def _adjusts(blend: Blend) -> bool:
    return any(rule.aggregator.adjusts for view in blend.views for rule in view.rules)


def _targets(targets: Floats, labels: Ints | None, queries: Ints) -> Floats:
    return targets if labels is None else 1.0 * (targets == labels[queries, None])


def _with_limits(pairs: _Pairs, targets: Floats, predicted: Floats, blend: Blend) -> Floats:
    """Keeping a prediction within its limits is one more adjustment, which all its rows get alike."""
    if not _adjusts(blend):
        return pairs.pulls
    unlimited = np.zeros_like(predicted)
    np.add.at(unlimited, pairs.queries, pairs.weights[:, None] * targets + pairs.pulls.sum(axis=1))
    moved = np.where(np.isclose(predicted, unlimited, 1e-12, 0), 0, predicted - unlimited)
    return np.concatenate([pairs.pulls, (pairs.weights[:, None] * moved[pairs.queries])[:, None]], axis=1)


def _heaviest(pairs: _Pairs, top: int | None) -> Ints:
    """In their own order."""
    if top is None:
        return np.arange(len(pairs.queries))
    order = np.lexsort((-pairs.weights, pairs.queries))
    return np.sort(order[np.arange(len(order)) - np.searchsorted(pairs.queries, pairs.queries) < top])
