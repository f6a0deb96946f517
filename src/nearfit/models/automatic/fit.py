"""Fitting the automatic model, step by step.

1. Put a sample of the rows in an order fixed by their content, and deal them into folds (`rows.py`).
2. In each fold, choose columns and find jumps (`selection.py`). Give them all bins (`binning.py`).
3. In each fold, fit the additive model (`additive.py`), and then train two networks (`training.py`).
4. Predict each fold's held-out rows, and choose from their errors how to mix the members (`stacking.py`).
5. Join the networks of all the folds, and an additive model of all the rows, into one `AutomaticModel`.

The held-out predictions of step 4 also calibrate the intervals. Those rows have taken no part in steps 2 and
3, except to say when training stops.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from nearfit.arrays import Floats
from nearfit.data.dataset import Dataset
from nearfit.data.encoder import Encoder
from nearfit.data.encoder_fitting import class_totals
from nearfit.data.splitter import Splitter
from nearfit.models.automatic import config
from nearfit.models.automatic.additive import Additive, fit_additive
from nearfit.models.automatic.binning import Binning
from nearfit.models.automatic.inputs import inputs_of, principal_axes
from nearfit.models.automatic.model import (
    INVERSE_TEMPERATURES,
    AutomaticModel,
    ClassHead,
    Discount,
    NumberHead,
    softmax,
)
from nearfit.models.automatic.network import Embedding, Ensemble, RareLevels
from nearfit.models.automatic.rows import Fold, LearningRows, folds_of
from nearfit.models.automatic.selection import Selection, select
from nearfit.models.automatic.sparse import STRIDE
from nearfit.models.automatic.stacking import Head, HeldOut, Stacker, held_out
from nearfit.models.automatic.trainer import Trainer, output_count, vote_smoothing
from nearfit.models.automatic.training import train
from nearfit.models.conformal import Calibration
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


@dataclass
class _FoldFit:
    """All that is learned from one fold's rows."""

    fold: Fold
    selection: Selection
    additive: Additive
    plain_axes: Floats  # the plain member's embedding, as (bin, axis)
    trainers: list[Trainer] = field(default_factory=list)  # one for each style


def fit_automatic(encoder: Encoder, splitter: Splitter) -> Fitted:
    """Fit the automatic model to the splitter's rows."""
    inliers = splitter.screening.inliers
    width = inliers.example.matrix.shape[1]
    n_affordable = max(config.FEWEST_SAMPLED, config.MOST_CELLS // max(width, 1))
    sample = inliers.sample(min(config.MOST_ROWS, n_affordable))
    learning = LearningRows(sample, encoder)
    with blas_threads_for(0):  # on one thread, so that its sums do not depend on their number
        folds = folds_of(learning, splitter.cutoffs, len(splitter.source)) if len(learning.columns) else []
        # The model's own additive part learns from all the rows, as a fold that holds none out.
        whole = (
            []
            if folds and not len(folds[-1].scored)
            else [Fold(learning.rows.numbers, learning.rows.numbers[:0])]
        )
        selections = each(lambda fold: select(learning, fold.learned), [*folds, *whole])
        binning = Binning(learning, selections)
        if not binning.basis.n_bins:
            return _without_columns(encoder, splitter)

        fits = _fit_additive_parts(learning, binning, [*folds, *whole], selections)
        _train_networks(learning, binning, fits[: len(folds)], len(splitter.source))
        stacker = _stack(learning, binning, fits, splitter)
        model = _joined(learning, binning, fits, stacker, len(splitter.source))
        column_weights = _column_weights(learning, encoder, model)
    calibration = _calibration(learning, sample, folds, stacker, is_timed=len(splitter.cutoffs) > 0)
    return Fitted(_in_users_terms(learning, sample, model).for_rows(splitter), column_weights, calibration)


def _without_columns(encoder: Encoder, splitter: Splitter) -> Fitted:
    """Where no column tells the rows apart, all of them tie, and the textbook method gives their mean."""
    example = splitter.source.example
    zeros = np.zeros(example.matrix.shape[1])
    transform = ScaledTransform(Euclidean(), zeros, zeros, example.n_levels)
    method = TextbookMethod(transform, LocalRule(1), splitter.screening.target_range)
    return Fitted(method, np.zeros(len(encoder.features)), None)


def _fit_additive_parts(
    learning: LearningRows, binning: Binning, folds: Sequence[Fold], selections: Sequence[Selection]
) -> list[_FoldFit]:
    n_outputs = output_count(learning.n_estimates)
    axes_by_columns: dict[bytes, Floats] = {}  # in a narrow table, all the folds have the same

    def fit(position: int) -> _FoldFit:
        fold, selection = folds[position], selections[position]
        additive = fit_additive(learning, binning, selection, fold.learned)
        key = np.sort(selection.columns).tobytes()
        if key not in axes_by_columns:
            inputs = inputs_of(learning, binning, selection, additive.effects[:, :0], config.PLAIN)
            axes_by_columns[key] = principal_axes(
                inputs, binning.expanded, n_outputs, n_outputs - learning.n_estimates
            )
        return _FoldFit(fold, selection, additive, axes_by_columns[key])

    return each(fit, range(len(folds)))


def _train_networks(learning: LearningRows, binning: Binning, fits: Sequence[_FoldFit], n_rows: int) -> None:
    """Give each fold a trained network of each style, if there is enough to learn from."""
    rows = learning.rows
    if len(rows) < config.FEWEST_TO_TRAIN or not np.ptp(rows.targets, axis=0).any():
        return
    for position, fit in enumerate(fits):
        for style in (config.FINE, config.COARSE):
            inputs = inputs_of(learning, binning, fit.selection, fit.additive.effects, style)
            seed = 2 * position + len(fit.trainers)
            fit.trainers.append(
                Trainer(learning, binning.expanded, fit.fold, fit.additive, inputs, style, seed)
            )
    by_style = list(zip(*(fit.trainers for fit in fits)))
    train(by_style, n_rows, len(binning.basis.columns))


def _stack(learning: LearningRows, binning: Binning, fits: Sequence[_FoldFit], splitter: Splitter) -> Stacker:
    """Predict each fold's held-out rows by that fold's members alone, and choose how to mix the styles."""
    rows = learning.rows
    head = _default_head(learning, fits[0].trainers, splitter)
    every_share = np.ones((len(head.mix), len(INVERSE_TEMPERATURES)))
    axis_weights = np.array([1.0] * len(fits[0].trainers) + [config.PLAIN_AXES_DISCOUNT**2]) / 2

    def predict(fit: _FoldFit) -> HeldOut:
        embedding = _embedding(learning, binning, fit.trainers, fit, axis_weights, len(splitter.source))
        model = AutomaticModel(embedding, _comparable_count(rows), every_share, head)
        return held_out(
            model, *_trial(learning, fit.fold), rows.take(fit.fold.learned[: config.CENTRING_ROWS])
        )

    scoring = [fit for fit in fits if len(fit.fold.scored)]
    scored = np.concatenate([fit.fold.scored for fit in scoring])
    are_grouped = rows.groups is not None or rows.times is not None
    stacker = Stacker(each(predict, scoring), head, learning.groups[scored] if are_grouped else None)
    stacker.choose()
    return stacker


def _trial(learning: LearningRows, fold: Fold) -> tuple[Dataset, Dataset]:
    """Return the rows that may be comparables, and the rows to predict from them."""
    rows = learning.rows
    scored = rows.take(fold.scored)
    if rows.times is None or rows.times[fold.learned].max() >= rows.times[fold.scored].min():
        return rows, scored
    # The model will hold a later date's effect at its edge, and so must its trial.
    earlier = rows.take(fold.learned)
    known = earlier.matrix[:, : learning.n_numbers]
    matrix = scored.matrix.copy()
    matrix[:, : learning.n_numbers] = matrix[:, : learning.n_numbers].clip(
        known.min(axis=0), known.max(axis=0)
    )
    return earlier, replace(scored, matrix=matrix)


def _default_head(learning: LearningRows, trainers: Sequence[Trainer], splitter: Splitter) -> Head:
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
    prior_share = config.PRIOR_ROWS / len(learning.rows)
    return ClassHead(
        mix, rates / rates.sum(), vote_smoothing(len(rates)), 1.0, prior_share, learning.estimate_of_class
    )


def _comparable_count(rows: Dataset) -> int:
    return config.COMPARABLES_FOR_CLASSES if rows.n_classes else config.COMPARABLES_FOR_NUMBERS


def _joined(
    learning: LearningRows, binning: Binning, fits: Sequence[_FoldFit], stacker: Stacker, n_rows: int
) -> AutomaticModel:
    """Join the kept networks into one model. Those of a style divide its shares and its mix among them."""
    kept = [fit.trainers for fit in fits if fit.fold.is_kept and fit.trainers]
    trainers = [trainer for style in zip(*kept) for trainer in style]
    counts = np.array([len(kept)] * len(fits[0].trainers) + [1])
    shares = np.repeat(stacker.shares / counts[:, None], counts, axis=0)
    mix = np.repeat(stacker.head.mix / counts[:, None], counts, axis=0)
    axis_weights = shares.sum(axis=1)
    axis_weights[-1] *= config.PLAIN_AXES_DISCOUNT
    embedding = _embedding(learning, binning, trainers, fits[-1], axis_weights, n_rows)
    return AutomaticModel(embedding, _comparable_count(learning.rows), shares, replace(stacker.head, mix=mix))


def _embedding(
    learning: LearningRows,
    binning: Binning,
    trainers: Sequence[Trainer],
    plain: _FoldFit,
    axis_weights: Floats,
    n_rows: int,
) -> Embedding:
    """Put networks and a plain member side by side, with the axes along which their embeddings vary most."""
    additive = plain.additive
    plain_member = Ensemble.plain(plain.plain_axes, additive.effects, additive.intercept)
    ensemble = Ensemble.joined([*(trainer.network for trainer in trainers), plain_member])
    additive_weights = np.array([*(trainer.additive_weight for trainer in trainers), 1.0])
    rare_levels = None
    if additive.rare_effects.size:
        rare_levels = RareLevels(binning.rare_levels, additive.rare_effects, additive_weights)

    outputs = ensemble.outputs(binning.expanded, learning.rows.numbers[: config.SUMMARY_ROWS]).astype(
        np.float64
    )
    is_embedding = np.arange(outputs.shape[2]) < plain.plain_axes.shape[1]
    scales = np.outer(np.sqrt(axis_weights), is_embedding).ravel()
    centred = (outputs - outputs.mean(axis=0)).reshape(len(outputs), -1)[:, scales > 0] * scales[scales > 0]
    largest_first = np.linalg.eigh(centred.T @ centred)[1][:, : -STRIDE - 1 : -1]
    axes = np.zeros((len(scales), STRIDE), np.float32)
    axes[scales > 0, : largest_first.shape[1]] = largest_first * scales[scales > 0, None]
    n_axes = next(count for most, count in config.SEARCH_AXES if n_rows <= most)
    return Embedding(binning.basis, ensemble, learning.n_estimates, axes, n_axes, rare_levels)


def _in_users_terms(learning: LearningRows, sample: Dataset, model: AutomaticModel) -> AutomaticModel:
    """Give the model back the targets' units, or the user's order of the classes."""
    head = model.head
    if isinstance(head, NumberHead):
        assert head.discount
        rows, scales = learning.rows, learning.target_scales
        residuals = rows.targets - head.estimates(model.transform.estimates(rows.matrix))
        origin = sample.targets[learning.positions[0]] - scales * rows.targets[0]
        centres = origin + scales * np.average(residuals, axis=0, weights=rows.weights)
        return replace(model, head=NumberHead(head.mix, scales, Discount(head.discount.shares, centres)))
    order = np.argsort(learning.classes)
    return replace(
        model, head=replace(head, rates=head.rates[order], estimate_of_class=head.estimate_of_class[order])
    )


def _calibration(
    learning: LearningRows,
    sample: Dataset,
    folds: Sequence[Fold],
    stacker: Stacker,
    is_timed: bool,
) -> Calibration:
    """Return the held-out rows with their predictions, in the user's terms."""
    scored = np.concatenate([fold.scored for fold in folds])
    rows = sample.take(learning.positions[scored])
    if is_timed and rows.groups is None:  # so that an error is not judged by those next to it in time
        rows = replace(rows, groups=learning.groups[scored])
    predictions = stacker.predictions()
    if rows.n_classes:
        return Calibration(rows, predictions[:, np.argsort(learning.classes)])

    # Each prediction is kept within the range of the targets that its fold learned from.
    targets = learning.rows.targets
    limits = np.array(
        [(targets[fold.learned].min(axis=0), targets[fold.learned].max(axis=0)) for fold in folds]
    )
    low, high = np.repeat(limits, [len(fold.scored) for fold in folds], axis=0).swapaxes(0, 1)
    errors = (predictions + stacker.centres).clip(low, high) - targets[scored]
    # A few numbers were fitted to these very errors, which makes them a little too small.
    errors *= 1 + config.FITTED_ON_HELD_OUT / len(scored)
    return Calibration(rows, rows.targets + errors * learning.target_scales)


def _column_weights(learning: LearningRows, encoder: Encoder, model: AutomaticModel) -> Floats:
    """Return the size of each feature's part in the difference between two rows that are taken at random.

    For numbers that is the typical adjustment. For classes it is the part in how their log-odds differ.
    """
    embedding, head = model.transform, model.head
    rows = learning.rows.take(learning.rows.numbers[: 2 * config.SUMMARY_ROWS])
    origins, ends = rows.numbers, np.roll(rows.numbers, 1)
    outputs = embedding.points_and_outputs(rows.matrix)[1]
    member_estimates = outputs[..., embedding.width :]
    directions = np.zeros(outputs.shape)
    if isinstance(head, NumberHead):
        estimates = head.estimates(member_estimates)
        directions[..., embedding.width :] = np.sign(estimates[ends] - estimates[origins])[:, None] * head.mix
    elif embedding.n_estimates:
        # Stacking may give the estimates little say, so all count alike here. Half the networks have none.
        probabilities = softmax(
            member_estimates.sum(axis=1, dtype=np.float64) / ((embedding.n_members + 1) // 2)
        )
        directions[..., embedding.width :] = (probabilities[ends] - probabilities[origins])[:, None]
    else:  # with no estimates, it is the part in how far apart the networks embed them
        directions[:, :-1] = (outputs[ends] - outputs[origins])[:, :-1]
    by_feature = np.zeros((len(encoder.features), len(rows)))
    np.add.at(by_feature, encoder.owners, embedding.differences(rows.matrix, origins, ends, directions).T)
    return np.sqrt(by_feature**2 @ (rows.weights * rows.weights[ends]))
