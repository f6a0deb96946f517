"""A user's options for a nearest-neighbour model, checked."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any, get_args

import numpy as np

import nearfit.neighbors.local  # noqa: F401 - so that its aggregator can be chosen by name
from nearfit.errors import NearfitError, bad_value, choose, typed
from nearfit.neighbors.aggregators import as_aggregator
from nearfit.neighbors.kernels import as_kernel
from nearfit.neighbors.metrics import Euclidean, as_metric
from nearfit.neighbors.rules import Aggregator, Kernel, LocalRule
from nearfit.neighbors.scaling import as_scaling
from nearfit.neighbors.transform import Metric
from nearfit.options import Choice, TieBreak, Ties, as_k

MAX_COMPARABLES = 1000
CHOICES: dict[str, type[Choice]] = {"weights": Kernel, "aggregate": Aggregator, "metric": Metric}


@dataclass(frozen=True)
class Settings:
    """How to fit a model. `read` builds it from what the user typed."""

    is_automatic: bool
    ks: tuple[int, ...]  # the k, or those to choose from; empty to search for it
    rule: LocalRule  # but for its k
    is_aggregated: bool  # the user chose the aggregator
    metric: Metric
    scaling: str
    tie_break: TieBreak
    seed: int
    class_weight: object
    comparables: int | None = None  # the rows that an automatic prediction rests on, if the user says
    signs: tuple[tuple[str, int], ...] = ()  # columns whose adjustments must rise (1) or fall (−1) with them

    @property
    def can_read_text(self) -> bool:
        """Whether the model can count a column by its words, which local fits and most metrics cannot."""
        return isinstance(self.metric, Euclidean) and not self.rule.aggregator.adjusts

    @classmethod
    def read(
        cls,
        k: object = None,
        weights: object = None,
        aggregate: object = None,
        metric: object = None,
        scale: object = "auto",
        ties: object = "share",
        tie_break: object = "nearest",
        class_weight: object = None,
        random_state: object = None,
        radius: object = None,
        comparables: object = None,
        signs: object = None,
    ) -> "Settings":
        """Check the options of `nearfit.knn`, and tell from them which kind of model is asked for."""
        is_automatic = all(option is None for option in (k, weights, aggregate, metric, radius))
        distance = as_metric("euclidean" if metric is None else metric)
        aggregator = as_aggregator("mean" if aggregate is None else aggregate)
        kernel = as_kernel("uniform" if weights is None else weights)
        rule = LocalRule(1, kernel, aggregator, _among("ties", ties, Ties))
        if radius is not None:
            rule = _within(radius, rule, k)
        scaling = as_scaling(scale, distance)
        if is_automatic and (scaling != "standard" or ties != "share"):
            raise NearfitError(
                "The automatic model learns its own scales and always shares ties. To set scale or ties, "
                f"ask for the textbook method too, with {typed('k', 'auto')} or a number.",
                option="scale" if ties == "share" else "ties",
            )
        for option, value in (("comparables", comparables), ("signs", signs)):
            if value is not None and not is_automatic:
                fault = f"is for the automatic model. Leave it out, or leave out {typed('k')} and its kin."
                raise bad_value(option, ..., fault)
        return cls(
            is_automatic=is_automatic,
            ks=_ks(k),
            rule=rule,
            is_aggregated=aggregate is not None,
            metric=distance,
            scaling=scaling,
            tie_break=_among("tie_break", tie_break, TieBreak),
            seed=_seed(random_state),
            class_weight=class_weight,
            comparables=_comparables(comparables),
            signs=_signs(signs),
        )


def _within(radius: object, rule: LocalRule, k: object) -> LocalRule:
    if not (isinstance(radius, Real) and not isinstance(radius, bool) and 0 <= float(radius) < math.inf):
        raise bad_value("radius", radius, "is not a distance. Choose a finite number, 0 or more.")
    if _ks(k):
        raise bad_value("radius", ..., f"and {typed('k')} both say who the neighbours are. Give only one.")
    if rule.kernel.needs_k:
        fault = f"needs a number of neighbours. With {typed('radius')}, choose another, such as 'tricube'."
        raise bad_value("weights", str(rule.kernel), fault)
    return replace(rule, radius=float(radius))


def _among(option: str, value: object, names: Any) -> Any:
    return choose(option, value, {name: name for name in get_args(names)})


def _ks(k: Any) -> tuple[int, ...]:
    if k is None or (isinstance(k, str) and k == "auto"):
        return ()
    is_several = not isinstance(k, str) and np.iterable(k)
    return tuple(sorted({as_k(each) for each in (list(k) if is_several else []) or [k]}))


def _comparables(count: Any) -> int | None:
    if count is None:
        return None
    if not isinstance(count, Integral) or isinstance(count, bool) or not 1 <= int(count) <= MAX_COMPARABLES:
        raise bad_value(
            "comparables", count, f"is not a number of rows. Choose from 1 to {MAX_COMPARABLES:,}."
        )
    return int(count)


def _signs(signs: Any) -> tuple[tuple[str, int], ...]:
    if signs is None:
        return ()
    if not isinstance(signs, Mapping):
        raise bad_value(
            "signs", signs, "does not give columns their signs. Pass a dict such as {'area': +1}."
        )
    for name, sign in signs.items():
        if not isinstance(sign, Real) or isinstance(sign, bool) or sign not in (1, -1):
            fault = f"{typed('signs')} has {sign!r} for {name!r}. Give +1 if more of it adds, and else -1."
            raise NearfitError(fault, option="signs", column=str(name))
    return tuple((str(name), int(sign)) for name, sign in signs.items())


def _seed(random_state: Any) -> int:
    if isinstance(random_state, np.random.RandomState | np.random.Generator):
        return int.from_bytes(random_state.bytes(4))
    if random_state is not None and not (isinstance(random_state, Integral) and int(random_state) >= 0):
        raise bad_value("random_state", random_state, "is no seed. Use a whole number, 0 or more.")
    return int(random_state or 0)
