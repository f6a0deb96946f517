"""The schemas of the methods: the textbook method, the automatic model, and the blend of format 1."""

from dataclasses import fields

import numpy as np

from nearfit.data.places import Place
from nearfit.models.automatic.basis import Basis
from nearfit.models.automatic.heads import ClassHead, Discount, NumberHead
from nearfit.models.automatic.model import AutomaticModel
from nearfit.models.automatic.network import Embedding, Ensemble, Map, RareLevels
from nearfit.models.automatic.trend import LevelTrends, Trend
from nearfit.models.settings import CHOICES
from nearfit.models.textbook import TextbookMethod
from nearfit.neighbors.local_design import LocalTerms
from nearfit.neighbors.rules import LocalRule
from nearfit.neighbors.scaling import SparseTransform
from nearfit.neighbors.text import TextTransform
from nearfit.neighbors.transform import ScaledTransform, Whitening
from nearfit.storage.format_1.blend import Blend, LocalCurve, View
from nearfit.storage.schema import (
    FLAG,
    FLOATS,
    INTS,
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
from nearfit.text.vocabulary import Vocabulary


def choices(option: str) -> dict[str, tuple[type, Part]]:
    """Return an option's built-in choices by the names and settings that users type, which never change."""
    named = CHOICES[option].named().items()
    return {
        name: (kind, record(kind, **{field.name: REAL for field in fields(kind)}))
        for name, kind in named
        if kind.__module__.startswith("nearfit.")
    }


# The textbook method.

METRIC = either("metric", **choices("metric"))
SCALES = {"metric": METRIC, "centre": FLOATS, "scale": FLOATS, "n_levels": many(WHOLE)}
_WHITENING = record(Whitening, centre=FLOATS, matrix=MATRIX, rounding=REAL)
VOCABULARY = record(
    Vocabulary, hashes=INTS, row_counts=INTS, n_rows=WHOLE, word_weight=REAL, counts_unknown=FLAG
)
_TEXT = record(
    TextTransform, **SCALES, keys=many(WHOLE), text_columns=many(WHOLE), vocabularies=many(VOCABULARY)
)
TRANSFORMS: dict[str, tuple[type, Part]] = {
    "scaled": (
        ScaledTransform,
        record(ScaledTransform, **SCALES, whitening=optional(_WHITENING), keys=many(WHOLE)),
    ),
    "sparse": (SparseTransform, record(SparseTransform, metric=METRIC, centre=FLOATS, scale=FLOATS)),
    "text": (TextTransform, _TEXT),
}
TRANSFORM = either("transform", **TRANSFORMS)
RULE_PARTS = {
    "k": WHOLE,
    "kernel": either("kernel", **choices("weights")),
    "aggregator": either("aggregator", **choices("aggregate")),
    "ties": word("share", "all", "first"),
    "radius": optional(REAL),
}
_TEXTBOOK = record(
    TextbookMethod, transform=TRANSFORM, rule=record(LocalRule, **RULE_PARTS), limits=optional(MATRIX)
)

# The automatic model.

ENSEMBLE = record(Ensemble, table=array(np.float32, 3), bias=array(np.float32, 2), outer=array(np.float32, 3))
_BASIS = record(Basis, columns=INTS, n_numbers=WHOLE, starts=INTS, knots=FLOATS, bins=INTS)
_LEVEL_TRENDS = record(LevelTrends, column=WHOLE, codes=FLOATS, values=array(np.float64, 3))
_EMBEDDING = record(
    Embedding,
    basis=_BASIS,
    ensemble=ENSEMBLE,
    n_estimates=WHOLE,
    axes=array(np.float32, 2),
    n_axes=WHOLE,
    rare_levels=optional(record(RareLevels, basis=_BASIS, effects=MATRIX, member_weights=FLOATS)),
    trend=optional(
        record(Trend, column=WHOLE, knots=FLOATS, n_bins=WHOLE, common=MATRIX, by_level=many(_LEVEL_TRENDS))
    ),
    map=optional(record(Map, place=record(Place, columns=INTS), weight=REAL)),
)
_DISCOUNT = record(Discount, shares=FLOATS, centres=FLOATS)
_HEAD = either(
    "head",
    numbers=(NumberHead, record(NumberHead, mix=MATRIX, target_scales=FLOATS, discount=optional(_DISCOUNT))),
    classes=(
        ClassHead,
        record(
            ClassHead,
            mix=MATRIX,
            rates=FLOATS,
            smoothing=REAL,
            power=REAL,
            prior_share=REAL,
            estimate_of_class=INTS,
        ),
    ),
)
_AUTOMATIC = record(
    AutomaticModel,
    transform=_EMBEDDING,
    k=WHOLE,
    shares=MATRIX,
    head=_HEAD,
    limits=optional(MATRIX),
    inliers=optional(MATRIX),
    comparables=optional(WHOLE),
    signs=many(pair(TEXT, WHOLE)),
    directions=optional(INTS),
)

# The automatic model of format 1, which can be saved again.

_LOCAL_TERMS = record(LocalTerms, columns=INTS, levels=FLOATS, scale=FLOATS, n_bent=WHOLE)
CURVE = (LocalCurve, record(LocalCurve, basis=_LOCAL_TERMS, ridges=many(REAL), shares=many(REAL)))
VIEW_RULE = record(
    LocalRule, **RULE_PARTS | {"aggregator": either("aggregator", curve=CURVE, **choices("aggregate"))}
)
_VIEW = record(View, transform=TRANSFORM, rules=many(VIEW_RULE), shares=many(REAL), name=TEXT)
_BLEND = record(Blend, views=many(_VIEW), limits=optional(MATRIX))

METHOD = either(
    "method",
    textbook=(TextbookMethod, _TEXTBOOK),
    automatic=(AutomaticModel, _AUTOMATIC),
    blend=(Blend, _BLEND),
)
