"""The response of a generalised linear model, in any of the forms that R takes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nearfit.arrays import Bools, Floats
from nearfit.errors import NearfitError, row_number, typed
from nearfit.formula import Terms
from nearfit.formula.operators import positions_in
from nearfit.formula.values import numeric
from nearfit.models.linear.design import Design, numbers_of
from nearfit.models.linear.families import Family
from nearfit.models.linear.training import check_numeric_response
from nearfit.tables.columns import Categories, Label, as_categories, level_text
from nearfit.tables.table import Table

Numbering = Callable[[np.intp], int]


class Outcomes(NamedTuple):
    y: Floats
    weights: Floats  # as the user gave them, times any trials
    trials: Floats  # of `cbind(successes, failures)`; or else the weights stand for them


@dataclass(frozen=True)
class FamilyResponse:
    """`classes` are the failure and the success, where the response holds categories."""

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
        """Of complete rows. `number` gives a row's number in the user's table."""
        y, trials = self.read(design.terms, table, number)
        given = np.ones(len(y)) if design.weights is None else numeric(table[design.weights])
        if trials is None:
            return Outcomes(y, given, given)
        return Outcomes(np.nan_to_num(y), given * trials, trials)

    @np.errstate(invalid="ignore")  # no trials, no share
    def read(
        self, terms: Terms, table: Table, number: Numbering = row_number
    ) -> tuple[Floats, Floats | None]:
        """The response on the scale of the mean, NaN where it is missing, and any trials."""
        if self.classes:
            column = as_categories(terms.responses[0].evaluate(table)[0][1])
            with terms.responses[0].named_in_refusals():
                return positions_in(column, self.classes) - 1, None
        counts = [numbers_of(variable, table) for variable in terms.responses]

        def refuse(position: int, is_wrong: Bools, remedy: str) -> None:
            if is_wrong.any():
                variable, row = terms.responses[position], is_wrong.argmax()
                fault = f"{variable.label} is {counts[position][row]:g} in row {number(row)}"
                raise NearfitError(f"{fault}. {remedy}", column=variable.name)

        if self.family.name == "binomial" and len(counts) == 1:
            refuse(0, (counts[0] < 0) | (counts[0] > 1), _BINOMIAL_FORMS)
        elif not self.family.has_dispersion:
            for position, values in enumerate(counts):
                refuse(position, values < 0, "A count cannot be negative. Correct it, or make it missing.")
        return (counts[0], None) if len(counts) == 1 else (counts[0] / sum(counts), counts[0] + counts[1])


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
    """Whether some count is not whole, so that the likelihood is not that of the family."""
    if family.has_dispersion:
        return False
    y, weights, trials = outcomes
    counts = y * trials if family.name == "binomial" else y
    return bool((np.abs(counts - np.rint(counts)) > 1e-7 * np.maximum(counts, 1))[weights > 0].any())


@np.errstate(divide="ignore", invalid="ignore")
def log_likelihood(family: Family, outcomes: Outcomes, eta: Floats) -> float:
    """Of counts. As in R, a binomial's are rounded, and a Poisson's have none unless they are whole."""
    from scipy.special import gammaln

    y, weights, trials = outcomes
    if family.name == "poisson":
        terms = y * eta - family.mean(eta) - gammaln(y + 1)
        return -np.inf if has_fractions(family, outcomes) else float((weights * terms)[weights > 0].sum())
    n, wins = np.rint(trials), np.rint(trials * y)
    ways = gammaln(n + 1) - gammaln(wins + 1) - gammaln(n - wins + 1)
    terms = ways - wins * np.logaddexp(0, -eta) - (n - wins) * np.logaddexp(0, eta)
    return float((weights / trials * terms)[weights > 0].sum())
