"""Tables about the coefficients: tests, intervals and variance inflation."""

from typing import Any, NamedTuple

import numpy as np

from nearfit.arrays import Floats
from nearfit.errors import NearfitError
from nearfit.models.linear.distributions import t_multiplier, t_p_value
from nearfit.models.linear.model import LinearModel
from nearfit.models.linear.sandwich import standard_errors

Columns = dict[str, Any]


class Errors(NamedTuple):
    """Standard errors, and what kind they are."""

    values: Floats
    kind: str = "classical"
    cluster: str | None = None
    n_clusters: int | None = None


@np.errstate(divide="ignore", invalid="ignore")
def coefficient_table(model: LinearModel, errors: Errors | None = None) -> Columns:
    estimates = model.solution.estimates.copy()
    se = standard_errors(model, "classical") if errors is None else errors.values
    tests = {
        "t" if model.has_dispersion else "z": estimates / se,
        "p": t_p_value(estimates / se, model.df_tests),
    }
    return {"term": list(model.design.names), "estimate": estimates, "se": se, **tests}


def confidence_intervals(model: LinearModel, level: float, errors: Errors) -> Columns:
    estimates, margins = model.solution.estimates, t_multiplier(level, model.df_tests) * errors.values
    return {"term": list(model.design.names), "lower": estimates - margins, "upper": estimates + margins}


def variance_inflation(model: LinearModel) -> Columns:
    """Fox and Monette's generalised factor for each term, which for one column is the usual one."""
    design, solution = model.design, model.solution
    if not solution.intercept:
        raise NearfitError("Variance inflation is measured about the means. Fit the model with an intercept.")
    if solution.rank < design.width:
        aliased = design.names[int(np.isnan(solution.estimates).argmax())]
        raise NearfitError(
            f"{aliased} is aliased, so its variance inflation is infinite. Remove it and fit again."
        )
    logs = [_log_volume(solution.factor[1:, s]) + _log_volume(solution.inverse[s].T) for s in design.spans]
    df = np.array([span.stop - span.start for span in design.spans], np.int64)
    return {"term": list(design.term_labels), "vif": np.exp(2 * np.array(logs)), "df": df}


def _log_volume(columns: Floats) -> float:
    return float(np.log(np.abs(np.diagonal(np.linalg.qr(columns, mode="r")))).sum())
