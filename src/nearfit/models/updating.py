"""The same model with more rows or fewer.

A textbook model keeps its k and its scales, and calibrates afresh. An automatic model keeps all that it
learned, unless the change calls for a new fit, and then its printout says why. It learns afresh when

- a class has come or gone;
- the rows added since it last learned are many, lie beyond its knots, or are predicted much worse than the
  calibration rows were;
- what it learned would give away a removed row: a value as one of its knots, a level by its effect, or a
  word by its weight.
"""

from dataclasses import replace
from functools import partial
from itertools import compress

import numpy as np
from numpy.typing import ArrayLike

from nearfit.arrays import Floats
from nearfit.data.dataset import Dataset, evenly
from nearfit.data.encoder import Encoder, Medians
from nearfit.data.encoder_fitting import (
    class_sizes,
    described,
    encode_rows,
    is_verbatim,
    medians_of,
    read_responses,
)
from nearfit.data.response import Response
from nearfit.data.source import InMemory
from nearfit.data.splitter import Splitter
from nearfit.errors import NearfitError
from nearfit.models.automatic.model import AutomaticModel
from nearfit.models.conformal import FEWEST_ROWS
from nearfit.models.fitting import fit
from nearfit.models.knn import NeighborModel, Updates
from nearfit.models.settings import Settings
from nearfit.models.text_scores import holds_words_of
from nearfit.models.textbook import TextbookMethod
from nearfit.neighbors.method import Method
from nearfit.neighbors.scaling import learn_transform
from nearfit.options import check_k
from nearfit.tables.columns import (
    UNSEEN,
    Categories,
    Column,
    Label,
    Vectors,
    as_categories,
    codes_in,
    level_order,
)
from nearfit.tables.table import Table, joined_tables

_MOST_ADDED = 0.25  # of the rows that it learned from
_MOST_BEYOND, _FEWEST_BEYOND = 0.005, 5  # added rows with a new level or past the knots: a share, a count
_WORSE, _STANDARD_ERRORS = 0.1, 3  # by how much of the calibration rows' loss the added ones may be worse
_JUDGED_ROWS = 1000


def with_rows(model: NeighborModel, table: Table) -> NeighborModel:
    """Return the model with these rows too, which are numbered on from all that it was given before."""
    if not table.n_rows:
        return model
    encoder, before = model.encoder, model.encoder.omissions
    encoder.encode(table)  # so that a refusal counts rows as this table does
    response = _with_new_classes(model, table)
    read, source = read_responses(replace(encoder, response=response), InMemory.of_table(table))
    old, new = _relabelled(model.source.rows, model.classes, response.classes), source.rows
    if (old.groups is None, old.times is None) != (new.groups is None, new.times is None):
        raise NearfitError(
            "The model does not know the column that its groups or times came from. Fit it again."
        )

    first = len(old) + before.n_without_response + before.n_weightless + before.n_removed
    values = joined_tables([encoder.table_of(old), new.table])
    joined = Dataset.joined([_bare(old), _bare(replace(new, numbers=first + new.numbers))])
    rows = replace(joined, table=values, n_classes=new.n_classes)
    omissions = replace(
        before,
        n_without_response=before.n_without_response + read.omissions.n_without_response,
        n_weightless=before.n_weightless + read.omissions.n_weightless,
    )
    encoder = replace(read, omissions=omissions)
    _check_groups(rows)
    if not model.is_automatic:
        return _textbook_on_rows(model, encoder, rows, keeps_scales=True)
    if response.classes != model.classes:
        return _refitted(model, encoder, rows, "a class was added")
    first_added = first if model.updates.first_added is None else model.updates.first_added
    updated = _automatic_on_rows(model, encoder, rows, first_added)
    reason = _why_outdated(updated, first_added)
    return _refitted(model, encoder, rows, reason) if reason else updated


def without_rows(model: NeighborModel, numbers: ArrayLike) -> NeighborModel:
    """Return the model without the rows of these numbers, and without any value that only they had."""
    encoder, old = model.encoder, model.source.rows
    gone = np.unique(np.asarray(numbers))
    if gone.size and gone.dtype.kind not in "iu":
        raise NearfitError("Rows are removed by their numbers, as `explain` shows them. Give whole numbers.")
    positions = old.positions_of(gone.astype(np.int64))
    if (positions < 0).any():
        raise NearfitError(
            f"The model has no row {gone[positions.argmin()]}. Give numbers as `explain` shows them."
        )
    if len(gone) == len(old):
        raise NearfitError("That would remove every row. Keep some, or fit a new model.")

    kept = old.take(np.delete(np.arange(len(old)), positions))
    table = encoder.table_of(kept)
    table = replace(table, columns=[_without_spare_levels(table.any_column(name)) for name in table.names])
    response = _without_lost_classes(model, kept)
    rows = _relabelled(replace(kept, table=table), model.classes, response.classes)
    _check_groups(rows)
    # A term such as ns(x) holds some of the rows' own values, as its knots.
    terms = tuple(tuple(variable.learn(table) for variable in term) for term in encoder.terms)
    omissions = replace(encoder.omissions, n_removed=encoder.omissions.n_removed + len(gone))
    encoder = replace(encoder, response=response, terms=terms, omissions=omissions)
    has_same_terms = terms == model.encoder.terms
    if not model.is_automatic:
        # A range or a median is some row's own value.
        return _textbook_on_rows(model, encoder, rows, has_same_terms and model.scaling == "standard")
    if response.classes != model.classes:
        return _refitted(model, encoder, rows, "a class was removed")
    if not has_same_terms or _holds_values_of(model, old.matrix[positions], kept.matrix):
        return _refitted(model, encoder, rows, "it held values that only the removed rows had")
    if holds_words_of(encoder, old.table.take(positions), table):
        return _refitted(model, encoder, rows, "it held words that only the removed rows had")
    encoder = replace(encoder, scorers=tuple(scorer.without_rows(gone) for scorer in encoder.scorers))
    return _automatic_on_rows(model, encoder, rows, model.updates.first_added)


# The functions below take rows that have all their own values in their table.


def _textbook_on_rows(
    model: NeighborModel, encoder: Encoder, rows: Dataset, keeps_scales: bool
) -> NeighborModel:
    """Keep the rule. If it `keeps_scales`, each number keeps its scale too, unless it was constant."""
    assert isinstance(model.method, TextbookMethod)
    old, rule = model.method.transform, model.method.rule
    encoder, source = encode_rows(described(encoder, rows.table), InMemory(rows))
    check_k(rule.reach.fewest, len(source))
    rule.aggregator.check_targets(source.rows.targets, source.rows.numbers)
    fresh = learn_transform(source, encoder, model.scaling, old.metric)
    if keeps_scales and encoder.numbers == model.encoder.numbers:
        n_numbers = len(encoder.numbers)
        kept = np.flatnonzero((old.scale[:n_numbers] > 0) & (fresh.scale[:n_numbers] > 0))
        centre, scale = fresh.centre.copy(), fresh.scale.copy()
        centre[kept], scale[kept] = old.centre[kept], old.scale[kept]
        fresh = replace(fresh, centre=centre, scale=scale)
    return _like(model, encoder, Splitter(source), TextbookMethod(fresh, rule))


def _automatic_on_rows(
    model: NeighborModel, encoder: Encoder, rows: Dataset, first_added: int | None
) -> NeighborModel:
    """Keep all that was learned, and the calibration rows that are still there."""
    encoder, source = _encoded_as_before(encoder, rows)
    updated = _like(model, encoder, Splitter(source), model.method)
    updated.updates = Updates(first_added)
    calibration = model.calibrated()
    kept = np.flatnonzero(source.rows.positions_of(calibration.rows.numbers) >= 0)
    if len(kept) >= FEWEST_ROWS:
        held_out = source.rows.take(source.rows.positions_of(calibration.rows.numbers[kept]))
        held_out = replace(held_out, groups=calibration.rows.take(kept).groups)
        updated.calibration = replace(calibration, rows=held_out, predictions=calibration.predictions[kept])
    return updated


def _refitted(model: NeighborModel, encoder: Encoder, rows: Dataset, reason: str) -> NeighborModel:
    settings = replace(Settings.read(), tie_break=model.tie_break, seed=model.seed)
    encoder = replace(encoder, scorers=())
    if isinstance(model.method, AutomaticModel):
        settings = replace(settings, comparables=model.method.comparables, signs=model.method.signs)
    refitted = fit(*encode_rows(described(encoder, rows.table), InMemory(rows)), settings)
    refitted.updates = Updates(why_refitted=reason)
    return refitted


def _like(model: NeighborModel, encoder: Encoder, splitter: Splitter, method: Method) -> NeighborModel:
    """Return a model with the same options, and with nothing that was found from the old rows on demand."""
    source = splitter.source
    updated = NeighborModel(
        encoder,
        source,
        method.for_rows(splitter),
        model.scaling,
        model.tie_break,
        model.seed,
        class_sizes(source),
        model.column_weights,
        model.sets_by_class,
        model.curve,
    )
    updated.splitter = splitter  # with the copies and outliers that it has found
    return updated


def _why_outdated(model: NeighborModel, first_added: int) -> str:
    """Say why the rows that were added since the model learned call for a new fit, if they do."""
    source = model.splitter.screening.inliers
    rows = source.rows
    added = rows.take(np.flatnonzero(rows.numbers >= first_added))
    if not len(added):
        return ""
    if len(added) > _MOST_ADDED * (len(rows) - len(added)):
        return "it had grown by over a quarter"

    # Nothing was learned of a new level, or of a later date, so such rows serve without their adjustment.
    is_unlearned = added.matrix[:, added.matrix.shape[1] - len(added.n_levels) :] < 0
    if rows.times is not None and added.times is not None:
        is_unlearned = np.c_[is_unlearned, added.times > rows.times[rows.numbers < first_added].max()]
    if is_unlearned.sum(axis=0).max(initial=0) >= max(_FEWEST_BEYOND, _MOST_BEYOND * len(rows)):
        return "many added rows have new levels or later times"

    judged = added.take(added.content_order.rows[evenly(len(added), _JUDGED_ROWS)])
    losses = _losses(judged, model.method.predict(source, judged.matrix, judged).values)
    calibration = model.calibrated()
    usual = _losses(calibration.rows, calibration.predictions)
    excess = losses.mean() - usual.mean()
    is_beyond_chance = excess > _STANDARD_ERRORS * usual.std() * np.sqrt(1 / len(losses) + 1 / len(usual))
    # A few bad rows among many call for no new fit, unless they spoil the whole.
    weight = 1 if len(added) >= _FEWEST_BEYOND else len(added) / len(rows)
    return (
        "it predicted the added rows badly"
        if is_beyond_chance and weight * excess > _WORSE * usual.mean()
        else ""
    )


def _losses(rows: Dataset, predictions: Floats) -> Floats:
    """Return each row's squared error, which for classes is its Brier score."""
    return ((rows.outcomes - predictions) ** 2).sum(axis=1)


def _holds_values_of(model: NeighborModel, removed: Floats, kept: Floats) -> bool:
    """Return whether the model has a knot, or a level's effect, at a value that only `removed` rows had."""
    if not isinstance(model.method, AutomaticModel):
        return bool(len(removed))  # a blend of format 1 has medians among its scales
    embedding = model.method.transform
    held = []  # columns of the matrix, each with the values that the model holds of it
    for basis in (embedding.basis, *([embedding.rare_levels.basis] if embedding.rare_levels else [])):
        held += [(j, basis.knots[span]) for j, span in zip(basis.columns, basis.spans)]
    if trend := embedding.trend:
        held.append((trend.column, trend.knots))
    for j, values in held:
        shared = np.intersect1d(values, removed[:, j])
        if len(shared) and not np.isin(shared, kept[:, j]).all():
            return True
    return False


def _encoded_as_before(encoder: Encoder, rows: Dataset) -> tuple[Encoder, InMemory]:
    """Encode the rows with the codes that the model learned. A level that is gone keeps only its code."""
    features = []
    fresh = described(encoder, rows.table)
    for old, new in zip(encoder.features, fresh.features, strict=True):
        present = set(new.levels if old.is_coded else old.levels)
        levels = (level if level in present else f"(removed {i})" for i, level in enumerate(old.levels))
        features.append(replace(old, levels=tuple(levels)))
    columns = {name: rows.table[name] for name in encoder.verbatim}
    verbatim = tuple(
        name for name, column in columns.items() if is_verbatim(column) and not column.missing.any()
    )
    encoder = replace(encoder, features=tuple(features), verbatim=verbatim, restrictions=fresh.restrictions)
    rows = encoder.encoded(rows)
    # The old medians may be values of removed rows.
    encoder = replace(encoder, medians=Medians(partial(medians_of, InMemory(rows))))
    if np.isnan(rows.matrix).any():
        rows = replace(rows, matrix=encoder.filled(rows.matrix))
    return encoder, InMemory(rows)


def _bare(rows: Dataset) -> Dataset:
    return replace(rows, matrix=np.empty((len(rows), 0)), table=Table((), (), len(rows)))


def _check_groups(rows: Dataset) -> None:
    if rows.groups is not None and rows.groups.min() == rows.groups.max():
        raise NearfitError("That would leave the rows of just one group. Keep another, or fit a new model.")


def _with_new_classes(model: NeighborModel, table: Table) -> Response:
    response = model.encoder.response
    if not response.classes:
        return response
    labels = as_categories(response.actual(table)[0])
    new = labels.take(codes_in(labels, response.classes) == UNSEEN).as_learned().levels
    if not new:
        return response
    if response.order or response.class_weights:
        raise NearfitError(
            f"The model has no place or weight for the class {new[0]!r}. Fit it again, with these rows."
        )
    return replace(response, classes=tuple(sorted((*response.classes, *new), key=level_order)))


def _without_lost_classes(model: NeighborModel, rows: Dataset) -> Response:
    """Drop the classes that have no row left, unless an order or class weights list them."""
    response = model.encoder.response
    if not response.classes or response.order or response.class_weights:
        return response
    is_kept = (np.bincount(rows.labels, minlength=rows.n_classes) > 0) | (model.class_sizes == 0)
    return replace(response, classes=tuple(compress(response.classes, is_kept)))


def _relabelled(rows: Dataset, old: tuple[Label, ...], new: tuple[Label, ...]) -> Dataset:
    if old == new:
        return rows
    labels = codes_in(Categories(rows.labels.astype(np.int32), old), new)
    return replace(rows, targets=labels[:, None].astype(np.float64), n_classes=len(new))


def _without_spare_levels(column: Column | Vectors) -> Column | Vectors:
    is_unordered = isinstance(column, Categories) and column.kind != "ordered"
    return column.without_empty_levels() if is_unordered else column  # type: ignore[union-attr]
