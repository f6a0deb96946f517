"""One formula for all the models of a contest.

The linear model takes it as written. Neighbours have no intercept, and cannot multiply a factor, a date or
a `poly`, so they take the variables of such an interaction singly.
"""

from dataclasses import replace

from nearfit.data.encoding import Term
from nearfit.errors import NearfitError
from nearfit.formula import Terms
from nearfit.neighbors.problem import (
    Problem,
    check_column_options,
    identifies_rows,
    reached_by_dot,
    read_problem,
    read_terms,
    terms_without,
)
from nearfit.neighbors.training import Training
from nearfit.tables.table import Table


def read_contest(
    formula: str,
    table: Table,
    task: str | None = None,
    sample_weight: str | None = None,
    groups: str | None = None,
    is_aggregated: bool = False,
) -> tuple[Problem, Terms]:
    """The neighbours' problem, and the linear model's terms."""
    check_column_options(sample_weight, groups)
    terms = read_terms(formula, table.names, [name for name in (sample_weight, groups) if name is not None])
    if len(terms.responses) > 1:
        raise NearfitError("compare takes one response, not cbind(). Compare the models for each in turn.")
    left_out = {name: why for name in reached_by_dot(terms) if (why := identifies_rows(table[name]))}
    terms = replace(terms, terms=tuple(terms_without(terms, left_out)))
    pieces = dict.fromkeys(piece for term in terms.terms for piece in _for_neighbors(term, table))
    if tuple(pieces) != terms.terms:
        written = " + ".join(":".join(variable.source for variable in piece) for piece in pieces)
        formula = f"{terms.responses[0].source} ~ {written}"
    problem = read_problem(formula, table, task, sample_weight, groups, is_aggregated)
    origin = replace(problem.origin, formula=terms.text, left_out=tuple(left_out.items()))
    return replace(problem, origin=origin), terms


def key_of(term: Term) -> frozenset[str]:
    """What a term is, whatever the order of its variables and whatever they have learned."""
    return frozenset(variable.source for variable in term)


def split_terms(terms: Terms, training: Training) -> list[str]:
    """The interactions that only the linear model has."""
    whole = set(map(key_of, training.encoding.terms))
    return [":".join(v.label for v in term) for term in terms.terms if key_of(term) not in whole]


def _for_neighbors(term: Term, table: Table) -> list[Term]:
    if len(term) == 1:
        return [term]
    columns = [column for variable in term for _, column in variable.evaluate(table)]
    is_product = len(columns) == len(term) and all(column.kind in ("real", "integer") for column in columns)
    return [term] if is_product else [(variable,) for variable in term]
