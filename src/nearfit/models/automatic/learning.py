"""Learning the views of the automatic model.

The weighted view is sharp, and the plain one cannot overfit. They measure differently, by Manhattan and by
Euclidean distance, so that their errors differ more and their blend gains more.
"""

from dataclasses import replace

import numpy as np

from nearfit.arrays import Floats, Ints
from nearfit.data.dataset import Dataset, evenly
from nearfit.data.encoder import Encoder
from nearfit.data.source import InMemory
from nearfit.data.splitter import Splitter
from nearfit.models.automatic.blending import RIDGES, blend, first_share
from nearfit.models.automatic.curves import curve_through
from nearfit.models.automatic.standardising import bulk_spans, standard_axes
from nearfit.models.automatic.tidying import Tidy, thinned
from nearfit.models.automatic.weighting import learn_stretches
from nearfit.models.conformal import CALIBRATION_ROWS, FEWEST_ROWS, Calibration
from nearfit.neighbors.blend import Blend, View
from nearfit.neighbors.index import NeighborIndex
from nearfit.neighbors.kernels import Tricube
from nearfit.neighbors.local import LocalCurve
from nearfit.neighbors.metrics import Euclidean, Manhattan
from nearfit.neighbors.rule import LocalRule, Mean
from nearfit.neighbors.transform import Metric, Transform
from nearfit.runtime.progress import stage

# Learning reads no more rows than these, however many there are.
WEIGHTING_ROWS, BLENDING_ROWS = 16_000, 64_000
_ANCHORS = 1000
_TERMS_TO_FIT = 20_000  # anchors × terms
_ERRORS_IN_MEMORY = 100_000  # for each candidate


def learn_blend(encoder: Encoder, splitter: Splitter) -> tuple[Blend, Floats, Calibration | None]:
    """The blend, how much each feature counts, and predictions for rows that it was not learned from."""
    source = splitter.tame
    rows = source.rows if isinstance(source, InMemory) else source.sample(BLENDING_ROWS)
    blend, weights = _learn(rows, encoder), np.zeros(len(encoder.features))
    plain = standard_axes(rows, encoder, bulk_spans(rows)).scale
    np.maximum.at(weights, encoder.owners, blend.views[0].transform.scale / np.where(plain > 0, plain, 1))
    if len(rows) < FEWEST_ROWS:
        return blend, weights, None
    folds = Splitter(InMemory(rows))
    splits = folds.worth_scoring(folds.folds(5), CALIBRATION_ROWS)
    parts = [(rows.take(learned), rows.take(scored)) for learned, scored in splits]
    predictions = [
        _learn(rest, encoder).predict(InMemory(rest), scored.matrix).values for rest, scored in parts
    ]
    scored = Dataset.joined([scored for _, scored in parts])
    return blend, weights, Calibration(scored, np.concatenate(predictions), blend.views[0].transform)


def _learn(rows: Dataset, encoder: Encoder) -> Blend:
    return Blend(learn_views(rows, encoder), np.array([rows.targets.min(axis=0), rows.targets.max(axis=0)]))


def learn_views(sample: Dataset, encoder: Encoder) -> tuple[View, ...]:
    """The weighted view comes first."""
    tidy, spans = Tidy(sample, encoder, BLENDING_ROWS), bulk_spans(sample)
    rows, axes = tidy.sample, standard_axes(sample, encoder, spans)
    plain = standard_axes(rows, encoder, spans[tidy.columns])
    if not plain.scale.any():  # the rows are all alike
        return (View(axes, (LocalRule(1, Tricube(), Mean()),)),)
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


def _anchors(sample: Dataset, plain: Transform) -> Ints:
    """The rows on which candidates are scored: fewer when each fit is dear, and more in a long table."""
    n_terms = curve_through(sample.matrix, plain, RIDGES).basis.n_terms
    count = max(min(_ANCHORS, _TERMS_TO_FIT // max(1, n_terms)), len(sample) // 20)
    return evenly(len(sample), min(count, max(100, _ERRORS_IN_MEMORY // sample.n_outputs)))


def _view(name: str, sample: Dataset, metric: Metric, axes: Transform, anchors: Ints) -> tuple[View, Floats]:
    curve = curve_through(sample.matrix, axes, RIDGES)
    rules, shares, errors = blend(NeighborIndex(sample, replace(axes, metric=metric)), curve, anchors)
    return View(replace(axes, metric=metric), rules, shares, name), errors


def _stretched(axes: Transform, stretches: Floats) -> Transform:
    return replace(axes, scale=axes.scale * stretches)


def _restored(view: View, share: float, axes: Transform, tidy: Tidy) -> View:
    """With its share of the blend, and for the columns in the order that they came in."""
    rules = tuple(
        replace(rule, aggregator=tidy.restored(fit, axes))
        if isinstance(fit := rule.aggregator, LocalCurve)
        else rule
        for rule in view.rules
    )
    return replace(
        view,
        transform=replace(axes, metric=view.transform.metric),
        rules=rules,
        shares=tuple(share * part for part in view.shares),
    )
