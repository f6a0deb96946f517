"""The response of a generalised linear model: its distributions, and the forms in which R takes it.

Each family has its usual link, and works on plain arrays. `eta` is the linear predictor. A binomial `y` is a
share of successes, and its weight counts the trials.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, Literal, NamedTuple

import numpy as np

from nearfit.arrays import Bools, Floats
from nearfit.errors import NearfitError, row_number, typed
from nearfit.formula import Terms
from nearfit.formula.values import numeric, positions_in
from nearfit.models.linear.design import Design, numbers_of
from nearfit.models.linear.fitting import check_numeric_response
from nearfit.tables.columns import Categories, Label, as_categories, level_text
from nearfit.tables.table import Table

FamilyName = Literal["binomial", "poisson", "gaussian"]

_EPSILON = float(np.finfo(float).eps)
_LEAST_WEIGHT = 1e-200

Numbering = Callable[[np.intp], int]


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
        """Return R's first `eta`, which needs no coefficients."""

    @abstractmethod
    def working(self, y: Floats, eta: Floats) -> Working: ...

    @abstractmethod
    def sides(self, y: Floats) -> Floats:
        """Return 1 where only an infinite `eta` fits `y` exactly, −1 where only minus infinity does, or else
        0.
        """


class Gaussian(Family):
    name = "gaussian"
    link = "identity"
    has_dispersion = True

    def mean(self, eta: Floats) -> Floats:
        return eta

    def start(self, y: Floats, trials: Floats) -> Floats:
        return y

    def working(self, y: Floats, eta: Floats) -> Working:
        return Working(y, np.ones(len(y)), np.square(y - eta))

    def sides(self, y: Floats) -> Floats:
        return np.zeros(len(y))


class Poisson(Family):
    name = "poisson"
    link = "log"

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
    name = "binomial"
    link = "logit"

    @np.errstate(over="ignore")
    def mean(self, eta: Floats) -> Floats:
        return 1 / (1 + np.exp(-eta))

    def start(self, y: Floats, trials: Floats) -> Floats:
        return np.log((trials * y + 0.5) / (trials * (1 - y) + 0.5))

    def working(self, y: Floats, eta: Floats) -> Working:
        # All is worked from the rarer outcome's odds, because 1 - mean has no digits left in the tail.
        odds = np.exp(-np.abs(eta))
        rarer = odds / (1 + odds)
        surprise = y - ~np.signbit(eta)
        deviances = 2 * (np.log1p(odds) - surprise * eta)
        if (mixed := (y > 0) & (y < 1)).any():
            share = y[mixed]
            link = eta[mixed]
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
    """Return the Poisson deviances.

    Computed as `y log(y / mean) - y + mean`, that of a count in the billions would be only rounding.
    """
    excess = log_mean - np.log(y)
    return 2 * np.where(y > 0, y * (np.expm1(excess) - excess), np.exp(log_mean))


class Outcomes(NamedTuple):
    y: Floats
    weights: Floats  # as the user gave them, times any trials
    trials: Floats  # of `cbind(successes, failures)`; or else the weights stand for them


@dataclass(frozen=True)
class FamilyResponse:
    """The way to read a response for a family.

    `classes` are the failure and the success, where the response holds categories.
    """

    family: Family
    classes: tuple[Label, ...] = ()

    @classmethod
    def learn(cls, family: Family, terms: Terms, complete: Table) -> "FamilyResponse":
        column = terms.responses[0].evaluate(complete)[0][1]
        if not isinstance(column, Categories) or family.name != "binomial" or len(terms.responses) > 1:
            return cls(family)
        classes = (False, True) if column.kind == "logical" else column.as_learned().levels
        if len(classes) != 2:
            label = terms.responses[0].label
            remedy = f'Set one against the rest, as in I({label} == "{level_text(classes[0])}"), or use knn.'
            raise NearfitError(
                f"A binomial model needs two classes, and the complete rows of {label} have "
                f"{len(classes):,}. {remedy if len(classes) > 2 else 'Add rows of the other class.'}",
                column=terms.responses[0].name,
            )
        return cls(family, classes)

    def outcomes(self, design: Design, table: Table, number: Numbering) -> Outcomes:
        """Read the outcomes of complete rows. `number` gives a row's number in the user's table."""
        y, trials = self.read(design.terms, table, number)
        given = np.ones(len(y)) if design.weights is None else numeric(table[design.weights])
        if trials is None:
            return Outcomes(y, given, given)
        return Outcomes(np.nan_to_num(y), given * trials, trials)

    @np.errstate(invalid="ignore")  # no trials, no share
    def read(
        self, terms: Terms, table: Table, number: Numbering = row_number
    ) -> tuple[Floats, Floats | None]:
        """Return the response on the scale of the mean, NaN where it is missing, and any trials."""
        if self.classes:
            column = as_categories(terms.responses[0].evaluate(table)[0][1])
            with terms.responses[0].named_in_refusals():
                return positions_in(column, self.classes) - 1, None
        counts = [numbers_of(variable, table) for variable in terms.responses]

        def refuse(position: int, is_wrong: Bools, remedy: str) -> None:
            if is_wrong.any():
                variable = terms.responses[position]
                row = is_wrong.argmax()
                fault = f"{variable.label} is {counts[position][row]:g} in row {number(row)}"
                raise NearfitError(f"{fault}. {remedy}", column=variable.name)

        if self.family.name == "binomial" and len(counts) == 1:
            refuse(0, (counts[0] < 0) | (counts[0] > 1), _BINOMIAL_FORMS)
        elif not self.family.has_dispersion:
            for position, values in enumerate(counts):
                refuse(position, values < 0, "A count cannot be negative. Correct it, or make it missing.")
        if len(counts) == 1:
            return counts[0], None
        successes, failures = counts
        trials = successes + failures
        return successes / trials, trials


_BINOMIAL_FORMS = (
    "A binomial response is 0 or 1, a share between them, two classes as from factor(), "
    "or cbind(successes, failures)."
)


def check_response(family: Family, terms: Terms, table: Table) -> None:
    is_binomial = family.name == "binomial"
    if len(terms.responses) > 1 + is_binomial:
        raise NearfitError(
            f"cbind() takes successes and failures here, and needs {typed('family', 'binomial')}. "
            "For several responses, fit one model for each."
        )
    if len(terms.responses) > 1 or not is_binomial:
        for response in terms.responses:
            check_numeric_response(response, table)


def has_fractions(family: Family, outcomes: Outcomes) -> bool:
    """Say whether some count is not whole, so that the likelihood is not that of the family."""
    if family.has_dispersion:
        return False
    y, weights, trials = outcomes
    counts = y * trials if family.name == "binomial" else y
    return bool((np.abs(counts - np.rint(counts)) > 1e-7 * np.maximum(counts, 1))[weights > 0].any())


@np.errstate(divide="ignore", invalid="ignore")
def log_likelihood(family: Family, outcomes: Outcomes, eta: Floats) -> float:
    """Return the log-likelihood of counts.

    As in R, a binomial's are rounded, and a Poisson's have none unless they are whole.
    """
    from scipy.special import gammaln

    y, weights, trials = outcomes
    if family.name == "poisson":
        terms = y * eta - family.mean(eta) - gammaln(y + 1)
        return -np.inf if has_fractions(family, outcomes) else float((weights * terms)[weights > 0].sum())
    n = np.rint(trials)
    wins = np.rint(trials * y)
    ways = gammaln(n + 1) - gammaln(wins + 1) - gammaln(n - wins + 1)
    terms = ways - wins * np.logaddexp(0, -eta) - (n - wins) * np.logaddexp(0, eta)
    return float((weights / trials * terms)[weights > 0].sum())
