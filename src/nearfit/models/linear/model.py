"""The fitted linear model, and its predictions."""

import math
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self, TypeVar

import numpy as np

from nearfit.arrays import Floats
from nearfit.data.dataset import Dataset
from nearfit.data.source import InMemory, RowSource
from nearfit.errors import NearfitError, choose, require, row_number
from nearfit.formula.values import numeric
from nearfit.models.linear.design import Block, Design, numbers_of
from nearfit.models.linear.distributions import t_multiplier
from nearfit.models.linear.solution import Solution, normal_log_likelihood
from nearfit.tables.columns import ReadKind
from nearfit.tables.table import Library, Table

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class LinearModel:
    design: Design
    solution: Solution
    source: RowSource  # of the complete rows
    n_dropped: int

    @property
    def rows(self) -> Dataset:
        return self.source.rows

    @property
    def library(self) -> Library:
        return self.source.example.table.library

    @property
    def kinds(self) -> dict[str, ReadKind]:
        """The columns that a prediction reads."""
        return {name: self.design.reading_kinds[name] for name in self.design.predictor_columns}

    @property
    def weights(self) -> Floats:
        return self.rows.weights

    @cached_property
    def residuals(self) -> Floats:
        """The residuals of the complete rows, which are not weighted."""
        return np.concatenate([self.solution.residuals(matrix) for _, matrix in self.training_blocks()])

    @property
    def working_weights(self) -> Floats:
        """The weights of the least-squares problem that was solved."""
        return self.weights

    @property
    def weighted_residuals(self) -> Floats:
        return self.residuals * np.sqrt(self.weights)

    @property
    def deviance_residuals(self) -> Floats:
        return self.weighted_residuals

    @property
    def reported_residuals(self) -> Floats:
        """The residuals that R's `residuals` gives."""
        return self.residuals

    @property
    def linear_predictor(self) -> Floats:
        return self.actual(self.rows.table) - self.residuals

    @property
    def fitted(self) -> Floats:
        return self.linear_predictor

    @property
    def has_dispersion(self) -> bool:
        """Whether the variance is estimated, and so is a parameter too."""
        return True

    @property
    def dispersion(self) -> float:
        return self.solution.variance

    @property
    def df_tests(self) -> float:
        return self.solution.df_residual if self.has_dispersion else math.inf

    @property
    def log_likelihood(self) -> float:
        return normal_log_likelihood(self.solution.rss, self.solution.n, self.solution.log_weights)

    def information_criterion(self, penalty: float) -> float:
        return penalty * (self.solution.rank + self.has_dispersion) - 2 * self.log_likelihood

    @cached_property
    def residual_quartiles(self) -> Floats:
        """The least weighted residual, the three quartiles and the greatest."""
        measure = self._on_part(lambda model: model.weighted_residuals[:, None])
        # Held, so that the rows are read once, though quantiles take two passes.
        residuals = self.source.map(
            lambda rows: Dataset.of_arrays(values := measure(rows), values[:, :0])
        ).held()
        return residuals.quantiles(lambda rows: rows.matrix, (0, 0.25, 0.5, 0.75, 1))[:, 0]

    @cached_property
    def has_unequal_weights(self) -> bool:
        if self.design.weights is None:
            return False
        return bool(np.ptp(self.fold(lambda model: np.quantile(model.weights, [0, 1]), np.hstack)))

    def summarise(self) -> None:
        """Measure now what a summary needs of the rows, so that it outlives a cluster."""
        _ = self.residual_quartiles, self.has_unequal_weights

    def without_rows(self) -> Self:
        """Return the model without its training rows, which predicting does not need."""
        return replace(self, source=InMemory.of_table(Table((), (), 0)))

    def fold(self, measure: Callable[[Self], T], combine: Callable[[list[T]], T]) -> T:
        """Fold over the rows as `RowSource.fold` does.

        `measure` gets this model with only a part of its rows.
        """
        return self.source.fold(self._on_part(measure), combine)

    def _on_part(self, measure: Callable[[Self], T]) -> Callable[[Dataset], T]:
        light = self.without_rows()  # so that a task does not carry `self.source`
        return lambda part: measure(replace(light, source=InMemory(part)))

    def training_blocks(self, with_response: bool = True) -> Iterator[Block]:
        return map(self._shifted, self.design.blocks(self.rows.table, with_response))

    def actual(self, table: Table) -> Floats:
        """Return the response, on the scale of the predictions."""
        return numbers_of(self.design.response, self.design.conform(table, self.design.response.columns))

    def predict(self, table: Table) -> Floats:
        """Predict each row, or give NaN where a predictor is missing."""
        predictions = np.empty(table.n_rows)
        for rows, matrix in self._new_blocks(table):
            predictions[rows] = self._predictions(matrix)
        return predictions

    def predict_interval(self, table: Table, level: float, kind: str, weights: str | None = None) -> Floats:
        """Return lower and upper limits for each row.

        A new row has weight 1, as in R, unless `weights` names a column.
        """
        has_noise = choose("kind", kind, {"prediction": True, "confidence": False})
        reach = t_multiplier(level, self.df_tests) * np.sqrt(self.dispersion)
        noise = _noise(table, weights) if has_noise else np.zeros(table.n_rows)
        limits = np.empty((table.n_rows, 2))
        for rows, matrix in self._new_blocks(table):
            margin = reach * np.sqrt(self.solution.leverage(matrix) + noise[rows])
            limits[rows] = self._predictions(matrix)[:, None] + margin[:, None] * [-1, 1]
        return limits

    def _predictions(self, matrix: Floats) -> Floats:
        # New blocks have a response of zero, which leaves minus the prediction as the residual.
        return 0.0 - self.solution.residuals(matrix)

    def _shifted(self, block: Block) -> Block:
        block.matrix[:] -= self.solution.shift[:, None]
        return block

    def _new_blocks(self, table: Table) -> Iterator[Block]:
        table = self.design.conform(table, self.design.predictor_columns)
        doubtful: list[int] = []
        for block in map(self._shifted, self.design.blocks(table, with_response=False)):
            if np.isinf(block.matrix).any():
                row, column = np.argwhere(np.isinf(block.matrix.T))[0]
                label = (*self.design.names, "The offset")[column]
                raise NearfitError(
                    f"{label} is infinite in row {row_number(block.rows.start + row)}. "
                    "Correct it, or make it missing."
                )
            if self.solution.rank < self.design.width:
                doubtful += (
                    block.rows.start + np.flatnonzero(self.solution.not_estimable(block.matrix))
                ).tolist()
            yield block
        if doubtful:
            warnings.warn(
                f"The training rows do not determine {len(doubtful):,} of these predictions, first that of "
                f"row {row_number(doubtful[0])}: they depend on aliased coefficients, which count as 0.",
                stacklevel=4,
            )

    def check(self) -> None:
        design = self.design
        solution = self.solution
        table = self.rows.table
        shape = design.width, design.terms.intercept
        require(shape == (len(solution.estimates), solution.intercept), "The coefficients")
        require((self.weights >= 0).all() and np.count_nonzero(self.weights) == solution.n, "The weights")
        # Replaying every variable checks what it has learned.
        next(design.blocks(table, with_response=False, size=1))
        self.actual(table.take(slice(1)))


def _noise(table: Table, weights: str | None) -> Floats:
    """Return the variance of each new row's own error, as a multiple of σ²."""
    if weights is None:
        return np.ones(table.n_rows)
    if not isinstance(weights, str) or (numeric(table[weights]) <= 0).any():
        raise NearfitError(
            "The weights of new rows must be positive. Give the name of a column of such numbers.",
            option="weights",
        )
    return 1 / numeric(table[weights])
