"""Fitting a nearest-neighbour model, to rows in memory or on Dask alike."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nearfit.data.encoder import Encoder, term_label
from nearfit.data.encoder_fitting import class_sizes, learn_encoder
from nearfit.data.source import RowSource
from nearfit.data.splitter import Splitter
from nearfit.data.timeline import with_calendar
from nearfit.errors import NearfitError, typed
from nearfit.models.knn import NeighborModel
from nearfit.models.settings import Settings
from nearfit.models.tuning import KCurve, choose_k, score_ks
from nearfit.neighbors.aggregators import Mode
from nearfit.neighbors.blend import Blend, View
from nearfit.neighbors.rule import LocalRule, Mean
from nearfit.neighbors.scaling import learn_transform
from nearfit.neighbors.transform import Metric
from nearfit.options import check_k


def fit(encoder: Encoder, source: RowSource, settings: Settings) -> NeighborModel:
    """To encoded rows."""
    if encoder.sparse_width and (settings.is_automatic or settings.rule.aggregator.adjusts):
        raise NearfitError(
            "X is sparse, and the automatic model and local fits need dense columns. Use KNNRegressor or "
            "KNNClassifier with the mean, or reduce X first, as TruncatedSVD does."
        )
    if settings.is_automatic:
        encoder, source = with_calendar(encoder, source)
        encoder = encoder.with_fill_limits(source.extremes)
    splitter = Splitter(source)
    sizes = class_sizes(source)
    model = NeighborModel(
        encoder, source, Blend(()), settings.scaling, settings.tie_break, settings.seed, sizes
    )
    model.splitter = splitter
    if settings.is_automatic:
        from nearfit.models.automatic.learning import learn_blend  # with SciPy, which only it needs

        model.blend, model.column_weights, model.calibration = learn_blend(encoder, splitter)
    else:
        model.blend, model.curve = _textbook(encoder, splitter, settings)
    return model


def encode_and_fit(draft: Encoder, source: RowSource, settings: Settings) -> NeighborModel:
    """To rows whose response has been read."""
    return fit(*learn_encoder(in_metric_order(draft, settings.metric), source), settings)


def in_metric_order(draft: Encoder, metric: Metric) -> Encoder:
    order = metric.column_order([*map(term_label, draft.terms)])
    return draft if order == sorted(order) else replace(draft, terms=tuple(draft.terms[j] for j in order))


def tuning_curve(model: NeighborModel) -> KCurve:
    """An automatic model gives the textbook method's: once weights are learned, leave-one-out flatters."""
    if len(model.source) < 2:
        raise NearfitError("Leave-one-out needs at least 2 training rows, and this model has 1. Supply more.")
    blend, curve = model.blend, model.curve
    if model.is_automatic:
        blend, curve = _textbook(model.encoder, model.splitter, Settings.read(k="auto"))
    view = blend.views[0]
    rule = view.rules[0]
    return curve or choose_k(
        model.splitter, view.transform, replace(rule, radius=None), at_least=rule.n_sought
    )


def _textbook(encoder: Encoder, splitter: Splitter, settings: Settings) -> tuple[Blend, KCurve | None]:
    source, ks, dropped = splitter.source, settings.ks, encoder.omissions.rows
    check_k(max(ks, default=1), len(source), f" after dropping {dropped}" if dropped else "")
    rule = _rule_for(settings.rule, encoder.response.classes)
    transform = learn_transform(source, encoder, settings.scaling, settings.metric)
    source.fold(lambda rows: rule.aggregator.check_targets(rows.targets, rows.numbers), lambda _: None)
    if rule.radius is not None:
        return Blend((View(transform, (replace(rule, k=len(source)),)),)), None
    curve = None
    if len(ks) > 1:
        check_k(ks[-1], splitter.fewest_seen, " once a row or group is left out")
        curve = score_ks(splitter, transform, rule, np.array(ks), source.most_scored)
    elif not ks and len(source) > 1:
        curve = choose_k(splitter, transform, rule)
    return Blend((View(transform, (replace(rule, k=curve.best_k if curve else max(ks, default=1)),)),)), curve


def _rule_for(rule: LocalRule, classes: Sequence[object]) -> LocalRule:
    if classes and isinstance(rule.aggregator, Mode):
        return replace(rule, aggregator=Mean())  # the vote is the mode of the classes
    if classes and not rule.aggregator.is_linear:
        raise NearfitError(
            f"{typed('aggregate', str(rule.aggregator))} needs numbers, and classes are voted on. "
            f"Leave it out, or use {typed('task', 'regression')}.",
            option="aggregate",
        )
    return rule
