"""Fitting a model, and the parts of it that are learned only when they are first needed."""

from dataclasses import replace

import numpy as np

from nearfit.arrays import Ints
from nearfit.data.folds import make_folds
from nearfit.errors import NearfitError
from nearfit.neighbors.aggregators import Mean, Mode
from nearfit.neighbors.automatic import learn_views
from nearfit.neighbors.conformal import FEWEST_ROWS, Calibration
from nearfit.neighbors.ensemble import Ensemble, Pools, View
from nearfit.neighbors.model import NeighborModel
from nearfit.neighbors.problem import Problem
from nearfit.neighbors.scaling import learn_axes
from nearfit.neighbors.settings import Settings
from nearfit.neighbors.training import Training
from nearfit.neighbors.tuning import Curve, choose_k, largest_k, leave_one_out, tie_width
from nearfit.options import check_k
from nearfit.runtime.progress import stage

CALIBRATION_ROWS = 4000
_FEWEST_CALIBRATION_ROWS = 500
_CALIBRATION_SLOTS = 5e6  # copies that cannot be merged are all weighed afresh for each row
_FOLDS = 5


def fit(problem: Problem, settings: Settings) -> NeighborModel:
    training = settings.weigh_classes(problem.training)
    n_removed = len(problem.training.rows) - len(training.rows)
    origin = replace(problem.origin, n_weightless=problem.origin.n_weightless + n_removed)
    model = NeighborModel(
        origin, training, (), settings.is_automatic, settings.scaling, settings.tie_break, settings.seed
    )
    if settings.is_automatic:
        return replace(model, views=learn_views(training.sample, training.encoding))
    return _fit_textbook(model, settings)


def _fit_textbook(model: NeighborModel, settings: Settings) -> NeighborModel:
    training, rule, ks = model.training, settings.rule, settings.ks
    sample, dropped = training.sample, model.origin.why_rows_are_missing
    check_k(max(ks, default=1), len(sample), f" after dropping {dropped}" if dropped else "")
    if model.classes and isinstance(rule.aggregator, Mode):
        rule = replace(rule, aggregator=Mean())  # the vote is the mode of the classes
    if model.classes and not rule.aggregator.is_linear:
        raise NearfitError(
            f"aggregate={rule.aggregator} needs numbers, and classes are voted on. "
            "Leave aggregate out, or use task='regression'."
        )
    rule.aggregator.check_targets(training.targets, training.rows)
    axes = learn_axes(sample.matrix, training.encoding, settings.scaling, settings.metric)
    pools = Pools(sample, settings.metric, axes)
    curve = None
    if len(ks) > 1:
        check_k(ks[-1], largest_k(sample), " once a row or group is left out")
        curve = leave_one_out(pools, rule, np.array(ks), np.arange(len(sample)))
    elif not ks and len(sample) > 1:
        curve = choose_k(pools, rule)
    k = curve.best_k if curve else max(ks, default=1)
    views = (View(settings.metric, axes, (replace(rule, k=k),)),)
    pools.get(rule.can_merge)  # so that a metric refuses unsuitable rows now
    return replace(model, views=views, curve=curve).using(Ensemble(sample, views, pools=[pools]))


def tuning_curve(model: NeighborModel) -> Curve:
    """An automatic model gives the textbook method's: once weights are learned, leave-one-out flatters."""
    if len(model.training.sample) < 2:
        raise NearfitError("Leave-one-out needs at least 2 training rows, and this model has 1. Supply more.")
    if model.is_automatic:
        model = fit(Problem(model.origin, model.training), Settings.read(k="auto"))
    view = model.views[0]
    return model.curve or choose_k(model.ensemble.pools[0], view.rules[0], at_least=view.k)


def calibrated(model: NeighborModel) -> NeighborModel:
    if model.calibration:
        return model
    sample = model.training.sample
    if len(sample) < FEWEST_ROWS:
        calibration = Calibration(np.empty(0, np.int64), np.empty((0, sample.n_outputs)))
    elif model.is_automatic:
        calibration = _calibrate_by_folds(model.training)
    else:
        affordable = _CALIBRATION_SLOTS / tie_width(sample, model.views[0].rules[0])
        rows = sample.spread_rows(int(np.clip(affordable, _FEWEST_CALIBRATION_ROWS, CALIBRATION_ROWS)))
        calibration = Calibration(rows, model.ensemble.forecast(sample.matrix[rows], own=rows).values)
    return model.updated(calibration=calibration)


def _calibrate_by_folds(training: Training) -> Calibration:
    """Each fold learns afresh. A big table needs just one, and spares only the rows that calibration uses."""
    sample, order = training.sample, training.sample.content_order.rows
    groups = None if sample.groups is None else sample.groups[order]
    n_folds = min(_FOLDS, len(sample) if groups is None else len(np.unique(groups)))
    fold_of_row = make_folds(len(sample), n_folds, groups=groups)
    folds: list[Ints] = [order[fold_of_row == fold] for fold in range(n_folds)]
    if groups is None:
        folds = [fold[:CALIBRATION_ROWS] for fold in folds[: -(-CALIBRATION_ROWS // len(folds[0]))]]
    rows, predictions = [], []
    with stage("Calibrating", len(folds)) as advance:
        for fold in folds:
            rest = sample.take(np.setdiff1d(np.arange(len(sample)), fold, assume_unique=True))
            rows.append(fold if groups is None else fold[: CALIBRATION_ROWS // n_folds])
            ensemble = Ensemble(rest, learn_views(rest, training.encoding), clipped=True)
            predictions.append(ensemble.forecast(sample.matrix[rows[-1]]).values)
            advance(1)
    return Calibration(np.concatenate(rows), np.concatenate(predictions))
