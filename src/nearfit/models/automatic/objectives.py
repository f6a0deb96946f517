"""What a member minimises: the loss of predicting each row of a batch from the others, and its gradients."""

from typing import NamedTuple

import numpy as np

from nearfit.arrays import Singles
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

LANES = 16  # a pool has a multiple of so many rows
_ALONE = np.float32(0.3)  # the weight of the guesses' own loss, which keeps them fit to adjust by
_FAR = np.float32(1e6)


class Batch(NamedTuple):
    targets: Singles  # (row, target); for classes their numbers
    weights: Singles  # 0 for padding
    apart: Singles  # rows with the same number do not see each other


def soft_neighbours(
    places: Singles, batch: Batch, pool_places: Singles, pool: Batch
) -> tuple[Singles, Singles]:
    """(row, pool row): shares that fall as exp(−distance), and the same over the distance."""
    shares, pulls = aligned((2, len(places), len(pool_places)), np.float32)
    np.matmul(places, pool_places.T, out=shares)
    norms, pool_norms = (np.einsum("ij,ij->i", part, part) for part in (places, pool_places))
    soften(norms, batch.apart, pool_norms, pool.apart, pool.weights, shares, pulls)
    return shares, pulls


class SquaredError:
    """The log of the mean squared error of the adjusted mean."""

    def loss(
        self, shares: Singles, guesses: Singles, batch: Batch, pool_guesses: Singles, pool: Batch
    ) -> float:
        errors = guesses + shares @ (pool.targets - pool_guesses) - batch.targets
        return float(batch.weights @ (errors * errors).sum(axis=1))

    def gradients(self, shares: Singles, guesses: Singles, batch: Batch) -> tuple[Singles, Singles]:
        """By the logarithm of each share, over that share; and by each guess."""
        residuals = batch.targets - guesses
        local = shares @ residuals
        errors = local - residuals
        weights = batch.weights[:, None] / (batch.weights @ (errors * errors).sum(axis=1) + np.float32(1e-9))
        errors *= weights
        by_guess = errors - shares.T @ errors - _ALONE * weights * residuals
        return _by_share(errors, local, residuals), by_guess


class CorrectedOdds(NamedTuple):
    """The log loss of the guessed odds, times the neighbours' observed over their expected votes."""

    smoothing: np.float32

    def loss(
        self, shares: Singles, guesses: Singles, batch: Batch, pool_guesses: Singles, pool: Batch
    ) -> float:
        votes = shares @ np.hstack([_outcomes(pool, guesses), _softmax(pool_guesses)])
        right = (self._corrected(_softmax(guesses), votes) * _outcomes(batch, guesses)).sum(axis=1)
        return float(-batch.weights @ np.log(right + 1e-6))

    def gradients(self, shares: Singles, guesses: Singles, batch: Batch) -> tuple[Singles, Singles]:
        outcomes, odds, count = _outcomes(batch, guesses), _softmax(guesses), guesses.shape[1]
        ballots, weights = np.hstack([outcomes, odds]), batch.weights[:, None] / len(guesses)
        votes = shares @ ballots
        errors = (self._corrected(odds, votes) - outcomes) * weights
        by_vote = np.hstack([errors, -errors]) / (votes + self.smoothing)
        by_odds = (shares.T @ by_vote[:, count:]) * odds
        by_guess = errors + by_odds - odds * _sums(by_odds) + _ALONE * weights * (odds - outcomes)
        return _by_share(by_vote, votes, ballots), by_guess

    def _corrected(self, odds: Singles, votes: Singles) -> Singles:
        smoothed, count = votes + self.smoothing, odds.shape[1]
        corrected = odds * smoothed[:, :count] / smoothed[:, count:]
        return corrected / _sums(corrected)


class Vote(NamedTuple):
    """The log loss of the neighbours' vote alone, at a cost that does not grow with the classes."""

    smoothing: np.float32

    def loss(
        self, shares: Singles, guesses: Singles, batch: Batch, pool_guesses: Singles, pool: Batch
    ) -> float:
        right = np.einsum("ij,ij->i", shares, (batch.targets == pool.targets.T).astype(np.float32))
        return float(-batch.weights @ np.log(right + self.smoothing) + batch.weights.sum() * self.smoothing)

    def gradients(self, shares: Singles, guesses: Singles, batch: Batch) -> tuple[Singles, Singles]:
        agrees = (batch.targets == batch.targets.T).astype(np.float32)
        right = np.einsum("ij,ij->i", shares, agrees)
        agrees -= right[:, None]
        agrees *= (-batch.weights / (right + self.smoothing) / len(right))[:, None]
        return agrees, np.zeros_like(guesses)


Objective = SquaredError | CorrectedOdds | Vote


def _by_share(by_mean: Singles, means: Singles, values: Singles) -> Singles:
    """Where `means` is `shares @ values`, and each row's shares must add up to 1."""
    left = np.hstack([by_mean, -_sums(by_mean * means)])
    return left @ np.hstack([values, np.ones((len(values), 1), np.float32)]).T


def _outcomes(batch: Batch, guesses: Singles) -> Singles:
    return (batch.targets == np.arange(guesses.shape[1], dtype=np.float32)).astype(np.float32)


def _sums(values: Singles) -> Singles:
    return values @ np.ones((values.shape[1], 1), np.float32)  # quicker than `sum` along a short axis


def _softmax(scores: Singles) -> Singles:
    raised = np.exp(np.maximum(scores - np.ascontiguousarray(scores.T).max(axis=0)[:, None], -25))
    return raised / _sums(raised)


@kernel
def soften(
    norms: Singles,
    apart: Singles,
    pool_norms: Singles,
    pool_apart: Singles,
    mass: Singles,
    shares: Singles,
    pulls: Singles,
) -> None:
    """`shares` comes in as the dot products."""
    width, one = shares.shape[1], splat(np.float32(1), LANES)
    for i in range(len(shares)):
        first, nearest, total = i * width, one * _FAR, one * 0
        for at in range(0, width, LANES):
            squares = load(pool_norms, at, LANES) + norms[i] - load(shares, first + at, LANES) * 2
            is_seen = (absolute(load(pool_apart, at, LANES) - apart[i]) > 0.5) & (load(mass, at, LANES) > 0)
            distances = where(is_seen, root(maximum(squares, one * 0) + 1e-3), one * _FAR)
            store(pulls, first + at, distances)
            nearest = minimum(nearest, distances)
        least = smallest(nearest)
        for at in range(0, width, LANES):
            distances = load(pulls, first + at, LANES)
            # (1 − x/256)²⁵⁶ stands in for exp(−x), which has no vector instruction.
            soft = one - minimum(distances - least, one * 25) * (1 / 256)
            for _ in range(8):
                soft = soft * soft
            soft = where(distances < _FAR, soft * load(mass, at, LANES), 0)
            store(shares, first + at, soft)
            total += soft
        scale = one / (summed(total) + np.float32(1e-30))
        for at in range(0, width, LANES):
            soft = load(shares, first + at, LANES) * scale
            store(shares, first + at, soft)
            store(pulls, first + at, soft / load(pulls, first + at, LANES))
