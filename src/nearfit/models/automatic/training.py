"""The schedule of training: which rows share a batch, when the networks stop, and which weights they keep.

The networks of all the folds train in step, so that all the held-out rows together decide when a style
stops. Picking its one best checkpoint would make the model jumpy, so each network keeps a mean of them:

    weight of a checkpoint ∝ (its held-out loss) ^ −CHECKPOINT_SHARPNESS
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count

import numpy as np

from nearfit.arrays import Ints
from nearfit.models.automatic import config
from nearfit.models.automatic.rows import hash_ranges, pseudo_random
from nearfit.models.automatic.trainer import Trainer
from nearfit.runtime.progress import stage
from nearfit.runtime.threads import each
from nearfit.search.duplicates import mixed

_ROWS_OF_A_CLASS = 4  # that are kept together in a batch, where classes are many
_MOST_SPLITS = 12  # of the rows into halves, which is enough for a million


def train(styles: Sequence[Sequence[Trainer]], n_rows: int, n_columns: int) -> None:
    """Train each style's networks, one for each fold. The table has `n_rows`, of which they see a sample."""
    n_planned = _planned_steps(len(styles[0][0].learning.rows), n_rows, n_columns)
    batches = {trainer: _batches(trainer) for trainers in styles for trainer in trainers}
    runs = [_Run(trainers) for trainers in styles]
    step = 0
    with stage("Learning", n_planned) as advance:
        while runs and step < n_planned:
            checkpoint = min(n_planned, int(1.3 * step) + 4)

            def loss_at_checkpoint(trainer: Trainer, checkpoint: int = checkpoint) -> float:
                while trainer.n_steps < checkpoint:
                    trainer.step(next(batches[trainer]), n_planned)
                return trainer.held_out_loss()

            losses = each(loss_at_checkpoint, [trainer for run in runs for trainer in run.trainers])
            totals = np.reshape(losses, (len(runs), -1)).sum(axis=1)
            runs = [run for run, loss in zip(runs, totals) if run.goes_on(loss, checkpoint)]
            advance(checkpoint - step)
            step = checkpoint


def _planned_steps(n_sampled: int, n_rows: int, n_columns: int) -> int:
    for_length = np.clip(n_rows / 20_000, 1, 25) ** 0.5
    for_width = min(1, config.WIDE_TABLE / n_columns) ** 0.6
    most = config.MOST_STEPS * for_length * for_width
    return int(np.clip(config.EPOCHS * n_sampled / config.BATCH_ROWS, config.FEWEST_STEPS, most))


@dataclass
class _Run:
    """The networks of one style, and how their held-out loss has gone."""

    trainers: Sequence[Trainer]
    log_total_weight: float = -math.inf  # of the checkpoints so far
    best_log_loss: float = math.inf
    best_step: int = 0

    def goes_on(self, loss: float, step: int) -> bool:
        """Take this checkpoint into the final parameters, and return whether to train further."""
        rows = self.trainers[0].learning.rows
        power = 1 if rows.n_classes else 0.5  # the root of a squared error is on the scale of a log loss
        log_loss = power * math.log(max(loss, 1e-12))
        log_weight = -config.CHECKPOINT_SHARPNESS * log_loss
        self.log_total_weight = np.logaddexp(self.log_total_weight, log_weight)
        for trainer in self.trainers:
            trainer.keep(math.exp(log_weight - self.log_total_weight))
        if log_loss < self.best_log_loss - config.LEAST_GAIN:
            self.best_log_loss = log_loss
            self.best_step = step
        return step <= 2 * self.best_step + config.PATIENCE * len(rows) ** 0.5


def _batches(trainer: Trainer) -> Iterator[Ints]:
    """Yield batches without end. A row's neighbours in training are the other rows of its batch.

    So in a long table most batches hold rows that are near each other, as the comparables will be.
    """
    rows = trainer.fold.learned
    n_batches = max(1, round(len(rows) / config.BATCH_ROWS))
    for epoch in count():
        salt = np.array([(trainer.seed << 20) + epoch])
        if n_batches >= config.FEWEST_LOCAL_BATCHES and epoch % 5:
            yield from _local_batches(trainer, n_batches, salt)
        else:
            yield from _random_batches(trainer, n_batches, salt)


def _local_batches(trainer: Trainer, n_batches: int, salt: Ints) -> Iterator[Ints]:
    """Cut the present embedding along random directions, as a random projection tree does."""
    rows = trainer.fold.learned
    embedded = trainer.embedded(rows)
    directions = pseudo_random(salt, _MOST_SPLITS * embedded.shape[1]).reshape(_MOST_SPLITS, -1)
    parts = _halved(np.arange(len(rows)), n_batches, directions.astype(np.float32) @ embedded.T)
    for i in np.argsort(mixed(salt + np.arange(n_batches))):
        yield rows[parts[i]]


def _random_batches(trainer: Trainer, n_batches: int, salt: Ints) -> Iterator[Ints]:
    """Deal the rows by ranges of their hashes, so that a row's batch does not depend on the other rows."""
    learning, rows = trainer.learning, trainer.fold.learned
    keys = mixed(learning.hashes[rows] + mixed(salt))
    if learning.has_many_classes:  # a row would otherwise seldom meet its own class
        labels = learning.rows.labels[rows]
        n_bunches = np.bincount(labels)[labels] // _ROWS_OF_A_CLASS + 1
        keys = mixed((labels << 32) + keys % n_bunches + mixed(salt))
    batch_of_row = hash_ranges(keys, n_batches)
    for batch in range(min(n_batches, config.MOST_RANDOM_BATCHES)):
        if len(chosen := rows[batch_of_row == batch]):
            yield chosen


def _halved(rows: Ints, n_parts: int, projections: np.ndarray) -> list[Ints]:
    """Split the rows at the median of each projection in turn."""
    if n_parts == 1:
        return [rows]
    rows = rows[np.argsort(projections[0][rows])]
    n_first = n_parts // 2
    first, second = np.split(rows, [len(rows) * n_first // n_parts])
    return _halved(first, n_first, projections[1:]) + _halved(second, n_parts - n_first, projections[1:])
