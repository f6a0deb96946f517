"""Putting the members that the folds have learned together into an `AutomaticModel`."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from nearfit.arrays import Floats
from nearfit.data.dataset import Dataset, evenly
from nearfit.data.encoder import Encoder
from nearfit.data.places import Place
from nearfit.models.automatic import config
from nearfit.models.automatic.additive import Additive
from nearfit.models.automatic.binning import Binning
from nearfit.models.automatic.heads import Discount, NumberHead, softmax
from nearfit.models.automatic.model import AutomaticModel
from nearfit.models.automatic.network import HIDDEN, Embedding, Ensemble, Map, RareLevels
from nearfit.models.automatic.rows import Fold, LearningRows
from nearfit.models.automatic.selection import Selection
from nearfit.models.automatic.sparse import STRIDE
from nearfit.models.automatic.stacking import Stacker
from nearfit.models.automatic.trainer import Trainer
from nearfit.neighbors.index import NeighborIndex
from nearfit.neighbors.metrics import Euclidean
from nearfit.neighbors.transform import ScaledTransform, Transform
from nearfit.search.duplicates import find_copies

_SPACING_ROWS = 500


@dataclass
class FoldFit:
    """All that is learned from one fold's rows."""

    fold: Fold
    selection: Selection
    additive: Additive
    plain_axes: Floats  # the plain member's embedding, as (bin, axis)
    trainers: list[Trainer] = field(default_factory=list)  # one for each style


@dataclass(frozen=True)
class Assembly:
    """What every model of one fit shares, whichever members it has."""

    learning: LearningRows
    binning: Binning
    k: int

    def embedding(self, trainers: Sequence[Trainer], plain: FoldFit, axis_weights: Floats) -> Embedding:
        """Put networks and a plain member side by side, and find the principal axes of their embeddings."""
        learning, binning, additive = self.learning, self.binning, plain.additive
        plain_member = Ensemble.plain(plain.plain_axes, additive.effects, additive.intercept)
        ensemble = Ensemble.joined([*(trainer.network for trainer in trainers), plain_member])
        rare_levels = None
        if additive.rare_effects.size:
            rare_levels = RareLevels(binning.rare_levels, additive.rare_effects, _additive_weights(trainers))

        outputs = ensemble.outputs(binning.expanded, learning.rows.numbers[: config.SUMMARY_ROWS])
        is_embedding = np.arange(outputs.shape[2]) < plain.plain_axes.shape[1]
        scales = np.outer(np.sqrt(axis_weights), is_embedding).ravel()
        is_used = scales > 0
        scaled = outputs.reshape(len(outputs), -1)[:, is_used] * scales[is_used]
        scaled -= scaled.mean(axis=0)
        largest_first = np.linalg.eigh(scaled.T @ scaled)[1][:, : -STRIDE - 1 : -1]
        axes = np.zeros((len(scales), STRIDE), np.float32)
        axes[is_used, : largest_first.shape[1]] = largest_first * scales[is_used, None]
        return Embedding(
            binning.basis,
            ensemble,
            learning.n_estimates,
            axes,
            config.SEARCH_AXES,
            rare_levels,
            additive.trend,
        )

    def even_map_weight(self, embedding: Embedding, place: Place) -> float:
        """Return the weight at which a row's neighbours are about as far on the map as in the embedding."""
        matrix = self.learning.rows.matrix
        on_map = _spacing(place.points(matrix), ScaledTransform.plain(Euclidean(), 3))
        embedded = _spacing(embedding.points(matrix), ScaledTransform.plain(Euclidean(), embedding.n_axes))
        return embedded / (on_map or np.inf)

    def joined(self, fits: Sequence[FoldFit], stacker: Stacker, on_map: Map | None) -> AutomaticModel:
        """Join the kept networks, and the last fit's additive model. A style's networks divide its shares."""
        kept = [fit.trainers for fit in fits if fit.fold.is_kept and fit.trainers]
        trainers = [trainer for style in zip(*kept) for trainer in style]
        counts = np.array([len(kept)] * len(fits[0].trainers) + [1])
        shares = np.repeat(stacker.shares / counts[:, None], counts, axis=0)
        mix = np.repeat(stacker.head.mix / counts[:, None], counts, axis=0)
        axis_weights = shares.sum(axis=1)
        axis_weights[-1] *= config.PLAIN_AXES_DISCOUNT
        embedding = replace(self.embedding(trainers, fits[-1], axis_weights), map=on_map)

        self._share_signed_curves(embedding, fits[-1].additive, _additive_weights(trainers), mix)
        return AutomaticModel(embedding, self.k, shares, replace(stacker.head, mix=mix))

    def _share_signed_curves(
        self, embedding: Embedding, additive: Additive, weights: Floats, mix: Floats
    ) -> None:
        """Give every member the same curve for each signed column, times its additive weight, in place.

        Each fold's curve is monotone, but the mix may have negative parts, and their sum need not be.
        """
        is_signed = self.learning.directions[self.binning.basis.owners] != 0
        curves = additive.effects[is_signed]
        curves[:, weights @ mix <= 0] = 0  # or else the mix as a whole would turn them the wrong way
        first_estimate = HIDDEN + embedding.width
        embedding.ensemble.table[is_signed, :, first_estimate:] = curves[:, None] * weights[:, None]

    def in_users_terms(self, model: AutomaticModel, sample: Dataset) -> AutomaticModel:
        """Give the model back the targets' units, or the user's order of the classes."""
        learning, head = self.learning, model.head
        if not isinstance(head, NumberHead):
            order = np.argsort(learning.classes)
            head = replace(head, rates=head.rates[order], estimate_of_class=head.estimate_of_class[order])
            return replace(model, head=head)
        assert head.discount
        rows, scales = learning.rows, learning.target_scales
        residuals = rows.targets - model.estimates(rows.matrix)
        origin = sample.targets[learning.positions[0]] - scales * rows.targets[0]
        centres = origin + scales * np.average(residuals, axis=0, weights=rows.weights)
        return replace(model, head=NumberHead(head.mix, scales, Discount(head.discount.shares, centres)))

    def column_weights(self, model: AutomaticModel, encoder: Encoder) -> Floats:
        """Return the size of each feature's part in the difference between two rows that are taken at random.

        For numbers that is the typical adjustment. For classes it is the part in how their log-odds differ.
        """
        embedding = model.transform
        rows = self.learning.rows.take(self.learning.rows.numbers[: 2 * config.SUMMARY_ROWS])
        origins, ends = rows.numbers, np.roll(rows.numbers, 1)
        if isinstance(model.head, NumberHead):
            estimates = model.estimates(rows.matrix)
            parts = model.differences(
                rows.matrix, origins, ends, np.sign(estimates[ends] - estimates[origins])
            )
        else:
            outputs = embedding.points_and_outputs(rows.matrix)[1]
            directions = np.zeros(outputs.shape)
            if embedding.n_estimates:
                # Stacking may give the estimates little say, so all count alike. Half the networks have none.
                log_odds = outputs[..., embedding.width :].sum(axis=1, dtype=np.float64)
                probabilities = softmax(log_odds / ((embedding.n_members + 1) // 2))
                directions[..., embedding.width :] = (probabilities[ends] - probabilities[origins])[:, None]
            else:  # with no estimates, it is the part in how far apart the networks embed them
                directions[:, :-1] = (outputs[ends] - outputs[origins])[:, :-1]
            parts = embedding.differences(rows.matrix, origins, ends, directions)
        by_feature = np.zeros((len(encoder.features), len(rows)))
        np.add.at(by_feature, encoder.owners[encoder.is_predictor], parts.T[encoder.is_predictor])
        return np.sqrt(by_feature**2 @ (rows.weights * rows.weights[ends]))


def _additive_weights(trainers: Sequence[Trainer]) -> Floats:
    """Return how much of the additive model each member includes. The last member is the plain one."""
    return np.array([*(trainer.additive_weight for trainer in trainers), 1.0])


def _spacing(points: Floats, transform: Transform) -> float:
    """Return the median distance from a point to its `MAP_NEIGHBOURS`-th nearest, among distinct points."""
    points = np.ascontiguousarray(points)
    points = points[find_copies(points).first_rows]
    k = min(len(points), config.MAP_NEIGHBOURS + 1)
    distances, _ = NeighborIndex.of_matrix(points, transform).nearest(
        points[evenly(len(points), _SPACING_ROWS)], k
    )
    return float(np.median(distances[:, -1]))
