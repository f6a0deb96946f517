"""Kernels: how much a neighbour's distance makes its vote count. The shapes are those of R's kknn.

A subclass with a `name` can be chosen by that name.
"""

from collections.abc import Callable
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

import numpy as np

from nearfit.arrays import Floats
from nearfit.errors import NearfitError, typed
from nearfit.neighbors.neighborhood import Neighborhood, call_without_padding
from nearfit.neighbors.rules import Kernel


def as_kernel(weights: Any) -> Kernel:
    if callable(weights) and not isinstance(weights, Kernel):
        return CustomKernel(weights)
    try:
        return Kernel.read("weights", weights)
    except NearfitError as error:  # in `lm`, and in R, `weights` names a column
        raise NearfitError(
            f"{error} To weigh the rows, use {typed('sample_weight')}.", option="weights"
        ) from None


class InverseDistance(Kernel):
    """Weights of 1 / distance. Exact matches share all the weight."""

    name = "distance"
    depends_on_k = False

    def __call__(self, hood: Neighborhood, k: int) -> Floats:
        distances = hood.distances
        return np.divide(distances[:, :1], distances, out=np.ones(distances.shape), where=distances > 0)


class Gaussian(Kernel):
    name = "gaussian"
    needs_k = True

    def shape(self, u: Floats, k: int) -> Floats:
        return np.exp(-0.5 * (u * NormalDist().inv_cdf(1 / (2 * k + 2))) ** 2)


class Triangular(Kernel):
    name = "triangular"

    def shape(self, u: Floats, k: int) -> Floats:
        return 1 - u


class Epanechnikov(Kernel):
    name = "epanechnikov"

    def shape(self, u: Floats, k: int) -> Floats:
        return 1 - u * u


class Biweight(Kernel):
    name = "biweight"

    def shape(self, u: Floats, k: int) -> Floats:
        return (1 - u * u) ** 2


class Triweight(Kernel):
    name = "triweight"

    def shape(self, u: Floats, k: int) -> Floats:
        return _cubed(1 - u * u)


class Tricube(Kernel):
    name = "tricube"

    def shape(self, u: Floats, k: int) -> Floats:
        return _cubed(1 - _cubed(u))


class Cos(Kernel):
    name = "cos"

    def shape(self, u: Floats, k: int) -> Floats:
        return np.sin(np.pi / 2 * (1 - u))  # unlike the cosine, exactly 0 at the bandwidth


class Rank(Kernel):
    """Place i weighs k + 1 − i."""

    name = "rank"
    needs_k = True

    def __call__(self, hood: Neighborhood, k: int) -> Floats:
        return _mean_over_tied_places(hood, k + 1 - np.arange(1.0, k + 1))


class Optimal(Kernel):
    """Samworth's (2012) weights, which depend on the number of columns."""

    name = "optimal"
    needs_k = True

    def __call__(self, hood: Neighborhood, k: int) -> Floats:
        width = max(1, int(np.count_nonzero(hood.transform.scale)))
        steps = np.diff(np.arange(k + 1.0) ** (1 + 2 / width))
        return _mean_over_tied_places(hood, 1 + width / 2 - width * steps / (2 * k ** (2 / width)))


@dataclass(frozen=True)
class CustomKernel(Kernel):
    """A user's function from an (n_queries, n_neighbours) array of distances to weights."""

    function: Callable[[Floats], Any]
    can_merge = False

    def __call__(self, hood: Neighborhood, k: int) -> Floats:
        fault = (
            "The weights function must take an (n_queries, n_neighbours) array of distances, and return "
            "weights of that shape, none of them negative or NaN."
        )
        is_voter = (hood.nearer < k) & (hood.mass > 0)
        weights = call_without_padding(self.function, is_voter, hood.distances, by_slot=True, fault=fault)
        if not (weights >= 0).all():
            raise NearfitError(f"{fault} It gave {weights.min():g}.")
        # As with inverse distance, infinite weights share everything.
        weights = np.where(np.isinf(weights).any(axis=1, keepdims=True), np.isinf(weights), weights)
        return weights / np.maximum(weights.max(axis=1, keepdims=True), 1e-300)

    def __str__(self) -> str:
        return getattr(self.function, "__name__", "a function")


def _cubed(values: Floats) -> Floats:
    return values * values * values


def _mean_over_tied_places(hood: Neighborhood, by_place: Floats) -> Floats:
    k = len(by_place)
    running = np.concatenate([[0], np.cumsum(by_place)])
    first, last = (
        np.minimum(places, k).astype(np.int64) for places in (hood.nearer, hood.nearer + hood.tied)
    )
    return (running[last] - running[first]) / np.maximum(last - first, 1)
