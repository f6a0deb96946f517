"""A nearest-neighbour model's predictions and comparables as the columns of a table."""

from typing import NamedTuple

import numpy as np

from nearfit.arrays import Bools, Floats, Ints
from nearfit.data.encoder import term_label
from nearfit.errors import bad_value
from nearfit.formula.variable import Inverse
from nearfit.models.decisions import Policy, class_position
from nearfit.models.knn import NeighborModel
from nearfit.neighbors.comparables import Comparables, comparables
from nearfit.tables.columns import Categories, Column, Label, Numbers, level_text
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
    model: NeighborModel, table: Table, level: float | None, by_class: bool | None = None
) -> Predictions:
    """Predict the rows of `table`, with their intervals or sets if there is a `level`."""
    forecast = model.forecast(table)
    limits = in_set = None
    if level is not None and model.classes:
        in_set = model.sets(forecast, level, by_class)
    elif level is not None:
        limits = model.intervals(forecast, level)
    return Predictions(forecast.values, limits, in_set, model.why_unfamiliar(forecast))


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


def prediction_columns(
    model: NeighborModel, table: Table, level: float | None, scale: str, by_class: bool | None, policy: Policy
) -> Columns:
    """Return the columns of `predict_table`."""
    undoing = inverses(model, scale)
    values, limits, in_set, why_unfamiliar = predictions(model, table, level, by_class)
    columns = Columns()
    if model.classes:
        names = [level_text(label) for label in model.classes]
        columns["prediction"] = Categories(model.decide(values, policy).astype(np.int32), model.classes)
        columns |= {f"probability_{name}": each for name, each in zip(names, values.T)}
        if in_set is not None:
            columns |= {f"in_set_{name}": each for name, each in zip(names, in_set.T)}
    else:
        columns |= zip(names_by_target(model, "prediction"), rescaled(values, undoing).T)
        if limits is not None:
            lower, upper = rescaled(limits, undoing).T
            columns |= zip(names_by_target(model, "lower"), lower)
            columns |= zip(names_by_target(model, "upper"), upper)
    return columns | {"unfamiliar": why_unfamiliar.astype(bool)}


def find_comparables(
    model: NeighborModel, table: Table, top: int | None, of_class: Label | None
) -> Comparables:
    if top is not None and (not isinstance(top, int | np.integer) or top < 1):
        raise bad_value("top", top, "is not a number of rows. Choose a whole number, 1 or more.")
    queries = model.encode(table)
    is_needed = model.classes or model.method.adjusts
    predicted = model.predict_encoded(queries).values if is_needed else np.empty((len(queries), 0))
    return comparables(
        model.method, model.source, queries, predicted, _labels(model, predicted, of_class), top
    )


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


def _labels(model: NeighborModel, probabilities: Floats, of_class: object) -> Ints | None:
    if of_class is None:
        return model.decide(probabilities) if model.classes else None
    return np.full(len(probabilities), class_position("of_class", of_class, model.classes))
