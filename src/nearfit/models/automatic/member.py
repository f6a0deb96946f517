"""One small network, trained by Adam so that the rows which it places near each other predict each other."""

import math

import numpy as np

from nearfit.arrays import Floats, Ints, Singles
from nearfit.models.automatic.batches import batches
from nearfit.models.automatic.canonical import CanonicalRows, drawn
from nearfit.models.automatic.folds import Fold
from nearfit.models.automatic.member_terms import Style, terms_of
from nearfit.models.automatic.objectives import (
    Batch,
    CorrectedOdds,
    Objective,
    SquaredError,
    Vote,
    soft_neighbours,
)
from nearfit.models.automatic.passes import HIDDEN, Layout, Parameters, Work, backward, forward
from nearfit.models.automatic.space import Network
from nearfit.models.automatic.sparse import STRIDE, Sparse
from nearfit.runtime.compiling import kernel
from nearfit.runtime.simd import aligned

SPREAD = 3.0  # of the places at the start
_FEWEST_PLACES = 24
_RATE, _VOTE_RATE, _GATE_RATE = 0.007, 0.005, 0.03
_MOMENTUM, _MEMORY, _AVERAGING = 0.1, 0.02, 0.03  # how much of each running mean a step replaces
_OUTER_SIZE = 0.5
_POOL_ROWS, _CHECKED_ROWS = 1024, 512


def n_traits_for(n_guesses: int) -> int:
    return math.ceil((_FEWEST_PLACES + n_guesses) / STRIDE) * STRIDE


def smoothing_for(n_classes: int) -> float:
    return min(0.003, 0.03 / n_classes)


class Member:
    def __init__(
        self, canonical: CanonicalRows, cells: Sparse, fold: Fold, trend: Floats, style: Style, seed: int
    ) -> None:
        self.canonical, self.cells, self.fold, self.style, self.seed = canonical, cells, fold, style, seed
        rows, self._trend = canonical.rows, trend.astype(np.float32)
        self._terms = terms = terms_of(canonical, cells, trend[:-1], style)
        self._gate_of_term = np.arange(len(terms.columns)) if style.is_sparing else terms.columns
        self._all = Batch(
            *(np.asarray(part, np.float32) for part in (rows.targets, rows.weights, canonical.apart))
        )
        self.objective = _objective(canonical, style)
        self.guesses = not isinstance(self.objective, Vote)
        n_traits = n_traits_for(canonical.n_guesses)
        self._n_places = n_traits - canonical.n_guesses
        self._sizes = np.full(n_traits, _OUTER_SIZE, np.float32)  # by which `outer` is multiplied
        self._sizes[self._n_places :] *= self.guesses * (1 if rows.n_classes else 0.3)
        padded = np.zeros((canonical.grid.n_slots, n_traits), np.float32)
        padded[:, self._n_places :] = trend[:-1]
        self._row_trend = cells.times(padded)[:, self._n_places :] + self._trend[-1]
        inner, n_gates = (len(terms.columns), HIDDEN + n_traits), self._gate_of_term[-1] + 1
        self._shapes = inner, (HIDDEN,), (HIDDEN, n_traits), (n_gates,), (canonical.n_guesses,), (1,), (1,)
        size = sum(map(math.prod, self._shapes))
        # The parameters, their gradient, its two running means, and the parameters' running mean.
        self._state = aligned((5, math.ceil(size / STRIDE) * STRIDE), np.float32)
        self._state.fill(0)
        self._now, self._gradient = self._viewed(self._state[0]), self._viewed(self._state[1])
        is_place = (np.arange(n_traits) < self._n_places).astype(np.float32)
        rooms = terms.steps.values.copy(), aligned((canonical.grid.n_slots, inner[1]), np.float32)
        self._layout = Layout(
            cells, terms.steps, terms.steps.every_row, self._gate_of_term, self._sizes, is_place, *rooms
        )
        self._rooms: dict[int, tuple[Work, Singles]] = {}  # by the size of the batch
        self._kept, self.n_steps = self._state[4].copy(), 0
        self._start()
        self._batches = batches(canonical, fold.learned, seed, self._places)

    def train(self, until: int, most: int) -> None:
        """Up to step `until`, on a schedule of `most` steps."""
        n_slow = sum(part.size for part in self._now[:3])
        while self.n_steps < until:
            self.find_gradient(next(self._batches))
            self.n_steps = step = self.n_steps + 1
            pace = math.sqrt(1 - (1 - _MEMORY) ** step) / (1 - (1 - _MOMENTUM) ** step)
            pace *= min(1, 2 * (1.05 - step / most))
            averaging, rate = max(_AVERAGING, min(1.0, 4 / step)), _RATE if self.guesses else _VOTE_RATE
            _adam(self._state, n_slow, pace * rate, pace * _GATE_RATE, averaging)

    def held_out_loss(self) -> float:
        """Of the running mean of the parameters, summed over some of the fold's rows."""
        if not len(self.fold.scored):
            return 0.0
        network, scored = self._network(self._viewed(self._state[4])), self.fold.scored[:_CHECKED_ROWS]
        (rows, batch), (pool_rows, pool) = self._padded(scored), self._padded(self.fold.learned[:_POOL_ROWS])
        mine, theirs = (network.traits(self.cells, part)[:, 0] for part in (rows, pool_rows))
        at, centre = self._n_places, theirs.mean(axis=0)
        shares, _ = soft_neighbours((mine - centre)[:, :at], batch, (theirs - centre)[:, :at], pool)
        return self.objective.loss(shares, mine[:, at:], batch, theirs[:, at:], pool)

    def keep(self, share: float) -> None:
        """Move the parameters that the model will get this far towards their running mean."""
        self._kept += np.float32(share) * (self._state[4] - self._kept)

    @property
    def network(self) -> Network:
        return self._network(self._viewed(self._kept))

    def find_gradient(self, rows: Ints) -> None:
        now, gradient, at, (rows, batch) = self._now, self._gradient, self._n_places, self._padded(rows)
        if len(rows) not in self._rooms:
            work = Work.for_batch(len(rows), len(self._sizes))
            self._rooms[len(rows)] = work, np.zeros_like(work.traits)
        (work, by_trait), trend = self._rooms[len(rows)], self._row_trend[rows]
        forward(self._layout, now, rows, batch.apart, batch.weights, work)
        guesses = work.traits[:, at:] + now.trust * trend + now.guess_bias
        by_share, by_guess = self.objective.gradients(work.shares, guesses, batch)
        by_trait[:, at:], gradient.guess_bias[:] = by_guess, by_guess.sum(axis=0)
        gradient.trust[:] = (by_guess * trend).sum()
        gradient.gates[:] = np.tanh(20 * now.gates) / len(self.fold.learned) if self.style.is_sparing else 0
        backward(self._layout, now, rows, by_share, by_trait, work, gradient)

    def _start(self) -> None:
        """Random directions, in which the columns that the trend finds important count for a little more."""
        now, terms, at = self._now, self._terms, HIDDEN + self._n_places
        gates = (terms.importance + 0.05) ** 0.25
        gates = gates[terms.columns] if self.style.is_sparing else gates
        now.gates[:], now.trust[:] = gates / np.sqrt((gates**2).mean()), 0.7 * self.guesses
        now.inner[:, :at] = drawn(terms.seeds + (self.seed << 32), at) * terms.starts_random[:, None]
        now.hidden_bias[:] = 0.3 * drawn(np.array([self.seed]), HIDDEN)
        table = self._gated(now).times(now.inner, running=True)
        variances = self.cells.times(table, self.fold.learned[:_POOL_ROWS]).var(axis=0) + 1e-4
        now.inner[:, :HIDDEN] /= np.sqrt(variances[:HIDDEN].mean())
        now.inner[:, HIDDEN:] *= SPREAD / np.sqrt(variances[HIDDEN:].sum())

    def _gated(self, parameters: Parameters) -> Sparse:
        steps = self._terms.steps
        return steps._replace(values=steps.values * parameters.gates[self._gate_of_term].take(steps.columns))

    def _network(self, parameters: Parameters) -> Network:
        table, at = self._gated(parameters).times(parameters.inner, running=True), HIDDEN + self._n_places
        bias, outer = np.zeros(table.shape[1], np.float32), parameters.outer * self._sizes
        table[:, HIDDEN:at] *= np.exp(parameters.zoom)
        outer[:, : self._n_places] *= np.exp(parameters.zoom)
        table[:, at:] = parameters.trust * self._trend[:-1]
        bias[:HIDDEN] = parameters.hidden_bias
        bias[at:] = parameters.trust * self._trend[-1] + parameters.guess_bias
        return Network(table[:, None], bias[None], outer[None])

    def _places(self, rows: Ints) -> Singles:
        return self._network(self._now).traits(self.cells, rows)[:, 0, : self._n_places]

    def _padded(self, rows: Ints) -> tuple[Ints, Batch]:
        padded = np.concatenate([rows, np.full(-len(rows) % STRIDE, rows[0])])
        batch = Batch(*(part[padded] for part in self._all))
        batch.weights[len(rows) :] = 0
        return padded, batch

    def _viewed(self, flat: Singles) -> Parameters:
        parts = np.split(flat, np.cumsum([math.prod(shape) for shape in self._shapes]))
        return Parameters(*(part.reshape(shape) for part, shape in zip(parts, self._shapes)))


def _objective(canonical: CanonicalRows, style: Style) -> Objective:
    """Where classes hardly overlap, guesses are soon sure of every training row, and the vote learns more."""
    if not canonical.rows.n_classes:
        return SquaredError()
    smoothing = np.float32(smoothing_for(canonical.rows.n_classes))
    return Vote(smoothing) if style.is_sparing or not canonical.n_guesses else CorrectedOdds(smoothing)


@kernel
def _adam(state: Singles, n_slow: int, slow: float, fast: float, averaging: float) -> None:
    values, gradient, mean, square, average = state[0], state[1], state[2], state[3], state[4]
    for i in range(len(values)):
        # The tiny term keeps the means of an idle parameter out of the denormal numbers, which are slow.
        mean[i] += np.float32(_MOMENTUM) * (gradient[i] + np.float32(1e-20) - mean[i])
        square[i] += np.float32(_MEMORY) * (gradient[i] * gradient[i] + np.float32(1e-14) - square[i])
        values[i] -= np.float32(slow if i < n_slow else fast) * mean[i] / np.sqrt(square[i])
        average[i] += np.float32(averaging) * (values[i] - average[i])
