"""The schema of a nearest-neighbour model. Rows are stored as the user gave them, with their encoder."""

from dataclasses import replace
from functools import partial
from typing import Any, get_args

import numpy as np

from nearfit.arrays import Floats, Ints
from nearfit.data.dataset import Dataset
from nearfit.data.encoder import Encoder, Feature, Medians, Omissions
from nearfit.data.encoder_fitting import class_sizes
from nearfit.data.response import Response
from nearfit.data.restrictions import Option, Restriction
from nearfit.data.source import InMemory
from nearfit.errors import require
from nearfit.models.conformal import Calibration
from nearfit.models.horizon import Timing
from nearfit.models.knn import NeighborModel, Updates
from nearfit.models.support import Support
from nearfit.models.textbook import TextbookMethod
from nearfit.models.tuning import KCurve
from nearfit.neighbors.scaling import SCALINGS, check_transform
from nearfit.storage.earlier import EarlierModel
from nearfit.storage.methods import METHOD, TRANSFORM, VOCABULARY
from nearfit.storage.schema import (
    FLAG,
    FLOATS,
    INTS,
    LABEL,
    MATRIX,
    REAL,
    TEXT,
    WHOLE,
    Part,
    array,
    either,
    many,
    optional,
    pair,
    record,
    word,
)
from nearfit.storage.tables import CATEGORY_KINDS, NUMBER_KINDS, TABLE, TERMS, VARIABLE
from nearfit.tables.columns import UNSEEN
from nearfit.tables.table import Table
from nearfit.text.scores import Scorer

_RESPONSE = record(
    Response,
    variables=many(VARIABLE),
    classes=many(LABEL),
    weight_column=optional(TEXT),
    group_column=optional(TEXT),
    time_column=optional(TEXT),
    class_weights=many(REAL),
    order=many(WHOLE),
)
_OMISSIONS = record(
    Omissions,
    n_without_response=WHOLE,
    n_weightless=WHOLE,
    n_removed=WHOLE,
    columns=many(pair(TEXT, TEXT)),
    in_reading=many(TEXT),
)
_FEATURE = record(
    Feature,
    term=WHOLE,
    label=TEXT,
    kind=word(*NUMBER_KINDS, *CATEGORY_KINDS, "vector", "words", "score"),
    levels=many(LABEL),
    has_missing=FLAG,
    is_empty=FLAG,
    continues=FLAG,
)
_RESTRICTION = record(
    Restriction,
    option=word(*get_args(Option)),
    variable=VARIABLE,
    limit=REAL,
    is_duration=FLAG,
    kind=word(*NUMBER_KINDS),
    levels=many(LABEL),
)
_SCORER = record(
    Scorer,
    label=TEXT,
    has_levels=FLAG,
    vocabulary=VOCABULARY,
    weights=array(np.float32, 2),
    centres=FLOATS,
    numbers=INTS,
    stored=array(np.float32, 2),
    classes=many(WHOLE),
)
ENCODER = record(
    Encoder,
    formula=TEXT,
    response=_RESPONSE,
    terms=TERMS,
    kept=many(TEXT),
    omissions=_OMISSIONS,
    restrictions=many(_RESTRICTION),
    features=many(_FEATURE),
    kinds=many(pair(TEXT, optional(word(*NUMBER_KINDS, *CATEGORY_KINDS, "vector", "verbatim")))),
    verbatim=many(TEXT),
    sparse_width=WHOLE,
    scorers=many(_SCORER),
    medians=Part(
        lambda medians, arrays: FLOATS.write(medians.values, arrays),
        lambda *stored: Medians(FLOATS.read(*stored)),
    ),
)
ROWS = record(
    dict,
    dict,
    table=TABLE,
    numbers=INTS,
    targets=MATRIX,
    weights=FLOATS,
    groups=optional(INTS),
    times=optional(FLOATS),
)
_CALIBRATION = record(
    dict,
    dict,
    positions=INTS,
    groups=optional(INTS),
    predictions=MATRIX,
    by_distance=FLAG,
    transform=optional(TRANSFORM),  # if it is by distance, and that is not the method's own
    by_columns=FLAG,
    timing=optional(record(Timing, cutoffs=FLOATS, end=REAL)),
)
_SUPPORT = record(
    Support,
    n_rows=WHOLE,
    pieces=MATRIX,
    deviations=FLOATS,
    blanks=FLOATS,
    cluster_columns=INTS,
    cluster_keys=INTS,
)
CURVE = record(
    KCurve, ks=INTS, losses=FLOATS, loss_name=word("mse", "mae", "pinball", "brier"), n_scored=WHOLE
)


def _taken_apart(model: NeighborModel) -> dict[str, Any]:
    """Return all that is stored, including what the model had yet to find on demand."""
    rows, calibration = model.source.rows, model.calibrated()
    return vars(model) | {
        "rows": vars(rows) | {"table": model.encoder.table_of(rows)},
        "calibration": {
            "positions": rows.positions_of(calibration.rows.numbers),
            "groups": calibration.rows.groups,
            "predictions": calibration.predictions,
            "by_distance": calibration.transform is not None,
            "transform": None if calibration.transform is model.method.transform else calibration.transform,
            "by_columns": calibration.by_columns,
            "timing": calibration.timing,
        },
        "support": None if isinstance(model, EarlierModel) else model.supported(),
        "reach": model.familiar_distance(),
    }


def put_together(
    kind: type[NeighborModel], encoder: Encoder, rows: dict | Dataset, calibration: dict | None, **fields: Any
) -> NeighborModel:
    """Build a model of this `kind`, and check it, so that no compiled loop is given parts that disagree."""
    require(encoder.response.variables, "The targets")
    dataset = rows if isinstance(rows, Dataset) else encoded_rows(encoder, **rows)
    source = InMemory(dataset)
    model = kind(encoder, source, class_sizes=class_sizes(source), **fields)
    model.method.check_rows(dataset)
    require(model.seed >= 0 and (model.reach is None or model.reach >= 0), "The settings")
    if (limits := model.method.limits) is not None:
        require(limits.shape == (2, dataset.targets.shape[1]) and np.isfinite(limits).all(), "The limits")
    if (weights := model.column_weights) is None:
        require(isinstance(model.method, TextbookMethod), "The column weights")
    else:
        require(len(weights) == len(encoder.features), "The column weights")
        require(((weights >= 0) & (weights < np.inf)).all(), "The column weights")
    if curve := model.curve:
        require(0 < len(curve.ks) == len(curve.losses) and curve.ks.min() >= 1, "The tuning scores")
    if model.support:
        model.support.check_encoder(encoder)
    model.calibration = _calibration(model, dataset, **calibration) if calibration else None
    return model


def encoded_rows(
    encoder: Encoder,
    table: Table,
    numbers: Ints,
    targets: Floats,
    weights: Floats,
    groups: Ints | None,
    times: Floats | None,
) -> Dataset:
    n, response, features = table.n_rows, encoder.response, encoder.features
    require(
        n and all(len(each) == n for each in (numbers, targets, weights, groups, times) if each is not None),
        "The rows",
    )
    require(
        (np.diff(numbers, prepend=-1) > 0).all() and (times is None or (times < np.inf).all()), "The rows"
    )
    require(((weights > 0) & (weights < np.inf)).all(), "The weights")
    require(targets.shape[1] == len(response.variables) and (np.abs(targets) <= 1e150).all(), "The targets")
    if response.classes:
        require(targets.shape[1] == 1 and np.isin(targets, range(len(response.classes))).all(), "The classes")
    require(len(response.class_weights) in (0, len(response.classes)), "The classes")
    require(not response.order or sorted(response.order) == list(range(len(response.classes))), "The classes")
    require(groups is None or groups.min() < groups.max(), "The groups")
    require(features and all(encoder.terms) and table.names == encoder.shown, "The columns")
    require(tuple(name for name, _ in encoder.kinds) == encoder.sources, "The columns")
    require(
        list(dict.fromkeys(feature.term for feature in features)) == list(range(len(encoder.terms))),
        "The columns",
    )
    rows = encoder.encoded(
        Dataset(numbers, np.empty((n, 0)), targets, weights, table, len(response.classes), (), groups, times)
    )
    medians, codes = encoder.medians.values, rows.cells[:, rows.cells.shape[1] - len(rows.n_levels) :]
    require(
        medians.shape == rows.cells.shape[1:]
        and (np.abs(medians) <= 1e300).all()
        and (codes >= UNSEEN).all(),
        "The columns",
    )
    return replace(rows, matrix=encoder.filled(rows.matrix)) if np.isnan(rows.cells).any() else rows


def _calibration(
    model: NeighborModel,
    rows: Dataset,
    positions: Ints,
    groups: Ints | None,
    predictions: Floats,
    transform: Any,
    by_distance: bool = True,
    by_columns: bool = False,
    timing: Timing | None = None,
) -> Calibration:
    require(len(positions) and ((positions >= 0) & (positions < len(rows))).all(), "The calibration rows")
    require(groups is None or len(groups) == len(positions), "The calibration rows")
    require(predictions.shape == (len(positions), rows.n_outputs), "The calibration scores")
    require((np.abs(predictions) < 1e300).all(), "The calibration scores")
    require(
        timing is None or (len(timing.cutoffs) and np.isfinite([*timing.cutoffs, timing.end]).all()),
        "The times",
    )
    if transform:
        check_transform(transform, rows)
    elif by_distance:
        transform = model.method.transform
    return Calibration(
        replace(rows.take(positions), groups=groups), predictions, transform, by_columns, timing
    )


KNN_PARTS = {
    "encoder": ENCODER,
    "rows": ROWS,
    "scaling": word(*SCALINGS),
    "tie_break": word("nearest", "random"),
    "seed": WHOLE,
    "column_weights": optional(FLOATS),
    "sets_by_class": FLAG,
    "curve": optional(CURVE),
    "calibration": _CALIBRATION,
    "reach": REAL,
}
_KNN = record(
    partial(put_together, NeighborModel),
    _taken_apart,
    method=METHOD,
    updates=record(Updates, first_added=optional(WHOLE), why_refitted=TEXT),
    support=_SUPPORT,
    **KNN_PARTS,
)
_EARLIER = record(
    partial(put_together, EarlierModel),
    _taken_apart,
    method=METHOD,
    fill_limits=optional(MATRIX),
    **KNN_PARTS,
)
MODEL = either("model", knn=(NeighborModel, _KNN), earlier_knn=(EarlierModel, _EARLIER))
