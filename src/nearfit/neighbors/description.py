"""What a model learned, as plain facts."""

from typing import Any

import numpy as np

from nearfit.neighbors.automatic.standardising import bulk_spans, standard_axes
from nearfit.neighbors.metrics import Euclidean
from nearfit.neighbors.model import NeighborModel
from nearfit.neighbors.rule import Rule
from nearfit.neighbors.scaling import constant_columns, learn_axes


def describe(model: NeighborModel) -> dict[str, Any]:
    origin, training, view = model.origin, model.training, model.views[0]
    encoding = training.encoding
    varying = set(encoding.owners[~constant_columns(training.sample.matrix)].tolist())
    facts = {
        "model": "automatic" if model.is_automatic else "textbook",
        "task": "classification" if model.classes else "regression",
        "formula": origin.formula,
        "n_rows": len(training.rows),
        "n_without_response": origin.n_without_response,
        "n_weightless": origin.n_weightless,
        "columns": [feature.label for feature in encoding.features],
        "constant": [feature.label for i, feature in enumerate(encoding.features) if i not in varying],
        "imputed": [encoding.features[i].label for i in encoding.flagged],
        "left_out": dict(origin.left_out),
        "classes": model.classes,
        "sample_weight": origin.weight_column,
        "groups": origin.group_column,
    }
    if model.is_automatic:
        return facts | {"column_weights": column_weights(model), "blend": _blend(model)}
    chosen = model.curve and model.curve.n_scored
    return (
        facts
        | _rule(view.rules[0])
        | {"metric": str(view.metric), "scale": model.scaling, "k_chosen_on": chosen}
    )


def column_weights(model: NeighborModel) -> dict[str, float]:
    """How much each column is stretched after standardising, the largest first and equal to 1."""
    encoding, sample = model.training.encoding, model.training.sample
    if model.is_automatic:
        plain = standard_axes(sample, encoding, bulk_spans(sample)).scale
    else:
        plain = learn_axes(sample.matrix, encoding, "standard", Euclidean()).scale
    stretches = np.zeros(len(encoding.features))
    np.maximum.at(stretches, encoding.owners, model.views[0].axes.scale / np.where(plain > 0, plain, 1))
    by_label = {
        feature.label: stretch / (stretches.max() or 1)
        for feature, stretch in zip(encoding.features, stretches)
    }
    return {label: float(weight) for label, weight in sorted(by_label.items(), key=lambda item: -item[1])}


def _rule(rule: Rule) -> dict[str, Any]:
    return {"k": rule.k, "weights": str(rule.kernel), "aggregate": str(rule.aggregator), "ties": rule.ties}


def _blend(model: NeighborModel) -> list[dict[str, Any]]:
    members = [
        {"share": share, "view": view.name, **_rule(rule)}
        for view in model.views
        for rule, share in zip(view.rules, view.shares)
    ]
    return sorted(members, key=lambda member: -member["share"])
