"""What each row does to the fit: leverage, scaled residuals, Cook's distance and robust errors."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from nearfit.arrays import Floats, Ints
from nearfit.errors import NearfitError
from nearfit.models.linear.blas import blas_threads_for
from nearfit.models.linear.model import LinearModel

# A row this close to leverage 1 is fitted exactly, and its residual is only rounding.
FULL_LEVERAGE = 1 - 1e-12


@dataclass(frozen=True, eq=False)
class Influence:
    """One entry for each complete row. The last four are NaN at weight 0, the last three at leverage 1."""

    row: Ints
    fitted: Floats
    residual: Floats
    hat: Floats
    rstandard: Floats
    rstudent: Floats
    cooks_distance: Floats


@np.errstate(divide="ignore", invalid="ignore")
def influence(model: LinearModel) -> Influence:
    solution, weights, residuals = model.solution, model.weights, model.residuals
    hat = np.where(weights > 0, leverage(model), np.nan)
    scaled = np.where(hat < 1, residuals * np.sqrt(weights / (1 - hat)), np.nan)
    rstandard = scaled / np.sqrt(solution.variance or np.nan)
    variance_without_row = (solution.rss - scaled**2) / (solution.df_residual - 1)
    rstudent = scaled / np.sqrt(variance_without_row if solution.df_residual > 1 else np.nan)
    cooks_distance = rstandard**2 * hat / ((1 - hat) * solution.rank)
    fitted = model.actual(model.rows.table) - residuals
    return Influence(
        model.rows.numbers.copy(), fitted, residuals.copy(), hat, rstandard, rstudent, cooks_distance
    )


def leverage(model: LinearModel) -> Floats:
    with blas_threads_for(model.design.width):
        lengths = [model.solution.leverage(matrix) for _, matrix in model.training_blocks()]
    hat = np.concatenate(lengths) * model.weights
    return np.where(hat > FULL_LEVERAGE, 1.0, hat)


def hc3_errors(model: LinearModel) -> Floats:
    """Standard errors that hold when the rows' variances differ."""
    return model.solution.spread_out(np.sqrt(model.fold(_hc3_variances, partial(np.sum, axis=0))))


def _hc3_variances(model: LinearModel) -> Floats:
    solution, hat = model.solution, leverage(model)
    if hat.max() == 1:
        raise NearfitError(
            f"HC3 errors are not defined, because row {model.rows.numbers[hat.argmax()]} alone decides a "
            "coefficient (its leverage is 1). Merge levels that have one row, or use se='classical'."
        )
    pull = model.weights * model.residuals / (1 - hat)
    variances = np.zeros(solution.rank)
    with blas_threads_for(model.design.width):
        for rows, matrix in model.training_blocks():
            changes = solution.covariance_root @ solution.rotated(matrix) * pull[rows]
            variances += np.square(changes).sum(axis=1)
    return variances
