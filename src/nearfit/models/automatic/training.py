"""Training the members of all folds in step, so that all the held-out rows decide when each style stops."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nearfit.arrays import Floats
from nearfit.models.automatic.batches import BATCH_ROWS
from nearfit.models.automatic.canonical import CanonicalRows, drawn
from nearfit.models.automatic.member import SPREAD, Member, n_traits_for
from nearfit.models.automatic.member_terms import PLAIN, terms_of
from nearfit.models.automatic.passes import HIDDEN
from nearfit.models.automatic.space import Network
from nearfit.models.automatic.sparse import STRIDE, Sparse
from nearfit.runtime.progress import stage
from nearfit.runtime.threads import each

_PASSES, _FEWEST_STEPS = 45, 170
_PATIENCE = 0.8  # steps, times the root of the rows
_WIDE = 60  # columns, beyond which steps are dear, and fewer are taken
_WORTH_GOING_ON = 5e-4  # of the loss
_CHOOSINESS = 30  # a checkpoint whose loss is 1/30 higher counts e times less


def train(styles: Sequence[Sequence[Member]], n_in_all: int) -> None:
    """Each member keeps a mean of its checkpoints, weighted by their losses: picking one would be jumpy."""
    n_rows, n_columns = len(styles[0][0].canonical.rows), len(styles[0][0].canonical.grid.columns)
    longest = 700 * np.clip(n_in_all / 20_000, 1, 25) ** 0.5 * min(1, _WIDE / n_columns) ** 0.6
    most = int(np.clip(_PASSES * n_rows / BATCH_ROWS, _FEWEST_STEPS, longest))
    runs, step = [_Run(members) for members in styles], 0
    with stage("Learning", most) as advance:
        while runs and step < most:
            before, step = step, min(most, int(1.3 * step) + 4)

            def checked(member: Member, until: int = step) -> float:
                member.train(until, most)
                return member.held_out_loss()

            losses = np.reshape(
                each(checked, [member for run in runs for member in run.members]), (len(runs), -1)
            )
            runs = [run for run, loss in zip(runs, losses.sum(axis=1)) if run.goes_on(loss, step)]
            advance(step - before)


@dataclass
class _Run:
    members: Sequence[Member]
    log_total: float = -math.inf  # of the checkpoints' weights
    best: float = math.inf
    best_step: int = 0

    def goes_on(self, loss: float, step: int) -> bool:
        power = 1 if self.members[0].canonical.rows.n_classes else 0.5
        score = power * math.log(max(loss, 1e-12))
        self.log_total = np.logaddexp(self.log_total, -_CHOOSINESS * score)
        for member in self.members:
            member.keep(math.exp(-_CHOOSINESS * score - self.log_total))
        if score < self.best - _WORTH_GOING_ON:
            self.best, self.best_step = score, step
        return step <= 2 * self.best_step + _PATIENCE * len(self.members[0].canonical.rows) ** 0.5


def plain_places(canonical: CanonicalRows, cells: Sparse) -> Floats:
    """(slot, place): the main axes of the standardised columns, which learn nothing from the targets."""
    terms = terms_of(canonical, cells, np.zeros((canonical.grid.n_slots, 0)), PLAIN)
    n_traits, rows = n_traits_for(canonical.n_guesses), canonical.rows.numbers[:2000]
    # Subspace iteration needs only products with the sparse rows, however many terms there are.
    axes = drawn(terms.seeds, n_traits + STRIDE).astype(np.float32)
    for _ in range(4):
        found = cells.times(terms.steps.times(axes, running=True), rows)
        by_slot = cells.pull_back(
            found - found.mean(axis=0), rows, np.empty((canonical.grid.n_slots, axes.shape[1]), np.float32)
        )
        pulled = terms.steps.pull_back(by_slot, terms.steps.every_row, np.empty_like(axes), running=True)
        left = np.linalg.svd(pulled.astype(np.float64), full_matrices=False)[0]
        axes[:, : left.shape[1]], axes[:, left.shape[1] :] = left, 0
    table, n_places = terms.steps.times(axes, running=True), n_traits - canonical.n_guesses
    spread = np.sqrt(cells.times(table, rows)[:, :n_places].var(axis=0).sum() + 1e-4)
    return table[:, :n_places] * (3 * SPREAD / spread)


def plain_network(places: Floats, trend: Floats) -> Network:
    """A member with no hidden units, whose guesses are the trend."""
    table = np.hstack([np.zeros((len(places), HIDDEN)), places, trend[:-1]]).astype(np.float32)
    bias = np.r_[np.zeros(HIDDEN + places.shape[1]), trend[-1]].astype(np.float32)
    return Network(table[:, None], bias[None], np.zeros((1, HIDDEN, len(bias) - HIDDEN), np.float32))
