"""A nearest-neighbour model's predictions, comparables and reasons as the columns of a table."""

from collections.abc import Iterable, Sequence
from functools import cache
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from nearfit.arrays import Bools, Floats, Ints
from nearfit.data.encoder import term_label
from nearfit.errors import bad_value
from nearfit.formula.variable import Inverse
from nearfit.models.decisions import Policy, class_position
from nearfit.models.knn import NeighborModel, PredictedRows
from nearfit.models.reasons import Background
from nearfit.neighbors.comparables import Comparables, comparables
from nearfit.presentation.cells import cell_texts
from nearfit.presentation.words import Wording, texts_at
from nearfit.tables.columns import MISSING, Categories, Column, Label, Numbers, level_text
from nearfit.tables.table import Table, unique_name
from nearfit.validation.truth import inverses_for

Columns = dict[str, Column | np.ndarray]


class Predictions(NamedTuple):
    """All that one search says about some new rows, on the scale of the response."""

    values: Floats  # (row, target or class)
    limits: Floats | None  # (row, target, lower or upper), for numbers at a level
    in_set: Bools | None  # (row, class), for classes at a level
    why_unfamiliar: np.ndarray  # None for a familiar row


def predictions(
    model: NeighborModel, new_rows: PredictedRows, level: float | None, by_class: bool | None = None
) -> Predictions:
    """Gather the predictions, with their intervals or sets if there is a `level`."""
    limits = in_set = None
    if level is not None and model.classes:
        in_set = model.sets(new_rows, level, by_class)
    elif level is not None:
        limits = model.intervals(new_rows, level)
    return Predictions(new_rows.values, limits, in_set, model.why_unfamiliar(new_rows))


def names_by_target(model: NeighborModel, stem: str) -> list[str]:
    names = model.encoder.response.names
    return [stem] if len(names) == 1 else [f"{stem}_{name}" for name in names]


def inverses(model: NeighborModel, scale: str) -> list[Inverse | None]:
    """Return the functions that bring each target to the scale that the user asked for."""
    return inverses_for(model.encoder.response.variables, model.classes, scale)


def rescaled(values: Floats, undoing: list[Inverse | None]) -> Floats:
    """Apply the inverses, in place, to (row, target) predictions or (row, target, lower or upper) limits."""
    for t, inverse in enumerate(undoing):
        if inverse:
            values[:, t] = inverse.limits(values[:, t]) if values.ndim == 3 else inverse(values[:, t])
    return values


def read_probabilities(given: Any) -> list[float]:
    """Check the probabilities of the quantiles that a user asks for."""
    listed = list(given) if isinstance(given, Iterable) else [given]
    if not listed or not all(isinstance(each, Real) and 0 < float(each) < 1 for each in listed):
        fault = "is not a list of probabilities. Give numbers between 0 and 1, such as 0.1, 0.5 and 0.9."
        raise bad_value("quantiles", given, fault)
    return [float(each) for each in listed]


def quantiles(
    model: NeighborModel, new_rows: PredictedRows, probabilities: Sequence[float], scale: str
) -> Floats:
    """Return (row, target, probability), on the `scale` that the user asked for."""
    values = model.quantiles(new_rows, probabilities)
    for target, inverse in enumerate(inverses(model, scale)):
        if inverse and inverse.divisor < 0:  # a logarithm to a base below 1 turns the order round
            values[:, target] = model.quantiles(new_rows, [1 - each for each in probabilities])[:, target]
        if inverse:
            values[:, target] = inverse(values[:, target])
    return values


def quantile_names(model: NeighborModel, probabilities: Sequence[float]) -> list[str]:
    """Name the columns of quantiles, target by target."""
    by_probability = [names_by_target(model, f"quantile_{each!r}") for each in probabilities]
    return [name for names in zip(*by_probability) for name in names]


class Wanted(NamedTuple):
    """The user's options for `predict_table`."""

    level: float | None
    probabilities: Sequence[float]  # of the quantiles
    scale: str
    by_class: bool | None
    policy: Policy


def prediction_columns(model: NeighborModel, table: Table, wanted: Wanted) -> tuple[Columns, np.ndarray]:
    """Return the columns of `predict_table`, and why each row is unfamiliar."""
    undoing = inverses(model, wanted.scale)
    new_rows = model.predicted_rows(table)
    values, limits, in_set, why_unfamiliar = predictions(model, new_rows, wanted.level, wanted.by_class)
    columns = Columns()
    if model.classes:
        names = [level_text(label) for label in model.classes]
        columns["prediction"] = Categories(
            model.decide(values, wanted.policy).astype(np.int32), model.classes
        )
        columns |= {f"probability_{name}": each for name, each in zip(names, values.T)}
        if in_set is not None:
            columns |= {f"in_set_{name}": each for name, each in zip(names, in_set.T)}
    else:
        columns |= zip(names_by_target(model, "prediction"), rescaled(values.copy(), undoing).T)
        if limits is not None:
            lower, upper = rescaled(limits, undoing).T
            columns |= zip(names_by_target(model, "lower"), lower)
            columns |= zip(names_by_target(model, "upper"), upper)
        if wanted.probabilities:
            found = quantiles(model, new_rows, wanted.probabilities, wanted.scale)
            columns |= zip(quantile_names(model, wanted.probabilities), np.hstack([*found.swapaxes(0, 1)]).T)
    return columns | {"unfamiliar": why_unfamiliar.astype(bool)}, why_unfamiliar


def find_comparables(
    model: NeighborModel, table: Table, top: int | None, of_class: Label | None
) -> Comparables:
    _check_top(top, "rows")
    queries = model.encode(table)
    is_needed = model.classes or model.method.adjusts
    predicted = model.predict_encoded(queries).values if is_needed else np.empty((len(queries), 0))
    labels = _labels(model, predicted, of_class)
    return comparables(model.method, model.source, queries, predicted, labels, top)


def adjustments_by_term(model: NeighborModel, found: Comparables) -> dict[str, Floats]:
    """Add up the adjustments of each term of the formula, as (comparable, target)."""
    encoder = model.encoder
    sums = np.zeros((len(encoder.terms), *found.targets.shape))
    for term, adjustments in zip(encoder.terms_of_columns, found.adjustments.swapaxes(0, 1)):
        sums[term] += adjustments
    return dict(zip(map(term_label, encoder.terms), sums))


def other_adjustments(model: NeighborModel, found: Comparables) -> dict[str, Floats]:
    """Return the adjustments that are for no column, by name, each as (entry, target)."""
    names = (*model.method.other_adjustments, "limits") if model.method.adjusts else ()
    return {name: found.adjustments[:, position] for position, name in enumerate(names, -len(names))}


def explanation_columns(model: NeighborModel, found: Comparables, has_adjustments: bool) -> Columns:
    rows = found.rows
    targets = (
        [Categories(rows.labels.astype(np.int32), model.classes)]
        if model.classes
        else map(Numbers, rows.targets.T)
    )
    columns: Columns = {
        "query": found.queries,
        "row": rows.numbers,
        "distance": found.distances,
        "weight": found.weights,
    }
    columns |= zip(names_by_target(model, "target"), targets)
    adjusted = found.targets + np.einsum("ect->et", found.adjustments)
    columns |= zip(names_by_target(model, "adjusted"), adjusted.T)
    if has_adjustments:
        parts = adjustments_by_term(model, found)
        for name, values in other_adjustments(model, found).items():
            parts[unique_name(name, parts)] = values
        for label, values in parts.items():
            columns |= zip(names_by_target(model, f"adjust_{label}"), values.T)
    own = model.encoder.table_of(rows)
    for name in own.names:
        if isinstance(column := own.any_column(name), Column):
            label = unique_name(name, {*columns, *own.names}, numbered=False) if name in columns else name
            columns[label] = column
    return columns


def reason_columns(
    model: NeighborModel, background: Background, table: Table, top: int | None, of_class: Label | None
) -> Columns:
    """Return the columns of `reasons`."""
    _check_top(top, "reasons")
    queries = model.encode(table)
    predicted = model.predict_encoded(queries).values
    asked = outputs_to_explain(predicted, _labels(model, predicted, of_class))
    effects = background.reasons(model, queries, predicted, asked).effects

    # Targets have units of their own, so each counts by the factor's share of all the effects on it.
    sizes = np.abs(effects)
    totals = sizes.sum(axis=2, keepdims=True)
    shares = (sizes / np.where(totals > 0, totals, 1)).sum(axis=1)
    names = tuple(factor.name for factor in background.factors)
    alphabetical = np.broadcast_to(np.argsort(np.argsort(names)), shares.shape)
    largest_first = np.lexsort((alphabetical, -shares))[:, :top]
    query_of_line = np.arange(table.n_rows).repeat(largest_first.shape[1])
    factor_of_line = largest_first.ravel()

    values = np.full(len(factor_of_line), None)
    for position, factor in enumerate(background.factors):
        lines = np.flatnonzero(factor_of_line == position)
        values[lines] = _values_as_text(table, factor.sources, query_of_line[lines])
    columns: Columns = {
        "query": query_of_line,
        "column": _text_column([names[position] for position in factor_of_line]),
        "value": _text_column(values.tolist()),
    }
    columns |= zip(names_by_target(model, "effect"), effects[query_of_line, :, factor_of_line].T)
    if model.encoder.scorers:
        for name, outputs in zip(names_by_target(model, "words"), asked.T):
            words = np.full(len(factor_of_line), None)
            for position, factor in enumerate(background.factors):
                lines = np.flatnonzero(factor_of_line == position)
                words[lines] = _words(model, table, factor.sources, query_of_line[lines], outputs)
            columns[name] = _text_column(words.tolist())
    return columns


def _words(
    model: NeighborModel, table: Table, names: Sequence[str], rows: Ints, outputs: Ints
) -> list[str | None]:
    """Name the weightiest words of some rows, each for its own output, if these columns are a text."""
    if not Wording(model.encoder, 0).has_words(names):
        return [None] * len(rows)

    @cache  # texts often repeat
    def words_of(text: str, output: int) -> str:
        return Wording(model.encoder, output).words(names, text)

    texts = texts_at(table[names[0]], rows)
    return list(map(words_of, texts, outputs[rows].tolist()))


def outputs_to_explain(predicted: Floats, labels: Ints | None) -> Ints:
    """Return, for each query, the position of its class in `labels`, or else those of all the targets."""
    return np.indices(predicted.shape)[1] if labels is None else labels[:, None]


def _values_as_text(table: Table, names: Sequence[str], rows: Ints) -> list[str | None]:
    """Write these rows' values in one or more columns. A column that was empty in training may be absent."""
    texts = [cell_texts(table.any_column(name).take(rows)) for name in names if name in table]
    if not texts:
        return [None] * len(rows)
    return [None if None in cells else ", ".join(cells) for cells in zip(*texts)]


def _text_column(texts: Sequence[str | None]) -> Categories:
    levels = tuple(text for text in dict.fromkeys(texts) if text is not None) or ("",)
    codes = {None: MISSING} | {text: code for code, text in enumerate(levels)}
    return Categories(np.array([codes[text] for text in texts], np.int32), levels)


def _check_top(top: int | None, noun: str) -> None:
    if top is not None and (not isinstance(top, int | np.integer) or top < 1):
        raise bad_value("top", top, f"is not a number of {noun}. Choose a whole number, 1 or more.")


def _labels(model: NeighborModel, probabilities: Floats, of_class: object) -> Ints | None:
    if of_class is None:
        return model.decide(probabilities) if model.classes else None
    return np.full(len(probabilities), class_position("of_class", of_class, model.classes))
