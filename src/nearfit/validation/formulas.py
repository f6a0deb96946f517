"""One formula for all the models of a comparison.

The linear model takes it as written. Neighbours have no intercept, and cannot multiply a factor, a date or
a `poly`, so they take the variables of such an interaction singly. An offset is taken from a numeric response
for every model. For classes it is in log-odds, which neighbours lack, so to them it is a column.
"""

from dataclasses import replace

import numpy as np

from nearfit.arrays import Floats
from nearfit.data.encoder import Encoder, Term
from nearfit.errors import NearfitError
from nearfit.formula import Terms, Variable
from nearfit.tables.columns import numbers_in
from nearfit.tables.table import Table


def for_comparison(terms: Terms, draft: Encoder, table: Table) -> tuple[Terms, Encoder]:
    """The linear model's terms, and the neighbours' encoder."""
    if len(terms.responses) > 1:
        raise NearfitError("compare takes one response, not cbind(). Compare the models for each in turn.")
    pieces = dict.fromkeys(piece for term in draft.terms for piece in _for_neighbors(term, table))
    terms, draft = replace(terms, terms=draft.terms), replace(draft, terms=tuple(pieces))
    if not terms.offsets:
        return terms, draft
    if len(draft.response.classes) > 2:
        raise NearfitError("An offset() is for numbers or two classes. Make it a plain term.")
    if draft.response.classes:
        return terms, replace(draft, terms=(*draft.terms, *((offset,) for offset in terms.offsets)))
    terms = replace(terms, responses=draft.response.variables)
    offsets = " - ".join(each.source.removeprefix("offset") for each in terms.offsets)
    difference = Variable(f"I(({terms.responses[0].source}) - {offsets})").learn(table)
    return terms, replace(draft, response=replace(draft.response, variables=(difference,)))


def subtracted(terms: Terms, encoder: Encoder, training: Table, table: Table) -> Floats | None:
    """What `for_comparison` takes from the response in each row of `table`."""
    if encoder.response.classes or not terms.offsets:
        return None
    offsets = [offset.learn(training) for offset in terms.offsets]
    return np.sum([numbers_in(each.evaluate(table)[0][1], "real", each.label) for each in offsets], axis=0)


def key_of(term: Term) -> frozenset[str]:
    """What a term is, whatever the order of its variables and whatever they have learned."""
    return frozenset(variable.source for variable in term)


def split_terms(terms: Terms, encoder: Encoder) -> list[str]:
    """The interactions that only the linear model has."""
    whole = set(map(key_of, encoder.terms))
    return [":".join(v.label for v in term) for term in terms.terms if key_of(term) not in whole]


def _for_neighbors(term: Term, table: Table) -> list[Term]:
    if len(term) == 1:
        return [term]
    columns = [column for variable in term for _, column in variable.evaluate(table)]
    is_product = len(columns) == len(term) and all(column.kind in ("real", "integer") for column in columns)
    return [term] if is_product else [(variable,) for variable in term]
