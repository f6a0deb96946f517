"""How the comparables in a learned space are weighed, and how their targets are adjusted."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nearfit.arrays import Floats, Ints, Singles
from nearfit.errors import require
from nearfit.models.automatic.grid import Grid
from nearfit.models.automatic.space import LearnedSpace
from nearfit.models.automatic.sparse import STRIDE
from nearfit.neighbors.neighborhood import Neighborhood
from nearfit.neighbors.rule import Aggregator, Kernel, Trend
from nearfit.neighbors.transform import Transform
from nearfit.runtime.compiling import kernel
from nearfit.runtime.simd import load, multiply_add, splat, summed

ZOOMS = (0.5, 1.0, 2.0, 4.0)  # each is twice the last, so that one exponential serves all
_PAIRS_AT_ONCE = 512


@dataclass(frozen=True, eq=False)
class Closeness(Kernel):
    """Each member weighs the comparables by exp(−zoom × its own distance), and these weights are averaged."""

    shares: Floats  # (member, zoom)
    tame: Floats | None = None  # (low or high, target): a row whose target is beyond these has no weight

    @property
    def can_merge(self) -> bool:  # type: ignore[override]
        return self.tame is None

    def __call__(self, hood: Neighborhood, k: int) -> Floats:
        return self._strengths(hood, self._mass(hood, k), 1)[0]

    def by_member_and_zoom(self, hood: Neighborhood, k: int) -> Floats:
        """(member × zoom, query, slot): the weights that are averaged, each times its share."""
        mass = self._mass(hood, k)
        return mass * self._strengths(hood, mass, self.shares.size)

    def _mass(self, hood: Neighborhood, k: int) -> Floats:
        if self.tame is None:
            return hood.votes(k, "share", 1.0)
        is_tame = (self.tame[0] <= hood.targets) & (hood.targets <= self.tame[1])
        return hood.votes(k, "share", 1.0 * is_tame.all(axis=2))

    def _strengths(self, hood: Neighborhood, mass: Floats, n_sums: int) -> Floats:
        is_place = (np.arange(hood.traits.shape[2]) < space_of(hood).n_places).astype(np.float32)
        work, out = np.empty(mass.shape[1]), np.zeros((n_sums, *mass.shape))
        _closeness(hood.traits, hood.row_traits, hood.voters, mass, is_place, self.shares, work, out)
        return out

    def __str__(self) -> str:
        return "learned"


@dataclass(frozen=True, eq=False)
class Adjusted(Aggregator):
    """The mean of the targets, each moved by how the members' guesses differ for the query."""

    mix: Floats  # (member, guess): how much each counts
    units: Floats  # of each guess
    is_linear, adjusts, ns_per_slot = True, True, 100

    def __call__(self, hood: Neighborhood, weights: Floats, k: int) -> Floats:
        return hood.tally(weights) + self.units * weighted_sum(weights, self._gaps(hood))

    def adjustments(self, hood: Neighborhood, weights: Floats, labels: Ints | None) -> Floats:
        by_target = [
            self._by_column(hood, weights, np.tile(unit, (len(weights), 1)))
            for unit in np.eye(len(self.units))
        ]
        return self.units * np.stack(by_target, axis=-1)

    def trend(self, transform: Transform) -> Trend | None:
        assert isinstance(transform, LearnedSpace)
        by_slot = transform.network.table[:, -1, transform.network.bias.shape[1] - transform.n_guesses :]
        return _Trend(transform.grid, by_slot * self.units) if transform.n_guesses else None

    def guesses(self, traits: Singles | Floats) -> Floats:
        return np.einsum("...mg,mg->...g", traits[..., traits.shape[-1] - self.mix.shape[1] :], self.mix)

    def _row_guesses(self, hood: Neighborhood) -> Floats:
        """(query, slot, guess)."""
        return self.guesses(hood.row_traits[..., hood.traits.shape[2] - self.mix.shape[1] :][hood.voters])

    def _gaps(self, hood: Neighborhood) -> Floats:
        return self.guesses(hood.traits)[:, None] - self._row_guesses(hood)

    def _by_column(self, hood: Neighborhood, weights: Floats, contrasts: Floats) -> Floats:
        """(query, slot, column): the parts of each gap in the sum of the guesses times these contrasts."""
        space, out = space_of(hood), np.zeros((*weights.shape, hood.queries.shape[1]))
        queries, slots = np.nonzero(hood.mass * weights)
        for start in range(0, len(queries), _PAIRS_AT_ONCE):
            at = queries[start : start + _PAIRS_AT_ONCE], slots[start : start + _PAIRS_AT_ONCE]
            count, (asked, which) = len(at[0]), np.unique(at[0], return_inverse=True)
            directions = np.zeros((count, *hood.traits.shape[1:]))
            directions[..., space.n_places :] = contrasts[at[0], None] * self.mix
            matrix = np.vstack([hood.rows.matrix[hood.voters[at]], hood.queries[asked]])
            out[at] = space.changes(matrix, np.arange(count), count + which, directions)
        return _adding_to(np.einsum("qsg,qg->qs", self._gaps(hood), contrasts), out)

    def check_space(self, space: LearnedSpace, n_classes: int, n_targets: int) -> None:
        require(not n_classes and self.units.shape == (n_targets,) == (space.n_guesses,), "The adjustments")
        self._check_mix(space)

    def _check_mix(self, space: LearnedSpace) -> None:
        require(self.mix.shape == (len(space.network.bias), space.n_guesses), "The adjustments")
        require((np.abs(self.mix) < 1e6).all() and np.isfinite(self.units).all(), "The adjustments")

    def __str__(self) -> str:
        return "adjusted mean"


@dataclass(frozen=True, eq=False)
class AdjustedVote(Adjusted):
    """The guesses give the odds, which the comparables correct by their observed over their expected votes.

    Where there are too many classes for guesses, the odds are those of the `rates`.
    """

    rates: Floats  # of the classes in training
    smoothing: float  # is added to both votes
    sharpness: float  # a power, which calibrates
    doubt: float  # the share of the probability that is left to the rates

    def __call__(self, hood: Neighborhood, weights: Floats, k: int) -> Floats:
        expected = self._expected(hood, weights)
        return self.probabilities(self.odds(self.guesses(hood.traits)), hood.tally(weights), expected)

    def odds(self, guesses: Floats) -> Floats:
        return softmax(guesses) if guesses.shape[-1] else self.rates

    def probabilities(self, odds: Floats, observed: Floats, expected: Floats) -> Floats:
        corrected = (odds * (observed + self.smoothing) / (expected + self.smoothing)) ** self.sharpness
        corrected = (corrected + 1e-300) * (self.rates > 0)
        return (1 - self.doubt) * corrected / _total(corrected) + self.doubt * self.rates

    def adjustments(self, hood: Neighborhood, weights: Floats, labels: Ints | None) -> Floats:
        """They lead from the probability of a query that is like its comparables to that of this one."""
        assert labels is not None
        if not self.mix.size:
            return np.zeros((*weights.shape, hood.queries.shape[1], 1))
        observed, expected = hood.tally(weights), self._expected(hood, weights)
        is_asked = labels[:, None] == np.arange(len(self.rates))
        alike = self.probabilities(expected, observed, expected)
        actual = self.probabilities(self.odds(self.guesses(hood.traits)), observed, expected)
        between = (alike + actual) / 2
        slopes = self.sharpness * between[is_asked][:, None] * (is_asked - between)
        parts = self._by_column(hood, weights, slopes)
        # The odds are not linear in the guesses. What that leaves is shared out by the parts' sizes.
        left = (actual - alike)[is_asked] - weighted_sum(weights, parts).sum(axis=1)
        size = weighted_sum(weights, np.abs(parts)).sum(axis=1)
        return (parts + np.abs(parts) * (left / np.where(size > 0, size, np.inf))[:, None, None])[..., None]

    def _expected(self, hood: Neighborhood, weights: Floats) -> Floats:
        return weighted_sum(weights, softmax(self._row_guesses(hood))) if self.mix.size else self.rates

    def check_space(self, space: LearnedSpace, n_classes: int, n_targets: int) -> None:
        rates, what = self.rates, "The adjustments"
        require(rates.shape == (n_classes,) and space.n_guesses in (0, n_classes), what)
        require((rates >= 0).all() and abs(rates.sum() - 1) < 1e-9 and 0 < self.doubt <= 1, what)
        require(1e-12 < self.smoothing < 1e6 and 0 < self.sharpness < 10, what)
        self._check_mix(space)

    def __str__(self) -> str:
        return "adjusted vote"


class _Trend(NamedTuple):
    grid: Grid
    by_slot: Floats  # (slot, output)

    def effects(self, matrix: Floats) -> Floats:
        cells, out = self.grid.cells(matrix), np.zeros((*matrix.shape, self.by_slot.shape[1]))
        parts = self.by_slot[cells.columns] * cells.values[:, None]
        np.add.at(out, (cells.entry_rows, self.grid.owners[cells.columns]), parts)
        return out


def space_of(hood: Neighborhood) -> LearnedSpace:
    assert isinstance(hood.transform, LearnedSpace)
    return hood.transform


def softmax(scores: Floats) -> Floats:
    top = np.ascontiguousarray(np.moveaxis(scores, -1, 0)).max(axis=0)  # along a short last axis it is slow
    raised = np.exp(np.maximum(scores - top[..., None], -40))
    return raised / _total(raised)


def weighted_sum(weights: Floats, values: Floats) -> Floats:
    """Over the slots, one after another, so that empty ones change no bit."""
    out = np.zeros((len(weights), values.shape[2]))
    _weighted_sum(weights, np.ascontiguousarray(values), out)
    return out


def _total(values: Floats) -> Floats:
    return np.einsum("...c->...", values)[..., None]


def _adding_to(totals: Floats, parts: Floats) -> Floats:
    """The parts come from single precision. What they lack is shared out by their sizes."""
    sizes = _total(np.abs(parts))
    return parts + np.abs(parts) * (totals[..., None] - _total(parts)) / np.where(sizes > 0, sizes, np.inf)


@kernel
def _weighted_sum(weights: Floats, values: Floats, out: Floats) -> None:
    for q in range(len(out)):
        for slot in range(weights.shape[1]):
            for t in range(out.shape[1]):
                out[q, t] += weights[q, slot] * values[q, slot, t]


@kernel
def _closeness(
    traits: Singles,
    row_traits: Singles,
    voters: Ints,
    mass: Floats,
    is_place: Singles,
    shares: Floats,
    work: Floats,
    out: Floats,
) -> None:
    n_members, width = traits.shape[1], traits.shape[2]
    for q in range(len(mass)):
        for m in range(n_members):
            nearest = np.inf
            for slot in range(len(work)):
                total = splat(np.float32(0), STRIDE)
                for at in range(0, width, STRIDE):
                    theirs = load(row_traits, (voters[q, slot] * n_members + m) * width + at, STRIDE)
                    gaps = (theirs - load(traits[q, m], at, STRIDE)) * load(is_place, at, STRIDE)
                    total = multiply_add(gaps, gaps, total)
                work[slot] = np.sqrt(summed(total)) if mass[q, slot] else np.inf
                nearest = min(nearest, work[slot])
            for slot in range(len(work)):
                work[slot] = np.exp(-ZOOMS[0] * min(work[slot] - nearest, 40.0)) if mass[q, slot] else 0.0
            for zoom in range(len(ZOOMS)):
                whole, mine = 1e-300, out[(m * len(ZOOMS) + zoom) % len(out), q]
                for slot in range(len(work)):
                    whole += work[slot] * mass[q, slot]
                for slot in range(len(work)):
                    mine[slot] += work[slot] * (shares[m, zoom] / whole)
                    work[slot] *= work[slot]
