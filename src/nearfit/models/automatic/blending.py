"""How much each style of member counts, and how sharply, chosen on the held-out rows.

Every choice is a smooth optimum, pulled towards a default, so that few rows move it little.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy.sparse
from scipy.optimize import minimize

from nearfit.arrays import Floats, Ints
from nearfit.data.dataset import Dataset
from nearfit.models.automatic.rules import ZOOMS, Adjusted, AdjustedVote, Closeness, softmax
from nearfit.models.automatic.space import LearnedSpace
from nearfit.neighbors.index import NeighborIndex
from nearfit.neighbors.neighborhood import Neighborhood
from nearfit.neighbors.rule import LocalRule

_ZOOM_SHARES = np.array([0.15, 0.4, 0.35, 0.1])
_PLAIN_SHARE = 0.15  # against 1 for a trained style
_SHARE_PULL, _MIX_PULL = 0.3, 3.0
_CELLS, _FEWEST_JUDGED = 40_000, 500  # held-out rows × classes that the choices are made on


class HeldOut(NamedTuple):
    """Rows that one fold's members never saw, with their comparables."""

    scored: Dataset
    guesses: Floats  # (row, style, guess)
    voters: Dataset
    voter_guesses: Floats
    weights: list[scipy.sparse.csr_array]  # (row, voter), for each style and zoom


def held_out(space: LearnedSpace, k: int, rows: Dataset, scored: Dataset) -> HeldOut:
    closeness = Closeness(np.ones((len(space.network.bias), len(ZOOMS))))
    voters: list = []

    def entries(hood: Neighborhood) -> tuple:
        voters[:] = hood.rows, hood.row_traits
        weights = closeness.by_member_and_zoom(hood, k)
        queries, slots = np.nonzero(weights[0])
        return hood.positions[queries], hood.voters[queries, slots], weights[:, queries, slots].T

    found = NeighborIndex(rows, space).search(scored.matrix, [LocalRule(k, closeness)], entries, scored)
    queries, columns, weights = map(np.concatenate, zip(*found))
    order = np.argsort(queries, kind="stable")
    used, columns = np.unique(columns[order], return_inverse=True)
    starts, shape = np.searchsorted(queries[order], np.arange(len(scored) + 1)), (len(scored), len(used))
    by_kind = [scipy.sparse.csr_array((part[order], columns, starts), shape) for part in weights.T]
    own, theirs = space.place(scored.matrix)[1], voters[1][used]
    at = space.n_places
    return HeldOut(
        scored, own[..., at:].astype(float), voters[0].take(used), theirs[..., at:].astype(float), by_kind
    )


class Blender:
    """The styles are those of the trained members, and then the plain one, whose guesses are the trend."""

    def __init__(self, parts: Sequence[HeldOut], aggregator: Adjusted, apart: Ints | None) -> None:
        self._scored = Dataset.joined([part.scored for part in parts])
        self._voters = Dataset.joined([part.voters for part in parts])
        self._guesses = np.concatenate([part.guesses for part in parts])
        self._voter_guesses = np.concatenate([part.voter_guesses for part in parts])
        self._weights = [_side_by_side(kind) for kind in zip(*(part.weights for part in parts))]
        self._default, self.aggregator = aggregator, aggregator
        n_styles = len(aggregator.mix)
        self._default_shares = np.outer([1] * (n_styles - 1) + [_PLAIN_SHARE], _ZOOM_SHARES)
        self.shares = self._default_shares / self._default_shares.sum()
        n_judged = max(_FEWEST_JUDGED, _CELLS // self._scored.n_outputs)
        self._judged, self._odds = slice(None, None, -(-len(self._scored) // n_judged)), np.zeros(4)
        self._mass = self._scored.weights[self._judged] / self._scored.weights.mean()
        self._redundancy = 1.0 if apart is None else self._design_effect(apart)

    def choose(self) -> None:
        fit_mix = self._fit_odds if self._scored.n_classes else self._fit_slopes
        if self._scored.n_outputs <= 2 or not self._scored.n_classes:  # many classes make a first round dear
            fit_mix()
        self._fit_shares()
        fit_mix()

    def predictions(self) -> Floats:
        return self._predicted(
            self.aggregator, self._guesses, self._tallies(self.aggregator, self._blended())
        )

    def _design_effect(self, apart: Ints) -> float:
        """Rows of one group, or one stretch of time, err alike. So many are worth one single row."""
        rows, predicted = self._scored, self.predictions()
        if rows.n_classes:
            errors = (rows.labels == 0) - predicted[:, 0]
        else:
            errors = (rows.targets - predicted).sum(axis=1)
        effect = (np.bincount(apart, errors) ** 2).sum() / (errors @ errors + 1e-12)
        return float(np.clip(effect, 1, max(1, len(rows) / 10)))

    def _blended(self) -> scipy.sparse.csr_array:
        blended = self._weights[0].copy()
        blended.data = sum(share * kind.data for share, kind in zip(self.shares.flat, self._weights))
        return blended

    def _tallies(self, aggregator: Adjusted, weights: scipy.sparse.csr_array) -> Floats:
        """All that a prediction needs of its comparables, which is linear in their weights."""
        guesses = aggregator.guesses(self._voter_guesses)
        if not isinstance(aggregator, AdjustedVote):
            return weights @ (self._voters.targets - guesses)
        if guesses.size:
            return weights @ np.hstack([self._voters.outcomes, softmax(guesses)])
        votes = weights.data, self._voters.labels[weights.indices], weights.indptr
        return scipy.sparse.csr_array(votes, (weights.shape[0], len(aggregator.rates))).toarray()

    @staticmethod
    def _predicted(aggregator: Adjusted, guesses: Floats, tallies: Floats) -> Floats:
        guesses = aggregator.guesses(guesses)
        if not isinstance(aggregator, AdjustedVote):
            return guesses + tallies
        observed, expected = np.hsplit(tallies, 2) if guesses.size else (tallies, aggregator.rates)
        return aggregator.probabilities(aggregator.odds(guesses), observed, expected)

    def _loss(self, aggregator: Adjusted, tallies: Floats) -> float:
        """Minus the log-likelihood of the judged rows."""
        judged, rows = self._judged, self._scored
        predicted = self._predicted(aggregator, self._guesses[judged], tallies)
        if rows.n_classes:
            return -self._mass @ np.log(predicted[np.arange(len(predicted)), rows.labels[judged]] + 1e-12)
        return len(predicted) / 2 * np.log(self._mass @ (predicted - rows.targets[judged]) ** 2 + 1e-9).sum()

    def _fit_shares(self) -> None:
        tallies = np.array([self._tallies(self.aggregator, kind[self._judged]) for kind in self._weights])
        n_styles = len(self.shares)

        def shares(x: Floats) -> Floats:
            """A level and a tilt towards sharpness for each style."""
            tilts = x[n_styles:, None] * np.log2(ZOOMS)
            by_zoom = softmax(np.log(_ZOOM_SHARES) + tilts)
            return softmax(np.log(self._default_shares.sum(axis=1)) + x[:n_styles])[:, None] * by_zoom

        def loss(x: Floats) -> float:
            return self._loss(self.aggregator, np.tensordot(shares(x).ravel(), tallies, 1))

        self.shares = shares(_least(loss, np.zeros(2 * n_styles), _SHARE_PULL * self._redundancy))

    def _fit_slopes(self) -> None:
        """The prediction is linear in the mix. So a trend that is exact gets all of it."""
        weights, rows, mix = self._blended(), self._scored, self._default.mix.copy()
        roots = np.sqrt(rows.weights / rows.weights.mean())
        for t in range(mix.shape[1]):
            gaps = roots[:, None] * (self._guesses[..., t] - weights @ self._voter_guesses[..., t])
            left = roots * (rows.targets[:, t] - weights @ self._voters.targets[:, t]) - gaps @ mix[:, t]
            errors = left - gaps @ np.linalg.lstsq(gaps, left)[0]
            noise = errors @ errors / (len(left) - len(mix)) if len(left) > 2 * len(mix) else 1.0
            ridge = (4 * _MIX_PULL * self._redundancy * noise + 1e-12) * np.eye(len(mix))
            mix[:, t] += np.linalg.solve(gaps.T @ gaps + ridge, left @ gaps)
        self.aggregator = replace(self._default, mix=mix.clip(-2, 3))

    def _fit_odds(self) -> None:
        default, weights = self._default, self._blended()[self._judged]
        assert isinstance(default, AdjustedVote)

        def changed(x: Floats) -> AdjustedVote:
            mix = default.mix * (1 + 2 * x[0])
            mix[-1] = default.mix[-1] + x[1]
            smoothing, sharpness = default.smoothing * np.exp(4 * x[2]), np.exp(x[3] / 2)
            return replace(default, mix=mix, smoothing=float(smoothing), sharpness=float(sharpness))

        known: dict[tuple, Floats] = {}

        def loss(x: Floats) -> float:
            aggregator, key = changed(x), tuple(x[:2]) if default.mix.size else ()
            if key not in known:
                known[key] = self._tallies(aggregator, weights)
            return self._loss(aggregator, known[key])

        self._odds = _least(loss, self._odds, _MIX_PULL * self._redundancy, reach=2)
        self.aggregator = changed(self._odds)


def _least(loss: Callable[[Floats], float], start: Floats, pull: float, reach: float = 6) -> Floats:
    options = {"maxiter": 8, "ftol": 1e-7, "gtol": 0.1, "eps": 1e-5}
    bounds = [(-reach, reach)] * len(start)
    return minimize(
        lambda x: loss(x) + pull * x @ x, start, method="L-BFGS-B", bounds=bounds, options=options
    ).x


def _side_by_side(parts: Sequence[scipy.sparse.csr_array]) -> scipy.sparse.csr_array:
    """Block-diagonal, with the entries in their order."""
    offsets = np.cumsum([0, *(part.shape[1] for part in parts)])
    columns = np.concatenate([part.indices + offset for part, offset in zip(parts, offsets)])
    starts = np.cumsum(np.concatenate([[0], *(np.diff(part.indptr) for part in parts)]))
    data = np.concatenate([part.data for part in parts])
    return scipy.sparse.csr_array((data, columns, starts), (len(starts) - 1, offsets[-1]))
