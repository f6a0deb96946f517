"""Learning an `Encoder` from a formula and some rows, wherever they are."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from nearfit.arrays import Floats, Ints
from nearfit.data.encoder import (
    Encoder,
    Feature,
    Medians,
    Omissions,
    bare_name,
    describe_features,
    evaluate_term,
    is_place,
    source_columns,
)
from nearfit.data.response import (
    Response,
    choose_task,
    class_weights,
    classes_of,
    has_many_values,
    rows_of_few_values,
)
from nearfit.data.source import RowSource
from nearfit.errors import NearfitError, bad_value
from nearfit.formula import Terms, read_formula
from nearfit.search.matrices import checked_floats, is_sparse
from nearfit.tables.columns import Column, Numbers, Vectors, as_categories
from nearfit.tables.table import MatrixColumns, Table, latitude_first


def read_terms(
    formula: str,
    names: Sequence[str],
    roles: Mapping[str, object],
    kept: Sequence[str] = (),
    with_offsets: bool = False,
) -> Terms:
    """`roles` are the options that name a column, which `.` then leaves out, as it does those `kept`."""
    for option, name in roles.items():
        if not isinstance(name, str | None):
            raise bad_value(
                option, ..., "must be a column's name. Add the values to the table, and name them."
            )
    terms = read_formula(formula, names, [*(name for name in roles.values() if isinstance(name, str)), *kept])
    check_predictors(terms, with_offsets)
    response = terms.responses[0]
    if len(response.columns) > 1 and response.label.replace("`", "") == " + ".join(response.columns):
        raise NearfitError(
            f"{response.label} could be several targets or their sum. "
            f"Write cbind({response.label.replace(' +', ',')}) or I({response.label})."
        )
    return terms


def check_predictors(terms: Terms, with_offsets: bool = False) -> None:
    for place in (variable for variable in terms.variables if is_place(variable)):
        if len(place.columns) == 2 and latitude_first(place.columns) != [0, 1]:
            raise NearfitError(f"{place.label} has longitude first. Write geo(latitude, longitude).")
    if terms.offsets and not with_offsets:
        raise NearfitError(
            "Nearest neighbours have no offset(). Subtract it from the response: I(y - x) ~ ..."
        )


def draft_encoder(terms: Terms, source: RowSource, response: Response, kept: Sequence[str] = ()) -> Encoder:
    """One that has learned nothing yet, but is without the identifiers that `.` reached."""
    if not len(source.example):
        raise NearfitError("The table has no rows. Pass one with at least one row to learn from.")
    left_out = source.identifiers([name for name in source_columns(terms.terms) if name not in terms.named])
    used = tuple(term for term in terms.terms if left_out.keys().isdisjoint(source_columns([term])))
    if not used:
        raise NearfitError(
            f"{terms.text} leaves no column to measure distance by"
            + "".join(f"; {name!r} {why}" for name, why in left_out.items())
            + ". Name the columns to use after the ~."
        )
    response = replace(response, variables=terms.responses)
    return Encoder(terms.text, response, used, tuple(kept), Omissions(columns=tuple(left_out.items())))


def learn_response(draft: Encoder, source: RowSource, task: object, is_aggregated: bool) -> Encoder:
    """Its variables, and its classes if it has any. A class whose rows all have weight 0 is still one."""
    response = replace(draft.response, variables=tuple(map(source.learn, draft.response.variables)))

    def columns(table: Table) -> list[tuple[str, Column]]:
        return list(zip(response.names, response.columns(table)))

    shown, label = response.columns(source.example.table), response.variables[0].label
    if not has_many_values(shown[0]):
        found = source.examples(columns, lambda rows: rows_of_few_values(response.columns(rows.table)[0]))
        shown = response.columns(found.table)
    if all(column.missing.all() for column in shown):  # which is refused when the rows are read
        return replace(draft, response=response)
    if choose_task(task, shown, label, is_aggregated) == "regression":
        return replace(draft, response=response)
    if isinstance(first := shown[0], Numbers) and (has_many_values(first) or first.remainders is not None):
        every_class = source.examples(lambda table: [(label, as_categories(columns(table)[0][1]))])
        shown = response.columns(every_class.table)
    classes = classes_of(shown[0], label)
    order = tuple(range(len(classes))) if shown[0].kind == "ordered" else ()
    return replace(draft, response=replace(response, classes=classes, order=order))


def weigh_classes(response: Response, source: RowSource, class_weight: object) -> Response:
    """For rows whose response has been read."""
    if class_weight is None:
        return response
    totals = class_totals(source) if response.classes else np.empty(0)
    return replace(
        response, class_weights=tuple(class_weights(class_weight, response.classes, totals).tolist())
    )


def class_totals(source: RowSource) -> Floats:
    """Of the rows' weights."""
    return source.total(lambda rows: np.bincount(rows.labels, rows.weights, rows.n_classes).astype(float))


def class_sizes(source: RowSource) -> Ints:
    if not source.example.n_classes:
        return np.empty(0, np.int64)
    return source.total(lambda rows: np.bincount(rows.labels, minlength=rows.n_classes))


def read_responses(
    draft: Encoder, source: RowSource, class_weight: object = None
) -> tuple[Encoder, RowSource]:
    """The rows that have a response and a weight, and a count of the others."""
    response = draft.response
    read = source.map(response.read)
    if (response := weigh_classes(response, read, class_weight)).class_weights:
        read = read.map(response.weighed)
    n_kept = n_answered = len(read)
    n_rows = len(source)  # second, since on Dask that pass has counted these too
    if n_kept < n_rows and (response.weight_column is not None or response.class_weights):
        n_answered = source.count(lambda rows: response.answered(rows.table))
    omissions = replace(
        draft.omissions, n_without_response=n_rows - n_answered, n_weightless=n_answered - n_kept
    )
    if not n_kept:
        raise NearfitError(
            f"No row is left after dropping {omissions.rows}. "
            "Supply rows that have a response and a weight above zero."
        )
    return replace(draft, response=response, omissions=omissions), read


def learn_encoder(draft: Encoder, source: RowSource) -> tuple[Encoder, RowSource]:
    """From rows whose response has been read. Gives them back encoded."""
    terms = tuple(tuple(map(source.learn, term)) for term in draft.terms)
    shown = source.examples(
        lambda table: [each for term in terms for each in evaluate_term(term, table)]
    ).table
    encoder, source = encode_rows(described(replace(draft, terms=terms), shown), source)
    omissions = replace(draft.omissions, in_reading=draft.omissions.in_reading or shown.notes)
    encoder = replace(encoder, omissions=omissions)
    if encoder.response.group_column is not None and not np.not_equal(
        *source.range_of(lambda rows: np.c_[rows.groups])
    ):
        raise NearfitError(
            "All rows are in one group, so none is left when it is out. Use other groups, or none.",
            option="groups",
        )
    return encoder, source


def encode_rows(encoder: Encoder, source: RowSource) -> tuple[Encoder, RowSource]:
    """By an encoder that lacks only its medians."""
    source = source.map(encoder.encoded).held()
    whole = replace(encoder, medians=Medians(partial(medians_of, source)))
    if whole.flagged:
        _ = whole.medians.values  # here, and not once for each part
        source = source.map(lambda rows: replace(rows, matrix=whole.filled(rows.matrix))).held()
    return whole, source


def described(encoder: Encoder, table: Table) -> Encoder:
    """With what these rows show of its terms' types, levels and gaps."""
    names, columns = table.names, table.columns
    is_plain = isinstance(columns, MatrixColumns) and tuple(map(bare_name, encoder.terms)) == names
    if is_plain and checked_floats(columns.matrix, copy=False)[1]:  # type: ignore[attr-defined]
        # One look at a whole matrix is far quicker than one at each of its columns.
        features = tuple(Feature(term, name, "real") for term, name in enumerate(names))
        return replace(
            encoder, features=features, kinds=tuple((name, "real") for name in names), verbatim=names
        )
    features = describe_features(encoder.terms, table)
    is_read = set(
        source_columns([encoder.terms[feature.term] for feature in features if not feature.is_empty])
    )
    kinds = Table(encoder.sources, [*map(table.any_column, encoder.sources)], table.n_rows).reading_kinds
    verbatim = tuple(
        name
        for feature in features
        if (name := bare_name(encoder.terms[feature.term])) is not None
        and not feature.has_missing
        and is_verbatim(table.any_column(name))
    )
    first: Any = getattr(table.any_column(encoder.sources[0]), "values", None)
    read = tuple((name, kind if name in is_read else None) for name, kind in kinds.items())
    return replace(
        encoder,
        features=features,
        kinds=read,
        verbatim=verbatim,
        sparse_width=first.shape[1] if is_sparse(first) else 0,
    )


def is_verbatim(column: Column | Vectors) -> bool:
    """Whether the matrix can hold it as it is, unless it has gaps."""
    return isinstance(column, Numbers) and column.remainders is None


def medians_of(source: RowSource) -> Floats:
    return source.quantiles(lambda rows: rows.cells, [0.5])[0]
