"""The schema of a blend: its transforms and its rules."""

from dataclasses import fields

import numpy as np

from nearfit.data.dataset import Dataset
from nearfit.errors import require
from nearfit.models.automatic.grid import Grid
from nearfit.models.automatic.rules import ZOOMS, Adjusted, AdjustedVote, Closeness
from nearfit.models.automatic.space import LearnedSpace, Network
from nearfit.models.settings import CHOICES
from nearfit.neighbors.blend import Blend, View
from nearfit.neighbors.local import LocalCurve
from nearfit.neighbors.local_design import LocalTerms
from nearfit.neighbors.rule import LocalRule
from nearfit.neighbors.sparse import SparseTransform
from nearfit.neighbors.transform import Transform, Whitening
from nearfit.search.matrices import is_sparse
from nearfit.storage.schema import (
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
    record,
    word,
)


def _choices(option: str) -> dict[str, tuple[type, Part]]:
    """By the names and the settings that users type, which are as lasting as a file."""
    ours = {
        name: kind for name, kind in CHOICES[option].named().items() if kind.__module__.startswith("nearfit.")
    }
    return {
        name: (kind, record(kind, **{field.name: REAL for field in fields(kind)}))
        for name, kind in ours.items()
    }


_BASIS = record(LocalTerms, columns=INTS, levels=FLOATS, scale=FLOATS, n_bent=WHOLE)
_CURVE = record(LocalCurve, basis=_BASIS, ridges=many(REAL), shares=many(REAL))
_CLOSENESS = record(Closeness, shares=MATRIX, tame=optional(MATRIX))
_ADJUSTED = record(Adjusted, mix=MATRIX, units=FLOATS)
_ADJUSTED_VOTE = record(
    AdjustedVote, mix=MATRIX, units=FLOATS, rates=FLOATS, smoothing=REAL, sharpness=REAL, doubt=REAL
)
RULE = record(
    LocalRule,
    k=WHOLE,
    kernel=either("kernel", learned=(Closeness, _CLOSENESS), **_choices("weights")),
    aggregator=either(
        "aggregator",
        curve=(LocalCurve, _CURVE),
        adjusted=(Adjusted, _ADJUSTED),
        adjusted_vote=(AdjustedVote, _ADJUSTED_VOTE),
        **_choices("aggregate"),
    ),
    ties=word("share", "all", "first"),
    radius=optional(REAL),
)
METRIC = either("metric", **_choices("metric"))
_WHITENING = record(Whitening, centre=FLOATS, matrix=MATRIX, rounding=REAL)
_SCALES = {"metric": METRIC, "centre": FLOATS, "scale": FLOATS, "n_levels": many(WHOLE)}
_SCALED = record(Transform, **_SCALES, whitening=optional(_WHITENING))
_LEARNED = record(
    LearnedSpace,
    **_SCALES,
    grid=record(Grid, columns=INTS, n_numbers=WHOLE, starts=INTS, knots=FLOATS, slots=INTS),
    network=record(
        Network, table=array(np.float32, 3), bias=array(np.float32, 2), outer=array(np.float32, 3)
    ),
    n_guesses=WHOLE,
    axes=array(np.float32, 2),
    n_axes=WHOLE,
)
TRANSFORM = either(
    "transform",
    scaled=(Transform, _SCALED),
    learned=(LearnedSpace, _LEARNED),
    sparse=(SparseTransform, record(SparseTransform, metric=METRIC, centre=FLOATS, scale=FLOATS)),
)
_VIEW = record(View, transform=TRANSFORM, rules=many(RULE), shares=many(REAL), name=TEXT)
BLEND = record(Blend, views=many(_VIEW), limits=optional(MATRIX))


def check_blend(blend: Blend, rows: Dataset) -> None:
    """Kernels are not bounds-checked, so they must be able to trust it."""
    rules = [rule for view in blend.views for rule in view.rules]
    shares = [s for view in blend.views for s in view.shares]
    require(all(0 < len(view.rules) == len(view.shares) for view in blend.views), "The settings")
    require(all(0 <= share <= 1 for share in shares) and abs(sum(shares) - 1) < 1e-9, "The shares")
    require(
        blend.limits is None
        or (blend.limits.shape == (2, rows.targets.shape[1]) and np.isfinite(blend.limits).all()),
        "The limits",
    )
    for view in blend.views:
        check_transform(view.transform, rows)
        for rule in view.rules:
            _check_learned(rule, view.transform, rows)
    for rule in rules:
        require(
            1 <= rule.k <= len(rows) and (rule.aggregator.is_linear or len(rules) + rows.n_classes == 1),
            "The settings",
        )
        require(not (rule.aggregator.adjusts and is_sparse(rows.matrix)), "The settings")
        rule.aggregator.check_width(rows.matrix.shape[1])
        rule.aggregator.check_targets(rows.targets, rows.numbers)


def _check_learned(rule: LocalRule, space: Transform, rows: Dataset) -> None:
    """A learned space and the rules for it come together, or not at all."""
    kernel, aggregator, n_targets = rule.kernel, rule.aggregator, rows.targets.shape[1]
    if not (
        isinstance(space, LearnedSpace) and isinstance(kernel, Closeness) and isinstance(aggregator, Adjusted)
    ):
        learned = LearnedSpace | Closeness | Adjusted
        require(not any(isinstance(part, learned) for part in (space, kernel, aggregator)), "The settings")
        return
    shares = kernel.shares
    require(shares.shape == (len(space.network.bias), len(ZOOMS)), "The members' shares")
    require((shares >= 0).all() and abs(shares.sum() - 1) < 1e-9, "The members' shares")
    require(kernel.tame is None or kernel.tame.shape == (2, n_targets), "The limits")
    aggregator.check_space(space, rows.n_classes, n_targets)


def check_transform(transform: Transform, rows: Dataset) -> None:
    require(is_sparse(rows.matrix) == isinstance(transform, SparseTransform), "The scales")
    if isinstance(transform, SparseTransform):
        SparseTransform.of(transform.metric, rows.matrix)
        return
    scale, centre, whitening = transform.scale, transform.centre, transform.whitening
    require(
        scale.shape == centre.shape == rows.matrix.shape[1:] and transform.n_levels == rows.n_levels,
        "The scales",
    )
    require(((scale >= 0) & (scale < np.inf) & np.isfinite(centre)).all(), "The scales")
    require((whitening is not None) == transform.metric.learns_from_rows, "The metric's settings")
    if whitening is None:
        transform.metric.fitted(transform, rows.matrix)
        return
    width = transform.n_numbers + sum(transform.n_levels)
    require(
        len(whitening.centre) == len(whitening.matrix) == width and whitening.matrix.size,
        "The metric's settings",
    )
    require(all(np.isfinite(part).all() for part in whitening), "The metric's settings")
