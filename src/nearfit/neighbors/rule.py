"""From a neighbourhood to a prediction: who has a place, how much each counts, and what each target says."""

from dataclasses import dataclass, field
from typing import ClassVar, Protocol

import numpy as np

from nearfit.arrays import Floats, Ints
from nearfit.neighbors.neighborhood import Neighborhood
from nearfit.neighbors.transform import Transform
from nearfit.options import Choice, Ties


class Kernel(Choice):
    """How much a neighbour's distance makes it count."""

    depends_on_k: ClassVar[bool] = True
    needs_k: ClassVar[bool] = False  # other than for its bandwidth
    can_merge: ClassVar[bool] = True

    def __call__(self, hood: Neighborhood, k: int) -> Floats | float:
        """A finite weight for each slot, on any scale."""
        return self.shape(hood.relative_distances(k), k)

    def shape(self, u: Floats, k: int) -> Floats:
        """The weight at distances `u` from 0 to 1, where 1 is the bandwidth."""
        raise NotImplementedError


class Uniform(Kernel):
    name, depends_on_k = "uniform", False

    def __call__(self, hood: Neighborhood, k: int) -> float:
        return 1.0


class Trend(Protocol):
    """A sum of one curve for each column."""

    def effects(self, matrix: Floats) -> Floats:
        """(row, column, output), with mean 0 in training: in the targets' units, or as log-odds."""


class Aggregator(Choice):
    """How the neighbours' weighted targets become one prediction."""

    is_linear: ClassVar[bool] = False  # a weighted mean of adjusted targets, which also serves for classes
    adjusts: ClassVar[bool] = False
    depends_on_k: ClassVar[bool] = False  # other than through the weights
    loss_name: ClassVar[str] = "mse"
    ns_per_slot: ClassVar[float] = 10  # roughly, to size the chunks of work

    def __call__(self, hood: Neighborhood, weights: Floats, k: int) -> Floats:
        """(query, output) predictions."""
        columns = np.ascontiguousarray(hood.targets.transpose(2, 0, 1))
        return np.array([self.reduce(targets, weights, hood, k) for targets in columns]).T

    def reduce(self, targets: Floats, weights: Floats, hood: Neighborhood, k: int) -> Floats:
        """Reduce two (query, slot) arrays to one prediction for each query."""
        raise NotImplementedError

    def adjustments(self, hood: Neighborhood, weights: Floats, labels: Ints | None) -> Floats:
        """(query, slot, column, target): what each column of the matrix adds to the targets.

        For classes, `labels` has one for each query, and a target is 1 if the row is of it and otherwise 0.
        """
        raise NotImplementedError

    def trend(self, transform: Transform) -> Trend | None:
        return None

    def loss(self, errors: Floats) -> Floats:
        """What choosing k minimises, from actual minus predicted."""
        return np.abs(errors) if self.loss_name == "mae" else errors * errors

    def check_targets(self, targets: Floats, numbers: Ints) -> None:
        """Refuses rows, by their numbers, whose targets do not suit it."""

    def check_width(self, width: int) -> None:
        """In a loaded model, whose matrix has so many columns."""


class Mean(Aggregator):
    name, is_linear = "mean", True

    def __call__(self, hood: Neighborhood, weights: Floats, k: int) -> Floats:
        return hood.tally(weights)


@dataclass(frozen=True)
class LocalRule:
    k: int
    kernel: Kernel = field(default_factory=Uniform)
    aggregator: Aggregator = field(default_factory=Mean)
    ties: Ties = "share"
    radius: float | None = None  # all rows within it have a place, and k is then the number of rows

    @property
    def n_sought(self) -> int:
        """The rows that a neighbourhood has at the least."""
        return self.k if self.radius is None else 1

    @property
    def can_merge(self) -> bool:
        """Whether equal rows may be treated as one voter."""
        return self.aggregator.is_linear and self.kernel.can_merge and self.ties != "first"

    def weights(self, hood: Neighborhood) -> Floats:
        """None is negative, and a query's add up to 1."""
        return hood.votes(self.k, self.ties, self.kernel(hood, self.k))

    def predict(self, hood: Neighborhood) -> Floats:
        return self.aggregator(hood, self.weights(hood), self.k)
