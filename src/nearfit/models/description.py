"""What a model learned, as plain facts."""

import math
from typing import Any, cast

import numpy as np

from nearfit.models.knn import NeighborModel
from nearfit.models.textbook import TextbookMethod, rule_settings
from nearfit.neighbors.metrics import Euclidean
from nearfit.neighbors.scaling import learn_transform


def describe(model: NeighborModel) -> dict[str, Any]:
    encoder, method, splitter = model.encoder, model.method, model.splitter
    response, omissions, features = encoder.response, encoder.omissions, encoder.features
    labels = list(dict.fromkeys(feature.label for feature in features))  # a vector's parts share one
    varying = {features[i].label for i in encoder.owners[~model.source.is_constant]}
    facts = {
        "model": "automatic" if model.is_automatic else "textbook",
        "task": "classification" if model.classes else "regression",
        "formula": encoder.formula,
        "n_rows": len(model.source),
        "n_without_response": omissions.n_without_response,
        "n_weightless": omissions.n_weightless,
        "n_copies": splitter.n_copies,
        "wild_rows": [] if splitter.wild is None else sorted(splitter.wild.numbers.tolist()),
        "columns": labels,
        "constant": [label for label in labels if label not in varying],
        "imputed": [features[i].label for i in encoder.flagged if not features[i].is_empty],
        "left_out": dict(omissions.columns),
        "reading": omissions.in_reading,
        "kept": encoder.kept,
        "classes": model.classes,
        "sample_weight": response.weight_column,
        "groups": response.group_column,
        "time": response.time_column if len(splitter.cutoffs) else None,
    }
    if model.is_automatic or not isinstance(method, TextbookMethod):
        n_comparables = method.reach.k
        return facts | {
            "column_weights": column_weights(model),
            "blend": method.settings(),
            "n_comparables": n_comparables,
        }
    chosen = {"metric": str(method.transform.metric), "scale": model.scaling}
    return facts | rule_settings(method.rule) | chosen | {"k_chosen_on": model.curve and model.curve.n_scored}


def column_weights(model: NeighborModel) -> dict[str, float]:
    """How much each column counts, the largest first and equal to 1."""
    encoder, weights = model.encoder, model.column_weights
    if weights is None:  # how much each is stretched after standardising
        plain = learn_transform(model.source, encoder, "standard", Euclidean()).scale
        weights = np.zeros(len(encoder.features))
        np.maximum.at(
            weights,
            encoder.owners,
            cast(TextbookMethod, model.method).transform.scale / np.where(plain > 0, plain, 1),
        )
        for parts in encoder.vectors:
            weights[encoder.owners[parts]] /= math.sqrt(len(parts))
    by_label: dict[str, float] = {}
    for feature, weight in zip(encoder.features, weights.tolist()):
        by_label[feature.label] = math.hypot(by_label.get(feature.label, 0), weight)
    heaviest = max(by_label.values()) or 1
    return {label: weight / heaviest for label, weight in sorted(by_label.items(), key=lambda item: -item[1])}
