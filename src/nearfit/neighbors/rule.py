"""The step from a neighbourhood to a prediction: places, then weights, then the aggregate."""

from dataclasses import dataclass
from typing import Any

from nearfit.arrays import Floats
from nearfit.errors import NearfitError, require
from nearfit.neighbors.aggregators import Aggregator
from nearfit.neighbors.kernels import Kernel
from nearfit.neighbors.neighborhood import Neighborhood, Ties


@dataclass(frozen=True)
class Rule:
    k: int
    kernel: Kernel
    aggregator: Aggregator
    ties: Ties = "share"

    @property
    def can_merge(self) -> bool:
        """Whether equal rows may be treated as one voter."""
        return self.aggregator.is_linear and self.kernel.can_merge and self.ties != "first"

    def votes(self, hood: Neighborhood) -> Floats:
        """Each slot's weight before the aggregator has its say. A query's add up to 1."""
        return hood.votes(self.k, self.ties, self.kernel(hood, self.k))

    def weights(self, hood: Neighborhood) -> Floats:
        return self.aggregator.reweigh(hood, self.votes(hood))

    def predict(self, hood: Neighborhood) -> Floats:
        return self.aggregator(hood, self.weights(hood), self.k)

    def check(self) -> None:
        is_concrete = type(self.kernel) is not Kernel and type(self.aggregator) is not Aggregator
        require(self.k >= 1 and is_concrete, "The settings")


def as_ties(ties: Any) -> Ties:
    if not (isinstance(ties, str) and ties in ("share", "all", "first")):
        raise NearfitError(f"ties={ties!r} is not known. Choose 'share', 'all' or 'first'.")
    return ties  # type: ignore[return-value]
