"""Each column's curve in the additive model, read off at the values of training rows."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from nearfit.arrays import Floats, Ints
from nearfit.data.encoder import Encoder, evaluate_term, source_columns, term_label
from nearfit.errors import NearfitError, typed
from nearfit.models.automatic.model import AutomaticModel
from nearfit.models.decisions import positive_class
from nearfit.models.knn import NeighborModel
from nearfit.tables.columns import CALENDAR, Categories, Column, Numbers, as_categories, level_text
from nearfit.tables.table import Table

MAX_ROWS = 5_000
MAX_STEPS = 41
MAX_LEVELS = 200
_CELLS = 2**23


@dataclass(frozen=True, eq=False)
class Effect:
    name: str
    size: float  # the standard deviation over the rows
    steps: (
        Column  # ascending, and then a missing value if rows have one; none for a vector, a place or a text
    )
    values: Floats  # (step, output)
    counts: Ints  # of the rows that each step stands for

    @property
    def labels(self) -> list[str]:
        steps = as_categories(self.steps)
        return ["(missing)" if code < 0 else level_text(steps.levels[code]) for code in steps.codes]

    @property
    def numbers(self) -> Floats:
        """The steps as plain numbers, which are NaN for levels and dates."""
        if isinstance(self.steps, Numbers) and self.steps.kind not in CALENDAR:
            return self.steps.values
        return np.full(len(self.steps), np.nan)


@dataclass(frozen=True, eq=False)
class Effects:
    outputs: tuple[str, ...]  # the targets, the classes, or the positive one of two
    is_log_odds: bool
    columns: tuple[Effect, ...]  # the largest first

    @property
    def unit(self) -> str:
        lone = self.outputs[0] if len(self.outputs) == 1 else None
        return f"log-odds of {lone or 'each class'}" if self.is_log_odds else lone or "each target"


def has_effects(model: NeighborModel) -> bool:
    """Return whether the model has an additive part, as the automatic model nearly always does."""
    return isinstance(model.method, AutomaticModel) and model.method.transform.n_estimates > 0


def effects_of(model: NeighborModel) -> Effects:
    method = model.method
    if not (isinstance(method, AutomaticModel) and has_effects(model)):
        raise NearfitError(
            "This model has no additive model, and so no effects. Only the automatic model has one: "
            f"fit it afresh, without {typed('k')} or another textbook option. "
            "plot() draws any model's predictions."
        )
    encoder = model.encoder
    example = model.source.example
    cells_per_row = len(encoder.owners) * example.n_outputs
    rows = model.source.sample(int(np.clip(_CELLS // cells_per_row, 50, MAX_ROWS)))
    parts = method.effects(rows.matrix)
    outputs = tuple(map(level_text, model.classes)) or encoder.response.names
    if (positive := positive_class(model.classes, model.class_sizes)) is not None:
        parts = parts[..., [positive]] - parts[..., [1 - positive]]
        outputs = (outputs[positive],)
    table = encoder.table_of(rows)
    found = []
    for name, (column, members) in _by_column(encoder, table).items():
        values = parts[:, members].sum(axis=1)
        size = float(np.sqrt(np.average(values**2, axis=0, weights=rows.relative_weights).mean()))
        shown, counts = _steps(column)
        found.append(Effect(name, size, column.take(shown), values[shown], counts))
    found.sort(key=lambda effect: (-effect.size, effect.name))
    return Effects(outputs, bool(model.classes), tuple(found))


def _by_column(encoder: Encoder, table: Table) -> dict[str, tuple[Column, list[int]]]:
    """Return, for each effect, the column to show it against and its columns of the matrix.

    Terms of one column, such as x and log(x), make one curve. A date's hour and weekday stay apart.
    """
    members = defaultdict(list)
    shown = dict[str, tuple[Column, list[int]]]()
    for j, owner in enumerate(encoder.owners):
        members[encoder.features[owner].term].append(j)
    column: Column
    for position, term in enumerate(encoder.terms):
        (name, *others) = source_columns([term]) or ("",)
        parts = [each for _, each in evaluate_term(term, table)]
        has_own_values = bool(name) and not others and isinstance(table.any_column(name), Column)
        if term[0].is_text or (not has_own_values and len(parts) > 1):
            name = term_label(term)
            column = Numbers(np.empty(0))
        elif not has_own_values or (table[name].kind in CALENDAR and len(parts) == 1):
            name = term_label(term)
            column = parts[0]
        else:
            column = as_categories(table[name]) if parts[0].kind == "category" else table[name]
        shown.setdefault(name, (column, []))[1].extend(members[position])
    return shown


def _steps(column: Column) -> tuple[Ints, Ints]:
    """Choose a row for each of some values, and count the rows that have it or lie nearest above it."""
    present = np.flatnonzero(~column.missing)
    missing = np.flatnonzero(column.missing)
    values = column.codes if isinstance(column, Categories) else column.values
    _, first, counts = np.unique(values[present], return_index=True, return_counts=True)
    if isinstance(column, Categories):
        kept = np.sort(np.argsort(-counts, kind="stable")[:MAX_LEVELS])
        first = first[kept]
        counts = counts[kept]
    elif len(first) > MAX_STEPS:
        kept = np.unique(np.searchsorted(np.cumsum(counts), np.linspace(1, len(present), MAX_STEPS)))
        first = first[kept]
        counts = np.add.reduceat(counts, kept)
    rows = present[first]
    if len(missing):
        rows = np.append(rows, missing[0])
        counts = np.append(counts, len(missing))
    return rows, counts.astype(np.int64)
