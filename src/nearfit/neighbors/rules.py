"""The textbook method's rules: how much each neighbour counts, and how their targets become a prediction."""

from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from nearfit.arrays import Floats, Ints
from nearfit.neighbors.neighborhood import Neighborhood, Reach
from nearfit.options import Choice, Ties


class Kernel(Choice):
    """How much a neighbour's distance makes it count."""

    depends_on_k: ClassVar[bool] = True
    needs_k: ClassVar[bool] = False  # other than for its bandwidth
    can_merge: ClassVar[bool] = True

    def __call__(self, hood: Neighborhood, k: int) -> Floats | float:
        """Return a finite weight for each slot, on any scale."""
        return self.shape(hood.relative_distances(k), k)

    def shape(self, u: Floats, k: int) -> Floats:
        """Return the weight at distances `u` from 0 to 1, where 1 is the bandwidth."""
        raise NotImplementedError


class Uniform(Kernel):
    name = "uniform"
    depends_on_k = False

    def __call__(self, hood: Neighborhood, k: int) -> float:
        return 1.0


class Aggregator(Choice):
    """How the neighbours' weighted targets become one prediction."""

    is_linear: ClassVar[bool] = False  # a weighted mean of adjusted targets, which also serves for classes
    adjusts: ClassVar[bool] = False
    depends_on_k: ClassVar[bool] = False  # other than through the weights
    loss_name: ClassVar[str] = "mse"
    ns_per_slot: ClassVar[float] = 10  # roughly, to size the chunks of work

    def __call__(self, hood: Neighborhood, weights: Floats, k: int) -> Floats:
        """Return the predictions, as (query, output)."""
        columns = np.ascontiguousarray(hood.targets.transpose(2, 0, 1))
        return np.array([self.reduce(targets, weights, hood, k) for targets in columns]).T

    def reduce(self, targets: Floats, weights: Floats, hood: Neighborhood, k: int) -> Floats:
        """Reduce two (query, slot) arrays to one prediction for each query."""
        raise NotImplementedError

    def adjustments(self, hood: Neighborhood, weights: Floats, labels: Ints | None) -> Floats:
        """Return what each column adds to each neighbour's target, as `Method.adjustments` does."""
        raise NotImplementedError

    def loss(self, errors: Floats) -> Floats:
        """Return the loss that choosing k minimises, from actual minus predicted values."""
        return np.abs(errors) if self.loss_name == "mae" else errors * errors

    def check_targets(self, targets: Floats, numbers: Ints) -> None:
        """Refuse, by their numbers, the rows whose targets do not suit this aggregator."""


class Mean(Aggregator):
    name = "mean"
    is_linear = True

    def __call__(self, hood: Neighborhood, weights: Floats, k: int) -> Floats:
        return hood.tally(weights)


@dataclass(frozen=True)
class LocalRule:
    """Who the neighbours are, how much each counts, and how their targets are aggregated."""

    k: int
    kernel: Kernel = field(default_factory=Uniform)
    aggregator: Aggregator = field(default_factory=Mean)
    ties: Ties = "share"
    radius: float | None = None  # all rows within it are neighbours, and k is then the number of rows

    @property
    def reach(self) -> Reach:
        """What this rule asks of the search."""
        can_merge = self.aggregator.is_linear and self.kernel.can_merge and self.ties != "first"
        return Reach(self.k, self.radius, self.ties, can_merge, self.aggregator.ns_per_slot)

    def weights(self, hood: Neighborhood) -> Floats:
        """Return each slot's weight. None is negative, and a query's add up to 1."""
        return hood.votes(self.k, self.ties, self.kernel(hood, self.k))

    def predict(self, hood: Neighborhood) -> Floats:
        return self.aggregator(hood, self.weights(hood), self.k)
