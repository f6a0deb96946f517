"""Fitting the automatic model, step by step.

1. Put a sample of the rows in an order fixed by their content, and deal them into folds (`rows.py`).
2. In each fold, choose columns and find jumps (`selection.py`). Give them all bins (`binning.py`).
3. In each fold, fit the additive model (`additive.py`) and any trend in time (`trend.py`), and then train
   two networks (`training.py`).
4. Predict each fold's held-out rows. From their errors, choose how much the map counts, and how to mix the
   members (`stacking.py`).
5. Join the networks of all the folds, and an additive model of all the rows (`assembly.py`).

Steps 2 and 3 are also taken for all the rows, as one more fold that holds none out. It gives the model its
additive part, and in time order also some networks.

The held-out predictions of step 4 also calibrate the intervals. Those rows' targets have said when training
stops, and the bins that the folds share have a knot at every fold's jumps. But a fold's steps, columns,
curves and weights come from its own rows alone.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nearfit.arrays import Floats
from nearfit.data.dataset import Dataset
from nearfit.data.encoder import Encoder
from nearfit.data.encoder_fitting import class_sizes, class_totals
from nearfit.data.places import Place, place_of
from nearfit.data.splitter import Splitter
from nearfit.models.automatic import config
from nearfit.models.automatic.additive import fit_additive
from nearfit.models.automatic.assembly import Assembly, FoldFit
from nearfit.models.automatic.binning import Binning
from nearfit.models.automatic.heads import ClassHead, Discount, NumberHead, softmax
from nearfit.models.automatic.inputs import inputs_of, principal_axes
from nearfit.models.automatic.model import INVERSE_TEMPERATURES, AutomaticModel
from nearfit.models.automatic.network import Map
from nearfit.models.automatic.rows import Fold, LearningRows, folds_of
from nearfit.models.automatic.selection import Selection, select
from nearfit.models.automatic.signs import directions_of
from nearfit.models.automatic.stacking import AnyHead, FoldModel, Stacker
from nearfit.models.automatic.trainer import Trainer, output_count, vote_smoothing
from nearfit.models.automatic.training import train
from nearfit.models.conformal import Calibration
from nearfit.models.decisions import positive_class
from nearfit.models.horizon import Timing
from nearfit.models.settings import Settings
from nearfit.models.textbook import TextbookMethod
from nearfit.neighbors.method import Method
from nearfit.neighbors.metrics import Euclidean
from nearfit.neighbors.rules import LocalRule
from nearfit.neighbors.transform import ScaledTransform
from nearfit.runtime.threads import blas_threads_for, each


class Fitted(NamedTuple):
    method: Method
    column_weights: Floats  # by feature
    calibration: Calibration | None


def fit_automatic(encoder: Encoder, splitter: Splitter, settings: Settings) -> Fitted:
    """Fit the automatic model to the splitter's rows."""
    n_rows = len(splitter.source)
    sample = _sample(splitter)
    directions = directions_of(settings.signs, encoder, sample)
    positive = (
        positive_class(encoder.response.classes, class_sizes(splitter.source)) if directions.any() else None
    )
    learning = LearningRows(sample, encoder, directions, positive)
    if not len(learning.columns):
        return _without_columns(encoder, splitter)

    with blas_threads_for(0):  # on one thread, so that its sums do not depend on their number
        folds = folds_of(learning, splitter.cutoffs, n_rows)
        # The model's own additive part learns from all the rows, as a fold that holds none out.
        every_fold = folds if not len(folds[-1].scored) else [*folds, Fold.of_all(learning.rows)]
        selections = each(lambda fold: select(learning, fold.learned), every_fold)
        binning = Binning(learning, selections)
        if not binning.basis.n_bins:
            return _without_columns(encoder, splitter)
        fits = _fit_additive_parts(learning, binning, every_fold, selections)
        _train_networks(learning, binning, fits[: len(folds)], n_rows)

        usual_k = config.COMPARABLES_FOR_CLASSES if sample.n_classes else config.COMPARABLES_FOR_NUMBERS
        assembly = Assembly(learning, binning, settings.comparables or usual_k)
        head = _default_head(learning, fits[0].trainers, splitter)
        stacker, on_map = _stack(assembly, fits, head, place_of(encoder), settings.comparables is not None)
        model = assembly.joined(fits, stacker, on_map)
        column_weights = assembly.column_weights(model, encoder)
        model = assembly.in_users_terms(model, sample)
    model = replace(model, comparables=settings.comparables, signs=settings.signs, directions=directions)
    calibration = _calibration(learning, sample, fits, stacker, splitter)
    return Fitted(model.for_rows(splitter), column_weights, calibration)


def _sample(splitter: Splitter) -> Dataset:
    inliers = splitter.screening.inliers
    n_affordable = config.MOST_CELLS // max(inliers.example.matrix.shape[1], 1)
    return inliers.sample(min(config.MOST_ROWS, max(config.FEWEST_SAMPLED, n_affordable)))


def _without_columns(encoder: Encoder, splitter: Splitter) -> Fitted:
    """Where no column tells the rows apart, all of them tie, and the textbook method gives their mean."""
    example = splitter.source.example
    zeros = np.zeros(example.matrix.shape[1])
    transform = ScaledTransform(Euclidean(), zeros, zeros, example.n_levels)
    method = TextbookMethod(transform, LocalRule(1), splitter.screening.target_range)
    return Fitted(method, np.zeros(len(encoder.features)), None)


def _fit_additive_parts(
    learning: LearningRows, binning: Binning, folds: Sequence[Fold], selections: Sequence[Selection]
) -> list[FoldFit]:
    n_outputs = output_count(learning.n_estimates)
    width = n_outputs - learning.n_estimates
    axes_by_columns: dict[bytes, Floats] = {}  # in a narrow table, all the folds have the same

    def fit(position: int) -> FoldFit:
        fold, selection = folds[position], selections[position]
        additive = fit_additive(learning, binning, selection, fold.learned)
        key = np.sort(selection.columns).tobytes()
        if key not in axes_by_columns:
            inputs = inputs_of(learning, binning, selection, additive.effects[:, :0], config.PLAIN)
            axes_by_columns[key] = principal_axes(inputs, binning.expanded, n_outputs, width)
        return FoldFit(fold, selection, additive, axes_by_columns[key])

    return each(fit, range(len(folds)))


def _train_networks(learning: LearningRows, binning: Binning, fits: Sequence[FoldFit], n_rows: int) -> None:
    """Give each fold a trained network of each style, if there is enough to learn from."""
    rows = learning.rows
    if len(rows) < config.FEWEST_TO_TRAIN or not np.ptp(rows.targets, axis=0).any():
        return
    for position, fit in enumerate(fits):
        for style in (config.FINE, config.COARSE):
            inputs = inputs_of(learning, binning, fit.selection, fit.additive.effects, style)
            seed = 2 * position + len(fit.trainers)
            trainer = Trainer(learning, binning.expanded, fit.fold, fit.additive, inputs, style, seed)
            fit.trainers.append(trainer)
    by_style = list(zip(*(fit.trainers for fit in fits)))
    train(by_style, n_rows, len(binning.basis.columns))


def _default_head(learning: LearningRows, trainers: Sequence[Trainer], splitter: Splitter) -> AnyHead:
    """Give the styles that have estimates equal parts. Where none has, the additive model has it all."""
    by_style = np.array([trainer.has_estimates for trainer in trainers] + [False]) / max(len(trainers), 1)
    if not by_style.any():
        by_style[-1] = 1
    mix = np.outer(by_style, np.ones(learning.n_estimates))
    if not learning.rows.n_classes:
        zeros = np.zeros(learning.n_estimates)
        return NumberHead(mix, zeros + 1, Discount(zeros, zeros))
    totals = class_totals(splitter.source)[learning.classes]
    rates = (totals / totals.max()).astype(np.float32).astype(np.float64)  # the same for any order of rows
    rates /= rates.sum()
    prior_share = config.PRIOR_ROWS / len(learning.rows)
    return ClassHead(mix, rates, vote_smoothing(len(rates)), 1.0, prior_share, learning.estimate_of_class)


def _stack(
    assembly: Assembly, fits: Sequence[FoldFit], head: AnyHead, place: Place | None, prefers_near: bool
) -> tuple[Stacker, Map | None]:
    """Predict each fold's held-out rows by that fold's members alone, and choose from their errors."""
    learning = assembly.learning
    every_share = np.ones((len(head.mix), len(INVERSE_TEMPERATURES)))
    # These are about the weights that `Assembly.joined` will give, once the shares are known.
    axis_weights = np.array([1.0] * len(fits[0].trainers) + [config.PLAIN_AXES_DISCOUNT**2]) / 2

    def model_of(fit: FoldFit) -> FoldModel:
        embedding = assembly.embedding(fit.trainers, fit, axis_weights)
        return FoldModel(AutomaticModel(embedding, assembly.k, every_share, head), learning, fit.fold)

    models = each(model_of, [fit for fit in fits if len(fit.fold.scored)])
    scored = np.concatenate([fit.fold.scored for fit in fits])
    are_grouped = learning.rows.groups is not None or learning.rows.times is not None
    groups = learning.groups[scored] if are_grouped else None

    def stacker_with(on_map: Map | None) -> Stacker:
        return Stacker(each(lambda model: model.held_out(on_map), models), head, groups)

    on_map = None
    if place is not None and (even := assembly.even_map_weight(models[-1].model.transform, place)):
        # The mean of some weights, each by its likelihood, so that one row more or less moves it little.
        weights = even * np.array(config.MAP_WEIGHTS)
        stackers = [stacker_with(Map(place, weight)) for weight in weights]
        losses = np.array([stacker.rough_loss() for stacker in stackers])
        if prefers_near:
            losses -= stackers[0].n_independent * np.array(config.NEARNESS_PREMIUMS)
        on_map = Map(place, float(softmax(np.log(config.MAP_PRIOR) - losses) @ weights))
    stacker = stacker_with(on_map)
    stacker.choose()
    return stacker, on_map


def _calibration(
    learning: LearningRows, sample: Dataset, fits: Sequence[FoldFit], stacker: Stacker, splitter: Splitter
) -> Calibration:
    """Return the held-out rows with their predictions, in the user's terms."""
    scored = np.concatenate([fit.fold.scored for fit in fits])
    rows = sample.take(learning.positions[scored])
    timing = Timing.of(splitter)
    if timing and rows.groups is None:  # so that an error is not judged by those next to it in time
        rows = replace(rows, groups=learning.groups[scored])
    predictions = stacker.predictions()
    if rows.n_classes:
        return Calibration(rows, predictions[:, np.argsort(learning.classes)])

    # Each prediction is kept within the limits that its fold would have.
    targets = learning.rows.targets
    limits = []
    for fit in fits:
        known, trend = targets[fit.fold.learned], fit.additive.trend
        limits.append(np.array([known.min(axis=0), known.max(axis=0)]) + (trend.headroom() if trend else 0))
    low, high = np.repeat(limits, [len(fit.fold.scored) for fit in fits], axis=0).swapaxes(0, 1)
    errors = (predictions + stacker.offsets).clip(low, high) - targets[scored]
    # A few numbers were fitted to these very errors, which makes them a little too small.
    errors *= 1 + config.FITTED_ON_HELD_OUT / len(scored)
    return Calibration(rows, rows.targets + errors * learning.target_scales, timing=timing)
