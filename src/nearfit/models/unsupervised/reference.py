"""The reference rows, among which neighbours are sought, and the pairs of a query and a row near it.

Where a function is given no queries, each reference row is a query among the others.
"""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from nearfit.arrays import Bools, Floats, Ints
from nearfit.data.dataset import Dataset
from nearfit.data.encoder import Encoder
from nearfit.data.encoder_fitting import learn_encoder
from nearfit.data.source import InMemory
from nearfit.errors import NearfitError, choose
from nearfit.models.fitting import in_metric_order
from nearfit.neighbors.index import ContentOrderedIndex
from nearfit.neighbors.metrics import as_metric
from nearfit.neighbors.neighborhood import RADIUS_SLACK, Neighborhood
from nearfit.neighbors.rules import LocalRule
from nearfit.neighbors.scaling import Fences, as_scaling, learn_transform
from nearfit.neighbors.transform import ScaledTransform
from nearfit.options import as_distance, as_k, check_k
from nearfit.runtime.progress import stage
from nearfit.search.duplicates import as_cells, find_copies
from nearfit.search.radius import check_room
from nearfit.tables.table import Table

_PAIR_BYTES = 48  # as found, as renumbered, and in the answer


class Shares(NamedTuple):
    """Neighbours, as (query, slot). A query's shares add up to 1; a row may hold those of its copies."""

    positions: Ints
    rows: Ints
    distances: Floats
    shares: Floats


@dataclass(eq=False)
class Reference:
    """The rows of a table, encoded. Of rows that are equally far, their content decides which comes first."""

    encoder: Encoder
    rows: Dataset
    transform: ScaledTransform
    scale: str  # as the user chose it: "auto", or the name of a scaling
    is_fenced: bool = False  # whether far values are kept from swaying what is learned: see `Fences`

    @classmethod
    def learn(cls, draft: Encoder, table: Table, metric: object, scale: object) -> "Reference":
        """Encode the rows of `table`, and learn the scale of each column."""
        chosen = as_metric(metric)
        scaling = as_scaling(scale, chosen)
        is_automatic = scale == "auto"
        encoder, source = learn_encoder(in_metric_order(draft, chosen), InMemory.of_table(table))
        rows = source.rows
        if scaling != "none" or chosen.learns_from_rows:
            # The last digit of a scale depends on the order of the rows, and could decide a tie.
            matrix = rows.matrix.take(rows.content_order.rows, axis=0)
            if is_automatic and scaling == "standard":  # a range is part of its metric's definition
                numbers = matrix[:, : len(encoder.numbers)]
                numbers[:] = Fences.of(numbers).pulled_in(numbers)
            source = InMemory(replace(rows, matrix=matrix))
        transform = _counting_constants(learn_transform(source, encoder, scaling, chosen), encoder)
        return cls(encoder, rows, transform, "auto" if is_automatic else scaling, is_fenced=is_automatic)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def matrix(self) -> Floats:
        return self.rows.matrix

    @cached_property
    def table(self) -> Table:
        """The user's own values, gaps included."""
        return self.encoder.table_of(self.rows)

    @cached_property
    def index(self) -> ContentOrderedIndex:
        return ContentOrderedIndex(self.rows, self.transform)

    def take(self, rows: Ints) -> "Reference":
        """Return some rows, numbered afresh, on the scale of all."""
        return replace(self, rows=replace(self.rows.take(rows), numbers=np.arange(len(rows))))

    def distinct(self) -> "Reference":
        return self.take(find_copies(as_cells(self.index.points_of(self.matrix))).first_rows)

    def shares(self, queries: Floats | None, k: int) -> list[Shares]:
        """Find the neighbours of each query, or of each row among the others.

        Rows that tie for the last place share it.
        """
        rule = LocalRule(k)

        def shares_in(hood: Neighborhood) -> Shares:
            return Shares(hood.positions, hood.rows.numbers[hood.voters], hood.distances, rule.weights(hood))

        if queries is None:
            return self.index.search(self.matrix, rule.reach, shares_in, self.rows)
        return self.index.search(queries, rule.reach, shares_in)

    def __getstate__(self) -> dict:
        return {field.name: getattr(self, field.name) for field in fields(self)}  # without what is cached


def _counting_constants(transform: ScaledTransform, encoder: Encoder) -> ScaledTransform:
    """Give constant columns a scale.

    Predicting can ignore a column that never varied, but a new row that differs in it is odd, and far.
    """
    if transform.scale.all():
        return transform
    scale = transform.scale.copy()
    terms = encoder.terms_of_columns
    n_numbers = len(encoder.numbers)
    for j in np.flatnonzero((scale == 0) & encoder.is_predictor):
        if not encoder.features[encoder.owners[j]].is_empty:  # the part of a vector takes the others' scale
            scale[j] = transform.scale[:n_numbers].max(initial=0, where=terms[:n_numbers] == terms[j]) or 1
    return replace(transform, scale=scale)


class Pairs(NamedTuple):
    """Pairs of a query and a row.

    Query i has the places from `starts[i]` up to `starts[i + 1]`, nearest first.
    """

    starts: Ints
    distances: Floats
    rows: Ints

    @classmethod
    def of(cls, distances: Floats, rows: Ints) -> "Pairs":
        """Return the pairs in (query, slot) arrays. Slots that restrictions left empty, the last, are −1."""
        pairs = cls(np.arange(len(rows) + 1) * rows.shape[1], distances.ravel(), rows.ravel())
        return pairs.where(pairs.rows >= 0) if (rows[:, -1] < 0).any() else pairs

    def where(self, is_kept: Bools) -> "Pairs":
        n_before = np.concatenate([[0], np.cumsum(is_kept)])
        return Pairs(n_before[self.starts], self.distances[is_kept], self.rows[is_kept])

    def with_selves(self) -> "Pairs":
        """Put query i's own row, which is row i, before its others, at a distance of 0."""
        firsts = self.starts[:-1]
        distances = np.insert(self.distances, firsts, 0.0)
        rows = np.insert(self.rows, firsts, np.arange(len(firsts)))
        return Pairs(self.starts + np.arange(len(self.starts)), distances, rows)

    @property
    def queries(self) -> Ints:
        return np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))

    def graph(self, n_rows: int, mode: str) -> Any:
        """Return the pairs as a CSR matrix.

        Copies are stored zeros, and entries stay nearest first, as scikit-learn wants them.
        """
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


def find_nearest(reference: Reference, queries: Floats | None, k: int) -> tuple[Floats, Ints]:
    check_size(reference, queries, k)
    with stage("Finding neighbours", 1):
        return reference.index.nearest(queries, int(k))


def find_within(reference: Reference, queries: Floats | None, radius: float) -> Pairs:
    radius = as_distance("radius", radius) * RADIUS_SLACK
    with stage("Finding neighbours", 1):
        found = Pairs(*reference.index.within(reference.matrix if queries is None else queries, radius))
    return found if queries is not None else found.where(found.rows != found.queries)
