"""Learning the views of the automatic model.

The weighted view is sharp, and the plain one cannot overfit. They measure differently, by Manhattan and by
Euclidean distance, so that their errors differ more and their blend gains more.
"""

from dataclasses import replace

import numpy as np

from nearfit.arrays import Floats, Ints
from nearfit.data.encoding import Encoding
from nearfit.neighbors.aggregators import Mean
from nearfit.neighbors.automatic.blending import RIDGES, blend, first_share
from nearfit.neighbors.automatic.curves import LocalCurve
from nearfit.neighbors.automatic.weighting import learn_stretches
from nearfit.neighbors.ensemble import Pools, View
from nearfit.neighbors.kernels import Tricube
from nearfit.neighbors.rule import Rule
from nearfit.neighbors.sample import Sample, evenly
from nearfit.neighbors.scaling import learn_axes
from nearfit.neighbors.tuning import largest_k
from nearfit.progress import stage
from nearfit.search.metrics import Axes, Euclidean, Manhattan, Metric

# Learning reads no more rows than these, however many there are.
WEIGHTING_ROWS, BLENDING_ROWS = 16_000, 64_000
_ANCHORS = 1000
_TERMS_TO_FIT = 20_000  # anchors × terms
_ERRORS_IN_MEMORY = 100_000  # for each candidate


def learn_views(sample: Sample, encoding: Encoding) -> tuple[View, ...]:
    """The weighted view comes first."""
    axes = learn_axes(sample.matrix, encoding, "standard", Euclidean())
    tidy, columns = _in_content_order(sample, encoding)
    n_levels = tuple(axes.n_levels[j - axes.n_numbers] for j in columns[axes.n_numbers :])
    plain = replace(learn_axes(tidy.matrix, encoding, "standard", Euclidean()), n_levels=n_levels)
    if not plain.scale.any():  # the rows are all alike
        return (View(Euclidean(), axes, (Rule(1, Tricube(), Mean()),)),)
    with stage("Learning", 3) as advance:
        few, anchors = _thinned(tidy, WEIGHTING_ROWS), _anchors(tidy, plain)
        stretches = learn_stretches(few, plain, encoding.owners[columns], evenly(len(few), _ANCHORS))
        advance(1)
        weighted, weighted_errors = _view(
            "weighted", tidy, Manhattan(), _stretched(plain, stretches), anchors
        )
        advance(1)
        unweighted, plain_errors = _view("plain", tidy, Euclidean(), plain, anchors)
    share = first_share(weighted_errors, plain_errors)
    views = [
        _restored(weighted, share, _stretched(axes, stretches[np.argsort(columns)]), columns),
        _restored(unweighted, 1 - share, axes, columns),
    ]
    return tuple(views[: 1 if share == 1 else 2])


def _in_content_order(sample: Sample, encoding: Encoding) -> tuple[Sample, Ints]:
    """Learning amplifies rounding, so it must add the same numbers in the same order whatever it is given."""
    rows, columns, classes = sample.content_order
    block = np.searchsorted(np.cumsum([len(encoding.numbers), len(encoding.flagged)]), columns, side="right")
    columns = columns[np.argsort(block, kind="stable")]
    picked = _thinned(sample, BLENDING_ROWS, rows)
    targets = np.argsort(classes)[picked.labels, None] * 1.0 if sample.n_classes else picked.targets
    weights = (picked.weights / picked.weights.max()).astype(np.float32).clip(1e-30).astype(np.float64)
    return replace(
        picked, matrix=picked.matrix.take(columns, axis=1), targets=targets, weights=weights
    ), columns


def _thinned(sample: Sample, count: int, order: Ints | None = None) -> Sample:
    rows = evenly(len(sample), count)
    thinned = sample.take(rows if order is None else order[rows])
    return thinned if largest_k(thinned) else replace(thinned, groups=None)


def _anchors(sample: Sample, plain: Axes) -> Ints:
    """The rows on which candidates are scored: fewer when each fit is dear, and more in a long table."""
    n_terms = LocalCurve.through(sample.matrix, plain, RIDGES).basis.n_terms
    count = max(min(_ANCHORS, _TERMS_TO_FIT // max(1, n_terms)), len(sample) // 20)
    return evenly(len(sample), min(count, max(100, _ERRORS_IN_MEMORY // sample.n_outputs)))


def _view(name: str, sample: Sample, metric: Metric, axes: Axes, anchors: Ints) -> tuple[View, Floats]:
    curve = LocalCurve.through(sample.matrix, axes, RIDGES)
    rules, shares, errors = blend(Pools(sample, metric, axes), curve, anchors)
    return View(metric, axes, rules, shares, name), errors


def _stretched(axes: Axes, stretches: Floats) -> Axes:
    return replace(axes, scale=axes.scale * stretches)


def _restored(view: View, share: float, axes: Axes, columns: Ints) -> View:
    """With its share of the blend, and for the columns in the order that they came in."""
    rules = tuple(
        replace(rule, aggregator=replace(fit, columns=columns[fit.columns]))
        if isinstance(fit := rule.aggregator, LocalCurve)
        else rule
        for rule in view.rules
    )
    return replace(view, axes=axes, rules=rules, shares=tuple(share * part for part in view.shares))
