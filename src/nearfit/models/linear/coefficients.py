"""Tables about the coefficients: tests, intervals and variance inflation."""

from typing import Any

import numpy as np

from nearfit.arrays import Floats
from nearfit.errors import NearfitError, choose
from nearfit.models.linear.distributions import t_multiplier, t_p_value
from nearfit.models.linear.influence import hc3_errors
from nearfit.models.linear.model import LinearModel

Columns = dict[str, Any]
_ERRORS = {"classical": lambda model: model.solution.standard_errors, "hc3": hc3_errors}


@np.errstate(divide="ignore", invalid="ignore")
def coefficient_table(model: LinearModel, se: str = "classical") -> Columns:
    estimates, errors = model.solution.estimates.copy(), choose("se", se, _ERRORS)(model)
    t = estimates / errors
    p = t_p_value(t, model.solution.df_residual)
    return {"term": list(model.design.names), "estimate": estimates, "se": errors, "t": t, "p": p}


def confidence_intervals(model: LinearModel, level: float, se: str = "classical") -> Columns:
    estimates = model.solution.estimates
    margins = t_multiplier(level, model.solution.df_residual) * choose("se", se, _ERRORS)(model)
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
