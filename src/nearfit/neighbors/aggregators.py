"""Aggregators: how the neighbours' weighted targets become one prediction.

A subclass with a `name` can be chosen by that name.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from nearfit.arrays import Floats, Ints
from nearfit.errors import NearfitError
from nearfit.neighbors.neighborhood import Neighborhood, call_without_padding
from nearfit.neighbors.rules import Aggregator
from nearfit.runtime.compiling import kernel

_ROUNDING = 1e-12  # sums of weights that are this close are equal


def as_aggregator(aggregate: Any) -> Aggregator:
    if callable(aggregate) and not isinstance(aggregate, Aggregator | type):
        return CustomAggregator(aggregate)
    return Aggregator.read("aggregate", aggregate)


class Harmonic(Aggregator):
    name = "harmonic"

    def reduce(self, targets: Floats, weights: Floats, hood: Neighborhood, k: int) -> Floats:
        return 1 / np.einsum("qs,qs->q", weights, 1 / targets)

    def check_targets(self, targets: Floats, numbers: Ints) -> None:
        if len(faults := np.argwhere(targets <= 0)):
            raise NearfitError(
                f"The harmonic mean needs positive targets, but row {numbers[faults[0, 0]]} has "
                f"{targets[tuple(faults[0])]:g}. Remove such rows, or use the mean or the median."
            )


class Median(Aggregator):
    name = "median"
    loss_name = "mae"

    def reduce(self, targets: Floats, weights: Floats, hood: Neighborhood, k: int) -> Floats:
        return Quantile(0.5).reduce(targets, weights, hood, k)


@dataclass(frozen=True)
class Quantile(Aggregator):
    """The weighted q-quantile of the neighbours' targets: R's type 7 when the weights are equal.

    Parameters
    ----------
    q : float
        From 0 to 1. Choosing k minimises the pinball loss at q.

    Examples
    --------
    >>> table = {"x": [1, 2, 3, 4, 5], "y": [10, 20, 30, 40, 50]}
    >>> nf.knn("y ~ x", table, k=5, aggregate=nf.Quantile(0.75)).predict({"x": 3}).round(6)
    array([40.])
    """

    q: float
    name = "quantile"
    loss_name = "pinball"

    def __post_init__(self) -> None:
        self.check_setting("q", 0, 1, "from 0 to 1")

    def reduce(self, targets: Floats, weights: Floats, hood: Neighborhood, k: int) -> Floats:
        one_row = np.einsum("qs,qs->q", weights, weights)  # 1 over the effective number of rows
        start = (1 - one_row) * self.q
        return _mean_between(targets, weights, start, start + one_row)

    def loss(self, errors: Floats) -> Floats:
        return np.maximum(self.q * errors, (self.q - 1) * errors)


@dataclass(frozen=True)
class TrimmedMean(Aggregator):
    """The mean of the neighbours' targets, without the lowest and the highest.

    Parameters
    ----------
    trim : float
        From 0 to below 0.5. At each end, floor(k × trim) / k of the weight is left out.

    Examples
    --------
    >>> table = {"x": [1, 2, 3, 4, 5], "y": [10, 20, 30, 40, 9999]}
    >>> nf.knn("y ~ x", table, k=5, aggregate=nf.TrimmedMean(0.2)).predict({"x": 3}).round(6)
    array([30.])
    """

    trim: float = 0.1
    name = "trimmed"
    loss_name = "mae"
    depends_on_k = True

    def __post_init__(self) -> None:
        self.check_setting("trim", 0, math.nextafter(0.5, 0), "from 0 to below 0.5")

    def reduce(self, targets: Floats, weights: Floats, hood: Neighborhood, k: int) -> Floats:
        start = np.full(len(targets), math.floor(k * self.trim) / k)
        return _mean_between(targets, weights, start, 1 - start)


class Mode(Aggregator):
    """The target with the most weight; among several, the one whose rows are closest, and then the lowest."""

    name = "mode"
    loss_name = "mae"

    def reduce(self, targets: Floats, weights: Floats, hood: Neighborhood, k: int) -> Floats:
        modes = np.empty(len(targets))
        _find_modes(targets, weights, hood.distances, np.argsort(targets, axis=1), modes)
        return modes


@dataclass(frozen=True)
class CustomAggregator(Aggregator):
    """A user's function from (n_queries, n_neighbours) targets and weights to (n_queries,) predictions."""

    function: Callable[[Floats, Floats], Any]

    def reduce(self, targets: Floats, weights: Floats, hood: Neighborhood, k: int) -> Floats:
        fault = (
            "The aggregate function must take targets and weights, two (n_queries, n_neighbours) arrays, "
            "and return one number for each query."
        )
        predictions = call_without_padding(
            self.function, weights > 0, targets, weights, by_slot=False, fault=fault
        )
        if np.isnan(predictions).any():
            raise NearfitError(f"{fault} It gave NaN.")
        return predictions

    def __str__(self) -> str:
        return getattr(self.function, "__name__", "a function")


def _mean_between(targets: Floats, weights: Floats, start: Floats, stop: Floats) -> Floats:
    """Return the mean of the weighted step quantile function from `start` to `stop`."""
    means = np.empty(len(targets))
    _integrate(targets, weights, np.argsort(targets, axis=1), start, stop, means)
    return means


@kernel
def _integrate(
    targets: Floats, weights: Floats, order: Ints, start: Floats, stop: Floats, means: Floats
) -> None:
    for q in range(len(targets)):
        below = covered = total = lowest = 0.0
        for slot in order[q]:
            overlap = min(below + weights[q, slot], stop[q]) - max(below, start[q])
            overlap = overlap if overlap > _ROUNDING * (stop[q] - start[q]) else 0.0
            lowest = lowest if covered else targets[q, slot]  # measuring from it keeps a lone value exact
            total += overlap * (targets[q, slot] - lowest)
            covered += overlap
            below += weights[q, slot]
        means[q] = lowest + total / covered


@kernel
def _find_modes(targets: Floats, weights: Floats, distances: Floats, order: Ints, modes: Floats) -> None:
    width = targets.shape[1]
    for q in range(len(targets)):
        most = 0.0
        closest = np.inf
        weight = 0.0
        remoteness = 0.0
        for i in range(width):
            slot = order[q, i]
            weight += weights[q, slot]
            remoteness += weights[q, slot] * distances[q, slot]
            if i + 1 < width and targets[q, order[q, i + 1]] == targets[q, slot]:
                continue
            is_closer = weight > most - _ROUNDING and remoteness < closest * (1 - _ROUNDING)
            if weight > most + _ROUNDING or is_closer:
                most = weight
                closest = remoteness
                modes[q] = targets[q, slot]
            weight = remoteness = 0.0
