"""The same model with more rows or fewer, without learning its settings again."""

from dataclasses import replace
from itertools import compress

import numpy as np
from numpy.typing import ArrayLike

from nearfit.data.dataset import Dataset
from nearfit.data.encoder import Encoder
from nearfit.data.encoder_fitting import class_sizes, described, encode_rows, is_verbatim, read_responses
from nearfit.data.response import Response
from nearfit.data.source import InMemory, RowSource
from nearfit.data.splitter import Splitter
from nearfit.errors import NearfitError
from nearfit.models.conformal import FEWEST_ROWS
from nearfit.models.fitting import fit
from nearfit.models.knn import NeighborModel
from nearfit.models.settings import Settings
from nearfit.models.textbook import TextbookMethod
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

_FEWEST_UNSEEN, _UNSEEN_SHARE = 5, 0.005


def with_rows(model: NeighborModel, table: Table) -> NeighborModel:
    """They are numbered on from the rows that were given before."""
    encoder, old, before = model.encoder, model.source.rows, model.encoder.omissions
    if not table.n_rows:
        return model
    encoder.encode(table)  # so that a refusal counts rows as this table does
    response = _with_new_classes(model, table)
    read, source = read_responses(replace(encoder, response=response), InMemory.of_table(table))
    old = _relabelled(old, model.classes, response.classes)
    new, first = source.rows, len(old) + before.n_without_response + before.n_weightless + before.n_removed
    if (old.groups is None, old.times is None) != (new.groups is None, new.times is None):
        raise NearfitError(
            "The model does not know the column that its groups or times came from. Fit it again."
        )
    values = joined_tables([encoder.table_of(old), new.table])
    bare = (
        replace(rows, matrix=np.empty((len(rows), 0)), table=Table((), (), len(rows)))
        for rows in (old, replace(new, numbers=first + new.numbers))
    )
    rows = replace(Dataset.joined(list(bare)), table=values, n_classes=new.n_classes)
    omissions = replace(
        before,
        n_without_response=before.n_without_response + read.omissions.n_without_response,
        n_weightless=before.n_weightless + read.omissions.n_weightless,
    )
    return _on_rows(model, replace(read, omissions=omissions), rows)


def without_rows(model: NeighborModel, numbers: ArrayLike) -> NeighborModel:
    """The others keep their numbers."""
    encoder, old, gone = model.encoder, model.source.rows, np.unique(np.asarray(numbers))
    if gone.size and gone.dtype.kind not in "iu":
        raise NearfitError("Rows are removed by their numbers, as `explain` shows them. Give whole numbers.")
    positions = old.positions_of(gone.astype(np.int64))
    if (positions < 0).any():
        raise NearfitError(
            f"The model has no row {gone[positions.argmin()]}. Give numbers as `explain` shows them."
        )
    if len(gone) == len(old):
        raise NearfitError("That would remove every row. Keep some, or fit a new model.")
    rows = old.take(np.delete(np.arange(len(old)), positions))
    table = encoder.table_of(rows)
    columns = [_without_spare_levels(table.any_column(name)) for name in table.names]
    omissions = replace(encoder.omissions, n_removed=encoder.omissions.n_removed + len(gone))
    response = _without_lost_classes(model, rows)
    rows = _relabelled(replace(rows, table=replace(table, columns=columns)), model.classes, response.classes)
    return _on_rows(model, replace(encoder, response=response, omissions=omissions), rows)


def _on_rows(model: NeighborModel, encoder: Encoder, rows: Dataset) -> NeighborModel:
    """For rows with all their own values in their table."""
    if rows.groups is not None and rows.groups.min() == rows.groups.max():
        raise NearfitError("That would leave the rows of just one group. Keep another, or fit a new model.")
    if model.is_automatic:
        frozen, source = _by_frozen(encoder, rows)
        if encoder.response.classes != model.classes or _has_much_unseen(source.rows):
            settings = replace(Settings.read(), tie_break=model.tie_break, seed=model.seed)
            return fit(*encode_rows(described(encoder, rows.table), InMemory(rows)), settings)
        encoder, splitter = frozen.with_fill_limits(source.extremes), Splitter(source)
        calibration = model.calibrated()
        blend = model.method.for_rows(splitter)
        kept = np.flatnonzero(source.rows.positions_of(calibration.rows.numbers) >= 0)
        held_out = replace(
            calibration, rows=calibration.rows.take(kept), predictions=calibration.predictions[kept]
        )
        changes: dict = {"calibration": held_out if len(kept) >= FEWEST_ROWS else None}
    else:
        encoder, source = encode_rows(described(encoder, rows.table), InMemory(rows))
        splitter, blend, changes = Splitter(source), _rescaled(model, encoder, source), {"calibration": None}
    sizes = class_sizes(source)
    stale: dict = {"reach": None, "lowest_targets": None, "gaps": None}
    model = replace(
        model, encoder=encoder, source=source, method=blend, class_sizes=sizes, **changes, **stale
    )
    model.splitter = splitter  # with the copies and wild targets that it has found
    return model


def _has_much_unseen(rows: Dataset) -> bool:
    """Nothing was learned of a new level, so its rows would serve as neighbours without an adjustment."""
    codes = rows.matrix[:, rows.matrix.shape[1] - len(rows.n_levels) :]
    return bool((codes < 0).sum(axis=0).max(initial=0) >= max(_FEWEST_UNSEEN, _UNSEEN_SHARE * len(rows)))


def _by_frozen(encoder: Encoder, rows: Dataset) -> tuple[Encoder, RowSource]:
    """What was learned counts on each level's code, so one that is gone keeps its place but not its name."""
    features = []
    for old, new in zip(encoder.features, described(encoder, rows.table).features, strict=True):
        present = set(new.levels if old.is_coded else old.levels)
        levels = (level if level in present else f"(removed {i})" for i, level in enumerate(old.levels))
        features.append(replace(old, levels=tuple(levels)))
    verbatim = tuple(
        name
        for name in encoder.verbatim
        if is_verbatim(rows.table[name]) and not rows.table[name].missing.any()
    )
    encoder = replace(encoder, features=tuple(features), verbatim=verbatim)
    rows = encoder.encoded(rows)
    return encoder, InMemory(
        replace(rows, matrix=encoder.filled(rows.matrix)) if np.isnan(rows.matrix).any() else rows
    )


def _rescaled(model: NeighborModel, encoder: Encoder, source: RowSource) -> TextbookMethod:
    """Each number keeps its scale, unless it was constant. Levels and gaps may have come or gone."""
    method, n_numbers = model.method, len(encoder.numbers)
    assert isinstance(method, TextbookMethod)
    old, rule = method.transform, method.rule
    check_k(rule.reach.fewest, len(source))
    rule.aggregator.check_targets(source.rows.targets, source.rows.numbers)
    fresh = learn_transform(source, encoder, model.scaling, old.metric)
    if encoder.numbers == model.encoder.numbers:
        is_kept = (old.scale[:n_numbers] > 0) & (fresh.scale[:n_numbers] > 0)
        fresh.centre[:n_numbers][is_kept] = old.centre[:n_numbers][is_kept]
        fresh.scale[:n_numbers][is_kept] = old.scale[:n_numbers][is_kept]
    rule = rule if rule.radius is None else replace(rule, k=len(source))
    return TextbookMethod(replace(fresh), rule)


def _with_new_classes(model: NeighborModel, table: Table) -> Response:
    response = model.encoder.response
    if not response.classes:
        return response
    labels = as_categories(response.actual(table)[0])
    new = labels.take(codes_in(labels, response.classes) == UNSEEN).as_learned().levels
    if new and (response.order or response.class_weights):
        raise NearfitError(
            f"The model has no place or weight for the class {new[0]!r}. Fit it again, with these rows."
        )
    return (
        replace(response, classes=tuple(sorted((*response.classes, *new), key=level_order)))
        if new
        else response
    )


def _without_lost_classes(model: NeighborModel, rows: Dataset) -> Response:
    """An order or class weights are the user's own list of the classes, which then stays."""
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
    return (
        column.without_empty_levels()
        if isinstance(column, Categories) and column.kind != "ordered"
        else column
    )
