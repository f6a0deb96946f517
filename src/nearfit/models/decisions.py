"""From class probabilities to the class to act on."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real

import numpy as np

from nearfit.arrays import Bools, Floats, Ints
from nearfit.errors import NearfitError, bad_value, suggest, typed
from nearfit.options import Costs, TieBreak
from nearfit.tables.columns import Label, level_text
from nearfit.tables.levels import as_label, match_levels

_TIED_VOTES = 1e-11  # votes this close differ by rounding alone
ROUNDING = 1e-11  # probabilities that are this close are equal
_NO_AND_YES = ({"0", "1"}, {"-1", "1"}, {"false", "true"}, {"no", "yes"}, {"n", "y"}, {"f", "t"})
_YES = {"1", "true", "yes", "y", "t"}


@dataclass(frozen=True)
class Policy:
    """The user's options for turning probabilities into classes."""

    positive: Label | None = None
    costs: Costs | None = None
    threshold: float | None = None

    def __post_init__(self) -> None:
        if self.costs is not None and self.threshold is not None:
            message = f"{typed('costs')} and {typed('threshold')} both decide the class. Give only one."
            raise NearfitError(message, option="threshold")

    @property
    def given(self) -> list[str]:
        return [option for option, value in vars(self).items() if value is not None]

    def check(self, has_classes: bool) -> None:
        if not has_classes and (given := self.given):
            raise bad_value(given[0], ..., "is for classes, and this model predicts numbers. Leave it out.")

    def positive_among(self, classes: Sequence[Label], usual: int | None) -> int | None:
        """Return the position of the class that the user named as positive, or else the `usual` one."""
        return usual if self.positive is None else class_position("positive", self.positive, classes)

    def decide(
        self, probabilities: Floats, classes: Sequence[Label], sizes: Ints, order: Sequence[int]
    ) -> Ints:
        """Return the position of each row's class, for a model whose classes have these training `sizes`."""
        positive = self.positive_among(classes, positive_class(classes, sizes))
        return self.choose(probabilities, classes, positive, order)

    def choose(
        self, probabilities: Floats, classes: Sequence[Label], positive: int | None, order: Sequence[int]
    ) -> Ints:
        """Return the position of each row's class, where any threshold is for the class at `positive`."""
        if self.costs is not None:
            return _cheapest(probabilities, cost_matrix(self.costs, classes))
        if self.threshold is not None:
            return by_threshold(probabilities, self.threshold, positive)
        return median_class(probabilities, order) if order else probabilities.argmax(axis=1)


USUAL = Policy()


def positive_class(classes: Sequence[Label], sizes: Ints) -> int | None:
    """Return the position of 1, TRUE or Yes among two such classes, or else of the rarer of two."""
    if len(classes) != 2:
        return None
    texts = [level_text(label).lower() for label in classes]
    if set(texts) in _NO_AND_YES:
        return int(texts[1] in _YES)
    return int(sizes[1] <= sizes[0])


def class_position(option: str, label: object, classes: Sequence[Label]) -> int:
    """Return the position among `classes` of the `label` that the user gave for `option`."""
    label = label.item() if isinstance(label, np.generic) else label
    position = match_levels([as_label(label)], classes)[0]
    if position is None:
        remedy = suggest(str(label), map(level_text, classes)) if classes else "This model predicts numbers."
        raise bad_value(option, ..., f"has {label!r}, which is no class. {remedy}")
    return position


def cost_matrix(costs: object, classes: Sequence[Label]) -> Floats:
    """Return the costs as (actual, predicted). A mistake that `costs` does not name costs 1."""
    if not (isinstance(costs, Mapping) and all(isinstance(key, tuple) and len(key) == 2 for key in costs)):
        raise bad_value(
            "costs", ..., "must be a dict by (actual, predicted) class, as in {('bad', 'good'): 9}."
        )
    matrix = 1 - np.eye(len(classes))
    for pair, cost in costs.items():
        if not (isinstance(cost, Real) and math.isfinite(cost)):
            raise bad_value("costs", ..., f"gives {pair} the cost {cost!r}. Give it a finite number.")
        matrix[tuple(class_position("costs", label, classes) for label in pair)] = cost
    return matrix


def _cheapest(probabilities: Floats, costs: Floats) -> Ints:
    """Return the class of the lowest expected cost, and among equals, the more probable."""
    expected = probabilities @ costs
    is_cheapest = expected <= expected.min(axis=1, keepdims=True) + ROUNDING * np.abs(costs).max()
    return np.where(is_cheapest, probabilities, -1).argmax(axis=1)


def by_threshold(probabilities: Floats, threshold: object, positive: int | None) -> Ints:
    if not (isinstance(threshold, Real) and 0 <= float(threshold) <= 1):
        raise bad_value("threshold", threshold, "is not a probability. Choose one from 0 to 1, such as 0.1.")
    if positive is None or probabilities.shape[1] != 2:
        fault = f"is for two classes, and this model has {probabilities.shape[1]}. Use {typed('costs')}."
        raise bad_value("threshold", ..., fault)
    return np.where(probabilities[:, positive] >= float(threshold) - ROUNDING, positive, 1 - positive)


def median_class(probabilities: Floats, order: Sequence[int]) -> Ints:
    """Return the lowest class that has half the probability at or below it, as in R's kknn."""
    return np.take(order, (probabilities[:, order].cumsum(axis=1) >= 0.5 - ROUNDING).argmax(axis=1))


def settle(
    probabilities: Floats, distances: Floats, class_sizes: Ints, tie_break: TieBreak, seed: int
) -> None:
    """Give the winner of each tied vote one more ulp, in place, so that the prediction is the argmax.

    `distances` has the weighted distance of each class's voters.
    """
    top = np.take_along_axis(probabilities, probabilities.argmax(axis=1)[:, None], axis=1)
    leads = probabilities >= top - _TIED_VOTES
    if np.count_nonzero(leads) == len(leads):
        return
    tied = np.flatnonzero(np.count_nonzero(leads, axis=1) > 1)
    leads = leads[tied]
    top = top[tied]
    probabilities[tied] = np.where(leads, top, probabilities[tied])
    if tie_break == "random":
        leads = _lowest(np.random.default_rng(seed).random(leads.shape), leads)
    else:
        leads = _lowest(distances[tied], leads)
        leads = _lowest(1 / (1 + class_sizes), leads)
    probabilities[tied, leads.argmax(axis=1)] = np.nextafter(top[:, 0], 2)


def _lowest(scores: Floats, among: Bools) -> Bools:
    scores = np.where(among, scores, np.inf)
    return among & (scores <= scores.min(axis=1, keepdims=True) * (1 + _TIED_VOTES))
