"""The last step of a prediction, in which the comparables correct the query's estimate.

Let e be the estimate, and wⱼ the comparables' weights. For numbers, the correction is by their residuals
rⱼ = targetⱼ − e(rowⱼ), less a discount δ for the part of a residual that is mere noise. That is the same as
adjusting each one's target:

    prediction = e(query) + (1 − δ) Σⱼ wⱼ rⱼ = Σⱼ wⱼ (targetⱼ + [e(query) − e(rowⱼ)] − δ rⱼ)

For classes, e is log-odds, and the correction is by their observed over their expected votes:

    probability ∝ (softmax(e(query)) × (Σⱼ wⱼ classⱼ + s) / (Σⱼ wⱼ softmax(e(rowⱼ)) + s)) ^ power
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from nearfit.arrays import Floats, Ints, Singles
from nearfit.errors import require


@dataclass(frozen=True, eq=False)
class Head(ABC):
    """The last step of a prediction, from the estimates and the comparables' tallies.

    Predicting and stacking both go through `tallied` and `predict`, so the arithmetic stands only here.
    """

    mix: Floats  # (member, estimate): how much each member's estimate counts

    def estimates(self, member_estimates: Singles | Floats) -> Floats:
        """Mix (..., member, estimate) into (..., estimate)."""
        return np.einsum("...me,me->...e", member_estimates, self.mix)

    @abstractmethod
    def tallied(self, estimates: Floats) -> Floats:
        """Return what each comparable's estimate contributes to the `expected` of `predict`."""

    @abstractmethod
    def predict(self, estimates: Floats, observed: Floats, expected: Floats) -> Floats:
        """Predict from the queries' estimates, and their comparables' weighted outcomes and `tallied`."""

    @abstractmethod
    def uncorrected(self, estimates: Floats) -> Floats:
        """Predict from the queries' estimates alone."""


class Discount(NamedTuple):
    """How much of a comparable's residual is taken to be its own, and not to carry over to the query."""

    shares: Floats  # of each target, from 0 to 1
    centres: Floats  # the training rows' mean of target minus estimate, which residuals are measured from


@dataclass(frozen=True, eq=False)
class NumberHead(Head):
    """Predicts the comparables' mean target, moved by how the query's estimate differs from theirs."""

    target_scales: Floats  # the estimates are standardised, and these are the targets' units
    discount: Discount | None = None  # models fitted before format 3 have none

    def tallied(self, estimates: Floats) -> Floats:
        return estimates

    def predict(self, estimates: Floats, observed: Floats, expected: Floats) -> Floats:
        return observed + self.target_scales * (estimates - expected) + self.discounts(observed, expected)

    def uncorrected(self, estimates: Floats) -> Floats:
        assert self.discount
        return self.discount.centres + self.target_scales * estimates

    def discounts(self, targets: Floats, estimates: Floats) -> Floats | float:
        """Return the adjustment that takes away the discounted share of these rows' residuals."""
        if self.discount is None:
            return 0.0
        return self.discount.shares * (self.discount.centres + self.target_scales * estimates - targets)

    def check(self) -> None:
        for part in (self.target_scales, *(self.discount or ())):
            require(part.shape == self.mix.shape[1:] and np.isfinite(part).all(), "The adjustments")


@dataclass(frozen=True, eq=False)
class ClassHead(Head):
    """Predicts the estimated probabilities, corrected by the observed over the expected votes."""

    rates: Floats  # of the classes in training
    smoothing: float  # is added to both votes
    power: float  # calibrates the probabilities
    prior_share: float  # of the probability, which is left to the rates so that none is 0
    estimate_of_class: Ints  # classes that share an estimate divide it by their rates

    def tallied(self, estimates: Floats) -> Floats:
        return softmax(estimates) if estimates.shape[-1] else estimates

    def predict(self, estimates: Floats, observed: Floats, expected: Floats) -> Floats:
        return self.corrected(self.tallied(estimates), observed, expected)

    def uncorrected(self, estimates: Floats) -> Floats:
        prior = self.tallied(estimates)
        return self.corrected(prior, self._by_class(prior), prior)

    def corrected(self, prior: Floats, observed: Floats, expected: Floats) -> Floats:
        """Correct the `prior` probabilities, which like `expected` are by estimate and not yet by class."""
        prior, expected = self._by_class(prior), self._by_class(expected)
        odds = (prior * (observed + self.smoothing) / (expected + self.smoothing)) ** self.power
        odds = (odds + 1e-300) * (self.rates > 0)
        return (1 - self.prior_share) * odds / last_axis_sums(odds) + self.prior_share * self.rates

    def _by_class(self, by_estimate: Floats) -> Floats:
        """Share each estimate's probability among its classes. Without estimates, the rates stand in."""
        if not self.mix.size:
            return self.rates
        return by_estimate[..., self.estimate_of_class] * self._shares_of_estimates

    @cached_property
    def _shares_of_estimates(self) -> Floats:
        totals = np.bincount(self.estimate_of_class, self.rates)[self.estimate_of_class]
        return self.rates / np.where(totals > 0, totals, 1)

    def check(self) -> None:
        rates, what = self.rates, "The adjustments"
        require(self.estimate_of_class.shape == rates.shape, what)
        require(not self.mix.size or np.isin(self.estimate_of_class, range(self.mix.shape[1])).all(), what)
        require((rates >= 0).all() and abs(rates.sum() - 1) < 1e-9 and 0 < self.prior_share <= 1, what)
        require(1e-12 < self.smoothing < 1e6 and 0 < self.power < 10, what)


def softmax(logits: Floats) -> Floats:
    """Return the softmax along the last axis."""
    top = np.ascontiguousarray(np.moveaxis(logits, -1, 0)).max(axis=0)  # along a short last axis it is slow
    raised = np.exp(np.maximum(logits - top[..., None], -40))
    return raised / last_axis_sums(raised)


def last_axis_sums(values: Floats) -> Floats:
    """Sum along the last axis, and keep it. Where that axis is short, this is faster than `sum`."""
    return np.einsum("...c->...", values)[..., None]
