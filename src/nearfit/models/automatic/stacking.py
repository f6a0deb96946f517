"""Stacking: how much each style of member counts, and at what temperatures, chosen on the held-out rows.

Each fold's members predict the rows that they never saw. A prediction is linear in the comparables' weights,
so those are found once for each style and temperature, and only mixed afterwards. Every choice minimises

    minus the held-out log-likelihood + penalty × (its distance from a default)²

which is smooth, so that one row more or less moves it little.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy.sparse
from scipy.optimize import minimize

from nearfit.arrays import Floats, Ints
from nearfit.data.dataset import Dataset
from nearfit.models.automatic import config
from nearfit.models.automatic.heads import ClassHead, NumberHead, softmax
from nearfit.models.automatic.model import INVERSE_TEMPERATURES, AutomaticModel
from nearfit.models.automatic.network import Map
from nearfit.models.automatic.rows import Fold, LearningRows
from nearfit.neighbors.index import NeighborIndex
from nearfit.neighbors.neighborhood import Neighborhood

AnyHead = NumberHead | ClassHead
_ALTERNATIONS = 3


class HeldOut(NamedTuple):
    """Rows that one fold's members never saw, with their comparables.

    Numbers are without their trend, and they and their estimates are measured from their means over the
    fold's training rows. So the residuals of every fold have mean 0.
    """

    offsets: Floats  # what was taken from the scored rows' targets
    scored: Dataset
    estimates: Floats  # (row, style, estimate)
    voters: Dataset
    voter_estimates: Floats
    weights: list[scipy.sparse.csr_array]  # (row, voter), for each style and temperature


class FoldModel:
    """One fold's members as a model, with the rows to predict and the rows that may be their comparables."""

    def __init__(self, model: AutomaticModel, learning: LearningRows, fold: Fold) -> None:
        self.model = model
        rows, embedding = learning.rows, model.transform
        offsets = embedding.trend.at(rows.matrix) if embedding.trend else np.zeros(rows.targets.shape)
        self._mean_estimates: Floats | float = 0.0
        if not rows.n_classes:
            some = fold.learned[: config.CENTRING_ROWS]
            offsets += np.average((rows.targets - offsets)[some], axis=0, weights=rows.weights[some])
            self._mean_estimates = np.average(
                embedding.estimates(rows.matrix[some]), axis=0, weights=rows.weights[some]
            )
        self._offsets = offsets[fold.scored]
        self._rows = replace(rows, targets=rows.targets - offsets)
        self._scored = self._rows.take(fold.scored)

        if rows.times is not None and rows.times[fold.learned].max() < rows.times[fold.scored].min():
            # A model holds a value past its training rows at their edge, but the knots here reach further.
            self._rows = self._rows.take(fold.learned)
            known = self._rows.matrix[:, : learning.n_numbers]
            numbers = self._scored.matrix[:, : learning.n_numbers]
            is_clipped = learning.is_predictor[: learning.n_numbers]
            self._queries = self._scored.matrix.copy()
            self._queries[:, : learning.n_numbers] = np.where(
                is_clipped, numbers.clip(known.min(axis=0), known.max(axis=0)), numbers
            )
        else:
            self._queries = self._scored.matrix
        self._estimates = embedding.estimates(self._queries) - self._mean_estimates

    def held_out(self, on_map: Map | None) -> HeldOut:
        """Find the scored rows' comparables, each without itself and its group."""
        model = replace(self.model, transform=replace(self.model.transform, map=on_map))
        searched: list = []

        def entries(hood: Neighborhood) -> tuple:
            searched[:] = hood.rows, hood.row_outputs
            weights = model.weights_by_member(hood)
            queries, slots = np.nonzero(weights[0])
            return hood.positions[queries], hood.voters[queries, slots], weights[:, queries, slots].T

        found = NeighborIndex(self._rows, model.transform).search(
            self._queries, model.reach, entries, self._scored
        )
        queries, positions, weights = map(np.concatenate, zip(*found))
        order = np.argsort(queries, kind="stable")
        used, columns = np.unique(positions[order], return_inverse=True)
        starts = np.searchsorted(queries[order], np.arange(len(self._scored) + 1))
        shape = (len(self._scored), len(used))
        matrices = [scipy.sparse.csr_array((part[order], columns, starts), shape) for part in weights.T]

        voters, outputs = searched
        voter_estimates = outputs[used][..., model.transform.width :].astype(float) - self._mean_estimates
        return HeldOut(
            self._offsets, self._scored, self._estimates, voters.take(used), voter_estimates, matrices
        )


class Stacker:
    """The choice of `shares` and `head`. The styles are the trained ones, and then the plain member."""

    def __init__(self, parts: Sequence[HeldOut], default: AnyHead, groups: Ints | None) -> None:
        self._scored = Dataset.joined([part.scored for part in parts])
        self._voters = Dataset.joined([part.voters for part in parts])
        self.offsets = np.concatenate([part.offsets for part in parts])
        self._estimates = np.concatenate([part.estimates for part in parts])
        self._voter_estimates = np.concatenate([part.voter_estimates for part in parts])
        self._weights = [_block_diagonal(matrices) for matrices in zip(*(part.weights for part in parts))]

        self._default = default
        self.head = default
        by_style = [1] * (len(default.mix) - 1) + [config.PLAIN_SHARE]
        self._default_shares = np.outer(by_style, config.TEMPERATURE_SHARES)
        self.shares = self._default_shares / self._default_shares.sum()
        self._class_settings = np.zeros(4)

        n_judged = max(config.FEWEST_STACKED, config.STACKING_CELLS // self._scored.n_outputs)
        self._judged = slice(None, None, -(-len(self._scored) // n_judged))
        self._row_weights = self._scored.weights[self._judged] / self._scored.weights.mean()
        self._design_effect = 1.0 if groups is None else self._measure_design_effect(groups)

    def choose(self) -> None:
        """Fit the head, then the shares, and then the head again."""
        if self._scored.n_classes <= 2:  # many classes make a first round dear
            self._fit_head()
        self._fit_shares()
        self._fit_head()

    def rough_loss(self) -> float:
        """Return minus the log-likelihood with the default shares, for comparing one search with another."""
        self._fit_head()
        tallies = self._tallies(self.head, self._mixed_weights()[self._judged])
        return self._loss(self.head, tallies) / self._design_effect

    @property
    def n_independent(self) -> float:
        """The number of independent rows that the losses are worth."""
        return len(self._row_weights) / self._design_effect

    def predictions(self) -> Floats:
        """Return the prediction for each held-out row, less its entry of `offsets`."""
        tallies = self._tallies(self.head, self._mixed_weights())
        return self._predicted(self.head, self._estimates, tallies)

    def _measure_design_effect(self, groups: Ints) -> float:
        """Return how many rows are worth one independent row, given that the rows of a group err alike."""
        rows, predicted = self._scored, self.predictions()
        if rows.n_classes:
            errors = (rows.labels == 0) - predicted[:, 0]
        else:
            errors = (rows.targets - predicted).sum(axis=1)
        effect = (np.bincount(groups, errors) ** 2).sum() / (errors @ errors + 1e-12)
        return float(np.clip(effect, 1, max(1, len(rows) / 10)))

    def _mixed_weights(self) -> scipy.sparse.csr_array:
        mixed = self._weights[0].copy()
        mixed.data = sum(share * matrix.data for share, matrix in zip(self.shares.flat, self._weights))
        return mixed

    def _tallies(self, head: AnyHead, weights: scipy.sparse.csr_array) -> Floats:
        """Return the comparables' observed and then expected values, side by side."""
        voters = self._voters
        if voters.n_classes:
            votes = weights.data, voters.labels[weights.indices], weights.indptr
            observed = scipy.sparse.csr_array(votes, (weights.shape[0], voters.n_classes)).toarray()
        else:
            observed = weights @ voters.targets
        return np.hstack([observed, weights @ head.tallied(head.estimates(self._voter_estimates))])

    def _predicted(self, head: AnyHead, member_estimates: Floats, tallies: Floats) -> Floats:
        observed, expected = np.hsplit(tallies, [self._scored.n_outputs])
        return head.predict(head.estimates(member_estimates), observed, expected)

    def _loss(self, head: AnyHead, tallies: Floats) -> float:
        """Return minus the log-likelihood of the judged rows."""
        judged, rows = self._judged, self._scored
        predicted = self._predicted(head, self._estimates[judged], tallies)
        if rows.n_classes:
            right = predicted[np.arange(len(predicted)), rows.labels[judged]]
            return -self._row_weights @ np.log(right + 1e-12)
        squares = self._row_weights @ (predicted - rows.targets[judged]) ** 2
        return len(predicted) / 2 * np.log(squares + 1e-9).sum()

    def _fit_shares(self) -> None:
        tallies = np.array([self._tallies(self.head, matrix[self._judged]) for matrix in self._weights])
        n_styles = len(self.shares)

        def shares(x: Floats) -> Floats:
            """Give each style a level, and a tilt towards the lower temperatures."""
            levels, tilts = x[:n_styles], x[n_styles:]
            by_style = softmax(np.log(self._default_shares.sum(axis=1)) + levels)
            by_temperature = softmax(
                np.log(config.TEMPERATURE_SHARES) + tilts[:, None] * np.log2(INVERSE_TEMPERATURES)
            )
            return by_style[:, None] * by_temperature

        def loss(x: Floats) -> float:
            return self._loss(self.head, np.tensordot(shares(x).ravel(), tallies, 1))

        self.shares = shares(
            _minimised(loss, np.zeros(2 * n_styles), config.SHARE_PENALTY * self._design_effect)
        )

    def _fit_head(self) -> None:
        if self._scored.n_classes:
            self._fit_class_head()
        else:
            self._fit_number_head()

    def _fit_number_head(self) -> None:
        """Fit the mix and the discount in turn, by ridge regression: the prediction is linear in each."""
        weights, rows, default = self._mixed_weights(), self._scored, self._default
        assert isinstance(default, NumberHead) and default.discount
        mix, discounts = default.mix.copy(), default.discount.shares.copy()
        roots = np.sqrt(rows.weights / rows.weights.mean())[:, None]
        for t in range(mix.shape[1]):
            targets = roots * rows.targets[:, [t]]
            estimates = roots * self._estimates[..., t]
            observed = roots * (weights @ self._voters.targets[:, [t]])
            expected = roots * (weights @ self._voter_estimates[..., t])
            for _ in range(_ALTERNATIONS):
                kept = 1 - discounts[t]
                mix[:, t] = self._ridge(
                    estimates - kept * expected,
                    targets - kept * observed,
                    default.mix[:, t],
                    config.MIX_PENALTY,
                )
                corrections = observed - expected @ mix[:, [t]]
                left = targets - estimates @ mix[:, [t]]
                kept = self._ridge(corrections, left, np.ones(1), config.DISCOUNT_PENALTY)[0]
                discounts[t] = np.clip(1 - kept, 0, 1)
        self.head = replace(
            default, mix=mix.clip(-2, 3), discount=default.discount._replace(shares=discounts)
        )

    def _ridge(self, terms: Floats, targets: Floats, default: Floats, penalty: float) -> Floats:
        """Return coefficients that are pulled towards `default`, and less so the better the terms fit."""
        left = targets[:, 0] - terms @ default
        errors = left - terms @ np.linalg.lstsq(terms, left)[0]
        n_spare = len(left) - len(default)
        noise = errors @ errors / n_spare if n_spare > len(default) else 1.0
        ridge = (4 * penalty * self._design_effect * noise + 1e-12) * np.eye(len(default))
        return default + np.linalg.solve(terms.T @ terms + ridge, left @ terms)

    def _fit_class_head(self) -> None:
        default, weights = self._default, self._mixed_weights()[self._judged]
        assert isinstance(default, ClassHead)

        def head(x: Floats) -> ClassHead:
            mix = default.mix * (1 + 2 * x[0])
            mix[-1] = default.mix[-1] + x[1]
            smoothing = default.smoothing * np.exp(4 * x[2])
            return replace(default, mix=mix, smoothing=float(smoothing), power=float(np.exp(x[3] / 2)))

        tallies_by_mix: dict[bytes, Floats] = {}

        def loss(x: Floats) -> float:
            tried = head(x)
            key = tried.mix.tobytes()
            if key not in tallies_by_mix:
                tallies_by_mix[key] = self._tallies(tried, weights)
            return self._loss(tried, tallies_by_mix[key])

        penalty = config.MIX_PENALTY * self._design_effect
        # A member whose part in the mix were negative would adjust the wrong way.
        lowest = np.array([-0.5, -default.mix[-1].max(initial=0), -2, -2])
        self._class_settings = _minimised(loss, self._class_settings, penalty, lowest, 2)
        self.head = head(self._class_settings)


def _minimised(
    loss: Callable[[Floats], float],
    start: Floats,
    penalty: float,
    lowest: Floats | float = -6,
    highest: float = 6,
) -> Floats:
    """Return the x within the bounds that roughly minimises `loss(x) + penalty × ‖x‖²`."""
    options = {"maxiter": 8, "ftol": 1e-7, "gtol": 0.1, "eps": 1e-5}
    bounds = [(low, highest) for low in np.broadcast_to(lowest, start.shape)]
    return minimize(
        lambda x: loss(x) + penalty * x @ x, start, method="L-BFGS-B", bounds=bounds, options=options
    ).x


def _block_diagonal(parts: Sequence[scipy.sparse.csr_array]) -> scipy.sparse.csr_array:
    """Join matrices along the diagonal. Unlike SciPy's own, this keeps the entries in their order."""
    offsets = np.cumsum([0, *(part.shape[1] for part in parts)])
    columns = np.concatenate([part.indices + offset for part, offset in zip(parts, offsets)])
    starts = np.cumsum(np.concatenate([[0], *(np.diff(part.indptr) for part in parts)]))
    data = np.concatenate([part.data for part in parts])
    return scipy.sparse.csr_array((data, columns, starts), (len(starts) - 1, offsets[-1]))
