"""One line about each column that a model learns from."""

from typing import NamedTuple

import numpy as np

from nearfit.data.dataset import Dataset
from nearfit.data.encoder import Encoder
from nearfit.tables.columns import CALENDAR, Categories, Column, Numbers, as_categories, level_text
from nearfit.tables.vectors import Vectors
from nearfit.validation.truth import training_truth
from nearfit.validation.wording import amount, counted, listed, percent

_LEVELS_SHOWN = 4


class ColumnSummary(NamedTuple):
    name: str
    kind: str
    n_missing: int
    values: str


def summarise(encoder: Encoder, rows: Dataset, limit: int) -> list[ColumnSummary]:
    """The response, and then at most `limit` columns."""
    table, truth = encoder.table_of(rows), training_truth(encoder.response, rows)
    columns = [(name, table.any_column(name)) for name in table.names[:limit]]
    return [
        ColumnSummary(truth.names[0], "response", 0, _values(truth.column(truth.values[:, 0]))),
        *(ColumnSummary(name, c.kind, int(c.missing.sum()), _values(c)) for name, c in columns),
    ]


def _values(column: Column | Vectors) -> str:
    if isinstance(column, Vectors):
        return f"{counted(column.values.shape[1], 'number')} each"
    column = column.take(~column.missing)
    if not len(column):
        return ""
    if isinstance(column, Categories):
        column = column.without_empty_levels()
        shares = np.bincount(column.codes) / len(column)
        order = np.argsort(-shares, kind="stable")
        levels = [f"{level_text(column.levels[i])} ({percent(shares[i])})" for i in order]
        return listed(levels, _LEVELS_SHOWN)
    low, median, high = column.values.min(), np.median(column.values), column.values.max()
    if column.kind in CALENDAR:
        return " to ".join(map(str, as_categories(Numbers(np.array([low, high]), column.kind)).levels))
    return f"{amount(low)} to {amount(high)}, median {amount(median)}"
