"""A first look at a table: `correlations` and `pairs`."""

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from nearfit.api.display import Result
from nearfit.io.inputs import as_table
from nearfit.tables.layout import align, harmless
from nearfit.tables.names import unique_name
from nearfit.tables.table import Table, to_frame
from nearfit.validation.correlations import MAX_COLUMNS, correlate, numeric_columns

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_PRINTED = 20


def correlations(data: Any, columns: Sequence[str] | None = None) -> "Correlations":
    """Pearson's correlations of the numeric columns, each over the rows that have both values."""
    return Correlations(as_table(data), columns)


def pairs(
    data: Any, columns: Sequence[str] | None = None, path: str | os.PathLike[str] | None = None
) -> "Figure":
    """Plot each numeric column against each other, and save the figure to `path` if one is given."""
    from nearfit.presentation.plots import pairs as drawing

    chosen = numeric_columns(as_table(data), columns, drawing.MAX_COLUMNS)
    return drawing.plot_pairs(chosen, correlate(chosen.values)[0], path)


class Correlations(Result):
    """`matrix` and `counts`, the rows behind each entry, are square arrays in the order of `columns`."""

    def __init__(self, table: Table, columns: Sequence[str] | None) -> None:
        chosen = numeric_columns(table, columns, MAX_COLUMNS)
        self.columns, self.left_out = chosen.names, chosen.left_out
        self.matrix, self.counts = correlate(chosen.values)
        self._n_rows, self._library = table.n_rows, table.library

    def table(self) -> Any:
        """The matrix, after a first column named `column` that labels its rows."""
        label = unique_name("column", self.columns, numbered=False)
        return to_frame(
            {label: list(self.columns), **dict(zip(self.columns, self.matrix.copy()))}, self._library
        )

    def plot(self, path: str | os.PathLike[str] | None = None) -> "Figure":
        from nearfit.presentation.plots.correlations import plot_correlations

        return plot_correlations(self.columns, self.matrix, path)

    def _text(self) -> str:
        names = self.columns[:MAX_PRINTED]
        cells = [
            ["NA" if np.isnan(r) else f"{r:z.3f}" for r in row[: len(names)]]
            for row in self.matrix[: len(names)]
        ]
        lines = align([["", *names], *([name, *row] for name, row in zip(names, cells))], gap=2)
        if len(names) < len(self.columns):
            lines.append(
                f"These are the first {len(names)} of {len(self.columns):,} columns; .table() has all."
            )
        if self.counts.min() < self._n_rows:
            lines.append(
                f"Each pair uses its complete rows: at least {self.counts.min():,} of {self._n_rows:,}."
            )
        if self.left_out:
            lines.append(harmless(f"Not numeric, so left out: {', '.join(self.left_out)}."))
        return "\n".join(lines)

    def _facts(self) -> Mapping[str, Any]:
        return {name: getattr(self, name) for name in ("columns", "matrix", "counts", "left_out")}
