"""What a model learned, as plain facts. `model.to_dict()` gives them, and the printout words them."""

import math
from collections.abc import Iterable
from typing import Any, cast

import numpy as np

from nearfit.arrays import Floats
from nearfit.data.encoder import Encoder
from nearfit.models.automatic.model import AutomaticModel
from nearfit.models.knn import NeighborModel
from nearfit.models.textbook import TextbookMethod, rule_settings
from nearfit.neighbors.metrics import Euclidean
from nearfit.neighbors.scaling import learn_transform


def describe(model: NeighborModel) -> dict[str, Any]:
    """Return the rows and columns that a model uses, what was screened out, and its settings."""
    encoder, method, splitter = model.encoder, model.method, model.splitter
    response, omissions, features = encoder.response, encoder.omissions, encoder.features
    labels = list(dict.fromkeys(feature.label for feature in features))  # a vector's parts share one
    varying = {features[i].label for i in encoder.owners[encoder.is_predictor & ~model.source.is_constant]}
    findings = splitter.screening.findings(
        omissions, method.inliers if isinstance(method, AutomaticModel) else None
    )
    facts = {
        "model": "automatic" if model.is_automatic else "textbook",
        "task": "classification" if model.classes else "regression",
        "formula": encoder.formula,
        "n_rows": len(model.source),
        "n_without_response": omissions.n_without_response,
        "n_weightless": omissions.n_weightless,
        "n_copies": findings.n_copies,
        "wild_rows": findings.outliers,
        "far_targets": [{"value": value, "n_rows": count} for value, count in findings.far_heaps],
        "columns": labels,
        "text": list(dict.fromkeys(f.label for f in features if f.kind in ("words", "score"))),
        "constant": [label for label in labels if label not in varying],
        "imputed": [features[i].label for i in encoder.flagged if not features[i].is_empty],
        "left_out": findings.identifiers,
        "reading": omissions.in_reading,
        "kept": encoder.kept,
        "classes": model.classes,
        "sample_weight": response.weight_column,
        "groups": response.group_column,
        "time": response.time_column if len(splitter.cutoffs) else None,
        "restrictions": [str(restriction) for restriction in encoder.restrictions],
    }
    if isinstance(method, AutomaticModel):
        facts |= _adjusting(method, encoder)
    if model.is_automatic or not isinstance(method, TextbookMethod):
        return facts | {
            "column_weights": column_weights(model),
            "blend": method.settings(),
            "n_comparables": method.reach.k,
            "refitted": model.updates.why_refitted or None,
        }
    return facts | {
        **rule_settings(method.rule),
        "metric": str(method.transform.metric),
        "scale": model.scaling,
        "k_chosen_on": model.curve and model.curve.n_scored,
    }


def _adjusting(method: AutomaticModel, encoder: Encoder) -> dict[str, Any]:
    """Return the signs that were asked for, and the columns that the map and the trend read."""
    embedding = method.transform

    def labels(columns: Iterable[int]) -> list[str]:
        return list(dict.fromkeys(encoder.features[encoder.owners[j]].label for j in columns))

    return {
        "signs": {name: "+" if sign > 0 else "-" for name, sign in method.signs},
        "map": labels(embedding.map.place.columns if embedding.map else ()),
        "trend": labels(embedding.trend.columns if embedding.trend else ()),
    }


def column_weights(model: NeighborModel) -> dict[str, float]:
    """Return how much each column counts, the largest first and equal to 1."""
    weights = _stretches(model) if model.column_weights is None else model.column_weights
    by_label: dict[str, float] = {}
    for feature, weight in zip(model.encoder.features, weights.tolist()):
        by_label[feature.label] = math.hypot(by_label.get(feature.label, 0), weight)
    heaviest = max(by_label.values()) or 1
    return {label: weight / heaviest for label, weight in sorted(by_label.items(), key=lambda item: -item[1])}


def _stretches(model: NeighborModel) -> Floats:
    """Return how much the textbook method stretches each feature, against standardising it."""
    encoder = model.encoder
    scale = cast(TextbookMethod, model.method).transform.scale
    standard = learn_transform(model.source, encoder, "standard", Euclidean()).scale
    stretches = np.zeros(len(encoder.features))
    by_column = scale / np.where(standard > 0, standard, 1)
    np.maximum.at(stretches, encoder.owners[encoder.is_predictor], by_column[encoder.is_predictor])
    for parts in encoder.vectors:
        stretches[encoder.owners[parts]] /= math.sqrt(len(parts))
    return stretches
