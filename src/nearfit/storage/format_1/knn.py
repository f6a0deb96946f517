"""A nearest-neighbour model of format 1, with what that format left to be computed on loading."""

from dataclasses import replace
from types import SimpleNamespace as Stored

import numpy as np

from nearfit.arrays import Floats
from nearfit.data.dataset import Dataset
from nearfit.data.encoder import Encoder, Feature, Medians, Omissions
from nearfit.data.encoder_fitting import described, medians_of
from nearfit.data.response import Response
from nearfit.data.source import InMemory
from nearfit.data.splitter import Splitter
from nearfit.errors import require
from nearfit.models.knn import NeighborModel
from nearfit.neighbors.metrics import Euclidean
from nearfit.neighbors.scaling import SCALINGS, learn_transform
from nearfit.neighbors.transform import ScaledTransform
from nearfit.storage.earlier import EarlierModel
from nearfit.storage.format_1.blend import View, method_of
from nearfit.storage.knn import CURVE, encoded_rows, put_together
from nearfit.storage.methods import METRIC, VIEW_RULE
from nearfit.storage.schema import (
    CODES,
    FLAG,
    FLOATS,
    INTS,
    LABEL,
    MATRIX,
    REAL,
    TEXT,
    WHOLE,
    many,
    optional,
    pair,
    record,
    word,
)
from nearfit.storage.tables import KIND, TABLE, TERMS, VARIABLE


def _model(
    origin: Stored,
    training: Stored,
    views: tuple[Stored, ...],
    is_automatic: bool,
    calibration: Stored | None,
    **same: object,
) -> NeighborModel:
    encoder = _encoder(origin, training)
    groups = None if training.groups is None else training.groups.astype(np.int64)
    rows = encoded_rows(
        encoder, training.table, training.rows, training.targets, training.weights, groups, None
    )
    limits = np.array([rows.targets.min(axis=0), rows.targets.max(axis=0)]) if is_automatic else None
    upgraded = [_view(view, rows) for view in views]
    method = method_of(upgraded, limits)
    held_out = None
    # With copies, each calibration row was predicted from its own copy. Such a model calibrates afresh.
    if calibration and len(calibration.rows) and not Splitter(InMemory(rows)).screening.n_copies:
        held_out = {"positions": calibration.rows, "predictions": calibration.predictions, "transform": None}
        held_out["groups"] = None if groups is None else groups[calibration.rows]
    weights = _column_weights(encoder, rows, upgraded[0].transform) if is_automatic else None
    return put_together(
        EarlierModel,
        encoder,
        rows,
        held_out,
        method=method,
        column_weights=weights,
        sets_by_class=False,
        **same,
    )


def _encoder(origin: Stored, training: Stored) -> Encoder:
    table, encoding = training.table, training.encoding
    response = Response(origin.responses, training.classes, origin.weight_column, origin.group_column)
    omissions = Omissions(origin.n_without_response, origin.n_weightless, origin.left_out)
    encoder = described(Encoder(origin.formula, response, encoding.terms, (), omissions), table)
    # The stored levels stand, since the rest of the model counts on their order.
    features = (
        Feature(old.term, old.label, old.kind, old.levels, old.has_missing, new.is_empty)
        for old, new in zip(encoding.features, encoder.features, strict=True)
    )
    encoder = replace(encoder, features=tuple(features))
    return replace(
        encoder, medians=Medians(lambda: medians_of(InMemory(encoder.encoded(Dataset.of_table(table)))))
    )


def _view(view: Stored, rows: Dataset) -> View:
    require(
        view.axes.scale.shape == rows.matrix.shape[1:] and view.axes.n_levels == rows.n_levels, "The scales"
    )
    transform = view.metric.fitted(ScaledTransform(view.metric, **vars(view.axes)), rows.matrix)
    return View(transform, view.rules, view.shares, view.name)


def _column_weights(encoder: Encoder, rows: Dataset, weighted: ScaledTransform) -> Floats:
    """The unit is the standard deviation, but at most half the span from the 5th to the 95th percentile."""
    plain = learn_transform(InMemory(rows), encoder, "standard", Euclidean()).scale
    numbers = slice(len(encoder.numbers))
    values = np.sort(InMemory(rows).sample(1000).matrix[:, numbers], axis=0)
    tail, quarter = len(values) // 20, len(values) // 4
    spans = np.where(values[quarter] < values[-1 - quarter], values[-1 - tail] - values[tail], np.inf)
    weights = np.zeros(len(encoder.features))
    with np.errstate(over="ignore"):
        plain[numbers] = (2 / np.maximum(spans, 1e-300)).clip(plain[numbers], plain[numbers] * 1e12)
        np.maximum.at(weights, encoder.owners, weighted.scale / np.where(plain > 0, plain, 1))
    return weights


_FEATURE = record(Stored, term=WHOLE, part=WHOLE, label=TEXT, kind=KIND, levels=many(LABEL), has_missing=FLAG)
_AXES = record(Stored, centre=FLOATS, scale=FLOATS, n_levels=many(WHOLE))
MODEL = record(
    _model,
    origin=record(
        Stored,
        formula=TEXT,
        responses=many(VARIABLE),
        n_without_response=WHOLE,
        n_weightless=WHOLE,
        left_out=many(pair(TEXT, TEXT)),
        weight_column=optional(TEXT),
        group_column=optional(TEXT),
    ),
    training=record(
        Stored,
        table=TABLE,
        encoding=record(Stored, terms=TERMS, features=many(_FEATURE)),
        rows=INTS,
        targets=MATRIX,
        classes=many(LABEL),
        weights=FLOATS,
        groups=optional(CODES),
    ),
    views=many(
        record(Stored, metric=METRIC, axes=_AXES, rules=many(VIEW_RULE), shares=many(REAL), name=TEXT)
    ),
    is_automatic=FLAG,
    scaling=word(*SCALINGS),
    tie_break=word("nearest", "random"),
    seed=WHOLE,
    curve=optional(CURVE),
    calibration=optional(record(Stored, rows=INTS, predictions=MATRIX)),
    reach=optional(REAL),
)
