"""The refusal of a fit whose coefficients run away, with the terms that are to blame."""

import numpy as np

from nearfit.data.source import RowSource
from nearfit.errors import NearfitError, first_few
from nearfit.models.linear.scoring import Diverged, Scoring, maximise_likelihood

SUSPECTS_TRIED, MOST_NAMED = 3, 6


def refusal(scoring: Scoring, source: RowSource, diverged: Diverged) -> NearfitError:
    if diverged.is_separated:
        scoring, diverged = _smallest_separated(scoring, source, diverged)
    design, suspects = scoring.design, _suspects(scoring, diverged)
    if diverged.is_separated and not suspects:
        return NearfitError(
            f"{design.response_label} has the same outcome in every row, so no finite estimate fits it. "
            "Add rows with another outcome.",
            column=design.response.name,
        )
    terms = first_few((design.term_labels[term] for term in suspects), MOST_NAMED) or "the intercept"
    first = int(design.terms.intercept)
    columns = [column for column in np.argsort(-diverged.pulls) if column >= first and diverged.pulls[column]]
    names = ", ".join(design.names[c] for c in columns) if 0 < len(columns) <= MOST_NAMED else terms
    if diverged.is_separated:
        certain = "the outcome" if scoring.response.family.name == "binomial" else "a count of 0"
        cause = (
            f"{design.response_label} is separated by {terms}: {certain} is predicted without error in "
            f"row {diverged.row} and any like it, so there is no finite estimate for {names}."
        )
    else:
        cause = f"The fit does not converge: the estimate for {names} keeps moving, as under separation."
    return NearfitError(
        f"{cause} Remove or simplify {terms}, merge rare levels, or add rows.",
        column=design.terms.terms[suspects[0]][0].columns[0] if suspects else None,
    )


def _suspects(scoring: Scoring, diverged: Diverged) -> list[int]:
    pulls = np.array([diverged.pulls[span].max() for span in scoring.design.spans])
    return [int(term) for term in np.argsort(-pulls) if pulls[term]]


def _smallest_separated(scoring: Scoring, source: RowSource, diverged: Diverged) -> tuple[Scoring, Diverged]:
    """Once all rows are separated, innocent coefficients run away too. So fewer terms are tried."""
    suspects = _suspects(scoring, diverged)
    trials = [[], *([term] for term in suspects[:SUSPECTS_TRIED]), suspects[:2], suspects[:3]]
    for terms in trials:
        if len(terms) < len(suspects):
            smaller = scoring.with_terms(sorted(terms))
            try:
                maximise_likelihood(smaller, source)
            except Diverged as again:
                if again.is_separated:
                    return smaller, again
    return scoring, diverged
