"""Predictions from training rows: one rule in one view of the columns, or a blend of several."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np

from nearfit.arrays import Floats, Ints
from nearfit.neighbors.axes import Axes
from nearfit.neighbors.neighborhood import Neighborhood
from nearfit.neighbors.pool import Pool
from nearfit.neighbors.rule import Rule
from nearfit.neighbors.sample import Sample
from nearfit.neighbors.transform import Metric, Transform
from nearfit.search.duplicates import find_copies, is_crowded

R = TypeVar("R")


@dataclass(frozen=True, eq=False)
class View:
    """A way to measure distance, and the rules that use it, each with its share of the blend."""

    metric: Metric
    axes: Axes
    rules: tuple[Rule, ...]
    shares: tuple[float, ...] = (1.0,)
    name: str = "plain"

    @cached_property
    def k(self) -> int:
        return max(rule.k for rule in self.rules)

    @cached_property
    def can_merge(self) -> bool:
        return all(rule.can_merge for rule in self.rules)

    def weights(self, hood: Neighborhood) -> Floats:
        if self.shares == (1,):
            return self.rules[0].weights(hood)
        blend = np.zeros(hood.mass.shape)
        for rule, share in zip(self.rules, self.shares):
            weights = rule.weights(hood.narrowed(rule.k))
            blend[:, : weights.shape[1]] += share * weights
        return blend


class Forecast(NamedTuple):
    values: Floats  # (query, output): predictions, or class probabilities before tied votes are settled
    remoteness: Floats  # (query, class): the weighted distance of each class's voters
    nearest: Floats  # the distance to the nearest row, in the first view


class Contributions(NamedTuple):
    """One entry for each neighbour of each query, by query and then nearest first."""

    queries: Ints
    rows: Ints
    distances: Floats
    weights: Floats


class Pools:
    """The searchable forms of a sample under one metric, each built when it is first needed."""

    def __init__(self, sample: Sample, metric: Metric, axes: Axes) -> None:
        self.sample, self.metric, self.axes = sample, metric, axes
        self.geometry: Transform = axes.transform(metric, sample.matrix)
        self._pools: dict[tuple[bool, bool], Pool] = {}

    @cached_property
    def is_crowded(self) -> bool:
        return is_crowded(self.sample.matrix)

    def get(self, can_merge: bool, leaving_out: bool = False) -> Pool:
        key = (can_merge and self.is_crowded, leaving_out and self.sample.groups is not None)
        if key not in self._pools:
            self._pools[key] = Pool(self.sample, self.axes, self.geometry, *key)
        return self._pools[key]


class Ensemble:
    """With `clipped`, predictions stay within the range of the training targets."""

    def __init__(
        self, sample: Sample, views: Sequence[View], clipped: bool = False, pools: Sequence[Pools] = ()
    ) -> None:
        self.sample, self.views, self.clipped = sample, views, clipped
        self.pools = pools or [Pools(sample, view.metric, view.axes) for view in views]

    def forecast(self, queries: Floats, own: Ints | None = None) -> Forecast:
        """`own` gives the training row that each query is, to be left out with its group."""
        if own is None and len(queries) > 1 and self._has_wide_ties:
            point_of_row, first_rows, _ = find_copies(queries)
            return Forecast(*(part[point_of_row] for part in self._forecast(queries[first_rows], None)))
        return self._forecast(queries, own)

    def _forecast(self, queries: Floats, own: Ints | None) -> Forecast:
        count, n_classes = len(queries), self.sample.n_classes
        out = Forecast(
            np.zeros((count, self.sample.n_outputs)), np.zeros((count, n_classes)), np.empty(count)
        )
        for view, pools in zip(self.views, self.pools):

            def add(hood: Neighborhood, view: View = view) -> None:
                weights = view.weights(hood)
                # Only linear rules are blended, and they all aggregate alike.
                out.values[hood.positions] += view.rules[0].aggregator(hood, weights, view.k)
                if n_classes:
                    out.remoteness[hood.positions] += hood.tally(np.abs(weights) * hood.distances)
                if view is self.views[0]:
                    out.nearest[hood.positions] = hood.distances[:, 0]

            survey(pools.get(view.can_merge, own is not None), view.rules, queries, add, own)
        if n_classes:
            out.values[:] = as_probabilities(out.values)
        elif self.clipped:
            np.clip(out.values, *self._range, out=out.values)
        return out

    def contributions(self, queries: Floats) -> Contributions:
        """A row that is a neighbour in several views appears once, with its distance in the first of them."""
        query, row, distance, weight = (np.concatenate(parts) for parts in zip(*self._places(queries)))
        if len(self.views) > 1:
            _, first, pair = np.unique(query * len(self.sample) + row, return_index=True, return_inverse=True)
            query, row, distance = query[first], row[first], distance[first]
            weight = np.bincount(pair, weight)
        order = np.lexsort((distance, query)) if len(self.views) > 1 else np.argsort(query, kind="stable")
        return Contributions(query[order], row[order], distance[order], weight[order])

    def _places(self, queries: Floats) -> Iterator[Contributions]:
        yield Contributions(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0), np.empty(0))
        for view, pools in zip(self.views, self.pools):

            def places(hood: Neighborhood, view: View = view) -> Contributions:
                is_voter = (hood.nearer < view.k) & (hood.mass > 0)
                query = np.repeat(hood.positions, is_voter.sum(axis=1))
                return Contributions(
                    query, hood.voters[is_voter], hood.distances[is_voter], view.weights(hood)[is_voter]
                )

            yield from survey(pools.get(can_merge=False), view.rules, queries, places)

    @cached_property
    def _has_wide_ties(self) -> bool:
        return self.pools[0].is_crowded and not self.views[0].can_merge

    @cached_property
    def _range(self) -> tuple[Floats, Floats]:
        return self.sample.targets.min(axis=0), self.sample.targets.max(axis=0)


def survey(
    pool: Pool,
    rules: Sequence[Rule],
    queries: Floats,
    use: Callable[[Neighborhood], R],
    own: Ints | None = None,
) -> list[R]:
    """Search once for all the rules."""
    ns_per_slot = 10 + sum(rule.aggregator.ns_per_slot for rule in rules)
    return pool.survey(
        queries, max(rule.k for rule in rules), use, own, rules[0].ties == "first", ns_per_slot
    )


def as_probabilities(votes: Floats) -> Floats:
    """Signed weights can leave a class below 0."""
    votes = np.maximum(votes, 0)
    return votes / np.einsum("...c->...", votes)[..., None]
