"""Choosing k by holding rows out: one search serves every k."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from nearfit.arrays import Floats, Ints
from nearfit.data.dataset import Dataset
from nearfit.data.source import InMemory, RowSource
from nearfit.data.splitter import Splitter
from nearfit.neighbors.blend import View, as_probabilities
from nearfit.neighbors.index import NeighborIndex
from nearfit.neighbors.neighborhood import Neighborhood
from nearfit.neighbors.rule import LocalRule, Mean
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
        """The smallest of those that are equal but for rounding."""
        return int(self.ks[np.argmax(self.losses <= self.losses.min() * (1 + 1e-10))])


def choose_k(splitter: Splitter, transform: Transform, rule: LocalRule, at_least: int = 1) -> KCurve:
    """Try every k to 32 and every 10% step beyond, in a range that widens while the best is near its edge."""
    limit, top = max(1, min(splitter.fewest_seen, max(MAX_K, at_least))), max(_FIRST_RANGE, at_least)
    while True:
        top = min(top, limit)
        steps = np.geomspace(_FIRST_RANGE, top, 1 + int(abs(np.log(top / _FIRST_RANGE)) * 10)).round()
        ks = np.unique(np.r_[1:_FIRST_RANGE, steps, at_least, top].astype(np.int64))
        ks = ks[ks <= top]
        curve = score_ks(splitter, transform, rule, ks, _affordable_rows(splitter.source, rule, ks))
        if top == limit or curve.best_k < 0.8 * top:
            return curve
        top *= 4


def score_ks(splitter: Splitter, transform: Transform, rule: LocalRule, ks: Ints, n_rows: int) -> KCurve:
    """The loss at each of the ascending `ks`, when up to so many rows are each predicted from the others."""
    view, trials = View(transform, tuple(replace(rule, k=int(k)) for k in ks)), splitter.trials(n_rows)
    heaviest, losses = max(trial.scored.weights.max() for trial in trials), []
    with stage("Choosing k", 1):
        for source, scored, own in trials:
            for block, rows in source.nearby(scored.matrix, [view], own):
                part = scored if rows is source else scored.take(np.r_[block])
                losses += _losses(rows, view, part, part.weights / heaviest)
    total_weight = sum((trial.scored.weights / heaviest).sum() for trial in trials)
    name = "brier" if trials[0].scored.n_classes else rule.aggregator.loss_name
    return KCurve(ks, np.sum(losses, axis=0) / total_weight, name, sum(len(trial.scored) for trial in trials))


def _losses(source: InMemory, view: View, own: Dataset, weights: Floats) -> list[Floats]:
    def score(hood: Neighborhood) -> tuple[int, Floats]:
        targets = own.targets[hood.positions]
        actual = 1.0 * (targets == np.arange(own.n_classes)) if own.n_classes else targets
        return hood.positions[0], _summed_losses(hood, view.rules, actual, weights[hood.positions])

    parts = NeighborIndex.of(source, view.transform).search(own.matrix, view.rules, score, own)
    return [losses for _, losses in sorted(parts, key=lambda part: part[0])]


def _summed_losses(
    hood: Neighborhood, rules: Sequence[LocalRule], actual: Floats, row_weights: Floats
) -> Floats:
    """For rules that differ only in k. Brier scores add over classes, and several targets are averaged."""
    rule, losses = rules[0], np.zeros(len(rules))
    if _has_running_sums(rule):
        ks, votes = np.array([rule.k for rule in rules]), hood.mass * rule.kernel(hood, rule.k)
        sums = np.empty((2, actual.shape[1]))
        ties = hood.nearer, hood.tied, rule.ties == "all"
        _running_losses(
            votes, hood.targets, hood.rows.n_classes > 0, ties, ks, actual, row_weights, sums, losses
        )
    else:
        # While the nearest rows, all tied, fill every place, k changes no vote.
        filled = 0 if rule.aggregator.depends_on_k else hood.tied[:, 0].min()
        for i, rule in enumerate(rules):
            if i and max(rule.k, rules[i - 1].k) <= filled:
                losses[i] = losses[i - 1]
                continue
            predicted = rule.predict(hood.narrowed(rule.k))
            errors = actual - (as_probabilities(predicted) if hood.rows.n_classes else predicted)
            losses[i] = np.einsum("q,qt->", row_weights, rule.aggregator.loss(errors))
    return losses if hood.rows.n_classes else losses / actual.shape[1]


def _has_running_sums(rule: LocalRule) -> bool:
    return isinstance(rule.aggregator, Mean) and not rule.kernel.depends_on_k


def tie_width(source: RowSource, rule: LocalRule) -> float:
    """How many slots the rows that are equal to a typical one take."""
    if rule.can_merge:
        return 1.0
    sample = source.sample(MAX_ROWS)
    counts = np.bincount(find_copies(sample.matrix).point_of_row)
    return 1 + float(counts @ (counts - 1)) * (len(source) - 1) / len(sample) / max(1, len(sample) - 1)


def _affordable_rows(source: RowSource, rule: LocalRule, ks: Ints) -> int:
    if len(source) <= 1000 or (_has_running_sums(rule) and rule.can_merge):
        return MAX_ROWS
    slots = float((ks + tie_width(source, rule)).sum()) * rule.aggregator.ns_per_slot / 10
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
    """The squared error of the weighted mean at every k, in one walk along each query's slots."""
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
