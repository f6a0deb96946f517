"""Predictions from training rows: one rule in one view of the columns, or a weighted mean of several."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from nearfit.arrays import Floats
from nearfit.data.dataset import Dataset
from nearfit.data.source import InMemory, RowSource
from nearfit.neighbors.index import NeighborIndex
from nearfit.neighbors.neighborhood import Neighborhood
from nearfit.neighbors.rule import LocalRule, Trend
from nearfit.neighbors.transform import Transform
from nearfit.search.duplicates import find_copies


@dataclass(frozen=True, eq=False)
class View:
    """A way to measure distance, and the rules that use it, each with its share of the blend."""

    transform: Transform
    rules: tuple[LocalRule, ...]
    shares: tuple[float, ...] = (1.0,)
    name: str = "plain"

    @cached_property
    def k(self) -> int:
        return max(rule.k for rule in self.rules)


class Forecast(NamedTuple):
    values: Floats  # (query, output): predictions, or class probabilities before tied votes are settled
    remoteness: Floats  # (query, class): the weighted distance of each class's voters
    nearest: Floats  # the distance to the nearest row, in the first view


@dataclass(frozen=True, eq=False)
class Blend:
    """The textbook model has one view with one rule."""

    views: tuple[View, ...]
    limits: Floats | None = None  # (low or high, target), which predictions are kept within

    @property
    def trend(self) -> Trend | None:
        return self.views[0].rules[0].aggregator.trend(self.views[0].transform)

    def predict(self, source: RowSource, queries: Floats, own: Dataset | None = None) -> Forecast:
        """`own` has the training row that each query is, to be left out with its group."""
        parts = []
        for block, rows in source.nearby(queries, self.views, own):
            left_out = own if own is None or rows is source else own.take(np.r_[block])
            parts.append(self._predict(rows, queries[block], left_out))
        return parts[0] if len(parts) == 1 else Forecast(*map(np.concatenate, zip(*parts)))

    def _predict(self, source: InMemory, queries: Floats, own: Dataset | None) -> Forecast:
        if own is None and len(queries) > 1 and self._has_wide_ties(source):
            which, distinct, _ = find_copies(queries)
            if len(distinct) < len(queries):
                return Forecast(*(part[which] for part in self._predict(source, queries[distinct], None)))
        count, rows = len(queries), source.rows
        out = Forecast(np.zeros((count, rows.n_outputs)), np.zeros((count, rows.n_classes)), np.empty(count))
        for view in self.views:

            def add(hood: Neighborhood, view: View = view) -> None:
                for rule, share in zip(view.rules, view.shares):
                    near = hood if rule.k == view.k else hood.narrowed(rule.k)
                    weights = rule.weights(near)
                    out.values[hood.positions] += share * rule.aggregator(near, weights, rule.k)
                    if rows.n_classes:
                        out.remoteness[hood.positions] += near.tally(share * weights * near.distances)
                if view is self.views[0]:
                    out.nearest[hood.positions] = hood.distances[:, 0]

            NeighborIndex.of(source, view.transform).search(queries, view.rules, add, own)
        if rows.n_classes:
            out.values[:] = as_probabilities(out.values)
        elif self.limits is not None:
            np.clip(out.values, *self.limits, out=out.values)
        return out

    def _has_wide_ties(self, source: InMemory) -> bool:
        view = self.views[0]
        return not view.rules[0].can_merge and NeighborIndex.of(source, view.transform).is_crowded


def as_probabilities(votes: Floats) -> Floats:
    """Adjustments can leave a class below 0."""
    votes = np.maximum(votes, 0)
    return votes / np.einsum("...c->...", votes)[..., None]
