"""A user's options, checked."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any

import numpy as np

from nearfit.arrays import Floats
from nearfit.errors import NearfitError, suggest
from nearfit.neighbors.aggregators import as_aggregator
from nearfit.neighbors.kernels import as_kernel
from nearfit.neighbors.metrics import as_metric
from nearfit.neighbors.rule import Rule, as_ties
from nearfit.neighbors.scaling import as_scaling
from nearfit.neighbors.training import Training
from nearfit.neighbors.transform import Metric
from nearfit.neighbors.votes import TieBreak, as_tie_break
from nearfit.options import as_k
from nearfit.tables.columns import UNSEEN, Categories, Label, codes_in, level_text


@dataclass(frozen=True)
class Settings:
    is_automatic: bool
    ks: tuple[int, ...]  # the k, or those to choose from; empty to search for it
    rule: Rule  # but for its k
    metric: Metric
    scaling: str
    tie_break: TieBreak
    seed: int
    class_weight: Any

    @classmethod
    def read(
        cls,
        k: Any = None,
        weights: Any = None,
        aggregate: Any = None,
        metric: Any = None,
        scale: Any = "auto",
        ties: Any = "share",
        tie_break: Any = "nearest",
        class_weight: Any = None,
        random_state: Any = None,
    ) -> "Settings":
        """Automatic, unless one of the first four is given."""
        is_automatic = all(option is None for option in (k, weights, aggregate, metric))
        metric = as_metric("euclidean" if metric is None else metric)
        aggregator = as_aggregator("mean" if aggregate is None else aggregate)
        rule = Rule(1, as_kernel("uniform" if weights is None else weights), aggregator, as_ties(ties))
        scaling = as_scaling(scale, metric)
        if is_automatic and (scaling != "standard" or ties != "share"):
            raise NearfitError(
                "The automatic model learns its own scales and always shares ties. "
                "To set scale or ties, ask for the textbook method too, with k='auto' or a number."
            )
        return cls(
            is_automatic,
            _ks(k),
            rule,
            metric,
            scaling,
            as_tie_break(tie_break),
            _seed(random_state),
            class_weight,
        )

    def weigh_classes(self, training: Training) -> Training:
        """Multiply each row's weight by its class's."""
        if self.class_weight is None:
            return training
        n_rows = len(training.rows)
        labels = training.targets[:, 0].astype(np.int64) if training.classes else np.zeros(n_rows, np.int64)
        totals = np.bincount(labels, training.weights, len(training.classes)).astype(np.float64)
        weights = training.weights * class_weights(self.class_weight, training.classes, totals)[labels]
        weighed = replace(training, weights=weights)
        if weights.all():
            return weighed
        if training.groups is not None and not np.ptp(training.groups[weights > 0]):
            raise NearfitError("class_weight leaves the rows of just one group. Use other groups, or none.")
        return weighed.take(np.flatnonzero(weights))


def class_weights(class_weight: Any, classes: tuple[Label, ...], totals: Floats) -> Floats:
    if not classes:
        raise NearfitError("class_weight is for classification. For numbers, use sample_weight.")
    if isinstance(class_weight, str) and class_weight == "balanced":
        return totals.sum() / len(classes) / np.where(totals > 0, totals, 1)
    if not isinstance(class_weight, Mapping):
        raise NearfitError(f"class_weight={class_weight!r} is not known. Use 'balanced', or a dict by class.")
    codes = codes_in(Categories(np.arange(len(class_weight), dtype=np.int32), tuple(class_weight)), classes)
    # With every class covered, a spare label is no slip: it may be a class that this fold lacks.
    is_complete, weights = np.isin(range(len(classes)), codes).all(), np.ones(len(classes))
    for code, (label, weight) in zip(codes, class_weight.items()):
        if not (isinstance(weight, Real) and 0 <= float(weight) < math.inf):
            raise NearfitError(
                f"Class {label!r} has weight {weight!r}. Give it a finite weight of 0 or more."
            )
        if code != UNSEEN:
            weights[code] = float(weight)
        elif not is_complete:
            remedy = suggest(str(label), map(level_text, classes))
            raise NearfitError(f"class_weight has {label!r}, which is no class. {remedy}")
    if not (weights * totals).any():
        raise NearfitError("class_weight gives every row weight zero. Give some class a positive weight.")
    return weights


def _ks(k: Any) -> tuple[int, ...]:
    if k is None or (isinstance(k, str) and k == "auto"):
        return ()
    is_several = not isinstance(k, str) and np.iterable(k)
    return tuple(sorted({as_k(each) for each in (list(k) if is_several else []) or [k]}))


def _seed(random_state: Any) -> int:
    if isinstance(random_state, np.random.RandomState | np.random.Generator):
        return int.from_bytes(random_state.bytes(4))
    if random_state is not None and not (isinstance(random_state, Integral) and int(random_state) >= 0):
        raise NearfitError(f"random_state={random_state!r} is no seed. Use a whole number, 0 or more.")
    return int(random_state or 0)
