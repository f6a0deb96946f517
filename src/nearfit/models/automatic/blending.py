"""The best few rules for a view of the columns, and the views' shares, chosen by leave-one-out."""

from dataclasses import replace

import numpy as np

from nearfit.arrays import Floats, Ints
from nearfit.data.dataset import Dataset
from nearfit.models.automatic.curves import blended
from nearfit.neighbors.blend import as_probabilities
from nearfit.neighbors.index import NeighborIndex
from nearfit.neighbors.kernels import Tricube
from nearfit.neighbors.local import LocalCurve, ridge_weights
from nearfit.neighbors.neighborhood import Neighborhood
from nearfit.neighbors.rule import LocalRule, Mean

KS = (2, 4, 8, 16, 32, 64, 128, 256)
RIDGES = (1.0, 1e-1, 3e-2, 1e-2, 3e-3, 1e-3, 1e-4, 1e-5)
PICKS = 10
_SMALLEST_CURVE = 16
_DOUBT = 4  # standard errors: leave-one-out flatters the weighted view


def blend(
    index: NeighborIndex, curve: LocalCurve, anchors: Ints
) -> tuple[tuple[LocalRule, ...], tuple[float, ...], Floats]:
    """Rules, their shares, and the blend's (anchor, output) errors."""
    groups = index.rows.groups
    fewest_out = 1 if groups is None else int(np.unique(groups, return_counts=True)[1].min())
    ks = sorted({min(k, len(index.rows) - fewest_out) for k in KS})
    means = [LocalRule(k, Tricube(), Mean()) for k in ks]
    curves = [LocalRule(k, Tricube(), curve) for k in ks if k >= min(_SMALLEST_CURVE, ks[-1])]
    errors = _errors(index.rows, anchors, _predictions(index, means, curves, anchors))
    picked = _greedy_shares(errors.reshape(len(errors), -1))
    chosen = [(rule, share) for rule, share in zip(means, picked.tolist()) if share]
    for rule, by_ridge in zip(curves, picked[len(means) :].reshape(len(curves), -1)):
        if by_ridge.any():
            chosen.append((replace(rule, aggregator=blended(curve, by_ridge)), float(by_ridge.sum())))
    rules, shares = zip(*chosen)
    return rules, shares, np.einsum("c,cat->at", picked, errors)


def first_share(first: Floats, second: Floats) -> float:
    """From two views' errors: a half, moved towards the best share only as far as is beyond doubt."""
    gap = first - second
    gains, size = -np.einsum("at,at->a", (first + second) / 2, gap), np.einsum("at,at->", gap, gap)
    if size < 1e-18 * len(gap):
        return 0.5
    doubt = _DOUBT * gains.std() * len(gains) ** 0.5
    step = np.sign(gains.sum()) * max(0, abs(gains.sum()) - doubt) / size
    return float(np.clip(round(0.5 + step, 1), 0.1, 1))


def _predictions(
    index: NeighborIndex, means: list[LocalRule], curves: list[LocalRule], anchors: Ints
) -> Floats:
    """(candidate, anchor, output): each mean, and then each ridge of each curve."""
    fits = {rule.k: rule.aggregator for rule in curves if isinstance(rule.aggregator, LocalCurve)}
    out = np.empty((len(means) + len(curves) * len(RIDGES), len(anchors), index.rows.n_outputs))

    def predict(hood: Neighborhood) -> None:
        by_mean, by_curve = [], []
        for rule in means:
            near = hood.narrowed(rule.k)
            votes = rule.weights(near)
            by_mean.append(near.tally(votes))
            if rule.k in fits:
                by_curve += [
                    near.tally(weights) for weights in ridge_weights(near, votes, fits[rule.k].basis, RIDGES)
                ]
        out[:, hood.positions] = by_mean + by_curve

    own = index.rows.take(anchors)
    index.search(own.matrix, means + curves, predict, own)
    return out


def _errors(sample: Dataset, anchors: Ints, predictions: Floats) -> Floats:
    """In place. Their sum of squares is the weighted loss, in which all targets count alike."""
    actual, scale = sample.take(anchors).outcomes, np.sqrt(sample.weights[anchors, None])
    if sample.n_classes:
        for votes in predictions:  # one at a time, as thousands of classes make them large
            votes[:] = as_probabilities(votes)
    else:
        predictions.clip(sample.targets.min(axis=0), sample.targets.max(axis=0), out=predictions)
        spread = sample.targets.std(axis=0)
        scale = scale / np.where(spread > 0, spread, np.inf)
    predictions -= actual
    predictions *= scale
    return predictions


def _greedy_shares(errors: Floats) -> Floats:
    """Each pick is the candidate that most improves the mean of those so far. It may be picked again."""
    products, counts = np.einsum("ae,be->ab", errors, errors), np.zeros(len(errors))
    rounding = 1e-9 * products.diagonal().min() + 1e-18 * errors.shape[1]
    for _ in range(PICKS):
        losses = 2 * (products * counts).sum(axis=1) + products.diagonal()
        counts[np.argmax(losses <= losses.min() + rounding)] += 1
    return counts / PICKS
