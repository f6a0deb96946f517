"""A fitted nearest-neighbour model."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

import nearfit.neighbors.automatic.curves
import nearfit.neighbors.metrics  # noqa: F401
from nearfit.arrays import Bools, Floats, Ints
from nearfit.errors import require
from nearfit.neighbors.conformal import Calibration
from nearfit.neighbors.ensemble import Ensemble, Forecast, View
from nearfit.neighbors.familiarity import familiar_distance
from nearfit.neighbors.problem import Origin
from nearfit.neighbors.scaling import SCALINGS
from nearfit.neighbors.training import Training
from nearfit.neighbors.transform import Metric
from nearfit.neighbors.tuning import Curve
from nearfit.neighbors.votes import TieBreak, settle
from nearfit.options import check_k
from nearfit.tables.columns import Column, Kind, Label
from nearfit.tables.table import Table


@dataclass(frozen=True, eq=False)
class NeighborModel:
    """The textbook method has one view with one rule. The automatic model blends several, and clips."""

    origin: Origin
    training: Training
    views: tuple[View, ...]
    is_automatic: bool
    scaling: str
    tie_break: TieBreak
    seed: int
    curve: Curve | None = None  # if k was chosen
    calibration: Calibration | None = None
    reach: float | None = None  # see `familiar_distance`

    @cached_property
    def ensemble(self) -> Ensemble:
        return Ensemble(self.training.sample, self.views, clipped=self.is_automatic)

    @property
    def classes(self) -> tuple[Label, ...]:
        return self.training.classes

    @cached_property
    def kinds(self) -> dict[str, Kind]:
        return self.training.table.kinds

    @cached_property
    def class_sizes(self) -> Ints:
        return np.bincount(self.training.sample.labels, minlength=len(self.classes))

    def updated(self, **fields: Any) -> "NeighborModel":
        """A copy that keeps the search structures already built."""
        return replace(self, **fields).using(self.ensemble)

    def using(self, ensemble: Ensemble) -> "NeighborModel":
        vars(self)["ensemble"] = ensemble
        return self

    def predict(self, table: Table) -> Floats:
        """(row, output): predictions, or class probabilities whose argmax is the predicted class."""
        return self.forecast(self.training.encode(table)).values

    def forecast(self, queries: Floats) -> Forecast:
        forecast = self.ensemble.forecast(queries)
        if self.classes:
            settle(forecast.values, forecast.remoteness, self.class_sizes, self.tie_break, self.seed)
        return forecast

    def actual(self, table: Table) -> list[Column]:
        """The responses in a table, as numbers or as one column of classes."""
        columns = self.origin.read_responses(table)
        return self.origin.as_task(columns, "classification" if self.classes else "regression")

    def nearest(self, table: Table | None, k: int) -> tuple[Floats, Ints]:
        """Exactly k distances and rows for each row of `table`, or for each training row without itself."""
        pool, n = self.ensemble.pools[0].get(can_merge=False), len(self.training.rows)
        check_k(k, n - (table is None))
        points = pool.searcher.points if table is None else pool.geometry.points(self.training.encode(table))
        distances, rows = pool.searcher.nearest(points, k + (table is None))
        if table is None:
            is_other = rows != np.arange(n)[:, None]
            is_other[is_other.all(axis=1), -1] = False  # more than k copies came before the row itself
            distances, rows = distances[is_other].reshape(n, k), rows[is_other].reshape(n, k)
        has_dropped_rows = self.training.rows[-1] != n - 1
        return pool.geometry.distances(distances), self.training.rows[rows] if has_dropped_rows else rows

    def is_unfamiliar(self, table: Table, forecast: Forecast) -> Bools:
        return (forecast.nearest > self.familiar_distance) | self.training.encoding.is_strange(table)

    @cached_property
    def familiar_distance(self) -> float:
        return familiar_distance(self.ensemble.pools[0]) if self.reach is None else self.reach

    def __getstate__(self) -> dict:
        return vars(replace(self))  # without what is cached

    def check(self) -> None:
        training = self.training
        require(self.views and self.scaling in SCALINGS and self.seed >= 0, "The settings")
        require(len(self.origin.responses) == training.targets.shape[1], "The responses")
        for view in self.views:
            _check_view(view, training, self.is_automatic)
        require(abs(sum(sum(view.shares) for view in self.views) - 1) < 1e-9, "The shares")
        if self.calibration:
            self.calibration.check_against(training.sample)


def _check_view(view: View, training: Training, is_blended: bool) -> None:
    axes, encoding = view.axes, training.encoding
    require(axes.scale.shape == axes.centre.shape == encoding.owners.shape, "The scales")
    require(((axes.scale >= 0) & (axes.scale < np.inf) & np.isfinite(axes.centre)).all(), "The scales")
    require(axes.n_levels == encoding.n_levels, "The levels")
    require(type(view.metric) is not Metric and 0 < len(view.rules) == len(view.shares), "The settings")
    require(view.k <= training.table.n_rows and all(0 <= share <= 1 for share in view.shares), "The settings")
    for rule in view.rules:
        require(rule.aggregator.is_linear or not is_blended, "The settings")
        rule.aggregator.check_width(len(axes.scale))
        rule.aggregator.check_targets(training.targets, training.rows)
