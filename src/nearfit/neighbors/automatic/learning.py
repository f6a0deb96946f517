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
from nearfit.neighbors.automatic.standardising import bulk_spans, standard_axes
from nearfit.neighbors.automatic.tidying import Tidy, thinned
from nearfit.neighbors.automatic.weighting import learn_stretches
from nearfit.neighbors.axes import Axes
from nearfit.neighbors.ensemble import Pools, View
from nearfit.neighbors.kernels import Tricube
from nearfit.neighbors.metrics import Euclidean, Manhattan
from nearfit.neighbors.rule import Rule
from nearfit.neighbors.sample import Sample, evenly
from nearfit.neighbors.transform import Metric
from nearfit.runtime.progress import stage

# Learning reads no more rows than these, however many there are.
WEIGHTING_ROWS, BLENDING_ROWS = 16_000, 64_000
_ANCHORS = 1000
_TERMS_TO_FIT = 20_000  # anchors × terms
_ERRORS_IN_MEMORY = 100_000  # for each candidate


def learn_views(sample: Sample, encoding: Encoding) -> tuple[View, ...]:
    """The weighted view comes first."""
    tidy, spans = Tidy(sample, encoding, BLENDING_ROWS), bulk_spans(sample)
    rows, axes = tidy.sample, standard_axes(sample, encoding, spans)
    plain = standard_axes(rows, encoding, spans[tidy.columns])
    if not plain.scale.any():  # the rows are all alike
        return (View(Euclidean(), axes, (Rule(1, Tricube(), Mean()),)),)
    with stage("Learning", 3) as advance:
        few, anchors = thinned(rows, WEIGHTING_ROWS), _anchors(rows, plain)
        stretches = learn_stretches(few, plain, tidy.owners, evenly(len(few), _ANCHORS))
        advance(1)
        sharp, sharp_errors = _view("weighted", rows, Manhattan(), _stretched(plain, stretches), anchors)
        advance(1)
        safe, safe_errors = _view("plain", rows, Euclidean(), plain, anchors)
    share = first_share(sharp_errors, safe_errors)
    sharp = _restored(sharp, share, _stretched(axes, stretches[np.argsort(tidy.columns)]), tidy)
    return (sharp,) if share == 1 else (sharp, _restored(safe, 1 - share, axes, tidy))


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


def _restored(view: View, share: float, axes: Axes, tidy: Tidy) -> View:
    """With its share of the blend, and for the columns in the order that they came in."""
    rules = tuple(
        replace(rule, aggregator=tidy.restored(fit, axes))
        if isinstance(fit := rule.aggregator, LocalCurve)
        else rule
        for rule in view.rules
    )
    return replace(view, axes=axes, rules=rules, shares=tuple(share * part for part in view.shares))
