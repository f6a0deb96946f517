"""The textbook nearest-neighbour model of a Dask frame."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import dask
import numpy as np

from nearfit.arrays import Floats, Ints
from nearfit.dask.candidates import blocks, nearby_rows
from nearfit.dask.leaving_out import choose_k, held_out_predictions, with_k
from nearfit.dask.problem import read_problem
from nearfit.dask.shards import Rows, Shards
from nearfit.dask.tasks import shared, task
from nearfit.errors import NearfitError
from nearfit.neighbors.conformal import Calibration
from nearfit.neighbors.ensemble import Ensemble, Forecast
from nearfit.neighbors.fitting import CALIBRATION_ROWS, fit
from nearfit.neighbors.model import NeighborModel
from nearfit.neighbors.sample import Sample
from nearfit.neighbors.scaling import make_axes
from nearfit.neighbors.settings import Settings
from nearfit.neighbors.training import Training
from nearfit.options import check_k

_IN_MEMORY = "Fit a part that is in memory, such as frame.sample(frac=0.01).compute()."


def not_offered(what: str, remedy: str = _IN_MEMORY) -> NearfitError:
    return NearfitError(f"{what} is not offered when the training rows are a Dask frame. {remedy}")


@dataclass(frozen=True, eq=False)
class Outline(Training):
    """Only the witnesses among the training rows, but it encodes queries as all of them would."""

    all_medians: Floats

    @cached_property
    def medians(self) -> Floats:
        return self.all_medians


@dataclass(frozen=True, eq=False, kw_only=True)
class SpreadModel(NeighborModel):
    """Its rows are in `shards`. On a worker it has none, and is lent the rows near its queries by `among`."""

    shards: Shards | None
    all_class_sizes: Ints
    n_rows: int
    constant: tuple[str, ...]  # the labels of the features that never vary
    calibration_sample: Sample | None = None

    @cached_property
    def class_sizes(self) -> Ints:
        return self.all_class_sizes

    @cached_property
    def ensemble(self) -> Ensemble:
        raise not_offered("Reading all the rows, as tuning does when k was given,", "Fit with k='auto'.")

    @property
    def without_shards(self) -> "SpreadModel":
        return replace(self, shards=None)

    def among(self, rows: Rows) -> "SpreadModel":
        model = self.without_shards
        model.using(Ensemble(rows.sample, self.views))
        return model

    def forecast(self, queries: Floats) -> Forecast:
        if self.shards is None:
            return super().forecast(queries)
        if not len(queries):
            return _forecast(self, Rows(self.training.rows, self.training.sample), queries)
        view, model, forecasts = self.views[0], shared(self.without_shards), []
        for block in blocks(len(queries), view):
            asked = shared(queries[block])
            forecasts.append(task(_forecast, model, nearby_rows(self.shards.parts, view, asked), asked))
        return Forecast(*map(np.concatenate, zip(*dask.compute(*forecasts))))

    def calibrated(self) -> "SpreadModel":
        if self.calibration or self.shards is None:
            return self
        scored = self.shards.spread_rows(CALIBRATION_ROWS)
        if self.n_rows < 3:
            calibration = Calibration(np.empty(0, np.int64), np.empty((0, scored.sample.n_outputs)))
        else:
            predictions = held_out_predictions(self.shards, self.views[0], scored)
            calibration = Calibration(np.arange(len(scored)), predictions)
        return replace(self, calibration=calibration, calibration_sample=scored.sample)


def fit_neighbors(
    formula: str,
    frame: Any,
    settings: Settings,
    task: Any,
    sample_weight: str | None,
    groups: str | None,
    is_aggregated: bool,
) -> SpreadModel:
    _check_offered(settings, groups)
    problem = read_problem(formula, frame, task, sample_weight, is_aggregated, settings.class_weight)
    n_rows, dropped = problem.census.n_kept, problem.outline.origin.why_rows_are_missing
    check_k(max(settings.ks, default=1), n_rows, f" after dropping {dropped}" if dropped else "")
    shards = Shards.build(problem, settings.rule.aggregator)  # first, as it can say where a bad value is
    # Fitting the witnesses settles the rule, and refuses any setting that does not suit these columns.
    draft = fit(problem.outline, replace(settings, ks=(1,), class_weight=None))
    encoding, view = draft.training.encoding, draft.views[0]
    view = replace(view, axes=make_axes(shards, encoding, settings.scaling, settings.metric))
    curve = None
    if len(settings.ks) > 1:
        check_k(settings.ks[-1], n_rows - 1, " once a row is left out")
    if len(settings.ks) != 1 and n_rows > 1:
        curve = choose_k(shards, view, settings.ks)
    outline = Outline(**draft.training.__getstate__(), all_medians=shards.medians)
    views = (with_k(view, curve.best_k if curve else max(settings.ks, default=1)),)
    varying = set(encoding.owners[~shards.is_constant()].tolist())
    return SpreadModel(
        **replace(draft, training=outline, views=views, curve=curve).__getstate__(),
        shards=shards,
        all_class_sizes=problem.census.class_sizes,
        n_rows=n_rows,
        constant=tuple(feature.label for i, feature in enumerate(encoding.features) if i not in varying),
    )


def _check_offered(settings: Settings, groups: str | None) -> None:
    if settings.is_automatic:
        raise not_offered("The automatic model", "Ask for the textbook method, with k='auto' or a number.")
    if groups is not None:
        raise not_offered("groups", "Choose k on a part that is in memory, and pass that k without groups.")
    if settings.metric.learns_from_rows:
        raise not_offered(f"metric='{settings.metric}'", "Whiten the columns, and use metric='euclidean'.")


def _forecast(model: SpreadModel, nearby: Rows, queries: Floats) -> Forecast:
    return model.among(nearby).forecast(queries)
