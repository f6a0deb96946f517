"""Fitting the automatic model, from the additive model to the held-out predictions."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nearfit.arrays import Floats, Ints
from nearfit.data.dataset import Dataset
from nearfit.data.encoder import Encoder
from nearfit.data.encoder_fitting import class_totals
from nearfit.data.splitter import Splitter
from nearfit.models.automatic import config
from nearfit.models.automatic.additive import fit_trends
from nearfit.models.automatic.inputs import inputs_of, principal_axes
from nearfit.models.automatic.model import (
    INVERSE_TEMPERATURES,
    AutomaticModel,
    ClassHead,
    NumberHead,
    softmax,
)
from nearfit.models.automatic.network import HIDDEN, Embedding, Ensemble
from nearfit.models.automatic.rows import Fold, LearningRows, folds_of
from nearfit.models.automatic.sparse import STRIDE
from nearfit.models.automatic.spread import by_errors
from nearfit.models.automatic.stacking import Stacker, held_out
from nearfit.models.automatic.trainer import Trainer, output_count, vote_smoothing
from nearfit.models.automatic.training import train
from nearfit.models.conformal import Calibration
from nearfit.models.textbook import TextbookMethod
from nearfit.neighbors.method import Method
from nearfit.neighbors.metrics import Euclidean
from nearfit.neighbors.rules import LocalRule
from nearfit.neighbors.transform import ScaledTransform
from nearfit.runtime.threads import blas_threads_for, each


def fit_automatic(encoder: Encoder, splitter: Splitter) -> tuple[Method, Floats, Calibration | None]:
    """Return the model, how much each feature counts, and predictions for rows that it did not learn from."""
    source, width = splitter.tame, splitter.source.example.matrix.shape[1]
    sample = source.sample(
        min(config.MOST_ROWS, max(config.FEWEST_SAMPLED, config.MOST_CELLS // max(width, 1)))
    )
    learning = LearningRows(sample, encoder)
    unscaled = ScaledTransform(Euclidean(), np.zeros(width), np.zeros(width), sample.n_levels)
    if not learning.basis.n_bins:  # no column tells the rows apart, so all of them tie
        limits = splitter.tame.range_of(lambda rows: rows.targets)
        return TextbookMethod(unscaled, LocalRule(1), limits), np.zeros(len(encoder.features)), None
    with blas_threads_for(0):  # so that its sums do not depend on the number of threads
        learner = _Learner(learning, splitter)
        model = learner.model()
        weights = _column_weights(learning, encoder, model)
    scored, predictions = sample.take(learning.positions[learner.scored]), learner.stacker.predictions()
    if sample.n_classes:
        model = _for_classes(np.argsort(learning.classes), model)
        predictions = predictions[:, np.argsort(learning.classes)]
    else:
        model = replace(model, head=NumberHead(model.head.mix, learning.units))
        predictions = scored.targets + (predictions - learning.rows.targets[learner.scored]) * learning.units
        predictions = predictions.clip(sample.targets.min(axis=0), sample.targets.max(axis=0))
    if len(splitter.cutoffs) and scored.groups is None:  # so that an error is not judged by those next door
        scored = replace(scored, groups=learning.groups[learner.scored])
    by_place = unscaled if sample.n_classes else by_errors(unscaled, scored, predictions)
    return model.for_rows(splitter), weights, Calibration(scored, predictions, by_place)


class _Learner:
    def __init__(self, learning: LearningRows, splitter: Splitter) -> None:
        self.learning, self._source = learning, splitter.source
        rows, n_in_all = learning.rows, len(splitter.source)
        self.k = config.COMPARABLES_FOR_CLASSES if rows.n_classes else config.COMPARABLES_FOR_NUMBERS
        self._cells = cells = learning.basis.expand(rows.matrix)
        self._folds = folds = folds_of(learning, splitter.cutoffs, n_in_all)
        self._trends = fit_trends(learning, cells, folds)
        n_outputs = output_count(learning.n_estimates)
        plain = inputs_of(learning, cells, np.zeros((learning.basis.n_bins, 0)), config.PLAIN)
        self._plain = principal_axes(plain, cells, n_outputs, n_outputs - learning.n_estimates)
        can_train = len(rows) >= config.FEWEST_TO_TRAIN and np.ptp(rows.targets, axis=0).any()
        self._styles = [
            [
                Trainer(
                    learning,
                    cells,
                    fold,
                    trend,
                    inputs_of(learning, cells, trend[:-1], style),
                    style,
                    2 * i + s,
                )
                for i, (fold, trend) in enumerate(zip(folds, self._trends))
            ]
            for s, style in enumerate((config.FINE, config.COARSE) if can_train else ())
        ]
        if can_train:
            train(self._styles, n_in_all, len(learning.basis.columns))
        self._networks = [[member.network for member in members] for members in self._styles]
        scoring = [i for i, fold in enumerate(folds) if len(fold.scored)]
        self.scored = np.concatenate([fold.scored for fold in folds])
        head = self._default_head()
        shares = np.ones((len(head.mix), len(INVERSE_TEMPERATURES)))
        parts = each(
            lambda i: held_out(
                AutomaticModel(self._space([i], i), self.k, shares, head), *self._trial(folds[i])
            ),
            scoring,
        )
        groups = None if rows.groups is None and rows.times is None else learning.groups[self.scored]
        self.stacker = Stacker(parts, head, groups)
        self.stacker.choose()

    def model(self) -> AutomaticModel:
        kept, stacker = [i for i, fold in enumerate(self._folds) if fold.is_kept], self.stacker
        counts = np.array([len(kept)] * len(self._styles) + [1])
        shares, mix = (
            np.repeat(by_style / counts[:, None], counts, axis=0)
            for by_style in (stacker.shares, stacker.head.mix)
        )
        return AutomaticModel(
            self._space(kept, -1, shares.sum(axis=1)), self.k, shares, replace(stacker.head, mix=mix)
        )

    def _space(self, folds: Sequence[int], trend: int, shares: Floats | None = None) -> Embedding:
        members = [networks[i] for networks in self._networks for i in folds]
        network = Ensemble.joined([*members, _plain_network(self._plain, self._trends[trend])])
        traits = network.outputs(self._cells, self.learning.rows.numbers[: config.SUMMARY_ROWS]).astype(
            np.float64
        )
        shares = (
            np.array([0.5] * len(members) + [0.02])
            if shares is None
            else shares * np.r_[np.ones(len(shares) - 1), config.PLAIN_AXES_DISCOUNT]
        )
        sizes = np.outer(np.sqrt(shares), np.arange(traits.shape[2]) < self._plain.shape[1]).ravel()
        places = (traits - traits.mean(axis=0)).reshape(len(traits), -1) * sizes
        axes = np.linalg.eigh(places.T @ places)[1][:, : -STRIDE - 1 : -1] * sizes[:, None]
        n_axes = next(count for most, count in config.SEARCH_AXES if len(self._source) <= most)
        return Embedding(
            self.learning.basis,
            network,
            self.learning.n_estimates,
            np.ascontiguousarray(axes, np.float32),
            n_axes,
        )

    def _trial(self, fold: Fold) -> tuple[Dataset, Dataset]:
        rows = self.learning.rows
        scored = rows.take(fold.scored)
        if rows.times is None or rows.times[fold.learned].max() >= rows.times[fold.scored].min():
            return rows, scored
        earlier, matrix, at = rows.take(fold.learned), scored.matrix.copy(), self.learning.basis.n_numbers
        matrix[:, :at] = matrix[:, :at].clip(
            earlier.matrix[:, :at].min(axis=0), earlier.matrix[:, :at].max(axis=0)
        )
        return earlier, replace(scored, matrix=matrix)

    def _default_head(self) -> NumberHead | ClassHead:
        learning = self.learning
        guessing = np.array([members[0].has_estimates for members in self._styles] + [False])
        by_style = guessing / max(len(self._styles), 1) if guessing.any() else np.eye(len(guessing))[-1]
        mix = np.outer(by_style, np.ones(learning.n_estimates))
        if not learning.rows.n_classes:
            return NumberHead(mix, np.ones(learning.n_estimates))
        totals = class_totals(self._source)[learning.classes]
        rates = (totals / totals.max()).astype(np.float32).astype(np.float64)
        return ClassHead(mix, rates / rates.sum(), vote_smoothing(len(rates)), 1.0, 0.2 / len(learning.rows))


def _plain_network(places: Floats, trend: Floats) -> Ensemble:
    table = np.hstack([np.zeros((len(places), HIDDEN)), places, trend[:-1]]).astype(np.float32)
    bias = np.r_[np.zeros(HIDDEN + places.shape[1]), trend[-1]].astype(np.float32)
    return Ensemble(table[:, None], bias[None], np.zeros((1, HIDDEN, len(bias) - HIDDEN), np.float32))


def _for_classes(order: Ints, model: AutomaticModel) -> AutomaticModel:
    assert isinstance(model.head, ClassHead)
    model = replace(model, head=replace(model.head, rates=model.head.rates[order]))
    space = model.transform
    if not space.n_estimates:
        return model
    arrays = (
        np.concatenate([a[..., : -len(order)], a[..., -len(order) :][..., order]], -1) for a in space.ensemble
    )
    return replace(model, transform=replace(space, ensemble=Ensemble(*map(np.ascontiguousarray, arrays))))


def _column_weights(learning: LearningRows, encoder: Encoder, model: AutomaticModel) -> Floats:
    space, head = model.transform, model.head
    rows = learning.rows.take(learning.rows.numbers[: 2 * config.SUMMARY_ROWS])
    origins, ends = rows.numbers, np.roll(rows.numbers, 1)
    traits, at = space.points_and_outputs(rows.matrix)[1], space.width
    guesses, directions = head.estimates(traits[..., at:]), np.zeros(traits.shape)
    if not rows.n_classes:
        directions[..., at:] = np.sign(guesses[ends] - guesses[origins])[:, None] * head.mix
    elif at == traits.shape[2]:
        directions[:, :-1] = (traits[ends] - traits[origins])[:, :-1]
    else:
        mix = np.ones_like(head.mix)
        odds = softmax(replace(head, mix=mix).estimates(traits[..., at:]) / max(1, (len(mix) + 1) // 2))
        directions[..., at:] = (odds[ends] - odds[origins])[:, None]
    by_feature = np.zeros((len(encoder.features), len(rows)))
    np.add.at(by_feature, encoder.owners, space.differences(rows.matrix, origins, ends, directions).T)
    return np.sqrt(by_feature**2 @ (rows.weights * rows.weights[ends]))
