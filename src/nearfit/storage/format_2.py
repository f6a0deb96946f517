"""A nearest-neighbour model of format 2, which stored every method as a blend of views."""

from types import SimpleNamespace as Stored
from typing import Any

import numpy as np

from nearfit.arrays import Floats
from nearfit.errors import require
from nearfit.models.automatic.basis import Basis
from nearfit.models.automatic.heads import ClassHead, NumberHead
from nearfit.models.automatic.model import AutomaticModel
from nearfit.models.automatic.network import Embedding
from nearfit.models.knn import NeighborModel
from nearfit.neighbors.method import Method
from nearfit.neighbors.rules import Aggregator, Kernel, LocalRule
from nearfit.storage.earlier import EarlierModel
from nearfit.storage.format_1.blend import View, method_of
from nearfit.storage.knn import KNN_PARTS, put_together
from nearfit.storage.methods import CURVE, ENSEMBLE, RULE_PARTS, SCALES, TRANSFORMS, choices
from nearfit.storage.schema import (
    FLOATS,
    INTS,
    MATRIX,
    REAL,
    TEXT,
    WHOLE,
    array,
    either,
    many,
    optional,
    record,
)


def _model(blend: Method, **same: Any) -> NeighborModel:
    return put_together(EarlierModel, method=blend, **same)


def _method(views: tuple[Stored, ...], limits: Floats | None) -> Method:
    if any(isinstance(view.transform, Embedding) for view in views):
        (view,) = views
        (rule,) = view.rules
        require(isinstance(rule.aggregator, NumberHead | ClassHead), "The settings")
        return AutomaticModel(
            view.transform, rule.k, rule.kernel.shares, rule.aggregator, limits, rule.kernel.tame
        )
    for view in views:
        are_choices = (
            isinstance(r.kernel, Kernel) and isinstance(r.aggregator, Aggregator) for r in view.rules
        )
        require(all(are_choices), "The settings")
    return method_of([View(**vars(view)) for view in views], limits)


def _embedding(grid: Stored, network: Any, n_guesses: int, axes: Any, n_axes: int, **_: Any) -> Embedding:
    basis = Basis(grid.columns, grid.n_numbers, grid.starts, grid.knots, grid.slots)
    basis.check()
    return Embedding(basis, network, n_guesses, axes, n_axes)


def _number_head(mix: Floats, units: Floats) -> NumberHead:
    return NumberHead(mix, units)


def _class_head(
    mix: Floats, rates: Floats, smoothing: float, sharpness: float, doubt: float, **_: Any
) -> ClassHead:
    return ClassHead(mix, rates, smoothing, sharpness, doubt, np.arange(len(rates)))


_EMBEDDING = record(
    _embedding,
    **SCALES,
    grid=record(Stored, columns=INTS, n_numbers=WHOLE, starts=INTS, knots=FLOATS, slots=INTS),
    network=ENSEMBLE,
    n_guesses=WHOLE,
    axes=array(np.float32, 2),
    n_axes=WHOLE,
)
_KERNEL = either(
    "kernel", learned=(Stored, record(Stored, shares=MATRIX, tame=optional(MATRIX))), **choices("weights")
)
_CLASS_HEAD = record(
    _class_head, mix=MATRIX, units=FLOATS, rates=FLOATS, smoothing=REAL, sharpness=REAL, doubt=REAL
)
_AGGREGATOR = either(
    "aggregator",
    curve=CURVE,
    adjusted=(NumberHead, record(_number_head, mix=MATRIX, units=FLOATS)),
    adjusted_vote=(ClassHead, _CLASS_HEAD),
    **choices("aggregate"),
)
_VIEW = record(
    Stored,
    transform=either("transform", learned=(Embedding, _EMBEDDING), **TRANSFORMS),
    rules=many(record(LocalRule, **RULE_PARTS | {"kernel": _KERNEL, "aggregator": _AGGREGATOR})),
    shares=many(REAL),
    name=TEXT,
)
_BLEND = record(_method, views=many(_VIEW), limits=optional(MATRIX))
MODEL = either(
    "model", knn=(NeighborModel, record(_model, blend=_BLEND, fill_limits=optional(MATRIX), **KNN_PARTS))
)
