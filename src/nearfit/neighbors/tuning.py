"""Choosing k by exact leave-one-out: one search serves every k."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from nearfit.arrays import Floats, Ints
from nearfit.errors import require
from nearfit.neighbors.aggregators import Aggregator, Mean
from nearfit.neighbors.ensemble import Pools, as_probabilities, survey
from nearfit.neighbors.neighborhood import Neighborhood
from nearfit.neighbors.rule import Rule
from nearfit.neighbors.sample import Sample
from nearfit.runtime.compiling import kernel
from nearfit.runtime.progress import stage
from nearfit.search.duplicates import find_copies

MAX_ROWS = 10_000
MAX_K = 2048
_FIRST_RANGE = 32
_SLOTS_TO_WEIGH = 2e8  # the work allowed when each k must be weighed afresh


@dataclass(frozen=True, eq=False)
class Curve:
    """The mean leave-one-out loss at each k, over `n_scored` of the rows."""

    ks: Ints
    losses: Floats
    loss_name: str
    n_scored: int

    @property
    def best_k(self) -> int:
        """The smallest of those that are equal but for rounding."""
        return int(self.ks[np.argmax(self.losses <= self.losses.min() * (1 + 1e-10))])

    def check(self) -> None:
        names = {"brier", *(kind.loss_name for kind in Aggregator.__subclasses__())}
        require(self.loss_name in names and self.ks.shape == self.losses.shape, "The tuning scores")
        require(self.ks.ndim == 1 and len(self.ks) and self.ks.min() >= 1, "The tuning scores")


def largest_k(sample: Sample) -> int:
    """The fewest rows that are left when one row or group is out."""
    return len(sample) - (1 if sample.groups is None else int(np.bincount(sample.groups).max()))


def choose_k(pools: Pools, rule: Rule, at_least: int = 1) -> Curve:
    sample = pools.sample

    def score(ks: Ints) -> Curve:
        return leave_one_out(pools, rule, ks, sample.spread_rows(_affordable_rows(sample, rule, ks)))

    return widening_search(score, largest_k(sample), at_least)


def widening_search(score: Callable[[Ints], Curve], limit: int, at_least: int = 1) -> Curve:
    """Try every k to 32 and every 10% step beyond, in a range that widens while the best is near its edge."""
    limit, top = min(limit, max(MAX_K, at_least)), max(_FIRST_RANGE, at_least)
    while True:
        top = min(top, limit)
        steps = np.geomspace(_FIRST_RANGE, top, 1 + int(abs(np.log(top / _FIRST_RANGE)) * 10)).round()
        ks = np.unique(np.r_[1:_FIRST_RANGE, steps, at_least, top].astype(np.int64))
        curve = score(ks[ks <= top])
        if top == limit or curve.best_k < 0.8 * top:
            return curve
        top *= 4


def leave_one_out(pools: Pools, rule: Rule, ks: Ints, rows: Ints) -> Curve:
    """The loss at each of the ascending `ks` when each of `rows` is predicted without itself or its group."""
    sample = pools.sample
    rules = [replace(rule, k=int(k)) for k in ks]

    def score(hood: Neighborhood) -> tuple[int, Floats]:
        own = rows[hood.positions]
        return hood.positions[0], summed_losses(hood, rules, sample.outcomes(own), sample.weights[own])

    with stage("Choosing k", 1):
        parts = survey(pools.get(rule.can_merge, True), rules, sample.matrix[rows], score, own=rows)
    totals = np.sum([losses for _, losses in sorted(parts, key=lambda part: part[0])], axis=0)
    return Curve(ks, totals / sample.weights[rows].sum(), loss_name(rule, sample.n_classes), len(rows))


def loss_name(rule: Rule, n_classes: int) -> str:
    return "brier" if n_classes else rule.aggregator.loss_name


def summed_losses(hood: Neighborhood, rules: Sequence[Rule], actual: Floats, row_weights: Floats) -> Floats:
    """For rules that differ only in k. Brier scores add over classes, and several targets are averaged."""
    rule, losses = rules[0], np.zeros(len(rules))
    if _has_running_sums(rule):
        ks, votes = np.array([rule.k for rule in rules]), hood.mass * rule.kernel(hood, rule.k)
        sums = np.empty((2, actual.shape[1]))
        ties = hood.nearer, hood.tied, rule.ties == "all"
        _running_losses(votes, hood.targets, hood.n_classes > 0, ties, ks, actual, row_weights, sums, losses)
    else:
        # While the nearest rows, all tied, fill every place, k changes no vote.
        filled = 0 if rule.aggregator.depends_on_k else hood.tied[:, 0].min()
        for i, rule in enumerate(rules):
            if i and max(rule.k, rules[i - 1].k) <= filled:
                losses[i] = losses[i - 1]
                continue
            predicted = rule.predict(hood.narrowed(rule.k))
            errors = actual - (as_probabilities(predicted) if hood.n_classes else predicted)
            losses[i] = np.einsum("q,qt->", row_weights, rule.aggregator.loss(errors))
    return losses if hood.n_classes else losses / actual.shape[1]


def _has_running_sums(rule: Rule) -> bool:
    return isinstance(rule.aggregator, Mean) and not rule.kernel.depends_on_k


def tie_width(sample: Sample, rule: Rule) -> float:
    """How many slots the copies of a typical row take."""
    copies = np.ones(1) if rule.can_merge else np.bincount(find_copies(sample.matrix).point_of_row)
    return float(copies @ copies / copies.sum())


def _affordable_rows(sample: Sample, rule: Rule, ks: Ints) -> int:
    if len(sample) <= 1000 or (_has_running_sums(rule) and rule.can_merge):
        return MAX_ROWS
    slots = float((ks + tie_width(sample, rule)).sum()) * rule.aggregator.ns_per_slot / 10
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
