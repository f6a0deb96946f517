"""One learned weight for each source column.

The log-weights t minimise log(soft leave-one-out loss) + (5 / n) Σ (t − mean t)², in which each anchor row
is predicted by its 64 neighbours, weighed by a smooth function of their distance.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearfit.arrays import Floats, Ints
from nearfit.data.dataset import Dataset
from nearfit.data.folds import by_first_appearance
from nearfit.neighbors.transform import Transform
from nearfit.runtime.compiling import kernel
from nearfit.runtime.simd import aligned, load, multiply_add, smallest, splat, store, summed, where
from nearfit.runtime.threads import in_chunks
from nearfit.search.searcher import Searcher
from nearfit.search.space import NO_ROW

Singles = NDArray[np.float32]

NEIGHBORS = 64
ROUNDS, STEPS, RATE = 4, 15, 0.15  # neighbours are found afresh in each round
PENALTY = 5.0
_BLOCK = 250  # anchors; fixed, so that the sums do not depend on the number of threads
_LARGEST_GAP = 1e6  # keeps an outlier's squared difference within float32


class _Pairs(NamedTuple):
    """Anchors and their neighbours, with a neighbour in each lane."""

    gaps: Singles  # (anchor, feature, neighbour): squared differences
    mass: Singles  # (anchor, neighbour); 0 where there is no neighbour
    targets: Singles  # (anchor, target, neighbour); for classes, their numbers
    actual: Singles  # (anchor, target)
    row_weights: Singles


def learn_stretches(sample: Dataset, axes: Transform, owners: Ints, anchors: Ints) -> Floats:
    """A factor for each column of the matrix, by Adam. Columns with equal `owners` share it."""
    owners = by_first_appearance(owners)
    logs, temperature = np.zeros(owners.max() + 1), 0.0
    is_used = np.bincount(owners, axes.scale > 0) > 0
    mean, square = np.zeros_like(logs), np.zeros_like(logs)
    for round_ in range(ROUNDS):
        pairs = _find_pairs(sample, axes, np.exp(logs)[owners], owners, anchors)
        temperature = temperature or _first_temperature(pairs)
        blocks = [
            _Pairs(*(part[at : at + _BLOCK] for part in pairs)) for at in range(0, len(anchors), _BLOCK)
        ]
        for step in range(round_ * STEPS + 1, (round_ + 1) * STEPS + 1):
            gradient = _log_loss_gradient(blocks, np.exp(2 * logs) / temperature, sample.n_classes)
            gradient += 2 * PENALTY / len(anchors) * (logs - logs[is_used].mean()) * is_used
            mean, square = 0.9 * mean + 0.1 * gradient, 0.999 * square + 0.001 * gradient**2
            logs -= RATE * mean / (1 - 0.9**step) / (np.sqrt(square / (1 - 0.999**step)) + 1e-8)
    logs[~is_used] = logs[is_used].mean()  # constant here, but perhaps not in rows beyond the caps
    return np.exp(logs - logs.max())[owners]


def _find_pairs(sample: Dataset, axes: Transform, stretches: Floats, owners: Ints, anchors: Ints) -> _Pairs:
    plain, stretched = axes, replace(axes, scale=axes.scale * stretches)
    groups = np.arange(len(sample), dtype=np.int32) if sample.group_codes is None else sample.group_codes
    rows = np.full((len(anchors), NEIGHBORS), NO_ROW)
    k = min(NEIGHBORS, len(sample))
    rows[:, :k] = Searcher(sample.matrix, stretched.norm, groups).nearest(
        sample.matrix[anchors], k, groups[anchors]
    )[1]
    is_there = rows != NO_ROW
    rows = np.where(is_there, rows, rows[:, :1])
    gaps = aligned((len(anchors), owners.max() + 1, NEIGHBORS), np.float32)

    def fill(start: int, stop: int) -> None:
        gaps[start:stop] = 0
        found = anchors[start:stop], rows[start:stop], plain.norm.scale, plain.n_numbers, owners
        _fill_gaps(sample.matrix, *found, gaps[start:stop])

    in_chunks(fill, len(anchors), 2 * NEIGHBORS * len(owners))
    targets = sample.targets if sample.n_classes else _standardised(sample.targets)
    arrays = (
        sample.weights[rows] * is_there,
        targets[rows].transpose(0, 2, 1),
        targets[anchors],
        sample.weights[anchors],
    )
    return _Pairs(gaps, *(np.ascontiguousarray(array, np.float32) for array in arrays))


def _standardised(targets: Floats) -> Floats:
    spread = targets.std(axis=0)
    return (targets - targets.mean(axis=0)) / np.where(spread > 0, spread, 1)


def _first_temperature(pairs: _Pairs) -> float:
    """The squared distance over which weight falls by e at the start, so that about ten neighbours count."""
    distances = pairs.gaps.sum(axis=1)
    spans = distances[:, [10, -1]] - distances[:, :1]
    return next((float(span) for span in (*np.median(spans, axis=0), spans.mean()) if span > 1e-12), 1.0)


def _log_loss_gradient(blocks: list[_Pairs], squares: Floats, n_classes: int) -> Floats:
    """With respect to the log-weights, given the squared weights."""
    sums, singles = np.zeros((len(blocks), len(squares), NEIGHBORS), np.float32), squares.astype(np.float32)
    losses = np.zeros(len(blocks))

    def run(start: int, stop: int) -> None:
        votes, lanes = np.zeros(n_classes, np.float32), np.empty(NEIGHBORS, np.float32)
        for i in range(start, stop):
            losses[i] = _add_gradients(blocks[i], singles, sums[i], votes, lanes)

    in_chunks(run, len(blocks), _BLOCK * 10 * len(squares))
    return 2 * squares * sums.sum(axis=(0, 2), dtype=np.float64) / (losses.sum() + 1e-6)


@kernel
def _fill_gaps(
    matrix: Floats, anchors: Ints, rows: Ints, scale: Floats, n_numbers: int, owners: Ints, gaps: Singles
) -> None:
    for a in range(len(anchors)):
        for lane in range(NEIGHBORS):
            anchor, neighbor = matrix[anchors[a]], matrix[rows[a, lane]]
            for j in range(len(scale)):
                difference = neighbor[j] - anchor[j]
                difference = (difference if j < n_numbers else 1.0 * (difference != 0)) * scale[j]
                gaps[a, np.uint64(owners[j]), lane] += np.float32(min(difference * difference, _LARGEST_GAP))


@kernel
def _add_gradients(pairs: _Pairs, squares: Singles, sums: Singles, votes: Singles, lanes: Singles) -> float:
    """Return the loss, and add its derivative by each squared weight to `sums`."""
    n_features, n_targets, loss = len(squares), pairs.actual.shape[1], 0.0
    one = splat(np.float32(1), NEIGHBORS)
    for a in range(len(pairs.mass)):
        distances = one * 0
        for j in range(n_features):
            distances = multiply_add(load(pairs.gaps[a], j * NEIGHBORS, NEIGHBORS), squares[j], distances)
        # (1 + x/8)⁻⁸ stands in for exp(−x), which has no vector instruction.
        base = one / ((distances - smallest(distances)) * 0.125 + 1)
        soft = where(base > 1e-3, base * base, 0)
        soft = (soft * soft) * (soft * soft) * load(pairs.mass[a], 0, NEIGHBORS)
        soft /= summed(soft) + 1e-30
        pull = one * 0  # half the loss's derivative by each neighbour's share
        if len(votes):
            labels, truth = pairs.targets[a, 0], int(pairs.actual[a, 0])
            store(lanes, 0, soft)
            for lane in range(NEIGHBORS):
                votes[np.uint32(labels[lane])] += lanes[lane]
            votes[truth] -= 1
            error = -votes[truth]
            for lane in range(NEIGHBORS):
                lanes[lane] = votes[np.uint32(labels[lane])]
            for lane in range(NEIGHBORS):
                votes[np.uint32(labels[lane])] = 0
            votes[truth] = 0
            pull = load(lanes, 0, NEIGHBORS)
            loss += pairs.row_weights[a] * (summed(pull * soft) + error)
        else:
            for t in range(n_targets):
                targets = load(pairs.targets[a], t * NEIGHBORS, NEIGHBORS)
                error = summed(soft * targets) - pairs.actual[a, t]
                pull = multiply_add(targets, error, pull)
                loss += pairs.row_weights[a] * error * error
        slope = (pull - summed(pull * soft)) * soft * base * (-2 * pairs.row_weights[a])
        # Distances count from the nearest. Without its part, a gap that all neighbours share would pull.
        nearest = where(base >= 1.0, one, 0)
        slope -= nearest * (summed(slope) / summed(nearest))
        for j in range(n_features):
            at = j * NEIGHBORS
            store(
                sums, at, multiply_add(load(pairs.gaps[a], at, NEIGHBORS), slope, load(sums, at, NEIGHBORS))
            )
    return loss
