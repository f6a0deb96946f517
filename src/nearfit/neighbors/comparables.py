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
    adjustments: Floats  # (entry, column of the matrix and then the limits, target); empty if none adjusts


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
    parts, found = [], []
    for block, near in source.nearby(queries, blend.views):
        voters = []
        for asked, pairs in _in_batches(blend, near, queries, np.arange(len(queries))[block], labels):
            pulls = _with_limits(
                pairs, near.rows, None if labels is None else labels[asked], predicted[asked]
            )
            pairs = _heaviest(pairs._replace(pulls=pulls), top)
            voters.append(pairs.voters)
            parts.append((asked[pairs.queries], pairs.distances, pairs.weights, pairs.pulls))
        found.append(near.rows.take(np.concatenate(voters)))
    rows, (asked, distances, weights, pulls) = Dataset.joined(found), map(np.concatenate, zip(*parts))
    adjustments = pulls / np.where(weights > 0, weights, np.inf)[:, None, None] if pulls.size else pulls
    arrays = distances, weights, _targets(rows.targets, labels, asked), adjustments
    if len(distinct) == len(which):
        return Comparables(asked, rows, *arrays)
    # Equal queries have the same entries.
    counts = np.bincount(asked, minlength=len(queries))
    repeats = counts[which]
    shifts = (np.cumsum(counts) - counts)[which] - (np.cumsum(repeats) - repeats)
    entries = np.repeat(shifts, repeats) + np.arange(repeats.sum())
    every = (values[entries] for values in arrays)
    return Comparables(np.repeat(np.arange(len(which)), repeats), rows.take(entries), *every)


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
                near = hood if rule.k == view.k else hood.narrowed(rule.k)
                votes, slots = rule.weights(near), slice(near.mass.shape[1])
                weights[:, slots] += share * votes
                if rule.aggregator.adjusts:
                    asked = None if labels is None else labels[hood.positions]
                    adjustments = rule.aggregator.adjustments(near, votes, asked)
                    pulls[:, slots] += (share * votes)[..., None, None] * adjustments
            is_voter = (hood.nearer < view.k) & (hood.mass > 0)
            at = np.repeat(hood.positions, is_voter.sum(axis=1))
            moved = pulls[is_voter] if width else np.empty((len(at), 0, n_targets))
            return _Pairs(at, hood.voters[is_voter], hood.distances[is_voter], weights[is_voter], moved)

        found += NeighborIndex.of(source, view.transform).search(queries, view.rules, places, can_merge=False)
    if len(blend.views) == 1:
        pairs = _Pairs(*map(np.concatenate, zip(*sorted(found, key=lambda part: part.queries[:1].sum()))))
        is_in_order = (pairs.queries[1:] >= pairs.queries[:-1]).all()
        return pairs if is_in_order else pairs.take(np.argsort(pairs.queries, kind="stable"))
    pairs = _Pairs(*map(np.concatenate, zip(*found)))
    _, first, entry = np.unique(pairs.queries * len(source) + pairs.voters, True, True)
    pulls = np.zeros((len(first), width, n_targets))
    np.add.at(pulls, entry, pairs.pulls)
    pairs = pairs.take(first)._replace(weights=np.bincount(entry, pairs.weights).astype(float), pulls=pulls)
    return pairs.take(np.lexsort((pairs.distances, pairs.queries)))


def _adjusts(blend: Blend) -> bool:
    return any(rule.aggregator.adjusts for view in blend.views for rule in view.rules)


def _targets(targets: Floats, labels: Ints | None, queries: Ints) -> Floats:
    return targets if labels is None else 1.0 * (targets == labels[queries, None])


def _with_limits(pairs: _Pairs, rows: Dataset, labels: Ints | None, predicted: Floats) -> Floats:
    """Keeping a prediction within its limits is one more adjustment, which all its rows get alike."""
    if not pairs.pulls.shape[1]:
        return pairs.pulls
    targets = _targets(rows.targets[pairs.voters], labels, pairs.queries)
    unlimited = np.zeros_like(predicted)
    np.add.at(unlimited, pairs.queries, pairs.weights[:, None] * targets + pairs.pulls.sum(axis=1))
    moved = np.where(np.isclose(predicted, unlimited, 1e-12, 0), 0, predicted - unlimited)
    return np.concatenate([pairs.pulls, (pairs.weights[:, None] * moved[pairs.queries])[:, None]], axis=1)


def _heaviest(pairs: _Pairs, top: int | None) -> _Pairs:
    """In their own order."""
    if top is None:
        return pairs
    order = np.lexsort((-pairs.weights, pairs.queries))
    return pairs.take(
        np.sort(order[np.arange(len(order)) - np.searchsorted(pairs.queries, pairs.queries) < top])
    )
