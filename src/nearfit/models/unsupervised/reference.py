"""The reference rows: those among which neighbours are sought."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from nearfit.arrays import Floats, Ints
from nearfit.data.dataset import Dataset
from nearfit.data.encoder import Encoder
from nearfit.data.encoder_fitting import learn_encoder
from nearfit.data.source import InMemory
from nearfit.models.fitting import in_metric_order
from nearfit.neighbors.index import NeighborIndex
from nearfit.neighbors.metrics import as_metric
from nearfit.neighbors.neighborhood import Neighborhood
from nearfit.neighbors.rule import LocalRule
from nearfit.neighbors.scaling import as_scaling, learn_transform
from nearfit.neighbors.transform import Transform
from nearfit.search.duplicates import as_cells, find_copies
from nearfit.search.radius import largest_norm
from nearfit.search.searcher import Searcher
from nearfit.tables.table import Table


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
    transform: Transform
    scale: str  # as the user chose it: "auto", or the name of a scaling

    @classmethod
    def learn(cls, draft: Encoder, table: Table, metric: object, scale: object) -> "Reference":
        chosen = as_metric(metric)
        scaling = as_scaling(scale, chosen)
        encoder, source = learn_encoder(in_metric_order(draft, chosen), InMemory.of_table(table))
        rows = source.rows
        if scaling != "none" or chosen.learns_from_rows:
            # The last digit of a scale depends on the order of the rows, and could decide a tie.
            source = InMemory(replace(rows, matrix=rows.matrix.take(rows.content_order.rows, axis=0)))
        transform = _counting_constants(learn_transform(source, encoder, scaling, chosen), encoder)
        return cls(encoder, rows, transform, "auto" if scale == "auto" else scaling)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def matrix(self) -> Floats:
        return self.rows.matrix

    @cached_property
    def table(self) -> Table:
        """The user's own values, gaps included."""
        return self.encoder.table_of(self.rows)

    @property
    def is_by_column(self) -> bool:
        """Whether distance is measured between the matrix's own columns, and not in some embedding."""
        return not self.encoder.sparse_width and self.transform.points(first := self.matrix[:1]) is first

    def take(self, rows: Ints) -> "Reference":
        """Some rows, numbered afresh, on the scale of all."""
        return replace(self, rows=replace(self.rows.take(rows), numbers=np.arange(len(rows))))

    def distinct(self) -> "Reference":
        return self.take(find_copies(as_cells(self.points(self.matrix))).first_rows)

    def nearest(self, queries: Floats, k: int) -> tuple[Floats, Ints]:
        norms, places = self._searcher.nearest(self.points(queries), k)
        return self.transform.distances(norms), self.rows.content_order.rows.take(places)

    def within(self, queries: Floats, radius: float) -> tuple[Ints, Floats, Ints]:
        reach = largest_norm(self.transform.distances, radius)
        starts, norms, places = self._searcher.within(self.points(queries), reach)
        return starts, self.transform.distances(norms), self.rows.content_order.rows.take(places)

    def shares(self, queries: Floats | None, k: int) -> list[Shares]:
        """Without `queries`, of each row's others. Rows that tie for the last place share it."""
        rule = LocalRule(k)

        def shares_in(hood: Neighborhood) -> Shares:
            return Shares(hood.positions, hood.rows.numbers[hood.voters], hood.distances, rule.weights(hood))

        if queries is None:
            return self._index.search(self.matrix, [rule], shares_in, self.rows)
        return self._index.search(queries, [rule], shares_in)

    def points(self, queries: Floats) -> Floats:
        points = self.transform.points(queries)
        return points if self._columns is None else points.take(self._columns, axis=1)

    @cached_property
    def _columns(self) -> Ints | None:
        """An order to add them up in, so that the table's own does not decide ties by rounding."""
        if not self.is_by_column:
            return None
        order = self.rows.content_order.columns
        return order[np.argsort(order >= self.transform.n_numbers, kind="stable")]

    @cached_property
    def _searcher(self) -> Searcher:
        norm = self.transform.norm
        points = self.points(self.matrix.take(self.rows.content_order.rows, axis=0))
        if self._columns is None:
            return self.transform.searcher(points)
        return Searcher(points, norm._replace(scale=norm.scale[self._columns]))

    @cached_property
    def _index(self) -> NeighborIndex:
        return NeighborIndex(self.rows, self.transform)

    def __getstate__(self) -> dict:
        return {field.name: getattr(self, field.name) for field in fields(self)}  # without what is cached


def _counting_constants(transform: Transform, encoder: Encoder) -> Transform:
    """Predicting can ignore a column that never varied, but a new row that differs in it is odd, and far."""
    if transform.scale.all():
        return transform
    scale, terms, n_numbers = transform.scale.copy(), encoder.terms_of_columns, len(encoder.numbers)
    for j in np.flatnonzero(scale == 0):
        if not encoder.features[encoder.owners[j]].is_empty:  # the part of a vector takes the others' scale
            scale[j] = transform.scale[:n_numbers].max(initial=0, where=terms[:n_numbers] == terms[j]) or 1
    return replace(transform, scale=scale)
