"""Learning the automatic model, from the trend to the held-out predictions."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nearfit.arrays import Floats, Ints
from nearfit.data.dataset import Dataset
from nearfit.data.encoder import Encoder
from nearfit.data.encoder_fitting import class_totals
from nearfit.data.splitter import Splitter
from nearfit.models.automatic.blending import Blender, held_out
from nearfit.models.automatic.canonical import CanonicalRows
from nearfit.models.automatic.folds import Fold, folds_of
from nearfit.models.automatic.limits import with_limits
from nearfit.models.automatic.member import Member, smoothing_for
from nearfit.models.automatic.member_terms import SHARP, SMOOTH
from nearfit.models.automatic.rules import Adjusted, AdjustedVote, Closeness, softmax
from nearfit.models.automatic.space import LearnedSpace, Network
from nearfit.models.automatic.sparse import STRIDE
from nearfit.models.automatic.spread import by_errors
from nearfit.models.automatic.training import plain_network, plain_places, train
from nearfit.models.automatic.trend import fit_trends
from nearfit.models.conformal import Calibration
from nearfit.neighbors.blend import Blend, View
from nearfit.neighbors.metrics import Euclidean
from nearfit.neighbors.rule import LocalRule
from nearfit.neighbors.transform import Transform
from nearfit.runtime.threads import blas_threads_for, each

LEARNING_ROWS = 128_000  # it reads no more, however many there are
K_FOR_NUMBERS, K_FOR_CLASSES = 80, 128
_LEARNING_CELLS = 2**23
_FEWEST_TO_TRAIN = 40
_SAMPLED_ROWS = 2000
_AXES = ((50_000, 24), (200_000, 12), (np.inf, 6))  # up to so many rows; fewer axes are searched faster


def learn_blend(encoder: Encoder, splitter: Splitter) -> tuple[Blend, Floats, Calibration | None]:
    """The blend, how much each feature counts, and predictions for rows that it was not learned from."""
    source, width = splitter.tame, splitter.source.example.matrix.shape[1]
    sample = source.sample(min(LEARNING_ROWS, max(10_000, _LEARNING_CELLS // max(width, 1))))
    canonical = CanonicalRows(sample, encoder)
    unscaled = Transform(Euclidean(), np.zeros(width), np.zeros(width), sample.n_levels)
    if not canonical.grid.n_slots:  # no column tells the rows apart, so all of them tie
        return (
            with_limits(Blend((View(unscaled, (LocalRule(1),)),)), splitter),
            np.zeros(len(encoder.features)),
            None,
        )
    with blas_threads_for(0):  # so that its sums do not depend on the number of threads
        learner = _Learner(canonical, unscaled, splitter)
        space, shares, aggregator = learner.model()
        weights = _column_weights(canonical, encoder, space, aggregator)
    scored, predictions = sample.take(canonical.positions[learner.scored]), learner.blender.predictions()
    if sample.n_classes:
        space, aggregator = _for_classes(np.argsort(canonical.classes), space, aggregator)
        predictions = predictions[:, np.argsort(canonical.classes)]
    else:
        predictions = (
            scored.targets + (predictions - canonical.rows.targets[learner.scored]) * canonical.units
        )
        predictions = predictions.clip(sample.targets.min(axis=0), sample.targets.max(axis=0))
    if len(splitter.cutoffs) and scored.groups is None:  # so that an error is not judged by those next door
        scored = replace(scored, groups=canonical.apart[learner.scored])
    by_place = unscaled if sample.n_classes else by_errors(unscaled, scored, predictions)
    rule = LocalRule(min(learner.k, len(splitter.source)), Closeness(shares), aggregator)
    blend = with_limits(Blend((View(space, (rule,), name="learned"),)), splitter)
    return blend, weights, Calibration(scored, predictions, by_place)


class _Learner:
    """All that it gives is for the canonical rows' targets and classes."""

    def __init__(self, canonical: CanonicalRows, unscaled: Transform, splitter: Splitter) -> None:
        self.canonical, self._unscaled, self._source = canonical, unscaled, splitter.source
        rows, n_in_all = canonical.rows, len(splitter.source)
        self.k = K_FOR_CLASSES if rows.n_classes else K_FOR_NUMBERS
        self._cells = cells = canonical.grid.cells(rows.matrix)
        self._folds = folds = folds_of(canonical, splitter.cutoffs, n_in_all)
        self._trends, self._plain = fit_trends(canonical, cells, folds), plain_places(canonical, cells)
        can_train = len(rows) >= _FEWEST_TO_TRAIN and np.ptp(rows.targets, axis=0).any()
        self._styles = [
            [
                Member(canonical, cells, fold, self._trends[i], style, 2 * i + s)
                for i, fold in enumerate(folds)
            ]
            for s, style in enumerate((SHARP, SMOOTH) if can_train else ())
        ]
        if can_train:
            train(self._styles, n_in_all)
        self._networks = [[member.network for member in members] for members in self._styles]
        scoring = [i for i, fold in enumerate(folds) if len(fold.scored)]
        self.scored = np.concatenate([fold.scored for fold in folds])
        parts = each(lambda i: held_out(self._space([i], i), self.k, *self._trial(folds[i])), scoring)
        apart = None if rows.groups is None and rows.times is None else canonical.apart[self.scored]
        self.blender = Blender(parts, self._default_aggregator(), apart)
        self.blender.choose()

    def model(self) -> tuple[LearnedSpace, Floats, Adjusted]:
        """The members of each style divide its shares among them."""
        kept, blender = [i for i, fold in enumerate(self._folds) if fold.is_kept], self.blender
        counts = np.array([len(kept)] * len(self._styles) + [1])
        shares, mix = (
            np.repeat(by_style / counts[:, None], counts, axis=0)
            for by_style in (blender.shares, blender.aggregator.mix)
        )
        return self._space(kept, -1, shares.sum(axis=1)), shares, replace(blender.aggregator, mix=mix)

    def _space(self, folds: Sequence[int], trend: int, shares: Floats | None = None) -> LearnedSpace:
        """Of these folds' members, with the axes along which their places, so weighted, vary most."""
        members = [networks[i] for networks in self._networks for i in folds]
        network = Network.joined([*members, plain_network(self._plain, self._trends[trend])])
        traits = network.traits(self._cells, self.canonical.rows.numbers[:_SAMPLED_ROWS]).astype(np.float64)
        shares = (
            np.array([0.5] * len(members) + [0.02]) if shares is None else shares * _plain_discount(shares)
        )
        sizes = np.outer(np.sqrt(shares), np.arange(traits.shape[2]) < self._plain.shape[1]).ravel()
        places = (traits - traits.mean(axis=0)).reshape(len(traits), -1) * sizes
        axes = np.linalg.eigh(places.T @ places)[1][:, : -STRIDE - 1 : -1] * sizes[:, None]
        return LearnedSpace(
            **{name: getattr(self._unscaled, name) for name in ("metric", "centre", "scale", "n_levels")},
            grid=self.canonical.grid,
            network=network,
            n_guesses=self.canonical.n_guesses,
            axes=np.ascontiguousarray(axes, np.float32),
            n_axes=next(count for most, count in _AXES if len(self._source) <= most),
        )

    def _trial(self, fold: Fold) -> tuple[Dataset, Dataset]:
        """The rows that may be comparables, and those to predict, each without itself and its group."""
        rows = self.canonical.rows
        scored = rows.take(fold.scored)
        if rows.times is None or rows.times[fold.learned].max() >= rows.times[fold.scored].min():
            return rows, scored
        # The model will hold a later date's effect at its edge, and so must its trial.
        earlier, matrix, at = rows.take(fold.learned), scored.matrix.copy(), self.canonical.grid.n_numbers
        matrix[:, :at] = matrix[:, :at].clip(
            earlier.matrix[:, :at].min(axis=0), earlier.matrix[:, :at].max(axis=0)
        )
        return earlier, replace(scored, matrix=matrix)

    def _default_aggregator(self) -> Adjusted:
        """The members that guess have equal parts, and where none does, the trend has it all."""
        canonical = self.canonical
        guessing = np.array([members[0].guesses for members in self._styles] + [False])
        by_style = guessing / max(len(self._styles), 1) if guessing.any() else np.eye(len(guessing))[-1]
        mix = np.outer(by_style, np.ones(canonical.n_guesses))
        if not canonical.rows.n_classes:
            return Adjusted(mix, canonical.units)
        totals = class_totals(self._source)[canonical.classes]
        rates = (
            (totals / totals.max()).astype(np.float32).astype(np.float64)
        )  # the same for any order of rows
        doubt = 0.2 / len(canonical.rows)
        return AdjustedVote(
            mix, np.ones(canonical.n_guesses), rates / rates.sum(), smoothing_for(len(rates)), 1.0, doubt
        )


def _plain_discount(shares: Floats) -> Floats:
    return np.r_[np.ones(len(shares) - 1), 0.2]


def _for_classes(order: Ints, space: LearnedSpace, vote: Adjusted) -> tuple[LearnedSpace, Adjusted]:
    """With the classes in this order."""
    assert isinstance(vote, AdjustedVote)
    vote = replace(vote, rates=vote.rates[order])
    if not space.n_guesses:
        return space, vote
    arrays = (
        np.concatenate([a[..., : -len(order)], a[..., -len(order) :][..., order]], -1) for a in space.network
    )
    return replace(space, network=Network(*map(np.ascontiguousarray, arrays))), vote


def _column_weights(
    canonical: CanonicalRows, encoder: Encoder, space: LearnedSpace, aggregator: Adjusted
) -> Floats:
    """The size of each feature's part in the difference between two rows that are taken at random.

    For numbers it is the typical adjustment. For classes it is the part in how far apart they are placed.
    """
    rows = canonical.rows.take(canonical.rows.numbers[: 2 * _SAMPLED_ROWS])
    origins, ends = rows.numbers, np.roll(rows.numbers, 1)
    traits, at = space.place(rows.matrix)[1], space.n_places
    guesses, directions = aggregator.guesses(traits), np.zeros(traits.shape)
    if not rows.n_classes:
        directions[..., at:] = np.sign(guesses[ends] - guesses[origins])[:, None] * aggregator.mix
    elif at == traits.shape[2]:
        directions[:, :-1] = (traits[ends] - traits[origins])[:, :-1]
    else:
        mix = np.ones_like(aggregator.mix)
        odds = softmax(replace(aggregator, mix=mix).guesses(traits) / max(1, (len(mix) + 1) // 2))
        directions[..., at:] = (odds[ends] - odds[origins])[:, None]
    by_feature = np.zeros((len(encoder.features), len(rows)))
    np.add.at(by_feature, encoder.owners, space.changes(rows.matrix, origins, ends, directions).T)
    return np.sqrt(by_feature**2 @ (rows.weights * rows.weights[ends]))
