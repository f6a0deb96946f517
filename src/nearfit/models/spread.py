"""The local spread: how large an error to expect of a prediction, judged by the calibration rows' errors.

    spread = (the mean error of like rows) × exp(Σ over columns of the effect of the row's bin)

Like rows are the 30 or more whose predictions are nearest. The textbook method also takes the 30 that are
nearest by its own distance; the automatic model does not, since its distance was learned from these rows.
The effects catch what those miss, such as a rare level with far more noise. They are fitted one column at a
time, the most telling first, and are shrunk, so that a column has none unless the evidence is beyond chance.

A calibration row's own spread is found without its own error, or the scores would be flattered.
"""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from nearfit.arrays import Floats, Ints
from nearfit.data.dataset import Dataset
from nearfit.data.source import InMemory
from nearfit.data.splitter import by_first_appearance
from nearfit.models.textbook import TextbookMethod
from nearfit.neighbors.metrics import Euclidean
from nearfit.neighbors.rules import LocalRule
from nearfit.neighbors.transform import ScaledTransform, Transform
from nearfit.search.matrices import dense, is_sparse

_LIKE_ROWS, _LIKE_SHARE = 30, 1 / 30
_FLOOR = 0.05  # of the mean error, so that a lucky patch does not get intervals of no width
_LARGEST_RATIO = 8  # of an error to its spread, so that a few rows of a heavy tail do not decide an effect
_BIN_EDGES = np.array([0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 0.98])  # quantiles
_LEAST_FACTOR = 0.25  # by which one effect may shrink the spread
_FOLDS = 5
_MOST_COLUMNS = 2000  # among more, no one column has an effect
_MOST_EFFECTS, _SHORTLIST = 8, 30


class Spread:
    """The expected size of an error, from the `errors` that were made on some held-out rows."""

    def __init__(
        self,
        rows: Dataset,
        predictions: Floats,
        errors: Floats,
        transform: Transform | None,
        by_columns: bool,
    ) -> None:
        self._rows = rows
        self._predictions = predictions
        self._transform = transform
        self._errors = errors
        is_grouped = rows.groups is not None and rows.groups.min() < rows.groups.max()
        self._groups = rows.groups if is_grouped else None

        self.of_rows = self._of_like_rows(rows.matrix, predictions, is_own=True)
        """Each calibration row's own spread, as (row, target)."""
        self._effects: list[_ColumnEffects] = []
        if by_columns and rows.matrix.shape[1] <= _MOST_COLUMNS:
            # The rows come in the order of their content, but sparse rows must take that of dense ones.
            was_sparse, rows = is_sparse(rows.matrix), replace(rows, matrix=dense(rows.matrix))
            order = rows.content_order.rows if was_sparse else np.arange(len(rows))
            for t in range(rows.n_outputs):
                ratios = self._errors[:, t] / np.where(self.of_rows[:, t] > 0, self.of_rows[:, t], 1)
                effects = _ColumnEffects(rows, order, self._groups, self._rounded(predictions, t), ratios)
                self.of_rows[:, t] *= np.exp(effects.out_of_fold)
                self._effects.append(effects)

    def at(self, queries: Floats, predictions: Floats) -> Floats:
        """Return the spread for new rows with these predictions, as (query, target)."""
        spread = self._of_like_rows(queries, predictions, is_own=False)
        for t, effects in enumerate(self._effects):
            spread[:, t] *= np.exp(effects.at(queries, self._rounded(predictions, t)))
        return spread

    def _of_like_rows(self, queries: Floats, predictions: Floats, is_own: bool) -> Floats:
        def mean_errors(smoother: tuple[TextbookMethod, InMemory], asked: Floats) -> Floats:
            method, source = smoother
            return method.predict(source, asked, source.rows if is_own else None).values

        by_target = enumerate(self._by_prediction)
        means = np.hstack([mean_errors(smoother, self._rounded(predictions, t)) for t, smoother in by_target])
        if self._by_distance:
            means = (mean_errors(self._by_distance, queries) + means) / 2
        return means + _FLOOR * self._errors.mean(axis=0)

    @cached_property
    def _by_prediction(self) -> list[tuple[TextbookMethod, InMemory]]:
        line = ScaledTransform.plain(Euclidean(), 1)
        targets = range(self._rows.n_outputs)
        return [
            self._smoother(self._rounded(self._predictions, t), self._errors[:, [t]], line) for t in targets
        ]

    @cached_property
    def _by_distance(self) -> tuple[TextbookMethod, InMemory] | None:
        return self._smoother(self._rows.matrix, self._errors, self._transform) if self._transform else None

    def _smoother(self, matrix: Floats, errors: Floats, transform: Any) -> tuple[TextbookMethod, InMemory]:
        source = InMemory(replace(Dataset.of_arrays(matrix, errors), groups=self._groups))
        k = _LIKE_ROWS if self._transform else max(_LIKE_ROWS, int(_LIKE_SHARE * len(errors)))
        return TextbookMethod(transform, LocalRule(min(len(errors) - 1, k))), source

    def _rounded(self, predictions: Floats, target: int) -> Floats:
        """Round one target's predictions, so that those which differ only by the order of a sum tie."""
        size = np.frexp(np.abs(self._rows.targets[:, target]).max())[1]
        return np.round(np.ldexp(predictions[:, target, None], 36 - size))


class _ColumnEffects:
    """The effects on the log of the errors of one target. The prediction counts as one more column."""

    def __init__(
        self, rows: Dataset, order: Ints, groups: Ints | None, predictions: Floats, ratios: Floats
    ) -> None:
        """The rows are dealt into folds in the given `order`."""
        columns = rows.content_order.columns  # so that the table's own order decides no tie
        self._width = rows.matrix.shape[1]
        n_numbers = self._width - len(rows.n_levels)
        self._edges: dict[int, Floats] = {}
        bins = []
        for j in [*columns.tolist(), self._width]:
            values = self._column(rows.matrix, predictions, j)
            self._edges[j] = _level_edges(values) if n_numbers <= j < self._width else _number_edges(values)
            bins.append(np.searchsorted(self._edges[j], values))

        units = np.empty(len(rows), np.int64)
        units[order] = np.arange(len(rows)) if groups is None else by_first_appearance(groups[order])
        design_effect = np.bincount(units)[units].mean() ** 0.5  # the rows of a group err alike
        ratios = ratios.astype(np.float32).astype(np.float64)
        self.out_of_fold = np.zeros(len(rows))
        self._tables: dict[int, Floats] = {}  # the mean of the folds' effects, by column
        labels, every_bin = list(self._edges), np.array(bins)
        for fold in range(_FOLDS):
            is_held_out = units % _FOLDS == fold
            for position, effects in _fit_effects(
                every_bin[:, ~is_held_out], ratios[~is_held_out], design_effect
            ):
                table = np.zeros(len(self._edges[labels[position]]) + 1)
                table[: len(effects)] = effects[: len(table)]
                self.out_of_fold[is_held_out] += table[every_bin[position, is_held_out]]
                self._tables[labels[position]] = self._tables.get(labels[position], 0) + table / _FOLDS

    def at(self, queries: Floats, predictions: Floats) -> Floats:
        total = np.zeros(len(queries))
        for j, table in self._tables.items():
            total += table[np.searchsorted(self._edges[j], self._column(queries, predictions, j))]
        return total

    def _column(self, matrix: Floats, predictions: Floats, j: int) -> Floats:
        return predictions[:, 0] if j == self._width else dense(matrix[:, [j]])[:, 0]


def _level_edges(codes: Floats) -> Floats:
    """Return edges that give each level a bin, and every other code one that no row is in."""
    levels = np.unique(codes)
    return np.unique(np.r_[levels - 0.5, levels + 0.5])


def _number_edges(values: Floats) -> Floats:
    """Return edges at some quantiles. A value that many rows share gets a bin to itself."""
    ascending = np.sort(values)
    edges = ascending[(_BIN_EDGES * len(values)).astype(int)]
    counts = np.searchsorted(ascending, edges, "right") - np.searchsorted(ascending, edges)
    return np.unique(np.r_[edges, np.nextafter(edges[counts > max(1, len(values) / 50)], -np.inf)])


def _fit_effects(bins: Ints, ratios: Floats, design_effect: float) -> list[tuple[int, Floats]]:
    """Pick columns of (column, row) `bins` in turn, and return each one's position and shrunken effects."""
    if len(ratios) < 2 * _FOLDS or not ratios.any():
        return []
    certainty = 1 + np.sqrt(2 * np.log(len(bins)))  # standard deviations, since the best of many is picked
    positions = np.arange(len(bins))
    found = []
    for _ in range(_MOST_EFFECTS):
        residuals = np.minimum(ratios / ratios.mean(), _LARGEST_RATIO)
        residuals = residuals / residuals.mean() - 1
        sizes = bins.max(axis=1) + 1
        starts = np.cumsum(sizes) - sizes
        every = (bins + starts[:, None]).ravel()
        counts = np.bincount(every)
        sums = np.bincount(every, np.tile(residuals, len(bins)))
        noise = design_effect * residuals.var() + 1e-12
        chi_squares = sums**2 / np.maximum(counts, 1) / noise
        explained = np.add.reduceat(chi_squares, starts)
        freedom = np.maximum(np.add.reduceat(counts > 0, starts) - 1, 1)
        by_chance = freedom + certainty * np.sqrt(2 * freedom)
        ranking = np.argsort((by_chance - explained).astype(np.float32), kind="stable")
        best = ranking[0]
        if explained[best] <= by_chance[best]:
            break

        # Shrink each bin's mean by the variance among the bins, or less if it stands out by itself.
        own = slice(starts[best], starts[best] + sizes[best])
        excess = explained[best] - by_chance[best]
        by_variance = counts[own] / (counts[own] + len(ratios) / excess)
        by_itself = (1 - 2 / np.maximum(chi_squares[own], 2)) * excess / (excess + freedom[best])
        means = sums[own] / np.maximum(counts[own], 1)
        effects = np.log(np.maximum(1 + np.maximum(by_variance, by_itself) * means, _LEAST_FACTOR))
        # Few rows give a large spread only roughly, and too narrow an interval is the worse mistake.
        effects += (means > 0) * by_itself / np.sqrt(np.maximum(counts[own], 1))
        found.append((int(positions[best]), effects))
        ratios = ratios / np.exp(effects[bins[best]])
        positions, bins = positions[ranking[:_SHORTLIST]], bins[ranking[:_SHORTLIST]]
    return found
