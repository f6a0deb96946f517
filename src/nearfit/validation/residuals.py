"""The numbers behind R's four diagnostic panels for a linear or generalised linear model."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import ndtri

from nearfit.arrays import Floats, Ints
from nearfit.errors import NearfitError
from nearfit.models.linear.generalized import GeneralizedModel
from nearfit.models.linear.inference import influence
from nearfit.models.linear.model import LinearModel
from nearfit.validation.smoothing import Curve, lowess

LABELLED_ROWS = 3
COOKS_LEVELS = (0.5, 1.0)


@dataclass(frozen=True, eq=False)
class Panel:
    x: Floats
    y: Floats
    extremes: dict[int, tuple[float, float]]  # by row number, the most extreme first
    guide: Curve


@dataclass(frozen=True, eq=False)
class Diagnostics:
    formula: str
    is_generalized: bool
    residuals: Panel
    quantiles: Panel
    spread: Panel
    leverage: Panel
    cooks_contours: dict[float, Curve]  # the upper half of each
    exact_rows: Ints  # of leverage 1; they have no standardised residual, so only the first panel has them


@np.errstate(divide="ignore", invalid="ignore")
def diagnose(model: LinearModel, row_numbers: Ints | None = None) -> Diagnostics:
    """Compute the four panels.

    Rows of weight 0 are left out, and residuals are weighted: for a generalised model, Pearson's.

    `row_numbers` are the user's, if the model was given only some rows of their table.
    """
    rows = influence(model)
    is_generalized = isinstance(model, GeneralizedModel)
    if row_numbers is not None:
        rows = replace(rows, row=row_numbers[rows.row])
    used = ~np.isnan(rows.hat)
    scaled = np.isfinite(rows.rstandard)
    if not scaled.any():
        raise NearfitError(
            "The model fits every row exactly, so it has no residuals to plot. Add rows or remove terms."
        )
    residuals = model.weighted_residuals
    fitted = model.linear_predictor
    numbers = rows.row[scaled]
    standard = (residuals / np.sqrt(model.dispersion * (1 - rows.hat)))[scaled]
    # As in R: a robust smoother would take the rarer outcome's residuals for outliers, and ignore them.
    smooth = partial(lowess, robust_steps=0) if is_generalized else lowess
    hat = rows.hat[scaled]
    return Diagnostics(
        formula=model.design.terms.text,
        is_generalized=is_generalized,
        residuals=_panel(fitted[used], residuals[used], rows.row[used], np.abs(residuals[used]), smooth),
        quantiles=_quantiles(rows.rstandard[scaled], numbers, are_folded=is_generalized),
        spread=_panel(fitted[scaled], np.sqrt(np.abs(standard)), numbers, np.abs(standard), smooth),
        leverage=_panel(hat, standard, numbers, np.nan_to_num(rows.cooks_distance[scaled]), smooth),
        cooks_contours=_cooks_contours(float(hat.max()), model.solution.rank),
        exact_rows=rows.row[rows.hat == 1],
    )


def _panel(
    x: Floats, y: Floats, numbers: Ints, severity: Floats, guide: Callable[[Floats, Floats], Curve]
) -> Panel:
    worst = np.argpartition(-severity, np.arange(min(LABELLED_ROWS, len(x))))[:LABELLED_ROWS]
    extremes = {int(numbers[i]): (float(x[i]), float(y[i])) for i in worst}
    if np.ptp(x) <= 1e-12 * np.abs(x).max():  # constant but for rounding, as leverage is in a balanced design
        x = np.full(len(x), x[0])
    return Panel(x, y, extremes, guide(x, y))


def _quantiles(values: Floats, numbers: Ints, are_folded: bool) -> Panel:
    """Compute R's `qqnorm`, and the line of `qqline` through the quartiles.

    For `glm`, R folds away the signs.
    """

    def normal(shares: Floats) -> Floats:
        return ndtri((1 + shares) / 2 if are_folded else shares)

    values = np.abs(values) if are_folded else values
    order = np.argsort(values)
    count = len(values)
    quartiles = np.array([0.25, 0.75])
    inset = 3 / 8 if count <= 10 else 1 / 2
    expected = normal((np.arange(1, count + 1) - inset) / (count + 1 - 2 * inset))
    (left, right) = normal(quartiles)
    (low, high) = np.quantile(values, quartiles)
    ends = expected[[0, -1]]
    line = Curve(ends, low + (ends - left) * (high - low) / (right - left))
    return _panel(expected, values[order], numbers[order], np.abs(values[order]), lambda *_: line)


def _cooks_contours(largest_hat: float, rank: int) -> dict[float, Curve]:
    if not largest_hat:
        return {}
    hat = np.linspace(0, min(1.0, 1.05 * largest_hat), 201)[1:]
    return {level: Curve(hat, np.sqrt(level * rank * (1 - hat) / hat)) for level in COOKS_LEVELS}
