"""What each row does to the fit: leverage, scaled residuals and Cook's distance."""

from dataclasses import dataclass

import numpy as np

from nearfit.arrays import Floats, Ints
from nearfit.models.linear.model import LinearModel
from nearfit.runtime.blas import blas_threads_for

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
    """As R's for `glm`, which for `lm` come to the same: its two kinds of residual are one."""
    solution, deviance = model.solution, model.deviance_residuals
    hat = np.where(model.weights > 0, leverage(model), np.nan)
    rest, dispersion = np.where(hat < 1, 1 - hat, np.nan), model.dispersion or np.nan
    pearson_squares = np.square(model.weighted_residuals) / rest
    rstudent = np.sign(deviance) * np.sqrt(deviance**2 + hat * pearson_squares)
    if model.has_dispersion:
        variance_without_row = (model.dispersion * solution.df_residual - pearson_squares) / (
            solution.df_residual - 1
        )
        rstudent /= np.sqrt(variance_without_row if solution.df_residual > 1 else np.nan)
    return Influence(
        row=model.rows.numbers.copy(),
        fitted=model.fitted.copy(),
        residual=model.reported_residuals.copy(),
        hat=hat,
        rstandard=deviance / np.sqrt(dispersion * rest),
        rstudent=rstudent,
        cooks_distance=pearson_squares * hat / (rest * dispersion * solution.rank),
    )


def leverage(model: LinearModel) -> Floats:
    with blas_threads_for(model.design.width):
        lengths = [
            model.solution.leverage(matrix) for _, matrix in model.training_blocks(with_response=False)
        ]
    hat = np.concatenate(lengths) * model.working_weights
    return np.where(hat > FULL_LEVERAGE, 1.0, hat)
