"""Aggregators: how the neighbours' weighted targets become one prediction.

A subclass with a `name` can be chosen by that name.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Any, ClassVar

import numpy as np

from nearfit.arrays import Floats, Ints
from nearfit.errors import NearfitError, choose
from nearfit.neighbors.neighborhood import Neighborhood, call_without_padding
from nearfit.runtime.compiling import kernel

_ROUNDING = 1e-12  # sums of weights that are this close are equal


@dataclass(frozen=True)
class Aggregator:
    name: ClassVar[str] = ""
    is_linear: ClassVar[bool] = False  # a weighted sum of the targets, which also serves for classes
    depends_on_k: ClassVar[bool] = False  # other than through the weights
    loss_name: ClassVar[str] = "mse"
    ns_per_slot: ClassVar[float] = 10  # roughly, to size the chunks of work

    def reweigh(self, hood: Neighborhood, weights: Floats) -> Floats:
        """The weights that the targets really get. Each query's add up to 1, before and after."""
        return weights

    def __call__(self, hood: Neighborhood, weights: Floats, k: int) -> Floats:
        """(query, output) predictions."""
        if self.is_linear:
            return hood.tally(weights)
        columns = np.ascontiguousarray(hood.targets.transpose(2, 0, 1))
        return np.array([self.reduce(targets, weights, hood, k) for targets in columns]).T

    def reduce(self, targets: Floats, weights: Floats, hood: Neighborhood, k: int) -> Floats:
        """Reduce two (query, slot) arrays to one prediction for each query."""
        raise NotImplementedError

    def loss(self, errors: Floats) -> Floats:
        """What choosing k minimises, from actual minus predicted."""
        return np.abs(errors) if self.loss_name == "mae" else errors * errors

    def check_targets(self, targets: Floats, rows: Ints) -> None:
        pass

    def check_width(self, width: int) -> None:
        """In a loaded model, whose matrix has so many columns."""

    def __str__(self) -> str:
        return self.name or repr(self)


def as_aggregator(aggregate: Any) -> Aggregator:
    if isinstance(aggregate, Aggregator):
        return aggregate
    kinds = Aggregator.__subclasses__()
    for kind in kinds:
        if aggregate is kind or (not kind.name and str(aggregate) == kind.__name__.lower()):
            raise NearfitError(f"That aggregate needs its settings. Call it: nf.{kind.__name__}(...).")
    if callable(aggregate):
        return CustomAggregator(aggregate)
    return choose("aggregate", aggregate, {kind.name: kind for kind in kinds if kind.name})()


def check_setting(owner: Aggregator, name: str, low: float, high: float, wanted: str) -> None:
    value = getattr(owner, name)
    if not (isinstance(value, Real) and low <= value <= high):  # type: ignore[operator]
        raise NearfitError(f"{type(owner).__name__} has {name}={value!r}. Choose a number {wanted}.")


class Mean(Aggregator):
    name, is_linear = "mean", True


class Harmonic(Aggregator):
    name = "harmonic"

    def reduce(self, targets: Floats, weights: Floats, hood: Neighborhood, k: int) -> Floats:
        return 1 / np.einsum("qs,qs->q", weights, 1 / targets)

    def check_targets(self, targets: Floats, rows: Ints) -> None:
        if len(faults := np.argwhere(targets <= 0)):
            raise NearfitError(
                f"The harmonic mean needs positive targets, but row {rows[faults[0, 0]]} has "
                f"{targets[tuple(faults[0])]:g}. Remove such rows, or use the mean or the median."
            )


class Median(Aggregator):
    name, loss_name = "median", "mae"

    def reduce(self, targets: Floats, weights: Floats, hood: Neighborhood, k: int) -> Floats:
        return Quantile(0.5).reduce(targets, weights, hood, k)


@dataclass(frozen=True)
class Quantile(Aggregator):
    """The weighted q-quantile of the neighbours' targets: R's type 7 when the weights are equal."""

    q: float
    loss_name = "pinball"

    def __post_init__(self) -> None:
        check_setting(self, "q", 0, 1, "from 0 to 1")

    def reduce(self, targets: Floats, weights: Floats, hood: Neighborhood, k: int) -> Floats:
        one_row = np.einsum("qs,qs->q", weights, weights)  # 1 over the effective number of rows
        start = (1 - one_row) * self.q
        return _mean_between(targets, weights, start, start + one_row)

    def loss(self, errors: Floats) -> Floats:
        return np.maximum(self.q * errors, (self.q - 1) * errors)


@dataclass(frozen=True)
class TrimmedMean(Aggregator):
    """The mean without floor(k × trim) / k of the weight at each end."""

    trim: float = 0.1
    loss_name, depends_on_k = "mae", True

    def __post_init__(self) -> None:
        check_setting(self, "trim", 0, math.nextafter(0.5, 0), "from 0 to below 0.5")

    def reduce(self, targets: Floats, weights: Floats, hood: Neighborhood, k: int) -> Floats:
        start = np.full(len(targets), math.floor(k * self.trim) / k)
        return _mean_between(targets, weights, start, 1 - start)


class Mode(Aggregator):
    """The target with the most weight; among several, the one whose rows are closest, and then the lowest."""

    name, loss_name = "mode", "mae"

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
    """The mean of the weighted step quantile function from `start` to `stop`."""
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
        most, closest, weight, remoteness = 0.0, np.inf, 0.0, 0.0
        for i in range(width):
            slot = order[q, i]
            weight += weights[q, slot]
            remoteness += weights[q, slot] * distances[q, slot]
            if i + 1 < width and targets[q, order[q, i + 1]] == targets[q, slot]:
                continue
            is_closer = weight > most - _ROUNDING and remoteness < closest * (1 - _ROUNDING)
            if weight > most + _ROUNDING or is_closer:
                most, closest, modes[q] = weight, remoteness, targets[q, slot]
            weight = remoteness = 0.0
