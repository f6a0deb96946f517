"""What the textbook method and the automatic model share: search, weigh the neighbours, and combine them.

A subclass says which points to search and how far, and works on one `Neighborhood` at a time. This module
runs that over any number of queries, for training rows in memory or on Dask.
"""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple

import numpy as np

from nearfit.arrays import Bools, Floats, Ints
from nearfit.data.dataset import Dataset
from nearfit.data.source import InMemory, RowSource
from nearfit.data.splitter import Splitter
from nearfit.neighbors.index import NeighborIndex, Search, nearby_rows
from nearfit.neighbors.neighborhood import Neighborhood, Reach
from nearfit.neighbors.transform import Transform
from nearfit.search.duplicates import find_copies


class Predictions(NamedTuple):
    """The predictions for some queries, with what their search showed on the way."""

    values: Floats  # (query, output): numbers, or class probabilities before tied votes are settled
    class_distances: Floats  # (query, class): the weighted distance of each class's voters
    nearest: Floats  # the distance to the nearest row
    is_unmatched: Bools  # no training row meets the restrictions


class Pairs(NamedTuple):
    """One entry for each pair of a query and one of its neighbours."""

    queries: Ints
    voters: Ints
    distances: Floats
    weights: Floats
    adjustments: Floats  # (entry, column of the matrix, target), with no columns if nothing is adjusted

    @classmethod
    def joined(cls, parts: list["Pairs"]) -> "Pairs":
        return cls._make(map(np.concatenate, zip(*parts)))

    def take(self, entries: Ints) -> "Pairs":
        return Pairs._make(values[entries] for values in self)


class Method(ABC):
    """A way to predict from the nearest training rows. It holds what was learned, but none of the rows."""

    transform: Transform
    limits: Floats | None = None  # (low or high, target), which predictions are kept within
    # Whether a query for which no row qualifies still rests on its nearest rows. If not, `pairs` has none.
    uses_rows_if_unmatched: ClassVar[bool] = True

    @property
    @abstractmethod
    def reach(self) -> Reach:
        """How far a neighbourhood must reach."""

    @property
    @abstractmethod
    def adjusts(self) -> bool:
        """Whether a neighbour's target is adjusted for how that row differs from the query."""

    def weights(self, hood: Neighborhood) -> Floats:
        """Return each slot's weight. None is negative, and a query's add up to 1."""
        raise NotImplementedError

    def combine(self, hood: Neighborhood, weights: Floats) -> Floats:
        """Return the predictions, or the classes' votes, as (query, output)."""
        raise NotImplementedError

    def adjustments(self, hood: Neighborhood, weights: Floats, labels: Ints | None) -> Floats:
        """Return what each column of the matrix adds to each target, as (query, slot, column, target).

        The `other_adjustments` follow the columns.
        For classes, `labels` has one for each query, and a target is 1 if the row is of it and otherwise 0.
        """
        raise NotImplementedError

    @abstractmethod
    def settings(self) -> list[dict[str, Any]]:
        """Describe each rule that it predicts by, as `model.to_dict()` shows them."""

    @abstractmethod
    def for_rows(self, splitter: Splitter) -> "Method":
        """Return the same method for other training rows, with its k and its limits made to suit them."""

    @abstractmethod
    def check_rows(self, rows: Dataset) -> None:
        """Refuse a loaded method that does not suit its rows, since compiled loops check no bounds."""

    @property
    def other_adjustments(self) -> tuple[str, ...]:
        """The names of any adjustments that follow those of the columns."""
        return ()

    @property
    def is_mean(self) -> bool:
        """Whether a prediction is the weighted mean of the neighbours' adjusted targets."""
        return True

    @property
    def searches(self) -> tuple[Search, ...]:
        """Every search that a prediction makes, so that Dask can fetch the rows for them."""
        return (Search(self.transform, self.reach),)

    def predict(self, source: RowSource, queries: Floats, own: Dataset | None = None) -> Predictions:
        """Predict encoded queries. `own` has the training row that each is, to leave out with its group."""
        parts = []
        for block, rows in nearby_rows(source, queries, self.searches, own):
            left_out = own if own is None or rows is source else own.take(np.r_[block])
            parts.append(self._predict_once_each(rows, queries[block], left_out))
        found = parts[0] if len(parts) == 1 else Predictions._make(map(np.concatenate, zip(*parts)))
        if found.class_distances.size:
            found.values[:] = as_probabilities(found.values)
        elif self.limits is not None and len(queries):
            np.clip(found.values, *self.limits, out=found.values)
        return found

    def combine_all(self, source: InMemory, queries: Floats, own: Dataset | None) -> Predictions:
        """Search, weigh and combine for every query. The values are not yet kept within their limits."""
        rows = source.rows
        values = np.empty((len(queries), rows.n_outputs))
        class_distances = np.empty((len(queries), rows.n_classes))
        nearest = np.empty(len(queries))
        is_unmatched = np.empty(len(queries), bool)

        def fill(hood: Neighborhood) -> None:
            weights = self.weights(hood)
            values[hood.positions] = self.combine(hood, weights)
            nearest[hood.positions] = hood.distances[:, 0]
            is_unmatched[hood.positions] = hood.is_unmatched
            if rows.n_classes:
                class_distances[hood.positions] = hood.tally(weights * hood.distances)

        NeighborIndex.of(source, self.transform).search(queries, self.reach, fill, own)
        return Predictions(values, class_distances, nearest, is_unmatched)

    def pairs(self, source: InMemory, queries: Floats, labels: Ints | None) -> Pairs:
        """List every query's neighbours, by query and then nearest first."""
        n_targets = source.rows.targets.shape[1]
        reach = self.reach._replace(can_merge=False)

        def pairs_of(hood: Neighborhood) -> Pairs:
            weights = self.weights(hood)
            is_voter = (hood.nearer < reach.k) & (hood.mass > 0)
            if not self.uses_rows_if_unmatched:
                is_voter[hood.is_unmatched] = False
            asked = np.repeat(hood.positions, is_voter.sum(axis=1))
            if self.adjusts:
                wanted = None if labels is None else labels[hood.positions]
                adjustments = self.adjustments(hood, weights, wanted)[is_voter]
            else:
                adjustments = np.empty((len(asked), 0, n_targets))
            return Pairs(
                asked, hood.voters[is_voter], hood.distances[is_voter], weights[is_voter], adjustments
            )

        parts = NeighborIndex.of(source, self.transform).search(queries, reach, pairs_of)
        if not parts:
            nobody = np.empty(0, np.int64)
            no_adjustments = np.empty(
                (0, (queries.shape[1] + len(self.other_adjustments)) * self.adjusts, n_targets)
            )
            return Pairs(nobody, nobody, np.empty(0), np.empty(0), no_adjustments)
        pairs = Pairs.joined(sorted(parts, key=lambda part: part.queries[:1].sum()))
        is_in_order = (pairs.queries[1:] >= pairs.queries[:-1]).all()
        return pairs if is_in_order else pairs.take(np.argsort(pairs.queries, kind="stable"))

    def _predict_once_each(self, source: InMemory, queries: Floats, own: Dataset | None) -> Predictions:
        """Predict equal queries only once, where many tied rows make each query dear."""
        may_be_dear = own is None and len(queries) > 1 and not self.reach.can_merge
        if may_be_dear and NeighborIndex.of(source, self.transform).is_crowded:
            which, distinct, _ = find_copies(queries)
            found = self.combine_all(source, queries[distinct], None)
            return Predictions._make(part[which] for part in found)
        return self.combine_all(source, queries, own)


def as_probabilities(votes: Floats) -> Floats:
    """Scale each query's votes to add up to 1. Adjustments can leave a class below 0, which counts as 0."""
    votes = np.maximum(votes, 0)
    return votes / np.einsum("...c->...", votes)[..., None]
