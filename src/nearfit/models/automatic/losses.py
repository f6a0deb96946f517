"""What a network minimises: the loss of predicting each row of a batch from the other rows.

Row i weighs row j by a softmax of their distance in the embedding z, as in neighbourhood components analysis:

    wᵢⱼ ∝ (row j's weight) × exp(−‖zᵢ − zⱼ‖)        and 0 if the two are of one group

Each loss gives two gradients. `by_logit` is such that wᵢⱼ × by_logitᵢⱼ is the gradient by −‖zᵢ − zⱼ‖, and
`by_estimate` is the gradient by the network's estimates. `passes.backward` carries both to the parameters.
"""

from typing import NamedTuple

import numpy as np

from nearfit.arrays import Singles
from nearfit.models.automatic import config
from nearfit.runtime.compiling import kernel
from nearfit.runtime.simd import (
    absolute,
    aligned,
    load,
    maximum,
    minimum,
    root,
    smallest,
    splat,
    store,
    summed,
    where,
)

LANES = 16  # a batch has a multiple of so many rows
_UNSEEN = np.float32(1e6)  # the distance to a row that may not be a neighbour


class Batch(NamedTuple):
    """What the losses need of some rows."""

    targets: Singles  # (row, target); for classes, their numbers
    weights: Singles  # 0 for padding
    groups: Singles  # rows with the same number are not each other's neighbours


def soft_neighbours(embedded: Singles, batch: Batch, pool_embedded: Singles, pool: Batch) -> Singles:
    """Return the weight that each row of the batch gives each row of the pool."""
    weights, scratch = aligned((2, len(embedded), len(pool_embedded)), np.float32)
    np.matmul(embedded, pool_embedded.T, out=weights)
    norms = np.einsum("ij,ij->i", embedded, embedded)
    pool_norms = np.einsum("ij,ij->i", pool_embedded, pool_embedded)
    fill_weights(norms, batch.groups, pool_norms, pool.groups, pool.weights, weights, scratch)
    return weights


class SquaredError:
    """The loss for numbers is half the log of the squared error of a batch's predictions.

    Row i is predicted as estimateᵢ + Σⱼ wᵢⱼ (targetⱼ − estimateⱼ), where wᵢⱼ is the weight of neighbour j.

    The logarithm keeps the gradient's size steady as the error falls. The estimates' own squared error is
    added, divided by the same total, which counts as a constant there.
    """

    def held_out(
        self, weights: Singles, estimates: Singles, batch: Batch, pool_estimates: Singles, pool: Batch
    ) -> float:
        errors = estimates + weights @ (pool.targets - pool_estimates) - batch.targets
        return float(batch.weights @ (errors * errors).sum(axis=1))

    def gradients(self, weights: Singles, estimates: Singles, batch: Batch) -> tuple[Singles, Singles]:
        residuals = batch.targets - estimates
        corrections = weights @ residuals
        errors = corrections - residuals
        total = batch.weights @ (errors * errors).sum(axis=1) + np.float32(1e-9)
        scales = batch.weights[:, None] / total
        errors *= scales
        by_estimate = errors - weights.T @ errors
        by_estimate -= np.float32(config.ESTIMATE_LOSS_WEIGHT) * scales * residuals
        return _by_logit(errors, corrections, residuals), by_estimate


class CorrectedOdds(NamedTuple):
    """This loss for classes is the log loss of the estimates, once the neighbours have corrected them.

    A probability is proportional to softmax(estimates) × observed votes / expected votes.
    The neighbours' classes give the observed votes, and their own softmax gives the expected ones.
    """

    smoothing: np.float32  # is added to both votes

    def held_out(
        self, weights: Singles, estimates: Singles, batch: Batch, pool_estimates: Singles, pool: Batch
    ) -> float:
        n_classes = estimates.shape[1]
        votes = weights @ np.hstack([_one_hot(pool, n_classes), _softmax(pool_estimates)])
        right = (self._corrected(_softmax(estimates), votes) * _one_hot(batch, n_classes)).sum(axis=1)
        return float(-batch.weights @ np.log(right + 1e-6))

    def gradients(self, weights: Singles, estimates: Singles, batch: Batch) -> tuple[Singles, Singles]:
        n_rows, n_classes = estimates.shape
        outcomes = _one_hot(batch, n_classes)
        priors = _softmax(estimates)
        ballots = np.hstack([outcomes, priors])
        votes = weights @ ballots
        scales = batch.weights[:, None] / n_rows
        errors = (self._corrected(priors, votes) - outcomes) * scales

        by_vote = np.hstack([errors, -errors]) / (votes + self.smoothing)
        by_log_prior = (weights.T @ by_vote[:, n_classes:]) * priors  # through the rows' expected votes
        by_estimate = errors + by_log_prior - priors * _row_sums(by_log_prior)
        by_estimate += np.float32(config.ESTIMATE_LOSS_WEIGHT) * scales * (priors - outcomes)
        return _by_logit(by_vote, votes, ballots), by_estimate

    def _corrected(self, priors: Singles, votes: Singles) -> Singles:
        observed, expected = np.hsplit(votes + self.smoothing, 2)
        corrected = priors * observed / expected
        return corrected / _row_sums(corrected)


class Vote(NamedTuple):
    """This loss for classes is the log loss of the neighbours' vote alone. More classes cost it no more."""

    smoothing: np.float32

    def held_out(
        self, weights: Singles, estimates: Singles, batch: Batch, pool_estimates: Singles, pool: Batch
    ) -> float:
        right = np.einsum("ij,ij->i", weights, (batch.targets == pool.targets.T).astype(np.float32))
        return float(-batch.weights @ np.log(right + self.smoothing) + batch.weights.sum() * self.smoothing)

    def gradients(self, weights: Singles, estimates: Singles, batch: Batch) -> tuple[Singles, Singles]:
        by_logit = (batch.targets == batch.targets.T).astype(np.float32)
        right = np.einsum("ij,ij->i", weights, by_logit)
        by_logit -= right[:, None]
        by_logit *= (-batch.weights / (right + self.smoothing) / len(right))[:, None]
        return by_logit, np.zeros_like(estimates)


Loss = SquaredError | CorrectedOdds | Vote


def _by_logit(by_mean: Singles, means: Singles, values: Singles) -> Singles:
    """Return by_meanᵢ · (valuesⱼ − meansᵢ), the softmax's gradient where `means` is `weights @ values`."""
    left = np.hstack([by_mean, -_row_sums(by_mean * means)])
    right = np.hstack([values, np.ones((len(values), 1), np.float32)])
    return left @ right.T


def _one_hot(batch: Batch, n_classes: int) -> Singles:
    return (batch.targets == np.arange(n_classes, dtype=np.float32)).astype(np.float32)


def _row_sums(values: Singles) -> Singles:
    return values @ np.ones((values.shape[1], 1), np.float32)  # quicker than `sum` along a short axis


def _softmax(logits: Singles) -> Singles:
    """Return the softmax in float32, with a floor that keeps it out of the slow denormal numbers."""
    top = np.ascontiguousarray(logits.T).max(axis=0)
    raised = np.exp(np.maximum(logits - top[:, None], -25))
    return raised / _row_sums(raised)


@kernel
def fill_weights(
    norms: Singles,
    groups: Singles,
    pool_norms: Singles,
    pool_groups: Singles,
    pool_weights: Singles,
    weights: Singles,
    over_distances: Singles,
) -> None:
    """Turn `weights` from dot products into wᵢⱼ, and fill `over_distances` with wᵢⱼ / ‖zᵢ − zⱼ‖."""
    width = weights.shape[1]
    one = splat(np.float32(1), LANES)
    for i in range(len(weights)):
        first = i * width

        # The distances. The small term keeps their gradient finite where two rows coincide.
        nearest = one * _UNSEEN
        for at in range(0, width, LANES):
            squares = load(pool_norms, at, LANES) + norms[i] - load(weights, first + at, LANES) * 2
            is_other_group = absolute(load(pool_groups, at, LANES) - groups[i]) > 0.5
            is_seen = is_other_group & (load(pool_weights, at, LANES) > 0)
            distances = where(is_seen, root(maximum(squares, one * 0) + 1e-3), one * _UNSEEN)
            store(over_distances, first + at, distances)
            nearest = minimum(nearest, distances)
        least = smallest(nearest)

        # The softmax. (1 − x/256)²⁵⁶ stands in for exp(−x), which has no vector instruction.
        total = one * 0
        for at in range(0, width, LANES):
            distances = load(over_distances, first + at, LANES)
            raised = one - minimum(distances - least, one * 25) * (1 / 256)
            for _ in range(8):
                raised = raised * raised
            raised = where(distances < _UNSEEN, raised * load(pool_weights, at, LANES), 0)
            store(weights, first + at, raised)
            total += raised
        scale = one / (summed(total) + np.float32(1e-30))
        for at in range(0, width, LANES):
            weight = load(weights, first + at, LANES) * scale
            store(weights, first + at, weight)
            store(over_distances, first + at, weight / load(over_distances, first + at, LANES))
