"""A fitted nearest-neighbour model: an encoder, the training rows, and a method that predicts from them."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from nearfit.arrays import Bools, Floats, Ints
from nearfit.data.encoder import Encoder
from nearfit.data.response import read_times
from nearfit.data.source import InMemory, RowSource
from nearfit.data.splitter import Splitter
from nearfit.errors import NearfitError, bad_value, typed
from nearfit.models.conformal import Calibration, calibrate, sets_within
from nearfit.models.decisions import USUAL, Policy, settle
from nearfit.models.doubt import Probes
from nearfit.models.support import CLUSTER, UNMATCHED, Doubt, Support, familiar_distance
from nearfit.models.tuning import KCurve
from nearfit.neighbors.index import NeighborIndex
from nearfit.neighbors.method import Method, Predictions
from nearfit.neighbors.neighborhood import RADIUS_SLACK
from nearfit.options import TieBreak, check_k
from nearfit.tables.columns import Label
from nearfit.tables.table import Table

TOO_FAR = "it is far from every training row"
_QUANTILE_LEVEL = 0.8  # of the interval by whose widening quantiles are widened
_CLUSTER_LEVEL, _CLUSTER_WIDENING = 0.8, 1.5  # a new cluster is unfamiliar if it widens that limit so much


class PredictedRows(NamedTuple):
    """Some new rows with their predictions, from which intervals, sets and flags all follow."""

    table: Table
    queries: Floats  # the encoded rows
    values: Floats  # (row, output): predictions, or class probabilities
    nearest: Floats  # the distance to the nearest training row
    is_unmatched: Bools  # no training row meets the restrictions


class Updates(NamedTuple):
    """What `add` and `remove` have done to a model since it last learned."""

    first_added: int | None = None  # the number of the first row that was added
    why_refitted: str = ""  # if the latest change made it learn afresh


@dataclass(eq=False)
class NeighborModel:
    """The model behind `KNNModel` and the estimators. Its fields from `calibration` on come on demand."""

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
    updates: Updates = Updates()  # noqa: RUF009
    calibration: Calibration | None = None
    support: Support | None = None
    reach: float | None = None  # see `familiar_distance`
    lowest_targets: Floats | None = None
    probes: Probes | None = None

    @property
    def classes(self) -> tuple[Label, ...]:
        return self.encoder.response.classes

    @property
    def is_automatic(self) -> bool:
        return self.column_weights is not None

    @cached_property
    def splitter(self) -> Splitter:
        return Splitter(self.source)

    # Predicting.

    def encode(self, table: Table) -> Floats:
        """Return the matrix of new rows."""
        return self.encoder.encode(table)

    def predict(self, table: Table) -> Floats:
        """Return the predictions, or the class probabilities, as (row, output)."""
        return self.predict_encoded(self.encode(table)).values

    def predict_encoded(self, queries: Floats) -> Predictions:
        return self._settled(self.method.predict(self.source, queries))

    def predicted_rows(self, table: Table) -> PredictedRows:
        queries = self.encode(table)
        found = self.predict_encoded(queries)
        return PredictedRows(table, queries, found.values, found.nearest, found.is_unmatched)

    def predict_left_out(self) -> Floats:
        """Predict each training row from the rows that are not itself, its copies or in its group."""
        if omitted := self.encoder.omissions.rows:
            raise NearfitError(
                f"Not every training row can be predicted: the fit dropped {omitted}. Pass the rows."
            )
        source = self.splitter.screening.grouped
        check_k(self.method.reach.fewest, len(source) - 1, " once a row is left out")
        return self._settled(self.method.predict(source, source.rows.matrix, source.rows)).values

    def decide(self, probabilities: Floats, policy: Policy = USUAL) -> Ints:
        """Return the position of the class that is predicted for each row."""
        if policy.positive is not None and policy.threshold is None:
            fault = f"says which class {typed('threshold')} is for. Give that too."
            raise bad_value("positive", policy.positive, fault)
        return policy.decide(probabilities, self.classes, self.class_sizes, self.encoder.response.order)

    def nearest(self, table: Table | None, k: int) -> tuple[Floats, Ints]:
        """Return k distances and row numbers for each row of `table`, or for each training row but itself."""
        assert isinstance(self.source, InMemory)
        numbers = self.source.rows.numbers
        check_k(k, len(numbers) - (table is None))
        index = NeighborIndex.of(self.source, self.method.transform)
        distances, positions = index.nearest(None if table is None else self.encode(table), k)
        if numbers[-1] == len(numbers) - 1:
            return distances, positions
        return distances, np.where(positions < 0, -1, numbers[positions])

    def _settled(self, found: Predictions) -> Predictions:
        if self.classes:
            settle(found.values, found.class_distances, self.class_sizes, self.tie_break, self.seed)
        return found

    # Intervals, sets and unfamiliar rows.

    def intervals(self, new_rows: PredictedRows, level: float) -> Floats:
        """Return (row, target, lower or upper). No interval reaches below 0 unless a training target does."""
        predictions = new_rows.values
        margins = self.calibrated().margins(new_rows.queries, predictions, self._times(new_rows), level)
        self._widen(margins, new_rows, level)
        return self._floored(predictions, np.stack([-margins, margins], axis=-1))

    def quantiles(self, new_rows: PredictedRows, probabilities: Sequence[float]) -> Floats:
        """Return the quantiles of each row's target, as (row, target, probability)."""
        calibration, predictions = self.calibrated(), new_rows.values
        times = self._times(new_rows)
        offsets = calibration.offsets(new_rows.queries, predictions, times, probabilities)
        # Where an interval is widened, the quantiles move out too, as those of a normal distribution would.
        level = min(_QUANTILE_LEVEL, len(calibration.rows) / (len(calibration.rows) + 1))
        usual = calibration.margins(new_rows.queries, predictions, times, level, allows_for_time=False)
        widened = calibration.margins(new_rows.queries, predictions, times, level)
        self._widen(widened, new_rows, level)
        normal = NormalDist()
        steps = np.array([normal.inv_cdf(p) for p in probabilities]) / normal.inv_cdf((1 + level) / 2)
        return self._floored(predictions, offsets + (widened - usual)[..., None] * steps)

    def _times(self, new_rows: PredictedRows) -> Floats | None:
        """Return the new rows' times, if the model has a timeline and the rows must bring it."""
        name = self.encoder.response.time_column
        return read_times(new_rows.table, name) if name is not None and name in self.encoder.sources else None

    def _floored(self, predictions: Floats, offsets: Floats) -> Floats:
        """Add (row, target, any) offsets to the predictions, but stay above 0 if all training targets do."""
        if self.lowest_targets is None:
            self.lowest_targets = self.source.range_of(lambda rows: rows.targets)[0]
        floor = np.where(self.lowest_targets >= 0, np.minimum(predictions, 0), -np.inf)
        return np.maximum(predictions[..., None] + offsets, floor[..., None])

    def sets(self, new_rows: PredictedRows, level: float, by_class: bool | None = None) -> Bools:
        """Return which classes are in each row's set."""
        order = self.encoder.response.order
        by_class = self.sets_by_class if by_class is None else by_class
        highest = self.calibrated().highest_scores(new_rows.values, order, level, by_class)
        self._widen(highest, new_rows, level)
        return sets_within(new_rows.values, order, highest)

    def why_unfamiliar(self, new_rows: PredictedRows) -> np.ndarray:
        """Return for each unfamiliar row a phrase that names what it is farthest in, and else None."""
        reasons = np.where(self._is_far(new_rows), TOO_FAR, None)  # type: ignore[call-overload]
        farthest = np.full(len(reasons), -1.0)
        # With a radius, the user has said how far a value may be.
        by_value = self.method.reach.radius is None
        doubts = self.supported().doubts(self.encoder, new_rows.table, new_rows.queries, by_value)
        for doubt in sorted(doubts, key=lambda doubt: doubt.reason):
            if doubt.reason and (doubt.cause != CLUSTER or self._clusters_matter()):
                # Any one column is more to blame than a new cluster, which it may well be the cause of.
                distances = doubt.distances * (doubt.cause != CLUSTER)
                is_farthest = distances > farthest[doubt.queries]
                reasons[doubt.queries[is_farthest]] = doubt.reason
                farthest[doubt.queries[is_farthest]] = distances[is_farthest]
        wanted = ", and ".join(map(str, self.encoder.restrictions))
        reasons[new_rows.is_unmatched] = f"no training row has {wanted}"
        return reasons

    def calibrated(self) -> Calibration:
        self.calibration = self.calibration or calibrate(self.method, self.splitter)
        return self.calibration

    def supported(self) -> Support:
        self.support = self.support or Support.learn(self.encoder, self.splitter)
        return self.support

    def familiar_distance(self) -> float:
        if self.reach is None:
            is_forecast = self.is_automatic and self.calibrated().timing is not None
            timeline = self.encoder.timeline if is_forecast else None
            self.reach = familiar_distance(self.source, self.method.transform, timeline)
        return self.reach

    def probe_all(self, has_level: bool) -> None:
        """Find now the shifts that a later question may need, for a copy that will not have all the rows."""
        if not self.encoder.sparse_width:
            causes = [*range(len(self.encoder.features))] if has_level else []
            causes += [UNMATCHED] if has_level and self.encoder.restrictions else []
            causes += [CLUSTER] if len(self._cluster_columns) else []
            self._probed(causes)

    @property
    def _cluster_columns(self) -> Ints:
        return self.supported().cluster_columns

    def _probed(self, causes: Sequence[int]) -> Probes:
        self.probes = self.probes or Probes(
            self.encoder, self.method, self.calibrated(), self._cluster_columns
        )
        self.probes.find_shifts(causes, lambda: self.splitter.screening.inliers)
        return self.probes

    def _widen(self, limits: Floats, new_rows: PredictedRows, level: float) -> None:
        """Raise the margins, or the highest scores of a set, of the rows beyond the support, in place."""
        doubts = self.supported().doubts(self.encoder, new_rows.table, new_rows.queries)
        if len(unmatched := np.flatnonzero(new_rows.is_unmatched)):
            doubts.append(Doubt(UNMATCHED, unmatched, np.ones(len(unmatched)), ""))
        if not doubts:
            return
        rows, shifted, usual = self._probed([doubt.cause for doubt in doubts]).limits(doubts, level)
        excess = np.maximum(shifted - usual, 0)
        if self.classes:
            limits[rows] += excess
        else:  # by roots, since the squares could overflow
            limits[rows] = np.hypot(limits[rows], np.sqrt(excess) * np.sqrt(shifted + usual))

    def _is_far(self, new_rows: PredictedRows) -> Bools:
        radius = self.method.reach.radius
        return new_rows.nearest > (self.familiar_distance() if radius is None else radius * RADIUS_SLACK)

    def _clusters_matter(self) -> bool:
        """Return whether a row of a new cluster is much harder to predict than the calibration rows were."""
        one_row = Doubt(CLUSTER, np.zeros(1, np.int64), np.ones(1), "")
        _, shifted, usual = self._probed([CLUSTER]).limits([one_row], _CLUSTER_LEVEL)
        if self.classes and not self.encoder.response.order:  # from minus the probability to its shortfall
            shifted, usual = 1 + shifted, 1 + usual
        return bool((shifted > _CLUSTER_WIDENING * usual + 1e-9 * np.abs(shifted)).any())

    def __getstate__(self) -> dict:
        return {field.name: getattr(self, field.name) for field in fields(self)}  # without what is cached
