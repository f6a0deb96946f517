"""Pairs of a query and a row near it, as a table or a graph. Without queries, each row has its others."""

from typing import Any, NamedTuple

import numpy as np

from nearfit.arrays import Floats, Ints
from nearfit.errors import NearfitError, choose
from nearfit.models.unsupervised.reference import Reference
from nearfit.neighbors.index import without_own
from nearfit.options import as_distance, as_k, check_k
from nearfit.runtime.progress import stage
from nearfit.search.radius import check_room

_PAIR_BYTES = 48  # as found, as renumbered, and in the answer


class Pairs(NamedTuple):
    """Query i has the places from `starts[i]` up to `starts[i + 1]`, nearest first."""

    starts: Ints
    distances: Floats
    rows: Ints

    @classmethod
    def of(cls, distances: Floats, rows: Ints) -> "Pairs":
        return cls(np.arange(len(rows) + 1) * rows.shape[1], distances.ravel(), rows.ravel())

    @property
    def queries(self) -> Ints:
        return np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))

    def graph(self, n_rows: int, mode: str) -> Any:
        """Copies are stored zeros, and entries stay nearest first, as scikit-learn wants them."""
        from scipy.sparse import csr_matrix

        has_distances = choose("mode", mode, {"distance": True, "connectivity": False})
        values = self.distances if has_distances else np.ones(len(self.rows))
        return csr_matrix((values, self.rows, self.starts), shape=(len(self.starts) - 1, n_rows))


def check_size(reference: Reference, queries: Floats | None, k: int) -> None:
    n_queries = len(reference) if queries is None else queries.shape[0]
    if queries is None and len(reference) == 1:
        raise NearfitError("There is only one row (n_samples=1), so it has no neighbours. Supply more rows.")
    if queries is None:
        check_k(k, len(reference) - 1, " once a row is left out")
    check_k(k, len(reference))
    check_room("k", as_k(k) * n_queries, "Choose a smaller k, or pass fewer queries at a time.", _PAIR_BYTES)


def nearest(reference: Reference, queries: Floats | None, k: int) -> tuple[Floats, Ints]:
    check_size(reference, queries, k)
    with stage("Finding neighbours", 1):
        if queries is None:
            return without_own(*reference.nearest(reference.matrix, int(k) + 1))
        return reference.nearest(queries, int(k))


def within(reference: Reference, queries: Floats | None, radius: float) -> Pairs:
    with stage("Finding neighbours", 1):
        found = Pairs(
            *reference.within(reference.matrix if queries is None else queries, as_distance("radius", radius))
        )
    if queries is not None:
        return found
    is_other = found.rows != found.queries
    return Pairs(found.starts - np.arange(len(found.starts)), found.distances[is_other], found.rows[is_other])
