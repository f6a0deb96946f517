"""A nearest-neighbour model's predictions on a grid, with the training rows to draw them over."""

from dataclasses import dataclass

import numpy as np

from nearfit.arrays import Floats
from nearfit.data.encoder import source_columns
from nearfit.errors import NearfitError
from nearfit.models.description import column_weights
from nearfit.models.knn import NeighborModel
from nearfit.tables.columns import CALENDAR, SECONDS_PER_DAY, Column, Numbers, as_categories, level_text
from nearfit.tables.table import Table

MAX_SWEEPS = 9
MAX_LEVELS = 12
LONE_STEPS = 1500
SURFACE_STEPS = 140
SWEEP_STEPS = 30
AVERAGED_ROWS = 50


@dataclass(frozen=True, eq=False)
class Ruler:
    """The values that one column is stepped through. Levels are placed at 0, 1, 2, and dates in days."""

    name: str
    steps: Column
    places: Floats  # of the steps
    training_places: Floats  # NaN for a row that has none
    levels: tuple[str, ...] = ()
    is_calendar: bool = False


@dataclass(frozen=True, eq=False)
class Slice:
    rulers: tuple[Ruler, ...]
    predictions: Floats  # an axis for each ruler, and one for the targets or classes


@dataclass(frozen=True, eq=False)
class Profile:
    """One surface over two numeric columns, or else a sweep along each column, the heaviest first."""

    formula: str
    setting: str  # such as "k = 5"; the automatic model has none
    slices: tuple[Slice, ...]
    n_columns: int
    targets: tuple[str, ...]
    classes: tuple[str, ...]
    actual: Floats  # (row, target); for classes, one column of positions in `classes`


def profile(model: NeighborModel) -> Profile:
    table = model.encoder.table_of(model.source.rows)
    actual = model.source.rows.targets
    held = {name: table.any_column(name) for name in _heaviest_first(model)}
    names = [name for name, column in held.items() if isinstance(column, Column) and not column.missing.all()]
    if not names:
        raise NearfitError(
            "Every column is a vector or missing in all rows, so there is nothing to plot. Add another."
        )
    n_columns = len(model.encoder.sources)
    is_flat = len(names) == n_columns == 2 and not any(_has_levels(model, table, name) for name in names)
    if is_flat and actual.shape[1] == 1:
        rulers = [_ruler(model, table, name, SURFACE_STEPS) for name in model.encoder.sources]
        slices = [_slice(model, rulers)]
    else:
        steps = LONE_STEPS if n_columns == 1 else SWEEP_STEPS
        shown = names[: max(1, MAX_SWEEPS // actual.shape[1])]
        slices = [_slice(model, [_ruler(model, table, name, steps)]) for name in shown]
    targets = model.encoder.response.names
    classes = tuple(map(level_text, model.classes))
    return Profile(model.encoder.formula, _setting(model), tuple(slices), n_columns, targets, classes, actual)


def _setting(model: NeighborModel) -> str:
    if model.is_automatic:
        return ""
    reach = model.method.reach
    return f"k = {reach.k:,}" if reach.radius is None else f"radius = {reach.radius:g}"


def _slice(model: NeighborModel, rulers: list[Ruler]) -> Slice:
    """Predict at every combination of the rulers' steps.

    The columns that have no ruler take the values of some training rows, which are averaged over.
    """
    has_others = len(rulers) < len(model.encoder.sources)
    table = model.encoder.table_of(model.source.sample(AVERAGED_ROWS if has_others else 1))
    shape = (*(len(ruler.places) for ruler in rulers), table.n_rows)
    *steps, rows = np.indices(shape).reshape(len(shape), -1)
    stepped = {ruler.name: ruler.steps.take(step) for ruler, step in zip(rulers, steps)}
    columns = [
        stepped[name] if name in stepped else table.any_column(name).take(rows) for name in table.names
    ]
    predictions = model.predict(Table(table.names, columns, len(rows)))
    return Slice(tuple(rulers), predictions.reshape(*shape, -1).mean(axis=-2))


def _ruler(model: NeighborModel, table: Table, name: str, count: int) -> Ruler:
    column = table[name]
    if isinstance(column, Numbers) and not _has_levels(model, table, name):
        values = np.where(np.isfinite(column.values), column.values, np.nan)
        low = np.nanmin(values)
        high = np.nanmax(values)
        margin = 0 if low < high else (abs(low) or 1) / 20
        steps = np.linspace(low - margin, high + margin, count)
        unit = SECONDS_PER_DAY if column.kind == "datetime" else 1
        grid = Numbers(steps, "real" if column.kind == "integer" else column.kind)
        return Ruler(name, grid, steps / unit, values / unit, is_calendar=column.kind in CALENDAR)
    levels = as_categories(column).without_empty_levels()
    sizes = np.bincount(levels.codes + 1)[1:]
    levels = levels.with_levels_at(np.sort(np.argsort(-sizes, kind="stable")[:MAX_LEVELS]).tolist())
    first_rows = np.array([np.argmax(levels.codes == code) for code in range(len(levels.levels))])
    return Ruler(
        name,
        column.take(first_rows),
        np.arange(float(len(first_rows))),
        np.where(levels.missing, np.nan, levels.codes),
        tuple(map(level_text, levels.levels)),
    )


def _has_levels(model: NeighborModel, table: Table, name: str) -> bool:
    """Say whether a column has levels, as numbers do when the formula reads them as `factor(x)`."""
    encoder = model.encoder
    factors = [encoder.terms[f.term] for f in encoder.features if f.is_coded and f.kind != "logical"]
    return not isinstance(table[name], Numbers) or name in source_columns(factors)


def _heaviest_first(model: NeighborModel) -> tuple[str, ...]:
    encoder = model.encoder
    weights = column_weights(model)
    # The textbook method's weights differ only by rounding, which must not reorder the columns.
    features = sorted(encoder.features, key=lambda feature: -round(weights[feature.label], 6))
    return source_columns([encoder.terms[feature.term] for feature in features])
