"""Learning an `Encoder` from a formula and some rows, wherever they are.

The steps come in this order, and each returns an encoder that knows more:

1. `read_terms` parses the formula, and `draft_encoder` leaves out the columns that only identify rows.
2. `learn_response` chooses between regression and classification, and finds the classes.
3. `read_responses` gives the rows their targets and weights, and drops those that lack either.
4. `learn_encoder` learns the features from the rows that are left, and encodes them.

No step looks at a feature's kind. That is left to the section "Kinds of feature" in `encoder`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from nearfit.arrays import Floats, Ints
from nearfit.data.dataset import Dataset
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
    term_label,
)
from nearfit.data.response import (
    Response,
    choose_task,
    class_weights,
    classes_of,
    has_many_values,
    rows_of_few_values,
)
from nearfit.data.restrictions import (
    Restriction,
    refuse_restricted_response,
    restricted_columns,
    why_identifier,
)
from nearfit.data.screening import free_text, identifiers
from nearfit.data.source import RowSource
from nearfit.errors import NearfitError, bad_value
from nearfit.formula import Terms, read_formula
from nearfit.search.matrices import checked_floats, is_sparse
from nearfit.tables.columns import Column, Numbers, ReadKind, Vectors, as_categories
from nearfit.tables.table import MatrixColumns, Table, latitude_first


def read_terms(
    formula: str,
    names: Sequence[str],
    roles: Mapping[str, object],
    kept: Sequence[str] = (),
    with_offsets: bool = False,
) -> Terms:
    """Parse and check the formula of a neighbour model, for a table whose columns have these `names`.

    `roles` are the options that name a column, such as `groups`. `.` leaves out those, and the ones `kept`.
    """
    for option, name in roles.items():
        if not isinstance(name, str | None):
            raise bad_value(
                option, ..., "must be a column's name. Add the values to the table, and name them."
            )
    role_columns = [name for name in roles.values() if isinstance(name, str)]
    terms = read_formula(formula, names, [*role_columns, *kept])
    check_predictors(terms, with_offsets)
    response = terms.responses[0]
    is_bare_sum = response.label.replace("`", "") == " + ".join(response.columns)
    if len(response.columns) > 1 and is_bare_sum:
        raise NearfitError(
            f"{response.label} could be several targets or their sum. "
            f"Write cbind({response.label.replace(' +', ',')}) or I({response.label})."
        )
    return terms


def check_predictors(terms: Terms, with_offsets: bool = False) -> None:
    """Refuse a place whose longitude comes first, and an offset unless the model can have one."""
    for place in filter(is_place, terms.variables):
        if len(place.columns) == 2 and latitude_first(place.columns) != [0, 1]:
            raise NearfitError(f"{place.label} has longitude first. Write geo(latitude, longitude).")
    if terms.offsets and not with_offsets:
        raise NearfitError(
            "Nearest neighbours have no offset(). Subtract it from the response: I(y - x) ~ ..."
        )


def draft_encoder(
    terms: Terms,
    source: RowSource,
    response: Response,
    kept: Sequence[str] = (),
    restrictions: Sequence[Restriction] = (),
    keeps_text: bool = False,
) -> Encoder:
    """Return an encoder that has learned nothing yet, but is without the identifiers that `.` reached.

    It is without the free text that `.` reached too, unless it `keeps_text` for the automatic model to judge.
    """
    if not len(source.example):
        raise NearfitError("The table has no rows. Pass one with at least one row to learn from.")
    reached_by_dot = [name for name in source_columns(terms.terms) if name not in terms.named]
    refuse_restricted_response(restrictions, terms.responses)
    matched = {each.variable.name for each in restrictions if each.option in ("same", "different")}
    left_out = identifiers(source, reached_by_dot, keeps_text)
    left_out |= source.judge_columns([name for name in reached_by_dot if name in matched], why_identifier)
    used = tuple(term for term in terms.terms if left_out.keys().isdisjoint(source_columns([term])))
    if not used:
        raise NearfitError(
            f"{terms.text} leaves no column to measure distance by"
            + "".join(f"; {name!r} {why}" for name, why in left_out.items())
            + ". Name the columns to use after the ~."
        )
    response = replace(response, variables=terms.responses)
    omissions = Omissions(columns=tuple(left_out.items()))
    return Encoder(terms.text, response, used, tuple(kept), omissions, tuple(restrictions))


def with_free_text(draft: Encoder, source: RowSource) -> Encoder:
    """Mark the bare columns that are free text, since as levels no two of their rows would be alike."""
    found = free_text(source, [name for name in map(bare_name, draft.terms) if name is not None])
    terms = (
        (replace(term[0], is_free_text=True),) if bare_name(term) in found else term for term in draft.terms
    )
    return replace(draft, terms=tuple(terms)) if found else draft


def learn_response(draft: Encoder, source: RowSource, task: object, is_aggregated: bool) -> Encoder:
    """Return the draft with its response's variables frozen, and with its classes if it has any.

    A class whose rows all have weight 0 is still a class. See `choose_task` for the last two parameters.
    """
    variables = tuple(map(source.learn, draft.response.variables))
    response = replace(draft.response, variables=variables)
    label = variables[0].label

    columns = _response_examples(response, source)
    is_empty = all(column.missing.all() for column in columns)  # which `read_responses` refuses
    if is_empty or choose_task(task, columns, label, is_aggregated) == "regression":
        return replace(draft, response=response)

    column = columns[0]
    if isinstance(column, Numbers) and (has_many_values(column) or column.remainders is not None):
        # The examples so far show only some of the numbers, and each number is a class.
        every_class = source.examples(lambda table: [(label, as_categories(response.columns(table)[0]))])
        column = response.columns(every_class.table)[0]
    classes = classes_of(column, label)
    order = tuple(range(len(classes))) if column.kind == "ordered" else ()
    return replace(draft, response=replace(response, classes=classes, order=order))


def _response_examples(response: Response, source: RowSource) -> list[Column]:
    """Return the response's columns in enough rows to choose the task by."""
    columns = response.columns(source.example.table)
    if has_many_values(columns[0]):
        return columns

    def labelled_columns(table: Table) -> list[tuple[str, Column]]:
        return list(zip(response.names, response.columns(table)))

    def rows_of_each_value(rows: Dataset) -> Ints:
        return rows_of_few_values(response.columns(rows.table)[0])

    return response.columns(source.examples(labelled_columns, rows_of_each_value).table)


def weigh_classes(response: Response, source: RowSource, class_weight: object) -> Response:
    """Return the response with the weights that `class_weight` asks for. The rows must have their targets."""
    if class_weight is None:
        return response
    totals = class_totals(source) if response.classes else np.empty(0)
    weights = class_weights(class_weight, response.classes, totals)
    return replace(response, class_weights=tuple(weights.tolist()))


def class_totals(source: RowSource) -> Floats:
    """Return the sum of the rows' weights in each class."""
    return source.total(lambda rows: np.bincount(rows.labels, rows.weights, rows.n_classes).astype(float))


def class_sizes(source: RowSource) -> Ints:
    """Return the number of rows in each class, which is an empty array for numeric targets."""
    if not source.example.n_classes:
        return np.empty(0, np.int64)
    return source.total(lambda rows: np.bincount(rows.labels, minlength=rows.n_classes))


def read_responses(
    draft: Encoder, source: RowSource, class_weight: object = None
) -> tuple[Encoder, RowSource]:
    """Return the draft with a count of the dropped rows, and the rows that have a response and a weight."""
    kept = source.map(draft.response.read)
    response = weigh_classes(draft.response, kept, class_weight)
    if response.class_weights:
        kept = kept.map(response.weighed)

    n_kept = len(kept)
    n_rows = len(source)  # second, since on Dask the pass for `n_kept` has counted these too
    n_answered = n_kept
    has_weights = response.weight_column is not None or bool(response.class_weights)
    if n_kept < n_rows and has_weights:
        n_answered = source.count(lambda rows: response.answered(rows.table))
    omissions = replace(
        draft.omissions, n_without_response=n_rows - n_answered, n_weightless=n_answered - n_kept
    )
    if not n_kept:
        raise NearfitError(
            f"No row is left after dropping {omissions.rows}. "
            "Supply rows that have a response and a weight above zero."
        )
    return replace(draft, response=response, omissions=omissions), kept


def learn_encoder(draft: Encoder, source: RowSource) -> tuple[Encoder, RowSource]:
    """Return the finished encoder and the encoded rows, given what `read_responses` returned."""
    terms = tuple(tuple(map(source.learn, term)) for term in draft.terms)
    restrictions = tuple(replace(each, variable=source.learn(each.variable)) for each in draft.restrictions)

    def labelled_columns(table: Table) -> list[tuple[str, Column]]:
        predictors = [labelled for term in terms for labelled in evaluate_term(term, table)]
        keys = [(each.label, column) for each in restrictions for column in each.columns(table)]
        return [*predictors, *keys]

    examples = source.examples(labelled_columns).table
    encoder = described(replace(draft, terms=terms, restrictions=restrictions), examples)
    encoder, source = encode_rows(encoder, source)
    if encoder.response.group_column is not None:
        _require_several_groups(source)
    omissions = replace(draft.omissions, in_reading=draft.omissions.in_reading or examples.notes)
    return replace(encoder, omissions=omissions), source


def _require_several_groups(source: RowSource) -> None:
    lowest, highest = source.range_of(lambda rows: np.c_[rows.groups])
    if lowest == highest:
        raise NearfitError(
            "All rows are in one group, so none is left when it is out. Use other groups, or none.",
            option="groups",
        )


def encode_rows(encoder: Encoder, source: RowSource) -> tuple[Encoder, RowSource]:
    """Encode the rows with an encoder that lacks only its medians. Return it with them, and the rows."""
    source = source.map(encoder.encoded).held()
    finished = replace(encoder, medians=Medians(partial(medians_of, source)))
    if finished.flagged:
        _ = finished.medians.values  # found here, and not once for each partition
        source = source.map(lambda rows: replace(rows, matrix=finished.filled(rows.matrix))).held()
    return finished, source


def reencoded(encoder: Encoder, earlier: Encoder, source: RowSource) -> tuple[Encoder, RowSource]:
    """Do as `encode_rows` does, for rows that an `earlier` encoder has encoded."""
    return encode_rows(_without_medians(encoder), as_given(earlier, source))


def as_given(encoder: Encoder, source: RowSource) -> RowSource:
    """Return encoded rows with all the user's own values back in their table."""
    light = _without_medians(encoder)
    return source.map(lambda rows: replace(rows, table=light.table_of(rows)))


def _without_medians(encoder: Encoder) -> Encoder:
    """Drop the medians. If Dask had to find them while it is sending a graph, it would deadlock."""
    return replace(encoder, medians=Medians(np.empty(0)))


def without_terms(encoder: Encoder, positions: Sequence[int], why: str) -> Encoder:
    """Return the encoder without the terms at these positions, for `reencoded`, and with a note of why."""
    kept = [position for position in range(len(encoder.terms)) if position not in positions]
    features = (replace(f, term=kept.index(f.term)) for f in encoder.features if f.term not in positions)
    notes = ((term_label(encoder.terms[position]), why) for position in positions)
    omissions = replace(encoder.omissions, columns=(*encoder.omissions.columns, *notes))
    terms = tuple(encoder.terms[position] for position in kept)
    smaller = replace(encoder, terms=terms, features=tuple(features), omissions=omissions)
    kinds = dict(encoder.kinds)
    return replace(smaller, kinds=tuple((name, kinds[name]) for name in smaller.sources))


def described(encoder: Encoder, table: Table) -> Encoder:
    """Return the encoder with the kinds, levels and missing values that `table` shows for its terms."""
    if _is_plain_matrix(encoder, table):
        # One look at a whole matrix is far quicker than one at each of its columns.
        features = tuple(Feature(term, name, "real") for term, name in enumerate(table.names))
        kinds: tuple[tuple[str, ReadKind], ...] = tuple((name, "real") for name in table.names)
        return replace(encoder, features=features, kinds=kinds, verbatim=table.names)

    restrictions = tuple(restriction.learn(table) for restriction in encoder.restrictions)
    encoder = replace(
        encoder, features=describe_features(encoder.terms, table, encoder.scorers), restrictions=restrictions
    )
    first_values: Any = getattr(table.any_column(encoder.sources[0]), "values", None)
    return replace(
        encoder,
        kinds=_reading_kinds(encoder, table),
        verbatim=_verbatim_columns(encoder, table),
        sparse_width=first_values.shape[1] if is_sparse(first_values) else 0,
    )


def _is_plain_matrix(encoder: Encoder, table: Table) -> bool:
    """Return whether the table is a matrix of finite floats, whose columns are the terms as they are."""
    if not isinstance(table.columns, MatrixColumns) or encoder.restrictions:
        return False
    if tuple(map(bare_name, encoder.terms)) != table.names:
        return False
    _, is_finite = checked_floats(table.columns.matrix, copy=False)
    return is_finite


def _reading_kinds(encoder: Encoder, table: Table) -> tuple[tuple[str, ReadKind | None], ...]:
    """Return how to read each source column from a file, or None for one that only empty features use."""
    used_terms = [encoder.terms[feature.term] for feature in encoder.features if not feature.is_empty]
    used_columns = {*source_columns(used_terms), *restricted_columns(encoder.restrictions)}
    sources = Table(encoder.sources, [table.any_column(name) for name in encoder.sources], table.n_rows)
    return tuple(
        (name, kind if name in used_columns else None) for name, kind in sources.reading_kinds.items()
    )


def _verbatim_columns(encoder: Encoder, table: Table) -> tuple[str, ...]:
    """Return the names of the columns that the matrix holds as they are, so that they are not kept twice."""
    names = (bare_name(encoder.terms[f.term]) for f in encoder.features if not f.has_missing)
    return tuple(name for name in names if name is not None and is_verbatim(table.any_column(name)))


def is_verbatim(column: Column | Vectors) -> bool:
    """Return whether the matrix can hold a column exactly as it is, given that no value is missing."""
    return isinstance(column, Numbers) and column.remainders is None


def medians_of(source: RowSource) -> Floats:
    """Return the median of each column of the matrix, leaving out NaN."""
    return source.quantiles(lambda rows: rows.cells, [0.5])[0]
