"""The textbook method: scale the columns, find the k nearest rows, weigh them and aggregate their targets."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nearfit.arrays import Floats, Ints
from nearfit.data.dataset import Dataset
from nearfit.data.encoder import Encoder
from nearfit.data.splitter import Splitter
from nearfit.errors import NearfitError, bad_value, require, typed
from nearfit.models.settings import Settings
from nearfit.models.tuning import KCurve, choose_k, score_ks
from nearfit.neighbors.aggregators import Mode
from nearfit.neighbors.method import Method
from nearfit.neighbors.neighborhood import Neighborhood, Reach
from nearfit.neighbors.rules import LocalRule, Mean
from nearfit.neighbors.scaling import check_transform, learn_transform
from nearfit.neighbors.transform import ScaledTransform
from nearfit.options import check_k
from nearfit.search.matrices import is_sparse


@dataclass(frozen=True, eq=False)
class TextbookMethod(Method):
    """One rule, applied to the neighbours under one scaling and metric."""

    transform: ScaledTransform
    rule: LocalRule
    limits: Floats | None = None

    @property
    def reach(self) -> Reach:
        return self.rule.reach

    @property
    def adjusts(self) -> bool:
        return self.rule.aggregator.adjusts

    @property
    def is_mean(self) -> bool:
        return self.rule.aggregator.is_linear

    def weights(self, hood: Neighborhood) -> Floats:
        return self.rule.weights(hood)

    def combine(self, hood: Neighborhood, weights: Floats) -> Floats:
        return self.rule.aggregator(hood, weights, self.rule.k)

    def adjustments(self, hood: Neighborhood, weights: Floats, labels: Ints | None) -> Floats:
        return self.rule.aggregator.adjustments(hood, weights, labels)

    def settings(self) -> list[dict[str, Any]]:
        return [{"share": 1.0, "view": "plain", **rule_settings(self.rule)}]

    def for_rows(self, splitter: Splitter) -> "TextbookMethod":
        n_rows = len(splitter.source)
        k = min(self.rule.k, n_rows) if self.rule.radius is None else n_rows
        limits = None if self.limits is None else splitter.screening.target_range
        return replace(self, rule=replace(self.rule, k=k), limits=limits)

    def check_rows(self, rows: Dataset) -> None:
        check_transform(self.transform, rows)
        aggregator = self.rule.aggregator
        require(1 <= self.rule.k <= len(rows), "The settings")
        require(aggregator.is_linear or not rows.n_classes, "The settings")
        require(not (aggregator.adjusts and is_sparse(rows.matrix)), "The settings")
        aggregator.check_targets(rows.targets, rows.numbers)


def rule_settings(rule: LocalRule) -> dict[str, Any]:
    """Describe a rule by the options that users type."""
    return {
        "k": rule.k if rule.radius is None else None,
        "radius": rule.radius,
        "weights": str(rule.kernel),
        "aggregate": str(rule.aggregator),
        "ties": rule.ties,
    }


def fit_textbook(
    encoder: Encoder, splitter: Splitter, settings: Settings
) -> tuple[TextbookMethod, KCurve | None]:
    """Return the method, and if k was chosen, the loss at each k that was tried."""
    source, ks = splitter.source, settings.ks
    dropped = encoder.omissions.rows
    check_k(max(ks, default=1), len(source), f" after dropping {dropped}" if dropped else "")
    rule = _rule_for(settings.rule, encoder.response.classes)
    if encoder.text_columns and rule.aggregator.adjusts:
        raise bad_value(
            "aggregate", str(rule.aggregator), "needs numbers, not text(). Leave one of them out."
        )
    transform = learn_transform(source, encoder, settings.scaling, settings.metric)
    source.fold(lambda rows: rule.aggregator.check_targets(rows.targets, rows.numbers), lambda _: None)
    if rule.radius is not None:
        return TextbookMethod(transform, replace(rule, k=len(source))), None

    curve = None
    if len(ks) > 1:
        check_k(ks[-1], splitter.fewest_seen, " once a row or group is left out")
        curve = score_ks(splitter, transform, rule, np.array(ks), source.most_scored)
    elif not ks and len(source) > 1:
        curve = choose_k(splitter, transform, rule)
    k = curve.best_k if curve else max(ks, default=1)
    return TextbookMethod(transform, replace(rule, k=k)), curve


def _rule_for(rule: LocalRule, classes: Sequence[object]) -> LocalRule:
    """Refuse an aggregator that cannot serve for classes."""
    if classes and isinstance(rule.aggregator, Mode):
        return replace(rule, aggregator=Mean())  # the vote is the mode of the classes
    if classes and not rule.aggregator.is_linear:
        raise NearfitError(
            f"{typed('aggregate', str(rule.aggregator))} needs numbers, and classes are voted on. "
            f"Leave it out, or use {typed('task', 'regression')}.",
            option="aggregate",
        )
    return rule
