"""An appraisal: all the facts that a sheet shows about one prediction, before they are laid out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nearfit.arrays import Bools, Floats, Ints
from nearfit.data.dataset import Dataset
from nearfit.data.encoder import source_columns
from nearfit.data.places import place_columns, place_of
from nearfit.errors import rows_counted_from
from nearfit.formula.functions import EARTH_RADIUS
from nearfit.formula.variable import Inverse
from nearfit.io.inputs import as_table
from nearfit.models.decisions import Policy, class_position, cost_matrix, positive_class
from nearfit.models.knn import NeighborModel
from nearfit.models.reasons import Background
from nearfit.neighbors.comparables import Comparables, comparables
from nearfit.options import Data
from nearfit.presentation import answers
from nearfit.presentation.words import Wording
from nearfit.tables.columns import CALENDAR, AnyColumn, Label, Numbers, ReadKind, level_text, numbers_in
from nearfit.tables.table import Table

_MOST_PERIODS = 1e8  # a timeline that goes beyond this counts seconds since 1970, and not weeks or years

Values = dict[str, AnyColumn]
"""The user's own values in some rows, by column."""

ByColumns = dict[tuple[str, ...], Floats]
"""Adjustments or effects, by the columns of the table that they are for."""


class Question(NamedTuple):
    """The user's options for what an appraisal says."""

    level: float | None
    of_class: Label | None
    policy: Policy


@dataclass(frozen=True, eq=False)
class Estimate:
    """A predicted number, on the scale of the response."""

    name: str
    value: float
    limits: Floats | None
    inverse: Inverse | None


@dataclass(frozen=True, eq=False)
class Verdict:
    """A predicted class. The comparables account for the probability of the `explained` one."""

    name: str
    classes: tuple[str, ...]
    probabilities: Floats
    in_set: Bools | None
    predicted: int
    explained: int
    labels: Ints  # of the comparables
    expected_costs: Floats | None  # of predicting each class, if costs decided
    threshold: tuple[int, float] | None  # the positive class and its threshold, if that decided

    @property
    def value(self) -> float:
        return self.probabilities[self.explained]


class Location(NamedTuple):
    """Where the comparables lie. An unknown place is NaN."""

    columns: tuple[str, str]  # latitude and longitude
    offsets: Floats  # (comparable, east or north), in kilometres from the subject

    @property
    def distances(self) -> Floats:
        return np.hypot(*self.offsets.T)


@dataclass(frozen=True, eq=False)
class Appraisal:
    """One prediction for one new row, its reasons, and all its comparables, of which there may be none."""

    number: int
    subject: Values
    answer: Estimate | Verdict
    why_unfamiliar: str | None
    is_unmatched: bool  # no training row meets the restrictions
    average: float  # of the predictions for the training rows
    effects: ByColumns  # which lead from there to this prediction
    date: str | None  # the column that says when each row was
    location: Location | None
    wording: Wording
    # The rest have an entry for each comparable.
    rows: Values
    row_numbers: Ints
    weights: Floats
    targets: Floats
    adjustments: ByColumns
    other_adjustments: dict[str, Floats]  # by name
    marks: dict[str, Bools]  # by the words that warn of those comparables


def read_subjects(model: NeighborModel, new: Data) -> Table:
    """Read the new rows. A file's kept columns are read as they are written, since they are only shown."""
    kinds: dict[str, ReadKind | None] = dict.fromkeys(model.encoder.kept, "text")
    if (date := _date_column(model)) is not None:
        kinds[date] = None
    return as_table(new, kinds | dict(model.encoder.kinds))


def appraisals(
    model: NeighborModel, background: Background, table: Table, row: int, question: Question
) -> Iterator[Appraisal]:
    """Yield one row's appraisal for each target. Rows come singly, since ties can give many comparables."""
    subject = table.take(slice(row, row + 1))
    date = _date_column(model)
    with rows_counted_from(row):
        new_rows = model.predicted_rows(subject)
        predicted = answers.predictions(model, new_rows, question.level)
        labels = _class_to_explain(model, predicted.values, question)
        found = comparables(model.method, model.source, new_rows.queries, predicted.values, labels, None)
        own, theirs = _values(model, subject, found.rows, date)
    asked = answers.outputs_to_explain(predicted.values, labels)
    reasons = background.reasons(model, new_rows.queries, predicted.values, asked)

    location = _location(model, new_rows.queries, found.rows.matrix, own, theirs)
    place = location.columns if location else ()
    terms = [source_columns([term]) for term in model.encoder.terms]
    adjustments = _by_columns(terms, list(answers.adjustments_by_term(model, found).values()), place)
    effects = _by_columns([factor.sources for factor in background.factors], reasons.effects[0].T, place)
    others = answers.other_adjustments(model, found)
    marks = _identical(model, new_rows.queries, found, date) | _later(own, theirs, date)
    by_target = (
        _estimates(model, predicted)
        if labels is None
        else [_verdict(model, predicted, question.policy, int(labels[0]), found)]
    )
    for target, answer in enumerate(by_target):
        yield Appraisal(
            number=row,
            subject=own,
            answer=answer,
            why_unfamiliar=predicted.why_unfamiliar[0],
            is_unmatched=bool(new_rows.is_unmatched[0]),
            average=reasons.averages[0, target],
            effects={columns: values[target] for columns, values in effects.items()},
            date=date,
            location=location,
            wording=Wording(model.encoder, asked[0, target]),
            rows=theirs,
            row_numbers=found.rows.numbers,
            weights=found.weights,
            targets=found.targets[:, target],
            adjustments={columns: values[:, target] for columns, values in adjustments.items()},
            other_adjustments={name: values[:, target] for name, values in others.items()},
            marks=marks,
        )


def _class_to_explain(model: NeighborModel, probabilities: Floats, question: Question) -> Ints | None:
    """Return the position of the class that the user asked about, or else of the one that is decided on."""
    if question.of_class is not None:
        return np.array([class_position("of_class", question.of_class, model.classes)])
    return model.decide(probabilities, question.policy) if model.classes else None


def _estimates(model: NeighborModel, predicted: answers.Predictions) -> Sequence[Estimate | Verdict]:
    response = model.encoder.response
    estimates = []
    for target, (name, variable) in enumerate(zip(response.names, response.variables)):
        limits = None if predicted.limits is None else predicted.limits[0, target]
        estimates.append(Estimate(name, predicted.values[0, target], limits, variable.inverse))
    return estimates


def _verdict(
    model: NeighborModel, predicted: answers.Predictions, policy: Policy, explained: int, found: Comparables
) -> Verdict:
    classes = model.classes
    probabilities = predicted.values[0]
    chosen = int(model.decide(predicted.values, policy)[0])
    positive = policy.positive_among(classes, positive_class(classes, model.class_sizes))
    return Verdict(
        name=model.encoder.response.names[0],
        classes=tuple(map(level_text, classes)),
        probabilities=probabilities,
        in_set=None if predicted.in_set is None else predicted.in_set[0],
        predicted=chosen,
        explained=explained,
        labels=found.rows.labels,
        expected_costs=None if policy.costs is None else probabilities @ cost_matrix(policy.costs, classes),
        threshold=None if policy.threshold is None or positive is None else (positive, policy.threshold),
    )


def _by_columns(
    sources: Sequence[tuple[str, ...]], parts: Sequence[Floats] | Floats, place: tuple[str, ...]
) -> ByColumns:
    """Add up the parts by the columns that they read.

    To a reader, x and I(x^2) are one thing, and so are latitude and longitude.
    """
    sums: ByColumns = {}
    for columns, values in zip(sources, parts):
        key = place if columns and set(columns) <= set(place) else columns
        sums[key] = sums.get(key, np.zeros_like(values)) + values
    return sums


def _date_column(model: NeighborModel) -> str | None:
    """Return the column that `earlier` goes by, or else the timeline, or else the first column of dates."""
    encoder = model.encoder
    candidates = [each.variable.name for each in encoder.restrictions if each.option == "earlier"]
    candidates.append(encoder.response.time_column)
    candidates += encoder.table_of(model.source.example).calendar_names
    return next(filter(None, candidates), None)


def _values(model: NeighborModel, subject: Table, rows: Dataset, date: str | None) -> tuple[Values, Values]:
    """Return the subject's values and the comparables', in the same columns and with dates as dates."""
    table = model.encoder.table_of(rows)
    theirs: Values = {name: table.any_column(name) for name in table.names}
    if date is not None and rows.times is not None and date == model.encoder.response.time_column:
        is_stored = isinstance(theirs.get(date), Numbers)
        theirs[date] = theirs[date] if is_stored else _timeline(rows.times, subject, date)

    own: Values = {}
    for name, column in theirs.items():
        if name not in subject:
            own[name] = Numbers(np.full(1, np.nan))
        elif isinstance(column, Numbers) and (column.kind in CALENDAR or name == date):
            own[name] = Numbers(numbers_in(subject[name], column.kind, name), column.kind)
        else:
            own[name] = subject.any_column(name)
    return own, theirs


def _timeline(times: Floats, subject: Table, name: str) -> Numbers:
    """Rebuild a timeline that is no predictor. The model has its values, but not whether they are dates."""
    times = np.where(np.isinf(times), np.nan, times)
    has_date = name in subject and subject[name].kind in (*CALENDAR, "text")
    return Numbers(times, "datetime" if has_date or (np.abs(times) > _MOST_PERIODS).any() else "real")


def _later(own: Values, theirs: Values, date: str | None) -> dict[str, Bools]:
    mine, others = own.get(date or ""), theirs.get(date or "")
    if not (isinstance(mine, Numbers) and isinstance(others, Numbers)):
        return {}
    return {"later than the subject": others.values > mine.values}


def _identical(model: NeighborModel, query: Floats, found: Comparables, date: str | None) -> dict[str, Bools]:
    """Mark the comparables that equal the subject in every predictor. Such a one may be its own sale."""
    encoder = model.encoder
    if encoder.sparse_width:
        return {"identical to the subject": found.distances == 0}
    dated_terms = [t for t, term in enumerate(encoder.terms) if source_columns([term]) == (date,)]
    is_dated = np.isin(encoder.terms_of_columns, dated_terms)
    is_feature = encoder.is_predictor & ~is_dated
    is_equal = found.rows.matrix == query
    is_alike = is_equal[:, is_feature].all(axis=1)
    is_same_time = is_equal[:, is_dated].all(axis=1)
    return {
        "identical to the subject": is_alike & is_same_time,
        "identical but for the date": is_alike & ~is_same_time & is_feature.any(),
    }


def _location(
    model: NeighborModel, query: Floats, matrix: Floats, own: Values, theirs: Values
) -> Location | None:
    """Project the comparables on a map around the subject, on which distances and bearings are true."""
    place, columns = place_of(model.encoder), place_columns(model.encoder)
    if place is None or columns is None:
        return None
    up = place.points(query)[0] / EARTH_RADIUS
    longitude = np.arctan2(up[1], up[0])
    east = np.array([-np.sin(longitude), np.cos(longitude), 0])
    north = np.cross(up, east)
    points = place.points(matrix) / EARTH_RADIUS
    across = (points - up) @ np.column_stack([east, north])
    sines = np.hypot(*across.T)
    arcs = EARTH_RADIUS * np.arctan2(sines, points @ up)
    offsets = across * (arcs / np.where(sines > 0, sines, 1))[:, None]

    # The matrix has a median in place of a missing coordinate.
    for name in columns:
        offsets[theirs[name].missing | own[name].missing] = np.nan
    return Location(columns, offsets)
