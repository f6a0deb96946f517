"""Choosing the textbook method's k by holding rows out. One search, as wide as the largest k, serves all."""

from dataclasses import dataclass, replace

import numpy as np

from nearfit.arrays import Floats, Ints
from nearfit.data.dataset import Dataset
from nearfit.data.source import InMemory, RowSource
from nearfit.data.splitter import Splitter
from nearfit.neighbors.index import NeighborIndex, Search, nearby_rows
from nearfit.neighbors.method import as_probabilities
from nearfit.neighbors.neighborhood import Neighborhood, Reach
from nearfit.neighbors.rules import LocalRule, Mean
from nearfit.neighbors.transform import Transform
from nearfit.runtime.compiling import kernel
from nearfit.runtime.progress import stage
from nearfit.search.duplicates import find_copies

MAX_ROWS = 10_000
MAX_K = 2048
_FIRST_RANGE = 32
_SLOTS_TO_WEIGH = 2e8  # the work allowed when each k must be weighed afresh


@dataclass(frozen=True, eq=False)
class KCurve:
    """The mean leave-one-out loss at each k, over `n_scored` of the rows."""

    ks: Ints
    losses: Floats
    loss_name: str
    n_scored: int

    @property
    def best_k(self) -> int:
        """The smallest k whose loss is the least, but for rounding."""
        return int(self.ks[np.argmax(self.losses <= self.losses.min() * (1 + 1e-10))])


def choose_k(splitter: Splitter, transform: Transform, rule: LocalRule, at_least: int = 1) -> KCurve:
    """Try every k to 32 and every 10% step beyond, in a range that widens while the best is near its edge."""
    limit = max(1, min(splitter.fewest_seen, max(MAX_K, at_least)))
    top = max(_FIRST_RANGE, at_least)
    while True:
        top = min(top, limit)
        n_steps = 1 + int(abs(np.log(top / _FIRST_RANGE)) * 10)
        steps = np.geomspace(_FIRST_RANGE, top, n_steps).round()
        ks = np.unique(np.r_[1:_FIRST_RANGE, steps, at_least, top].astype(np.int64))
        ks = ks[ks <= top]
        curve = score_ks(splitter, transform, rule, ks, _affordable_rows(splitter.source, rule, ks))
        if top == limit or curve.best_k < 0.8 * top:
            return curve
        top *= 4


def score_ks(splitter: Splitter, transform: Transform, rule: LocalRule, ks: Ints, n_rows: int) -> KCurve:
    """Return the loss at each of the ascending `ks`, predicting up to `n_rows` from the others."""
    reach = rule.reach._replace(k=int(ks[-1]), ns_per_slot=len(ks) * rule.aggregator.ns_per_slot)
    search = Search(transform, reach)
    trials = splitter.trials(n_rows)
    heaviest = max(trial.scored.weights.max() for trial in trials)
    losses = []
    with stage("Choosing k", 1):
        for source, scored, own in trials:
            for block, rows in nearby_rows(source, scored.matrix, [search], own):
                part = scored if rows is source else scored.take(np.r_[block])
                losses += _losses(rows, search, rule, ks, part, part.weights / heaviest)
    total_weight = sum((trial.scored.weights / heaviest).sum() for trial in trials)
    name = "brier" if trials[0].scored.n_classes else rule.aggregator.loss_name
    return KCurve(ks, np.sum(losses, axis=0) / total_weight, name, sum(len(trial.scored) for trial in trials))


def tie_width(source: RowSource, reach: Reach) -> float:
    """Return how many slots the rows that are equal to a typical one take."""
    if reach.can_merge:
        return 1.0
    sample = source.sample(MAX_ROWS)
    counts = np.bincount(find_copies(sample.matrix).point_of_row)
    return 1 + float(counts @ (counts - 1)) * (len(source) - 1) / len(sample) / max(1, len(sample) - 1)


def _losses(
    source: InMemory, search: Search, rule: LocalRule, ks: Ints, own: Dataset, weights: Floats
) -> list[Floats]:
    """Return the summed loss at each k for each block of `own`, in an order that no thread changes."""

    def score(hood: Neighborhood) -> tuple[int, Floats]:
        targets = own.targets[hood.positions]
        actual = 1.0 * (targets == np.arange(own.n_classes)) if own.n_classes else targets
        return hood.positions[0], _summed_losses(hood, rule, ks, actual, weights[hood.positions])

    parts = NeighborIndex.of(source, search.transform).search(own.matrix, search.reach, score, own)
    return [losses for _, losses in sorted(parts, key=lambda part: part[0])]


def _summed_losses(
    hood: Neighborhood, rule: LocalRule, ks: Ints, actual: Floats, row_weights: Floats
) -> Floats:
    """Return the loss at each k. Brier scores add over classes, and several targets are averaged."""
    losses = np.zeros(len(ks))
    are_classes = hood.rows.n_classes > 0
    if _has_running_sums(rule):
        votes = hood.mass * rule.kernel(hood, int(ks[0]))
        ties = hood.nearer, hood.tied, rule.ties == "all"
        sums = np.empty((2, actual.shape[1]))
        _running_losses(votes, hood.targets, are_classes, ties, ks, actual, row_weights, sums, losses)
    else:
        # While the nearest rows, all tied, take every vote, k changes nothing.
        filled = 0 if rule.aggregator.depends_on_k else hood.tied[:, 0].min()
        for i, k in enumerate(ks.tolist()):
            if i and k <= filled:
                losses[i] = losses[i - 1]
                continue
            predicted = replace(rule, k=k).predict(hood.narrowed(k))
            errors = actual - (as_probabilities(predicted) if are_classes else predicted)
            losses[i] = np.einsum("q,qt->", row_weights, rule.aggregator.loss(errors))
    return losses if are_classes else losses / actual.shape[1]


def _has_running_sums(rule: LocalRule) -> bool:
    return isinstance(rule.aggregator, Mean) and not rule.kernel.depends_on_k


def _affordable_rows(source: RowSource, rule: LocalRule, ks: Ints) -> int:
    if len(source) <= 1000 or (_has_running_sums(rule) and rule.reach.can_merge):
        return MAX_ROWS
    slots = float((ks + tie_width(source, rule.reach)).sum()) * rule.aggregator.ns_per_slot / 10
    return int(np.clip(_SLOTS_TO_WEIGH / slots, 250, MAX_ROWS))


@kernel
def _running_losses(
    votes: Floats,
    targets: Floats,
    are_classes: bool,
    ties: tuple[Floats, Floats, bool],
    ks: Ints,
    actual: Floats,
    row_weights: Floats,
    sums: Floats,
    losses: Floats,
) -> None:
    """Add the squared error of the weighted mean at every k, in one walk along each query's slots."""
    (nearer, tied, all_tied_vote), inside, on_edge = ties, sums[0], sums[1]
    width, n_outputs = votes.shape[1], actual.shape[1]
    for q in range(len(votes)):
        for t in range(n_outputs):
            inside[t] = on_edge[t] = 0.0
        weight_inside, weight_on_edge, i = 0.0, 0.0, 0
        for slot in range(width):
            weight_on_edge += votes[q, slot]
            if are_classes:
                on_edge[int(targets[q, slot, 0])] += votes[q, slot]
            else:
                for t in range(n_outputs):
                    on_edge[t] += votes[q, slot] * targets[q, slot, t]
            is_last = slot + 1 == width
            if not is_last and nearer[q, slot + 1] == nearer[q, slot]:
                continue
            while i < len(ks) and (is_last or ks[i] <= nearer[q, slot + 1]):
                share = 1.0 if all_tied_vote else min(1.0, (ks[i] - nearer[q, slot]) / tied[q, slot])
                per_weight, loss = 1 / (weight_inside + share * weight_on_edge), 0.0
                for t in range(n_outputs):
                    loss += ((inside[t] + share * on_edge[t]) * per_weight - actual[q, t]) ** 2
                losses[i] += row_weights[q] * loss
                i += 1
            for t in range(n_outputs):
                inside[t], on_edge[t] = inside[t] + on_edge[t], 0.0
            weight_inside, weight_on_edge = weight_inside + weight_on_edge, 0.0
