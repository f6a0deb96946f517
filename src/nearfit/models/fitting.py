"""Fitting a nearest-neighbour model, to rows in memory or on Dask alike."""

from dataclasses import replace

from nearfit.data.encoder import Encoder, term_label
from nearfit.data.encoder_fitting import class_sizes, learn_encoder, with_free_text
from nearfit.data.source import RowSource
from nearfit.data.splitter import Splitter
from nearfit.data.timeline import with_calendar
from nearfit.errors import NearfitError
from nearfit.models.knn import NeighborModel
from nearfit.models.settings import Settings
from nearfit.models.text_scores import with_text_scores
from nearfit.models.textbook import TextbookMethod, fit_textbook
from nearfit.models.tuning import KCurve, choose_k
from nearfit.neighbors.transform import Metric


def fit(encoder: Encoder, source: RowSource, settings: Settings) -> NeighborModel:
    """Fit the automatic model or the textbook method to encoded rows."""
    if encoder.sparse_width and (settings.is_automatic or settings.rule.aggregator.adjusts):
        raise NearfitError(
            "X is sparse, and the automatic model and local fits need dense columns. Use KNNRegressor or "
            "KNNClassifier with the mean, or reduce X first, as TruncatedSVD does."
        )
    column_weights = calibration = curve = None
    if settings.is_automatic:
        from nearfit.models.automatic.fit import fit_automatic  # with SciPy, which only it needs

        encoder, source = with_text_scores(*with_calendar(encoder, source))
        splitter = Splitter(source)
        method, column_weights, calibration = fit_automatic(encoder, splitter, settings)
    else:
        splitter = Splitter(source)
        method, curve = fit_textbook(encoder, splitter, settings)
    model = NeighborModel(
        encoder,
        source,
        method,
        settings.scaling,
        settings.tie_break,
        settings.seed,
        class_sizes(source),
        column_weights,
        curve=curve,
        calibration=calibration,
    )
    model.splitter = splitter  # with the copies and outliers that it has found
    return model


def encode_and_fit(draft: Encoder, source: RowSource, settings: Settings) -> NeighborModel:
    """Learn the encoder from rows whose response has been read, and fit a model to them."""
    if settings.can_read_text:
        draft = with_free_text(draft, source)
    encoder, source = learn_encoder(in_metric_order(draft, settings.metric), source)
    return fit(encoder, source, settings)


def in_metric_order(draft: Encoder, metric: Metric) -> Encoder:
    """Put the terms in the order that the metric needs, such as latitude first."""
    order = metric.column_order([*map(term_label, draft.terms)])
    return draft if order == sorted(order) else replace(draft, terms=tuple(draft.terms[j] for j in order))


def tuning_curve(model: NeighborModel) -> KCurve:
    """Return the loss at each k.

    An automatic model gives the textbook method's, because leave-one-out flatters a learned embedding.
    """
    if len(model.source) < 2:
        raise NearfitError("Leave-one-out needs at least 2 training rows, and this model has 1. Supply more.")
    method, curve = model.method, model.curve
    if model.is_automatic or not isinstance(method, TextbookMethod):
        method, curve = fit_textbook(model.encoder, model.splitter, Settings.read(k="auto"))
    rule = replace(method.rule, radius=None)
    return curve or choose_k(model.splitter, method.transform, rule, at_least=method.reach.fewest)
