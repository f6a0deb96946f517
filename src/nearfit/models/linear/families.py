"""The distributions of a generalised linear model's response, each with its usual link, on plain arrays.

`eta` is the linear predictor. A binomial `y` is a share of successes, and its weight counts the trials.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Literal, NamedTuple

import numpy as np

from nearfit.arrays import Floats

FamilyName = Literal["binomial", "poisson", "gaussian"]

_EPSILON, _LEAST_WEIGHT = float(np.finfo(float).eps), 1e-200


class Working(NamedTuple):
    """The least-squares problem that is closest to the likelihood at some `eta`, for rows of weight 1."""

    response: Floats
    weights: Floats
    deviances: Floats


@dataclass(frozen=True)
class Family(ABC):
    name: ClassVar[FamilyName]
    link: ClassVar[str]
    has_dispersion: ClassVar[bool] = False

    @abstractmethod
    def mean(self, eta: Floats) -> Floats: ...

    @abstractmethod
    def start(self, y: Floats, trials: Floats) -> Floats:
        """R's first `eta`, which needs no coefficients."""

    @abstractmethod
    def working(self, y: Floats, eta: Floats) -> Working: ...

    @abstractmethod
    def sides(self, y: Floats) -> Floats:
        """1 where only an infinite `eta` fits `y` exactly, -1 where only minus infinity does, or else 0."""


class Gaussian(Family):
    name, link, has_dispersion = "gaussian", "identity", True

    def mean(self, eta: Floats) -> Floats:
        return eta

    def start(self, y: Floats, trials: Floats) -> Floats:
        return y

    def working(self, y: Floats, eta: Floats) -> Working:
        return Working(y, np.ones(len(y)), np.square(y - eta))

    def sides(self, y: Floats) -> Floats:
        return np.zeros(len(y))


class Poisson(Family):
    name, link = "poisson", "log"

    @np.errstate(over="ignore")
    def mean(self, eta: Floats) -> Floats:
        return np.exp(eta)

    def start(self, y: Floats, trials: Floats) -> Floats:
        return np.log(y + 0.1)

    def working(self, y: Floats, eta: Floats) -> Working:
        mean = self.mean(eta)
        return _working(eta, y - mean, mean, _count_deviances(y, eta))

    def sides(self, y: Floats) -> Floats:
        return np.sign(y) - 1


class Binomial(Family):
    name, link = "binomial", "logit"

    @np.errstate(over="ignore")
    def mean(self, eta: Floats) -> Floats:
        return 1 / (1 + np.exp(-eta))

    def start(self, y: Floats, trials: Floats) -> Floats:
        return np.log((trials * y + 0.5) / (trials * (1 - y) + 0.5))

    def working(self, y: Floats, eta: Floats) -> Working:
        # All is worked from the rarer outcome's odds, because 1 - mean has no digits left in the tail.
        odds = np.exp(-np.abs(eta))
        rarer, surprise = odds / (1 + odds), y - ~np.signbit(eta)
        deviances = 2 * (np.log1p(odds) - surprise * eta)
        if (mixed := (y > 0) & (y < 1)).any():
            share, link = y[mixed], eta[mixed]
            deviances[mixed] = _count_deviances(share, -np.logaddexp(0, -link))
            deviances[mixed] += _count_deviances(1 - share, -np.logaddexp(0, link))
        return _working(eta, surprise + np.copysign(rarer, eta), rarer * (1 - rarer), deviances)

    def sides(self, y: Floats) -> Floats:
        return np.floor(y) + np.ceil(y) - 1


FAMILIES: dict[str, Family] = {family.name: family for family in (Binomial(), Poisson(), Gaussian())}


@np.errstate(invalid="ignore")  # after an overflow, which shows in the deviance
def _working(eta: Floats, residuals: Floats, variances: Floats, deviances: Floats) -> Working:
    # The floor keeps a hopeless row's response from swamping the others, and leaves its pull as it is.
    weights = np.maximum(variances, _EPSILON * np.abs(residuals) + _LEAST_WEIGHT)
    return Working(eta + residuals / weights, weights, deviances)


@np.errstate(all="ignore")
def _count_deviances(y: Floats, log_mean: Floats) -> Floats:
    """As `y log(y / mean) - y + mean`, a count in the billions would leave only rounding."""
    excess = log_mean - np.log(y)
    return 2 * np.where(y > 0, y * (np.expm1(excess) - excess), np.exp(log_mean))
