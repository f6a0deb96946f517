"""A fitted nearest-neighbour model."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from nearfit.arrays import Bools, Floats, Ints
from nearfit.data.encoder import Encoder
from nearfit.data.source import InMemory, RowSource
from nearfit.data.splitter import Splitter
from nearfit.errors import NearfitError, bad_value, typed
from nearfit.models import sets
from nearfit.models.conformal import Calibration, calibrate
from nearfit.models.decisions import USUAL, Policy, settle
from nearfit.models.familiarity import familiar_distance
from nearfit.models.gaps import Gaps, rarely_missing
from nearfit.models.tuning import KCurve
from nearfit.neighbors.index import NeighborIndex
from nearfit.neighbors.method import Method, Predictions
from nearfit.neighbors.neighborhood import RADIUS_SLACK
from nearfit.options import TieBreak, check_k
from nearfit.tables.columns import Label
from nearfit.tables.table import Table


@dataclass(eq=False)
class NeighborModel:
    """The last four fields are learned when they are first needed, and then kept."""

    encoder: Encoder
    source: RowSource
    method: Method
    scaling: str
    tie_break: TieBreak
    seed: int
    class_sizes: Ints
    column_weights: Floats | None = None  # by feature, if they were learned; and then the model is automatic
    sets_by_class: bool = True  # unless the caller says
    curve: KCurve | None = None  # if k was chosen
    calibration: Calibration | None = None
    reach: float | None = None  # see `familiar_distance`
    lowest_targets: Floats | None = None
    gaps: Gaps | None = None

    def predict(self, table: Table) -> Floats:
        """(row, output): predictions, or class probabilities."""
        return self.forecast(self.encoder.encode(table)).values

    def predict_left_out(self) -> Floats:
        """The same for each training row, from the rows that are not itself, its copies or in its group."""
        source, omitted = self.splitter.grouped, self.encoder.omissions.rows
        if omitted:
            raise NearfitError(
                f"Not every training row can be predicted: the fit dropped {omitted}. Pass the rows."
            )
        check_k(
            self.method.reach.fewest,
            len(source) - 1,
            " once a row is left out",
        )
        return self._settled(self.method.predict(source, source.rows.matrix, source.rows)).values

    def forecast(self, queries: Floats) -> Predictions:
        return self._settled(self.method.predict(self.source, queries))

    def _settled(self, forecast: Predictions) -> Predictions:
        if self.classes:
            settle(forecast.values, forecast.class_distances, self.class_sizes, self.tie_break, self.seed)
        return forecast

    def intervals(self, table: Table, queries: Floats, predictions: Floats, level: float) -> Floats:
        """(row, target, lower or upper). None reaches below 0 unless some training target does."""
        margins = self.calibrated().margins(queries, predictions, level)
        for rows, wider in self._scores_of_gaps(table, level):
            margins[rows] = np.maximum(margins[rows], wider)
        if self.lowest_targets is None:
            self.lowest_targets = self.source.range_of(lambda rows: rows.targets)[0]
        floor = np.where(self.lowest_targets >= 0, np.minimum(predictions, 0), -np.inf)
        return np.stack([np.maximum(predictions - margins, floor), predictions + margins], axis=-1)

    def sets(self, table: Table, probabilities: Floats, level: float, by_class: bool | None = None) -> Bools:
        order, by_class = self.encoder.response.order, self.sets_by_class if by_class is None else by_class
        highest = sets.limits(self.calibrated(), order, probabilities, level, by_class)
        for rows, higher in self._scores_of_gaps(table, level):
            highest[rows] = np.maximum(highest[rows], higher)
        return sets.sets(probabilities, order, highest)

    def decide(self, probabilities: Floats, policy: Policy = USUAL) -> Ints:
        if policy.positive is not None and policy.threshold is None:
            fault = f"says which class {typed('threshold')} is for. Give that too."
            raise bad_value("positive", policy.positive, fault)
        return policy.decide(probabilities, self.classes, self.class_sizes, self.encoder.response.order)

    def is_unfamiliar(self, table: Table, queries: Floats, forecast: Predictions) -> Bools:
        unknown, missing = self.encoder.unknown_cells(table)
        radius = self.method.reach.radius
        reach = self.familiar_distance() if radius is None else radius * RADIUS_SLACK
        is_far = (forecast.nearest > reach) | _is_beyond(self.method, queries)
        return is_far | unknown.any(axis=1) | missing.all(axis=1)

    def nearest(self, table: Table | None, k: int) -> tuple[Floats, Ints]:
        """Exactly k distances and rows for each row of `table`, or for each training row without itself."""
        assert isinstance(self.source, InMemory)
        index = NeighborIndex.of(self.source, self.method.transform)
        numbers = self.source.rows.numbers
        check_k(k, len(numbers) - (table is None))
        distances, rows = index.nearest(None if table is None else self.encoder.encode(table), k)
        return distances, rows if numbers[-1] == len(numbers) - 1 else numbers[rows]

    @property
    def classes(self) -> tuple[Label, ...]:
        return self.encoder.response.classes

    @property
    def is_automatic(self) -> bool:
        return self.column_weights is not None

    @cached_property
    def splitter(self) -> Splitter:
        return Splitter(self.source)

    def calibrated(self) -> Calibration:
        self.calibration = self.calibration or calibrate(self.method, self.splitter)
        return self.calibration

    def familiar_distance(self) -> float:
        if self.reach is None:
            self.reach = familiar_distance(self.source, self.method.transform)
        return self.reach

    def probed(self, features: Iterable[int]) -> Gaps:
        self.gaps = self.gaps or Gaps(self.encoder, self.method, self.calibrated())
        self.gaps.probe(features, lambda: self.splitter.tame)
        return self.gaps

    def _scores_of_gaps(self, table: Table, level: float) -> Iterable[tuple[Ints, Floats]]:
        unknown, missing = self.encoder.unknown_cells(table)
        if missing.any():
            unknown |= missing & rarely_missing(self.encoder, self.calibrated().rows.matrix)
        features = np.flatnonzero(unknown.any(axis=0)).tolist()
        return self.probed(features).scores(unknown, level) if features else ()

    def __getstate__(self) -> dict:
        return {field.name: getattr(self, field.name) for field in fields(self)}  # without what is cached


def _is_beyond(method: Method, matrix: Floats) -> Bools:
    """Mark the rows with a number that is well outside its column's knots."""
    basis = getattr(method.transform, "basis", None)
    if basis is None:
        return np.zeros(len(matrix), bool)
    is_number = ~basis.is_coded
    low, high = basis.knots[basis.starts[:-1][is_number]], basis.knots[basis.starts[1:][is_number] - 1]
    values, margin = matrix[:, basis.columns[is_number]], 0.25 * (high - low)
    return np.asarray(((values < low - margin) | (values > high + margin)).any(axis=1))
