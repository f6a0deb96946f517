"""The automatic model of format 1: a weighted mean of several rules, in several views of the columns.

Nothing fits such a model any more. This is what a saved one needs in order to answer as it did.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nearfit.arrays import Floats, Ints
from nearfit.data.dataset import Dataset
from nearfit.data.source import InMemory
from nearfit.data.splitter import Splitter
from nearfit.errors import require
from nearfit.models.textbook import TextbookMethod, rule_settings
from nearfit.neighbors.index import Search
from nearfit.neighbors.local import MAX_TERMS, NO_RIDGE, LocalFit
from nearfit.neighbors.local_design import RIDGES, LocalTerms
from nearfit.neighbors.method import Method, Pairs, Predictions
from nearfit.neighbors.neighborhood import Neighborhood, Reach
from nearfit.neighbors.rules import LocalRule
from nearfit.neighbors.transform import ScaledTransform


@dataclass(frozen=True, eq=False)
class LocalCurve(LocalFit):
    """Slopes and bends for some of the columns, averaged over ridges, since one solve serves them all."""

    basis: LocalTerms
    ridges: tuple[float, ...]
    shares: tuple[float, ...] = (1.0,)

    def terms(self, transform: ScaledTransform) -> tuple[LocalTerms, Sequence[float], Sequence[float]]:
        return self.basis, self.ridges, self.shares

    def check_width(self, width: int) -> None:
        """Refuse terms that do not suit a matrix of so many columns."""
        columns, levels, scale, _, n_bent = self.basis
        require(columns.shape == levels.shape == scale.shape == (columns.size,), "The local terms")
        require(0 <= n_bent <= len(columns) <= MAX_TERMS, "The local terms")
        require(np.isin(columns, range(width)).all() and np.isfinite(scale).all(), "The local terms")
        require(0 < len(self.ridges) == len(self.shares) <= RIDGES, "The ridges")
        require(abs(sum(self.shares) - 1) < 1e-9, "The ridges")
        require(all(NO_RIDGE <= value <= 1 for value in (*self.ridges, *self.shares)), "The ridges")

    def __str__(self) -> str:
        return "local curve"


@dataclass(frozen=True, eq=False)
class View(Method):
    """One scaling of the columns and the rules that use it. Its weights add up to its rules' shares."""

    transform: ScaledTransform
    rules: tuple[LocalRule, ...]
    shares: tuple[float, ...]
    name: str

    @property
    def reach(self) -> Reach:
        reaches = [rule.reach for rule in self.rules]
        return max(reaches, key=lambda reach: reach.k)._replace(
            can_merge=all(reach.can_merge for reach in reaches),
            ns_per_slot=sum(reach.ns_per_slot for reach in reaches),
        )

    @property
    def adjusts(self) -> bool:
        return any(rule.aggregator.adjusts for rule in self.rules)

    def weights(self, hood: Neighborhood) -> Floats:
        total = np.zeros(hood.mass.shape)
        for rule, share in zip(self.rules, self.shares):
            weights = rule.weights(hood.narrowed(rule.k))
            total[:, : weights.shape[1]] += share * weights
        return total

    def combine(self, hood: Neighborhood, weights: Floats) -> Floats:
        parts = [rule.predict(hood.narrowed(rule.k)) for rule in self.rules]
        return np.tensordot(self.shares, parts, 1)

    def adjustments(self, hood: Neighborhood, weights: Floats, labels: Ints | None) -> Floats:
        weighted = np.zeros((*weights.shape, hood.queries.shape[1], hood.targets.shape[2]))
        for rule, share in zip(self.rules, self.shares):
            if rule.aggregator.adjusts:
                near = hood.narrowed(rule.k)
                votes = rule.weights(near)
                adjustments = rule.aggregator.adjustments(near, votes, labels)
                weighted[:, : votes.shape[1]] += (share * votes)[..., None, None] * adjustments
        return weighted / np.where(weights > 0, weights, np.inf)[..., None, None]

    def settings(self) -> list[dict[str, Any]]:
        pairs = zip(self.rules, self.shares)
        return [{"share": share, "view": self.name, **rule_settings(rule)} for rule, share in pairs]

    def for_rows(self, splitter: Splitter) -> "View":
        n_rows = len(splitter.source)
        return replace(self, rules=tuple(replace(rule, k=min(rule.k, n_rows)) for rule in self.rules))

    def check_rows(self, rows: Dataset) -> None:
        require(0 < len(self.rules) == len(self.shares), "The settings")
        for rule in self.rules:
            TextbookMethod(self.transform, rule).check_rows(rows)
            require(rule.aggregator.is_linear, "The settings")
            if isinstance(rule.aggregator, LocalCurve):
                rule.aggregator.check_width(rows.matrix.shape[1])


@dataclass(frozen=True, eq=False)
class Blend(Method):
    """The sum of its views' predictions. It has no one neighbourhood, so it leaves those to the views."""

    views: tuple[View, ...]
    limits: Floats | None = None

    @property
    def transform(self) -> ScaledTransform:  # type: ignore[override]
        """The first view's transform, in which distances are shown."""
        return self.views[0].transform

    @property
    def reach(self) -> Reach:
        return self.views[0].reach._replace(k=max(view.reach.k for view in self.views))

    @property
    def adjusts(self) -> bool:
        return any(view.adjusts for view in self.views)

    @property
    def searches(self) -> tuple[Search, ...]:
        return tuple(search for view in self.views for search in view.searches)

    def combine_all(self, source: InMemory, queries: Floats, own: Dataset | None) -> Predictions:
        values, class_distances, nearest, is_unmatched = zip(
            *(view.combine_all(source, queries, own) for view in self.views)
        )
        return Predictions(
            np.sum(values, axis=0), np.sum(class_distances, axis=0), nearest[0], is_unmatched[0]
        )

    def pairs(self, source: InMemory, queries: Floats, labels: Ints | None) -> Pairs:
        """List a row once though it is a neighbour in several views, at its distance in the first of them."""
        shape = (queries.shape[1] * self.adjusts, source.rows.targets.shape[1])
        parts = []
        for view in self.views:
            part = view.pairs(source, queries, labels)
            parts.append(
                part if view.adjusts else part._replace(adjustments=np.zeros((len(part.voters), *shape)))
            )
        every = Pairs.joined(parts)

        _, first, entry = np.unique(every.queries * len(source) + every.voters, True, True)
        weights = np.bincount(entry, every.weights).astype(float)
        weighted = np.zeros((len(first), *shape))
        np.add.at(weighted, entry, every.weights[:, None, None] * every.adjustments)
        adjustments = weighted / np.where(weights > 0, weights, np.inf)[:, None, None]
        pairs = every.take(first)._replace(weights=weights, adjustments=adjustments)
        return pairs.take(np.lexsort((pairs.distances, pairs.queries)))

    def settings(self) -> list[dict[str, Any]]:
        every = [rule for view in self.views for rule in view.settings()]
        return sorted(every, key=lambda rule: -rule["share"])

    def for_rows(self, splitter: Splitter) -> "Blend":
        return Blend(tuple(view.for_rows(splitter) for view in self.views), splitter.screening.target_range)

    def check_rows(self, rows: Dataset) -> None:
        shares = [share for view in self.views for share in view.shares]
        require(all(0 <= share <= 1 for share in shares) and abs(sum(shares) - 1) < 1e-9, "The shares")
        for view in self.views:
            view.check_rows(rows)


def method_of(views: Sequence[View], limits: Floats | None) -> Method:
    """Return the method of a file that stored views. One view with one of today's rules is the textbook's."""
    require(views, "The settings")
    first = views[0]
    if len(views) == len(first.rules) == 1 and not isinstance(first.rules[0].aggregator, LocalCurve):
        require(first.shares == (1.0,), "The shares")
        return TextbookMethod(first.transform, first.rules[0], limits)
    return Blend(tuple(views), limits)
